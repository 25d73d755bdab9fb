"""Tidy verified actions. Max-type costs have many optima, most of them cluttered."""

from time import perf_counter

import numpy as np

from recopt.backends.base import Task
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.solving.shorten import BOUND_SHARE, COST_NOISE, least_strides, shortened

_BOUND_NOISE = 1e-6
_TIME_SHARE = 0.5  # of the time limit, on top of the search
_LEAST_SECONDS = 0.25


def polish(task: Task, points: Floats, rows: Ints, cost: Floats, score: Floats) -> None:
    """Leave no needless change in the actions of `rows`, and no needless length; in place.

    If time runs out, as it may with hundreds of changes, the actions work but are less tidy.
    """
    deadline = perf_counter() + max(_TIME_SHARE * task.time_limit * len(rows), _LEAST_SECONDS)
    rows = rows[~_are_tight(task, points, rows, cost)]
    while len(rows) and perf_counter() < deadline:
        _without_needless_changes(task, points, rows, cost, score, deadline)
        trials = shortened(task, points, rows, cost, deadline)
        rows = rows[differs(trials[rows], points[rows]).any(axis=1)]
        if len(rows):
            verdict = task.verifier.inspect(rows, trials[rows])
            rows, kept = rows[verdict.passes()], verdict.passes()
            points[rows], cost[rows] = trials[rows], verdict.cost[kept]
            score[rows] = verdict.score[kept]


def _are_tight(task: Task, points: Floats, rows: Ints, cost: Floats) -> Bools:
    """Where the least step back on any feature would undercut the proved bound, as under `L1`."""
    space, (term, *others) = task.compiled.space, task.compiled.space.cost.terms
    slopes = term.slopes(np.arange(points.shape[1]))
    if slopes is None or others or term.combine != "sum" or space.is_coupled:
        return np.zeros(len(rows), dtype=bool)
    old, new = task.rows[rows], points[rows]
    strides = task.compiled.cached("least strides", lambda: least_strides(space))
    with np.errstate(invalid="ignore"):
        slope, length = np.where(new > old, slopes.up, slopes.down), np.abs(new - old)
        gap = (cost[rows] - np.minimum(task.known.bound[rows], cost[rows]))[:, None]
        is_needed = slopes(old, new) / 2 > gap + _BOUND_NOISE + COST_NOISE * cost[rows, None]
        saving = slope * np.minimum(length, strides)
        is_short = saving / 2 > gap + BOUND_SHARE * cost[rows, None]
    return ((is_needed & (is_short | np.isinf(strides))) | ~differs(old, new)).all(axis=1)


def _without_needless_changes(
    task: Task, points: Floats, rows: Ints, cost: Floats, score: Floats, deadline: float
) -> None:
    """Undo own actions of `rows`, in place, until each one left is needed.

    An action is needed if undoing it loses acceptance, breaks a rule or raises the cost.
    """
    space = task.compiled.space
    while len(rows) and perf_counter() < deadline:
        acted = space.actions(task.rows[rows], points[rows])
        place, feature = np.nonzero(acted & (acted.sum(axis=1, keepdims=True) > 1))
        owner = rows[place]
        undone = np.arange(points.shape[1]) == feature[:, None]
        trials = space.without(task.rows[owner], points[owner], undone)
        # A trial that is cheaper than the proved bound is refused; the model need not say so.
        is_open = space.cost(task.rows[owner], trials) >= task.known.bound[owner] - _BOUND_NOISE
        is_open &= ~(space.actions(task.rows[owner], trials) & undone).any(axis=1)
        if not is_open.any():
            return
        owner, trials = owner[is_open], trials[is_open]
        verdict = task.verifier.inspect(owner, trials)
        usable = np.flatnonzero(verdict.passes() & (verdict.cost <= cost[owner] * (1 + COST_NOISE)))
        # Keep the most room to spare, so that as many further changes as possible can go.
        leading = task.compiled.first
        spare = leading.scorer.spare(verdict.score[usable]) if leading else verdict.score[usable]
        usable = usable[np.argsort(-spare, kind="stable")]
        rows, first = np.unique(owner[usable], return_index=True)
        chosen = usable[first]
        points[rows], cost[rows], score[rows] = (
            trials[chosen],
            verdict.cost[chosen],
            verdict.score[chosen],
        )


def inside_boxes(task: Task, points: Floats, cost: Floats, score: Floats) -> None:
    """Step back a last bit, in place, where `new - old` would round to beyond an ActionBox."""
    space, trials = task.compiled.space, points.copy()
    is_moved = set(np.flatnonzero(differs(task.rows, points).any(axis=0)).tolist())
    for i, domain in enumerate(space.domains):
        if i in is_moved and domain.acts and i not in space.links.sources:
            trials[:, i] = domain.inside_box(task.rows[:, i], points[:, i])
    trials = space.derive(task.rows, trials)
    if len(rows := np.flatnonzero(differs(trials, points).any(axis=1))) == 0:
        return
    verdict = task.verifier.inspect(rows, trials[rows])
    kept = verdict.passes(task.cost_cutoff)
    rows = rows[kept]
    points[rows], cost[rows], score[rows] = trials[rows], verdict.cost[kept], verdict.score[kept]
