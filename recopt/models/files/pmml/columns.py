"""A field's value as a function of one input column, with the pieces on which it is monotone."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from recopt.models.files.pmml.values import as_number, as_numbers, as_text, held_as, literal
from recopt.models.pipeline.trace import Arithmetic
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import LARGEST_VALUE, Floats, above, below, last_where

# What a column is between its breaks, if its source is a number: constant, affine or monotone; the
# number as text; or computed from its digits. Each is harder to read than those before it.
FieldShape: TypeAlias = Literal["flat", "straight", "curved", "text", "digits"]
_SHAPES: tuple[FieldShape, ...] = ("flat", "straight", "curved", "text", "digits")

COMPARISONS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}


@dataclass(frozen=True, eq=False)
class Column:
    """`function` of the values of its `arguments`; without any, of the input column's entries.

    Attributes
    ----------
    source
        The position of the input column. None for a constant.
    breaks
        The values of the source at which a new piece starts.
    arithmetic
        If the column is affine throughout, what was done to the source.
    is_mixed
        Its values differ in data type from row to row, which matters to pypmml's test for equality.
    engine_function
        The same as `function`, but slow and with pypmml's own last bits; None if they never differ.
    not_monotone
        The name of `function`, if pypmml's last bits of it are not monotone.
    """

    source: int | None
    data_type: str
    function: Callable[..., Any]
    arguments: tuple["Column", ...] = ()
    shape: FieldShape = "flat"
    breaks: Floats = field(default_factory=lambda: np.empty(0))
    arithmetic: Arithmetic | None = None
    is_mixed: bool = False
    engine_function: Callable[..., Any] | None = None
    not_monotone: str | None = None

    @cached_property
    def exact(self) -> "Column":
        """The column with pypmml's own last bits, for whatever compares or rounds it.

        A linear model's allowance covers those bits, but nothing covers a jump that they decide.
        """
        if self.not_monotone is not None:
            raise UnreadableError(
                f"a threshold or an output rests on {self.not_monotone}, whose last bits are not "
                "monotone in pypmml"
            )
        arguments = tuple([each.exact for each in self.arguments])
        if self.engine_function is None and arguments == self.arguments:
            return self
        function = self.engine_function or self.function
        return replace(self, function=function, arguments=arguments, engine_function=None)

    @property
    def is_text(self) -> bool:
        return self.data_type == "string"

    @property
    def numeric(self) -> "Column":
        """Itself, or the numbers that its text spells."""
        return self.converted("double") if self.is_text else self

    @property
    def value(self) -> Any:
        """The value of a constant."""
        return self.values(np.zeros(1))[0]

    def literal(self, text: str) -> Any:
        return literal(text, self.data_type)

    def values(self, entries: Any, known: dict["Column", Any] | None = None) -> Any:
        """Its values for `entries` of the source. `known` keeps those of columns on the way."""
        known = {} if known is None else known
        if self not in known:
            inputs = [each.values(entries, known) for each in self.arguments] or [entries]
            with np.errstate(all="ignore"):
                known[self] = self.function(*inputs)
        return known[self]

    def pieces(self) -> tuple[Floats, Floats]:
        """The first and the last value of the source in each piece."""
        inner = self.breaks[np.abs(self.breaks) < LARGEST_VALUE]
        return np.append(-LARGEST_VALUE, inner), np.append(below(inner), LARGEST_VALUE)

    def crossings(self, thresholds: Sequence[Any]) -> Floats:
        """The values of the source at which the column reaches a threshold, or leaves it."""
        numbers = np.array([as_number(each) for each in thresholds], dtype=np.float64)
        if self.shape == "text":  # a number may also be spelled "true" or "false"
            numbers = np.append(numbers, [0.0, 1.0])
        numbers = numbers[np.isfinite(numbers)]
        if self.shape in ("flat", "digits") or len(numbers) == 0:
            return np.empty(0)
        limits = np.union1d(numbers, above(numbers))
        if self.shape == "text" or (self.arithmetic == () and self.data_type == "double"):
            return limits
        if self.arithmetic == ():  # the source, cut toward 0
            wholes = np.ceil(limits)
            return np.where(wholes > 0, wholes, above(wholes - 1))
        firsts, lasts = (np.repeat(ends, len(limits)) for ends in self.pieces())
        limits = np.resize(limits, len(firsts))
        values = self.exact.values
        starts_below = values(firsts) < limits
        ends = last_where(lambda at: (values(at) < limits) == starts_below, firsts, lasts)
        return above(ends[ends < lasts])

    def coded(self, labels: Sequence[Any]) -> "Column":
        """The position of the value in `labels`; -1 for any other, and NaN if it is missing."""
        codes = {label: float(k) for k, label in reversed(list(enumerate(labels)))}

        def code(values: Any) -> Floats:
            positions, distinct = pd.factorize(values)  # a missing value gets the position -1
            return np.array([*(codes.get(each, -1.0) for each in distinct), np.nan])[positions]

        return self.stepped(code, labels, "integer")

    def stepped(
        self, function: Callable[[Any], Any], thresholds: Sequence[Any], data_type: str = "boolean"
    ) -> "Column":
        """A function of it that changes only at `thresholds`, and where it is missing."""
        return derived(function, [self.exact], data_type, "flat", self.crossings(thresholds))

    def is_missing(self) -> "Column":
        """Last bits do not decide this, so it need not be of the `exact` column."""

        def flags(values: Any) -> Floats:
            return pd.isna(values).astype(np.float64)

        return derived(flags, [self], "boolean", "flat", self.crossings(()))

    def is_in(self, labels: Sequence[Any]) -> "Column":
        """1 or 0; 0 also where it is missing."""
        if len(labels) == 1:  # as in each of a one-hot encoding's many columns
            return self.stepped(lambda values: (values == labels[0]).astype(np.float64), labels)
        return self.coded(labels).stepped(lambda codes: (codes >= 0).astype(np.float64), ())

    def compared(self, name: str, threshold: float) -> "Column":
        """1 or 0 for one of the `COMPARISONS`; 0 also where it is missing."""
        compare = COMPARISONS[name]
        return self.numeric.stepped(
            lambda values: compare(values, threshold).astype(np.float64), [threshold]
        )

    def filled(self, replacement: "Column") -> "Column":
        """With `replacement` where it is missing."""
        result = chosen(self.is_missing(), replacement, self)
        if replacement.source is None and result.data_type == self.data_type:
            return replace(result, arithmetic=self.arithmetic)
        return result

    def converted(self, data_type: str) -> "Column":
        data_type = held_as(data_type)
        if data_type == self.data_type and not self.is_mixed:
            return self
        shape: FieldShape = "flat" if self.shape == "flat" else "digits"
        if data_type == "string":
            if self.data_type != "integer" or self.is_mixed:
                raise UnreadableError(f"it turns a {self.data_type} into text")
            return derived(as_text, [self], data_type, shape)
        if self.is_text:
            return derived(lambda values: as_numbers(values, data_type), [self], data_type, shape)
        if data_type == "boolean":
            return self.stepped(lambda values: as_numbers(values, data_type), [0.0])
        if data_type == "integer":
            shape = "curved" if self.shape == "straight" else self.shape
            return derived(np.trunc, [self.exact], data_type, shape)
        # An empty arithmetic would tell `crossings` that nothing was cut off the source.
        arithmetic = (("*", 1.0),) if self.arithmetic == () else self.arithmetic
        return replace(derived(np.asarray, [self], data_type, self.shape), arithmetic=arithmetic)


def input_column(source: int, data_type: str, listed: Sequence[str]) -> Column:
    """A column as pypmml is handed it. `listed` has the values that its DataField names."""
    if data_type == "string":
        return Column(source, data_type, lambda entries: as_text(entries, listed), shape="text")

    def numbers(entries: Any) -> Floats:
        return as_numbers(entries, data_type)

    if data_type == "boolean":
        return Column(source, data_type, numbers, breaks=np.array([0.0, above(0.0)]))
    return Column(source, data_type, numbers, shape="straight", arithmetic=())


def constant(value: Any, data_type: str = "double") -> Column:
    """None is a missing value."""
    if data_type == "string":
        return Column(None, data_type, lambda entries: np.full(len(entries), value, dtype=object))
    number = np.nan if value is None else float(value)
    return Column(None, data_type, lambda entries: np.full(len(entries), number))


def derived(
    function: Callable[..., Any],
    arguments: Sequence[Column],
    data_type: str,
    shape: FieldShape,
    breaks: Any = (),
) -> Column:
    """A function of columns that has this `shape` between their breaks and the new `breaks`."""
    sources = {each.source for each in arguments} - {None}
    if len(sources) > 1:
        raise UnreadableError("it is computed from more than one column")
    if any(each.shape == "digits" for each in arguments):
        shape = "digits"
    all_breaks = np.unique(np.concatenate([breaks, *(each.breaks for each in arguments)]))
    source = sources.pop() if sources else None
    return Column(source, data_type, function, tuple(arguments), shape, all_breaks)


def hardest_shape(columns: Sequence[Column]) -> FieldShape:
    return max((each.shape for each in columns), key=_SHAPES.index)


def chosen(flag: Column, if_true: Column, if_false: Column) -> Column:
    """One of two columns, by a `flag` that is 1 or 0."""
    branches = [if_true, if_false]
    # A missing constant fits any data type.
    typed = [each for each in branches if each.source is not None or not pd.isna(each.value)]
    types = {each.data_type for each in typed}
    if len(types) == 1:
        [data_type] = types
        branches = [each if each in typed else constant(None, data_type) for each in branches]
    else:
        if any(each.is_text and _has_words(each) for each in typed):
            raise UnreadableError("it is text in some rows and a number in others")
        data_type = "double"
        branches = [each.converted(data_type) for each in branches]
    result = derived(
        lambda flags, yes, no: np.where(flags == 1, yes, no),
        [flag, *branches],
        data_type,
        hardest_shape(branches),
    )
    return replace(result, is_mixed=len(types) > 1 or any(each.is_mixed for each in typed))


def _has_words(text: Column) -> bool:
    """Whether a column of text may have a value that is no number."""
    return text.source is not None or bool(np.isnan(as_number(text.value)))
