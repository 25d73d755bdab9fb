"""The bound: a Lagrangian decomposition of "some affordable point passes all binding constraints".

The question, for a point x with one open piece x_f on each variable f, is whether

    surplus_t + sum of leaf_tree(x) over t's trees + sum_f table_tf(x_f) >= 0    for each
    constraint t sum_f extra(x_f) <= room                                                     the
    summed cost sum_f among_kf [x_f != origin_f] <= most_k                                   for
    each limit k

Give each tree a leaf of its own, tied to x by "if the leaf lies on side e of one of the tree's
predicates, so does x". These are the split constraints of Misic (Optimization of Tree Ensembles,
2020), each extended from the leaves below one split to all of the tree's leaves on that side (see
`ties`), which is far tighter for deep trees. Move the ties into the objective with multipliers
m_e >= 0, the constraints with weights w_t >= 0, and the budgets with prices p >= 0 (Guignard and
Kim, Lagrangean Decomposition, 1987). What is left falls apart into one subproblem a tree and one
a variable:

    bound = sum_t w_t surplus_t
          + sum_trees max_leaf (w_t leaf - sum of m_e over the sides on which it lies)
          + sum_f     max_piece profit(piece)
          + p_0 room + sum_k p_k most_k

    profit(piece) = sum of m_e over the sides on which it lies + sum_t w_t table_tf(piece)
                  - p_0 extra(piece) - sum_k p_k among_kf [piece != origin_f]

If x passes, its own leaves and pieces make this at least 0. So a negative bound, at any m, w and p,
proves that the node holds no such point. `formulations/bound.py` has the least such bound as a
linear program.

An example. Two stumps each give 1 if their own variable moves, and a constraint needs 1.5. Each
move costs 1 and the room is 1. With all multipliers at 0 the bound is -1.5 + 1 + 1 = 0.5: both
trees spend the same room. With m = 1 on the two sides that move, and p_0 = 1, neither a tree nor
an variable activities by moving, and the bound is -1.5 + 0 + 0 + 1 = -0.5.
"""

import math
from typing import Any, NamedTuple

from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees.layout import (
    CLOSED,
    Box,
    Goals,
    LiveTrees,
    Moves,
    Predicates,
)
from recopt.backends.search.kernels.trees.linking import add_up_chains, count_ties
from recopt.backends.search.kernels.trees.terms import price_terms
from recopt.compiling import inner_kernel, lean_kernel

# What is charged and what is collected may cancel exactly, so the bound gets this share of both.
_ROUNDING = 1e-12


class Subproblems(NamedTuple):
    """The variables' side of the bound at one node.

    Attributes
    ----------
    room, prices
        The summed cost still to spend; its price, then the price of a change under each limit.
    profit, choice, visits
        Each piece's profit, each variable's best piece, and how often a piece has been that.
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
def bound_at(live: LiveTrees, variables: Subproblems, goals: Goals, joint: Any) -> float:
    """The bound at the present multipliers. Updates `best`, `through`, `profit` and `choice`."""
    bound = _solve_trees(live) + _collect(live, variables)
    for t in range(len(live.surplus)):
        bound += live.surplus[t]
    if joint is not None:
        bound -= price_terms(
            joint, goals, variables.box, live.weights, variables.prices[0], variables.moves.kinds
        )
    return bound + _solve_variables(variables, joint)


@lean_kernel
def _solve_trees(live: LiveTrees) -> float:
    """Each tree's best path."""
    edges, best, total, made = live.edges, live.best, live.linkings.total, 0.0
    add_up_chains(live.linkings, count_ties(live))
    for node in range(len(best) - 1, 0, -1):
        left, right, tie = edges[2 * node], edges[2 * node + 1], live.splits[node].linking
        left.through = left.value - (total[2 * tie] - total[2 * left.outer]) + best[left.child]
        paid = total[2 * tie + 1] - total[2 * right.outer + 1]
        right.through = right.value - paid + best[right.child]
        best[node] = max(left.through, right.through)
    for tree in range(len(live.trees)):
        made += best[live.trees[tree].root]
    return made


@lean_kernel
def _collect(live: LiveTrees, variables: Subproblems) -> float:
    """Put the multipliers in `profit`, as steps between adjacent pieces.

    Every piece collects the right multipliers, whose sum is returned; those on the left add the
    difference.
    """
    multiplier, steps, total = live.linkings.multiplier, variables.profit, 0.0
    for f in range(len(variables.choice)):
        for piece in range(variables.box.low[f], variables.box.high[f]):
            steps[piece] = 0.0
    for k in range(1, count_ties(live)):
        tie, difference = live.linkings.records[k], multiplier[2 * k] - multiplier[2 * k + 1]
        total += multiplier[2 * k + 1] + _ROUNDING * (multiplier[2 * k] + multiplier[2 * k + 1])
        if tie.start >= 0:
            steps[tie.start] += difference
            steps[tie.stop] -= difference
        else:
            _add_to_runs(variables.predicates, variables.box, tie.predicate, difference, steps)
    return total


@inner_kernel
def _add_to_runs(
    predicates: Predicates, box: Box, predicate: int, amount: float, steps: Array
) -> None:
    low, high = box.low[predicates.variable[predicate]], box.high[predicates.variable[predicate]]
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        start, stop = max(predicates.runs[run, 0], low), min(predicates.runs[run, 1], high)
        if start < stop:
            steps[start] += amount
            steps[stop] -= amount


@lean_kernel
def _solve_variables(variables: Subproblems, joint: Any) -> float:
    """Add the steps up to profits, and let each variable choose its best piece."""
    moves, extra, prices, profit = (
        variables.moves,
        variables.box.extra,
        variables.prices,
        variables.profit,
    )
    total = prices[0] * variables.room
    for limit in range(len(moves.most)):
        total += prices[1 + limit] * moves.most[limit]
    total *= 1 + _ROUNDING
    for f in range(len(variables.choice)):
        fee, collected, most, origin = 0.0, 0.0, -math.inf, moves.origin[f]
        for limit in range(len(moves.most)):
            fee += prices[1 + limit] * moves.among[limit, f]
        for piece in range(variables.box.low[f], variables.box.high[f]):
            collected += profit[piece]
            net = collected - prices[0] * extra[piece] - (fee if piece != origin else 0.0)
            if joint is not None:
                net += joint.pieces[piece].profit
            profit[piece] = net = net if extra[piece] < CLOSED else -math.inf
            if net > most:
                most, variables.choice[f] = net, piece
        total += most
    return total
