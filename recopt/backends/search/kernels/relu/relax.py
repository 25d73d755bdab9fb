"""A row's linear relaxation under one cost cutoff.

Each total becomes a linear form. A curve that is straight over the variable's segments is a
multiple of its coordinate, and a bent one gets a LP variable within its envelopes. The units
follow, layer by layer. Each total carries the most that rounding may have put it off, which a
constraint is let off.

The objective is the cost. Where the cost cutoff is only a box, the cost says little, and the
objective is instead the margin by which the networks accept: `by_margin`.
"""

import math

from recopt.backends.search.kernels.relu.grow import add_line, add_lp_variable
from recopt.backends.search.kernels.relu.layout import FAR, LAST_BIT, TOLERANCE, Memory, Model, Row
from recopt.backends.search.kernels.relu.segments import curve_at
from recopt.backends.search.kernels.relu.simplex import add_multiple, clear, magnitude
from recopt.backends.search.kernels.relu.tighten import propagate
from recopt.backends.search.kernels.relu.units import add_layer, weigh_units
from recopt.backends.search.kernels.trees.layout import NO, NONE, YES, Array, Record
from recopt.compiling import lean_kernel

_STRAIGHT = 1e-12  # of a curve's size
_LEAST_UNIT = 1e-100  # a step to the neighbour of 0 costs less, and dividing by that overflows
_SAG = 1e-2  # bounds on units need not follow a parabola closely


@lean_kernel
def relax(row: Row, model: Model, memory: Memory, cost_cutoff: float) -> bool:
    """Make the model, and its root in ``nodes[0]``. False if there is clearly no action."""
    size, root, sums, forms = model.size, memory.nodes[0], memory.sums, memory.forms
    size.coordinates = size.lp_variables = size.envelopes = size.lines = 0
    size.sag = _SAG
    for t in range(len(sums)):
        sums[t].constant, sums[t].error = row.rest[t] if t < len(row.rest) else 0.0, 0.0
        clear(forms[t], forms.shape[1])
    for c in range(len(row.clauses)):
        choice = root[len(model.coordinates) + len(model.lines) + c]
        choice.low, choice.high = row.clauses[c].first, row.clauses[c].stop - 1
    _add_coordinates(row, model, root, forms[len(sums) - 1])
    size.cost_unit = max(cost_cutoff, _LEAST_UNIT) if cost_cutoff > 0 else 1.0
    for c in range(len(row.curves)):
        if not (size.by_margin and row.curves[c].total < row.terms):
            _add_curve(row, model, memory, c)
    _add_cost(row, model, memory, cost_cutoff)
    _add_constraints(row, model, memory, NO)
    for layer in row.layers:
        if not propagate(row, model, root):
            return False
        add_layer(row, model, memory, layer)
    _add_constraints(row, model, memory, YES)
    weigh_units(row, model)
    return True


@lean_kernel
def _add_coordinates(row: Row, model: Model, root: Array, form: Array) -> None:
    for variable in row.variables:
        variable.first_coordinate = model.size.lp_variables
        first, stop = variable.first_segment, variable.stop_segment
        low, high = row.segments[first].low, row.segments[stop - 1].high
        for s in range(first, stop if variable.is_flat else first + (low < high)):
            if variable.is_flat and s == variable.nearest:
                continue
            k = add_lp_variable(model, 0.0, 1.0)
            own = model.coordinates[k]
            own.charge = NONE
            own.first, own.stop, own.origin, own.scale, own.chooses = 0, 1, 0.0, 1.0, s
            root[k].low, root[k].high, form[k] = 0.0, 1.0, 1.0
            if not variable.is_flat:
                own.first, own.stop, own.origin = first, stop, row.segments[variable.nearest].anchor
                own.scale, own.chooses = max(high - own.origin, own.origin - low), NONE
                root[k].low, root[k].high = low, high
        variable.stop_coordinate = model.size.coordinates = model.size.lp_variables
        if variable.stop_coordinate - variable.first_coordinate > 1:
            root[len(model.coordinates) + add_line(model, root, form, 0.0, 1.0)].high = 1.0
        clear(form, model.size.lp_variables)


@lean_kernel
def _add_curve(row: Row, model: Model, memory: Memory, c: int) -> None:
    """Add a curve to its total. That of a maximum is one LP variable, which no curve may exceed."""
    curve, spare, size = row.curves[c], len(memory.sums) - 1, model.size
    t = spare if curve.is_max else curve.total
    _express(row, model, c, memory.sums[t], memory.forms[t])
    if curve.is_max:
        own, form, term = memory.sums[spare], memory.forms[spare], memory.forms[curve.total]
        if magnitude(term, size.lp_variables) == 0:
            term[add_lp_variable(model, 0.0, 1.0)] = size.cost_unit * (1 + TOLERANCE)
        add_multiple(form, -1.0, term, size.lp_variables)
        k = add_line(model, memory.nodes[0], form, own.constant - own.error, size.cost_unit)
        memory.nodes[0, len(model.coordinates) + k].high = own.constant = own.error = 0.0
        clear(form, size.lp_variables)


