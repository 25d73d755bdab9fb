"""Conditions on encoded rows, exactly as written, and the rules that are held to them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np

from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats
from recopt.space.compile_joint import is_tolerant, lone_level_term, numeric_term, unordered
from recopt.spec.arguments import checked_number
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, AllOf, AnyOf, Ensure
from recopt.spec.expressions import Expression, FeatureComparison, If, Term

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
    "in": np.isin,
}
_NEED_ORDER = ("<=", ">=", "<", ">")


def holds(schema: Schema, comparison: FeatureComparison, old: Floats, new: Floats) -> Bools:
    """The comparison in float64, with no tolerance. A missing value makes it false."""
    left, right = sides(schema, comparison, old, new)
    met = _TESTS[comparison.sense](left, right) & ~np.isnan(left)
    if comparison.sense != "in":
        met = met & ~np.isnan(right)
    return met & np.ones(np.broadcast_shapes(old.shape, new.shape)[:-1], dtype=bool)


def combined(
    condition: Condition, leaf: Callable[[Any, bool], Bools], negated: bool = False
) -> Bools:
    """Whether `condition` holds, given `leaf(each, negated)` for its comparisons and `Accepts`.

    A leaf is `negated` where the whole gains by its failing, as the guard of an `If` does.
    """
    if isinstance(condition, If):
        guard = combined(condition.condition, leaf, not negated)
        return ~guard | combined(condition.then, leaf, negated)
    if isinstance(condition, AllOf | AnyOf):
        join = operator.and_ if isinstance(condition, AllOf) else operator.or_
        return reduce(join, (combined(part, leaf, negated) for part in condition.parts))
    return leaf(condition, negated)


def comparisons(condition: Condition) -> tuple[FeatureComparison, ...]:
    return tuple(leaf for leaf in condition.leaves() if isinstance(leaf, FeatureComparison))


def terms(condition: Condition) -> list[Term]:
    """Everything that the comparisons in `condition` read."""
    both = (side for each in comparisons(condition) for side in (each.left, each.right))
    return [term for side in both if isinstance(side, Expression) for term in side.terms]


@dataclass(frozen=True)
class Requirement:
    """Every action ends where `condition` holds exactly, unless its row is `waived`."""

    rule: Rule
    condition: Condition
    schema: Schema

    @property
    def is_waivable(self) -> bool:
        """Whether this is a bare rule. Then it names no model, and doing nothing keeps it."""
        return not isinstance(self.rule, Ensure)

    def waived(self, old: Floats) -> Bools:
        if not self.is_waivable:
            return np.zeros(old.shape[:-1], dtype=bool)
        return self._is_unreadable(old) | ~self._is_met(old, old)

    def is_broken_before(self, old: Floats) -> Bools:
        return self.waived(old) & ~self._is_unreadable(old)

    def is_kept(self, old: Floats, new: Floats) -> Bools:
        """For a requirement that names no model."""
        return self.waived(old) | self._is_met(old, new)

    def _is_met(self, old: Floats, new: Floats) -> Bools:
        return combined(self.condition, lambda leaf, _: holds(self.schema, leaf, old, new))

    def _is_unreadable(self, old: Floats) -> Bools:
        read = (self.schema.position(name, self.rule) for name in self.condition.names)
        stuck = (self.schema.features[i].is_stuck(old[..., i]) for i in read)
        return reduce(operator.or_, stuck, np.zeros(old.shape[:-1], dtype=bool))


def compile_requirements(schema: Schema, rules: Sequence[Rule]) -> tuple[Requirement, ...]:
    found, rest = [], np.zeros(len(schema))
    for rule in rules:
        if isinstance(rule, Ensure):
            found.append(Requirement(rule, rule.condition, schema))
            require_meaningful(schema, rule.condition)
        elif isinstance(rule, FeatureComparison | If) and not is_tolerant(rule):
            found.append(Requirement(rule, rule, schema))
            require_meaningful(schema, rule)
            if all(term.when == "delta" for term in terms(rule)) and not found[-1]._is_met(
                rest, rest
            ):
                raise SpecError(
                    f"{rule!r} excludes a change of 0, but doing nothing is always allowed. "
                    f"To demand it of every action, write Ensure({rule!r})."
                )
    return tuple(found)


def require_meaningful(schema: Schema, condition: Condition) -> None:
    """Raise now what `holds` would raise later: an unknown level, or an order where none is."""
    nothing = np.zeros((0, len(schema)))
    for comparison in comparisons(condition):
        holds(schema, comparison, nothing, nothing)


def require_no_bare_condition(rule: object) -> None:
    is_junction = isinstance(rule, AllOf | AnyOf)
    if isinstance(rule, Condition) and (
        is_junction or any(isinstance(leaf, Accepts) for leaf in rule.leaves())
    ):
        raise SpecError(
            f"{rule!r} is a condition, not a rule. To demand it of every action, write "
            "Ensure(...) around it; to refuse the rows that fail it, make it part of the policy."
        )


def sides(schema: Schema, rule: FeatureComparison, old: Floats, new: Floats) -> tuple[Any, Any]:
    """Both sides as numbers. Those of `isin` on the right are a list."""
    if (wording := rule.wording) is not None:
        left, right = sides(schema, wording.comparison, old, new)
        return (left, right) if wording.sign > 0 else (right, left)
    listed = list(rule.right) if rule.sense == "in" else [rule.right]
    read = partial(_read, schema, rule, old, new)
    lone = lone_level_term(schema, rule.left, rule)
    if lone is not None:
        i = schema.position(lone.name, rule)
        feature, codes = schema.features[i], (new if lone.when == "new" else old)[..., i]
        is_column = lone.name in feature.columns and feature.encoding != "plain"
        if isinstance(rule.right, Expression):
            if not feature.is_ordered:
                return _as_labels(schema, rule, lone, old, new)
        elif is_column and all(value in (0, 1) for value in listed):
            column = feature.patterns[:, feature.columns.index(lone.name)]
            return _looked_up(column, codes), np.array(rule.right, dtype=np.float64)
        elif rule.sense in _NEED_ORDER and not feature.is_ordered:
            raise unordered(rule, feature)
        else:
            wanted = [feature.value_of(value, rule) for value in listed]
            return codes, wanted if rule.sense == "in" else wanted[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(rule.right, Expression):
            return rule.left.evaluate(read), rule.right.evaluate(read)
        for value in listed:
            if not isinstance(value, Real):
                raise SpecError(f"{rule!r} compares a number with {value!r}. Give a number.")
            checked_number(value, f"Each value in {rule!r}")
        return rule.left.evaluate(read), np.array(rule.right, dtype=np.float64)


def _read(schema: Schema, rule: FeatureComparison, old: Floats, new: Floats, term: Term) -> Floats:
    where = numeric_term(schema, term, rule, 1.0)
    before, after = (_looked_up(where.table, rows[..., where.feature]) for rows in (old, new))
    return after if term.when == "new" else before if term.when == "old" else after - before


def _as_labels(
    schema: Schema, rule: FeatureComparison, left: Term, old: Floats, new: Floats
) -> tuple[Floats, Floats]:
    """Two categories, numbered so that equal labels have equal numbers."""
    right = lone_level_term(schema, rule.right, rule)
    if right is None or rule.sense in _NEED_ORDER:
        raise unordered(rule, schema.features[schema.position(left.name, rule)])
    numbering: dict[object, int] = {}
    numbered = []
    for term in (left, right):
        i = schema.position(term.name, rule)
        table = [numbering.setdefault(level, len(numbering)) for level in schema.features[i].levels]
        codes = (new if term.when == "new" else old)[..., i]
        numbered.append(_looked_up(np.array(table, dtype=np.float64), codes))
    return numbered[0], numbered[1]


def _looked_up(table: Floats | None, values: Floats) -> Floats:
    if table is None:
        return values
    return np.append(table, np.nan)[np.nan_to_num(values, nan=-1).astype(np.int64)]
