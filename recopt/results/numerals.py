"""Write values for people to read."""

from collections.abc import Iterable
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
    """Whether a value is a number, other than a Boolean or NaN."""
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


def abridged(value: Any, *others: Any, has_cents: bool = False) -> Any:
    """A long number rounded to four digits, or to as many as keep its order with each of `others`.

    With `has_cents` it is never cut to one decimal. Any other value is returned as the same object.
    """
    if not isinstance(value, float) or not abs(value) < 1e15 or is_short(value):
        return value
    apart = [other for other in others if is_amount(other) and other != value]
    fewest_decimals = max(_DIGITS - 1 - Decimal(value).adjusted(), 0)
    for decimals in range(fewest_decimals, 18):
        if has_cents and decimals == 1:
            continue
        short = round(value, decimals)
        if all((short - other) * (value - other) > 0 for other in apart):
            return short
    return value


def listed(values: Iterable[Any], conjunction: str) -> str:
    """Values as in "a, b and c"."""
    texts = [str(value) for value in values]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def value_in_words(label: Label, value: Any) -> str:
    """A code as its words, and a number exactly, with its unit."""
    if (words := label.words_for(value)) is not None:
        return words
    return label.with_unit(shown(value)) if is_amount(value) else shown(value)
