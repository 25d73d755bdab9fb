"""Tighter ranges at a node: from its own ranges, and from its linear program.

At an optimal basis, let the constraints have the slacks s >= 0. The objective rises by y s, and any
form g by t s, where t is its `rates_of`. Within the cap, y s <= cap - c v, so g falls by at most

    (cap - c v) max_j (-t_j / y_j).

That is reduced-cost fixing for forms instead of LP variables. It decides many units and whole
numbers without a pivot. Each new range is `proved` before it is used.
"""

import math

from recopt.backends.search.kernels.relu.hulls import envelop
from recopt.backends.search.kernels.relu.layout import (
    ALL,
    CUT,
    DUALS,
    FACTORS,
    FORM,
    LAST_BIT,
    LEAF,
    RATES,
    VALUES,
    Model,
    Row,
)
from recopt.backends.search.kernels.relu.segments import allowed_from
from recopt.backends.search.kernels.relu.simplex import (
    add_multiple,
    clear,
    dot,
    proved,
    rates_of,
    set_multiple,
)
from recopt.backends.search.kernels.trees.layout import NONE, Array
from recopt.compiling import lean_kernel

_NO_RATE = 1e-10
_WORTHWHILE = 0.1  # of a range


@lean_kernel
def propagate(row: Row, model: Model, node: Array) -> bool:
    """Bring the LP variables' bounds and the envelopes in line with the node. False if it is
    empty."""
    size, ranges = model.size, node[len(model.coordinates) :]
    for k in range(size.coordinates):
        coordinate = model.coordinates[k]
        if node[k].low > node[k].high:
            return False
        model.lower[k] = (node[k].low - coordinate.origin) / coordinate.scale
        model.upper[k] = (node[k].high - coordinate.origin) / coordinate.scale
    for e in range(size.envelopes):
        envelope = model.envelopes[e]
        k = envelope.coordinate
        if envelope.low != node[k].low or envelope.high != node[k].high:
            envelop(row, envelope, model.coordinates[k], model.facets, node[k].low, node[k].high)
    for k in range(size.lines):
        line, own = model.lines[k], ranges[k]
        if line.output != NONE:
            if own.low < 0 < own.high:
                low, high = interval(model, model.forms[k], line.constant)
                own.low, own.high = max(own.low, low), min(own.high, high)
            model.lower[line.output] = max(own.low, 0.0)
            model.upper[line.output] = max(own.high, 0.0)
        if own.low > own.high:
            return False
    return _require(row, model, node)


@lean_kernel
def interval(model: Model, form: Array, constant: float) -> tuple[float, float]:
    low, high, size, n = constant, constant, abs(constant), model.size.lp_variables
    for i in range(n):
        one, other = form[i] * model.lower[i], form[i] * model.upper[i]
        low, high, size = low + min(one, other), high + max(one, other), size + abs(form[i])
    noise = (n + 4) * LAST_BIT * size
    return low - noise, high + noise


@lean_kernel
def _require(row: Row, model: Model, node: Array) -> bool:
    """Put each constraint that must hold at the node into its line's range."""
    ranges = node[len(model.coordinates) :]
    choices = ranges[len(model.lines) :]
    row.clauses[0].is_required = True
    for c in range(len(row.clauses)):
        clause, own = row.clauses[c], choices[c]
        if clause.kind != LEAF:
            if clause.is_required and clause.kind != ALL and own.low > own.high:
                return False
            for child in range(clause.first, clause.stop):
                is_due = clause.kind == ALL or own.low == child == own.high
                row.clauses[child].is_required = clause.is_required and is_due
        elif clause.is_required and row.constraints[clause.constraint].line != NONE:
            k = row.constraints[clause.constraint].line
            ranges[k].low = model.lines[k].need
    return True


@lean_kernel
def narrow(row: Row, model: Model, node: Array, basis: Array, cap: float) -> float:
    """Narrow the coordinates and the undecided units. Returns the sum of the shares taken off."""
    size, n, form, taken = model.size, model.size.lp_variables, basis[FORM], 0.0
    room = max(cap - dot(model.objective, basis[VALUES], n), 0.0)
    for k in range(size.coordinates + size.lines):
        low, high, constant = _undecided(model, node, k, form)
        if not low < high:
            continue
        rates_of(basis, n, form)
        now, size.work = dot(form, basis[VALUES], n) + constant, size.work + n / 2
        for way in (1.0, -1.0):
            price, end = _price(basis[RATES], basis[DUALS], way, n), low if way > 0 else high
            activity = way * (now - end) - price * room
            if activity > _WORTHWHILE * (high - low):
                bound = _priced_bound(model, basis, way, price, cap) + way * constant
                _raise(row, model, node, k, way, bound)
                taken, size.work = taken + activity / (high - low), size.work + n / 2
    return taken


@lean_kernel
def _undecided(model: Model, node: Array, k: int, form: Array) -> tuple[float, float, float]:
    """The range, constant and `form` of coordinate k, or of the line that many further on.

    The range is empty if nothing is gained by narrowing it.
    """
    n, at = model.size.lp_variables, k - model.size.coordinates
    if at < 0:
        clear(form, n)
        form[k] = 1.0
        return model.lower[k], model.upper[k], 0.0
    own = node[len(model.coordinates) + at]
    if model.lines[at].output == NONE or not own.low < 0 < own.high:
        return 0.0, 0.0, 0.0
    set_multiple(form, 1.0, model.forms[at], n)
    return own.low, own.high, model.lines[at].constant


@lean_kernel
def _price(rates: Array, duals: Array, way: float, n: int) -> float:
    """The most that `way` times the form can fall for a unit of the objective."""
    price = 0.0
    for j in range(n):
        if -way * rates[j] > price * duals[j] + _NO_RATE:
            price = -way * rates[j] / duals[j]
            if price == math.inf:
                break
    return price


@lean_kernel
def _priced_bound(model: Model, basis: Array, way: float, price: float, cap: float) -> float:
    n, mixed, factors = model.size.lp_variables, basis[CUT], basis[FACTORS]
    set_multiple(mixed, way, basis[FORM], n)
    add_multiple(mixed, price, model.objective, n)
    set_multiple(factors, way, basis[RATES], n)
    add_multiple(factors, price, basis[DUALS], n)
    noise = 8 * LAST_BIT * n * (1 + price * (1 + abs(cap)))
    return proved(basis, n, mixed, factors, model.lower, model.upper) - price * cap - noise


@lean_kernel
def _raise(row: Row, model: Model, node: Array, k: int, way: float, bound: float) -> None:
    """Note that `way` times what `_undecided` numbers k is at least `bound`."""
    end, at = way * bound, k - model.size.coordinates
    if at < 0:
        coordinate = model.coordinates[k]
        end = coordinate.origin + coordinate.scale * end
        end -= way * 2 * LAST_BIT * (abs(end) + coordinate.scale)
        end = allowed_from(row.segments, coordinate.first, coordinate.stop, end, way)
    own = node[k if at < 0 else len(model.coordinates) + at]
    if way > 0:
        own.low = max(own.low, end)
    else:
        own.high = min(own.high, end)
