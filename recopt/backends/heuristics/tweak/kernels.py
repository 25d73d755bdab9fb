"""The two loops of feature tweaking: a point for each leaf, and the ensemble's vote on it."""

import numpy as np

from recopt.backends.heuristics.tweak.leaves import Leaves, Trees
from recopt.compiling import entry_kernel, kernel
from recopt.numerics import Bools, Floats, Ints

# So many points may lie within the model's rounding of the cut-off before they are passed over.
_MOST_DOUBTFUL = 8


@kernel
def cheapest_cell(start: int, stop: int, origin: int, is_ordered: bool, price: Floats) -> int:
    """The cheapest cell of a run, or -1. Along an order, that is the nearest one with a price."""
    if start <= origin < stop:
        return origin
    best = -1
    for k in range(stop - start):
        cell = start + k if origin < start else stop - 1 - k
        if price[cell] < (price[best] if best >= 0 else np.inf):
            best = cell
            if is_ordered:
                break
    return best


@entry_kernel
def leaf_points(
    leaves: Leaves,
    origin: Ints,
    lowest: Ints,
    highest: Ints,
    is_ordered: Bools,
    price: Floats,
    points: Ints,
) -> int:
    """Write the cells of each reachable leaf's nearest point to `points`; return how many."""
    count = 0
    for leaf in range(len(leaves.first) - 1):
        for i in range(len(origin)):
            points[count, i] = origin[i]
        entry, end, reached = leaves.first[leaf], leaves.first[leaf + 1], True
        while reached and entry < end:
            i, best = leaves.feature[entry], -1
            while entry < end and leaves.feature[entry] == i:
                start = max(leaves.start[entry], lowest[i])
                stop = min(leaves.stop[entry], highest[i] + 1)
                cell = cheapest_cell(start, stop, origin[i], is_ordered[i], price)
                if cell >= 0 and (best < 0 or cell == origin[i] or price[cell] < price[best]):
                    best = cell
                entry += 1
            points[count, i], reached = best, best >= 0
        count += reached
    return count


@kernel
def gain_at(trees: Trees, cells: Ints, reject_below: float) -> float:
    """The signed raw score; or less than `reject_below`, as soon as it is sure to end below it."""
    total = 0.0
    for tree in range(len(trees.roots)):
        if total + trees.best_from[tree] < reject_below - 1e-9 * (1 + abs(reject_below)):
            return -np.inf
        node = trees.roots[tree]
        while trees.condition[node] >= 0:
            c = trees.condition[node]
            cell, goes_left = cells[trees.feature[c]], False
            for run in range(trees.first_run[c], trees.first_run[c + 1]):
                goes_left |= (trees.run_start[run] <= cell) & (cell < trees.run_stop[run])
            node = trees.left[node] if goes_left else trees.right[node]
        total += trees.value[node]
    return total + trees.best_from[len(trees.roots)]


@entry_kernel
def mark_accepted(
    trees: Trees, points: Ints, reject_below: float, accept_from: float, marks: Bools
) -> bool:
    """Mark the points that may be accepted, up to the first that surely is; say if one was."""
    doubtful = 0
    for k in range(len(points)):
        gain = gain_at(trees, points[k], reject_below)
        if gain >= accept_from:
            marks[k] = True
            return True
        if gain >= reject_below and doubtful < _MOST_DOUBTFUL:
            marks[k] = True
            doubtful += 1
    return False
