"""Lower the bound by deflected subgradient steps (Camerini, Fratta and Maffioli, 1975).

The direction is a running mean of the subgradients, and the step has Polyak's length. A node starts
from its parent's multipliers and their direction. The constants trade steps against nodes; any
values give valid bounds.
"""

import math
from typing import Any, NamedTuple

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.evaluate import goes_left, queue_child, queue_roots
from recopt.backends.search.kernels.trees.lagrangian import Subproblems, bound_at
from recopt.backends.search.kernels.trees.layout import DEAD, SUM, Goals, LiveTrees
from recopt.backends.search.kernels.trees.linking import mark_edge, stop_of_linkings
from recopt.backends.search.kernels.trees.terms import activity_range, take_best_positions
from recopt.backends.search.kernels.trees.weights import (
    choose_leading_terms,
    rebalance,
    update_weight_direction,
)
from recopt.compiling import kernel, lean_kernel, vector_kernel

_MOST_STEPS = 200
_FIRST_STEP_SIZE = 0.15
_GROWTH, _SHRINKAGE = 1.1, 0.88  # of the step size, after a new lowest bound and otherwise
_NEWEST_SHARE = 0.25  # of the latest subgradient in the direction
_OVERSHOOT = 0.02  # how far below 0 to aim, as a share of the spread of the activities
_REBALANCE_EVERY = 3

# The descent goes on while so many steps lower the bound by this share of what is left of it.
# Several weights take longer to settle.
_PATIENCE = (7, 0.45)
_PATIENCE_WITH_WEIGHTS = (12, 0.45)


class DualDirection(NamedTuple):
    """The direction for the prices and the weights. The linking constraints keep their own."""

    prices: Array
    weights: Array


@kernel
def descend(
    live: LiveTrees, subproblems: Subproblems, goals: Goals, joint: Any
) -> tuple[float, int]:
    """Step until the bound is negative or stalls. Returns the last bound and the number of steps.

    `live` and `subproblems` are left at the multipliers of that bound.
    """
    spread = 0.0
    has_curve_sums = False
    if joint is not None:
        spread = choose_leading_terms(live, goals.constraints)
        for t in range(len(goals.constraints)):
            if goals.constraints[t].is_leading and goals.constraints[t].curve_sum != NONE:
                has_curve_sums = True
    trees, weights = live.trees, live.weights
    has_several_forests = len(trees) > 0 and trees[0].constraint != trees[-1].constraint
    rebalances = has_several_forests or has_curve_sums
    first_rebalance = 1 if has_curve_sums else 0  # the curves' slopes need setting at once
    wanted = copy_of(weights)
    direction = DualDirection(zeros(len(subproblems.prices)), zeros(len(weights)))
    period, least_progress = _PATIENCE_WITH_WEIGHTS if len(weights) > 1 else _PATIENCE
    earlier = zeros(period)  # the lowest bound as of each of the last steps, in a ring
    lowest = math.inf
    step_size = _FIRST_STEP_SIZE
    step = 0
    while True:
        bound = bound_at(live, subproblems, goals, joint)
        if step == 0 and spread == 0:
            spread = _spread_at_roots(live)
        step_size *= _GROWTH if bound < lowest else _SHRINKAGE
        lowest = min(lowest, bound)
        is_stalled = step >= period and earlier[step % period] < lowest * (1 + least_progress)
        if bound < 0 or is_stalled or step == _MOST_STEPS:
            return bound, step
        earlier[step % period] = lowest
        step += 1
        descent = step_size * (lowest + _OVERSHOOT * spread)
        if not _step(live, subproblems, goals, joint, direction, step, descent):
            return bound, step
        if rebalances and step % _REBALANCE_EVERY == first_rebalance:
            box, choice = subproblems.box, subproblems.choice
            rebalance(live, goals, joint, box, choice, spread / len(weights), wanted)


@lean_kernel
def _spread_at_roots(live: LiveTrees) -> float:
    """How much the choices at the trees' roots matter in all: a scale for the bound."""
    total = 1e-6
    for tree in range(len(live.trees)):
        root = live.trees[tree].root
        left_edge, right_edge = live.edges[2 * root], live.edges[2 * root + 1]
        left = left_edge.value + live.best[left_edge.child]
        right = right_edge.value + live.best[right_edge.child]
        if min(left, right) > DEAD / 2:
            total += abs(left - right)
    return total


