"""The cheapest action for a linear model that accepts when b + a'z > 0.

Over whole features in a box, with a weighted L1 cost:

    min   sum_j w_j |z_j - x_j|    s.t.   b + a'z >= epsilon,   low <= z <= high

Over unbounded real features, with the cost sqrt((z - x)' inverse(S) (z - x)), the optimum is the
distance to the hyperplane, -(b + a'x) / sqrt(a' S a). A diagonal S gives the scaled L2 cost.
"""

from typing import Any

import numpy as np
import pulp

from formulations.milp import moved_point, optimum


def cheapest_cost(
    model: Any, x: Any, low: Any, high: Any, weights: Any, epsilon: float = 1e-7
) -> float:
    program = pulp.LpProblem("linear", pulp.LpMinimize)
    z = moved_point(program, x, low, high, weights)
    program += pulp.lpDot(model.coef_[0].tolist(), z) + float(model.intercept_[0]) >= epsilon
    return optimum(program)


def hyperplane_distance(model: Any, x: Any, covariance: Any) -> float:
    a = model.coef_[0]
    return float(-(model.intercept_[0] + a @ x) / np.sqrt(a @ covariance @ a))
