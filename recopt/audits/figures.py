"""The figures that follow from each row's status and cost. Fresh and saved audits share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.audits.budgets import checked_budgets, usual_budgets, weight_within
from recopt.audits.disparity import Population, disparity_table, require_comparable
from recopt.audits.grouping import Grouping, Groups, checked_controls
from recopt.audits.guarantees import Range, intervals, shares, spread, weighted_intervals
from recopt.numerics import Bools, Floats
from recopt.results.answers import Status
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True)
class Outcomes:
    """What is known of each row. `immovable` rows are refused and can change nothing at all."""

    status: NDArray[np.object_]
    cost: Floats
    lower_bound: Floats
    immovable: Bools


class Figures:
    """Counts, shares and intervals, for all rows and by group.

    Shares, intervals and medians follow the `weights`. Counts are always of rows. An `unreadable`
    row is undecided in `ratio`, and takes no part in a figure on approval or on the refused.
    """

    budget: float | None
    confidence: float
    by: Grouping | None
    weights: pd.Series | None
    failed: pd.DataFrame | None
    tier: pd.Series | None
    unreadable: Bools | None

    @property
    def outcomes(self) -> Outcomes:
        raise NotImplementedError

    @property
    def has_costs(self) -> bool:
        """Whether each row's cheapest action was sought, and not just any."""
        raise NotImplementedError

    @cached_property
    def counts(self) -> dict[Status, int]:
        """The number of rows of each status."""
        return {each: int(np.count_nonzero(self._status == each)) for each in Status}

    @property
    def tier_counts(self) -> dict[str, int]:
        """The number of accepted rows in each tier, the best first. Empty without `Tiers`."""
        if self.tier is None:
            return {}
        return {name: int((self.tier == name).sum()) for name in self.tier.cat.categories}

    @property
    def tiers_in_words(self) -> str:
        """`tier_counts` as a sentence, with the rows that are accepted in no tier."""
        counts = self.tier_counts
        parts = [f"{count:,} in {name}" for name, count in counts.items()]
        if in_none := self.counts[Status.ACCEPTED] - sum(counts.values()):
            parts.append(f"{in_none:,} in none")
        return f"Accepted by tier: {', '.join(parts)}."

    @property
    def immovable(self) -> int:
        """How many of the `INFEASIBLE` rows have no feature that may move, at any cost."""
        return int(self.outcomes.immovable.sum())

    @property
    def ratio(self) -> Range:
        """The share of rows that are accepted or have recourse. Undecided ones count in `high`."""
        return self._overall["ratio"]

    @property
    def ratio_refused(self) -> Range:
        """The same among refused rows."""
        return self._overall["ratio_refused"]

    @property
    def interval(self) -> Range:
        """Clopper-Pearson around `ratio`. It holds for a random sample not used in fitting."""
        return self._overall["interval"]

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The counts, ratios and interval for each value of `by`, and with costs their medians."""
        groups = self._groups
        outcomes = self.outcomes
        everyone = np.ones(len(self._status), dtype=bool)
        columns = {"rows": groups.total(everyone)}
        columns |= {str(each): groups.total(self._status == each) for each in Status}
        columns["immovable"] = groups.total(outcomes.immovable)
        if self.weights is not None:
            columns["weight"] = groups.total(everyone, self.weights.to_numpy())
        for name, (low, high) in self._ranges(groups, self.confidence).items():
            columns |= {f"{name}_low": low, f"{name}_high": high}
        if self.has_costs:
            acts = self._status.isin([Status.OPTIMAL, Status.FEASIBLE])
            columns["median_cost"] = groups.median(outcomes.cost, acts, self._scaled_weights)
            refused = self._is_refused
            for end, costs in zip(("low", "high"), self._cost_bounds, strict=True):
                columns[f"burden_{end}"] = groups.median(costs, refused, self._scaled_weights)
        return pd.DataFrame(columns, index=groups.index)

    def disparity(self, *, reference: Any = None, controls: Any = None) -> pd.DataFrame:
        """Compare each group with a reference group, in approval and in recourse among the refused.

        Parameters
        ----------
        reference
            A value of `by`, or a tuple for several columns. By default the largest group.
        controls
            Columns to adjust for: a name in `X`, a Series, a list of those, or a DataFrame.
            Differences, intervals and p-values then compare rows that are alike in them.

        Returns
        -------
        A line for each group. `reference` is true for one, which has no interval or p-value.

        - `approval` is the share of its readable `rows` that are accepted, and `approval_ratio` is
          that over the reference group's.
        - `recourse` is the share of its `refused` rows that are proved to have recourse.
          `recourse_high` also counts the `undecided` ones.
        - `difference` is its `recourse` minus the reference group's, with the interval from `low`
          to `high`, and `p_value`. The same four with the prefix ``approval_`` are for approval.
        - `burden_p_value`, with ``costs=True``, is a rank test of the refused rows' costs, in
          which no recourse is the highest cost.
        - `note` says why a figure is missing.

        Each column of p-values has Holm's correction for the number of groups; the intervals have
        none. Both allow for every way in which undecided rows could fall.
        """
        columns = checked_controls(self._known_columns(controls), controls)
        require_comparable(self.by, self._groups, columns)
        weights = self._scaled_weights
        people = Population(
            groups=self._groups,
            accepted=self._status == Status.ACCEPTED,
            refused=self._is_refused,
            has_recourse=self._status.isin([Status.OPTIMAL, Status.FEASIBLE]),
            undecided=(self._status == Status.UNKNOWN) & self._is_refused,
            costs=self._cost_bounds if self.has_costs else None,
            weights=np.ones(len(self._status)) if weights is None else weights,
        )
        return disparity_table(people, reference, columns, self.confidence)

    def _known_columns(self, controls: Any) -> pd.DataFrame:
        """The audited rows, with the columns that `controls` may name."""
        raise NotImplementedError

    @property
    def _cost_bounds(self) -> tuple[Floats, Floats]:
        """The least and the most that each row's cheapest action can cost; infinite for none."""
        outcomes = self.outcomes
        has_action = self._status.isin([Status.ACCEPTED, Status.OPTIMAL, Status.FEASIBLE])
        high = np.where(has_action, outcomes.cost, np.inf)
        is_open = self._status.isin([Status.FEASIBLE, Status.UNKNOWN])
        return np.where(is_open, np.clip(np.nan_to_num(outcomes.lower_bound), 0, high), high), high

    @property
    def refusals(self) -> pd.DataFrame:
        """A line for each top-level condition of a policy; none for a plain model.

        It counts the rows that are `refused` and fail the condition, those that fail it `alone`,
        and those that fail it and have `no_recourse`.
        """
        failed = self.failed
        if failed is None:
            failed = pd.DataFrame(index=range(len(self._status)))
        fails = failed.to_numpy(dtype=bool)
        columns = {
            "refused": fails.sum(axis=0),
            "alone": fails[fails.sum(axis=1) == 1].sum(axis=0),
            "no_recourse": fails[self._status == Status.INFEASIBLE].sum(axis=0),
        }
        return pd.DataFrame(columns, index=pd.Index(failed.columns, name="condition"))

    @property
    def gap(self) -> Range:
        """The best group's `ratio` minus the worst's, however the undecided rows fall."""
        return spread(self.groups["ratio_low"].to_numpy(), self.groups["ratio_high"].to_numpy())

    @property
    def gap_interval(self) -> Range:
        """The population's gap. The groups' intervals are widened to hold all at once."""
        counted = self.groups["ratio_low"].notna().to_numpy()
        bonferroni_confidence = 1 - (1 - self.confidence) / max(1, counted.sum())
        low, high = self._ranges(self._groups, bonferroni_confidence)["interval"]
        return spread(low[counted], high[counted])

    def curve(self, budgets: Any = None) -> pd.DataFrame:
        """`ratio` at each budget, as the columns `low` and `high`.

        The band between them holds the rows whose cheapest cost is not known to be on either side
        of that budget. It is wide unless the audit was run with ``costs=True``.
        """
        outcomes = self.outcomes
        if budgets is None:
            budgets = usual_budgets(self.budget, outcomes.cost)
        else:
            budgets = checked_budgets(budgets)
        weights = self._scaled_weights
        if weights is None:
            weights = np.ones(len(outcomes.cost))
        infeasible = self._status == Status.INFEASIBLE
        least_cost = np.where(self._status == Status.OPTIMAL, outcomes.cost, outcomes.lower_bound)
        proved = weight_within(outcomes.cost, weights, budgets)
        possible = weight_within(least_cost[~infeasible], weights[~infeasible], budgets)
        if self.budget is not None:
            # A proof of no recourse says nothing of larger budgets than the audit's.
            possible[budgets > self.budget] += weights[infeasible & ~outcomes.immovable].sum()
        low, high = np.minimum(shares(proved, possible - proved, weights.sum()), 1)
        return pd.DataFrame({"low": low, "high": high}, index=pd.Index(budgets, name="budget"))

    @property
    def _about_steps(self) -> list[str]:
        """Sentences on what the proofs assume about the steps whose code is not read."""
        steps = ", ".join(self.probed_steps)
        named = f"the step{'s' if len(self.probed_steps) > 1 else ''} {steps}"
        if self.promises is None and steps:
            return [f"The proofs rest on probing {named}, whose code cannot be read."]
        if self.promises:
            rules = " and ".join(self.promises)
            return [f"The proofs assume {rules}, since the code of {named} cannot be read."]
        if steps and self.counts[Status.UNKNOWN]:
            return [
                f"The code of {named} cannot be read. Where that leaves a row undecided, its "
                "`reason` gives the AssumeMonotone rule to add."
            ]
        return []

    @property
    def promises(self) -> tuple[str, ...] | None:
        """The rules, as written, in which the proofs take the user's word about `probed_steps`.

        None for an audit from before 0.3.0, whose proofs rest on probing those steps.
        """
        raise NotImplementedError

    @property
    def probed_steps(self) -> tuple[str, ...]:
        """The model's steps that are the user's own code, which cannot be read."""
        raise NotImplementedError

    @property
    def scope(self) -> str:
        """``"population"`` if the rows are held out, and otherwise ``"sample"``."""
        raise NotImplementedError

    @property
    def _is_scope_guessed(self) -> bool | None:
        """Whether `scope` was guessed, not stated. None for a record that does not say."""
        raise NotImplementedError

    @cached_property
    def _status(self) -> pd.Categorical:
        return pd.Categorical(self.outcomes.status, categories=np.array(list(Status), dtype=object))

    @property
    def _is_unreadable(self) -> Bools:
        if self.unreadable is None:
            return np.zeros(len(self._status), dtype=bool)
        return self.unreadable

    @property
    def _is_refused(self) -> Bools:
        return (self._status != Status.ACCEPTED) & ~self._is_unreadable

    @cached_property
    def _groups(self) -> Groups:
        return Groups.of(self.by, len(self._status))

    @cached_property
    def _overall(self) -> dict[str, Range]:
        ranges = self._ranges(Groups.of(None, len(self._status)), self.confidence)
        return {name: Range(low.item(), high.item()) for name, (low, high) in ranges.items()}

    def _ranges(self, groups: Groups, confidence: float) -> dict[str, tuple[Floats, Floats]]:
        """The low and high ends of `ratio`, `ratio_refused` and `interval`, for each group."""

        def by_status(weights: Floats | None) -> dict[Status, Any]:
            return {each: groups.total(self._status == each, weights) for each in Status}

        weights = self._scaled_weights
        sums = by_status(weights)
        if weights is None:
            interval = intervals(*_tally(sums), confidence)
        else:
            squares = by_status(weights**2)
            heaviest = groups.largest(weights)
            interval = weighted_intervals(_tally(sums), _tally(squares), heaviest, confidence)
        undecided = groups.total((self._status == Status.UNKNOWN) & self._is_refused, weights)
        refused_sums = sums | {Status.ACCEPTED: 0, Status.UNKNOWN: undecided}
        return {
            "ratio": shares(*_tally(sums)),
            "ratio_refused": shares(*_tally(refused_sums)),
            "interval": interval,
        }

    @property
    def _scaled_weights(self) -> Floats | None:
        """The weights times a power of two, which is exact and keeps their squares finite."""
        if self.weights is None:
            return None
        weights = self.weights.to_numpy()
        _, exponent = np.frexp(weights.max(initial=0.0))
        return np.ldexp(weights, -exponent)


def tier_column(values: Any, names: Sequence[str], index: pd.Index) -> pd.Series:
    """Tiers by name, as categories in the order of `names`. None becomes missing."""
    codes = [-1 if value is None else names.index(value) for value in values]
    column = pd.Categorical.from_codes(codes, pd.Index(names), ordered=True)
    return pd.Series(column, index, name="tier")


def _tally(counts: dict[Status, Any]) -> tuple[Any, Any, Any]:
    """Rows that are accepted or have recourse, undecided rows, and all rows."""
    proved = counts[Status.ACCEPTED] + counts[Status.OPTIMAL] + counts[Status.FEASIBLE]
    return proved, counts[Status.UNKNOWN], sum(counts.values())
