"""Constraints, and the formulas over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from recopt.ir.terms import UnivariateTerm
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.target.threshold import Threshold
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain
from recopt.spec.expressions import FeatureComparison
from recopt.tolerances import WHOLE_ACTIVITY_SLACK


class RightHandSide(NamedTuple):
    """What a constraint's activity must reach, with one entry for each row.

    An activity below `reject_below` fails, and one from `accept_from` on holds. In between,
    rounding decides. Either may be infinite. `nominal` is where the constraint would begin to hold
    without rounding.
    """

    reject_below: Floats
    accept_from: Floats
    nominal: Floats

    def unless(self, mask: Bools, value: float) -> RightHandSide:
        """With `value` for the rows in `mask`: inf makes them fail, and -inf makes them pass."""
        return RightHandSide(*(np.where(mask, value, each) for each in self))


class BoundarySide(NamedTuple):
    """A constraint holds only where ``left - right`` of `boundary` has one of these `signs`.

    If it `is_exact`, a relaxation decides even a point on the boundary correctly.
    """

    boundary: FeatureComparison
    signs: frozenset[float]
    is_exact: bool


RightHandSideOf: TypeAlias = Callable[[Floats, Sequence[Domain]], RightHandSide]
# Whether a constraint truly holds, given the verifier, the position of a row in it, and a point.
TruthCheck: TypeAlias = Callable[[Verifier, int, Floats], bool]


@dataclass(frozen=True, eq=False)
class Constraint:
    """It holds when its activity reaches its right-hand side.

    The activity is the sum of `terms`, or `sign` times the raw score of a forest or a network.

    Attributes
    ----------
    rhs
        Gives the right-hand side from old rows over all variables, and the variables' domains.
    network
        A ReLU network; or the linear model that the terms come from.
    ask
        Decides a point whose activity is so near the right-hand side that rounding matters. None
        if that never happens.
    threshold
        For a model's constraint: the threshold on its whole signed raw score.
    is_implied
        Whether it holds by itself wherever the derived variables have their computed values.
    is_product
        If so, it says instead that the variable of its first term is the product of the other
        two's, to within `reject_below`.
    members
        For a curve sum: the constraints that bind its terms' variables to the models' scores. One
        with a forest has a term too, which subtracts the variable of its score.
    side
        For a comparison of numbers: on which side of its boundary it holds.
    """

    rhs: RightHandSideOf
    terms: tuple[UnivariateTerm, ...] = ()
    forest: Forest | None = None
    network: Network | None = None
    sign: float = 1.0
    ask: TruthCheck | None = None
    threshold: Threshold | None = None
    is_implied: bool = False
    is_product: bool = False
    members: tuple[Constraint, ...] = ()
    side: BoundarySide | None = None

    @property
    def is_relu(self) -> bool:
        return self.network is not None and not self.network.is_linear


@dataclass(frozen=True, eq=False)
class Conjunction:
    """Every part holds."""

    parts: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Disjunction:
    """At least one part holds.

    If it `is_decisive`, bounds are weak until a part is chosen, so a search branches on it early.
    """

    parts: tuple[Formula, ...]
    is_decisive: bool = False


Formula: TypeAlias = Constraint | Conjunction | Disjunction


def all_of(*parts: Formula) -> Formula:
    """The conjunction of `parts`. Nested conjunctions are flattened."""
    flat: list[Formula] = []
    for part in parts:
        if isinstance(part, Conjunction):
            flat.extend(part.parts)
        else:
            flat.append(part)
    return flat[0] if len(flat) == 1 else Conjunction(tuple(flat))


def any_of(*parts: Formula, is_decisive: bool = False) -> Formula:
    """The disjunction of `parts`. One that involves a forest is always decisive."""
    if len(parts) == 1:
        return parts[0]
    has_forest = any(each.forest is not None for part in parts for each in constraints_in(part))
    return Disjunction(parts, is_decisive or has_forest)


def constraints_in(formula: Formula) -> Iterator[Constraint]:
    """The leaves of a formula, in order."""
    if isinstance(formula, Constraint):
        yield formula
    else:
        for part in formula.parts:
            yield from constraints_in(part)


def at_least(
    need: float, *terms: UnivariateTerm, margin: float = WHOLE_ACTIVITY_SLACK
) -> Constraint:
    """The constraint ``sum(terms) >= need - margin``, for every row alike.

    The default `margin` suits activities that are whole numbers.
    """

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        nominal = np.full(len(old), float(need))
        return RightHandSide(nominal - margin, nominal - margin, nominal)

    return Constraint(rhs, terms)


def fact(holds: Callable[[Floats], Bools]) -> Constraint:
    """A constraint that no action changes: `holds` says for which old rows it is true."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        bound = np.where(holds(old), -np.inf, np.inf)
        return RightHandSide(bound, bound, bound)

    return Constraint(rhs)


def constant(holds: bool) -> Constraint:
    """A constraint that is true for all rows, or for none."""
    return fact(lambda old: np.full(len(old), holds))
