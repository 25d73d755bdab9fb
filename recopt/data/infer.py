"""Decide each feature's kind and levels from the reference data and the rules."""

from collections.abc import Sequence, Set
from dataclasses import replace
from numbers import Number, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from recopt.data.cells import are_no_levels
from recopt.data.dtypes import holds, is_object, missing_marker_name, numpy_type
from recopt.data.features import NO_COLUMN_SET, Feature, Kind
from recopt.data.schema import Faults, Schema, read_numbers
from recopt.errors import DataError, SpecError
from recopt.numerics import Floats, both_precisions
from recopt.spec import features as declared
from recopt.spec import rules as spec
from recopt.spec.arguments import Name, plain, suggestion
from recopt.spec.base import Rule
from recopt.spec.conditions import Ensure
from recopt.spec.expressions import FeatureComparison, If

MOST_FEATURES = 10_000
MOST_LEVELS = 100_000

# These lead to values that a float32 may not hold.
_NEED_DOUBLES = (
    spec.Step,
    spec.Round,
    spec.Allowed,
    spec.Transitions,
    spec.Link,
    spec.Wait,
    spec.Together,
    spec.Derived,
    FeatureComparison,
    If,
    Ensure,
)

_STATED_KINDS = {
    declared.Integer: Kind.INTEGER,
    declared.Real: Kind.REAL,
    declared.Categorical: Kind.CATEGORICAL,
    declared.Ordinal: Kind.ORDINAL,
}


def infer_schema(
    data: pd.DataFrame, rules: Sequence[Rule], unused: Set[Name] = frozenset()
) -> Schema:
    """`unused` are the columns that the model never looks at."""
    if data.empty:
        raise DataError("`data` is empty. Pass reference rows, such as the training table.")
    if data.shape[1] > MOST_FEATURES:
        raise DataError(f"`data` has {data.shape[1]:,} columns; the limit is {MOST_FEATURES:,}.")
    group_of = _groups(data, rules)
    about = _rules_by_feature(data, rules, group_of)
    formulas = _formulas(rules, group_of)
    features = []
    for column in data.columns:
        group = group_of.get(column)
        if (
            group is None
            and column in unused
            and all(isinstance(r, spec.Immutable) for r in about[column])
        ):
            features.append(_ignored_feature(data[column]))
        elif column in formulas:
            features.append(_derived_column(data[column], about[column], formulas[column]))
        elif group is None:
            features.append(_plain_feature(data[column], about[column]))
        elif column == group.columns[0]:
            features.append(_group_feature(data, group, about[group.name]))
    computed = [
        Feature(name, Kind.REAL, (), (np.dtype(np.float64),), gap="", formula=rule)
        for name, rule in formulas.items()
        if name not in about
    ]
    if computed:
        rows = Schema((*features, *computed), tuple(data.columns)).read(data)[0]
        for feature, values in zip(computed, rows.T[len(features) :], strict=True):
            features.append(replace(feature, scale=_spread(values[~np.isnan(values)])))
    return Schema(tuple(features), tuple(data.columns))


def _formulas(
    rules: Sequence[Rule], group_of: dict[Name, declared.ColumnGroup]
) -> dict[Name, spec.Derived]:
    formulas: dict[Name, spec.Derived] = {}
    groups = group_of | {group.name: group for group in group_of.values()}
    for rule in (rule for rule in rules if isinstance(rule, spec.Derived)):
        if formulas.setdefault(rule.name, rule) != rule:
            raise SpecError(f"{formulas[rule.name]!r} and {rule!r} give two formulas. Drop one.")
        if rule.name in groups:
            raise SpecError(f"{rule!r} names a part of {groups[rule.name]!r}. Drop one of them.")
    for stated in (rule for rule in rules if _STATED_KINDS.get(type(rule), Kind.REAL) != Kind.REAL):
        for name in (name for name in stated.names if name in formulas):
            raise SpecError(
                f"{stated!r} conflicts with {formulas[name]!r}, whose value may be any number. "
                f"State no kind for {name!r}."
            )
    return formulas


