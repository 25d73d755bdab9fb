"""Exact Shapley values of a forest."""

from itertools import product

import numpy as np
from scipy.special import comb

from recopt.explanations.reasons import shapley_kernels as shapley
from recopt.explanations.reasons.forests import ForestWalker, kernel_ints, run_kernel
from recopt.explanations.reasons.games import SAMPLE_SIZE, Players, sampled_rows
from recopt.numerics import Floats, Ints

_MOST_TALLIED_ROWS = 2_000
_MOST_TALLIES = 6_000_000  # leaves times reference rows
_LONGEST_TALLIED_PATH = 16


class TreeValues:
    """Call it with rows to get their Shapley values, rows by features.

    Each tree is handled in the cheapest way that is exact for it. A tree on one feature becomes a
    lookup table, whose mean is taken over all the reference rows. The other trees are compared with
    a tally of a sample of those. If the tally would be too large, or a step computes a feature from
    those of a hybrid, they are compared with the sample row by row.
    """

    def __init__(self, walker: ForestWalker, reference: Floats, players: Players) -> None:
        self.walker = walker
        self.players = players
        feature = walker.nodes.feature
        count = len(walker.forest.cells)
        # By tree: the lowest and the highest feature that it splits on.
        lowest = np.minimum.reduceat(np.where(feature < 0, count, feature), walker.roots)
        highest = np.maximum.reduceat(feature, walker.roots)
        is_table = (lowest == highest) & ~np.isin(lowest, players.computed)
        self.table = self._table(np.where(is_table, lowest, -1), reference)
        self.roots = walker.roots[~is_table & (highest >= 0)]
        levels = walker.levels(self.roots)
        self.shares = _shares(min(len(levels), count) + len(players.operands))
        self.paths = None if players.computed else _paths(walker, levels)
        if self.paths is None:
            self.reference = sampled_rows(reference, SAMPLE_SIZE)
        else:
            size = min(_MOST_TALLIES // len(self.paths.leaves), _MOST_TALLIED_ROWS)
            self.misses = self._tally(self.paths, sampled_rows(reference, size))

    def __call__(self, rows: Floats) -> Floats:
        cells = self._cells(rows)
        values = self.table[cells]
        if self.paths is not None:
            tallied = (self.walker.nodes, self.paths, self.misses, self.shares)
            run_kernel(shapley.add_by_misses, *tallied, cells, values)
        elif len(self.roots):
            values += np.array([self._by_pairs(row) for row in rows])
        return values

    def _cells(self, rows: Floats) -> Ints:
        return kernel_ints(self.walker.forest.locate(rows))

    def _table(self, only_feature: Ints, reference: Floats) -> Floats:
        """By cell: what the trees on that cell's feature alone give there, less their mean.

        `only_feature` is by tree: the one feature that it splits on, or -1.
        """
        forest = self.walker.forest
        table = np.zeros(forest.first_cell[-1])
        any_row = forest.first_cell[None, :-1]  # these trees read no other feature of it
        for i in np.unique(only_feature[only_feature >= 0]).tolist():
            cells = np.arange(forest.first_cell[i], forest.first_cell[i + 1])
            roots = self.walker.roots[only_feature == i]
            sums = self.walker.sums(roots, any_row, np.zeros_like(cells), [i], cells[:, None])
            table[cells] = sums - sums[forest.cells[i].locate(reference[:, i])].mean()
        return table

    def _tally(self, paths: shapley.Paths, reference: Floats) -> shapley.Misses:
        """For each leaf, the sets of features on which reference rows miss it."""
        subsets = 2 ** (paths.features >= 0).sum(axis=1)
        room = np.minimum(subsets, len(reference)).sum()
        first = np.zeros(len(paths.leaves) + 1, np.int64)
        misses = shapley.Misses(first, bits=np.zeros(room, np.int32), weight=np.zeros(room))
        run_kernel(shapley.tally_misses, self.walker.nodes, paths, self._cells(reference), misses)
        used = first[-1]
        return misses._replace(bits=misses.bits[:used].copy(), weight=misses.weight[:used].copy())

    def _by_pairs(self, row: Floats) -> Floats:
        """One row's Shapley values, against each reference row in turn.

        A computed feature depends on which row each of its operands comes from. So each such choice
        is a game of its own, in which the operands from `row` count among the kernels' set A, and
        those from the reference row among B.
        """
        operands = np.array(self.players.operands, dtype=int)
        settled = [*operands, *self.players.computed]
        forest = (self.walker.nodes, self.roots, self.shares)
        values = np.zeros(len(row))
        for choice in product([False, True], repeat=len(operands)):
            is_own = np.array(choice, dtype=bool)
            other = self.reference.copy()
            other[:, operands[is_own]] = row[operands[is_own]]
            # Both rows get the same settled features, so that they never part on those.
            own = np.tile(row, (len(other), 1))
            own[:, settled] = self.players.compute(other)[:, settled]
            sizes = kernel_ints([is_own.sum(), (~is_own).sum()])
            found = np.zeros(len(row) + 2)
            pairs = (self._cells(own), self._cells(other))
            run_kernel(shapley.add_by_pairs, *forest, *pairs, sizes, found)
            values += found[:-2]
            values[operands] += np.where(is_own, found[-2], found[-1])
        return values / len(self.reference)


def _shares(most: int) -> Floats:
    """The kernels' table ``shares[a, b] = 1 / (a * C(a + b, a))``, which is 0 where a is."""
    a, b = np.indices((most + 1, most + 1))
    return np.where(a > 0, 1 / comb(a + b, a) / np.maximum(a, 1), 0.0)


def _paths(walker: ForestWalker, levels: list[Ints]) -> shapley.Paths | None:
    """Number the distinct features on each path of the trees whose nodes are `levels`.

    Returns None if there is nothing to tally, or too much.
    """
    feature = walker.nodes.feature
    nodes = np.concatenate(levels)
    if not 0 < np.count_nonzero(feature[nodes] < 0) <= _MOST_TALLIES // SAMPLE_SIZE:
        return None
    bit = np.zeros(len(feature), np.int32)
    # By node: the distinct features on the way to it, and then -1.
    on_path = np.full((len(feature), _LONGEST_TALLIED_PATH), -1, np.int32)
    for level in levels:
        splits = level[feature[level] >= 0]
        path = on_path[splits]
        # A feature keeps the number that it has on the path, or else takes the first free one.
        fits = (path == feature[splits, None]) | (path < 0)
        if not fits.any(axis=1).all():
            return None
        number = fits.argmax(axis=1)
        bit[splits] = 1 << number
        path[np.arange(len(splits)), number] = feature[splits]
        on_path[walker.nodes.left[splits]] = path
        on_path[walker.nodes.right[splits]] = path
    nodes = nodes[np.argsort(walker.tree_of[nodes], kind="stable")]
    splits = nodes[feature[nodes] >= 0]
    leaves = nodes[feature[nodes] < 0]
    trees = np.append(walker.tree_of[levels[0]], len(walker.roots))
    return shapley.Paths(
        splits=kernel_ints(splits),
        leaves=kernel_ints(leaves),
        first_split=kernel_ints(walker.tree_of[splits].searchsorted(trees)),
        first_leaf=kernel_ints(walker.tree_of[leaves].searchsorted(trees)),
        bit=bit,
        features=on_path[leaves],
    )
