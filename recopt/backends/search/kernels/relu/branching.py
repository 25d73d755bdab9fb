"""From a relaxation's optimum to a point, and to a division of the node that cuts it off.

A division is a range of the node, the end of its lower part, the start of its upper part, and
whether to try the upper part first.
"""

import math

from recopt.backends.search.kernels.relu.hulls import facet_at
from recopt.backends.search.kernels.relu.layout import (
    ANY,
    CONSTRAINTS,
    DUALS,
    FACTORS,
    OWNERS,
    TOLERANCE,
    VALUES,
    Model,
    Row,
)
from recopt.backends.search.kernels.relu.segments import (
    allowed_from,
    boundary_beside,
    curve_at,
    locate,
    nearest_allowed,
)
from recopt.backends.search.kernels.relu.simplex import clear
from recopt.backends.search.kernels.trees.layout import NO, NONE, Array, Record
from recopt.compiling import lean_kernel

Division = tuple[int, float, float, bool]

# A unit's score also looks past the basis in hand: at its weights, and at its whole triangle.
_BY_INFLUENCE, _BY_HEIGHT, _IF_CAPPED = 0.01, 0.5, 0.3
_LEAST_PRESSURE = 1e-6


@lean_kernel
def round_off(
    row: Row, model: Model, node: Array, values: Array, point: Array, is_outward: bool
) -> None:
    """The nearest allowed point; or, if it `is_outward`, the next one away from the old row."""
    for a in range(len(point)):
        variable, place = row.variables[a], point[a]
        place.segment, place.value = variable.nearest, row.segments[variable.nearest].anchor
        most = 1e-6 if is_outward else 0.5
        for k in range(variable.first_coordinate, variable.stop_coordinate):
            own = model.coordinates[k]
            if not variable.is_flat:
                place.value = _rounded(row, own, node[k], values[k], is_outward)
                place.segment = locate(row.segments, own.first, own.stop, place.value)
            elif values[k] > most:
                most, place.segment = values[k], own.chooses
                place.value = row.segments[own.chooses].anchor


@lean_kernel
def _rounded(row: Row, own: Record, within: Record, x: float, is_outward: bool) -> float:
    value = own.origin + own.scale * x * (abs(x) > TOLERANCE)
    value = min(max(value, within.low), within.high)
    if is_outward:
        value = allowed_from(row.segments, own.first, own.stop, value, 1.0 if x > 0 else -1.0)
    else:
        value = nearest_allowed(row.segments, own.first, own.stop, value)
    return min(max(value, within.low), within.high)


@lean_kernel
def divide(row: Row, model: Model, node: Array, basis: Array) -> Division:
    """An alternative that fails; else the unit or bend whose relaxation activities most by being
    wrong; else a value that is not allowed. The range is NONE if the relaxation is right.

    The point that was judged last must be the optimum, rounded off.
    """
    size, values, pressure = model.size, basis[VALUES], basis[FACTORS]
    for c in range(len(row.clauses)):
        clause, at = row.clauses[c], len(model.coordinates) + len(model.lines) + c
        is_open = clause.kind == ANY and node[at].low < node[at].high
        if is_open and clause.is_required and clause.shortfall > 0:
            return at, node[at].low, node[at].low + 1, NO
    clear(pressure, size.lp_variables)
    for j in range(size.lp_variables):
        owner = int(basis[OWNERS, j])
        if owner != NONE:
            pressure[owner] += basis[DUALS, j] * abs(basis[CONSTRAINTS + j, owner])
    unit_score, at_unit = _at_unit(model, node, values, pressure)
    bend_score, at_bend = _at_bend(row, model, node, values, pressure)
    if unit_score > 0 or bend_score > 0:
        return at_unit if unit_score > bend_score else at_bend
    return _at_fraction(row, model, node, values)


