"""What each condition means within a node's domain, worked out on first use."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.layout import Array, Conditions, Domain
from recopt.compiling import lean_kernel


class Sides(NamedTuple):
    """Scratch space for one thread.

    Attributes
    ----------
    need
        At ``2 * condition + side``: the least extra cost of that side; inf if it is closed.
    notes
        By condition: the visit in which it was worked out, then START and STOP as in `Live`. The
        last line counts the visits.
    running
        By cell: the least extra cost from its feature's low end up to it, and from it on.
    """

    need: Array
    notes: Array
    running: Array


@lean_kernel
def begin_visit(domain: Domain, sides: Sides) -> int:
    for f in range(len(domain.low)):
        least = math.inf
        for cell in range(domain.low[f], domain.high[f]):
            least = sides.running[cell, 0] = min(least, domain.extra[cell])
        least = math.inf
        for cell in range(domain.high[f] - 1, domain.low[f] - 1, -1):
            least = sides.running[cell, 1] = min(least, domain.extra[cell])
    sides.notes[-1, 0] += 1
    return sides.notes[-1, 0]


@lean_kernel
def work_out(conditions: Conditions, domain: Domain, test: int, sides: Sides) -> None:
    f, notes = conditions.feature[test], sides.notes
    low, high = domain.low[f], domain.high[f]
    left, right, runs, reached = math.inf, math.inf, 0, low
    for run in range(conditions.first[test], conditions.first[test + 1]):
        start, stop = max(conditions.runs[run, 0], low), min(conditions.runs[run, 1], high)
        if start < stop:
            left = min(left, _least(domain.extra, sides.running, low, high, start, stop))
            right = min(right, _least(domain.extra, sides.running, low, high, reached, start))
            notes[test, 1], notes[test, 2] = -1 if runs else start, stop
            runs, reached = runs + 1, stop
    right = min(right, _least(domain.extra, sides.running, low, high, reached, high))
    sides.need[2 * test], sides.need[2 * test + 1], notes[test, 0] = left, right, notes[-1, 0]


@lean_kernel
def _least(extra: Array, running: Array, low: int, high: int, start: int, stop: int) -> float:
    if start < stop and (start == low or stop == high):
        return running[stop - 1, 0] if start == low else running[start, 1]
    least = math.inf
    for cell in range(start, stop):
        least = min(least, extra[cell])
    return least
