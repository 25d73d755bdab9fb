"""Local search: good actions, quickly, with no proof."""

import math
from typing import Any

from recopt.backends.search.kernels.common import NO, NONE, Array
from recopt.backends.search.kernels.trees.arrays import copy_into
from recopt.backends.search.kernels.trees.curve_sums import add_member_relief
from recopt.backends.search.kernels.trees.derived import add_followers_relief, follow
from recopt.backends.search.kernels.trees.evaluate import sweep
from recopt.backends.search.kernels.trees.layout import CLOSED, Box, Moves, SearchState
from recopt.backends.search.kernels.trees.pricing import (
    below,
    cost_of,
    cost_with,
    is_within,
    spare_changes,
    totals_without,
)
from recopt.backends.search.kernels.trees.terms import add_term_relief
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import lean_kernel

DAMPING = 0.02  # of the cost cutoff
_MOST_MOVES = 200
_NOISE = 1e-12


@lean_kernel
def walk(
    walker: SearchState, joint: Any, point: Array, cost_cutoff: float, damping: float, held: int
) -> bool:
    """Make `point` the best action if it is accepted, or can climb there within the cost cutoff.

    It climbs one variable at a time, never `held`, and rates a move by how much less the
    constraints then lack, over ``damping + its added cost``. With a damping of 0 it does not
    climb. Once accepted, it takes back what it can.
    """
    moves, box, has_arrived, last_mover = walker.moves, walker.box, False, NONE
    for _ in range(_MOST_MOVES):
        if joint is not None:  # noqa: SIM102 (numba drops the branch only if it stands alone)
            if not follow(joint, walker.goals, moves.origin, box, point, NO):
                break
        accepted = is_accepted(walker, joint, point)
        if accepted and is_within(moves, joint, point, cost_cutoff):
            has_arrived, cost_cutoff = True, keep_as_best(walker, joint, point)
            if joint is None:  # noqa: SIM102
                if walker.first_feasible:
                    _undo_needless_changes(walker, point)
                    break
        elif has_arrived or accepted or damping == 0:
            break
        _rate_moves(walker, joint, point, cost_cutoff, has_arrived)
        if has_arrived:
            f, piece = _best_retreat(moves, box, point, walker.violation_decrease)
        else:
            f, piece = _best_advance(walker, point, cost_cutoff, damping, held, last_mover)
        if f == NONE:
            break
        point[f] = piece
        if joint is not None:  # there the rating is an estimate, and might go back and forth
            joint.variables[f].position, last_mover = 0.0, f
        elif not has_arrived:
            _press_on(walker, point, cost_cutoff, damping, held, f)
    return has_arrived


@lean_kernel
def _press_on(
    walker: SearchState, point: Array, cost_cutoff: float, damping: float, held: int, f: int
) -> None:
    """After a move of variable f, try the other variables' best moves by the same rating.

    Rating all moves costs as much as judging ten points.
    """
    lack = _lack(walker, point)
    while lack > 0:
        for piece in range(walker.box.low[f], walker.box.high[f]):
            walker.violation_decrease[piece] = 0.0
        f, piece = _best_advance(walker, point, cost_cutoff, damping, held, NONE)
        if f == NONE:
            return
        piece, point[f] = point[f], piece
        after = _lack(walker, point)
        if after < lack:
            lack = after
        else:
            point[f] = piece


@lean_kernel
def _lack(walker: SearchState, point: Array) -> float:
    constraints, rhs, lack = walker.goals.constraints, walker.goals.rhs, 0.0
    for t in range(0 if is_accepted(walker, None, point) else len(constraints)):
        lack += rhs[t].scale * max(rhs[t].accept_from - constraints[t].activity, _NOISE)
    return lack


@lean_kernel
def _undo_needless_changes(walker: SearchState, point: Array) -> None:
    origin = walker.moves.origin
    for f in range(len(point)):
        if point[f] != origin[f] and walker.box.extra[origin[f]] < CLOSED:
            piece, point[f] = point[f], origin[f]
            if is_accepted(walker, None, point):
                keep_as_best(walker, None, point)
            else:
                point[f] = piece


@lean_kernel
def keep_as_best(walker: SearchState, joint: Any, point: Array) -> float:
    walker.result.cost = cost_of(walker.moves, joint, point)
    copy_into(walker.best, point)
    if joint is not None:
        for f in range(len(point)):
            joint.best_position[f] = joint.variables[f].position
    return walker.result.cost


@lean_kernel
def recall_best(best: Array, joint: Any, point: Array) -> None:
    copy_into(point, best)
    if joint is not None:
        for f in range(len(point)):
            joint.variables[f].position = joint.best_position[f]


