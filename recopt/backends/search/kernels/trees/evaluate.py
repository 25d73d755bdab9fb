"""Send points down the trees.

Going down one tree at a time is slow: each step waits for the last, and the end of a path cannot be
predicted. So most kernels go down all of a constraint's trees together, through a queue of splits.
"""

import math

import numpy as np

from recopt.backends.search.kernels.common import Array, Record, record
from recopt.backends.search.kernels.trees.layout import (
    LiveTrees,
    PieceBox,
    Predicates,
    SearchState,
    Trees,
)
from recopt.compiling import inner_kernel, lean_kernel

# In `sweep`, the moves of one variable to the pieces start:stop, which have come down to `node`.
PENDING = record(node=np.uint32, variable=np.uint32, start=np.uint32, stop=np.uint32)


@inner_kernel
def side_of(first: Array, runs: Array, predicate: int, piece: int) -> int:
    """0 if the predicate sends the piece left, 1 if it sends it right."""
    first_run, last_run = first[predicate], first[predicate + 1] - 1
    if last_run < first_run:
        return 1
    # Free of branches on purpose: one run and two are equally common, so a branch on their number
    # would be mispredicted. A single run is just checked twice.
    inside = (runs[first_run, 0] <= piece) & (piece < runs[first_run, 1])
    inside |= (runs[last_run, 0] <= piece) & (piece < runs[last_run, 1])
    for run in range(first_run + 1, last_run):
        inside |= (runs[run, 0] <= piece) & (piece < runs[run, 1])
    return 1 - inside


@inner_kernel
def goes_left(split: Record, predicates: Predicates, piece: int) -> bool:
    """Whether a SPLIT, or a LINKING, sends left a piece of the node's box."""
    if split.start < 0:
        return side_of(predicates.first, predicates.runs, split.predicate, piece) == 0
    # Free of branches on purpose: the side cannot be predicted.
    return (split.start <= piece) & (piece < split.stop)


@inner_kernel
def queue_roots(live: LiveTrees, constraints: Array, t: int) -> int:
    """Start `live.queue` with the roots of constraint t's trees, and return their number."""
    if constraints[t].first_tree == constraints[t].stop_tree:
        return 0
    count = 0
    for tree in range(len(live.trees)):
        if live.trees[tree].constraint == t:
            live.queue[count] = live.trees[tree].root
            count += 1
    return count


@inner_kernel
def queue_child(live: LiveTrees, count: int, edge: int) -> int:
    """Append to `live.queue` the split that an edge leads to, if any. Returns the new length."""
    child = live.edges[edge].child
    live.queue[count] = child
    return count + (child != 0)  # free of branches on purpose


@lean_kernel
def tree_activity(trees: Trees, constraint: Record, point: Array, leaves: Array) -> float:
    """A constraint's constant plus the point's leaves in its trees, which go into `leaves`."""
    variable, first, runs = trees.predicates
    activity = constraint.constant
    for tree in range(constraint.first_tree, constraint.stop_tree):
        node, edge = trees.roots[tree], 0
        while node:
            predicate = trees.predicate[node]
            edge = 2 * node + side_of(first, runs, predicate, point[variable[predicate]])
            node = trees.child[edge]
        leaves[tree] = edge
        activity += trees.value[edge]
    return activity


@inner_kernel
def is_pruned(state: SearchState, live: LiveTrees) -> bool:
    return len(live.splits) < len(state.trees.predicate)


@lean_kernel
def may_pass(state: SearchState, live: LiveTrees, point: Array) -> bool:
    """Whether an affordable point in the box of the pruned trees passes their constraints.

    This is a quick check before `is_accepted`, which goes down the whole trees. It is for problems
    with no `joint`, and writes each constraint's `activity`, up to rounding.
    """
    constraints, rhs = state.goals.constraints, state.goals.rhs
    all_pass = True
    for t in range(len(constraints)):
        surplus = live.surplus[t]
        count = queue_roots(live, constraints, t)
        i = 0
        while i < count:
            edge = _edge_taken(live, state.trees.predicates, live.queue[i], point)
            surplus += live.edges[edge].value
            count = queue_child(live, count, edge)
            i += 1
        all_pass &= surplus >= 0
        if math.isfinite(rhs[t].reject_below):
            constraints[t].activity = rhs[t].reject_below + surplus / live.weights[t]
        else:
            constraints[t].activity = 0.0  # any activity has the same verdict
    return all_pass


