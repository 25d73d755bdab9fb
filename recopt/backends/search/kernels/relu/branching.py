"""From a relaxation's optimum to a point, and to a split of the node that cuts the optimum off.

Throughout, `values` has the optimum's value for each column.
"""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.common import ANY, ANYTHING, NO, NONE, REQUIRED, Array, Record
from recopt.backends.search.kernels.relu.envelopes import facet_at
from recopt.backends.search.kernels.relu.layout import (
    BLAME,
    CONSTRAINTS,
    DUALS,
    FACTORS,
    OWNERS,
    VALUES,
    LinearRelaxation,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.segments import (
    allowed_from,
    boundary_beside,
    curve_at,
    nearest_allowed,
    segment_at,
)
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear
from recopt.compiling import lean_kernel
from recopt.tolerances import LP_FEASIBILITY, LP_LEAST_BRANCHING_WEIGHT

# Besides the current basis, a unit's score counts its weights and the height of its triangle.
_INFLUENCE_WEIGHT = 0.01
_HEIGHT_WEIGHT = 0.5
_FIRST_LAYER_DISCOUNT = 0.3  # such a unit is bounded well already

_MOVE_WEIGHT = 0.4  # of a move's score against a unit's
_TOWARD_MIDDLE = 0.3  # a move is split this share of the way from its amount to its middle
_SHORTEST_MOVE = 0.02  # of those that are split, so that a continuum is not split for ever


class RangeSplit(NamedTuple):
    """One child's range ends at `below`, and the other's starts at `above`."""

    at: int  # which of the node's ranges is split
    below: float
    above: float
    is_upper_first: bool


NO_SPLIT = RangeSplit(NONE, 0.0, 0.0, NO)


@lean_kernel
def round_optimum(
    row: NetworkRow,
    lp: LinearRelaxation,
    node: Array,
    values: Array,
    point: Array,
    is_outward: bool,
) -> None:
    """Write to `point` the allowed point nearest to the optimum.

    If it `is_outward`, each variable is rounded away from its old value instead.
    """
    for i in range(len(point)):
        variable, place = row.variables[i], point[i]
        place.segment = variable.nearest
        place.value = row.segments[variable.nearest].anchor
        largest = 1e-6 if is_outward else 0.5  # what a binary coordinate must exceed to be chosen
        for k in range(variable.first_coordinate, variable.stop_coordinate):
            coordinate = lp.coordinates[k]
            if not variable.is_flat:
                place.value = _rounded(row, coordinate, node[k], values[k], is_outward)
                place.segment = segment_at(
                    row.segments, coordinate.first, coordinate.stop, place.value
                )
            elif values[k] > largest:
                largest = values[k]
                place.segment = coordinate.chooses
                place.value = row.segments[coordinate.chooses].anchor


@lean_kernel
def _rounded(
    row: NetworkRow, coordinate: Record, limits: Record, x: float, is_outward: bool
) -> float:
    """The allowed value within `limits` that the coordinate `x` rounds to."""
    is_noise = abs(x) <= LP_FEASIBILITY
    value = coordinate.origin if is_noise else coordinate.origin + coordinate.scale * x
    value = min(max(value, limits.low), limits.high)
    if is_outward:
        direction = 1.0 if x > 0 else -1.0
        value = allowed_from(row.segments, coordinate.first, coordinate.stop, value, direction)
    else:
        value = nearest_allowed(row.segments, coordinate.first, coordinate.stop, value)
    return min(max(value, limits.low), limits.high)


@lean_kernel
def choose_split(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, node: Array
) -> RangeSplit:
    """What to branch on; NO_SPLIT if the relaxation is exact at its optimum.

    First comes a required disjunction that fails; then the unit, the move or the bent curve whose
    relaxation helps the objective most; then a value that is not allowed. The point that was
    evaluated last must be the rounded optimum.
    """
    for c in range(len(row.clauses)):
        clause = row.clauses[c]
        at = len(lp.coordinates) + len(lp.lines) + c
        is_undecided = clause.kind == ANY and node[at].low < node[at].high
        if is_undecided and clause.status == REQUIRED and clause.shortfall > 0:
            return RangeSplit(
                at, node[at].low, node[at].low + 1, NO
            )  # its first child, or the rest

    # By column, the duals of the constraints that relax it: how much its error may be worth.
    n, basis = lp.state.column_count, scratch.bases[0]
    values, dual_weights = basis[VALUES], basis[FACTORS]
    clear(dual_weights, n)
    for j in range(n):
        owner = int(basis[OWNERS, j])
        if owner != NONE:
            dual_weights[owner] += basis[DUALS, j] * abs(basis[CONSTRAINTS + j, owner])

    unit_score, unit_split = _best_unit(lp, node, values, dual_weights)
    if unit_score > 0 and not row.is_squared:  # moves know nothing of a parabola's cutoff
        move_score, move_split = _best_move(row, lp, scratch, node, dual_weights)
        if _MOVE_WEIGHT * move_score > unit_score:
            unit_score, unit_split = _MOVE_WEIGHT * move_score, move_split
    bend_score, bend_split = _best_bend(row, lp, node, values, dual_weights)
    if unit_score > 0 or bend_score > 0:
        return unit_split if unit_score > bend_score else bend_split
    return _most_fractional(row, lp, node, values)


@lean_kernel
def _best_unit(
    lp: LinearRelaxation, node: Array, values: Array, dual_weights: Array
) -> tuple[float, RangeSplit]:
    """Of the units whose output is too high, the best score, and that unit's split at 0."""
    best_score, best_split = 0.0, NO_SPLIT
    for k in range(lp.state.line_count):
        at = len(lp.coordinates) + k
        line, limits, unit_input = lp.lines[k], node[at], lp.line_values[k]
        if line.output != NONE and limits.low < 0 < limits.high:
            excess = values[line.output] - max(unit_input, 0.0)
            triangle_height = limits.high * limits.low / (limits.low - limits.high)
            error = excess + _HEIGHT_WEIGHT * triangle_height
            if not line.reads_units:
                error *= _FIRST_LAYER_DISCOUNT
            weight = dual_weights[line.output] + _INFLUENCE_WEIGHT * line.influence
            score = (weight + LP_LEAST_BRANCHING_WEIGHT) * error
            if excess > LP_FEASIBILITY and score > best_score:
                best_score = score
                best_split = RangeSplit(at, 0.0, 0.0, unit_input > 0)
    return best_score, best_split


@lean_kernel
def _best_move(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, node: Array, dual_weights: Array
) -> tuple[float, RangeSplit]:
    """The move that is most to blame for the units' excess: its score, and a split along it."""
    m, scores = lp.state.move_count, scratch.estimates[-1, BLAME]
    clear(scores, m)
    for k in range(lp.state.line_count):
        line, limits = lp.lines[k], node[len(lp.coordinates) + k]
        if line.hull_cut != NONE and limits.low < 0 < limits.high:
            blame = scratch.estimates[line.output, BLAME]
            add_multiple(scores, dual_weights[line.output], blame, m)
    best_score, best_split = 0.0, NO_SPLIT
    for i in range(m):
        move = scratch.moves[i]
        if scores[i] > best_score and move.length > _SHORTEST_MOVE:
            k = move.coordinate
            coordinate = lp.coordinates[k]
            amount = move.amount + _TOWARD_MIDDLE * (move.length / 2 - move.amount)
            x = coordinate.start + move.direction * amount
            below, above = _values_around(row, coordinate, x)
            if node[k].low < above <= node[k].high and node[k].low <= below < node[k].high:
                best_score = scores[i]
                best_split = RangeSplit(k, below, above, scratch.bases[0, VALUES, k] > x)
    return best_score, best_split


@lean_kernel
def _values_around(row: NetworkRow, coordinate: Record, x: float) -> tuple[float, float]:
    """The allowed values on either side of the coordinate `x`. In a continuum they are equal."""
    first, stop = coordinate.first, coordinate.stop
    value = coordinate.origin + coordinate.scale * x
    below = allowed_from(row.segments, first, stop, value, -1.0)
    segment = row.segments[segment_at(row.segments, first, stop, below)]
    if segment.step == 0 and below < segment.high:
        return below, below
    return boundary_beside(row.segments, first, stop, below, 1.0)


@lean_kernel
def _best_bend(
    row: NetworkRow, lp: LinearRelaxation, node: Array, values: Array, dual_weights: Array
) -> tuple[float, RangeSplit]:
    """Of the curves that lie off their envelopes, the best score, and that coordinate's split."""
    best_score, best_split = 0.0, NO_SPLIT
    for e in range(lp.state.envelope_count):
        envelope = lp.envelopes[e]
        k = envelope.coordinate
        coordinate = lp.coordinates[k]
        value = _rounded(row, coordinate, node[k], values[k], NO)
        error = (
            _true_height(row, envelope, coordinate, value) - envelope.sign * values[envelope.column]
        )
        score = (dual_weights[envelope.column] + LP_LEAST_BRANCHING_WEIGHT) * error
        is_parabola = envelope.curvature_root != 0  # convex, so branching gains nothing
        if error > 10 * LP_FEASIBILITY and score > best_score and not is_parabola:
            below, above = _deepest_bend(row, lp, envelope, values[k], value)
            if node[k].low <= below < above <= node[k].high:
                best_score = score
                best_split = RangeSplit(k, below, above, value >= above)
    return best_score, best_split


@lean_kernel
def _true_height(row: NetworkRow, envelope: Record, coordinate: Record, value: float) -> float:
    """The curve at an allowed value, in the sign and the scale of its envelope."""
    segment = row.segments[segment_at(row.segments, coordinate.first, coordinate.stop, value)]
    height = curve_at(row.entries, row.curves[envelope.curve], segment, value)
    return envelope.sign * height / envelope.scale


@lean_kernel
def _deepest_bend(
    row: NetworkRow, lp: LinearRelaxation, envelope: Record, x: float, value: float
) -> tuple[float, float]:
    """The boundary between two segments at which the curve is farthest from the facet at `x`.

    `value` is `x` rounded. Returns the values on either side; inf if there is no such boundary.
    """
    coordinate = lp.coordinates[envelope.coordinate]
    facet = facet_at(row.segments, lp, envelope, x)
    deepest = 0.0
    boundary = (math.inf, math.inf)
    for s in range(coordinate.first, coordinate.stop - 1):
        below, above = row.segments[s].high, row.segments[s + 1].low
        start = (below - coordinate.origin) / coordinate.scale
        end = (above - coordinate.origin) / coordinate.scale
        is_near = (facet.start <= start and end <= facet.end) or below <= value <= above
        if is_near and envelope.low <= below and above <= envelope.high:
            before = (
                _true_height(row, envelope, coordinate, below) - facet.height - facet.slope * start
            )
            after = (
                _true_height(row, envelope, coordinate, above) - facet.height - facet.slope * end
            )
            depth = max(abs(before), abs(after)) + abs(after - before)  # a jump counts twice
            if depth > deepest:
                deepest = depth
                boundary = (below, above)
    return boundary


@lean_kernel
def _most_fractional(
    row: NetworkRow, lp: LinearRelaxation, node: Array, values: Array
) -> RangeSplit:
    """Split the coordinate that is farthest from an allowed value, which favours coarse grids."""
    farthest, best_split = LP_FEASIBILITY, NO_SPLIT
    for k in range(lp.state.coordinate_count):
        coordinate = lp.coordinates[k]
        value = _rounded(row, coordinate, node[k], values[k], NO)
        fraction = values[k] - (value - coordinate.origin) / coordinate.scale
        if abs(fraction) > farthest:
            direction = 1.0 if fraction > 0 else -1.0
            below, above = boundary_beside(
                row.segments, coordinate.first, coordinate.stop, value, direction
            )
            if node[k].low <= below and above <= node[k].high:
                farthest = abs(fraction)
                best_split = RangeSplit(k, below, above, fraction < 0)
    return best_split


@lean_kernel
def split_beside(
    row: NetworkRow, lp: LinearRelaxation, node: Array, values: Array, no_good: int
) -> RangeSplit:
    """Split beside the optimum, on the first coordinate that has another step or segment.

    Unless `no_good` is NONE, only the variables that it names are split.
    """
    for i in range(len(row.variables)):
        if no_good != NONE and (i >= row.no_goods.shape[1] or row.no_goods[no_good, i] == ANYTHING):
            continue
        for k in range(row.variables[i].first_coordinate, row.variables[i].stop_coordinate):
            coordinate = lp.coordinates[k]
            value = _rounded(row, coordinate, node[k], values[k], NO)
            for direction in (1.0, -1.0):
                below, above = boundary_beside(
                    row.segments, coordinate.first, coordinate.stop, value, direction
                )
                if node[k].low <= below and above <= node[k].high:
                    return RangeSplit(k, below, above, direction < 0)
    return NO_SPLIT
