"""`Derived` as ties: one variable for each operation, so that each rounds as the user's own
does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recopt.data.derived import Derivation
from recopt.ir.auxiliary import AuxiliaryVariables, Definition, Operation, negated, plain_domain
from recopt.ir.constraints import Constraint, RightHandSide, all_of, any_of, at_least, fact
from recopt.ir.from_rules.comparisons import is_present
from recopt.ir.terms import Change, Moved, Scaled
from recopt.numerics import Bools, Floats, above
from recopt.space.domains import Domain
from recopt.spec.expressions import OPERATIONS
from recopt.tolerances import ROUNDING

_AGREES = 4 * ROUNDING


@dataclass(frozen=True)
class _Step:
    """One operation on variables, by number, or on constants and other steps."""

    operation: Operation
    left: Any
    right: Any


@dataclass(frozen=True, eq=False)
class _Undefined(Scaled):
    """`factor` where this variable leaves a formula without a value, in rows that lack one already.

    That is where it is missing, or where it `is_divisor` and 0.
    """

    derivation: Derivation
    is_divisor: bool

    @property
    def edges(self) -> Floats:
        return np.array([0.0, above(0.0)]) if self.is_divisor else np.empty(0)

    def activity(self, old: Floats, values: Floats) -> Floats:
        fails = np.isnan(values)
        if self.is_divisor:
            fails |= values == 0
        return np.where(fails & self.derivation.lacks_value(old)[:, None], self.factor, 0.0)


def add_arithmetic(auxiliary: AuxiliaryVariables, untied: Collection[int] = ()) -> None:
    for i, derivation in auxiliary.space.derived.items():
        if auxiliary.space.movable[i] and i not in untied:
            top = _steps_of(derivation)
            _Formula(
                auxiliary, derivation, top if isinstance(top, _Step) else _Step("+", top, 0)
            ).add(i)


def _steps_of(derivation: Derivation) -> Any:
    """The formula's last step. A feature stands in it as a tuple of its position."""
    steps = {symbol: partial(_Step, symbol) for symbol in OPERATIONS}  # type: ignore[arg-type]
    return derivation.expression.evaluate(lambda term: (derivation.places[term.name],), steps)


