"""Narrow a node's open cells by the cost ceiling and the limits on changes."""

import numpy as np

from recopt.backends.search.kernels.layout import ROOT, SUM, Array, Domain, Model, Row
from recopt.backends.search.kernels.pricing import accumulate, cost_with
from recopt.backends.search.kernels.walk import side_of
from recopt.compiling import kernel


@kernel
def whole_domain(model: Model, row: Row) -> Domain:
    extra = np.empty(len(row.charges))
    for cell in range(len(extra)):
        extra[cell] = 0.0
        for k in range(len(row.kinds)):
            if np.isinf(row.charges[cell, k]):
                extra[cell] = np.inf
    return Domain(extra, model.first_cell[:-1].copy(), model.first_cell[1:].copy())


@kernel
def copied(domain: Domain) -> Domain:
    return Domain(domain.extra.copy(), domain.low.copy(), domain.high.copy())


@kernel
def keep_side(model: Model, domain: Domain, condition: int, side: int) -> None:
    f = model.feature[condition]
    first_run, run_start, run_stop = model.first_run, model.run_start, model.run_stop
    for cell in range(domain.low[f], domain.high[f]):
        if side_of(first_run, run_start, run_stop, condition, cell) != side:
            domain.extra[cell] = np.inf


@kernel
def keep_only(domain: Domain, f: int, kept: int) -> None:
    for cell in range(domain.low[f], domain.high[f]):
        if cell != kept:
            domain.extra[cell] = np.inf


@kernel
def narrow(row: Row, domain: Domain, ceiling: float, nearest: Array) -> float:
    """Close the cells that are out of reach, and put the cheapest open ones in `nearest`.

    Returns what is left of the ceiling after the least possible cost; negative if nothing is open.
    """
    if not _apply_limits(row, domain):
        return -1.0
    kinds, charges, extra = row.kinds, row.charges, domain.extra
    least = _least_charges(row, domain, nearest)
    totals, others = np.zeros(len(kinds)), np.zeros(len(kinds))
    cost = 0.0
    for k in range(len(kinds)):
        for f in range(len(nearest)):
            totals[k] = accumulate(kinds[k], totals[k], least[f, k])
        cost += np.sqrt(totals[k]) if kinds[k] == ROOT else totals[k]
    if np.isinf(cost) or cost > ceiling:
        return -1.0
    for f in range(len(nearest)):
        for k in range(len(kinds)):  # a maximum keeps its own feature's least, which does no harm
            own = least[f, k] if kinds[k] == SUM else least[f, k] ** 2 * (kinds[k] == ROOT)
            others[k] = max(totals[k] - own, 0.0)
        for cell in range(domain.low[f], domain.high[f]):
            if np.isinf(extra[cell]) or cost_with(kinds, others, charges, cell) > ceiling:
                extra[cell] = np.inf
            else:
                extra[cell] = charges[cell, 0] - least[f, 0] if kinds[0] == SUM else 0.0
        if not _shrink_range(domain, f):
            return -1.0
    return ceiling - cost


@kernel
def _apply_limits(row: Row, domain: Domain) -> bool:
    """Once a limit is used up by features that must move, the others stay."""
    for limit in range(len(row.most)):
        forced = 0
        for f in range(len(row.origin)):
            forced += row.among[limit, f] and np.isinf(domain.extra[row.origin[f]])
        if forced > row.most[limit]:
            return False
        for f in range(len(row.origin) if forced == row.most[limit] else 0):
            if row.among[limit, f] and not np.isinf(domain.extra[row.origin[f]]):
                keep_only(domain, f, row.origin[f])
    return True


@kernel
def _least_charges(row: Row, domain: Domain, nearest: Array) -> Array:
    """Features by terms: the least that any open cell is charged."""
    charges, extra = row.charges, domain.extra
    least = np.full((len(nearest), len(row.kinds)), np.inf)
    for f in range(len(nearest)):
        cheapest = np.inf
        for cell in range(domain.low[f], domain.high[f]):
            if np.isinf(extra[cell]):
                continue
            total = -1.0 * (cell == row.origin[f])
            for k in range(charges.shape[1]):
                least[f, k] = min(least[f, k], charges[cell, k])
                total += charges[cell, k]
            if total < cheapest:
                cheapest, nearest[f] = total, cell
    return least


@kernel
def _shrink_range(domain: Domain, f: int) -> bool:
    low, high, extra = domain.low, domain.high, domain.extra
    while low[f] < high[f] and np.isinf(extra[low[f]]):
        low[f] += 1
    while low[f] < high[f] and np.isinf(extra[high[f] - 1]):
        high[f] -= 1
    return low[f] < high[f]
