"""Depth-first branch and bound under a cost ceiling."""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.domain import copied, keep_only, keep_side, narrow
from recopt.backends.search.kernels.dual import Market, lower_bound
from recopt.backends.search.kernels.layout import DEAD, Array, Domain, Live, Model, Request
from recopt.backends.search.kernels.local import Walker, below, climb, improve, offer
from recopt.backends.search.kernels.pricing import cost_of, keeps_limits
from recopt.backends.search.kernels.prune import Sides, prune
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel

_BOUND_NOISE = 1e-11


class Node(NamedTuple):
    """A domain to search, with its parent's forest, prices, and bound less the floor."""

    domain: Domain
    above: Live
    prices: Array
    slack: float


@kernel
def search(
    walker: Walker,
    forest: Live,
    sides: Sides,
    ceiling: float,
    request: Request,
    deadline: float,
    tune: Array,
) -> bool:
    """Find the cheapest accepted point within `ceiling`. False if the search was cut short."""
    model, row, best = walker.model, walker.row, walker.best
    floor = walker.goal.floor - _BOUND_NOISE * (1 + min(abs(walker.goal.floor), 1e12))
    nearest, choice = row.origin.copy(), row.origin.copy()
    takings, visits = np.zeros(len(row.charges)), np.zeros(len(row.charges))
    stack = [Node(copied(walker.domain), forest, np.zeros(1 + len(row.most)), np.inf)]
    visited = 0
    while stack:
        if request.clock[0] >= deadline or best.work[0] > request.most_work:
            return False
        node = stack.pop()
        ceiling = min(ceiling, below(best.cost[0]))
        room = narrow(row, node.domain, ceiling, nearest)
        if room < 0:
            continue
        live = prune(model, node.above, node.domain, room, node.slack, sides)
        market = Market(row, node.domain, room, node.prices.copy(), takings, choice, visits)
        _clear(node.domain, visits)
        bound, steps = lower_bound(model, live, market, floor, int(tune[8]), tune)
        best.work[0] += (2 * steps + 10) * (len(live.best) + 50)
        visited += 1
        best.work[1] += 1
        best.work[2] += steps
        if bound < floor or bound < DEAD / 2:
            continue
        if _find_action(walker, market, nearest, ceiling, visited % int(tune[9]) == 1):
            if walker.first_witness:
                return False
            improve(walker)
            stack.append(Node(node.domain, live, market.prices, bound - floor))
            continue
        if len(live.roots) == 0 and cost_of(row, nearest) <= ceiling:
            continue  # all points here fall in the same leaves, and one of them was just refused
        _close_losers(model, live, market, bound - floor)
        later = copied(node.domain)
        if _divide(model, live, market, later, tune):
            stack.append(Node(later, live, market.prices, bound - floor))
            stack.append(Node(node.domain, live, market.prices, bound - floor))
    return True


@kernel
def _clear(domain: Domain, visits: Array) -> None:
    for f in range(len(domain.low)):
        for cell in range(domain.low[f], domain.high[f]):
            visits[cell] = 0.0


@kernel
def _find_action(
    walker: Walker, market: Market, nearest: Array, ceiling: float, thorough: bool
) -> bool:
    """Try the node's cheapest point; if `thorough`, also climb from the one the bound favours."""
    if offer(walker, nearest, ceiling):
        return True
    if not thorough:
        return False
    point, row = _median_point(market, nearest), walker.row
    while cost_of(row, point) > ceiling or not keeps_limits(row, point):
        mover, least = -1, np.inf
        for f in range(len(point)):
            if point[f] != nearest[f] and market.visits[point[f]] < least:
                mover, least = f, market.visits[point[f]]
        if mover < 0:
            return False
        point[mover] = nearest[mover]
    return climb(walker, point, ceiling, 0.02 * min(ceiling, 1e6) + 1e-12, -1)


@kernel
def _median_point(market: Market, nearest: Array) -> Array:
    point, visits = nearest.copy(), market.visits
    for f in range(len(point)):
        total, seen = 0.0, 0.0
        for cell in range(market.domain.low[f], market.domain.high[f]):
            total += visits[cell]
        for cell in range(market.domain.low[f], market.domain.high[f]):
            if seen < total / 2 <= seen + visits[cell]:
                point[f] = cell
            seen += visits[cell]
    return point


