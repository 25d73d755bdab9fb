"""What a node's bound says about where to look: pieces to close, a point to try, a split."""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import zeros
from recopt.backends.search.kernels.trees.box import keep_side, keep_span
from recopt.backends.search.kernels.trees.branching_score import gather_stakes, most_disputed
from recopt.backends.search.kernels.trees.joint import NOISE, Joint
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import CLOSED, Box, LiveTrees
from recopt.backends.search.kernels.trees.pricing import is_within
from recopt.backends.search.kernels.trees.prune import reduced_cost
from recopt.backends.search.kernels.trees.terms import keep_at_least, span_of_constraint
from recopt.compiling import kernel, lean_kernel


@lean_kernel
def favoured_point(
    variables: Subproblems, nearest: Array, cost_cutoff: float, point: Array
) -> None:
    """Each variable's median choice, with the least settled ones undone until it is affordable."""
    for f in range(len(point)):
        point[f] = _median_choice(variables.visits, variables.box, f, nearest[f])
    while not is_within(variables.moves, None, point, cost_cutoff):
        mover, least = NONE, math.inf
        for f in range(len(point)):
            if point[f] != nearest[f] and variables.visits[point[f]] < least:
                mover, least = f, variables.visits[point[f]]
        if mover == NONE:
            return
        point[mover] = nearest[mover]


@lean_kernel
def _median_choice(visits: Array, box: Box, f: int, median: int) -> int:
    total, seen = 0.0, 0.0
    for piece in range(box.low[f], box.high[f]):
        total += visits[piece]
    for piece in range(box.low[f], box.high[f]):
        if seen < total / 2 <= seen + visits[piece]:
            median = piece
        seen += visits[piece]
    return median


@lean_kernel
def close_losers(live: LiveTrees, variables: Subproblems, joint: Any, bound: float) -> None:
    """Reduced-cost fixing: drop what gives up more than the bound, on a variable or at a root."""
    box, profit = variables.box, variables.profit
    for f in range(len(variables.choice)):
        # Taking a huge profit off the bound loses the rest of it, so that is rounded upward.
        others = (
            bound - profit[variables.choice[f]] + NOISE * (bound + abs(profit[variables.choice[f]]))
        )
        for p in range(box.low[f], box.high[f]):
            spare = others + profit[p]
            if spare < 0:
                box.extra[p] = CLOSED
            elif joint is not None:
                piece = joint.pieces[p]
                best = piece.reduced_slope * (piece.far if piece.reduced_slope > 0 else piece.near)
                keep_at_least(
                    piece, joint.variables[f].is_whole, -best, piece.reduced_slope, -spare
                )
    for tree in range(len(live.trees)):
        root = live.trees[tree].root
        for side in range(2):
            if reduced_cost(live, 2 * root + side) > bound:
                keep_side(variables.predicates, box, live.splits[root].predicate, 1 - side)


@kernel
def divide_on_split(live: LiveTrees, variables: Subproblems, later: Box) -> None:
    """Share the pieces between the node's own box, searched first, and its copy `later`."""
    stakes = zeros(2 * (len(variables.visits) + len(variables.predicates.variable)))
    gather_stakes(live, variables.box, stakes)
    tie, first = most_disputed(live, variables, stakes)
    if not _divide_on_moving(variables, live.linkings.records[tie].variable, later):
        keep_side(variables.predicates, variables.box, live.linkings.records[tie].predicate, first)
        keep_side(variables.predicates, later, live.linkings.records[tie].predicate, 1 - first)


@lean_kernel
def _divide_on_moving(variables: Subproblems, f: int, later: Box) -> bool:
    """If it is still open whether a variable moves at all, and a limit makes that matter, ask
    that."""
    moves, origin = variables.moves, variables.moves.origin[f]
    for limit in range(len(moves.most) if variables.box.extra[origin] < CLOSED else 0):
        if moves.among[limit, f] and variables.prices[1 + limit] > 0:
            keep_span(later, f, origin, origin + 1)
            variables.box.extra[origin] = CLOSED
            return True
    return False


@lean_kernel
def divide_on_term(
    joint: Joint, constraints: Array, weights: Array, variables: Subproblems, later: Box
) -> bool:
    """Part the pieces of the variable that the binding terms hang on most, beside its median."""
    box, chosen, most = variables.box, NONE, 0.0
    for f in range(len(box.low)):
        joint.variables[f].branching_score = 0.0
    for t in range(len(constraints)):
        weight = weights[t] + 1e-3 / span_of_constraint(constraints[t])
        for k in range(
            constraints[t].first_term, constraints[t].stop_term if constraints[t].is_binding else 0
        ):
            term = joint.terms[k]
            joint.variables[term.variable].branching_score += (
                weight * (term.most - term.least) + 1e-30
            )
    for f in range(len(box.low)):
        count, total, top = 0, 1e-9, 0.0
        for piece in range(box.low[f], box.high[f]):
            count += box.extra[piece] < CLOSED
            total, top = total + variables.visits[piece], max(top, variables.visits[piece])
        merit = joint.variables[f].branching_score * (1.01 - top / total) * (count > 1)
        if merit > most:
            chosen, most = f, merit
    if chosen != NONE and not _divide_on_moving(variables, chosen, later):
        _divide_beside(variables, chosen, later)
    return chosen != NONE


@lean_kernel
def _divide_beside(variables: Subproblems, f: int, later: Box) -> None:
    box, low, high = variables.box, variables.box.low[f], variables.box.high[f]
    median, before, after = _median_choice(variables.visits, box, f, variables.choice[f]), 0.0, 0.0
    median = median if box.extra[median] < CLOSED else variables.choice[f]
    for piece in range(low, high):
        share = (variables.visits[piece] + 1e-6) * (box.extra[piece] < CLOSED)
        before, after = before + share * (piece < median), after + share * (piece > median)
    if before > after:
        keep_span(box, f, median, high)
        keep_span(later, f, low, median)
    else:
        keep_span(box, f, low, median + 1)
        keep_span(later, f, median + 1, high)


@lean_kernel
def divide_by_cost(box: Box, charges: Array, later: Box) -> bool:
    """With the constraints decided, only cost terms that favour different pieces need a branch."""
    for f in range(len(box.low)):
        cheapest, least = NONE, math.inf
        for piece in range(box.low[f], box.high[f]):
            total = 0.0 if box.extra[piece] < CLOSED else math.inf
            for k in range(charges.shape[1]):
                total += charges[piece, k]
            if total < least:
                cheapest, least = piece, total
        for piece in range(box.low[f], box.high[f]):
            for k in range(charges.shape[1] if box.extra[piece] < CLOSED else 0):
                if charges[piece, k] < charges[cheapest, k]:
                    keep_span(box, f, cheapest, cheapest + 1)
                    later.extra[cheapest] = CLOSED
                    return True
    return False
