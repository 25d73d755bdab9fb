"""Several ways out for one row, each of which spares something that the earlier ones asked for."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recopt.numerics import Bools, is_closed
from recopt.problem.problem import Problem
from recopt.problem.verifier import Verifier
from recopt.results.answers import Answers, Status
from recopt.results.solutions import Solutions
from recopt.results.stats import SolveLimit
from recopt.solving.arguments import one_row
from recopt.solving.options import Options
from recopt.solving.restate import in_memorable_values
from recopt.solving.solve import solve_with
from recopt.space.space import Space
from recopt.spec.arguments import checked_count
from recopt.spec.base import Rule
from recopt.spec.rules import ActionBox, MaxChanges

_ACTIONS = (Status.OPTIMAL, Status.FEASIBLE)
_SCOPE = "this is about actions that leave alone a feature of each earlier one"
_LEAST_SECONDS = 0.001


class _Case(NamedTuple):
    """The problem under further rules, and its answer for the one row."""

    problem: Problem
    answer: Answers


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
    there proves that there is no further such action. The other parameters are those of `solve`.
    """
    frame = one_row(problem, row, "alternatives")
    checked_count(k, "k", least=1)
    options = Options(budget, margin, time_limit, 1, random_state, progress=False)
    compiled = problem.compiled.widened(frame)
    parts = [solve_with(problem, frame, backend, options).answers]
    cases = [_Case(problem, parts[0])]
    while len(parts) < k and parts[-1].status[0] == Status.OPTIMAL:
        earlier = [_acted_on(compiled.space, part) for part in parts]
        cases = _sparing(compiled.space, cases, earlier, frame, backend, options)
        parts.append(_cheapest([case.answer for case in cases]))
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
            earlier = [_acted_on(compiled.space, part) for part in parts]
            limits = [rule for acted in earlier for rule in _sharing(compiled.space, acted, share)]
            if limits == tried:
                break
            variant, tried = problem.replace(rules=[*problem.rules, *limits]), limits
            answers = solve_with(variant, frame, "auto", options).answers
            if answers.status[0] in _ACTIONS:
                parts.append(answers)
    answers = Answers.joined(parts)
    status, answers = answers.status[0], answers.take(np.isin(answers.status, _ACTIONS) & (k > 0))
    if len(answers.status):
        verifier = Verifier(compiled, frame, answers.old[:1], options.margin)
        answers = in_memorable_values(verifier, answers, options.budget, options.time_limit)
    rows = frame.iloc[[0] * len(answers.status)]
    return Solutions(problem, compiled, rows, answers, options.budget, options.margin), status


def _acted_on(space: Space, answer: Answers) -> Bools:
    """Which features have an own action in the answer for one row."""
    return space.links.own_actions(answer.old, answer.new)[0] != 0


def _sparing(
    space: Space,
    cases: list[_Case],
    earlier: list[Bools],
    frame: pd.DataFrame,
    backend: Any,
    options: Options,
) -> list[_Case]:
    """Split `cases` until the action of each leaves alone a feature of every `earlier` one.

    No action that does so is lost. The searches share the time limit.
    """
    pending, done, seconds_left = list(cases), [], options.time_limit
    while pending:
        case = pending.pop()
        acted = _acted_on(space, case.answer)
        repeated = next((each for each in earlier if acted[each].all()), None)
        if repeated is None:
            done.append(case)
            continue
        for rules in _ways_to_spare(space, repeated):
            variant = case.problem.replace(rules=[*case.problem.rules, *rules])
            rest = replace(options, time_limit=max(seconds_left, _LEAST_SECONDS))
            answer = solve_with(variant, frame, backend, rest).answers
            seconds_left -= float(answer.seconds[0])
            pending.append(_Case(variant, answer))
    return done


def _ways_to_spare(space: Space, acted: Bools) -> list[list[Rule]]:
    """Sets of rules, of which an action keeps one just if it leaves alone a feature of `acted`.

    `MaxChanges` counts a `Together` once, so each set names only one of its features.
    """
    combined = [[i for i in bundle.features if acted[i]] for bundle in space.together]
    combined = [members for members in combined if members]
    ways = []
    for turn in range(max(map(len, combined), default=1)):
        named = acted.copy()
        for members in combined:
            named[members] = False
            named[members[turn % len(members)]] = True
        ways.append(_sharing(space, named, 1))
    return ways


def _cheapest(answers: list[Answers]) -> Answers:
    """The one row's answer over several cases. It is a proof only if it holds for them all."""
    undecided = [each for each in answers if each.status[0] != Status.INFEASIBLE]
    if not undecided:
        return answers[0]
    loosest = min(undecided, key=lambda each: each.lower_bound[0])
    found = [each for each in undecided if each.status[0] in _ACTIONS]
    best = min(found, key=lambda each: each.cost[0], default=loosest)
    if best is loosest:
        return best
    result = best.take([0])
    result.lower_bound[:] = loosest.lower_bound
    if not is_closed(result.cost, result.lower_bound)[0]:
        result.status[:], result.reason[:] = [Status.FEASIBLE], loosest.reason
        is_unexplained = loosest.limit[0] == SolveLimit.NONE
        result.limit[:] = [SolveLimit.OPEN_BOUND] if is_unexplained else loosest.limit
    return result


def _sharing(space: Space, acted: Bools, share: float) -> list[Rule]:
    """Rules to repeat at most that share of the own actions on `acted`, and never them all."""
    positions = np.flatnonzero(acted).tolist()
    features = [space.schema.features[i] for i in positions]
    count = len(set(space.leaders[positions]))
    most = min(int(share * count), count - 1)
    if most == 0 and space.coupled.isdisjoint(positions) and all(f.is_ordered for f in features):
        return [ActionBox(f.name, 0, 0) for f in features]  # the same, and open to faster methods
    return [MaxChanges(most, among=[f.name for f in features])]
