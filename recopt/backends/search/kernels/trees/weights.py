"""The constraints' weights in the bound.

Scaling all multipliers scales the bound, and at 0 it says nothing. So the *leading* weights keep
their sum: those of the constraints that still have trees, and of their pools; or else that of
the first binding term. The other terms' weights are free, as prices are.
"""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.curve_sums import aim_members, height_at, mean_score
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import DEAD, Box, Goals, LiveTrees
from recopt.backends.search.kernels.trees.terms import span_of_constraint, term_activity
from recopt.compiling import lean_kernel

_PACE = 0.2  # the largest change of a weight's logarithm
_LIGHTEST = 1e-3


@lean_kernel
def retire_decided_constraints(live: LiveTrees, constraints: Array) -> bool:
    """A constraint with no tree left has passed or failed, and the others lead. False if one
    failed."""
    for t in range(len(constraints)):
        constraints[t].is_leading = False
    for tree in range(len(live.trees)):
        constraints[live.trees[tree].constraint].is_leading = True
    for t in range(len(constraints)):
        if not (
            constraints[t].is_leading
            or (constraints[t].is_binding and constraints[t].curve_sum != NONE)
        ):
            if live.surplus[t] < 0 and constraints[t].is_binding:
                return False
            live.surplus[t] = 0.0
    return True


@lean_kernel
def lead_terms(live: LiveTrees, constraints: Array) -> float:
    """Give no weight to terms that do not bind. Returns the weighted span of one that leads."""
    span = 0.0
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.curve_sum != NONE and constraint.is_leading:
            constraints[constraint.curve_sum].is_leading = constraints[
                constraint.curve_sum
            ].is_binding
        if not constraint.is_binding:
            live.weights[t] = 0.0
        elif span == 0 and len(live.trees) == 0 and constraint.first_tree == constraint.stop_tree:
            live.weights[t] = max(live.weights[t], _LIGHTEST / span_of_constraint(constraint))
            constraint.is_leading, span = True, live.weights[t] * span_of_constraint(constraint)
    return span


@lean_kernel
def rebalance(
    live: LiveTrees, goals: Goals, joint: Any, box: Box, choice: Array, spread: float, wanted: Array
) -> None:
    """Move weight toward the leading constraints on which the trees' recent paths fell short."""
    constraints, rhs, weights = goals.constraints, goals.rhs, live.weights
    total, mean, widest, new_total = 0.0, 0.0, 0.02 * spread, 0.0
    for t in range(len(weights)):
        wanted[t], constraints[t].balanced_surplus = (
            constraints[t].is_leading * weights[t] / rhs[t].scale,
            constraints[t].mean_surplus,
        )
    if joint is not None:
        _stand_in_for_members(goals, joint, box, choice, wanted)
    for t in range(len(weights)):
        total, mean = (
            total + wanted[t],
            mean + (wanted[t] * constraints[t].balanced_surplus if wanted[t] else 0.0),
        )
    for t in range(len(weights)):
        widest = max(
            widest, abs(constraints[t].balanced_surplus - mean / total) if wanted[t] else 0.0
        )
    for t in range(len(weights)):
        if wanted[t]:
            wanted[t] *= math.exp(_PACE * (mean / total - constraints[t].balanced_surplus) / widest)
            wanted[t] = max(wanted[t], _LIGHTEST * total)
            new_total += wanted[t]
    for t in range(len(weights)):
        wanted[t] = wanted[t] * total / new_total * rhs[t].scale if wanted[t] else weights[t]
    if joint is not None:
        for t in range(len(weights)):
            if constraints[t].is_leading and constraints[t].first_tree == constraints[t].stop_tree:
                aim_members(joint, goals, box, t, weights, wanted)
    reweigh(live, wanted)


@lean_kernel
def _stand_in_for_members(
    goals: Goals, joint: Joint, box: Box, choice: Array, wanted: Array
) -> None:
    """A pool competes as one. Once it is certain, each member has its score's range to keep."""
    constraints, rhs = goals.constraints, goals.rhs
    for t in range(len(constraints)):
        if constraints[t].is_leading and constraints[t].first_tree == constraints[t].stop_tree:
            activity = term_activity(joint, constraints[t], choice)[0]
            constraints[t].balanced_surplus = rhs[t].scale * (activity - rhs[t].reject_below)
    for t in range(len(constraints)):
        constraint = constraints[t]
        if constraint.curve_sum == NONE or not constraint.is_leading:
            continue
        chosen = -term_activity(joint, constraint, choice)[0]
        constraint.balanced_surplus -= rhs[t].scale * chosen
        if constraints[constraint.curve_sum].is_leading:
            made = height_at(joint, box, constraint, mean_score(goals, t))
            rise = made - height_at(joint, box, constraint, chosen)
            constraints[constraint.curve_sum].balanced_surplus += (
                rhs[constraint.curve_sum].scale * rise
            )
            wanted[t] = 0.0


@lean_kernel
def reweigh(live: LiveTrees, wanted: Array) -> None:
    """Rescale the leaves, and the multipliers with them, to the `wanted` weights."""
    for tree in range(len(live.trees)):
        t = live.trees[tree].constraint
        factor = wanted[t] / live.weights[t]
        if factor == 1:
            continue
        stop = live.trees[tree + 1].root if tree + 1 < len(live.trees) else len(live.best)
        for edge in range(2 * live.trees[tree].root, 2 * stop):
            live.edges[edge].value *= factor if live.edges[edge].value > DEAD else 1.0
        for side in range(2 * live.trees[tree].first_linking, 2 * live.trees[tree].stop_linking):
            live.linkings.multiplier[side] *= factor
    for t in range(len(wanted)):
        if live.surplus[t]:
            live.surplus[t] *= wanted[t] / live.weights[t]
        live.weights[t] = wanted[t]


@lean_kernel
def blend_term_drift(
    joint: Joint,
    goals: Goals,
    weights: Array,
    choice: Array,
    blend: tuple[float, float],
    drift: Array,
) -> float:
    """Mix each free term's subgradient, its surplus against its span, into `drift`.

    Returns the squared length, leaving out weights that it would push below 0.
    """
    (newest, scale), norm = blend, 0.0
    for t in range(len(drift)):
        constraint = goals.constraints[t]
        if (
            constraint.is_binding
            and constraint.first_tree == constraint.stop_tree
            and not constraint.is_leading
        ):
            surplus = term_activity(joint, constraint, choice)[0] - goals.rhs[t].reject_below
            drift[t] += newest * (scale * surplus / span_of_constraint(constraint) - drift[t])
            norm += drift[t] * drift[t] * (drift[t] < 0 or weights[t] > 0)
    return norm
