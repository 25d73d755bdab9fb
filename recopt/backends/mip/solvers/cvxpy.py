"""cvxpy: Clarabel for cones, HiGHS for whole columns, or a solver of the user's own."""

import threading
import warnings
from typing import Any

import numpy as np
import scipy.sparse

from recopt.backends.mip.program import ColumnType, LinearConstraint, Program
from recopt.backends.mip.solvers import highs
from recopt.backends.mip.solvers.base import SolverResult, Watch, infeasible, load
from recopt.deadline import Deadline
from recopt.errors import SpecError
from recopt.spec.arguments import suggestion
from recopt.tolerances import CLARABEL_REDUCED_ACCURACY, SOLVER_FEASIBILITY

_LOCK = threading.Lock()  # cvxpy numbers its expressions with a counter that threads would race on

# Only solvers whose gap and tolerances can be set tightly enough for a proof are offered.
SOLVERS = ("CLARABEL", "HIGHS", "SCS")


def solve(
    program: Program, seconds: float, watch: Watch, solver: str | None = None
) -> SolverResult:
    cvxpy = load("cvxpy")
    if solver is None:
        solver = "CLARABEL" if program.cones else "HIGHS"
    terms, factor = program.scaled_objective()
    shrink = 1.0 if solver == "HIGHS" else 1e-4  # interior-point methods want unit sizes
    with _LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # inaccuracy is read from the status
        deadline = Deadline(seconds)
        columns = cvxpy.Variable(len(program.column_types))
        costs = np.zeros(len(program.column_types))
        costs[list(terms)] = list(terms.values())
        objective = cvxpy.Minimize(shrink * costs @ columns)
        problem = cvxpy.Problem(objective, _constraints(cvxpy, program, columns))
        try:
            problem.solve(solver=solver, **_options(solver, program, deadline.left()))
        except cvxpy.SolverError as error:
            if "MIP" in str(error) or "cannot solve" in str(error):
                raise SpecError(
                    f"cvxpy's {solver} cannot take this problem. Use CVXPY()."
                ) from error
            return SolverResult(None, -np.inf, is_finished=True)

    stats = problem.solver_stats
    nodes, iterations = _effort(stats)
    if problem.status == cvxpy.INFEASIBLE:
        return infeasible(nodes, iterations)
    solution = columns.value
    if solution is not None and solver == "HIGHS":
        has_solution = stats.extra_stats.primal_solution_status == highs.HAS_SOLUTION
        solution = solution if has_solution else None
    bound = -np.inf
    is_nearly_optimal = problem.status == cvxpy.OPTIMAL_INACCURATE and solver == "CLARABEL"
    if problem.status == cvxpy.OPTIMAL or is_nearly_optimal:
        inaccuracy = 0.0 if solver == "HIGHS" else 4 * CLARABEL_REDUCED_ACCURACY
        bound = program.unscaled_bound((problem.value - inaccuracy) / shrink, factor)
    is_finished = problem.status != cvxpy.USER_LIMIT
    return SolverResult(solution, bound, is_finished, nodes, iterations)


def checked_solver(name: str) -> str:
    """The name in capitals, if that solver is offered and installed."""
    usable = [each for each in SOLVERS if each in load("cvxpy").installed_solvers()]
    if str(name).upper() not in usable:
        raise SpecError(f"cvxpy has no usable solver {name!r}. {suggestion(name, usable)}")
    return name.upper()


def _effort(stats: Any) -> tuple[int, int]:
    """The nodes and the iterations."""
    if hasattr(stats.extra_stats, "mip_node_count"):
        return highs.effort(stats.extra_stats)
    return 0, stats.num_iters or 0


def _constraints(cvxpy: Any, program: Program, columns: Any) -> list[Any]:
    constraints = [columns >= np.array(program.lower), columns <= np.array(program.upper)]
    whole = [k for k, kind in enumerate(program.column_types) if kind is ColumnType.WHOLE]
    if whole:
        constraints.append(columns[whole] == cvxpy.Variable(len(whole), integer=True))

    linear = list(program.scaled_constraints())
    matrix = _matrix(linear, columns.size)
    low = np.array([constraint.low for constraint in linear])
    high = np.array([constraint.high for constraint in linear])
    is_equation = low == high
    has_low = np.isfinite(low) & ~is_equation
    has_high = np.isfinite(high) & ~is_equation
    if is_equation.any():
        constraints.append(matrix[is_equation] @ columns == low[is_equation])
    if has_low.any():
        constraints.append(matrix[has_low] @ columns >= low[has_low])
    if has_high.any():
        constraints.append(matrix[has_high] @ columns <= high[has_high])

    for length, entries in program.cones:
        if entries:
            constraints.append(cvxpy.SOC(columns[length], columns[entries]))
    return constraints


def _matrix(constraints: list[LinearConstraint], column_count: int) -> Any:
    coefficients: list[float] = []
    constraint_indices: list[int] = []
    column_indices: list[int] = []
    for k, constraint in enumerate(constraints):
        coefficients.extend(constraint.terms.values())
        constraint_indices.extend([k] * len(constraint.terms))
        column_indices.extend(constraint.terms)
    shape = (len(constraints), column_count)
    return scipy.sparse.csr_array((coefficients, (constraint_indices, column_indices)), shape=shape)


def _options(solver: str, program: Program, seconds: float) -> dict[str, Any]:
    conic_tolerance = SOLVER_FEASIBILITY / 10
    options: dict[str, dict[str, Any]] = {
        "CLARABEL": {
            "time_limit": seconds,
            "tol_gap_abs": conic_tolerance,
            "tol_gap_rel": conic_tolerance,
            "tol_feas": conic_tolerance,
            "reduced_tol_gap_abs": CLARABEL_REDUCED_ACCURACY,
            "reduced_tol_gap_rel": CLARABEL_REDUCED_ACCURACY,
            "reduced_tol_feas": CLARABEL_REDUCED_ACCURACY,
        },
        "HIGHS": highs.options(program, seconds),
        "SCS": {"time_limit_secs": seconds, "eps_abs": conic_tolerance, "eps_rel": conic_tolerance},
    }
    return options[solver]
