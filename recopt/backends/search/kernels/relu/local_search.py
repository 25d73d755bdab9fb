"""A first action by greedy descent, and taking the slack out of any action."""

import math

from recopt.backends.search.kernels.relu.layout import Best, Row
from recopt.backends.search.kernels.relu.points import judge, keep, worth_having
from recopt.backends.search.kernels.relu.segments import allowed_from, locate
from recopt.backends.search.kernels.trees.layout import NO, NONE, YES, Array
from recopt.compiling import lean_kernel

_TRIALS_AN_VARIABLE = 12
_HALVINGS = 36


@lean_kernel
def descend(row: Row, points: Array, best: Best, clock: Array, deadline: float) -> None:
    """Move one variable at a time, to where the shortfall falls most for what it costs."""
    point = points[0]
    for a in range(len(point)):
        point[a].segment = row.variables[a].nearest
        point[a].value = row.segments[point[a].segment].anchor
    for _ in range(3 * len(point) + 10):
        cost, shortfall = judge(row, point, NO)
        if shortfall == 0:
            offer(row, points, best, best.cost_cutoff)
        if shortfall == 0 or clock[0] >= deadline:
            return
        if not _step(row, point, cost, shortfall, best.cost_cutoff):
            return


@lean_kernel
def _step(row: Row, point: Array, cost: float, shortfall: float, cost_cutoff: float) -> bool:
    most, chosen, chosen_segment, chosen_value = 0.0, NONE, NONE, 0.0
    for a in range(len(point)):
        variable, place = row.variables[a], point[a]
        was_segment, was_value = place.segment, place.value
        count = variable.stop_segment - variable.first_segment
        stride = 1 if variable.is_flat else 1 + count // _TRIALS_AN_VARIABLE
        for k in range(0, count + stride - 1, stride):
            place.segment = variable.first_segment + min(k, count - 1)
            segment = row.segments[place.segment]
            place.value = segment.high if segment.pace > 0 else segment.low
            if place.value == was_value:
                continue
            charged, short = judge(row, point, NO)
            merit = (shortfall - short) / (max(charged - cost, 0.0) + 1e-3 * charged + 1e-12)
            if merit > most and charged <= cost_cutoff:
                most, chosen, chosen_segment, chosen_value = merit, a, place.segment, place.value
        place.segment, place.value = was_segment, was_value
    if chosen != NONE:
        point[chosen].segment, point[chosen].value = chosen_segment, chosen_value
    return chosen != NONE


@lean_kernel
def offer(row: Row, points: Array, best: Best, cost_cutoff: float) -> bool:
    """Keep ``points[0]``, shortened, if it is accepted and better. Says whether it is accepted.

    `cost_cutoff` is that of the segments. A maximum exceeds it only by rounding.
    """
    point = points[0]
    cost, shortfall = judge(row, point, YES)
    cost = min(cost, cost_cutoff) if row.is_box else cost
    if shortfall > 0 or cost > worth_having(best):
        return shortfall == 0
    keep(row, point, cost, best)
    if row.is_box:
        _lower_level(row, points, cost, best)
    else:
        for a in range(len(point)):
            _shorten(row, point, a, best)
    return True


@lean_kernel
def _holds(row: Row, point: Array, best: Best) -> bool:
    """Whether the point is accepted and no dearer than the best, whose place it then takes."""
    cost, shortfall = judge(row, point, NO)
    if shortfall == 0 and cost < best.result.cost:
        keep(row, point, cost, best)
    return shortfall == 0 and cost <= best.result.cost


@lean_kernel
def _shorten(row: Row, point: Array, a: int, best: Best) -> None:
    """Bisect between the variable's value and its nearest one."""
    variable, place = row.variables[a], point[a]
    first, stop = variable.first_segment, variable.stop_segment
    good, bad = place.value, row.segments[variable.nearest].anchor
    for k in range(_HALVINGS if good != bad else 0):
        way = 1.0 if bad > good else -1.0
        place.value = allowed_from(row.segments, first, stop, (good + bad) / 2 if k else bad, way)
        if k and place.value == bad:
            place.value = allowed_from(row.segments, first, stop, (good + bad) / 2, -way)
        if place.value == good:
            break
        place.segment = locate(row.segments, first, stop, place.value)
        if _holds(row, point, best):
            good = place.value
        else:
            bad = place.value
    place.segment, place.value = locate(row.segments, first, stop, good), good


@lean_kernel
def _lower_level(row: Row, points: Array, cost: float, best: Best) -> None:
    """Under a maximum, bisect on a level to which all variables are drawn back together."""
    good, bad = cost, 0.0
    for _ in range(_HALVINGS):
        level = (good + bad) / 2
        for a in range(points.shape[1]):
            points[1, a].segment, points[1, a].value = _within(row, a, points[0, a], level)
        if _holds(row, points[1], best):
            good = level
        else:
            bad = level


@lean_kernel
def _within(row: Row, a: int, place: Array, level: float) -> tuple[int, float]:
    """The first place from `place` toward the variable's nearest that is charged at most
    `level`."""
    variable, s = row.variables[a], place.segment
    while s != variable.nearest and row.pieces[row.segments[s].piece].charge > level:
        s += 1 if s < variable.nearest else -1
    segment = row.segments[s]
    piece, value = row.pieces[segment.piece], min(max(place.value, segment.low), segment.high)
    reach = max(level - piece.charge, 0.0) / piece.rate if piece.rate > 0 else math.inf
    if reach < (value - segment.anchor) * segment.pace:
        way = -1.0 if segment.pace > 0 else 1.0
        value = allowed_from(row.segments, s, s + 1, segment.anchor + reach / segment.pace, way)
    return s, value
