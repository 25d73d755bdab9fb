"""SCIP, through OR-Tools' MathOpt. The one solver here for cones with whole variables."""

from datetime import timedelta
from typing import Any

import numpy as np

from recopt.backends.mip.deadline import Deadline
from recopt.backends.mip.program import Program, Sort
from recopt.backends.mip.solvers.base import FEASIBILITY_TOLERANCE, Outcome, Watch, infeasible, load

_CONE_GAP = 1e-7


def solve(program: Program, seconds: float, watch: Watch) -> Outcome:
    mathopt = load("ortools.math_opt.python.mathopt")
    deadline = Deadline(seconds)
    terms, factor = program.scaled_objective()
    model = mathopt.Model.from_model_proto(_proto(program, terms, deadline))
    seconds = deadline.left()
    parameters = mathopt.SolveParameters(
        time_limit=timedelta(seconds=seconds), relative_gap_tolerance=0, absolute_gap_tolerance=0
    )
    parameters.gscip.real_params["numerics/feastol"] = FEASIBILITY_TOLERANCE
    parameters.gscip.real_params["numerics/epsilon"] = FEASIBILITY_TOLERANCE / 100
    parameters.gscip.real_params["numerics/sumepsilon"] = FEASIBILITY_TOLERANCE
    parameters.gscip.bool_params["misc/catchctrlc"] = False
    parameters.gscip.int_params["presolving/maxrounds"] = 0  # it has cut off the optimum
    parameters.gscip.int_params["presolving/maxrestarts"] = 0
    if program.cones:  # cuts only approach a cone; the bound reported is SCIP's proved one anyway
        dearest = program.range_of(program.objective)[1]
        parameters.absolute_gap_tolerance = _CONE_GAP * min(1.0, 10 * dearest) * factor
    else:  # on programs this small, rounds of cuts cost more than the nodes that they save
        parameters.gscip.int_params["separating/maxroundsroot"] = 2
        parameters.gscip.int_params["separating/maxrounds"] = 0
    try:
        result = mathopt.solve(model, mathopt.SolverType.GSCIP, params=parameters)
    except (AttributeError, RuntimeError):  # MathOpt reports numerical trouble as either
        return Outcome(None, -np.inf, True)
    reason, reasons = result.termination.reason, mathopt.TerminationReason
    effort = result.solve_stats.node_count, result.solve_stats.simplex_iterations
    if reason in (reasons.INFEASIBLE, reasons.INFEASIBLE_OR_UNBOUNDED):
        return infeasible(*effort)
    values = None
    if result.has_primal_feasible_solution():
        values = np.array(result.variable_values(list(model.variables())))
    is_sound = reason in (reasons.OPTIMAL, reasons.FEASIBLE, reasons.NO_SOLUTION_FOUND)
    bound = result.termination.objective_bounds.dual_bound if is_sound else -np.inf
    is_finished = reason not in (reasons.FEASIBLE, reasons.NO_SOLUTION_FOUND)
    return Outcome(values, program.unscaled_bound(bound, factor), is_finished, *effort)


def _proto(program: Program, objective: dict[int, float], deadline: Deadline) -> Any:
    proto = load("ortools.math_opt.model_pb2").ModelProto()
    proto.variables.ids.extend(range(len(program.sorts)))
    proto.variables.lower_bounds.extend(program.lower)
    proto.variables.upper_bounds.extend(program.upper)
    proto.variables.integers.extend(sort is Sort.WHOLE for sort in program.sorts)
    proto.objective.linear_coefficients.ids.extend(sorted(objective))
    proto.objective.linear_coefficients.values.extend(objective[v] for v in sorted(objective))
    rows, matrix = (
        list(deadline.during(program.scaled_constraints())),
        proto.linear_constraint_matrix,
    )
    proto.linear_constraints.ids.extend(range(len(rows)))
    proto.linear_constraints.lower_bounds.extend(row.low for row in rows)
    proto.linear_constraints.upper_bounds.extend(row.high for row in rows)
    for r, row in enumerate(deadline.during(rows)):
        columns = sorted(row.terms)
        matrix.row_ids.extend([r] * len(columns))
        matrix.column_ids.extend(columns)
        matrix.coefficients.extend(row.terms[v] for v in columns)
    for c, (length, entries) in enumerate(program.cones):
        cone = proto.quadratic_constraints[c]
        cone.lower_bound, cone.upper_bound = -np.inf, 0.0
        cone.quadratic_terms.row_ids.extend([length, *entries])
        cone.quadratic_terms.column_ids.extend([length, *entries])
        cone.quadratic_terms.coefficients.extend([-1.0] + [1.0] * len(entries))
    return proto
