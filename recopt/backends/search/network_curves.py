"""A relaxation's costs, terms, limits and network inputs, as the network kernels' curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.trees.layout import MAX
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.terms import Scaled, Shape
from recopt.models.structures.inputs import InputMap
from recopt.numerics import Floats


class TabulatedCurve(NamedTuple):
    """`base` and `slope` are rows by the variable's pieces. For the rest, see `layout.CURVE`."""

    variable: int
    total: int
    base: Floats
    slope: Floats
    needs_lower_envelope: bool = True
    needs_upper_envelope: bool = True
    is_max: bool = False
    is_squared: bool = False


@dataclass(frozen=True, eq=False)
class _InputTerm(Scaled):
    """`factor` times one of the network's inputs that a feature becomes."""

    inputs: InputMap
    column: int

    @property
    def shape(self) -> Shape:
        return Shape.CURVED

    @property
    def is_same_for_all(self) -> bool:
        return True

    def activity(self, old: Floats, values: Floats) -> Floats:
        distinct, inverse = np.unique(values, return_inverse=True)
        return self.factor * self.inputs(distinct)[inverse.reshape(values.shape), self.column]


def cost_curves(relaxation: Relaxation) -> Iterator[TabulatedCurve]:
    """A curve for each cost term and each movable feature that it charges for."""
    space, moves, joint = relaxation.arrays.decision.space, relaxation.moves, relaxation.joint
    assert joint is not None
    for total, term in enumerate(space.cost.terms):
        for i, curve in term.curves.items():
            if not space.movable[i]:
                continue
            if relaxation.is_squared:
                # The relaxation has only lines below the squares. These kernels take the distance
                # itself, and square it exactly.
                distances = curve(relaxation.old[:, i, None], _ends(relaxation, i))
                base, slope = _chords(relaxation, i, distances)
            else:
                base = moves.charges[:, relaxation.of(i), total]
                slope = joint.rates[:, relaxation.of(i), total]
            yield TabulatedCurve(
                i,
                total,
                base,
                slope,
                needs_upper_envelope=False,
                is_max=moves.kinds[total] == MAX,
                is_squared=relaxation.is_squared,
            )


def term_curves(relaxation: Relaxation, first_total: int) -> Iterator[TabulatedCurve]:
    """A curve for each term of each constraint. The constraints' totals start at `first_total`."""
    joint = relaxation.joint
    assert joint is not None
    for total, constraint in enumerate(relaxation.arrays.records, start=first_total):
        for term in joint.terms[constraint["first_term"] : constraint["stop_term"]]:
            i, offset = term["variable"], term["offset"]
            entries = joint.entries[
                :, offset + relaxation.first[i] : offset + relaxation.first[i + 1]
            ]
            yield TabulatedCurve(
                i, total, entries["base"], entries["slope"], needs_lower_envelope=False
            )


def limit_curves(relaxation: Relaxation, first_total: int) -> Iterator[TabulatedCurve]:
    """For each limit on changes and each variable that it counts: -1 wherever that has moved."""
    moves = relaxation.moves
    for total, among in enumerate(moves.among, start=first_total):
        for i in np.flatnonzero(among).tolist():
            pieces = np.arange(relaxation.first[i], relaxation.first[i + 1])
            is_moved = pieces != moves.origin[:, i, None]
            base, slope = -1.0 * is_moved, np.zeros(is_moved.shape)
            yield TabulatedCurve(i, total, base, slope, needs_lower_envelope=False)


def straight_input_curves(
    relaxation: Relaxation, inputs: InputMap, totals: range
) -> Iterator[TabulatedCurve]:
    """The change in each input that a feature becomes, if all are straight on each piece."""
    i = inputs.feature
    ends = _ends(relaxation, i)
    at_ends = inputs(ends.ravel()).reshape(*ends.shape, len(totals))
    changes = at_ends - inputs(relaxation.old[:, i])[:, None]
    for k, total in enumerate(totals):
        base, slope = _chords(relaxation, i, changes[..., k])
        yield TabulatedCurve(i, total, base, slope)


def input_bands(
    relaxation: Relaxation, inputs: InputMap, totals: range
) -> Iterator[tuple[TabulatedCurve, TabulatedCurve]]:
    """For each input that a curved feature becomes, a band around its change on each piece.

    Yields the band's lower edge and its width.
    """
    i = inputs.feature
    at_old = inputs(relaxation.old[:, i])
    for k, total in enumerate(totals):
        upper_base, upper_slope = _line_above(relaxation, _InputTerm(i, 1.0, inputs, k))
        negated_base, negated_slope = _line_above(relaxation, _InputTerm(i, -1.0, inputs, k))
        lower_edge = TabulatedCurve(i, total, -negated_base - at_old[:, [k]], -negated_slope)
        width = TabulatedCurve(i, total, upper_base + negated_base, upper_slope + negated_slope)
        yield lower_edge, width


def _line_above(relaxation: Relaxation, term: _InputTerm) -> tuple[Floats, Floats]:
    """Rows by pieces: the base and the slope of a line that the term does not exceed."""
    shape = relaxation.pieces[term.variable].value.shape
    base, slope = np.zeros(shape), np.zeros(shape)
    relaxation.tabulate(term, base, slope)
    return base, slope


def _ends(relaxation: Relaxation, i: int) -> Floats:
    """The near and the far ends, each rows by pieces. A closed piece has the old value for both."""
    assert relaxation.joint is not None
    pieces = relaxation.joint.pieces[:, relaxation.of(i)]
    old = relaxation.old[:, i, None]
    return np.where(relaxation.pieces[i].is_open, (pieces["value"], pieces["last"]), old)


def _chords(relaxation: Relaxation, i: int, at_ends: Floats) -> tuple[Floats, Floats]:
    """The base and the slope of the line through a function's values at the `_ends`."""
    assert relaxation.joint is not None
    near, far = at_ends
    length = relaxation.joint.pieces["length"][:, relaxation.of(i)]
    divisor = np.where(length > 0, length, np.inf)  # a single value has the slope 0
    return near, (far - near) / divisor
