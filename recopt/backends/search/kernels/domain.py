"""Narrow a node's open cells by the cost ceiling and the limits on changes."""

import math

from recopt.backends.search.kernels.arrays import copy_of, zeros
from recopt.backends.search.kernels.layout import ROOT, SUM, Array, Conditions, Domain, Row
from recopt.backends.search.kernels.pricing import accumulate, cost_with
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel, lean_kernel

CLOSED = math.inf


@kernel
def copied(domain: Domain) -> Domain:
    return Domain(copy_of(domain.extra), copy_of(domain.low), copy_of(domain.high))


@lean_kernel
def keep_side(conditions: Conditions, domain: Domain, test: int, side: int) -> None:
    f = conditions.feature[test]
    for cell in range(domain.low[f], domain.high[f]):
        if side_of(conditions.first, conditions.runs, test, cell) != side:
            domain.extra[cell] = CLOSED


@lean_kernel
def keep_only(domain: Domain, f: int, kept: int) -> None:
    for cell in range(domain.low[f], domain.high[f]):
        if cell != kept:
            domain.extra[cell] = CLOSED


@kernel
def narrow(row: Row, domain: Domain, ceiling: float, nearest: Array) -> float:
    """Close the cells that are out of reach, and put the cheapest open ones in `nearest`.

    Returns what is left of the ceiling after the least possible cost; negative if nothing is open.
    """
    terms = len(row.kinds)
    least, totals, others = zeros(len(nearest) * terms), zeros(terms), zeros(terms)
    if not _apply_limits(row, domain):
        return -1.0
    cost = _least_cost(row, domain, nearest, least, totals)
    if cost > ceiling:
        return -1.0
    for f in range(len(nearest)):
        for k in range(terms):  # a maximum keeps its own feature's least, which does no harm
            own = least[f * terms + k]
            own = own if row.kinds[k] == SUM else own * own * (row.kinds[k] == ROOT)
            others[k] = max(totals[k] - own, 0.0)
        if not _close_dear_cells(row, domain, f, others, least[f * terms], ceiling):
            return -1.0
    return ceiling - cost


@lean_kernel
def _apply_limits(row: Row, domain: Domain) -> bool:
    """Once a limit is used up by features that must move, the others stay."""
    for limit in range(len(row.most)):
        forced = 0
        for f in range(len(row.origin)):
            forced += row.among[limit, f] and domain.extra[row.origin[f]] == CLOSED
        if forced > row.most[limit]:
            return False
        for f in range(len(row.origin) if forced == row.most[limit] else 0):
            if row.among[limit, f] and domain.extra[row.origin[f]] < CLOSED:
                keep_only(domain, f, row.origin[f])
    return True


@lean_kernel
def _least_cost(row: Row, domain: Domain, nearest: Array, least: Array, totals: Array) -> float:
    """Fill in each feature's least charge under each term, and each term's total of those."""
    terms, cost = len(row.kinds), 0.0
    for f in range(len(nearest)):
        cheapest = math.inf
        for k in range(terms):
            least[f * terms + k] = math.inf
        for cell in range(domain.low[f], domain.high[f]):
            total = -1.0 * (cell == row.origin[f]) + (
                0.0 if domain.extra[cell] < CLOSED else CLOSED
            )
            for k in range(terms if total < CLOSED else 0):
                least[f * terms + k] = min(least[f * terms + k], row.charges[cell, k])
                total += row.charges[cell, k]
            if total < cheapest:
                cheapest, nearest[f] = total, cell
        for k in range(terms):
            totals[k] = accumulate(row.kinds[k], totals[k], least[f * terms + k])
    for k in range(terms):
        cost += math.sqrt(totals[k]) if row.kinds[k] == ROOT else totals[k]
    return cost


@lean_kernel
def _close_dear_cells(
    row: Row, domain: Domain, f: int, others: Array, cheapest: float, ceiling: float
) -> bool:
    """Price one feature's cells, and shrink its range to those left open. False if none is."""
    extra, low, high = domain.extra, domain.high[f], domain.low[f]
    for cell in range(domain.low[f], domain.high[f]):
        if extra[cell] == CLOSED or cost_with(row.kinds, others, row.charges, cell) > ceiling:
            extra[cell] = CLOSED
        else:
            extra[cell] = row.charges[cell, 0] - cheapest if row.kinds[0] == SUM else 0.0
            low, high = min(low, cell), cell + 1
    domain.low[f], domain.high[f] = low, high
    return low < high
