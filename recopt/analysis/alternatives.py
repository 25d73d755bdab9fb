"""Several ways out for one row, each of which spares something that the earlier ones asked for."""

from typing import Any

import numpy as np

from recopt.analysis.arguments import one_row
from recopt.problem.problem import Problem
from recopt.problem.results import Answers, Solutions, Status
from recopt.solving.options import Options
from recopt.solving.solve import solve_with
from recopt.spec.arguments import checked_count
from recopt.spec.rules import MaxChanges

_SCOPE = "this is about actions that leave alone a feature of each earlier one"


def alternatives(
    problem: Problem,
    row: Any,
    k: int = 3,
    *,
    budget: float | None = None,
    margin: float = 0.0,
    backend: Any = "auto",
    time_limit: float = 10.0,
    random_state: int = 0,
) -> Solutions:
    """Up to `k` actions for one row, cheapest first.

    Each is the cheapest that leaves alone at least one acted-on feature of every earlier one. The
    list ends early with the first result that is not `OPTIMAL`, which is included: `INFEASIBLE`
    there proves that no further way exists. The other parameters are those of `solve`.
    """
    frame = one_row(problem, row, "alternatives")
    checked_count(k, "k", least=1)
    options = Options(budget, margin, time_limit, 1, random_state, progress=False)
    compiled, variant = problem.compiled.widened(frame), problem
    parts = [solve_with(problem, frame, backend, options).answers]
    while len(parts) < k and parts[-1].status[0] == Status.OPTIMAL:
        space = compiled.space
        actions = space.actions(parts[-1].old, parts[-1].new)[0]
        acted = [space.schema.features[i].name for i in np.flatnonzero(actions[space.leaders])]
        variant = variant.replace(
            rules=[*variant.rules, MaxChanges(actions.sum() - 1, among=acted)]
        )
        parts.append(solve_with(variant, frame, backend, options).answers)
    answers = Answers.joined(parts)
    answers.reason[1:] = ["; ".join(filter(None, [why, _SCOPE])) for why in answers.reason[1:]]
    return Solutions(problem, compiled, frame.iloc[[0] * len(parts)], answers, budget, margin)
