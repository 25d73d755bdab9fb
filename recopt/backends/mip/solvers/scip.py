"""SCIP, through OR-Tools' MathOpt. The one solver here for cones with whole columns."""

from datetime import timedelta
from typing import Any

import numpy as np

from recopt.backends.mip.program import ColumnType, Program
from recopt.backends.mip.solvers.base import SolverResult, Watch, infeasible, load
from recopt.deadline import Deadline
from recopt.tolerances import SCIP_CONE_GAP, SOLVER_FEASIBILITY

_FIRST_PRIORITY = 100_000  # above that of every other branching rule


def solve(program: Program, seconds: float, watch: Watch) -> SolverResult:
    mathopt = load("ortools.math_opt.python.mathopt")
    deadline = Deadline(seconds)
    objective, factor = program.scaled_objective()
    model = mathopt.Model.from_model_proto(_model_proto(program, objective, deadline))
    parameters = _parameters(mathopt, program, factor, deadline.left())
    try:
        result = mathopt.solve(model, mathopt.SolverType.GSCIP, params=parameters)
    except (AttributeError, RuntimeError):  # MathOpt reports numerical trouble as either
        return SolverResult(None, -np.inf, is_finished=True)

    reason, reasons = result.termination.reason, mathopt.TerminationReason
    nodes, iterations = result.solve_stats.node_count, result.solve_stats.simplex_iterations
    if reason in (reasons.INFEASIBLE, reasons.INFEASIBLE_OR_UNBOUNDED):
        return infeasible(nodes, iterations)
    solution = None
    if result.has_primal_feasible_solution():
        solution = np.array(result.variable_values(list(model.variables())))
    reached_limit = reason in (reasons.FEASIBLE, reasons.NO_SOLUTION_FOUND)
    bound = -np.inf
    if reason == reasons.OPTIMAL or reached_limit:
        bound = program.unscaled_bound(result.termination.objective_bounds.dual_bound, factor)
    return SolverResult(solution, bound, not reached_limit, nodes, iterations)


def _parameters(mathopt: Any, program: Program, objective_factor: float, seconds: float) -> Any:
    parameters = mathopt.SolveParameters(
        time_limit=timedelta(seconds=seconds), relative_gap_tolerance=0, absolute_gap_tolerance=0
    )
    parameters.gscip.real_params["numerics/feastol"] = SOLVER_FEASIBILITY
    parameters.gscip.real_params["numerics/epsilon"] = SOLVER_FEASIBILITY / 100
    parameters.gscip.real_params["numerics/sumepsilon"] = SOLVER_FEASIBILITY
    parameters.gscip.bool_params["misc/catchctrlc"] = False
    parameters.gscip.int_params["presolving/maxrounds"] = 0  # it has cut off the optimum
    parameters.gscip.int_params["presolving/maxrestarts"] = 0
    if program.cones:  # cuts only approach a cone; the bound reported is SCIP's proved one anyway
        _, highest_cost = program.range_of(program.objective)
        gap = SCIP_CONE_GAP * min(1.0, 10 * highest_cost)
        parameters.absolute_gap_tolerance = gap * objective_factor
    else:  # on programs this small, rounds of cuts cost more than the nodes that they save
        parameters.gscip.int_params["separating/maxroundsroot"] = 2
        parameters.gscip.int_params["separating/maxrounds"] = 0
        if program.has_trees:  # their relaxation is tight, so plain branching is quickest
            parameters.gscip.int_params["separating/maxroundsroot"] = 0
            parameters.gscip.int_params["branching/pscost/priority"] = _FIRST_PRIORITY
            parameters.gscip.heuristics = parameters.gscip.OFF
    return parameters


def _model_proto(program: Program, objective: dict[int, float], deadline: Deadline) -> Any:
    """The program as MathOpt's protocol buffer, which wants every list of indices sorted."""
    proto = load("ortools.math_opt.model_pb2").ModelProto()
    proto.variables.ids.extend(range(len(program.column_types)))
    proto.variables.lower_bounds.extend(program.lower)
    proto.variables.upper_bounds.extend(program.upper)
    proto.variables.integers.extend(kind is ColumnType.WHOLE for kind in program.column_types)
    columns = sorted(objective)
    proto.objective.linear_coefficients.ids.extend(columns)
    proto.objective.linear_coefficients.values.extend(objective[column] for column in columns)

    constraints = list(deadline.during(program.scaled_constraints()))
    proto.linear_constraints.ids.extend(range(len(constraints)))
    proto.linear_constraints.lower_bounds.extend(constraint.low for constraint in constraints)
    proto.linear_constraints.upper_bounds.extend(constraint.high for constraint in constraints)
    matrix = proto.linear_constraint_matrix
    for k, constraint in enumerate(deadline.during(constraints)):
        columns = sorted(constraint.terms)
        matrix.row_ids.extend([k] * len(columns))
        matrix.column_ids.extend(columns)
        matrix.coefficients.extend(constraint.terms[column] for column in columns)

    for k, (length, entries) in enumerate(program.cones):  # sum(entries ** 2) - length ** 2 <= 0
        cone = proto.quadratic_constraints[k]
        cone.lower_bound, cone.upper_bound = -np.inf, 0.0
        cone.quadratic_terms.row_ids.extend([length, *entries])
        cone.quadratic_terms.column_ids.extend([length, *entries])
        cone.quadratic_terms.coefficients.extend([-1.0] + [1.0] * len(entries))
    return proto
