"""The relaxer and the checker with which the search looks for a point anywhere in a box."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.backends.search.checkers import CheckedCandidates
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.pieces import (
    MISSING_PIECE,
    VariablePieces,
    VariableRanges,
    fixed_pieces,
    sloped_pieces,
)
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.search.relaxers import count_pieces, initial_cuts
from recopt.ir.terms import Shape
from recopt.numerics import Floats, Ints, above
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain
from recopt.space.values import Box, Values


class BoxRelaxer:
    """Lets the one row `anchor` go to every point of a box, missing values included.

    `extra_cuts` are by feature. The attribute `box` also has the anchor's own values.
    """

    def __init__(
        self,
        arrays: DecisionArrays,
        box: Box,
        anchor: Floats,
        cost_cutoff: float,
        extra_cuts: Mapping[int, Floats],
    ) -> None:
        self.arrays = arrays
        # A derived value of the anchor may lie outside. It needs a piece, which is then closed.
        self._outside = [i for i, values in enumerate(box) if not values.has(anchor[i])]
        self.box = list(box)
        for i in self._outside:
            self.box[i] |= Values.of(box[i].feature, anchor[i])
        self.domains: list[Domain] = [_SetDomain.of(values) for values in self.box]
        self.domains += arrays.decision.auxiliary.value_domains[len(box) :]
        self._cuts = initial_cuts(arrays, self.domains, cost_cutoff, first_witness=True)
        for i, values in enumerate(self.box):
            self._cuts[i] = np.concatenate([_edges(values), extra_cuts.get(i, []), self._cuts[i]])

    def count_pieces(self) -> int:
        return count_pieces(self.arrays, self._cuts)

    def relax(
        self, old: Floats, cost_cutoffs: Floats, own_cuts: Mapping[int, Floats]
    ) -> Relaxation:
        low, high = ends_of(self.box)
        ranges = VariableRanges(*self.arrays.decision.auxiliary.extended(old, low, high))
        pieces = [self._pieces(i, ranges, own_cuts.get(i)) for i in range(len(self.domains))]
        return Relaxation(self.arrays, self.domains, ranges, pieces, own_cuts)

    def _pieces(self, i: int, ranges: VariableRanges, own_cuts: Floats | None) -> VariablePieces:
        variable, domain = self.arrays.decision.variables[i], self.domains[i]
        old, low, high = ranges.old[:, i], ranges.low[:, i], ranges.high[:, i]
        may_be_missing = i < len(self.box) and self.box[i].has_missing
        if np.isnan(low[0]) or not (ranges.can_move[i] or may_be_missing):
            return fixed_pieces([variable], old[:, None])[0]
        if variable.shape is Shape.FLAT:
            # Its cost is not monotone across the cuts, so it is cut there too. Then only the
            # nearest value of each piece matters.
            pieces = sloped_pieces(variable, domain, old, (low, high), self._cuts[i], None)
            pieces = pieces._replace(last=pieces.value)
        else:
            pieces = sloped_pieces(variable, domain, old, (low, high), self._cuts[i], own_cuts)
        if may_be_missing and not variable.cells.forbidden[-1]:
            pieces.is_open[:, MISSING_PIECE] = True
        if i in self._outside:
            pieces.is_open[0, pieces.origin] = False
        return pieces


@dataclass(frozen=True)
class BoxChecker:
    """A solution is a point that the policy accepts; with `wants_refusal`, one that it refuses."""

    verifier: Verifier
    wants_refusal: bool

    def points(self, positions: Ints, values: Floats) -> Floats:
        return values[:, : self.verifier.rows.shape[1]]

    def check(self, positions: Ints, points: Floats) -> CheckedCandidates:
        evaluation = self.verifier.evaluate(positions, points)
        is_accepted = evaluation.accepted & evaluation.ensured
        passed = ~is_accepted if self.wants_refusal else is_accepted
        return CheckedCandidates(passed, points, np.full(len(points), None, dtype=object))


def ends_of(box: Box) -> tuple[Floats, Floats]:
    """The lowest and the highest corner of a box, each as a table of one row."""
    ends = np.array([_ends(values) for values in box])
    return ends[None, :, 0], ends[None, :, 1]


def _ends(values: Values) -> tuple[float, float]:
    if len(values.lows) == 0:
        return np.nan, np.nan
    return values.lows[0], values.highs[-1]


def _edges(values: Values) -> Floats:
    """Cuts that keep each piece inside one interval of `values`, and each level alone."""
    edges = [values.lows, above(values.highs)]
    if not values.feature.is_numeric:
        edges.append(values.listed[~np.isnan(values.listed)])
    return np.concatenate(edges)


@dataclass(frozen=True)
class _SetDomain(Domain):
    """A domain in which the values `among` can be reached from every old value."""

    among: Any = None

    @classmethod
    def of(cls, values: Values) -> "_SetDomain":
        low, high = _ends(values)
        return cls(values.feature, low, high, widens=False, among=values)

    def _next(self, old: Floats, value: Floats, sign: float) -> Floats:
        found = self.among.ceil(value) if sign > 0 else self.among.floor(value)
        return np.broadcast_to(found, np.broadcast_shapes(old.shape, value.shape))
