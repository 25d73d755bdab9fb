"""What follows from two audits of the same rows, compared row by row."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.audited import AuditedRows
from recopt.audits.budgets import within_budget
from recopt.audits.differences import differing, uncompared
from recopt.audits.grouping import Groups
from recopt.audits.guarantees import percent, shares
from recopt.audits.provenance import code_ids
from recopt.numerics import Bools, Ints
from recopt.results.answers import Status

_SIGNIFICANCE = 0.05


class Standing(IntEnum):
    """A row's status, without regard to whether its action is the cheapest."""

    ACCEPTED = 0
    RECOURSE = 1
    NONE = 2
    UNDECIDED = 3


_STANDINGS = {
    Status.ACCEPTED: Standing.ACCEPTED,
    Status.OPTIMAL: Standing.RECOURSE,
    Status.FEASIBLE: Standing.RECOURSE,
    Status.INFEASIBLE: Standing.NONE,
    Status.UNKNOWN: Standing.UNDECIDED,
}


def standings(audit: AuditedRows) -> Ints:
    """Each row's `Standing`, as an array of integers."""
    return np.fromiter(map(_STANDINGS.get, audit.solutions.status), np.int64, len(audit.X))


def _has_way(standing: Ints) -> Bools:
    """Which rows are known to have a way to be accepted."""
    return (standing == Standing.ACCEPTED) | (standing == Standing.RECOURSE)


