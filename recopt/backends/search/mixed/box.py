"""A box is a mask of one row's pieces. This finds what is left of one under a cost cutoff."""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.trees.layout import SUM
from recopt.backends.search.relaxation import Relaxation
from recopt.numerics import Bools, Floats, Ints
from recopt.tolerances import HIGHEST_COST_FACTOR


class AffordableBox(NamedTuple):
    """The parts of a box's pieces that a point within the cost cutoff may use.

    Attributes
    ----------
    pieces, variable, length
        The pieces in rising order, the variable of each, and its last affordable position.
    first, nearest
        By variable, as places in `pieces`: its first piece and its cheapest.
    share
        Both ends by pieces: the share that they take of what the cheapest point leaves to spend.
        Over the variables of a point within the cutoff, the shares add up to at most 1.
    """

    pieces: Ints
    variable: Ints
    length: Floats
    first: Ints
    nearest: Ints
    share: Floats


class RowPieces:
    """The pieces of one `row` of a relaxation.

    Attributes
    ----------
    variable, charge
        By piece: its variable, and what all cost terms together charge at its near end.
    """

    def __init__(self, relaxation: Relaxation, row: int) -> None:
        assert relaxation.joint is not None
        self.first = relaxation.first
        self.variable = np.repeat(np.arange(len(relaxation.pieces)), np.diff(self.first))
        self.cell = relaxation.cell[row]
        self.origin = relaxation.moves.origin[row]
        self.records = relaxation.joint.pieces[row]
        self._relaxation = relaxation
        self._charges = relaxation.moves.charges[row]
        self._rates = relaxation.joint.rates[row]
        self._is_sum = relaxation.moves.kinds == SUM
        self.charge = self._charges.sum(axis=1)

    def of(self, i: int) -> slice:
        """The numbers of variable i's pieces."""
        return slice(self.first[i], self.first[i + 1])

    def only(self, point: Ints) -> Bools:
        """The box that has just one piece for each variable."""
        box = np.zeros(len(self.variable), dtype=bool)
        box[point] = True
        return box

    def beyond(self, point: Ints) -> Bools:
        """The box in which each variable moves at least as far as at `point`, in its direction."""
        direction = np.sign(point - self.origin)[self.variable]
        return direction * (np.arange(len(self.variable)) - point[self.variable]) >= 0

    def affordable(self, box: Bools, cost_cutoff: float) -> AffordableBox | None:
        """What is left of `box` under the cutoff; None if that is nothing."""
        cost_cutoff = self._relaxation.in_kernel_units(cost_cutoff) * HIGHEST_COST_FACTOR
        box = box & np.isfinite(self.charge) & (self._charges <= cost_cutoff).all(axis=1)
        summed = np.where(box, self._charges[:, self._is_sum].sum(axis=1), np.inf)
        least = np.minimum.reduceat(summed, self.first[:-1])
        if np.isinf(least).any() or least.sum() > cost_cutoff:
            return None
        room = cost_cutoff - least.sum()
        extra = summed - least[self.variable]
        pieces = np.flatnonzero(box & (extra <= room))

        variable, extra = self.variable[pieces], extra[pieces]
        rate = self._rates[pieces][:, self._is_sum].sum(axis=1)
        rates = np.column_stack([rate, self._rates[pieces]])
        to_spend = np.column_stack([room - extra, cost_cutoff - self._charges[pieces]])
        with np.errstate(over="ignore"):
            positions = np.divide(to_spend, rates, np.full(rates.shape, np.inf), where=rates > 0)
        length = np.minimum(self.records["length"][pieces], positions.min(axis=1))

        first = np.searchsorted(variable, np.arange(len(least)))
        is_moved = pieces != self.origin[variable]
        nearest = np.lexsort((is_moved, self.charge[pieces], extra, variable))[first]
        ends = np.array([extra, extra + rate * length])
        share = ends / room if room > 0 else np.zeros(ends.shape)
        return AffordableBox(pieces, variable, length, first, nearest, share)
