"""Score a `Forest` with the compiled walk."""

from functools import cached_property
from typing import Any

import numpy as np

from recopt.compiling import prepare
from recopt.models.structures.forest import Forest
from recopt.models.structures.forest_walk import add_leaves, forest_arrays
from recopt.numerics import Floats, Ints


def run_kernel(entry: Any, *arguments: Any) -> None:
    prepare(entry, f"{entry.__name__}, for reasons", lambda: arguments)
    entry(*arguments)


def kernel_ints(numbers: Any) -> Ints:
    """Integers in one type and layout, so that each kernel is compiled only once."""
    return np.require(numbers, np.int64, ["C", "W"])


class ForestWalker:
    """A forest together with the arrays that the kernels take."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.nodes = forest_arrays(forest)
        self.roots = self.nodes.roots

    @cached_property
    def tree_of(self) -> Ints:
        """By node: the tree that it belongs to."""
        sizes = np.diff(self.roots, append=len(self.nodes.left))
        return np.arange(len(self.roots)).repeat(sizes)

    def levels(self, roots: Ints) -> list[Ints]:
        """The nodes at each depth: the left children of the splits above, then the right ones."""
        levels = [roots]
        while True:
            deepest = levels[-1]
            splits = deepest[self.nodes.feature[deepest] >= 0]
            if len(splits) == 0:
                return levels
            levels.append(np.concatenate([self.nodes.left[splits], self.nodes.right[splits]]))

    def sums(self, roots: Ints, old: Ints, owner: Ints, moved: list[int], new: Ints) -> Floats:
        """For each point, the sum of its leaves in the trees `roots`.

        Point p has the cells `old[owner[p]]`, but `new[p]` in the features `moved`.
        """
        column = np.full(old.shape[1], -1)
        column[moved] = np.arange(len(moved))
        sums = np.zeros(len(owner))
        indices = map(kernel_ints, (roots, old, owner, column, new))
        run_kernel(add_leaves, self.nodes, *indices, sums)
        return sums

    def raw(self, rows: Floats) -> Floats:
        """The raw score of each encoded row."""
        cells = self.forest.locate(rows)
        sums = self.sums(self.roots, cells, np.arange(len(rows)), moved=[], new=cells[:, :0])
        return self.forest.offset + sums
