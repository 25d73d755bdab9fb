"""A fitted tree, in the columns that it is handed."""

from dataclasses import dataclass, replace

import numpy as np

from recopt.learn.tables import Levels
from recopt.models.readers.parsed import Tree
from recopt.numerics import Bools, Floats, Ints, above
from recopt.storage.pickling import stored


@dataclass(frozen=True, eq=False)
class TreeSplits:
    """Flat arrays by node. Node 0 is the root, and a leaf has ``left == -1``.

    Attributes
    ----------
    column, threshold, is_equality, missing_left
        A value goes left if it is at most `threshold`, or, under `is_equality`, equal to it.
        A label counts as its position among its column's levels.
    """

    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    is_equality: Bools
    missing_left: Bools

    @property
    def is_leaf(self) -> Bools:
        return self.left < 0

    def apply(self, values: Floats) -> Ints:
        """The leaf of each row of `values`."""
        from recopt.learn.kernels.predict import leaves_of

        return leaves_of(
            values,
            self.left,
            self.right,
            self.column,
            self.threshold,
            self.is_equality,
            self.missing_left,
        )

    def sends_left(self, node: int, values: Floats) -> Bools:
        threshold = self.threshold[node]
        return values == threshold if self.is_equality[node] else values <= threshold

    def _parsed(self, levels: Levels, value: Floats, exact: Bools | None) -> Tree:
        left_codes = {}
        for node in np.flatnonzero(~self.is_leaf & np.isin(self.column, list(levels))).tolist():
            codes = np.arange(len(levels[self.column[node]]), dtype=np.float64)
            left_codes[node] = codes[self.sends_left(node, codes)]
        edge = np.where(np.isinf(self.threshold), self.threshold, above(self.threshold))
        return Tree(
            self.left, self.right, self.column, edge, self.missing_left, value, left_codes, exact
        )


@stored
@dataclass(frozen=True, eq=False)
class Nodes(TreeSplits):
    """A tree that votes.

    Attributes
    ----------
    label
        The position in `classes_` of what a leaf predicts. It need not be the majority.
    weights
        Nodes by classes: the weight of the rows that the tree was grown on.
    """

    label: Ints
    weights: Floats
    depth: Ints

    def flipped(self, leaves: Ints) -> "Nodes":
        label = self.label.copy()
        label[leaves] = 1 - label[leaves]
        return replace(self, label=label)

    def importances(self, columns: int) -> Floats:
        """Each column's share of the fall in Gini impurity; zeros if there is none."""
        impurity = 2 * self.weights.prod(axis=1) / self.weights.sum(axis=1)
        splits = np.flatnonzero(~self.is_leaf)
        falls = impurity[splits] - impurity[self.left[splits]] - impurity[self.right[splits]]
        total = np.bincount(self.column[splits], np.maximum(falls, 0), minlength=columns)
        return total / (total.sum() or 1.0)

    def parsed(self, levels: Levels) -> Tree:
        """The tree as the exact backends read it, given the `levels` of the labelled columns."""
        return self._parsed(levels, self.label.astype(np.float64), np.ones(len(self.left), bool))


@stored
@dataclass(frozen=True, eq=False)
class ScoreTree(TreeSplits):
    """A boosted tree.

    Attributes
    ----------
    value
        What a leaf adds to the log-odds of the second class.
    gain
        By how much a split lowered the loss.
    """

    value: Floats
    gain: Floats

    def importances(self, columns: int) -> Floats:
        """The fall in the loss that is due to each column."""
        splits = ~self.is_leaf
        return np.bincount(self.column[splits], self.gain[splits], columns).astype(np.float64)

    def parsed(self, levels: Levels) -> Tree:
        """The tree as the exact backends read it, given the `levels` of the labelled columns."""
        return self._parsed(levels, self.value, None)
