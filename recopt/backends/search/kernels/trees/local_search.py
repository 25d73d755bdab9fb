"""Local search: good points, quickly, with no proof.

A *move* changes the piece of one variable. A constraint's *violation* is how far its activity is
below its right-hand side, times its scale.

The argument `live` has the trees as far as they matter within the row's box and the best cost.
"""

import math
from typing import Any

from recopt.backends.search.kernels.common import NO, NONE, Array
from recopt.backends.search.kernels.trees.arrays import copy_into
from recopt.backends.search.kernels.trees.box import narrow
from recopt.backends.search.kernels.trees.curve_sums import rate_moves_for_score
from recopt.backends.search.kernels.trees.derived import follow, rate_moves_for_derived
from recopt.backends.search.kernels.trees.evaluate import is_pruned, may_pass, sweep
from recopt.backends.search.kernels.trees.layout import (
    CLOSED,
    LiveTrees,
    Moves,
    PieceBox,
    SearchState,
)
from recopt.backends.search.kernels.trees.pricing import (
    cost_of,
    cost_with,
    cutoff_below,
    is_within,
    spare_changes,
    totals_without,
)
from recopt.backends.search.kernels.trees.prune import prune
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.backends.search.kernels.trees.terms import rate_moves_for_terms
from recopt.backends.search.kernels.trees.tuning import NEGLIGIBLE
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import kernel, lean_kernel

DAMPING = 0.3  # the usual `damping` of `walk`, as a share of the cost cutoff
_MOST_MOVES = 200


@lean_kernel
def walk(
    state: SearchState,
    joint: Any,
    live: LiveTrees,
    point: Array,
    cost_cutoff: float,
    damping: float,
    held: int,
) -> bool:
    """Move `point` until it is accepted, and then make it cheaper while it stays so.

    The first phase, the *climb*, takes the move within the cost cutoff that has the greatest
    ``decrease in violation / (damping + added cost)``. It never moves the variable `held`, and is
    left out if `damping` is 0. Returns whether an accepted, affordable point was kept as the best.
    """
    moves, box = state.moves, state.box
    is_found = False
    last_moved = NONE
    for _ in range(_MOST_MOVES):
        if joint is not None:  # noqa: SIM102 (numba drops the branch only if it stands alone)
            if not follow(joint, state.goals, moves.origin, box, point, NO):
                break
        accepted = _passes(state, joint, live, point)
        if accepted and is_within(moves, joint, point, cost_cutoff):
            is_found = True
            cost_cutoff = keep_as_best(state, joint, point)
            if joint is None:  # noqa: SIM102 (as above)
                if state.first_feasible:
                    _undo_needless_changes(state, live, point)
                    break
        elif is_found or accepted or damping == 0:
            break
        if joint is None:
            _limit_to_affordable_moves(state, point, cost_cutoff, held)
        _rate_moves(state, joint, live, point, cost_cutoff, is_found)
        if is_found:
            f, piece = _best_saving_move(moves, state.movable, point, state.violation_decrease)
        else:
            f, piece = _best_climbing_move(state, point, cost_cutoff, damping, held, last_moved)
        if f == NONE:
            break
        point[f] = piece
        if joint is not None:
            joint.variables[f].position = 0.0
            last_moved = f  # here the ratings are estimates, so f might go back and forth
        elif not is_found:
            _climb_by_old_ratings(state, live, point, cost_cutoff, damping, held, f)
    return is_found


@lean_kernel
def _passes(state: SearchState, joint: Any, live: LiveTrees, point: Array) -> bool:
    """As `is_accepted`, but quicker for most points that are not. Writes each `activity`."""
    if joint is None:  # noqa: SIM102 (numba drops the branch only if it stands alone)
        if is_pruned(state, live) and not may_pass(state, live, point):
            return False
    return is_accepted(state, joint, point)


@lean_kernel
def _climb_by_old_ratings(
    state: SearchState,
    live: LiveTrees,
    point: Array,
    cost_cutoff: float,
    damping: float,
    held: int,
    f: int,
) -> None:
    """After a move of variable f, try each other variable's best move, and keep those that help.

    The moves are not rated again, since that costs as much as evaluating ten points.
    """
    violation = _violation(state, live, point)
    while violation > 0:
        for piece in range(state.box.low[f], state.box.high[f]):
            state.violation_decrease[piece] = 0.0  # so that f is not chosen again
        f, piece = _best_climbing_move(state, point, cost_cutoff, damping, held, NONE)
        if f == NONE:
            return
        previous = point[f]
        point[f] = piece
        after = _violation(state, live, point)
        if after < violation:
            violation = after
        else:
            point[f] = previous


