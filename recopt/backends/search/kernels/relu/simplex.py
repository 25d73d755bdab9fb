"""A dual simplex method for  min c v  over constraints  a v >= b  that are handed in one by one.

A *basis* is n constraints A v >= b on the n columns, with the inverse of A. Its point makes them
all tight, and its duals y = c A^-1 are never negative. `pivot` exchanges one of them for a
constraint that the point violates. So no list of constraints is kept, and a node can start from
its parent's basis although its own constraints are tighter.

No bound is read off the basis. For any y >= 0, and columns within [l, u],

    c v  >=  y b + sum_j min(r_j l_j, r_j u_j),   where r = c - y A

(Neumaier and Shcherbina, 2004). `proved_bound` computes that from the constraints as given, less
the most that rounding can add, so a bad pivot can only weaken it.
"""

import math

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.relu.layout import (
    CONSTRAINTS,
    CUT,
    DUALS,
    FACTORS,
    OWNERS,
    RATES,
    RESIDUAL,
    SIDES,
    SIZES,
    VALUES,
)
from recopt.backends.search.kernels.relu.vectors import (
    add_multiple,
    clear,
    dot,
    l1_norm,
    set_multiple,
)
from recopt.compiling import lean_kernel
from recopt.tolerances import LP_DUAL_FEASIBILITY, LP_LEAST_PIVOT, LP_ZERO_ENTRY, ROUNDING_ERROR


@lean_kernel
def restart(basis: Array, n: int, objective: Array, lower: Array, upper: Array) -> None:
    """Write to `basis` the one that has each column at the bound which the objective prefers."""
    first_inverse = CONSTRAINTS + basis.shape[1]
    for j in range(n):
        if objective[j] >= 0:
            sign = 1.0
            basis[VALUES, j] = lower[j]
            basis[OWNERS, j] = NONE
        else:
            sign = -1.0
            basis[VALUES, j] = upper[j]
            basis[OWNERS, j] = j
        clear(basis[CONSTRAINTS + j], n)
        clear(basis[first_inverse + j], n)
        basis[CONSTRAINTS + j, j] = sign
        basis[first_inverse + j, j] = sign
        basis[SIDES, j] = sign * basis[VALUES, j]
        basis[DUALS, j] = abs(objective[j])
        basis[SIZES, j] = 2.0  # the coefficient is 1, and the bound is at most 1


@lean_kernel
def copy_basis(target: Array, source: Array, n: int) -> None:
    """Copy all that is in use, which leaves out the scratch space from CUT on."""
    first_inverse = CONSTRAINTS + source.shape[1]
    for part in range(CUT):
        set_multiple(target[part], 1.0, source[part], n)
    for j in range(n):
        set_multiple(target[CONSTRAINTS + j], 1.0, source[CONSTRAINTS + j], n)
        set_multiple(target[first_inverse + j], 1.0, source[first_inverse + j], n)


@lean_kernel
def compute_rates(basis: Array, n: int, form: Array) -> None:
    """Write to RATES how `form` changes as each constraint of the basis gets one unit of slack."""
    rates = basis[RATES]
    first_inverse = CONSTRAINTS + basis.shape[1]
    clear(rates, n)
    for j in range(n):
        if form[j] != 0:
            add_multiple(rates, form[j], basis[first_inverse + j], n)


@lean_kernel
def pivot(basis: Array, n: int, side: float, owner: int) -> bool:
    """Take the violated constraint ``CUT v >= side`` into the basis, in place of another.

    Returns False, and changes only RATES, if no constraint's slack can satisfy it.
    """
    cut, rates, duals, values = basis[CUT], basis[RATES], basis[DUALS], basis[VALUES]
    compute_rates(basis, n, cut)
    leaving = _ratio_test(rates, duals, n)
    if leaving == NONE:
        return False
    pivot_rate = rates[leaving]
    violation = side - dot(cut, values, n)

    entering_dual = duals[leaving] / pivot_rate
    for j in range(n):
        duals[j] = max(duals[j] - entering_dual * rates[j], 0.0)
    duals[leaving] = entering_dual

    # A rank-one update of the inverse. The point moves along the leaving constraint's edge.
    first_inverse = CONSTRAINTS + basis.shape[1]
    for j in range(n):
        inverse_row = basis[first_inverse + j]
        factor = inverse_row[leaving] / pivot_rate
        if abs(inverse_row[leaving]) > LP_ZERO_ENTRY:
            add_multiple(inverse_row, -factor, rates, n)
            values[j] += factor * violation
        inverse_row[leaving] = factor

    set_multiple(basis[CONSTRAINTS + leaving], 1.0, cut, n)
    basis[SIDES, leaving] = side
    basis[OWNERS, leaving] = owner
    basis[SIZES, leaving] = abs(side) + l1_norm(cut, n)
    return True


@lean_kernel
def _ratio_test(rates: Array, duals: Array, n: int) -> int:
    """The constraint that leaves the basis, or NONE (Harris, 1973).

    Of those whose ratio of dual to rate is about the least, it is the one with the largest rate.
    """
    ratio_limit = math.inf
    for j in range(n):
        if rates[j] > LP_LEAST_PIVOT and duals[j] + LP_DUAL_FEASIBILITY < ratio_limit * rates[j]:
            ratio_limit = (duals[j] + LP_DUAL_FEASIBILITY) / rates[j]
    leaving = NONE
    largest_rate = LP_LEAST_PIVOT
    for j in range(n):
        if rates[j] > largest_rate and duals[j] <= ratio_limit * rates[j]:
            leaving = j
            largest_rate = rates[j]
    return leaving


@lean_kernel
def proved_bound(
    basis: Array, n: int, form: Array, factors: Array, lower: Array, upper: Array
) -> float:
    """A lower bound on ``form v``, by the module's formula with the positive `factors` for y.

    Writes r to RESIDUAL.
    """
    residual = basis[RESIDUAL]
    set_multiple(residual, 1.0, form, n)
    bound = 0.0
    size = l1_norm(form, n)  # of all that is added up, which bounds the rounding error
    for j in range(n):
        if factors[j] > 0:
            add_multiple(residual, -factors[j], basis[CONSTRAINTS + j], n)
            bound += factors[j] * basis[SIDES, j]
            size += factors[j] * basis[SIZES, j]
    for j in range(n):
        bound += min(residual[j] * lower[j], residual[j] * upper[j])
    bound -= (2 * n + 16) * ROUNDING_ERROR * size
    return bound if abs(bound) < math.inf else -math.inf


@lean_kernel
def proves_infeasible(basis: Array, n: int, side: float, lower: Array, upper: Array) -> bool:
    """Whether the basis's constraints provably exclude the cut that `pivot` has just refused.

    The negated rates are the Farkas multipliers. Writes to CUT and FACTORS.
    """
    set_multiple(basis[FACTORS], -1.0, basis[RATES], n)
    set_multiple(basis[CUT], -1.0, basis[CUT], n)
    least_of_negated = proved_bound(basis, n, basis[CUT], basis[FACTORS], lower, upper)
    return least_of_negated > 16 * ROUNDING_ERROR * abs(side) - side
