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

from recopt.backends.options import Options
from recopt.errors import DataError, SpecError, UnsupportedError, warn
from recopt.numerics import Bools, Floats, Ints, above, below, last_where
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.problem import Problem, with_targets
from recopt.problem.query import read_query
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.results.stats import SolveLimit
from recopt.solving.arguments import first_compiled_model
from recopt.solving.solve import solve_with
from recopt.spec.arguments import checked_share
from recopt.spec.base import Condition
from recopt.spec.target import Probability, Score, Side
from recopt.tolerances import CUTOFF_LOOSENINGS, CUTOFF_PRECISION

_UNBOUNDED_LEVEL = 1e14  # rows that reach this level are taken to reach any
_SCORE_RANGE = (-1e15, 1e15)  # of a score that is no probability
_MOST_STALLS = 2  # bisection steps in a row that may fail to raise the lower bound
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
    options = Options(
        budget=budget, time_limit=time_limit, n_jobs=n_jobs, progress=False, first_witness=True
    )
    cutoff = _MovableCutoff(problem, first_compiled_model(problem, "cutoff_for"))
    frame = problem.compiled.frame(X)
    needed = rows_needed(len(frame), ratio, confidence)
    search = _LevelSearch(cutoff, frame, needed, backend, options)
    _warn_of_reference_rows(problem, frame)
    level = search.strictest_level()
    if level == -np.inf:
        raise _out_of_reach(search, ratio, confidence)
    if level >= _UNBOUNDED_LEVEL:
        raise DataError(
            f"No cut-off is the strictest: {needed:,} of the {len(frame):,} rows are accepted or "
            "have recourse at any. Give a budget, or bound the features that they can move."
        )
    undecided = search.undecided_above(level)
    if undecided:
        warn(
            f"{undecided:,} rows stayed undecided, and count with the best score found. The "
            "guarantee holds, but a stricter cut-off may too. Raise time_limit to find out."
        )
    return cutoff.target(search.confirmed(level))


def rows_needed(rows: int, ratio: float, confidence: float) -> int:
    """The least k for which k successes in `rows` show a share of `ratio`, with `confidence`."""
    from scipy.special import bdtrc

    # Entry k - 1 is the chance of k or more successes, if the true share were just `ratio`.
    is_enough = bdtrc(np.arange(rows), rows, ratio) <= 1 - confidence
    if not is_enough.any():
        least = max(math.ceil(math.log1p(-confidence) / math.log(ratio)), rows + 1)
        raise DataError(
            f"Certifying a ratio of {ratio:g} with confidence {confidence:g} takes at least "
            f"{least} held-out rows, and X has {rows}. Pass more rows, or lower one of the two."
        )
    return int(is_enough.argmax()) + 1


