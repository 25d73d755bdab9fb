"""Tidy verified actions. Max-type costs have many optima, most of them with needless changes."""

import numpy as np

from recopt.backends.base import Task
from recopt.deadline import Deadline
from recopt.numerics import Bools, Ints, differs
from recopt.solving.shorten import least_strides, shortened
from recopt.tolerances import TIDYING_BOUND_NOISE, TIDYING_BOUND_SHARE, TIDYING_COST_SHARE

_TIME_SHARE = 0.5  # of the time limit, on top of the search
_LEAST_SECONDS = 0.25


def polish(task: Task) -> None:
    """Take needless changes, and needless length, out of the actions in `task.known`.

    If time runs out, as it may with hundreds of changes, the actions work but are less tidy.
    """
    known = task.known
    at = np.flatnonzero(known.found)
    deadline = Deadline(max(_TIME_SHARE * task.time_limit * len(at), _LEAST_SECONDS))
    at = at[~_are_provably_tidy(task, at)]
    while len(at) and not deadline.has_passed:
        _undo_needless_changes(task, at, deadline)
        trials = shortened(task, at, deadline)
        # A shorter change may make another one needless, so those rows have a further round.
        at = at[differs(trials[at], known.points[at]).any(axis=1)]
        verification = task.verifier.inspect(at, trials[at])
        passes = verification.passes()
        known.adopt(at, trials[at], verification, passes)
        at = at[passes]


def _are_provably_tidy(task: Task, at: Ints) -> Bools:
    """Which of the rows `at` have an action that any step back would take below the proved bound.

    Such a step is sure to be refused, so no model need be asked. This is known only for a cost
    that is a weighted sum of the changes, such as `L1`.
    """
    space = task.compiled.space
    term = space.cost.terms[0]
    slopes = term.slopes(np.arange(task.rows.shape[1]))
    if slopes is None or len(space.cost.terms) > 1 or term.combine != "sum" or space.is_coupled:
        return np.zeros(len(at), dtype=bool)
    old, new = task.rows[at], task.known.points[at]
    cost = task.known.cost[at, None]
    strides = task.compiled.cached("least strides", lambda: least_strides(space))
    with np.errstate(invalid="ignore"):
        gap = cost - np.minimum(task.known.bound[at, None], cost)
        # Rows by features. Each saving is halved, to stay well clear of rounding.
        saved_by_undoing = slopes(old, new)
        is_needed = saved_by_undoing / 2 > gap + TIDYING_BOUND_NOISE + TIDYING_COST_SHARE * cost
        slope = np.where(new > old, slopes.up, slopes.down)
        saved_by_one_step = slope * np.minimum(np.abs(new - old), strides)
        is_shortest = saved_by_one_step / 2 > gap + TIDYING_BOUND_SHARE * cost
    is_unordered = np.isinf(strides)
    return (~differs(old, new) | (is_needed & (is_shortest | is_unordered))).all(axis=1)


def _undo_needless_changes(task: Task, at: Ints, deadline: Deadline) -> None:
    """Undo changes in the actions of the rows `at`, one a round, until each one left is needed.

    A change is needed if undoing it loses acceptance, breaks a rule or raises the cost.
    """
    space = task.compiled.space
    known = task.known
    while len(at) and not deadline.has_passed:
        # One trial for each chosen change of each action that has more than one.
        is_chosen = space.actions(task.rows[at], known.points[at])
        place, feature = np.nonzero(is_chosen & (is_chosen.sum(axis=1, keepdims=True) > 1))
        owner = at[place]
        old = task.rows[owner]
        undone = np.arange(old.shape[1]) == feature[:, None]
        trials = space.without(old, known.points[owner], undone)
        # A trial that is cheaper than the proved bound is refused; the model need not say so.
        is_worth_asking = space.cost(old, trials) >= known.bound[owner] - TIDYING_BOUND_NOISE
        is_worth_asking &= ~(space.actions(old, trials) & undone).any(axis=1)
        if not is_worth_asking.any():
            return
        owner, trials = owner[is_worth_asking], trials[is_worth_asking]
        verification = task.verifier.inspect(owner, trials)
        is_no_dearer = verification.cost <= known.cost[owner] * (1 + TIDYING_COST_SHARE)
        usable = np.flatnonzero(verification.passes() & is_no_dearer)
        # Keep the most score to spare, so that as many further changes as possible can go.
        spare = verification.score[usable]
        if task.compiled.first is not None:
            spare = task.compiled.first.scorer.spare(spare)
        usable = usable[np.argsort(-spare, kind="stable")]
        at, best = np.unique(owner[usable], return_index=True)
        known.adopt(owner, trials, verification, usable[best])


def move_inside_boxes(task: Task) -> None:
    """Step an action back by a last bit where `new - old` would round to beyond an `ActionBox`."""
    space = task.compiled.space
    points = task.known.points
    trials = points.copy()
    for i in np.flatnonzero(differs(task.rows, points).any(axis=0)).tolist():
        domain = space.domains[i]
        if domain.acts and i not in space.followers:
            trials[:, i] = domain.inside_box(task.rows[:, i], points[:, i])
    trials = space.derive(task.rows, trials)
    at = np.flatnonzero(differs(trials, points).any(axis=1))
    verification = task.verifier.inspect(at, trials[at])
    task.known.adopt(at, trials[at], verification, verification.passes(task.cost_cutoff))
