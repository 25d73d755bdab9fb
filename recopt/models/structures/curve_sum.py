"""A sum of curves of several raw scores, as in a mean of probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats


class CurveTerm(NamedTuple):
    """``curve(sign * raw)``. The curve rises, and is straight or flat between `knots`, if given.

    If the curve magnifies a rounding of its input, `blurred(gain, nudge)` is the curve were that
    input off by `nudge` times its noise, upward for a positive `nudge`.
    """

    structure: Forest | Network
    sign: float
    curve: Callable[[Floats], Floats]
    knots: Floats | None = None
    blurred: Callable[[Floats, float], Floats] | None = None

    def height(self, gain: Floats, nudge: float) -> Floats:
        return self.curve(gain) if self.blurred is None else self.blurred(gain, nudge)

    def mapped(self, change: Callable[[Floats], Floats]) -> "CurveTerm":
        """With a rising function applied to its curve."""
        return self._replace(
            curve=lambda gain: change(self.curve(gain)),
            blurred=lambda gain, nudge: change(self.height(gain, nudge)),
        )

    def negated(self) -> "CurveTerm":
        knots = None if self.knots is None else -self.knots[::-1]
        return CurveTerm(
            self.structure,
            -self.sign,
            lambda gain: -self.curve(-gain),
            knots,
            lambda gain, nudge: -self.height(-gain, -nudge),
        )


@dataclass(frozen=True)
class CurveSum:
    """``raw = the sum of the terms``, to within `error` and the errors of their structures."""

    terms: Sequence[CurveTerm]
    error: float

    def raw(self, rows: Floats) -> Floats:
        return self.span(rows, 0.0)[0]

    def span(self, rows: Floats, times: float = 1.0, at_worst: bool = False) -> Floats:
        """The least and the most that it is, were each structure off by `times` its usual error.

        With `at_worst`, each may also be off by the bound on its error.
        """
        ends = np.zeros((2, len(rows)))
        for term in self.terms:
            gain, slack = term.sign * term.structure.raw(rows), times * usual_error(term.structure)
            if at_worst:
                slack = max(slack, term.structure.error)
            ends += [term.height(gain - slack, -times), term.height(gain + slack, times)]
        return ends


Structure = Forest | Network | CurveSum


def parts_of(structure: Structure) -> list[Forest | Network]:
    return (
        [t.structure for t in structure.terms] if isinstance(structure, CurveSum) else [structure]
    )


def usual_error(structure: Structure) -> float:
    """What its rounding comes to in practice. No proof may rest on it."""
    return structure.usual_error if isinstance(structure, Network) else structure.error


def with_more_error(structure: Forest | Network, more: float) -> Forest | Network:
    if isinstance(structure, Network):
        structure = replace(structure, usual_error=structure.usual_error + more)
    return replace(structure, error=structure.error + more)


def enclosure(
    structure: Structure, rows: Floats, times: float = 1.0, at_worst: bool = False
) -> Floats:
    """Two ends around the model's own raw score, at `times` the structure's usual error.

    With `at_worst`, they are no nearer than the bound on its error.
    """
    sides, slack = np.array([[-1.0], [1.0]]), np.full(1, times * usual_error(structure))
    if isinstance(structure, CurveSum):
        return structure.span(rows, 8 * times, at_worst) + sides * slack
    raw = structure.raw(rows)
    if isinstance(structure, Network):  # its usual error is the one near the boundary
        slack = 8 * slack * (1 + np.abs(raw))
    if at_worst:
        slack = np.maximum(slack, structure.error)
    return raw + sides * slack
