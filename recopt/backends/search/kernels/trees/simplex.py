"""A small dense dual simplex method, for  min c x  subject to  A x >= b  and  0 <= x <= u.

With c >= 0, the start x = 0 is dual feasible. The bound is not read off the tableau. It is computed
from the duals y >= 0 and the program as given (Neumaier and Shcherbina, 2004),

    y b + sum_j min(0, c_j - y A_j) u_j,

so a bad pivot can only weaken it. With c = 0, a positive value proves that there is no solution.
"""

import math

import numpy as np

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import zeros
from recopt.compiling import kernel, lean_kernel

_CANCELLED = 1e-13  # a difference this small against its terms is 0
_VIOLATED = 1e-14


@kernel
def minimise(program: Array, upper: Array, x: Array) -> float:
    """A lower bound, or inf; `x` gets the solution. `program` is ``[[A, -b], [c, 0]]``.

    Line i of the tableau gives the variable ``names[n + i]`` in terms of ``names[:n]``, which are
    at their bounds. Variables from n on are the rows' slacks.
    """
    m, n = program.shape[0] - 1, len(x)
    tableau, names = np.empty((m + 1, n + 1), np.float64), np.empty(n + m, np.int64)
    values, duals = zeros(n + m), zeros(m)
    for i in range(m + 1):
        for j in range(n + 1):
            tableau[i, j] = program[i, j]
    for k in range(n + m):
        names[k] = k
    line, direction = NONE, 0.0
    for _ in range(20 * (n + m)):
        line, direction = _violated_line(tableau, names, upper, values)
        column = NONE if line == NONE else _entering(tableau, names, values, line, direction)
        if column == NONE:
            break
        values[names[n + line]] = 0.0 if direction > 0 else upper[names[n + line]]
        _pivot(tableau, line, column)
        names[column], names[n + line] = names[n + line], names[column]
    for j in range(n):
        x[j] = min(max(values[j], 0.0), upper[j])
    if line != NONE:
        _read_duals(tableau, names, line, -direction, duals)
        if _dual_bound(program, upper, duals, 0.0) > 0:
            return math.inf
    _read_duals(tableau, names, m, 1.0, duals)
    return max(_dual_bound(program, upper, duals, 1.0), 0.0)


@lean_kernel
def _violated_line(tableau: Array, names: Array, upper: Array, values: Array) -> tuple[int, float]:
    """The first basic variable out of its bounds (Bland's rule), and which way it must go."""
    n, line, direction = len(upper), NONE, 0.0
    for i in range(len(tableau) - 1):
        name, value, size = names[n + i], tableau[i, n], abs(tableau[i, n])
        for j in range(n):
            value += tableau[i, j] * values[names[j]]
            size += abs(tableau[i, j] * values[names[j]])
        values[name] = value
        is_over = name < n and value > upper[name] + _VIOLATED * size
        if (is_over or value < -_VIOLATED * size) and (line == NONE or name < names[n + line]):
            line, direction = i, -1.0 if is_over else 1.0
    return line, direction


@lean_kernel
def _entering(tableau: Array, names: Array, values: Array, line: int, direction: float) -> int:
    """Of the variables that can move the line its way, the one that does so most cheaply."""
    column, least = NONE, math.inf
    for j in range(tableau.shape[1] - 1):
        if direction * tableau[line, j] * (-1.0 if values[names[j]] else 1.0) > 0:
            ratio = abs(tableau[-1, j] / tableau[line, j])
            if ratio < least or (ratio == least and column != NONE and names[j] < names[column]):
                column, least = j, ratio
    return column


@lean_kernel
def _pivot(tableau: Array, line: int, column: int) -> None:
    inverse = 1.0 / tableau[line, column]
    tableau[line, column] = -1.0
    for j in range(tableau.shape[1]):
        tableau[line, j] *= -inverse
    for i in range(len(tableau)):
        factor = tableau[i, column]
        if i != line and factor:
            tableau[i, column] = 0.0
            for j in range(tableau.shape[1]):
                entry = tableau[i, j] + factor * tableau[line, j]
                tableau[i, j] = entry if abs(entry) > _VIOLATED * abs(tableau[i, j]) else 0.0


@lean_kernel
def _read_duals(tableau: Array, names: Array, line: int, sign: float, duals: Array) -> None:
    n = tableau.shape[1] - 1
    for k in range(len(names)):
        if names[k] >= n:
            duals[names[k] - n] = (
                max(sign * tableau[line, k], 0.0) if k < n else 1.0 * (k == n + line)
            )


@lean_kernel
def _dual_bound(program: Array, upper: Array, duals: Array, objective: float) -> float:
    n, bound, size = len(upper), 0.0, 0.0
    for i in range(len(duals)):
        bound, size = bound - duals[i] * program[i, n], size + abs(duals[i] * program[i, n])
    for j in range(n):
        reduced, parts = objective * program[-1, j], 0.0
        for i in range(len(duals)):
            reduced, parts = (
                reduced - duals[i] * program[i, j],
                parts + abs(duals[i] * program[i, j]),
            )
        if reduced < -_CANCELLED * parts:
            bound += reduced * upper[j]
    return bound - _VIOLATED * size