def _derived_column(column: pd.Series, rules: list[Rule], formula: spec.Derived) -> Feature:
    if not _plain_feature(column, rules).is_numeric:
        raise SpecError(
            f"{formula!r} gives a number, but the column {column.name!r} holds levels. Convert the "
            "column to numbers, or choose another name."
        )
    return replace(_plain_feature(column, [*rules, declared.Real(column.name)]), formula=formula)


def _groups(data: pd.DataFrame, rules: Sequence[Rule]) -> dict[Name, declared.ColumnGroup]:
    group_of: dict[Name, declared.ColumnGroup] = {}
    taken = set(data.columns)
    for rule in dict.fromkeys(r for r in rules if isinstance(r, declared.ColumnGroup)):
        for column in rule.columns:
            if column not in data.columns:
                hint = suggestion(column, data.columns)
                raise SpecError(f"{rule!r}: `data` has no column {column!r}. {hint}")
            if column in group_of:
                raise SpecError(f"{rule!r} overlaps {group_of[column]!r} in {column!r}. Drop one.")
            group_of[column] = rule
        if rule.name in taken and rule.name not in rule.columns:
            raise SpecError(f"{rule!r}: the name {rule.name!r} is taken. Choose another.")
        taken.add(rule.name)
    return group_of


def _rules_by_feature(
    data: pd.DataFrame, rules: Sequence[Rule], group_of: dict[Name, declared.ColumnGroup]
) -> dict[Name, list[Rule]]:
    about: dict[Name, list[Rule]] = {
        group_of[column].name if column in group_of else column: [] for column in data.columns
    }
    for rule in rules:
        for name in rule.names:
            if name in about:
                about[name].append(rule)
    return about


def _group_feature(data: pd.DataFrame, group: declared.ColumnGroup, rules: list[Rule]) -> Feature:
    one_hot = isinstance(group, declared.OneHot)
    kind = Kind.CATEGORICAL if one_hot else Kind.ORDINAL
    for rule in rules:
        if _STATED_KINDS.get(type(rule), kind) is not kind or isinstance(rule, declared.Ordinal):
            raise SpecError(f"{rule!r} conflicts with {group!r}. Drop one of them.")
    values = np.column_stack([read_numbers(data[column])[0] for column in group.columns])
    none_set = (NO_COLUMN_SET,) if (values == 0).all(axis=1).any() else ()
    levels = none_set + group.columns
    encoding: Literal["one_hot", "thermometer"] = "one_hot" if one_hot else "thermometer"
    dtypes = tuple(data[column].dtype for column in group.columns)
    return Feature(group.name, kind, group.columns, dtypes, levels, len(levels), encoding)


def _plain_feature(column: pd.Series, rules: list[Rule]) -> Feature:
    special = tuple(sorted({c for r in rules if isinstance(r, declared.Special) for c in r.codes}))
    if numpy_type(column.dtype) == np.float32:
        special = tuple(sorted({form for code in special for form in both_precisions(code)}))
    stated = _stated_kind(column.name, rules)
    kind = _inferred_kind(column, special) if stated is None else _STATED_KINDS[type(stated)]
    feature = Feature(column.name, kind, (column.name,), (column.dtype,), special=special)
    if isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype):
        feature = replace(feature, gap=missing_marker_name(column.dtype.na_value))
    elif is_object(column.dtype) and column.hasnans:
        feature = replace(feature, gap=missing_marker_name(column.iloc[column.isna().argmax()]))
    if kind is Kind.REAL:
        feature = replace(feature, scale=_spread(_amounts(column, special)))
    if feature.is_numeric:
        return replace(feature, dtypes=(numeric_dtype(feature, rules),))
    levels = _levels(column, stated, special)
    return replace(feature, levels=levels, known=len(levels))


def _ignored_feature(column: pd.Series) -> Feature:
    try:
        feature = _plain_feature(column, [])
    except DataError:  # dates, or a level for each row: all are encoded as missing
        feature = Feature(column.name, Kind.CATEGORICAL, (column.name,), (np.dtype(object),))
    return replace(feature, is_ignored=True)


def _stated_kind(name: Name, rules: list[Rule]) -> Rule | None:
    stated = [rule for rule in rules if type(rule) in _STATED_KINDS]
    for other in stated[1:]:
        two_orders = isinstance(other, declared.Ordinal) and other != stated[0]
        if type(other) is not type(stated[0]) or two_orders:
            raise SpecError(f"{stated[0]!r} and {other!r} give {name!r} conflicting kinds.")
    return stated[0] if stated else None


