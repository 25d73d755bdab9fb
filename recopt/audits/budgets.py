"""An audit's budget in words, those of its curve, and the weight of the rows within each."""

from typing import Any

import numpy as np

from recopt.errors import SpecError
from recopt.numerics import Floats, cost_tolerance

_CURVE_POINTS = 201


def within_budget(budget: float | None) -> str:
    """The words that limit a claim to a budget, after a space; empty without one."""
    return "" if budget is None else f" within a budget of {budget:g}"


def usual_budgets(budget: float | None, costs: Floats) -> Floats:
    """Evenly spaced budgets from 0 to the audit's, or without one to the highest cost found."""
    if budget is None or np.isinf(budget):
        highest_cost = float(costs[np.isfinite(costs)].max(initial=0.0))
        budget = highest_cost or 1.0
    return np.unique(np.linspace(0, budget, _CURVE_POINTS))


def weight_within(costs: Floats, weights: Floats, budgets: Floats) -> Floats:
    """For each budget, the total weight of the rows whose cost is finite and within it."""
    finite_count = np.isfinite(costs).sum()
    cheapest_first = np.argsort(costs, kind="stable")[:finite_count]  # inf and NaN sort last
    cumulative_weight = np.append(0.0, np.cumsum(weights[cheapest_first]))
    limits = budgets + cost_tolerance(budgets)
    return cumulative_weight[np.searchsorted(costs[cheapest_first], limits, "right")]


def checked_budgets(budgets: Any) -> Floats:
    try:
        values = np.asarray(budgets, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not (values >= 0).all():
        raise SpecError(f"budgets must be numbers of 0 or more, not {budgets!r}.")
    return values
