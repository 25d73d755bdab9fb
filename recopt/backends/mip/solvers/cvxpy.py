"""cvxpy: Clarabel for cones, HiGHS for whole variables, or a solver of the user's own."""

import threading
import warnings
from typing import Any

import numpy as np
import scipy.sparse

from recopt.backends.mip.deadline import Deadline
from recopt.backends.mip.program import Program, Sort
from recopt.backends.mip.solvers.base import (
    FEASIBILITY_TOLERANCE,
    Outcome,
    Watch,
    highs_effort,
    infeasible,
    load,
)
from recopt.errors import SpecError
from recopt.spec.arguments import suggestion

_LOCK = threading.Lock()  # cvxpy numbers its expressions with a counter that threads would race on
_HAS_SOLUTION = 2
_NEAR_ENOUGH = 2e-8  # what Clarabel's "inaccurate" is made to mean

# Only solvers whose gap and tolerances can be set tightly enough for a proof are offered.
SOLVERS = ("CLARABEL", "HIGHS", "SCS")


def solve(program: Program, seconds: float, watch: Watch, solver: str | None = None) -> Outcome:
    cvxpy = load("cvxpy")
    whole = [v for v, sort in enumerate(program.sorts) if sort is Sort.WHOLE]
    solver = solver or ("CLARABEL" if program.cones else "HIGHS")
    terms, factor = program.scaled_objective()
    shrink = 1.0 if solver == "HIGHS" else 1e-4  # interior-point methods want unit sizes
    with _LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # inaccuracy is read from the status
        deadline = Deadline(seconds)
        x = cvxpy.Variable(len(program.sorts))
        costs = np.zeros(len(program.sorts))
        costs[list(terms)] = list(terms.values())
        problem = cvxpy.Problem(
            cvxpy.Minimize(shrink * costs @ x), _constraints(cvxpy, program, x, whole)
        )
        try:
            problem.solve(solver=solver, **_options(solver, deadline.left()))
        except cvxpy.SolverError as error:
            if "MIP" in str(error) or "cannot solve" in str(error):
                raise SpecError(
                    f"cvxpy's {solver} cannot take this problem. Use CVXPY()."
                ) from error
            return Outcome(None, -np.inf, True)
    stats = problem.solver_stats
    is_counted = hasattr(stats.extra_stats, "mip_node_count")
    effort = highs_effort(stats.extra_stats) if is_counted else (0, stats.num_iters or 0)
    if problem.status == cvxpy.INFEASIBLE:
        return infeasible(*effort)
    found = x.value is not None
    if solver == "HIGHS":
        found = found and stats.extra_stats.primal_solution_status == _HAS_SOLUTION
    bound = -np.inf
    is_near = problem.status == cvxpy.OPTIMAL_INACCURATE and solver == "CLARABEL"
    if problem.status == cvxpy.OPTIMAL or is_near:
        doubt = 0.0 if solver == "HIGHS" else 4 * _NEAR_ENOUGH
        bound = program.unscaled_bound((problem.value - doubt) / shrink, factor)
    return Outcome(x.value if found else None, bound, problem.status != cvxpy.USER_LIMIT, *effort)


def checked_solver(name: str) -> str:
    usable = [each for each in SOLVERS if each in load("cvxpy").installed_solvers()]
    if str(name).upper() not in usable:
        raise SpecError(f"cvxpy has no usable solver {name!r}. {suggestion(name, usable)}")
    return name.upper()


def _constraints(cvxpy: Any, program: Program, x: Any, whole: list[int]) -> list[Any]:
    constraints = [x >= np.array(program.lower), x <= np.array(program.upper)]
    if whole:
        constraints.append(x[whole] == cvxpy.Variable(len(whole), integer=True))
    rows = list(program.scaled_constraints())
    entries = [(c, r, v) for r, row in enumerate(rows) for v, c in row.terms.items()]
    values, *places = zip(*entries, strict=True) if entries else ((), (), ())
    matrix = scipy.sparse.csr_array((values, tuple(places)), shape=(len(rows), x.size))
    low, high = np.array([row.low for row in rows]), np.array([row.high for row in rows])
    if (equal := low == high).any():
        constraints.append(matrix[equal] @ x == low[equal])
    if (floored := np.isfinite(low) & ~equal).any():
        constraints.append(matrix[floored] @ x >= low[floored])
    if (capped := np.isfinite(high) & ~equal).any():
        constraints.append(matrix[capped] @ x <= high[capped])
    return constraints + [cvxpy.SOC(x[t], x[entries]) for t, entries in program.cones if entries]


def _options(solver: str, seconds: float) -> dict[str, Any]:
    tight = FEASIBILITY_TOLERANCE
    options: dict[str, dict[str, Any]] = {
        "CLARABEL": {
            "time_limit": seconds,
            "tol_gap_abs": tight / 10,
            "tol_gap_rel": tight / 10,
            "tol_feas": tight / 10,
            "reduced_tol_gap_abs": _NEAR_ENOUGH,
            "reduced_tol_gap_rel": _NEAR_ENOUGH,
            "reduced_tol_feas": _NEAR_ENOUGH,
        },
        "HIGHS": {
            "time_limit": seconds,
            "mip_rel_gap": 0,
            "mip_abs_gap": 0,
            "presolve": "off",
            "mip_feasibility_tolerance": tight,
            "primal_feasibility_tolerance": tight,
        },
        "SCS": {"time_limit_secs": seconds, "eps_abs": tight / 10, "eps_rel": tight / 10},
    }
    return options[solver]
