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
from recopt.explanations.reasons.kernels.walk import Nodes, child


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
    """For each leaf, from `first[leaf]` on: the distinct sets A, as bits, and their rows' share."""

    first: Any
    bits: Any
    weight: Any


@lean_kernel
def _mark_misses(nodes: Nodes, paths: Paths, tree: int, cells: Any, missed: Any) -> None:
    """By node, the features on which a row has left the way to it. `missed` is 0 at the roots."""
    for k in range(paths.first_split[tree], paths.first_split[tree + 1]):
        node = paths.splits[k]
        taken = child(nodes, node, cells[nodes.feature[node]])
        missed[nodes.left[node] + nodes.right[node] - taken] = missed[node] | paths.bit[node]
        missed[taken] = missed[node]


@lean_kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@entry_kernel
def tally_misses(nodes: Nodes, paths: Paths, reference: Any, misses: Misses) -> None:
    """Fill in `misses`, which must have room for as many sets as there can be."""
    missed = np.zeros(len(nodes.left), np.int32)
    place = np.full(1 << paths.features.shape[1], -1, np.int64)
    end = 0
    for tree in range(len(paths.first_leaf) - 1):
        first, last = paths.first_leaf[tree], paths.first_leaf[tree + 1]
        seen = np.empty((last - first, len(reference)), np.int32)
        for r in range(len(reference)):
            _mark_misses(nodes, paths, tree, reference[r], missed)
            for leaf in range(first, last):
                seen[leaf - first, r] = missed[paths.leaves[leaf]]
        for leaf in range(first, last):
            for bits in seen[leaf - first]:
                if place[bits] < misses.first[leaf]:
                    place[bits], misses.bits[end] = end, bits
                    end += 1
                misses.weight[place[bits]] += 1 / len(reference)
            misses.first[leaf + 1] = end


@entry_kernel
def add_by_misses(
    nodes: Nodes, paths: Paths, misses: Misses, shares: Any, rows: Any, values: Any
) -> None:
    """Add each row's Shapley values against all the reference rows that `misses` sums up."""
    missed = np.zeros(len(nodes.left), np.int32)
    for x in range(len(rows)):
        for tree in range(len(paths.first_leaf) - 1):
            _mark_misses(nodes, paths, tree, rows[x], missed)
        for leaf, node in enumerate(paths.leaves):
            own, loss = missed[node], 0.0
            b = _count_bits(own)
            for k in range(misses.first[leaf], misses.first[leaf + 1]):
                if not misses.bits[k] & own:
                    a, size = _count_bits(misses.bits[k]), misses.weight[k] * nodes.value[node]
                    loss += size * shares[b, a]
                    _add_to_each(values, x, paths, leaf, misses.bits[k], size * shares[a, b])
            _add_to_each(values, x, paths, leaf, own, -loss)


@lean_kernel
def _add_to_each(values: Any, x: int, paths: Paths, leaf: int, bits: int, amount: float) -> None:
    number = 0
    while bits >> number:
        if (bits >> number) & 1:
            values[x, paths.features[leaf, number]] += amount
        number += 1


@entry_kernel
def add_by_pairs(
    nodes: Nodes, roots: Any, shares: Any, own: Any, other: Any, sizes: Any, values: Any
) -> None:
    """Add up the Shapley values of `own[p]` against `other[p]`, over the leaves that hybrids reach.

    A and B begin with `sizes` further members. The last two `values` get what each of those does.
    """
    room = len(shares) + 1
    parted, is_own = np.empty(room, np.int64), np.empty(room, np.bool_)
    forks = np.empty((room, 2), np.int64)  # where the other row went, and after how many partings
    for p in range(len(own)):
        for root in roots:
            node, count, waiting = np.int64(root), 0, 0
            while True:
                f = nodes.feature[node]
                if f < 0:
                    _add_leaf(nodes.value[node], parted, is_own, count, sizes, shares, values)
                    if waiting == 0:
                        break
                    waiting -= 1
                    node, count = forks[waiting, 0], forks[waiting, 1] + 1
                    is_own[count - 1] = False
                    continue
                ours, theirs = child(nodes, node, own[p, f]), child(nodes, node, other[p, f])
                node, k = ours, 0
                if ours != theirs:
                    while k < count and parted[k] != f:
                        k += 1
                    if k == count:
                        parted[k], is_own[k] = f, True
                        forks[waiting, 0], forks[waiting, 1] = theirs, k
                        count, waiting = count + 1, waiting + 1
                    elif not is_own[k]:
                        node = theirs


@lean_kernel
def _add_leaf(
    value: float, parted: Any, is_own: Any, count: int, sizes: Any, shares: Any, values: Any
) -> None:
    held = 0
    for k in range(count):
        held += is_own[k]
    a, b = sizes[0] + held, sizes[1] + count - held
    gain, loss = value * shares[a, b], -value * shares[b, a]
    for k in range(count):
        values[parted[k]] += gain if is_own[k] else loss
    values[-2] += gain
    values[-1] += loss
