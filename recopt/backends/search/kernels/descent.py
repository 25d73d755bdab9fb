"""Lower the bound by deflected subgradient steps (Camerini, Fratta and Maffioli, 1975) of Polyak's
length. A node starts from its parent's multipliers.

The constants trade steps against nodes; any values give valid bounds.
"""

import math
from typing import Any, NamedTuple

from recopt.backends.search.kernels.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.dual import Subproblems, bound_at
from recopt.backends.search.kernels.layout import DEAD, NONE, SUM, Array, Goals, LiveTrees
from recopt.backends.search.kernels.tables import span_of_test, take_best_positions
from recopt.backends.search.kernels.trees import side_of
from recopt.backends.search.kernels.weights import (
    blend_table_drift,
    lead_tables,
    rebalance,
    reweigh,
)
from recopt.compiling import kernel, lean_kernel

_MOST_STEPS = 200
_FIRST_PACE, _FASTER, _SLOWER = 0.25, 1.1, 0.88
_NEWEST_SHARE = 0.35  # of the latest subgradient in the direction
_OVERSHOOT = 0.02  # how far below 0 to aim, against the spread of the gains
_PERIOD, _LEAST_PROGRESS = 10, 0.5  # a period must gain this much of what is still missing
_REBALANCE_EVERY = 5


class Drift(NamedTuple):
    """The direction of descent: a running mean of the subgradients."""

    multipliers: Array
    prices: Array
    weights: Array


@kernel
def descend(live: LiveTrees, axes: Subproblems, goals: Goals, joint: Any) -> tuple[float, int]:
    """Step until the bound is negative or stalls. Returns it, and the number of steps."""
    spread, has_pools = 0.0, False
    if joint is not None:
        spread = lead_tables(live, goals.tests)
        for t in range(len(goals.tests)):
            has_pools |= goals.tests[t].is_leading and goals.tests[t].pool != NONE
    multiplier, prices, weights = live.multiplier, axes.prices, live.weights
    kept, wanted = Drift(copy_of(multiplier), copy_of(prices), copy_of(weights)), copy_of(weights)
    drift = Drift(zeros(len(multiplier)), zeros(len(prices)), zeros(len(weights)))
    has_rivals = len(live.trees) > 0 and live.trees[0].test != live.trees[-1].test
    lowest, checkpoint, pace, step, is_last = math.inf, math.inf, _FIRST_PACE, 0, False
    while True:
        bound = bound_at(live, axes, goals, joint)
        if bound < 0 or is_last:
            return bound, step
        if step == 0:
            spread = spread or _spread(live)
        pace *= _FASTER if bound < lowest else _SLOWER
        if bound < lowest:
            lowest = bound
            copy_into(kept.multipliers, multiplier)
            copy_into(kept.prices, prices)
            copy_into(kept.weights, weights)
        if step % _PERIOD == 0:
            is_last = checkpoint - lowest < _LEAST_PROGRESS * lowest or step >= _MOST_STEPS
            checkpoint = lowest
        step += 1
        descent = pace * (lowest + _OVERSHOOT * spread)
        if is_last or not _step(live, axes, goals, joint, drift, step, descent):
            reweigh(live, kept.weights)
            copy_into(multiplier, kept.multipliers)
            copy_into(prices, kept.prices)
            is_last = True
        elif (has_rivals or has_pools) and step % _REBALANCE_EVERY == has_pools:
            rebalance(live, goals, joint, axes.box, axes.choice, spread / len(weights), wanted)


@lean_kernel
def _spread(live: LiveTrees) -> float:
    """How much the choices at the trees' roots matter: a scale for the bound."""
    total = 1e-6
    for tree in range(len(live.trees)):
        edge = 2 * live.trees[tree].root
        left = live.value[edge] + live.best[live.child[edge]]
        right = live.value[edge + 1] + live.best[live.child[edge + 1]]
        total += abs(left - right) if min(left, right) > DEAD / 2 else 0.0
    return total


