"""A row's linear relaxation under one cost cutoff.

Each total becomes a linear form. A curve that is straight over the variable's segments is a
multiple of its coordinate, and a bent one gets a column between its envelopes. The units follow,
layer by layer. Each total carries a bound on its rounding error, by which its constraint is
loosened.

The objective is the cost. But where the cost cutoff is only a box, the cost guides the search
poorly, and the relaxation instead maximises the slack with which the networks accept.
"""

import math

from recopt.backends.search.kernels.common import NO, NONE, YES, Array, Record
from recopt.backends.search.kernels.relu.grow import add_column, add_line, line_range
from recopt.backends.search.kernels.relu.layout import (
    FAR,
    LinearRelaxation,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.segments import curve_at
from recopt.backends.search.kernels.relu.tighten import propagate
from recopt.backends.search.kernels.relu.units import add_hull_cuts, add_layer, compute_influences
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, l1_norm
from recopt.compiling import lean_kernel
from recopt.tolerances import (
    LP_FEASIBILITY,
    LP_LEAST_COST_UNIT,
    ROUNDING_ERROR,
    STRAIGHT_CURVE_SHARE,
)

_CUT_TOLERANCE_FOR_UNITS = 1e-2  # bounds on units need not follow a parabola closely
_OUT_OF_REACH = 3.0  # a constraint's line is scaled to stay within [-2, 2]


@lean_kernel
def relax(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, cost_cutoff: float
) -> bool:
    """Build `lp` from the open segments, with its root node in ``scratch.nodes[0]``.

    Returns False if it turns out on the way that there is no action.
    """
    state, root = lp.state, scratch.nodes[0]
    state.coordinate_count = state.column_count = state.envelope_count = state.line_count = 0
    state.move_error = 0.0
    state.has_bent_cost = False
    state.cut_tolerance = _CUT_TOLERANCE_FOR_UNITS
    state.cost_unit = max(cost_cutoff, LP_LEAST_COST_UNIT) if cost_cutoff > 0 else 1.0
    for t in range(len(scratch.totals)):
        is_spare = t == len(row.constants)
        scratch.totals[t].constant = 0.0 if is_spare else row.constants[t]
        scratch.totals[t].error = 0.0
        clear(scratch.forms[t], scratch.forms.shape[1])
    for c in range(len(row.clauses)):
        children = root[len(lp.coordinates) + len(lp.lines) + c]
        children.low, children.high = row.clauses[c].first, row.clauses[c].stop - 1

    _add_coordinates(row, lp, root, scratch.forms[-1])
    for c in range(len(row.curves)):
        curve = row.curves[c]
        is_cost = curve.total < row.term_count
        if is_cost and state.maximises_slack:
            continue
        if curve.is_max:
            _add_to_maximum(row, lp, scratch, c)
        else:
            _add_curve(row, lp, c, scratch.totals[curve.total], scratch.forms[curve.total])
    _add_cost(row, lp, scratch, cost_cutoff)
    _add_constraints(row, lp, scratch, NO)  # before the layers, so that they help to bound units
    state.first_unit_column = state.column_count
    for layer in row.layers:
        if not propagate(row, lp, root):
            return False
        add_layer(row, lp, scratch, layer)
    _add_constraints(row, lp, scratch, YES)
    compute_influences(row, lp)
    add_hull_cuts(lp, root, scratch.forms[-1])
    state.move_error += 4 * ROUNDING_ERROR * (state.column_count + 8)
    return True


@lean_kernel
def _add_coordinates(row: NetworkRow, lp: LinearRelaxation, root: Array, spare_form: Array) -> None:
    """Add the coordinates of each variable that has more than one value."""
    state = lp.state
    for variable in row.variables:
        variable.first_coordinate = state.column_count
        first, stop = variable.first_segment, variable.stop_segment
        low, high = row.segments[first].low, row.segments[stop - 1].high
        if variable.is_flat:
            for s in range(first, stop):
                if s != variable.nearest:
                    k = add_column(lp, 0.0, 1.0)
                    binary = lp.coordinates[k]
                    binary.first, binary.stop = 0, 1  # segment 0 has the values 0 and 1
                    binary.origin, binary.scale = 0.0, 1.0
                    binary.chooses = s
                    binary.cost_envelope = NONE
                    root[k].low, root[k].high = 0.0, 1.0
                    spare_form[k] = 1.0
        elif low < high:
            k = add_column(lp, 0.0, 1.0)  # `propagate` sets its bounds
            coordinate = lp.coordinates[k]
            coordinate.first, coordinate.stop = first, stop
            coordinate.origin = row.segments[variable.nearest].anchor
            coordinate.scale = max(high - coordinate.origin, coordinate.origin - low)
            coordinate.chooses = NONE
            coordinate.cost_envelope = NONE
            root[k].low, root[k].high = low, high
        variable.stop_coordinate = state.coordinate_count = state.column_count
        if variable.stop_coordinate - variable.first_coordinate > 1:  # at most one binary is 1
            line = add_line(lp, root, spare_form, 0.0, 1.0)
            line_range(lp, root, line).high = 1.0
        clear(spare_form, state.column_count)


@lean_kernel
def _add_to_maximum(row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, c: int) -> None:
    """A cost term that is a maximum is one column. Require curve c not to exceed it."""
    state, root = lp.state, scratch.nodes[0]
    spare, spare_form = scratch.totals[-1], scratch.forms[-1]
    _add_curve(row, lp, c, spare, spare_form)
    maximum = scratch.forms[row.curves[c].total]
    if l1_norm(maximum, state.column_count) == 0:  # this is the term's first curve
        column = add_column(lp, 0.0, 1.0)
        maximum[column] = state.cost_unit * (1 + LP_FEASIBILITY)
    add_multiple(spare_form, -1.0, maximum, state.column_count)
    line = add_line(lp, root, spare_form, spare.constant - spare.error, state.cost_unit)
    line_range(lp, root, line).high = 0.0
    spare.constant = spare.error = 0.0
    clear(spare_form, state.column_count)


@lean_kernel
def _add_curve(row: NetworkRow, lp: LinearRelaxation, c: int, total: Record, form: Array) -> None:
    """Add curve c to a total and its form, with a column of its own if it is bent."""
    curve = row.curves[c]
    variable = row.variables[curve.variable]
    nearest = row.segments[variable.nearest]
    at_origin = curve_at(row.entries, curve, nearest, nearest.anchor)
    total.error += 4 * ROUNDING_ERROR * (abs(at_origin) + abs(total.constant))
    if variable.is_flat or variable.first_coordinate == variable.stop_coordinate:
        total.constant += at_origin
        for binary in range(variable.first_coordinate, variable.stop_coordinate):
            segment = row.segments[lp.coordinates[binary].chooses]
            form[binary] += curve_at(row.entries, curve, segment, segment.anchor) - at_origin
        return

    k = variable.first_coordinate
    coordinate = lp.coordinates[k]
    slope, deviation, least, most = _fit_chord(
        row.entries, row.segments, curve, coordinate, at_origin
    )
    offset, curvature_root = _parabola(row.entries, row.segments, curve, coordinate)
    scale = max(most, -least)
    if deviation <= STRAIGHT_CURVE_SHARE * scale and curvature_root == 0:
        total.constant += at_origin
        total.error += deviation + 8 * ROUNDING_ERROR * scale
        form[k] += slope * coordinate.scale
        return

    column = add_column(lp, least / scale, most / scale)
    form[column] = scale
    if curve.total < row.term_count and not curve.is_max:
        coordinate.cost_envelope = lp.state.envelope_count
        off_v = _fit_v(row.entries, row.segments, curve, coordinate, scale)
        coordinate.is_v_shaped = off_v <= STRAIGHT_CURVE_SHARE and curvature_root == 0
        if coordinate.is_v_shaped:
            lp.state.move_error = max(lp.state.move_error, 4 * off_v)
        else:
            lp.state.has_bent_cost = True
    for sign in (1.0, -1.0):
        is_needed = curve.needs_lower_envelope if sign > 0 else curve.needs_upper_envelope
        if is_needed:
            envelope = _add_envelope(lp, c, k, column, sign, scale)
            envelope.offset = offset / math.sqrt(scale)
            envelope.curvature_root = curvature_root * coordinate.scale / math.sqrt(scale)


@lean_kernel
def _fit_chord(
    entries: Array, segments: Array, curve: Record, coordinate: Record, at_origin: float
) -> tuple[float, float, float, float]:
    """Compare a curve with its chord from the coordinate's origin to the farther end.

    Returns the chord's slope, the curve's largest deviation from it, and the curve's least and
    greatest height.
    """
    far_segment = segments[coordinate.stop - 1]
    far_end = far_segment.high
    if far_end - coordinate.origin < coordinate.scale:
        far_segment = segments[coordinate.first]
        far_end = far_segment.low
    rise = curve_at(entries, curve, far_segment, far_end) - at_origin
    slope = rise / (far_end - coordinate.origin)
    deviation = 0.0
    least = most = at_origin
    for s in range(coordinate.first, coordinate.stop):
        segment = segments[s]
        for value in (segment.low, segment.high):
            height = curve_at(entries, curve, segment, value)
            least = min(least, height)
            most = max(most, height)
            off_chord = height - at_origin - slope * (value - coordinate.origin)
            deviation = max(deviation, abs(off_chord))
    return slope, deviation, least, most


@lean_kernel
def _fit_v(
    entries: Array, segments: Array, curve: Record, coordinate: Record, scale: float
) -> float:
    """Write the slopes of a V from the origin to the ends of ``curve / scale``, which is a cost.

    Returns the largest deviation from that V; inf if the coordinate goes only one way.
    """
    first, last = segments[coordinate.first], segments[coordinate.stop - 1]
    if not first.low < coordinate.origin < last.high:
        return math.inf
    rise = curve_at(entries, curve, last, last.high) / (last.high - coordinate.origin)
    fall = curve_at(entries, curve, first, first.low) / (coordinate.origin - first.low)
    coordinate.slope_up = rise * coordinate.scale / scale
    coordinate.slope_down = fall * coordinate.scale / scale
    deviation = 0.0
    for s in range(coordinate.first, coordinate.stop):
        segment = segments[s]
        for value in (segment.low, segment.high):
            change = value - coordinate.origin
            on_v = max(rise * change, -fall * change)
            deviation = max(deviation, abs(curve_at(entries, curve, segment, value) - on_v))
    return deviation / scale


@lean_kernel
def _parabola(
    entries: Array, segments: Array, curve: Record, coordinate: Record
) -> tuple[float, float]:
    """The a and b for which a squared curve is ``(a + b * (value - origin)) ** 2``.

    Both are 0 if the curve is not squared, or has only single values.
    """
    offset = curvature_root = 0.0
    if curve.is_squared:
        for s in range(coordinate.first, coordinate.stop):  # any wide segment has the same one
            segment = segments[s]
            if segment.low < segment.high:
                entry = entries[curve.offset + segment.piece]
                curvature_root = entry.slope * segment.position_scale
                offset = entry.base + curvature_root * (coordinate.origin - segment.anchor)
    return offset, curvature_root


@lean_kernel
def _add_envelope(
    lp: LinearRelaxation, curve: int, coordinate: int, column: int, sign: float, scale: float
) -> Record:
    e = lp.state.envelope_count
    lp.state.envelope_count = e + 1
    envelope = lp.envelopes[e]
    envelope.curve = curve
    envelope.coordinate = coordinate
    envelope.column = column
    envelope.sign = sign
    envelope.scale = scale
    envelope.low = math.nan  # equals no node's range, so `propagate` will make its facets
    envelope.first = 0
    if e > 0:  # the one before needs room for two corners for each of its segments
        before = lp.envelopes[e - 1]
        its_coordinate = lp.coordinates[before.coordinate]
        envelope.first = before.first + 2 * (its_coordinate.stop - its_coordinate.first)
    return envelope


@lean_kernel
def _add_cost(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, cost_cutoff: float
) -> None:
    """Make the sum of the cost terms the objective, and add a line that keeps it to the cutoff."""
    state, objective, root = lp.state, lp.objective, scratch.nodes[0]
    n = state.column_count
    clear(objective, len(objective))
    state.cost_base = 0.0
    for t in range(row.term_count):
        add_multiple(objective, 1 / state.cost_unit, scratch.forms[t], n)
        state.cost_base += scratch.totals[t].constant - scratch.totals[t].error
    state.cost_base -= 4 * ROUNDING_ERROR * state.cost_unit * (1 + l1_norm(objective, n))
    state.cost_line = add_line(lp, root, objective, 0.0, 1.0)
    line_range(lp, root, state.cost_line).high = (cost_cutoff - state.cost_base) / state.cost_unit


@lean_kernel
def _add_constraints(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, with_networks: bool
) -> None:
    """Add a line for each constraint that has a network, or for each that has none.

    A limit on changes always holds. The others get their ranges when a node requires them.
    """
    state, root = lp.state, scratch.nodes[0]
    slack = NONE
    if with_networks and state.maximises_slack:
        slack = add_column(lp, 0.0, 1.0)
        lp.objective[slack] = -1.0
    for t in range(len(row.constraints)):
        constraint = row.constraints[t]
        if constraint.has_network != with_networks:
            if constraint.has_network:  # its line comes later
                constraint.line = NONE
            continue
        total, form = scratch.totals[row.term_count + t], scratch.forms[row.term_count + t]
        size = l1_norm(form, state.column_count)
        constraint.noise = total.error + 4 * ROUNDING_ERROR * (size + abs(total.constant))
        constraint.tolerance = 2 * constraint.noise + 10 * LP_FEASIBILITY * size
        scale = size if size > 0 else max(abs(total.constant), 1.0)
        if slack != NONE:
            form[slack] = -scale
        if constraint.is_tightened:
            least_activity = constraint.reject_below + constraint.tolerance
        else:
            least_activity = constraint.reject_below - constraint.noise
        rhs = min(max((least_activity - total.constant) / scale, -FAR), _OUT_OF_REACH)
        constraint.line = add_line(lp, root, form, 0.0, scale)
        lp.lines[constraint.line].rhs = rhs
        if t >= row.first_limit:
            line_range(lp, root, constraint.line).low = rhs
