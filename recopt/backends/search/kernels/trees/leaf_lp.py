"""With one piece chosen on each variable, the cheapest positions are a small linear program."""

import math

import numpy as np

from recopt.backends.search.kernels.common import NONE, REJECTED, YES, Array, Record
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.derived import follow
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import MAX, ROOT, Goals, Moves, SearchState
from recopt.backends.search.kernels.trees.local_search import keep_as_best
from recopt.backends.search.kernels.trees.pricing import accumulate, below, cost_of, is_within
from recopt.backends.search.kernels.trees.simplex import minimise
from recopt.backends.search.kernels.trees.terms import term_activity
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import kernel, lean_kernel

_WHOLE = 1e-6  # a position this near a whole number is one
_NARROWEST = 1e-10  # of a value: no real interval is halved further


@kernel
def cheapest_positions(joint: Joint, goals: Goals, moves: Moves, point: Array) -> float:
    """Put the variables where the binding terms hold at the least cost, and return a bound on that.

    The variables are how far past its near end each variable goes, then how far each cost term
    that is a maximum rises. A root is replaced by its chord. Whole variables are relaxed.
    """
    column, kinds = np.empty(len(point), np.int64), len(moves.kinds)
    count, lines = _number_variables(joint, goals.constraints, point, column)
    cost = cost_of(moves, joint, point)
    if count == 0:
        return cost
    for k in range(kinds):
        lines += count * (moves.kinds[k] == MAX)
    width = count + kinds
    program = np.empty((lines + 1, width + 1), np.float64)
    upper, x = zeros(width), zeros(width)
    for i in range(lines + 1):
        for j in range(width + 1):
            program[i, j] = 0.0
    for f in range(len(point)):
        if column[f] != NONE:
            upper[column[f]] = joint.pieces[point[f]].far - joint.pieces[point[f]].near
    line = _write_constraints(joint, goals, point, column, program)
    for k in range(kinds):
        line = _write_cost(joint, moves, point, column, k, count + k, line, program, upper)
    cost += minimise(program, upper, x)
    for f in range(len(point)):
        if column[f] != NONE and cost < math.inf:
            joint.variables[f].position += x[column[f]]
    return cost


@lean_kernel
def _number_variables(
    joint: Joint, constraints: Array, point: Array, column: Array
) -> tuple[int, int]:
    """Put every variable at its near end. Returns the numbers of free variables and of binding
    terms."""
    count, lines = 0, 0
    for f in range(len(point)):
        joint.variables[f].position, column[f] = joint.pieces[point[f]].near, NONE
    for t in range(len(constraints)):
        lines += _is_a_row(constraints[t])
        for k in range(
            constraints[t].first_term, constraints[t].stop_term if _is_a_row(constraints[t]) else 0
        ):
            f = joint.terms[k].variable
            if column[f] == NONE and joint.pieces[point[f]].near < joint.pieces[point[f]].far:
                column[f], count = count, count + 1
    return count, lines


@lean_kernel
def _is_a_row(constraint: Record) -> bool:
    return (
        constraint.is_binding
        and constraint.first_term < constraint.stop_term
        and constraint.curve_sum == NONE
    )


@lean_kernel
def _write_constraints(
    joint: Joint, goals: Goals, point: Array, column: Array, program: Array
) -> int:
    line = 0
    for t in range(len(goals.constraints)):
        constraint = goals.constraints[t]
        if _is_a_row(constraint):
            activity, noise = term_activity(joint, constraint, point)
            program[line, -1] = activity + noise / 4 - goals.rhs[t].reject_below
            for k in range(constraint.first_term, constraint.stop_term):
                f = joint.terms[k].variable
                if column[f] != NONE:
                    program[line, column[f]] += joint.entries[
                        joint.terms[k].offset + point[f]
                    ].slope
            line += 1
    return line


