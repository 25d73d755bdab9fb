"""Unfold branches on predicates into binary trees that test one column at a node."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from recopt.models.files.pmml.branches import Deferred, PredicateBranch, Routing
from recopt.models.files.pmml.logic import (
    MISSING_BIT,
    ONLY_MISSING,
    UNLISTED_BIT,
    CodeTest,
    ColumnDomains,
    ColumnTest,
    Predicate,
    Stretch,
    Verdict,
    codes_in,
    first_test,
    within,
)
from recopt.models.readers.parsed import Tree, TreeModel, UnreadableError, is_dyadic
from recopt.models.structures.responses import Multiclass, Response

# Surrogates and compound predicates repeat subtrees. A model may grow to this many nodes, and a
# few more for each predicate in it.
SPARE_NODES = 200_000
_NODES_A_PREDICATE = 4


class _Position(NamedTuple):
    """A point on a routing: a branch, and what is still open of its predicate; or a result."""

    step: Any
    open_part: Predicate | None


class _DomainPart(NamedTuple):
    """A part of a column's domain, and where all its values get to; None if they part further."""

    domain: Any
    place: _Position | None


@dataclass(frozen=True)
class Unfolded:
    """A tree without values. Its nodes `leaves` have the `results`."""

    shape: Tree
    leaves: list[int]
    results: list[Any]

    def valued(self, value_of: Callable[[Any], Any], empty: Any = 0.0) -> Tree:
        """The tree with a value, or a row of them, for each result; `empty` for no result."""
        values = np.array([empty if each is None else value_of(each) for each in self.results])
        value = np.zeros((len(self.shape.left), *values.shape[1:]))
        value[self.leaves] = values
        return replace(self.shape, value=value)


class Unfolder:
    """Unfolds the trees of one model, up to a limit on all their nodes."""

    def __init__(self, predicates: int) -> None:
        self._limit = SPARE_NODES + _NODES_A_PREDICATE * predicates
        self._count = 0

    def unfold(self, routing: Routing) -> Unfolded:
        splits: dict[int, tuple[int, int, float, bool]] = {}  # first child, column, edge, missing
        left_codes = {}
        leaves, results = [], []
        size = 1
        pending: list[tuple[int, _Position, ColumnDomains]] = [(0, _entered(routing), {})]
        while pending:
            self._count_node()
            node, place, region = pending.pop()
            place = _trail(place, region)[-1]
            if place.open_part is None:
                leaves.append(node)
                results.append(place.step)
                continue
            test = first_test(place.open_part)
            pieces = _pieces(test, place, region)
            if len({piece.place for piece in pieces}) == 1:  # the test makes no difference
                pending.append((node, pieces[0].place or place, region))
                continue
            if isinstance(test, CodeTest):
                left, right = _split_codes(pieces)
                left_codes[node] = np.array(codes_in(left.domain), dtype=np.float64)
                splits[node] = size, test.column, 0.0, bool(left.domain & MISSING_BIT)
            else:
                edge, left, right = _split_numbers(pieces)
                splits[node] = size, test.column, edge, left.domain.has_missing
            for side in (left, right):
                pending.append((size, side.place or place, {**region, test.column: side.domain}))
                size += 1
        return Unfolded(_tree(size, splits, left_codes), leaves, results)

    def _count_node(self) -> None:
        self._count += 1
        if self._count > self._limit:
            raise UnreadableError(
                "its surrogates, compound predicates or segments unfold into more than "
                f"{self._limit:,} nodes that test one field each"
            )


def no_result_trees(trees: Iterable[Unfolded]) -> list[Tree]:
    """Trees that give 1 where one of `trees` has no result, and else 0."""
    return [tree.valued(lambda _: 0.0, empty=1.0) for tree in trees if None in tree.results]


def marked_exact(tree: Tree) -> Tree:
    """The tree, with those leaves marked whose values add up without rounding."""
    is_exact = is_dyadic(tree.value).reshape(len(tree.value), -1).all(axis=1)
    return replace(tree, exact=np.asarray(is_exact))


