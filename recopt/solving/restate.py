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
    """`answers` in round values, cheapest first. The first of them is that under the bare problem.

    Its bound holds for them all, so an action is `OPTIMAL` only if it still costs no more.
    """
    points, cost, score = rounded(
        verifier, answers.new, MEMORABLE, cost_cutoff_for(budget), time_limit
    )
    result, moved = answers.take(np.arange(len(points))), ~np.isnan(cost)
    result.new[:], result.lower_bound[:] = points, answers.lower_bound[0]
    result.cost[moved], result.score_after[moved] = cost[moved], score[moved]
    is_cheapest = is_closed(result.cost, answers.cost[0]) & (answers.status[0] == Status.OPTIMAL)
    result.status[:] = [Status.OPTIMAL if each else Status.FEASIBLE for each in is_cheapest]
    result.limit[~is_cheapest & (result.limit == SolveLimit.NONE)] = [SolveLimit.OPEN_BOUND]
    result.limit[is_cheapest] = [SolveLimit.NONE]
    result.reason[:] = [answers.reason[0]]
    return result.take(np.argsort(result.cost, kind="stable"))
