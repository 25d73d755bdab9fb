"""Which way each feature helps, and so each row's best reachable point.

A small additive model is fitted first. A feature whose effect in it rises or falls is held to that
direction by the booster, so the best point of a row's box is a fixed corner. Any other feature goes
to the reachable bin that the additive model likes best. That point is reachable too, so a row that
it gets accepted does have recourse.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from recopt.learn.kernels.layout import BINS, BinnedRows
from recopt.numerics import Bools, Floats, Ints

_MOST_CELLS = 10_000_000
_RIDGE = 1.0  # strong, so that two features that say the same get the same direction
_PRIOR_ROWS = 20.0  # a level's effect is shrunk as if it had this many more rows of no effect
_GROUPS = 8
_CHI_SQUARE_AGAINST_DIRECTION = 25.0  # chance alone seldom gives half as much


class FeatureShape(NamedTuple):
    """How much each bin of a feature helps. `direction` is 1 or -1 if that is monotone, else 0."""

    direction: int
    merit: Floats


def fit_shapes(
    table: BinnedRows, weights: Floats, ordinary: Bools, wanted: Ints, stated: Mapping[int, int]
) -> dict[int, FeatureShape]:
    """The shapes of the features `wanted`, with the directions `stated` where there are some.

    `ordinary` is features by bins: those that hold neither missing values nor special codes.
    """
    kept = slice(None, None, table.bins.size // _MOST_CELLS + 1)  # a sample of a large table
    bins, weights = table.bins[:, kept], weights[kept]
    outcome = table.is_target[kept] - np.average(table.is_target[kept], weights=weights)

    # A ridge regression on the ranks of ordered features and the mean outcomes of categories.
    masses = np.array([np.bincount(each, weights, BINS) for each in bins])
    ranks = _ranks(masses * ordinary) * ordinary
    codings = ranks.copy()
    for i in np.flatnonzero(~table.is_ordered):
        codings[i] = _effects(bins[i], outcome, weights, BINS)[0]
    design = np.take_along_axis(codings, bins, axis=1)
    products = (design * weights) @ design.T
    penalty = np.diag(_RIDGE * products.diagonal() + 1e-9)
    slopes = np.linalg.solve(products + penalty, design @ (weights * outcome))
    residual = outcome - slopes @ design
    noise = np.average(residual**2, weights=weights)

    # Each feature's effect on its partial residual, by level or by groups of ranks.
    shapes = {}
    for i in wanted.tolist():
        own = residual + slopes[i] * design[i]
        if not table.is_ordered[i]:
            shapes[i] = FeatureShape(0, _effects(bins[i], own, weights, BINS)[0])
            continue
        group = np.where(ordinary[i], (ranks[i] + 0.5) * _GROUPS * (1 - 1e-9), _GROUPS).astype(int)
        effects, sizes = _effects(group[bins[i]], own, weights, _GROUPS + 1)
        direction = 1 if slopes[i] >= 0 else -1
        if (
            _error_of_direction(effects[:-1], sizes[:-1], direction)
            > _CHI_SQUARE_AGAINST_DIRECTION * noise
        ):
            direction = 0
        direction = stated.get(i, direction)
        merit = direction * np.arange(BINS, dtype=float) if direction else effects[group]
        shapes[i] = FeatureShape(direction, merit)
    return shapes


def best_points(table: BinnedRows, shapes: Mapping[int, FeatureShape]) -> Any:
    """Features by rows: the reachable bin of the highest merit. On a tie, a row keeps its own."""
    points = table.bins.copy()
    for i, (direction, merit) in shapes.items():
        if direction and table.slot[i] < 0:
            best = table.high[i] if direction > 0 else table.low[i]
        else:
            reached, which = _distinct_reaches(table, i)
            best = np.where(reached, merit, -np.inf).argmax(axis=1)[which]
        points[i] = np.where(merit[best] > merit[points[i]], best, points[i])
    return points


def _ranks(masses: Floats) -> Floats:
    """Each bin's middle quantile, less a half."""
    totals = np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.clip((masses.cumsum(axis=1) - masses / 2) / totals, 0, 1) - 0.5


def _effects(groups: Any, values: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Each group's shrunken mean, and its weight."""
    sizes = np.bincount(groups, weights, count).astype(float)
    return np.bincount(groups, weights * values, count) / (sizes + _PRIOR_ROWS), sizes


def _error_of_direction(effects: Floats, sizes: Floats, direction: int) -> float:
    """The squared error that is added by holding the groups' effects to a direction."""
    effects, sizes = effects[sizes > 0], sizes[sizes > 0]
    if len(sizes) < 3:
        return 0.0
    held = isotonic_regression(effects, weights=sizes, increasing=direction > 0).x
    return float(sizes @ (effects - held) ** 2)


def _distinct_reaches(table: BinnedRows, feature: int) -> tuple[Bools, Ints]:
    """The distinct sets of bins that rows reach, and which is each row's."""
    if table.slot[feature] >= 0:
        patterns, which = np.unique(table.pattern[table.slot[feature]], return_inverse=True)
        return np.unpackbits(table.bits[patterns], axis=1, bitorder="little") > 0, which
    spans = table.low[feature].astype(np.int64) * BINS + table.high[feature]
    distinct, which = np.unique(spans, return_inverse=True)
    low, high = np.divmod(distinct[:, None], BINS)
    bins = np.arange(BINS)
    return (low <= bins) & (bins <= high), which
