"""Solve a block of rows: a first action by local search, then the proof."""

import numpy as np

from recopt.backends.search.kernels.branch import search
from recopt.backends.search.kernels.domain import narrow, whole_domain
from recopt.backends.search.kernels.layout import (
    MAX,
    Array,
    Best,
    Goal,
    Limits,
    Live,
    Model,
    Request,
    Row,
)
from recopt.backends.search.kernels.local import Walker, climb, improve
from recopt.backends.search.kernels.pricing import copy_into
from recopt.backends.search.kernels.prune import Sides, new_sides, whole_forest
from recopt.backends.search.kernels.walk import DOUBTFUL, verdict_of
from recopt.compiling import entry_kernel, kernel

_SHARE_FOR_PROOF = 0.9  # of a row's time; if that fails, the rest goes to a lower bound
_LARGEST = 1e300  # a ceiling that every allowed cell is within, and no other


@entry_kernel
def solve_rows(
    model: Model,
    goal: Goal,
    limits: Limits,
    kinds: Array,
    charges: Array,
    origins: Array,
    request: Request,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Each row's best point, its cost, a lower bound, the work done, and, where rounding may
    refuse the point, a flag and its leaves."""
    count = len(origins)
    points, leaves = origins.copy(), np.full((count, len(model.roots)), 0)
    costs, bounds, work = np.full(count, np.inf), np.zeros(count), np.full(count, 1.0)
    doubtful = np.zeros(count, np.bool_)
    forest, sides = whole_forest(model), new_sides(model)
    change, totals = np.empty(charges.shape[1]), np.empty(len(kinds))
    stack = np.empty((len(model.condition), 3), np.int32)
    for r in range(count):
        if np.isinf(request.clock[0]):
            break
        row = Row(kinds, charges[r], origins[r], limits.among, limits.most)
        best = Best(points[r], costs[r : r + 1], np.full(3, 1.0))
        domain = whole_domain(model, row)
        walker = Walker(
            model, goal, row, domain, best, request.first_witness, change, stack, leaves[r], totals
        )
        bounds[r] = _solve_row(walker, forest, sides, request)
        work[r] = best.work[0]
        request.clock[20] += best.work[1]
        request.clock[21] += best.work[2]
        request.clock[22] += best.work[0]
        if costs[r] < np.inf:
            doubtful[r] = verdict_of(model, goal, points[r], leaves[r]) == DOUBTFUL
    return points, costs, bounds, work, doubtful, leaves


@kernel
def _solve_row(walker: Walker, forest: Live, sides: Sides, request: Request) -> float:
    """Leave the best action in `walker.best`, and return a lower bound on the cost."""
    started, best, ceiling = request.clock[0], walker.best, min(request.ceiling, _LARGEST)
    tune = request.clock[1:]
    if narrow(walker.row, walker.domain, ceiling, walker.row.origin.copy()) < 0:
        return np.inf
    _first_action(walker, ceiling)
    if request.first_witness and best.cost[0] < np.inf:
        return 0.0
    if search(
        walker, forest, sides, ceiling, request, started + _SHARE_FOR_PROOF * request.seconds, tune
    ):
        return best.cost[0]
    if request.first_witness and best.cost[0] < np.inf:
        return 0.0
    bound, top = 0.0, min(best.cost[0], ceiling, _dearest_cell(walker))
    more = Request(
        ceiling, request.first_witness, 0.0, request.most_work / _SHARE_FOR_PROOF, request.clock
    )
    for _ in range(40):
        level = bound + (min(best.cost[0], top) - bound) / 3
        if not search(walker, forest, sides, level, more, started + request.seconds, tune):
            break
        if best.cost[0] <= level:
            return best.cost[0]
        bound = level
    return bound


@kernel
def _first_action(walker: Walker, ceiling: float) -> None:
    """Climb with an eye on the cost; where any action will do, or that fails, by gain alone."""
    row = walker.row
    point, dearest = row.origin.copy(), _dearest_cell(walker) + 1e-12
    is_box = row.kinds[0] == MAX and len(row.kinds) == 1
    if not (walker.first_witness and (is_box or ceiling == _LARGEST)):
        climb(walker, point, ceiling, 0.002 * dearest, -1)
    if np.isinf(walker.best.cost[0]):
        copy_into(point, row.origin)
        climb(walker, point, ceiling, 1000 * dearest, -1)
    if walker.best.cost[0] < np.inf and not walker.first_witness:
        improve(walker)


@kernel
def _dearest_cell(walker: Walker) -> float:
    dearest, charges = 0.0, walker.row.charges
    for cell in range(len(charges)):
        for k in range(charges.shape[1] if walker.domain.extra[cell] < np.inf else 0):
            dearest = max(dearest, charges[cell, k])
    return dearest
