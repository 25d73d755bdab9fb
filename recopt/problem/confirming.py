"""For which rows a reading through unread steps is right at every point within reach."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from recopt.data.features import Kind
from recopt.models.pipeline.unread import Unread
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.rules import AssumeMonotone

MOST_COMBINATIONS = 1_000_000
_CELLS_A_CALL = 2_000_000

Grid = list[Floats]  # the values of each of some features


def unread_steps(compiled: Compiled) -> list[Unread]:
    """What keeps the readings of a problem's models from supporting a proof as they are."""
    return [each for compiled_model in compiled.models for each in compiled_model.reading.unread]


def assumed(compiled: Compiled) -> tuple[str, ...]:
    """The rules, as written, in which a proof takes the user's word about a Pipeline's steps."""

    def found() -> tuple[str, ...]:
        space, readings = (
            compiled.space,
            [compiled_model.reading for compiled_model in compiled.models],
        )
        promised = {i for each in readings for i in each.promised}
        rules: list[Rule] = []
        for rule in (rule for rule in space.rules if isinstance(rule, AssumeMonotone)):
            if any(space.schema.position(name, rule) in promised for name in rule.names):
                rules.append(rule)
        for derivation in (space.derived[i] for each in readings for i in each.computed):
            if not derivation.feature.is_hidden and not promised.isdisjoint(derivation.operands):
                rules.append(derivation.rule)
        return tuple(dict.fromkeys(map(repr, rules)))

    return compiled.cached("assumed", found)


def confirmed(
    space: Space,
    unread: Unread,
    rows: Floats,
    cost_cutoff: Floats | float,
    go_on: Callable[[], bool] = lambda: True,
) -> Bools:
    """The rows for which the reading was held to the steps on all that costs up to `cost_cutoff`.

    `go_on` is asked before each call of the steps.
    """
    at = list(unread.sources)
    ends = np.stack([rows, *reach(space, rows, cost_cutoff)], axis=1)[:, :, at]
    keys = np.ascontiguousarray(ends).reshape(len(rows), -1).view(f"V{ends[0].nbytes}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    boxes = ends[firsts]  # boxes by (old, low, high) by sources
    sizes = np.array([_size(space, at, box) for box in boxes])
    is_right = np.zeros(len(boxes), dtype=bool)
    few = np.flatnonzero(sizes <= MOST_COMBINATIONS)
    if len(few) > 1:
        # Rows mostly reach the same values, so one pass over them all may serve every row.
        with suppress(_TooMany):
            shared = _shared_grid(space, at, boxes[few], min(sizes[few].sum(), MOST_COMBINATIONS))
            is_right[few] = _hold(unread, iter([shared]), 1, go_on)[0]
    left = few[~is_right[few]]
    grids = ([_values(space, i, *own) for i, own in zip(at, boxes[k].T, strict=True)] for k in left)
    is_right[left] = _hold(unread, grids, len(left), go_on)
    return is_right[which]


class _TooMany(Exception):
    """A shared grid would be larger than is worth trying."""


def _size(space: Space, features: list[int], box: Floats) -> float:
    """About how many combinations of values a box has; infinite if they cannot be listed."""
    size = 1.0
    for k in np.flatnonzero(differs(box[0], box[1:]).any(axis=0)).tolist():
        if features[k] in space.derived or size > MOST_COMBINATIONS:
            return np.inf
        size *= float(space.value_domains[features[k]].count(*box[:, k]))
    return size


def _values(space: Space, i: int, old: float, low: float, high: float) -> Floats:
    return space.value_domains[i].listing(old, low, high) if low < high else np.array([old])


def _shared_grid(space: Space, features: list[int], boxes: Floats, most: float) -> Grid:
    grid, size = [], 1.0
    for k, i in enumerate(features):
        own, domain = np.unique(boxes[:, :, k], axis=0), space.value_domains[i]
        values, moving = np.unique(own[:, 0]), own[own[:, 1] < own[:, 2]]
        if len(moving) and domain.feature.kind is Kind.INTEGER and domain.spacing == 1:
            low, high = np.ceil(moving[:, 1].min()), moving[:, 2].max()
            if high - low < most and not domain.is_listed:
                values, moving = np.union1d(values, np.arange(low, np.floor(high) + 1)), moving[:0]
        for each in moving:
            values = np.union1d(values, _values(space, i, *each))
            if size * len(values) > most:
                break
        size *= len(values)
        if size > most:
            raise _TooMany
        grid.append(values)
    return grid


def _hold(unread: Unread, grids: Iterator[Grid], count: int, go_on: Callable[[], bool]) -> Bools:
    """On which of `count` grids the reading is right throughout."""
    is_right = np.ones(count, dtype=bool)

    def numbered_points() -> Iterator[tuple[int, Floats]]:
        for k, grid in enumerate(grids):
            is_right[k] = unread.is_monotone(dict(zip(unread.sources, grid, strict=True)))
            shape = [len(values) for values in grid]
            for start in range(0, size := int(np.prod(shape)), chunk):
                if is_right[k]:
                    yield k, _points(grid, np.arange(start, min(start + chunk, size)))

    chunk = max(1, _CELLS_A_CALL // max(len(unread.probe.schema), len(unread.probe.traces)))
    for owner, points in _batched(numbered_points(), chunk):
        if not go_on():
            is_right[owner[0] :] = False
            break
        is_right[owner[~unread.confirms(points)]] = False
    return is_right


def _points(grid: Grid, places: Ints) -> Floats:
    """The combinations with these numbers."""
    columns = []
    for values in grid:
        places, place = np.divmod(places, len(values))
        columns.append(values[place])
    return np.column_stack(columns)


def _batched(parts: Iterator[tuple[int, Floats]], size: int) -> Iterator[tuple[Ints, Floats]]:
    """Small parts joined, since a call of the steps costs as much for one row as for hundreds."""
    owners: list[Ints] = []
    points: list[Floats] = []
    waiting = 0
    for k, part in parts:
        owners.append(np.full(len(part), k))
        points.append(part)
        waiting += len(part)
        if waiting >= size:
            yield np.concatenate(owners), np.vstack(points)
            owners, points, waiting = [], [], 0
    if points:
        yield np.concatenate(owners), np.vstack(points)
