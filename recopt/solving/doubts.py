"""Withdraw each bound that rests on sampling a Pipeline's step."""

import time
from itertools import compress

import numpy as np

from recopt.backends.base import Task
from recopt.models.pipeline.unread import remedy
from recopt.numerics import Floats, cost_cutoff_for
from recopt.problem.confirming import confirmed, unread_steps
from recopt.results.stats import SolveLimit


def withdraw_sampled_bounds(task: Task, cost: Floats) -> None:
    """Set the bound to 0, in place, for each row whose reading cannot be confirmed.

    A bound is at most the `cost` of the row's action, so only cheaper points can contradict it.
    """
    unread = unread_steps(task.compiled)
    if not unread:
        return
    known, space, started = task.known, task.compiled.space, time.perf_counter()
    is_witness = known.found & task.first_witness  # nobody asked for a bound
    known.bound[is_witness] = 0.0
    if len(at := np.flatnonzero(~is_witness)) == 0:
        return
    end = started + np.maximum(task.time_limit - known.seconds[at], 0).sum()
    within = np.minimum(task.cost_cutoff, [cost_cutoff_for(each) for each in cost[at].tolist()])
    fails = np.zeros((len(at), len(unread)), dtype=bool)
    for k, each in enumerate(unread):
        # A curve is bounded by its values at the ends of intervals, which may cost more.
        most = task.cost_cutoff if each.is_curved else within
        fails[:, k] = ~confirmed(space, each, task.rows[at], most, lambda: task.pool.now() < end)
    known.seconds[at] += (time.perf_counter() - started) / len(at)
    for pattern in np.unique(fails[fails.any(axis=1)], axis=0):
        rows = at[(fails == pattern).all(axis=1)]
        known.bound[rows] = 0.0
        rows = rows[known.limit[rows] != SolveLimit.ERROR]
        known.reason[rows] = remedy(list(compress(unread, pattern)))
        known.limit[rows] = [SolveLimit.OPEN_BOUND]
