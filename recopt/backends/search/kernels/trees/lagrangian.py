"""The bound: a Lagrangian decomposition of "some affordable point passes all binding constraints".

The question is whether a point x, with one open piece x_f for each variable f, has

    surplus_t + sum of leaf(x) over t's trees + sum_f term_tf(x_f) >= 0   for each constraint t,
    sum_f extra(x_f) <= room                                              for the summed cost,
    sum_f among_kf [x_f != origin_f] <= most_k                            for each limit k.

Let each tree choose a leaf of its own, linked to x by "if the leaf lies on side e of one of the
tree's predicates, so does x". These are the split constraints of Misic (Optimization of Tree
Ensembles, 2020), each extended from the leaves below one split to all of the tree's leaves on that
side (see `linking`), which is far tighter for deep trees. Move the linking constraints into the
objective with multipliers m_e >= 0, the constraints with weights w_t >= 0, and the budgets with
prices p >= 0 (Guignard and Kim, Lagrangean Decomposition, 1987). What is left falls apart into one
subproblem for each tree and one for each variable:

    bound = sum_t w_t surplus_t
          + sum_trees max_leaf (w_t leaf - sum of m_e over the sides on which it lies)
          + sum_f     max_piece profit(piece)
          + p_0 room + sum_k p_k most_k

    profit(piece) = sum of m_e over the sides on which it lies + sum_t w_t term_tf(piece)
                  - p_0 extra(piece) - sum_k p_k among_kf [piece != origin_f]

If x passes, its own leaves and pieces make this at least 0. So a negative bound, at any m, w and p,
proves that the node holds no such point. `formulations/bound.py` has the least such bound as a
linear program.

An example. Two stumps each give 1 if their own variable moves, and a constraint needs 1.5. Each
move costs 1 and the room is 1. With all multipliers at 0 the bound is -1.5 + 1 + 1 = 0.5: both
trees spend the same room. With m = 1 on the two sides that move, and p_0 = 1, neither a tree nor
a variable gains by moving, and the bound is -1.5 + 0 + 0 + 1 = -0.5.
"""

import math
import sys
from typing import Any, NamedTuple

from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees.layout import (
    CLOSED,
    Goals,
    LiveTrees,
    Moves,
    PieceBox,
    Predicates,
)
from recopt.backends.search.kernels.trees.linking import stop_of_linkings
from recopt.backends.search.kernels.trees.terms import price_terms
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import MULTIPLIER_ROUNDING

_EPSILON = sys.float_info.epsilon


class Subproblems(NamedTuple):
    """The variables' subproblems at one node."""

    predicates: Predicates
    moves: Moves
    box: PieceBox
    room: float  # the cost that may still be spent
    prices: Array  # that of the room, then that of a change under each limit
    profit: Array  # by piece
    choice: Array  # by variable: its piece with the most profit
    visits: Array  # by piece: in how many subgradient steps it was the choice


@lean_kernel
def bound_at(live: LiveTrees, subproblems: Subproblems, goals: Goals, joint: Any) -> float:
    """The bound at the present multipliers. Updates `best`, `through`, `profit` and `choice`."""
    bound = _credit_multipliers(live, subproblems)
    bound += _solve_trees(live)
    for t in range(len(live.surplus)):
        bound += live.surplus[t]
    if joint is not None:
        cost_price, kinds = subproblems.prices[0], subproblems.moves.kinds
        bound -= price_terms(joint, goals, subproblems.box, live.weights, cost_price, kinds)
    return bound + _solve_variables(subproblems, joint)


