"""The cost of a point, and of changing one of its cells."""

import numpy as np

from recopt.backends.search.kernels.layout import MAX, ROOT, Array, Row
from recopt.compiling import kernel


@kernel
def accumulate(kind: int, total: float, charge: float) -> float:
    if kind == MAX:
        return max(total, charge)
    return total + (charge * charge if kind == ROOT else charge)


@kernel
def totals_without(row: Row, point: Array, skipped: int, totals: Array) -> None:
    """Each term's running total over all features but one (-1: over all)."""
    for k in range(len(row.kinds)):
        total = 0.0
        for f in range(len(point)):
            if f != skipped:
                total = accumulate(row.kinds[k], total, row.charges[point[f], k])
        totals[k] = total


@kernel
def cost_with(kinds: Array, totals: Array, charges: Array, cell: int) -> float:
    cost = 0.0
    for k in range(len(kinds)):
        total = accumulate(kinds[k], totals[k], charges[cell, k])
        cost += np.sqrt(total) if kinds[k] == ROOT else total
    return cost


@kernel
def cost_of(row: Row, point: Array) -> float:
    totals = np.empty(len(row.kinds))
    totals_without(row, point, 0, totals)
    return cost_with(row.kinds, totals, row.charges, point[0])


@kernel
def changes_under(row: Row, point: Array, limit: int) -> int:
    count = 0
    for f in range(len(point)):
        count += row.among[limit, f] and point[f] != row.origin[f]
    return count


@kernel
def keeps_limits(row: Row, point: Array) -> bool:
    for limit in range(len(row.most)):
        if changes_under(row, point, limit) > row.most[limit]:
            return False
    return True


@kernel
def may_move(row: Row, point: Array, f: int) -> bool:
    """Whether feature f can be away from its origin while the others stay as in `point`."""
    if point[f] == row.origin[f]:
        for limit in range(len(row.most)):
            if row.among[limit, f] and changes_under(row, point, limit) >= row.most[limit]:
                return False
    return True


@kernel
def copy_into(target: Array, source: Array) -> None:
    """A plain loop compiles in a fraction of the time of a slice assignment."""
    for i in range(len(source)):
        target[i] = source[i]
