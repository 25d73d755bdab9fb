"""From a relaxation's optimum toward a point that the networks accept, by Frank-Wolfe steps.

The optimum itself is seldom accepted, since the relaxation flatters it. Each step linearises the
networks at the point, and goes to the moves that gain most within the cost cutoff.
"""

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.relu.grow import line_range
from recopt.backends.search.kernels.relu.layout import (
    FAR,
    FORM,
    RATES,
    VALUES,
    LinearRelaxation,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.segments import allowed_from
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, dot, set_multiple
from recopt.compiling import lean_kernel

_STEPS = 2


@lean_kernel
def climb(row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, node: Array) -> None:
    """Write such a point's columns to the basis's FORM. The node's moves must be listed."""
    state, basis = lp.state, scratch.bases[0]
    n = state.column_count
    values, gradient = basis[FORM], basis[RATES]
    set_multiple(values, 1.0, basis[VALUES], n)
    for _ in range(_STEPS):
        state.work += n
        for k in range(state.line_count):
            line = lp.lines[k]
            if line.output != NONE:
                unit_input = dot(lp.forms[k], values, line.output) + line.constant
                values[line.output] = max(unit_input, 0.0)
        clear(gradient, n)
        for constraint in row.constraints:
            if constraint.has_network and line_range(lp, node, constraint.line).low > -FAR:
                add_multiple(gradient, 1.0, lp.forms[constraint.line], n)
        for k in range(state.line_count - 1, -1, -1):
            output = lp.lines[k].output
            if output != NONE and values[output] > 0:
                add_multiple(gradient, gradient[output], lp.forms[k], output)
        _take_best_moves(row, lp, scratch.moves, gradient, values)


@lean_kernel
def _take_best_moves(
    row: NetworkRow, lp: LinearRelaxation, moves: Array, gradient: Array, values: Array
) -> None:
    """Fill the room greedily, and write the coordinates to `values`. Uses up `gradient`."""
    for k in range(lp.state.coordinate_count):
        values[k] = lp.coordinates[k].start
    room = lp.state.room
    while room > 0:
        best, best_gain, best_rate = NONE, 0.0, 1.0
        for i in range(lp.state.move_count):
            gain = gradient[moves[i].coordinate] * moves[i].direction
            if gain * best_rate > best_gain * moves[i].rate:
                best, best_gain, best_rate = i, gain, moves[i].rate
        if best == NONE:
            return
        move = moves[best]
        k, coordinate = move.coordinate, lp.coordinates[move.coordinate]
        amount = move.length if move.rate * move.length <= room else room / move.rate

        # Round back to an allowed value. The next moves spend what that leaves.
        end = coordinate.origin + coordinate.scale * (coordinate.start + move.direction * amount)
        allowed = allowed_from(
            row.segments, coordinate.first, coordinate.stop, end, -move.direction
        )
        amount = max(amount - abs(end - allowed) / coordinate.scale, 0.0)
        values[k] += move.direction * amount
        gradient[k] = 0.0
        room -= move.rate * amount
