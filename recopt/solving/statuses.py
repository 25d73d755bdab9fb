"""Decide each row's status from its verified action and its bound."""

import numpy as np
from numpy.typing import NDArray

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, Task
from recopt.backends.closing import proves
from recopt.numerics import Bools, Floats, differs, is_closed
from recopt.problem.confirming import assumed
from recopt.results.answers import Answers, Status
from recopt.results.stats import SolveLimit
from recopt.tolerances import NEGLIGIBLE_COEFFICIENT


def final_answers(task: Task, is_exact: bool, scores: Floats) -> Answers:
    """The answers that `task.known` supports. `scores` are those before any action."""
    known = task.known
    found, cost, reason = known.found, known.cost, known.reason
    # A verified action below a bound shows that the bound is wrong, so it proves nothing.
    # Programs drop negligible coefficients, so a bound may be too high by that much.
    is_above = known.bound > cost + NEGLIGIBLE_COEFFICIENT
    is_contradicted = found & is_above & ~is_closed(known.bound, cost)
    bound = np.where(is_contradicted, 0.0, known.bound)
    is_gap_closed = proves(task, task.rows, known.points, cost, bound, reason == ROUNDING_DECIDES)
    is_optimal = found & is_gap_closed & is_exact & ~is_contradicted
    is_infeasible = ~found & np.isinf(bound)
    is_proved = is_optimal | is_infeasible

    # NumPy would turn a bare enum member into text, so each is assigned from a list.
    status = np.empty(len(cost), dtype=object)
    status[:] = [Status.UNKNOWN]
    status[found] = [Status.FEASIBLE]
    status[is_optimal] = [Status.OPTIMAL]
    status[is_infeasible] = [Status.INFEASIBLE]

    limit = _limits(task, is_proved)
    reason[is_proved] = _caveats(task)
    reason[~found & ~is_infeasible & ~reason.astype(bool)] = "no action was found"
    # Under a budget, "infeasible" says nothing about dearer actions.
    budget = task.options.budget
    infeasible_bound = np.inf if budget is None else budget
    return Answers(
        old=task.rows,
        new=known.points,
        indirect=_indirect_changes(task),
        status=status,
        cost=np.where(found | is_infeasible, cost, np.nan),
        lower_bound=np.where(is_infeasible, infeasible_bound, np.minimum(bound, cost)),
        score_before=scores,
        score_after=np.where(found, known.score, scores),
        backend=known.backend,
        seconds=known.seconds,
        reason=reason,
        nodes=known.nodes,
        work=known.work,
        limit=limit,
    )


def _caveats(task: Task) -> str | None:
    """The conditions under which a proof holds, in words; None if there are none."""
    notes = []
    if task.margin and task.compiled.first:
        notes.append(f"this is about actions that clear the cut-off by {task.margin:g}")
    if rules := assumed(task.compiled):
        notes.append(f"the proof assumes {' and '.join(rules)}")
    return "; ".join(notes) or None


def _limits(task: Task, is_proved: Bools) -> NDArray[np.object_]:
    """What kept each answer from being a proof: its backend's word, else the first that applies."""
    known = task.known
    limit = known.limit
    for applies, value in (
        (known.reason == TIME_LIMIT, SolveLimit.TIME),
        (known.reason == ROUNDING_DECIDES, SolveLimit.ROUNDING),
        (known.found & task.first_witness, SolveLimit.WITNESS),
        (~is_proved, SolveLimit.OPEN_BOUND),
    ):
        limit[applies & (limit == SolveLimit.NONE)] = [value]
    limit[is_proved] = [SolveLimit.NONE]
    return limit


def _indirect_changes(task: Task) -> Bools:
    """Rows by features: the changes that follow from others, and were not chosen."""
    known = task.known
    is_unchosen = task.compiled.space.own_actions(task.rows, known.points) == 0
    return differs(task.rows, known.points) & (is_unchosen | known.followed)
