"""OR-Tools' CP-SAT. It takes whole numbers only, so everything is rounded outward to them."""

import math
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.deadline import Deadline
from recopt.backends.mip.program import Program, Sort
from recopt.backends.mip.solvers.base import Outcome, Watch, infeasible, load
from recopt.errors import RecoptError
from recopt.numerics import Floats

_REAL_STEPS = 2**26
_SUM_BITS = 40
_WIDEST = 2**61


class _Whole(NamedTuple):
    """``scale * expression`` lies within `under` and `over` of ``offset + sum(c * variable)``."""

    variables: list[int]
    coefficients: list[int]
    scale: float
    offset: float
    under: float
    over: float


def solve(program: Program, seconds: float, watch: Watch) -> Outcome:
    cp_model = load("ortools.sat.python.cp_model")
    deadline = Deadline(seconds)
    model, grid = cp_model.CpModel(), _Grid(program)
    variables = [model.new_int_var(0, int(top), "") for top in grid.top]

    def expression(whole: _Whole) -> object:
        chosen = [variables[v] for v in whole.variables]
        return cp_model.LinearExpr.weighted_sum(chosen, whole.coefficients)

    for terms, low, high in deadline.during(program.constraints):
        whole = grid.whole(terms)
        low, high = (
            low * whole.scale - whole.offset - whole.over,
            high * whole.scale - whole.offset + whole.under,
        )
        low, high = min(max(low, -_WIDEST), _WIDEST), min(max(high, -_WIDEST), _WIDEST)
        if math.ceil(low) > math.floor(high):
            return infeasible()
        model.add_linear_constraint(expression(whole), math.ceil(low), math.floor(high))
    goal = grid.whole(program.objective.terms)
    if goal.variables:
        model.minimize(expression(goal))
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers, parameters.max_time_in_seconds = 1, deadline.left()
    parameters.absolute_gap_limit = parameters.relative_gap_limit = 0.0
    parameters.catch_sigint_signal = False  # its handler replaces Python's, and aborts in threads
    parameters.linearization_level = 2
    parameters.cp_model_presolve = False  # with large coefficients it has cut off the optimum
    with watch(solver.stop_search):
        status = solver.solve(model)
    if status == cp_model.MODEL_INVALID:
        raise RecoptError(f"CP-SAT refused the program: {model.validate()}. Try solver='scip'.")
    effort = solver.num_branches, solver.response_proto.num_lp_iterations
    if status == cp_model.INFEASIBLE:
        return infeasible(*effort)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return Outcome(None, -np.inf, False, *effort)
    steps = np.array([solver.value(variable) for variable in variables], dtype=np.float64)
    bound = (
        (solver.best_objective_bound if goal.variables else 0) + goal.offset - goal.under
    ) / goal.scale
    values = grid.origin + grid.step * steps
    return Outcome(values, bound + program.objective.constant, status == cp_model.OPTIMAL, *effort)


class _Grid:
    """Each variable as ``origin + step * k + rest``, with a whole k from 0 to `top`.

    The rest is 0 for a whole variable, and less than one step for a real one.
    """

    def __init__(self, program: Program) -> None:
        self.origin, upper = np.array(program.lower), np.array(program.upper)
        self.is_real = np.array([sort is Sort.REAL for sort in program.sorts])
        self.step: Floats = np.where(self.is_real, (upper - self.origin) / _REAL_STEPS, 1.0)
        self.top = np.where(self.is_real, _REAL_STEPS, upper - self.origin)
        self._is_plain = (~self.is_real & (self.origin == 0)).tolist()

    def whole(self, terms: dict[int, float]) -> _Whole:
        variables = list(terms)
        if all(self._is_plain[v] and c % 1 == 0 and abs(c) < 2**30 for v, c in terms.items()):
            return _Whole(variables, [int(c) for c in terms.values()], 1.0, 0.0, 0.0, 0.0)
        given = np.array(list(terms.values()))
        exact, top = given * self.step[variables], self.top[variables]
        bits = min(_SUM_BITS + np.log2(top.max() + 1) * 0.7, 58)
        scale = 2.0 ** np.floor(bits - np.log2(np.abs(exact) @ np.maximum(top, 1) or 1.0))
        rounded = np.rint(exact * scale)
        lost = np.concatenate(
            [(exact * scale - rounded) * top, exact * scale * self.is_real[variables]]
        )
        noise = 2.0 ** (bits - 48)
        under, over = noise - lost[lost < 0].sum(), noise + lost[lost > 0].sum()
        offset = float(given @ self.origin[variables]) * scale
        return _Whole(variables, rounded.astype(np.int64).tolist(), scale, offset, under, over)
