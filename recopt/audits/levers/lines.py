"""The figures of each variant, and the sentences that sum them up."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.budgets import within_budget
from recopt.audits.grouping import Grouping, Groups
from recopt.audits.guarantees import Range, percent, shares, spread
from recopt.audits.levers.edits import edits
from recopt.backends.options import Options
from recopt.numerics import Bools, Floats
from recopt.problem.confirming import assumed
from recopt.problem.problem import Problem

CURRENT = "current"
STANDINGS = ("accepted", "recourse", "none", "undecided")

_PRINTED = ["accepted", "no_recourse", "undecided", "gained", "lost", "bad_rate", "gap"]


@dataclass(frozen=True, eq=False, repr=False)
class VariantLines:
    """The base of `Levers`: all but the methods that write pages and plots."""

    problems: Mapping[str, Problem]
    X: pd.DataFrame
    standing: pd.DataFrame
    outcomes: Floats | None
    by: Grouping | None
    weights: pd.Series | None
    options: Options
    unsupported: Mapping[str, str]
    created: datetime

    @property
    def budget(self) -> float | None:
        return self.options.budget

    @cached_property
    def table(self) -> pd.DataFrame:
        groups = Groups.of(self.by, len(self.X))
        lines = [self._line(name, groups) for name in self.problems]
        return pd.DataFrame(lines, pd.Index(list(self.problems), name="variant"))

    @property
    def most_helpful(self) -> str | None:
        """The variant whose gains most exceed its losses; None if no variant's do."""
        net = self.table["gained"] - self.table["lost"]
        return str(net.idxmax()) if net.max() > 0 else None

    @property
    def finding(self) -> str:
        """One sentence on the most that any variant does for the rows without recourse."""
        table, best = self.table, self.most_helpful
        tried, stuck = len(table) - 1, table.loc[CURRENT, "no_recourse"]
        within = within_budget(self.budget)
        if not tried:
            return (
                "There is no cut-off to loosen and no knock-out to drop, and no variant was given."
            )
        variants = "the one variant tried" if tried == 1 else f"the {tried:,} variants tried"
        if best is None and not stuck:
            is_sure = not table.loc[CURRENT, "undecided"]
            lacks = "lacks" if is_sure else "is proved to lack"
            return f"Nobody among {len(self.X):,} {lacks} a way to be accepted{within} today."
        people = "person who has" if stuck == 1 else "people who have"
        without = f"the {stuck:,} {people} no way to be accepted{within}"
        if best is None:
            if table["gained"].any():
                return f"Of {variants}, none is shown to help more people than it harms."
            return f"Of {variants}, none is shown to help any of {without}."
        gained, lost = table.loc[best, "gained"], table.loc[best, "lost"]
        at_least = "at least " if table["undecided"].any() else ""
        loses = f", and takes it from {at_least}{lost:,}" if lost else ""
        subject = "The one variant tried" if tried == 1 else f"Of {variants}, the most helpful"
        return f"{subject} opens a way for {at_least}{gained:,} of {without}{loses}."

    @property
    def promises(self) -> list[str]:
        """The rules, as written, in which some proof takes the user's word about a step."""
        rules = (rule for each in self.problems.values() for rule in assumed(each.compiled))
        return list(dict.fromkeys(rules))

    def bad_rate(self, name: str) -> Range:
        """A variant's bad rate, however the outcomes that are not known fall."""
        return Range(*self.table.loc[[name], ["bad_rate_low", "bad_rate_high"]].to_numpy()[0])

    def __repr__(self) -> str:
        lines = [self.finding]
        if (best := self.most_helpful) is not None:
            lines.append(f"That is “{best}”. {self.price_of(best)}")
        shown = self.table[_PRINTED].dropna(axis=1, how="all").rename_axis(None)
        lines.append(shown.to_string(na_rep="", float_format="{:.3f}".format))
        lines += [f"{name}: {why}" for name, why in self.unsupported.items()]
        if self.promises:
            lines.append(f"The proofs assume {' and '.join(self.promises)}.")
        return "\n".join(lines)

    def price_of(self, name: str) -> str:
        """What a variant does to the bad rate, as a sentence."""
        if self.outcomes is None:
            return "No outcomes were given, so what it does to the bad rate is not known."
        before, after = (percent(self.bad_rate(each)) for each in (CURRENT, name))
        sentence = f"The bad rate among the accepted is {after} under it, and {before} today."
        if self.table.loc[[CURRENT, name], "unknown_outcomes"].any():
            sentence += " A range allows for any outcome of those whose outcome is not known."
        return sentence

    def _line(self, name: str, groups: Groups) -> dict[str, Any]:
        accepted, has_action, has_none, undecided = self._rows(name)
        was_accepted, had_action, had_none, _ = self._rows(CURRENT)
        unknown, bad_rate = self._outcomes_of(accepted)
        gap = self._gap(groups, has_action, undecided, ~accepted)
        notes = [self.unsupported[name]] if name in self.unsupported else []
        if unknown:
            notes.append(f"The outcome of {unknown:,} of the accepted is not known.")
        return {
            "accepted": int(accepted.sum()),
            "recourse": int(has_action.sum()),
            "no_recourse": int(has_none.sum()),
            "undecided": int(undecided.sum()),
            "gained": int(np.sum(had_none & (accepted | has_action))),
            "lost": int(np.sum((was_accepted | had_action) & has_none)),
            "bad_rate": np.nan if unknown else bad_rate.low,
            "gap": gap.low,
            "bad_rate_low": bad_rate.low,
            "bad_rate_high": bad_rate.high,
            "unknown_outcomes": unknown,
            "gap_high": gap.high,
            "change": "; ".join(edits(self.problems[CURRENT], self.problems[name])),
            "note": " ".join(notes),
        }

    def _rows(self, name: str) -> list[Bools]:
        """Which rows have each of `STANDINGS`."""
        codes = self.standing[name].cat.codes.to_numpy()
        return [codes == k for k in range(len(STANDINGS))]

    def _outcomes_of(self, accepted: Bools) -> tuple[int, Range]:
        """How many of the `accepted` have a missing outcome, and the bounds on their bad rate."""
        if self.outcomes is None:
            return 0, Range(np.nan, np.nan)
        is_unknown = accepted & np.isnan(self.outcomes)
        sums = (
            self._weights[rows].sum()
            for rows in (accepted & (self.outcomes == 1), is_unknown, accepted)
        )
        return int(is_unknown.sum()), Range(*map(float, shares(*sums)))

    def _gap(self, groups: Groups, has_action: Bools, undecided: Bools, refused: Bools) -> Range:
        sums = (groups.total(rows, self._weights) for rows in (has_action, undecided, refused))
        return spread(*shares(*sums))

    @cached_property
    def _weights(self) -> Floats:
        return np.ones(len(self.X)) if self.weights is None else self.weights.to_numpy()
