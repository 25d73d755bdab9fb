"""A forest's accepting leaves, each as the runs of cells that lead to it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from recopt.models.structures.forest import Forest, Indices
from recopt.numerics import Floats
from recopt.problem.target.threshold import Threshold

Runs = tuple[tuple[int, int], ...]


class Leaves(NamedTuple):
    """Leaf k owns the entries ``first[k]:first[k + 1]``; those of one feature are alternatives."""

    first: Indices
    feature: Indices
    start: Indices
    stop: Indices


class Trees(NamedTuple):
    """The arrays of a `Forest`, with values signed so that more is better.

    `best_from[t]` is the most that the trees from t on can add, and holds the offset.
    """

    roots: Indices
    condition: Indices
    left: Indices
    right: Indices
    value: Floats
    feature: Indices
    first_run: Indices
    run_start: Indices
    run_stop: Indices
    best_from: Floats


def tweaking_arrays(forest: Forest, threshold: Threshold) -> tuple[Trees, Leaves]:
    """A leaf accepts if the ensemble would, were every tree to give as much."""
    value, offset = threshold.sign * forest.value, threshold.sign * forest.offset
    leaves, best = _accepting(forest, value, (threshold.reject_below - offset) / len(forest.roots))
    best_from = offset + np.append(np.cumsum(best[::-1])[::-1], 0.0)
    nodes = (forest.roots, forest.condition, forest.left, forest.right, value)
    conditions = (forest.feature, forest.first_run, forest.run_start, forest.run_stop)
    return Trees(*nodes, *conditions, best_from), leaves


def _accepting(forest: Forest, value: Floats, share: float) -> tuple[Leaves, Floats]:
    condition, left, right = forest.condition.tolist(), forest.left.tolist(), forest.right.tolist()
    feature, values, sides = forest.feature.tolist(), value.tolist(), _sides(forest)
    first, entries, best = [0], [], np.full(len(forest.roots), -np.inf)
    shared = cache(_shared)
    for tree, root in enumerate(forest.roots.tolist()):
        stack: list[tuple[int, dict[int, Runs]]] = [(root, {})]
        while stack:
            node, box = stack.pop()
            if (c := condition[node]) >= 0:
                i = feature[c]
                for child, side in zip((left[node], right[node]), sides[c], strict=True):
                    if runs := shared(box[i], side) if i in box else side:
                        stack.append((child, box | {i: runs}))
                continue
            best[tree] = max(best[tree], values[node])
            if values[node] >= share:
                entries += [(i, *run) for i, runs in box.items() for run in runs]
                first.append(len(entries))
    columns = np.array(entries, dtype=np.int32).reshape(-1, 3).T.copy()
    return Leaves(np.array(first, dtype=np.int32), *columns), best


def _sides(forest: Forest) -> list[tuple[Runs, Runs]]:
    """For each condition, the cells that go left and those that go right."""
    starts, stops, sides = forest.run_start.tolist(), forest.run_stop.tolist(), []
    for c, i in enumerate(forest.feature.tolist()):
        own = slice(*forest.first_run[c : c + 2])
        low, high = forest.first_cell[i : i + 2].tolist()
        gaps = zip([low, *stops[own]], [*starts[own], high], strict=True)
        left = tuple(zip(starts[own], stops[own], strict=True))
        sides.append((left, tuple((a, b) for a, b in gaps if a < b)))
    return sides


def _shared(first: Runs, second: Runs) -> Runs:
    overlaps = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return tuple((start, stop) for start, stop in overlaps if start < stop)
