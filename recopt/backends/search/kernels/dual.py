"""An upper bound on the gain, by Lagrangian decomposition.

Let each tree pick its own path, but pay a toll on each edge. Let each feature pick its own cell,
collect the tolls of all edges that the cell agrees with, and pay a price for the cost and the
changes that it uses. For any tolls and prices at or above 0, the sum of all takings, plus the worth
of the budgets at those prices, is at least the gain of any allowed point.
"""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.domain import CLOSED
from recopt.backends.search.kernels.layout import (
    CONDITION,
    START,
    STOP,
    Array,
    Conditions,
    Domain,
    Live,
    Row,
)
from recopt.compiling import lean_kernel


class Market(NamedTuple):
    """The features' side of the bound at one node.

    Attributes
    ----------
    room, prices
        The summed cost still to spend; its price, then the price of a change under each limit.
    takings, choice, visits
        What each cell would make, each feature's best cell, and how often a cell has been that.
    """

    conditions: Conditions
    row: Row
    domain: Domain
    room: float
    prices: Array
    takings: Array
    choice: Array
    visits: Array


@lean_kernel
def bound_at(live: Live, market: Market) -> float:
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
        if live.splits[node, START] >= 0:
            steps[live.splits[node, START]] += difference
            steps[live.splits[node, STOP]] -= difference
        else:
            test = live.splits[node, CONDITION]
            _add_to_runs(market.conditions, market.domain, test, difference, steps)
    for tree in range(len(live.roots)):
        bound += best[live.roots[tree]]
    return bound + _choose_cells(market)


@lean_kernel
def _add_to_runs(
    conditions: Conditions, domain: Domain, test: int, amount: float, steps: Array
) -> None:
    low, high = domain.low[conditions.feature[test]], domain.high[conditions.feature[test]]
    for run in range(conditions.first[test], conditions.first[test + 1]):
        start, stop = max(conditions.runs[run, 0], low), min(conditions.runs[run, 1], high)
        if start < stop:
            steps[start] += amount
            steps[stop] -= amount


@lean_kernel
def _choose_cells(market: Market) -> float:
    """Turn steps between cells into takings, and let each feature choose its best cell."""
    row, extra, prices, takings = market.row, market.domain.extra, market.prices, market.takings
    total = prices[0] * market.room
    for limit in range(len(row.most)):
        total += prices[1 + limit] * row.most[limit]
    for f in range(len(market.choice)):
        fee, collected, most, origin = 0.0, 0.0, -math.inf, row.origin[f]
        for limit in range(len(row.most)):
            fee += prices[1 + limit] * row.among[limit, f]
        for cell in range(market.domain.low[f], market.domain.high[f]):
            collected += takings[cell]
            net = collected - prices[0] * extra[cell] - (fee if cell != origin else 0.0)
            takings[cell] = net = net if extra[cell] < CLOSED else -math.inf
            if net > most:
                most, market.choice[f] = net, cell
        total += most
    return total
