"""Turn tables over several columns into trees whose splits test one column each.

A column's values fall into numbered *slots*, and a set of slots is an integer with a bit for each.
A node is the number of a leaf, or ``(column, the slots that go left, left node, right node)``.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from recopt.models.readers.parsed import Tree
from recopt.numerics import Bools, Floats, Ints

Node: TypeAlias = Any

_SMALL_TABLE = 64


class Scale(NamedTuple):
    """The slots of a number lie between `edges`. A missing value is in the first or the last.

    A column without a scale is a category: its slots are its codes, and a missing code is in 0.
    """

    edges: Floats
    is_missing_first: bool = True


class Axis(NamedTuple):
    """One axis of a table, and the place along it of each slot of its column."""

    column: int
    places: Ints
    is_ordered: bool


def looking_up(table: Floats, axes: Sequence[Axis], scales: Mapping[int, Scale]) -> Tree:
    """The tree that gives the entries of `table`, which may have a last axis for raw scores."""
    shape = table.shape[: len(axes)]
    values, leaves = numbered(table.reshape(-1, *table.shape[len(axes) :]))
    root = _largest_steps_first(leaves.reshape(shape), values.reshape(len(values), -1), axes)
    return flattened(root, values, scales)


def tree_of_table(leaves: Any, axes: Sequence[Axis]) -> Node:
    """A balanced tree that gives the entries of `leaves`. Equal slices share a branch."""
    if not axes:
        return int(leaves)
    groups = [_groups(leaves, k, axis.is_ordered) for k, axis in enumerate(axes)]
    k = min(range(len(axes)), key=lambda k: len(groups[k][0]))
    (firsts, group), axis, others = groups[k], axes[k], [*axes[:k], *axes[k + 1 :]]
    slices = leaves.take(firsts, axis=k)
    if others:
        branches = [tree_of_table(each, others) for each in np.moveaxis(slices, k, 0)]
    else:
        branches = slices.tolist()
    group = group[axis.places]
    stops = np.searchsorted(group, np.arange(len(firsts))).tolist() if axis.is_ordered else []

    def between(start: int, stop: int) -> Node:
        if stop - start == 1:
            return branches[start]
        middle = (start + stop) // 2
        left = (1 << stops[middle]) - 1 if axis.is_ordered else _as_bits(group < middle)
        return axis.column, left, between(start, middle), between(middle, stop)

    return between(0, len(branches))


def flattened(root: Node, values: Floats, scales: Mapping[int, Scale]) -> Tree:
    """The tree in flat arrays, with the `values` of its leaves."""
    nodes, splits = [root], []
    for position, node in enumerate(nodes):  # grows while it is walked
        if type(node) is tuple:
            splits.append(position)
            nodes[position] = node[:2]
            nodes += node[2:]
    tests: dict[tuple[int, int], int] = {}
    test_of = [tests.setdefault(nodes[position], len(tests)) for position in splits]
    left, column = np.full(len(nodes), -1), np.zeros(len(nodes), dtype=np.int64)
    edge, missing_left = np.zeros(len(nodes)), np.zeros(len(nodes), dtype=bool)
    left[splits] = 1 + 2 * np.arange(len(splits))
    left_codes = {}
    if splits:
        columns, edges, missing, codes = zip(*(_test(*t, scales) for t in tests), strict=True)
        for field, by_test in ((column, columns), (edge, edges), (missing_left, missing)):
            field[splits] = np.take(by_test, test_of)
        pairs = zip(splits, test_of, strict=True)
        left_codes = {position: codes[t] for position, t in pairs if codes[t] is not None}
    value = np.zeros((len(nodes), *values.shape[1:]))
    value[left < 0] = values[[node for node in nodes if type(node) is not tuple]]
    return Tree(left, left + 1, column, edge, missing_left, value, left_codes)


def numbered(values: Floats) -> tuple[Floats, Ints]:
    """The distinct rows of `values`, and the number of each row among them."""
    _, firsts, numbers = np.unique(_rows(values), return_index=True, return_inverse=True)
    return values[firsts], numbers


def _largest_steps_first(leaves: Any, values: Floats, axes: Sequence[Axis]) -> Node:
    """Cut a large table where most of its variance lies.

    A bound on a tree is tightest at its top, so this takes about a third of the work to search.
    """
    if len(axes) < 2 or leaves.size <= _SMALL_TABLE:
        return tree_of_table(leaves, axes)
    table, best = values[leaves], (0.0, 0, 0)
    for k, (axis, size) in enumerate(zip(axes, leaves.shape, strict=True)):
        if axis.is_ordered and size > 1:
            means = table.swapaxes(0, k).reshape(size, -1, values.shape[1]).mean(axis=1)
            sums, counts = np.cumsum(means - means.mean(axis=0), axis=0)[:-1], np.arange(1, size)
            gains = (sums**2).sum(axis=1) / (counts * (size - counts))
            gains *= (means[1:] != means[:-1]).any(axis=1)
            best = max(best, (gains.max(), k, int(gains.argmax()) + 1))
    gain, k, cut = best
    if not gain:
        return tree_of_table(leaves, axes)
    axis, branches = axes[k], []
    for start, part in zip((0, cut), np.split(leaves, [cut], axis=k), strict=True):
        narrowed = axis._replace(places=(axis.places - start).clip(0, part.shape[k] - 1))
        branches.append(_largest_steps_first(part, values, [*axes[:k], narrowed, *axes[k + 1 :]]))
    return axis.column, _as_bits(axis.places < cut), *branches


def _groups(table: Any, k: int, is_ordered: bool) -> tuple[Ints, Ints]:
    """Equal slices along axis k, or runs of them: the first of each group, and each one's group."""
    slices = _rows(table.swapaxes(0, k))
    if not is_ordered:
        return np.unique(slices, return_index=True, return_inverse=True)[1:]
    is_first = np.append(True, slices[1:] != slices[:-1])
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _rows(table: Any) -> Any:
    """Each row as one value that can be compared and sorted."""
    rows = np.ascontiguousarray(table).reshape(len(table), -1)
    return (rows if rows.shape[1] == 1 else rows.view(f"V{rows[0].nbytes}")).ravel()


def _test(column: int, slots: int, scales: Mapping[int, Scale]) -> tuple[int, float, bool, Any]:
    """The column, the edge, the way of a missing value, and the codes that go left."""
    if column not in scales:
        return column, 0.0, bool(slots & 1), _as_codes(slots)
    edges, is_missing_first = scales[column]
    return column, edges[slots.bit_length() - 1], is_missing_first, None


def _as_bits(chosen: Bools) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=4096)
def _as_codes(slots: int) -> Floats:
    packed = np.frombuffer(slots.to_bytes(slots.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little")).astype(np.float64)
