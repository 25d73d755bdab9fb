"""Linear expressions over `new`, `old` and `delta`, and the rules made from them."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, NoReturn

from recopt.errors import SpecError
from recopt.spec.arguments import Name, checked_name, checked_number, plain
from recopt.spec.base import Rule

Sense = Literal["<=", ">=", "=="]


class Term(NamedTuple):
    coefficient: float
    when: Literal["new", "old", "delta"]
    name: Name


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A sum of terms and a constant. Compare it with ``<=``, ``>=`` or ``==`` to get a rule."""

    terms: tuple[Term, ...]
    constant: float
    text: str
    is_sum: bool = False

    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Expression | float) -> Expression:
        other = as_expression(other)
        return self._joined(other, f"{self.text} + {other.text}")

    def __radd__(self, other: float) -> Expression:
        return self if other == 0 else as_expression(other) + self

    def __sub__(self, other: Expression | float) -> Expression:
        other = as_expression(other)
        return self._joined(-other, f"{self.text} - {other._bracketed}")

    def __rsub__(self, other: float) -> Expression:
        return as_expression(other) - self

    def __neg__(self) -> Expression:
        return self._scaled(-1, f"-{self._bracketed}")

    def __mul__(self, factor: float) -> Expression:
        factor = self._factor(factor)
        return self._scaled(factor, f"{self._bracketed} * {factor!r}")

    def __rmul__(self, factor: float) -> Expression:
        factor = self._factor(factor)
        return self._scaled(factor, f"{factor!r} * {self._bracketed}")

    def __truediv__(self, divisor: float) -> Expression:
        divisor = self._factor(divisor)
        if divisor == 0:
            raise SpecError(f"{self.text} is divided by 0.")
        return self._scaled(1 / divisor, f"{self._bracketed} / {divisor!r}")

    def __le__(self, other: Any) -> Comparison:
        return Comparison(self, "<=", other)

    def __ge__(self, other: Any) -> Comparison:
        return Comparison(self, ">=", other)

    def __eq__(self, other: Any) -> Comparison:  # type: ignore[override]
        return Comparison(self, "==", other)

    def _refuse_strict(self, other: Any) -> NoReturn:
        raise SpecError(
            f"{self.text} can be compared with <=, >= or == only. For whole numbers, write "
            "`a >= b + 1` for `a > b`; to exclude a category, use Allowed."
        )

    __lt__ = __gt__ = __ne__ = _refuse_strict

    @property
    def _bracketed(self) -> str:
        return f"({self.text})" if self.is_sum else self.text

    def _factor(self, factor: object) -> float:
        if isinstance(factor, Expression):
            raise SpecError(
                f"Rules are linear: {self.text} cannot be multiplied or divided by {factor.text}. "
                "Write a ratio `a / b <= c` as `a <= c * b`."
            )
        return checked_number(factor, f"A factor of {self.text}")

    def _scaled(self, factor: float, text: str) -> Expression:
        terms = tuple(term._replace(coefficient=term.coefficient * factor) for term in self.terms)
        return Expression(terms, self.constant * factor, text)

    def _joined(self, other: Expression, text: str) -> Expression:
        return Expression(self.terms + other.terms, self.constant + other.constant, text, True)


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


class Comparison(Rule):
    """``left <= right``, ``>=`` or ``==``. `right` is an expression, a number or a level."""

    left: Expression
    sense: Sense
    right: Any

    def __init__(self, left: Expression, sense: Sense, right: Any) -> None:
        right = plain(right)
        if isinstance(right, Real):
            checked_number(right, f"The right side of {left.text} {sense}")
        terms = left.terms + (right.terms if isinstance(right, Expression) else ())
        names = tuple(dict.fromkeys(term.name for term in terms))
        self._set(left=left, sense=sense, right=right, names=names)

    def __repr__(self) -> str:
        return f"{self.left!r} {self.sense} {self.right!r}"

    def __bool__(self) -> NoReturn:
        raise SpecError(
            f"{self!r} is a rule, not a truth value. Write `a <= x <= b`, or two comparisons "
            "joined by `and`, as two rules."
        )


class If(Rule):
    """Whenever `condition` holds after the action, so must `then`."""

    condition: Comparison
    then: Comparison

    def __init__(self, condition: Comparison, then: Comparison) -> None:
        for part in (condition, then):
            if not isinstance(part, Comparison):
                raise SpecError(f"If takes two comparisons such as new('a') >= 1, not {part!r}.")
        names = tuple(dict.fromkeys(condition.names + then.names))
        self._set(condition=condition, then=then, names=names)

    def __repr__(self) -> str:
        return self._call(self.condition, then=self.then)
