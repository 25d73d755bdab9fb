"""Comparisons that have the same boundary, however each is written.

In floating point, ``a - b >= c`` and ``a < b + c`` can both be false, and a row there would be in
neither segment of a policy. So all comparisons on one boundary share the arithmetic of one of them.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple

from recopt.data.schema import Schema
from recopt.spec.base import Condition
from recopt.spec.expressions import Expression, FeatureComparison, Term, Wording, as_expression
from recopt.tolerances import BOUNDARY_SCALING_ERROR


class _Plane(NamedTuple):
    """A comparison's ``left - right`` in a normal form, in which the first coefficient is 1.

    `numbers` has a coefficient for each of `terms`, and then the constant. Times `factor`, they
    are the comparison's own.
    """

    terms: tuple[tuple[int, str, str], ...]
    numbers: tuple[float, ...]
    factor: float

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for planes that may be the same: their numbers agree to ten digits."""
        return self.terms, tuple(f"{number + 0.0:.9e}" for number in self.numbers)

    def is_same(self, other: "_Plane") -> bool:
        """Whether both are one boundary. On one scale, even a last bit sets them apart."""
        error = 0.0 if abs(self.factor) == abs(other.factor) else BOUNDARY_SCALING_ERROR
        pairs = zip(self.numbers, other.numbers, strict=True)
        return all(math.isclose(ours, theirs, rel_tol=error) for ours, theirs in pairs)


class Boundaries:
    """The boundaries of the `exact` comparisons, and of the `tolerant` guards of rules.

    `wordings` has, for each comparison that reads a number, the one that stands for its boundary.
    """

    def __init__(
        self,
        schema: Schema,
        exact: Iterable[FeatureComparison],
        tolerant: Iterable[FeatureComparison],
    ) -> None:
        self.wordings: dict[FeatureComparison, Wording] = {}
        known: dict[object, list[tuple[FeatureComparison, _Plane]]] = defaultdict(list)
        # The arithmetic that rounds least stands for the rest.
        ranked = sorted(exact, key=lambda c: (not is_knock_out(c), not is_written_whole(c)))
        for comparison in (*ranked, *tolerant):
            plane = _plane(schema, comparison)
            if plane is None:
                continue
            alike = known[plane.key]
            same = next((pair for pair in alike if plane.is_same(pair[1])), None)
            if same is None:
                same = comparison, plane
                alike.append(same)
            first, first_plane = same
            sign = math.copysign(1.0, plane.factor * first_plane.factor)
            self.wordings[comparison] = Wording(first, sign)

    def aligned(self, condition: Condition) -> Condition:
        """An equal condition, whose comparisons are computed by their boundary's arithmetic."""
        if all(self._aligned(leaf) is leaf for leaf in condition.leaves()):
            return condition
        return condition.mapped(lambda leaf, _: self._aligned(leaf))

    def _aligned(self, leaf: Condition) -> Condition:
        if not isinstance(leaf, FeatureComparison) or leaf not in self.wordings:
            return leaf
        first = self.wordings[leaf].comparison
        if repr((leaf.left, leaf.right)) == repr((first.left, first.right)):
            return leaf
        aligned = copy.copy(leaf)
        aligned._set(wording=self.wordings[leaf])
        return aligned


def is_knock_out(comparison: FeatureComparison) -> bool:
    """Whether it compares one new value, as it stands, with constants."""
    left = comparison.left
    is_lone = not left.postfix and left.constant == 0 and len(left.terms) == 1
    is_plain = is_lone and left.terms[0] == Term(1, "new", left.terms[0].name)
    return is_plain and not isinstance(comparison.right, Expression)


def is_written_whole(comparison: FeatureComparison) -> bool:
    """Whether the arithmetic as written keeps whole numbers whole, and so is exact."""
    sides = (side for side in (comparison.left, comparison.right) if isinstance(side, Expression))
    tokens = [token for side in sides for token in side.postfix]
    return not any(t == "/" or (isinstance(t, Real) and float(t) % 1 != 0) for t in tokens)


def _plane(schema: Schema, comparison: FeatureComparison) -> _Plane | None:
    """The comparison in normal form. None for levels, for `isin`, and where terms cancel.

    A term that cancels cannot be dropped: it may still be missing, or round the sum.
    """
    read = [schema.position(name, comparison) for name in comparison.names]
    is_numeric = any(schema.features[i].is_numeric for i in read)
    if not is_numeric or not isinstance(comparison.right, Expression | Real):
        return None
    difference = comparison.left - as_expression(comparison.right)
    sums: dict[tuple[int, str, str], float] = defaultdict(float)
    for coefficient, when, name in difference.terms:
        place = schema.position(name, comparison), repr(name)
        if when == "delta":
            sums[*place, "new"] += coefficient
            sums[*place, "old"] -= coefficient
        else:
            sums[*place, when] += coefficient
    if not all(sums.values()):
        return None
    terms = tuple(sorted(sums))
    factor = sums[terms[0]]
    numbers = (*(sums[term] / factor for term in terms), difference.constant / factor)
    return _Plane(terms, numbers, factor)