@dataclass(frozen=True, eq=False, repr=False)
class ComparedAudits:
    """The base of `Diff`, which documents the attributes: all but the methods that write files."""

    old: AuditedRows
    new: AuditedRows
    held: Bools
    allowed: Bools

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("groups", None)  # an earlier release cached it with fewer columns
        self.__dict__.update(state)

    @property
    def gained(self) -> Bools:
        return (self._before == Standing.NONE) & _has_way(self._after)

    @property
    def lost(self) -> Bools:
        return _has_way(self._before) & (self._after == Standing.NONE)

    @property
    def undecided(self) -> Bools:
        return (self._before == Standing.UNDECIDED) | (self._after == Standing.UNDECIDED)

    @property
    def may_have_lost(self) -> Bools:
        return self.undecided & (self._before != Standing.NONE) & ~_has_way(self._after)

    @property
    def may_have_gained(self) -> Bools:
        return self.undecided & ~_has_way(self._before) & (self._after != Standing.NONE)

    @property
    def newly_refused(self) -> Bools:
        return (self._before == Standing.ACCEPTED) & self.new._is_refused

    @property
    def newly_accepted(self) -> Bools:
        return self.old._is_refused & (self._after == Standing.ACCEPTED)

    @property
    def p_value(self) -> float:
        from scipy.stats import binomtest

        lost, gained = int(self.lost.sum()), int(self.gained.sum())
        # The undecided rows are least favourable to a finding if they join the smaller side.
        if lost > gained:
            larger, smaller = lost, gained + int(self.may_have_gained.sum())
        else:
            larger, smaller = gained, lost + int(self.may_have_lost.sum())
        if smaller >= larger:
            return 1.0
        return float(binomtest(smaller, smaller + larger).pvalue)

    @property
    def verdict(self) -> str:
        if self.p_value >= _SIGNIFICANCE:
            return "not shown to be better or worse"
        return "worse" if self.lost.sum() > self.gained.sum() else "better"

    @property
    def _verdict_in_words(self) -> str:
        p_value = self.p_value
        test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        return f"the new version is {self.verdict} for recourse ({test})"

    @property
    def advised(self) -> Bools:
        return self._before == Standing.RECOURSE

    @property
    def actions_held(self) -> float:
        share, _ = shares(self.held.sum(), 0, self.advised.sum())
        return float(share)

    @cached_property
    def differences(self) -> list[str]:
        found = differing(self.old.description, self.new.description)
        before = code_ids(self.old.problem)
        after = code_ids(self.new.problem)
        # One object that serves both problems is the same, though its code cannot be identified.
        shared = [uncompared(part) for part in before if before[part] == after[part]]
        return [each for each in found if each not in shared]

    @property
    def uncompared(self) -> dict[str, list[str]]:
        """For each part that `differences` says cannot be compared, why not."""
        why: dict[str, list[str]] = {}
        for audit in (self.old, self.new):
            for part, reasons in audit.description["unidentified"].items():
                if uncompared(part) in self.differences:
                    why[part] = list(dict.fromkeys([*why.get(part, ()), *reasons]))
        return why

    @property
    def transitions(self) -> pd.DataFrame:
        names = [each.name.lower() for each in Standing]
        size = len(Standing)
        counts = np.bincount(self._before * size + self._after, minlength=size**2)
        return pd.DataFrame(
            counts.reshape(size, size), pd.Index(names, name="old"), pd.Index(names, name="new")
        )

    @cached_property
    def groups(self) -> pd.DataFrame:
        groups = Groups.of(self.old.by, len(self.held))
        columns: dict[str, Any] = {"rows": self.old.groups["rows"].to_numpy()}
        for name in ("gained", "lost", "undecided", "advised", "newly_refused", "newly_accepted"):
            columns[name] = groups.total(getattr(self, name))
        columns["actions_held"] = shares(groups.total(self.held), 0, columns["advised"])[0]
        compared = ["ratio_low", "ratio_high"]
        if self.new.has_costs:
            compared += ["median_cost", "burden_low", "burden_high"]
        for name in compared:
            columns[f"old_{name}"] = self.old.groups[name].to_numpy()
            columns[f"new_{name}"] = self.new.groups[name].to_numpy()
        return pd.DataFrame(columns, index=groups.index)

    def to_frame(self) -> pd.DataFrame:
        """One line a row: its change, both statuses and costs, and how its old action fares."""
        old, new = self.old.solutions, self.new.solutions
        kinds = {"gained": self.gained, "lost": self.lost, "undecided": self.undecided}
        columns = {
            "change": np.select(list(kinds.values()), list(kinds), "same"),
            "old_status": old.status.astype(str),
            "new_status": new.status.astype(str),
            "old_cost": old.cost,
        }
        if self.new.has_costs:
            columns["new_cost"] = new.cost
        columns |= {
            "old_action": old.to_frame()["changes"].to_numpy(),
            "action_held": pd.arrays.BooleanArray(self.held.copy(), ~self.advised),
            "action_allowed": pd.arrays.BooleanArray(self.allowed.copy(), ~self.advised),
        }
        return pd.DataFrame(columns, index=self.old.X.index)

    def __repr__(self) -> str:
        within = within_budget(self.old.budget)
        doubt = ""
        if self.undecided.any():
            doubt = f" ({self.may_have_lost.sum():,} of those may have lost it)"
        lines = [
            f"Of {len(self.held):,} rows, {self.lost.sum():,} lost their way to be accepted"
            f"{within}, {self.gained.sum():,} gained one, and {self.undecided.sum():,} are "
            f"undecided{doubt}."
        ]
        if len(self.held):
            lines.append(f"So {self._verdict_in_words}.")
            lines.append(
                f"Accepted before and refused now: {self.newly_refused.sum():,}. Refused before "
                f"and accepted now: {self.newly_accepted.sum():,}."
            )
            ratios = f"{percent(self.old.ratio)} before, {percent(self.new.ratio)} now"
            lines.append(f"Accepted or with recourse: {ratios}.")
        if self.advised.any():
            broken = np.count_nonzero(self.held & ~self.allowed)
            lines.append(
                f"Old actions still accepted: {self.held.sum():,} of {self.advised.sum():,} "
                f"({percent(self.actions_held)})"
                + (f", but the new rules forbid {broken:,} of those." if broken else ".")
            )
        lines.append(f"What differs: {', '.join(self.differences) or 'nothing that was found'}.")
        return "\n".join(lines + self._about_steps)

    @property
    def _about_steps(self) -> list[str]:
        return list(dict.fromkeys(self.old._about_steps + self.new._about_steps))

    @property
    def probed_steps(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.old.probed_steps + self.new.probed_steps))

    @cached_property
    def _before(self) -> Ints:
        return standings(self.old)

    @cached_property
    def _after(self) -> Ints:
        return standings(self.new)
