"""Measure what raising each feature does to a policy, by asking the models themselves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from recopt.data.writeback import OwnCells, as_handed
from recopt.numerics import Floats, Ints
from recopt.problem.problem import Problem
from recopt.problem.target.scorer import TargetScorer
from recopt.space.conditions import combined, comparisons, sides
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison
from recopt.suggest.evidence import SAMPLED_ROWS, amounts, sampled

_FEWEST_TRIALS = 200
_MOST_CELLS = 10**8  # shown to each model in all; a wide table gets fewer trials for each feature
_CELLS_AT_ONCE = 2**21
_LEAST_PROBABILITY = 1e-4
_NOISE = 1e-6  # of the spread of the scores; a batch's shape may change a score's last bits


class Effect(NamedTuple):
    """What a rise of one feature does to one model's score, turned so that higher is better.

    `gain` and `loss` are the mean of the helpful and of the harmful part over all trials, in
    standard deviations of the score. `helped` and `harmed` are shares of the trials. `correlation`
    is the rank correlation of the feature and the score among the reference rows.
    """

    gain: float
    loss: float
    helped: float
    harmed: float
    correlation: float

    def turned(self) -> "Effect":
        """The effect of a fall."""
        return Effect(self.loss, self.gain, self.harmed, self.helped, -self.correlation)


class Trials:
    """Reference rows, in each of which one feature at a time takes another row's value."""

    def __init__(self, problem: Problem, space: Space, positions: list[int]) -> None:
        self.problem, self.space = problem, space
        affordable = _MOST_CELLS // (len(space.schema.columns) * len(positions))
        self.at = sampled(space, min(SAMPLED_ROWS, max(_FEWEST_TRIALS, affordable)))
        self.rows = space.data[self.at]
        handed = as_handed(space.schema, problem.data.iloc[self.at])
        self.cells = OwnCells(space.schema, handed, self.rows)
        self.positions = positions

    def effects(self) -> dict[int, list[Effect]]:
        """For each feature, its effect on each limit of each model that answers to it."""
        found: dict[int, list[Effect]] = {i: [] for i in self.positions}
        for leaf, sign in _signed_leaves(self.problem.policy):
            if isinstance(leaf, Accepts):
                scorer = self.problem.compiled.model_of(leaf).scorer
                for i, effect in self._effects_on(scorer, sign):
                    found[i].append(effect)
        return found

    def needs(self, i: int) -> set[int]:
        """The ways (1 or -1) in which a knock-out or an `Ensure` may need a feature to move."""
        conditions = [self.problem.policy, *(each.condition for each in self.space.ensured)]
        owners, moved = self._moved(i, to_extremes=False)
        old, schema, ways = self.rows[owners], self.space.schema, set()
        rises = np.sign(moved[:, i] - old[:, i])
        for condition in (each for each in conditions if comparisons(each)):
            for leaf, sign in _signed_leaves(condition):
                if not isinstance(leaf, FeatureComparison):
                    continue
                before, after = (sides(schema, leaf, old, rows) for rows in (old, moved))
                if leaf.sense == "in":
                    before, after = (before[0], 0), (after[0], 0)
                change = np.nan_to_num(np.subtract(*after) - np.subtract(*before)) * rises
                if leaf.sense in ("==", "!=", "in"):
                    ways |= {1, -1} if change.any() else set()
                else:
                    better = sign if leaf.sense in (">", ">=") else -sign
                    ways |= set(np.sign(better * change).astype(int).tolist()) - {0}
        return ways

    def _effects_on(self, scorer: TargetScorer, sign: int) -> Iterator[tuple[int, Effect]]:
        scores = scorer.evaluate_each(self.cells.after(np.arange(len(self.rows)), self.rows)).score
        # In a band, rows below it need a rise of the score and rows above it a fall.
        failed = [side.direction for side in scorer.sides if not side.passes(scores).all()]
        ways = failed if len(scorer.sides) > 1 and failed else [scorer.direction]
        scores = _unsquashed(scorer, scores)
        ranks, spread = pd.Series(scores).rank(), float(pd.Series(scores).std(ddof=0)) or 1.0
        waiting = self.positions
        # A feature that no ordinary move shows may still count at its extremes.
        for to_extremes in (False, True):
            silent = []
            for i, changes in self._changes(scorer, scores, waiting, to_extremes):
                changes = np.where(np.abs(changes) > _NOISE * spread, changes / spread, 0.0)
                if not changes.any():
                    silent.append(i)
                    continue
                parts = (changes.clip(min=0), -changes.clip(max=0), changes > 0, changes < 0)
                correlation = _correlation(amounts(self.space, [i], self.at)[:, 0], ranks)
                effect = Effect(*(float(part.mean()) for part in parts), correlation)  # type: ignore[call-arg]
                yield from ((i, effect if way * sign > 0 else effect.turned()) for way in ways)
            waiting = silent

    def _changes(
        self, scorer: TargetScorer, scores: Floats, positions: list[int], to_extremes: bool
    ) -> Iterator[tuple[int, Floats]]:
        """For each feature, the score at the higher value less that at the lower, in each trial."""
        size = max(1, _CELLS_AT_ONCE // self.rows.size)
        for start in range(0, len(positions), size):
            batch = positions[start : start + size]
            trials = [self._moved(i, to_extremes) for i in batch]
            frame = self.cells.after(*map(np.concatenate, zip(*trials, strict=True)))
            after = _unsquashed(scorer, scorer.evaluate_each(frame).score)
            ends = np.cumsum([len(owners) for owners, _ in trials])
            for i, (owners, moved), own in zip(batch, trials, np.split(after, ends), strict=False):
                changes = (own - scores[owners]) * np.sign(moved[:, i] - self.rows[owners, i])
                yield i, changes[np.isfinite(changes)]

    def _moved(self, i: int, to_extremes: bool) -> tuple[Ints, Floats]:
        """Which rows move, and where to. Links and formulas follow."""
        seen, rng = self.space.seen[i], np.random.default_rng(i)
        owners = np.flatnonzero(~self.space.schema.features[i].is_stuck(self.rows[:, i]))
        old = self.rows[owners]
        if to_extremes:
            is_up = (rng.random(len(old)) < 0.5) | (old[:, i] == seen.low)
            values = np.where(is_up & (old[:, i] < seen.high), seen.high, seen.low)
        else:  # the value of any row that has another
            own, ends = np.searchsorted(seen.values, old[:, i]), np.cumsum(seen.counts)
            draws = rng.integers(seen.size - seen.counts[own])
            draws += seen.counts[own] * (draws >= ends[own] - seen.counts[own])
            values = seen.values[np.searchsorted(ends, draws, side="right")]
        moved = old.copy()
        moved[:, i] = values
        if self.space.links.sources or self.space.derived:
            moved = self.space.follow(old, moved, np.nan_to_num(moved - old))
        is_usable = (np.isfinite(moved) | np.isnan(old)).all(axis=1) & ~np.isinf(moved).any(axis=1)
        return owners[is_usable], moved[is_usable]


def _signed_leaves(condition: Condition) -> list[tuple[Condition, int]]:
    """Each comparison and `Accepts`, with -1 where the whole gains by its failing, or else 1."""
    leaves = []

    def note(leaf: Condition, negated: bool) -> np.ndarray:
        leaves.append((leaf, -1 if negated else 1))
        return np.ones(0, dtype=bool)

    combined(condition, note)
    return leaves


def _unsquashed(scorer: TargetScorer, scores: Floats) -> Floats:
    """Probabilities as log odds, on which an effect does not fade toward 0 and 1."""
    if scorer.scale != "probability":
        return np.where(np.isfinite(scores), scores, np.nan)
    inside = scores * (1 - 2 * _LEAST_PROBABILITY) + _LEAST_PROBABILITY
    return np.log(inside / (1 - inside))


def _correlation(values: Floats, ranks: pd.Series) -> float:
    both = pd.DataFrame({"values": values, "scores": ranks}).dropna()
    return float(np.nan_to_num(both.corr("spearman").iloc[0, 1]))
