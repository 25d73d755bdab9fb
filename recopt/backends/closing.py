"""When a lower bound is near enough to the cost of a verified action to prove it cheapest."""

from typing import Any, Protocol

import numpy as np

from recopt.backends.base import unreadable
from recopt.ir.constraints import Constraint
from recopt.ir.decision import decision_of
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, differs, is_closed, optimality_gap
from recopt.problem.compiled import Compiled
from recopt.tolerances import FLOAT32_OPTIMALITY_TOLERANCE, OPTIMALITY_TOLERANCE


class ProblemWithMargin(Protocol):
    """A problem, and the margin that actions must pass it by. A `Task` is one."""

    @property
    def compiled(self) -> Compiled: ...

    @property
    def margin(self) -> float: ...


def proves(
    task: ProblemWithMargin,
    old: Floats,
    new: Floats,
    cost: Floats,
    bound: Floats,
    stalled: Bools | bool = False,
) -> Bools:
    """For each row, whether `bound` proves that the action from `old` to `new` is cheapest.

    Ordinarily the gap must be within a share of the cost. Where a real feature moves, rounding may
    excuse a gap of up to 1e-6 whatever the cost; under a float32 model, up to 1e-4, or that share
    of a cost above 1. It does so if the model's rounding explains the gap, or if the solver's own
    rounding has `stalled` the bound.
    """
    compiled = task.compiled
    is_proved = is_closed(cost, bound)
    with np.errstate(invalid="ignore"):
        gap = cost - bound
    is_near = ~is_proved & np.isfinite(cost)
    is_near &= gap <= FLOAT32_OPTIMALITY_TOLERANCE * np.maximum(cost, 1.0)
    if not is_near.any():
        return is_proved
    is_real = [not domain.is_discrete for domain in compiled.space.value_domains]
    is_near &= differs(old, new)[:, is_real].any(axis=1)
    is_very_near = gap <= OPTIMALITY_TOLERANCE
    is_proved |= is_near & stalled & (is_very_near | _has_float32_network(compiled))
    if not is_near.any() or unreadable(compiled) is not None:
        return is_proved

    near = np.flatnonzero(is_near)
    for constraint in decision_of(compiled, task.margin).constraints:
        if constraint.network is not None and constraint.threshold is not None:
            is_excused = _rounding_explains(constraint, old[near], new[near], cost[near], gap[near])
            is_proved[near] |= is_excused & (is_very_near[near] | constraint.network.is_single)
    return is_proved


def cost_cutoff_below(cost: Any) -> Any:
    """The highest cost that is worth finding beside an incumbent of this `cost`; inf without one.

    A point must save half the optimality gap, so that finding none proves the incumbent cheapest.
    """
    return cost - optimality_gap(np.where(np.isinf(cost), 0.0, cost)) / 2


def _has_float32_network(compiled: Compiled) -> bool:
    return any(isinstance(part, Network) and part.is_single for part in compiled.reading_parts)


def _rounding_explains(
    constraint: Constraint, old: Floats, new: Floats, cost: Floats, gap: Floats
) -> Bools:
    """Whether the gap is no more than the cost of clearing one model's rounding error.

    That takes the same share of an action's cost as the error is of its activity. A model that the
    action leaves far beyond its threshold explains nothing.
    """
    network, threshold = constraint.network, constraint.threshold
    assert network is not None and threshold is not None
    score_before = constraint.sign * network.raw(old)
    score = constraint.sign * network.raw(new)
    activity = np.abs(score - score_before)
    error = 4 * (threshold.accept_from - threshold.reject_below)
    is_near_threshold = threshold.reject_below <= score
    is_near_threshold &= score <= threshold.accept_from + error + activity
    return is_near_threshold & (gap * activity <= cost * error)
