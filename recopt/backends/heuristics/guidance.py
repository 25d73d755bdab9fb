"""What a policy tells a heuristic: how far a point is from passing, and how to pass a knock-out.

A *knock-out* is a comparison on one feature that every action must pass.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from recopt.backends.heuristics.constants import COMPARISON_NUDGE
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation
from recopt.space.conditions import holds, sides
from recopt.space.space import Space
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison

_MOST_LEVELS = 256


def nearness(evaluation: PolicyEvaluation) -> Floats:
    """By point: 0 where all that is demanded holds, and less the further it is from that."""
    total = evaluation.compiled.demanded.fold(
        partial(_nearness, evaluation),
        all_of=partial(reduce, np.add),
        any_of=partial(reduce, np.maximum),
    )
    return np.nan_to_num(total, nan=-np.inf)


def _nearness(
    evaluation: PolicyEvaluation, leaf: Accepts | FeatureComparison, negated: bool
) -> Floats:
    """The `nearness` of one leaf of a condition, or of its negation."""
    compiled = evaluation.compiled
    space = compiled.space
    if isinstance(leaf, Accepts):
        model = compiled.model_of(leaf)
        margin = compiled.margin_of(leaf, evaluation.margin, negated)
        spare = model.scorer.spare(evaluation.predictions[model].score) - leaf.margin - margin
        return np.minimum(-spare if negated else spare, 0.0)
    distance: Any = 1.0  # an equality is either met or not
    if leaf.sense in ("<=", ">=", "<", ">"):
        spread = compiled.cached(("spread", leaf), lambda: _spread(space, leaf))
        left, right = sides(space.schema, leaf, evaluation.old, evaluation.new)
        distance = np.nan_to_num(np.abs(np.subtract(left, right)) / spread, nan=1.0)
    is_met = holds(space.schema, leaf, evaluation.old, evaluation.new) != negated
    return np.where(is_met, 0.0, -distance)


def _spread(space: Space, comparison: FeatureComparison) -> float:
    """The range of the left side less the right one in the reference rows; 1 if there is none."""
    left, right = sides(space.schema, comparison, space.data, space.data)
    differences = np.ravel(np.subtract(left, right))
    differences = differences[np.isfinite(differences)]
    if len(differences) == 0:
        return 1.0
    return float(np.ptp(differences)) or 1.0


class KnockOuts:
    """The knock-outs of a problem, with the nearest values that pass them for the rows `old`."""

    def __init__(self, compiled: Compiled, old: Floats) -> None:
        self._space = compiled.space
        self._old = old
        self._comparisons: dict[int, list[FeatureComparison]] = {}
        for part in compiled.demanded.conjuncts():
            read = {self._space.schema.position(name, part) for name in part.names}
            if isinstance(part, FeatureComparison) and len(read) == 1:
                self._comparisons.setdefault(read.pop(), []).append(part)
        self._nearest = {i: self._nearest_passing(i) for i in self._comparisons}

    def passing(self, owner: Any, proposals: Floats) -> tuple[Floats, Bools]:
        """`proposals`, with each failing value at the passing one nearest to the row's.

        Also which features must move, because the row itself fails there.
        """
        proposals = proposals.copy()
        must_move = np.zeros(proposals.shape, dtype=bool)
        for i, nearest in self._nearest.items():
            old = self._old[owner]
            landed = proposals.copy()
            landed[:, i] = self._space.domains[i].project(old[:, i], proposals[:, i])
            fails = ~self._passes(i, old, landed) & ~np.isnan(nearest[owner])
            proposals[fails, i] = nearest[owner][fails]
            must_move[:, i] = ~self._passes(i, old, old)
        return proposals, must_move

    def __bool__(self) -> bool:
        return bool(self._comparisons)

    def _passes(self, i: int, old: Floats, new: Floats) -> Bools:
        schema = self._space.schema
        return np.logical_and.reduce(
            [holds(schema, each, old, new) for each in self._comparisons[i]]
        )

    def _nearest_passing(self, i: int) -> Floats:
        """By row: the nearest allowed value of feature i that passes, or NaN if none does."""
        old = self._old
        domain = self._space.domains[i]
        start = old[:, i]
        best = np.full(len(old), np.nan)
        for edge in [start, *self._edges(i)]:
            for rounded in (domain.ceil(start, edge), domain.floor(start, edge)):
                value = np.where(np.isfinite(rounded), rounded, start)
                trial = old.copy()
                trial[:, i] = value
                is_nearer = np.isnan(best) | (np.abs(value - start) < np.abs(best - start))
                best = np.where(self._passes(i, old, trial) & is_nearer, value, best)
        return best

    def _edges(self, i: int) -> list[Floats]:
        """The values, each by row, at and around which a comparison on feature i turns."""
        feature = self._space.schema.features[i]
        if not feature.is_numeric:
            levels = range(min(feature.known, _MOST_LEVELS))
            return [np.full(len(self._old), float(level)) for level in levels]
        edges = []
        for comparison in self._comparisons[i]:
            # Both sides are taken to be straight, so two values give the point where they meet.
            left_at_0, right_at_0 = self._sides(comparison, i, 0.0)
            left_at_1, right_at_1 = self._sides(comparison, i, 1.0)
            with np.errstate(all="ignore"):
                slope = (left_at_1 - left_at_0) - (right_at_1 - right_at_0)
                roots = np.nan_to_num((right_at_0 - left_at_0) / slope, posinf=0.0, neginf=0.0)
            for root in roots[:_MOST_LEVELS]:
                nudge = COMPARISON_NUDGE * np.maximum(np.abs(root), feature.scale)
                edges += [root, root - nudge, root + nudge]
        return edges

    def _sides(self, comparison: FeatureComparison, i: int, value: float) -> tuple[Floats, Floats]:
        """Both sides, were feature i at `value`. They are (rows,) and (listed values, rows)."""
        new = self._old.copy()
        new[:, i] = value
        left, right = sides(self._space.schema, comparison, self._old, new)
        right = np.reshape(right, (-1, 1)) if comparison.sense == "in" else right
        return left, np.atleast_2d(right + np.zeros(len(new)))
