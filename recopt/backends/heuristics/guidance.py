"""What a policy tells a heuristic: how far a point is from passing, and how to mend a knock-out."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation
from recopt.space.conditions import holds, sides
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import FeatureComparison, If

Gain = TypeVar("Gain")

_NUDGE = 1e-9  # of a feature's size: enough to pass a strict comparison, or a rounded root
_MOST_LEVELS = 256


def folded(
    condition: Condition,
    leaf: Callable[[Any, bool], Gain | None],
    both: Callable[[Gain, Gain], Gain],
    either: Callable[[Gain, Gain], Gain],
    negated: bool = False,
) -> Gain | None:
    """Join `leaf(each, negated)` over a condition. Leaves that give None are left out."""
    if not condition.parts:
        return leaf(condition, negated)
    flips = (True, False) if isinstance(condition, If) else (False,) * len(condition.parts)
    parts = zip(condition.parts, flips, strict=True)
    gains = [folded(part, leaf, both, either, negated != flip) for part, flip in parts]
    given = [gain for gain in gains if gain is not None]
    join = both if isinstance(condition, AllOf) != negated else either
    return reduce(join, given) if given else None


def nearness(evaluation: PolicyEvaluation) -> Floats:
    """0 where all that is demanded holds, and less the further a point is from that."""
    leaf: Any = partial(_nearness, evaluation)
    gain: Any = folded(evaluation.compiled.demanded, leaf, np.add, np.maximum)
    return np.nan_to_num(gain, nan=-np.inf)


def _nearness(
    evaluation: PolicyEvaluation, leaf: Accepts | FeatureComparison, negated: bool
) -> Floats:
    compiled, space = evaluation.compiled, evaluation.compiled.space
    if isinstance(leaf, Accepts):
        compiled_model = compiled.model_of(leaf)
        scorer, margin = compiled_model.scorer, compiled.margin_of(leaf, evaluation.margin, negated)
        spare = scorer.spare(evaluation.predictions[compiled_model].score) - leaf.margin - margin
        return np.minimum(-spare if negated else spare, 0.0)
    distance: Any = 1.0
    if leaf.sense in ("<=", ">=", "<", ">"):
        spread = compiled.cached(("spread", leaf), lambda: _spread(space, leaf))
        gap = np.subtract(*sides(space.schema, leaf, evaluation.old, evaluation.new))
        distance = np.nan_to_num(np.abs(gap) / spread, nan=1.0)
    is_met = holds(space.schema, leaf, evaluation.old, evaluation.new) != negated
    return np.where(is_met, 0.0, -distance)


def _spread(space: Space, comparison: FeatureComparison) -> float:
    gaps = np.ravel(np.subtract(*sides(space.schema, comparison, space.data, space.data)))
    gaps = gaps[np.isfinite(gaps)]
    return (float(np.ptp(gaps)) if len(gaps) else 0.0) or 1.0


class KnockOuts:
    """The comparisons on one feature that every action must pass, for the rows `old`."""

    def __init__(self, compiled: Compiled, old: Floats) -> None:
        self._space, self._old = compiled.space, old
        self._about: dict[int, list[FeatureComparison]] = {}
        for part in compiled.demanded.conjuncts():
            read = {self._space.schema.position(name, part) for name in part.names}
            if isinstance(part, FeatureComparison) and len(read) == 1:
                self._about.setdefault(read.pop(), []).append(part)
        self._nearest = {i: self._nearest_passing(i) for i in self._about}

    def mended(self, owner: Any, wishes: Floats) -> tuple[Floats, Bools]:
        """`wishes`, with each failing value at the passing one nearest to the row's.

        Also which features must move, because the row itself fails there.
        """
        wishes, moved = wishes.copy(), np.zeros(wishes.shape, dtype=bool)
        for i, nearest in self._nearest.items():
            old = self._old[owner]
            landed = wishes.copy()
            landed[:, i] = self._space.domains[i].project(old[:, i], wishes[:, i])
            fails = ~self._passes(i, old, landed) & ~np.isnan(nearest[owner])
            wishes[fails, i] = nearest[owner][fails]
            moved[:, i] = ~self._passes(i, old, old)
        return wishes, moved

    def __bool__(self) -> bool:
        return bool(self._about)

    def _passes(self, i: int, old: Floats, new: Floats) -> Bools:
        schema = self._space.schema
        return np.logical_and.reduce([holds(schema, each, old, new) for each in self._about[i]])

    def _nearest_passing(self, i: int) -> Floats:
        """NaN where the feature's own action cannot pass."""
        old, domain = self._old, self._space.domains[i]
        start, best = old[:, i], np.full(len(old), np.nan)
        for proposal in [start, *self._edges(i)]:
            for value in (domain.ceil(start, proposal), domain.floor(start, proposal)):
                trial = old.copy()
                trial[:, i] = value = np.where(np.isfinite(value), value, start)
                is_nearer = ~(np.abs(best - start) <= np.abs(value - start))
                best = np.where(self._passes(i, old, trial) & is_nearer, value, best)
        return best

    def _edges(self, i: int) -> list[Floats]:
        """The values at and around which a comparison turns."""
        old, feature = self._old, self._space.schema.features[i]
        if not feature.is_numeric:
            levels = range(min(feature.known, _MOST_LEVELS))
            return [np.full(len(old), float(level)) for level in levels]
        edges = []
        for comparison in self._about[i]:
            (zero, right), (one, moved) = (self._sides(comparison, i, x) for x in (0.0, 1.0))
            with np.errstate(all="ignore"):
                roots = np.nan_to_num(
                    (right - zero) / ((one - zero) - (moved - right)), posinf=0.0, neginf=0.0
                )
            for root in roots[:_MOST_LEVELS]:
                nudge = _NUDGE * np.maximum(np.abs(root), feature.scale)
                edges += [root, root - nudge, root + nudge]
        return edges

    def _sides(self, comparison: FeatureComparison, i: int, value: float) -> tuple[Floats, Floats]:
        """Both sides, were the feature at `value`; the right one as listed values by rows."""
        new = self._old.copy()
        new[:, i] = value
        left, right = sides(self._space.schema, comparison, self._old, new)
        right = np.reshape(right, (-1, 1)) if comparison.sense == "in" else right
        return left, np.atleast_2d(right + np.zeros(len(new)))
