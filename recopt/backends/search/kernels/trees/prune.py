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
    Goals,
    LinkingConstraints,
    LiveTrees,
    PieceBox,
    Predicates,
)
from recopt.backends.search.kernels.trees.linking import IN_USE, copy_linkings, find_outer_linkings
from recopt.backends.search.kernels.trees.sides import Sides, begin_visit, work_out_sides
from recopt.compiling import inner_kernel, kernel, lean_kernel

# On the path to an edge: the extra cost that is `spent`, and the sum of the reduced costs, which is
# `lost` from the parent's bound.
PATH = record(spent=float, lost=float)


@kernel
def prune(
    predicates: Predicates,
    parent: LiveTrees,
    goals: Goals,
    box: PieceBox,
    room: float,
    parent_bound: float,
    sides: Sides,
) -> LiveTrees:
    """The parent's trees of the binding constraints, less the splits that the box decides.

    An edge becomes a DEAD leaf if its path costs more than `room`, or if the path's reduced costs
    exceed `parent_bound`, since taking it would then make that bound negative. A tree that is down
    to one leaf is added to its constraint's surplus. The copy inherits the parent's multipliers.
    """
    most_splits = len(parent.best)
    trees = np.empty(len(parent.trees), TREE)
    splits = np.empty(most_splits, SPLIT)
    edges = np.empty(2 * most_splits, EDGE)
    paths = np.empty(2 * most_splits, PATH)
    weights, surplus = copy_of(parent.weights), copy_of(parent.surplus)
    # The parent's `best` and `linkings` stand in until the copy's size is known.
    live = LiveTrees(trees, splits, edges, parent.best, parent.linkings, weights, surplus)
    count, kept = _copy_trees(
        predicates, parent, live, goals, box, room, parent_bound, sides, paths
    )
    size = 2 * count + 2
    linkings = LinkingConstraints(
        records=np.empty(count + 1, LINKING),
        multiplier=zeros(size),
        direction=zeros(size),
        total=zeros(size),
        passes=zeros(size),
        marks=zeros(size),
    )
    live = LiveTrees(trees[:kept], splits, edges, zeros(count), linkings, weights, surplus)
    copy_linkings(predicates, parent.linkings, live, sides)
    find_outer_linkings(live, sides)
    return live


@lean_kernel
def _copy_trees(
    predicates: Predicates,
    parent: LiveTrees,
    live: LiveTrees,
    goals: Goals,
    box: PieceBox,
    room: float,
    parent_bound: float,
    sides: Sides,
    paths: Array,
) -> tuple[int, int]:
    """Fill in `live`'s trees, splits and edges. Returns the next split's number and the trees'.

    Each tree is copied depth first, without a stack: until a new edge is filled in, its `child`
    holds the parent's edge that it copies. Edge 0 stands for the way into the current root.
    """
    visit = begin_visit(box, sides)
    least_extra, edges = sides.least_extra, live.edges
    may_merge = len(goals.no_good_owners) == 0  # a no-good tells equal leaves apart
    count, kept = 1, 0
    for tree in range(len(parent.trees)):
        source = parent.trees[tree]
        if not goals.constraints[source.constraint].is_binding:
            continue
        root = count
        edge = 0  # the new edge to fill in
        old_edge, node = 0, source.root  # the parent's edge behind it, and the split it leads to
        paths[0].spent = paths[0].lost = 0.0
        while True:
            # Go down past the splits at which the box leaves only one side open.
            spent, lost = paths[edge].spent, paths[edge].lost
            while node and lost <= parent_bound and spent <= room:
                predicate = parent.splits[node].predicate
                if sides.left_runs[predicate].visit != visit:
                    work_out_sides(predicates, box, predicate, sides)
                if max(least_extra[2 * predicate], least_extra[2 * predicate + 1]) < math.inf:
                    break
                goes_right = least_extra[2 * predicate] == math.inf
                old_edge = 2 * node + goes_right
                node = parent.edges[old_edge].child
                lost += reduced_cost(parent, old_edge)

            here = edges[edge]
            is_dead = lost > parent_bound or spent > room
            if node and not is_dead:
                # Copy the split, and go on with its left edge.
                here.child, here.value, here.is_exact = count, 0.0, False
                split, old = live.splits[count], parent.splits[node]
                split.predicate, split.linking, split.entry = old.predicate, old.linking, edge
                split.variable = predicates.variable[old.predicate]
                for side in range(2):
                    new = 2 * count + side
                    edges[new].child = 2 * node + side
                    paths[new].spent = spent + _added_cost(live.splits, least_extra, new)
                    paths[new].lost = lost + reduced_cost(parent, 2 * node + side)
                edge = 2 * count
                count += 1
            else:
                # Write a leaf, and go on with the nearest right edge that is not filled in.
                here.child = 0
                here.value = DEAD if is_dead else parent.edges[old_edge].value
                here.is_exact = is_dead or parent.edges[old_edge].is_exact
                edge, count = _finish_splits(live, sides, edge, count, may_merge)
                if edge == 0:
                    break
                edge += 1
            old_edge = edges[edge].child
            node = parent.edges[old_edge].child

        if count > root:
            copy = live.trees[kept]
            copy.root, copy.constraint = root, source.constraint
            copy.first_linking, copy.stop_linking = source.first_linking, source.stop_linking
            kept += 1
        else:
            live.surplus[source.constraint] += edges[0].value
    return count, kept


@inner_kernel
def _finish_splits(
    live: LiveTrees, sides: Sides, edge: int, count: int, may_merge: bool
) -> tuple[int, int]:
    """Go up while `edge` is a right edge. Returns the edge reached, and the next split's number.

    Each split on the way is complete. If it has two equal leaves that are exact, so that the
    model's rounding cannot tell them apart, it becomes one leaf. Otherwise its linking constraint
    is marked as in use.
    """
    while edge & 1:
        left, right, split = live.edges[edge - 1], live.edges[edge], live.splits[edge >> 1]
        edge = split.entry
        # `&` in place of `and` makes this one branch instead of four unpredictable ones.
        if may_merge & left.is_exact & right.is_exact & (left.value == right.value):
            here = live.edges[edge]
            here.child, here.value, here.is_exact = 0, left.value, True
            count -= 1
        else:
            sides.renumbered[split.linking] = IN_USE
    return edge, count


@inner_kernel
def reduced_cost(live: LiveTrees, edge: int) -> float:
    """How much less a tree gives by taking this edge than by taking the better of the two."""
    return live.best[edge >> 1] - live.edges[edge].through


@inner_kernel
def _added_cost(splits: Array, least_extra: Array, edge: int) -> float:
    """What an edge costs beyond what the path to it has already spent on the same variable."""
    split = splits[edge >> 1]
    needed = least_extra[2 * split.predicate + (edge & 1)]
    spent = 0.0
    earlier = split.entry
    while earlier and spent < needed:
        above = splits[earlier >> 1]
        if above.variable == split.variable:
            spent = max(spent, least_extra[2 * above.predicate + (earlier & 1)])
        earlier = above.entry
    return max(needed - spent, 0.0)
