"""`Derived` as constraints.

Each operation of a formula gets a variable, so that it rounds as the user's own arithmetic does.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from recopt.data.derived import Derivation
from recopt.ir.auxiliary import AuxiliaryVariables, Definition, Operation, negated, plain_domain
from recopt.ir.constraints import Constraint, RightHandSide, all_of, any_of, at_least, fact
from recopt.ir.from_rules.comparisons import is_present
from recopt.ir.terms import Change, Moved, Scaled
from recopt.numerics import Bools, Floats, above
from recopt.space.domains import Domain
from recopt.spec.expressions import OPERATIONS
from recopt.tolerances import OPERATION_ROUNDING, ROUNDING


@dataclass(frozen=True)
class _Reference:
    """A leaf of a formula's tree that stands for a variable."""

    variable: int


@dataclass(frozen=True)
class _Subtree:
    """One operation in a formula's tree."""

    operation: Operation
    left: _Operand
    right: _Operand


_Operand: TypeAlias = _Subtree | _Reference | float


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
    """Define each derived feature that can move. Those in `untied` are left free."""
    for i, derivation in auxiliary.space.derived.items():
        if auxiliary.space.movable[i] and i not in untied:
            _Encoder(auxiliary, derivation, _tree_of(derivation)).add(i)


def _tree_of(derivation: Derivation) -> _Subtree:
    """The root of the formula's tree. A formula that is just one feature is read as ``x + 0``."""
    nodes = {symbol: partial(_Subtree, symbol) for symbol in OPERATIONS}  # type: ignore[arg-type]
    root = derivation.expression.evaluate(
        lambda term: _Reference(derivation.places[term.name]), nodes
    )
    return root if isinstance(root, _Subtree) else _Subtree("+", root, 0)


class _Encoder:
    """Turns the tree of one formula, or of one of its divisors, into variables and constraints.

    While no operand moves, a derived feature keeps its stored value, which may be rounded. Where
    that value is exactly the formula's, the equations hold at rest too. Elsewhere there are two
    cases: everything rests, or an operand moves and the equations hold.

    A feature that lacks a value also rests while a divisor is 0 or an operand is missing. To tell
    when that is, each divisor is encoded first, as a formula by itself.

    Attributes
    ----------
    divisors, parents
        The variables that are divided by, and the derived features that are read.
    results
        The variable of each operation.
    moves
        Terms whose sum is at least 1 exactly if the formula is computed again.
    """

    def __init__(
        self, auxiliary: AuxiliaryVariables, derivation: Derivation, root: _Subtree
    ) -> None:
        self.auxiliary = auxiliary
        self.derivation = derivation
        self.divisors: list[int] = []
        self.parents: list[int] = []
        self.root = self._with_divisors_encoded(root)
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
        """Add the constraints, and return the result's variable: `variable`, or else a new one."""
        variable = self._define(self.root, variable)

        is_rounded = fact(lambda old: ~self._agrees(old))
        not_triggered = self._unless_it_stays(at_least(0, *negated(self.moves)), -np.inf)
        results_stay = at_least(0, *(Moved(i, -1.0) for i in self.results))
        resting = all_of(_implied(is_rounded), _implied(not_triggered), _implied(results_stay))

        is_due = any_of(self.trigger, _implied(fact(self._agrees)))
        present = [_implied(is_present(i)) for i in (*self.results, *self.parents)]
        computed = all_of(is_due, *present, *self.equations)

        self.auxiliary.formulas.append(any_of(resting, computed, is_decisive=True))
        return variable

    def _with_divisors_encoded(self, operand: _Operand) -> Any:
        """The tree with a variable in place of each divisor. Fills `divisors` and `parents`."""
        if isinstance(operand, _Reference) and operand.variable in self.derivation.parents:
            self.parents.append(operand.variable)
        if not isinstance(operand, _Subtree):
            return operand
        left = self._with_divisors_encoded(operand.left)
        if operand.operation == "/" and isinstance(operand.right, _Subtree):
            divisor = _Encoder(self.auxiliary, self.derivation, operand.right)
            right = _Reference(divisor.add())
            self.divisors += divisor.divisors
            self.parents += divisor.parents
        else:
            right = self._with_divisors_encoded(operand.right)
        if operand.operation == "/" and isinstance(right, _Reference):
            self.divisors.append(right.variable)
        return _Subtree(operand.operation, left, right)

    def _agrees(self, old: Floats) -> Bools:
        """The rows in which the feature can move, and has the formula's value to the last bits."""
        stored = old[:, self.derivation.position]
        is_near = np.abs(self.derivation.computed(old) - stored) <= ROUNDING * np.abs(stored)
        return is_near & ~self.derivation.stays(old)

    def _unless_it_stays(self, constraint: Constraint, value: float) -> Constraint:
        """`constraint`, with the right-hand side `value` in rows where the feature never moves."""

        def rhs(old: Floats, domains: Sequence[Domain]) -> RightHandSide:
            return constraint.rhs(old, domains).unless(self.derivation.stays(old), value)

        return replace(constraint, rhs=rhs)

    def _variable(self, operand: _Operand) -> int:
        """The variable of an operand. A constant gets one that cannot move."""
        if isinstance(operand, _Subtree):
            return self._define(operand, None)
        if isinstance(operand, _Reference):
            return operand.variable
        fixed = replace(plain_domain(), action_low=0.0, action_high=0.0)
        return self.auxiliary.add_variable(fixed, lambda old: np.full(len(old), float(operand)))

    def _define(self, node: _Subtree, variable: int | None) -> int:
        """Define `variable`, or else a new one, as the value of `node`; and return it."""
        left = self._variable(node.left)
        right = self._variable(node.right)

        def at_rest(old: Floats) -> Floats:
            with np.errstate(all="ignore"):
                value = OPERATIONS[node.operation](old[:, left], old[:, right])
            return np.where(np.isfinite(value), value, np.nan)

        if variable is None:
            domain = plain_domain()
            # Having a formula lets it go from missing to a value.
            feature = replace(domain.feature, formula=self.derivation.rule)
            variable = self.auxiliary.add_variable(replace(domain, feature=feature), at_rest)
        equations = _equations(node, variable, left, right)
        self.equations += equations
        self.results.append(variable)
        definition = Definition(variable, node.operation, equations, self.trigger, left, right)
        self.auxiliary.definitions.append(definition)
        return variable


