"""Copy the part of a forest that a node's points can still reach."""

import math

import numpy as np

from recopt.backends.search.kernels.arrays import zeros
from recopt.backends.search.kernels.layout import (
    CONDITION,
    DEAD,
    ENTRY,
    FEATURE,
    START,
    STOP,
    Array,
    Conditions,
    Domain,
    Live,
)
from recopt.backends.search.kernels.sides import Sides, begin_visit, work_out
from recopt.compiling import kernel, lean_kernel


@kernel
def prune(
    conditions: Conditions, above: Live, domain: Domain, room: float, slack: float, sides: Sides
) -> Live:
    """The forest `above`, less the splits that the domain decides.

    An edge becomes a dead leaf if getting there costs more than `room`, or gives up more than
    `slack` against the tree's best path under the tolls of `above`.
    """
    size = len(above.best)
    roots, child = np.empty(len(above.roots), np.int32), np.empty(2 * size, np.int32)
    value, toll = np.empty(2 * size, np.float64), np.empty(2 * size, np.float64)
    live = Live(roots, np.empty((size, 5), np.int32), child, value, toll, above.best, 0.0)
    paths = np.empty(4 * size, np.float64)
    count, trees, constant = _copy_trees(
        conditions, above, live, domain, (room, slack), sides, paths
    )
    return Live(roots[:trees], live.splits, child, value, toll[: 2 * count], zeros(count), constant)


@lean_kernel
def _copy_trees(
    conditions: Conditions,
    above: Live,
    live: Live,
    domain: Domain,
    limits: tuple[float, float],
    sides: Sides,
    paths: Array,
) -> tuple[int, int, float]:
    """Breadth first. Until an edge is followed, `child` holds the edge of `above` behind it.

    `paths` holds, for each edge, the cost spent and the gain lost on the way there. Edge 0 is the
    way into a root.
    """
    (room, slack), visit, need = limits, begin_visit(domain, sides), sides.need
    count, trees, constant = 1, 0, above.constant
    for tree in range(len(above.roots)):
        edge, first, node, worth = 0, count, above.roots[tree], 0.0
        paths[0] = paths[1] = 0.0
        while True:
            spent, lost = paths[2 * edge], paths[2 * edge + 1]
            while node and lost <= slack and spent <= room:
                test = above.splits[node, CONDITION]
                if sides.notes[test, 0] != visit:
                    work_out(conditions, domain, test, sides)
                if max(need[2 * test], need[2 * test + 1]) < math.inf:
                    break
                taken = 2 * node + (need[2 * test] == math.inf)
                lost += regret(above, taken)
                node, worth = above.child[taken], above.value[taken]
            if lost > slack or spent > room or worth <= DEAD:
                node, worth, live.toll[edge] = 0, DEAD, 0.0
            live.child[edge], live.value[edge] = count if node else 0, worth
            if node:
                _describe(
                    live.splits, count, above.splits[node, CONDITION], edge, conditions, sides
                )
                for side in range(2):
                    old, new = 2 * node + side, 2 * count + side
                    live.child[new], live.toll[new] = old, above.toll[old]
                    paths[2 * new] = spent + _added_cost(live.splits, need, new)
                    paths[2 * new + 1] = lost + regret(above, old)
                count += 1
            edge = edge + 1 if edge else 2 * first
            if edge == 2 * count:
                break
            node, worth = above.child[live.child[edge]], above.value[live.child[edge]]
        if count > first:
            live.roots[trees], trees = first, trees + 1
        else:
            constant += live.value[0]
    return count, trees, constant


@lean_kernel
def regret(live: Live, edge: int) -> float:
    """How much less a tree makes by taking this edge than by the better of the two."""
    return live.best[edge >> 1] - (live.value[edge] - live.toll[edge] + live.best[live.child[edge]])


@lean_kernel
def _describe(
    splits: Array, node: int, test: int, entry: int, conditions: Conditions, sides: Sides
) -> None:
    splits[node, CONDITION], splits[node, FEATURE] = test, conditions.feature[test]
    splits[node, START], splits[node, STOP] = sides.notes[test, 1], sides.notes[test, 2]
    splits[node, ENTRY] = entry


@lean_kernel
def _added_cost(splits: Array, need: Array, edge: int) -> float:
    """What an edge costs beyond what the path to it has already paid for the same feature."""
    added, f = need[2 * splits[edge >> 1, CONDITION] + (edge & 1)], splits[edge >> 1, FEATURE]
    paid, edge = 0.0, splits[edge >> 1, ENTRY]
    while edge and paid < added:
        if splits[edge >> 1, FEATURE] == f:
            paid = max(paid, need[2 * splits[edge >> 1, CONDITION] + (edge & 1)])
        edge = splits[edge >> 1, ENTRY]
    return max(added - paid, 0.0)
