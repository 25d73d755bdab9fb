"""PuLP 3 and 4: HiGHS, or a solver of the user's own."""

import copy
import time
import warnings
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from recopt.backends.mip.program import ColumnType, Program
from recopt.backends.mip.solvers import highs
from recopt.backends.mip.solvers.base import SolverResult, Watch, infeasible, load
from recopt.deadline import Deadline
from recopt.errors import SpecError
from recopt.spec.arguments import suggestion
from recopt.tolerances import UNKNOWN_SOLVER_ERROR

_OPTIMAL, _FEASIBLE, _INFEASIBLE = 1, 2, -1  # PuLP 3's status codes


class _PulpEnding(NamedTuple):
    """How a run ended. The bound is on the scaled objective."""

    status: Literal["done", "infeasible", "time limit"]
    has_solution: bool
    bound: float


def solve(program: Program, seconds: float, watch: Watch, solver: Any = None) -> SolverResult:
    pulp = load("pulp")
    deadline = Deadline(seconds)
    objective, factor = program.scaled_objective()
    problem, columns = _pulp_problem(pulp, program, objective, deadline)

    started = time.perf_counter()
    seconds = deadline.left()
    returned = problem.solve(_configured(pulp, solver, program, seconds))
    is_highs = hasattr(getattr(problem, "solverModel", None), "getModelStatus")
    if is_highs:
        ending = _highs_ending(problem.solverModel, ColumnType.WHOLE in program.column_types)
        nodes, iterations = highs.effort(problem.solverModel.getInfo())
    else:
        ending = _other_ending(problem, returned, in_time=time.perf_counter() - started < seconds)
        nodes, iterations = 0, 0

    if ending.status == "infeasible":
        return infeasible(nodes, iterations)
    solution = None
    if ending.has_solution:
        values = np.array([column.varValue or 0.0 for column in columns])
        solution = np.clip(values, program.lower, program.upper)
    bound = program.unscaled_bound(ending.bound, factor)
    return SolverResult(solution, bound, ending.status == "done", nodes, iterations)


def named_solver(name: str) -> Any:
    """The installed PuLP solver of this name, in any case of letters."""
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


def _pulp_problem(
    pulp: Any, program: Program, objective: dict[int, float], deadline: Deadline
) -> tuple[Any, list[Any]]:
    """The program as PuLP's problem, and its columns as PuLP's variables."""
    problem = pulp.LpProblem("recourse", pulp.LpMinimize)
    columns = []
    for k, kind in enumerate(deadline.during(program.column_types)):
        category = "Integer" if kind is ColumnType.WHOLE else "Continuous"
        low, high = program.lower[k], program.upper[k]
        columns.append(problem.add_variable(f"v{k:07}", low, high, category))

    @cache  # PuLP multiplies slowly, and most terms recur
    def term(k: int, coefficient: float) -> Any:
        return coefficient * columns[k]

    def expression(terms: dict[int, float]) -> Any:
        return pulp.lpSum([term(k, coefficient) for k, coefficient in terms.items()])

    problem += expression(objective or {0: 0.0})
    for terms, low, high in deadline.during(program.scaled_constraints()):
        if low == high:
            problem += expression(terms) == low
        if -np.inf < low < high:
            problem += expression(terms) >= low
        if low < high < np.inf:
            problem += expression(terms) <= high
    return problem, columns


def _configured(pulp: Any, solver: Any, program: Program, seconds: float) -> Any:
    """A copy of the solver with this call's time limit and no gap, whatever it was given."""
    if solver is None or isinstance(solver, pulp.HiGHS):
        return pulp.HiGHS(msg=False, **highs.options(program, seconds))
    solver = copy.copy(solver)
    solver.timeLimit = seconds
    solver.mip = True
    solver.optionsDict = {**getattr(solver, "optionsDict", {}), "gapRel": 0, "gapAbs": 0}
    return solver


def _highs_ending(model: Any, has_integers: bool) -> _PulpEnding:
    """PuLP 3 calls a time limit "Optimal", so ask HiGHS itself."""
    status, info = model.getModelStatus().name, model.getInfo()
    if status in ("kInfeasible", "kUnboundedOrInfeasible"):
        return _PulpEnding("infeasible", False, np.inf)
    bound = -np.inf
    if has_integers and status in ("kOptimal", "kTimeLimit"):
        bound = info.mip_dual_bound
    elif status == "kOptimal":
        bound = info.objective_function_value
    has_solution = info.primal_solution_status == highs.HAS_SOLUTION
    return _PulpEnding("time limit" if status == "kTimeLimit" else "done", has_solution, bound)


def _other_ending(problem: Any, returned: Any, in_time: bool) -> _PulpEnding:
    """Other solvers give no bound, so only a run that ended before its limit proves anything."""
    if hasattr(returned, "has_solution"):  # PuLP 4
        is_optimal = returned.status.name.lower() == "optimal"
        is_infeasible = returned.status.name.lower() == "infeasible"
        has_solution = returned.has_solution
    else:
        is_optimal = problem.sol_status == _OPTIMAL
        is_infeasible = _INFEASIBLE in (returned, problem.sol_status)
        has_solution = problem.sol_status in (_OPTIMAL, _FEASIBLE)
    if in_time and is_infeasible:
        return _PulpEnding("infeasible", False, np.inf)
    if in_time and is_optimal:
        bound = (problem.objective.value() or 0.0) - UNKNOWN_SOLVER_ERROR
        return _PulpEnding("done", has_solution, bound)
    return _PulpEnding("time limit", has_solution, -np.inf)
