"""Write values for people to read."""

from decimal import Decimal
from numbers import Real
from typing import Any

from recopt.results.rounding import is_short
from recopt.spec.label import Label

_DIGITS = 4


def shown(value: Any) -> str:
    """A value with every digit that it takes to type it back in."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


def abridged(value: Any, *others: Any) -> Any:
    """A long number in four digits, or in as many as keep it on its side of each of `others`."""
    if not isinstance(value, float) or not abs(value) < 1e15 or is_short(value):
        return value
    apart = [other for other in others if is_amount(other) and other != value]
    for decimals in range(max(_DIGITS - 1 - Decimal(value).adjusted(), 0), 18):
        short = round(value, decimals)
        if all((short - other) * (value - other) > 0 for other in apart):
            return short
    return value


def value_in_words(label: Label, value: Any) -> str:
    """A code as its words, and a number exactly, with its unit."""
    if (words := label.words_for(value)) is not None:
        return words
    return label.with_unit(shown(value)) if is_amount(value) else shown(value)
