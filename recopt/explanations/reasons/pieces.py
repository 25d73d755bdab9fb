"""One feature's moves as intervals, which are cut until the verdict is the same all over each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recopt.numerics import Bools, Floats, Ints, above, below
from recopt.space.domains import Domain

_BLUR = 1e-10  # a crossing on reals is found to within this share of the feature's range
_NARROWEST = 1e-6  # a window on reals that is narrower than this share of it may be missed
_MOST_OPEN = 4_096  # pieces a row

# From owners and values to points by quantities by parts. A quantity is the sum of its parts.
Measure = Callable[[Ints, Floats], Floats]


@dataclass(frozen=True)
class Pieces:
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
    def around(cls, domain: Domain, old: Floats, rows: Ints, ends: Floats) -> Pieces:
        """What lies between `ends` for some `rows`, on each side of the old value.

        That value may itself lie outside them.
        """
        span = np.zeros(len(old))
        span[rows] = ends[1] - ends[0]
        low = np.column_stack([ends[0], np.maximum(above(old[rows]), ends[0])]).ravel()
        high = np.column_stack([np.minimum(below(old[rows]), ends[1]), ends[1]]).ravel()
        return cls(domain, old, span, rows.repeat(2), low, high)._snapped()

    @property
    def sizes(self) -> Floats:
        """The number of values on a grid; the length on reals."""
        length, spacing = self.high - self.low, self.domain.spacing
        return np.rint(length / spacing) + 1 if spacing else length

    @property
    def middles(self) -> Floats:
        middles = self.low + (self.high - self.low) / 2
        if self.domain.spacing or self.domain.single:
            return self.domain.floor(self.old[self.owner], middles).clip(self.low, self.high)
        return middles

    def take(self, at: Bools | Ints) -> Pieces:
        return replace(self, owner=self.owner[at], low=self.low[at], high=self.high[at])

    def cut_at(self, edges: Floats) -> Pieces:
        """A piece begins at each of the rising `edges`."""
        which, at = _ranges(*(edges.searchsorted(end, "right") for end in (self.low, self.high)))
        return self._cut(which, edges[at])

    def cut_evenly(self, counts: Floats) -> Pieces:
        which, step = _ranges(np.ones(len(counts), np.int64), counts.astype(np.int64))
        spacing = self.domain.spacing
        length = (self.high - self.low + spacing) / counts
        return self._cut(which, self.low[which] - spacing / 2 + step * length[which])

    def cut_straight(self, measure: Measure, levels: Floats) -> Pieces:
        """Cut wherever a quantity that is straight on each piece crosses one of the `levels`.

        On a grid, the value nearest to a crossing is set apart, lest rounding misplace it.
        """
        wide, low, high = self._insides()
        if not len(wide):
            return self
        sums = measure(np.tile(self.owner[wide], 2), np.append(low, high)).sum(axis=-1)
        piece, quantity, level = _crossed(sums[: len(wide)], sums[len(wide) :], levels)
        start, end = sums[piece, quantity], sums[len(wide) + piece, quantity]
        low, high = low[piece], high[piece]
        half = self.domain.spacing / 2
        sides = np.array([[-half], [half]] if half else [[0.0]])
        cuts = (low + (high - low) * ((level - start) / (end - start)) + sides).clip(low, high)
        return self._cut(np.tile(wide[piece], len(sides)), cuts.ravel())

    def cut_where(self, measure: Measure, levels: Floats) -> tuple[Pieces, bool]:
        """Cut wherever a quantity crosses one of the rising `levels`, given that each of its parts
        is monotone on each piece. The flag is False if there seemed to be no end of crossings."""
        done, pending, rounds = [], self, 0
        most = _MOST_OPEN * len(np.unique(self.owner)) + len(self.owner)
        while 0 < len(pending.owner) <= most:
            which, cuts = pending._crossings(measure, levels, halves=rounds > 1)
            is_open = np.isin(np.arange(len(pending.owner)), which)
            done.append(pending.take(~is_open))
            pending = pending.take(is_open)._cut((np.cumsum(is_open) - 1)[which], cuts)
            rounds += 1
        arrays = zip(*((p.owner, p.low, p.high) for p in (*done, pending)), strict=True)
        owner, low, high = map(np.concatenate, arrays)
        joined = replace(self, owner=owner, low=low, high=high).take(owner.argsort(kind="stable"))
        return joined, not len(pending.owner)

    def _insides(self) -> tuple[Ints, Floats, Floats]:
        """The pieces that can be cut, and ends that are clear of the blur of earlier cuts."""
        last_bits = 1e-15 * np.maximum(np.abs(self.low), np.abs(self.high))
        blur = np.maximum(_BLUR * self.span[self.owner], last_bits) * (not self.domain.spacing)
        wide = np.flatnonzero(self.high - self.low > 4 * blur)
        return wide, (self.low + blur)[wide], (self.high - blur)[wide]

    def _crossings(self, measure: Measure, levels: Floats, halves: bool) -> tuple[Ints, Floats]:
        """Where to cut which pieces next. With `halves`, progress does not hang on the guesses."""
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
            is_halved &= high - low > _NARROWEST * self.span[self.owner[wide]]
        is_halved[piece] |= halves
        guesses = np.where(np.isfinite(guesses), guesses, middle[piece])
        piece = np.append(piece, np.flatnonzero(is_halved))
        cuts = np.append(guesses, middle[is_halved])
        return wide[piece], cuts.clip(above(low[piece]), high[piece])

    def _cut(self, which: Ints, starts: Floats) -> Pieces:
        """A new piece begins at each of `starts`, which lies inside the piece `which`."""
        if not len(which):
            return self
        parent, low = np.append(np.arange(len(self.low)), which), np.append(self.low, starts)
        order = np.lexsort((low, parent))
        parent, low = parent[order], low[order]
        is_last = np.append(parent[1:] != parent[:-1], True)
        high = np.where(is_last, self.high[parent], below(np.roll(low, -1)))
        return replace(self, owner=self.owner[parent], low=low, high=high)._snapped()

    def _snapped(self) -> Pieces:
        """With allowed values for ends, and without the pieces that have none."""
        old, domain = self.old[self.owner], self.domain
        low, high = self.low, self.high
        if domain.spacing:
            low, high = domain.ceil(old, low), domain.floor(old, high)
        return replace(self, low=low, high=high).take(low <= high)


def _ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every k with each number from `first[k]` up to `stop[k]`."""
    counts = stop - first
    which = np.arange(len(counts)).repeat(counts)
    return which, np.arange(len(which)) - (np.cumsum(counts) - counts - first)[which]


