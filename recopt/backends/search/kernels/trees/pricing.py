"""The cost of a point, and of changing one of its pieces."""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.layout import MAX, ROOT, Moves
from recopt.compiling import lean_kernel


@lean_kernel
def accumulate(kind: int, total: float, charge: float) -> float:
    return max(total, charge) if kind == MAX else total + charge


@lean_kernel
def finished(kind: int, total: float) -> float:
    return math.sqrt(total) if kind == ROOT else total


@lean_kernel
def totals_without(moves: Moves, point: Array, skipped: int, totals: Array) -> None:
    """Each term's running total over all variables but one."""
    for k in range(len(moves.kinds)):
        total = 0.0
        for f in range(len(point)):
            if f != skipped:
                total = accumulate(moves.kinds[k], total, moves.charges[point[f], k])
        totals[k] = total


@lean_kernel
def cost_with(kinds: Array, totals: Array, charges: Array, piece: int) -> float:
    cost = 0.0
    for k in range(len(kinds)):
        cost += finished(kinds[k], accumulate(kinds[k], totals[k], charges[piece, k]))
    return cost


@lean_kernel
def cost_of(moves: Moves, joint: Any, point: Array) -> float:
    """With a `joint`, that is the cost at the positions that its variables hold."""
    cost = 0.0
    for k in range(len(moves.kinds)):
        total = 0.0
        for f in range(len(point)):
            charge = moves.charges[point[f], k]
            if joint is not None:
                charge += joint.rates[point[f], k] * joint.variables[f].position
            total = accumulate(moves.kinds[k], total, charge)
        cost += finished(moves.kinds[k], total)
    return cost


@lean_kernel
def spare_changes(moves: Moves, point: Array, f: int) -> int:
    """How many more changes the tightest limit on variable f allows (NONE: any limit)."""
    spare = len(point)
    for limit in range(len(moves.most)):
        if f < 0 or moves.among[limit, f]:
            left = moves.most[limit]
            for other in range(len(point)):
                left -= moves.among[limit, other] and point[other] != moves.origin[other]
            spare = min(spare, left)
    return spare


@lean_kernel
def is_within(moves: Moves, joint: Any, point: Array, cost_cutoff: float) -> bool:
    return cost_of(moves, joint, point) <= cost_cutoff and spare_changes(moves, point, NONE) >= 0


@lean_kernel
def below(cost: float, gap: float) -> float:
    """The cost cutoff for actions that are worth having in place of one at `cost`."""
    return cost * (1 - gap) - 1e-300