def summed(
    routings: Sequence[Routing], response: Response | Multiclass, offset: float = 0.0
) -> TreeModel:
    """The sum of the numbers that the routings lead to. It has no result where one has none."""
    unfolder = Unfolder(predicates=0)
    unfolded = [unfolder.unfold(routing) for routing in routings]
    trees = [marked_exact(tree.valued(float)) for tree in unfolded]
    return TreeModel(trees, response, offset, no_result=no_result_trees(unfolded))


def _entered(routing: Routing) -> _Position:
    while isinstance(routing, Deferred):
        routing = routing.routing
    return _Position(routing, routing.predicate if isinstance(routing, PredicateBranch) else None)


def _trail(place: _Position, region: ColumnDomains) -> list[_Position]:
    """The places from `place` on that every row of `region` passes."""
    trail = [place]
    while place.open_part is not None:
        left_open = within(place.open_part, region)
        if not isinstance(left_open, Verdict):
            trail.append(_Position(place.step, left_open))
            break
        place = _entered(place.step.taken(left_open))
        trail.append(place)
    return trail


def _pieces(test: ColumnTest, place: _Position, region: ColumnDomains) -> list[_DomainPart]:
    """The parts of the test's domain. Those whose ways meet again get the same place.

    This is what lets a missing value go left or right, and not into a copy of that subtree.
    """
    shared_trails: list[list[_Position]] = []  # for each group of pieces, the places that all pass
    grouped = []
    for domain, _ in test.pieces(region.get(test.column)):
        trail = _trail(place, {**region, test.column: domain})[1:]
        for shared in shared_trails:
            if common := [each for each in shared if each in trail]:
                shared[:] = common
                break
        else:
            shared = trail
            shared_trails.append(shared)
        grouped.append((domain, shared))
    return [_DomainPart(domain, shared[-1]) for domain, shared in grouped]


def _common_place(pieces: Sequence[_DomainPart]) -> _Position | None:
    first = pieces[0].place
    return first if all(piece.place == first for piece in pieces) else None


def _split_codes(pieces: Sequence[_DomainPart]) -> tuple[_DomainPart, _DomainPart]:
    """The pieces of one place go left. An unlisted value must go right, as in every `Tree`."""
    of_unlisted = [piece.place for piece in pieces if piece.domain & UNLISTED_BIT]
    chosen = next(piece.place for piece in pieces if piece.place not in of_unlisted)
    left = [piece for piece in pieces if piece.place == chosen]
    right = [piece for piece in pieces if piece.place != chosen]
    return (
        _DomainPart(sum(piece.domain for piece in left), chosen),
        _DomainPart(sum(piece.domain for piece in right), _common_place(right)),
    )


def _split_numbers(pieces: Sequence[_DomainPart]) -> tuple[float, _DomainPart, _DomainPart]:
    """Split at the first edge that changes the place; or else split off the missing value."""
    numbers = [piece for piece in pieces if not piece.domain.has_missing]
    missing = [piece for piece in pieces if piece.domain.has_missing]
    low, high, first = numbers[0].domain.low, numbers[-1].domain.high, numbers[0].place
    changes = [k for k, piece in enumerate(numbers) if piece.place != first]
    if not changes:
        return (
            -inf,
            _DomainPart(ONLY_MISSING, missing[0].place),
            _DomainPart(Stretch(low, high, False), first),
        )
    rest = numbers[changes[0] :]
    edge = rest[0].domain.low
    missing_left = bool(missing) and missing[0].place == first
    missing_right = bool(missing) and not missing_left
    right_place = _common_place(rest + missing if missing_right else rest)
    left = _DomainPart(Stretch(low, edge, missing_left), first)
    return edge, left, _DomainPart(Stretch(edge, high, missing_right), right_place)


def _tree(size: int, splits: dict[int, tuple[int, int, float, bool]], left_codes: Any) -> Tree:
    table = np.tile([-1.0, 0.0, 0.0, 0.0], (size, 1))
    table[list(splits)] = np.reshape(list(splits.values()), (-1, 4))
    first_child, column, edge, missing_left = table.T
    left = first_child.astype(np.int64)
    return Tree(
        left=left,
        right=np.where(left < 0, -1, left + 1),
        column=column.astype(np.int64),
        edge=edge,
        missing_left=missing_left == 1,
        value=np.zeros(size),
        left_codes=left_codes,
    )
