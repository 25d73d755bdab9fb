"""With one piece chosen for each variable, the cheapest positions are a small linear program.

The program is an array ``[[A, -b], [c, 0]]``, as `simplex.minimise` takes it. Its first columns say
how far each free variable goes past its near end. Then comes one column for each cost term, which
says how far that term rises if it is a maximum. Its lines are the binding sums of terms, and then,
for each maximum, "the rise covers this variable's charge".
"""

import math

import numpy as np

from recopt.backends.search.kernels.common import NONE, REJECTED, YES, Array, Record
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.derived import follow
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import MAX, ROOT, Goals, Moves, SearchState
from recopt.backends.search.kernels.trees.local_search import keep_as_best
from recopt.backends.search.kernels.trees.pricing import (
    accumulate,
    cost_of,
    cutoff_below,
    is_within,
)
from recopt.backends.search.kernels.trees.simplex import minimise
from recopt.backends.search.kernels.trees.terms import term_activity
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import NARROWEST_INTERVAL, WHOLE_POSITION_TOLERANCE


@kernel
def cheapest_positions(joint: Joint, goals: Goals, moves: Moves, point: Array) -> float:
    """Move the variables to the cheapest positions at which the binding sums of terms hold.

    Returns a lower bound on the cost of such positions, or inf if there are none. It is a
    relaxation: whole variables may be fractional, and a square root is replaced by its chord.
    """
    column = np.empty(len(point), np.int64)
    free, lines = _number_columns(joint, goals.constraints, point, column)
    cost = cost_of(moves, joint, point)
    if free == 0:
        return cost
    for k in range(len(moves.kinds)):
        if moves.kinds[k] == MAX:
            lines += free
    width = free + len(moves.kinds)
    program = np.empty((lines + 1, width + 1), np.float64)
    for i in range(lines + 1):
        for j in range(width + 1):
            program[i, j] = 0.0
    upper, solution = zeros(width), zeros(width)
    for f in range(len(point)):
        if column[f] != NONE:
            upper[column[f]] = joint.pieces[point[f]].far - joint.pieces[point[f]].near
    line = _write_constraints(joint, goals, point, column, program)
    for k in range(len(moves.kinds)):
        line = _write_cost(joint, moves, point, column, k, free + k, line, program, upper)
    cost += minimise(program, upper, solution)
    if cost < math.inf:
        for f in range(len(point)):
            if column[f] != NONE:
                joint.variables[f].position += solution[column[f]]
    return cost


@lean_kernel
def _number_columns(
    joint: Joint, constraints: Array, point: Array, column: Array
) -> tuple[int, int]:
    """Put every variable at its near end, and give a `column` to each free one; NONE to the others.

    A variable is free if its piece is wide and one of the program's constraints reads it. Returns
    the numbers of free variables and of those constraints.
    """
    free, lines = 0, 0
    for f in range(len(point)):
        joint.variables[f].position = joint.pieces[point[f]].near
        column[f] = NONE
    for t in range(len(constraints)):
        if not _is_in_program(constraints[t]):
            continue
        lines += 1
        for k in range(constraints[t].first_term, constraints[t].stop_term):
            f = joint.terms[k].variable
            if column[f] == NONE and joint.pieces[point[f]].near < joint.pieces[point[f]].far:
                column[f] = free
                free += 1
    return free, lines


@lean_kernel
def _is_in_program(constraint: Record) -> bool:
    has_terms = constraint.first_term < constraint.stop_term
    return constraint.is_binding and has_terms and constraint.curve_sum == NONE


@lean_kernel
def _write_constraints(
    joint: Joint, goals: Goals, point: Array, column: Array, program: Array
) -> int:
    """Write the program's first lines, and return their number."""
    line = 0
    for t in range(len(goals.constraints)):
        constraint = goals.constraints[t]
        if not _is_in_program(constraint):
            continue
        activity, noise = term_activity(joint, constraint, point)
        # Only part of the noise is granted, so that `is_accepted`, which grants all, agrees.
        program[line, -1] = activity + noise / 4 - goals.rhs[t].reject_below
        for k in range(constraint.first_term, constraint.stop_term):
            term = joint.terms[k]
            f = term.variable
            if column[f] != NONE:
                program[line, column[f]] += joint.entries[term.offset + point[f]].slope
        line += 1
    return line


@lean_kernel
def _write_cost(
    joint: Joint,
    moves: Moves,
    point: Array,
    column: Array,
    k: int,
    rise_column: int,
    line: int,
    program: Array,
    upper: Array,
) -> int:
    """Add cost term k to the objective. A maximum also takes lines, from `line` on.

    Returns the next unused line.
    """
    kind = moves.kinds[k]
    at_near, at_far = 0.0, 0.0  # the term's total with all variables at that end
    for f in range(len(point)):
        rate = joint.rates[point[f], k]
        charge = moves.charges[point[f], k] + rate * joint.variables[f].position
        at_near = accumulate(kind, at_near, charge)
        if column[f] != NONE:
            charge += rate * upper[column[f]]
        at_far = accumulate(kind, at_far, charge)

    if kind != MAX:
        # A square root is concave, so its chord between the two totals lies below it.
        slope = 1 / (math.sqrt(at_near) + math.sqrt(at_far) + 1e-300) if kind == ROOT else 1.0
        for f in range(len(point)):
            if column[f] != NONE:
                program[-1, column[f]] += slope * joint.rates[point[f], k]
    elif at_far > at_near:
        upper[rise_column] = at_far - at_near
        program[-1, rise_column] = 1.0
        for f in range(len(point)):
            if column[f] != NONE:
                charge, rate = moves.charges[point[f], k], joint.rates[point[f], k]
                program[line, rise_column] = 1.0
                program[line, column[f]] = -rate
                program[line, -1] = at_near - charge - rate * joint.variables[f].position
                line += 1
    return line


