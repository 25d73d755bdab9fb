"""The cheapest action for a ReLU network, with one binary a unit.

For each hidden unit with input p = W'h + b, output h, a binary s and a constant M >= |p|:

    h >= p,   h >= 0,   h <= p + M (1 - s),   h <= M s

and the last layer's output must be at least epsilon. The objective and the box are those of the
linear program. M is the crude bound |W|' M_before + |b|; recopt tightens it and fixes stable units.
"""

from typing import Any

import numpy as np
import pulp

from formulations.milp import moved_point, optimum


def cheapest_cost(
    model: Any, x: Any, low: Any, high: Any, weights: Any, epsilon: float = 1e-7
) -> float:
    program = pulp.LpProblem("relu", pulp.LpMinimize)
    values, big = moved_point(program, x, low, high, weights), np.maximum(np.abs(low), np.abs(high))
    for layer, (matrix, bias) in enumerate(zip(model.coefs_[:-1], model.intercepts_, strict=False)):
        big, outputs = big @ np.abs(matrix) + np.abs(bias), []
        for unit, column in enumerate(matrix.T.tolist()):
            p, m = pulp.lpDot(column, values) + float(bias[unit]), float(big[unit])
            h = program.add_variable(f"h{layer}_{unit}", 0)
            s = program.add_variable(f"s{layer}_{unit}", 0, 1, "Integer")
            program += h >= p
            program += h <= p + m * (1 - s)
            program += h <= m * s
            outputs.append(h)
        values = outputs
    score = pulp.lpDot(model.coefs_[-1][:, 0].tolist(), values) + float(model.intercepts_[-1][0])
    program += score >= epsilon
    return optimum(program)
