"""The bound: a Lagrangian decomposition of "some affordable point passes all binding tests".

The question, for a point x with one open piece x_f on each axis f, is whether

    surplus_t + sum of leaf_tree(x) over t's trees + sum_f table_tf(x_f) >= 0    for each test t
    sum_f extra(x_f) <= room                                                     the summed cost
    sum_f among_kf [x_f != origin_f] <= most_k                                   for each limit k

Give each tree a path of its own, tied to x by "a tree takes edge e only if x lies on e's side"
(the split constraints of Misic, Optimization of Tree Ensembles, 2020). Move those ties into the
objective with multipliers m_e >= 0, the tests with weights w_t >= 0, and the budgets with prices
p >= 0 (Guignard and Kim, Lagrangean Decomposition, 1987). What is left falls apart into one
subproblem a tree and one an axis:

    bound = sum_t w_t surplus_t
          + sum_trees max_path (w_t leaf - sum of m_e along the path)
          + sum_f     max_piece profit(piece)
          + p_0 room + sum_k p_k most_k

    profit(piece) = sum of m_e over the edges on whose side it lies + sum_t w_t table_tf(piece)
                  - p_0 extra(piece) - sum_k p_k among_kf [piece != origin_f]

If x passes, its own paths and pieces make this at least 0. So a negative bound, at any m, w and p,
proves that the node holds no such point. `formulations/bound.py` has the least such bound as a
linear program.

An example. Two stumps each give 1 if their own axis moves, and a test needs 1.5. Each move costs 1
and the room is 1. With all multipliers at 0 the bound is -1.5 + 1 + 1 = 0.5: both trees spend the
same room. With m = 1 on the two edges that move, and p_0 = 1, neither a tree nor an axis gains by
moving, and the bound is -1.5 + 0 + 0 + 1 = -0.5.
"""

import math
from typing import Any, NamedTuple

from recopt.backends.search.kernels.layout import (
    CLOSED,
    Array,
    Box,
    Goals,
    LiveTrees,
    Moves,
    Predicates,
)
from recopt.backends.search.kernels.tables import price_tables
from recopt.compiling import lean_kernel


class Subproblems(NamedTuple):
    """The axes' side of the bound at one node.

    Attributes
    ----------
    room, prices
        The summed cost still to spend; its price, then the price of a change under each limit.
    profit, choice, visits
        Each piece's profit, each axis's best piece, and how often a piece has been that.
    """

    predicates: Predicates
    moves: Moves
    box: Box
    room: float
    prices: Array
    profit: Array
    choice: Array
    visits: Array


@lean_kernel
def bound_at(live: LiveTrees, axes: Subproblems, goals: Goals, joint: Any) -> float:
    """The bound at the present multipliers. Updates `best`, `profit` and `choice`."""
    bound = _solve_trees(live, axes)
    for t in range(len(live.surplus)):
        bound += live.surplus[t]
    if joint is not None:
        bound -= price_tables(
            joint, goals, axes.box, live.weights, axes.prices[0], axes.moves.kinds
        )
    return bound + _solve_axes(axes, joint)


@lean_kernel
def _solve_trees(live: LiveTrees, axes: Subproblems) -> float:
    """Each tree's best path. The multipliers go to `profit`, as steps between adjacent pieces."""
    child, value, multiplier, best = live.child, live.value, live.multiplier, live.best
    steps, total = axes.profit, 0.0
    for f in range(len(axes.choice)):
        for piece in range(axes.box.low[f], axes.box.high[f]):
            steps[piece] = 0.0
    for node in range(len(best) - 1, 0, -1):
        left, right, split = 2 * node, 2 * node + 1, live.splits[node]
        go_left = value[left] - multiplier[left] + best[child[left]]
        best[node] = max(go_left, value[right] - multiplier[right] + best[child[right]])
        # Every piece collects the right multiplier; those on the left add the difference.
        total += multiplier[right]
        difference = multiplier[left] - multiplier[right]
        if split.start >= 0:
            steps[split.start] += difference
            steps[split.stop] -= difference
        else:
            _add_to_runs(axes.predicates, axes.box, split.predicate, difference, steps)
    for tree in range(len(live.trees)):
        total += best[live.trees[tree].root]
    return total


@lean_kernel
def _add_to_runs(
    predicates: Predicates, box: Box, predicate: int, amount: float, steps: Array
) -> None:
    low, high = box.low[predicates.axis[predicate]], box.high[predicates.axis[predicate]]
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        start, stop = max(predicates.runs[run, 0], low), min(predicates.runs[run, 1], high)
        if start < stop:
            steps[start] += amount
            steps[stop] -= amount


@lean_kernel
def _solve_axes(axes: Subproblems, joint: Any) -> float:
    """Add the steps up to profits, and let each axis choose its best piece."""
    moves, extra, prices, profit = axes.moves, axes.box.extra, axes.prices, axes.profit
    total = prices[0] * axes.room
    for limit in range(len(moves.most)):
        total += prices[1 + limit] * moves.most[limit]
    for f in range(len(axes.choice)):
        fee, collected, most, origin = 0.0, 0.0, -math.inf, moves.origin[f]
        for limit in range(len(moves.most)):
            fee += prices[1 + limit] * moves.among[limit, f]
        for piece in range(axes.box.low[f], axes.box.high[f]):
            collected += profit[piece]
            net = collected - prices[0] * extra[piece] - (fee if piece != origin else 0.0)
            if joint is not None:
                net += joint.pieces[piece].profit
            profit[piece] = net = net if extra[piece] < CLOSED else -math.inf
            if net > most:
                most, axes.choice[f] = net, piece
        total += most
    return total