@lean_kernel
def _express(row: Row, model: Model, c: int, total: Record, form: Array) -> None:
    """Add curve c to a total and its form, with a LP variable of its own if it is bent."""
    curve = row.curves[c]
    variable, k = row.variables[curve.variable], row.variables[curve.variable].first_coordinate
    nearest = row.segments[variable.nearest]
    start = curve_at(row.entries, curve, nearest, nearest.anchor)
    total.error += 4 * LAST_BIT * (abs(start) + abs(total.constant))
    if variable.is_flat or k == variable.stop_coordinate:
        total.constant += start
        for i in range(k, variable.stop_coordinate):
            segment = row.segments[model.coordinates[i].chooses]
            form[i] += curve_at(row.entries, curve, segment, segment.anchor) - start
        return
    own = model.coordinates[k]
    segment = row.segments[own.stop - 1]
    far = segment.high
    if far - own.origin < own.scale:
        segment = row.segments[own.first]
        far = segment.low
    slope = (curve_at(row.entries, curve, segment, far) - start) / (far - own.origin)
    least, most, off, offset, lean = start, start, 0.0, 0.0, 0.0
    for end in range(2 * own.first, 2 * own.stop):
        segment = row.segments[end >> 1]
        value = segment.high if end & 1 else segment.low
        height = curve_at(row.entries, curve, segment, value)
        least, most = min(least, height), max(most, height)
        off = max(off, abs(height - start - slope * (value - own.origin)))
        if curve.is_squared and segment.low < segment.high:
            entry = row.entries[curve.offset + segment.piece]
            lean = entry.slope * segment.pace
            offset = entry.base + lean * (own.origin - segment.anchor)
    scale = max(most, -least)
    if off <= _STRAIGHT * scale and lean == 0:
        total.constant += start
        total.error += off + 8 * LAST_BIT * scale
        form[k] += slope * own.scale
        return
    lp_variable = add_lp_variable(model, least / scale, most / scale)
    form[lp_variable] = scale
    if curve.total < row.terms and not curve.is_max:
        own.charge = model.size.envelopes
    for sign in (1.0, -1.0):
        if curve.above if sign > 0 else curve.below:
            envelope = _add_envelope(model, c, k, lp_variable, sign, scale)
            envelope.offset = offset / math.sqrt(scale)
            envelope.lean = lean * own.scale / math.sqrt(scale)


@lean_kernel
def _add_envelope(
    model: Model, c: int, k: int, lp_variable: int, sign: float, scale: float
) -> Record:
    e = model.size.envelopes
    own, model.size.envelopes = model.envelopes[e], e + 1
    own.curve, own.coordinate, own.lp_variable, own.sign, own.scale = c, k, lp_variable, sign, scale
    own.low, own.first = math.nan, 0
    if e:
        before = model.coordinates[model.envelopes[e - 1].coordinate]
        own.first = model.envelopes[e - 1].first + 2 * (before.stop - before.first)
    return own


@lean_kernel
def _add_cost(row: Row, model: Model, memory: Memory, cost_cutoff: float) -> None:
    size, objective, root = model.size, model.objective, memory.nodes[0]
    clear(objective, len(objective))
    size.cost_base = 0.0
    for t in range(row.terms):
        add_multiple(objective, 1 / size.cost_unit, memory.forms[t], size.lp_variables)
        size.cost_base += memory.sums[t].constant - memory.sums[t].error
    size.cost_base -= 4 * LAST_BIT * size.cost_unit * (1 + magnitude(objective, size.lp_variables))
    size.cost_line = add_line(model, root, objective, 0.0, 1.0)
    root[len(model.coordinates) + size.cost_line].high = (
        cost_cutoff - size.cost_base
    ) / size.cost_unit


@lean_kernel
def _add_constraints(row: Row, model: Model, memory: Memory, have_networks: bool) -> None:
    size, root, margin = model.size, memory.nodes[0], NONE
    if have_networks and size.by_margin:
        margin = add_lp_variable(model, 0.0, 1.0)
        model.objective[margin] = -1.0
    for t in range(len(row.constraints)):
        constraint, total, form = (
            row.constraints[t],
            memory.sums[row.terms + t],
            memory.forms[row.terms + t],
        )
        if constraint.has_network != have_networks:
            constraint.line = constraint.line if have_networks else NONE
            continue
        scale = magnitude(form, size.lp_variables)
        constraint.noise = total.error + 4 * LAST_BIT * (scale + abs(total.constant))
        constraint.tolerance = 2 * constraint.noise + 10 * TOLERANCE * scale
        scale = scale if scale > 0 else max(abs(total.constant), 1.0)
        if margin != NONE:
            form[margin] = -scale
        need = (
            constraint.reject_below
            + (constraint.tolerance if constraint.is_inset else -constraint.noise)
            - total.constant
        )
        constraint.line = add_line(model, root, form, 0.0, scale)
        model.lines[constraint.line].need = min(max(need / scale, -FAR), 3.0)
        if t >= row.first_limit:
            root[len(model.coordinates) + constraint.line].low = model.lines[constraint.line].need
