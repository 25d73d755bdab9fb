"""Depth-first branch and bound under a cost cutoff."""

import math
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import NO, NONE, YES, Array, Request
from recopt.backends.search.kernels.trees.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.trees.box import copied, keep_span, narrow
from recopt.backends.search.kernels.trees.branching import (
    close_losers,
    divide_by_cost,
    divide_on_split,
    divide_on_term,
    favoured_point,
)
from recopt.backends.search.kernels.trees.curve_sums import confine_scores, loosest_score
from recopt.backends.search.kernels.trees.evaluate import may_pass
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import Box, LiveTrees, Moves, SearchState
from recopt.backends.search.kernels.trees.leaf_lp import (
    cheapest_positions,
    round_positions,
    solve_leaf,
)
from recopt.backends.search.kernels.trees.local_search import DAMPING, improve, scatter, walk
from recopt.backends.search.kernels.trees.logic import disjunct_to_try
from recopt.backends.search.kernels.trees.pricing import below, cost_of
from recopt.backends.search.kernels.trees.propagate import propagate
from recopt.backends.search.kernels.trees.prune import prune
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.backends.search.kernels.trees.state import (
    parted_at,
    parted_on_disjunct,
    restore,
    saved,
    starting_state,
)
from recopt.backends.search.kernels.trees.subgradient import descend
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.backends.search.kernels.trees.weights import retire_decided_constraints
from recopt.compiling import kernel, lean_kernel

_CLIMB_EVERY, _CLIMBS, _RESTARTS = 12, 2.0, 1.5


class Node(NamedTuple):
    """A box and a joint `state` to search, with its parent's trees, prices and bound."""

    box: Box
    state: Array
    above: LiveTrees
    prices: Array
    bound: float


@kernel
def search(
    walker: SearchState,
    joint: Any,
    whole: LiveTrees,
    sides: Sides,
    request: Request,
    deadline: float,
) -> bool:
    """Find the cheapest accepted point within the cost cutoff. False if the search was cut
    short."""
    predicates, moves, result = walker.trees.predicates, walker.moves, walker.result
    nearest, choice, point = copy_of(moves.origin), copy_of(moves.origin), copy_of(moves.origin)
    profit, state, visited = zeros(len(moves.charges)), zeros(NONE + 1), 0
    box = copied(walker.box)
    if joint is not None:
        charges = np.empty(moves.charges.shape, np.float64)
        moves = Moves(moves.kinds, charges, moves.origin, moves.among, moves.most)
        state = starting_state(joint, box, moves.origin, request.tightening)
    stack = [Node(box, state, whole, zeros(1 + len(moves.most)), math.inf)]
    while len(stack):
        if request.clock[0] >= deadline:
            result.is_late = True
            return False
        if request.first_witness and result.cost < math.inf:
            return False
        node, cost_cutoff = stack.pop(), min(request.cost_cutoff, below(result.cost, request.gap))
        result.nodes += 1
        if joint is not None:
            restore(joint, node.state)
            room = propagate(
                joint, walker.goals, walker.moves.charges, moves, node.box, cost_cutoff, nearest
            )
            if room >= 0 and _decide_first(walker, joint, node, nearest, stack):
                continue
        else:
            room = narrow(moves, joint, node.box, cost_cutoff, nearest)
        if room < 0:
            continue
        constraints, limits = walker.goals.constraints, (room, node.bound)
        live = prune(predicates, node.above, walker.goals, node.box, limits, sides)
        if not retire_decided_constraints(live, constraints):
            continue
        if joint is not None:
            confine_scores(live, joint, constraints, node.box)
        prices, visits = copy_of(node.prices), zeros(len(profit))
        variables = Subproblems(predicates, moves, node.box, room, prices, profit, choice, visits)
        bound, steps = descend(live, variables, walker.goals, joint)
        result.work += (2 * steps + 10) * (len(live.best) + 50)
        if bound < 0:
            continue
        favoured_point(variables, nearest, cost_cutoff, point)
        is_found = _look_around(
            walker, joint, live, nearest, point, cost_cutoff, visited, request.gap
        )
        visited += 1
        node = Node(node.box, node.state, live, prices, bound)
        if is_found:
            stack.append(node)
        elif joint is not None:
            _branch_jointly(
                walker, joint, node, variables, nearest, cost_cutoff, request.gap, stack
            )
        elif len(live.trees) or cost_of(moves, joint, nearest) > cost_cutoff:
            # Otherwise all points here fall in the same leaves, and the cheapest was just refused.
            close_losers(live, variables, joint, bound)
            _divide(node, variables, stack)
    return True


