"""Each variable's range, cut wherever a tree, a term or the cost changes, as flat arrays."""

import copy
import math
from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from recopt.proofs import check
from recopt.tolerances import PROOF_COST_NOISE


class CasePieces:
    """The pieces of a row's first case. A smaller case has the same ones, clipped to its box.

    Variable i has the pieces from ``first[i]`` to before ``first[i + 1]``, in rising order.
    A piece is represented by two `ends`. If its variable is not `sloped`, every condition is
    constant on it, so both are its cheapest value.
    """

    def __init__(self, case: check.Case, edges: Mapping[int, set[float]], sloped: set[int]) -> None:
        self.row, self.box, self.sloped = case.row, case.box, sloped
        self.ranges: list[check.Range] = []
        first = [0]
        for i, (low, high) in enumerate(case.box):
            old = self.row.old[i]
            cuts = sorted({old, math.nextafter(old, math.inf), *edges.get(i, ())})
            self.ranges += [piece for _, piece in check.pieces(cuts, low, high)]
            first.append(len(self.ranges))
        self.starts = [low for low, _ in self.ranges]
        self._first, self.first = first, np.array(first)
        self.variable = np.repeat(np.arange(len(case.box)), np.diff(first))
        self.is_sloped = np.isin(self.variable, list(sloped))
        self.are_sums = np.array(self.row.statement.are_sums, dtype=bool)
        self.limit = self.row.limit / check.SCALE * (1 + PROOF_COST_NOISE)

        count = len(self.ranges)
        self.is_allowed = np.ones(count, dtype=bool)
        self.ends = np.zeros((count, 2))
        self.charges = np.zeros((count, len(self.are_sums)))  # the least, by term of the cost
        self.summed = np.zeros((count, 2))  # at each end, its part in the terms that are sums
        for piece, i in enumerate(self.variable.tolist()):
            self._fill(i, piece)
        self._close_unaffordable()

    def holding(self, i: int, value: float) -> int:
        """The piece of variable i in which a value lies; the first, if it is below them all."""
        return bisect_right(self.starts, value, self._first[i] + 1, self._first[i + 1]) - 1

    def inside(self, case: check.Case) -> "CasePieces":
        """The same for a part of this case."""
        if case.box == self.box:
            return self
        part = copy.copy(self)
        part.box = case.box
        part.is_allowed, part.ends = self.is_allowed.copy(), self.ends.copy()
        part.charges, part.summed = self.charges.copy(), self.summed.copy()
        for i, (low, high) in enumerate(case.box):
            if (low, high) != self.box[i]:
                lowest, highest = self.holding(i, low), self.holding(i, high)
                part.is_allowed[self._first[i] : lowest] = False
                part.is_allowed[highest + 1 : self._first[i + 1]] = False
                part._fill(i, lowest)
                part._fill(i, highest)
        part._close_unaffordable()
        return part

    def _fill(self, i: int, piece: int) -> None:
        row, old = self.row, self.row.old[i]
        found = row.charges(i, check.overlap(self.ranges[piece], self.box[i]))
        if found is None:
            self.is_allowed[piece] = False
            return
        low, high = found[0]
        if i not in self.sloped:
            low = high = low if low > old else high
        at_low = at_high = 0.0
        charges = [0.0] * len(self.are_sums)
        for (term, curve), scaled in zip(row.statement.curves[i], found[1], strict=True):
            least = scaled / check.SCALE
            if not row.statement.are_sums[term]:
                charges[term] = max(charges[term], least)
                continue
            charges[term] += least
            at_low, at_high = at_low + least, at_high + least
            if isinstance(curve, check.Slopes) and low > old:
                at_high += float(curve.up) * (high - low)
            elif isinstance(curve, check.Slopes) and high < old:
                at_low += float(curve.down) * (high - low)
        self.charges[piece] = charges
        self.ends[piece] = low, high
        self.summed[piece] = at_low, at_high

    def _close_unaffordable(self) -> None:
        charges = np.where(self.is_allowed[:, None], self.charges, check.LARGEST)
        self.least = np.minimum.reduceat(charges, self.first[:-1])  # by variable and term
        self.totals = np.where(self.are_sums, self.least.sum(axis=0), self.least.max(axis=0))
        added = self.totals + (charges - self.least[self.variable])
        raised = np.where(self.are_sums, added, np.maximum(self.totals, charges))
        # The checker cuts a variable only where its function changes. On a slope it thus sees the
        # far end of an affordable part, which only a split can take away.
        self.is_open = self.is_allowed & (self.is_sloped | (raised.sum(axis=1) <= self.limit))

    def lacking(self) -> list[int]:
        """The variables that have no open piece, though their range is not known to be empty."""
        return np.flatnonzero(~np.logical_or.reduceat(self.is_open, self.first[:-1])).tolist()


class OpenEnds:
    """The distinct ends of the open pieces: the values among which a relaxation chooses."""

    def __init__(self, pieces: CasePieces) -> None:
        is_kept = np.repeat(pieces.is_open, 2)
        is_kept[1::2] &= pieces.ends[:, 0] < pieces.ends[:, 1]
        kept = np.flatnonzero(is_kept)
        self.piece = kept // 2
        self.variable = pieces.variable[self.piece]
        self.first = np.searchsorted(self.piece, pieces.first)
        self.value = pieces.ends.ravel()[kept]
        self.summed = pieces.summed.ravel()[kept]
        self.finite_value = np.where(self.value == check.MISSING, 0.0, self.value)
