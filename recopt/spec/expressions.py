"""Expressions over `new`, `old` and `delta`, and the conditions and rules made from them."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

from recopt.errors import SpecError
from recopt.spec.arguments import Name, checked_name, checked_number, checked_values, plain
from recopt.spec.base import Condition, Rule, Value
from recopt.storage.pickling import stored

Sense = Literal["<=", ">=", "==", "<", ">", "!=", "in"]

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@stored
class Term(NamedTuple):
    """`coefficient` times the new value, the old value or the change of the feature `name`."""

    coefficient: float
    when: Literal["new", "old", "delta"]
    name: Name


Token: TypeAlias = Term | float | str


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Arithmetic over features. Compare it to get a condition.

    If it is linear, it equals the sum of `terms` and `constant`. Otherwise `terms` only lists
    what it reads. `postfix` is the arithmetic as written, which may round differently.
    """

    terms: tuple[Term, ...]
    constant: float
    text: str
    is_sum: bool = False
    is_linear: bool = True
    postfix: tuple[Token, ...] = ()

    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class

    def __repr__(self) -> str:
        return self.text

    def evaluate(
        self, read: Callable[[Term], Any], operations: Mapping[str, Any] = OPERATIONS
    ) -> Any:
        """Do the arithmetic as it was written; `read` gives the value that a term refers to."""
        stack: list[Any] = []
        for token in self._tokens:
            if isinstance(token, str):
                stack[-2:] = [operations[token](*stack[-2:])]
            else:
                stack.append(read(token) if isinstance(token, Term) else token)
        return stack[0]

    def __add__(self, other: Expression | float) -> Expression:
        return self._joined("+", as_expression(other))

    def __radd__(self, other: float) -> Expression:
        return self if other == 0 else as_expression(other) + self

    def __sub__(self, other: Expression | float) -> Expression:
        return self._joined("-", as_expression(other))

    def __rsub__(self, other: float) -> Expression:
        return as_expression(other) - self

    def __neg__(self) -> Expression:
        return self._scaled(-1, f"-{self._bracketed}", (*self._tokens, -1, "*"))

    def __mul__(self, factor: Expression | float) -> Expression:
        return self._product("*", self._operand(factor))

    def __rmul__(self, factor: float) -> Expression:
        return self._operand(factor) * self

    def __truediv__(self, divisor: Expression | float) -> Expression:
        divisor = self._operand(divisor)
        if not divisor.terms and divisor.constant == 0:
            raise SpecError(f"{self.text} is divided by 0.")
        return self._product("/", divisor)

    def __rtruediv__(self, dividend: float) -> Expression:
        return self._operand(dividend) / self

    def __le__(self, other: Any) -> FeatureComparison:
        return FeatureComparison(self, "<=", other)

    def __ge__(self, other: Any) -> FeatureComparison:
        return FeatureComparison(self, ">=", other)

    def __lt__(self, other: Any) -> FeatureComparison:
        return FeatureComparison(self, "<", other)

    def __gt__(self, other: Any) -> FeatureComparison:
        return FeatureComparison(self, ">", other)

    def __eq__(self, other: Any) -> FeatureComparison:  # type: ignore[override]
        return FeatureComparison(self, "==", other)

    def __ne__(self, other: Any) -> FeatureComparison:  # type: ignore[override]
        return FeatureComparison(self, "!=", other)

    def isin(self, values: Iterable[Any]) -> FeatureComparison:
        """The condition that this is one of `values`: levels, or numbers."""
        return FeatureComparison(
            self, "in", checked_values(values, f"The values of {self.text}.isin")
        )

    @property
    def _tokens(self) -> tuple[Token, ...]:
        """The arithmetic in postfix order.

        A number, a lone term and a pickle of version 1 have no `postfix`; theirs is built here.
        """
        if self.postfix:
            return self.postfix
        if len(self.terms) == 1 and self.terms[0].coefficient == 1 and self.constant == 0:
            return self.terms
        tokens: list[Token] = [self.constant]
        for term in self.terms:
            tokens += [term, term.coefficient, "*", "+"]
        return tuple(tokens)

    @property
    def _bracketed(self) -> str:
        return f"({self.text})" if self.is_sum else self.text

    def _operand(self, other: object) -> Expression:
        if not isinstance(other, Expression):
            checked_number(other, f"A factor of {self.text}")
        return as_expression(other)

    def _product(self, symbol: str, other: Expression) -> Expression:
        """This times, or divided by, `other`. It stays linear if the factor is a constant."""
        is_inverted = symbol == "/" and len(other._tokens) > 1
        right = f"({other.text})" if is_inverted else other._bracketed
        text = f"{self._bracketed} {symbol} {right}"
        postfix = self._postfix(symbol, other)
        if not other.terms:
            return self._scaled(OPERATIONS[symbol](1, other.constant), text, postfix)
        if not self.terms and symbol == "*":
            return other._scaled(self.constant, text, postfix)
        return Expression(
            self.terms + other.terms, math.nan, text, is_linear=False, postfix=postfix
        )

    def _scaled(self, factor: float, text: str, postfix: tuple[Token, ...]) -> Expression:
        terms = tuple(term._replace(coefficient=term.coefficient * factor) for term in self.terms)
        return Expression(
            terms, self.constant * factor, text, is_linear=self.is_linear, postfix=postfix
        )

    def _joined(self, symbol: str, other: Expression) -> Expression:
        """This plus, or minus, `other`."""
        added, right = (other, other.text) if symbol == "+" else (-other, other._bracketed)
        return Expression(
            self.terms + added.terms,
            self.constant + added.constant,
            f"{self.text} {symbol} {right}",
            is_sum=True,
            is_linear=self.is_linear and other.is_linear,
            postfix=self._postfix(symbol, other),
        )

    def _postfix(self, symbol: str, other: Expression) -> tuple[Token, ...]:
        return (*self._tokens, *other._tokens, symbol)


