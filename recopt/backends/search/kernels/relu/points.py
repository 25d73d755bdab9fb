"""One point: its cost, how far it is from being accepted, and keeping it if it is the best."""

import math

import numpy as np

from recopt.backends.search.kernels.relu.layout import ALL, FAR, LEAF, Best, Row
from recopt.backends.search.kernels.relu.segments import curve_at
from recopt.backends.search.kernels.relu.simplex import add_multiple, set_multiple
from recopt.backends.search.kernels.trees.layout import ANYTHING, DOUBTFUL, NONE, SURE, Array
from recopt.compiling import lean_kernel

_A_HAIR = 1e-200


@lean_kernel
def judge(row: Row, point: Array, is_lenient: bool) -> tuple[float, float]:
    """The point's cost, and its shortfall, which is 0 just if it is accepted.

    A linear program's point is judged leniently: it may be off by that program's tolerance.
    """
    totals, cost = row.totals, 0.0
    _add_up(row, point)
    for k in range(row.terms):
        cost += totals[k]
    is_real = is_lenient and moves_a_real(row, point)
    for c in range(len(row.clauses) - 1, -1, -1):
        clause = row.clauses[c]
        if clause.kind == LEAF:
            constraint = row.constraints[clause.constraint]
            leeway = constraint.tolerance if is_real else constraint.noise
            need = constraint.reject_below - leeway * (is_lenient and not constraint.is_inset)
            short = max(need - totals[row.terms + clause.constraint], 0.0) * constraint.scale
            if short == 0 and _was_refused(row, point, clause.constraint):
                short = _A_HAIR
        else:
            short = 0.0 if clause.kind == ALL else FAR
            for child in range(clause.first, clause.stop):
                own = row.clauses[child].shortfall
                short = short + own if clause.kind == ALL else min(short, own)
        clause.shortfall = short
    for t in range(row.first_limit, len(row.constraints)):
        if totals[row.terms + t] < row.constraints[t].reject_below:
            return cost, math.inf
    return cost, row.clauses[0].shortfall


@lean_kernel
def _add_up(row: Row, point: Array) -> None:
    totals = row.totals
    set_multiple(totals, 1.0, row.rest, len(totals))
    for curve in row.curves:
        place = point[curve.variable]
        part = curve_at(row.entries, curve, row.segments[place.segment], place.value)
        so_far = totals[curve.total]
        totals[curve.total] = max(so_far, part) if curve.is_max else so_far + part
    for layer in row.layers:
        outputs = totals[layer.first_output :]
        for i in range(layer.inputs):
            value = totals[layer.first_input + i]
            if value > 0 or (value < 0 and not layer.reads_units):
                weights = row.weights[layer.offset + i * layer.outputs :]
                add_multiple(outputs, value, weights, layer.outputs)


@lean_kernel
def moves_a_real(row: Row, point: Array) -> bool:
    for a in range(len(point)):
        if not row.variables[a].is_whole and row.segments[point[a].segment].pace != 0:
            return True
    return False


@lean_kernel
def _was_refused(row: Row, point: Array, constraint: int) -> bool:
    for k in range(len(row.refused_by)):
        is_same = row.refused_by[k] == constraint
        for a in range(row.refused.shape[1]):
            piece = row.refused[k, a]
            is_same &= piece == ANYTHING or piece == row.segments[point[a].segment].piece
        if is_same:
            return True
    return False


@lean_kernel
def worth_having(best: Best) -> float:
    """The most that a better point may cost. Nothing is better than a free one."""
    cost = best.result.cost
    return (
        min(best.cost_cutoff, cost * (1 - best.gap), cost - 0.99 * best.step) if cost > 0 else -1.0
    )


@lean_kernel
def keep(row: Row, point: Array, cost: float, best: Best) -> None:
    """Make the accepted point that was judged last the best."""
    best.result.cost = cost
    for a in range(len(best.pieces)):
        segment = row.segments[point[a].segment]
        position = abs((point[a].value - segment.anchor) * segment.pace)
        best.pieces[a] = segment.piece
        best.positions[a] = np.rint(position) if row.variables[a].is_whole else position
    for t in range(len(best.verdicts)):
        best.verdicts[t] = NONE
    for clause in row.clauses:
        if clause.kind == LEAF and clause.shortfall == 0 and clause.constraint < len(best.verdicts):
            constraint = row.constraints[clause.constraint]
            spare = row.totals[row.terms + clause.constraint] - constraint.accept_from
            is_sure = spare >= constraint.noise * constraint.has_network
            best.verdicts[clause.constraint] = SURE if is_sure else DOUBTFUL
