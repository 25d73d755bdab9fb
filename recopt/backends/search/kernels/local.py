"""Local search: good actions, quickly, with no proof."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.arrays import copy_into
from recopt.backends.search.kernels.layout import NONE, Array, Domain, Goal, Model, Row
from recopt.backends.search.kernels.pricing import (
    cost_of,
    cost_with,
    is_within,
    spare_changes,
    totals_without,
)
from recopt.backends.search.kernels.walk import REFUSED, gain_of, sweep, verdict_of
from recopt.compiling import lean_kernel

_MOST_MOVES = 200
_NOISE = 1e-12
COST, WORK = 0, 1


class Walker(NamedTuple):
    """What a local search reads; the `best` point, with its COST and the WORK done in `tally`;
    and scratch space."""

    model: Model
    goal: Goal
    row: Row
    domain: Domain
    best: Array
    tally: Array
    change: Array
    stack: Array
    leaves: Array
    totals: Array


@lean_kernel
def below(cost: float) -> float:
    """The ceiling for actions that are worth having in place of one at `cost`."""
    return cost * (1 - 1e-9) - 1e-15


@lean_kernel
def walk(walker: Walker, point: Array, ceiling: float, thrift: float, held: int) -> bool:
    """Make `point` the best action if it is accepted, or can climb there within the ceiling.

    It climbs one feature at a time, never `held`, judging a move by its gain over ``thrift + its
    added cost``; with a thrift of 0 it does not climb. Once accepted, it takes back what it can.
    """
    model, goal, row, change = walker.model, walker.goal, walker.row, walker.change
    has_arrived = False
    for _ in range(_MOST_MOVES):
        gain = gain_of(model, point, walker.leaves)
        is_accepted = verdict_of(goal, model.exact, gain, walker.leaves) != REFUSED
        if is_accepted and is_within(row, point, ceiling):
            has_arrived, walker.tally[COST] = True, cost_of(row, point)
            copy_into(walker.best, point)
        elif has_arrived or is_accepted or thrift == 0:
            break
        walker.tally[WORK] += 4 * sweep(model, walker.domain, point, change, walker.stack)
        if has_arrived:
            f, cell = _best_retreat(row, walker.domain, point, change, gain - goal.floor)
        else:
            wish = (goal.sure - gain, ceiling, thrift)
            f, cell = _best_advance(row, walker.domain, point, change, wish, held, walker.totals)
        if f == NONE:
            break
        point[f] = cell
    return has_arrived


@lean_kernel
def _best_advance(
    row: Row,
    domain: Domain,
    point: Array,
    change: Array,
    wish: tuple[float, float, float],
    held: int,
    totals: Array,
) -> tuple[int, int]:
    deficit, ceiling, thrift = wish
    cost, merit, mover, target = cost_of(row, point), 0.0, NONE, NONE
    for f in range(len(point)):
        if f == held or domain.high[f] - domain.low[f] < 2:
            continue
        if point[f] == row.origin[f] and spare_changes(row, point, f) <= 0:
            continue
        totals_without(row, point, f, totals)
        for cell in range(domain.low[f], domain.high[f]):
            if change[cell] > _NOISE:
                after = cost_with(row.kinds, totals, row.charges, cell)
                worth = min(change[cell], deficit) / (thrift + max(after - cost, 0.0))
                if after <= ceiling and worth > merit:
                    merit, mover, target = worth, f, cell
    return mover, target


@lean_kernel
def _best_retreat(
    row: Row, domain: Domain, point: Array, change: Array, spare: float
) -> tuple[int, int]:
    """The move that saves most, raises no cost term, and loses no more gain than `spare`."""
    merit, mover, target = 0.0, NONE, NONE
    for f in range(len(point)):
        for cell in range(domain.low[f], domain.high[f] if point[f] != row.origin[f] else 0):
            saved = _NOISE * (cell == row.origin[f])
            for k in range(len(row.kinds)):
                part = row.charges[point[f], k] - row.charges[cell, k]
                saved += part if part >= 0 else -math.inf
            if change[cell] >= -spare and saved > merit:
                merit, mover, target = saved, f, cell
    return mover, target
