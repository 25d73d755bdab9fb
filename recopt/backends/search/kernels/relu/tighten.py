"""Tighter ranges at a node: from its own ranges, and from its linear program.

At an optimal basis, let the constraints have the slacks s >= 0. The objective rises by y s, and any
form g by t s, where t are its rates (see `compute_rates`). Within the objective's cutoff,
y s <= cutoff - c v, so g falls by at most

    (cutoff - c v) max_j (-t_j / y_j).

That is reduced-cost fixing, also for a coordinate that is not at a bound. It decides many whole
numbers without a pivot. Each new range is proved by `proved_bound` before it is used.
"""

import math

from recopt.backends.search.kernels.common import (
    ALL,
    ANY,
    LEAF,
    NONE,
    OPEN,
    REQUIRED,
    Array,
    Record,
)
from recopt.backends.search.kernels.relu.envelopes import make_facets
from recopt.backends.search.kernels.relu.grow import line_range
from recopt.backends.search.kernels.relu.layout import (
    CUT,
    DUALS,
    FACTORS,
    FORM,
    RATES,
    VALUES,
    LinearRelaxation,
    NetworkRow,
)
from recopt.backends.search.kernels.relu.segments import allowed_from
from recopt.backends.search.kernels.relu.simplex import compute_rates, proved_bound
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, dot, set_multiple
from recopt.compiling import lean_kernel
from recopt.tolerances import LP_ZERO_RATE, ROUNDING_ERROR

_WORTHWHILE = 0.1  # the share of a range that must come off, for a proof to be worth its time


@lean_kernel
def propagate(row: NetworkRow, lp: LinearRelaxation, node: Array) -> bool:
    """Make the columns' bounds and the envelopes those of the node. False if the node is empty.

    Also narrows the node's ranges of undecided units, and of the constraints that must hold.
    """
    state = lp.state
    for k in range(state.coordinate_count):
        coordinate = lp.coordinates[k]
        if node[k].low > node[k].high:
            return False
        lp.lower[k] = (node[k].low - coordinate.origin) / coordinate.scale
        lp.upper[k] = (node[k].high - coordinate.origin) / coordinate.scale
    for e in range(state.envelope_count):
        envelope = lp.envelopes[e]
        k = envelope.coordinate
        if envelope.low != node[k].low or envelope.high != node[k].high:
            make_facets(row, envelope, lp.coordinates[k], lp.facets, node[k].low, node[k].high)
    for k in range(state.line_count):  # in the order of the layers
        line, limits = lp.lines[k], line_range(lp, node, k)
        if line.output != NONE:
            if limits.low < 0 < limits.high:
                low, high = interval_bounds(lp, lp.forms[k], line.constant)
                limits.low = max(limits.low, low)
                limits.high = min(limits.high, high)
            lp.lower[line.output] = max(limits.low, 0.0)
            lp.upper[line.output] = max(limits.high, 0.0)
        if limits.low > limits.high:
            return False
    return _require_constraints(row, lp, node)


@lean_kernel
def interval_bounds(lp: LinearRelaxation, form: Array, constant: float) -> tuple[float, float]:
    """The range of ``form v + constant`` within the columns' bounds, rounded outward."""
    n = lp.state.column_count
    low = high = constant
    size = abs(constant)
    for j in range(n):
        at_lower, at_upper = form[j] * lp.lower[j], form[j] * lp.upper[j]
        low += min(at_lower, at_upper)
        high += max(at_lower, at_upper)
        size += abs(form[j])
    noise = (n + 4) * ROUNDING_ERROR * size
    return low - noise, high + noise


