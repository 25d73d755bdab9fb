"""A sum of curves of several raw scores, as in a mean of probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.space.numbers import Floats


class Term(NamedTuple):
    """``curve(sign * raw)``. The curve rises, and is straight or flat between `knots`, if given."""

    structure: Forest | Network
    sign: float
    curve: Callable[[Floats], Floats]
    knots: Floats | None = None

    def negated(self) -> "Term":
        knots = None if self.knots is None else -self.knots[::-1]
        return Term(self.structure, -self.sign, lambda gain: -self.curve(-gain), knots)


@dataclass(frozen=True)
class Pool:
    """``raw = the sum of the terms``, to within `error` and the errors of their structures."""

    terms: Sequence[Term]
    error: float

    def raw(self, rows: Floats) -> Floats:
        return self.span(rows, 0.0)[0]

    def span(self, rows: Floats, times: float = 1.0) -> Floats:
        """The least and the most that it is, were each structure off by `times` its error."""
        ends = np.zeros((2, len(rows)))
        for term in self.terms:
            gain, slack = term.sign * term.structure.raw(rows), times * term.structure.error
            ends += [term.curve(gain - slack), term.curve(gain + slack)]
        return ends


Structure = Forest | Network | Pool


def parts_of(structure: Structure) -> list[Forest | Network]:
    return [t.structure for t in structure.terms] if isinstance(structure, Pool) else [structure]


def enclosure(structure: Structure, rows: Floats, times: float = 1.0) -> Floats:
    """Two ends around the model's own raw score, at `times` the structure's error."""
    slack = np.array([[-times], [times]]) * structure.error
    if isinstance(structure, Pool):
        return structure.span(rows, 8 * times) + slack
    raw = structure.raw(rows)
    # A network's error is the one near the boundary.
    return raw + (8 * slack * (1 + np.abs(raw)) if isinstance(structure, Network) else slack)
