"""Convex envelopes of curves, by Andrew's monotone chain over the ends of the segments."""

from recopt.backends.search.kernels.relu.layout import LAST_BIT, Model, Row
from recopt.backends.search.kernels.relu.segments import allowed_from, curve_at, locate
from recopt.backends.search.kernels.trees.layout import Array, Record
from recopt.compiling import lean_kernel

_NARROWEST = 1e-9  # a facet across a jump is all but upright, and is left out
_IN_LINE = 4 * LAST_BIT


@lean_kernel
def envelop(
    row: Row, envelope: Record, coordinate: Record, facets: Array, low: float, high: float
) -> None:
    """Make the envelope's facets for the coordinate's values from `low` to `high`."""
    envelope.low, envelope.high = low, high
    if envelope.lean != 0:
        return
    curve, own, count = row.curves[envelope.curve], facets[envelope.first :], 0
    first = locate(row.segments, coordinate.first, coordinate.stop, low)
    stop = locate(row.segments, coordinate.first, coordinate.stop, high) + 1
    for k in range(2 * first, 2 * stop):
        segment = row.segments[k >> 1]
        value = min(segment.high, high) if k & 1 else max(segment.low, low)
        x = (value - coordinate.origin) / coordinate.scale
        y = envelope.sign * curve_at(row.entries, curve, segment, value) / envelope.scale
        if count and x <= own[count - 1].start:
            count, y = count - 1, min(y, own[count - 1].height)
        while count > 1 and _is_above_chord(own[count - 2], own[count - 1], x, y):
            count -= 1
        own[count].start, own[count].height = x, y
        count += 1
    envelope.stop = envelope.first + _join(own, count, 2 * (stop - first) * _IN_LINE)


@lean_kernel
def _is_above_chord(before: Record, corner: Record, x: float, y: float) -> bool:
    share = (corner.start - before.start) / (x - before.start)
    return corner.height >= before.height + share * (y - before.height) - _IN_LINE


@lean_kernel
def _join(facets: Array, corners: int, noise: float) -> int:
    """Turn corners into facets ``height + slope * x``, in place. Returns how many."""
    count, least = 0, facets[0].height
    for k in range(corners - 1):
        x, y, end = facets[k].start, facets[k].height, facets[k + 1].start
        least = min(least, facets[k + 1].height)
        if end - x > _NARROWEST:
            facet, slope = facets[count], (facets[k + 1].height - y) / (end - x)
            facet.start, facet.end, facet.slope = x, end, slope
            facet.height = y - slope * x - noise - _IN_LINE * (1 + abs(slope))
            count += 1
    if count == 0:
        facets[0].start, facets[0].end, facets[0].slope, facets[0].height = -1.0, 1.0, 0.0, least
    return max(count, 1)


@lean_kernel
def facet_at(segments: Array, model: Model, envelope: Record, x: float) -> Record:
    """The facet over `x`. A parabola's is the chord between the allowed values on either side."""
    f, facets = envelope.first, model.facets
    if envelope.lean == 0:
        while f + 1 < envelope.stop and facets[f].end < x:
            f += 1
        return facets[f]
    own = model.coordinates[envelope.coordinate]
    value = min(max(own.origin + own.scale * x, envelope.low), envelope.high)
    start = (allowed_from(segments, own.first, own.stop, value, -1.0) - own.origin) / own.scale
    end = (allowed_from(segments, own.first, own.stop, value, 1.0) - own.origin) / own.scale
    one, other = envelope.offset + envelope.lean * start, envelope.offset + envelope.lean * end
    facets[f].slope = envelope.lean * (one + other)
    facets[f].height = one * one - facets[f].slope * start - 8 * _IN_LINE
    return facets[f]
