"""The words for a feature and for its values."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias
from unicodedata import category

from recopt.errors import SpecError
from recopt.spec.arguments import Name, plain
from recopt.spec.base import Written

_PLURAL = re.compile(r"[a-z]{2,}[a-rt-z]s")  # "months", but not "ms" or "gross"


class Label(Written):
    """How advice, notices and reports speak of a feature.

    Parameters
    ----------
    text
        The words in place of its name.
    values
        ``{code: words}`` for levels and for special numbers. `None` stands for a missing value.
    unit
        What its numbers count: "months", "%", "$". A currency sign goes before the number.
    """

    text: str
    values: dict[Any, str]
    unit: str | None

    def __init__(
        self, text: str, values: Mapping[Any, str] | None = None, unit: str | None = None
    ) -> None:
        if not isinstance(text, str):
            raise SpecError(f"Label takes the words for a feature as text, not {text!r}.")
        if not isinstance(values, Mapping | None):
            raise SpecError(f"Label({text!r}): values must be {{code: words}}, not {values!r}.")
        values = values or {}
        for code, words in values.items():
            if not isinstance(words, str):
                raise SpecError(f"Label({text!r}): give text for the code {code!r}, not {words!r}.")
        if not isinstance(unit, str | None):
            raise SpecError(f"Label({text!r}): unit must be text such as 'months', not {unit!r}.")
        codes = {_code(code): str(words) for code, words in values.items()}
        self._set(text=str(text), values=codes, unit=(unit or "").strip() or None)

    def words_for(self, value: Any) -> str | None:
        """The words that `values` has for this value, if any."""
        return self.values.get(_code(value))

    def with_unit(self, number: str) -> str:
        """A written number as "3 months", "1 month", "40%" or "-$50"."""
        unit = self.unit
        if unit is None:
            return number
        if category(unit[-1]) == "Sc":  # a currency sign
            sign = "-" if number.startswith("-") else ""
            return f"{sign}{unit}{number.removeprefix('-')}"
        if number == "1" and _PLURAL.fullmatch(unit):
            unit = re.sub("(?<=ch|sh|ss)es$|s$", "", re.sub("ies$", "y", unit))
        return number + unit if unit.startswith("%") else f"{number} {unit}"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self._call(self.text, values=self.values or None, unit=self.unit)


Labels: TypeAlias = Mapping[Name, str | Label]


def label_of(labels: Labels, name: Name) -> Label:
    """A feature's label in full, whether it was given as one, as text, or not at all."""
    given = labels.get(name, name)
    return given if isinstance(given, Label) else Label(str(given))


def _code(value: Any) -> Any:
    value = plain(value)
    return None if isinstance(value, Real) and math.isnan(value) else value