@lean_kernel
def _solve_trees(live: LiveTrees) -> float:
    """The sum over the trees of the best leaf, net of the multipliers that its path pays."""
    edges, best, total = live.edges, live.best, live.linkings.total
    for node in range(1, len(best)):  # children before parents
        left, right = edges[2 * node], edges[2 * node + 1]
        k = live.splits[node].linking
        left_pays = total[2 * left.far] - total[2 * k]  # the left multipliers of k:far
        right_pays = total[2 * k + 3] - total[2 * right.far + 1]  # the right ones of far:k + 1
        through_left = left.value - left_pays + best[left.child]
        through_right = right.value - right_pays + best[right.child]
        left.through, right.through = through_left, through_right
        best[node] = max(through_left, through_right)
    value = 0.0
    for tree in range(len(live.trees)):
        value += best[live.trees[tree].root]
    return value


@lean_kernel
def _credit_multipliers(live: LiveTrees, subproblems: Subproblems) -> float:
    """Credit each piece with the multipliers of the sides that it lies on, and write `total`.

    All pieces are credited with one side's multiplier: the left one of a threshold, and otherwise
    the right one. The sum of those is returned, rounded up. A piece on the other side also gets the
    difference. Those amounts go into `profit` as increments from one piece to the next, which
    `_solve_variables` adds up.
    """
    multiplier, increments = live.linkings.multiplier, subproblems.profit
    predicates, box = subproblems.predicates, subproblems.box
    for f in range(len(subproblems.choice)):
        for piece in range(box.low[f], box.high[f]):
            increments[piece] = 0.0
    stop = stop_of_linkings(live)
    left_total, right_total, for_all = 0.0, 0.0, 0.0
    for k in range(1, stop):
        linking = live.linkings.records[k]
        left, right = multiplier[2 * k], multiplier[2 * k + 1]
        left_total += left
        right_total += right
        live.linkings.total[2 * k + 2], live.linkings.total[2 * k + 3] = left_total, right_total
        if linking.is_threshold:
            for_all += left
            increments[linking.stop] += right - left
        elif linking.start >= 0:
            for_all += right
            increments[linking.start] += left - right
            increments[linking.stop] -= left - right
        else:
            for_all += right
            _add_to_runs(predicates, box, linking.predicate, left - right, increments)
    # A path pays differences of the totals, and each addition to those may have been rounded.
    rounding = MULTIPLIER_ROUNDING + stop * _EPSILON
    return for_all + rounding * (left_total + right_total)


@inner_kernel
def _add_to_runs(
    predicates: Predicates, box: PieceBox, predicate: int, amount: float, increments: Array
) -> None:
    """Add `amount` to all pieces that the predicate sends left, in the form of increments."""
    f = predicates.variable[predicate]
    low, high = box.low[f], box.high[f]
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        start, stop = max(predicates.runs[run, 0], low), min(predicates.runs[run, 1], high)
        if start < stop:
            increments[start] += amount
            increments[stop] -= amount


@lean_kernel
def _solve_variables(subproblems: Subproblems, joint: Any) -> float:
    """The priced budgets plus each variable's greatest profit.

    Turns the increments in `profit` into the profits themselves, and writes `choice`.
    """
    moves, box = subproblems.moves, subproblems.box
    extra, prices, profit = box.extra, subproblems.prices, subproblems.profit
    total = prices[0] * subproblems.room
    for limit in range(len(moves.most)):
        total += prices[1 + limit] * moves.most[limit]
    total *= 1 + MULTIPLIER_ROUNDING
    for f in range(len(subproblems.choice)):
        origin = moves.origin[f]
        price_of_moving = 0.0
        for limit in range(len(moves.most)):
            if moves.among[limit, f]:
                price_of_moving += prices[1 + limit]
        credited = 0.0
        greatest = -math.inf
        for piece in range(box.low[f], box.high[f]):
            credited += profit[piece]
            net = credited - prices[0] * extra[piece]
            net -= price_of_moving if piece != origin else 0.0
            if joint is not None:
                net += joint.pieces[piece].profit
            net = net if extra[piece] < CLOSED else -math.inf
            profit[piece] = net
            if net > greatest:
                greatest, subproblems.choice[f] = net, piece
        total += greatest
    return total
