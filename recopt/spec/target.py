"""Who counts as accepted, when that is a cut-off on a probability."""

import operator
from typing import Any

from recopt.errors import SpecError
from recopt.spec.arguments import checked_number, plain
from recopt.spec.base import Written

_TESTS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}


class Probability(Written):
    """Accept a row when the model's probability of `label` passes one cut-off.

    A default-risk cut-off reads ``Probability(1, at_most=0.3)``.
    """

    label: Any
    relation: str
    cutoff: float

    def __init__(
        self,
        label: Any,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        above: float | None = None,
        below: float | None = None,
    ) -> None:
        cutoffs = zip(_TESTS, (at_least, at_most, above, below), strict=True)
        given = [(relation, value) for relation, value in cutoffs if value is not None]
        if len(given) != 1:
            raise SpecError("Probability takes exactly one of at_least, at_most, above and below.")
        relation, value = given[0]
        cutoff = checked_number(value, relation)
        if not 0 <= cutoff <= 1:
            raise SpecError(f"{relation}={cutoff!r} is not a probability; give one from 0 to 1.")
        self._set(label=plain(label), relation=relation, cutoff=cutoff)

    @property
    def higher_is_better(self) -> bool:
        return self.relation in ("at_least", "above")

    def passes(self, probability: Any) -> Any:
        return _TESTS[self.relation](probability, self.cutoff)

    def __repr__(self) -> str:
        return self._call(self.label, **{self.relation: self.cutoff})
