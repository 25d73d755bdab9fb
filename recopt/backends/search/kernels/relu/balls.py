"""A ceiling over a first-layer unit that is far lower than its triangle where the cost is a sum.

Let the unit's input be z = z0 + sum_k w_k x_k, and let s_k(x_k) be the share of the ceiling that
coordinate k spends, so that sum_k s_k <= 1. Then z is a convex combination of z0 and the points
z0 + w_k x_k / s_k, at which one coordinate spends it all. ReLU is convex, so

    relu(z)  <=  relu(z0) + sum_k g_k(x_k),   g_k = relu(s_k z0 + w_k x_k) - s_k relu(z0).

Under L1 this is exact at the old row and at every corner of the cost's ball (Behl and others, 2021,
have it for a simplex). Under any sum, each g_k is replaced by a plane above it in the coordinate
and its charge. g_k is convex along a segment, so only the segments' ends need be looked at.
"""

from recopt.backends.search.kernels.relu.layout import LAST_BIT, Model, Row
from recopt.backends.search.kernels.relu.segments import curve_at, locate
from recopt.backends.search.kernels.relu.simplex import magnitude
from recopt.backends.search.kernels.trees.layout import NONE, Array
from recopt.compiling import lean_kernel

_APART = 1e-6


@lean_kernel
def ball_cut(row: Row, model: Model, line: int, cap: float, form: Array) -> float:
    """Write to `form` a form that, with the constant returned, is never below the unit's output.

    Returns -1 where there is none: a bent curve feeds the unit, or a share could be negative.
    """
    size, inputs, z0 = model.size, model.forms[line], model.lines[line].constant
    if (
        cap < _APART
        or magnitude(inputs[size.coordinates :], size.lp_variables - size.coordinates) > 0
    ):
        return -1.0
    constant = max(z0, 0.0)
    for k in range(size.coordinates):
        own = model.coordinates[k]
        low, high = row.segments[own.first].low, row.segments[own.stop - 1].high
        x0, v0, g0, _ = _corner(row, model, k, line, cap, NONE, own.origin)
        x1, v1, g1, _ = _corner(row, model, k, line, cap, NONE, low)
        x2, v2, g2, _ = _corner(row, model, k, line, cap, NONE, high)
        slope, lift, area = (g2 - g1) / (x2 - x1), 0.0, x2 * (v1 - v0) - x1 * (v2 - v0)
        if area > _APART:  # the plane through all three
            slope = ((g2 - g0) * (v1 - v0) - (g1 - g0) * (v2 - v0)) / area
            lift = (x2 * (g1 - g0) - x1 * (g2 - g0)) / area
        above = 0.0
        for turn in range(2):  # first tilt it over the dearer corners, then raise it over all
            for end in range(2 * own.first, 2 * own.stop):
                segment = row.segments[end >> 1]
                value = segment.high if end & 1 else segment.low
                x, v, g, share = _corner(row, model, k, line, cap, end >> 1, value)
                if share < -LAST_BIT:
                    return -1.0
                excess = g - g0 - slope * (x - x0) - lift * (v - v0)
                if turn:
                    above = max(above, excess)
                elif excess > 0 and v - v0 > 1e-3:
                    lift += excess / (v - v0)
        form[k] = slope
        if own.charge != NONE:
            form[model.envelopes[own.charge].lp_variable] = lift
        constant += g0 + above - lift * v0
    parts = constant + abs(z0) * (1 + 1 / cap) + magnitude(inputs, size.coordinates)
    parts += magnitude(form, size.lp_variables)
    return constant + 16 * LAST_BIT * size.lp_variables * parts


@lean_kernel
def _corner(
    row: Row, model: Model, k: int, line: int, cap: float, s: int, value: float
) -> tuple[float, float, float, float]:
    """At a value in segment s (NONE: wherever it lies): x_k, its charge's LP variable, g_k and
    s_k."""
    own, z0 = model.coordinates[k], model.lines[line].constant
    x, v = (value - own.origin) / own.scale, 0.0
    share = model.objective[k] * x / cap
    if own.charge != NONE:
        envelope = model.envelopes[own.charge]
        segment = row.segments[locate(row.segments, own.first, own.stop, value) if s < 0 else s]
        v = curve_at(row.entries, row.curves[envelope.curve], segment, value) / envelope.scale
        share += model.objective[envelope.lp_variable] * v / cap
    return x, v, max(share * z0 + model.forms[line, k] * x, 0.0) - share * max(z0, 0.0), share
