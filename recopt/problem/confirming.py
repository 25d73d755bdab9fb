"""Confirm a reading through a Pipeline's unread steps, on every point that a row can reach.

Such steps were only sampled when the model was read, which is no ground for a proof. Where a row
reaches few enough combinations of the values that a step takes, all of them are put to the step.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from recopt.data.features import Kind
from recopt.deadline import Deadline
from recopt.models.pipeline.unread import Unread
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.rules import AssumeMonotone

MOST_COMBINATIONS = 1_000_000
_CELLS_A_CALL = 2_000_000

# The values of each of some features. It stands for all their combinations.
ValueGrid = list[Floats]


def unread_steps(compiled: Compiled) -> list[Unread]:
    """The steps, in any model, that keep its reading from supporting a proof until `confirmed`."""
    return [step for model in compiled.models for step in model.reading.unread]


def assumed(compiled: Compiled) -> tuple[str, ...]:
    """The rules, as written, in which a proof takes the user's word about a Pipeline's steps."""
    return compiled.cached("assumed", lambda: _assumed_rules(compiled))


def _assumed_rules(compiled: Compiled) -> tuple[str, ...]:
    space = compiled.space
    readings = [model.reading for model in compiled.models]
    promised = {i for reading in readings for i in reading.promised}
    rules: list[Rule] = [
        rule
        for rule in space.rules
        if isinstance(rule, AssumeMonotone)
        and any(space.schema.position(name, rule) in promised for name in rule.names)
    ]
    for reading in readings:
        for i in reading.computed:
            derivation = space.derived[i]
            if not derivation.feature.is_hidden and not promised.isdisjoint(derivation.operands):
                rules.append(derivation.rule)
    return tuple(dict.fromkeys(map(repr, rules)))


def confirmed(
    space: Space,
    unread: Unread,
    rows: Floats,
    cost_cutoff: Floats | float,
    deadline: Deadline | None = None,
) -> Bools:
    """For which rows the reading agrees with the steps at every point within `cost_cutoff`.

    A row is not confirmed if it reaches too many points, or if the deadline passes first.
    """
    features = list(unread.sources)
    boxes, box_of_row = _distinct_boxes(space, features, rows, cost_cutoff)
    sizes = np.array([_combinations(space, features, box) for box in boxes])
    is_confirmed = np.zeros(len(boxes), dtype=bool)
    small = np.flatnonzero(sizes <= MOST_COMBINATIONS)
    if len(small) > 1:
        # Rows mostly reach the same values, so one pass over them all may serve every row.
        most = min(sizes[small].sum(), MOST_COMBINATIONS)
        shared = _shared_grid(space, features, boxes[small], most)
        if shared is not None:
            is_confirmed[small] = _agrees_on(unread, [shared], 1, deadline)[0]
    remaining = small[~is_confirmed[small]]
    grids = (_own_grid(space, features, boxes[k]) for k in remaining)
    is_confirmed[remaining] = _agrees_on(unread, grids, len(remaining), deadline)
    return is_confirmed[box_of_row]


def _distinct_boxes(
    space: Space, features: list[int], rows: Floats, cost_cutoff: Floats | float
) -> tuple[Floats, Ints]:
    """The distinct boxes that the rows reach, and which one is each row's.

    A box has the shape (3, features): the old values, the lowest and the highest.
    """
    boxes = np.stack([rows, *reach(space, rows, cost_cutoff)], axis=1)[:, :, features]
    # Compared as bytes, a missing value equals another. Unlike in `row_keys`, -0.0 is not 0.0,
    # since an unread step may tell them apart.
    flat = np.ascontiguousarray(boxes).reshape(len(rows), -1)
    keys = flat.view(f"V{boxes[0].nbytes}").ravel()
    _, first_rows, box_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return boxes[first_rows], box_of_row


def _combinations(space: Space, features: list[int], box: Floats) -> float:
    """About how many combinations of values a box has; infinite if they cannot be listed."""
    count = 1.0
    can_move = differs(box[0], box[1:]).any(axis=0)
    for k in np.flatnonzero(can_move).tolist():
        if features[k] in space.derived or count > MOST_COMBINATIONS:
            return np.inf
        count *= float(space.value_domains[features[k]].count(*box[:, k]))
    return count


def _own_grid(space: Space, features: list[int], box: Floats) -> ValueGrid:
    return [_values(space, i, *box[:, k]) for k, i in enumerate(features)]


def _values(space: Space, i: int, old: float, low: float, high: float) -> Floats:
    return space.value_domains[i].listing(old, low, high) if low < high else np.array([old])


def _shared_grid(space: Space, features: list[int], boxes: Floats, most: float) -> ValueGrid | None:
    """A grid that holds every box; None if it would have more than `most` combinations."""
    grid = []
    size = 1.0
    for k, i in enumerate(features):
        domain = space.value_domains[i]
        ranges = np.unique(boxes[:, :, k], axis=0)  # each is (old, low, high)
        values = np.unique(ranges[:, 0])
        to_list = ranges[ranges[:, 1] < ranges[:, 2]]
        takes_any_integer = domain.feature.kind is Kind.INTEGER and domain.spacing == 1
        if len(to_list) and takes_any_integer and not domain.is_listed:
            low, high = np.ceil(to_list[:, 1].min()), to_list[:, 2].max()
            if high - low < most:  # one range covers them all, and is quicker to list
                values = np.union1d(values, np.arange(low, np.floor(high) + 1))
                to_list = np.empty((0, 3))
        for old, low, high in to_list:
            values = np.union1d(values, _values(space, i, old, low, high))
            if size * len(values) > most:
                return None
        size *= len(values)
        if size > most:
            return None
        grid.append(values)
    return grid


def _agrees_on(
    unread: Unread, grids: Iterable[ValueGrid], count: int, deadline: Deadline | None
) -> Bools:
    """On which of `count` grids the reading agrees with the steps at every point."""
    agrees = np.ones(count, dtype=bool)
    width = max(len(unread.probe.schema), len(unread.probe.traces))
    points_a_call = max(1, _CELLS_A_CALL // width)

    def numbered_points() -> Iterator[tuple[int, Floats]]:
        """The number of each grid with its points, in chunks, until one of them disagrees."""
        for k, grid in enumerate(grids):
            agrees[k] = unread.is_monotone(dict(zip(unread.sources, grid, strict=True)))
            size = int(np.prod([len(values) for values in grid]))
            for start in range(0, size, points_a_call):
                if not agrees[k]:
                    break
                yield k, _points(grid, np.arange(start, min(start + points_a_call, size)))

    for grid_of_point, points in _batched(numbered_points(), points_a_call):
        if deadline is not None and deadline.has_passed:
            agrees[grid_of_point[0] :] = False
            break
        agrees[grid_of_point[~unread.confirms(points)]] = False
    return agrees


def _points(grid: ValueGrid, numbers: Ints) -> Floats:
    """The combinations with these numbers, where the first feature varies fastest."""
    columns = []
    for values in grid:
        numbers, digit = np.divmod(numbers, len(values))
        columns.append(values[digit])
    return np.column_stack(columns)


def _batched(parts: Iterator[tuple[int, Floats]], size: int) -> Iterator[tuple[Ints, Floats]]:
    """Numbered parts joined into batches of `size` points, with the number of each point's part.

    A call of the steps costs as much for one row as for hundreds.
    """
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
