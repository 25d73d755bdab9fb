"""The constraints' weights in the bound.

Scaling all multipliers scales the bound, and at 0 it says nothing. So the weights of the *leading*
constraints keep their sum. Those are the constraints that still have trees, and their curve sums;
or, with no tree left, the first binding sum of terms. The other weights are *free*: they take
subgradient steps, as prices do.
"""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.curve_sums import (
    adjust_score_weights,
    height_at,
    mean_score,
)
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import DEAD, Goals, LiveTrees, PieceBox
from recopt.backends.search.kernels.trees.terms import activity_range, term_activity
from recopt.backends.search.kernels.trees.tuning import LEAST_WEIGHT_SHARE
from recopt.compiling import lean_kernel

_STEP_SIZE = 0.2  # the largest change in the logarithm of a leading weight


@lean_kernel
def retire_decided_constraints(live: LiveTrees, constraints: Array) -> bool:
    """Mark the constraints that still have trees as leading, and take the others' surplus out.

    With no tree left, the sign of the surplus decides a constraint. Returns False if a binding one
    fails. A binding score constraint is not decided, since it also has its variable.
    """
    for t in range(len(constraints)):
        constraints[t].is_leading = False
    for tree in range(len(live.trees)):
        constraints[live.trees[tree].constraint].is_leading = True
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.is_leading or (constraint.is_binding and constraint.curve_sum != NONE):
            continue
        if constraint.is_binding and live.surplus[t] < 0:
            return False
        live.surplus[t] = 0.0
    return True


@lean_kernel
def choose_leading_terms(live: LiveTrees, constraints: Array) -> float:
    """Mark the sums of terms that lead, and give the weight 0 to constraints that do not bind.

    With no tree left, returns the leading constraint's weighted range, as a scale for the bound.
    Otherwise returns 0.
    """
    spread = 0.0
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.curve_sum != NONE and constraint.is_leading:
            curve_sum = constraints[constraint.curve_sum]
            curve_sum.is_leading = curve_sum.is_binding
        if not constraint.is_binding:
            live.weights[t] = 0.0
        elif spread == 0 and len(live.trees) == 0 and constraint.first_tree == constraint.stop_tree:
            constraint.is_leading = True
            live.weights[t] = max(live.weights[t], LEAST_WEIGHT_SHARE / activity_range(constraint))
            spread = live.weights[t] * activity_range(constraint)
    return spread


@lean_kernel
def rebalance(
    live: LiveTrees,
    goals: Goals,
    joint: Any,
    box: PieceBox,
    choice: Array,
    spread: float,
    wanted: Array,
) -> None:
    """Move weight toward the leading constraints with the least surplus on recent best paths.

    This is a step of exponentiated gradient descent on ``weight / scale``, whose sum it keeps.
    `spread` is a scale for the surpluses, and `wanted` is scratch space for the new weights.
    """
    constraints, rhs, weights = goals.constraints, goals.rhs, live.weights
    for t in range(len(weights)):
        wanted[t] = weights[t] / rhs[t].scale if constraints[t].is_leading else 0.0
        constraints[t].balanced_surplus = constraints[t].mean_surplus
    if joint is not None:
        _balance_curve_sums(goals, joint, box, choice, wanted)

    # From here on, the constraints that take part are those whose `wanted` is not 0.
    total, weighted_surplus = 0.0, 0.0
    for t in range(len(weights)):
        if wanted[t] != 0:
            total += wanted[t]
            weighted_surplus += wanted[t] * constraints[t].balanced_surplus
    mean = weighted_surplus / total
    widest = 0.02 * spread
    for t in range(len(weights)):
        if wanted[t] != 0:
            widest = max(widest, abs(constraints[t].balanced_surplus - mean))
    new_total = 0.0
    for t in range(len(weights)):
        if wanted[t] != 0:
            wanted[t] *= math.exp(_STEP_SIZE * (mean - constraints[t].balanced_surplus) / widest)
            wanted[t] = max(wanted[t], LEAST_WEIGHT_SHARE * total)
            new_total += wanted[t]
    for t in range(len(weights)):
        wanted[t] = wanted[t] * total / new_total * rhs[t].scale if wanted[t] != 0 else weights[t]

    if joint is not None:
        for t in range(len(weights)):
            if constraints[t].is_leading and constraints[t].first_tree == constraints[t].stop_tree:
                adjust_score_weights(joint, goals, box, t, weights, wanted)
    reweigh(live, wanted)


@lean_kernel
def _balance_curve_sums(
    goals: Goals, joint: Joint, box: PieceBox, choice: Array, wanted: Array
) -> None:
    """Write the `balanced_surplus` of leading curve sums and of their score constraints.

    A curve sum's is taken at the trees' mean scores. It takes part in `rebalance` in place of its
    score constraints, whose `wanted` becomes 0. If it no longer binds, they take part themselves,
    with the mean score less the chosen value of their variable.
    """
    constraints, rhs = goals.constraints, goals.rhs
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.is_leading and constraint.first_tree == constraint.stop_tree:
            activity = term_activity(joint, constraint, choice)[0]
            constraint.balanced_surplus = rhs[t].scale * (activity - rhs[t].reject_below)
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.curve_sum == NONE or not constraint.is_leading:
            continue
        chosen_score = -term_activity(joint, constraint, choice)[0]  # its one term is -score
        constraint.balanced_surplus -= rhs[t].scale * chosen_score
        curve_sum = constraints[constraint.curve_sum]
        if curve_sum.is_leading:
            at_mean = height_at(joint, box, constraint, mean_score(goals, t))
            at_choice = height_at(joint, box, constraint, chosen_score)
            curve_sum.balanced_surplus += rhs[constraint.curve_sum].scale * (at_mean - at_choice)
            wanted[t] = 0.0


@lean_kernel
def reweigh(live: LiveTrees, wanted: Array) -> None:
    """Change the weights to `wanted`, and rescale leaves, multipliers and surpluses with them."""
    for node in range(1, len(live.splits)):
        t = live.splits[node].constraint
        factor = wanted[t] / live.weights[t]
        for edge in range(2 * node, 2 * node + 2):
            # A DEAD leaf keeps its value. Free of branches on purpose: those cannot be predicted.
            live.edges[edge].value *= factor if live.edges[edge].value > DEAD else 1.0
    for tree in range(len(live.trees)):
        own = live.trees[tree]
        factor = wanted[own.constraint] / live.weights[own.constraint]
        for side in range(2 * own.first_linking, 2 * own.stop_linking):
            live.linkings.multiplier[side] *= factor
    for t in range(len(wanted)):
        if live.surplus[t] != 0:  # where it is 0, the old weight may be 0 too
            live.surplus[t] *= wanted[t] / live.weights[t]
        live.weights[t] = wanted[t]


@lean_kernel
def update_weight_direction(
    joint: Joint,
    goals: Goals,
    weights: Array,
    choice: Array,
    newest_share: float,
    scale: float,
    direction: Array,
) -> float:
    """Mix into `direction` each free weight's subgradient: its surplus as a share of its range.

    Returns its squared length, leaving out the weights that it would push below 0.
    """
    norm = 0.0
    for t in range(len(direction)):
        constraint = goals.constraints[t]
        has_trees = constraint.first_tree < constraint.stop_tree
        if has_trees or constraint.is_leading or not constraint.is_binding:
            continue
        surplus = term_activity(joint, constraint, choice)[0] - goals.rhs[t].reject_below
        direction[t] += newest_share * (scale * surplus / activity_range(constraint) - direction[t])
        if direction[t] < 0 or weights[t] > 0:
            norm += direction[t] * direction[t]
    return norm