@kernel
def _look_around(
    walker: SearchState,
    joint: Any,
    live: LiveTrees,
    nearest: Array,
    point: Array,
    cost_cutoff: float,
    visited: int,
    gap: float,
) -> bool:
    """Try the node's favoured `point`, now and then climbing from it, and its cheapest one.

    Where any action will do, also climb from a random point: the one good corner may lie far from
    where a depth-first search begins.
    """
    damping = DAMPING * min(cost_cutoff, 1e6) + 1e-12
    if walker.first_feasible and _is_due(visited, _RESTARTS):
        start = copy_of(nearest)
        scatter(walker, joint, start, cost_cutoff, visited)
        if walk(walker, joint, start, cost_cutoff, 1000 * damping, NONE):
            return True
    damping *= visited % _CLIMB_EVERY == 0 and _is_due(visited // _CLIMB_EVERY, _CLIMBS)
    for attempt in range(2):
        if joint is not None:
            if attempt and len(live.trees):
                break
            cheapest_positions(joint, walker.goals, walker.moves, point)
            round_positions(joint, point)
        is_hopeful = joint is not None or damping > 0
        is_hopeful = is_hopeful or may_pass(live, walker.trees.predicates, point)
        if is_hopeful and walk(walker, joint, point, cost_cutoff, damping, NONE):
            if not walker.first_feasible:
                improve(walker, joint, point, gap)
            return True
        copy_into(point, nearest)
        damping = 0.0
    return False


@lean_kernel
def _is_due(turn: int, rate: float) -> bool:
    """Ever more rarely: at ``rate * sqrt(n)`` of the first n turns."""
    return int(rate * math.sqrt(turn + 1)) > int(rate * math.sqrt(turn))


@kernel
def _divide(node: Node, variables: Subproblems, stack: list[Node]) -> bool:
    later = copied(node.box)
    if len(node.above.trees):
        divide_on_split(node.above, variables, later)
    elif not divide_by_cost(node.box, variables.moves.charges, later):
        return False
    _push(node, later, node.state, node.state, stack)
    return True


@kernel
def _push(
    node: Node, later: Box, first_state: Array, later_state: Array, stack: list[Node]
) -> None:
    stack.append(Node(later, later_state, node.above, node.prices, node.bound))
    stack.append(Node(node.box, first_state, node.above, node.prices, node.bound))


@kernel
def _decide_first(
    walker: SearchState, joint: Joint, node: Node, nearest: Array, stack: list[Node]
) -> bool:
    """Branch on a decisive ANY first. One with trees always is, so the trees to bound are known."""
    if disjunct_to_try(joint.clauses, 0.0, YES) == NONE:
        return False
    _judge_near_ends(walker, joint, nearest)
    first, later = parted_on_disjunct(joint, disjunct_to_try(joint.clauses, 0.0, YES))
    _push(node, copied(node.box), first, later, stack)
    return True


@kernel
def _judge_near_ends(walker: SearchState, joint: Joint, point: Array) -> None:
    for f in range(len(point)):
        joint.variables[f].position = joint.pieces[point[f]].near
    is_accepted(walker, joint, point)


@kernel
def _branch_jointly(
    walker: SearchState,
    joint: Joint,
    node: Node,
    variables: Subproblems,
    nearest: Array,
    cost_cutoff: float,
    gap: float,
    stack: list[Node],
) -> None:
    """Branch on a score, an ANY that the favoured point misses, a split, a piece, or within one."""
    live, goals, point = node.above, walker.goals, copy_of(nearest)
    if disjunct_to_try(joint.clauses, 0.0, NO) != NONE:
        favoured_point(variables, nearest, cost_cutoff, point)
        _judge_near_ends(walker, joint, point)
    score, cut = loosest_score(joint, goals, walker.box, node.box, live.weights, node.bound)
    close_losers(live, variables, joint, node.bound)
    disjunct, later = disjunct_to_try(joint.clauses, 1e-30, NO), copied(node.box)
    state = saved(joint)
    if score != NONE:
        keep_span(node.box, score, cut, node.box.high[score])
        keep_span(later, score, later.low[score], cut)
        _push(node, later, state, state, stack)
        return
    if disjunct == NONE and len(live.trees) == 0:
        disjunct = disjunct_to_try(joint.clauses, 0.0, NO)
        if divide_on_term(joint, goals.constraints, live.weights, variables, later):
            _push(node, later, state, state, stack)
            return
    if disjunct != NONE:
        first, second = parted_on_disjunct(joint, disjunct)
        _push(node, later, first, second, stack)
    elif not _divide(Node(node.box, state, live, node.prices, node.bound), variables, stack):
        if (
            propagate(
                joint, goals, walker.moves.charges, variables.moves, node.box, cost_cutoff, point
            )
            < 0
        ):
            return
        f, at = solve_leaf(walker, joint, point, cost_cutoff, gap)
        if f != NONE:
            first, second = parted_at(joint, f, point[f], at)
            _push(node, copied(node.box), first, second, stack)
