"""Solve the same rows at one margin after another, to find the least at which advice survives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recopt.backends.options import Options
from recopt.data.sampling import subsample
from recopt.errors import DataError, SpecError
from recopt.models.calling.user_model import UserModel
from recopt.models.pipeline.probe import sample_rows
from recopt.numerics import Floats
from recopt.problem.problem import Problem
from recopt.results.answers import Status
from recopt.robustness.rule import HardeningRule
from recopt.robustness.survival import RefitEvaluation
from recopt.solving.solve import solve_with

_STEPS = (0, 0.75, 1.5, 2.25, 3, 4, 5.5, 8, 12, 20, 40)  # the margins tried, in units of margin
_MOST_REFINEMENTS = 6
_NEAR_ENOUGH = 0.01  # refining ends once the survival exceeds that asked for by less
_LEAST_COVERAGE = 0.1  # with fewer of the rows left, a margin supports no survival
_ROWS_FOR_A_SOLVER = 30
_SECONDS_IF_UNDECIDED = 0.5

# A few rows are solved first, to learn how slow the hardened problem is.
_PILOT_STEP = 2
_PILOT_ROWS = 4
_PILOT_SECONDS = 0.25
_QUICK_WORK = 2e6  # with more work a row, the search's first action stands for the cheapest


class MarginTrial(NamedTuple):
    """The figures at one margin. `Hardened` explains the last three.

    `supported_survival` is a cautious estimate from the tuning fits. `survival` is measured on
    the other fits.
    """

    supported_survival: float
    survival: float
    coverage: float
    cost_ratio: float


class MarginSearch:
    """Tries margins of `rule` on the refused `rows`.

    Creating it solves the rows without the rule. If the hardened problem proves slow, it uses
    fewer rows or less time, as far as `may_cut_rows` and `may_cut_time` allow.

    Attributes
    ----------
    before
        The figures of the cheapest actions, without the rule.
    """

    def __init__(
        self,
        problem: Problem,
        rule: HardeningRule,
        rows: pd.DataFrame,
        *,
        tuning_fits: Sequence[UserModel],
        measuring_fits: Sequence[UserModel],
        options: Options,
        may_cut_rows: bool,
        may_cut_time: bool,
    ) -> None:
        self._problem = problem
        self._rule = rule
        self._fits = [*tuning_fits, *measuring_fits]
        self._tuning_count = len(tuning_fits)
        self._options = options
        self._unit = _margin_unit(problem, rule)
        self._trials: dict[float, MarginTrial] = {}

        pilot = solve_with(
            rule.problem(self._margin(_PILOT_STEP)),
            rows.iloc[:_PILOT_ROWS],
            "auto",
            replace(options, time_limit=_PILOT_SECONDS),
        )
        is_searched = (pilot.answers.backend == "search").all()
        if may_cut_rows and not is_searched:
            rows = rows.iloc[subsample(np.arange(len(rows)), _ROWS_FOR_A_SOLVER, "random_in_order")]

        cost, points = self._solve(problem, rows)
        has_action = np.isfinite(cost)
        if not has_action.any():
            raise DataError(
                f"No action was found for any of the {len(rows):,} refused rows that were tried, "
                "so there is nothing to harden. See diagnose for what stands in the way."
            )
        self._rows = rows[has_action]
        self._cheapest = cost[has_action]
        self.before = self._measure(self._cheapest, points)

        if may_cut_time and is_searched and pilot.answers.work.mean() > _QUICK_WORK:
            # So short a limit ends the search after its local search, on any machine.
            self._options = replace(options, time_limit=1e-300)

    def least_margin(self, survival: float) -> float:
        """Raise the margin until it is enough, and then interpolate within the last step."""
        low = high = 0.0
        for step in _STEPS:
            low, high = high, self._margin(step)
            if self._is_high_enough(high, survival):
                self._refine(low, high, survival)
                break
        enough = [
            margin for margin, trial in self._trials.items() if trial.supported_survival >= survival
        ]
        if not enough:
            raise self._unreachable(survival)
        return min(enough)

    def trial(self, margin: float) -> MarginTrial:
        """The figures at `margin`. Each margin is solved once."""
        if margin not in self._trials:
            cost, points = self._solve(self._rule.problem(margin), self._rows)
            self._trials[margin] = self._measure(cost, points)
        return self._trials[margin]

    def curve(self) -> pd.DataFrame:
        """A line for each margin tried, or for 0 if none was."""
        margins = sorted(self._trials) or [0.0]
        table = pd.DataFrame(map(self.trial, margins), pd.Index(margins, name="margin"))
        return table.drop(columns="supported_survival")

    def _is_high_enough(self, margin: float, survival: float) -> bool:
        """Whether a larger margin is needless, or would leave too few rows an action."""
        trial = self.trial(margin)
        return trial.supported_survival >= survival or trial.coverage < _LEAST_COVERAGE

    def _refine(self, low: float, high: float, survival: float) -> None:
        """Try margins between one that is too low and one that is high enough."""
        for _ in range(_MOST_REFINEMENTS):
            shortfall = survival - self.trial(low).supported_survival
            surplus = self.trial(high).supported_survival - survival
            if surplus < 0:  # `high` leaves too few rows, so there is nothing to interpolate
                share = 0.5
            elif surplus < _NEAR_ENOUGH or high - low <= high / 15:
                return
            else:
                share = (shortfall + _NEAR_ENOUGH / 2) / (shortfall + surplus)
            share = min(max(share, 0.2), 0.8)  # so that the interval always shrinks
            middle = self._rounded(low + (high - low) * share)
            if self._is_high_enough(middle, survival):
                high = middle
            else:
                low = middle

    def _margin(self, step: float) -> float:
        """The margin of `step` units. Near the end of a bounded score's range, steps shrink."""
        margin = step * self._unit
        largest = self._rule.largest_margin
        if 0 < largest < math.inf:
            margin = largest * math.tanh(margin / largest)
        return self._rounded(margin)

    def _rounded(self, margin: float) -> float:
        """`margin` to about a hundredth of a unit, since the rule prints it."""
        return round(margin, 2 - math.ceil(math.log10(self._unit)))

    def _solve(self, problem: Problem, rows: pd.DataFrame) -> tuple[Floats, pd.DataFrame]:
        """Each row's cost, and the points of the actions found, in no particular order.

        Rows that stay undecided are solved once more, with more time.
        """
        first = solve_with(problem, rows, "auto", self._options)
        cost = first.cost.copy()
        points = [first.points[np.isfinite(first.cost)]]
        undecided = first.status == Status.UNKNOWN
        if undecided.any():
            seconds = max(self._options.time_limit * 5, _SECONDS_IF_UNDECIDED)
            longer = replace(self._options, time_limit=seconds)
            second = solve_with(problem, rows[undecided], "auto", longer)
            cost[undecided] = second.cost
            points.append(second.points[np.isfinite(second.cost)])
        return cost, pd.concat(points)

    def _measure(self, cost: Floats, points: pd.DataFrame) -> MarginTrial:
        """The figures for a result of `_solve`."""
        has_action = np.isfinite(cost)
        if not has_action.any():
            return MarginTrial(
                supported_survival=0.0, survival=math.nan, coverage=0.0, cost_ratio=math.nan
            )
        evaluation = RefitEvaluation(self._problem, points, self._fits)
        coverage = float(has_action.mean())
        supported = 0.0
        if coverage >= _LEAST_COVERAGE:
            supported = _supported_survival(evaluation, self._tuning_count)
        return MarginTrial(
            supported_survival=supported,
            survival=float(evaluation.accepted()[:, self._tuning_count :].mean()),
            coverage=coverage,
            cost_ratio=_ratio(cost[has_action].sum(), self._cheapest[has_action].sum()),
        )

    def _unreachable(self, survival: float) -> SpecError:
        best = max(self.before, *self._trials.values(), key=lambda trial: trial.supported_survival)
        digits = 3 if best.supported_survival > 0.99 else 2
        most = math.floor(best.supported_survival * 10**digits) / 10**digits
        return SpecError(
            f"A survival of {survival:g} cannot be reached. The most that these rows and refits "
            f"support is {most:g}, at which {best.coverage:.0%} of the rows keep an action, at "
            f"{best.cost_ratio:.3g} times the cost. Ask for less, allow more actions, or pass "
            "more refits."
        )


