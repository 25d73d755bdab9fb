"""One feature's moves as intervals, which are cut until the verdict is the same all over each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recopt.numerics import Bools, Floats, Ints, above, below
from recopt.space.domains import Domain
from recopt.tolerances import CROSSING_LAST_BITS, CROSSING_PRECISION, NARROWEST_WINDOW

_MOST_OPEN = 4_096  # pieces still to be cut, for each row

# Takes each point's row and its value of the feature, and gives (points, quantities, parts).
# A quantity is the sum of its parts.
PieceMeasure = Callable[[Ints, Floats], Floats]


@dataclass(frozen=True)
class MovePieces:
    """Piece p is the allowed values from `low[p]` to `high[p]` for row `owner[p]`.

    `old` and `span`, the length of all of a row's moves, are by row.
    """

    domain: Domain
    old: Floats
    span: Floats
    owner: Ints
    low: Floats
    high: Floats

    @classmethod
    def around(cls, domain: Domain, old: Floats, rows: Ints, ends: Floats) -> MovePieces:
        """Up to two pieces for each of `rows`: its moves down, and its moves up.

        `ends` is (2, len(rows)): the lowest and the highest value. The old value is in no piece,
        and may lie outside `ends`.
        """
        span = np.zeros(len(old))
        span[rows] = ends[1] - ends[0]
        low = np.column_stack([ends[0], np.maximum(above(old[rows]), ends[0])]).ravel()
        high = np.column_stack([np.minimum(below(old[rows]), ends[1]), ends[1]]).ravel()
        return cls(domain, old, span, rows.repeat(2), low, high)._snapped()

    @property
    def sizes(self) -> Floats:
        """The number of values on a grid; the length on reals."""
        length = self.high - self.low
        spacing = self.domain.spacing
        return np.rint(length / spacing) + 1 if spacing else length

    @property
    def middles(self) -> Floats:
        """An allowed value in the middle of each piece."""
        middles = self.low + (self.high - self.low) / 2
        if self.domain.spacing or self.domain.single:
            return self.domain.floor(self.old[self.owner], middles).clip(self.low, self.high)
        return middles

    def take(self, at: Bools | Ints) -> MovePieces:
        return replace(self, owner=self.owner[at], low=self.low[at], high=self.high[at])

    def cut_at(self, edges: Floats) -> MovePieces:
        """Cut so that a piece begins at each of the rising `edges`."""
        first = edges.searchsorted(self.low, "right")
        stop = edges.searchsorted(self.high, "right")
        which, edge = _ranges(first, stop)
        return self._cut(which, edges[edge])

    def cut_evenly(self, counts: Floats) -> MovePieces:
        """Cut piece p into `counts[p]` pieces of equal length."""
        which, step = _ranges(np.ones(len(counts), np.int64), counts.astype(np.int64))
        spacing = self.domain.spacing
        length = (self.high - self.low + spacing) / counts
        return self._cut(which, self.low[which] - spacing / 2 + step * length[which])

    def cut_straight(self, measure: PieceMeasure, levels: Floats) -> MovePieces:
        """Cut wherever a quantity that is straight on each piece crosses one of the `levels`.

        On a grid, the value nearest to a crossing is set apart, lest rounding misplace it.
        """
        wide, low, high = self._insides()
        if not len(wide):
            return self
        sums = measure(np.tile(self.owner[wide], 2), np.append(low, high)).sum(axis=-1)
        piece, quantity, level = _crossed(sums[: len(wide)], sums[len(wide) :], levels)
        at_low = sums[piece, quantity]
        at_high = sums[len(wide) + piece, quantity]
        low, high = low[piece], high[piece]
        crossings = low + (high - low) * ((level - at_low) / (at_high - at_low))
        half_step = self.domain.spacing / 2
        shifts = np.array([[-half_step], [half_step]] if half_step else [[0.0]])
        cuts = (crossings + shifts).clip(low, high)
        return self._cut(np.tile(wide[piece], len(shifts)), cuts.ravel())

    def cut_where(self, measure: PieceMeasure, levels: Floats) -> tuple[MovePieces, bool]:
        """Cut wherever a quantity crosses one of the rising `levels`.

        Each part of a quantity must be monotone on each piece. Returns the pieces, and whether all
        crossings were found: it gives up when too many pieces are still to be cut.
        """
        most_pending = _MOST_OPEN * len(np.unique(self.owner)) + len(self.owner)
        done = []
        pending = self
        rounds = 0
        while 0 < len(pending.owner) <= most_pending:
            which, cuts = pending._crossings(measure, levels, halves=rounds > 1)
            is_open = np.isin(np.arange(len(pending.owner)), which)
            done.append(pending.take(~is_open))
            place_among_open = np.cumsum(is_open) - 1
            pending = pending.take(is_open)._cut(place_among_open[which], cuts)
            rounds += 1
        parts = [*done, pending]
        joined = replace(
            self,
            owner=np.concatenate([part.owner for part in parts]),
            low=np.concatenate([part.low for part in parts]),
            high=np.concatenate([part.high for part in parts]),
        )
        return joined.take(joined.owner.argsort(kind="stable")), len(pending.owner) == 0

    def _insides(self) -> tuple[Ints, Floats, Floats]:
        """The pieces that are wide enough to cut, and their low and high ends.

        On reals the ends are moved inwards, so that an earlier cut is not found a second time.
        """
        if self.domain.spacing:
            error = np.zeros(len(self.owner))
        else:
            last_bits = CROSSING_LAST_BITS * np.maximum(np.abs(self.low), np.abs(self.high))
            error = np.maximum(CROSSING_PRECISION * self.span[self.owner], last_bits)
        wide = np.flatnonzero(self.high - self.low > 4 * error)
        return wide, (self.low + error)[wide], (self.high - error)[wide]

    def _crossings(
        self, measure: PieceMeasure, levels: Floats, halves: bool
    ) -> tuple[Ints, Floats]:
        """The pieces to cut next, and a value to cut each at. A piece may come more than once.

        A piece whose ends lie on two sides of a level is cut at a guess of the crossing; with
        `halves`, also in the middle, so that it shrinks even if the guesses are poor. A piece in
        which a quantity may cross a level and come back is cut in the middle.
        """
        wide, low, high = self._insides()
        if not len(wide):
            return wide, np.empty(0)
        middle = low + (high - low) / 2
        values = np.column_stack([low, self.take(wide).middles, high])
        measured = measure(self.owner[wide].repeat(3), values.ravel())
        parts = measured.reshape(len(wide), 3, *measured.shape[1:])
        with np.errstate(all="ignore"):
            sums = parts.sum(axis=-1)
            piece, quantity, level = _crossed(sums[:, 0], sums[:, 2], levels)
            guesses = _inverse(values[piece].T, sums[piece, :, quantity].T, level)
            is_halved = _may_turn(parts[:, 0], parts[:, 2], levels)
        if not self.domain.spacing:
            is_halved &= high - low > NARROWEST_WINDOW * self.span[self.owner[wide]]
        if halves:
            is_halved[piece] = True
        guesses = np.where(np.isfinite(guesses), guesses, middle[piece])
        piece = np.append(piece, np.flatnonzero(is_halved))
        cuts = np.append(guesses, middle[is_halved])
        return wide[piece], cuts.clip(above(low[piece]), high[piece])

    def _cut(self, which: Ints, starts: Floats) -> MovePieces:
        """Begin a new piece at each `starts[k]`, which lies inside the piece `which[k]`."""
        if not len(which):
            return self
        parent = np.append(np.arange(len(self.low)), which)
        low = np.append(self.low, starts)
        order = np.lexsort((low, parent))
        parent, low = parent[order], low[order]
        is_last = np.append(parent[1:] != parent[:-1], True)
        high = np.where(is_last, self.high[parent], below(np.roll(low, -1)))
        return replace(self, owner=self.owner[parent], low=low, high=high)._snapped()

    def _snapped(self) -> MovePieces:
        """Round the ends inwards to allowed values, and drop the pieces that are then empty."""
        low, high = self.low, self.high
        if self.domain.spacing:
            old = self.old[self.owner]
            low = self.domain.ceil(old, low)
            high = self.domain.floor(old, high)
        return replace(self, low=low, high=high).take(low <= high)


def _ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """All pairs (k, n) with ``first[k] <= n < stop[k]``, as two arrays."""
    counts = stop - first
    which = np.arange(len(counts)).repeat(counts)
    return which, np.arange(len(which)) - (np.cumsum(counts) - counts - first)[which]


def _crossed(start: Floats, end: Floats, levels: Floats) -> tuple[Ints, Ints, Floats]:
    """The piece, the quantity and the level of each crossing, as three arrays.

    `start` and `end` are (pieces, quantities): the values at the two ends of each piece.
    """
    first = levels.searchsorted(start.ravel(), "right")
    last = levels.searchsorted(end.ravel(), "right")
    crossed, level = _ranges(np.minimum(first, last), np.maximum(first, last))
    piece, quantity = np.divmod(crossed, start.shape[1])
    return piece, quantity, levels[level]


def _inverse(at: Floats, heights: Floats, level: Floats) -> Floats:
    """Where the curve (a t + b) / (c t + d) through three points reaches `level`.

    Such a curve keeps cross-ratios. The guess is right for a line and for a ratio of lines.
    """
    low, middle, high = at
    first, second, third = heights
    ahead = (level - first) * (third - second) * (middle - low)
    behind = (third - level) * (second - first) * (high - middle)
    return low + (high - low) * ahead / (ahead + behind)


def _may_turn(start: Floats, end: Floats, levels: Floats) -> Bools:
    """By piece: whether some quantity may cross a level and come back between the piece's ends.

    `start` and `end` are (pieces, quantities, parts). It takes a rising part and a falling one.
    """
    if start.shape[-1] == 1:
        return np.zeros(len(start), dtype=bool)
    least = np.minimum(start, end).sum(axis=-1)
    most = np.maximum(start, end).sum(axis=-1)
    has_level_within = levels.searchsorted(least, "right") != levels.searchsorted(most, "right")
    has_rising = (start < end).any(axis=-1)
    has_falling = (start > end).any(axis=-1)
    return (has_level_within & has_rising & has_falling).any(axis=1)
