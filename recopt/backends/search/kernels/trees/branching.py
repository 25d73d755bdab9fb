"""What a node's bound says about where to look: a point to try, pieces to close, and a branch.

Each ``branch_on_...`` function shares one variable's open pieces between the node's own box, which
is searched first, and `later`, which comes as a copy of it.
"""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.box import keep_side, keep_span
from recopt.backends.search.kernels.trees.branching_score import best_scoring, count_paths
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import CLOSED, LiveTrees, PieceBox
from recopt.backends.search.kernels.trees.pricing import is_within
from recopt.backends.search.kernels.trees.prune import reduced_cost
from recopt.backends.search.kernels.trees.terms import activity_range, keep_at_least
from recopt.backends.search.kernels.trees.tuning import LEAST_WEIGHT_SHARE
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import LEAF_SUM_NOISE, TERM_SUM_NOISE


@lean_kernel
def favoured_point(
    subproblems: Subproblems, nearest: Array, cost_cutoff: float, point: Array
) -> None:
    """Write to `point` each variable's median choice over the subgradient steps.

    While that is not affordable, the variable whose median was chosen least often goes back to its
    `nearest` piece.
    """
    visits = subproblems.visits
    for f in range(len(point)):
        point[f] = _median_choice(visits, subproblems.box, f, nearest[f])
    while not is_within(subproblems.moves, None, point, cost_cutoff):
        undone, fewest = NONE, math.inf
        for f in range(len(point)):
            if point[f] != nearest[f] and visits[point[f]] < fewest:
                undone, fewest = f, visits[point[f]]
        if undone == NONE:
            return
        point[undone] = nearest[undone]


@lean_kernel
def _median_choice(visits: Array, box: PieceBox, f: int, default: int) -> int:
    """The median of variable f's pieces, weighted by their visits; `default` if there are none."""
    total = 0.0
    for piece in range(box.low[f], box.high[f]):
        total += visits[piece]
    seen = 0.0
    for piece in range(box.low[f], box.high[f]):
        if seen < total / 2 <= seen + visits[piece]:
            return piece
        seen += visits[piece]
    return default


@kernel
def fix_by_reduced_cost(
    live: LiveTrees, subproblems: Subproblems, joint: Any, bound: float
) -> None:
    """Close the pieces, positions and sides of roots whose choice would make the bound negative."""
    box, profit = subproblems.box, subproblems.profit
    losses = zeros(len(profit))
    _add_losses(live, box, bound, copy_of(box.low), copy_of(box.high), losses)
    for f in range(len(subproblems.choice)):
        chosen_profit = profit[subproblems.choice[f]]
        # Taking a huge profit off the bound loses the rest of it, so that is rounded upward.
        others = bound - chosen_profit + TERM_SUM_NOISE * (bound + abs(chosen_profit))
        others += LEAF_SUM_NOISE * bound * len(live.trees)  # the losses are rounded too
        trees_lose = 0.0
        for p in range(box.low[f], box.high[f]):
            trees_lose += losses[p]
            bound_with_piece = others + profit[p] - trees_lose
            if bound_with_piece < 0:
                box.extra[p] = CLOSED
            elif joint is not None:
                # That bound is for the piece's better end, and falls along the reduced slope.
                piece = joint.pieces[p]
                slope = piece.reduced_slope
                at_better_end = slope * (piece.far if slope > 0 else piece.near)
                is_whole = joint.variables[f].is_whole
                keep_at_least(piece, is_whole, -at_better_end, slope, -bound_with_piece)
    for tree in range(len(live.trees)):
        root = live.trees[tree].root
        for side in range(2):
            if reduced_cost(live, 2 * root + side) > bound:
                keep_side(subproblems.predicates, box, live.splits[root].predicate, 1 - side)


@lean_kernel
def _add_losses(
    live: LiveTrees, box: PieceBox, bound: float, low: Array, high: Array, increments: Array
) -> None:
    """For each piece, add up how much less than their best the trees give at points that have it.

    A piece that goes the other way at a split of a best path makes its tree leave that path there
    or sooner. The tree then loses at least the least reduced cost of the edges that lead off the
    path so far. The losses are added as increments from one piece to the next. `low` and `high` are
    scratch space: by variable, a range of pieces that have not lost in this tree yet.
    """
    for tree in range(len(live.trees)):
        loss = 2 * bound  # any more closes no more pieces, and a huge loss would round others away
        node = live.trees[tree].root
        while node:
            goes_right = live.edges[2 * node].through < live.edges[2 * node + 1].through
            loss = min(loss, reduced_cost(live, 2 * node + 1 - goes_right))
            linking = live.linkings.records[live.splits[node].linking]
            f = linking.variable
            if live.splits[node].above == 0:
                low[f], high[f] = box.low[f], box.high[f]
            if linking.start >= 0:
                # Within that range, the pieces start:stop go left.
                start = min(max(linking.start, low[f]), high[f])
                stop = min(max(linking.stop, start), high[f])
                if goes_right:
                    increments[start] += loss
                    increments[stop] -= loss
                    low[f], high[f] = (stop, high[f]) if start == low[f] else (low[f], start)
                else:
                    increments[low[f]] += loss
                    increments[start] -= loss
                    increments[stop] += loss
                    increments[high[f]] -= loss
                    low[f], high[f] = start, stop
            node = live.edges[2 * node + goes_right].child


