"""A binned table, such as a scorecard's points for one column, as a tree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recopt.models.readers.parsed import Tree, UnreadableError, is_dyadic
from recopt.models.readers.slots import Axis, Scale, looking_up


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
    axes, scales = [], {}
    for axis, (column, each) in enumerate(zip(columns, cuts, strict=True)):
        table = table.take(np.arange(-1, len(each) + 1), axis=axis)  # the missing value comes first
        axes.append(Axis(column, np.arange(len(each) + 2), is_ordered=True))
        scales[column] = Scale(np.append(-np.inf, each))
    tree = looking_up(table, axes, scales)
    exact = is_dyadic(tree.value) & (np.abs(tree.value) < 2**20)
    return replace(tree, exact=np.asarray(exact.reshape(len(exact), -1).all(axis=1)))
