"""A model's leaves and terms for one row, from the checker's lists to the kernels' arrays."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from recopt.proofs import check, kernels
from recopt.proofs.kernels import FlatLeaves, SeparableFunctions
from recopt.proofs.pieces import CasePieces


def edges_of(model: check.Model, case: check.Case) -> Iterator[tuple[int, float]]:
    """Each variable and value at which the score may step or bend within a row's first case."""
    limits = {
        limit for tree in case.row.leaves(model) for _, region in tree for limit in region.items()
    }
    for i, (low, high) in limits:
        yield i, low
        yield i, math.nextafter(high, math.inf)
    for i, edges, _ in model.terms:
        for edge in edges:
            yield i, edge


class ModelArrays:
    """`leaves` has all that the row can afford. By piece, the terms are a `height` and `slope`."""

    def __init__(self, model: check.Model, pieces: CasePieces) -> None:
        self._model, self._pieces = model, pieces
        self.height, self.slope = np.zeros(len(pieces.starts)), np.zeros(len(pieces.starts))
        for i, edges, lines in model.terms:
            for piece in range(pieces.first[i], pieces.first[i + 1]):
                height, slope = lines[bisect_right(edges, pieces.starts[piece])]
                self.height[piece] += float(height)
                self.slope[piece] += float(slope)
        self.leaves = self._flattened(pieces.row.leaves(model))

    def _flattened(self, trees: list[list[tuple[int, check.Region]]]) -> FlatLeaves:
        pieces = self._pieces

        @cache
        def reach_of(i: int, values: check.Range) -> tuple[int, int]:
            return pieces.holding(i, values[0]), pieces.holding(i, values[1])

        leaves = [leaf for tree in trees for leaf in tree]
        limits = [reach_of(*limit) for _, region in leaves for limit in region.items()]
        reach = np.array(limits, dtype=np.int64).reshape(-1, 2)
        first_leaf = np.cumsum([0, *map(len, trees)])
        first_limit = np.cumsum([0, *(len(region) for _, region in leaves)])

        # A link's key is its tree times `stride`, plus the first piece of its upper side.
        stride = len(pieces.starts) + 1
        base = stride * np.repeat(np.arange(len(trees)), np.diff(first_limit[first_leaf]))
        variable = pieces.variable[reach[:, 0]]
        start, stop = base + pieces.first[variable], base + pieces.first[variable + 1]
        floor, ceiling = base + reach[:, 0], base + reach[:, 1] + 1
        keys = np.union1d(floor[floor > start], ceiling[ceiling < stop])
        runs = np.searchsorted(keys, np.column_stack([start, floor + 1, ceiling, stop]))
        self._link_tree, self._link_piece = np.divmod(keys, stride)
        value = np.array([value / check.SCALE for value, _ in leaves], dtype=float)
        return FlatLeaves(
            first_leaf, value, first_limit, reach, runs, self._link_piece, np.arange(len(keys))
        )

    def transfers(self, link_ids: Any, sizes: Any) -> list[list[int]]:
        """As a proof lists them: the tree, the position of the cut in it, and the size."""
        used = np.flatnonzero(sizes)
        trees, pieces = self._link_tree[link_ids[used]], self._link_piece[link_ids[used]]
        variables, starts = self._pieces.variable[pieces].tolist(), self._pieces.starts
        columns = trees.tolist(), variables, pieces.tolist(), sizes[used].tolist()
        return [
            [tree, bisect_left(self._model.cuts[tree], (i, starts[piece])), int(size)]
            for tree, i, piece, size in zip(*columns, strict=True)
        ]


def affordable(leaves: FlatLeaves, pieces: CasePieces) -> FlatLeaves:
    cost = pieces.least, pieces.totals, pieces.are_sums, pieces.limit
    return kernels.leaves_within(leaves, pieces.variable, pieces.is_open, pieces.charges, cost)


@cache
def compile_kernels() -> None:
    """Load or compile the kernels, by calling each on a model without trees."""
    none, zero = np.zeros(0, np.int64), np.zeros(1, np.int64)
    reach, runs = np.zeros((0, 2), np.int64), np.zeros((0, 4), np.int64)
    leaves = FlatLeaves(zero, np.zeros(0), zero, reach, runs, none, none)
    cost = np.zeros((0, 0)), np.zeros(0), np.zeros(0, bool), 0.0
    kernels.leaves_within(leaves, none, np.zeros(0, bool), np.zeros((0, 0)), cost)
    kernels.trees_bound(leaves, 1.0, np.zeros((0, 2)), none)
    functions = SeparableFunctions(np.zeros(1), np.zeros((1, 0)), zero, none)
    kernels.lower_bound_by_steps(leaves, 1.0, functions, none, np.zeros((0, 2)), np.ones(1))
