"""Compile `Link`, comparisons, `If` and `MaxChanges` to joint primitives."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from numbers import Real

import numpy as np

from recopt.data.features import Feature, Kind
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Floats
from recopt.space.joint import GuardedRow, Limit, LinearRow, Links, RowTerm
from recopt.spec.arguments import Name
from recopt.spec.base import Condition, Rule
from recopt.spec.expressions import Expression, FeatureComparison, If, Term, as_expression
from recopt.spec.rules import Link, MaxChanges


def compile_links(schema: Schema, rules: Sequence[Rule], immutable: set[int]) -> Links:
    sources: dict[int, list[tuple[int, float]]] = {}
    source_tables: dict[int, list[Floats | None]] = {}
    follower_tables: dict[int, Floats] = {}
    first: dict[int, Link] = {}
    for rule in (rule for rule in rules if isinstance(rule, Link)):
        source, follower = (schema.position(name, rule) for name in rule.names)
        source_table, follower_table = (_link_table(schema, name, rule) for name in rule.names)
        if first.setdefault(follower, rule).follower != rule.follower:
            raise SpecError(
                f"{first[follower]!r} and {rule!r} both move the group "
                f"{schema.features[follower].name!r}. Let only one of its columns follow."
            )
        if follower in immutable:
            raise SpecError(
                f"{rule!r} would move {rule.follower!r}, which is immutable. "
                f"State Indirect({rule.follower!r}) instead."
            )
        sources.setdefault(follower, []).append((source, float(rule.rate)))
        source_tables.setdefault(follower, []).append(source_table)
        if follower_table is not None:
            follower_tables[follower] = follower_table
    graph = {follower: [source for source, _ in pairs] for follower, pairs in sources.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(schema.features[i].name) for i in error.args[1])
        raise SpecError(f"The links form a cycle: {cycle}. Drop one of them.") from None
    ordered = {i: tuple(sources[i]) for i in order if i in sources}
    return Links(schema, ordered, {i: tuple(source_tables[i]) for i in ordered}, follower_tables)


def _link_table(schema: Schema, name: Name, rule: Link) -> Floats | None:
    """The 0/1 value at each level, if this end of a link is a column of a group."""
    feature = schema.features[schema.position(name, rule)]
    if feature.formula:
        raise SpecError(
            f"{rule!r} ties {name!r}, which is Derived. Link its operands instead, or make the "
            "follower Derived too."
        )
    if feature.encoding != "plain" and name in feature.columns:
        return feature.patterns[:, feature.columns.index(name)]
    if not feature.is_ordered:
        remedy = f"Name one of its columns, such as {feature.columns[0]!r}."
        if feature.encoding == "plain":
            remedy = f"Give it an order with Ordinal({name!r}, levels), or use If or Together."
        raise SpecError(f"{rule!r} needs numbers, but {name!r} is categorical. {remedy}")
    return None


def compile_limits(
    schema: Schema, rules: Sequence[Rule], groups: tuple[tuple[int, ...], ...]
) -> tuple[Limit, ...]:
    limits = []
    for rule in (rule for rule in rules if isinstance(rule, MaxChanges)):
        among = np.full(len(schema), rule.among is None)
        among[[schema.position(name, rule) for name in rule.names]] = True
        among[list(schema.derived)] = False
        limits.append(Limit(rule, among, rule.k, groups))
    return tuple(limits)


def is_tolerant(rule: Condition) -> bool:
    """Whether a bare rule is a linear row with a tolerance; any other is a `Requirement`."""
    parts = rule.parts if isinstance(rule, If) else (rule,)
    return all(isinstance(p, FeatureComparison) and p.sense in ("<=", ">=", "==") for p in parts)


def compile_rows(schema: Schema, rules: Sequence[Rule]) -> tuple[GuardedRow, ...]:
    """A strict comparison is listed as its non-strict twin, so that it is not broken by more."""
    rows = []
    for rule in rules:
        if isinstance(rule, If) and is_tolerant(rule):
            rows.append(
                GuardedRow(rule, linear_row(schema, rule.then), linear_row(schema, rule.condition))
            )
        elif isinstance(rule, FeatureComparison) and rule.sense not in ("!=", "in"):
            rows.append(GuardedRow(rule, linear_row(schema, rule)))
            _require_rest_allowed(rule, rows[-1].row)
    return tuple(rows)


def _require_rest_allowed(rule: FeatureComparison, row: LinearRow) -> None:
    only_deltas = all(term.when == "delta" for term in row.terms)
    if only_deltas and (row.constant != 0 if row.is_equality else row.constant > 0):
        raise SpecError(
            f"{rule!r} excludes a change of 0, but doing nothing is always allowed. "
            "For a smallest move, use Step, or If with a condition on delta."
        )


def linear_row(schema: Schema, rule: Condition) -> LinearRow:
    assert isinstance(rule, FeatureComparison)
    sign = -1.0 if rule.sense in (">=", ">") else 1.0
    is_equality = rule.sense == "=="
    lone = lone_level_term(schema, rule.left, rule)
    if lone is not None and not isinstance(rule.right, Expression):
        return _level_row(schema, lone, rule, sign)
    if lone is not None and not _feature(schema, lone, rule).is_ordered:
        return _same_category_row(schema, lone, rule)
    if not isinstance(rule.right, Expression | Real):
        raise SpecError(f"{rule!r} compares a number with {rule.right!r}. Give a number.")
    difference = rule.left - as_expression(rule.right)
    terms = tuple(numeric_term(schema, term, rule, sign) for term in difference.terms)
    return LinearRow(terms, sign * difference.constant, is_equality)


def _feature(schema: Schema, term: Term, rule: Rule) -> Feature:
    return schema.features[schema.position(term.name, rule)]


def _dummy(feature: Feature, term: Term) -> Floats | None:
    """The 0/1 value at each level, if the term names a column of a group and not the group."""
    if feature.encoding == "plain" or term.name == feature.name:
        return None
    return feature.patterns[:, feature.columns.index(term.name)]


def lone_level_term(schema: Schema, side: object, rule: Rule) -> Term | None:
    """The term, if `side` is just the new or old level of an ordinal or a category."""
    if not isinstance(side, Expression) or len(side.terms) != 1 or side.constant != 0:
        return None
    term = side.terms[0]
    feature = _feature(schema, term, rule)
    is_level = not feature.is_numeric and _dummy(feature, term) is None
    return term if is_level and term.coefficient == 1 and term.when != "delta" else None


def _level_row(schema: Schema, term: Term, rule: FeatureComparison, sign: float) -> LinearRow:
    position, feature = schema.position(term.name, rule), _feature(schema, term, rule)
    is_equality = rule.sense == "=="
    if term.name in feature.columns and feature.encoding != "plain" and rule.right in (0, 1):
        dummy = feature.patterns[:, feature.columns.index(term.name)]
        terms = (RowTerm(position, term.when, sign, dummy),)
        return LinearRow(terms, -sign * rule.right, is_equality)
    code = feature.value_of(rule.right, rule)
    if feature.is_ordered:
        return LinearRow((RowTerm(position, term.when, sign),), -sign * code, is_equality)
    if not is_equality:
        raise unordered(rule, feature)
    elsewhere = (np.arange(len(feature.levels)) != code).astype(np.float64)
    return LinearRow((RowTerm(position, term.when, 1.0, elsewhere),), 0.0, False, True)


def _same_category_row(schema: Schema, left: Term, rule: FeatureComparison) -> LinearRow:
    right = lone_level_term(schema, rule.right, rule)
    if right is None or rule.sense != "==":
        raise unordered(rule, _feature(schema, left, rule))
    numbering: dict[object, int] = {}
    terms = []
    for term, sign in ((left, 1.0), (right, -1.0)):
        levels = _feature(schema, term, rule).levels
        table = np.array([numbering.setdefault(level, len(numbering)) for level in levels], float)
        terms.append(RowTerm(schema.position(term.name, rule), term.when, sign, table))
    return LinearRow(tuple(terms), 0.0, True, True)


def numeric_term(schema: Schema, term: Term, rule: Rule, sign: float) -> RowTerm:
    feature = _feature(schema, term, rule)
    table = _dummy(feature, term)
    if table is None and feature.kind is Kind.CATEGORICAL:
        if term.name not in feature.columns or feature.encoding == "plain":
            raise unordered(rule, feature)
        table = feature.patterns[:, feature.columns.index(term.name)]
    position, scale = schema.position(term.name, rule), feature.scale
    is_real = feature.kind is Kind.REAL
    return RowTerm(position, term.when, sign * term.coefficient, table, scale if is_real else None)


def unordered(rule: Rule, feature: Feature) -> SpecError:
    return SpecError(
        f"{rule!r}: {feature.name!r} is categorical, so it can only be compared by == or != "
        "with a level or another category, or by isin. To give it an order, state "
        f"Ordinal({feature.name!r}, levels)."
    )
