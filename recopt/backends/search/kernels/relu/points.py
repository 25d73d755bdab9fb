"""One point: its cost, how far it is from being accepted, and making it the incumbent."""

import math

import numpy as np

from recopt.backends.search.kernels.common import (
    ALL,
    DOUBTFUL,
    LEAF,
    NONE,
    REQUIRED,
    SURE,
    Array,
    find_no_good,
)
from recopt.backends.search.kernels.relu.layout import FAR, NetworkIncumbent, NetworkRow
from recopt.backends.search.kernels.relu.segments import curve_at
from recopt.backends.search.kernels.relu.vectors import add_multiple, set_multiple
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import NO_GOOD_VIOLATION


@lean_kernel
def evaluate(row: NetworkRow, point: Array, is_lenient: bool) -> tuple[float, float]:
    """The point's cost, and its shortfall, which is 0 exactly if it is accepted.

    If it `is_lenient`, the point comes from a linear program, and may be off by that program's
    tolerance. Writes to ``row.totals`` and to the clauses' shortfalls.
    """
    _add_up_totals(row, point)
    cost = 0.0
    for t in range(row.term_count):
        cost += row.totals[t]
    is_inexact = is_lenient and moves_a_real(row, point)
    for c in range(len(row.clauses) - 1, -1, -1):  # children before their parents
        clause = row.clauses[c]
        if clause.kind == LEAF:
            shortfall = _shortfall(row, point, clause.constraint, is_lenient, is_inexact)
        elif clause.kind == ALL:
            shortfall = 0.0
            for child in range(clause.first, clause.stop):
                shortfall += row.clauses[child].shortfall
        else:
            shortfall = FAR
            for child in range(clause.first, clause.stop):
                shortfall = min(shortfall, row.clauses[child].shortfall)
        clause.shortfall = shortfall
    for t in range(row.first_limit, len(row.constraints)):
        if row.totals[row.term_count + t] < row.constraints[t].reject_below:
            return cost, math.inf
    return cost, row.clauses[0].shortfall


@inner_kernel
def _shortfall(row: NetworkRow, point: Array, t: int, is_lenient: bool, is_inexact: bool) -> float:
    """How far constraint t is from holding, given the point's totals."""
    constraint = row.constraints[t]
    rhs = constraint.reject_below
    if is_lenient and not constraint.is_tightened:
        rhs -= constraint.tolerance if is_inexact else constraint.noise
    shortfall = max(rhs - row.totals[row.term_count + t], 0.0) * constraint.scale
    if shortfall == 0 and len(row.no_good_owners) > 0 and _no_good_at(row, point, t) != NONE:
        return NO_GOOD_VIOLATION
    return shortfall


@lean_kernel
def _no_good_at(row: NetworkRow, point: Array, t: int) -> int:
    """The no-good by which constraint t fails at the point, or NONE."""
    for place in point:
        place.piece = row.segments[place.segment].piece
    pieces = point["piece"]
    no_leaves = pieces[:0]
    return find_no_good(row.no_good_owners, row.no_goods, t, no_leaves, pieces)


@lean_kernel
def refusing_no_good(row: NetworkRow, point: Array) -> int:
    """A no-good by which the point fails a constraint that the current node requires, or NONE."""
    for clause in row.clauses:
        if clause.kind == LEAF and clause.status == REQUIRED:
            no_good = _no_good_at(row, point, clause.constraint)
            if no_good != NONE:
                return no_good
    return NONE


@lean_kernel
def _add_up_totals(row: NetworkRow, point: Array) -> None:
    """Write to ``row.totals`` the costs, the activities and the networks' forward pass."""
    totals = row.totals
    set_multiple(totals, 1.0, row.constants, len(totals))
    for curve in row.curves:
        place = point[curve.variable]
        height = curve_at(row.entries, curve, row.segments[place.segment], place.value)
        if curve.is_max:
            totals[curve.total] = max(totals[curve.total], height)
        else:
            totals[curve.total] += height
    for layer in row.layers:
        outputs = totals[layer.first_output :]
        for k in range(layer.input_count):
            value = totals[layer.first_input + k]
            if value > 0 or (value < 0 and not layer.reads_units):  # a negative unit gives 0
                weights = row.weights[layer.offset + k * layer.output_count :]
                add_multiple(outputs, value, weights, layer.output_count)


@lean_kernel
def moves_a_real(row: NetworkRow, point: Array) -> bool:
    """Whether some variable is in a continuum, where a linear program's value is not exact."""
    for i in range(len(point)):
        if not row.variables[i].is_whole and row.segments[point[i].segment].position_scale != 0:
            return True
    return False


@lean_kernel
def cutoff_to_improve(incumbent: NetworkIncumbent) -> float:
    """The most that a better point may cost. It is negative if the incumbent is free."""
    cost = incumbent.result.cost
    if cost > 0:
        by_gap = cost * (1 - incumbent.gap)
        by_step = cost - 0.99 * incumbent.cost_step  # a little less than a step, for rounding
        return min(incumbent.cost_cutoff, by_gap, by_step)
    return -1.0


@lean_kernel
def make_incumbent(row: NetworkRow, point: Array, cost: float, incumbent: NetworkIncumbent) -> None:
    """Write an accepted point to `incumbent`. It must be the one that was evaluated last."""
    incumbent.result.cost = cost
    for i in range(len(incumbent.pieces)):
        segment = row.segments[point[i].segment]
        position = abs((point[i].value - segment.anchor) * segment.position_scale)
        incumbent.pieces[i] = segment.piece
        incumbent.positions[i] = np.rint(position) if row.variables[i].is_whole else position
    verdicts = incumbent.verdicts  # only the decision's own constraints have one
    for t in range(len(verdicts)):
        verdicts[t] = NONE
    for clause in row.clauses:
        t = clause.constraint
        if clause.kind == LEAF and clause.shortfall == 0 and t < len(verdicts):
            constraint = row.constraints[t]
            slack = row.totals[row.term_count + t] - constraint.accept_from
            least_slack = constraint.noise if constraint.has_network else 0.0
            verdicts[t] = SURE if slack >= least_slack else DOUBTFUL
