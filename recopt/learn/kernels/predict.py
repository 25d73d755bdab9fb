"""Walk rows down a fitted tree."""

from typing import Any

import numpy as np

from recopt.compiling import entry_kernel


@entry_kernel
def leaves_of(
    values: Any,
    left: Any,
    right: Any,
    column: Any,
    threshold: Any,
    is_equality: Any,
    missing_left: Any,
) -> Any:
    """The leaf of each row of `values`. The other arrays are those of `TreeSplits`."""
    leaves = np.empty(len(values), dtype=np.int64)
    for row in range(len(values)):
        node = 0
        while left[node] >= 0:
            value = values[row, column[node]]
            if np.isnan(value):
                is_left = missing_left[node]
            elif is_equality[node]:
                is_left = value == threshold[node]
            else:
                is_left = value <= threshold[node]
            node = left[node] if is_left else right[node]
        leaves[row] = node
    return leaves
