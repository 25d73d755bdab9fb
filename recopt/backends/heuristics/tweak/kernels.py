"""The two loops of feature tweaking: a point for each leaf, and the ensemble's score of it."""

import numpy as np

from recopt.backends.heuristics.tweak.leaves import Leaves
from recopt.compiling import entry_kernel, kernel
from recopt.models.structures.forest_walk import ForestArrays, leaf_of
from recopt.numerics import Bools, Floats, Ints

# So many points may lie within the model's rounding of the cut-off before they are passed over.
_MOST_DOUBTFUL = 8


@kernel
def cheapest_cell(start: int, stop: int, origin: int, is_ordered: bool, price: Floats) -> int:
    """The cheapest of the cells ``start:stop`` for a row in `origin`, or -1 if none has a price."""
    if start <= origin < stop:
        return origin
    best = -1
    best_price = np.inf
    for k in range(stop - start):
        cell = start + k if origin < start else stop - 1 - k  # nearest first
        if price[cell] < best_price:
            best = cell
            best_price = price[cell]
            if is_ordered:  # further cells cost more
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
    """Find one row's nearest point in each leaf that it can reach, and return how many there are.

    Parameters
    ----------
    origin, lowest, highest : (features,)
        The row's own cell, and the first and the last cell that it can reach.
    price : (cells,)
        What it costs to move there; inf if that is not allowed.
    points : (leaves + 1, features)
        Written to: its first lines get the cells of the points.
    """
    count = 0
    for leaf in range(len(leaves.first) - 1):
        for i in range(len(origin)):
            points[count, i] = origin[i]
        entry = leaves.first[leaf]
        end = leaves.first[leaf + 1]
        is_reached = True
        while is_reached and entry < end:
            i = leaves.feature[entry]
            best = -1
            while entry < end and leaves.feature[entry] == i:
                start = max(leaves.start[entry], lowest[i])
                stop = min(leaves.stop[entry], highest[i] + 1)
                cell = cheapest_cell(start, stop, origin[i], is_ordered[i], price)
                if cell >= 0 and (best < 0 or cell == origin[i] or price[cell] < price[best]):
                    best = cell
                entry += 1
            points[count, i] = best
            is_reached = best >= 0
        if is_reached:
            count += 1
    return count


@kernel
def signed_score(trees: ForestArrays, best_from: Floats, cells: Ints, reject_below: float) -> float:
    """A point's signed raw score; -inf as soon as it is sure to end below `reject_below`."""
    hopeless_below = reject_below - 1e-9 * (1 + abs(reject_below))  # with room for rounding
    total = 0.0
    for tree in range(len(trees.roots)):
        if total + best_from[tree] < hopeless_below:
            return -np.inf
        total += trees.value[leaf_of(trees, trees.roots[tree], cells)]
    return total + best_from[len(trees.roots)]


@entry_kernel
def mark_accepted(
    trees: ForestArrays,
    best_from: Floats,
    points: Ints,
    reject_below: float,
    accept_from: float,
    marks: Bools,
) -> bool:
    """Set `marks` for the points that may be accepted, up to the first that surely is.

    Returns whether one surely is. `points` holds cells, (points, features). The values of `trees`
    are signed so that more is better, and `best_from` is as `accepting_leaves` returns it.
    """
    doubtful = 0
    for k in range(len(points)):
        score = signed_score(trees, best_from, points[k], reject_below)
        if score >= accept_from:
            marks[k] = True
            return True
        if score >= reject_below and doubtful < _MOST_DOUBTFUL:
            marks[k] = True
            doubtful += 1
    return False
