"""A tree ensemble's activity as a linear expression.

Each node has a 0/1 expression that is 1 where the point reaches it. A root's is 1, and those of two
children add up to their parent's, so a split takes at most one new column. Nodes that the same
pieces lead to share one expression, in whichever trees they are.

The nodes of a tree that lie on one side of a predicate, below whichever splits, sum to at most the
binary expression that says that the feature is on that side. This is tighter than one such
constraint for each split, as in Misic, "Optimization of Tree Ensembles", Operations Research 2020.
"""

from collections import defaultdict
from typing import NamedTuple

from recopt.backends.mip.program import ONE, ColumnType, Linear, Program, Ranged, weighted
from recopt.backends.mip.splits import AffordableSplits, Branch, PathPieces, SplitSide, runs_of


class _ReachableNode(NamedTuple):
    """`decisive` is the `path` without the splits that have only one affordable branch."""

    number: int
    path: PathPieces
    decisive: PathPieces
    is_reached: Linear


class _Narrowing(NamedTuple):
    """A branch that narrows its feature's pieces, from those `before` to those `after`."""

    side: SplitSide
    before: int
    after: int
    is_taken: Linear


class TreeLeaves:
    """Adds to `program` the nodes that `splits` leaves of its forest.

    Afterwards `leaves` has the 0/1 expression of each reachable leaf, by node.
    """

    def __init__(self, program: Program, splits: AffordableSplits) -> None:
        self.program = program
        self.splits = splits
        self.forest = splits.forest
        self._is_reached: dict[frozenset[tuple[int, int]], Linear] = {}  # by decisive path
        self._indicators: dict[tuple[int, int], Linear] = {}
        self._required: set[tuple[frozenset[tuple[int, float]], float]] = set()
        self.leaves: dict[int, Linear] = {}
        self._leaves_by_tree = [self._add_tree(root) for root in self.forest.roots.tolist()]

    def activity(self, sign: float) -> Ranged:
        """`sign` times the raw score: its highest value, less what each tree's leaf falls short."""
        least = most = sign * self.forest.offset
        parts, weights = [], []
        for leaves in self._leaves_by_tree:
            values = (sign * self.forest.value[leaves]).tolist()
            highest = max(values)
            least += min(values)
            most += highest
            parts += [self.leaves[leaf] for leaf in leaves]
            weights += [value - highest for value in values]
        return Ranged(weighted(weights, parts) + most, float(least), float(most))

    def _add_tree(self, root: int) -> list[int]:
        """Add one tree's columns and constraints, and return its reachable leaves."""
        self.program.deadline.left()
        leaves = []
        narrowings: dict[int, list[_Narrowing]] = defaultdict(list)  # by feature
        stack = [_ReachableNode(root, {}, {}, ONE)]
        while stack:
            node = stack.pop()
            branches = self.splits.branches(node.number, node.path)
            if not branches:
                leaves.append(node.number)
                self.leaves[node.number] = node.is_reached
                self._require_nonnegative(node.is_reached)
                continue
            children = self._children(node, branches)
            stack += children
            for branch, child in zip(branches, children, strict=True):
                i = branch.side.feature
                before, after = self.splits.pieces_on(node.path, i), child.path[i]
                if after != before:
                    narrowings[i].append(_Narrowing(branch.side, before, after, child.is_reached))
        for on_one_feature in narrowings.values():
            self._link(on_one_feature)
        return leaves

    def _children(self, node: _ReachableNode, branches: list[Branch]) -> list[_ReachableNode]:
        if len(branches) == 1:
            (branch,) = branches
            return [_ReachableNode(branch.child, branch.path, node.decisive, node.is_reached)]
        self.program.has_trees = True
        decisive = [self.splits.narrowed(node.decisive, branch.side) for branch in branches]
        expressions = self._divide(node.is_reached, *map(self._known_expression, decisive))
        children = []
        for branch, path, is_reached in zip(branches, decisive, expressions, strict=True):
            self._is_reached[frozenset(path.items())] = is_reached
            children.append(_ReachableNode(branch.child, branch.path, path, is_reached))
        return children

    def _divide(
        self, parent: Linear, first: Linear | None, second: Linear | None
    ) -> tuple[Linear, Linear]:
        """Two children's expressions that add up to `parent`. None is one that is not known yet."""
        if second is None:
            if first is None:
                first = self.program.add_column(kind=ColumnType.IMPLIED)
            return first, parent - first
        if first is None:
            return parent - second, second
        self.program.require(weighted([1, 1, -1], [first, second, parent]), 0, 0)
        return first, second

    def _known_expression(self, decisive: PathPieces) -> Linear | None:
        if len(decisive) == 1:
            ((i, pieces),) = decisive.items()
            return self._indicator(i, pieces)
        return self._is_reached.get(frozenset(decisive.items()))

    def _link(self, narrowings: list[_Narrowing]) -> None:
        """Add the linking constraints between one tree and one feature."""
        for side in dict.fromkeys(each.side for each in narrowings):
            outside = ~side.pieces
            # No point takes two of these, since each is the first of its path to lie on the side.
            entries = [
                each.is_taken
                for each in narrowings
                if each.before & outside and not each.after & outside
            ]
            weights = [1.0] + [-1.0] * len(entries)
            self._require_nonnegative(weighted(weights, [self._indicator(*side), *entries]))

    def _indicator(self, i: int, pieces: int) -> Linear:
        if (i, pieces) not in self._indicators:
            self._indicators[i, pieces] = self.splits.choices[i].within(runs_of(pieces))
        return self._indicators[i, pieces]

    def _require_nonnegative(self, expression: Linear) -> None:
        """Does nothing if that is required already, or if the 0/1 columns' bounds imply it."""
        terms, constant = expression.terms, expression.constant
        if constant + sum(weight for weight in terms.values() if weight < 0) >= 0:
            return
        key = (frozenset(terms.items()), constant)
        if key not in self._required:
            self._required.add(key)
            self.program.require(expression, low=0)
