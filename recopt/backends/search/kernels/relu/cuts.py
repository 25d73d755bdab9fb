"""The relaxation's constraints at a node, each made when the basis's point breaks it most.

LP variables and lines keep to their ranges, and envelopes to their facets. A unit with the input
z in [l, u] and the output h keeps to the triangle (Ehlers, 2017), which is exact if l >= 0 or u
<= 0:

    h >= 0,   h >= z,   h <= u (z - l) / (u - l).
"""

import math

from recopt.backends.search.kernels.relu.hulls import facet_at
from recopt.backends.search.kernels.relu.layout import (
    CUT,
    DUALS,
    LAST_BIT,
    TOLERANCE,
    VALUES,
    Model,
)
from recopt.backends.search.kernels.relu.simplex import (
    add_multiple,
    admit,
    clear,
    dot,
    is_refuted,
    proved,
    restart,
    set_multiple,
)
from recopt.backends.search.kernels.trees.layout import NONE, Array
from recopt.compiling import lean_kernel

_PIVOTS_A_LP_VARIABLE = 20


@lean_kernel
def minimise(
    segments: Array, model: Model, node: Array, basis: Array, objective: Array, cap: float
) -> float:
    """A lower bound on ``objective v`` at the node; inf if it is proved to exceed `cap`.

    The basis must be one for this objective. If it goes astray, it is started afresh, once.
    """
    size, n, lower, upper = model.size, model.size.lp_variables, model.lower, model.upper
    for attempt in range(2):
        if attempt:
            restart(basis, n, objective, lower, upper)
        for _ in range(_PIVOTS_A_LP_VARIABLE * (n + 5)):
            size.work += n
            value = dot(objective, basis[VALUES], n)
            if value > cap and proved(basis, n, objective, basis[DUALS], lower, upper) > cap:
                return math.inf
            side, owner = _most_broken(segments, model, node, basis[VALUES], basis[CUT])
            if side == -math.inf or model.clock[0] >= size.deadline:
                bound = proved(basis, n, objective, basis[DUALS], lower, upper)
                if attempt or value - bound < 1e3 * TOLERANCE:
                    return bound
                break
            if not admit(basis, n, side, owner):
                if is_refuted(basis, n, side, lower, upper):
                    return math.inf
                break
    return proved(basis, n, objective, basis[DUALS], lower, upper)


@lean_kernel
def _most_broken(
    segments: Array, model: Model, node: Array, values: Array, cut: Array
) -> tuple[float, int]:
    """Write the constraint to `cut`. Returns its right side, or -inf if none is broken, and the
    LP variable whose relaxation it is, if any.

    The constraint is ``of_line * line + of_lp_variable * lp_variable + of_other * other >= side``.
    """
    size, levels, ranges = model.size, model.levels, node[len(model.coordinates) :]
    worst, side, owner = TOLERANCE, -math.inf, NONE
    line, of_line, lp_variable, of_lp_variable, other, of_other = NONE, 0.0, NONE, 0.0, NONE, 0.0
    clear(levels, size.lines)
    for i in range(size.lp_variables):
        if values[i] != 0:
            add_multiple(levels, values[i], model.transposed[i], size.lines)
        if model.lower[i] - values[i] > worst:
            worst, side = model.lower[i] - values[i], model.lower[i]
            lp_variable, of_lp_variable, owner = i, 1.0, NONE
        elif values[i] - model.upper[i] > worst:
            worst, side = values[i] - model.upper[i], -model.upper[i]
            lp_variable, of_lp_variable, owner = i, -1.0, i
    for e in range(size.envelopes):
        envelope = model.envelopes[e]
        x = values[envelope.coordinate]
        facet = facet_at(segments, model, envelope, x)
        broken = facet.height + facet.slope * x - envelope.sign * values[envelope.lp_variable]
        if broken > worst * (1 + abs(facet.slope)) and (envelope.lean == 0 or broken > size.sag):
            worst, side, owner = broken / (1 + abs(facet.slope)), facet.height, envelope.lp_variable
            lp_variable, of_lp_variable = envelope.lp_variable, envelope.sign
            other, of_other = envelope.coordinate, -facet.slope
    for k in range(size.lines):
        own, low, high = model.lines[k], ranges[k].low, ranges[k].high
        levels[k] += own.constant
        z, h = levels[k], values[own.output] if own.output != NONE else 0.0
        factor, through, need, broken = 1.0, 0.0, low, (low - z) * own.weight
        if z > high:
            factor, need, broken = -1.0, -high, (z - high) * own.weight
        if own.output != NONE and high > 0:
            slope = high / (high - low) if low < 0 else 1.0
            height = -slope * min(low, 0.0)
            if (z - h) * own.weight > broken:
                factor, through, need, broken = -1.0, 1.0, 0.0, (z - h) * own.weight
            if (h - slope * z - height) * own.weight > broken:
                factor, through, need = slope, -1.0, -height
                broken = (h - slope * z - height) * own.weight
        if broken > worst:
            shift = factor * own.constant
            worst, side = broken, need - shift - 8 * LAST_BIT * (abs(need) + abs(shift))
            line, of_line, lp_variable, of_lp_variable = k, factor, own.output, through
            other, owner = NONE, own.output if through < 0 else own.owner
    if line == NONE:
        clear(cut, size.lp_variables)
    else:
        set_multiple(cut, of_line, model.forms[line], size.lp_variables)
    if lp_variable != NONE:
        cut[lp_variable] += of_lp_variable
    if other != NONE:
        cut[other] += of_other
    return side, owner
