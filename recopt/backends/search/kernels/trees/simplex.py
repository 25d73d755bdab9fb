"""A small dense dual simplex method, for  min c x  subject to  A x >= b  and  0 <= x <= u.

With c >= 0, the start x = 0 is dual feasible. The bound is not read off the tableau. It is computed
from the duals y >= 0 and the program as given (Neumaier and Shcherbina, 2004),

    y b + sum_j min(0, c_j - y A_j) u_j,

so a bad pivot can only weaken it. With c = 0, a positive value proves that there is no solution.

A has m lines and n columns. The variables are numbered: those of x first, then the lines' slacks.
Line i of the tableau gives the basic variable ``order[n + i]`` in terms of ``order[:n]``, which are
at their bounds. Its last column has the constants, and its last line the reduced costs.
"""

import math

import numpy as np

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.trees.arrays import zeros
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import LEAF_LP_CANCELLATION, LEAF_LP_ROUNDING


@kernel
def minimise(program: Array, upper: Array, x: Array) -> float:
    """A lower bound on the optimum, or inf if the program is proved infeasible.

    `program` is ``[[A, -b], [c, 0]]`` and `upper` is u. The solution is written to `x`.
    """
    m, n = program.shape[0] - 1, len(x)
    tableau = np.empty((m + 1, n + 1), np.float64)
    for i in range(m + 1):
        for j in range(n + 1):
            tableau[i, j] = program[i, j]
    order = np.empty(n + m, np.int64)
    for k in range(n + m):
        order[k] = k
    values, duals = zeros(n + m), zeros(m)
    line, direction = NONE, 0.0
    for _ in range(20 * (n + m)):
        line, direction = _violated_line(tableau, order, upper, values)
        if line == NONE:
            break
        column = _entering_column(tableau, order, values, line, direction)
        if column == NONE:
            break
        leaving = order[n + line]
        values[leaving] = 0.0 if direction > 0 else upper[leaving]
        _pivot(tableau, line, column)
        order[column], order[n + line] = leaving, order[column]
    for j in range(n):
        x[j] = min(max(values[j], 0.0), upper[j])
    if line != NONE:
        # The line that is still violated should give a proof of infeasibility.
        _read_duals(tableau, order, line, -direction, duals)
        if _dual_bound(program, upper, duals, 0.0) > 0:
            return math.inf
    _read_duals(tableau, order, m, 1.0, duals)
    return max(_dual_bound(program, upper, duals, 1.0), 0.0)


@lean_kernel
def _violated_line(tableau: Array, order: Array, upper: Array, values: Array) -> tuple[int, float]:
    """The line of the first basic variable that is out of its bounds (Bland's rule), or NONE.

    Also returns 1 if that variable must rise, and -1 if it must fall. Writes the basic `values`.
    """
    n = len(upper)
    line, direction = NONE, 0.0
    for i in range(len(tableau) - 1):
        basic = order[n + i]
        value, size = tableau[i, n], abs(tableau[i, n])
        for j in range(n):
            value += tableau[i, j] * values[order[j]]
            size += abs(tableau[i, j] * values[order[j]])
        values[basic] = value
        is_over = basic < n and value > upper[basic] + LEAF_LP_ROUNDING * size
        is_under = value < -LEAF_LP_ROUNDING * size
        if (is_over or is_under) and (line == NONE or basic < order[n + line]):
            line = i
            direction = -1.0 if is_over else 1.0
    return line, direction


@lean_kernel
def _entering_column(
    tableau: Array, order: Array, values: Array, line: int, direction: float
) -> int:
    """The ratio test: the column that moves the line in `direction` most cheaply, or NONE."""
    column, least = NONE, math.inf
    for j in range(tableau.shape[1] - 1):
        can_go = 1.0 if values[order[j]] == 0 else -1.0  # up from 0, or down from its upper bound
        if direction * tableau[line, j] * can_go > 0:
            ratio = abs(tableau[-1, j] / tableau[line, j])
            if ratio < least or (ratio == least and column != NONE and order[j] < order[column]):
                column, least = j, ratio
    return column


@lean_kernel
def _pivot(tableau: Array, line: int, column: int) -> None:
    """Solve `line` for the variable of `column`, and substitute that in the other lines."""
    inverse = 1.0 / tableau[line, column]
    tableau[line, column] = -1.0
    for j in range(tableau.shape[1]):
        tableau[line, j] *= -inverse
    for i in range(len(tableau)):
        factor = tableau[i, column]
        if i != line and factor != 0:
            tableau[i, column] = 0.0
            for j in range(tableau.shape[1]):
                entry = tableau[i, j] + factor * tableau[line, j]
                tableau[i, j] = entry if abs(entry) > LEAF_LP_ROUNDING * abs(tableau[i, j]) else 0.0


@lean_kernel
def _read_duals(tableau: Array, order: Array, line: int, sign: float, duals: Array) -> None:
    """Write to `duals` the multiples of the program's lines that make up a line of the tableau."""
    n = tableau.shape[1] - 1
    for k in range(len(order)):
        if order[k] < n:
            continue  # not a slack
        if k < n:
            duals[order[k] - n] = max(sign * tableau[line, k], 0.0)
        else:
            duals[order[k] - n] = 1.0 if k == n + line else 0.0


@lean_kernel
def _dual_bound(program: Array, upper: Array, duals: Array, cost_factor: float) -> float:
    """The bound in the module's docstring, rounded down, with c multiplied by `cost_factor`."""
    n = len(upper)
    bound, size = 0.0, 0.0
    for i in range(len(duals)):
        bound -= duals[i] * program[i, n]
        size += abs(duals[i] * program[i, n])
    for j in range(n):
        reduced_cost, column_size = cost_factor * program[-1, j], 0.0
        for i in range(len(duals)):
            reduced_cost -= duals[i] * program[i, j]
            column_size += abs(duals[i] * program[i, j])
        if reduced_cost < -LEAF_LP_CANCELLATION * column_size:
            bound += reduced_cost * upper[j]
    return bound - LEAF_LP_ROUNDING * size
