"""Who counts as accepted: some labels, or limits on a probability or a score."""

import operator
from typing import Any, NamedTuple

import numpy as np

from recopt.errors import SpecError
from recopt.spec.arguments import checked_number, plain
from recopt.spec.base import Written

_TESTS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


class Side(NamedTuple):
    """One limit of a target."""

    relation: str
    cutoff: float

    @property
    def direction(self) -> float:
        """1 for a lower limit, -1 for an upper one."""
        return 1.0 if self.relation in ("at_least", "above") else -1.0

    def passes(self, score: Any, margin: float = 0.0) -> Any:
        passed = _TESTS[self.relation](score, self.cutoff)
        if not margin:
            return passed
        return passed & (self.direction * score >= self.direction * self.cutoff + margin)


class Limited(Written):
    """A limit on a number, or two that make a band. `relation` and `cutoff` are the lower one's."""

    relation: str
    cutoff: float
    _upper: tuple[tuple[str, float], ...] = ()

    def _limit(self, **given: float | None) -> None:
        """Check and store the limits that are not None."""
        kind = type(self).__name__
        sides = [Side(r, checked_number(given[r], r)) for r in _TESTS if given[r] is not None]
        directions = [side.direction for side in sides]
        if directions not in ([1], [-1], [1, -1]):  # a lower limit, an upper one, or a band
            raise SpecError(
                f"{kind} takes exactly one of at_least, at_most, above and below; or, for a band, "
                "a lower and an upper limit."
            )
        self._set(relation=sides[0].relation, cutoff=sides[0].cutoff)
        if len(sides) == 2:
            self._set(_upper=(tuple(sides[1]),))
            if not (sides[0].passes(sides[1].cutoff) and sides[1].passes(sides[0].cutoff)):
                raise SpecError(f"Nothing lies in {self!r}. Put the lower limit below the upper.")

    @property
    def sides(self) -> tuple[Side, ...]:
        return Side(self.relation, self.cutoff), *(Side(*each) for each in self._upper)

    @property
    def higher_is_better(self) -> bool:
        return self.relation in ("at_least", "above")

    def _passes(self, score: Any) -> Any:
        passed = _TESTS[self.relation](score, self.cutoff)
        for relation, cutoff in self._upper:
            passed = passed & _TESTS[relation](score, cutoff)
        return passed


class Probability(Limited):
    """Accept a row when the model's probability of `label` passes a cut-off, or lies in a band.

    A default-risk cut-off reads ``Probability(1, at_most=0.3)``. The probabilities of a list of
    labels are added up.
    """

    label: Any

    def __init__(
        self,
        label: Any,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        above: float | None = None,
        below: float | None = None,
    ) -> None:
        self._set(label=as_labels(label))
        self._limit(at_least=at_least, at_most=at_most, above=above, below=below)
        for relation, cutoff in self.sides:
            if not 0 <= cutoff <= 1:
                raise SpecError(
                    f"{relation}={cutoff!r} is not a probability; give one from 0 to 1."
                )

    def passes(self, probability: Any) -> Any:
        return self._passes(probability)

    def __repr__(self) -> str:
        return self._call(self.label, **dict(self.sides))


class Score(Limited):
    """Accept a row when the model's number passes a cut-off, or lies in a band.

    The number is a regressor's prediction, a scorecard's points or a function's value.
    """

    def __init__(
        self,
        *,
        at_least: float | None = None,
        above: float | None = None,
        at_most: float | None = None,
        below: float | None = None,
    ) -> None:
        self._limit(at_least=at_least, at_most=at_most, above=above, below=below)

    def passes(self, score: Any) -> Any:
        return self._passes(score)

    def __repr__(self) -> str:
        return self._call(**dict(self.sides))


def as_labels(target: Any) -> Any:
    """Any collection of labels as a list of its own; anything else as it is."""
    if isinstance(target, set | frozenset):
        target = sorted(target, key=repr)
    is_many = isinstance(target, list | tuple | range) or (
        hasattr(target, "tolist") and np.ndim(target) == 1
    )
    return [plain(label) for label in target] if is_many else plain(target)
