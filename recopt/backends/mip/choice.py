"""The variables that choose one variable's new value."""

from collections.abc import Sequence

import numpy as np

from recopt.backends.mip.pieces import Pieces
from recopt.backends.mip.program import ONE, Linear, Program, Ranged, Sort, weighted
from recopt.numerics import Floats
from recopt.space.domains import Domain

_AT_AN_END = 1e-9


class Choice:
    """An ordered binary for each piece, and for each wide piece how far along it the value is.

    Attributes
    ----------
    from_on
        ``from_on[p]`` is 1 if the value is in piece p or a later one.
    inside
        ``inside[p]`` is 1 if it is in piece p.
    along
        For each wide piece: from 0 at its low end to 1 at its high end; 0 if it is not chosen.
    """

    def __init__(
        self,
        program: Program,
        domain: Domain,
        old: float,
        pieces: Pieces,
        *,
        most_steps: float,
        is_convex: bool,
    ) -> None:
        self.domain, self.old, self.pieces, self.is_convex = domain, old, pieces, is_convex
        sort = Sort.REAL if is_convex else Sort.WHOLE
        self.from_on = [ONE, *(program.variable(sort=sort) for _ in pieces.low[1:]), Linear()]
        self.inside = [self.from_on[p] - self.from_on[p + 1] for p in range(len(pieces))]
        for inside in self.inside[1:-1]:
            program.require(inside, low=0)
        self.along: dict[int, Linear] = {}
        self.relaxed: set[int] = set()
        for p in np.flatnonzero(pieces.low < pieces.high).tolist():
            steps = round((pieces.high[p] - pieces.low[p]) / (domain.spacing or np.inf))
            if 0 < steps <= most_steps:
                taken = program.variable(0, steps)
                program.require(taken - self.inside[p] * steps, high=0)
                self.along[p] = taken * (1 / steps)
            else:
                self.along[p] = program.variable(sort=Sort.REAL)
                program.require(self.along[p] - self.inside[p], high=0)
                self.relaxed |= {p} if steps else set()
                program.has_real_features = True

    @property
    def change(self) -> Linear:
        """A missing value counts as 0."""
        low, high = np.nan_to_num(self.pieces.low), np.nan_to_num(self.pieces.high)
        start, rise = low - np.nan_to_num(self.old), high - low
        if step := self.domain.step:  # free of the noise of subtracting large values
            start, rise = np.rint(start / step) * step, np.rint(rise / step) * step
        return self.straight(start, rise)

    @property
    def moves(self) -> Linear:
        return ONE - self.inside[self.pieces.holding(self.old)]

    def straight(self, start: Floats, rise: Sequence[float] | Floats | None = None) -> Linear:
        """The function that, on piece p, begins at ``start[p]`` and rises by ``rise[p]``."""
        wide = {} if rise is None else {p: rise[p] for p in self.along}
        weights = [*np.diff(start, prepend=0.0), *wide.values()]
        return weighted(weights, [*self.from_on[:-1], *(self.along[p] for p in wide)])

    def ranged(self, start: Floats, end: Floats | None = None) -> Ranged:
        """The function that runs straight from ``start[p]`` to ``end[p]`` on piece p."""
        ends = np.array([start, start if end is None else end])
        return Ranged(self.straight(start, ends[1] - start), float(ends.min()), float(ends.max()))

    def piece(self, values: Floats) -> int:
        if self.is_convex:
            return self.pieces.holding(self.old + self.change.at(values))
        return round(sum(binary.at(values) for binary in self.from_on)) - 1

    def value(self, values: Floats) -> float:
        """The chosen value as the solver gave it: in a `relaxed` piece, maybe off the grid."""
        low, high = self.pieces.low, self.pieces.high
        if self.is_convex:
            change = self.change.at(values)
            is_noise = abs(change) <= _AT_AN_END * (high[-1] - low[0])
            return self.old if is_noise else float(np.clip(self.old + change, low[0], high[-1]))
        p = self.piece(values)
        share = self.along[p].at(values) if p in self.along else 0.0
        if not _AT_AN_END / 1000 < share < 1 - _AT_AN_END / 1000:
            return float(low[p] if share < 0.5 else high[p])
        return float(low[p] + share * (high[p] - low[p]))