class _MovableCutoff:
    """The problem's first `Accepts`, with its cut-off at any level from `loosest` to `strictest`.

    `side` is the limit that moves. `fixed_sides` has a band's upper limit, and is otherwise empty.
    """

    def __init__(self, problem: Problem, compiled_model: CompiledModel) -> None:
        self.problem = problem
        self.accepts = compiled_model.condition
        scorer = compiled_model.scorer
        given = self.accepts.target
        if not scorer.sides and not scorer.model.has_probability:
            raise UnsupportedError(
                f"The target {given!r} has no cut-off to move, since the {scorer.model.name} lacks "
                "predict_proba. Calibrate it, or pass its decision_function with a Score target."
            )
        # A label has no cut-off of its own, so its probability stands for it.
        self.template = given if scorer.sides else Probability(given, at_least=0.5)
        sides: tuple[Side, ...] = self.template.sides
        self.side = sides[0]
        self.fixed_sides = sides[1:]
        self.direction = self.side.direction
        ends = (0.0, 1.0) if isinstance(self.template, Probability) else _SCORE_RANGE
        self.loosest, self.strictest = sorted(self.direction * end for end in ends)
        if self.fixed_sides:  # the band must not become empty
            upper = self.fixed_sides[0]
            is_closed = self.side.relation == "at_least" and upper.relation == "at_most"
            self.strictest = upper.cutoff if is_closed else float(below(upper.cutoff))
        problem.policy.mapped(self._require_not_negated)

    def target(self, level: float) -> Probability | Score:
        cutoff = self.direction * level + 0.0  # adding 0.0 turns -0.0 into 0.0
        limits = dict([(self.side.relation, cutoff), *self.fixed_sides])
        if isinstance(self.template, Probability):
            return Probability(self.template.label, **limits)
        return Score(**limits)

    def problem_at(self, level: float) -> Problem:
        return with_targets(self.problem, {self.accepts: self.target(level)})

    def level_of(self, scores: Floats, asked: float) -> Floats:
        """The strictest level that each score passes, for points accepted at the level `asked`.

        If a score fails even at `asked`, the policy accepts that point without this model, and so
        at every level.
        """

        def passes(levels: Any) -> Bools:
            side = Side(self.side.relation, self.direction * levels)
            return side.passes(scores, self.accepts.margin)

        levels = np.full(len(scores), asked)
        model_accepts = passes(levels)
        for side in self.fixed_sides:
            model_accepts &= side.passes(scores, self.accepts.margin)
        return np.where(model_accepts, last_where(passes, levels, self.strictest), self.strictest)

    def _require_not_negated(self, leaf: Condition, negated: bool) -> Condition:
        if negated and leaf == self.accepts:
            raise UnsupportedError(
                f"{leaf.title} is the guard of an If, so a stricter cut-off may accept more rows. "
                "Put the Accepts whose cut-off is wanted first in the policy."
            )
        return leaf


