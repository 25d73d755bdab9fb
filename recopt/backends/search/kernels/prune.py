"""Copy the part of the trees that a node's points can still reach."""

import math

import numpy as np

from recopt.backends.search.kernels.arrays import copy_of, zeros
from recopt.backends.search.kernels.layout import (
    DEAD,
    SPLIT,
    TREE,
    Array,
    Box,
    LiveTrees,
    Predicates,
    record,
)
from recopt.backends.search.kernels.sides import Sides, begin_visit, work_out
from recopt.compiling import kernel, lean_kernel

# On the way to an edge: the extra cost, and the sum of the reduced costs.
PATH = record(spent=float, lost=float)


@kernel
def prune(
    predicates: Predicates,
    above: LiveTrees,
    tests: Array,
    box: Box,
    limits: tuple[float, float],
    sides: Sides,
) -> LiveTrees:
    """The trees `above` of the tests that bind, less the splits that the box decides.

    `limits` are the room left under the ceiling, and the parent's bound. An edge becomes a dead
    leaf if getting there costs more than the first, or has reduced costs above the second.
    """
    size = len(above.best)
    trees, splits = np.empty(len(above.trees), TREE), np.empty(size, SPLIT)
    child = np.empty(2 * size, np.int32)
    value, multiplier = np.empty(2 * size, np.float64), np.empty(2 * size, np.float64)
    weights, surplus = copy_of(above.weights), copy_of(above.surplus)
    live = LiveTrees(trees, splits, child, value, multiplier, above.best, weights, surplus)
    paths = np.empty(2 * size, PATH)
    count, kept = _copy_trees(predicates, above, live, tests, box, limits, sides, paths)
    return LiveTrees(
        trees[:kept], splits, child, value, multiplier[: 2 * count], zeros(count), weights, surplus
    )


@lean_kernel
def _copy_trees(
    predicates: Predicates,
    above: LiveTrees,
    live: LiveTrees,
    tests: Array,
    box: Box,
    limits: tuple[float, float],
    sides: Sides,
    paths: Array,
) -> tuple[int, int]:
    """Breadth first. Until an edge is followed, `child` holds the edge of `above` behind it.

    Edge 0 is the way into a root. Returns the numbers of splits and of trees.
    """
    (room, slack), visit, need = limits, begin_visit(box, sides), sides.need
    count, kept = 1, 0
    for tree in range(len(above.trees)):
        edge, first, node, worth = 0, count, above.trees[tree].root, 0.0
        test = above.trees[tree].test
        paths[0].spent = paths[0].lost = 0.0
        while tests[test].is_binding:
            spent, lost = paths[edge].spent, paths[edge].lost
            while node and lost <= slack and spent <= room:
                predicate = above.splits[node].predicate
                if sides.notes[predicate].visit != visit:
                    work_out(predicates, box, predicate, sides)
                if max(need[2 * predicate], need[2 * predicate + 1]) < math.inf:
                    break
                taken = 2 * node + (need[2 * predicate] == math.inf)
                lost += reduced_cost(above, taken)
                node, worth = above.child[taken], above.value[taken]
            if lost > slack or spent > room or worth <= DEAD:
                node, worth, live.multiplier[edge] = 0, DEAD, 0.0
            live.child[edge], live.value[edge] = count if node else 0, worth
            if node:
                split, predicate = live.splits[count], above.splits[node].predicate
                split.predicate, split.axis, split.entry = (
                    predicate,
                    predicates.axis[predicate],
                    edge,
                )
                split.start, split.stop = sides.notes[predicate].start, sides.notes[predicate].stop
                for side in range(2):
                    old, new = 2 * node + side, 2 * count + side
                    live.child[new], live.multiplier[new] = old, above.multiplier[old]
                    paths[new].spent = spent + _added_cost(live.splits, need, new)
                    paths[new].lost = lost + reduced_cost(above, old)
                count += 1
            edge = edge + 1 if edge else 2 * first
            if edge == 2 * count:
                break
            node, worth = above.child[live.child[edge]], above.value[live.child[edge]]
        if count > first:
            live.trees[kept].root, live.trees[kept].test, kept = first, test, kept + 1
        elif tests[test].is_binding:
            live.surplus[test] += live.value[0]
    return count, kept


@lean_kernel
def reduced_cost(live: LiveTrees, edge: int) -> float:
    """How much less a tree makes by taking this edge than by the better of the two."""
    through = live.value[edge] - live.multiplier[edge] + live.best[live.child[edge]]
    return live.best[edge >> 1] - through


@lean_kernel
def _added_cost(splits: Array, need: Array, edge: int) -> float:
    """What an edge costs beyond what the path to it has already paid for the same axis."""
    added, f = need[2 * splits[edge >> 1].predicate + (edge & 1)], splits[edge >> 1].axis
    paid, edge = 0.0, splits[edge >> 1].entry
    while edge and paid < added:
        if splits[edge >> 1].axis == f:
            paid = max(paid, need[2 * splits[edge >> 1].predicate + (edge & 1)])
        edge = splits[edge >> 1].entry
    return max(added - paid, 0.0)
