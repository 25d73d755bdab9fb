"""One sentence for each of an audit's findings."""

from typing import Any, assert_never

from recopt.audits.budgets import within_budget
from recopt.audits.causes import BUDGET
from recopt.audits.figures import Figures
from recopt.audits.guarantees import Range, percent
from recopt.report.audit_names import WrittenNames
from recopt.report.comparison_words import comparison_sentence
from recopt.report.findings import MOST_GROUPS_COMPARED, AuditFinding, Headcount, Topic


class FindingWording:
    """Words the findings of one audit. Counts are of rows, and percentages follow the weights."""

    def __init__(self, audit: Figures, names: WrittenNames) -> None:
        self._audit = audit
        self._names = names
        self._people = Headcount.of(audit)

    def sentence(self, finding: AuditFinding) -> str:
        match finding.topic:
            case Topic.OUTCOME:
                return self._outcome()
            case Topic.SEGMENTS:
                return self._segments(finding)
            case Topic.CONDITIONS:
                return self._conditions(finding)
            case Topic.IMMOVABLE:
                count = f"{self._audit.immovable:,} of {self._without_recourse()}"
                return f"{count} cannot change any feature at all, whatever the budget."
            case Topic.BARRIERS:
                return self._barriers(finding)
            case Topic.OVER_BUDGET:
                return self._over_budget(finding)
            case Topic.FEATURES:
                return self._features(finding)
            case Topic.UNCOMPARED:
                return self._uncompared(finding)
            case Topic.APPROVAL | Topic.RECOURSE | Topic.BURDEN:
                sentence = comparison_sentence(finding, self._names, self._audit.confidence)
                if self._people.unreadable:
                    sentence += " Rows that could not be read are left out."
                return self._by_weight(sentence)
            case Topic.BLOCKERS:
                return self._blockers(finding)
            case Topic.CURVE:
                return self._by_weight(self._curve(finding))
            case _:
                assert_never(finding.topic)

    def _outcome(self) -> str:
        """The headline."""
        unreadable = self._people.unreadable
        if not unreadable:
            return self._worst_outcome()
        if unreadable == self._people.rows:
            return "No row could be read."
        rows = "1 row" if unreadable == 1 else f"{unreadable:,} rows"
        return f"{self._worst_outcome()} That leaves out {rows} that could not be read."

    def _worst_outcome(self) -> str:
        people = self._people
        within = within_budget(self._audit.budget)
        if not people.rows:
            return "There are no rows to audit."
        if not people.refused:
            decider = "model" if self._audit.failed is None else "policy"
            return f"The {decider} refuses none of these people."
        refused = f"the {_persons(people.refused)} refused"
        if people.none:
            at_least = "At least " if people.undecided else ""
            verb = "has" if people.none == 1 else "have"
            return f"{at_least}{people.none:,} of {refused} {verb} no way to be accepted{within}."
        if people.undecided:
            return (
                f"For {people.undecided:,} of {refused}, it is not known whether there is a way "
                f"to be accepted{within}."
            )
        return f"Everyone who is refused has a way to be accepted{within}."

    def _segments(self, finding: AuditFinding) -> str:
        _, worst = _lead_line(finding)
        others = finding.table.iloc[1:]
        inside = _count(worst["no_recourse"], worst["undecided"])
        outside = _count(others["no_recourse"].sum(), others["undecided"].sum())
        return (
            f"Refused people fare worst where {worst['segment']}: {inside} of those "
            f"{worst['refused']:,} have no recourse, against {outside} of the other "
            f"{others['refused'].sum():,}."
        )

    def _conditions(self, finding: AuditFinding) -> str:
        name, line = _lead_line(finding)
        if self._people.none:
            column, whole = "no_recourse", self._without_recourse()
        else:
            column, whole = "refused", f"the {_persons(self._people.refused)} refused"
        count = f"{line[column]:,} of {whole}"
        is_tied = (finding.table[column] == line[column]).sum() > 1
        if len(finding.table) > 1 and finding.table[column].nunique() == 1:
            return f"Each of the {len(finding.table)} conditions is failed by {count}."
        rank = "as many as fail any other" if is_tied else "more than fail any other"
        compared = f", {rank}" if len(finding.table) > 1 else ""
        verb = "fails" if line[column] == 1 else "fail"
        return f"{count} {verb} this condition{compared}: {self._names.condition(name)}."

    def _barriers(self, finding: AuditFinding) -> str:
        name, line = _lead_line(finding)
        tested = self._without_recourse(line["tested"])
        if not line["freed"]:
            return (
                "Of the features that people cannot change, no single one was shown to hold back "
                f"any of {tested}."
            )
        return (
            f"Of the features that people cannot change, “{self._names.feature(name)}” weighs "
            f"most: if it could change at no cost, {_count(line['freed'], line['undecided'])} of "
            f"{tested} would gain recourse."
        )

    def _over_budget(self, finding: AuditFinding) -> str:
        name, line = _lead_line(finding)
        return (
            f"The budget alone shuts out “{self._names.feature(name)}” for {line['over_budget']:,} "
            f"of {self._without_recourse(line['tested'])}: the rules let it change, but every "
            f"change costs more than {self._audit.budget:g}."
        )

    def _features(self, finding: AuditFinding) -> str:
        name, line = _lead_line(finding)
        tested = _tested(line["tested"], self._people.recourse, "with recourse")
        if not line["needed"]:
            return f"None of {tested} was shown to depend on any one feature."
        return (
            f"Recourse rests most on “{self._names.feature(name)}”: without it, "
            f"{_count(line['needed'], line['undecided'])} of {tested} would have none."
        )

    def _uncompared(self, finding: AuditFinding) -> str:
        groups = finding.table.index
        if self._audit.by is None:
            return "No groups were given, so this audit does not say whether any is worse off."
        if len(groups) == 1:
            only = self._names.groups(groups)[0]
            return f"Everyone is in one group, “{only}”, so there is nothing to compare."
        return (
            f"The {len(groups):,} groups were not compared, since a report compares at most "
            f"{MOST_GROUPS_COMPARED} unless it is given a reference group."
        )

    def _blockers(self, finding: AuditFinding) -> str:
        name, line = _lead_line(finding)
        tested = self._without_recourse(line["tested"])
        # Rules that fix a feature are not in this table, but in that of the barriers.
        if not line["freed"]:
            return f"No one limit on what people may do was shown to hold back any of {tested}."
        helped = f"{_count(line['freed'], line['undecided'])} of {tested}"
        if name == BUDGET:
            return f"The tightest limit is the budget: without it, {helped} would gain recourse."
        rule = self._names.rule(name).removesuffix(".")
        return f"Lifting the tightest limit would help {helped}: {rule}."

    def _curve(self, finding: AuditFinding) -> str:
        (half, *at_half), (whole, *at_whole) = finding.table.itertuples(name=None)
        at_least = "at least " if at_half[0] < at_half[1] else ""
        return (
            f"With a budget of {half:g}, {at_least}{percent(at_half[0])} of all applicants would "
            f"be accepted or have recourse; with {whole:g}, it is {percent(Range(*at_whole))}."
        )

    def _without_recourse(self, tested: int | None = None) -> str:
        return _tested(tested or self._people.none, self._people.none, "without recourse")

    def _by_weight(self, sentence: str) -> str:
        if self._audit.weights is None:
            return sentence
        return f"By weight: {sentence[0].lower()}{sentence[1:]}"


def _lead_line(finding: AuditFinding) -> tuple[Any, dict[Any, Any]]:
    """The name and the figures of the line that the sentence is about."""
    line = finding.table.iloc[[finding.lead]]
    return line.index[0], line.to_dict("records")[0]


def _persons(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _count(proved: int, undecided: int) -> str:
    return f"at least {proved:,}" if undecided else f"{proved:,}"


def _tested(tested: int, everyone: int, kind: str) -> str:
    """The people of some `kind` that a figure was measured on: all, or a sample."""
    if tested < everyone:
        return f"{tested:,} sampled people {kind}"
    return f"the {_persons(tested)} {kind}"