@lean_kernel
def _at_unit(model: Model, node: Array, values: Array, pressure: Array) -> tuple[float, Division]:
    """`pressure` is, by LP variable, what the objective pays for the constraints that relax it."""
    most, division = 0.0, (NONE, 0.0, 0.0, NO)
    for k in range(model.size.lines):
        at = len(model.coordinates) + k
        line, own, z = model.lines[k], node[at], model.levels[k]
        if line.output != NONE and own.low < 0 < own.high:
            excess = values[line.output] - max(z, 0.0)
            height = own.high * own.low / (own.low - own.high)
            score = pressure[line.output] + _BY_INFLUENCE * line.influence + _LEAST_PRESSURE
            score *= (excess + _BY_HEIGHT * height) * (_IF_CAPPED if line.is_capped else 1.0)
            if excess > TOLERANCE and score > most:
                most, division = score, (at, 0.0, 0.0, z > 0)
    return most, division


@lean_kernel
def _at_bend(
    row: Row, model: Model, node: Array, values: Array, pressure: Array
) -> tuple[float, Division]:
    most, division = 0.0, (NONE, 0.0, 0.0, NO)
    for envelope in model.envelopes[: model.size.envelopes]:
        k, own = envelope.coordinate, model.coordinates[envelope.coordinate]
        value = _rounded(row, own, node[k], values[k], NO)
        excess = _height(row, envelope, own, value) - envelope.sign * values[envelope.lp_variable]
        score = (pressure[envelope.lp_variable] + _LEAST_PRESSURE) * excess
        if excess > 10 * TOLERANCE and score > most and envelope.lean == 0:
            below, above = _deepest_bend(row, model, envelope, values[k], value)
            if node[k].low <= below < above <= node[k].high:
                most, division = score, (k, below, above, value >= above)
    return most, division


@lean_kernel
def _at_fraction(row: Row, model: Model, node: Array, values: Array) -> Division:
    """The coordinate that is farthest from an allowed value, which favours coarse grids."""
    most, division = TOLERANCE, (NONE, 0.0, 0.0, NO)
    for k in range(model.size.coordinates):
        own = model.coordinates[k]
        value = _rounded(row, own, node[k], values[k], NO)
        off = values[k] - (value - own.origin) / own.scale
        if abs(off) > most:
            way = 1.0 if off > 0 else -1.0
            below, above = boundary_beside(row.segments, own.first, own.stop, value, way)
            if node[k].low <= below and above <= node[k].high:
                most, division = abs(off), (k, below, above, off < 0)
    return division


@lean_kernel
def _height(row: Row, envelope: Record, own: Record, value: float) -> float:
    segment = row.segments[locate(row.segments, own.first, own.stop, value)]
    height = curve_at(row.entries, row.curves[envelope.curve], segment, value)
    return envelope.sign * height / envelope.scale


@lean_kernel
def _deepest_bend(
    row: Row, model: Model, envelope: Record, x: float, value: float
) -> tuple[float, float]:
    """The gap between two segments at which the curve is farthest from the facet under `x`."""
    own, facet = model.coordinates[envelope.coordinate], facet_at(row.segments, model, envelope, x)
    deepest, found = 0.0, (math.inf, math.inf)
    for s in range(own.first, own.stop - 1):
        below, above = row.segments[s].high, row.segments[s + 1].low
        start, end = (below - own.origin) / own.scale, (above - own.origin) / own.scale
        is_near = (facet.start <= start and end <= facet.end) or below <= value <= above
        if is_near and envelope.low <= below and above <= envelope.high:
            before = _height(row, envelope, own, below) - facet.height - facet.slope * start
            after = _height(row, envelope, own, above) - facet.height - facet.slope * end
            depth = max(abs(before), abs(after)) + abs(after - before)
            if depth > deepest:
                deepest, found = depth, (below, above)
    return found


@lean_kernel
def divide_anywhere(row: Row, model: Model, node: Array, values: Array) -> Division:
    """Beside the optimum, on the first coordinate that has another step or segment."""
    for k in range(model.size.coordinates):
        own = model.coordinates[k]
        value = _rounded(row, own, node[k], values[k], NO)
        for way in (1.0, -1.0):
            below, above = boundary_beside(row.segments, own.first, own.stop, value, way)
            if node[k].low <= below and above <= node[k].high:
                return k, below, above, way < 0
    return NONE, 0.0, 0.0, NO
