"""The columns that choose one variable's new value."""

import numpy as np

from recopt.backends.mip.pieces import Intervals
from recopt.backends.mip.program import ONE, ColumnType, Linear, Program, Ranged, weighted
from recopt.numerics import Bools, Floats
from recopt.space.domains import Domain
from recopt.tolerances import SOLVER_CHANGE_NOISE, SOLVER_POSITION_NOISE


class PieceChoice:
    """Ordered binaries choose a piece. In a wide piece, one more column chooses the value.

    That column counts the steps of a grid, if there are at most `most_steps`, and is real
    otherwise. If the variable `is_convex`, the binaries are real too.

    Attributes
    ----------
    from_on
        ``from_on[p]`` is 1 if the value is in piece p or a later one.
    inside
        ``inside[p]`` is 1 if it is in piece p.
    along
        For each wide piece: from 0 at its low end to 1 at its high end; 0 if it is not chosen.
    relaxed
        The pieces whose grid has too many steps, and is treated as a continuum.
    """

    def __init__(
        self,
        program: Program,
        domain: Domain,
        old: float,
        pieces: Intervals,
        *,
        most_steps: float,
        is_convex: bool,
    ) -> None:
        self.domain = domain
        self.old = old
        self.pieces = pieces
        self.is_convex = is_convex
        kind = ColumnType.REAL if is_convex else ColumnType.WHOLE
        binaries = [program.add_column(kind=kind) for _ in range(len(pieces) - 1)]
        self.from_on = [ONE, *binaries, Linear()]
        self.inside = [self.from_on[p] - self.from_on[p + 1] for p in range(len(pieces))]
        for inside in self.inside[1:-1]:  # the columns' bounds cover the first and the last
            program.require(inside, low=0)
        self.along: dict[int, Linear] = {}
        self.relaxed: set[int] = set()
        for p in np.flatnonzero(pieces.low < pieces.high).tolist():
            self._add_position(program, p, most_steps)

    def _add_position(self, program: Program, p: int, most_steps: float) -> None:
        width = self.pieces.high[p] - self.pieces.low[p]
        steps = round(width / self.domain.spacing) if self.domain.spacing else 0
        if 0 < steps <= most_steps:
            taken = program.add_column(0, steps)
            program.require(taken - self.inside[p] * steps, high=0)
            self.along[p] = taken * (1 / steps)
            return
        self.along[p] = program.add_column(kind=ColumnType.REAL)
        program.require(self.along[p] - self.inside[p], high=0)
        program.has_real_features = True
        if steps:
            self.relaxed.add(p)

    @property
    def change(self) -> Linear:
        """The new value less the old one. A missing value counts as 0."""
        low, high = np.nan_to_num(self.pieces.low), np.nan_to_num(self.pieces.high)
        start = low - np.nan_to_num(self.old)
        rise = high - low
        step = self.domain.step
        if step:  # removes the noise of subtracting large values
            start = np.rint(start / step) * step
            rise = np.rint(rise / step) * step
        return self.piecewise(start, rise)

    @property
    def is_moved(self) -> Linear:
        """1 if the new value is not the old one."""
        return ONE - self.inside[self.pieces.locate(self.old)]

    def piecewise(self, start: Floats, rise: Floats | None = None) -> Linear:
        """The function that, on piece p, begins at ``start[p]`` and rises by ``rise[p]``."""
        weights = list(np.diff(start, prepend=0.0))
        parts = self.from_on[:-1]
        if rise is not None:
            weights += [rise[p] for p in self.along]
            parts += self.along.values()
        return weighted(weights, parts)

    def indicator(self, is_among: Bools) -> Linear:
        """1 if the chosen piece is one of those that `is_among` marks."""
        return self.piecewise(is_among.astype(np.float64))

    def within(self, runs: list[tuple[int, int]]) -> Linear:
        """1 if the chosen piece is in one of these disjoint runs ``[start, stop)``."""
        ends = [self.from_on[end] for run in runs for end in run]
        return weighted([1.0, -1.0] * len(runs), ends)

    def ranged(self, start: Floats, end: Floats | None = None) -> Ranged:
        """The function that runs straight from ``start[p]`` to ``end[p]`` on piece p."""
        if end is None:
            end = start
        ends = np.array([start, end])
        return Ranged(self.piecewise(start, end - start), float(ends.min()), float(ends.max()))

    def piece(self, solution: Floats) -> int:
        """The index of the piece that a solution chose."""
        if self.is_convex:
            return self.pieces.locate(self.old + self.change.at(solution))
        return round(sum(binary.at(solution) for binary in self.from_on)) - 1

    def value(self, solution: Floats) -> float:
        """The value that a solution chose. In a `relaxed` piece, it may be off the grid."""
        low, high = self.pieces.low, self.pieces.high
        if self.is_convex:
            change = self.change.at(solution)
            if abs(change) <= SOLVER_CHANGE_NOISE * (high[-1] - low[0]):
                return self.old
            return float(np.clip(self.old + change, low[0], high[-1]))
        p = self.piece(solution)
        share = self.along[p].at(solution) if p in self.along else 0.0
        if SOLVER_POSITION_NOISE < share < 1 - SOLVER_POSITION_NOISE:
            return float(low[p] + share * (high[p] - low[p]))
        return float(low[p] if share < 0.5 else high[p])
