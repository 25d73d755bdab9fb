"""A `Forest` as the kernels take it."""

from functools import cached_property
from typing import Any

import numpy as np

from recopt.compiling import prepare
from recopt.explanations.reasons.kernels import walk
from recopt.models.structures.forest import Forest
from recopt.numerics import Floats, Ints


def run(entry: Any, *arguments: Any) -> None:
    prepare(entry, f"{entry.__name__}, for reasons", lambda: arguments)
    entry(*arguments)


def whole(numbers: Any) -> Ints:
    """One layout for every array of integers, so that each kernel is compiled once."""
    return np.require(numbers, np.int64, ["C", "W"])


class Trees:
    def __init__(self, forest: Forest) -> None:
        self.forest, self.roots = forest, whole(forest.roots)
        first_run = np.append(forest.first_run, 0)
        indices = {
            "feature": np.append(forest.feature, -1)[forest.condition],
            "left": forest.left,
            "right": forest.right,
            "first_run": first_run[forest.condition],
            "last_run": first_run[forest.condition + 1],
            "run_start": forest.run_start,
            "run_stop": forest.run_stop,
        }
        narrow = {name: np.array(each, np.int32) for name, each in indices.items()}
        self.nodes = walk.Nodes(value=np.array(forest.value, np.float64), **narrow)

    @cached_property
    def tree_of(self) -> Ints:
        """By node."""
        return np.arange(len(self.roots)).repeat(np.diff(self.roots, append=len(self.nodes.left)))

    def levels(self, roots: Ints) -> list[Ints]:
        """The nodes at each depth: the left children of the splits above, then the right ones."""
        levels = [roots]
        while len(splits := levels[-1][self.nodes.feature[levels[-1]] >= 0]):
            levels.append(np.concatenate([self.nodes.left[splits], self.nodes.right[splits]]))
        return levels

    def sums(self, roots: Ints, old: Ints, owner: Ints, moved: list[int], new: Ints) -> Floats:
        """The leaves of some trees, added up, for rows of cells whose `moved` ones are `new`."""
        column, sums = np.full(old.shape[1], -1), np.zeros(len(owner))
        column[moved] = np.arange(len(moved))
        run(walk.add_leaves, self.nodes, *map(whole, (roots, old, owner, column, new)), sums)
        return sums

    def raw(self, rows: Floats) -> Floats:
        cells, each = self.forest.locate(rows), np.arange(len(rows))
        return self.forest.offset + self.sums(self.roots, cells, each, [], cells[:, :0])
