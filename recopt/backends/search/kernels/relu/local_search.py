"""A first action by greedy descent, and shortening any action while it stays accepted."""

import math

from recopt.backends.search.kernels.common import NO, NONE, YES, Array, Record
from recopt.backends.search.kernels.relu.layout import NetworkIncumbent, NetworkRow
from recopt.backends.search.kernels.relu.points import cutoff_to_improve, evaluate, make_incumbent
from recopt.backends.search.kernels.relu.segments import allowed_from, segment_at
from recopt.compiling import lean_kernel

_TRIALS_PER_VARIABLE = 12  # about how many of a variable's segments one greedy step tries
_BISECTIONS = 36


@lean_kernel
def descend(
    row: NetworkRow, points: Array, incumbent: NetworkIncumbent, clock: Array, deadline: float
) -> None:
    """Take greedy steps from the old row, and offer the first point that is accepted."""
    point = points[0]
    for i in range(len(point)):
        point[i].segment = row.variables[i].nearest
        point[i].value = row.segments[point[i].segment].anchor
    for _ in range(3 * len(point) + 10):
        cost, shortfall = evaluate(row, point, NO)
        if shortfall == 0:
            offer(row, points, incumbent, incumbent.cost_cutoff)
            return
        if clock[0] >= deadline:
            return
        if not _greedy_step(row, point, cost, shortfall, incumbent.cost_cutoff):
            return


@lean_kernel
def _greedy_step(
    row: NetworkRow, point: Array, cost: float, shortfall: float, cost_cutoff: float
) -> bool:
    """Move the one variable of `point` that lowers the shortfall most for what it costs.

    The moves tried are to the far ends of segments. Returns False if none of them helps.
    """
    best_merit = 0.0
    best_variable, best_segment, best_value = NONE, NONE, 0.0
    for i in range(len(point)):
        variable, place = row.variables[i], point[i]
        segment_before, value_before = place.segment, place.value
        count = variable.stop_segment - variable.first_segment
        stride = 1 if variable.is_flat else 1 + count // _TRIALS_PER_VARIABLE
        for k in range(0, count + stride - 1, stride):  # overshoots, so as to end on the last one
            place.segment = variable.first_segment + min(k, count - 1)
            segment = row.segments[place.segment]
            place.value = segment.high if segment.position_scale > 0 else segment.low
            if place.value == value_before:
                continue
            new_cost, new_shortfall = evaluate(row, point, NO)
            # The small terms rank the moves that add no cost, and keep the divisor positive.
            added_cost = max(new_cost - cost, 0.0) + 1e-3 * new_cost + 1e-12
            merit = (shortfall - new_shortfall) / added_cost
            if merit > best_merit and new_cost <= cost_cutoff:
                best_merit = merit
                best_variable, best_segment, best_value = i, place.segment, place.value
        place.segment, place.value = segment_before, value_before
    if best_variable == NONE:
        return False
    point[best_variable].segment = best_segment
    point[best_variable].value = best_value
    return True


@lean_kernel
def offer(row: NetworkRow, points: Array, incumbent: NetworkIncumbent, cost_cutoff: float) -> bool:
    """Make ``points[0]`` the incumbent, and shorten it, if it is accepted and better.

    `cost_cutoff` is the one that the segments were trimmed to. Returns whether it is accepted.
    """
    point = points[0]
    cost, shortfall = evaluate(row, point, YES)
    if row.is_max:  # within the segments, a maximum exceeds the cutoff only by rounding
        cost = min(cost, cost_cutoff)
    if shortfall > 0 or cost > cutoff_to_improve(incumbent):
        return shortfall == 0
    make_incumbent(row, point, cost, incumbent)
    if row.is_max:
        _shorten_together(row, points, cost, incumbent)
    else:
        for i in range(len(point)):
            _shorten_variable(row, point, i, incumbent)
    return True


@lean_kernel
def _try_point(row: NetworkRow, point: Array, incumbent: NetworkIncumbent) -> bool:
    """Whether the point is accepted and no dearer than the incumbent. A cheaper one replaces it."""
    cost, shortfall = evaluate(row, point, NO)
    if shortfall == 0 and cost < incumbent.result.cost:
        make_incumbent(row, point, cost, incumbent)
    return shortfall == 0 and cost <= incumbent.result.cost


@lean_kernel
def _shorten_variable(row: NetworkRow, point: Array, i: int, incumbent: NetworkIncumbent) -> None:
    """Move variable i of `point` back toward its cheapest value, by bisection."""
    variable, place, segments = row.variables[i], point[i], row.segments
    first, stop = variable.first_segment, variable.stop_segment
    accepted = place.value
    refused = segments[variable.nearest].anchor  # not known yet, so it is tried first
    for bisection in range(_BISECTIONS):
        if accepted == refused:
            break
        back = 1.0 if refused > accepted else -1.0
        if bisection == 0:
            place.value = allowed_from(segments, first, stop, refused, back)
        else:
            middle = (accepted + refused) / 2
            place.value = allowed_from(segments, first, stop, middle, back)
            if place.value == refused:
                place.value = allowed_from(segments, first, stop, middle, -back)
        if place.value == accepted:  # no allowed value is left in between
            break
        place.segment = segment_at(segments, first, stop, place.value)
        if _try_point(row, point, incumbent):
            accepted = place.value
        else:
            refused = place.value
    place.segment = segment_at(segments, first, stop, accepted)
    place.value = accepted


@lean_kernel
def _shorten_together(
    row: NetworkRow, points: Array, cost: float, incumbent: NetworkIncumbent
) -> None:
    """Under a maximum, bisect on a charge to which all variables of ``points[0]`` are drawn back.

    The trial points are written to ``points[1]``.
    """
    point, trial = points[0], points[1]
    accepted, refused = cost, 0.0
    for _ in range(_BISECTIONS):
        level = (accepted + refused) / 2
        for i in range(len(point)):
            trial[i].segment, trial[i].value = _drawn_back(row, i, point[i], level)
        if _try_point(row, trial, incumbent):
            accepted = level
        else:
            refused = level


@lean_kernel
def _drawn_back(row: NetworkRow, i: int, place: Record, level: float) -> tuple[int, float]:
    """Move from `place` toward variable i's cheapest value until the charge is at most `level`.

    Returns the segment and the value.
    """
    nearest = row.variables[i].nearest
    s = place.segment
    while s != nearest and row.pieces[row.segments[s].piece].charge > level:
        s += 1 if s < nearest else -1
    segment = row.segments[s]
    piece = row.pieces[segment.piece]
    value = min(max(place.value, segment.low), segment.high)
    last_position = max(level - piece.charge, 0.0) / piece.rate if piece.rate > 0 else math.inf
    if last_position < (value - segment.anchor) * segment.position_scale:
        back = -1.0 if segment.position_scale > 0 else 1.0
        last_value = segment.anchor + last_position / segment.position_scale
        value = allowed_from(row.segments, s, s + 1, last_value, back)
    return s, value
