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
    """By row: an activity below `reject_below` fails, and one from `accept_from` on holds.
    Either may be infinite.

    In between, rounding decides. `nominal` is where the constraint would begin to hold without
    rounding.
    """

    reject_below: Floats
    accept_from: Floats
    nominal: Floats

    def unless(self, rows: Bools, need: float) -> RightHandSide:
        """With `need` instead for these rows: inf if they fail, -inf if they pass."""
        return RightHandSide(*(np.where(rows, need, each) for each in self))


class Side(NamedTuple):
    """A constraint holds only where ``left - right`` of `boundary` has one of these `signs`.

    If it `is_exact`, a relaxation gives it no benefit of the doubt on a tie.
    """

    boundary: FeatureComparison
    signs: frozenset[float]
    is_exact: bool


RightHandSideOf: TypeAlias = Callable[[Floats, Sequence[Domain]], RightHandSide]


@dataclass(frozen=True, eq=False)
class Constraint:
    """The activity is the sum of `terms`, or else `sign` times the raw score of a forest or
    network.

    Attributes
    ----------
    needs
        From old rows over all variables, and the variables' domains.
    network
        A ReLU network; or the linear model that the terms come from.
    ask
        The truth for one row of the verifier and one point, where rounding decides. None if it
        never does.
    threshold
        Of a model's constraint, on its whole signed raw score.
    is_implied
        Whether it holds wherever the derived variables are at their values.
    is_product
        If so, it says instead that the variable of its first term is the product of the other
        two's, to within `reject_below`.
    members
        Of a pool: the constraints that tie its terms' variables to the models' scores. One with a
        forest has a term too, which takes its score off.
    side
        Of a comparison of numbers.
    """

    rhs: RightHandSideOf
    terms: tuple[UnivariateTerm, ...] = ()
    forest: Forest | None = None
    network: Network | None = None
    sign: float = 1.0
    ask: Callable[[Verifier, int, Floats], bool] | None = None
    threshold: Threshold | None = None
    is_implied: bool = False
    is_product: bool = False
    members: tuple[Constraint, ...] = ()
    side: Side | None = None

    @property
    def is_relu(self) -> bool:
        return self.network is not None and not self.network.is_linear


@dataclass(frozen=True, eq=False)
class Conjunction:
    parts: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Disjunction:
    """At least one part holds. If it `is_decisive`, little can be said before choosing which."""

    parts: tuple[Formula, ...]
    is_decisive: bool = False


Formula: TypeAlias = Constraint | Conjunction | Disjunction


def all_of(*parts: Formula) -> Formula:
    flat = tuple(
        each for part in parts for each in (part.parts if isinstance(part, Conjunction) else [part])
    )
    return flat[0] if len(flat) == 1 else Conjunction(flat)


def any_of(*parts: Formula, is_decisive: bool = False) -> Formula:
    is_decisive |= any(
        constraint.forest is not None for part in parts for constraint in constraints_in(part)
    )
    return parts[0] if len(parts) == 1 else Disjunction(parts, is_decisive)


def constraints_in(formula: Formula) -> Iterator[Constraint]:
    if isinstance(formula, Constraint):
        yield formula
    else:
        for part in formula.parts:
            yield from constraints_in(part)


def at_least(
    need: float, *terms: UnivariateTerm, margin: float = WHOLE_ACTIVITY_SLACK
) -> Constraint:
    """A constraint that is the same for every row, and never in doubt. The default suits whole
    activities."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        nominal = np.full(len(old), float(need))
        return RightHandSide(nominal - margin, nominal - margin, nominal)

    return Constraint(rhs, terms)


def fact(holds: Callable[[Floats], Bools]) -> Constraint:
    """A constraint that no action changes."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        return RightHandSide(*[np.where(holds(old), -np.inf, np.inf)] * 3)

    return Constraint(rhs)


def constant(holds: bool) -> Constraint:
    return fact(lambda old: np.full(len(old), holds))
