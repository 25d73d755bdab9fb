"""Turn binned tables, such as a scorecard's points, into trees whose splits test one column each.

A column's values fall into numbered *slots*, and a set of slots is an integer with a bit for each.
A node is the number of a leaf, or ``(column, the slots that go left, left node, right node)``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from recopt.models.readers.parsed import Tree, UnreadableError, is_dyadic
from recopt.numerics import Bools, Floats, Ints

SlotNode: TypeAlias = Any

_SMALL_TABLE = 64


class SlotEdges(NamedTuple):
    """The slots of a number lie between `edges`. A missing value is in the first or the last.

    A column without edges is a category: its slots are its codes, and a missing code is in 0.
    """

    edges: Floats
    is_missing_first: bool = True


class TableAxis(NamedTuple):
    """One axis of a table, and the place along it of each slot of its column."""

    column: int
    places: Ints
    is_ordered: bool


def table_tree(values: Any, edges: Mapping[int, Any]) -> Tree:
    """The tree that looks a row up in `values`.

    Parameters
    ----------
    values
        An axis for each column in `edges`, with an entry a bin. One more entry at its end is for
        a missing value, which otherwise falls in the last bin. With a raw score for each class,
        a last axis holds those.
    edges
        By the column's position in the model's input, the rising values at which its second and
        later bins begin. A value on an edge is in the bin above it.
    """
    table = np.asarray(values, dtype=np.float64)
    columns = list(edges)
    cuts = [np.asarray(each, dtype=np.float64) for each in edges.values()]
    for axis, each in enumerate(cuts):
        if axis >= table.ndim or table.shape[axis] - len(each) not in (1, 2):
            raise UnreadableError(f"a table of shape {table.shape} does not fit {len(each)} edges")
        if not (np.diff(each) >= 0).all():
            raise UnreadableError(f"the edges of column {columns[axis]} do not rise")
    axes, slot_edges = [], {}
    for axis, (column, each) in enumerate(zip(columns, cuts, strict=True)):
        table = table.take(np.arange(-1, len(each) + 1), axis=axis)  # the missing value comes first
        axes.append(TableAxis(column, np.arange(len(each) + 2), is_ordered=True))
        slot_edges[column] = SlotEdges(np.append(-np.inf, each))
    tree = looking_up(table, axes, slot_edges)
    exact = is_dyadic(tree.value) & (np.abs(tree.value) < 2**20)
    return replace(tree, exact=np.asarray(exact.reshape(len(exact), -1).all(axis=1)))


def looking_up(
    table: Floats, axes: Sequence[TableAxis], slot_edges: Mapping[int, SlotEdges]
) -> Tree:
    """The tree that gives the entries of `table`, which may have a last axis for raw scores."""
    shape = table.shape[: len(axes)]
    values, leaves = numbered(table.reshape(-1, *table.shape[len(axes) :]))
    root = _largest_steps_first(leaves.reshape(shape), values.reshape(len(values), -1), axes)
    return flattened(root, values, slot_edges)


def tree_of_table(leaves: Any, axes: Sequence[TableAxis]) -> SlotNode:
    """A balanced tree that gives the entries of `leaves`. Equal slices share a branch."""
    if not axes:
        return int(leaves)
    # The axis with the fewest distinct slices goes on top.
    groups = [_groups(leaves, k, axis.is_ordered) for k, axis in enumerate(axes)]
    top = min(range(len(axes)), key=lambda k: len(groups[k][0]))
    axis, others = axes[top], [*axes[:top], *axes[top + 1 :]]
    firsts, group_of_place = groups[top]
    slices = leaves.take(firsts, axis=top)
    if others:
        branches = [tree_of_table(each, others) for each in np.moveaxis(slices, top, 0)]
    else:
        branches = slices.tolist()
    group = group_of_place[axis.places]  # by slot
    # Along an ordered axis, so many slots come before each group.
    stops = np.searchsorted(group, np.arange(len(firsts))).tolist() if axis.is_ordered else []

    def between(start: int, stop: int) -> SlotNode:
        """The tree over the groups from `start` up to `stop`."""
        if stop - start == 1:
            return branches[start]
        middle = (start + stop) // 2
        left = (1 << stops[middle]) - 1 if axis.is_ordered else _as_bits(group < middle)
        return axis.column, left, between(start, middle), between(middle, stop)

    return between(0, len(branches))


def flattened(root: SlotNode, values: Floats, slot_edges: Mapping[int, SlotEdges]) -> Tree:
    """The tree in flat arrays, with the `values` of its leaves."""
    nodes, splits = [root], []  # breadth first; of a split, only its column and slots are kept
    for position, node in enumerate(nodes):  # grows while it is walked
        if type(node) is tuple:
            splits.append(position)
            nodes[position] = node[:2]
            nodes += node[2:]
    left = np.full(len(nodes), -1)
    left[splits] = 1 + 2 * np.arange(len(splits))
    column = np.zeros(len(nodes), dtype=np.int64)
    edge = np.zeros(len(nodes))
    missing_left = np.zeros(len(nodes), dtype=bool)
    left_codes = {}
    if splits:
        # Many nodes share a split, so each distinct one is worked out once.
        distinct: dict[tuple[int, int], int] = {}
        which = [distinct.setdefault(nodes[position], len(distinct)) for position in splits]
        columns, edges, missing, codes = zip(
            *(_split(*each, slot_edges) for each in distinct), strict=True
        )
        column[splits] = np.take(columns, which)
        edge[splits] = np.take(edges, which)
        missing_left[splits] = np.take(missing, which)
        pairs = zip(splits, which, strict=True)
        left_codes = {position: codes[k] for position, k in pairs if codes[k] is not None}
    value = np.zeros((len(nodes), *values.shape[1:]))
    value[left < 0] = values[[node for node in nodes if type(node) is not tuple]]
    return Tree(left, left + 1, column, edge, missing_left, value, left_codes)


def numbered(values: Floats) -> tuple[Floats, Ints]:
    """The distinct rows of `values`, and the number of each row among them."""
    _, firsts, numbers = np.unique(_rows(values), return_index=True, return_inverse=True)
    return values[firsts], numbers


def _largest_steps_first(leaves: Any, values: Floats, axes: Sequence[TableAxis]) -> SlotNode:
    """Cut a large table where most of its variance lies.

    A bound on a tree is tightest at its top, so this takes about a third of the work to search.
    """
    if len(axes) < 2 or leaves.size <= _SMALL_TABLE:
        return tree_of_table(leaves, axes)
    table = values[leaves]
    cuts = [
        (*_best_cut(table, k), k)
        for k, axis in enumerate(axes)
        if axis.is_ordered and leaves.shape[k] > 1
    ]
    variance, cut, k = max(cuts, key=lambda each: (each[0], each[2]), default=(0.0, 0, 0))
    if not variance > 0:
        return tree_of_table(leaves, axes)
    axis, branches = axes[k], []
    for start, part in zip((0, cut), np.split(leaves, [cut], axis=k), strict=True):
        narrowed = axis._replace(places=(axis.places - start).clip(0, part.shape[k] - 1))
        branches.append(_largest_steps_first(part, values, [*axes[:k], narrowed, *axes[k + 1 :]]))
    return axis.column, _as_bits(axis.places < cut), *branches


def _best_cut(table: Floats, k: int) -> tuple[float, int]:
    """The most variance that a cut along axis k explains, and the number of slices before it."""
    size = table.shape[k]
    means = table.swapaxes(0, k).reshape(size, -1, table.shape[-1]).mean(axis=1)
    sums = np.cumsum(means - means.mean(axis=0), axis=0)[:-1]
    counts = np.arange(1, size)
    explained = (sums**2).sum(axis=1) / (counts * (size - counts))
    explained[(means[1:] == means[:-1]).all(axis=1)] = 0.0  # no cut between equal slices
    return explained.max(), int(explained.argmax()) + 1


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


def _split(
    column: int, slots: int, slot_edges: Mapping[int, SlotEdges]
) -> tuple[int, float, bool, Any]:
    """The column, the edge, the way of a missing value, and the codes that go left."""
    if column not in slot_edges:
        return column, 0.0, bool(slots & 1), _as_codes(slots)
    edges, is_missing_first = slot_edges[column]
    return column, edges[slots.bit_length() - 1], is_missing_first, None


def _as_bits(chosen: Bools) -> int:
    """The set of the slots that are `chosen`."""
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=4096)
def _as_codes(slots: int) -> Floats:
    """The numbers of the slots in a set."""
    packed = np.frombuffer(slots.to_bytes(slots.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little")).astype(np.float64)
