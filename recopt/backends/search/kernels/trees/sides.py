"""What each predicate means within a node's box, worked out on first use."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.common import Array, record
from recopt.backends.search.kernels.trees.layout import Box, Predicates
from recopt.compiling import inner_kernel, lean_kernel

# The visit in which a predicate was worked out, and `start` and `stop` as in a LINKING.
LEFT_RUN = record(visit="i8", start="i8", stop="i8")

# The least extra cost among a variable's pieces up to this one, and from it on.
RUNNING_MINIMUM = record(up_to=float, from_on=float)


class Sides(NamedTuple):
    """Scratch space for one thread: a LEFT_RUN a predicate, and a RUNNING_MINIMUM a piece.

    ``need[2 * predicate + side]`` is the least extra cost of that side; inf if it is closed. One
    more note, the last, counts the visits. `renumbered` has each tie's number in the next copy.
    """

    least_extra: Array
    left_runs: Array
    running: Array
    renumbered: Array


@lean_kernel
def begin_visit(box: Box, sides: Sides) -> int:
    for f in range(len(box.low)):
        least = math.inf
        for piece in range(box.low[f], box.high[f]):
            least = sides.running[piece].up_to = min(least, box.extra[piece])
        least = math.inf
        for piece in range(box.high[f] - 1, box.low[f] - 1, -1):
            least = sides.running[piece].from_on = min(least, box.extra[piece])
    sides.left_runs[-1].visit += 1
    return sides.left_runs[-1].visit


@inner_kernel
def work_out(predicates: Predicates, box: Box, predicate: int, sides: Sides) -> None:
    f, note = predicates.variable[predicate], sides.left_runs[predicate]
    low, high = box.low[f], box.high[f]
    left, right, runs, reached = math.inf, math.inf, 0, low
    for run in range(predicates.first[predicate], predicates.first[predicate + 1]):
        start, stop = max(predicates.runs[run, 0], low), min(predicates.runs[run, 1], high)
        if start < stop:
            left = min(left, _least(box.extra, sides.running, low, high, start, stop))
            right = min(right, _least(box.extra, sides.running, low, high, reached, start))
            note.start, note.stop = -1 if runs else start, stop
            runs, reached = runs + 1, stop
    right = min(right, _least(box.extra, sides.running, low, high, reached, high))
    sides.least_extra[2 * predicate], sides.least_extra[2 * predicate + 1] = left, right
    note.visit = sides.left_runs[-1].visit


@inner_kernel
def _least(extra: Array, running: Array, low: int, high: int, start: int, stop: int) -> float:
    if start < stop and (start == low or stop == high):
        return running[stop - 1].up_to if start == low else running[start].from_on
    least = math.inf
    for piece in range(start, stop):
        least = min(least, extra[piece])
    return least
