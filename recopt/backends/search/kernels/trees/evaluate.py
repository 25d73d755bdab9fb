"""Send points down the whole trees."""

from recopt.backends.search.kernels.common import Array, Record, record
from recopt.backends.search.kernels.trees.layout import Box, LiveTrees, Predicates, Trees
from recopt.compiling import inner_kernel, lean_kernel

# A subtree and the pieces start:stop that have still to go down it. Line f also has the last tree
# that variable f was met in.
PENDING = record(node="i8", start="i8", stop="i8", last_tree="i8")


@inner_kernel
def side_of(first: Array, runs: Array, predicate: int, piece: int) -> int:
    """0 if the piece goes left, 1 if it goes right.

    One run or two are equally common, so those take no branch that could be guessed wrong.
    """
    start, last = first[predicate], first[predicate + 1] - 1
    if last < start:
        return 1
    inside = (runs[start, 0] <= piece) & (piece < runs[start, 1])
    inside |= (runs[last, 0] <= piece) & (piece < runs[last, 1])
    for run in range(start + 1, last):
        inside |= (runs[run, 0] <= piece) & (piece < runs[run, 1])
    return 1 - inside


@lean_kernel
def tree_activity(trees: Trees, constraint: Record, point: Array, leaves: Array) -> float:
    """The point's activity in a constraint's trees; `leaves` gets its last edge in each."""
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
    """Whether a point of a node's box passes the constraints in its trees, which are the
    shorter."""
    made = 0.0
    for tree in range(len(live.trees)):
        node, t, edge = live.trees[tree].root, live.trees[tree].constraint, 0
        while node:
            split = live.splits[node]
            side = side_of(
                predicates.first, predicates.runs, split.predicate, point[split.variable]
            )
            edge = 2 * node + side
            node = live.edges[edge].child
        made += live.edges[edge].value
        if tree + 1 == len(live.trees) or live.trees[tree + 1].constraint != t:
            if made + live.surplus[t] < 0:
                return False
            made = 0.0
    return True


@lean_kernel
def sweep(
    trees: Trees, constraint: Record, box: Box, point: Array, change: Array, stack: Array
) -> int:
    """For every piece, how a constraint's activity would change if only its variable moved there.

    Returns the work done. `stack` is scratch space, with a line for each split and variable.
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
                work += _spread(trees, point, node, f, low[f], high[f], change, stack)
            node = trees.child[2 * node + side_of(first, runs, predicate, point[f])]
    for f in range(len(point)):
        for piece in range(low[f] + 1, high[f]):
            change[piece] += change[piece - 1]
        here = change[point[f]]
        for piece in range(low[f], high[f]):
            change[piece] -= here
    return work


@inner_kernel
def _spread(
    trees: Trees, point: Array, node: int, f: int, start: int, high: int, steps: Array, stack: Array
) -> int:
    """Add a subtree's value along variable f to `steps`, as differences between adjacent pieces."""
    variable, first, runs = trees.predicates
    stop, size, work = high, 0, 0
    while True:
        predicate = trees.predicate[node]
        if variable[predicate] != f:
            edge = 2 * node + side_of(first, runs, predicate, point[variable[predicate]])
        else:
            edge = 2 * node + side_of(first, runs, predicate, start)
            end = _next_turn(trees.predicates, predicate, start, stop)
            if end < stop:  # the pieces from `end` on come back to this split later
                stack[size].node, stack[size].start, stack[size].stop = node, end, stop
                size, stop = size + 1, end
        node, work = trees.child[edge], work + 1
        if node == 0:
            steps[start] += trees.value[edge]
            if stop < high:
                steps[stop] -= trees.value[edge]
            if size == 0:
                return work
            size -= 1
            node, start, stop = stack[size].node, stack[size].start, stack[size].stop


@inner_kernel
def _next_turn(predicates: Predicates, predicate: int, piece: int, stop: int) -> int:
    """The first piece after `piece` that may go the other way, or `stop`."""
    runs = predicates.runs
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        if piece < runs[run, 1]:
            return min(stop, runs[run, 1] if piece >= runs[run, 0] else runs[run, 0])
    return stop