def as_expression(value: object) -> Expression:
    if isinstance(value, Expression):
        return value
    number = checked_number(value, "A constant in a rule")
    return Expression((), number, repr(number))


def _reference(when: Literal["new", "old", "delta"], name: Name) -> Expression:
    name = checked_name(name, when)
    return Expression((Term(1, when, name),), 0, f"{when}({name!r})")


def new(name: Name) -> Expression:
    """A feature's value after the action."""
    return _reference("new", name)


def old(name: Name) -> Expression:
    """A feature's value before the action."""
    return _reference("old", name)


def delta(name: Name) -> Expression:
    """A feature's whole change, linked changes included: ``new(name) - old(name)``."""
    return _reference("delta", name)


class Wording(NamedTuple):
    """Another `comparison` on the same boundary, whose arithmetic a comparison uses for its own.

    `sign` is 1 if ``left - right`` has the same sign in both, and -1 if the opposite.
    """

    comparison: FeatureComparison
    sign: float


class FeatureComparison(Condition, Rule):
    """``left <= right`` and the like. `right` is an expression, a number or a level.

    Under the sense ``"in"``, it is a tuple of numbers or levels.
    """

    left: Expression
    sense: Sense
    right: Any
    spans_features = True
    wording: Wording | None = None  # set on a problem's own copy; see space/boundaries.py

    def __init__(self, left: Expression, sense: Sense, right: Any) -> None:
        right = plain(right)
        if isinstance(right, Real):
            checked_number(right, f"The right side of {left.text} {sense}")
        sides = [side for side in (left, right) if isinstance(side, Expression)]
        for side in sides:
            if not side.is_linear:
                raise SpecError(
                    f"Comparisons are linear, and {side.text} is not. Give it a name with the rule "
                    f"Derived('name', {side.text}), and compare new('name')."
                )
        names = tuple(dict.fromkeys(term.name for side in sides for term in side.terms))
        self._set(left=left, sense=sense, right=right, names=names)

    def _written(self) -> str:
        if self.sense == "in":
            left = self.left.text if not self.left.postfix else f"({self.left.text})"
            return f"{left}.isin({list(self.right)!r})"
        return f"{self.left!r} {self.sense} {self.right!r}"

    def _as_operand(self, text: str) -> str:
        return text if self.sense == "in" else f"({text})"


class If(Condition, Rule):
    """Whenever `condition` holds, so must `then`. As a rule, it speaks of the row after acting."""

    condition: Condition
    then: Condition
    spans_features = True

    def __init__(self, condition: Condition, then: Condition) -> None:
        for part in (condition, then):
            if not isinstance(part, Condition):
                raise SpecError(f"If takes two conditions such as new('a') >= 1, not {part!r}.")
        names = tuple(dict.fromkeys(condition.names + then.names))
        self._set(condition=condition, then=then, names=names)
        self._set_depth()

    @property
    def parts(self) -> tuple[Condition, ...]:
        return self.condition, self.then

    def mapped(self, change: Callable[[Any, bool], Condition], negated: bool = False) -> Condition:
        guard = self.condition.mapped(change, not negated)
        changed = copy.copy(self)
        changed._set(condition=guard, then=self.then.mapped(change, negated))
        return changed

    def fold(
        self,
        leaf: Callable[[Any, bool], Value],
        all_of: Callable[[list[Value]], Value],
        any_of: Callable[[list[Value]], Value],
        negated: bool = False,
        *,
        disjoint: bool = False,
    ) -> Value:
        def value_of(part: Condition, negated: bool) -> Value:
            return part.fold(leaf, all_of, any_of, negated, disjoint=disjoint)

        guard = self.condition
        if negated:
            return all_of([value_of(guard, False), value_of(self.then, True)])
        if disjoint and all(isinstance(each, FeatureComparison) for each in guard.leaves()):
            holds, fails = value_of(guard, False), value_of(guard, True)
            return any_of([fails, all_of([holds, value_of(self.then, False)])])
        return any_of([value_of(guard, True), value_of(self.then, False)])

    def _written(self) -> str:
        return self._call(self.condition, then=self.then)
