"""Copy the part of the trees that a node's points can still reach.

There are three passes over the splits that are reached: down to find them, up to decide which are
kept, and down to write the copy. Their choices cannot be predicted, so all three are free of
branches on purpose. A value is multiplied by a truth value, and an entry is written before it is
known whether it counts.
"""

from typing import NamedTuple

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

REACHED = record(
    node=np.uint32,  # the parent's split
    entry=np.uint32,  # the path that leads to it
    above=np.uint32,  # the path that ends in its edge `above`
    number=np.uint32,  # in the copy; 0 if it is not kept
)

# A path from a root, down to and including one edge.
PATH = record(
    spent=float,  # the least extra cost of a point that takes it
    on_variable=float,  # the part of that which is spent on the last edge's variable
    lost=float,  # the sum of its reduced costs, which is lost from the parent's bound
    is_affordable=bool,
    # What it leads to in the copy, as in an EDGE:
    is_exact=bool,
    child=np.uint32,
    value=float,
    last_kept=np.uint32,  # its last edge on that same variable that is kept, in the copy; or 0
)


class Reach(NamedTuple):
    """The parent's splits that are reached, from `first` on, each after those above it.

    Entry i of `splits` has the paths 2i (left) and 2i + 1 (right). Path 0 stands for none, and path
    1 + tree for the way into that tree's root.
    """

    splits: Array
    paths: Array
    place: Array  # by split of the parent: its entry in `splits`
    first: int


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
    """The parent's trees of the binding constraints, as far as they matter within box and `room`.

    A split is left out if the path to one of its edges costs more than `room`: all affordable
    points take the other edge. An edge becomes a DEAD leaf if its path's reduced costs exceed
    `parent_bound`, since taking it would then make that bound negative. A tree that is down to one
    leaf is added to its constraint's surplus. The copy inherits the parent's multipliers.
    """
    first = 1 + len(parent.trees)
    size = first + len(parent.best)
    place = np.empty(len(parent.best), np.uint32)
    reach = Reach(np.empty(size, REACHED), np.empty(2 * size, PATH), place, first)
    stop = _find_reached(predicates, parent, goals, box, room, parent_bound, sides, reach)
    may_merge = len(goals.no_good_owners) == 0  # a no-good tells equal leaves apart
    count = _choose_kept(reach, stop, may_merge)

    trees, surplus = np.empty(len(parent.trees), TREE), copy_of(parent.surplus)
    tree_count = _copy_roots(parent, goals, reach, trees, surplus)
    linkings = LinkingConstraints(
        records=np.empty(count, LINKING),
        multiplier=zeros(2 * count),
        direction=zeros(2 * count),
        total=zeros(2 * count + 2),
        passes=zeros(2 * count),
        marks=zeros(2 * count + 2),
    )
    live = LiveTrees(
        trees=trees[:tree_count],
        splits=np.empty(count, SPLIT),
        edges=np.empty(2 * count, EDGE),
        best=zeros(count),
        linkings=linkings,
        weights=copy_of(parent.weights),
        surplus=surplus,
        queue=parent.queue,
    )
    _copy_splits(parent, reach, stop, live, sides)
    copy_linkings(parent, live, box, sides)
    find_outer_linkings(live, sides)
    return live


