"""Send points down the trees."""

from recopt.backends.search.kernels.common import Array, Record, record
from recopt.backends.search.kernels.trees.layout import LiveTrees, PieceBox, Predicates, Trees
from recopt.compiling import inner_kernel, lean_kernel

# The scratch space of `sweep`. As a stack, it has subtrees and the pieces start:stop that are yet
# to go down them. Apart from that, element f has the last tree in which variable f was met.
PENDING = record(node="i8", start="i8", stop="i8", last_tree="i8")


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


@lean_kernel
def may_pass(live: LiveTrees, predicates: Predicates, point: Array) -> bool:
    """Whether a point in a node's box passes the constraints of the node's pruned trees.

    This is a quick check before `is_accepted`, which goes down the whole trees.
    """
    first, runs = predicates.first, predicates.runs
    leaf_sum = 0.0
    for tree in range(len(live.trees)):
        t = live.trees[tree].constraint
        node, edge = live.trees[tree].root, 0
        while node:
            split = live.splits[node]
            edge = 2 * node + side_of(first, runs, split.predicate, point[split.variable])
            node = live.edges[edge].child
        leaf_sum += live.edges[edge].value
        is_last_of_constraint = tree + 1 == len(live.trees) or live.trees[tree + 1].constraint != t
        if is_last_of_constraint:
            if leaf_sum + live.surplus[t] < 0:
                return False
            leaf_sum = 0.0
    return True


@lean_kernel
def sweep(
    trees: Trees, constraint: Record, box: PieceBox, point: Array, change: Array, stack: Array
) -> int:
    """Write to `change` how a constraint's sum of leaves would change by a move to each piece.

    Only a variable on the point's own path can change a tree's leaf, and only below its first split
    on that path. Returns the work done. `stack` has a PENDING for each split and variable.
    """
    variable, first, runs = trees.predicates
    low, high = box.low, box.high
    for f in range(len(point)):
        stack[f].last_tree = -1
        for piece in range(low[f], high[f]):
            change[piece] = 0.0
    work = constraint.stop_tree - constraint.first_tree
    for tree in range(constraint.first_tree, constraint.stop_tree):
        node = trees.roots[tree]
        while node:
            predicate = trees.predicate[node]
            f = variable[predicate]
            if stack[f].last_tree != tree and high[f] - low[f] > 1:
                stack[f].last_tree = tree
                work += _add_subtree(trees, point, node, f, low[f], high[f], change, stack)
            node = trees.child[2 * node + side_of(first, runs, predicate, point[f])]
    # Add up the increments, and measure from the point's own piece.
    for f in range(len(point)):
        for piece in range(low[f] + 1, high[f]):
            change[piece] += change[piece - 1]
        here = change[point[f]]
        for piece in range(low[f], high[f]):
            change[piece] -= here
    return work


@inner_kernel
def _add_subtree(
    trees: Trees,
    point: Array,
    node: int,
    f: int,
    low: int,
    high: int,
    increments: Array,
    stack: Array,
) -> int:
    """Add the subtree's leaf for each move of variable f to one of the pieces low:high.

    They are added as increments from one piece to the next. Returns the number of edges taken.
    """
    variable, first, runs = trees.predicates
    start, stop = low, high  # the pieces that are going down together
    size, work = 0, 0
    while True:
        predicate = trees.predicate[node]
        if variable[predicate] != f:
            edge = 2 * node + side_of(first, runs, predicate, point[variable[predicate]])
        else:
            edge = 2 * node + side_of(first, runs, predicate, start)
            end = _next_change_of_side(trees.predicates, predicate, start, stop)
            if end < stop:  # the pieces from `end` on come back to this split later
                stack[size].node, stack[size].start, stack[size].stop = node, end, stop
                size += 1
                stop = end
        node = trees.child[edge]
        work += 1
        if node == 0:
            increments[start] += trees.value[edge]
            if stop < high:
                increments[stop] -= trees.value[edge]
            if size == 0:
                return work
            size -= 1
            node, start, stop = stack[size].node, stack[size].start, stack[size].stop


@inner_kernel
def _next_change_of_side(predicates: Predicates, predicate: int, piece: int, stop: int) -> int:
    """The first piece after `piece` that may go the other way, or `stop`."""
    runs = predicates.runs
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        if piece < runs[run, 1]:
            return min(stop, runs[run, 1] if piece >= runs[run, 0] else runs[run, 0])
    return stop