@lean_kernel
def improve(walker: SearchState, joint: Any, point: Array, gap: float) -> None:
    """Undo one change of the best action and make up for it otherwise, while that pays."""
    origin, result = walker.moves.origin, walker.result
    f, untried = len(origin), len(origin)
    while untried:
        f, untried = (f + 1) % len(origin), untried - 1
        if walker.best[f] == origin[f] or walker.box.extra[origin[f]] == CLOSED:
            continue
        recall_best(walker.best, joint, point)
        point[f] = origin[f]
        if joint is not None:
            joint.variables[f].position = 0.0
        if walk(walker, joint, point, below(result.cost, gap), DAMPING * result.cost + 1e-12, f):
            untried = len(origin)


@lean_kernel
def scatter(walker: SearchState, joint: Any, point: Array, cost_cutoff: float, seed: int) -> None:
    """Move the variables of an affordable point to pieces drawn at random, while it stays
    affordable."""
    box = walker.box
    for turn in range(seed, seed + len(point)):
        f, seed = turn % len(point), (seed * 1103515245 + 12345) % 2**31
        was, point[f] = point[f], box.low[f] + (seed >> 8) % (box.high[f] - box.low[f])
        if box.extra[point[f]] == CLOSED or not is_within(walker.moves, None, point, cost_cutoff):
            point[f] = was
        if joint is not None:
            joint.variables[f].position = 0.0


@lean_kernel
def _rate_moves(
    walker: SearchState, joint: Any, point: Array, cost_cutoff: float, has_arrived: bool
) -> None:
    """For each piece, `relief` is how much less the constraints would lack if its variable moved
    there."""
    box, goals, change, relief = walker.box, walker.goals, walker.change, walker.violation_decrease
    for piece in range(len(relief)):
        relief[piece] = 0.0
    for t in range(len(goals.constraints)):
        constraint, need = goals.constraints[t], goals.rhs[t]
        lack = (need.reject_below if has_arrived else need.accept_from) - constraint.activity
        has_curve_sum = (
            constraint.curve_sum != NONE and goals.constraints[constraint.curve_sum].is_needed
        )
        if (constraint.is_needed or has_curve_sum) and constraint.first_tree < constraint.stop_tree:
            walker.result.work += 4 * sweep(
                walker.trees, constraint, box, point, change, walker.stack
            )
            for f in range(0 if has_curve_sum else len(point)):
                for piece in range(box.low[f], box.high[f]):
                    relief[piece] += need.scale * (max(lack, 0.0) - max(lack - change[piece], 0.0))
        if joint is not None:
            if has_curve_sum:
                add_member_relief(joint, goals, box, t, has_arrived, change, relief)
            elif constraint.is_needed:
                add_term_relief(joint, constraint, box, point, lack, need.scale, relief)
    if joint is not None:
        add_followers_relief(joint, goals, walker.moves, box, point, cost_cutoff, relief)


@lean_kernel
def _best_advance(
    walker: SearchState,
    point: Array,
    cost_cutoff: float,
    damping: float,
    held: int,
    last_mover: int,
) -> tuple[int, int]:
    moves, box, relief, totals = walker.moves, walker.box, walker.violation_decrease, walker.totals
    cost, merit, mover, target = cost_of(moves, None, point), 0.0, NONE, NONE
    for f in range(len(point)):
        if f in (held, last_mover) or box.high[f] - box.low[f] < 2:
            continue
        if point[f] == moves.origin[f] and spare_changes(moves, point, f) <= 0:
            continue
        totals_without(moves, point, f, totals)
        for piece in range(box.low[f], box.high[f]):
            if relief[piece] > _NOISE:
                after = cost_with(moves.kinds, totals, moves.charges, piece)
                worth = relief[piece] / (damping + max(after - cost, 0.0))
                if after <= cost_cutoff and worth > merit:
                    merit, mover, target = worth, f, piece
    return mover, target


@lean_kernel
def _best_retreat(moves: Moves, box: Box, point: Array, relief: Array) -> tuple[int, int]:
    """The move that saves most, raises no cost term, and leaves no constraint lacking."""
    merit, mover, target = 0.0, NONE, NONE
    for f in range(len(point)):
        for piece in range(box.low[f], box.high[f] if point[f] != moves.origin[f] else 0):
            saved = _NOISE * (piece == moves.origin[f])
            for k in range(len(moves.kinds)):
                part = moves.charges[point[f], k] - moves.charges[piece, k]
                saved += part if part >= 0 else -math.inf
            if relief[piece] >= 0 and saved > merit:
                merit, mover, target = saved, f, piece
    return mover, target
