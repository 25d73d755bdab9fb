"""Send points down the whole forest."""

import numpy as np

from recopt.backends.search.kernels.layout import Array, Domain, Goal, Model
from recopt.compiling import kernel

REFUSED, DOUBTFUL, SURE = 0, 1, 2


@kernel
def side_of(first_run: Array, run_start: Array, run_stop: Array, condition: int, cell: int) -> int:
    """0 if the cell goes left, 1 if it goes right."""
    for run in range(first_run[condition], first_run[condition + 1]):
        if cell < run_stop[run]:
            return 0 if cell >= run_start[run] else 1
    return 1


@kernel
def gain_of(model: Model, point: Array, leaves: Array) -> float:
    """The point's gain; `leaves` gets its last edge in each tree."""
    first_run, run_start, run_stop = model.first_run, model.run_start, model.run_stop
    gain = model.constant
    for tree in range(len(model.roots)):
        node, edge = model.roots[tree], 0
        while node:
            condition = model.condition[node]
            cell = point[model.feature[condition]]
            edge = 2 * node + side_of(first_run, run_start, run_stop, condition, cell)
            node = model.child[edge]
        leaves[tree] = edge
        gain += model.value[edge]
    return gain


@kernel
def verdict_of(model: Model, goal: Goal, point: Array, leaves: Array) -> int:
    gain = gain_of(model, point, leaves)
    if gain < goal.floor or gain >= goal.sure:
        return SURE if gain >= goal.sure else REFUSED
    is_exact = len(leaves) > 0
    for edge in leaves:
        is_exact = is_exact and model.exact[edge]
    if is_exact:
        return SURE if gain >= goal.exact else REFUSED
    for refused in goal.refused:
        same = 0
        for tree in range(len(leaves)):
            same += refused[tree] == leaves[tree]
        if same == len(leaves):
            return REFUSED
    return DOUBTFUL


@kernel
def sweep(model: Model, domain: Domain, point: Array, change: Array, stack: Array) -> int:
    """For every cell, how the gain would change if only its feature moved there.

    Returns the work done. `stack` is scratch space.
    """
    first_run, run_start, run_stop = model.first_run, model.run_start, model.run_stop
    low, high = domain.low, domain.high
    last_tree = np.full(len(point), -1)
    for f in range(len(point)):
        for cell in range(low[f], high[f]):
            change[cell] = 0.0
    work = 0
    for tree in range(len(model.roots)):
        node = model.roots[tree]
        while node:
            condition = model.condition[node]
            f = model.feature[condition]
            if last_tree[f] != tree and high[f] - low[f] > 1:
                last_tree[f] = tree
                work += _spread(model, point, node, f, low[f], high[f], change, stack)
            side = side_of(first_run, run_start, run_stop, condition, point[f])
            node = model.child[2 * node + side]
    for f in range(len(point)):
        for cell in range(low[f] + 1, high[f]):
            change[cell] += change[cell - 1]
        here = change[point[f]]
        for cell in range(low[f], high[f]):
            change[cell] -= here
    return work + len(model.roots)


@kernel
def _spread(
    model: Model, point: Array, top: int, f: int, low: int, high: int, steps: Array, stack: Array
) -> int:
    """Add a subtree's value along feature f to `steps`, as differences between adjacent cells."""
    first_run, run_start, run_stop = model.first_run, model.run_start, model.run_stop
    node, start, stop, size, work = top, low, high, 0, 0
    while True:
        condition = model.condition[node]
        other = model.feature[condition]
        cell = start if other == f else point[other]
        side, end = 1, model.first_cell[-1]
        for run in range(first_run[condition], first_run[condition + 1]):
            if cell < run_stop[run]:
                side, end = (0, run_stop[run]) if cell >= run_start[run] else (1, run_start[run])
                break
        if other == f and end < stop:  # the cells from `end` on come back to this split later
            stack[size, 0], stack[size, 1], stack[size, 2] = node, end, stop
            size, stop = size + 1, end
        edge = 2 * node + side
        node, work = model.child[edge], work + 1
        if node == 0:
            steps[start] += model.value[edge]
            if stop < high:
                steps[stop] -= model.value[edge]
            if size == 0:
                return work
            size -= 1
            node, start, stop = stack[size, 0], stack[size, 1], stack[size, 2]
