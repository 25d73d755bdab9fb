"""Solve the same rows at one margin after another, to find the least that lasts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recopt.audits.causes import sample
from recopt.errors import DataError, SpecError
from recopt.models.calling.user_model import UserModel
from recopt.models.pipeline.probe import sample_rows
from recopt.numerics import Floats
from recopt.problem.problem import Problem
from recopt.results.solutions import Status
from recopt.robustness.rule import Lasting
from recopt.robustness.survival import RefitEvaluation
from recopt.solving.options import Options
from recopt.solving.solve import solve_with

_STEPS = (0, 0.75, 1.5, 2.25, 3, 4, 5.5, 8, 12, 20, 40)  # the margins tried, in `Trials.unit`s
_MOST_REFINEMENTS, _NEAR_ENOUGH = 6, 0.01
_LEAST_COVERAGE = 0.1
_ROWS_FOR_A_SOLVER = 30
_SECONDS_IF_UNDECIDED = 0.5
_FIRST_ACTION = 1e-300  # a time limit that ends the search after its local search, on any machine
_PILOT_ROWS, _PILOT_SECONDS, _QUICK_WORK = 4, 0.25, 2e6


class _Trial(NamedTuple):
    """`promised` comes from the tuning models, and `survival` from the others."""

    promised: float
    survival: float
    coverage: float
    cost_ratio: float


class Trials:
    """The first `tuning` of `fits` choose the margin, and the others measure it."""

    def __init__(
        self,
        problem: Problem,
        lasting: Lasting,
        fits: Sequence[UserModel],
        tuning: int,
        options: Options,
    ) -> None:
        self.problem, self.lasting, self.fits = problem, lasting, fits
        self.tuning, self.options = tuning, options
        self.tried: dict[float, _Trial] = {}
        space = problem.compiled.space
        spread = np.nanstd(lasting.scorer.score(space.schema.decode(sample_rows(space.data))))
        self.unit = float(min(spread / 3 or 0.1, lasting.room / 5)) or 0.1

    def begin(self, rows: pd.DataFrame, *, may_cut_rows: bool, may_cut_time: bool) -> None:
        """Find the cheapest actions, and fit the effort to how slow the hardened problem is."""
        brief = replace(self.options, time_limit=_PILOT_SECONDS)
        pilot = solve_with(self.lasting.problem(self._margin(2)), rows[:_PILOT_ROWS], "auto", brief)
        is_searched = (pilot.answers.backend == "search").all()
        if may_cut_rows and not is_searched:
            rows = rows.iloc[sample(np.ones(len(rows), bool), _ROWS_FOR_A_SOLVER, 0)]
        cost, points = self._actions(self.problem, rows)
        if not (has_action := np.isfinite(cost)).any():
            raise DataError(
                f"No action was found for any of the {len(rows):,} refused rows that were tried, "
                "so there is nothing to harden. See diagnose for what stands in the way."
            )
        self.rows, self.cheapest = rows[has_action], cost[has_action]
        self.before = self._prediction(self.cheapest, points)
        if may_cut_time and is_searched and pilot.answers.work.mean() > _QUICK_WORK:
            self.options = replace(self.options, time_limit=_FIRST_ACTION)

    def least_margin(self, survival: float) -> float:
        """Raise the margin until it is enough, and then interpolate within the last step."""

        def is_past(margin: float) -> bool:
            trial = self.at(margin)
            return trial.promised >= survival or trial.coverage < _LEAST_COVERAGE

        low = high = 0.0
        for step in _STEPS:
            low, high = high, self._margin(step)
            if is_past(high):
                break
        for _ in range(_MOST_REFINEMENTS if is_past(high) else 0):
            lack, surplus = survival - self.at(low).promised, self.at(high).promised - survival
            if surplus >= 0 and (surplus < _NEAR_ENOUGH or high - low <= high / 15):
                break
            share = 0.5 if surplus < 0 else (lack + _NEAR_ENOUGH / 2) / (lack + surplus)
            middle = self._rounded(low + (high - low) * min(max(share, 0.2), 0.8))
            low, high = (low, middle) if is_past(middle) else (middle, high)
        if not (enough := [m for m, trial in self.tried.items() if trial.promised >= survival]):
            raise self._unreached(survival)
        return min(enough)

    def at(self, margin: float) -> _Trial:
        if margin not in self.tried:
            actions = self._actions(self.lasting.problem(margin), self.rows)
            self.tried[margin] = self._prediction(*actions)
        return self.tried[margin]

    def curve(self) -> pd.DataFrame:
        margins = sorted(self.tried or {0.0: self.at(0.0)})
        table = pd.DataFrame([self.tried[m] for m in margins], pd.Index(margins, name="margin"))
        return table.drop(columns="promised")

    def _margin(self, step: float) -> float:
        """Steps shrink toward the end of the score's range, as they do on the log-odds."""
        room, margin = self.lasting.room, step * self.unit
        return self._rounded(room * math.tanh(margin / room) if 0 < room < math.inf else margin)

    def _rounded(self, margin: float) -> float:
        return round(margin, 2 - math.ceil(math.log10(self.unit)))

    def _actions(self, problem: Problem, rows: pd.DataFrame) -> tuple[Floats, pd.DataFrame]:
        """Each row's cost, and the actions. A row that a short search leaves open gets longer."""
        found = [solve_with(problem, rows, "auto", self.options)]
        cost, is_open = found[0].cost.copy(), found[0].status == Status.UNKNOWN
        if is_open.any():
            seconds = max(self.options.time_limit * 5, _SECONDS_IF_UNDECIDED)
            longer = replace(self.options, time_limit=seconds)
            found.append(solve_with(problem, rows[is_open], "auto", longer))
            cost[is_open] = found[1].cost
        return cost, pd.concat([each.points[np.isfinite(each.cost)] for each in found])

    def _prediction(self, cost: Floats, points: pd.DataFrame) -> _Trial:
        if not (kept := np.isfinite(cost)).any():
            return _Trial(0.0, math.nan, 0.0, math.nan)
        heard = RefitEvaluation(self.problem, points, self.fits)
        before, after = self.cheapest[kept].sum(), cost[kept].sum()
        return _Trial(
            promised=_promised(heard, self.tuning) if kept.mean() >= _LEAST_COVERAGE else 0.0,
            survival=float(heard.verdicts()[:, self.tuning :].mean()),
            coverage=float(kept.mean()),
            cost_ratio=float(after / before) if before else math.inf if after else 1.0,
        )

    def _unreached(self, survival: float) -> SpecError:
        best = max(self.before, *self.tried.values(), key=lambda trial: trial.promised)
        digits = 3 if best.promised > 0.99 else 2
        most = math.floor(best.promised * 10**digits) / 10**digits
        return SpecError(
            f"A survival of {survival:g} cannot be reached. The most that these rows and refits "
            f"support is {most:g}, at which {best.coverage:.0%} of the rows keep an action, at "
            f"{best.cost_ratio:.3g} times the cost. Ask for less, allow more actions, or pass "
            "more refits."
        )


def _promised(heard: RefitEvaluation, count: int) -> float:
    """The survival that the first `count` fits support. No sample supports certainty.

    It is their share less its standard error. That error vanishes where all accept, however
    narrowly, so the forecast from their scores is a second limit.
    """
    lasted = heard.verdicts()[:, :count]
    means = (lasted.mean(axis=axis) for axis in (0, 1))
    variance = sum(each.var(ddof=1) / len(each) for each in means if len(each) > 1)
    share = lasted.sum() / (lasted.size + 0.5) - math.sqrt(variance)
    return float(np.clip(share, 0.0, heard.forecast(count).mean() if count > 1 else 1.0))