def _crossed(start: Floats, end: Floats, levels: Floats) -> tuple[Ints, Ints, Floats]:
    """Each piece and quantity with each level that lies between its values at the two ends."""
    first, last = (levels.searchsorted(each.ravel(), "right") for each in (start, end))
    crossed, level = _ranges(np.minimum(first, last), np.maximum(first, last))
    return crossed // start.shape[1], crossed % start.shape[1], levels[level]


def _inverse(at: Floats, heights: Floats, level: Floats) -> Floats:
    """Where the curve (a t + b) / (c t + d) through three points reaches `level`.

    Such a curve keeps cross-ratios. The guess is right for a line and for a ratio of lines.
    """
    (low, middle, high), (first, second, third) = at, heights
    ahead = (level - first) * (third - second) * (middle - low)
    behind = (third - level) * (second - first) * (high - middle)
    return low + (high - low) * ahead / (ahead + behind)


def _may_turn(start: Floats, end: Floats, levels: Floats) -> Bools:
    """By piece: whether some quantity has parts that pull both ways, and a level within reach."""
    if start.shape[-1] == 1:
        return np.zeros(len(start), dtype=bool)
    least, most = (pick(start, end).sum(axis=-1) for pick in (np.minimum, np.maximum))
    is_near = levels.searchsorted(least, "right") != levels.searchsorted(most, "right")
    return (is_near & (start < end).any(axis=-1) & (start > end).any(axis=-1)).any(axis=1)
