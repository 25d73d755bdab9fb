"""Which bins of a node's region a row reaches, and so which children."""

from typing import Any

from recopt.compiling import lean_kernel
from recopt.learn.kernels.layout import (
    BIN,
    BINS,
    FEATURE,
    LEFT,
    MISSING,
    MISSING_LEFT,
    PARENT,
    BinnedRows,
)


@lean_kernel
def goes_left(own: int, split_bin: int, missing_left: bool, is_ordered: bool) -> bool:
    """Whether a split at `split_bin` sends the bin `own` left."""
    if own == MISSING:
        return missing_left
    return own <= split_bin if is_ordered else own == split_bin


@lean_kernel
def region_bins(nodes: Any, node: int, feature: int, is_ordered: bool, region: Any) -> int:
    """List in `region` the bins of `feature` that lead to `node`; return how many there are."""
    size = BINS
    for b in range(BINS):
        region[b] = b
    while nodes[node, PARENT] >= 0:
        parent = nodes[node, PARENT]
        if nodes[parent, FEATURE] == feature:
            is_left = nodes[parent, LEFT] == node
            split_bin, missing_left = nodes[parent, BIN], nodes[parent, MISSING_LEFT] == 1
            kept = 0
            for k in range(size):
                if goes_left(region[k], split_bin, missing_left, is_ordered) == is_left:
                    region[kept] = region[k]
                    kept += 1
            size = kept
        node = parent
    return size


@lean_kernel
def is_set(byte: int, b: int) -> bool:
    """Whether bin `b` is set, given the byte of a pattern that holds it."""
    return (byte >> (b & 7)) & 1 == 1


@lean_kernel
def mark_sides(
    table: BinnedRows, nodes: Any, node: int, rows: Any, region: Any, known: Any, sides: Any
) -> None:
    """For each of `rows`, which reach `node`: 1 if it reaches the left child, plus 2 if the right.

    `known` has a 0 for each pattern, and is left that way.
    """
    feature, split_bin = nodes[node, FEATURE], nodes[node, BIN]
    missing_left, is_ordered = nodes[node, MISSING_LEFT] == 1, table.is_ordered[feature]
    if table.slot[feature] < 0:
        low, high = table.low[feature], table.high[feature]
        for k in range(len(rows)):
            left = goes_left(int(low[rows[k]]), split_bin, missing_left, is_ordered)
            right = not goes_left(int(high[rows[k]]), split_bin, missing_left, is_ordered)
            sides[k] = left + 2 * right
        return
    size = region_bins(nodes, node, feature, is_ordered, region)
    pattern, bits = table.pattern[table.slot[feature]], table.bits
    for k in range(len(rows)):
        p = pattern[rows[k]]
        if known[p] == 0:
            reached = 0
            for j in range(size):
                if is_set(bits[p, region[j] >> 3], region[j]):
                    reached |= 1 if goes_left(region[j], split_bin, missing_left, is_ordered) else 2
            known[p] = reached
        sides[k] = known[p]
    for row in rows:
        known[pattern[row]] = 0
