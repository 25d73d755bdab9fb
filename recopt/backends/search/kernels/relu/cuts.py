"""Solve the relaxation at a node. A constraint is made only when the point violates it most.

Columns and lines keep to their ranges, and envelopes to their facets. A unit with the input z in
[l, u] and the output h keeps to the triangle (Ehlers, 2017)

    h >= 0,   h >= z,   h <= u (z - l) / (u - l),

which is exact if l >= 0 or u <= 0.
"""

import math

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.relu.envelopes import facet_at
from recopt.backends.search.kernels.relu.layout import CUT, DUALS, VALUES, LinearRelaxation
from recopt.backends.search.kernels.relu.simplex import (
    pivot,
    proved_bound,
    proves_infeasible,
    restart,
)
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, dot, set_multiple
from recopt.compiling import lean_kernel
from recopt.tolerances import LP_FEASIBILITY, ROUNDING_ERROR

_PIVOTS_PER_COLUMN = 20
_LEAST_CUT_VIOLATION = 0.003  # a ball or hull cut that is violated less is not worth a pivot


@lean_kernel
def minimise(
    segments: Array,
    lp: LinearRelaxation,
    node: Array,
    basis: Array,
    objective: Array,
    cutoff: float,
) -> float:
    """A proved lower bound on ``objective v`` at the node; inf if it is proved to exceed `cutoff`.

    `basis` must be dual feasible for this objective, and is pivoted to the optimum. If rounding has
    spoilt it, it is started afresh, once.
    """
    state, lower, upper = lp.state, lp.lower, lp.upper
    n = state.column_count
    for attempt in range(2):
        if attempt > 0:
            restart(basis, n, objective, lower, upper)
        for _ in range(_PIVOTS_PER_COLUMN * (n + 5)):
            state.work += n
            value = dot(objective, basis[VALUES], n)
            if (
                value > cutoff
                and proved_bound(basis, n, objective, basis[DUALS], lower, upper) > cutoff
            ):
                return math.inf
            side, owner = _most_violated(segments, lp, node, basis[VALUES], basis[CUT])
            if side == -math.inf or lp.clock[0] >= state.deadline:
                bound = proved_bound(basis, n, objective, basis[DUALS], lower, upper)
                is_accurate = value - bound < 1e3 * LP_FEASIBILITY
                if is_accurate or attempt > 0:
                    return bound
                break
            if not pivot(basis, n, side, owner):
                if proves_infeasible(basis, n, side, lower, upper):
                    return math.inf
                break
    return proved_bound(basis, n, objective, basis[DUALS], lower, upper)


@lean_kernel
def _most_violated(
    segments: Array, lp: LinearRelaxation, node: Array, values: Array, cut: Array
) -> tuple[float, int]:
    """Find the constraint ``cut v >= side`` that the point `values` violates most.

    Writes to `cut` and ``lp.line_values``. Returns the side, or -inf if nothing is violated; and
    the column whose relaxation the constraint belongs to, or NONE.

    This is the innermost loop, so the form is written only at the end. Until then it is kept as

        line_factor * line + column_factor * column + coordinate_factor * coordinate.
    """
    state, line_values = lp.state, lp.line_values
    worst = LP_FEASIBILITY
    side = -math.inf
    owner = NONE
    line, line_factor = NONE, 0.0
    column, column_factor = NONE, 0.0
    coordinate, coordinate_factor = NONE, 0.0

    # The columns' bounds. The same pass adds up the lines' forms.
    clear(line_values, state.line_count)
    for j in range(state.column_count):
        if values[j] != 0:
            first, stop = lp.spans[j].first, lp.spans[j].stop
            add_multiple(line_values[first:], values[j], lp.transposed[j, first:], stop - first)
        if lp.lower[j] - values[j] > worst:
            worst = lp.lower[j] - values[j]
            column, column_factor, side = j, 1.0, lp.lower[j]
            owner = NONE
        elif values[j] - lp.upper[j] > worst:
            worst = values[j] - lp.upper[j]
            column, column_factor, side = j, -1.0, -lp.upper[j]
            owner = j

    # The envelopes' facets.
    for e in range(state.envelope_count):
        envelope = lp.envelopes[e]
        x = values[envelope.coordinate]
        facet = facet_at(segments, lp, envelope, x)
        violation = facet.height + facet.slope * x - envelope.sign * values[envelope.column]
        norm = 1 + abs(facet.slope)
        if violation > worst * norm and (
            envelope.curvature_root == 0 or violation > state.cut_tolerance
        ):
            worst = violation / norm
            column, column_factor, side = envelope.column, envelope.sign, facet.height
            coordinate, coordinate_factor = envelope.coordinate, -facet.slope
            owner = envelope.column

    # The lines' ranges and the units' triangles, each as ``of_z * z + of_h * h >= rhs``.
    line_ranges = node[len(lp.coordinates) :]
    for k in range(state.line_count):
        current = lp.lines[k]
        low, high = line_ranges[k].low, line_ranges[k].high
        line_values[k] += current.constant
        if current.owner != NONE:
            line_values[k] -= values[current.owner]
            if line_values[k] > -_LEAST_CUT_VIOLATION:
                continue
        z = line_values[k]
        of_z, of_h, rhs = 1.0, 0.0, low
        violation = (low - z) * current.weight
        if z > high:
            of_z, rhs = -1.0, -high
            violation = (z - high) * current.weight
        if current.output != NONE and high > 0:
            h = values[current.output]
            slope = high / (high - low) if low < 0 else 1.0
            height = -slope * min(low, 0.0)
            below_triangle = (z - h) * current.weight
            if below_triangle > violation:
                of_z, of_h, rhs = -1.0, 1.0, 0.0
                violation = below_triangle
            above_triangle = (h - slope * z - height) * current.weight
            if above_triangle > violation:
                of_z, of_h, rhs = slope, -1.0, -height
                violation = above_triangle
        if violation > worst:
            worst = violation
            shift = of_z * current.constant
            side = rhs - shift - 8 * ROUNDING_ERROR * (abs(rhs) + abs(shift))
            line, line_factor = k, of_z
            column, column_factor = current.output, of_h
            coordinate = NONE
            owner = current.output if of_h < 0 else current.owner

    if line == NONE:
        clear(cut, state.column_count)
    else:
        set_multiple(cut, line_factor, lp.forms[line], state.column_count)
    if column != NONE:
        cut[column] += column_factor
    if coordinate != NONE:
        cut[coordinate] += coordinate_factor
    return side, owner
