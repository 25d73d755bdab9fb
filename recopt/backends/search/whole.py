"""The trees before any pruning: the parent of each row's root node, with its linking constraints.

A tree has one linking constraint for each distinct predicate that it splits on. See
`kernels.trees.layout` for the records.
"""

import numpy as np

from recopt.backends.search.kernels.trees.layout import (
    EDGE,
    LINKING,
    SPLIT,
    TREE,
    LinkingConstraints,
    LiveTrees,
    Predicates,
    Trees,
)
from recopt.numerics import Floats, Ints


def whole_trees(
    trees: Trees, owners: Ints, weighted_value: Floats, weights: Floats, first_cell: Ints
) -> LiveTrees:
    """`owners` has each tree's constraint, and `weights` each constraint's weight.

    `weighted_value` is by edge. Splits and linking constraints are numbered from 1.
    """
    order = _nesting_order(trees.predicates, first_cell)
    rank = np.argsort(order)
    split_count, tree_count = len(trees.predicate), len(trees.roots)
    tree_of_split = np.searchsorted(trees.roots, np.arange(1, split_count), side="right") - 1
    # One key for each pair of a tree and a predicate, which sorts by tree and then by rank.
    split_keys = tree_of_split * len(order) + rank[trees.predicate[1:]]
    keys, key_of_split = np.unique(split_keys, return_inverse=True)
    first_linking = 1 + np.searchsorted(keys, np.arange(tree_count + 1) * len(order))

    live = np.zeros(tree_count, TREE)
    live["root"] = trees.roots
    live["constraint"] = owners
    live["first_linking"] = first_linking[:-1]
    live["stop_linking"] = first_linking[1:]

    splits = np.zeros(split_count, SPLIT)
    splits["predicate"] = trees.predicate
    splits["linking"][1:] = 1 + key_of_split
    splits["constraint"][1:] = owners[tree_of_split]
    splits["variable"][1:] = trees.predicates.variable[trees.predicate[1:]]
    splits["start"] = -1  # the runs of pieces differ by row
    splits["above"][1:] = _edges_above(trees)

    edges = np.zeros(len(weighted_value), EDGE)
    edges["value"] = weighted_value
    edges["child"] = trees.child
    edges["is_exact"] = trees.exact

    records = np.zeros(len(keys) + 1, LINKING)
    if len(keys):
        records["predicate"][1:] = order[keys % len(order)]
        records["variable"] = trees.predicates.variable[records["predicate"]]
    zeros = np.zeros(2 * len(records))  # the kernels only read these, so one array serves all
    linkings = LinkingConstraints(
        records, multiplier=zeros, direction=zeros, total=zeros, passes=zeros, marks=zeros
    )
    return LiveTrees(
        trees=live,
        splits=splits,
        edges=edges,
        best=np.zeros(split_count),
        linkings=linkings,
        weights=weights,
        surplus=np.zeros(len(weights)),
        queue=np.empty(split_count + 1, np.uint32),
    )


def _edges_above(trees: Trees) -> Ints:
    """For each split from 1 on, the nearest edge on its path that tests the same variable, or 0."""
    variable = np.append(-1, trees.predicates.variable[trees.predicate[1:]])  # by split
    entry = np.zeros(len(variable), np.int64)  # by split: the edge that leads to it
    inner_edges = np.flatnonzero(trees.child)
    entry[trees.child[inner_edges]] = inner_edges
    above = entry.copy()
    climbing = np.flatnonzero(above)
    while len(climbing):
        climbing = climbing[variable[above[climbing] >> 1] != variable[climbing]]
        above[climbing] = entry[above[climbing] >> 1]
        climbing = climbing[above[climbing] != 0]
    return above[1:]


def _nesting_order(predicates: Predicates, first_cell: Ints) -> Ints:
    """The predicates sorted by variable, and then by how many cells they send left.

    The missing value's cell does not count. Of two thresholds, the lower one comes first.
    """
    variable, runs = predicates.variable, predicates.runs
    predicate_of_run = np.repeat(np.arange(len(variable)), np.diff(predicates.first))
    missing_cell = first_cell[variable[predicate_of_run] + 1] - 1
    cells_in_run = np.minimum(runs[:, 1], missing_cell) - runs[:, 0]
    cells_sent_left = np.bincount(predicate_of_run, cells_in_run, len(variable))
    return np.lexsort((cells_sent_left, variable))
