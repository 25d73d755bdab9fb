"""Run a route on one batch of rows: call each backend, and verify and tidy what it finds."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, BackendResult, Task, model_failed
from recopt.backends.closing import proves
from recopt.backends.coverage import Uncovered, covering_factor, withdraw_uncovered
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.verifier import Verification
from recopt.results.answers import Answers
from recopt.results.stats import SolveLimit
from recopt.solving.polish import move_inside_boxes, polish
from recopt.solving.quick import find_quickly, needs_action_first
from recopt.solving.sampled_bounds import withdraw_sampled_bounds
from recopt.solving.statuses import final_answers


def run_route(route: list[Backend], task: Task) -> None:
    """Put into `task.known` the bounds, and the verified and tidied actions, that a route finds.

    Each backend gets the rows that those before it left open. An exact route takes the quick step
    once: before a backend that needs it, or else at the end.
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


def finish_route(route: list[Backend], task: Task, scores: Floats) -> Answers:
    """The answers for a task after `run_route`. `scores` are those before any action.

    A row that can go beyond a model's allowance for rounding loses its bound. It is then solved
    once more under a wider allowance, in the time that it has left.
    """
    is_exact = route[-1].exact
    is_final = _needs_no_second_solve(task)  # asked first, since a withdrawal overwrites the reason
    uncovered = withdraw_uncovered(task)
    answers = final_answers(task, is_exact, scores)
    for factor, positions in _rows_by_factor(task, uncovered, is_final).items():
        at = np.array(positions)
        part = replace(task.take(at), compiled=task.compiled.with_allowances_times(factor))
        part.known.reason[:] = None
        part.known.limit[:] = [SolveLimit.NONE]
        run_route(route, part)
        withdraw_uncovered(part)
        answers.put(at, final_answers(part, is_exact, scores[at]))
        task.known.put(at, part.known)
    return answers


def _needs_no_second_solve(task: Task) -> Bools:
    """The rows that ran out of time, or whose action is all that was asked for."""
    known = task.known
    return (known.reason == TIME_LIMIT) | (known.found & task.first_witness)


def _rows_by_factor(task: Task, uncovered: Uncovered, is_final: Bools) -> dict[float, list[int]]:
    """The rows to solve once more, by the factor that their allowances need."""
    groups = defaultdict(list)
    for position, low, high in zip(*uncovered, strict=True):
        if is_final[position]:
            continue
        factor = covering_factor(task.compiled, low, high)
        if factor is not None:
            groups[factor].append(int(position))
    return groups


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
