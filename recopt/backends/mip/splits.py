"""A forest's splits as sets of pieces, and the branches that one row can afford to take.

A set of one feature's pieces is a bit mask, in which bit p stands for piece p.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.variables import PieceChoice
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats
from recopt.space.joint import Limit

# By feature, the pieces that lead along a path. A feature that is left out may take any piece.
PathPieces = dict[int, int]


class Side(NamedTuple):
    """The pieces of a feature that a split sends left, or right."""

    feature: int
    pieces: int


class Branch(NamedTuple):
    """The way from a split to its `child`. `path` leads there from the root."""

    child: int
    side: Side
    path: PathPieces


class AffordableSplits:
    """Prunes a forest to the paths that can be taken within `cost_cutoff` and the `limits`.

    `choices` has the features that can move, and `least_charges` the least summed cost of each of
    their pieces.
    """

    def __init__(
        self,
        forest: Forest,
        *,
        old: Floats,
        choices: Mapping[int, PieceChoice],
        least_charges: Mapping[int, Floats],
        cost_cutoff: float,
        limits: Sequence[Limit],
    ) -> None:
        self.forest = forest
        self.choices = choices
        self.least_charges = least_charges
        self.cost_cutoff = cost_cutoff
        self.limits = limits
        # A feature that cannot move has one piece, its old value.
        self._cells_of_pieces = list(forest.locate(old[None]).T)
        self._old_piece = [1] * len(self._cells_of_pieces)
        for i, choice in choices.items():
            cells = forest.cells[i].locate(choice.pieces.low)
            self._cells_of_pieces[i] = cells + forest.first_cell[i]
            self._old_piece[i] = 1 << choice.pieces.locate(choice.old)
        self._all_pieces = [(1 << len(cells)) - 1 for cells in self._cells_of_pieces]
        self._sides: dict[int, tuple[Side, Side]] = {}
        self._charges: dict[tuple[int, int], float] = {}

    def branches(self, node: int, path: PathPieces) -> list[Branch]:
        """The affordable branches of the node that `path` leads to. Only a leaf has none.

        A branch that the old value does not take comes first.
        """
        forest = self.forest
        condition = forest.condition.item(node)
        if condition < 0:
            return []
        children = forest.left.item(node), forest.right.item(node)
        branches: list[Branch] = []
        for child, side in zip(children, self._sides_of(condition), strict=True):
            child_path = self.narrowed(path, side)
            pieces = child_path[side.feature]
            if pieces & self._old_piece[side.feature]:
                branches.append(Branch(child, side, child_path))
            elif pieces and self._is_affordable(child_path):
                branches.insert(0, Branch(child, side, child_path))
        return branches

    def pieces_on(self, path: PathPieces, i: int) -> int:
        """The pieces of feature i that lead along `path`."""
        return path.get(i, self._all_pieces[i])

    def narrowed(self, path: PathPieces, side: Side) -> PathPieces:
        """The part of `path` that lies on `side`."""
        return path | {side.feature: self.pieces_on(path, side.feature) & side.pieces}

    def marks(self, i: int, pieces: int) -> Bools:
        """For each piece of feature i, whether it is among `pieces`."""
        count = len(self._cells_of_pieces[i])
        packed = np.frombuffer(pieces.to_bytes(count // 8 + 1, "little"), dtype=np.uint8)
        return np.unpackbits(packed, count=count, bitorder="little").astype(bool)

    def _is_affordable(self, path: PathPieces) -> bool:
        moved = [i for i, pieces in path.items() if not pieces & self._old_piece[i]]
        charge = sum(self._least_charge(i, path[i]) for i in moved)
        if charge == np.inf or charge > self.cost_cutoff:
            return False
        return all(sum(limit.among[i] for i in moved) <= limit.most for limit in self.limits)

    def _least_charge(self, i: int, pieces: int) -> float:
        if (i, pieces) not in self._charges:
            self._charges[i, pieces] = float(self.least_charges[i][self.marks(i, pieces)].min())
        return self._charges[i, pieces]

    def _sides_of(self, condition: int) -> tuple[Side, Side]:
        if condition not in self._sides:
            i = self.forest.feature.item(condition)
            goes_left = self.forest.goes_left(np.array([condition]), self._cells_of_pieces[i])
            self._sides[condition] = Side(i, _as_mask(goes_left)), Side(i, _as_mask(~goes_left))
        return self._sides[condition]


def _as_mask(marks: Bools) -> int:
    return int.from_bytes(np.packbits(marks, bitorder="little").tobytes(), "little")
