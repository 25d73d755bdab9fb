"""Depth-first branch and bound under a cost ceiling."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.descent import descend
from recopt.backends.search.kernels.divide import close_losers, divide, favoured_point
from recopt.backends.search.kernels.domain import copied, narrow
from recopt.backends.search.kernels.dual import Market
from recopt.backends.search.kernels.layout import DEAD, NONE, Array, Domain, Live, Request
from recopt.backends.search.kernels.local import COST, WORK, Walker, below, walk
from recopt.backends.search.kernels.pricing import cost_of
from recopt.backends.search.kernels.prune import prune
from recopt.backends.search.kernels.sides import Sides
from recopt.compiling import kernel, lean_kernel

_BOUND_NOISE = 1e-11
_CLIMB_EVERY = 12
_THRIFT = 0.02  # of the ceiling


class Node(NamedTuple):
    """A domain to search, with its parent's forest, prices, and bound less the floor."""

    domain: Domain
    above: Live
    prices: Array
    slack: float


@kernel
def search(walker: Walker, forest: Live, sides: Sides, request: Request) -> bool:
    """Find the cheapest accepted point within the ceiling. False if the search was cut short.

    Here ``request.seconds`` is the deadline on the clock.
    """
    conditions, row, tally = walker.model.conditions, walker.row, walker.tally
    floor = walker.goal.floor - _BOUND_NOISE * (1 + min(abs(walker.goal.floor), 1e12))
    nearest, choice, point = copy_of(row.origin), copy_of(row.origin), copy_of(row.origin)
    takings, visited = zeros(len(row.charges)), 0
    stack = [Node(copied(walker.domain), forest, zeros(1 + len(row.most)), math.inf)]
    while len(stack):
        if request.clock[0] >= request.seconds or tally[WORK] > request.most_work:
            return False
        node, ceiling = stack.pop(), min(request.ceiling, below(tally[COST]))
        room = narrow(row, node.domain, ceiling, nearest)
        if room < 0:
            continue
        live = prune(conditions, node.above, node.domain, room, node.slack, sides)
        prices, visits = copy_of(node.prices), zeros(len(takings))
        market = Market(conditions, row, node.domain, room, prices, takings, choice, visits)
        bound, steps = descend(live, market, floor)
        tally[WORK] += (2 * steps + 10) * (len(live.best) + 50)
        if bound < max(floor, DEAD / 2):
            continue
        favoured_point(market, nearest, ceiling, point)
        is_found = _look_around(walker, nearest, point, ceiling, visited, request.first_witness)
        visited += 1
        if is_found and request.first_witness:
            return False
        if not is_found:
            if len(live.roots) == 0 and cost_of(row, nearest) <= ceiling:
                continue  # all points here fall in the same leaves, and one was just refused
            close_losers(live, market, bound - floor)
            later = copied(node.domain)
            if not divide(live, market, later):
                continue
            stack.append(Node(later, live, prices, bound - floor))
        stack.append(Node(node.domain, live, prices, bound - floor))
    return True


@lean_kernel
def _look_around(
    walker: Walker, nearest: Array, point: Array, ceiling: float, visited: int, any_will_do: bool
) -> bool:
    """Try the node's favoured `point`, now and then climbing from it, and its cheapest one."""
    thrift = (_THRIFT * min(ceiling, 1e6) + 1e-12) * (visited % _CLIMB_EVERY == 0)
    for _ in range(2):
        if walk(walker, point, ceiling, thrift, NONE):
            if not any_will_do:
                improve(walker, point)
            return True
        copy_into(point, nearest)
        thrift = 0.0
    return False


@lean_kernel
def improve(walker: Walker, point: Array) -> None:
    """Undo one change of the best action and make up for it otherwise, while that pays."""
    origin, tally = walker.row.origin, walker.tally
    f, untried = len(origin), len(origin)
    while untried:
        f, untried = (f + 1) % len(origin), untried - 1
        if walker.best[f] != origin[f]:
            copy_into(point, walker.best)
            point[f] = origin[f]
            if walk(walker, point, below(tally[COST]), _THRIFT * tally[COST] + 1e-12, f):
                untried = len(origin)
