"""Send points down the whole forest."""

from recopt.backends.search.kernels.layout import Array, Conditions, Domain, Goal, Model
from recopt.compiling import lean_kernel

REFUSED, DOUBTFUL, SURE = 0, 1, 2


@lean_kernel
def side_of(first: Array, runs: Array, condition: int, cell: int) -> int:
    """0 if the cell goes left, 1 if it goes right."""
    inside = False
    for run in range(first[condition], first[condition + 1]):
        inside |= (runs[run, 0] <= cell) & (cell < runs[run, 1])
    return 1 - inside


@lean_kernel
def gain_of(model: Model, point: Array, leaves: Array) -> float:
    """The point's gain; `leaves` gets its last edge in each tree."""
    feature, first, runs = model.conditions
    gain = model.constant
    for tree in range(len(model.roots)):
        node, edge = model.roots[tree], 0
        while node:
            test = model.condition[node]
            edge = 2 * node + side_of(first, runs, test, point[feature[test]])
            node = model.child[edge]
        leaves[tree] = edge
        gain += model.value[edge]
    return gain


@lean_kernel
def verdict_of(goal: Goal, exact: Array, gain: float, leaves: Array) -> int:
    if gain < goal.floor or gain >= goal.sure:
        return SURE if gain >= goal.sure else REFUSED
    is_exact = len(leaves) > 0
    for tree in range(len(leaves)):
        is_exact &= exact[leaves[tree]]
    if is_exact:
        return SURE if gain >= goal.exact else REFUSED
    for cut in range(len(goal.refused)):
        same = True
        for tree in range(len(leaves)):
            same &= goal.refused[cut, tree] == leaves[tree]
        if same:
            return REFUSED
    return DOUBTFUL


@lean_kernel
def sweep(model: Model, domain: Domain, point: Array, change: Array, stack: Array) -> int:
    """For every cell, how the gain would change if only its feature moved there.

    Returns the work done. `stack` is scratch space, with a line for each split and feature.
    """
    feature, first, runs = model.conditions
    low, high, last_tree = domain.low, domain.high, stack[:, 3]
    for f in range(len(point)):
        last_tree[f] = -1
        for cell in range(low[f], high[f]):
            change[cell] = 0.0
    work = len(model.roots)
    for tree in range(len(model.roots)):
        node = model.roots[tree]
        while node:
            test = model.condition[node]
            f = feature[test]
            if last_tree[f] != tree and high[f] - low[f] > 1:
                last_tree[f] = tree
                work += _spread(model, point, node, f, low[f], high[f], change, stack)
            node = model.child[2 * node + side_of(first, runs, test, point[f])]
    for f in range(len(point)):
        for cell in range(low[f] + 1, high[f]):
            change[cell] += change[cell - 1]
        here = change[point[f]]
        for cell in range(low[f], high[f]):
            change[cell] -= here
    return work


@lean_kernel
def _spread(
    model: Model, point: Array, node: int, f: int, start: int, high: int, steps: Array, stack: Array
) -> int:
    """Add a subtree's value along feature f to `steps`, as differences between adjacent cells."""
    feature, first, runs = model.conditions
    stop, size, work = high, 0, 0
    while True:
        test = model.condition[node]
        if feature[test] != f:
            edge = 2 * node + side_of(first, runs, test, point[feature[test]])
        else:
            edge = 2 * node + side_of(first, runs, test, start)
            end = _next_turn(model.conditions, test, start, stop)
            if end < stop:  # the cells from `end` on come back to this split later
                stack[size, 0], stack[size, 1], stack[size, 2] = node, end, stop
                size, stop = size + 1, end
        node, work = model.child[edge], work + 1
        if node == 0:
            steps[start] += model.value[edge]
            if stop < high:
                steps[stop] -= model.value[edge]
            if size == 0:
                return work
            size -= 1
            node, start, stop = stack[size, 0], stack[size, 1], stack[size, 2]


@lean_kernel
def _next_turn(conditions: Conditions, test: int, cell: int, stop: int) -> int:
    """The first cell after `cell` that goes the other way, or `stop`."""
    runs = conditions.runs
    for run in range(conditions.first[test], conditions.first[test + 1]):
        if cell < runs[run, 1]:
            return min(stop, runs[run, 1] if cell >= runs[run, 0] else runs[run, 0])
    return stop
