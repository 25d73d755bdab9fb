"""The strictest cut-off that leaves a stated share of the population a way to be accepted.

Let s be a row's best reachable score. The k-th largest s of n fresh rows is too strict only if k of
them exceed a cut-off that at most `ratio` of the population exceeds. So it is safe with confidence
1 - P(Binomial(n, ratio) >= k), whatever the distribution (Wilks, Determination of Sample Sizes for
Setting Tolerance Limits, 1941), and the least such k gives the strictest cut-off.

Below, a *level* is a cut-off times its direction, so that a higher level is always stricter.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from recopt.errors import DataError, SpecError, UnsupportedError, warn
from recopt.numerics import Bools, Floats, Ints, above, below, last_where
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.problem import Problem, with_targets
from recopt.problem.query import read_query
from recopt.results.answers import Status
from recopt.results.stats import SolveLimit
from recopt.solving.arguments import first_compiled_model
from recopt.solving.options import Options
from recopt.solving.solve import solve_with
from recopt.spec.arguments import checked_share
from recopt.spec.base import Condition
from recopt.spec.target import Probability, Score, Side

_WIDEST_SCORE = 1e14
_PRECISION = 1e-9  # relative; it ends the search where scores are continuous
_ROUNDINGS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6)
_MOST_TIMEOUTS = 3  # after so many, a row keeps the best score found for it


def cutoff_for(
    problem: Problem,
    X: Any,
    *,
    ratio: float,
    budget: float | None = None,
    confidence: float = 0.95,
    backend: Any = "exact",
    time_limit: float = 10.0,
    n_jobs: int | None = None,
) -> Probability | Score:
    """The strictest target at which at least `ratio` of the population is accepted or has recourse.

    That holds with the stated `confidence`, if `X` is a random sample of the population that played
    no part in fitting. A row that stays undecided counts with the best score found for it.

    The target has the form of the problem's; in a policy, of the first `Accepts`'. A label becomes
    a `Probability`, and a band keeps its upper limit. The other parameters are those of `audit`.
    """
    checked_share(confidence, "confidence")
    if ratio == 1:
        raise SpecError("No number of rows can certify a ratio of 1. Ask for less, such as 0.99.")
    checked_share(ratio, "ratio")
    options = Options(budget, 0.0, time_limit, n_jobs, progress=False, first_witness=True)
    form = _Form(problem, first_compiled_model(problem, "cutoff_for"))
    frame = problem.compiled.frame(X)
    needed = rows_needed(len(frame), ratio, confidence)
    reach = _Reach(form, frame, needed, backend, options)
    _warn_of_reference_rows(problem, frame)
    level = reach.settled()
    if level == -np.inf:
        raise _out_of_reach(reach, ratio, confidence)
    if level >= _WIDEST_SCORE:
        raise DataError(
            f"No cut-off is the strictest: {needed:,} of the {len(frame):,} rows are accepted or "
            "have recourse at any. Give a budget, or bound the features that they can move."
        )
    if undecided := reach.undecided_above(level):
        warn(
            f"{undecided:,} rows stayed undecided, and count with the best score found. The "
            "guarantee holds, but a stricter cut-off may too. Raise time_limit to find out."
        )
    return form.target(reach.confirmed(level))


def rows_needed(rows: int, ratio: float, confidence: float) -> int:
    """The least k for which k successes in `rows` show a share of `ratio`, with `confidence`."""
    from scipy.special import bdtrc

    is_enough = bdtrc(np.arange(rows), rows, ratio) <= 1 - confidence
    if not is_enough.any():
        least = max(math.ceil(math.log1p(-confidence) / math.log(ratio)), rows + 1)
        raise DataError(
            f"Certifying a ratio of {ratio:g} with confidence {confidence:g} takes at least "
            f"{least} held-out rows, and X has {rows}. Pass more rows, or lower one of the two."
        )
    return int(is_enough.argmax()) + 1


class _Form:
    """The first `Accepts`, with its cut-off at any level from `loosest` to `strictest`."""

    def __init__(self, problem: Problem, compiled_model: CompiledModel) -> None:
        self.problem, self.accepts, scorer = (
            problem,
            compiled_model.condition,
            compiled_model.scorer,
        )
        given = self.accepts.target
        if not scorer.sides and not scorer.model.has_probability:
            raise UnsupportedError(
                f"The target {given!r} has no cut-off to move, since the {scorer.model.name} lacks "
                "predict_proba. Calibrate it, or pass its decision_function with a Score target."
            )
        self.written = given if scorer.sides else Probability(given, at_least=0.5)
        sides: tuple[Side, ...] = self.written.sides
        self.side, self.upper = sides[0], sides[1:]
        self.direction = self.side.direction
        ends = (0.0, 1.0) if isinstance(self.written, Probability) else (-1e15, 1e15)
        self.loosest, self.strictest = sorted(self.direction * end for end in ends)
        for upper in self.upper:
            is_closed = (self.side.relation, upper.relation) == ("at_least", "at_most")
            self.strictest = upper.cutoff if is_closed else float(below(upper.cutoff))
        problem.policy.mapped(self._require_wanted)

    def target(self, level: float) -> Probability | Score:
        limits = dict([(self.side.relation, self.direction * level + 0.0), *self.upper])
        if isinstance(self.written, Probability):
            return Probability(self.written.label, **limits)
        return Score(**limits)

    def problem_at(self, level: float) -> Problem:
        return with_targets(self.problem, {self.accepts: self.target(level)})

    def level_of(self, scores: Floats, asked: float) -> Floats:
        """The strictest level known to be passed by points that the policy accepts at `asked`."""

        def passes(levels: Any) -> Bools:
            side = Side(self.side.relation, self.direction * levels)
            return side.passes(scores, self.accepts.margin)

        levels = np.full(len(scores), asked)
        counts = passes(levels)  # otherwise the policy accepts the point without this model
        for upper in self.upper:
            counts &= upper.passes(scores, self.accepts.margin)
        return np.where(counts, last_where(passes, levels, self.strictest), self.strictest)

    def _require_wanted(self, leaf: Condition, negated: bool) -> Condition:
        if negated and leaf == self.accepts:
            raise UnsupportedError(
                f"{leaf.title} is the guard of an If, so a stricter cut-off may accept more rows. "
                "Put the Accepts whose cut-off is wanted first in the policy."
            )
        return leaf


class _Reach:
    """Closes in on the `needed`-th largest of the rows' best levels.

    A row has a verified action at its `low` level, and none was found at its `high` one; at
    `proved`, there is none. Each probe solves only the rows that it can tell something about, so
    a row far from the answer is solved once or twice, and never to its optimum.
    """

    def __init__(
        self, form: _Form, frame: pd.DataFrame, needed: int, backend: Any, options: Options
    ) -> None:
        self.form, self.frame, self.needed = form, frame, needed
        self.backend, self.options, count = backend, options, len(frame)
        query = read_query(form.problem_at(form.loosest).compiled, frame)
        self.low = np.where(query.accepted, form.level_of(query.scores, form.loosest), -np.inf)
        self.high, self.proved = np.full(count, np.inf), np.full(count, np.inf)
        self.timeouts = np.zeros(count, dtype=np.int64)
        self.spread = float(np.std(query.scores) or np.abs(query.scores).max() or 1.0)

    def settled(self) -> float:
        form, stride, stalled = self.form, self.spread, 0
        if self._kth(self.low) == -np.inf:
            self._probe(form.loosest)
        while -np.inf < (low := self._kth(self.low)) < form.strictest:
            if (high := self._kth(self.high)) <= (next_up := float(above(low))):
                break
            is_near = high - low <= _PRECISION * abs(low)
            # Bisection never ends on a score that is attained; asking for anything better does.
            if is_near or stalled >= 2:
                self._probe(next_up)
            else:
                middle = (low + min(high, form.strictest)) / 2
                self._probe(max(middle if high < np.inf else min(middle, low + stride), next_up))
            stalled = stalled + 1 if self._kth(self.low) == low and stalled < 2 else 0
            stride *= 4
            if is_near or low >= _WIDEST_SCORE:
                break
        return self._kth(self.low)

    def confirmed(self, level: float) -> float:
        """`level`, less what rounding needs for an audit there to find the same actions."""
        size = max(abs(level), self.spread)
        is_near = self.low <= level + _ROUNDINGS[-1] * size
        at, clear = np.flatnonzero(is_near & (self.low >= level)), np.count_nonzero(~is_near)
        for rounding in _ROUNDINGS:
            eased = max(level - rounding * size, self.form.loosest)
            found = self._solve(eased, at)
            is_rounded = (found.answers.limit != SolveLimit.TIME) & ~np.isfinite(found.cost)
            if clear + len(at) - is_rounded.sum() >= self.needed:
                return eased
        return level

    def undecided_above(self, level: float) -> int:
        """How many rows are undecided, if they are enough to make a difference."""
        is_open = self.proved > level + _ROUNDINGS[-1] * max(abs(level), self.spread)
        undecided = np.count_nonzero(is_open & (self.low <= level) & (self.high < self.proved))
        return int(undecided) if is_open.sum() >= self.needed else 0

    def _kth(self, levels: Floats) -> float:
        return float(np.partition(levels, -self.needed)[-self.needed])

    def _solve(self, level: float, at: Ints) -> Any:
        problem = self.form.problem_at(level)
        return solve_with(problem, self.frame.iloc[at], self.backend, self.options)

    def _probe(self, level: float) -> None:
        at = np.flatnonzero((self.low < level) & (level < self.high))
        found = self._solve(level, at)
        has, limit = np.isfinite(found.cost), found.answers.limit
        self.low[at[has]] = self.form.level_of(found.answers.score_after[has], level)
        self.high[at[~has]] = level
        # Where rounding decides, the row's best score is at this level, to within that rounding.
        is_proof = (found.status == Status.INFEASIBLE) | (limit == SolveLimit.ROUNDING)
        self.proved[at[~has & is_proof]] = level
        self.timeouts[at[~has & (limit == SolveLimit.TIME)]] += 1
        is_spent = (self.timeouts >= _MOST_TIMEOUTS) | (self.high <= self.low)
        self.high[is_spent] = above(self.low[is_spent])


def _out_of_reach(reach: _Reach, ratio: float, confidence: float) -> DataError:
    from scipy.special import betaincinv

    rows, able = len(reach.low), int(np.count_nonzero(reach.low > -np.inf))
    most = float(betaincinv(able, rows - able + 1, 1 - confidence)) if able else 0.0
    return DataError(
        f"No cut-off gives a ratio of {ratio:g}: even at the loosest, only {able:,} of the "
        f"{rows:,} rows are shown to be accepted or to have recourse, and it takes "
        f"{reach.needed:,}. The most that can be certified is {math.floor(most * 1000) / 1000:g}. "
        "See audit's refusals for the conditions that stand in the way."
    )


def _warn_of_reference_rows(problem: Problem, frame: pd.DataFrame) -> None:
    """Few distinct rows repeat by chance, so a row counts only if its index label repeats too."""
    shared = [name for name in problem.data.columns if name in frame.columns]
    ours, theirs = (pd.util.hash_pandas_object(t[shared]) for t in (frame, problem.data))
    if 2 * (repeated := int(ours.isin(theirs).sum())) > len(frame):
        warn(
            f"{repeated:,} of the {len(frame):,} rows of X are rows of `data`. The guarantee holds "
            "only if they played no part in fitting the model."
        )
