"""A binned table, such as a scorecard's points for one column, as a tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recopt.models.parsed import Tree, UnreadableError, is_dyadic
from recopt.space.numbers import Floats


def table_tree(values: Any, edges: Mapping[int, Any]) -> Tree:
    """The tree that looks a row up in `values`.

    Parameters
    ----------
    values
        An axis for each column in `edges`, with an entry a bin. One more entry at its end is for
        a missing value, which otherwise falls in the last bin. With a raw score for each class,
        a last axis holds those.
    edges
        By the column's position in the model's input, the rising values at which its second and
        later bins begin. A value on an edge is in the bin above it.
    """
    table = np.asarray(values, dtype=np.float64)
    columns, cuts = list(edges), [np.asarray(each, dtype=np.float64) for each in edges.values()]
    for axis, each in enumerate(cuts):
        if axis >= table.ndim or table.shape[axis] - len(each) not in (1, 2):
            raise UnreadableError(f"a table of shape {table.shape} does not fit {len(each)} edges")
        if not (np.diff(each) >= 0).all():
            raise UnreadableError(f"the edges of column {columns[axis]} do not rise")
    leaf_shape, lines = table.shape[len(cuts) :], []
    leaves: list[Floats] = []
    boxes = [tuple(slice(0, size) for size in table.shape[: len(cuts)])]
    for box in boxes:  # grows while it is walked
        part = table[box]
        varying = [a for a in range(len(cuts)) if (part != part.take([0], axis=a)).any()]
        if not varying:
            lines.append((-1, 0, 0.0, False))
            leaves.append(part[(0,) * len(cuts)])
            continue
        axis = max(varying, key=lambda a: part.shape[a])
        start, stop = box[axis].start, box[axis].stop
        middle = min((start + stop) // 2, len(cuts[axis]) + 1)
        if middle > len(cuts[axis]):  # only the last bin and the missing value are left
            lines.append((len(boxes), columns[axis], -np.inf, True))
            halves = slice(middle, stop), slice(start, middle)
        else:
            lines.append((len(boxes), columns[axis], cuts[axis][middle - 1], False))
            halves = slice(start, middle), slice(middle, stop)
        leaves.append(np.zeros(leaf_shape))
        boxes += [(*box[:axis], half, *box[axis + 1 :]) for half in halves]
    left, column, edge, missing_left = map(np.array, zip(*lines, strict=True))
    value = np.array(leaves)
    exact = (is_dyadic(value) & (np.abs(value) < 2**20)).reshape(len(value), -1).all(axis=1)
    return Tree(left, left + 1, column, edge, missing_left, value, exact=exact)