class _Formula:
    """While no operand moves, a derived feature keeps its stored value, which may be rounded.

    Where that value is the formula's own, the equations hold at rest too, and nothing is left to
    choose between. Otherwise either everything rests, or an operand moves and they hold.
    A feature that lacks a value also rests while a divisor is 0 or an operand is missing. So that
    this can be told, each divisor is computed first, as a formula by itself.
    """

    def __init__(self, auxiliary: AuxiliaryVariables, derivation: Derivation, top: _Step) -> None:
        self.auxiliary, self.derivation = auxiliary, derivation
        self.divisors: list[int] = []
        self.parents: list[int] = []
        self.top = self._with_divisors_computed(top)
        self.equations: list[Constraint] = []
        self.results: list[int] = []
        moves = [Moved(i, 1.0) for i in derivation.operands if auxiliary.space.movable[i]]
        # One failure outweighs all moves.
        failures = [
            _Undefined(i, -len(moves), derivation, is_divisor=i in self.divisors)
            for i in dict.fromkeys(self.divisors + self.parents)
        ]
        self.moves: list[Scaled] = [*moves, *failures]
        self.trigger = _implied(self._unless_it_stays(at_least(1, *self.moves), np.inf))

    def add(self, variable: int | None = None) -> int:
        """Returns the variable of the result, which is a new one unless it is given."""
        variable = self._define(self.top, variable)
        still = self._unless_it_stays(at_least(0, *negated(self.moves)), -np.inf)
        pinned = at_least(0, *(Moved(i, -1.0) for i in self.results))
        resting = map(_implied, (fact(lambda old: ~self._agrees(old)), still, pinned))
        present = (_implied(is_present(i)) for i in (*self.results, *self.parents))
        is_due = any_of(self.trigger, _implied(fact(self._agrees)))
        computed = all_of(is_due, *present, *self.equations)
        self.auxiliary.formulas.append(any_of(all_of(*resting), computed, is_decisive=True))
        return variable

    def _with_divisors_computed(self, operand: Any) -> Any:
        """With a variable for each divisor. Notes those, and the derived features that are read."""
        if isinstance(operand, tuple) and operand[0] in self.derivation.parents:
            self.parents.append(operand[0])
        if not isinstance(operand, _Step):
            return operand
        left = self._with_divisors_computed(operand.left)
        if operand.operation == "/" and isinstance(operand.right, _Step):
            inner = _Formula(self.auxiliary, self.derivation, operand.right)
            right = (inner.add(),)
            self.divisors += inner.divisors
            self.parents += inner.parents
        else:
            right = self._with_divisors_computed(operand.right)
        if operand.operation == "/" and isinstance(right, tuple):
            self.divisors.append(right[0])
        return _Step(operand.operation, left, right)

    def _agrees(self, old: Floats) -> Bools:
        stored = old[:, self.derivation.position]
        is_near = np.abs(self.derivation.computed(old) - stored) <= ROUNDING * np.abs(stored)
        return is_near & ~self.derivation.stays(old)

    def _unless_it_stays(self, constraint: Constraint, need: float) -> Constraint:
        def rhs(old: Floats, domains: Sequence[Domain]) -> RightHandSide:
            return constraint.rhs(old, domains).unless(self.derivation.stays(old), need)

        return replace(constraint, rhs=rhs)

    def _variable(self, operand: Any) -> int:
        if isinstance(operand, _Step):
            return self._define(operand, None)
        if isinstance(operand, tuple):
            return operand[0]
        fixed = replace(plain_domain(), action_low=0.0, action_high=0.0)
        return self.auxiliary.add_variable(fixed, lambda old: np.full(len(old), float(operand)))

    def _define(self, step: _Step, variable: int | None) -> int:
        left, right = self._variable(step.left), self._variable(step.right)

        def at_rest(old: Floats) -> Floats:
            with np.errstate(all="ignore"):
                value = OPERATIONS[step.operation](old[:, left], old[:, right])
            return np.where(np.isfinite(value), value, np.nan)

        if variable is None:
            domain = plain_domain()
            feature = replace(domain.feature, formula=self.derivation.rule)
            variable = self.auxiliary.add_variable(replace(domain, feature=feature), at_rest)
        equations = _equations(step, variable, left, right)
        self.equations += equations
        self.results.append(variable)
        definition = Definition(variable, step.operation, equations, self.trigger, left, right)
        self.auxiliary.definitions.append(definition)
        return variable


def _equations(step: _Step, variable: int, left: int, right: int) -> tuple[Constraint, ...]:
    is_constant = [not isinstance(side, _Step | tuple) for side in (step.left, step.right)]
    if step.operation in "+-":
        factors = [(left, 1.0), (right, 1.0 if step.operation == "+" else -1.0)]
    elif is_constant[1]:
        factors = [(left, OPERATIONS[step.operation](1, step.right))]
    elif is_constant[0] and step.operation == "*":
        factors = [(right, step.left)]
    else:
        return (
            _product(
                *((variable, left, right) if step.operation == "*" else (left, variable, right))
            ),
        )
    tables = (Change(variable, -1.0), *(Change(i, float(factor)) for i, factor in factors))

    def rhs(sign: float, old: Floats, _: Sequence[Domain]) -> RightHandSide:
        terms = np.array([term.factor * np.nan_to_num(old[:, term.variable]) for term in tables])
        exact = -sign * terms.sum(axis=0)  # the terms count from the old row
        floor = exact - _AGREES * np.abs(terms).sum(axis=0)
        return RightHandSide(floor, floor, exact)

    sides = ((1.0, tables), (-1.0, negated(tables)))
    return tuple(Constraint(partial(rhs, sign), own, is_implied=True) for sign, own in sides)


def _product(p: int, a: int, b: int) -> Constraint:
    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        off = np.abs(old[:, p] - old[:, a] * old[:, b])
        floor = np.where(off <= _AGREES * np.abs(old[:, p]), -2 * off, 0.0)
        return RightHandSide(floor, floor, np.zeros(len(old)))

    return Constraint(
        rhs, tuple(Change(i, 0.0) for i in (p, a, b)), is_implied=True, is_product=True
    )


def _implied(constraint: Constraint) -> Constraint:
    return replace(constraint, is_implied=True)
