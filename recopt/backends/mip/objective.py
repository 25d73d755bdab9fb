"""A compiled cost as a program's objective: exact where it is straight, and below it elsewhere."""

from collections.abc import Mapping

import numpy as np

from recopt.backends.mip.choice import Choice
from recopt.backends.mip.pieces import Enclosure, enclose
from recopt.backends.mip.program import Linear, Program, Sort, total, weighted
from recopt.numerics import Floats
from recopt.space.costs import CostTerm
from recopt.space.curves import Curve, Slopes
from recopt.space.space import Space

_SAMPLES = 257
_DEAREST = 1e15  # stands in, from below, for a user's infinite charge


class Objective:
    """`charges` keeps, by feature, each curve with the expression that stands for it."""

    def __init__(
        self,
        program: Program,
        space: Space,
        choices: Mapping[int, Choice],
        enclosures: dict[tuple[object, ...], Enclosure],
    ) -> None:
        self.program, self.space, self.choices = program, space, choices
        self._enclosures = enclosures
        self.charges: dict[int, list[tuple[Curve, Linear]]] = {i: [] for i in choices}

    def build(self, cost_cutoff: float) -> Linear:
        return total(self._term(term, cost_cutoff) for term in self.space.cost.terms)

    def summed_floor(self, i: int) -> Floats:
        """For each piece of a feature, the least that the summed term charges for it."""
        term, choice = self.space.cost.terms[0], self.choices[i]
        if term.combine != "sum" or i not in term.curves:
            return np.zeros(len(choice.pieces))
        ends = (term.curves[i](choice.old, end) for end in (choice.pieces.low, choice.pieces.high))
        return np.minimum(*ends)

    def _term(self, term: CostTerm, cost_cutoff: float) -> Linear:
        charges = [self._charge(i, term.curves[i]) for i in self.choices if i in term.curves]
        if term.combine == "sum":
            return total(charges)
        if term.combine == "root":
            changes = [choice.change for choice in self.choices.values()]
            mixing = () if term.mixing is None else term.mixing[:, list(self.choices)]
            return self.program.norm(
                charges + [weighted(row, changes) for row in mixing], cost_cutoff
            )
        most = min(cost_cutoff, max((self.program.range_of(c)[1] for c in charges), default=0.0))
        largest = self.program.variable(sort=Sort.REAL) * most
        for charge in charges:
            self.program.require(largest - charge, low=0)
        return largest

    def _charge(self, i: int, curve: Curve) -> Linear:
        choice = self.choices[i]
        ends = (curve(choice.old, end) for end in (choice.pieces.low, choice.pieces.high))
        start, end = (np.minimum(charges, _DEAREST) for charges in ends)
        rise = end - start
        for p in () if isinstance(curve, Slopes) else choice.along:
            start[p] -= self._shortfall(i, curve, p)
        self.charges[i].append((curve, choice.straight(start, rise)))
        return self.charges[i][-1][1]

    def _shortfall(self, i: int, curve: Curve, p: int) -> float:
        """How far the curve dips below its chord on one piece."""
        choice = self.choices[i]
        piece = (choice.pieces.low[p], choice.pieces.high[p])
        key = (i, id(curve), piece)
        if key not in self._enclosures:

            def charge(values: Floats) -> Floats:
                return np.minimum(curve(choice.old, values), _DEAREST)

            arguments = (choice.domain, choice.old, piece, curve.knots, _SAMPLES)
            self._enclosures[key] = enclose(charge, *arguments)
        return float(self._enclosures[key].under[0])