@kernel
def _close_losers(model: Model, live: Live, market: Market, slack: float) -> None:
    """Close the cells that give up more than the slack, or that send a tree to a dead end."""
    domain, takings = market.domain, market.takings
    for f in range(len(market.choice)):
        for cell in range(domain.low[f], domain.high[f]):
            if takings[market.choice[f]] - takings[cell] > slack:
                domain.extra[cell] = np.inf
    for root in live.roots:
        for side in range(2):
            edge = 2 * root + side
            net = live.value[edge] - live.toll[edge] + live.best[live.child[edge]]
            if net < DEAD / 2 or live.best[root] - net > slack:
                keep_side(model, domain, live.condition[root], 1 - side)


@kernel
def _divide(model: Model, live: Live, market: Market, later: Domain, tune: Array) -> bool:
    """Share the cells between the node's own domain, searched first, and its copy `later`."""
    domain, row = market.domain, market.row
    if len(live.roots) == 0:  # the cheapest point is unclear only if cost terms disagree on it
        for f in range(len(row.origin)):
            for cell in range(domain.low[f], domain.high[f] - 1):
                if domain.extra[cell] < np.inf and _terms_disagree(market, f):
                    keep_only(domain, f, cell)
                    later.extra[cell] = np.inf
                    return True
        return False
    test, left_share = _most_disputed(model, live, market, tune)
    f = model.feature[test]
    if _is_rationed(market, f):
        keep_only(later, f, row.origin[f])
        domain.extra[row.origin[f]] = np.inf
        return True
    first = 0 if left_share >= 0.5 else 1
    keep_side(model, domain, test, first)
    keep_side(model, later, test, 1 - first)
    return True


@kernel
def _terms_disagree(market: Market, f: int) -> bool:
    """Whether no open cell of a feature is its cheapest under every cost term."""
    charges, domain = market.row.charges, market.domain
    sum_of_least, least_sum = 0.0, np.inf
    for k in range(charges.shape[1]):
        least = np.inf
        for cell in range(domain.low[f], domain.high[f]):
            if domain.extra[cell] < np.inf:
                least = min(least, charges[cell, k])
        sum_of_least += least
    for cell in range(domain.low[f], domain.high[f]):
        total = 0.0
        for k in range(charges.shape[1]):
            total += charges[cell, k]
        if domain.extra[cell] < np.inf:
            least_sum = min(least_sum, total)
    return least_sum > sum_of_least


@kernel
def _is_rationed(market: Market, f: int) -> bool:
    """Whether it is still open if a feature moves at all, and a limit makes that matter."""
    row = market.row
    for limit in range(len(row.most)):
        if row.among[limit, f] and market.prices[1 + limit] > 0:
            return market.domain.extra[row.origin[f]] < np.inf
    return False


@kernel
def _most_disputed(model: Model, live: Live, market: Market, tune: Array) -> tuple[int, float]:
    """The condition to branch on, and how often the features' choice was on its left.

    Tolls on a split that the choice keeps crossing are what holds the bound up. Take the feature
    with most of those, and among its splits the one with most at stake and the evenest crossing.
    """
    domain, visits = market.domain, market.visits
    before = np.empty(len(visits) + 1)
    for f in range(len(market.choice)):
        total = 0.0
        for cell in range(domain.low[f], domain.high[f]):
            before[cell], total = total, total + visits[cell]
        before[domain.high[f] - 1 + 1 * (domain.high[f] - domain.low[f] > 1)] = total
    stakes, shares = np.zeros(len(market.choice)), np.empty(len(live.best))
    own = np.zeros(len(model.feature))
    for node in range(1, len(live.best)):
        share = shares[node] = _left_share(model, live, market, before, node)
        stake = (live.toll[2 * node] + live.toll[2 * node + 1] + 1e-9) * (
            share * (1 - share) + 1e-6
        ) ** tune[10]
        stakes[live.feature[node]] += stake
        own[live.condition[node]] += stake
    chosen, most = 1, -1.0
    for node in range(1, len(live.best)):
        share = shares[node]
        merit = (
            stakes[live.feature[node]]
            * (share * (1 - share) + 1e-6) ** tune[11]
            * own[live.condition[node]] ** tune[12]
        )
        if merit > most:
            chosen, most = node, merit
    return live.condition[chosen], shares[chosen]


@kernel
def _left_share(model: Model, live: Live, market: Market, before: Array, node: int) -> float:
    low, high = market.domain.low[live.feature[node]], market.domain.high[live.feature[node]]
    if live.start[node] >= 0:
        return (before[live.stop[node]] - before[live.start[node]]) / max(before[high], 1.0)
    left, test = 0.0, live.condition[node]
    for cell in range(low, high):
        if side_of(model.first_run, model.run_start, model.run_stop, test, cell) == 0:
            left += market.visits[cell]
    return left / max(before[high], 1.0)
