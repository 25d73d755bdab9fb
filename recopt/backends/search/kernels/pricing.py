"""The cost of a point, and of changing one of its cells."""

import math

from recopt.backends.search.kernels.layout import MAX, NONE, ROOT, Array, Row
from recopt.compiling import lean_kernel


@lean_kernel
def accumulate(kind: int, total: float, charge: float) -> float:
    if kind == MAX:
        return max(total, charge)
    return total + (charge * charge if kind == ROOT else charge)


@lean_kernel
def totals_without(row: Row, point: Array, skipped: int, totals: Array) -> None:
    """Each term's running total over all features but one."""
    for k in range(len(row.kinds)):
        total = 0.0
        for f in range(len(point)):
            if f != skipped:
                total = accumulate(row.kinds[k], total, row.charges[point[f], k])
        totals[k] = total


@lean_kernel
def cost_with(kinds: Array, totals: Array, charges: Array, cell: int) -> float:
    cost = 0.0
    for k in range(len(kinds)):
        total = accumulate(kinds[k], totals[k], charges[cell, k])
        cost += math.sqrt(total) if kinds[k] == ROOT else total
    return cost


@lean_kernel
def cost_of(row: Row, point: Array) -> float:
    cost = 0.0
    for k in range(len(row.kinds)):
        total = 0.0
        for f in range(len(point)):
            total = accumulate(row.kinds[k], total, row.charges[point[f], k])
        cost += math.sqrt(total) if row.kinds[k] == ROOT else total
    return cost


@lean_kernel
def spare_changes(row: Row, point: Array, f: int) -> int:
    """How many more changes the tightest limit on feature f allows (NONE: any limit)."""
    spare = len(point)
    for limit in range(len(row.most)):
        if f < 0 or row.among[limit, f]:
            left = row.most[limit]
            for other in range(len(point)):
                left -= row.among[limit, other] and point[other] != row.origin[other]
            spare = min(spare, left)
    return spare


@lean_kernel
def is_within(row: Row, point: Array, ceiling: float) -> bool:
    return cost_of(row, point) <= ceiling and spare_changes(row, point, NONE) >= 0