@lean_kernel
def _step(
    live: LiveTrees,
    axes: Subproblems,
    goals: Goals,
    joint: Any,
    drift: Drift,
    step: int,
    descent: float,
) -> bool:
    """Move the multipliers so that the bound would fall by `descent`, were it linear."""
    newest = max(1.0 / (step + 0.01), _NEWEST_SHARE)
    scale = math.sqrt(len(live.trees) + 1.0)  # a price acts on all trees at once
    norm, lengthwise = _blend_multipliers(live, axes, goals, drift.multipliers, newest), 0.0
    if joint is not None:
        lengthwise = take_best_positions(joint, axes.choice) * (axes.moves.kinds[0] == SUM)
        blend = (newest, scale)
        norm += blend_table_drift(joint, goals, live.weights, axes.choice, blend, drift[2])
    norm += _blend_prices(axes, drift.prices, lengthwise, newest, scale)
    for f in range(len(axes.choice)):
        axes.visits[axes.choice[f]] += step
    if not norm >= 1e-12:
        return False
    length, multiplier, direction = descent / norm, live.multiplier, drift.multipliers
    for edge in range(len(direction)):
        multiplier[edge] = max(multiplier[edge] - length * direction[edge], 0.0)
    for r in range(len(drift.prices)):
        if _budget(axes, r) > 0:
            change = length * drift.prices[r] * scale / _budget(axes, r)
            axes.prices[r] = max(axes.prices[r] - change, 0.0)
    if joint is not None:
        for t in range(len(drift.weights)):
            change = length * drift.weights[t] * scale / span_of_test(goals.tests[t])
            live.weights[t] = max(live.weights[t] - change, 0.0)
    return True


@lean_kernel
def _blend_multipliers(
    live: LiveTrees, axes: Subproblems, goals: Goals, drift: Array, newest: float
) -> float:
    """Mix the newest subgradient into `drift`: pieces that agree, less trees that pass.

    Returns its squared length, leaving out multipliers that it would push below 0. Each test's
    `surplus` becomes a running mean of that of its trees' paths.
    """
    child, value, multiplier, best = live.child, live.value, live.multiplier, live.best
    keep, norm, last, share = 1.0 - newest, 0.0, NONE, 0.0
    for tree in range(len(live.trees)):
        node, t, edge = live.trees[tree].root, live.trees[tree].test, 0
        while node:
            edge = 2 * node
            edge += value[edge] - multiplier[edge] + best[child[edge]] < best[node]
            drift[edge] -= newest / keep
            node = child[edge]
        test = goals.tests[t]
        if t != last:
            share, last = newest * goals.needs[t].scale / live.weights[t], t
            test.surplus = keep * test.surplus + share * live.surplus[t]
        test.surplus += share * value[edge]
    for node in range(1, len(best)):
        split = live.splits[node]
        piece = axes.choice[split.axis]
        is_left = (split.start <= piece) & (piece < split.stop)
        if split.start < 0:
            _, first, runs = axes.predicates
            is_left = side_of(first, runs, split.predicate, piece) == 0
        left = drift[2 * node] = keep * drift[2 * node] + newest * is_left
        right = drift[2 * node + 1] = keep * drift[2 * node + 1] + newest * (1 - is_left)
        norm += left * left * ((left < 0) | (multiplier[2 * node] > 0)) + right * right * (
            (right < 0) | (multiplier[2 * node + 1] > 0)
        )
    return norm


@lean_kernel
def _blend_prices(
    axes: Subproblems, drift: Array, lengthwise: float, newest: float, scale: float
) -> float:
    """The same for prices, whose subgradient is the share of each budget that is left."""
    moves, norm = axes.moves, 0.0
    for r in range(len(drift)):
        used, budget = 0.0 if r else lengthwise, _budget(axes, r)
        for f in range(len(axes.choice)):
            piece = axes.choice[f]
            used += (
                moves.among[r - 1, f] * (piece != moves.origin[f]) if r else axes.box.extra[piece]
            )
        drift[r] += newest * (scale * (1.0 - used / budget if budget > 0 else 0.0) - drift[r])
        norm += drift[r] * drift[r] * (drift[r] < 0 or axes.prices[r] > 0)
    return norm


@lean_kernel
def _budget(axes: Subproblems, r: int) -> float:
    return float(axes.moves.most[r - 1]) if r else axes.room
