"""What an audit finds, as figures without words, for its page, its summary and its workbook."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from enum import Enum, StrEnum
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.audited import AuditedRows
from recopt.audits.budgets import usual_budgets
from recopt.audits.disparity import LEAST_ROWS
from recopt.audits.figures import Figures
from recopt.audits.grouping import checked_controls
from recopt.results.answers import Status

# Each comparison takes milliseconds, and nobody reads thousands.
MOST_GROUPS_COMPARED = 200
_FOUR_DIGITS_UP = Context(prec=4, rounding=ROUND_CEILING)


class Question(StrEnum):
    """A committee's questions, in the order in which a report answers them."""

    WHO = "Who has no recourse?"
    WHY = "Why?"
    UNFAIR = "Is it unfair?"
    CHANGE = "What should we change?"


class Topic(Enum):
    """The kinds of finding. Each has a `key` and answers a `question`."""

    OUTCOME = "outcome", Question.WHO
    SEGMENTS = "segments", Question.WHO
    CONDITIONS = "conditions", Question.WHY
    IMMOVABLE = "immovable", Question.WHY
    BARRIERS = "barriers", Question.WHY
    OVER_BUDGET = "over_budget", Question.WHY
    FEATURES = "features", Question.WHY
    UNCOMPARED = "uncompared", Question.UNFAIR
    APPROVAL = "approval", Question.UNFAIR
    RECOURSE = "recourse", Question.UNFAIR
    BURDEN = "burden", Question.UNFAIR
    BLOCKERS = "blockers", Question.CHANGE
    CURVE = "curve", Question.CHANGE

    def __init__(self, key: str, question: Question) -> None:
        self.key = key
        self.question = question


@dataclass(frozen=True)
class Headcount:
    """How many rows have each outcome. The `undecided` are refused; the `unreadable` are not."""

    accepted: int
    recourse: int
    none: int
    undecided: int
    unreadable: int

    @classmethod
    def of(cls, audit: Figures) -> "Headcount":
        counts = audit.counts
        unreadable = int(audit._is_unreadable.sum())
        return cls(
            accepted=counts[Status.ACCEPTED],
            recourse=counts[Status.OPTIMAL] + counts[Status.FEASIBLE],
            none=counts[Status.INFEASIBLE],
            undecided=counts[Status.UNKNOWN] - unreadable,
            unreadable=unreadable,
        )

    @property
    def refused(self) -> int:
        return self.recourse + self.none + self.undecided

    @property
    def rows(self) -> int:
        return self.accepted + self.refused + self.unreadable


@dataclass(frozen=True)
class AuditFinding:
    """The figures behind one sentence, which is about the line of `table` at position `lead`.

    `controls` names the columns that a comparison of groups is adjusted for.
    """

    topic: Topic
    table: pd.DataFrame
    lead: int = 0
    controls: tuple[Any, ...] = ()


def findings_of(
    audit: Figures, *, explain: bool = False, reference: Any = None, controls: Any = None
) -> list[AuditFinding]:
    """An audit's findings, in the order of `Topic`.

    Those that take further solving are left out unless `explain` is true. A loaded record has no
    problem, and so has neither those nor segments.
    """
    people = Headcount.of(audit)
    # These come first, so that a wrong reference or control is refused before any solving.
    found = _comparisons(audit, people, reference, controls)
    found.append(AuditFinding(Topic.OUTCOME, pd.DataFrame([vars(people)])))
    if people.refused and audit.failed is not None:
        table = audit.refusals
        worst = np.lexsort((-table["refused"], -table["no_recourse"]))[0]
        found.append(AuditFinding(Topic.CONDITIONS, table, int(worst)))
    if audit.immovable:
        found.append(AuditFinding(Topic.IMMOVABLE, pd.DataFrame({"immovable": [audit.immovable]})))
    if people.recourse and audit.budget != 0:
        found.append(_halved_budget(audit))
    if isinstance(audit, AuditedRows):
        if people.none and len(segments := audit.segments()) > 1:
            found.append(AuditFinding(Topic.SEGMENTS, segments))
        if explain:
            found += _explanations(audit, people)
    return sorted(found, key=lambda finding: list(Topic).index(finding.topic))


