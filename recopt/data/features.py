"""One feature: its kind, its levels, and how its columns are written."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_object, numpy_type
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats
from recopt.spec.arguments import Name, checked_number, plain, suggestion
from recopt.spec.rules import Derived, Implied
from recopt.storage.pickling import stored

NO_COLUMN_SET = "none"


@stored
class Kind(StrEnum):
    REAL = "real"
    INTEGER = "integer"
    ORDINAL = "ordinal"
    CATEGORICAL = "categorical"


@stored
@dataclass(frozen=True)
class Feature:
    """A column, or a group of 0/1 columns, that is acted on and charged as one.

    In an encoded row, a number is itself, a level is its position in `levels`, and a missing value
    is NaN.

    Attributes
    ----------
    columns, dtypes
        The columns that it is written in, and the dtypes in which the model is handed them.
    levels, known
        The values of a category or an ordinal. The first `known` come from the reference data or a
        rule. Later ones were met in a query, and nobody may move to them.
    encoding
        "plain" for a single column; otherwise how the 0/1 columns spell a level.
    special
        The codes, such as -9 for "no record", that stand for no amount and never move.
    scale
        The size of an ordinary change. Tolerances follow it.
    missing_marker
        How a column of objects writes a missing value: "NaN", "None", "NA" or "NaT". For a derived
        feature without a column, how its formula fails in the rows that a reading is for.
    is_ignored
        Whether neither the model nor a rule reads the column. It then never moves, may hold
        anything, and may be left out of a query.
    formula
        The rule that derives the feature from others. Such a feature may have no column.
    is_declared, edges
        Whether an `AssumeMonotone` rule names the feature, and that rule's edges.
    """

    name: Name
    kind: Kind
    columns: tuple[Name, ...]
    dtypes: tuple[Any, ...]
    levels: tuple[Any, ...] = ()
    known: int = 0
    encoding: Literal["plain", "one_hot", "thermometer"] = "plain"
    special: tuple[float, ...] = ()
    scale: float = 1.0
    missing_marker: str = "NaN"
    is_ignored: bool = False
    formula: Derived | None = None
    is_declared: bool = False
    edges: tuple[float, ...] = ()

    @cached_property
    def is_numeric(self) -> bool:
        return self.kind in (Kind.REAL, Kind.INTEGER)

    @property
    def is_ordered(self) -> bool:
        return self.kind is not Kind.CATEGORICAL

    @property
    def is_hidden(self) -> bool:
        """Whether only the reading of a model needs it, so that no result shows it."""
        return isinstance(self.formula, Implied)

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The NumPy type that holds a numeric feature's values on their way to the model."""
        has_number_objects = self.is_numeric and is_object(self.dtypes[0])
        return np.dtype(np.float64) if has_number_objects else numpy_type(self.dtypes[0])

    @cached_property
    def patterns(self) -> Floats:
        """Levels by columns: the zeros and ones with which a group writes each of its levels."""
        # A level is named by the last column that it sets, and NO_COLUMN_SET gets -1.
        position_of = {column: i for i, column in enumerate(self.columns)}
        last_set = np.array([position_of.get(level, -1) for level in self.levels])[:, None]
        positions = np.arange(len(self.columns))
        is_set = positions == last_set if self.encoding == "one_hot" else positions <= last_set
        return is_set.astype(np.float64)

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The encoded value of each level."""
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def special_codes(self) -> Floats:
        """The encoded values of `special`, in ascending order."""
        if self.is_numeric:
            return np.sort(np.array(self.special, dtype=np.float64))
        return np.array(
            sorted(self.codes[level] for level in self.special if level in self.codes), float
        )

    def is_stuck(self, values: Floats) -> Bools:
        """Which values are missing or special, and so never move."""
        stuck = np.isnan(values)
        for code in self.special_codes:
            stuck = stuck | (values == code)
        return stuck

    def is_cell_of_group(self, name: Name, value: Any) -> bool:
        """Whether `value`, given under one of this feature's names, is for one column of a group.

        A group may bear the name of one of its columns. With 0 or 1, that name means the column.
        """
        if name != self.name:
            return True
        if self.encoding == "plain" or name not in self.columns:
            return False
        return isinstance(plain(value), Real) and value in (0, 1) and value not in self.codes

    def label(self, value: float) -> Any:
        """An encoded value as the user writes it."""
        if np.isnan(value):
            return np.nan
        if not self.is_numeric:
            return self.levels[int(value)]
        return int(value) if self.kind is Kind.INTEGER and value % 1 == 0 else float(value)

    def value_of(self, label: Any, where: object) -> float:
        """Encode a value that the rule `where` mentions."""
        if self.is_numeric:
            return float(checked_number(label, f"Each value in {where!r}", finite=False))
        if label is None and self.encoding != "plain":
            label = NO_COLUMN_SET
        if not pd.api.types.is_hashable(label) or label not in self.codes:
            hint = suggestion(label, self.levels)
            raise SpecError(f"{where!r}: {label!r} is not a level of {self.name!r}. {hint}")
        return float(self.codes[label])
