"""A compiled cost as a program's objective: exact where it is straight, and below it elsewhere."""

from collections.abc import Mapping

import numpy as np

from recopt.backends.mip.pieces import Enclosure, enclose
from recopt.backends.mip.program import ColumnType, Linear, Program, total, weighted
from recopt.backends.mip.variables import PieceChoice
from recopt.numerics import Floats
from recopt.space.costs import CostTerm
from recopt.space.curves import Curve, Slopes
from recopt.space.space import Space

_SAMPLES = 257  # of a bent curve, on each piece
_LARGEST_CHARGE = 1e15  # stands in, from below, for a user's infinite charge


class Objective:
    """`charges` has, by feature, each cost curve with the expression that stands for it.

    `enclosures` is a cache that outlives the program.
    """

    def __init__(
        self,
        program: Program,
        space: Space,
        choices: Mapping[int, PieceChoice],
        enclosures: dict[tuple[object, ...], Enclosure],
    ) -> None:
        self.program = program
        self.space = space
        self.choices = choices
        self._enclosures = enclosures
        self.charges: dict[int, list[tuple[Curve, Linear]]] = {i: [] for i in choices}

    def build(self, cost_cutoff: float) -> Linear:
        """Add the columns that the cost needs, and return it as an expression."""
        return total(self._term(term, cost_cutoff) for term in self.space.cost.terms)

    def least_charges(self, i: int) -> Floats:
        """For each piece of feature i, the least that the cost's summed term charges for it."""
        term, choice = self.space.cost.terms[0], self.choices[i]
        if term.combine != "sum" or i not in term.curves:
            return np.zeros(len(choice.pieces))
        curve, pieces = term.curves[i], choice.pieces
        return np.minimum(curve(choice.old, pieces.low), curve(choice.old, pieces.high))

    def _term(self, term: CostTerm, cost_cutoff: float) -> Linear:
        charges = [self._charge(i, term.curves[i]) for i in self.choices if i in term.curves]
        if term.combine == "sum":
            return total(charges)
        if term.combine == "root":
            return self.program.norm(charges + self._mixed_changes(term), cost_cutoff)
        return self._maximum(charges, cost_cutoff)

    def _mixed_changes(self, term: CostTerm) -> list[Linear]:
        """The changes times the matrix of a Mahalanobis distance."""
        if term.mixing is None:
            return []
        changes = [choice.change for choice in self.choices.values()]
        return [weighted(weights, changes) for weights in term.mixing[:, list(self.choices)]]

    def _maximum(self, charges: list[Linear], cost_cutoff: float) -> Linear:
        highest = max((self.program.range_of(charge)[1] for charge in charges), default=0.0)
        maximum = self.program.add_column(kind=ColumnType.REAL) * min(cost_cutoff, highest)
        for charge in charges:
            self.program.require(maximum - charge, low=0)
        return maximum

    def _charge(self, i: int, curve: Curve) -> Linear:
        """On each piece, the curve's chord, lowered until it is nowhere above the curve."""
        choice = self.choices[i]
        start = np.minimum(curve(choice.old, choice.pieces.low), _LARGEST_CHARGE)
        end = np.minimum(curve(choice.old, choice.pieces.high), _LARGEST_CHARGE)
        rise = end - start
        if not isinstance(curve, Slopes):
            for piece in choice.along:
                start[piece] -= self._dip_below_chord(i, curve, piece)
        charge = choice.piecewise(start, rise)
        self.charges[i].append((curve, charge))
        return charge

    def _dip_below_chord(self, i: int, curve: Curve, piece: int) -> float:
        choice = self.choices[i]
        ends = (choice.pieces.low[piece], choice.pieces.high[piece])
        key = (i, id(curve), ends)
        if key not in self._enclosures:

            def charge(values: Floats) -> Floats:
                return np.minimum(curve(choice.old, values), _LARGEST_CHARGE)

            self._enclosures[key] = enclose(
                charge, choice.domain, choice.old, ends, curve.knots, _SAMPLES
            )
        return float(self._enclosures[key].under[0])
