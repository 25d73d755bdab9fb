"""A tree ensemble's activity as a linear expression.

Each leaf has a column, and in each tree these sum to 1. At each split, the leaves on one side sum
to at most the binary expression that says that the feature is on that side.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.program import ONE, ColumnType, Linear, Program, Ranged, total, weighted
from recopt.backends.mip.variables import PieceChoice
from recopt.models.structures.forest import Forest
from recopt.numerics import Floats
from recopt.space.joint import Limit

_LEFT, _RIGHT = 0, 1


class _SplitEncoding(NamedTuple):
    """`least_charges` is for the left and the right side; inf for one that cannot be reached."""

    goes_left: Linear
    least_charges: tuple[float, float]
    old_side: int


class _SplitSide(NamedTuple):
    """The `leaves` below one side of a split can be chosen only where `is_taken` is 1."""

    leaves: list[int]
    is_taken: Linear


class TreeLeaves:
    """Adds to `program` the leaves that can be reached within `cost_cutoff` and the `limits`.

    `choices` has the features that can move, and `least_charges` the least summed cost of each of
    their pieces. Afterwards `leaves` has the 0/1 expression of each reachable leaf, by node.
    """

    def __init__(
        self,
        program: Program,
        forest: Forest,
        *,
        old: Floats,
        choices: Mapping[int, PieceChoice],
        least_charges: Mapping[int, Floats],
        cost_cutoff: float,
        limits: Sequence[Limit],
    ) -> None:
        self.program = program
        self.forest = forest
        self.choices = choices
        self.least_charges = least_charges
        self.cost_cutoff = cost_cutoff
        self.limits = limits
        self._old_cells = forest.locate(old[None])[0]
        self._cells_of_pieces = {
            i: forest.cells[i].locate(choice.pieces.low) + forest.first_cell[i]
            for i, choice in choices.items()
        }
        self._splits: dict[int, _SplitEncoding] = {}
        self.leaves: dict[int, Linear] = {}
        self._leaves_by_tree = [self._add_tree(root) for root in forest.roots.tolist()]

    def activity(self, sign: float) -> Ranged:
        """`sign` times the raw score: its highest value, less what each tree's leaf falls short."""
        values = sign * self.forest.value
        least = most = sign * self.forest.offset
        parts, weights = [], []
        for leaves in self._leaves_by_tree:
            if not leaves:  # this tree has made the program infeasible already
                continue
            highest = values[leaves].max()
            least = least + values[leaves].min()
            most = most + highest
            parts += [self.leaves[leaf] for leaf in leaves]
            weights += (values[leaves] - highest).tolist()
        return Ranged(weighted(weights, parts) + most, float(least), float(most))

    def _add_tree(self, root: int) -> list[int]:
        """Add one tree's columns and constraints, and return its reachable leaves."""
        leaves, sides = self._walk(root)
        if len(leaves) == 1:
            self.leaves[leaves[0]] = ONE
        else:
            for leaf in leaves:
                self.leaves[leaf] = self.program.add_column(kind=ColumnType.IMPLIED)
        self.program.require(self._sum(leaves), 1, 1)
        for side in sides:
            if side.leaves:
                self.program.require(self._sum(side.leaves) - side.is_taken, high=0)
        return leaves

    def _walk(self, root: int) -> tuple[list[int], list[_SplitSide]]:
        """The reachable leaves of a tree, and the sides of each split that can go either way."""
        forest = self.forest
        leaves: list[int] = []
        sides: list[_SplitSide] = []
        # A node, the least charge for each feature that must move to reach it, and the sides above.
        stack: list[tuple[int, dict[int, float], tuple[_SplitSide, ...]]] = [(root, {}, ())]
        while stack:
            node, charges, sides_above = stack.pop()
            condition = int(forest.condition[node])
            if condition < 0:
                leaves.append(node)
                for above in sides_above:
                    above.leaves.append(node)
                continue
            split = self._split(condition)
            i = int(forest.feature[condition])
            for side, child in ((_LEFT, int(forest.left[node])), (_RIGHT, int(forest.right[node]))):
                charge = split.least_charges[side]
                if charge == np.inf:
                    continue
                child_charges = charges
                if side != split.old_side:
                    child_charges = charges | {i: max(charges.get(i, 0.0), charge)}
                    if not self._is_affordable(child_charges):
                        continue
                if split.least_charges[1 - side] < np.inf:  # the other side can be reached too
                    is_taken = split.goes_left if side == _LEFT else ONE - split.goes_left
                    sides.append(_SplitSide([], is_taken))
                    stack.append((child, child_charges, (*sides_above, sides[-1])))
                else:
                    stack.append((child, child_charges, sides_above))
        return leaves, sides

    def _is_affordable(self, charges: dict[int, float]) -> bool:
        if not sum(charges.values()) <= self.cost_cutoff:
            return False
        return all(sum(limit.among[i] for i in charges) <= limit.most for limit in self.limits)

    def _split(self, condition: int) -> _SplitEncoding:
        if condition not in self._splits:
            self._splits[condition] = self._encode_split(condition)
        return self._splits[condition]

    def _encode_split(self, condition: int) -> _SplitEncoding:
        i = int(self.forest.feature[condition])
        no_cells = self._old_cells[:0]
        cells = np.append(self._cells_of_pieces.get(i, no_cells), self._old_cells[i])
        goes_left = self.forest.goes_left(np.array([condition]), cells)
        old_side = _LEFT if goes_left[-1] else _RIGHT
        if i not in self.choices:
            charges = (0.0, np.inf) if old_side == _LEFT else (np.inf, 0.0)
            return _SplitEncoding(ONE, charges, old_side)
        is_left = goes_left[:-1]  # by piece
        left = float(self.least_charges[i][is_left].min(initial=np.inf))
        right = float(self.least_charges[i][~is_left].min(initial=np.inf))
        return _SplitEncoding(self.choices[i].indicator(is_left), (left, right), old_side)

    def _sum(self, leaves: list[int]) -> Linear:
        return total([self.leaves[leaf] for leaf in leaves])
