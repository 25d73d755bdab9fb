"""A dual simplex method for  min c v  over constraints  a v >= b  that are handed in one by one.

A *basis* is n constraints A v >= b on the n LP variables, with the inverse of A. Its point makes
them all tight, and its duals y = c A^-1 are never negative. `admit` exchanges one of them for a
constraint that the point breaks. So no list of constraints is kept, and a node can start from
its parent's basis although its own constraints are tighter.

No bound is read off the basis. For any y >= 0, and LP variables within [l, u],

    c v  >=  y b + sum_i min(r_i l_i, r_i u_i),   where r = c - y A

(Neumaier and Shcherbina, 2004). `proved` computes that from the constraints as given, less the
most that rounding can add, so a bad pivot can only weaken it.
"""

import math

from recopt.backends.search.kernels.relu.layout import (
    CONSTRAINTS,
    CUT,
    DUALS,
    FACTORS,
    LAST_BIT,
    OWNERS,
    RATES,
    RESIDUAL,
    SIDES,
    SIZES,
    VALUES,
)
from recopt.backends.search.kernels.trees.layout import NONE, Array
from recopt.compiling import lean_kernel

_LEAST_PIVOT = 1e-9
_TIE = 1e-13  # by how much a dual may turn negative, to allow a larger pivot (Harris, 1973)
_CANCELLED = 1e-14


@lean_kernel
def add_multiple(target: Array, factor: float, source: Array, n: int) -> None:
    for i in range(n):
        target[i] += factor * source[i]


@lean_kernel
def set_multiple(target: Array, factor: float, source: Array, n: int) -> None:
    for i in range(n):
        target[i] = factor * source[i]


@lean_kernel
def clear(target: Array, n: int) -> None:
    for i in range(n):
        target[i] = 0.0


@lean_kernel
def dot(left: Array, right: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@lean_kernel
def magnitude(form: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += abs(form[i])
    return total


@lean_kernel
def restart(basis: Array, n: int, objective: Array, lower: Array, upper: Array) -> None:
    """Each LP variable at the bound that the objective prefers."""
    first_inverse = CONSTRAINTS + basis.shape[1]
    for j in range(n):
        sign = 1.0 if objective[j] >= 0 else -1.0
        clear(basis[CONSTRAINTS + j], n)
        clear(basis[first_inverse + j], n)
        basis[CONSTRAINTS + j, j] = basis[first_inverse + j, j] = sign
        basis[VALUES, j] = lower[j] if sign > 0 else upper[j]
        basis[SIDES, j], basis[DUALS, j] = sign * basis[VALUES, j], abs(objective[j])
        basis[SIZES, j], basis[OWNERS, j] = 2.0, j if sign < 0 else -1


@lean_kernel
def copy_basis(target: Array, source: Array, n: int) -> None:
    for line in range(CUT):
        set_multiple(target[line], 1.0, source[line], n)
    for j in range(CONSTRAINTS, CONSTRAINTS + n):
        set_multiple(target[j], 1.0, source[j], n)
        set_multiple(target[j + source.shape[1]], 1.0, source[j + source.shape[1]], n)


@lean_kernel
def rates_of(basis: Array, n: int, form: Array) -> None:
    """Write to RATES how `form` changes as each constraint of the basis gets one unit of slack."""
    rates, first_inverse = basis[RATES], CONSTRAINTS + basis.shape[1]
    clear(rates, n)
    for i in range(n):
        if form[i] != 0:
            add_multiple(rates, form[i], basis[first_inverse + i], n)


@lean_kernel
def admit(basis: Array, n: int, side: float, owner: int) -> bool:
    """Pivot on the broken constraint ``CUT v >= side``. False if no slack can mend it."""
    cut, rates, duals, values = basis[CUT], basis[RATES], basis[DUALS], basis[VALUES]
    rates_of(basis, n, cut)
    leaving = _leaving(rates, duals, n)
    if leaving == NONE:
        return False
    pivot, first_inverse = rates[leaving], CONSTRAINTS + basis.shape[1]
    shortfall, dual = side - dot(cut, values, n), duals[leaving] / pivot
    for j in range(n):
        duals[j] = max(duals[j] - dual * rates[j], 0.0)
    duals[leaving] = dual
    for i in range(n):
        line = basis[first_inverse + i]
        factor = line[leaving] / pivot
        if abs(line[leaving]) > _CANCELLED:
            add_multiple(line, -factor, rates, n)
            values[i] += factor * shortfall
        line[leaving] = factor
    set_multiple(basis[CONSTRAINTS + leaving], 1.0, cut, n)
    basis[SIDES, leaving], basis[OWNERS, leaving] = side, owner
    basis[SIZES, leaving] = abs(side) + magnitude(cut, n)
    return True


@lean_kernel
def _leaving(rates: Array, duals: Array, n: int) -> int:
    """Of the constraints whose slack mends the cut about as cheaply as any, the quickest."""
    limit, leaving, largest = math.inf, NONE, _LEAST_PIVOT
    for j in range(n):
        if rates[j] > _LEAST_PIVOT and duals[j] + _TIE < limit * rates[j]:
            limit = (duals[j] + _TIE) / rates[j]
    for j in range(n):
        if rates[j] > largest and duals[j] <= limit * rates[j]:
            leaving, largest = j, rates[j]
    return leaving


@lean_kernel
def proved(basis: Array, n: int, form: Array, factors: Array, lower: Array, upper: Array) -> float:
    """A lower bound on ``form v`` from the positive `factors` of the basis's constraints."""
    residual, bound, size = basis[RESIDUAL], 0.0, magnitude(form, n)
    set_multiple(residual, 1.0, form, n)
    for j in range(n):
        if factors[j] > 0:
            add_multiple(residual, -factors[j], basis[CONSTRAINTS + j], n)
            bound, size = bound + factors[j] * basis[SIDES, j], size + factors[j] * basis[SIZES, j]
    for i in range(n):
        bound += min(residual[i] * lower[i], residual[i] * upper[i])
    bound -= (2 * n + 16) * LAST_BIT * size
    return bound if abs(bound) < math.inf else -math.inf


@lean_kernel
def is_refuted(basis: Array, n: int, side: float, lower: Array, upper: Array) -> bool:
    """Whether the basis's constraints exclude the cut that `admit` has just turned down."""
    set_multiple(basis[FACTORS], -1.0, basis[RATES], n)
    set_multiple(basis[CUT], -1.0, basis[CUT], n)
    return (
        proved(basis, n, basis[CUT], basis[FACTORS], lower, upper)
        > 16 * LAST_BIT * abs(side) - side
    )
