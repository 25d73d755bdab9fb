"""A tree ensemble's activity as a linear expression.

One variable a leaf, one leaf a tree, and at each split: the leaves on a side sum to at most the
binary that says the feature is on that side.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from recopt.backends.mip.choice import Choice
from recopt.backends.mip.program import ONE, Linear, Program, Ranged, Sort, weighted
from recopt.models.structures.forest import Forest
from recopt.numerics import Floats
from recopt.space.joint import Limit


class TreeLeaves:
    """Encodes the leaves that can be reached within the summed cost `room` and the `limits`.

    `floors` gives the least summed cost of each piece of each chosen feature.
    """

    def __init__(
        self,
        program: Program,
        forest: Forest,
        old: Floats,
        choices: Mapping[int, Choice],
        floors: Mapping[int, Floats],
        room: float,
        limits: Sequence[Limit],
    ) -> None:
        self.program, self.forest, self.choices = program, forest, choices
        self.floors, self.room, self.limits = floors, room, limits
        self.origin = forest.locate(old[None])[0]
        self._cells = {
            i: forest.cells[i].locate(choice.pieces.low) + forest.first_cell[i]
            for i, choice in choices.items()
        }
        self._sides: dict[int, tuple[Linear, float, float, int]] = {}
        self.leaves: dict[int, Linear] = {}
        self._trees = [self._tree(root) for root in forest.roots.tolist()]

    def activity(self, sign: float) -> Ranged:
        """`sign` times the raw score."""
        value, parts, weights = sign * self.forest.value, [], []
        least = most = sign * self.forest.offset
        for leaves in filter(None, self._trees):  # a tree with none has made the program infeasible
            top = value[leaves].max()
            least, most = least + value[leaves].min(), most + top
            parts += [self.leaves[leaf] for leaf in leaves]
            weights += (value[leaves] - top).tolist()
        return Ranged(weighted(weights, parts) + most, float(least), float(most))

    def _tree(self, root: int) -> list[int]:
        sides: list[tuple[list[int], Linear]] = []
        leaves = self._walk(root, sides)
        for leaf in leaves:
            self.leaves[leaf] = (
                ONE if len(leaves) == 1 else self.program.variable(sort=Sort.IMPLIED)
            )
        self.program.require(self._sum(leaves), 1, 1)
        for below, side in sides:
            self.program.require(self._sum(below) - side, high=0)
        return leaves

    def _walk(self, root: int, sides: list[tuple[list[int], Linear]]) -> list[int]:
        """List the reachable leaves. Each entry of `sides` gets the leaves below one side."""
        forest = self.forest
        leaves: list[int] = []
        stack: list[tuple[int, dict[int, float], tuple[list[int], ...]]] = [(root, {}, ())]
        while stack:
            node, paid, collectors = stack.pop()
            condition = int(forest.condition[node])
            if condition < 0:
                for collector in (leaves, *collectors):
                    collector.append(node)
                continue
            goes_left, *rhs, at_rest = self._side(condition)
            i = int(forest.feature[condition])
            for side, child in enumerate((int(forest.left[node]), int(forest.right[node]))):
                if rhs[side] == np.inf:
                    continue
                now = paid if side == at_rest else paid | {i: max(paid.get(i, 0.0), rhs[side])}
                if now is not paid and not self._affordable(now):
                    continue
                if rhs[1 - side] < np.inf:
                    sides.append(([], ONE - goes_left if side else goes_left))
                    stack.append((child, now, (*collectors, sides[-1][0])))
                else:
                    stack.append((child, now, collectors))
        sides[:] = [each for each in sides if each[0]]
        return leaves

    def _affordable(self, paid: dict[int, float]) -> bool:
        within = (sum(limit.among[i] for i in paid) <= limit.most for limit in self.limits)
        return sum(paid.values()) <= self.room and all(within)

    def _side(self, condition: int) -> tuple[Linear, float, float, int]:
        """Its binary, the least cost of each side (inf if closed), and the row's side."""
        if condition not in self._sides:
            forest, i = self.forest, int(self.forest.feature[condition])
            cells = np.append(self._cells.get(i, self.origin[:0]), self.origin[i])
            is_left = forest.goes_left(np.array([condition]), cells)
            at_rest, is_left = int(not is_left[-1]), is_left[:-1]
            if i in self.choices:
                rhs = [self.floors[i][side].min(initial=np.inf) for side in (is_left, ~is_left)]
                binary = self.choices[i].straight(is_left.astype(np.float64))
            else:
                rhs, binary = ([np.inf, 0.0] if at_rest else [0.0, np.inf]), ONE
            self._sides[condition] = (binary, float(rhs[0]), float(rhs[1]), at_rest)
        return self._sides[condition]

    def _sum(self, leaves: list[int]) -> Linear:
        return weighted([1.0] * len(leaves), [self.leaves[leaf] for leaf in leaves])
