"""Lower the dual bound by deflected subgradient steps. A node starts from its parent's tolls.

The constants trade steps against nodes; any values give valid bounds.
"""

import math

from recopt.backends.search.kernels.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.dual import Market, bound_at
from recopt.backends.search.kernels.layout import CONDITION, DEAD, FEATURE, START, STOP, Array, Live
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel, lean_kernel

_MOST_STEPS = 200
_FIRST_PACE, _FASTER, _SLOWER = 0.25, 1.1, 0.88
_NEWEST_WEIGHT = 0.35  # of the latest subgradient in the direction
_OVERSHOOT = 0.02  # how far below the floor to aim, against the spread of the trees' values
_PERIOD, _LEAST_PROGRESS = 10, 0.5  # a period must gain this much of what is still missing


@kernel
def descend(live: Live, market: Market, floor: float) -> tuple[float, int]:
    """Step until the bound is below `floor` or stalls. Returns it, and the number of steps."""
    toll, prices = live.toll, market.prices
    kept_toll, kept_prices = copy_of(toll), copy_of(prices)
    drift, price_drift = zeros(len(toll)), zeros(len(prices))
    lowest, checkpoint, pace, aim, step, is_last = math.inf, math.inf, _FIRST_PACE, floor, 0, False
    while True:
        bound = bound_at(live, market)
        if bound < max(floor, DEAD / 2) or is_last:
            return bound, step
        if step == 0:
            aim -= _OVERSHOOT * _spread(live)
        pace *= _FASTER if bound < lowest else _SLOWER
        if bound < lowest:
            lowest = bound
            copy_into(kept_toll, toll)
            copy_into(kept_prices, prices)
        if step % _PERIOD == 0:
            is_last = (
                checkpoint - lowest < _LEAST_PROGRESS * (lowest - floor) or step >= _MOST_STEPS
            )
            checkpoint = lowest
        step += 1
        if is_last or not _step(live, market, drift, price_drift, step, pace * (lowest - aim)):
            copy_into(toll, kept_toll)
            copy_into(prices, kept_prices)
            is_last = True


@lean_kernel
def _spread(live: Live) -> float:
    """How much the choices at the trees' roots matter: a scale for gains."""
    total = 1e-6
    for tree in range(len(live.roots)):
        edge = 2 * live.roots[tree]
        left = live.value[edge] + live.best[live.child[edge]]
        right = live.value[edge + 1] + live.best[live.child[edge + 1]]
        total += abs(left - right) if min(left, right) > DEAD / 2 else 0.0
    return total


@lean_kernel
def _step(
    live: Live, market: Market, drift: Array, price_drift: Array, step: int, descent: float
) -> bool:
    """Move tolls and prices so that the bound would fall by `descent`, were it linear."""
    weight = max(1.0 / (step + 0.01), _NEWEST_WEIGHT)
    scale = math.sqrt(len(live.roots) + 1.0)  # a price acts on all trees at once
    norm = _blend_tolls(live, market, drift, weight)
    norm += _blend_prices(market, price_drift, weight, scale)
    for f in range(len(market.choice)):
        market.visits[market.choice[f]] += step
    if norm < 1e-12:
        return False
    length = descent / norm
    for edge in range(len(drift)):
        live.toll[edge] = max(live.toll[edge] - length * drift[edge], 0.0)
    for r in range(len(price_drift)):
        if _budget(market, r) > 0:
            change = length * price_drift[r] * scale / _budget(market, r)
            market.prices[r] = max(market.prices[r] - change, 0.0)
    return True


@lean_kernel
def _blend_tolls(live: Live, market: Market, drift: Array, weight: float) -> float:
    """Mix the newest subgradient into `drift`: cells that agree, less trees that pass.

    Returns its squared length, leaving out tolls that it would push below 0.
    """
    child, value, toll, best, splits = live.child, live.value, live.toll, live.best, live.splits
    keep, norm = 1.0 - weight, 0.0
    for tree in range(len(live.roots)):
        node = live.roots[tree]
        while node:
            edge = 2 * node
            edge += value[edge] - toll[edge] + best[child[edge]] < best[node]
            drift[edge] -= weight / keep
            node = child[edge]
    for node in range(1, len(best)):
        cell = market.choice[splits[node, FEATURE]]
        is_left = (splits[node, START] <= cell) & (cell < splits[node, STOP])
        if splits[node, START] < 0:
            _, first, runs = market.conditions
            is_left = side_of(first, runs, splits[node, CONDITION], cell) == 0
        left = drift[2 * node] = keep * drift[2 * node] + weight * is_left
        right = drift[2 * node + 1] = keep * drift[2 * node + 1] + weight * (1 - is_left)
        norm += left * left * ((left < 0) | (toll[2 * node] > 0)) + right * right * (
            (right < 0) | (toll[2 * node + 1] > 0)
        )
    return norm


@lean_kernel
def _blend_prices(market: Market, drift: Array, weight: float, scale: float) -> float:
    """The same for prices, whose subgradient is the share of each budget that is left."""
    row, norm = market.row, 0.0
    for r in range(len(drift)):
        used, budget = 0.0, _budget(market, r)
        for f in range(len(market.choice)):
            cell = market.choice[f]
            used += (
                row.among[r - 1, f] * (cell != row.origin[f]) if r else market.domain.extra[cell]
            )
        drift[r] += weight * (scale * (1.0 - used / budget if budget > 0 else 0.0) - drift[r])
        norm += drift[r] * drift[r] * (drift[r] < 0 or market.prices[r] > 0)
    return norm


@lean_kernel
def _budget(market: Market, r: int) -> float:
    return float(market.row.most[r - 1]) if r else market.room
