"""Local search: good actions, quickly, with no proof."""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.layout import Array, Best, Domain, Goal, Model, Row
from recopt.backends.search.kernels.pricing import (
    copy_into,
    cost_of,
    cost_with,
    keeps_limits,
    may_move,
    totals_without,
)
from recopt.backends.search.kernels.walk import REFUSED, gain_of, sweep, verdict_of
from recopt.compiling import kernel

_MOST_MOVES = 200
_NOISE = 1e-12


class Walker(NamedTuple):
    """Everything that a local search reads, and its scratch space."""

    model: Model
    goal: Goal
    row: Row
    domain: Domain
    best: Best
    first_witness: bool
    change: Array
    stack: Array
    leaves: Array
    totals: Array


@kernel
def below(cost: float) -> float:
    """The ceiling for actions that are worth having in place of one at `cost`."""
    return cost * (1 - 1e-9) - 1e-15


@kernel
def offer(walker: Walker, point: Array, ceiling: float) -> bool:
    """Make `point`, trimmed, the best action if it is accepted and within the ceiling."""
    row, best = walker.row, walker.best
    if not (cost_of(row, point) <= ceiling and keeps_limits(row, point)):
        return False
    if verdict_of(walker.model, walker.goal, point, walker.leaves) == REFUSED:
        return False
    copy_into(best.point, point)
    trim(walker, best.point)
    best.cost[0] = cost_of(row, best.point)
    return True


@kernel
def climb(walker: Walker, point: Array, ceiling: float, thrift: float, held: int) -> bool:
    """Move one feature at a time, except `held`, until the point is accepted; then offer it.

    A move is judged by its gain over ``thrift + its added cost``.
    """
    model, row, change = walker.model, walker.row, walker.change
    low, high, kinds, charges = walker.domain.low, walker.domain.high, row.kinds, row.charges
    for _ in range(_MOST_MOVES):
        deficit = walker.goal.sure - gain_of(model, point, walker.leaves)
        if deficit <= walker.goal.sure - walker.goal.floor or np.isinf(walker.goal.sure):
            if offer(walker, point, ceiling):
                return True
        walker.best.work[0] += 4 * sweep(model, walker.domain, point, change, walker.stack)
        cost, totals = cost_of(row, point), walker.totals
        merit, mover, target = 0.0, -1, -1
        for f in range(len(point)):
            if f == held or high[f] - low[f] < 2 or not may_move(row, point, f):
                continue
            totals_without(row, point, f, totals)
            for cell in range(low[f], high[f]):
                if change[cell] > _NOISE:
                    after = cost_with(kinds, totals, charges, cell)
                    worth = min(change[cell], deficit) / (thrift + max(after - cost, 0.0))
                    if after <= ceiling and worth > merit:
                        merit, mover, target = worth, f, cell
        if mover < 0:
            break
        point[mover] = target
    return False


@kernel
def trim(walker: Walker, point: Array) -> None:
    """Take back as much of an accepted point's action as single moves can."""
    model, row, change = walker.model, walker.row, walker.change
    low, high, charges = walker.domain.low, walker.domain.high, row.charges
    for _ in range(_MOST_MOVES):
        spare = gain_of(model, point, walker.leaves) - walker.goal.floor
        walker.best.work[0] += 4 * sweep(model, walker.domain, point, change, walker.stack)
        merit, mover, target = 0.0, -1, -1
        for f in range(len(point)):
            if point[f] == row.origin[f]:
                continue
            for cell in range(low[f], high[f]):
                if change[cell] >= -spare:
                    saved = _saving(charges, point[f], cell) + _NOISE * (cell == row.origin[f])
                    if saved > merit:
                        merit, mover, target = saved, f, cell
        if mover < 0:
            return
        before, point[mover] = point[mover], target
        if verdict_of(model, walker.goal, point, walker.leaves) == REFUSED:
            point[mover] = before
            return


@kernel
def _saving(charges: Array, cell: int, instead: int) -> float:
    """What a move saves over all cost terms; negative if any of them rises."""
    saved = 0.0
    for k in range(charges.shape[1]):
        if charges[instead, k] > charges[cell, k]:
            return -1.0
        saved += charges[cell, k] - charges[instead, k]
    return saved


@kernel
def improve(walker: Walker) -> None:
    """Undo one change of the best action and make up for it otherwise, while that pays."""
    best, origin = walker.best, walker.row.origin
    point, f, untried = origin.copy(), 0, len(origin)
    while untried:
        f, untried = (f + 1) % len(origin), untried - 1
        if best.point[f] != origin[f]:
            copy_into(point, best.point)
            point[f] = origin[f]
            if climb(walker, point, below(best.cost[0]), 0.02 * best.cost[0] + _NOISE, f):
                untried = len(origin)
