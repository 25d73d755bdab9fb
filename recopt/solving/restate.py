"""Round several actions for one row, and say what is then known of each."""

import numpy as np

from recopt.numerics import cost_cutoff_for, is_closed
from recopt.problem.verifier import Verifier
from recopt.results.answers import Answers, Status
from recopt.results.rounding import MEMORABLE, rounded
from recopt.results.stats import SolveLimit


def in_memorable_values(
    verifier: Verifier, answers: Answers, budget: float | None, time_limit: float
) -> Answers:
    """Several `answers` for the verifier's one row, in round values and cheapest first.

    The first answer given is that of the problem itself, and the others are of narrower problems.
    So its bound is the one that holds for all, and only an action that costs no more is `OPTIMAL`.
    """
    points, cost, score = rounded(
        verifier, answers.new, MEMORABLE, cost_cutoff_for(budget), time_limit
    )
    result = answers.take(np.arange(len(points)))  # a copy
    result.new[:] = points
    result.lower_bound[:] = answers.lower_bound[0]
    was_rounded = ~np.isnan(cost)
    result.cost[was_rounded] = cost[was_rounded]
    result.score_after[was_rounded] = score[was_rounded]
    is_cheapest = is_closed(result.cost, answers.cost[0]) & (answers.status[0] == Status.OPTIMAL)
    result.status[:] = [Status.OPTIMAL if each else Status.FEASIBLE for each in is_cheapest]
    result.limit[~is_cheapest & (result.limit == SolveLimit.NONE)] = [SolveLimit.OPEN_BOUND]
    result.limit[is_cheapest] = [SolveLimit.NONE]
    result.reason[:] = [answers.reason[0]]
    return result.take(np.argsort(result.cost, kind="stable"))