@lean_kernel
def _require_constraints(row: NetworkRow, lp: LinearRelaxation, node: Array) -> bool:
    """Mark the clauses that must hold at the node, and put their constraints into the ranges.

    Returns False if a required ANY has no child left.
    """
    child_ranges = node[len(lp.coordinates) + len(lp.lines) :]
    row.clauses[0].status = REQUIRED
    for c in range(len(row.clauses)):  # parents before their children
        clause, children = row.clauses[c], child_ranges[c]
        is_required = clause.status == REQUIRED
        if clause.kind == LEAF:
            k = row.constraints[clause.constraint].line
            if is_required and k != NONE:
                line_range(lp, node, k).low = lp.lines[k].rhs
            continue
        if is_required and clause.kind == ANY and children.low > children.high:
            return False
        for child in range(clause.first, clause.stop):
            is_only_one_left = children.low == child == children.high
            if is_required and (clause.kind == ALL or is_only_one_left):
                row.clauses[child].status = REQUIRED
            else:
                row.clauses[child].status = OPEN
    return True


@lean_kernel
def reduced_cost_fixing(
    row: NetworkRow, lp: LinearRelaxation, node: Array, basis: Array, cutoff: float
) -> bool:
    """Narrow the coordinates' ranges at the node, from an optimal basis. True if it did."""
    state, form = lp.state, basis[FORM]
    n = state.column_count
    room = max(cutoff - dot(lp.objective, basis[VALUES], n), 0.0)
    is_narrowed = False
    for k in range(state.coordinate_count):
        low, high = lp.lower[k], lp.upper[k]
        if not low < high:
            continue
        clear(form, n)
        form[k] = 1.0
        compute_rates(basis, n, form)
        state.work += n / 2
        for sign in (1.0, -1.0):  # a lower bound on the coordinate, and then on its negative
            ratio = _largest_ratio(basis[RATES], basis[DUALS], sign, n)
            end = low if sign > 0 else high
            narrowing = sign * (basis[VALUES, k] - end) - ratio * room
            if narrowing > _WORTHWHILE * (high - low):
                bound = _bound_within_cutoff(lp, basis, sign, ratio, cutoff)
                _apply_bound(row, lp.coordinates[k], node[k], sign, bound)
                is_narrowed = True
                state.work += n / 2
    return is_narrowed


@lean_kernel
def _largest_ratio(rates: Array, duals: Array, sign: float, n: int) -> float:
    """The most that `sign` times the form can fall while the objective rises by 1."""
    ratio = 0.0
    for j in range(n):
        if -sign * rates[j] > ratio * duals[j] + LP_ZERO_RATE:
            ratio = -sign * rates[j] / duals[j]
            if ratio == math.inf:
                break
    return ratio


@lean_kernel
def _bound_within_cutoff(
    lp: LinearRelaxation, basis: Array, sign: float, ratio: float, cutoff: float
) -> float:
    """A proved lower bound on ``sign * FORM``, wherever the objective is at most `cutoff`.

    The basis is dual feasible for ``sign * FORM + ratio * objective``, so it bounds that sum.
    """
    n = lp.state.column_count
    combined, factors = basis[CUT], basis[FACTORS]
    set_multiple(combined, sign, basis[FORM], n)
    add_multiple(combined, ratio, lp.objective, n)
    set_multiple(factors, sign, basis[RATES], n)
    add_multiple(factors, ratio, basis[DUALS], n)
    noise = 8 * ROUNDING_ERROR * n * (1 + ratio * (1 + abs(cutoff)))
    return proved_bound(basis, n, combined, factors, lp.lower, lp.upper) - ratio * cutoff - noise


@lean_kernel
def _apply_bound(
    row: NetworkRow, coordinate: Record, limits: Record, sign: float, bound: float
) -> None:
    """Narrow `limits` on the variable's values, given that ``sign * coordinate >= bound``."""
    end = coordinate.origin + coordinate.scale * sign * bound
    end -= sign * 2 * ROUNDING_ERROR * (abs(end) + coordinate.scale)
    end = allowed_from(row.segments, coordinate.first, coordinate.stop, end, sign)
    if sign > 0:
        limits.low = max(limits.low, end)
    else:
        limits.high = min(limits.high, end)
