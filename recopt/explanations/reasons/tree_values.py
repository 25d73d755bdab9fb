"""Exact Shapley values of a forest."""

from itertools import product

import numpy as np
from scipy.special import comb

from recopt.explanations.reasons.forests import Trees, run, whole
from recopt.explanations.reasons.games import SAMPLE, Players, sample
from recopt.explanations.reasons.kernels import shapley
from recopt.numerics import Floats, Ints

_MOST_TALLIED_ROWS = 2_000
_MOST_TALLIES = 6_000_000  # leaves times reference rows
_LONGEST_TALLIED_PATH = 16


class TreeValues:
    """Each tree goes the cheapest way that is exact for it.

    A tree on one feature is a table, whose mean is taken over all the reference rows. The others
    are compared with a tally of a sample. If that would be too large, or a step computes a feature
    from those of a hybrid, they are compared with the sample row by row.
    """

    def __init__(self, trees: Trees, reference: Floats, players: Players) -> None:
        self.trees, self.players = trees, players
        feature, count = trees.nodes.feature, len(trees.forest.cells)
        lowest = np.minimum.reduceat(np.where(feature < 0, count, feature), trees.roots)
        highest = np.maximum.reduceat(feature, trees.roots)
        is_table = (lowest == highest) & ~np.isin(lowest, players.computed)
        self.table = self._table(np.where(is_table, lowest, -1), reference)
        self.roots = trees.roots[~is_table & (highest >= 0)]
        levels = trees.levels(self.roots)
        self.shares = _shares(min(len(levels), count) + len(players.operands))
        self.paths = None if players.computed else _paths(trees, levels)
        if self.paths is None:
            self.reference = sample(reference, SAMPLE)
        else:
            size = min(_MOST_TALLIES // len(self.paths.leaves), _MOST_TALLIED_ROWS)
            self.misses = self._tally(self.paths, sample(reference, size))

    def __call__(self, rows: Floats) -> Floats:
        cells = whole(self.trees.forest.locate(rows))
        values = self.table[cells]
        if self.paths is not None:
            nodes = self.trees.nodes
            run(shapley.add_by_misses, nodes, self.paths, self.misses, self.shares, cells, values)
        elif len(self.roots):
            values += np.array([self._by_pairs(row) for row in rows])
        return values

    def _table(self, only_feature: Ints, reference: Floats) -> Floats:
        """By cell, what the trees on that feature alone give, less their mean."""
        trees, forest = self.trees, self.trees.forest
        table, anywhere = np.zeros(forest.first_cell[-1]), forest.first_cell[None, :-1]
        for i in np.unique(only_feature[only_feature >= 0]).tolist():
            cells = np.arange(*forest.first_cell[i : i + 2])
            roots = trees.roots[only_feature == i]
            sums = trees.sums(roots, anywhere, 0 * cells, [i], cells[:, None])
            table[cells] = sums - sums[forest.cells[i].locate(reference[:, i])].mean()
        return table

    def _tally(self, paths: shapley.Paths, reference: Floats) -> shapley.Misses:
        room = np.minimum(2 ** (paths.features >= 0).sum(axis=1), len(reference)).sum()
        first = np.zeros(len(paths.leaves) + 1, np.int64)
        misses = shapley.Misses(first, np.zeros(room, np.int32), np.zeros(room))
        cells = whole(self.trees.forest.locate(reference))
        run(shapley.tally_misses, self.trees.nodes, paths, cells, misses)
        return shapley.Misses(first, *(each[: first[-1]].copy() for each in misses[1:]))

    def _by_pairs(self, row: Floats) -> Floats:
        """Each way to share out the operands of computed features is a game of its own, in which
        the row's operands count among A, and the reference row's among B."""
        operands, computed = np.array(self.players.operands, dtype=int), self.players.computed
        trees, values = self.trees, np.zeros(len(row))
        for marks in product([False, True], repeat=len(operands)):
            is_own, other = np.array(marks, dtype=bool), self.reference.copy()
            other[:, operands[is_own]] = row[operands[is_own]]
            own, settled = np.tile(row, (len(other), 1)), [*operands, *computed]
            own[:, settled] = self.players.compute(other)[:, settled]
            cells = (whole(trees.forest.locate(each)) for each in (own, other))
            sizes, found = whole([is_own.sum(), (~is_own).sum()]), np.zeros(len(row) + 2)
            run(shapley.add_by_pairs, trees.nodes, self.roots, self.shares, *cells, sizes, found)
            values += found[:-2]
            values[operands] += np.where(is_own, found[-2], found[-1])
        return values / len(self.reference)


def _shares(most: int) -> Floats:
    a, b = np.indices((most + 1, most + 1))
    return (a > 0) / comb(a + b, a) / np.maximum(a, 1)


def _paths(trees: Trees, levels: list[Ints]) -> shapley.Paths | None:
    """None if there is nothing to tally, or too much."""
    feature, every = trees.nodes.feature, np.concatenate(levels)
    if not 0 < np.count_nonzero(feature[every] < 0) <= _MOST_TALLIES // SAMPLE:
        return None
    bit = np.zeros(len(feature), np.int32)
    features = np.full((len(feature), _LONGEST_TALLIED_PATH), -1, np.int32)
    for splits in (level[feature[level] >= 0] for level in levels):
        path = features[splits]
        fits = (path == feature[splits, None]) | (path < 0)
        if not fits.any(axis=1).all():
            return None
        number = fits.argmax(axis=1)
        bit[splits], path[np.arange(len(splits)), number] = 1 << number, feature[splits]
        features[trees.nodes.left[splits]] = features[trees.nodes.right[splits]] = path
    every = every[np.argsort(trees.tree_of[every], kind="stable")]
    splits, leaves = every[feature[every] >= 0], every[feature[every] < 0]
    ends = np.append(trees.tree_of[levels[0]], len(trees.roots))
    first_split, first_leaf = (whole(trees.tree_of[n].searchsorted(ends)) for n in (splits, leaves))
    paths = whole(splits), whole(leaves), first_split, first_leaf
    return shapley.Paths(*paths, bit, features[leaves])
