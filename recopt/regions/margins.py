"""Guesses from the readings: who is hardest to help, and where a box is best split."""

from collections.abc import Collection

import numpy as np

from recopt.models.structures.curve_sum import Structure
from recopt.numerics import Floats, above
from recopt.problem.compiled import Compiled
from recopt.problem.target.criterion import Criterion, Cut
from recopt.regions.region import Region, cells_of, completed
from recopt.space.conditions import holds
from recopt.space.values import Box, Values
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import FeatureComparison, If

_ROWS_FOR_SPREAD = 100


def standing(compiled: Compiled, rows: Floats) -> Floats:
    """Higher for rows that are nearer to acceptance, or further beyond it."""

    def spread(structure: Structure) -> float:
        data = compiled.space.data
        with np.errstate(all="ignore"):
            return (
                float(np.nanstd(structure.raw(data[:: len(data) // _ROWS_FOR_SPREAD + 1]))) or 1.0
            )

    def of_criterion(part: Criterion) -> Floats:
        if not isinstance(part, Cut):
            return joined([of_criterion(each) for each in part.parts], part.needs_all)
        gain = part.threshold.sign * part.structure.raw(rows) - np.clip(
            part.threshold.accept_from, -1e9, 1e9
        )
        return gain / compiled.cached(("spread", part), lambda: spread(part.structure))

    def joined(parts: list[Floats], needs_all: bool) -> Floats:
        return (np.min if needs_all else np.max)(parts, axis=0) + np.tanh(parts).sum(axis=0) / 100

    def of(condition: Condition) -> Floats:
        if isinstance(condition, Accepts):
            return of_criterion(compiled.model_of(condition).criterion())
        if isinstance(condition, FeatureComparison):
            return np.where(holds(compiled.space.schema, condition, rows, rows), 10.0, -10.0)
        parts = [of(part) for part in condition.parts]
        if isinstance(condition, If):
            parts[0] = -parts[0]
        return joined(parts, isinstance(condition, AllOf))

    return of(compiled.demanded)


def worst_corner(compiled: Compiled, region: Region, box: Box, row: Floats) -> Floats:
    """Each feature at whichever of its ends does most harm alone. For a monotone or an additive
    model, that is where the hardest member is."""
    ends = {i: np.unique([row[i], *box[i].lows[:1], *box[i].highs[-1:]]) for i in region.own}
    trials = np.tile(row, (sum(map(len, ends.values())), 1))
    owners = np.repeat(list(ends), [len(each) for each in ends.values()])
    trials[np.arange(len(trials)), owners] = np.concatenate(list(ends.values()))
    scores, corner = standing(compiled, completed(region.schema, trials)), row.copy()
    for i, values in ends.items():
        corner[i] = values[np.argmin(scores[owners == i])]
    return completed(region.schema, corner)


def most_to_blame(compiled: Compiled, good: Floats, bad: Floats, features: list[int]) -> int:
    """The feature whose value in `bad` does most to part it from `good`."""
    is_swapped = np.arange(len(good)) == np.array(features)[:, None]
    trials = np.vstack([np.where(is_swapped, good, bad), np.where(is_swapped, bad, good)])
    mended, spoilt = standing(compiled, completed(compiled.space.schema, trials)).reshape(2, -1)
    return features[int(np.argmax(mended - spoilt))]


def parted(compiled: Compiled, i: int, values: Values, a: float, b: float) -> tuple[Values, Values]:
    """Two parts, with `a` in one and `b` in the other; if it can, where a model has an edge."""
    if stuck := Values.of(values.feature, [a, b]).stuck:
        lone = Values.of(values.feature, stuck.listed[0])
        return values - lone, lone
    low, high = sorted((a, b))
    edges = np.unique(np.concatenate([[], *(cells.starts for cells in cells_of(compiled, i))]))
    edges = edges[(low < edges) & (edges <= high)]
    return values.halves(
        edges[len(edges) // 2] if len(edges) else max(low / 2 + high / 2, above(low))
    )


def halved(region: Region, box: Box, blamed: Collection[int]) -> tuple[int, tuple[Values, Values]]:
    """A feature and its two parts. What never moves is set apart first, and then a 0 that a
    formula may divide by. Otherwise it is the blamed feature that has been split least."""
    features = [i for i in region.sources(blamed) if box[i].count > 1]
    features = features or [i for i in region.own if box[i].count > 1]
    for i in (i for i in features if box[i].stuck):
        return i, box[i].halves()
    failing = [i for i in blamed if i in region.schema.derived and box[i].has_missing]
    for i in (i for i in region.sources(failing) if i in features and box[i].has(0.0)):
        return i, box[i].halves(0.0 if box[i].lows[0] < 0 else above(0.0))

    def share(i: int) -> float:
        own, whole = (np.sum(each.highs - each.lows) for each in (box[i], region.limits[i]))
        return own / (whole or 1)

    i = max(features, key=share)
    return i, box[i].halves()
