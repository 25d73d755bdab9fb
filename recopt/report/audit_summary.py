"""An audit's findings as text for a terminal, and as the sheets of a workbook."""

import pandas as pd

from recopt.audits.budgets import within_budget
from recopt.audits.figures import Figures
from recopt.audits.guarantees import percent
from recopt.report.audit_names import WrittenNames
from recopt.report.finding_words import FindingWording
from recopt.report.findings import AuditFinding, Headcount, Topic, findings_of

_TOPICS_WITH_SHEETS = (
    Topic.SEGMENTS,
    Topic.BARRIERS,
    Topic.FEATURES,
    Topic.APPROVAL,
    Topic.RECOURSE,
    Topic.BURDEN,
    Topic.BLOCKERS,
)


def printed_audit(audit: Figures) -> str:
    """What an audit prints as. It solves nothing, and names things as a loaded record would."""
    return summary_text(audit, findings_of(audit), WrittenNames())


def summary_text(audit: Figures, findings: list[AuditFinding], names: WrittenNames) -> str:
    """The counts, and then each question with the sentences that answer it."""
    lines = _overview(audit)
    wording = FindingWording(audit, names)
    question = None
    for finding in findings:
        if finding.topic.question is not question:
            question = finding.topic.question
            lines.append(question.value)
        lines.append(f"  {wording.sentence(finding)}")
        if finding.topic is Topic.CONDITIONS:
            lines += [
                f"    Refused by {name}: {refused:,} ({alone:,} by that alone, {without:,} without "
                "recourse)."
                for name, refused, alone, without in finding.table.itertuples()
            ]
    return "\n".join(lines)


def finding_sheets(
    audit: Figures, findings: list[AuditFinding], names: WrittenNames
) -> dict[str, pd.DataFrame]:
    """A sheet of the sentences, and one of figures for each finding that has a table."""
    wording = FindingWording(audit, names)
    lines = [(each.topic.question.value, wording.sentence(each)) for each in findings]
    sheets = {"findings": pd.DataFrame(lines, columns=["question", "finding"])}
    for finding in findings:
        table = finding.table
        if finding.topic is Topic.SEGMENTS:
            sheets[finding.topic.key] = table
        elif finding.topic in _TOPICS_WITH_SHEETS:
            if "reference" in table:
                table = table.set_axis(pd.Index(names.groups(table.index), name="group"))
            sheets[finding.topic.key] = table.reset_index()
    return sheets


def _about_the_population(audit: Figures) -> str:
    """What the share of rows that are accepted or have recourse says of the population."""
    if audit.scope == "population":
        share = f"the population's share is {percent(audit.interval)}"
        confidence = f"{audit.confidence * 100:g}% confidence"
        if audit.weights is None:
            return f"If they are a random sample not used in fitting, {share} ({confidence})."
        return (
            "If they are a sample not used in fitting, and the weights say how many people each "
            f"stands for, {share} (about {confidence})."
        )
    unsure = "so that says nothing sure of the population"
    if audit._is_scope_guessed is None:  # an older record does not say who decided
        return f"These rows may not be held out, {unsure}."
    if audit._is_scope_guessed:
        return (
            "These rows may not be held out (a guess: half or more are also reference rows), "
            f"{unsure}."
        )
    return f"These rows were declared not held out, {unsure}."


def _overview(audit: Figures) -> list[str]:
    people = Headcount.of(audit)
    stuck = f" ({audit.immovable:,} with no movable feature)" if audit.immovable else ""
    lines = [
        f"Of {people.rows:,} rows, {people.accepted:,} are accepted, {people.recourse:,} have "
        f"recourse{within_budget(audit.budget)}, {people.none:,} have none{stuck}, and "
        f"{people.undecided:,} are undecided."
    ]
    if people.unreadable:
        lines.append(f"The other {people.unreadable:,} could not be read.")
    if audit.tier is not None:
        lines.append(audit.tiers_in_words)
    if people.rows:
        whole = "these rows" if audit.weights is None else "these rows' weight"
        lines.append(f"Accepted or with recourse: {percent(audit.ratio)} of {whole}.")
        lines.append(_about_the_population(audit))
    return lines + audit._about_steps
