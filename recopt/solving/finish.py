"""Run a route on one batch of rows: call each backend, and verify and tidy what it finds."""

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, BackendResult, Task, model_failed
from recopt.backends.closing import proves
from recopt.backends.coverage import withdraw_uncovered
from recopt.numerics import Floats, Ints
from recopt.problem.verifier import Verification
from recopt.results.answers import Answers
from recopt.results.stats import SolveLimit
from recopt.solving.polish import move_inside_boxes, polish
from recopt.solving.quick import find_quickly, needs_action_first
from recopt.solving.sampled_bounds import withdraw_sampled_bounds
from recopt.solving.statuses import final_answers


def run_route(route: list[Backend], task: Task, scores: Floats) -> Answers:
    """The answers for a task's rows, whose scores before any action are `scores`.

    Each backend gets the rows that those before it left open. All results go into `task.known`.
    An exact route takes the quick step once: before a backend that needs it, or else at the end.
    """
    is_exact = route[-1].exact
    task.known.backend[:] = route[0].name
    on_reading = [backend for backend in route if backend.trusts_reading]  # these come first
    has_tried_quickly = False
    for backend in route:
        if not has_tried_quickly and needs_action_first(backend, task.compiled):
            _take_quick_step(task)
            has_tried_quickly = True
        at = _open_positions(task)
        if len(at):
            part = task if len(at) == len(task.rows) else task.take(at)
            _record(task, at, part, backend, backend.run(part))
        if is_exact and on_reading and backend is on_reading[-1]:
            # This opens rows again for a backend that asks the models themselves.
            withdraw_sampled_bounds(task)
    if is_exact and not has_tried_quickly:
        _take_quick_step(task)
    if is_exact and not task.first_witness:
        polish(task)
    move_inside_boxes(task)
    withdraw_uncovered(task)
    return final_answers(task, is_exact, scores)


def _take_quick_step(task: Task) -> None:
    """Take it for the open rows that have no action, or whose backend ran out of time."""
    known = task.known
    needs_action = ~known.found
    if not task.first_witness:
        needs_action |= known.reason == TIME_LIMIT
    at = np.flatnonzero(needs_action & np.isfinite(known.bound))
    if len(at):
        find_quickly(task, at)


def _open_positions(task: Task) -> Ints:
    """The rows that have time left, and neither a proof nor, where that is enough, an action."""
    known = task.known
    is_done = np.isinf(known.bound)
    is_done |= (known.seconds >= task.time_limit) & (known.reason == TIME_LIMIT)
    if known.found.any():
        is_done |= proves(task, task.rows, known.points, known.cost, known.bound)
    if task.first_witness:
        is_done |= known.found
    return np.flatnonzero(~is_done)


def _record(task: Task, at: Ints, part: Task, backend: Backend, result: BackendResult) -> None:
    """Add to `task.known` a backend's `result` for `part`, which has the task's rows `at`."""
    known = task.known
    has_answer = result.found | (result.bound > 0) | backend.trusts_reading
    known.candidates[at[has_answer]] = result.points[has_answer]
    known.backend[at[has_answer]] = backend.name

    verification = _verify_and_repair(part, result)
    passes = verification.passes(task.cost_cutoff)
    is_better = passes & (verification.cost < known.cost[at])
    known.adopt(at, result.points, verification, is_better)
    known.followed[at[is_better]] = result.followed[is_better]
    if backend.exact:
        known.bound[at] = np.maximum(known.bound[at], result.bound)

    known.seconds[at] += result.seconds
    known.nodes[at] += result.nodes
    known.work[at] += result.work
    known.limit[at] = result.limit
    known.reason[at] = result.reason
    # Of several reasons for dropping a candidate, the last one written stands.
    is_dropped = result.found & ~passes & ~result.reason.astype(bool)
    known.reason[at[is_dropped]] = "the candidate was over the budget"
    known.reason[at[is_dropped & ~verification.accepted]] = "the model refused the candidate"
    known.reason[at[is_dropped & ~verification.allowed]] = "the candidate broke a rule"
    for k in np.flatnonzero(verification.failure.astype(bool)).tolist():
        known.reason[at[k]] = model_failed(verification.failure[k])
        known.limit[at[k]] = SolveLimit.ERROR


def _verify_and_repair(task: Task, result: BackendResult) -> Verification:
    """Verify the candidates in `result.points`.

    One that breaks a rule is replaced there by the nearest point that does not, and verified again.
    """
    space = task.compiled.space
    points = result.points
    verification = Verification.blank(len(task.rows))
    found = np.flatnonzero(result.found)
    verification.put(found, task.verifier.inspect(found, points[found]))
    broken = found[~verification.allowed[found]]
    if len(broken):  # no projection mends an `Ensure`, so leave out those that break only that
        broken = broken[~space.allows(task.rows[broken], points[broken])]
    if len(broken):
        points[broken] = space.project(task.rows[broken], points[broken])
        verification.put(broken, task.verifier.inspect(broken, points[broken]))
    return verification
