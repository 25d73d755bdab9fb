"""Each unit's range, and a cut above its output, made anew for the moves of each node.

Let a unit's input be at most z = z0 + w y, for amounts y in a box and with c y <= room. With the
unspent room u = room - c y, which is never negative, and for any price p,

    relu(z)  <=  max(-p, 0) u + relu(z + p u).

The last term is a ReLU over a box, whose concave envelope is known (Anderson and others, 2020).
At a point y, it splits y into a part of some `share` in which the unit is on, and a part in which
it is off, as unlike as the box allows. The best price makes this the concave envelope over the
box and the cutoff together. So narrowing one coordinate tightens all units at once.
"""

import math

from recopt.backends.search.kernels.common import NONE, Array, Record
from recopt.backends.search.kernels.relu.grow import line_range
from recopt.backends.search.kernels.relu.layout import (
    ABOVE,
    BLAME,
    FAR,
    NEGATED,
    VALUES,
    LinearRelaxation,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.moves import (
    estimate_line,
    highest_value,
    list_moves,
    write_cut,
)
from recopt.backends.search.kernels.relu.vectors import clear, l1_norm, set_multiple
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import LP_FEASIBILITY

_PRICES_TRIED = 5
_FLAT_ENOUGH = 0.02  # the cut's slope in the price, as a share of the room


@lean_kernel
def tighten_units(
    lp: LinearRelaxation, scratch: NetworkScratch, node: Array, cutoff: float
) -> bool:
    """Narrow the units' ranges, and write their hull cuts for the point of the current basis.

    The node must have been propagated. Returns False if it has no point within `cutoff`.
    """
    state, moves, outputs = lp.state, scratch.moves, scratch.estimates
    if not list_moves(lp, moves, scratch.bases[0, VALUES], cutoff):
        return False
    m = state.move_count
    _sort_breakpoints(moves, m, scratch.breakpoints)
    for j in range(state.coordinate_count, state.column_count):
        _set_constant(outputs[j, ABOVE], m, lp.upper[j])
        _set_constant(outputs[j, NEGATED], m, -lp.lower[j])
    unit_input = outputs[-1]
    for k in range(state.line_count):  # in the order of the layers
        line, limits = lp.lines[k], line_range(lp, node, k)
        if line.hull_cut == NONE:
            continue
        line_range(lp, node, line.hull_cut).low = -FAR  # it may be another node's
        if limits.high <= 0:
            continue
        state.work += m
        estimate_line(lp, moves, outputs, k, 1.0, unit_input[ABOVE])
        estimate_line(lp, moves, outputs, k, -1.0, unit_input[NEGATED])
        if limits.low < 0:
            limits.high = min(limits.high, highest_value(state, moves, unit_input[ABOVE]))
            limits.low = max(limits.low, -highest_value(state, moves, unit_input[NEGATED]))
            if limits.low > limits.high:
                return False
            lp.lower[line.output] = max(limits.low, 0.0)
            lp.upper[line.output] = max(limits.high, 0.0)
        _estimate_output(state, scratch, limits, unit_input, outputs[line.output])
        if limits.low < 0 < limits.high:
            write_cut(lp, moves, outputs[line.output, ABOVE], line.hull_cut)
            line_range(lp, node, line.hull_cut).low = 0.0
    return True


@inner_kernel
def _estimate_output(
    state: Record, scratch: NetworkScratch, limits: Record, unit_input: Array, output: Array
) -> None:
    """Write the estimates of a unit's output, from those of its input and that input's range."""
    m, moves = state.move_count, scratch.moves
    if limits.high <= 0:
        _set_constant(output[ABOVE], m, 0.0)
    elif limits.low >= 0:
        set_multiple(output[ABOVE], 1.0, unit_input[ABOVE], m + 1)
    else:
        _hull(state, moves, scratch.breakpoints, unit_input[ABOVE], output[ABOVE], output[BLAME])

    # The output is at least the input and at least 0. Take whichever is higher at the point.
    least_input = -unit_input[NEGATED, m]
    for i in range(m):
        least_input -= unit_input[NEGATED, i] * moves[i].amount
    if least_input > 0 or limits.low >= 0:
        set_multiple(output[NEGATED], 1.0, unit_input[NEGATED], m + 1)
    else:
        _set_constant(output[NEGATED], m, 0.0)
    output[ABOVE, m + 1] = l1_norm(output[ABOVE], m + 1)
    output[NEGATED, m + 1] = l1_norm(output[NEGATED], m + 1)


@inner_kernel
def _set_constant(estimate: Array, m: int, constant: float) -> None:
    clear(estimate, m)
    estimate[m], estimate[m + 1] = constant, abs(constant)


@lean_kernel
def _sort_breakpoints(moves: Array, m: int, breakpoints: Array) -> None:
    """List the shares at which the `on` part has all of a move, or must start to take some."""
    count = 0
    for i in range(m):
        filled = moves[i].amount / moves[i].length if moves[i].length > 0 else 0.0
        for sign in (1.0, -1.0):
            share = filled if sign > 0 else 1 - filled
            at = count
            while at > 0 and breakpoints[at - 1].share > share:
                breakpoints[at] = breakpoints[at - 1]
                at -= 1
            breakpoints[at].share = share
            breakpoints[at].move = i
            breakpoints[at].signed_length = sign * moves[i].length
            count += 1


@lean_kernel
def _hull(
    state: Record, moves: Array, breakpoints: Array, z: Array, cut: Array, blame: Array
) -> None:
    """Write to `cut` an estimate above ``relu(z)``, which is about the least at the moves' amounts.

    Writes to `blame` how much of the cut's excess there is due to each move.
    """
    m, room = state.move_count, state.room
    gains, parts = cut, blame  # each entry is read before its result is written over it
    price = _best_price(state, moves, breakpoints, z, gains)
    share, last, part_of_last = _best_share(state, moves, breakpoints, z, price, gains)
    clear(parts, m)
    for b in range(last + 1):
        i = breakpoints[b].move
        if gains[i] * breakpoints[b].signed_length > 0:
            parts[i] = 1.0 if b < last else part_of_last

    # The cut has a part of each gain. Whatever the price and the parts, this constant makes it
    # valid: it clears both pieces of the ReLU over the whole box.
    when_off, when_on = 0.0, z[m] + price * room
    size = abs(z[m]) + abs(price) * room
    price_of_unspent = max(-price, 0.0)
    for i in range(m):
        move, gain = moves[i], gains[i]
        taken = parts[i] * gain
        when_off += max(-taken, 0.0) * move.length
        when_on += max(gain - taken, 0.0) * move.length
        size += abs(z[i]) + abs(price) * move.rate
        cut[i] = taken - price_of_unspent * move.rate
        blame[i] = gain * (_amount_on(move, gain, share) - share * move.amount)
    cut[m] = max(when_off, when_on) + price_of_unspent * room + state.move_error * size


@inner_kernel
def _best_price(state: Record, moves: Array, breakpoints: Array, z: Array, gains: Array) -> float:
    """The price with about the lowest cut at the point, by bisection, since that is convex."""
    m, room = state.move_count, state.room
    lowest = highest = 0.0
    for i in range(m):
        if moves[i].amount * moves[i].rate > LP_FEASIBILITY:
            lowest = min(lowest, z[i] / moves[i].rate)
            highest = max(highest, z[i] / moves[i].rate)
    if lowest == highest:
        return 0.0
    price = min(max(-z[m] / room, lowest), highest)  # the best one, if only the room limits moves
    best_price, least = price, math.inf
    for _ in range(_PRICES_TRIED):
        share = _best_share(state, moves, breakpoints, z, price, gains)[0]
        height, slope = share * z[m], share * room
        for i in range(m):
            amount_on = _amount_on(moves[i], gains[i], share)
            height += z[i] * amount_on
            slope -= moves[i].rate * amount_on
        if price < 0:
            slope -= state.unspent
        height += price * slope
        if height < least:
            best_price, least = price, height
        if abs(slope) <= _FLAT_ENOUGH * room:
            break
        if slope > 0:
            highest = price
        else:
            lowest = price
        price = (lowest + highest) / 2
    return best_price


@inner_kernel
def _best_share(
    state: Record, moves: Array, breakpoints: Array, z: Array, price: float, gains: Array
) -> tuple[float, int, float]:
    """The share of the `on` part at this price, and each move's gain at it, in `gains`.

    Also returns the last breakpoint that is passed, and the part of it that is.
    """
    m = state.move_count
    slope = z[m] + price * state.room
    for i in range(m):
        gains[i] = z[i] - price * moves[i].rate
        slope += max(gains[i], 0.0) * moves[i].length
    if slope <= 0:
        return 0.0, NONE, 0.0
    for b in range(2 * m):
        drop = max(gains[breakpoints[b].move] * breakpoints[b].signed_length, 0.0)
        if drop >= slope:
            return breakpoints[b].share, b, slope / drop
        slope -= drop
    return 1.0, 2 * m - 1, 1.0


@inner_kernel
def _amount_on(move: Record, gain: float, share: float) -> float:
    """The `on` part has as much as it can of a move that gains, and as little of any other."""
    most = min(move.amount, share * move.length)
    least = max(move.amount - (1 - share) * move.length, 0.0)
    return most if gain > 0 else least
