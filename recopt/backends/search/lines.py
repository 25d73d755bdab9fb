"""Straight lines that lie below a cost, or above a term, on each piece."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.pieces import Pieces
from recopt.numerics import Bools, Floats, Ints

_SAMPLES = 129

# From the rows' positions and rows by values, to rows by values by monotone parts.
Function = Callable[[Ints, Floats], Floats]


class Spans(NamedTuple):
    """The pieces of one variable that hold several values, in a list.

    One that `is_fine` comes from refining, or serves a network, and is worth sampling.
    """

    rows: Ints
    places: Ints
    value: Floats
    last: Floats
    length: Floats
    is_fine: Bools
    is_whole: bool

    @classmethod
    def of(
        cls, pieces: Pieces, length: Floats, own_cuts: Floats | None, is_whole: bool, all_fine: bool
    ) -> "Spans":
        rows, places = at = np.nonzero(length)
        is_fine = np.full(len(rows), all_fine)
        if own_cuts is not None:
            for edge in (pieces.start[rows, places], pieces.start[rows, places + 1]):
                is_fine |= (edge[:, None] == own_cuts[rows]).any(axis=1)
        return cls(rows, places, pieces.value[at], pieces.last[at], length[at], is_fine, is_whole)

    def take(self, at: Bools | Ints) -> "Spans":
        parts: list[Any] = [part[at] for part in self[:-1]]
        return Spans._make([*parts, self.is_whole])

    def distinct(self) -> tuple["Spans", Any]:
        """Each pair of ends once, to be sampled; and where each of the present ones is there."""
        ends = self.value + 1j * self.last
        firsts, inverse = np.unique(ends, return_index=True, return_inverse=True)[1:]
        return self.take(firsts)._replace(is_fine=np.ones(len(firsts), dtype=bool)), inverse

    def is_straight_between(self, knots: Floats | None) -> Bools:
        """Whether a function that bends only at `knots` (None: anywhere) is its own chord."""
        is_pair = (self.length == 1) & self.is_whole
        if knots is None:
            return is_pair
        low, high = np.minimum(self.value, self.last), np.maximum(self.value, self.last)
        return is_pair | (np.searchsorted(knots, low, side="right") >= np.searchsorted(knots, high))


def line_below(function: Function, spans: Spans, is_straight: Bools) -> tuple[Floats, Floats]:
    """Each line's height at position 0, and its slope.

    A straight function is its own line. For any other, the least of its ends does at first. On a
    fine piece it is the chord, lowered by the most that it can exceed the function between samples.
    """
    ends = function(spans.rows, np.column_stack([spans.value, spans.last]))
    with np.errstate(invalid="ignore"):
        chord = (ends[:, 1] - ends[:, 0]).sum(axis=1) / spans.length
    is_straight, is_fine = is_straight & np.isfinite(chord), spans.is_fine & np.isfinite(chord)
    base = np.where(is_straight, ends[:, 0].sum(axis=1), ends.min(axis=1).sum(axis=1))
    slope = np.where(is_straight | is_fine, chord, 0.0)
    if (sampled := is_fine & ~is_straight).any():
        base[sampled] = _lowest_start(function, spans.take(sampled), slope[sampled])
    return base, slope


def _lowest_start(function: Function, spans: Spans, slope: Floats) -> Floats:
    positions = spans.length[:, None] * np.linspace(0, 1, _SAMPLES)
    positions = np.rint(positions) if spans.is_whole else positions
    values = spans.value[:, None] + positions * ((spans.last - spans.value) / spans.length)[:, None]
    values[:, -1] = spans.last
    parts, line = function(spans.rows, values), slope[:, None] * positions
    at_samples = (parts.sum(axis=2) - line).min(axis=1)
    least = np.minimum(parts[:, :-1], parts[:, 1:]).sum(axis=2)
    between = (least - np.maximum(line[:, :-1], line[:, 1:])).min(axis=1)
    return np.where(spans.is_whole & (spans.length < _SAMPLES), at_samples, between)