def _inferred_kind(column: pd.Series, special: tuple[float, ...]) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Kind.ORDINAL if column.dtype.ordered else Kind.CATEGORICAL
    content = pd.api.types.infer_dtype(column, skipna=True)
    if content == "boolean":
        return Kind.ORDINAL
    if content in ("string", "bytes"):
        return Kind.CATEGORICAL
    if content.startswith(("date", "time", "period", "interval", "complex")):
        raise DataError(
            f"Column {column.name!r} holds {content} values. Turn them into numbers, such as "
            f"days since a date, or state Categorical({column.name!r}) and "
            f"Immutable({column.name!r})."
        )
    if content in ("mixed", "mixed-integer") and not _mostly_numbers(column):
        return Kind.CATEGORICAL
    amounts = _amounts(column, special)
    return Kind.INTEGER if len(amounts) and (amounts % 1 == 0).all() else Kind.REAL


def _amounts(column: pd.Series, special: tuple[float, ...]) -> Floats:
    values = read_numbers(column)[0]
    return values[np.isfinite(values) & ~np.isin(values, special)]


def _spread(amounts: Floats) -> float:
    """The range of the values, but no more than the bulk of them bears out: 999999999 is common."""
    values = np.unique(amounts)
    if len(values) < 2:
        return float(np.abs(values).sum()) or 1.0
    return float(min(np.ptp(values), 10 * np.median(np.abs(values - np.median(values)))))


def _mostly_numbers(column: pd.Series) -> bool:
    """Stray text among numbers is a fault to report, not a sign of categories."""
    return bool(np.mean([isinstance(value, Number) for value in column.dropna()]) >= 0.5)


def _needs_doubles(rule: Rule) -> bool:
    if isinstance(rule, spec.Allowed) and all(isinstance(v, Real) for v in rule.values):
        return not holds(np.dtype(np.float32), np.array(rule.values, dtype=np.float64))
    return isinstance(rule, _NEED_DOUBLES)


def numeric_dtype(feature: Feature, rules: list[Rule]) -> Any:
    """The column's own dtype, unless it cannot hold the values that the rules allow."""
    storage = feature.storage
    needs_digits = any(map(_needs_doubles, rules))
    if storage == np.float64 or (storage == np.float32 and not needs_digits):
        return feature.dtypes[0]
    if storage.kind not in "iu" or feature.kind is Kind.REAL:
        return np.dtype(np.float64)
    outgrows = storage != np.int64 and any(_may_outgrow(storage, rule) for rule in rules)
    return np.dtype(np.int64) if outgrows else feature.dtypes[0]


def _may_outgrow(storage: np.dtype[Any], rule: Rule) -> bool:
    if not isinstance(rule, spec.Bounds):
        return isinstance(rule, spec.Indirect)
    limits, ends = np.iinfo(storage), (rule.low, rule.high)
    return not all(isinstance(end, Real) and limits.min <= float(end) <= limits.max for end in ends)


def _levels(column: pd.Series, stated: Rule | None, special: tuple[float, ...]) -> tuple[Any, ...]:
    faults = Faults(column.index)
    faults.add(are_no_levels(column), column, "which is no single value. Give each row one level.")
    faults.raise_first("`data`")
    observed = [plain(value) for value in column.dropna().unique()]
    if len(observed) > MOST_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {len(observed):,} categories; the limit is "
            f"{MOST_LEVELS:,}. If it is an identifier, drop it from `data`."
        )
    if isinstance(stated, declared.Ordinal):
        unlisted = [value for value in observed if value not in stated.levels]
        for value in unlisted:
            if value not in special:
                raise SpecError(f"{stated!r} lacks {value!r}, which `data` has. Add that level.")
        return stated.levels + tuple(unlisted)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(plain(value) for value in column.dtype.categories)
    if numpy_type(column.dtype).kind == "b" or all(isinstance(v, bool) for v in observed):
        return (False, True) if observed else ()
    return tuple(sorted(observed, key=lambda value: (isinstance(value, str), value)))
