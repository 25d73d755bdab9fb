"""Translate between the user's columns and encoded rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.cells import are_no_levels, as_double, in_brief
from recopt.data.columns import arrays_of, names_of
from recopt.data.derived import Derivation, derivations
from recopt.data.dtypes import (
    MISSING_MARKERS,
    can_store,
    is_object,
    is_plain_number,
    numpy_type,
    with_categories,
)
from recopt.data.features import NO_COLUMN_SET, Feature
from recopt.data.frames import require_columns
from recopt.errors import DataError, SpecError
from recopt.numerics import LARGEST_INTEGER, LARGEST_VALUE, Bools, Floats
from recopt.spec.arguments import Name, plain, suggestion
from recopt.storage.pickling import stored


@dataclass
class Faults:
    """The first thing wrong with each row that cannot be read, by position."""

    index: pd.Index
    reasons: dict[int, str] = field(default_factory=dict)

    def add(self, bad: Bools, column: pd.Series, complaint: str) -> None:
        """Note the rows that are `bad`, quoting their cell in `column` before the `complaint`."""
        for position in np.flatnonzero(bad).tolist():
            if position not in self.reasons:
                value = in_brief(column.iloc[position])
                self.note(position, f"column {column.name!r} holds {value}, {complaint}")

    def note(self, position: int, reason: str) -> None:
        self.reasons.setdefault(position, f"row {plain(self.index[position])!r}: {reason}")

    @property
    def mask(self) -> Bools:
        faulty = np.zeros(len(self.index), dtype=bool)
        faulty[list(self.reasons)] = True
        return faulty

    def raise_first(self, what: str) -> None:
        if self.reasons:
            count = len(self.reasons)
            others = f" In all, at least {count:,} rows cannot be read." if count > 1 else ""
            raise DataError(f"In {what}, {self.reasons[min(self.reasons)]}{others}")


@stored
@dataclass(frozen=True)
class Schema:
    """The features of a problem, and the columns that they are written in."""

    features: tuple[Feature, ...]
    columns: tuple[Name, ...]

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def positions(self) -> dict[Name, int]:
        """The feature behind each feature name and each column name."""
        by_column = {
            column: i for i, feature in enumerate(self.features) for column in feature.columns
        }
        return by_column | {feature.name: i for i, feature in enumerate(self.features)}

    @cached_property
    def required(self) -> tuple[Name, ...]:
        """The columns that every query must have."""
        return tuple(
            column
            for column in self.columns
            if not self.features[self.positions[column]].is_ignored
        )

    @cached_property
    def derived(self) -> dict[int, Derivation]:
        """The features that have a formula, each after its operands."""
        return derivations(self.features, self.position)

    def has_dtypes(self, given: dict[Name, Any]) -> bool:
        """Whether a table with these dtypes has the very ones that are handed to the model."""
        return all(given.get(name) is dtype for name, dtype in self._dtypes)

    @cached_property
    def _dtypes(self) -> list[tuple[Name, Any]]:
        used = (feature for feature in self.features if not feature.is_ignored)
        return [
            pair for feature in used for pair in zip(feature.columns, feature.dtypes, strict=False)
        ]

    def own_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A copy of `frame` with only the problem's columns, in their order."""
        position_of = {column: j for j, column in enumerate(names_of(frame))}
        own = [position_of[column] for column in self.columns if column in position_of]
        if len(frame) == 1 and own == list(range(frame.shape[1])):
            return frame.copy()  # quicker than `take` for a single row
        return frame.take(own, axis=1)

    def position(self, name: Name, where: object) -> int:
        """Where the feature `name` is. A column of a group stands for the group."""
        if name not in self.positions:
            hint = suggestion(name, self.positions)
            raise SpecError(f"{where!r} names the unknown feature {name!r}. {hint}")
        return self.positions[name]

    def read(self, frame: pd.DataFrame, what: str = "X") -> tuple[Floats, Faults]:
        """Encode `frame` as rows by features, and list the rows that cannot be read.

        Only a lacking column raises an error, which calls the table `what`.
        """
        require_columns(frame, self.required, what)
        rows = np.zeros((len(frame), len(self)))
        faults = Faults(frame.index)
        is_read = self._read_plain_numbers(frame, rows)
        for i, feature in enumerate(self.features):
            if is_read[i] or not feature.columns:
                continue
            if feature.is_ignored:
                rows[:, i] = _read_ignored(feature, frame)
            elif feature.encoding != "plain":
                rows[:, i] = _read_group(feature, frame, faults)
            elif feature.is_numeric:
                rows[:, i] = _read_amounts(frame[feature.name], faults)
            else:
                rows[:, i] = _read_levels(feature, frame[feature.name], faults)
        return self.completed(rows), faults

    def _read_plain_numbers(self, frame: pd.DataFrame, rows: Floats) -> list[bool]:
        """Copy the columns of NumPy numbers into `rows`, which is the quick and usual case.

        Returns which features are done. One with a huge or infinite value is not, so that the
        general path reports it.
        """
        arrays = arrays_of(frame)
        is_copied = np.zeros(len(self), dtype=bool)
        for i, feature in enumerate(self.features):
            if feature.is_numeric and feature.columns:
                cells = arrays.get(feature.name)
                if cells is not None and is_plain_number(cells.dtype):
                    rows[:, i] = cells
                    is_copied[i] = True
        low = np.fmin.reduce(rows, axis=0, initial=0.0)
        high = np.fmax.reduce(rows, axis=0, initial=0.0)
        return (is_copied & (np.fmax(-low, high) < LARGEST_INTEGER)).tolist()

    def completed(self, rows: Floats) -> Floats:
        """Compute the derived features that have no column, writing into `rows`. Returns `rows`."""
        for i, derivation in self.derived.items():
            if not self.features[i].columns:
                values = derivation.computed(rows)
                rows[..., i] = np.where(np.isfinite(values), values, np.nan)
        return rows

    def encode(self, frame: pd.DataFrame, what: str = "X") -> Floats:
        """As `read`, but a row that cannot be read raises an error."""
        rows, faults = self.read(frame, what)
        faults.raise_first(what)
        return rows

    def decode(self, rows: Floats) -> pd.DataFrame:
        """Encoded rows as a table, for reading a model.

        The verifier does not use this. It shows the model the user's own cells; see `writeback`.
        """
        columns = {}
        for i, feature in enumerate(self.features):
            for k, column in enumerate(feature.columns):
                columns[column] = _decoded(feature, k, rows[:, i])
        return pd.DataFrame({column: columns[column] for column in self.columns}, copy=False)


