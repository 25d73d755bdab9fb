"""Send points down a `Forest` in compiled code. This imports numba, so import it on first use."""

from typing import NamedTuple

import numpy as np

from recopt.compiling import entry_kernel, inner_kernel, lean_kernel
from recopt.models.structures.forest import Forest, Indices
from recopt.numerics import Floats, Ints


class ForestArrays(NamedTuple):
    """A `Forest` as kernels take it.

    Attributes
    ----------
    roots
        By tree: its first node.
    feature, left, right, value
        By node. A leaf has the feature -1, and only a leaf's value counts.
    first_run, last_run
        By node: it sends the cells of the runs ``first_run:last_run`` left, and all others right.
    run_start, run_stop
        By run: it has the cells ``run_start:run_stop``.
    """

    roots: Ints
    feature: Indices
    left: Indices
    right: Indices
    value: Floats
    first_run: Indices
    last_run: Indices
    run_start: Indices
    run_stop: Indices


def forest_arrays(forest: Forest) -> ForestArrays:
    """Fresh arrays of fixed types, so that each kernel is compiled only once."""
    # A leaf has the condition -1, and so gets the entry that is appended.
    feature = np.append(forest.feature, -1)
    first_run = np.append(forest.first_run, 0)
    return ForestArrays(
        roots=np.array(forest.roots, np.int64),
        feature=np.array(feature[forest.condition], np.int32),
        left=np.array(forest.left, np.int32),
        right=np.array(forest.right, np.int32),
        value=np.array(forest.value, np.float64),
        first_run=np.array(first_run[forest.condition], np.int32),
        last_run=np.array(first_run[forest.condition + 1], np.int32),
        run_start=np.array(forest.run_start, np.int32),
        run_stop=np.array(forest.run_stop, np.int32),
    )


@lean_kernel
def child(arrays: ForestArrays, node: int, cell: int) -> int:
    """The child of a split that a point goes to, if the split's feature is in `cell`."""
    for run in range(arrays.first_run[node], arrays.last_run[node]):
        if arrays.run_start[run] <= cell < arrays.run_stop[run]:
            return arrays.left[node]
    return arrays.right[node]


@inner_kernel
def leaf_of(arrays: ForestArrays, root: int, cells: Ints) -> int:
    """The leaf that a point falls in. `cells` has its cell of each feature."""
    node = root
    while arrays.feature[node] >= 0:
        node = child(arrays, node, cells[arrays.feature[node]])
    return node


@entry_kernel
def add_leaves(
    arrays: ForestArrays, roots: Ints, old: Ints, owner: Ints, column: Ints, new: Ints, sums: Floats
) -> None:
    """Add up the leaves of the trees `roots`, for points that differ from rows in a few features.

    Parameters
    ----------
    old : (rows, features)
        The cells of the rows.
    owner : (points,)
        The row of each point. Consecutive points of one row share most of the work.
    column : (features,)
        A moved feature's column in `new`, and -1 for the other features.
    new : (points, moved features)
        The points' cells of the moved features.
    sums : (points,)
        Written to: each point's leaves are added.
    """
    start = 0
    while start < len(owner):
        row = owner[start]
        stop = start + 1
        while stop < len(owner) and owner[stop] == row:
            stop += 1
        shared = 0.0  # from the trees in which the row meets no split on a moved feature
        for root in roots:
            # All of the row's points go the same way, down to the first such split.
            fork = root
            while arrays.feature[fork] >= 0 and column[arrays.feature[fork]] < 0:
                fork = child(arrays, fork, old[row, arrays.feature[fork]])
            if arrays.feature[fork] < 0:
                shared += arrays.value[fork]
                continue
            for p in range(start, stop):
                node = fork
                while arrays.feature[node] >= 0:
                    i = arrays.feature[node]
                    cell = old[row, i] if column[i] < 0 else new[p, column[i]]
                    node = child(arrays, node, cell)
                sums[p] += arrays.value[node]
        for p in range(start, stop):
            sums[p] += shared
        start = stop