def _equations(node: _Subtree, variable: int, left: int, right: int) -> tuple[Constraint, ...]:
    """The constraints that make `variable` the node's operation on `left` and `right`."""
    if node.operation == "+":
        return _linear(variable, Change(left, 1.0), Change(right, 1.0))
    if node.operation == "-":
        return _linear(variable, Change(left, 1.0), Change(right, -1.0))
    if not isinstance(node.right, _Subtree | _Reference):
        return _linear(variable, Change(left, float(OPERATIONS[node.operation](1, node.right))))
    if node.operation == "/":
        return (_product(left, variable, right),)
    if not isinstance(node.left, _Subtree | _Reference):
        return _linear(variable, Change(right, float(node.left)))
    return (_product(variable, left, right),)


def _linear(variable: int, *summands: Change) -> tuple[Constraint, Constraint]:
    """Two inequalities that make `variable` the sum of each summand's factor times its variable."""
    terms = (Change(variable, -1.0), *summands)

    def rhs(sign: float, old: Floats, _: Sequence[Domain]) -> RightHandSide:
        at_rest = np.array([term.factor * np.nan_to_num(old[:, term.variable]) for term in terms])
        nominal = -sign * at_rest.sum(axis=0)  # the terms count from the old row
        least = nominal - OPERATION_ROUNDING * np.abs(at_rest).sum(axis=0)
        return RightHandSide(least, least, nominal)

    return (
        Constraint(partial(rhs, 1.0), terms, is_implied=True),
        Constraint(partial(rhs, -1.0), negated(terms), is_implied=True),
    )


def _product(p: int, a: int, b: int) -> Constraint:
    """The constraint p = a * b. It leaves room for the rounding error of the old row."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        error = np.abs(old[:, p] - old[:, a] * old[:, b])
        least = np.where(error <= OPERATION_ROUNDING * np.abs(old[:, p]), -2 * error, 0.0)
        return RightHandSide(least, least, np.zeros(len(old)))

    terms = tuple(Change(i, 0.0) for i in (p, a, b))  # they only name the variables
    return Constraint(rhs, terms, is_implied=True, is_product=True)


def _implied(constraint: Constraint) -> Constraint:
    return replace(constraint, is_implied=True)
