"""Lower the bound by deflected subgradient steps (Camerini, Fratta and Maffioli, 1975) of Polyak's
length. A node starts from its parent's multipliers and their direction.

The constants trade steps against nodes; any values give valid bounds.
"""

import math
from typing import Any, NamedTuple

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.evaluate import side_of
from recopt.backends.search.kernels.trees.lagrangian import Subproblems, bound_at
from recopt.backends.search.kernels.trees.layout import DEAD, SUM, Goals, LiveTrees
from recopt.backends.search.kernels.trees.linking import count_ties, mark_passage
from recopt.backends.search.kernels.trees.terms import span_of_constraint, take_best_positions
from recopt.backends.search.kernels.trees.weights import blend_term_drift, lead_terms, rebalance
from recopt.compiling import kernel, lean_kernel, vector_kernel

_MOST_STEPS = 200
_FIRST_PACE, _FASTER, _SLOWER = 0.15, 1.1, 0.88
_NEWEST_SHARE = 0.25  # of the latest subgradient in the direction
_OVERSHOOT = 0.02  # how far below 0 to aim, against the spread of the activities
# So many steps must activity this much of what is still missing. Weights take longer to settle.
_PATIENCE, _PATIENCE_WITH_WEIGHTS = (8, 0.6), (12, 0.45)
_REBALANCE_EVERY = 3


class Drift(NamedTuple):
    """The direction of descent, besides the ties': a running mean of the subgradients."""

    prices: Array
    weights: Array


@kernel
def descend(live: LiveTrees, variables: Subproblems, goals: Goals, joint: Any) -> tuple[float, int]:
    """Step until the bound is negative or stalls. Returns it, and the number of steps."""
    spread, has_pools = 0.0, False
    if joint is not None:
        spread = lead_terms(live, goals.constraints)
        for t in range(len(goals.constraints)):
            has_pools |= goals.constraints[t].is_leading and goals.constraints[t].curve_sum != NONE
    weights, wanted = live.weights, copy_of(live.weights)
    drift = Drift(zeros(len(variables.prices)), zeros(len(weights)))
    has_rivals = len(live.trees) > 0 and live.trees[0].constraint != live.trees[-1].constraint
    period, least_progress = _PATIENCE_WITH_WEIGHTS if len(weights) > 1 else _PATIENCE
    lowest, pace, step, earlier = math.inf, _FIRST_PACE, 0, zeros(period)
    while True:
        bound = bound_at(live, variables, goals, joint)
        if step == 0:
            spread = spread or _spread(live)
        pace, lowest = pace * (_FASTER if bound < lowest else _SLOWER), min(lowest, bound)
        is_stalled = step >= period and earlier[step % period] < lowest * (1 + least_progress)
        if bound < 0 or is_stalled or step == _MOST_STEPS:
            return bound, step
        earlier[step % period], step = lowest, step + 1
        if not _step(
            live, variables, goals, joint, drift, step, pace * (lowest + _OVERSHOOT * spread)
        ):
            return bound, step
        if (has_rivals or has_pools) and step % _REBALANCE_EVERY == has_pools:
            rebalance(
                live, goals, joint, variables.box, variables.choice, spread / len(weights), wanted
            )


@lean_kernel
def _spread(live: LiveTrees) -> float:
    """How much the choices at the trees' roots matter: a scale for the bound."""
    total = 1e-6
    for tree in range(len(live.trees)):
        edges = live.edges[2 * live.trees[tree].root :]
        left = edges[0].value + live.best[edges[0].child]
        right = edges[1].value + live.best[edges[1].child]
        total += abs(left - right) if min(left, right) > DEAD / 2 else 0.0
    return total


