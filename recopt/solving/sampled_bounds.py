"""Withdraw each bound that rests on having only sampled a Pipeline's step."""

import time
from itertools import compress

import numpy as np

from recopt.backends.base import Task
from recopt.models.pipeline.unread import remedy
from recopt.numerics import cost_cutoff_for
from recopt.problem.confirming import confirmed, unread_steps
from recopt.results.stats import SolveLimit


def withdraw_sampled_bounds(task: Task) -> None:
    """Set `task.known.bound` to 0 for each row on whose reach a reading cannot be confirmed."""
    steps = unread_steps(task.compiled)
    if not steps:
        return
    known = task.known
    started = time.perf_counter()
    is_witness = known.found & task.first_witness  # nobody asked for a bound
    known.bound[is_witness] = 0.0
    at = np.flatnonzero(~is_witness)
    if len(at) == 0:
        return
    deadline = task.pool.deadline(np.maximum(task.time_limit - known.seconds[at], 0).sum())
    # A bound is at most the cost of the row's action, so only cheaper points can contradict it.
    costs = [cost_cutoff_for(cost) for cost in known.cost[at].tolist()]
    own_cutoffs = np.minimum(task.cost_cutoff, costs)
    fails = np.zeros((len(at), len(steps)), dtype=bool)
    for k, step in enumerate(steps):
        # A curve is bounded by its values at the ends of intervals, which may cost more.
        cutoff = task.cost_cutoff if step.is_curved else own_cutoffs
        fails[:, k] = ~confirmed(task.compiled.space, step, task.rows[at], cutoff, deadline)
    known.seconds[at] += (time.perf_counter() - started) / len(at)
    for failing_steps in np.unique(fails[fails.any(axis=1)], axis=0):
        positions = at[(fails == failing_steps).all(axis=1)]
        known.bound[positions] = 0.0
        positions = positions[known.limit[positions] != SolveLimit.ERROR]  # an error says more
        known.reason[positions] = remedy(list(compress(steps, failing_steps)))
        known.limit[positions] = [SolveLimit.OPEN_BOUND]
