"""The cost of a point, and of changing one of its pieces.

The cost is a sum of cost terms. Each term combines one charge for each variable into a *total*: by
a sum, or by a maximum. A ROOT then takes the square root of its total.
"""

import math
from typing import Any

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.layout import MAX, ROOT, Moves
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import LEAST_SAVING


@lean_kernel
def accumulate(kind: int, total: float, charge: float) -> float:
    """A cost term's total after one more charge."""
    return max(total, charge) if kind == MAX else total + charge


@lean_kernel
def term_cost(kind: int, total: float) -> float:
    return math.sqrt(total) if kind == ROOT else total


@lean_kernel
def totals_without(moves: Moves, point: Array, skipped: int, totals: Array) -> None:
    """Write to `totals` each cost term's total over all variables but `skipped`."""
    for k in range(len(moves.kinds)):
        total = 0.0
        for f in range(len(point)):
            if f != skipped:
                total = accumulate(moves.kinds[k], total, moves.charges[point[f], k])
        totals[k] = total


@inner_kernel
def cost_with(kinds: Array, totals: Array, charges: Array, piece: int) -> float:
    """The cost if one variable takes `piece`, and the others make up `totals`."""
    cost = 0.0
    for k in range(len(kinds)):
        cost += term_cost(kinds[k], accumulate(kinds[k], totals[k], charges[piece, k]))
    return cost


@lean_kernel
def cost_of(moves: Moves, joint: Any, point: Array) -> float:
    """The point's cost: at the variables' positions if there is a `joint`, else at position 0."""
    cost = 0.0
    for k in range(len(moves.kinds)):
        total = 0.0
        for f in range(len(point)):
            charge = moves.charges[point[f], k]
            if joint is not None:
                charge += joint.rates[point[f], k] * joint.variables[f].position
            total = accumulate(moves.kinds[k], total, charge)
        cost += term_cost(moves.kinds[k], total)
    return cost


@lean_kernel
def spare_changes(moves: Moves, point: Array, f: int) -> int:
    """How many more changes the tightest limit on variable f allows; of all limits, for NONE."""
    spare = len(point)
    for limit in range(len(moves.most)):
        if f == NONE or moves.among[limit, f]:
            left = moves.most[limit]
            for other in range(len(point)):
                if moves.among[limit, other] and point[other] != moves.origin[other]:
                    left -= 1
            spare = min(spare, left)
    return spare


@lean_kernel
def is_within(moves: Moves, joint: Any, point: Array, cost_cutoff: float) -> bool:
    """Whether the point is *affordable*: within the cost cutoff and the limits on changes."""
    return cost_of(moves, joint, point) <= cost_cutoff and spare_changes(moves, point, NONE) >= 0


@lean_kernel
def cutoff_below(cost: float, gap: float) -> float:
    """The cost cutoff for points that count as cheaper than one at `cost`."""
    return cost * (1 - gap) - LEAST_SAVING
