"""PuLP 3 and 4: HiGHS, or a solver of the user's own."""

import copy
import time
import warnings
from typing import Any

import numpy as np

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

_HAS_SOLUTION = 2


def solve(program: Program, seconds: float, watch: Watch, solver: Any = None) -> Outcome:
    pulp = load("pulp")
    deadline = Deadline(seconds)
    problem = pulp.LpProblem("recourse", pulp.LpMinimize)
    kinds = ["Integer" if sort is Sort.WHOLE else "Continuous" for sort in program.sorts]
    ranges = deadline.during(zip(program.lower, program.upper, kinds, strict=True))
    variables = [problem.add_variable(f"v{v:07}", *each) for v, each in enumerate(ranges)]

    def expression(terms: dict[int, float]) -> Any:
        return pulp.lpSum([c * variables[v] for v, c in terms.items()])

    terms, factor = program.scaled_objective()
    problem += expression(terms or {0: 0.0})
    for row, low, high in deadline.during(program.scaled_constraints()):
        if low == high:
            problem += expression(row) == low
        if -np.inf < low < high:
            problem += expression(row) >= low
        if low < high < np.inf:
            problem += expression(row) <= high
    started, seconds = time.perf_counter(), deadline.left()
    result = problem.solve(_configured(pulp, solver, seconds))
    if hasattr(getattr(problem, "solverModel", None), "getModelStatus"):
        status, found, bound = _highs_result(problem.solverModel, Sort.WHOLE in program.sorts)
        effort = highs_effort(problem.solverModel.getInfo())
    else:
        effort = 0, 0
        status, found, bound = _other_result(
            problem, result, time.perf_counter() - started < seconds
        )
    if status == "infeasible":
        return infeasible(*effort)
    values = np.array([variable.varValue or 0.0 for variable in variables]) if found else None
    values = None if values is None else np.clip(values, program.lower, program.upper)
    return Outcome(values, program.unscaled_bound(bound, factor), status != "time limit", *effort)


def named_solver(name: str) -> Any:
    pulp = load("pulp")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        known = {each.casefold(): each for each in pulp.listSolvers()}
        if name.casefold() in known:
            solver = pulp.getSolver(known[name.casefold()], msg=False)
            if solver.available():
                return solver
        installed = pulp.listSolvers(onlyAvailable=True)
    raise SpecError(f"PuLP has no installed solver {name!r}. {suggestion(name, installed)}")


def _configured(pulp: Any, solver: Any, seconds: float) -> Any:
    """A copy of the solver with this call's time limit and no gap, whatever it was given."""
    if solver is None or isinstance(solver, pulp.HiGHS):
        return pulp.HiGHS(
            msg=False,
            gapRel=0,
            gapAbs=0,
            presolve="off",  # at these tolerances it has cut off the optimum
            timeLimit=seconds,
            mip_feasibility_tolerance=FEASIBILITY_TOLERANCE,
            primal_feasibility_tolerance=FEASIBILITY_TOLERANCE,
        )
    solver = copy.copy(solver)
    solver.timeLimit, solver.mip = seconds, True
    solver.optionsDict = {**getattr(solver, "optionsDict", {}), "gapRel": 0, "gapAbs": 0}
    return solver


def _highs_result(highs: Any, has_integers: bool) -> tuple[str, bool, float]:
    """PuLP 3 calls a time limit "Optimal", so ask HiGHS itself."""
    status, info = highs.getModelStatus().name, highs.getInfo()
    if status in ("kInfeasible", "kUnboundedOrInfeasible"):
        return "infeasible", False, np.inf
    bound = -np.inf
    if status == "kOptimal" or (status == "kTimeLimit" and has_integers):
        bound = info.mip_dual_bound if has_integers else info.objective_function_value
    found = info.primal_solution_status == _HAS_SOLUTION
    return "time limit" if status == "kTimeLimit" else "done", found, bound


def _other_result(problem: Any, result: Any, in_time: bool) -> tuple[str, bool, float]:
    """Other solvers give no bound, so only a run that ended before its limit proves anything."""
    if hasattr(result, "has_solution"):
        status, found = result.status.name.lower(), result.has_solution
    else:
        status = {1: "optimal", -1: "infeasible"}.get(problem.sol_status, "other")
        status, found = "infeasible" if result == -1 else status, problem.sol_status in (1, 2)
    if not in_time or status not in ("optimal", "infeasible"):
        return "time limit", found, -np.inf
    if status == "infeasible":
        return status, False, np.inf
    return "done", found, (problem.objective.value() or 0.0) - 1e-4
