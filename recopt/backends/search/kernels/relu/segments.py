"""The allowed values of each variable within a cost cutoff, and the way from one to the next.

A `direction` is 1.0 for up and -1.0 for down.
"""

import math

import numpy as np

from recopt.backends.search.kernels.common import Array, Record, locate
from recopt.backends.search.kernels.relu.layout import NetworkRow
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import SEGMENT_CUTOFF_FACTOR, SEGMENT_STEP_SHARE


@lean_kernel
def open_segments(row: NetworkRow, cost_cutoff: float) -> bool:
    """Trim the pieces to `cost_cutoff`. Returns False if that leaves a variable with none.

    Writes to ``row.segments``, and to each variable's range of segments and its `nearest`.
    """
    binary = row.segments[0]  # belongs to no piece: it has the 0 and the 1 of a binary coordinate
    binary.low, binary.high, binary.step = 0.0, 1.0, 1.0
    count = 1
    most_charge = cost_cutoff
    if row.is_squared:
        most_charge = math.sqrt(cost_cutoff) * SEGMENT_CUTOFF_FACTOR
    for variable in row.variables:
        variable.first_segment = count
        least_charge = math.inf
        for p in range(variable.first_piece, variable.stop_piece):
            piece = row.pieces[p]
            if piece.charge <= most_charge:
                _trim(piece, variable.is_whole, most_charge, row.segments[count])
                row.segments[count].piece = p
                if piece.is_origin:
                    variable.nearest = count
                    least_charge = -1.0  # so that no free piece replaces it
                elif piece.charge < least_charge:
                    variable.nearest = count
                    least_charge = piece.charge
                count += 1
        variable.stop_segment = count
        if least_charge == math.inf:
            return False
    return True


@lean_kernel
def _trim(piece: Record, is_whole: bool, most_charge: float, segment: Record) -> None:
    """Write to `segment` the part of the piece that is charged at most `most_charge`."""
    segment.anchor = piece.value
    segment.position_scale = 0.0
    segment.step = 0.0
    far_end = piece.value
    if piece.length > 0:
        stride = (piece.last - piece.value) / piece.length
        segment.position_scale = 1 / stride
        if is_whole:
            segment.step = abs(stride)
        far_end = piece.last
        last_position = (most_charge * SEGMENT_CUTOFF_FACTOR - piece.charge) / piece.rate
        if last_position < piece.length:
            if is_whole:
                last_position = np.floor(last_position)
            far_end = piece.value + stride * last_position
    segment.low = min(piece.value, far_end)
    segment.high = max(piece.value, far_end)


@inner_kernel
def segment_at(segments: Array, first: int, stop: int, value: float) -> int:
    """The last of the segments first:stop that starts at or below `value`, or else the first."""
    return locate(segments["low"], first, stop, value)


@lean_kernel
def allowed_from(segments: Array, first: int, stop: int, value: float, direction: float) -> float:
    """The first value of the segments first:stop from `value` on; infinite if there is none."""
    s = segment_at(segments, first, stop, value)
    segment = segments[s]
    tolerance = SEGMENT_STEP_SHARE * segment.step
    if value < segment.low - tolerance:  # below the first segment
        return segment.low if direction > 0 else -math.inf
    if value > segment.high + tolerance:  # between this segment and the next
        if direction < 0:
            return segment.high
        return segments[s + 1].low if s + 1 < stop else math.inf
    if segment.step == 0:
        return value
    # Rounds up or down, as the direction says, with no branch.
    signed_steps = direction * (value - segment.low) / segment.step
    steps = direction * np.ceil(signed_steps - SEGMENT_STEP_SHARE)
    found = segment.low + steps * segment.step
    is_last = found > segment.high - segment.step / 2  # then use the end itself, free of rounding
    return segment.high if is_last else found


@lean_kernel
def nearest_allowed(segments: Array, first: int, stop: int, value: float) -> float:
    below = allowed_from(segments, first, stop, value, -1.0)
    above = allowed_from(segments, first, stop, value, 1.0)
    return below if value - below <= above - value else above


@lean_kernel
def boundary_beside(
    segments: Array, first: int, stop: int, value: float, direction: float
) -> tuple[float, float]:
    """The two neighbouring allowed values between which to branch, next to the allowed `value`.

    A continuum is divided only between segments. Where there is no such place, one is infinite.
    """
    s = segment_at(segments, first, stop, value)
    segment = segments[s]
    has_room = value < segment.high if direction > 0 else value > segment.low
    if segment.step > 0 and has_room:
        half_a_step_on = value + direction * segment.step / 2
        neighbour = allowed_from(segments, first, stop, half_a_step_on, direction)
        return min(value, neighbour), max(value, neighbour)
    if direction > 0:
        above = segments[s + 1].low if s + 1 < stop else math.inf
        return segment.high, above
    below = segments[s - 1].high if s > first else -math.inf
    return below, segment.low


@lean_kernel
def curve_at(entries: Array, curve: Record, segment: Record, value: float) -> float:
    """The curve's height at a value in this segment."""
    entry = entries[curve.offset + segment.piece]
    position = (value - segment.anchor) * segment.position_scale
    height = entry.base + entry.slope * position
    return height * height if curve.is_squared else height
