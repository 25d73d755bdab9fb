"""OR-Tools' CP-SAT. It takes whole numbers only, so everything is rounded outward to them."""

import math
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.mip.program import ColumnType, Program
from recopt.backends.mip.solvers.base import SolverResult, Watch, infeasible, load
from recopt.deadline import Deadline
from recopt.errors import RecoptError
from recopt.numerics import Floats

_REAL_STEPS = 2**26  # into which the range of a real column is divided
_SUM_BITS = 40  # the least precision of a scaled sum
_MOST_SUM_BITS = 58  # CP-SAT refuses a sum that may overflow 64 bits
_WIDEST_SIDE = 2**61
_ROOT_ITERATIONS = 100_000  # enough to solve the first relaxation before any branching


class _WholeSum(NamedTuple):
    """A linear expression in whole numbers.

    With k the columns' numbers of steps, ``scale * expression`` is at most `under` below and at
    most `over` above ``offset + sum(coefficients * k)``.
    """

    columns: list[int]
    coefficients: list[int]
    scale: float = 1.0
    offset: float = 0.0
    under: float = 0.0
    over: float = 0.0

    def sides(self, low: float, high: float) -> tuple[int, int]:
        """Whole bounds on the sum that hold wherever the expression is within [low, high]."""
        low = low * self.scale - self.offset - self.over
        high = high * self.scale - self.offset + self.under
        return math.ceil(_clip(low)), math.floor(_clip(high))


def _clip(side: float) -> float:
    return min(max(side, -_WIDEST_SIDE), _WIDEST_SIDE)


def solve(program: Program, seconds: float, watch: Watch) -> SolverResult:
    cp_model = load("ortools.sat.python.cp_model")
    deadline = Deadline(seconds)
    model = cp_model.CpModel()
    grid = _ColumnGrid(program)
    columns = [model.new_int_var(0, int(steps), "") for steps in grid.steps]

    def expression(whole: _WholeSum) -> object:
        chosen = [columns[column] for column in whole.columns]
        return cp_model.LinearExpr.weighted_sum(chosen, whole.coefficients)

    for constraint in deadline.during(program.constraints):
        whole = grid.whole_sum(constraint.terms)
        low, high = whole.sides(constraint.low, constraint.high)
        if low > high:
            return infeasible()
        model.add_linear_constraint(expression(whole), low, high)
    objective = grid.whole_sum(program.objective.terms)
    if objective.columns:
        model.minimize(expression(objective))

    solver = cp_model.CpSolver()
    _configure(solver.parameters, program, deadline.left())
    with watch(solver.stop_search):
        status = solver.solve(model)
    if status == cp_model.MODEL_INVALID:
        raise RecoptError(f"CP-SAT refused the program: {model.validate()}. Try solver='scip'.")
    nodes, iterations = solver.num_branches, solver.response_proto.num_lp_iterations
    if status == cp_model.INFEASIBLE:
        return infeasible(nodes, iterations)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return SolverResult(None, -np.inf, is_finished=False, nodes=nodes, iterations=iterations)

    steps_taken = np.array([solver.value(column) for column in columns], dtype=np.float64)
    whole_bound = solver.best_objective_bound if objective.columns else 0
    bound = (whole_bound + objective.offset - objective.under) / objective.scale
    return SolverResult(
        solution=grid.origin + grid.step * steps_taken,
        bound=bound + program.objective.constant,
        is_finished=status == cp_model.OPTIMAL,
        nodes=nodes,
        iterations=iterations,
    )


def _configure(parameters: Any, program: Program, seconds: float) -> None:
    parameters.num_workers = 1
    parameters.max_time_in_seconds = seconds
    parameters.absolute_gap_limit = parameters.relative_gap_limit = 0.0
    parameters.catch_sigint_signal = False  # its handler replaces Python's, and aborts in threads
    parameters.linearization_level = 2
    parameters.cp_model_presolve = False  # with large coefficients it has cut off the optimum
    if program.has_trees:  # their relaxation is tight, so branching is the quickest way on
        parameters.cut_level = 0
        parameters.cp_model_probing_level = 0
        parameters.symmetry_level = 0
        parameters.use_sat_inprocessing = False
        parameters.root_lp_iterations = _ROOT_ITERATIONS


class _ColumnGrid:
    """Each column as ``origin + step * k + remainder``, with a whole k from 0 to `steps`.

    The remainder is 0 for a whole column, and less than one step for a real one.
    """

    def __init__(self, program: Program) -> None:
        self.origin = np.array(program.lower)
        width = np.array(program.upper) - self.origin
        self.is_real = np.array([kind is ColumnType.REAL for kind in program.column_types])
        self.step: Floats = np.where(self.is_real, width / _REAL_STEPS, 1.0)
        self.steps = np.where(self.is_real, _REAL_STEPS, width)
        self._equals_k = (~self.is_real & (self.origin == 0)).tolist()

    def whole_sum(self, terms: dict[int, float]) -> _WholeSum:
        """Scale an expression up by a power of 2, round it, and add up what that may lose."""
        columns = list(terms)
        is_whole_already = all(
            self._equals_k[column] and coefficient % 1 == 0 and abs(coefficient) < 2**30
            for column, coefficient in terms.items()
        )
        if is_whole_already:
            return _WholeSum(columns, [int(coefficient) for coefficient in terms.values()])

        coefficients = np.array(list(terms.values()))
        per_step = coefficients * self.step[columns]
        steps = self.steps[columns]
        # A column with many steps multiplies its coefficient's rounding, so it gets more bits.
        bits = min(_SUM_BITS + np.log2(steps.max() + 1) * 0.7, _MOST_SUM_BITS)
        largest_sum = np.abs(per_step) @ np.maximum(steps, 1) or 1.0
        scale = 2.0 ** np.floor(bits - np.log2(largest_sum))
        scaled = per_step * scale
        rounded = np.rint(scaled)

        lost_by_rounding = (scaled - rounded) * steps
        lost_remainders = scaled * self.is_real[columns]
        lost = np.concatenate([lost_by_rounding, lost_remainders])
        float_noise = 2.0 ** (bits - 48)
        return _WholeSum(
            columns,
            coefficients=rounded.astype(np.int64).tolist(),
            scale=scale,
            offset=float(coefficients @ self.origin[columns]) * scale,
            under=float_noise - lost[lost < 0].sum(),
            over=float_noise + lost[lost > 0].sum(),
        )
