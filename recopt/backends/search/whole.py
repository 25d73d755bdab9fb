"""All trees as the parent of each row's first node, with their ties in order."""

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
    trees: Trees, owners: Ints, value: Floats, weights: Floats, first_cell: Ints
) -> LiveTrees:
    """`owners` are the trees' constraints, and `value` has the weighted leaves."""
    order = _nesting_order(trees.predicates, first_cell)
    tree = np.searchsorted(trees.roots, np.arange(1, len(trees.predicate)), side="right") - 1
    keys = tree * len(order) + np.argsort(order)[trees.predicate[1:]]
    keys, tie = np.unique(keys, return_inverse=True)
    live, splits = np.zeros(len(trees.roots), TREE), np.zeros(len(trees.predicate), SPLIT)
    ends = 1 + np.searchsorted(keys, np.arange(len(live) + 1) * len(order))
    live["root"], live["constraint"] = trees.roots, owners
    live["first_linking"], live["stop_linking"] = ends[:-1], ends[1:]
    splits["predicate"], splits["linking"][1:] = trees.predicate, tie + 1
    edges, records = np.zeros(len(value), EDGE), np.zeros(len(keys) + 1, LINKING)
    edges["value"], edges["child"], edges["is_exact"] = value, trees.child, trees.exact
    records["predicate"][1:] = order[keys % max(len(order), 1)]
    blank = np.zeros(2 * len(records))
    ties = LinkingConstraints(records, blank, blank, blank, blank, blank)
    return LiveTrees(live, splits, edges, np.zeros(len(splits)), ties, weights, weights * 0)


def _nesting_order(predicates: Predicates, first_cell: Ints) -> Ints:
    """The predicates by variable, and by how many cells they send left, besides "missing"."""
    variable, first, runs = predicates
    owner = np.repeat(np.arange(len(variable)), np.diff(first))
    sizes = np.minimum(runs[:, 1], first_cell[variable[owner] + 1] - 1) - runs[:, 0]
    return np.lexsort((np.bincount(owner, sizes, len(variable)), variable))