@kernel
def branch_on_split(live: LiveTrees, subproblems: Subproblems, later: PieceBox) -> None:
    """Branch on the predicate with the best score, or on whether its variable moves at all."""
    predicates = subproblems.predicates
    counts = zeros(2 * (len(subproblems.visits) + len(predicates.variable)))
    count_paths(live, subproblems.box, counts)
    k, first_side = best_scoring(live, subproblems, counts)
    linking = live.linkings.records[k]
    if not _branch_on_moving(subproblems, linking.variable, later):
        keep_side(predicates, subproblems.box, linking.predicate, first_side)
        keep_side(predicates, later, linking.predicate, 1 - first_side)


@lean_kernel
def _branch_on_moving(subproblems: Subproblems, f: int, later: PieceBox) -> bool:
    """Branch on whether variable f moves, if it may stay and a limit on it has a price.

    Returns whether it branched.
    """
    moves, box = subproblems.moves, subproblems.box
    origin = moves.origin[f]
    if box.extra[origin] == CLOSED:
        return False
    for limit in range(len(moves.most)):
        if moves.among[limit, f] and subproblems.prices[1 + limit] > 0:
            keep_span(later, f, origin, origin + 1)
            box.extra[origin] = CLOSED
            return True
    return False


@lean_kernel
def branch_on_term(
    joint: Joint, constraints: Array, weights: Array, subproblems: Subproblems, later: PieceBox
) -> bool:
    """Branch on a variable of the binding terms. Returns False if none has two open pieces.

    A variable scores by the weighted range of its terms, and by how often its choice changed.
    """
    box, visits = subproblems.box, subproblems.visits
    for f in range(len(box.low)):
        joint.variables[f].branching_score = 0.0
    for t in range(len(constraints)):
        constraint = constraints[t]
        if not constraint.is_binding:
            continue
        weight = weights[t] + LEAST_WEIGHT_SHARE / activity_range(constraint)
        for k in range(constraint.first_term, constraint.stop_term):
            term = joint.terms[k]
            # The tiny addend keeps the score positive, so that a constant term also qualifies.
            joint.variables[term.variable].branching_score += (
                weight * (term.most - term.least) + 1e-30
            )
    chosen, highest = NONE, 0.0
    for f in range(len(box.low)):
        open_pieces = 0
        all_visits, most_visits = 1e-9, 0.0
        for piece in range(box.low[f], box.high[f]):
            if box.extra[piece] < CLOSED:
                open_pieces += 1
            all_visits += visits[piece]
            most_visits = max(most_visits, visits[piece])
        score = joint.variables[f].branching_score * (1.01 - most_visits / all_visits)
        if open_pieces > 1 and score > highest:
            chosen, highest = f, score
    if chosen == NONE:
        return False
    if not _branch_on_moving(subproblems, chosen, later):
        _branch_beside_median(subproblems, chosen, later)
    return True


@lean_kernel
def _branch_beside_median(subproblems: Subproblems, f: int, later: PieceBox) -> None:
    """Cut next to variable f's median choice. The side with more visits goes to `later`."""
    box, visits = subproblems.box, subproblems.visits
    low, high = box.low[f], box.high[f]
    median = _median_choice(visits, box, f, subproblems.choice[f])
    if box.extra[median] == CLOSED:
        median = subproblems.choice[f]
    before, after = 0.0, 0.0
    for piece in range(low, high):
        if box.extra[piece] < CLOSED:
            # Each open piece counts a little, so that `later` never ends up without one.
            if piece < median:
                before += visits[piece] + 1e-6
            elif piece > median:
                after += visits[piece] + 1e-6
    if before > after:
        keep_span(box, f, median, high)
        keep_span(later, f, low, median)
    else:
        keep_span(box, f, low, median + 1)
        keep_span(later, f, median + 1, high)


@lean_kernel
def branch_on_cost(box: PieceBox, charges: Array, later: PieceBox) -> bool:
    """Branch on a variable's cheapest piece, if another piece charges less under some cost term.

    Returns False if there is no such variable. The cheapest pieces are then the cheapest point.
    """
    for f in range(len(box.low)):
        cheapest, least = NONE, math.inf
        for piece in range(box.low[f], box.high[f]):
            if box.extra[piece] < CLOSED:
                total = 0.0
                for k in range(charges.shape[1]):
                    total += charges[piece, k]
                if total < least:
                    cheapest, least = piece, total
        for piece in range(box.low[f], box.high[f]):
            if box.extra[piece] < CLOSED:
                for k in range(charges.shape[1]):
                    if charges[piece, k] < charges[cheapest, k]:
                        keep_span(box, f, cheapest, cheapest + 1)
                        later.extra[cheapest] = CLOSED
                        return True
    return False
