"""A node's points as *moves* from its cheapest corner, which share what is left of the cost cutoff.

Move i has an amount y_i from 0 to its `length`, and  sum_i rate_i y_i <= room.  A coordinate makes
one move. If its cost is a V around the old value, as under L1, it makes one to either side, and
each amount is linear in the coordinate and the column of its cost.

An *estimate* is an affine function of the amounts, which bounds something from above at the node.
"""

import math

from recopt.backends.search.kernels.common import NONE, Array, Record
from recopt.backends.search.kernels.relu.layout import ABOVE, NEGATED, LinearRelaxation
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, l1_norm
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import ROUNDING_ERROR

_KNAPSACK_STEPS = 4


@lean_kernel
def list_moves(lp: LinearRelaxation, moves: Array, values: Array, cutoff: float) -> bool:
    """Write the moves of the node that was propagated last, with their amounts near `values`.

    `cutoff` is the most that the objective may be. Returns False if no point is within it.
    """
    state, objective = lp.state, lp.objective
    state.move_count = 0
    room = cutoff + state.move_error * (1 + abs(cutoff) + l1_norm(objective, state.column_count))
    for j in range(state.coordinate_count, state.column_count):
        room -= min(objective[j] * lp.lower[j], objective[j] * lp.upper[j])
    for k in range(state.coordinate_count):
        room -= _add_moves(lp, moves, k, values[k])
    if room < 0:
        return False
    state.room = room
    spent = 0.0
    for i in range(state.move_count):
        move = moves[i]
        if move.rate * move.length > room:
            move.length = room / move.rate
        move.amount = min(max(move.amount, 0.0), move.length)
        spent += move.rate * move.amount
    if spent > room:
        for i in range(state.move_count):
            moves[i].amount *= room / spent
    state.unspent = max(room - spent, 0.0)
    return True


@inner_kernel
def _add_moves(lp: LinearRelaxation, moves: Array, k: int, x: float) -> float:
    """Add coordinate k's moves. Returns its least cost, beyond the bound on its cost's column."""
    coordinate, low, high = lp.coordinates[k], lp.lower[k], lp.upper[k]
    slope, height = lp.objective[k], 0.0  # of a line that the cost is never below
    if coordinate.cost_envelope != NONE and slope == 0:
        envelope = lp.envelopes[coordinate.cost_envelope]
        weight = lp.objective[envelope.column]
        if coordinate.is_v_shaped and low < 0 < high:
            rise, fall = coordinate.slope_up, coordinate.slope_down
            coordinate.start = 0.0
            for direction in (1.0, -1.0):
                if direction > 0:
                    move = _add_move(lp.state, moves, k, 1.0, high, weight * rise, x)
                    move.of_coordinate = fall / (rise + fall)
                else:
                    move = _add_move(lp.state, moves, k, -1.0, -low, weight * fall, -x)
                    move.of_coordinate = -rise / (rise + fall)
                move.cost_column, move.of_cost = envelope.column, 1 / (rise + fall)
            return -weight * lp.lower[envelope.column]
        if envelope.curvature_root == 0:
            first, last = lp.facets[envelope.first], lp.facets[envelope.stop - 1]
            if first.slope >= 0 or last.slope <= 0:
                facet = first if first.slope >= 0 else last
                slope = weight * facet.slope
                height = weight * (facet.height - lp.lower[envelope.column])
    direction = 1.0 if slope >= 0 else -1.0
    coordinate.start = low if slope >= 0 else high
    if low < high:
        amount = direction * (x - coordinate.start)
        _add_move(lp.state, moves, k, direction, high - low, abs(slope), amount)
    return height + slope * coordinate.start - 4 * ROUNDING_ERROR * (abs(height) + abs(slope))


@inner_kernel
def _add_move(
    state: Record, moves: Array, k: int, direction: float, length: float, rate: float, amount: float
) -> Record:
    move = moves[state.move_count]
    state.move_count += 1
    move.coordinate, move.direction = k, direction
    move.length, move.rate, move.amount = length, rate, amount
    move.of_coordinate = direction
    move.cost_column, move.of_cost = k, 0.0
    return move


@lean_kernel
def estimate_line(
    lp: LinearRelaxation, moves: Array, outputs: Array, k: int, sign: float, estimate: Array
) -> None:
    """Write an estimate that `sign` times the unit's input in line k never exceeds.

    `outputs` must have the estimates of each earlier column that is no coordinate.
    """
    state, form = lp.state, lp.forms[k]
    m = state.move_count
    for i in range(m):
        estimate[i] = sign * form[moves[i].coordinate] * moves[i].direction
    constant = sign * lp.lines[k].constant
    size = abs(constant)
    for j in range(state.coordinate_count):
        constant += sign * form[j] * lp.coordinates[j].start
        size += abs(form[j])
    estimate[m] = constant
    for j in range(state.coordinate_count, lp.lines[k].output):
        if form[j] != 0:
            side = ABOVE if sign * form[j] > 0 else NEGATED
            add_multiple(estimate, abs(form[j]), outputs[j, side], m + 1)
            size += abs(form[j]) * outputs[j, side, m + 1]
    estimate[m] += state.move_error * size


@lean_kernel
def highest_value(state: Record, moves: Array, estimate: Array) -> float:
    """An upper bound on an estimate: that of a knapsack, by a price on the room.

    The bound is convex in the price, and each step goes to where two of its tangents meet.
    """
    m, room = state.move_count, state.room
    gain = spent = size = 0.0
    for i in range(m):
        size += abs(estimate[i])
        if estimate[i] > 0:
            gain += estimate[i] * moves[i].length
            spent += moves[i].rate * moves[i].length
    best = gain
    if spent > room:
        gain_over, spent_over = gain, spent  # of a choice of moves that exceeds the room
        gain_under = spent_under = 0.0
        for _ in range(_KNAPSACK_STEPS):
            price = max((gain_over - gain_under) / (spent_over - spent_under), 0.0)
            gain = spent = 0.0
            for i in range(m):
                length = moves[i].length if estimate[i] > price * moves[i].rate else 0.0
                gain += estimate[i] * length
                spent += moves[i].rate * length
            noise = state.move_error * price * (room + spent)
            best = min(best, gain + price * (room - spent) + noise)
            if spent > room:
                gain_over, spent_over = gain, spent
            else:
                gain_under, spent_under = gain, spent
    return estimate[m] + best + state.move_error * (abs(estimate[m]) + size)


@lean_kernel
def write_cut(lp: LinearRelaxation, moves: Array, estimate: Array, k: int) -> None:
    """Make line k ``estimate - output``, for the output that owns it."""
    state, line, form = lp.state, lp.lines[k], lp.forms[k]
    m = state.move_count
    clear(form, state.first_unit_column)
    constant = estimate[m] + state.move_error * estimate[m + 1]
    for i in range(m):
        move = moves[i]
        form[move.coordinate] += estimate[i] * move.of_coordinate
        form[move.cost_column] += estimate[i] * move.of_cost
        constant -= estimate[i] * move.direction * lp.coordinates[move.coordinate].start
    squares = 1.0
    for j in range(state.first_unit_column):
        lp.transposed[j, k] = form[j]
        squares += form[j] * form[j]
    line.constant = constant
    line.weight = 1 / math.sqrt(squares)
