"""The few lines that the literal programs share: a PuLP model solved by HiGHS with no gap."""

from collections.abc import Sequence
from typing import Any

import pulp


def moved_point(
    program: Any,
    x: Sequence[float],
    low: Sequence[float],
    high: Sequence[float],
    weights: Sequence[float],
) -> list[Any]:
    """Whole variables z in [low, high], with the objective sum_j w_j |z_j - x_j|."""
    z = [
        program.add_variable(f"z{j}", float(low[j]), float(high[j]), "Integer")
        for j in range(len(x))
    ]
    distance = [program.add_variable(f"d{j}", 0) for j in range(len(x))]
    for j in range(len(x)):
        program += distance[j] >= z[j] - float(x[j])
        program += distance[j] >= float(x[j]) - z[j]
    program += pulp.lpDot([float(w) for w in weights], distance)
    return z


def optimum(program: Any) -> float:
    """The optimal value, or inf if the program is infeasible."""
    program.solve(pulp.HiGHS(msg=False, gapRel=0, gapAbs=0, mip_feasibility_tolerance=1e-9))
    status = program.solverModel.getModelStatus().name
    if status not in ("kOptimal", "kInfeasible"):
        raise RuntimeError(f"HiGHS ended with {status}.")
    return float(program.objective.value()) if status == "kOptimal" else float("inf")
