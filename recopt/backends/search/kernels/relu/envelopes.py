"""Convex envelopes of curves, by Andrew's monotone chain over the ends of the segments."""

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.relu.layout import LinearRelaxation, NetworkRow
from recopt.backends.search.kernels.relu.segments import allowed_from, curve_at, segment_at
from recopt.compiling import lean_kernel
from recopt.tolerances import NARROWEST_FACET, ROUNDING_ERROR

_HEIGHT_ERROR = 4 * ROUNDING_ERROR  # of one height, which is at most 1


@lean_kernel
def make_facets(
    row: NetworkRow, envelope: Record, coordinate: Record, facets: Array, low: float, high: float
) -> None:
    """Write the envelope's facets for the coordinate's values from `low` to `high`."""
    envelope.low, envelope.high = low, high
    if envelope.curvature_root != 0:  # a parabola's facet is made by `facet_at`
        return
    curve = row.curves[envelope.curve]
    first = segment_at(row.segments, coordinate.first, coordinate.stop, low)
    stop = segment_at(row.segments, coordinate.first, coordinate.stop, high) + 1
    corners = facets[envelope.first :]  # for now, each holds a corner in `start` and `height`
    count = 0
    for s in range(first, stop):
        segment = row.segments[s]
        for value in (max(segment.low, low), min(segment.high, high)):
            x = (value - coordinate.origin) / coordinate.scale
            y = envelope.sign * curve_at(row.entries, curve, segment, value) / envelope.scale
            if count > 0 and x <= corners[count - 1].start:  # at the same x, keep the lower one
                count -= 1
                y = min(y, corners[count].height)
            while count > 1 and _is_above_chord(corners[count - 2], corners[count - 1], x, y):
                count -= 1
            corners[count].start, corners[count].height = x, y
            count += 1
    noise = 2 * (stop - first) * _HEIGHT_ERROR  # each dropped corner may have been a little lower
    envelope.stop = envelope.first + _join_corners(corners, count, noise)


@lean_kernel
def _is_above_chord(before: Record, corner: Record, x: float, y: float) -> bool:
    """Whether `corner` is on or above the chord from the corner `before` it to (x, y)."""
    share = (corner.start - before.start) / (x - before.start)
    return corner.height >= before.height + share * (y - before.height) - _HEIGHT_ERROR


@lean_kernel
def _join_corners(facets: Array, corner_count: int, noise: float) -> int:
    """Turn corners into facets, lowered by `noise`, in place. Returns how many there are."""
    count = 0
    lowest = facets[0].height
    for k in range(corner_count - 1):
        start, start_height = facets[k].start, facets[k].height
        end, end_height = facets[k + 1].start, facets[k + 1].height
        lowest = min(lowest, end_height)
        if end - start > NARROWEST_FACET:
            slope = (end_height - start_height) / (end - start)
            facet = facets[count]
            facet.start, facet.end = start, end
            facet.slope = slope
            facet.height = start_height - slope * start - noise - _HEIGHT_ERROR * (1 + abs(slope))
            count += 1
    if count > 0:
        return count
    level = facets[0]  # all corners are at nearly one x
    level.start, level.end = -1.0, 1.0
    level.slope = 0.0
    level.height = lowest
    return 1


@lean_kernel
def facet_at(segments: Array, lp: LinearRelaxation, envelope: Record, x: float) -> Record:
    """The envelope's facet where its coordinate is `x`.

    A parabola's is the chord between the allowed values on either side, or else the tangent.
    """
    facets = lp.facets
    if envelope.curvature_root == 0:
        k = envelope.first
        while k + 1 < envelope.stop and facets[k].end < x:
            k += 1
        return facets[k]
    coordinate = lp.coordinates[envelope.coordinate]
    value = min(max(coordinate.origin + coordinate.scale * x, envelope.low), envelope.high)
    below = allowed_from(segments, coordinate.first, coordinate.stop, value, -1.0)
    above = allowed_from(segments, coordinate.first, coordinate.stop, value, 1.0)
    start = (below - coordinate.origin) / coordinate.scale
    end = (above - coordinate.origin) / coordinate.scale
    root_at_start = envelope.offset + envelope.curvature_root * start
    root_at_end = envelope.offset + envelope.curvature_root * end
    facet = facets[envelope.first]
    facet.slope = envelope.curvature_root * (root_at_start + root_at_end)
    facet.height = root_at_start * root_at_start - facet.slope * start - 8 * _HEIGHT_ERROR
    return facet