@inner_kernel
def _edge_taken(live: LiveTrees, predicates: Predicates, node: int, point: Array) -> int:
    split = live.splits[node]
    return 2 * node + 1 - goes_left(split, predicates, point[split.variable])


@lean_kernel
def sweep(state: SearchState, live: LiveTrees, t: int, point: Array) -> int:
    """Write to `state.change` how a move to each movable piece changes constraint t's leaves.

    Only a variable on the point's own path can change a tree's leaf, and only below its first split
    on that path. Returns the work done.
    """
    predicates, change, pending = state.trees.predicates, state.change, state.pending
    low, high = state.movable.low, state.movable.high
    count = queue_roots(live, state.goals.constraints, t)
    i, first_splits = 0, 0
    while i < count:
        node = live.queue[i]
        f = live.splits[node].variable
        moves = pending[first_splits]
        moves.node, moves.variable, moves.start, moves.stop = node, f, low[f], high[f]
        # Free of branches on purpose: the entry is overwritten unless it is counted.
        first_splits += (live.splits[node].above == 0) & (high[f] - low[f] > 1)
        count = queue_child(live, count, _edge_taken(live, predicates, node, point))
        i += 1

    for f in range(len(point)):
        for piece in range(low[f], high[f]):
            change[piece] = 0.0
    work = count + _add_leaves(live, predicates, point, pending, first_splits, change)
    _measure_from_point(state.movable, point, 1 / live.weights[t], change)
    return work


@lean_kernel
def _add_leaves(
    live: LiveTrees,
    predicates: Predicates,
    point: Array,
    pending: Array,
    count: int,
    increments: Array,
) -> int:
    """Take ``pending[:count]`` down to their leaves, and add those to the pieces moved to.

    They are added as increments from one piece to the next. Each round takes all moves one split
    further. The ranges of one tree and variable never overlap, which limits their number. Returns
    the number of edges taken.
    """
    work = 0
    while count > 0:
        i, unfinished = 0, 0
        while i < count:
            node, f = pending[i].node, pending[i].variable
            start, stop = pending[i].start, pending[i].stop
            split = live.splits[node]
            own_piece = point[split.variable]
            is_moved = own_piece == point[f]  # comparing the variables would compile to a branch
            piece = start if is_moved else own_piece
            if split.start >= 0:
                change_of_side = _next_end_of_run(split.start, split.stop, piece, stop)
                end = change_of_side if is_moved else stop
            elif is_moved:
                end = _next_change_of_side(split, predicates, piece, stop)
            else:
                end = stop
            edge = live.edges[2 * node + 1 - goes_left(split, predicates, piece)]
            increments[start] += edge.value
            increments[end] -= edge.value

            # Free of branches on purpose: an entry is overwritten unless it is counted.
            rest = pending[count]  # the pieces from `end` on come back to this split
            rest.node, rest.variable, rest.start, rest.stop = node, f, end, stop
            count += end < stop
            lower = pending[unfinished]
            lower.node, lower.variable, lower.start, lower.stop = edge.child, f, start, end
            unfinished += edge.child != 0
            i += 1
        work += count
        count = unfinished
    return work


@inner_kernel
def _next_change_of_side(split: Record, predicates: Predicates, piece: int, stop: int) -> int:
    """The first piece after `piece` that may go the other way, or `stop`."""
    first, runs = predicates.first, predicates.runs
    end = stop
    for run in range(first[split.predicate], first[split.predicate + 1]):
        end = _next_end_of_run(runs[run, 0], runs[run, 1], piece, end)
    return end


@inner_kernel
def _next_end_of_run(run_start: int, run_stop: int, piece: int, stop: int) -> int:
    """The first of a run's two ends that lies after `piece`, or `stop` if that comes sooner."""
    end = run_stop if piece < run_stop else stop
    end = run_start if piece < run_start else end
    return min(end, stop)


@lean_kernel
def _measure_from_point(box: PieceBox, point: Array, factor: float, change: Array) -> None:
    """Add up the increments in `change`, times `factor`, so that the point's own pieces have 0."""
    for f in range(len(point)):
        total = 0.0
        for piece in range(box.low[f], box.high[f]):
            total += change[piece]
            change[piece] = total
        here = change[point[f]]
        for piece in range(box.low[f], box.high[f]):
            change[piece] = factor * (change[piece] - here)
