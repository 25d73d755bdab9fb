"""What a comparison means on encoded rows: its names and levels, resolved to positions and codes.

A comparison is used in two ways. A policy or an `Ensure` is held to it exactly as written, by
`space.conditions`. A bare rule becomes a linear row with a tolerance, by `space.compile_joint`.
Both start from `resolve`.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np

from recopt.data.features import Feature, Kind
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Floats
from recopt.space.joint import RowTerm
from recopt.spec.arguments import checked_number
from recopt.spec.base import Rule
from recopt.spec.expressions import Expression, FeatureComparison, Term

_NEED_ORDER = ("<=", ">=", "<", ">")


class ResolvedComparison(NamedTuple):
    """The two sides of a comparison, in numbers.

    Attributes
    ----------
    left
        Arithmetic, whose terms `numeric_term` resolves; or one feature's level.
    right
        Arithmetic beside arithmetic, a level beside a level, or else constants: several under
        `isin`, otherwise one. A level's label is replaced by its code.
    is_categorical
        Whether the numbers are codes of categories, which can only be equal or differ.
    """

    left: Expression | RowTerm
    right: Expression | RowTerm | list[float]
    is_categorical: bool = False


def resolve(schema: Schema, comparison: FeatureComparison) -> ResolvedComparison:
    """Raises `SpecError` for an unknown level, or an order among categories."""
    level = _lone_level(schema, comparison.left, comparison)
    if isinstance(comparison.right, Expression):
        if level is not None and not _feature(schema, level, comparison).is_ordered:
            return _two_categories(schema, comparison, level)
        return ResolvedComparison(comparison.left, comparison.right)
    constants = list(comparison.right) if comparison.sense == "in" else [comparison.right]
    if level is not None:
        return _level_and_constants(schema, comparison, level, constants)
    for value in constants:
        if not isinstance(value, Real):
            raise SpecError(f"{comparison!r} compares a number with {value!r}. Give a number.")
        checked_number(value, f"Each value in {comparison!r}")
    return ResolvedComparison(comparison.left, constants)


def numeric_term(schema: Schema, term: Term, rule: Rule, sign: float = 1.0) -> RowTerm:
    """`sign` times a term of arithmetic: a number, a rank, or one 0/1 column of a group."""
    position = schema.position(term.name, rule)
    feature = schema.features[position]
    table = None
    if term.name != feature.name or feature.kind is Kind.CATEGORICAL:
        table = _column(feature, term)
    if table is None and feature.kind is Kind.CATEGORICAL:
        raise _unordered(rule, feature)
    scale = feature.scale if feature.kind is Kind.REAL else None
    return RowTerm(position, term.when, sign * term.coefficient, table, scale)


def _level_and_constants(
    schema: Schema, comparison: FeatureComparison, level: Term, constants: list[float]
) -> ResolvedComparison:
    position = schema.position(level.name, comparison)
    feature = schema.features[position]
    # A group may bear the name of its first column. Beside 0 or 1, that name means the column.
    column = _column(feature, level)
    if column is not None and all(value in (0, 1) for value in constants):
        return ResolvedComparison(RowTerm(position, level.when, 1.0, column), constants)
    if comparison.sense in _NEED_ORDER and not feature.is_ordered:
        raise _unordered(comparison, feature)
    codes = [feature.value_of(value, comparison) for value in constants]
    return ResolvedComparison(RowTerm(position, level.when, 1.0), codes, not feature.is_ordered)


def _two_categories(
    schema: Schema, comparison: FeatureComparison, left: Term
) -> ResolvedComparison:
    """Number the levels of both features, so that equal labels have equal numbers."""
    right = _lone_level(schema, comparison.right, comparison)
    if right is None or comparison.sense in _NEED_ORDER:
        raise _unordered(comparison, _feature(schema, left, comparison))
    numbering: dict[object, int] = {}

    def numbered(term: Term) -> RowTerm:
        i = schema.position(term.name, comparison)
        table = [numbering.setdefault(level, len(numbering)) for level in schema.features[i].levels]
        return RowTerm(i, term.when, 1.0, np.array(table, dtype=np.float64))

    return ResolvedComparison(numbered(left), numbered(right), is_categorical=True)


def _lone_level(schema: Schema, side: object, rule: Rule) -> Term | None:
    """The term, if `side` is just the new or old level of an ordinal or a category."""
    if not isinstance(side, Expression) or len(side.terms) != 1 or side.constant != 0:
        return None
    term = side.terms[0]
    feature = _feature(schema, term, rule)
    names_feature = feature.encoding == "plain" or term.name == feature.name
    is_bare = term.coefficient == 1 and term.when != "delta"
    return term if not feature.is_numeric and names_feature and is_bare else None


def _feature(schema: Schema, term: Term, rule: Rule) -> Feature:
    return schema.features[schema.position(term.name, rule)]


def _column(feature: Feature, term: Term) -> Floats | None:
    """The 0 or 1 at each level, if the term has the name of a column of a group."""
    if feature.encoding == "plain" or term.name not in feature.columns:
        return None
    return feature.patterns[:, feature.columns.index(term.name)]


def _unordered(rule: Rule, feature: Feature) -> SpecError:
    return SpecError(
        f"{rule!r}: {feature.name!r} is categorical, so it can only be compared by == or != "
        "with a level or another category, or by isin. To give it an order, state "
        f"Ordinal({feature.name!r}, levels)."
    )
