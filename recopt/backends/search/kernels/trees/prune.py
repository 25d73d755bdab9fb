"""Copy the part of the trees that a node's points can still reach."""

import math

import numpy as np

from recopt.backends.search.kernels.common import Array, record
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.layout import (
    DEAD,
    EDGE,
    LINKING,
    SPLIT,
    TREE,
    Box,
    Goals,
    LinkingConstraints,
    LiveTrees,
    Predicates,
)
from recopt.backends.search.kernels.trees.linking import IN_USE, copy_ties, find_outer_ties
from recopt.backends.search.kernels.trees.sides import Sides, begin_visit, work_out
from recopt.compiling import inner_kernel, kernel, lean_kernel

# On the way to an edge: the extra cost, and the sum of the reduced costs.
PATH = record(spent=float, lost=float)


@kernel
def prune(
    predicates: Predicates,
    above: LiveTrees,
    goals: Goals,
    box: Box,
    limits: tuple[float, float],
    sides: Sides,
) -> LiveTrees:
    """The trees `above` of the constraints that bind, less the splits that the box decides.

    `limits` are the room left under the cost cutoff, and the parent's bound. An edge becomes a dead
    leaf if getting there costs more than the first, or has reduced costs above the second.
    """
    size, weights, surplus = len(above.best), copy_of(above.weights), copy_of(above.surplus)
    trees, splits = np.empty(len(above.trees), TREE), np.empty(size, SPLIT)
    edges, paths = np.empty(2 * size, EDGE), np.empty(2 * size, PATH)
    live = LiveTrees(trees, splits, edges, above.best, above.linkings, weights, surplus)
    count, kept = _copy_trees(predicates, above, live, goals, box, limits, sides, paths)
    records, size = np.empty(count + 1, LINKING), 2 * count + 2
    ties = LinkingConstraints(
        records, zeros(size), zeros(size), zeros(size), zeros(size), zeros(size)
    )
    live = LiveTrees(trees[:kept], splits, edges, zeros(count), ties, weights, surplus)
    copy_ties(predicates, above.linkings, live, sides)
    find_outer_ties(live, sides)
    return live


@lean_kernel
def _copy_trees(
    predicates: Predicates,
    above: LiveTrees,
    live: LiveTrees,
    goals: Goals,
    box: Box,
    limits: tuple[float, float],
    sides: Sides,
    paths: Array,
) -> tuple[int, int]:
    """Depth first. Until an edge is followed, its `child` is the edge of `above` behind it.

    Edge 0 is the way into a root. Returns the numbers of splits and of trees.
    """
    (room, slack), visit, need = limits, begin_visit(box, sides), sides.least_extra
    count, kept, edges, may_merge = 1, 0, live.edges, len(goals.no_good_owners) == 0
    for tree in range(len(above.trees)):
        source = above.trees[tree]
        if not goals.constraints[source.constraint].is_binding:
            continue
        edge, first, node, last = 0, count, source.root, 0
        paths[0].spent = paths[0].lost = 0.0
        while True:
            spent, lost = paths[edge].spent, paths[edge].lost
            while node and lost <= slack and spent <= room:
                predicate = above.splits[node].predicate
                if sides.left_runs[predicate].visit != visit:
                    work_out(predicates, box, predicate, sides)
                if max(need[2 * predicate], need[2 * predicate + 1]) < math.inf:
                    break
                last = 2 * node + (need[2 * predicate] == math.inf)
                node, lost = above.edges[last].child, lost + reduced_cost(above, last)
            here, is_dead = edges[edge], lost > slack or spent > room
            if node and not is_dead:
                here.child, here.value, here.is_exact = count, 0.0, False
                split, old = live.splits[count], above.splits[node]
                split.predicate, split.linking, split.entry = old.predicate, old.linking, edge
                split.variable = predicates.variable[old.predicate]
                for side in range(2):
                    new = 2 * count + side
                    edges[new].child = 2 * node + side
                    paths[new].spent = spent + _added_cost(live.splits, need, new)
                    paths[new].lost = lost + reduced_cost(above, 2 * node + side)
                edge, count = 2 * count, count + 1
            else:
                here.child, here.value = 0, DEAD if is_dead else above.edges[last].value
                here.is_exact = is_dead or above.edges[last].is_exact
                edge, count = _finish_splits(live, sides, edge, count, may_merge)
                if edge == 0:
                    break
                edge += 1
            last = edges[edge].child
            node = above.edges[last].child
        if count > first:
            own, kept = live.trees[kept], kept + 1
            own.root, own.constraint = first, source.constraint
            own.first_linking, own.stop_linking = source.first_linking, source.stop_linking
        else:
            live.surplus[source.constraint] += edges[0].value
    return count, kept


@inner_kernel
def _finish_splits(
    live: LiveTrees, sides: Sides, edge: int, count: int, may_merge: bool
) -> tuple[int, int]:
    """Go up while `edge` ends a split. Returns the edge reached, and the number of splits.

    Two equal leaves become one, unless the model's rounding could tell them apart.
    """
    while edge & 1:
        left, right, split = live.edges[edge - 1], live.edges[edge], live.splits[edge >> 1]
        edge = split.entry
        if may_merge & left.is_exact & right.is_exact & (left.value == right.value):
            here, count = live.edges[edge], count - 1
            here.child, here.value, here.is_exact = 0, left.value, True
        else:
            sides.renumbered[split.linking] = IN_USE
    return edge, count


@inner_kernel
def reduced_cost(live: LiveTrees, edge: int) -> float:
    """How much less a tree makes by taking this edge than by the better of the two."""
    return live.best[edge >> 1] - live.edges[edge].through


@inner_kernel
def _added_cost(splits: Array, need: Array, edge: int) -> float:
    """What an edge costs beyond what the path to it has already paid for the same variable."""
    added, f = need[2 * splits[edge >> 1].predicate + (edge & 1)], splits[edge >> 1].variable
    paid, edge = 0.0, splits[edge >> 1].entry
    while edge and paid < added:
        if splits[edge >> 1].variable == f:
            paid = max(paid, need[2 * splits[edge >> 1].predicate + (edge & 1)])
        edge = splits[edge >> 1].entry
    return max(added - paid, 0.0)