def _margin_unit(problem: Problem, rule: HardeningRule) -> float:
    """A third of the scores' standard deviation, but at most a fifth of the largest margin."""
    space = problem.compiled.space
    scores = rule.scorer.score(space.schema.decode(sample_rows(space.data)))
    by_spread = np.nanstd(scores) / 3 or 0.1
    return float(min(by_spread, rule.largest_margin / 5)) or 0.1


def _ratio(cost: float, cheapest: float) -> float:
    if cheapest:
        return float(cost / cheapest)
    return math.inf if cost else 1.0


def _supported_survival(evaluation: RefitEvaluation, count: int) -> float:
    """A cautious estimate of survival from the first `count` fits. It is always below 1.

    It is the share of (point, fit) pairs that are accepted, less its standard error. That error
    vanishes where all accept, however narrowly, so the forecast from the scores is a second limit.
    """
    accepted = evaluation.accepted()[:, :count]
    variance = 0.0  # both the fits and the points are samples
    for means in (accepted.mean(axis=0), accepted.mean(axis=1)):
        if len(means) > 1:
            variance += means.var(ddof=1) / len(means)
    share = accepted.sum() / (accepted.size + 0.5) - math.sqrt(variance)
    most = evaluation.forecast(count).mean() if count > 1 else 1.0
    return float(np.clip(share, 0.0, most))
