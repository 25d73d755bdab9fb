"""Derived variables, and the constraints that tie them to the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from recopt.data.derived import Interval
from recopt.data.features import Feature, Kind
from recopt.ir.constraints import (
    Constraint,
    Formula,
    RightHandSide,
    all_of,
    at_least,
    fact,
)
from recopt.ir.terms import Change, Moved, Scaled
from recopt.numerics import LARGEST_VALUE, Bools, Floats
from recopt.space.domains import Domain
from recopt.space.joint import Limit
from recopt.space.space import Space
from recopt.spec.expressions import OPERATIONS
from recopt.tolerances import WHOLE_ACTIVITY_SLACK

Operation: TypeAlias = Literal["linear", "+", "-", "*", "/"]
ByRow: TypeAlias = Callable[[Floats], Floats]
RowMask: TypeAlias = Callable[[Floats], Bools]


@dataclass(frozen=True)
class Definition:
    """How a derived variable follows. The formula has constraints to the same effect, `equations`.

    Under ``"linear"``, the variable has the factor -1 in the first of those, and takes the value
    that makes it exactly hold. Otherwise it is `left` and `right` under the operation. While
    `trigger` fails, the variable rests.
    """

    variable: int
    operation: Operation
    equations: tuple[Constraint, ...]
    trigger: Constraint
    left: int = -1
    right: int = -1


class AuxiliaryVariables:
    """Adds variables after the features. Each starts at rest, and has no cost.

    Attributes
    ----------
    value_domains
        Of all variables.
    formulas, definitions
        What must hold; and the derived variables, each after those that it reads.
    """

    def __init__(self, space: Space) -> None:
        self.space, self.value_domains = space, list(space.value_domains)
        self.formulas: list[Formula] = []
        self.definitions: list[Definition] = []
        self._at_rest: list[ByRow] = []
        self._counted = [set(np.flatnonzero(limit.among).tolist()) for limit in space.limits]

    @property
    def limits(self) -> list[Limit]:
        """Over all variables, so that just the moves of those `among` count."""
        variables = np.arange(len(self.value_domains))
        pairs = zip(self.space.limits, self._counted, strict=True)
        return [
            Limit(each.rule, np.isin(variables, list(among)), each.most) for each, among in pairs
        ]

    def domains(self, old: Floats) -> list[Domain]:
        count = len(self.space.schema)
        return [*self.space.row_domains(old[:count]), *self.value_domains[count:]]

    def extended(self, old: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
        """Rows of features and their reach, with the added variables."""
        if not self._at_rest:
            return old, low, high
        count, blank = old.shape[1], np.zeros((len(old), len(self._at_rest)))
        old, low, high = (np.hstack([each, blank]) for each in (old, low, high))
        for i, at_rest in enumerate(self._at_rest, count):
            old[:, i], domain = at_rest(old), self.value_domains[i]
            low[:, i], high[:, i] = domain.ceil(old[:, i], -np.inf), domain.floor(old[:, i], np.inf)
        for definition in (each for each in self.definitions if each.variable >= count):
            if not all(isinstance(term, Change) for term in definition.equations[0].terms):
                continue
            domain, start = self.value_domains[definition.variable], old[:, definition.variable]
            ends = _enclosure(definition, old, low, high)
            rests = definition.trigger.rhs(old, ()).reject_below == np.inf
            least, most = np.fmin(ends.low, start), np.fmax(ends.high, start)
            low[:, definition.variable] = np.where(rests, start, domain.ceil(start, least))
            high[:, definition.variable] = np.where(rests, start, domain.floor(start, most))
        return old, low, high

    def add_variable(self, domain: Domain, at_rest: ByRow = lambda old: np.zeros(len(old))) -> int:
        self.value_domains.append(domain)
        self._at_rest.append(at_rest)
        return len(self.value_domains) - 1

    def count_as(self, features: Sequence[int], variable: int | None) -> None:
        """These features move by one action, that of `variable`; or, with None, by none."""
        for among in self._counted:
            named = [i for i in features if i in among]
            among.difference_update(named)
            if variable is not None and named:
                among.add(variable if len(named) == len(features) else self._any_moved(named))

    def define_linear(
        self, variable: int, terms: Sequence[Scaled], applies: RowMask, slack: ByRow
    ) -> None:
        equations = tuple(
            replace(constraint, is_implied=True) for constraint in self.zero(terms, applies, slack)
        )
        self.formulas.append(all_of(*equations))
        self.definitions.append(Definition(variable, "linear", equations, fact(applies)))

    def zero(
        self, terms: Sequence[Scaled], applies: RowMask, slack: ByRow
    ) -> tuple[Constraint, Constraint]:
        """The terms add up to 0 wherever that `applies`. Only grids may use the `slack`."""
        count = len(self.space.schema)

        def rhs(old: Floats, domains: Sequence[Domain]) -> RightHandSide:
            sizes = (np.abs(t.factor * np.nan_to_num(old[:, t.variable])) for t in terms)
            off = np.spacing(sum(sizes, np.zeros(len(old))))
            if all(domains[t.variable].is_discrete for t in terms if t.variable < count):
                off = np.where(slack(old) > 0, slack(old), WHOLE_ACTIVITY_SLACK)
            return RightHandSide(-off, -off, np.zeros(len(old))).unless(~applies(old), -np.inf)

        return Constraint(rhs, tuple(terms)), Constraint(rhs, negated(terms))

    def _any_moved(self, features: Sequence[int]) -> int:
        flag = self.add_variable(plain_domain(Kind.INTEGER, 0, 1))
        moves = (Moved(i, -1.0) for i in features)
        self.formulas.append(at_least(0, Moved(flag, len(features)), *moves))
        return flag


def negated(terms: Sequence[Scaled]) -> tuple[Scaled, ...]:
    return tuple(replace(term, factor=-term.factor) for term in terms)


def plain_domain(kind: Kind = Kind.REAL, low: float = -np.inf, high: float = np.inf) -> Domain:
    return Domain(Feature("", kind, (), (np.dtype(np.float64),)), low, high, widens=False)


def _enclosure(definition: Definition, old: Floats, low: Floats, high: Floats) -> Interval:
    """What the variables that a definition reads can make of an added one."""
    if definition.operation != "linear":
        left, right = (Interval(low[:, i], high[:, i]) for i in (definition.left, definition.right))
        with np.errstate(all="ignore"):
            return OPERATIONS[definition.operation](left, right)
    least = most = np.zeros(len(old))
    for term in (t for t in definition.equations[0].terms if t.variable != definition.variable):
        ends = np.column_stack([low[:, term.variable], high[:, term.variable]])
        if (by_level := getattr(term, "by_level", None)) is not None:
            ends = np.tile(np.arange(len(by_level), dtype=np.float64), (len(old), 1))
        activities = term.activity(old, np.clip(ends, -LARGEST_VALUE, LARGEST_VALUE))
        least, most = least + activities.min(axis=1), most + activities.max(axis=1)
    return Interval(least - 1e-6 * np.abs(least), most + 1e-6 * np.abs(most))