@lean_kernel
def _step(
    live: LiveTrees,
    variables: Subproblems,
    goals: Goals,
    joint: Any,
    drift: Drift,
    step: int,
    descent: float,
) -> bool:
    """Move the multipliers so that the bound would fall by `descent`, were it linear."""
    newest = max(1.0 / (step + 0.01), _NEWEST_SHARE)
    scale = math.sqrt(len(live.trees) / 4 + 1.0)  # a price acts on all trees at once
    _follow_best_paths(live, goals, newest)
    _marks_to_subgradients(live, variables)
    direction, multiplier = (
        live.linkings.direction[: 2 * count_ties(live)],
        live.linkings.multiplier,
    )
    norm, lengthwise = _blend_multipliers(live.linkings.marks, direction, multiplier), 0.0
    if joint is not None:
        lengthwise = take_best_positions(joint, variables.choice) * (
            variables.moves.kinds[0] == SUM
        )
        blend = (newest, scale)
        norm += blend_term_drift(joint, goals, live.weights, variables.choice, blend, drift[1])
    norm += _blend_prices(variables, drift.prices, lengthwise, newest, scale)
    for f in range(len(variables.choice)):
        variables.visits[variables.choice[f]] += 1
    if not norm >= 1e-12:
        return False
    length = descent / norm
    for side in range(len(direction)):
        multiplier[side] = max(multiplier[side] - length * direction[side], 0.0)
    for r in range(len(drift.prices)):
        if _budget(variables, r) > 0:
            change = length * drift.prices[r] * scale / _budget(variables, r)
            variables.prices[r] = max(variables.prices[r] - change, 0.0)
    if joint is not None:
        for t in range(len(drift.weights)):
            change = length * drift.weights[t] * scale / span_of_constraint(goals.constraints[t])
            live.weights[t] = max(live.weights[t] - change, 0.0)
    return True


@lean_kernel
def _follow_best_paths(live: LiveTrees, goals: Goals, newest: float) -> None:
    """Mark the sides on which each tree's best leaf lies.

    Each constraint's `surplus` becomes a running mean of that of its trees' paths.
    """
    edges, last, share = live.edges, NONE, 0.0
    for tree in range(len(live.trees)):
        node, t, edge = live.trees[tree].root, live.trees[tree].constraint, 0
        while node:
            edge = 2 * node + (edges[2 * node].through < edges[2 * node + 1].through)
            mark_passage(live, edge)
            node = edges[edge].child
        constraint = goals.constraints[t]
        if t != last:
            share, last = newest * goals.rhs[t].scale / live.weights[t], t
            constraint.mean_surplus = (1 - newest) * constraint.mean_surplus + share * live.surplus[
                t
            ]
        constraint.mean_surplus += share * edges[edge].value


@lean_kernel
def _marks_to_subgradients(live: LiveTrees, variables: Subproblems) -> None:
    """For each side: whether the variable's choice lies on it, less whether the tree's leaf
    does."""
    marks, on_left, on_right = live.linkings.marks, 0.0, 0.0
    for k in range(1, count_ties(live)):
        tie = live.linkings.records[k]
        piece = variables.choice[tie.variable]
        is_left = (tie.start <= piece) & (piece < tie.stop)
        if tie.start < 0:
            _, first, runs = variables.predicates
            is_left = side_of(first, runs, tie.predicate, piece) == 0
        on_left, on_right = on_left + marks[2 * k], on_right + marks[2 * k + 1]
        marks[2 * k], marks[2 * k + 1] = is_left - on_left, 1 - is_left - on_right


@vector_kernel
def _blend_multipliers(subgradients: Array, drift: Array, multiplier: Array) -> float:
    """Mix the subgradients into `drift`, and clear them. Returns its squared length, leaving out
    multipliers that it would push below 0."""
    norm = 0.0
    for side in range(len(drift)):
        mixed = drift[side] + _NEWEST_SHARE * (subgradients[side] - drift[side])
        drift[side], subgradients[side] = mixed, 0.0
        norm += mixed * mixed if (mixed < 0) | (multiplier[side] > 0) else 0.0
    return norm


@lean_kernel
def _blend_prices(
    variables: Subproblems, drift: Array, lengthwise: float, newest: float, scale: float
) -> float:
    """The same for prices, whose subgradient is the share of each budget that is left."""
    moves, norm = variables.moves, 0.0
    for r in range(len(drift)):
        used, budget = 0.0 if r else lengthwise, _budget(variables, r)
        for f in range(len(variables.choice)):
            piece = variables.choice[f]
            used += (
                moves.among[r - 1, f] * (piece != moves.origin[f])
                if r
                else variables.box.extra[piece]
            )
        drift[r] += newest * (scale * (1.0 - used / budget if budget > 0 else 0.0) - drift[r])
        norm += drift[r] * drift[r] * (drift[r] < 0 or variables.prices[r] > 0)
    return norm


@lean_kernel
def _budget(variables: Subproblems, r: int) -> float:
    return float(variables.moves.most[r - 1]) if r else variables.room
