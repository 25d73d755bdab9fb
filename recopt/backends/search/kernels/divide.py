"""What a node's bound says about where to look: cells to close, a point to try, a split."""

import math

from recopt.backends.search.kernels.arrays import zeros
from recopt.backends.search.kernels.domain import CLOSED, keep_only, keep_side
from recopt.backends.search.kernels.dual import Market
from recopt.backends.search.kernels.layout import (
    CONDITION,
    FEATURE,
    NONE,
    START,
    STOP,
    Array,
    Domain,
    Live,
)
from recopt.backends.search.kernels.pricing import is_within
from recopt.backends.search.kernels.prune import regret
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel, lean_kernel


@lean_kernel
def favoured_point(market: Market, nearest: Array, ceiling: float, point: Array) -> None:
    """Each feature's median choice, with the least settled ones undone until it is affordable."""
    visits, low, high = market.visits, market.domain.low, market.domain.high
    for f in range(len(point)):
        total, seen, point[f] = 0.0, 0.0, nearest[f]
        for cell in range(low[f], high[f]):
            total += visits[cell]
        for cell in range(low[f], high[f]):
            if seen < total / 2 <= seen + visits[cell]:
                point[f] = cell
            seen += visits[cell]
    while not is_within(market.row, point, ceiling):
        mover, least = NONE, math.inf
        for f in range(len(point)):
            if point[f] != nearest[f] and visits[point[f]] < least:
                mover, least = f, visits[point[f]]
        if mover == NONE:
            return
        point[mover] = nearest[mover]


@lean_kernel
def close_losers(live: Live, market: Market, slack: float) -> None:
    """Close the cells that give up more than the slack, by themselves or at a tree's root."""
    domain, takings = market.domain, market.takings
    for f in range(len(market.choice)):
        for cell in range(domain.low[f], domain.high[f]):
            if takings[market.choice[f]] - takings[cell] > slack:
                domain.extra[cell] = CLOSED
    for tree in range(len(live.roots)):
        root = live.roots[tree]
        for side in range(2):
            if regret(live, 2 * root + side) > slack:
                keep_side(market.conditions, domain, live.splits[root, CONDITION], 1 - side)


@kernel
def divide(live: Live, market: Market, later: Domain) -> bool:
    """Share the cells between the node's own domain, searched first, and its copy `later`."""
    domain, origin = market.domain, market.row.origin
    if len(live.roots) == 0:
        return _divide_by_cost(market, later)
    shares, stakes = zeros(len(live.best)), zeros(len(origin) + len(market.conditions.feature))
    _left_shares(live, market, shares)
    node = _most_disputed(live, shares, stakes, len(origin))
    f, test = live.splits[node, FEATURE], live.splits[node, CONDITION]
    if _is_rationed(market, f):
        keep_only(later, f, origin[f])
        domain.extra[origin[f]] = CLOSED
    else:
        first = int(shares[node] < 0.5)
        keep_side(market.conditions, domain, test, first)
        keep_side(market.conditions, later, test, 1 - first)
    return True


@lean_kernel
def _left_shares(live: Live, market: Market, shares: Array) -> None:
    """How often the features' choice was on the left of each split. Overwrites `takings`."""
    low, high, visits, up_to = market.domain.low, market.domain.high, market.visits, market.takings
    _, first, runs = market.conditions
    for f in range(len(low)):
        total = 0.0
        for cell in range(low[f], high[f]):
            total = up_to[cell] = total + visits[cell]
    for node in range(1, len(shares)):
        f, start = live.splits[node, FEATURE], live.splits[node, START]
        left = 0.0
        if start >= 0:
            left = up_to[live.splits[node, STOP] - 1] - up_to[start] + visits[start]
        for cell in range(low[f], high[f] if start < 0 else 0):
            left += visits[cell] * (side_of(first, runs, live.splits[node, CONDITION], cell) == 0)
        shares[node] = left / max(up_to[high[f] - 1], 1.0)


@lean_kernel
def _most_disputed(live: Live, shares: Array, stakes: Array, features: int) -> int:
    """Tolls on splits that the choice keeps crossing hold the bound up.

    So take a split with an even crossing, and much at stake on its feature and on its condition.
    """
    splits, toll = live.splits, live.toll
    for node in range(1, len(shares)):
        stake = (toll[2 * node] + toll[2 * node + 1] + 1e-9) * _evenness(shares[node])
        stakes[splits[node, FEATURE]] += stake
        stakes[features + splits[node, CONDITION]] += stake
    chosen, most = 1, -1.0
    for node in range(1, len(shares)):
        merit = stakes[splits[node, FEATURE]] * _evenness(shares[node])
        merit *= math.sqrt(stakes[features + splits[node, CONDITION]])
        if merit > most:
            chosen, most = node, merit
    return chosen


@lean_kernel
def _evenness(share: float) -> float:
    return share * (1 - share) + 1e-6


@lean_kernel
def _is_rationed(market: Market, f: int) -> bool:
    """Whether it is still open if a feature moves at all, and a limit makes that matter."""
    row = market.row
    for limit in range(len(row.most)):
        if row.among[limit, f] and market.prices[1 + limit] > 0:
            return market.domain.extra[row.origin[f]] < CLOSED
    return False


@lean_kernel
def _divide_by_cost(market: Market, later: Domain) -> bool:
    """With no split left, only cost terms that favour different cells need a branch."""
    domain, charges = market.domain, market.row.charges
    for f in range(len(domain.low)):
        cheapest, least = NONE, math.inf
        for cell in range(domain.low[f], domain.high[f]):
            total = 0.0 if domain.extra[cell] < CLOSED else math.inf
            for k in range(charges.shape[1]):
                total += charges[cell, k]
            if total < least:
                cheapest, least = cell, total
        for cell in range(domain.low[f], domain.high[f]):
            for k in range(charges.shape[1] if domain.extra[cell] < CLOSED else 0):
                if charges[cell, k] < charges[cheapest, k]:
                    keep_only(domain, f, cheapest)
                    later.extra[cheapest] = CLOSED
                    return True
    return False
