"""The built-in functions of an `Apply`, on columns that all come from one input column.

As in pypmml, a comparison with a missing value is false, and values of two data types differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import erf, ndtr

from recopt.models.files.pmml.columns import (
    COMPARISONS,
    Column,
    FieldShape,
    chosen,
    constant,
    derived,
    hardest_shape,
)
from recopt.models.files.pmml.engine_functions import in_engine
from recopt.models.readers.parsed import UnreadableError
from recopt.spec.expressions import OPERATIONS

_SWAPPED = {
    "lessThan": "greaterThan",
    "lessOrEqual": "greaterOrEqual",
    "greaterThan": "lessThan",
    "greaterOrEqual": "lessOrEqual",
}
_BLANKS = "".join(map(chr, range(33)))  # what Java trims


def half_up(values: Any) -> Any:
    """Round as Java does."""
    return np.floor(values) + (values - np.floor(values) >= 0.5)


# Each is monotone between the listed values of its argument. Java gives other last bits.
_CURVES: dict[str, tuple[Callable[[Any], Any], tuple[float, ...]]] = {
    "ln": (np.log, (0.0,)),
    "log10": (np.log10, (0.0,)),
    "ln1p": (np.log1p, (-1.0,)),
    "exp": (np.exp, ()),
    "expm1": (np.expm1, ()),
    "tanh": (np.tanh, ()),
    "sinh": (np.sinh, ()),
    "cosh": (np.cosh, (0.0,)),
    "atan": (np.arctan, ()),
    "erf": (erf, ()),
    "stdNormalCDF": (ndtr, ()),
}
# Java computes these by sums whose last bits may fall as the argument rises.
_NOT_MONOTONE = ("sinh", "cosh", "erf", "stdNormalCDF")
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round": lambda values: np.where(np.isnan(values), 0.0, half_up(values)),
    "rint": np.rint,
}
_ON_TEXT: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "trimBlanks": lambda text: text.strip(_BLANKS),
}


def applied(name: str, arguments: list[Column]) -> Column:
    """A built-in function of `arguments`. Before they were standard, some had the prefix "x-"."""
    plain = name.removeprefix("x-")
    match plain, arguments:
        case "+" | "-" | "*" | "/", [left, right]:
            return arithmetic(plain, left, right)
        case "pow", [base, exponent]:
            return power(base, exponent)
        case "abs", [column]:
            column = column.converted("double")
            return derived(np.abs, [column], "double", column.shape, column.crossings([0.0]))
        case _, [column] if plain in _CURVES:
            return _built_in_curve(plain, column)
        case "sqrt", [column]:
            return _curved(np.sqrt, (0.0,), column)
        case _, [column] if plain in _ROUNDINGS:
            return _curved(_ROUNDINGS[plain], (), column.exact)
        case "min" | "max", [_, *_]:
            numbers = (each.converted("double") for each in arguments)
            return reduce(partial(_extreme, plain), numbers)
        case "threshold", [left, right]:
            return _comparison("greaterThan", left, right).converted("double")
        case _, [left, right] if plain in COMPARISONS:
            return _comparison(plain, left, right)
        case "equal", [left, right]:
            return _is_among(right, [left]) if left.source is None else _is_among(left, [right])
        case "isIn", [column, *listed]:
            return _is_among(column, listed)
        case "isMissing" | "isNotValid", [column]:
            return column.is_missing()
        case "isNotMissing" | "isValid", [column]:
            return negated(column.is_missing())
        case "notEqual", _:
            return negated(applied("equal", arguments))
        case "isNotIn", _:
            return negated(applied("isIn", arguments))
        case "not", [flag]:
            return negated(_flag(flag))
        case "and" | "or", [_, *_]:
            join = np.minimum if plain == "and" else np.maximum
            flags = [_flag(each) for each in arguments]
            return derived(lambda *values: reduce(join, values), flags, "boolean", "flat")
        case "if", [flag, if_true]:
            return chosen(_flag(flag), if_true, constant(None))
        case "if", [flag, if_true, if_false]:
            return chosen(_flag(flag), if_true, if_false)
        case _, [column] if plain in _ON_TEXT and column.is_text:
            return _on_text(_ON_TEXT[plain], column)
        case "substring", [column, start, length] if column.is_text:
            return _substring(column, start.converted("integer"), length.converted("integer"))
    raise UnreadableError(f"it applies the function {name}, which is not read")


def negated(flag: Column) -> Column:
    return flag.stepped(lambda flags: 1 - flags, ())


def arithmetic(symbol: str, left: Column, right: Column) -> Column:
    is_square = symbol == "*" and left is right
    left, right = left.converted("double"), right.converted("double")
    result = derived(OPERATIONS[symbol], [left, right], "double", hardest_shape([left, right]))
    if symbol == "/" and right.shape != "flat" and left.shape == "flat":
        poles = right.crossings([0.0])
        if len(poles):
            right = right.exact
        return derived(np.divide, [left, right], "double", "curved", poles)
    if "flat" in (left.shape, right.shape):
        return replace(result, arithmetic=_continued(symbol, left, right))
    if symbol in "+-" and result.shape == "straight":
        return result
    if is_square:
        return derived(np.square, [left], "double", "curved", left.crossings([0.0]))
    raise UnreadableError(f"it joins two functions of a column by {symbol}, and may turn anywhere")


def _continued(symbol: str, left: Column, right: Column) -> Any:
    """The `arithmetic` of an affine column after an operation with a constant; otherwise None."""
    column, other = (right, left) if left.source is None else (left, right)
    if column.arithmetic is None or other.source is not None:
        return None
    if not np.isfinite(other.value) or (symbol == "/" and other.value == 0):
        return None
    if symbol == "-" and column is right:
        return (*column.arithmetic, ("*", -1.0), ("+", float(other.value)))
    return (*column.arithmetic, (symbol, float(other.value)))


def power(base: Column, exponent: Column) -> Column:
    base, exponent = base.converted("double"), exponent.converted("double")
    if exponent.source is None:
        if exponent.value == 1:
            return base
        fixed = exponent.value
        result = _curved(lambda values: np.power(values, fixed), (0.0,), base)
        return _with_engine(result, lambda values: _power_in_engine(values, fixed))
    if base.source is None and base.value > 0:
        fixed = base.value
        result = _curved(lambda values: np.power(fixed, values), (), exponent)
        return _with_engine(result, lambda values: _power_in_engine(fixed, values))
    raise UnreadableError("it has a power with neither a fixed exponent nor a fixed, positive base")


def _built_in_curve(name: str, column: Column) -> Column:
    function, turns = _CURVES[name]
    result = _with_engine(_curved(function, turns, column), partial(in_engine, name, function))
    if name in _NOT_MONOTONE and result.shape != "flat":
        return replace(result, not_monotone=name)
    return result


def _power_in_engine(base: Any, exponent: Any) -> Any:
    return in_engine("pow", np.power, *np.broadcast_arrays(base, exponent))


def _with_engine(column: Column, engine_function: Callable[[Any], Any]) -> Column:
    column = replace(column, engine_function=engine_function)
    # A flat column has few values, and may itself be a threshold.
    return column.exact if column.shape == "flat" else column


def _curved(function: Callable[[Any], Any], turns: tuple[float, ...], column: Column) -> Column:
    column = column.converted("double")
    shape: FieldShape = "flat" if column.shape == "flat" else "curved"
    breaks = column.crossings(turns)
    if len(breaks):  # the function may have no value on one side
        column = column.exact
    return derived(function, [column], "double", shape, breaks)


def _extreme(name: str, left: Column, right: Column) -> Column:
    """The lesser or the greater of two; a missing one does not count."""
    breaks = _comparison("lessThan", left, right).breaks
    function = np.fmin if name == "min" else np.fmax
    return derived(function, [left, right], "double", hardest_shape([left, right]), breaks)


def _comparison(name: str, left: Column, right: Column) -> Column:
    if right.source is None:
        return left.compared(name, right.converted("double").value)
    if left.source is None:
        return right.compared(_SWAPPED[name], left.converted("double").value)
    raise UnreadableError("it compares two fields with each other")


def _is_among(column: Column, listed: list[Column]) -> Column:
    if any(each.source is not None for each in listed):
        raise UnreadableError("it compares two fields with each other")
    if column.is_mixed or any(each.is_mixed or pd.isna(each.value) for each in listed):
        raise UnreadableError("it tests for equality between values of no fixed dataType")
    return column.is_in([each.value for each in listed if each.data_type == column.data_type])


def _flag(column: Column) -> Column:
    if column.data_type != "boolean":
        raise UnreadableError(f"it takes a {column.data_type} as a condition")
    return column.is_in([1.0])


def _substring(column: Column, start: Column, length: Column) -> Column:
    if any(each.source is not None for each in (start, length)) or start.value != 1:
        raise UnreadableError("it takes a substring other than the first so many characters")
    if not length.value > 0:
        return column
    return _on_text(lambda text: text[: int(length.value)], column)


def _on_text(function: Callable[[str], str], column: Column) -> Column:
    def on_each(values: Any) -> Any:
        return np.array([None if each is None else function(each) for each in values], dtype=object)

    return derived(on_each, [column], "string", "flat" if column.shape == "flat" else "digits")
