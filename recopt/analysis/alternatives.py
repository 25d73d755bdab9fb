"""Several ways out for one row, each of which spares something that the earlier ones asked for."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.analysis.arguments import one_row
from recopt.problem.answers import Answers, Status
from recopt.problem.gate import Gate
from recopt.problem.problem import Problem
from recopt.problem.results import Solutions
from recopt.solving.options import Options
from recopt.solving.restate import in_memorable_values
from recopt.solving.solve import solve_with
from recopt.space.space import Space
from recopt.spec.arguments import checked_count
from recopt.spec.base import Rule
from recopt.spec.rules import ActionBox, MaxChanges

_ACTIONS = (Status.OPTIMAL, Status.FEASIBLE)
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
        variant = variant.replace(rules=[*variant.rules, *_sharing(compiled.space, parts[-1], 1)])
        parts.append(solve_with(variant, frame, backend, options).answers)
    answers = Answers.joined(parts)
    answers.reason[1:] = ["; ".join(filter(None, [why, _SCOPE])) for why in answers.reason[1:]]
    return Solutions(problem, compiled, frame.iloc[[0] * len(parts)], answers, budget, margin)


def ways_out(
    problem: Problem, frame: pd.DataFrame, k: int, options: Options
) -> tuple[Solutions, Status]:
    """Up to `k` actions to offer a person, in round values, and the status of the row.

    Each repeats no change of an earlier one. Once there is no such action it may repeat half of
    them, and then all but one, as in `alternatives`.
    """
    compiled = problem.compiled.widened(frame)
    parts = [solve_with(problem, frame, "auto", options).answers]
    tried: list[Rule] = []
    for share in (0, 0.5, 1):
        while len(parts) < k and parts[0].status[0] in _ACTIONS:
            limits = [rule for part in parts for rule in _sharing(compiled.space, part, share)]
            if limits == tried:
                break
            variant, tried = problem.replace(rules=[*problem.rules, *limits]), limits
            answers = solve_with(variant, frame, "auto", options).answers
            if answers.status[0] in _ACTIONS:
                parts.append(answers)
    answers = Answers.joined(parts)
    status, answers = answers.status[0], answers.take(np.isin(answers.status, _ACTIONS) & (k > 0))
    if len(answers.status):
        gate = Gate(compiled, frame, answers.old[:1], options.margin)
        answers = in_memorable_values(gate, answers, options.budget)
    rows = frame.iloc[[0] * len(answers.status)]
    return Solutions(problem, compiled, rows, answers, options.budget, options.margin), status


def _sharing(space: Space, answers: Answers, share: float) -> list[Rule]:
    """Rules to repeat at most that share of the one row's own actions, and never them all."""
    actions = space.actions(answers.old, answers.new)[0]
    acted = np.flatnonzero(actions[space.leaders]).tolist()
    features = [space.schema.features[i] for i in acted]
    most = min(int(share * actions.sum()), actions.sum() - 1)
    if most == 0 and space.coupled.isdisjoint(acted) and all(f.is_ordered for f in features):
        return [ActionBox(f.name, 0, 0) for f in features]  # the same, and open to faster methods
    return [MaxChanges(most, among=[f.name for f in features])]