@lean_kernel
def _find_reached(
    predicates: Predicates,
    parent: LiveTrees,
    goals: Goals,
    box: PieceBox,
    room: float,
    parent_bound: float,
    sides: Sides,
    reach: Reach,
) -> int:
    """Go down all trees together, and fill in `reach`. Returns the stop of its splits."""
    visit = begin_visit(box, sides)
    reached, paths, place = reach.splits, reach.paths, reach.place
    place[0] = 0
    paths[0].on_variable, paths[0].last_kept = 0.0, 0
    stop = reach.first
    for tree in range(len(parent.trees)):
        if goals.constraints[parent.trees[tree].constraint].is_binding:
            reached[stop].node, reached[stop].entry = parent.trees[tree].root, 1 + tree
            paths[1 + tree].spent = paths[1 + tree].lost = 0.0
            stop += 1
    i = reach.first
    while i < stop:
        node, entry = reached[i].node, paths[reached[i].entry]
        predicate, old_above = parent.splits[node].predicate, parent.splits[node].above
        if sides.left_runs[predicate].visit != visit:
            work_out_sides(predicates, box, predicate, sides)
        place[node] = i
        reached[i].above = 2 * place[old_above >> 1] + (old_above & 1)
        spent_on_variable = paths[reached[i].above].on_variable
        for side in range(2):
            old, path = parent.edges[2 * node + side], paths[2 * i + side]
            on_variable = max(spent_on_variable, sides.least_extra[2 * predicate + side])
            spent = entry.spent + (on_variable - spent_on_variable)
            lost = entry.lost + reduced_cost(parent, 2 * node + side)
            is_live = (spent <= room) & (lost <= parent_bound)
            path.on_variable, path.spent, path.lost = on_variable, spent, lost
            path.is_affordable = spent <= room
            path.child = 0
            path.value = old.value * is_live + DEAD * (1 - is_live)
            path.is_exact = old.is_exact | (not is_live)
            reached[stop].node, reached[stop].entry = old.child, 2 * i + side
            stop += is_live & (old.child != 0)
        i += 1
    return stop


@lean_kernel
def _choose_kept(reach: Reach, stop: int, may_merge: bool) -> int:
    """Number the splits that are kept, from the leaves up. Returns the next number.

    A split with one affordable edge gives way to what that edge leads to. So does one with two
    equal leaves that are exact, so that the model's rounding cannot tell them apart.
    """
    paths = reach.paths
    count = 1
    for i in range(stop - 1, reach.first - 1, -1):
        left, right = paths[2 * i], paths[2 * i + 1]
        merges = may_merge & left.is_exact & right.is_exact & (left.value == right.value)
        is_kept = left.is_affordable & right.is_affordable & (not merges)
        taken = paths[2 * i + 1 - left.is_affordable]
        entry = paths[reach.splits[i].entry]
        entry.child = count * is_kept + taken.child * (1 - is_kept)
        entry.value = taken.value * (1 - is_kept)
        entry.is_exact = taken.is_exact & (not is_kept)
        reach.splits[i].number = count * is_kept
        count += is_kept
    return count


@lean_kernel
def _copy_roots(parent: LiveTrees, goals: Goals, reach: Reach, trees: Array, surplus: Array) -> int:
    """Write the `trees` that keep a split, and return their number. The others go to `surplus`."""
    count = 0
    for tree in range(len(parent.trees)):
        old, entry = parent.trees[tree], reach.paths[1 + tree]
        if goals.constraints[old.constraint].is_binding:
            new = trees[count]
            new.root, new.constraint = entry.child, old.constraint
            new.first_linking, new.stop_linking = old.first_linking, old.stop_linking
            count += entry.child != 0
            surplus[old.constraint] += entry.value
    return count


@lean_kernel
def _copy_splits(parent: LiveTrees, reach: Reach, stop: int, live: LiveTrees, sides: Sides) -> None:
    """Write the kept splits and their edges, and mark their linking constraints as IN_USE.

    The other splits are written to the unused split 0, and mark the unused linking constraint 0.
    """
    paths = reach.paths
    for i in range(reach.first, stop):
        number, old = reach.splits[i].number, parent.splits[reach.splits[i].node]
        above = paths[reach.splits[i].above].last_kept
        is_kept = number != 0
        new = live.splits[number]
        new.predicate, new.linking, new.constraint = old.predicate, old.linking, old.constraint
        new.above = above
        sides.renumbered[old.linking if is_kept else 0] = IN_USE
        for side in range(2):
            path, edge = paths[2 * i + side], live.edges[2 * number + side]
            edge.child, edge.value, edge.is_exact = path.child, path.value, path.is_exact
            edge.through = 0.0
            path.last_kept = 2 * number + side if is_kept else above


@inner_kernel
def reduced_cost(live: LiveTrees, edge: int) -> float:
    """How much less a tree gives by taking this edge than by taking the better of the two."""
    return live.best[edge >> 1] - live.edges[edge].through