@lean_kernel
def _violation(state: SearchState, live: LiveTrees, point: Array) -> float:
    """The sum of the constraints' violations. It is 0 exactly if the point is accepted."""
    if _passes(state, None, live, point):
        return 0.0
    constraints, rhs = state.goals.constraints, state.goals.rhs
    total = 0.0
    for t in range(len(constraints)):
        total += rhs[t].scale * max(rhs[t].accept_from - constraints[t].activity, NEGLIGIBLE)
    return total


@lean_kernel
def _undo_needless_changes(state: SearchState, live: LiveTrees, point: Array) -> None:
    """Put each variable back to its origin if the point then stays accepted."""
    origin = state.moves.origin
    for f in range(len(point)):
        if point[f] != origin[f] and state.box.extra[origin[f]] < CLOSED:
            previous = point[f]
            point[f] = origin[f]
            if _passes(state, None, live, point):
                keep_as_best(state, None, point)
            else:
                point[f] = previous


@lean_kernel
def keep_as_best(state: SearchState, joint: Any, point: Array) -> float:
    """Make the point, with the variables' positions, the best so far. Returns its cost."""
    state.result.cost = cost_of(state.moves, joint, point)
    copy_into(state.best, point)
    if joint is not None:
        for f in range(len(point)):
            joint.best_position[f] = joint.variables[f].position
    return state.result.cost


@lean_kernel
def recall_best(best: Array, joint: Any, point: Array) -> None:
    """Set `point` and the variables' positions to those of the best point."""
    copy_into(point, best)
    if joint is not None:
        for f in range(len(point)):
            joint.variables[f].position = joint.best_position[f]


@kernel
def improve(
    state: SearchState, joint: Any, live: LiveTrees, sides: Sides, point: Array, gap: float
) -> LiveTrees:
    """Look for cheaper points near a new best one. `point` is scratch space.

    With no `joint`, this first narrows the row's box and prunes `live` to the best cost. Returns
    the trees that it searched.
    """
    if joint is None:
        room = narrow(state.moves, None, state.box, state.result.cost * (1 + gap), point)
        if room < 0:  # only by rounding, and then no point is cheaper
            return live
        live = prune(state.trees.predicates, live, state.goals, state.box, room, math.inf, sides)
    _exchange_changes(state, joint, live, point, gap)
    return live


@lean_kernel
def _exchange_changes(
    state: SearchState, joint: Any, live: LiveTrees, point: Array, gap: float
) -> None:
    """Undo one change of the best point and climb with the other variables, while that saves cost.

    `point` is scratch space.
    """
    origin, result = state.moves.origin, state.result
    f = len(origin)
    untried = len(origin)  # variables since the last improvement
    while untried > 0:
        f = (f + 1) % len(origin)
        untried -= 1
        if state.best[f] == origin[f] or state.box.extra[origin[f]] == CLOSED:
            continue
        recall_best(state.best, joint, point)
        point[f] = origin[f]
        if joint is not None:
            joint.variables[f].position = 0.0
        damping = DAMPING * result.cost + NEGLIGIBLE
        if walk(state, joint, live, point, cutoff_below(result.cost, gap), damping, f):
            untried = len(origin)


@lean_kernel
def scatter(state: SearchState, joint: Any, point: Array, cost_cutoff: float, seed: int) -> None:
    """Move each variable of an affordable point to a random piece, if it stays affordable."""
    box = state.box
    draw = seed
    for turn in range(seed, seed + len(point)):
        f = turn % len(point)
        draw = (draw * 1103515245 + 12345) % 2**31  # a linear congruential generator
        previous = point[f]
        point[f] = box.low[f] + (draw >> 8) % (box.high[f] - box.low[f])
        if box.extra[point[f]] == CLOSED or not is_within(state.moves, None, point, cost_cutoff):
            point[f] = previous
        if joint is not None:
            joint.variables[f].position = 0.0


