"""The two sides of each predicate within a node's box, worked out on first use."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.common import Array, record
from recopt.backends.search.kernels.trees.layout import PieceBox, Predicates
from recopt.compiling import inner_kernel, lean_kernel

# The pieces that a predicate sends left, as in a LINKING, and the visit in which they were found.
LEFT_RUN = record(visit="i8", start="i8", stop="i8")

# The least extra cost among a variable's pieces up to this one, and from this one on.
RUNNING_MINIMUM = record(up_to=float, from_on=float)


class Sides(NamedTuple):
    """Scratch space for one thread. A *visit* is one call of `prune`."""

    least_extra: Array  # at 2 * predicate + side: that side's least extra cost; inf if it is closed
    left_runs: Array  # a LEFT_RUN for each predicate, and a last one that counts the visits
    running: Array  # a RUNNING_MINIMUM for each piece
    renumbered: Array  # for each linking constraint, its number in the next copy


@lean_kernel
def begin_visit(box: PieceBox, sides: Sides) -> int:
    """Compute the box's running minima, and return a new visit number."""
    for f in range(len(box.low)):
        least = math.inf
        for piece in range(box.low[f], box.high[f]):
            least = min(least, box.extra[piece])
            sides.running[piece].up_to = least
        least = math.inf
        for piece in range(box.high[f] - 1, box.low[f] - 1, -1):
            least = min(least, box.extra[piece])
            sides.running[piece].from_on = least
    sides.left_runs[-1].visit += 1
    return sides.left_runs[-1].visit


@inner_kernel
def work_out_sides(predicates: Predicates, box: PieceBox, predicate: int, sides: Sides) -> None:
    """Write a predicate's entries in `least_extra` and `left_runs` for the current visit."""
    f, left_run = predicates.variable[predicate], sides.left_runs[predicate]
    low, high = box.low[f], box.high[f]
    left, right = math.inf, math.inf
    runs_seen = 0
    reached = low  # the pieces from here to the next run go right
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        start, stop = max(predicates.runs[run, 0], low), min(predicates.runs[run, 1], high)
        if start < stop:
            left = min(left, _least(box.extra, sides.running, low, high, start, stop))
            right = min(right, _least(box.extra, sides.running, low, high, reached, start))
            left_run.start = start if runs_seen == 0 else -1
            left_run.stop = stop
            runs_seen += 1
            reached = stop
    right = min(right, _least(box.extra, sides.running, low, high, reached, high))
    sides.least_extra[2 * predicate] = left
    sides.least_extra[2 * predicate + 1] = right
    left_run.visit = sides.left_runs[-1].visit


@inner_kernel
def _least(extra: Array, running: Array, low: int, high: int, start: int, stop: int) -> float:
    """The least of ``extra[start:stop]``, within a variable whose pieces are low:high."""
    if start < stop and (start == low or stop == high):
        return running[stop - 1].up_to if start == low else running[start].from_on
    least = math.inf
    for piece in range(start, stop):
        least = min(least, extra[piece])
    return least
