"""Run a route on one batch of rows, and decide what is known about each. Statuses are set here."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from recopt.backends.base import (
    ROUNDING_DECIDES,
    TIME_LIMIT,
    Backend,
    BackendResult,
    Task,
    model_failed,
)
from recopt.backends.closing import proves
from recopt.backends.coverage import withdraw_uncovered
from recopt.numerics import Bools, Floats, Ints, differs, is_closed
from recopt.problem.confirming import assumed
from recopt.problem.target.scorer import Prediction
from recopt.problem.verifier import Verification
from recopt.results.answers import Answers, Status
from recopt.results.stats import SolveLimit
from recopt.solving.doubts import withdraw_sampled_bounds
from recopt.solving.polish import inside_boxes, polish


@dataclass(frozen=True)
class Settled:
    """The answers for a batch, and the last backend's candidates before any repair."""

    answers: Answers
    candidates: Floats


def run_route(route: list[Backend], task: Task, scores: Floats, budget: float | None) -> Settled:
    known, count = task.known, len(task.rows)
    cost, score = np.full(count, np.inf), scores.copy()
    names, candidates = np.full(count, route[0].name, dtype=object), task.rows.copy()

    def run(backend: Backend) -> None:
        is_done = np.isinf(known.bound)
        if known.found.any():
            is_done |= proves(task, task.rows, known.points, cost, known.bound)
        at = np.flatnonzero(~(is_done | (known.found & task.first_witness)))
        if len(at) == 0:
            return
        part = task.take(at)
        result = backend.run(part)
        has_answer = result.found | (result.bound > 0) | backend.trusts_reading
        candidates[at[has_answer]], names[at[has_answer]] = (
            result.points[has_answer],
            backend.name,
        )
        _absorb(known, cost, score, at, result, _verifier(part, result), task.cost_cutoff)
        if backend.exact:
            known.bound[at] = np.maximum(known.bound[at], result.bound)

    on_reading = [backend for backend in route if backend.trusts_reading]
    for backend in on_reading:
        run(backend)
    if on_reading and route[-1].exact:
        withdraw_sampled_bounds(task, cost)
    for backend in route[len(on_reading) :]:
        run(backend)
    if route[-1].exact and not task.first_witness:
        polish(task, known.points, np.flatnonzero(known.found), cost, score)
    inside_boxes(task, known.points, cost, score)
    withdraw_uncovered(task)
    answers = _answers(task, route[-1].exact, cost, scores, score, names, budget)
    return Settled(answers, candidates)


def _verifier(task: Task, result: BackendResult) -> Verification:
    """Judge the candidates. One that breaks a rule is first moved to the nearest that does not."""
    space, old, points = task.compiled.space, task.rows, result.points
    at, nothing = np.flatnonzero(result.found), Prediction.blank(len(old))
    unseen = (nothing.accepted.copy(), nothing.accepted, np.full(len(old), np.inf))
    verdict = Verification(*unseen, nothing.score, nothing.failure)

    def inspect(at: Ints) -> None:
        part = task.verifier.inspect(at, points[at])
        for each in fields(Verification):
            getattr(verdict, each.name)[at] = getattr(part, each.name)

    inspect(at)
    if len(at := at[~verdict.allowed[at]]) and len(at := at[~space.allows(old[at], points[at])]):
        points[at] = space.project(old[at], points[at])
        inspect(at)
    return verdict


def _absorb(
    known: BackendResult,
    cost: Floats,
    score: Floats,
    at: Ints,
    result: BackendResult,
    verdict: Verification,
    cost_cutoff: float,
) -> None:
    better = verdict.passes(cost_cutoff) & (verdict.cost < cost[at])
    rows = at[better]
    known.points[rows], known.followed[rows] = result.points[better], result.followed[better]
    known.found[rows], cost[rows], score[rows] = True, verdict.cost[better], verdict.score[better]
    known.seconds[at] += result.seconds
    known.nodes[at] += result.nodes
    known.work[at] += result.work
    known.reason[at], known.limit[at] = result.reason, result.limit
    dropped = result.found & ~verdict.passes(cost_cutoff) & ~result.reason.astype(bool)
    known.reason[at[dropped]] = "the candidate was over the budget"
    known.reason[at[dropped & ~verdict.accepted]] = "the model refused the candidate"
    known.reason[at[dropped & ~verdict.allowed]] = "the candidate broke a rule"
    for k in np.flatnonzero(verdict.failure.astype(bool)).tolist():
        known.reason[at[k]] = model_failed(verdict.failure[k])
        known.limit[at[k]] = SolveLimit.ERROR


def _answers(
    task: Task,
    exact: bool,
    cost: Floats,
    before: Floats,
    after: Floats,
    names: NDArray[np.object_],
    budget: float | None,
) -> Answers:
    known = task.known
    found, bound, reason = known.found, known.bound, known.reason
    # A verified action below a "bound" shows the bound wrong, so it proves nothing.
    contradicted = found & ~is_closed(bound, cost) & (bound > cost)
    bound = np.where(contradicted, 0.0, bound)
    closed = proves(task, task.rows, known.points, cost, bound, reason == ROUNDING_DECIDES)
    optimal, infeasible = found & closed & exact & ~contradicted, ~found & np.isinf(bound)
    status = np.empty(len(cost), dtype=object)
    status[:] = [Status.UNKNOWN]
    for rows, value in (
        (found, Status.FEASIBLE),
        (optimal, Status.OPTIMAL),
        (infeasible, Status.INFEASIBLE),
    ):
        status[rows] = [value]
    limit = _limits(task, optimal | infeasible)
    reason[optimal | infeasible] = _caveats(task)
    reason[~found & ~infeasible & ~reason.astype(bool)] = "no action was found"
    bound = np.where(infeasible, np.inf if budget is None else budget, np.minimum(bound, cost))
    return Answers(
        old=task.rows,
        new=known.points,
        indirect=_indirect(task, known),
        status=status,
        cost=np.where(found | infeasible, cost, np.nan),
        lower_bound=bound,
        score_before=before,
        score_after=after,
        backend=names,
        seconds=known.seconds,
        reason=reason,
        nodes=known.nodes,
        work=known.work,
        limit=limit,
    )


def _caveats(task: Task) -> str | None:
    """What a proof must say about itself."""
    notes = []
    if task.margin and task.compiled.first:
        notes.append(f"this is about actions that clear the cut-off by {task.margin:g}")
    if rules := assumed(task.compiled):
        notes.append(f"the proof assumes {' and '.join(rules)}")
    return "; ".join(notes) or None


def _limits(task: Task, proved: Bools) -> NDArray[np.object_]:
    """A proved row has no limit, and every other has one, whether or not its backend named it."""
    known, limit = task.known, task.known.limit
    for rows, value in (
        (known.reason == TIME_LIMIT, SolveLimit.TIME),
        (known.reason == ROUNDING_DECIDES, SolveLimit.ROUNDING),
        (known.found & task.first_witness, SolveLimit.WITNESS),
        (~proved, SolveLimit.OPEN_BOUND),
    ):
        limit[rows & (limit == SolveLimit.NONE)] = [value]
    limit[proved] = [SolveLimit.NONE]
    return limit


def _indirect(task: Task, known: BackendResult) -> Bools:
    unchosen = task.compiled.space.links.own_actions(task.rows, known.points) == 0
    return differs(task.rows, known.points) & (unchosen | known.followed)
