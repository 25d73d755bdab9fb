"""Copy the part of a forest that a node's points can still reach."""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.layout import DEAD, Array, Domain, Live, Model
from recopt.compiling import kernel


class Sides(NamedTuple):
    """Scratch space: what each condition means in the current domain, worked out on first use.

    `need` is the least extra cost of each side (inf if it is closed), `start` and `stop` are as
    in `Live`, and `up_to` and `from_on` are running minima of the extra cost along each feature.
    """

    visit: Array
    known_at: Array
    need: Array
    start: Array
    stop: Array
    up_to: Array
    from_on: Array


@kernel
def new_sides(model: Model) -> Sides:
    conditions, cells = len(model.feature), model.first_cell[-1]
    start, stop = np.empty(conditions, np.int32), np.empty(conditions, np.int32)
    visit, known_at = np.full(1, 0), np.full(conditions, 0)
    return Sides(
        visit, known_at, np.empty(2 * conditions), start, stop, np.empty(cells), np.empty(cells)
    )


@kernel
def whole_forest(model: Model) -> Live:
    toll, best = np.zeros(len(model.child)), np.zeros(len(model.condition))
    unused = model.condition
    return Live(
        model.roots,
        model.condition,
        unused,
        unused,
        unused,
        model.child,
        model.value,
        toll,
        best,
        model.constant,
    )


@kernel
def prune(
    model: Model, above: Live, domain: Domain, room: float, slack: float, sides: Sides
) -> Live:
    """The forest `above`, less the splits that the domain decides.

    An edge becomes a dead leaf if getting there costs more than `room`, or gives up more than
    `slack` against the tree's best path under the tolls of `above`.
    """
    _begin_visit(domain, sides)
    size, need, known_at, visit = len(above.condition), sides.need, sides.known_at, sides.visit[0]
    roots, condition = np.empty(len(above.roots), np.int32), np.empty(size, np.int32)
    feature, entry = np.empty(size, np.int32), np.empty(size, np.int32)
    child, value, toll = np.empty(2 * size, np.int32), np.empty(2 * size), np.empty(2 * size)
    # Until an edge is followed, `child` holds the edge of `above` that it stands for.
    spent, lost = np.empty(2 * size), np.empty(2 * size)
    count, trees, constant = 1, 0, above.constant
    for root in above.roots:
        edge, first = 0, count
        node, spent[0], lost[0] = root, 0.0, 0.0
        while True:
            worth, regret = 0.0, lost[edge]
            if edge:
                node, worth = above.child[child[edge]], above.value[child[edge]]
            while node and regret <= slack:
                test = above.condition[node]
                if known_at[test] != visit:
                    _work_out(model, domain, test, sides)
                if max(need[2 * test], need[2 * test + 1]) < np.inf:
                    break
                taken = 2 * node + (need[2 * test] == np.inf)
                regret += above.best[node] + above.toll[taken]
                node, worth = above.child[taken], above.value[taken]
                regret -= (above.best[node] + worth) if slack < np.inf else 0.0
            if regret > slack or spent[edge] > room or worth <= DEAD:
                node, worth, toll[edge] = 0, DEAD, 0.0
            child[edge], value[edge] = count if node else 0, worth
            if node:
                test = above.condition[node]
                condition[count], feature[count], entry[count] = test, model.feature[test], edge
                for side in range(2):
                    old, new = 2 * node + side, 2 * count + side
                    net = above.value[old] - above.toll[old] + above.best[above.child[old]]
                    child[new], toll[new] = old, above.toll[old]
                    lost[new] = regret + above.best[node] - net
                    spent[new] = spent[edge] + _added(need, condition, feature, entry, new)
                count += 1
            edge = edge + 1 if edge else 2 * first
            if edge == 2 * count:
                break
        if count > first:
            roots[trees], trees = first, trees + 1
        else:
            constant += value[0]
    start, stop = np.empty(count, np.int32), np.empty(count, np.int32)
    for node in range(1, count):
        start[node], stop[node] = sides.start[condition[node]], sides.stop[condition[node]]
    edges, best = 2 * count, np.zeros(count)
    return Live(
        roots[:trees],
        condition[:count],
        feature,
        start,
        stop,
        child,
        value,
        toll[:edges],
        best,
        constant,
    )


@kernel
def _added(need: Array, condition: Array, feature: Array, entry: Array, edge: int) -> float:
    """What an edge costs beyond what the path to it has already paid for the same feature."""
    added, f = need[2 * condition[edge >> 1] + (edge & 1)], feature[edge >> 1]
    paid, edge = 0.0, entry[edge >> 1]
    while edge and paid < added:
        if feature[edge >> 1] == f:
            paid = max(paid, need[2 * condition[edge >> 1] + (edge & 1)])
        edge = entry[edge >> 1]
    return max(added - paid, 0.0)


@kernel
def _begin_visit(domain: Domain, sides: Sides) -> None:
    sides.visit[0] += 1
    extra = domain.extra
    for f in range(len(domain.low)):
        least = np.inf
        for cell in range(domain.low[f], domain.high[f]):
            least = sides.up_to[cell] = min(least, extra[cell])
        least = np.inf
        for cell in range(domain.high[f] - 1, domain.low[f] - 1, -1):
            least = sides.from_on[cell] = min(least, extra[cell])


@kernel
def _work_out(model: Model, domain: Domain, test: int, sides: Sides) -> None:
    low, high = domain.low[model.feature[test]], domain.high[model.feature[test]]
    left, right, runs, reached = np.inf, np.inf, 0, low
    for run in range(model.first_run[test], model.first_run[test + 1]):
        start, stop = max(model.run_start[run], low), min(model.run_stop[run], high)
        if start < stop:
            left = min(left, _least(domain.extra, sides, low, high, start, stop))
            right = min(right, _least(domain.extra, sides, low, high, reached, start))
            sides.start[test], sides.stop[test] = -1 if runs else start, stop
            runs, reached = runs + 1, stop
    right = min(right, _least(domain.extra, sides, low, high, reached, high))
    sides.need[2 * test], sides.need[2 * test + 1] = left, right
    sides.known_at[test] = sides.visit[0]


@kernel
def _least(extra: Array, sides: Sides, low: int, high: int, start: int, stop: int) -> float:
    if start >= stop:
        return np.inf
    if start == low or stop == high:
        return sides.up_to[stop - 1] if start == low else sides.from_on[start]
    least = np.inf
    for cell in range(start, stop):
        least = min(least, extra[cell])
    return least
