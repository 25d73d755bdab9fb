"""The budgets of an audit's curve, and the weight of the rows within each."""

from typing import Any

import numpy as np

from recopt.errors import SpecError
from recopt.numerics import Floats, cost_tolerance

_CURVE_POINTS = 201


def usual_budgets(budget: float | None, costs: Floats) -> Floats:
    """From 0 to the audit's budget, or to the highest cost found."""
    if budget is None or np.isinf(budget):
        budget = float(costs[np.isfinite(costs)].max(initial=0.0)) or 1.0
    return np.unique(np.linspace(0, budget, _CURVE_POINTS))


def weight_within(costs: Floats, weights: Floats, budgets: Floats) -> Floats:
    """The weight of the rows whose cost is finite and within each budget."""
    order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
    reached = np.append(0.0, np.cumsum(weights[order]))
    return reached[np.searchsorted(costs[order], budgets + cost_tolerance(budgets), "right")]


def checked_budgets(budgets: Any) -> Floats:
    try:
        at = np.asarray(budgets, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        at = np.array([np.nan])
    if not (at >= 0).all():
        raise SpecError(f"budgets must be numbers of 0 or more, not {budgets!r}.")
    return at
