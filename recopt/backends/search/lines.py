"""Straight lines that lie below a cost, or above a term, on each piece."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from recopt.backends.search.pieces import VariablePieces
from recopt.numerics import Bools, Floats, Ints

_SAMPLES = 129

# A function of one variable, as a sum of parts that are each monotone on every piece. It takes the
# row of each piece and pieces by values, and returns pieces by values by parts.
MonotoneParts: TypeAlias = Callable[[Ints, Floats], Floats]


class WidePieces(NamedTuple):
    """A list, over all rows, of the pieces of one variable that have more than one value."""

    rows: Ints
    places: Ints  # among the variable's pieces
    value: Floats
    last: Floats
    length: Floats
    is_fine: Bools  # it comes from refining, or serves a network, and so is worth sampling
    is_whole: bool  # whether the variable moves in steps, in which `length` then counts

    @classmethod
    def of(
        cls,
        pieces: VariablePieces,
        length: Floats,
        own_cuts: Floats | None,
        is_whole: bool,
        are_all_fine: bool,
    ) -> "WidePieces":
        rows, places = np.nonzero(length)
        is_fine = np.full(len(rows), are_all_fine)
        if own_cuts is not None:
            for edge in (pieces.start[rows, places], pieces.start[rows, places + 1]):
                is_fine |= (edge[:, None] == own_cuts[rows]).any(axis=1)
        return cls(
            rows=rows,
            places=places,
            value=pieces.value[rows, places],
            last=pieces.last[rows, places],
            length=length[rows, places],
            is_fine=is_fine,
            is_whole=is_whole,
        )

    def take(self, chosen: Bools | Ints) -> "WidePieces":
        return self._replace(
            rows=self.rows[chosen],
            places=self.places[chosen],
            value=self.value[chosen],
            last=self.last[chosen],
            length=self.length[chosen],
            is_fine=self.is_fine[chosen],
        )

    def distinct(self) -> tuple["WidePieces", Ints]:
        """One piece for each pair of ends, all marked fine; and each piece's place among those."""
        ends = self.value + 1j * self.last  # as complex numbers, pairs sort quickly
        _, firsts, inverse = np.unique(ends, return_index=True, return_inverse=True)
        return self.take(firsts)._replace(is_fine=np.ones(len(firsts), dtype=bool)), inverse

    def is_straight_between(self, knots: Floats | None) -> Bools:
        """Where a function that bends only at `knots` (None: anywhere) is its own chord."""
        has_two_values = (self.length == 1) & self.is_whole
        if knots is None:
            return has_two_values
        low, high = np.minimum(self.value, self.last), np.maximum(self.value, self.last)
        has_no_knot = np.searchsorted(knots, low, side="right") >= np.searchsorted(knots, high)
        return has_two_values | has_no_knot


def line_below(
    function: MonotoneParts, pieces: WidePieces, is_straight: Bools
) -> tuple[Floats, Floats]:
    """For each piece, a line that `function` is never below: its height at `value`, and its slope.

    A straight function is its own line. For any other, the line is level at first. On a fine piece
    it is the chord, lowered by the most that it can exceed the function.
    """
    ends = function(pieces.rows, np.column_stack([pieces.value, pieces.last]))
    with np.errstate(invalid="ignore"):
        chord = (ends[:, 1] - ends[:, 0]).sum(axis=1) / pieces.length
    is_straight = is_straight & np.isfinite(chord)
    is_fine = pieces.is_fine & np.isfinite(chord)
    base = np.where(is_straight, ends[:, 0].sum(axis=1), ends.min(axis=1).sum(axis=1))
    slope = np.where(is_straight | is_fine, chord, 0.0)
    is_sampled = is_fine & ~is_straight
    if is_sampled.any():
        base[is_sampled] = _highest_base(function, pieces.take(is_sampled), slope[is_sampled])
    return base, slope


def _highest_base(function: MonotoneParts, pieces: WidePieces, slope: Floats) -> Floats:
    """How high a line of this slope may start, if samples are to prove it below the function."""
    offsets = pieces.length[:, None] * np.linspace(0, 1, _SAMPLES)
    if pieces.is_whole:
        offsets = np.rint(offsets)
    unit = (pieces.last - pieces.value) / pieces.length
    values = pieces.value[:, None] + offsets * unit[:, None]
    values[:, -1] = pieces.last
    parts = function(pieces.rows, values)
    line = slope[:, None] * offsets
    at_samples = (parts.sum(axis=2) - line).min(axis=1)
    # Between two samples, each monotone part is at least the lower of its two values.
    least_between = np.minimum(parts[:, :-1], parts[:, 1:]).sum(axis=2)
    between_samples = (least_between - np.maximum(line[:, :-1], line[:, 1:])).min(axis=1)
    is_every_value_sampled = pieces.is_whole & (pieces.length < _SAMPLES)
    return np.where(is_every_value_sampled, at_samples, between_samples)
