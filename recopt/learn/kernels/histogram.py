"""One pass over a node's rows sums all that the splits on a feature depend on."""

from typing import Any

from recopt.compiling import lean_kernel
from recopt.learn.kernels.layout import CLOSES, COUNT, MISSING, OPENS, BinnedRows, Sample
from recopt.learn.kernels.reach import is_set, region_bins


@lean_kernel
def add_own(table: BinnedRows, sample: Sample, feature: int, own: Any, histogram: Any) -> None:
    """Start `histogram` afresh with the rows that fall in the node."""
    for column in range(CLOSES + 1):
        histogram[MISSING, column] = 0.0
    for b in range(table.sizes[feature]):
        for column in range(CLOSES + 1):
            histogram[b, column] = 0.0
    bins, is_target = table.bins[feature], table.is_target
    weight, count = sample.weight, sample.count
    for row in own:
        histogram[bins[row], is_target[row]] += weight[row]
        histogram[bins[row], COUNT] += count[row]


@lean_kernel
def add_intervals(
    table: BinnedRows, weight: Any, feature: int, exposed: Any, histogram: Any
) -> None:
    """Add the exposed rows, for a feature on which each reaches one run of bins."""
    low, high = table.low[feature], table.high[feature]
    for row in exposed:
        histogram[low[row], OPENS] += weight[row]
        histogram[high[row], CLOSES] += weight[row]


@lean_kernel
def add_patterns(
    table: BinnedRows,
    weight: Any,
    feature: int,
    exposed: Any,
    nodes: Any,
    node: int,
    region: Any,
    by_pattern: Any,
    histogram: Any,
) -> None:
    """Add the exposed rows, for a feature with holes. Rows of one pattern are added together.

    `by_pattern` has a 0 for each pattern, and is left that way.
    """
    pattern, bits = table.pattern[table.slot[feature]], table.bits
    is_ordered = table.is_ordered[feature]
    size = region_bins(nodes, node, feature, is_ordered, region)
    for row in exposed:
        by_pattern[pattern[row]] += weight[row]
    for row in exposed:
        p = pattern[row]
        if by_pattern[p] == 0:
            continue  # this pattern has been added
        first = last = -1  # the bins that it reaches within the node's region
        for j in range(size):
            b = region[j]
            if is_set(bits[p, b >> 3], b):
                if first < 0 or not is_ordered:
                    histogram[b, OPENS] += by_pattern[p]
                if first < 0:
                    first = b
                last = b
        if is_ordered or first == last:
            histogram[last, CLOSES] += by_pattern[p]
        by_pattern[p] = 0.0
