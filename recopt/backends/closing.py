"""When a lower bound is near enough to the cost of a verified action to prove it cheapest."""

from typing import Any

import numpy as np

from recopt.backends.base import Task, unreadable
from recopt.ir.decision import decision_of
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, differs, is_closed
from recopt.tolerances import OPTIMALITY_TOLERANCE

# No bound on float32's rounding is as fine as the usual gap.
_SINGLE_TOLERANCE = 1e-4


def proves(
    task: Task, old: Floats, new: Floats, cost: Floats, bound: Floats, stalled: Any = False
) -> Bools:
    """The gap is a share of the cost, plus at most 1e-6 for rounding where a real feature moves.

    Such an action must pass the model's rounding error, which takes the same share of its cost as
    of its activity; a model that it leaves far from the cut-off excuses nothing. The same is
    granted where the solver's own rounding has `stalled` the bound. A float32 model's rounding
    may take up to 1e-4, or that share of a cost above 1.
    """
    closed = is_closed(cost, bound)
    with np.errstate(invalid="ignore"):
        is_fine = cost - bound <= OPTIMALITY_TOLERANCE
        near = ~closed & np.isfinite(cost)
        near &= cost - bound <= _SINGLE_TOLERANCE * np.maximum(cost, 1.0)
    if not near.any():
        return closed
    is_real = [not domain.is_discrete for domain in task.compiled.space.value_domains]
    near &= differs(old, new)[:, is_real].any(axis=1)
    parts = (part for member in task.compiled.models for part in member.reading.parts)
    has_single = any(isinstance(part, Network) and part.is_single for part in parts)
    closed |= near & stalled & (is_fine | has_single)
    if near.any() and unreadable(task.compiled) is None:
        for constraint in decision_of(task.compiled, task.margin).constraints:
            if constraint.network is not None and constraint.threshold is not None:
                before, after = (
                    constraint.sign * constraint.network.raw(rows[near]) for rows in (old, new)
                )
                activity, floor, sure = (
                    np.abs(after - before),
                    constraint.threshold.reject_below,
                    constraint.threshold.accept_from,
                )
                noise, gap = 4 * (sure - floor), cost[near] - bound[near]
                is_at_stake = (floor <= after) & (after <= sure + noise + activity)
                is_at_stake &= is_fine[near] | constraint.network.is_single
                closed[near] |= is_at_stake & (gap * activity <= cost[near] * noise)
    return closed