@lean_kernel
def _step(
    live: LiveTrees,
    subproblems: Subproblems,
    goals: Goals,
    joint: Any,
    direction: DualDirection,
    step: int,
    descent: float,
) -> bool:
    """Move multipliers, prices and free weights so that a linear bound would fall by `descent`.

    Also counts the variables' choices in `visits`. Returns False, and moves nothing, if the
    direction is 0.
    """
    newest_share = max(1.0 / (step + 0.01), _NEWEST_SHARE)
    scale = math.sqrt(len(live.trees) / 4 + 1.0)  # a price acts on all trees at once
    choice = subproblems.choice

    # Update the direction, and add up its squared length.
    _follow_best_paths(live, goals, newest_share)
    _marks_to_subgradients(live, subproblems)
    multiplier = live.linkings.multiplier
    by_side = live.linkings.direction[: 2 * stop_of_linkings(live)]
    norm = _update_multiplier_direction(live.linkings.marks, by_side, multiplier)
    cost_of_positions = 0.0
    if joint is not None:
        added = take_best_positions(joint, choice)
        if subproblems.moves.kinds[0] == SUM:
            cost_of_positions = added
        norm += update_weight_direction(
            joint, goals, live.weights, choice, newest_share, scale, direction.weights
        )
    norm += _update_price_direction(
        subproblems, direction.prices, cost_of_positions, newest_share, scale
    )
    for f in range(len(choice)):
        subproblems.visits[choice[f]] += 1
    if not norm >= 1e-12:  # written so that NaN stops too
        return False

    # Step against it, and keep everything at 0 or above.
    length = descent / norm
    for side in range(len(by_side)):
        multiplier[side] = max(multiplier[side] - length * by_side[side], 0.0)
    for k in range(len(direction.prices)):
        budget = _budget(subproblems, k)
        if budget > 0:
            change = length * direction.prices[k] * scale / budget
            subproblems.prices[k] = max(subproblems.prices[k] - change, 0.0)
    if joint is not None:
        for t in range(len(direction.weights)):
            change = length * direction.weights[t] * scale / activity_range(goals.constraints[t])
            live.weights[t] = max(live.weights[t] - change, 0.0)
    return True


@lean_kernel
def _follow_best_paths(live: LiveTrees, goals: Goals, newest_share: float) -> None:
    """Mark the sides on which each tree's best leaf lies, and update each `mean_surplus`."""
    edges = live.edges
    for t in range(len(goals.constraints)):
        count = queue_roots(live, goals.constraints, t)
        if count == 0:
            continue
        surplus = live.surplus[t]
        i = 0
        while i < count:
            node = live.queue[i]
            goes_right = edges[2 * node].through < edges[2 * node + 1].through
            edge = 2 * node + goes_right
            mark_edge(live, edge)
            surplus += edges[edge].value
            count = queue_child(live, count, edge)
            i += 1
        constraint = goals.constraints[t]
        newest = goals.rhs[t].scale * surplus / live.weights[t]
        constraint.mean_surplus = (
            1 - newest_share
        ) * constraint.mean_surplus + newest_share * newest


@lean_kernel
def _marks_to_subgradients(live: LiveTrees, subproblems: Subproblems) -> None:
    """Replace each side's mark by  [the variable's choice lies on it] - [the best leaf does]."""
    marks = live.linkings.marks
    leaf_is_left, leaf_is_right = 0.0, 0.0  # from the running sums of the marks: 0 or 1
    for k in range(1, stop_of_linkings(live)):
        linking = live.linkings.records[k]
        is_left = goes_left(linking, subproblems.predicates, subproblems.choice[linking.variable])
        leaf_is_left += marks[2 * k]
        leaf_is_right -= marks[2 * k + 1]
        marks[2 * k] = is_left - leaf_is_left
        marks[2 * k + 1] = 1 - is_left - leaf_is_right


@vector_kernel
def _update_multiplier_direction(subgradients: Array, direction: Array, multiplier: Array) -> float:
    """Mix the subgradients into `direction`, and clear them.

    Returns its squared length, leaving out the multipliers that it would push below 0.
    """
    norm = 0.0
    for side in range(len(direction)):
        mixed = direction[side] + _NEWEST_SHARE * (subgradients[side] - direction[side])
        direction[side], subgradients[side] = mixed, 0.0
        # Free of branches on purpose, so that the loop is vectorized.
        norm += mixed * mixed if (mixed < 0) | (multiplier[side] > 0) else 0.0
    return norm


@lean_kernel
def _update_price_direction(
    subproblems: Subproblems,
    direction: Array,
    cost_of_positions: float,
    newest_share: float,
    scale: float,
) -> float:
    """Mix into `direction` the prices' subgradients: the share of each budget that is left.

    Returns its squared length, leaving out the prices that it would push below 0.
    """
    moves, choice = subproblems.moves, subproblems.choice
    norm = 0.0
    for k in range(len(direction)):
        if k == 0:
            used = cost_of_positions
            for f in range(len(choice)):
                used += subproblems.box.extra[choice[f]]
        else:
            used = 0.0
            for f in range(len(choice)):
                if moves.among[k - 1, f] and choice[f] != moves.origin[f]:
                    used += 1
        budget = _budget(subproblems, k)
        share_left = 1.0 - used / budget if budget > 0 else 0.0
        direction[k] += newest_share * (scale * share_left - direction[k])
        if direction[k] < 0 or subproblems.prices[k] > 0:
            norm += direction[k] * direction[k]
    return norm


@lean_kernel
def _budget(subproblems: Subproblems, k: int) -> float:
    """What price k is paid for: the room, or the changes that limit k - 1 allows."""
    return subproblems.room if k == 0 else float(subproblems.moves.most[k - 1])
