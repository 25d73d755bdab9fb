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


class Curve(NamedTuple):
    """`base` and `slope` are rows by the variable's pieces. For the rest, see `layout.CURVE`."""

    variable: int
    total: int
    base: Floats
    slope: Floats
    above: bool = True
    below: bool = True
    is_max: bool = False
    is_squared: bool = False


@dataclass(frozen=True, eq=False)
class _Column(Scaled):
    """`factor` times one of the input columns that a feature becomes."""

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


def cost_curves(relaxation: Relaxation) -> Iterator[Curve]:
    """The relaxation has a sum of squares only by lines below it, and the kernels take it whole."""
    space, moves, joint = relaxation.arrays.decision.space, relaxation.moves, relaxation.joint
    assert joint is not None
    for k, term in enumerate(space.cost.terms):
        for i in (i for i in term.curves if space.movable[i]):
            lines = moves.charges[:, relaxation.of(i), k], joint.rates[:, relaxation.of(i), k]
            if relaxation.is_squared:
                lines = _chords(
                    relaxation, i, term.curves[i](relaxation.old[:, i, None], _ends(relaxation, i))
                )
            yield Curve(i, k, *lines, True, False, moves.kinds[k] == MAX, relaxation.is_squared)


def term_curves(relaxation: Relaxation, first_limit: int) -> Iterator[Curve]:
    """The constraints' terms; and for each limit on changes, -1 for a move that it counts."""
    arrays, moves, joint = relaxation.arrays, relaxation.moves, relaxation.joint
    assert joint is not None
    for t, record in enumerate(arrays.records, len(moves.kinds)):
        for term in joint.terms[record["first_term"] : record["stop_term"]]:
            start, stop = term["offset"] + relaxation.first[term["variable"] :][:2]
            entries = joint.entries[:, start:stop]
            yield Curve(term["variable"], t, entries["base"], entries["slope"], above=False)
    for t, among in enumerate(moves.among, len(moves.kinds) + first_limit):
        for i in np.flatnonzero(among).tolist():
            moved = np.arange(*relaxation.first[i : i + 2]) != moves.origin[:, i, None]
            yield Curve(i, t, -1.0 * moved, 0.0 * moved, above=False)


def column_curves(
    relaxation: Relaxation, inputs: InputMap, totals: range
) -> Iterator[tuple[Curve, Curve | None]]:
    """The change in each column that a feature becomes. If it is curved, that is a line below it on
    each piece, and a second curve says how far above that line it may be."""
    i = inputs.feature
    at_rest = inputs(relaxation.old[:, i])
    if inputs.curved.any():
        for k, total in enumerate(totals):
            over, under = np.zeros((2, 2, *relaxation.pieces[i].value.shape))
            relaxation.tabulate(_Column(i, 1.0, inputs, k), *over)
            relaxation.tabulate(_Column(i, -1.0, inputs, k), *under)
            yield (
                Curve(i, total, -under[0] - at_rest[:, [k]], -under[1]),
                Curve(i, total, *over + under),
            )
        return
    ends = _ends(relaxation, i)
    columns = inputs(ends.ravel()).reshape(*ends.shape, len(totals)) - at_rest[:, None]
    for k, total in enumerate(totals):
        yield Curve(i, total, *_chords(relaxation, i, columns[..., k])), None


def _ends(relaxation: Relaxation, i: int) -> Floats:
    """The near and the far ends, rows by pieces. A closed piece has the old value for both."""
    assert relaxation.joint is not None
    pieces, old = relaxation.joint.pieces[:, relaxation.of(i)], relaxation.old[:, i, None]
    return np.where(relaxation.pieces[i].is_open, (pieces["value"], pieces["last"]), old)


def _chords(relaxation: Relaxation, i: int, at_ends: Floats) -> tuple[Floats, Floats]:
    assert relaxation.joint is not None
    (near, far), length = at_ends, relaxation.joint.pieces["length"][:, relaxation.of(i)]
    return near, (far - near) / np.where(length > 0, length, np.inf)
