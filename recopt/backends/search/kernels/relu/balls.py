"""An upper bound on a first-layer unit, far lower than its triangle where the cost is a sum.

Let the unit's input be z = z0 + sum_k w_k x_k, and let s_k(x_k) be the share of the cost cutoff
that coordinate k spends, so that sum_k s_k <= 1. Then z is a convex combination of z0 and the
points z0 + w_k x_k / s_k, at which one coordinate spends it all. ReLU is convex, so

    relu(z)  <=  relu(z0) + sum_k g_k(x_k),   g_k = relu(s_k z0 + w_k x_k) - s_k relu(z0).

Under L1 this is exact at the old row and at every corner of the cost's ball (Behl and others, 2021,
have it for a simplex). Under any sum, each g_k is replaced by a plane above it in x_k and v_k, the
column of the coordinate's bent cost (0 if it has none). g_k is convex along a segment, so only the
segments' ends need be looked at. Hull cuts see only a straight or V-shaped part of each cost, so
these are added where some cost is bent in another way.
"""

from recopt.backends.search.kernels.common import NONE, Array
from recopt.backends.search.kernels.relu.layout import LinearRelaxation, NetworkRow
from recopt.backends.search.kernels.relu.segments import curve_at, segment_at
from recopt.backends.search.kernels.relu.vectors import l1_norm
from recopt.compiling import lean_kernel
from recopt.tolerances import BALL_CUT_LEAST_DIVISOR, ROUNDING_ERROR

NO_CUT = -1.0


@lean_kernel
def ball_cut(row: NetworkRow, lp: LinearRelaxation, line: int, cutoff: float, form: Array) -> float:
    """Write to `form` a form that, with the constant returned, is never below a unit's output.

    `line` is the unit's input, and `cutoff` the most that the objective may be. Returns NO_CUT
    if a bent curve feeds the unit, or if a share of the cutoff could be negative.
    """
    coordinate_count, column_count = lp.state.coordinate_count, lp.state.column_count
    weights, z0 = lp.forms[line], lp.lines[line].constant
    reads_a_bent_curve = l1_norm(weights[coordinate_count:], column_count - coordinate_count) > 0
    if cutoff < BALL_CUT_LEAST_DIVISOR or reads_a_bent_curve:
        return NO_CUT
    constant = max(z0, 0.0)
    for k in range(coordinate_count):
        coordinate = lp.coordinates[k]
        low, high = row.segments[coordinate.first].low, row.segments[coordinate.stop - 1].high

        # Start from the plane through the origin (0) and both ends (1, 2), or else their chord.
        x0, v0, g0, _ = _corner(row, lp, k, line, cutoff, NONE, coordinate.origin)
        x1, v1, g1, _ = _corner(row, lp, k, line, cutoff, NONE, low)
        x2, v2, g2, _ = _corner(row, lp, k, line, cutoff, NONE, high)
        area = x2 * (v1 - v0) - x1 * (v2 - v0)
        if area > BALL_CUT_LEAST_DIVISOR:
            x_slope = ((g2 - g0) * (v1 - v0) - (g1 - g0) * (v2 - v0)) / area
            v_slope = (x2 * (g1 - g0) - x1 * (g2 - g0)) / area
        else:
            x_slope = (g2 - g1) / (x2 - x1)
            v_slope = 0.0

        # Steepen it in v, until it clears the corners that cost clearly more than the origin.
        for s in range(coordinate.first, coordinate.stop):
            for value in (row.segments[s].low, row.segments[s].high):
                x, v, g, share = _corner(row, lp, k, line, cutoff, s, value)
                if share < -ROUNDING_ERROR:
                    return NO_CUT
                excess = g - g0 - x_slope * (x - x0) - v_slope * (v - v0)
                if excess > 0 and v - v0 > 1e-3:
                    v_slope += excess / (v - v0)

        # Raise it until it clears all corners. Only this step is needed for the cut to be valid.
        raised_by = 0.0
        for s in range(coordinate.first, coordinate.stop):
            for value in (row.segments[s].low, row.segments[s].high):
                x, v, g, _ = _corner(row, lp, k, line, cutoff, s, value)
                raised_by = max(raised_by, g - g0 - x_slope * (x - x0) - v_slope * (v - v0))

        form[k] = x_slope
        if coordinate.cost_envelope != NONE:
            form[lp.envelopes[coordinate.cost_envelope].column] = v_slope
        constant += g0 + raised_by - v_slope * v0
    size = constant + abs(z0) * (1 + 1 / cutoff) + l1_norm(weights, coordinate_count)
    size += l1_norm(form, column_count)
    return constant + 16 * ROUNDING_ERROR * column_count * size


@lean_kernel
def _corner(
    row: NetworkRow, lp: LinearRelaxation, k: int, line: int, cutoff: float, s: int, value: float
) -> tuple[float, float, float, float]:
    """x_k, v_k, g_k and s_k at a value in segment s. If s is NONE, the segment is looked up."""
    coordinate, z0 = lp.coordinates[k], lp.lines[line].constant
    x = (value - coordinate.origin) / coordinate.scale
    v = 0.0
    share = lp.objective[k] * x / cutoff
    if coordinate.cost_envelope != NONE:
        envelope = lp.envelopes[coordinate.cost_envelope]
        if s == NONE:
            s = segment_at(row.segments, coordinate.first, coordinate.stop, value)
        charge = curve_at(row.entries, row.curves[envelope.curve], row.segments[s], value)
        v = charge / envelope.scale
        share += lp.objective[envelope.column] * v / cutoff
    g = max(share * z0 + lp.forms[line, k] * x, 0.0) - share * max(z0, 0.0)
    return x, v, g, share
