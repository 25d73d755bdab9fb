"""A forest's accepting leaves, each as the runs of cells that lead to it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from recopt.models.structures.forest import Forest, Indices
from recopt.numerics import Floats
from recopt.problem.target.threshold import Threshold

CellRuns = tuple[tuple[int, int], ...]  # each is the cells start:stop of one feature


class Leaves(NamedTuple):
    """Leaf k has the entries ``first[k]:first[k + 1]``, each the cells ``start:stop`` of a feature.

    A point is in the leaf if, for each feature among the entries, it is in one of their runs.
    """

    first: Indices
    feature: Indices
    start: Indices
    stop: Indices


def accepting_leaves(forest: Forest, threshold: Threshold) -> tuple[Leaves, Floats]:
    """The leaves with which the ensemble would accept, were every tree to give as much.

    Also returns `best_from`: entry t is the offset plus the most that the trees from t on can add
    to the signed score, and the last entry is the offset alone.
    """
    values = (threshold.sign * forest.value).tolist()
    offset = threshold.sign * forest.offset
    least_value = (threshold.reject_below - offset) / len(forest.roots)
    first = [0]
    entries = []
    best = np.full(len(forest.roots), -np.inf)
    for tree, leaf, box in _leaf_boxes(forest):
        best[tree] = max(best[tree], values[leaf])
        if values[leaf] >= least_value:
            entries += [(i, start, stop) for i, runs in box.items() for start, stop in runs]
            first.append(len(entries))
    feature, start, stop = np.array(entries, dtype=np.int32).reshape(-1, 3).T.copy()
    best_from = offset + np.append(np.cumsum(best[::-1])[::-1], 0.0)
    return Leaves(np.array(first, dtype=np.int32), feature, start, stop), best_from


def _leaf_boxes(forest: Forest) -> Iterator[tuple[int, int, dict[int, CellRuns]]]:
    """Each leaf that some point falls in: its tree, its node, and its cells by feature."""
    # Lists, because indexing an array one number at a time is slow.
    conditions = forest.condition.tolist()
    left, right = forest.left.tolist(), forest.right.tolist()
    features = forest.feature.tolist()
    sides = _sides(forest)
    intersection: Callable[[CellRuns, CellRuns], CellRuns] = cache(_intersection)
    for tree, root in enumerate(forest.roots.tolist()):
        stack: list[tuple[int, dict[int, CellRuns]]] = [(root, {})]
        while stack:
            node, box = stack.pop()
            condition = conditions[node]
            if condition < 0:
                yield tree, node, box
                continue
            i = features[condition]
            for child, side in zip((left[node], right[node]), sides[condition], strict=True):
                runs = intersection(box[i], side) if i in box else side
                if runs:
                    stack.append((child, box | {i: runs}))


def _sides(forest: Forest) -> list[tuple[CellRuns, CellRuns]]:
    """For each condition, the cells that go left and those that go right."""
    starts, stops = forest.run_start.tolist(), forest.run_stop.tolist()
    sides = []
    for condition, i in enumerate(forest.feature.tolist()):
        own = slice(forest.first_run[condition], forest.first_run[condition + 1])
        low, high = forest.first_cell[i : i + 2].tolist()
        left = tuple(zip(starts[own], stops[own], strict=True))
        between = zip([low, *stops[own]], [*starts[own], high], strict=True)
        right = tuple((start, stop) for start, stop in between if start < stop)
        sides.append((left, right))
    return sides


def _intersection(first: CellRuns, second: CellRuns) -> CellRuns:
    overlaps = (
        (max(start, other_start), min(stop, other_stop))
        for start, stop in first
        for other_start, other_stop in second
    )
    return tuple((start, stop) for start, stop in overlaps if start < stop)
