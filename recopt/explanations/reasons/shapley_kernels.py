"""Interventional Shapley values of trees, leaf by leaf.

A hybrid takes the features S from the row x, and the others from a reference row r. Of the
features on a leaf's path, let A be those on which r misses the leaf, and B those on which x does.
If they overlap, no hybrid reaches the leaf. Otherwise it is reached exactly when S holds all of A
and none of B. In that game, with a = |A| and b = |B|, the Shapley value of a feature is

    in A:   value / (a * C(a + b, a))
    in B:  -value / (b * C(a + b, a))

and 0 elsewhere. ``shares[a, b]`` is the first of these for a value of 1, so ``shares[b, a]`` is the
second. Leaves add up, and reference rows are averaged.
"""

from typing import Any, NamedTuple

import numpy as np

from recopt.compiling import entry_kernel, lean_kernel
from recopt.models.structures.forest_walk import ForestArrays, child


class Paths(NamedTuple):
    """Some trees, in which the distinct features on each path are numbered from the root down.

    Attributes
    ----------
    splits, leaves
        Node numbers, tree by tree, with parents before children.
    first_split, first_leaf
        By tree, where its part of those begins.
    bit
        By node, 1 shifted by the number of its feature.
    features
        Leaves by numbers: the feature.
    """

    splits: Any
    leaves: Any
    first_split: Any
    first_leaf: Any
    bit: Any
    features: Any


class Misses(NamedTuple):
    """The distinct sets A that the reference rows have at each leaf.

    A leaf has the entries ``first[leaf]:first[leaf + 1]``. An entry's `bits` are the set, in the
    numbers of `Paths`, and its `weight` is the share of the reference rows that have it.
    """

    first: Any
    bits: Any
    weight: Any


@lean_kernel
def _mark_misses(nodes: ForestArrays, paths: Paths, tree: int, cells: Any, missed: Any) -> None:
    """Write to `missed`, for each node of one tree, the features on which a row misses that node.

    `cells` is the row. The features are written as bits, and `missed` must be 0 at the root.
    """
    for k in range(paths.first_split[tree], paths.first_split[tree + 1]):
        node = paths.splits[k]
        taken = child(nodes, node, cells[nodes.feature[node]])
        not_taken = nodes.left[node] + nodes.right[node] - taken
        missed[not_taken] = missed[node] | paths.bit[node]
        missed[taken] = missed[node]


@lean_kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@entry_kernel
def tally_misses(nodes: ForestArrays, paths: Paths, reference: Any, misses: Misses) -> None:
    """Count the sets A of the `reference` rows, whose cells are (rows, features), at each leaf.

    Writes to `misses`, which must be zero and have room for as many sets as there can be.
    """
    missed = np.zeros(len(nodes.left), np.int32)
    entry_of = np.full(1 << paths.features.shape[1], -1, np.int64)  # by set: its latest entry
    entries = 0
    for tree in range(len(paths.first_leaf) - 1):
        first, last = paths.first_leaf[tree], paths.first_leaf[tree + 1]
        seen = np.empty((last - first, len(reference)), np.int32)
        for r in range(len(reference)):
            _mark_misses(nodes, paths, tree, reference[r], missed)
            for leaf in range(first, last):
                seen[leaf - first, r] = missed[paths.leaves[leaf]]
        for leaf in range(first, last):
            for bits in seen[leaf - first]:
                if entry_of[bits] < misses.first[leaf]:  # this leaf has no entry for the set yet
                    entry_of[bits] = entries
                    misses.bits[entries] = bits
                    entries += 1
                misses.weight[entry_of[bits]] += 1 / len(reference)
            misses.first[leaf + 1] = entries


@entry_kernel
def add_by_misses(
    nodes: ForestArrays, paths: Paths, misses: Misses, shares: Any, rows: Any, values: Any
) -> None:
    """Add to `values` each row's Shapley values against the reference rows tallied in `misses`.

    `rows` holds cells. Both it and `values` are (rows, features).
    """
    missed = np.zeros(len(nodes.left), np.int32)
    for x in range(len(rows)):
        for tree in range(len(paths.first_leaf) - 1):
            _mark_misses(nodes, paths, tree, rows[x], missed)
        for leaf, node in enumerate(paths.leaves):
            set_b = missed[node]
            b = _count_bits(set_b)
            loss = 0.0
            for k in range(misses.first[leaf], misses.first[leaf + 1]):
                set_a = misses.bits[k]
                if set_a & set_b:  # no hybrid reaches the leaf
                    continue
                a = _count_bits(set_a)
                value = misses.weight[k] * nodes.value[node]
                loss += value * shares[b, a]
                _add_to_each(values, x, paths, leaf, set_a, value * shares[a, b])
            _add_to_each(values, x, paths, leaf, set_b, -loss)


@lean_kernel
def _add_to_each(values: Any, x: int, paths: Paths, leaf: int, bits: int, amount: float) -> None:
    """Add `amount` to row x of `values`, at each feature of a leaf's path that is in `bits`."""
    number = 0
    while bits >> number:
        if (bits >> number) & 1:
            values[x, paths.features[leaf, number]] += amount
        number += 1


@entry_kernel
def add_by_pairs(
    nodes: ForestArrays, roots: Any, shares: Any, own: Any, other: Any, sizes: Any, values: Any
) -> None:
    """Add up the Shapley values of `own[p]` against `other[p]`, over the leaves that hybrids reach.

    Where the two rows part on a new feature, the walk follows the own row first, with the feature
    in A, and later the other row, with the feature in B.

    Parameters
    ----------
    own, other : (pairs, features)
        The cells of the two rows.
    sizes : (2,)
        How many further features A and B have from the start.
    values : (features + 2,)
        Written to. The last two entries get the value of each further feature of A, and of B.
    """
    room = len(shares) + 1
    # The first `count` entries are the features on which the rows parted on the way to `node`.
    parted = np.empty(room, np.int64)
    is_own = np.empty(room, np.bool_)
    # A stack of ways still to go: the other row's node, and the entry of `parted` that led to it.
    forks = np.empty((room, 2), np.int64)
    for p in range(len(own)):
        for root in roots:
            node = np.int64(root)
            count = 0
            pending = 0
            while True:
                i = nodes.feature[node]
                if i < 0:
                    _add_leaf(nodes.value[node], parted, is_own, count, sizes, shares, values)
                    if pending == 0:
                        break
                    pending -= 1
                    node = forks[pending, 0]
                    count = forks[pending, 1] + 1
                    is_own[count - 1] = False
                    continue
                ours = child(nodes, node, own[p, i])
                theirs = child(nodes, node, other[p, i])
                node = ours
                if ours == theirs:
                    continue
                k = 0
                while k < count and parted[k] != i:
                    k += 1
                if k == count:  # the rows part on this feature for the first time
                    parted[k] = i
                    is_own[k] = True
                    forks[pending, 0] = theirs
                    forks[pending, 1] = k
                    count += 1
                    pending += 1
                elif not is_own[k]:
                    node = theirs


@lean_kernel
def _add_leaf(
    value: float, parted: Any, is_own: Any, count: int, sizes: Any, shares: Any, values: Any
) -> None:
    """Add to `values` what one leaf gives each feature. The arguments are as in `add_by_pairs`."""
    own_count = 0
    for k in range(count):
        own_count += is_own[k]
    a = sizes[0] + own_count
    b = sizes[1] + count - own_count
    gain = value * shares[a, b]
    loss = -value * shares[b, a]
    for k in range(count):
        values[parted[k]] += gain if is_own[k] else loss
    values[-2] += gain
    values[-1] += loss
