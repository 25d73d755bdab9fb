"""Guesses that steer a proof: who is hardest to help, and where a box is best split.

No verdict rests on them.
"""

from collections.abc import Collection
from functools import partial

import numpy as np

from recopt.data.sampling import subsample
from recopt.models.structures.curve_sum import Structure
from recopt.numerics import Floats, above
from recopt.problem.compiled import Compiled
from recopt.problem.target.criterion import Criterion, Cut
from recopt.regions.region import Region, cells_of, completed
from recopt.space.conditions import holds
from recopt.space.values import Box, Values
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison

_ROWS_FOR_SPREAD = 100
_COMPARISON_SCORE = 10.0  # a comparison counts as a model that is this far from its threshold
_FARTHEST_THRESHOLD = 1e9


def acceptance_score(compiled: Compiled, rows: Floats) -> Floats:
    """A score for each row: the higher, the nearer to acceptance or the further beyond it.

    A model counts with its distance from its threshold, in standard deviations of its raw score.
    """

    def of_criterion(criterion: Criterion) -> Floats:
        if not isinstance(criterion, Cut):
            parts = [of_criterion(part) for part in criterion.parts]
            return _combined(parts, criterion.needs_all)
        threshold, structure = criterion.threshold, criterion.structure
        needed = np.clip(threshold.accept_from, -_FARTHEST_THRESHOLD, _FARTHEST_THRESHOLD)
        surplus = threshold.sign * structure.raw(rows) - needed
        spread = compiled.cached(("spread", criterion), lambda: _spread(compiled, structure))
        return surplus / spread

    def of_leaf(leaf: Accepts | FeatureComparison, negated: bool) -> Floats:
        if isinstance(leaf, Accepts):
            score = of_criterion(compiled.model_of(leaf).criterion())
        else:
            is_met = holds(compiled.space.schema, leaf, rows, rows)
            score = np.where(is_met, _COMPARISON_SCORE, -_COMPARISON_SCORE)
        return -score if negated else score

    return compiled.demanded.fold(
        of_leaf, partial(_combined, needs_all=True), partial(_combined, needs_all=False)
    )


def _spread(compiled: Compiled, structure: Structure) -> float:
    """The standard deviation of a raw score over some reference rows; 1 if it is constant."""
    with np.errstate(all="ignore"):
        scores = structure.raw(subsample(compiled.space.data, _ROWS_FOR_SPREAD))
        return float(np.nanstd(scores)) or 1.0


def _combined(parts: list[Floats], needs_all: bool) -> Floats:
    """The score of the part that decides. The others count a little, to break ties."""
    deciding = np.min(parts, axis=0) if needs_all else np.max(parts, axis=0)
    return deciding + np.tanh(parts).sum(axis=0) / 100


def worst_corner(compiled: Compiled, region: Region, box: Box, row: Floats) -> Floats:
    """`row`, with each feature at the end of its range that does most harm alone.

    For a monotone or an additive model, that is the applicant who is hardest to help.
    """
    ends = {i: np.unique([row[i], *box[i].lows[:1], *box[i].highs[-1:]]) for i in region.underived}
    changed = np.repeat(list(ends), [len(values) for values in ends.values()])  # by trial
    trials = np.tile(row, (len(changed), 1))
    trials[np.arange(len(trials)), changed] = np.concatenate(list(ends.values()))
    scores = acceptance_score(compiled, completed(region.schema, trials))
    corner = row.copy()
    for i, values in ends.items():
        corner[i] = values[np.argmin(scores[changed == i])]
    return completed(region.schema, corner)


def most_to_blame(compiled: Compiled, good: Floats, bad: Floats, features: list[int]) -> int:
    """Which of `features` does most to make the point `bad` score lower than `good`."""
    is_swapped = np.arange(len(good)) == np.array(features)[:, None]
    mended = np.where(is_swapped, good, bad)
    spoilt = np.where(is_swapped, bad, good)
    trials = completed(compiled.space.schema, np.vstack([mended, spoilt]))
    mended_scores, spoilt_scores = acceptance_score(compiled, trials).reshape(2, -1)
    return features[int(np.argmax(mended_scores - spoilt_scores))]


def split_between(
    compiled: Compiled, i: int, values: Values, first: float, second: float
) -> tuple[Values, Values]:
    """Split feature i's `values` so as to part two of them; if possible, where a model splits."""
    stuck = Values.of(values.feature, [first, second]).stuck
    if stuck:
        alone = Values.of(values.feature, stuck.listed[0])
        return values - alone, alone
    low, high = sorted((first, second))
    edges = np.unique(np.concatenate([[], *(cells.starts for cells in cells_of(compiled, i))]))
    edges = edges[(low < edges) & (edges <= high)]
    if len(edges):
        return values.halves(edges[len(edges) // 2])
    return values.halves(max(low / 2 + high / 2, above(low)))


def split_blamed(
    region: Region, box: Box, blamed: Collection[int]
) -> tuple[int, tuple[Values, Values]]:
    """Choose a feature to split, among the `blamed` if possible. Returns it and its two parts."""
    features = [i for i in region.sources(blamed) if box[i].count > 1]
    if not features:
        features = [i for i in region.underived if box[i].count > 1]

    # Missing and special values never move, so they need a plan of their own.
    for i in features:
        if box[i].stuck:
            return i, box[i].halves()

    # A formula that may fail is probably dividing by 0, so that value is set apart next.
    failing = [i for i in blamed if i in region.schema.derived and box[i].has_missing]
    for i in region.sources(failing):
        if i in features and box[i].has(0.0):
            has_negatives = box[i].lows[0] < 0
            return i, box[i].halves(0.0 if has_negatives else above(0.0))

    def share_of_region(i: int) -> float:
        return _width(box[i]) / (_width(region.limits[i]) or 1)

    least_split = max(features, key=share_of_region)
    return least_split, box[least_split].halves()


def _width(values: Values) -> float:
    return np.sum(values.highs - values.lows)
