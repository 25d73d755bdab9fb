"""Solve a block of rows: a first action by local search, then the proof."""

import math

from recopt.backends.search.kernels.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.branch import improve, search
from recopt.backends.search.kernels.domain import CLOSED
from recopt.backends.search.kernels.layout import (
    MAX,
    NONE,
    Array,
    Domain,
    Goal,
    Live,
    Model,
    Request,
    Results,
    Row,
)
from recopt.backends.search.kernels.local import COST, WORK, Walker, walk
from recopt.backends.search.kernels.sides import Sides
from recopt.backends.search.kernels.walk import DOUBTFUL, gain_of, verdict_of
from recopt.compiling import entry_kernel, kernel, lean_kernel

_SHARE_FOR_PROOF = 0.9  # of a row's time; if that fails, the rest goes to a lower bound
_LARGEST = 1e300  # a ceiling that every allowed cell is within, and no other
_MOST_LEVELS = 40


@entry_kernel
def solve_rows(
    model: Model,
    forest: Live,
    goal: Goal,
    rows: Row,
    request: Request,
    scratch: tuple[Sides, Array],
    results: Results,
) -> None:
    """`forest` is the model as the parent of each root node. `results.points` starts at rest."""
    (sides, stack), change, totals = scratch, zeros(rows.charges.shape[1]), zeros(len(rows.kinds))
    for r in range(len(rows.origin)):
        if request.clock[0] == math.inf:
            return
        started = request.clock[0]
        row = Row(rows.kinds, rows.charges[r], rows.origin[r], rows.among, rows.most)
        domain, ceiling = (
            _open_cells(model.first_cell, row, request),
            min(request.ceiling, _LARGEST),
        )
        best, leaves, tally = results.points[r], results.leaves[r], zeros(len(totals) + 1)
        tally[COST] = math.inf
        walker = Walker(model, goal, row, domain, best, tally, change, stack, leaves, totals)
        dearest = _first_action(walker, copy_of(best), ceiling, request.first_witness)
        # Try for the proof. Failing that, prove ever higher levels out of reach, for a bound.
        bound, level, share = 0.0, ceiling, _SHARE_FOR_PROOF
        for _ in range(_MOST_LEVELS):
            if request.first_witness and tally[COST] < math.inf:
                break
            deadline, work = started + share * request.seconds, share * request.most_work
            part = Request(level, request.first_witness, deadline, work, request.clock)
            if search(walker, forest, sides, part):
                bound = tally[COST] if level == ceiling else min(level, tally[COST])
            elif share == 1:
                break
            if bound == tally[COST]:
                break
            level, share = bound + (min(tally[COST], ceiling, dearest) - bound) / 3, 1.0
        results.costs[r], results.bounds[r], results.work[r] = tally[COST], bound, tally[WORK] + 1
        verdict = verdict_of(goal, model.exact, gain_of(model, best, leaves), leaves)
        results.doubtful[r] = verdict == DOUBTFUL and tally[COST] < math.inf


@kernel
def _open_cells(first_cell: Array, row: Row, request: Request) -> Domain:
    domain = Domain(zeros(len(row.charges)), copy_of(row.origin), copy_of(row.origin))
    for f in range(len(row.origin)):
        for cell in range(first_cell[f], first_cell[f + 1]):
            for k in range(len(row.kinds)):
                if row.charges[cell, k] > min(request.ceiling, _LARGEST):
                    domain.extra[cell] = CLOSED
            if domain.extra[cell] < CLOSED:
                domain.low[f], domain.high[f] = min(domain.low[f], cell), cell + 1
    return domain


@lean_kernel
def _first_action(walker: Walker, point: Array, ceiling: float, any_will_do: bool) -> float:
    """Climb with an eye on the cost; where that fails or does not matter, by gain alone.

    Returns the highest charge of any open cell.
    """
    row, dearest = walker.row, 1e-12
    for cell in range(len(row.charges)):
        for k in range(len(row.kinds) if walker.domain.extra[cell] < CLOSED else 0):
            dearest = max(dearest, row.charges[cell, k])
    is_box = ceiling == _LARGEST or (row.kinds[0] == MAX and len(row.kinds) == 1)
    for attempt in range(int(any_will_do and is_box), 2):
        copy_into(point, row.origin)
        if walk(walker, point, ceiling, dearest * (1000 if attempt else 0.002), NONE):
            if not any_will_do:
                improve(walker, point)
            break
    return dearest