def read_numbers(column: pd.Series) -> tuple[Floats, Bools]:
    """A column as doubles, and which of its cells are not numbers."""
    if numpy_type(column.dtype).kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), dtype=bool)
    cells = column.to_numpy(dtype=object)
    doubles = [as_double(cell) for cell in cells]
    is_number = np.array([each is not None for each in doubles], dtype=bool)
    return np.array(doubles, dtype=np.float64), ~is_number & ~pd.isna(cells)


def parse_digits(cells: Any) -> Floats:
    """The numbers that the text among `cells` spells, and NaN for every other cell."""
    texts = pd.Series([cell if isinstance(cell, str) else None for cell in cells], dtype=object)
    return pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)


def _read_amounts(column: pd.Series, faults: Faults) -> Floats:
    values, is_text = read_numbers(column)
    if is_text.any():
        # In a column of digits saved as text, point at the cells that made it text.
        parsed = parse_digits(column)
        unparsed = is_text & np.isnan(parsed)
        faults.add(unparsed, column, "which is not a number. Correct it, or leave it missing.")
        digits = is_text & ~unparsed
        if unparsed.any():
            values[digits] = parsed[digits]
        else:
            faults.add(digits, column, "which is text. Convert it with pandas.to_numeric.")
    largest = LARGEST_INTEGER if numpy_type(column.dtype).kind in "iu" else LARGEST_VALUE
    faults.add(np.isinf(values), column, "which is infinite. Use a finite or missing value.")
    too_large = f"which is beyond the limit of {largest:.3g}. Rescale the column."
    faults.add(np.abs(values) >= largest, column, too_large)
    return values


def _read_levels(feature: Feature, column: pd.Series, faults: Faults) -> Floats:
    is_no_level = are_no_levels(column)
    if is_no_level.any():
        faults.add(is_no_level, column, "which is no single value. Give each row one level.")
        column = column.mask(is_no_level)
    codes = _level_codes(feature, column, if_unknown=np.inf)
    unknown = np.isinf(codes)
    if unknown.any():
        hint = suggestion(column.iloc[int(np.argmax(unknown))], feature.levels[: feature.known])
        faults.add(unknown, column, f"which is not one of its levels. {hint}")
    return np.where(unknown, np.nan, codes)


