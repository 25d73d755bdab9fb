"""Depth-first branch and bound under a cost cutoff.

Each node asks whether its box has an accepted point within the cost cutoff. Whenever such a point
is found, the cutoff drops to just below its cost. So once no node is left, the last point found is
the cheapest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import NO, NONE, YES, Array, Request
from recopt.backends.search.kernels.trees.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.trees.box import copy_box, keep_span, narrow
from recopt.backends.search.kernels.trees.branching import (
    branch_on_cost,
    branch_on_split,
    branch_on_term,
    favoured_point,
    fix_by_reduced_cost,
)
from recopt.backends.search.kernels.trees.curve_sums import confine_scores, score_to_branch_on
from recopt.backends.search.kernels.trees.evaluate import is_pruned, may_pass
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import LiveTrees, Moves, PieceBox, SearchState
from recopt.backends.search.kernels.trees.leaf_lp import (
    cheapest_positions,
    round_positions,
    solve_leaf,
)
from recopt.backends.search.kernels.trees.local_search import DAMPING, improve, scatter, walk
from recopt.backends.search.kernels.trees.logic import disjunct_to_try
from recopt.backends.search.kernels.trees.pricing import cost_of, cutoff_below
from recopt.backends.search.kernels.trees.propagate import propagate
from recopt.backends.search.kernels.trees.prune import prune
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.backends.search.kernels.trees.snapshot import (
    branch_on_disjunct,
    branch_on_position,
    restore_snapshot,
    root_snapshot,
    take_snapshot,
)
from recopt.backends.search.kernels.trees.subgradient import descend
from recopt.backends.search.kernels.trees.tuning import NEGLIGIBLE
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.backends.search.kernels.trees.weights import retire_decided_constraints
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import LEAST_SHORTFALL

# How often local search runs; see `_is_due`.
_NODES_PER_CLIMB = 12  # on the whole trees
_CLIMB_RATE = 2.0
_RESTART_RATE = 1.5


class SearchNode(NamedTuple):
    """A part of the problem that is still to be searched."""

    box: PieceBox
    snapshot: Array  # its part of the `Joint`; empty if there is none
    # What the latest bound over this box, or over a larger one, left behind:
    live: LiveTrees
    prices: Array
    bound: float


@kernel
def search(
    state: SearchState,
    joint: Any,
    row_trees: LiveTrees,
    sides: Sides,
    request: Request,
    highest_cost: float,
    deadline: float,
) -> bool:
    """Find the cheapest accepted point that costs at most `highest_cost`, and keep it in `state`.

    `row_trees` are the whole trees, or what `improve` has left of them.
    Returns True if the search finished, which proves that there is no cheaper one.
    """
    predicates, goals = state.trees.predicates, state.goals
    moves, result, gap = state.moves, state.result, request.gap
    nearest = copy_of(moves.origin)
    choice = copy_of(moves.origin)
    point = copy_of(moves.origin)
    profit = zeros(len(moves.charges))
    box = copy_box(state.box)
    snapshot = np.empty(0, np.float64)
    if joint is not None:
        # The charges depend on the node's near ends, so `propagate` writes them into a copy.
        charges = np.empty(moves.charges.shape, np.float64)
        moves = Moves(moves.kinds, charges, moves.origin, moves.among, moves.most)
        snapshot = root_snapshot(joint, box, moves.origin, request.tightening)
    stack = [SearchNode(box, snapshot, row_trees, zeros(1 + len(moves.most)), math.inf)]
    visited = 0
    while len(stack):
        if request.clock[0] >= deadline:
            result.is_late = True
            return False
        if request.first_witness and result.cost < math.inf:
            return False
        node = stack.pop()
        cost_cutoff = min(highest_cost, cutoff_below(result.cost, gap))
        result.nodes += 1

        # Close the pieces that are out of reach.
        if joint is not None:
            restore_snapshot(joint, node.snapshot)
            room = propagate(
                joint, goals, state.moves.charges, moves, node.box, cost_cutoff, nearest
            )
            if room >= 0 and _branch_on_decisive_any(state, joint, node, nearest, stack):
                continue
        else:
            room = narrow(moves, joint, node.box, cost_cutoff, nearest)
        if room < 0:
            continue

        # Drop the leaves that are out of reach.
        live = prune(predicates, node.live, goals, node.box, room, node.bound, sides)
        if not retire_decided_constraints(live, goals.constraints):
            continue
        if joint is not None:
            confine_scores(live, joint, goals.constraints, node.box)

        # A negative bound proves that the node has no accepted point within the cost cutoff.
        subproblems = Subproblems(
            predicates=predicates,
            moves=moves,
            box=node.box,
            room=room,
            prices=copy_of(node.prices),
            profit=profit,
            choice=choice,
            visits=zeros(len(profit)),
        )
        bound, steps = descend(live, subproblems, goals, joint)
        result.work += (2 * steps + 10) * (len(live.best) + 50)
        if bound < 0:
            continue

        # Try some points, and branch unless one of them is accepted.
        favoured_point(subproblems, nearest, cost_cutoff, point)
        is_found = _try_points(state, joint, row_trees, live, nearest, point, cost_cutoff, visited)
        visited += 1
        node = SearchNode(node.box, node.snapshot, live, subproblems.prices, bound)
        if is_found:
            if not state.first_feasible:
                row_trees = improve(state, joint, row_trees, sides, point, gap)
            stack.append(node)  # to be visited again, under the new cost cutoff
        elif joint is not None:
            _branch_jointly(state, joint, node, subproblems, nearest, cost_cutoff, gap, stack)
        elif len(live.trees) > 0 or cost_of(moves, joint, nearest) > cost_cutoff:
            # Otherwise all points here fall in the same leaves, and the cheapest was just rejected.
            fix_by_reduced_cost(live, subproblems, joint, bound)
            _branch_on_pieces(node, subproblems, stack)
    return True


@kernel
def _try_points(
    state: SearchState,
    joint: Any,
    row_trees: LiveTrees,
    live: LiveTrees,
    nearest: Array,
    point: Array,
    cost_cutoff: float,
    visited: int,
) -> bool:
    """Try the node's favoured `point`, and then its cheapest. Returns whether the best improved.

    Now and then, local search climbs from the favoured point. If any accepted point will do, it
    also climbs from a random one, since the only accepted points may lie far from where a
    depth-first search begins. `visited` counts the earlier calls.
    """
    damping = DAMPING * min(cost_cutoff, 1e6) + NEGLIGIBLE
    if state.first_feasible and _is_due(visited, _RESTART_RATE):
        start = copy_of(nearest)
        scatter(state, joint, start, cost_cutoff, visited)
        if walk(state, joint, row_trees, start, cost_cutoff, 1000 * damping, NONE):
            return True
    period = 1 if is_pruned(state, row_trees) else _NODES_PER_CLIMB
    climbs = visited % period == 0 and _is_due(visited // period, _CLIMB_RATE)
    for is_favoured in (True, False):
        if not is_favoured:
            copy_into(point, nearest)
            climbs = False
        if joint is not None:
            if not is_favoured and len(live.trees) > 0:
                break
            cheapest_positions(joint, state.goals, state.moves, point)
            round_positions(joint, point)
        elif not climbs and not may_pass(state, live, point):
            continue
        if walk(state, joint, row_trees, point, cost_cutoff, damping if climbs else 0.0, NONE):
            return True
    return False


@lean_kernel
def _is_due(turn: int, rate: float) -> bool:
    """True at ``rate * sqrt(n)`` of the first n turns, so ever more rarely."""
    return int(rate * math.sqrt(turn + 1)) > int(rate * math.sqrt(turn))


@kernel
def _branch_on_pieces(node: SearchNode, subproblems: Subproblems, stack: list[SearchNode]) -> bool:
    """Push two children that share one variable's pieces between them.

    Returns False, and pushes nothing, if no tree is left and one point is the cheapest under every
    cost term.
    """
    later = copy_box(node.box)
    if len(node.live.trees) > 0:
        branch_on_split(node.live, subproblems, later)
    elif not branch_on_cost(node.box, subproblems.moves.charges, later):
        return False
    _push_children(node, later, node.snapshot, node.snapshot, stack)
    return True


@kernel
def _push_children(
    node: SearchNode,
    later: PieceBox,
    first_snapshot: Array,
    later_snapshot: Array,
    stack: list[SearchNode],
) -> None:
    """The child that is searched first takes over the node's box. The other gets `later`."""
    stack.append(SearchNode(later, later_snapshot, node.live, node.prices, node.bound))
    stack.append(SearchNode(node.box, first_snapshot, node.live, node.prices, node.bound))