@lean_kernel
def round_positions(joint: Joint, point: Array) -> tuple[int, float]:
    """Round the positions of whole variables up, which is away from the row's old values.

    Returns the most fractional variable and its position before rounding; NONE if all were whole.
    """
    chosen, position, furthest = NONE, 0.0, WHOLE_POSITION_TOLERANCE
    for f in range(len(point)):
        variable = joint.variables[f]
        if not variable.is_whole:
            continue
        fraction = variable.position % 1
        distance = min(fraction, 1 - fraction)
        if distance > furthest:
            chosen, position, furthest = f, variable.position, distance
        if fraction > WHOLE_POSITION_TOLERANCE:
            variable.position += 1 - fraction
        else:
            variable.position -= fraction
    return chosen, position


@kernel
def solve_leaf(
    state: SearchState, joint: Joint, pieces: Array, cost_cutoff: float, gap: float
) -> tuple[int, float]:
    """Solve a node that has only these `pieces`, and keep its point if that is the best so far.

    Returns a variable and a position to branch on, or NONE if the node is finished. If it can
    neither finish nor branch, it gives the node up, and its bound goes into `result.unproved`.
    """
    goals, result = state.goals, state.result
    point = copy_of(pieces)
    bound = cheapest_positions(joint, goals, state.moves, point)
    if bound > cost_cutoff:
        return NONE, 0.0
    f, position = round_positions(joint, point)
    is_accepted(state, joint, point)
    if _fails_at_all_positions(joint, goals.constraints, point):
        return NONE, 0.0
    for other in range(len(point)):
        joint.variables[other].kept_position = joint.variables[other].position
    if (
        follow(joint, goals, state.moves.origin, state.box, point, YES)
        and is_accepted(state, joint, point)
        and is_within(state.moves, joint, point, cost_cutoff)
    ):
        keep_as_best(state, joint, point)
    if bound >= cutoff_below(result.cost, gap):
        return NONE, 0.0
    if f == NONE:
        f, position, has_reals = _variable_to_bisect(joint, goals.constraints, state.moves, pieces)
        if f == NONE and has_reals:
            result.unproved = min(result.unproved, bound)
    return f, position


@lean_kernel
def _fails_at_all_positions(joint: Joint, constraints: Array, point: Array) -> bool:
    """Whether the point just evaluated fails a binding constraint that reads no wide piece."""
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.is_binding and constraint.verdict == REJECTED:
            is_fixed = True
            for k in range(constraint.first_term, constraint.stop_term):
                piece = joint.pieces[point[joint.terms[k].variable]]
                is_fixed &= piece.near == piece.far
            if is_fixed:
                return True
    return False


@lean_kernel
def _variable_to_bisect(
    joint: Joint, constraints: Array, moves: Moves, point: Array
) -> tuple[int, float, bool]:
    """Where to branch if the program's solution was whole, and yet did not finish the node.

    Then a product or a square root was relaxed too much, or rounding decided. The choice is the
    first free whole variable, or else the widest real one that is not linear or has a huge range.
    Returns the variable or NONE, a position, and whether a free real variable was met.
    """
    chosen, position, widest = NONE, 0.0, NARROWEST_INTERVAL
    has_reals = False
    for t in range(len(constraints)):
        if not constraints[t].is_binding:
            continue
        for k in range(constraints[t].first_term, constraints[t].stop_term):
            f = joint.terms[k].variable
            variable, piece = joint.variables[f], joint.pieces[point[f]]
            if variable.is_derived or piece.near == piece.far:
                continue
            if variable.is_whole:
                return f, min(variable.kept_position + 0.5, piece.far - 0.5), has_reals
            has_reals = True
            is_nonlinear = variable.is_factor
            for term in range(len(moves.kinds)):
                if moves.kinds[term] == ROOT and joint.rates[point[f], term] > 0:
                    is_nonlinear = True
            near_size = abs(piece.value) + piece.near + 1
            width = (piece.far - piece.near) / (abs(piece.value) + piece.far)
            if width > widest and (is_nonlinear or piece.far > 1e12 * near_size):
                # On a huge range, the geometric mean gets to the near end in far fewer steps.
                middle = (piece.near + piece.far) / 2
                geometric_mean = math.sqrt(piece.far * near_size)
                chosen, position, widest = f, min(middle, geometric_mean), width
    return chosen, position, has_reals
