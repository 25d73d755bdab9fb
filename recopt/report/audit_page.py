"""An audit as one page, for readers who will not run it."""

from typing import Any

import numpy as np

from recopt.audits.audited import AuditedRows
from recopt.audits.budgets import within_budget
from recopt.audits.guarantees import Range
from recopt.files import Destination
from recopt.report import comparison_words
from recopt.report.audit_names import LabelledNames
from recopt.report.curve_drawing import curve_drawing
from recopt.report.finding_words import FindingWording
from recopt.report.findings import AuditFinding, Headcount, Question, Topic, is_significant
from recopt.report.groups import group_lines, grouping_in_words
from recopt.report.pages import commonest_reasons, write_page
from recopt.report.words import rule_in_words, target_in_words
from recopt.results.answers import Status
from recopt.spec.conditions import AnyOf
from recopt.spec.costs import Cost, MaxPercentileShift

# A picture has few enough lines to be printed whole.
_MOST_BARS = 8
_MOST_GROUPS_DRAWN = 12
_MOST_ROWS_NAMED = 100


def write_audit_page(
    audit: AuditedRows,
    findings: list[AuditFinding],
    path: Destination,
    title: str,
    checked: int | None = None,
) -> None:
    """Write an audit and its `findings` to `path` as one HTML page.

    `checked` is the number of rows whose proofs the checker has passed, if proofs were written.
    """
    problem = audit.problem
    people = Headcount.of(audit)
    names = LabelledNames(audit)
    wording = FindingWording(audit, names)
    answers: dict[Question, list[dict[str, Any]]] = {question: [] for question in Question}
    for finding in findings:
        answers[finding.topic.question].append(
            {
                "topic": finding.topic.key,
                "sentence": wording.sentence(finding),
                "lines": _picture_lines(finding, audit, names),
                "all_lines": len(finding.table),
                "controls": comparison_words.controls_in_words(finding, names),
            }
        )
    without_recourse = audit.X.index[audit.solutions.status == Status.INFEASIBLE]
    is_undecided = audit.solutions.status == Status.UNKNOWN
    values = {
        "audit": audit,
        "title": title,
        "record": audit.record,
        "people": people,
        "headline": answers[Question.WHO].pop(0)["sentence"],
        "answers": answers,
        "is_percentile_shift": _is_plain_percentile_shift(problem.cost),
        "within": within_budget(audit.budget),
        "confidence": f"{audit.confidence * 100:g}%",
        "level": f"{1 - audit.confidence:.6g}",
        "curve": curve_drawing(audit.curve()) if people.recourse else None,
        "by": grouping_in_words(audit.by, problem.labels),
        "groups": _groups(audit) if audit.by is not None and people.rows else [],
        "weighted": audit.weights is not None,
        "named": [str(name) for name in without_recourse[:_MOST_ROWS_NAMED]],
        "reasons": commonest_reasons(audit.solutions.answers.reason[is_undecided]),
        "rules": [
            (rule_in_words(rule, problem.labels), repr(rule))
            for rule in (*problem.assumed, *problem.rules)
        ],
        "target": target_in_words(problem.target),
        "conditions": [
            (names.condition(name), names.condition_in_full(name)) for name in audit.refusals.index
        ],
        "needs_one": isinstance(problem.policy, AnyOf),
        "decider": "model" if audit.failed is None else "policy",
        "checked": checked,
    }
    write_page("audit.html", path, values)


def _is_plain_percentile_shift(cost: Cost) -> bool:
    """Whether a cost is `MaxPercentileShift` alone, with no factor or weights."""
    (factor, first), *others = cost.parts
    return isinstance(first, MaxPercentileShift) and factor == 1 and not (first.weights or others)


def _picture_lines(
    finding: AuditFinding, audit: AuditedRows, names: LabelledNames
) -> list[dict[Any, Any]]:
    """The lines of a finding's table that its picture shows, each with a `name` in words."""
    table = finding.table
    name_of = names.feature
    match finding.topic:
        case Topic.APPROVAL | Topic.RECOURSE | Topic.BURDEN:
            return _comparison_lines(finding, audit.confidence, names)
        case Topic.SEGMENTS:
            return table.to_dict("records")
        case Topic.CONDITIONS:
            return table.assign(name=list(map(names.condition, table.index))).to_dict("records")
        case Topic.OVER_BUDGET | Topic.FEATURES:
            pass  # every line has something to show
        case Topic.BARRIERS:
            table = table[table["freed"] + table["undecided"] > 0]
        case Topic.BLOCKERS:
            table = table[table["freed"] + table["undecided"] > 0]
            name_of = names.rule_in_full
        case _:
            return []
    table = table.head(_MOST_BARS)
    return table.assign(name=list(map(name_of, table.index))).to_dict("records")


def _comparison_lines(
    finding: AuditFinding, confidence: float, names: LabelledNames
) -> list[dict[Any, Any]]:
    """The reference group, the leading one, and then those that differ, the largest first."""
    table = finding.table.assign(significant=is_significant(finding.table["p_value"], confidence))
    is_lead = np.arange(len(table)) == finding.lead
    order = np.lexsort((-table["people"], ~table["significant"], ~is_lead, ~table["reference"]))
    table = table.iloc[order[:_MOST_GROUPS_DRAWN]]
    lines = table.assign(name=names.groups(table.index)).to_dict("records")
    for line in lines:
        if finding.topic is Topic.BURDEN:
            line["figure"] = comparison_words.median_in_words(line)
        else:
            line["figure"] = comparison_words.share_in_words(line)
        is_tested = not np.isnan(line["p_value"])
        line["p"] = comparison_words.p_in_words(line["p_value"]) if is_tested else ""
    if finding.topic is Topic.BURDEN:
        _add_cost_bars(lines)
    return lines


def _add_cost_bars(lines: list[dict[Any, Any]]) -> None:
    """Scale the median costs to bars. Finite ones stop short of the full length of an infinite."""
    medians = np.array([[line["median_low"], line["median_high"]] for line in lines])
    highest = medians[np.isfinite(medians)].max(initial=0) or 1
    lengths = np.nan_to_num(0.8 * medians / highest, posinf=1)
    for line, (low, high) in zip(lines, lengths.tolist(), strict=True):
        line |= {"share": low, "share_high": high}


def _groups(audit: AuditedRows) -> list[dict[str, Any]]:
    """A line for each of the largest groups, with its low and high figures joined in ranges."""
    table = audit.groups.assign(refused=audit._groups.total(audit._is_refused))
    lines = group_lines(table, table["rows"], audit.problem.labels)
    for line in lines:
        for figure in ("ratio", "interval"):
            line[figure] = Range(line[f"{figure}_low"], line[f"{figure}_high"])
        if audit.has_costs:
            median = {"median_low": line["burden_low"], "median_high": line["burden_high"]}
            line["burden"] = comparison_words.median_in_words(median)
    return lines
