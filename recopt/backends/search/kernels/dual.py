"""An upper bound on the gain, by Lagrangian decomposition.

Let each tree pick its own path, but pay a toll on each edge. Let each feature pick its own cell,
collect the tolls of all edges that the cell agrees with, and pay a price for the cost and the
changes that it uses. For any tolls and prices at or above 0, the sum of all takings, plus the worth
of the budgets at those prices, is at least the gain of any allowed point. Deflected subgradient
steps lower that sum; a node inherits its parent's tolls.
"""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.layout import DEAD, Array, Domain, Live, Model, Row
from recopt.backends.search.kernels.pricing import copy_into
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel


class Market(NamedTuple):
    """The features' side of the bound at one node.

    Attributes
    ----------
    room, prices
        The summed cost still to spend; its price, then the price of a change under each limit.
    takings, choice, visits
        What each cell would make, each feature's best cell, and how often a cell has been that.
    """

    row: Row
    domain: Domain
    room: float
    prices: Array
    takings: Array
    choice: Array
    visits: Array


@kernel
def bound_at(model: Model, live: Live, market: Market) -> float:
    """The bound under the present tolls and prices. Updates `best`, `takings` and `choice`."""
    child, value, toll, best, steps = live.child, live.value, live.toll, live.best, market.takings
    for f in range(len(market.choice)):
        for cell in range(market.domain.low[f], market.domain.high[f]):
            steps[cell] = 0.0
    bound = live.constant
    for node in range(len(best) - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        go_left = value[left] - toll[left] + best[child[left]]
        best[node] = max(go_left, value[right] - toll[right] + best[child[right]])
        # Every cell collects the right toll; those on the left collect the difference on top.
        bound += toll[right]
        difference = toll[left] - toll[right]
        if live.start[node] >= 0:
            steps[live.start[node]] += difference
            steps[live.stop[node]] -= difference
        else:
            _add_to_runs(model, market.domain, live.condition[node], difference, steps)
    for root in live.roots:
        bound += best[root]
    return bound + _choose_cells(market)


@kernel
def _add_to_runs(model: Model, domain: Domain, test: int, amount: float, steps: Array) -> None:
    low, high = domain.low[model.feature[test]], domain.high[model.feature[test]]
    for run in range(model.first_run[test], model.first_run[test + 1]):
        start, stop = max(model.run_start[run], low), min(model.run_stop[run], high)
        if start < stop:
            steps[start] += amount
            steps[stop] -= amount


@kernel
def _choose_cells(market: Market) -> float:
    """Turn steps between cells into takings, and let each feature choose its best cell."""
    row, extra, prices, takings = market.row, market.domain.extra, market.prices, market.takings
    total = prices[0] * market.room if prices[0] > 0 else 0.0
    for limit in range(len(row.most)):
        total += prices[1 + limit] * row.most[limit]
    for f in range(len(market.choice)):
        fee, collected, most, origin = 0.0, 0.0, -np.inf, row.origin[f]
        for limit in range(len(row.most)):
            fee += prices[1 + limit] * row.among[limit, f]
        for cell in range(market.domain.low[f], market.domain.high[f]):
            collected += takings[cell]
            net = collected - prices[0] * extra[cell] - (fee if cell != origin else 0.0)
            takings[cell] = net = net if extra[cell] < np.inf else -np.inf
            if net > most:
                most, market.choice[f] = net, cell
        total += most
    return total


@kernel
def lower_bound(
    model: Model, live: Live, market: Market, floor: float, most_steps: int, tune: Array
) -> tuple[float, int]:
    """Step until the bound is below `floor` or stalls. Returns it, and the number of steps."""
    toll, prices = live.toll, market.prices
    bound = lowest = bound_at(model, live, market)
    if bound < floor:
        return bound, 1
    kept_toll, kept_prices = toll.copy(), prices.copy()
    drift, price_drift = np.zeros(len(toll)), np.zeros(len(prices))
    scale = tune[0] * np.sqrt(len(live.roots) + 1.0)
    pace, checkpoint, step, overshoot = tune[1], bound, 0, tune[2] * _spread(live)
    period = int(tune[3])
    while step < most_steps:
        step += 1
        weight = max(1.0 / step, tune[4])
        norm = _blend_tolls(model, live, market.choice, drift, weight)
        norm += _blend_prices(market, price_drift, weight, scale)
        for cell in market.choice:
            market.visits[cell] += step
        if norm < 1e-12:
            break
        length = pace * (lowest - floor + overshoot) / norm
        for edge in range(2, len(toll)):
            toll[edge] = max(toll[edge] - length * drift[edge], 0.0)
        _move_prices(market, price_drift, length, scale)
        bound = bound_at(model, live, market)
        if bound < floor:
            return bound, step
        if bound < lowest:
            lowest, pace = bound, pace * tune[5]
            copy_into(kept_toll, toll)
            copy_into(kept_prices, prices)
        else:
            pace *= tune[6]
        if step % period == 0:
            if checkpoint - lowest < tune[7] * (lowest - floor):
                break
            checkpoint = lowest
    copy_into(toll, kept_toll)
    copy_into(prices, kept_prices)
    return bound_at(model, live, market), step


@kernel
def _spread(live: Live) -> float:
    """How much the choices at the trees' roots matter: a scale for gains."""
    total = 0.0
    for root in live.roots:
        left = live.value[2 * root] + live.best[live.child[2 * root]]
        right = live.value[2 * root + 1] + live.best[live.child[2 * root + 1]]
        total += abs(left - right) if min(left, right) > DEAD / 2 else 0.0
    return total + 1e-6


@kernel
def _blend_tolls(model: Model, live: Live, choice: Array, drift: Array, weight: float) -> float:
    """Mix the newest subgradient into `drift`: cells that agree, less trees that pass."""
    child, value, toll, best = live.child, live.value, live.toll, live.best
    keep = 1.0 - weight
    if keep > 0:
        for root in live.roots:
            _follow(child, value, toll, best, root, drift, -weight / keep)
    norm = 0.0
    for node in range(1, len(best)):
        cell = choice[live.feature[node]]
        if live.start[node] >= 0:
            is_left = (live.start[node] <= cell) & (cell < live.stop[node])
        else:
            test = live.condition[node]
            is_left = side_of(model.first_run, model.run_start, model.run_stop, test, cell) == 0
        left = drift[2 * node] = keep * drift[2 * node] + weight * is_left
        right = drift[2 * node + 1] = keep * drift[2 * node + 1] + weight * (1 - is_left)
        norm += left * left * ((left < 0) | (toll[2 * node] > 0))
        norm += right * right * ((right < 0) | (toll[2 * node + 1] > 0))
    if keep == 0:
        for root in live.roots:
            _follow(child, value, toll, best, root, drift, -weight)
        norm = 0.0
        for edge in range(2, len(toll)):
            norm += drift[edge] ** 2 * ((drift[edge] < 0) | (toll[edge] > 0))
    return norm


@kernel
def _follow(
    child: Array, value: Array, toll: Array, best: Array, node: int, drift: Array, amount: float
) -> None:
    """Add `amount` along a tree's best path."""
    while node:
        edge = 2 * node
        edge += value[edge] - toll[edge] + best[child[edge]] < best[node]
        drift[edge] += amount
        node = child[edge]


@kernel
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
        left = 1.0 - used / budget if 0 < budget < np.inf else 0.0
        drift[r] += weight * (scale * left - drift[r])
        norm += drift[r] ** 2 * (drift[r] < 0 or market.prices[r] > 0)
    return norm


@kernel
def _move_prices(market: Market, drift: Array, length: float, scale: float) -> None:
    for r in range(len(drift)):
        budget = _budget(market, r)
        if 0 < budget < np.inf:
            market.prices[r] = max(market.prices[r] - length * drift[r] * scale / budget, 0.0)


@kernel
def _budget(market: Market, r: int) -> float:
    return float(market.row.most[r - 1]) if r else market.room