def _level_codes(feature: Feature, column: pd.Series, if_unknown: float) -> Floats:
    """Each cell's encoded level, and NaN for a missing one."""
    positions, labels = pd.factorize(column)
    codes = [feature.codes.get(plain(label), if_unknown) for label in labels]
    return np.array([*codes, np.nan])[positions]  # a missing cell has the position -1


def _read_ignored(feature: Feature, frame: pd.DataFrame) -> Floats | float:
    """Whatever cannot be encoded counts as missing."""
    if feature.name not in frame.columns or not (feature.is_numeric or feature.levels):
        return np.nan
    if feature.is_numeric:
        values = read_numbers(frame[feature.name])[0]
        return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)
    column = frame[feature.name]
    is_no_level = are_no_levels(column)
    if is_no_level.any():
        column = column.mask(is_no_level)
    return _level_codes(feature, column, if_unknown=np.nan)


def _read_group(feature: Feature, frame: pd.DataFrame, faults: Faults) -> Floats:
    """The level that a group's 0/1 columns spell in each row; NaN if all are missing."""
    values = np.column_stack([_read_amounts(frame[column], faults) for column in feature.columns])
    missing = np.isnan(values).all(axis=1)
    # Take the level from the last column that is set, and then check the row against its pattern.
    last_set = np.where(values == 1, np.arange(values.shape[1]), -1).max(axis=1, initial=-1)
    labels = (*feature.columns, NO_COLUMN_SET)
    codes = np.array([feature.codes.get(label, 0) for label in labels])[last_set]
    invalid = ~missing & (feature.patterns[codes] != values).any(axis=1)
    is_one_hot = feature.encoding == "one_hot"
    rule = "OneHot" if is_one_hot else "Thermometer"
    shape = "exactly one column set to 1" if is_one_hot else "ones followed by zeros"
    for position in np.flatnonzero(invalid).tolist():
        cells = zip(feature.columns, values[position], strict=True)
        shown = ", ".join(f"{column}={value:g}" for column, value in cells if value != 0)
        faults.note(
            position,
            f"the {rule} group {feature.name!r} needs {shape}, but has {shown or 'all zeros'}. "
            "Correct the row. If these columns are not one feature, state Integer(...) for them "
            "in place of that rule.",
        )
    return np.where(missing | invalid, np.nan, codes)


def _decoded(feature: Feature, k: int, values: Floats) -> Any:
    """Encoded values as the feature's k-th column, in the dtype that the model is handed."""
    dtype = feature.dtypes[k]
    if isinstance(dtype, pd.CategoricalDtype) and feature.levels == tuple(dtype.categories):
        codes = np.nan_to_num(values, nan=-1).astype(np.int64)
        return pd.Categorical.from_codes(codes, dtype=dtype)  # far quicker than through objects
    if is_object(dtype) and feature.encoding == "plain":
        if feature.is_numeric:
            objects = np.array([feature.label(value) for value in values], dtype=object)
        else:
            objects = _written(feature, k, values)
        objects[np.isnan(values)] = MISSING_MARKERS[feature.missing_marker]
        return pd.Series(objects, dtype=object)
    return _typed(_written(feature, k, values), dtype)


def _written(feature: Feature, k: int, values: Floats) -> Any:
    """Encoded values as the contents of the feature's k-th column."""
    if feature.is_numeric:
        return values
    codes = np.where(np.isnan(values), -1, values).astype(np.int64)  # -1 picks the added NaN
    if feature.encoding != "plain":
        return np.append(feature.patterns[:, k], np.nan)[codes]
    return pd.Series([*feature.levels, np.nan], dtype=object).to_numpy()[codes]


def _typed(values: Any, dtype: Any) -> Any:
    """`values` in `dtype`; as doubles if it is a whole or boolean type that cannot store them."""
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        numbers = values.astype(np.float64)
        return numbers.astype(dtype) if dtype.kind == "f" or can_store(dtype, numbers) else numbers
    try:
        return pd.Series(values, dtype=values.dtype).astype(with_categories(dtype, values))
    except (TypeError, ValueError):
        return values