def is_significant(p_value: Any, confidence: float) -> Any:
    """Whether p-values are below the audit's level. A missing one is not."""
    return p_value < 1 - confidence


def _halved_budget(audit: Figures) -> AuditFinding:
    """The curve's middle and its end, which is the audit's budget or the highest cost found."""
    highest = usual_budgets(audit.budget, audit.outcomes.cost)[-1]
    half = float(f"{highest / 2:.3g}")
    if highest != audit.budget:
        # The shares must hold at the budgets as they are printed. Twelve digits drop the noise.
        highest = float(_FOUR_DIGITS_UP.create_decimal(f"{highest:.12g}"))
    return AuditFinding(Topic.CURVE, audit.curve([half, highest]))


def _explanations(audit: AuditedRows, people: Headcount) -> list[AuditFinding]:
    found = []
    if people.none:
        barriers, limits = audit._obstacles()
        if len(barriers):
            found.append(AuditFinding(Topic.BARRIERS, barriers))
        shut_out = barriers[barriers["over_budget"] > 0]
        if len(shut_out):
            # Those that would help someone come first, and then those shut out for most people.
            order = np.lexsort((-shut_out["over_budget"], shut_out["freed"] == 0))
            found.append(AuditFinding(Topic.OVER_BUDGET, shut_out.iloc[order]))
        if len(limits):
            found.append(AuditFinding(Topic.BLOCKERS, limits))
    if people.recourse and len(features := audit.features()):
        found.append(AuditFinding(Topic.FEATURES, features))
    return found


def _comparisons(
    audit: Figures, people: Headcount, reference: Any, controls: Any
) -> list[AuditFinding]:
    """Approval, recourse and burden by group. If one is asked for and impossible, it raises."""
    groups = audit.groups
    if reference is None and controls is None:
        too_many = (groups["rows"] >= LEAST_ROWS).sum() > MOST_GROUPS_COMPARED
        if len(groups) < 2 or too_many:
            return [AuditFinding(Topic.UNCOMPARED, groups)] if people.refused else []
    table = audit.disparity(reference=reference, controls=controls)
    if not people.refused:
        return []
    names = tuple(each.name for each in checked_controls(audit._known_columns(controls), controls))

    def finding(topic: Topic, lines: pd.DataFrame, better: pd.Series) -> AuditFinding:
        return AuditFinding(topic, lines, _lead(lines, better, audit.confidence), names)

    approval = _share_lines(table, "rows", "approval", "approval", "approval_")
    approval["ratio"] = table["approval_ratio"].to_numpy()
    recourse = _share_lines(table, "refused", "recourse", "recourse_high", "")
    found = [
        finding(Topic.APPROVAL, approval, approval["share"]),
        finding(Topic.RECOURSE, recourse, recourse["share"]),
    ]
    if audit.has_costs:
        burden = recourse[["reference", "people"]].assign(
            median_low=groups["burden_low"].to_numpy(),
            median_high=groups["burden_high"].to_numpy(),
            p_value=table["burden_p_value"].to_numpy(),
        )
        found.append(finding(Topic.BURDEN, burden, -burden["median_high"].rank()))
    return found


def _share_lines(
    table: pd.DataFrame, people: str, share: str, share_high: str, prefix: str
) -> pd.DataFrame:
    """One of the two comparisons in `Audit.disparity`, under names that both have in common."""
    sources = {"reference": "reference", "people": people, "share": share, "share_high": share_high}
    sources |= {name: prefix + name for name in ("difference", "low", "high", "p_value")}
    return table[list(sources.values())].set_axis(list(sources), axis=1)


def _lead(lines: pd.DataFrame, better: pd.Series, confidence: float) -> int:
    """The position of the group that a comparison's sentence is about.

    A significant gap goes before any other, and a tested one before an untested one. Then a group
    that is worse off than the reference goes first, and then the widest gap.
    """
    is_reference = lines["reference"].to_numpy()
    p_values = lines["p_value"].to_numpy()
    gaps = np.nan_to_num(better.to_numpy() - better.to_numpy()[is_reference])
    significant = is_significant(p_values, confidence)
    is_worse_off = significant & (gaps < 0)
    keys = (is_reference, ~significant, np.isnan(p_values), ~is_worse_off, -np.abs(gaps), p_values)
    return int(np.lexsort(keys[::-1])[0])