class _LevelSearch:
    """Bisection for the `needed`-th largest of the rows' best reachable levels.

    Each step solves only the rows whose bounds lie on both sides of the level tried. So a row far
    from the answer is solved once or twice, and never to its optimum.

    Attributes
    ----------
    low
        For each row, the strictest level at which it has a verified action; else -inf.
    high
        The loosest level at which no action was found, perhaps for lack of time; else inf.
    proved
        The loosest level at which it is proved to have none; else inf.
    spread
        The size of an ordinary difference between scores.
    """

    def __init__(
        self,
        cutoff: _MovableCutoff,
        frame: pd.DataFrame,
        needed: int,
        backend: Any,
        options: Options,
    ) -> None:
        self.cutoff = cutoff
        self.frame = frame
        self.needed = needed
        self.backend = backend
        self.options = options
        query = read_query(cutoff.problem_at(cutoff.loosest).compiled, frame)
        self.low = np.where(query.accepted, cutoff.level_of(query.scores, cutoff.loosest), -np.inf)
        self.high = np.full(len(frame), np.inf)
        self.proved = np.full(len(frame), np.inf)
        self.timeouts = np.zeros(len(frame), dtype=np.int64)
        self.spread = float(np.std(query.scores) or np.abs(query.scores).max() or 1.0)

    def strictest_level(self) -> float:
        """The strictest level found that `needed` rows reach; -inf if they reach none."""
        if self._kth_largest(self.low) == -np.inf:
            self._try(self.cutoff.loosest)
        stride = self.spread
        stalls = 0
        while True:
            low = self._kth_largest(self.low)
            high = self._kth_largest(self.high)
            just_above = float(above(low))
            if not -np.inf < low < self.cutoff.strictest or high <= just_above:
                return low
            is_precise = high - low <= CUTOFF_PRECISION * abs(low)
            if is_precise or stalls >= _MOST_STALLS:
                # Bisection never ends on a score that is attained; asking for anything better does.
                self._try(just_above)
            else:
                level = (low + min(high, self.cutoff.strictest)) / 2
                if high == np.inf:  # nothing to bisect yet, so go up in growing strides
                    level = min(level, low + stride)
                self._try(max(level, just_above))
            if is_precise or low >= _UNBOUNDED_LEVEL:
                return self._kth_largest(self.low)
            if self._kth_largest(self.low) == low and stalls < _MOST_STALLS:
                stalls += 1
            else:
                stalls = 0
            stride *= 4

    def confirmed(self, level: float) -> float:
        """`level`, loosened just enough that an audit there finds actions for `needed` rows.

        An action that reaches `level` exactly may be lost to the model's rounding when the row is
        solved afresh. So the rows that only just reach it are solved again.
        """
        size = max(abs(level), self.spread)
        is_clear = self.low > level + CUTOFF_LOOSENINGS[-1] * size
        borderline = np.flatnonzero(~is_clear & (self.low >= level))
        reaching = np.count_nonzero(is_clear) + len(borderline)
        for loosening in CUTOFF_LOOSENINGS:
            loosened = max(level - loosening * size, self.cutoff.loosest)
            solutions = self._solve(loosened, borderline)
            is_lost = ~np.isfinite(solutions.cost) & (solutions.answers.limit != SolveLimit.TIME)
            if reaching - is_lost.sum() >= self.needed:
                return loosened
        return level

    def undecided_above(self, level: float) -> int:
        """How many rows are undecided above `level`; 0 if deciding them could not raise it."""
        size = max(abs(level), self.spread)
        may_exceed = self.proved > level + CUTOFF_LOOSENINGS[-1] * size
        if may_exceed.sum() < self.needed:
            return 0
        return int(np.count_nonzero(may_exceed & (self.low <= level) & (self.high < self.proved)))

    def _kth_largest(self, levels: Floats) -> float:
        return float(np.partition(levels, -self.needed)[-self.needed])

    def _solve(self, level: float, positions: Ints) -> Solutions:
        problem = self.cutoff.problem_at(level)
        return solve_with(problem, self.frame.iloc[positions], self.backend, self.options)

    def _try(self, level: float) -> None:
        """Solve the rows that are open at `level`, and update `low`, `high` and `proved`."""
        positions = np.flatnonzero((self.low < level) & (level < self.high))
        solutions = self._solve(level, positions)
        has_action = np.isfinite(solutions.cost)
        limit = solutions.answers.limit
        scores = solutions.answers.score_after[has_action]
        self.low[positions[has_action]] = self.cutoff.level_of(scores, level)
        self.high[positions[~has_action]] = level
        # Where rounding decides, the row's best score is at this level, to within that rounding.
        is_proof = (solutions.status == Status.INFEASIBLE) | (limit == SolveLimit.ROUNDING)
        self.proved[positions[~has_action & is_proof]] = level
        self.timeouts[positions[~has_action & (limit == SolveLimit.TIME)]] += 1
        is_finished = (self.timeouts >= _MOST_TIMEOUTS) | (self.high <= self.low)
        self.high[is_finished] = above(self.low[is_finished])


def _out_of_reach(search: _LevelSearch, ratio: float, confidence: float) -> DataError:
    """The error for too few rows with recourse, with the highest ratio that they do certify."""
    from scipy.special import betaincinv

    rows = len(search.low)
    able = int(np.count_nonzero(search.low > -np.inf))
    most = float(betaincinv(able, rows - able + 1, 1 - confidence)) if able else 0.0
    return DataError(
        f"No cut-off gives a ratio of {ratio:g}: even at the loosest, only {able:,} of the "
        f"{rows:,} rows are shown to be accepted or to have recourse, and it takes "
        f"{search.needed:,}. The most that can be certified is {math.floor(most * 1000) / 1000:g}. "
        "See audit's refusals for the conditions that stand in the way."
    )


def _warn_of_reference_rows(problem: Problem, frame: pd.DataFrame) -> None:
    """Warn if most rows are reference rows.

    Values may repeat by chance, so a row counts only if its index label repeats too.
    """
    shared = [name for name in problem.data.columns if name in frame.columns]
    hashes = pd.util.hash_pandas_object(frame[shared])
    reference_hashes = pd.util.hash_pandas_object(problem.data[shared])
    repeated = int(hashes.isin(reference_hashes).sum())
    if 2 * repeated > len(frame):
        warn(
            f"{repeated:,} of the {len(frame):,} rows of X are rows of `data`. The guarantee holds "
            "only if they played no part in fitting the model."
        )
