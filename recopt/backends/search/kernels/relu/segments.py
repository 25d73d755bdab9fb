"""The allowed values of each variable within a cost cutoff, and the way from one to the next."""

import math

import numpy as np

from recopt.backends.search.kernels.relu.layout import Row
from recopt.backends.search.kernels.trees.layout import Array, Record
from recopt.compiling import lean_kernel

_OUTWARD = 1 + 1e-14
_ON_STEP = 1e-6  # of a step


@lean_kernel
def open_segments(row: Row, cost_cutoff: float) -> bool:
    """Trim the pieces to `cost_cutoff`. False if that leaves a variable with none.

    Segment 0 is no piece's: it has the 0 and the 1 of a flat variable's coordinates.
    """
    binary, count = row.segments[0], 1
    cost_cutoff = math.sqrt(cost_cutoff) * _OUTWARD if row.is_squared else cost_cutoff
    binary.low, binary.high, binary.step = 0.0, 1.0, 1.0
    for variable in row.variables:
        variable.first_segment, least = count, math.inf
        for p in range(variable.first_piece, variable.stop_piece):
            piece = row.pieces[p]
            if piece.charge <= cost_cutoff:
                _trim(piece, variable.is_whole, cost_cutoff, row.segments[count])
                row.segments[count].piece = p
                if piece.is_origin or piece.charge < least:
                    variable.nearest, least = count, -1.0 if piece.is_origin else piece.charge
                count += 1
        variable.stop_segment = count
        if least == math.inf:
            return False
    return True


@lean_kernel
def _trim(piece: Record, is_whole: bool, cost_cutoff: float, segment: Record) -> None:
    segment.anchor, segment.pace, segment.step, far = piece.value, 0.0, 0.0, piece.value
    if piece.length > 0:
        stride, far = (piece.last - piece.value) / piece.length, piece.last
        segment.pace, segment.step = 1 / stride, abs(stride) * is_whole
        reach = (cost_cutoff * _OUTWARD - piece.charge) / piece.rate
        if reach < piece.length:
            far = piece.value + stride * (np.floor(reach) if is_whole else reach)
    segment.low, segment.high = min(piece.value, far), max(piece.value, far)


@lean_kernel
def locate(segments: Array, first: int, stop: int, value: float) -> int:
    """The last of the segments first:stop that starts at or below `value`, or else the first."""
    low, high = first + 0, stop - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if segments[middle].low <= value:
            low = middle
        else:
            high = middle - 1
    return low


@lean_kernel
def allowed_from(segments: Array, first: int, stop: int, value: float, way: float) -> float:
    """The first allowed value from `value` on, going up (`way` 1) or down (-1); else infinity."""
    s = locate(segments, first, stop, value)
    segment = segments[s]
    slack = _ON_STEP * segment.step
    if value < segment.low - slack:
        return segment.low if way > 0 else -math.inf
    if value > segment.high + slack:
        return segment.high if way < 0 else segments[s + 1].low if s + 1 < stop else math.inf
    if segment.step == 0:
        return value
    steps = way * np.ceil(way * (value - segment.low) / segment.step - _ON_STEP)
    found = segment.low + steps * segment.step
    return segment.high if found > segment.high - segment.step / 2 else found


@lean_kernel
def nearest_allowed(segments: Array, first: int, stop: int, value: float) -> float:
    below = allowed_from(segments, first, stop, value, -1.0)
    above = allowed_from(segments, first, stop, value, 1.0)
    return below if value - below <= above - value else above


@lean_kernel
def boundary_beside(
    segments: Array, first: int, stop: int, value: float, way: float
) -> tuple[float, float]:
    """The two allowed values between which to divide, above or below the allowed `value`.

    A continuum is divided only between segments. Where there is no such place, one is infinite.
    """
    s = locate(segments, first, stop, value)
    segment = segments[s]
    if segment.step > 0 and (value < segment.high if way > 0 else value > segment.low):
        other = allowed_from(segments, first, stop, value + way * segment.step / 2, way)
        return min(value, other), max(value, other)
    if way > 0:
        return segment.high, segments[s + 1].low if s + 1 < stop else math.inf
    return segments[s - 1].high if s > first else -math.inf, segment.low


@lean_kernel
def curve_at(entries: Array, curve: Record, segment: Record, value: float) -> float:
    entry = entries[curve.offset + segment.piece]
    height = entry.base + entry.slope * ((value - segment.anchor) * segment.pace)
    return height * height if curve.is_squared else height