@kernel
def _branch_on_decisive_any(
    state: SearchState, joint: Joint, node: SearchNode, nearest: Array, stack: list[SearchNode]
) -> bool:
    """Branch on an open ANY that is decisive, and return whether there was one.

    Every ANY with trees in it is decisive. So by the time that a node is pruned and bounded, it is
    known which trees bind.
    """
    if disjunct_to_try(joint.clauses, 0.0, YES) == NONE:
        return False
    _evaluate_near_ends(state, joint, nearest)
    first, later = branch_on_disjunct(joint, disjunct_to_try(joint.clauses, 0.0, YES))
    _push_children(node, copy_box(node.box), first, later, stack)
    return True


@kernel
def _evaluate_near_ends(state: SearchState, joint: Joint, point: Array) -> None:
    """Give the clauses their shortfalls at the near ends of the point's pieces."""
    for f in range(len(point)):
        joint.variables[f].position = joint.pieces[point[f]].near
    is_accepted(state, joint, point)


@kernel
def _branch_jointly(
    state: SearchState,
    joint: Joint,
    node: SearchNode,
    subproblems: Subproblems,
    nearest: Array,
    cost_cutoff: float,
    gap: float,
    stack: list[SearchNode],
) -> None:
    """Branch on the first of these that applies:

    1. a score whose curve lies too far below its envelope;
    2. an ANY that the favoured point fails;
    3. with no tree left, a variable of a binding term, or else any open ANY;
    4. a tree's split, or pieces that the cost terms rank differently;
    5. a position within a piece, unless a linear program finishes the node.
    """
    live, goals = node.live, state.goals
    point = copy_of(nearest)
    if disjunct_to_try(joint.clauses, 0.0, NO) != NONE:
        favoured_point(subproblems, nearest, cost_cutoff, point)
        _evaluate_near_ends(state, joint, point)
    score, cut = score_to_branch_on(joint, goals, state.box, node.box, live.weights, node.bound)
    fix_by_reduced_cost(live, subproblems, joint, node.bound)
    disjunct = disjunct_to_try(joint.clauses, LEAST_SHORTFALL, NO)
    later = copy_box(node.box)
    snapshot = take_snapshot(joint)

    if score != NONE:
        keep_span(node.box, score, cut, node.box.high[score])
        keep_span(later, score, later.low[score], cut)
        _push_children(node, later, snapshot, snapshot, stack)
        return
    if disjunct == NONE and len(live.trees) == 0:
        if branch_on_term(joint, goals.constraints, live.weights, subproblems, later):
            _push_children(node, later, snapshot, snapshot, stack)
            return
        disjunct = disjunct_to_try(joint.clauses, 0.0, NO)
    if disjunct != NONE:
        first, second = branch_on_disjunct(joint, disjunct)
        _push_children(node, later, first, second, stack)
        return
    if _branch_on_pieces(
        SearchNode(node.box, snapshot, live, node.prices, node.bound), subproblems, stack
    ):
        return

    # Only the choice of positions is left. `propagate` puts the remaining pieces in `point`.
    charges = state.moves.charges
    if propagate(joint, goals, charges, subproblems.moves, node.box, cost_cutoff, point) < 0:
        return
    f, position = solve_leaf(state, joint, point, cost_cutoff, gap)
    if f != NONE:
        first, second = branch_on_position(joint, f, point[f], position)
        _push_children(node, copy_box(node.box), first, second, stack)