@lean_kernel
def _limit_to_affordable_moves(
    state: SearchState, point: Array, cost_cutoff: float, held: int
) -> None:
    """Make `state.movable` the least box around the point and its moves within the cost cutoff."""
    moves, totals = state.moves, state.totals
    highest = cost_cutoff * (1 + NEGLIGIBLE)  # the point itself may cost just that
    for f in range(len(point)):
        low, high = state.box.low[f], state.box.high[f]
        if f == held or high - low < 2:
            low, high = point[f], point[f] + 1
        else:
            totals_without(moves, point, f, totals)
            while low < point[f] and cost_with(moves.kinds, totals, moves.charges, low) > highest:
                low += 1
            while (
                high - 1 > point[f]
                and cost_with(moves.kinds, totals, moves.charges, high - 1) > highest
            ):
                high -= 1
        state.movable.low[f], state.movable.high[f] = low, high


@lean_kernel
def _rate_moves(
    state: SearchState,
    joint: Any,
    live: LiveTrees,
    point: Array,
    cost_cutoff: float,
    is_found: bool,
) -> None:
    """Write to `violation_decrease` how much a move to each piece would lower the total violation.

    The point must have just been evaluated. A climb aims at `accept_from`. Once a point `is_found`,
    it is enough to stay above `reject_below`.
    """
    box, goals = state.movable, state.goals
    change, decrease = state.change, state.violation_decrease
    for piece in range(len(decrease)):
        decrease[piece] = 0.0
    for t in range(len(goals.constraints)):
        constraint, rhs = goals.constraints[t], goals.rhs[t]
        deficit = (rhs.reject_below if is_found else rhs.accept_from) - constraint.activity
        is_needed_score = (
            constraint.curve_sum != NONE and goals.constraints[constraint.curve_sum].is_needed
        )
        has_trees = constraint.first_tree < constraint.stop_tree
        if has_trees and (constraint.is_needed or is_needed_score):
            state.result.work += 4 * sweep(state, live, t, point)
            if not is_needed_score:
                for f in range(len(point)):
                    for piece in range(box.low[f], box.high[f]):
                        after = deficit - change[piece]
                        decrease[piece] += rhs.scale * (max(deficit, 0.0) - max(after, 0.0))
        if joint is not None:
            if is_needed_score:
                rate_moves_for_score(joint, goals, box, t, is_found, change, decrease)
            elif constraint.is_needed:
                rate_moves_for_terms(joint, constraint, box, point, deficit, rhs.scale, decrease)
    if joint is not None:
        rate_moves_for_derived(joint, goals, state.moves, box, point, cost_cutoff, decrease)


@lean_kernel
def _best_climbing_move(
    state: SearchState, point: Array, cost_cutoff: float, damping: float, held: int, last_moved: int
) -> tuple[int, int]:
    """The variable and piece of the best affordable move, as `walk` ranks them; or NONE."""
    moves, box = state.moves, state.movable
    decrease, totals = state.violation_decrease, state.totals
    cost = cost_of(moves, None, point)
    best_ratio, best_variable, best_piece = 0.0, NONE, NONE
    for f in range(len(point)):
        if f in (held, last_moved) or box.high[f] - box.low[f] < 2:
            continue
        if point[f] == moves.origin[f] and spare_changes(moves, point, f) <= 0:
            continue
        totals_without(moves, point, f, totals)
        for piece in range(box.low[f], box.high[f]):
            if decrease[piece] > max(NEGLIGIBLE, best_ratio * damping):
                cost_after = cost_with(moves.kinds, totals, moves.charges, piece)
                ratio = decrease[piece] / (damping + max(cost_after - cost, 0.0))
                if cost_after <= cost_cutoff and ratio > best_ratio:
                    best_ratio, best_variable, best_piece = ratio, f, piece
    return best_variable, best_piece


@lean_kernel
def _best_saving_move(
    moves: Moves, box: PieceBox, point: Array, decrease: Array
) -> tuple[int, int]:
    """The move that saves most, raises no charge, and adds no violation; or NONE."""
    most_saved, best_variable, best_piece = 0.0, NONE, NONE
    for f in range(len(point)):
        if point[f] == moves.origin[f]:
            continue
        for piece in range(box.low[f], box.high[f]):
            saved = NEGLIGIBLE if piece == moves.origin[f] else 0.0  # undo free changes too
            for k in range(len(moves.kinds)):
                part = moves.charges[point[f], k] - moves.charges[piece, k]
                saved += part if part >= 0 else -math.inf
            if decrease[piece] >= 0 and saved > most_saved:
                most_saved, best_variable, best_piece = saved, f, piece
    return best_variable, best_piece