@lean_kernel
def _write_cost(
    joint: Joint,
    moves: Moves,
    point: Array,
    column: Array,
    k: int,
    rise: int,
    line: int,
    program: Array,
    upper: Array,
) -> int:
    """Add cost term k. If it is a maximum, the variable `rise` lies above each variable's
    charge."""
    kind, at_near, at_far = moves.kinds[k], 0.0, 0.0
    for f in range(len(point)):
        rate = joint.rates[point[f], k]
        charge = moves.charges[point[f], k] + rate * joint.variables[f].position
        at_near = accumulate(kind, at_near, charge)
        at_far = accumulate(kind, at_far, charge + rate * upper[column[f]] * (column[f] != NONE))
    if kind == MAX and at_far > at_near:
        upper[rise], program[-1, rise] = at_far - at_near, 1.0
    chord = 1 / (math.sqrt(at_near) + math.sqrt(at_far) + 1e-300) if kind == ROOT else 1.0
    for f in range(len(point)):
        rate = joint.rates[point[f], k]
        if column[f] != NONE and kind != MAX:
            program[-1, column[f]] += chord * rate
        elif column[f] != NONE and at_far > at_near:
            program[line, rise], program[line, column[f]] = 1.0, -rate
            program[line, -1] = (
                at_near - moves.charges[point[f], k] - rate * joint.variables[f].position
            )
            line += 1
    return line


@lean_kernel
def round_positions(joint: Joint, point: Array) -> tuple[int, float]:
    """Round whole variables outward. Returns the one that was furthest off, and where it was."""
    chosen, at, most = NONE, 0.0, _WHOLE
    for f in range(len(point)):
        variable = joint.variables[f]
        fraction = variable.position % 1 if variable.is_whole else 0.0
        if min(fraction, 1 - fraction) > most:
            chosen, at, most = f, variable.position, min(fraction, 1 - fraction)
        variable.position += (fraction > _WHOLE) - fraction
    return chosen, at


@kernel
def solve_leaf(
    walker: SearchState, joint: Joint, chosen: Array, cost_cutoff: float, gap: float
) -> tuple[int, float]:
    """Finish a node that has only the pieces `chosen`, or name a variable and where to part it."""
    goals, result, point = walker.goals, walker.result, copy_of(chosen)
    bound = cheapest_positions(joint, goals, walker.moves, point)
    if bound > cost_cutoff:
        return NONE, 0.0
    f, at = round_positions(joint, point)
    is_accepted(walker, joint, point)
    if _fails_for_good(joint, goals.constraints, point):
        return NONE, 0.0
    for g in range(len(point)):
        joint.variables[g].kept_position = joint.variables[g].position
    is_allowed = follow(joint, goals, walker.moves.origin, walker.box, point, YES)
    if is_allowed and is_accepted(walker, joint, point):  # noqa: SIM102
        if is_within(walker.moves, joint, point, cost_cutoff):
            keep_as_best(walker, joint, point)
    if bound >= below(result.cost, gap):
        return NONE, 0.0
    if f == NONE:
        f, at, has_reals = _loose_variable(joint, goals.constraints, walker.moves, chosen)
        if f == NONE and has_reals:
            result.unproved = min(result.unproved, bound)
    return f, at


@lean_kernel
def _fails_for_good(joint: Joint, constraints: Array, point: Array) -> bool:
    """Whether the point just judged fails a binding constraint that no position here can change."""
    for t in range(len(constraints)):
        is_settled = constraints[t].is_binding and constraints[t].verdict == REJECTED
        for k in range(constraints[t].first_term, constraints[t].stop_term):
            piece = joint.pieces[point[joint.terms[k].variable]]
            is_settled &= piece.near == piece.far
        if is_settled:
            return True
    return False


@lean_kernel
def _loose_variable(
    joint: Joint, constraints: Array, moves: Moves, point: Array
) -> tuple[int, float, bool]:
    """The program's solution was whole, and yet no good: a product or a root was too loose in it,
    or rounding decided. Also says whether any real variable is free."""
    chosen, at, widest, has_reals = NONE, 0.0, _NARROWEST, False
    for t in range(len(constraints)):
        for k in range(
            constraints[t].first_term, constraints[t].stop_term if constraints[t].is_binding else 0
        ):
            f = joint.terms[k].variable
            variable, piece = joint.variables[f], joint.pieces[point[f]]
            if variable.is_derived or piece.near == piece.far:
                continue
            if variable.is_whole:
                return f, min(variable.kept_position + 0.5, piece.far - 0.5), has_reals
            is_bent, has_reals = variable.is_factor, True
            for term in range(len(moves.kinds)):
                is_bent |= moves.kinds[term] == ROOT and joint.rates[point[f], term] > 0
            width = (piece.far - piece.near) / (abs(piece.value) + piece.far)
            if width > widest and (
                is_bent or piece.far > 1e12 * (abs(piece.value) + piece.near + 1)
            ):
                middle = (piece.near + piece.far) / 2
                geometric = math.sqrt(piece.far * (abs(piece.value) + piece.near + 1))
                chosen, at, widest = f, min(middle, geometric), width
    return chosen, at, has_reals
