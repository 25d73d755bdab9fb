"""Comparisons as constraints: those of a policy exactly, and those among the rules with their
leeway."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from recopt.data.features import Kind
from recopt.ir.constraints import (
    Constraint,
    Formula,
    RightHandSide,
    Side,
    all_of,
    any_of,
    at_least,
    fact,
)
from recopt.ir.terms import Change, Steps, UnivariateTerm
from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats, above
from recopt.problem.verifier import Verifier
from recopt.space.boundaries import is_knock_out, is_written_whole
from recopt.space.compile_joint import linear_row
from recopt.space.conditions import holds
from recopt.space.domains import Domain
from recopt.space.joint import GuardedRow, LinearRow
from recopt.space.space import Space
from recopt.spec.expressions import Expression, FeatureComparison, If
from recopt.tolerances import ROUNDING, WHOLE_ACTIVITY_SLACK

_NOT_STRICT = {"<": "<=", ">": ">=", "!=": "=="}
_SIGNS = {"<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}}


def condition_formula(space: Space, comparison: FeatureComparison, negated: bool) -> Formula:
    """A comparison of a policy or an `Ensure`, which has no tolerance; or its negation."""
    schema, count = space.schema, len(space.schema)

    def truth(old: Floats, new: Floats) -> Bools:
        return holds(schema, comparison, old[..., :count], new[..., :count]) != negated

    read = [schema.position(name, comparison) for name in comparison.names]
    if not space.movable[read].any():
        return fact(lambda old: truth(old, old))
    if is_knock_out(comparison):
        cells = _cells_around(space, read[0], comparison)
        samples = np.zeros((len(cells), count))
        samples[:, read[0]] = cells.samples
        constraint = at_least(1, Steps(read[0], cells, truth(samples, samples).astype(np.float64)))
        if comparison.sense == "in":
            return constraint
        signs = {-1, 0, 1} - _SIGNS[comparison.sense] if negated else _SIGNS[comparison.sense]
        return replace(constraint, side=_side(space, comparison, signs, is_exact=True))
    if comparison.sense == "in":
        equals = (condition_formula(space, comparison.left == v, negated) for v in comparison.right)
        return all_of(*equals) if negated else any_of(*equals)
    present = [_presence(space, comparison, i, negated) for i in dict.fromkeys(read)]
    relation = _relation(space, comparison, negated)
    return any_of(*present, relation) if negated else all_of(*present, relation)


def rule_formula(space: Space, guarded: GuardedRow) -> Formula:
    """A comparison or an `If` among the rules, with what each row is allowed."""
    row, guard, schema = guarded.row, guarded.guard, space.schema

    def kept(sign: float) -> Constraint:
        def rhs(old: Floats, domains: Sequence[Domain]) -> RightHandSide:
            old = old[:, : len(schema)]
            allowance, (at_rest, slack) = guarded.allowance(schema, old), row.value(old, old)
            exact = sign * at_rest - allowance
            floor = exact - np.maximum(slack, WHOLE_ACTIVITY_SLACK * (slack == 0))
            if not all(domains[i].is_discrete for i in row.moving if space.movable[i]):
                # The tolerance is there for rounding, and no real feature is moved to use it.
                floor = np.where(floor <= 0, np.minimum(exact, 0), exact) - _last_bits(row, old)
            return RightHandSide(floor, floor, exact).unless(np.isinf(allowance), -np.inf)

        return Constraint(rhs, changes_in(space, row, -sign))

    then = all_of(*map(kept, (1.0, -1.0) if row.is_equality else (1.0,)))
    if guard is None:
        return then
    signs = (1.0, -1.0) if guard.is_equality else (1.0,)
    assert isinstance(guarded.rule, If) and isinstance(guarded.rule.condition, FeatureComparison)
    return any_of(*(_escape(space, guarded.rule.condition, guard, sign) for sign in signs), then)


def _escape(space: Space, written: FeatureComparison, guard: LinearRow, sign: float) -> Constraint:
    """The guard of an `If` is false: its left side is beyond the tolerance, on one side."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        old = np.nan_to_num(old[:, : len(space.schema)])
        at_rest, slack = guard.value(old, old)
        return _strictly(slack - sign * at_rest, slack == 0, _last_bits(guard, old))

    def ask(verifier: Verifier, owner: int, point: Floats) -> bool:
        return not guard.holds(verifier.rows[owner], point)

    side = _side_of_row(space, written, sign, is_strict=True)
    return Constraint(rhs, changes_in(space, guard, sign), ask=ask, side=side)


def _relation(space: Space, comparison: FeatureComparison, negated: bool) -> Formula:
    """The comparison where nothing is missing, from its row ``left side <= 0`` or ``== 0``."""
    schema, sense = space.schema, _NOT_STRICT.get(comparison.sense, comparison.sense)
    row = linear_row(schema, FeatureComparison(comparison.left, sense, comparison.right))  # type: ignore[arg-type]
    is_strict = (sense != comparison.sense) != negated
    is_whole = is_written_whole(comparison)

    def ask(verifier: Verifier, owner: int, point: Floats) -> bool:
        return bool(holds(schema, comparison, verifier.rows[owner], point)) != negated

    def side(sign: float) -> Constraint:
        def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
            old = np.nan_to_num(old[:, : len(schema)])
            (at_rest, slack), noise = row.value(old, old), _last_bits(row, old)
            exact, on_grid = -sign * at_rest, (slack == 0) & is_whole
            return _strictly(exact - (on_grid & (not is_strict)), on_grid, noise)

        own = _side_of_row(space, comparison, sign, is_strict)
        return Constraint(rhs, changes_in(space, row, sign), ask=ask, side=own)

    if sense != "==":
        return side(1.0 if negated else -1.0)
    return any_of(side(1.0), side(-1.0)) if is_strict else all_of(side(1.0), side(-1.0))


def _side_of_row(
    space: Space, comparison: FeatureComparison, sign: float, is_strict: bool
) -> Side | None:
    """For the constraint that `sign` times the comparison's row is above 0, or at least 0."""
    if comparison.sense in (">=", ">"):  # its row is the right side less the left
        sign = -sign
    features = (space.schema.features[space.schema.positions[name]] for name in comparison.names)
    is_whole = all(feature.kind is not Kind.REAL for feature in features)
    is_exact = is_whole and is_written_whole(comparison)
    return _side(space, comparison, {sign} if is_strict else {sign, 0}, is_exact)


def _side(
    space: Space, comparison: FeatureComparison, signs: Iterable[float], is_exact: bool
) -> Side | None:
    """`signs` are those of the comparison's own left side less its right."""
    if (wording := space.boundaries.wordings.get(comparison)) is None:
        return None
    return Side(wording.comparison, frozenset(wording.sign * sign for sign in signs), is_exact)


def _strictly(bar: Floats, on_grid: Bools, noise: Floats) -> RightHandSide:
    """An activity above `bar`: on whole numbers, by 1. Elsewhere a tie is asked about."""
    exact = bar + on_grid
    sure = np.where(on_grid, exact - WHOLE_ACTIVITY_SLACK, above(exact + noise))
    return RightHandSide(np.where(on_grid, sure, exact - noise), sure, exact)


def _presence(space: Space, comparison: FeatureComparison, i: int, negated: bool) -> Formula:
    """That a feature is not missing. Only a `fillable` one can cease to be."""
    sides = [side for side in (comparison.left, comparison.right) if isinstance(side, Expression)]
    whens = {t.when for side in sides for t in side.terms if space.schema.positions[t.name] == i}
    if whens == {"new"} and i in space.fillable:
        return is_present(i, negated)
    return fact(lambda old: np.isnan(old[:, i]) == negated)


def is_present(variable: int, negated: bool = False) -> Constraint:
    cells = Cells(np.array([-np.inf]), np.array([0.0, np.nan]), np.zeros(2, dtype=bool))
    return at_least(1, Steps(variable, cells, np.array([not negated, negated], dtype=np.float64)))


def changes_in(space: Space, row: LinearRow, sign: float) -> tuple[UnivariateTerm, ...]:
    """`sign` times the change in a row's left side, with one term a feature where that will do."""
    terms: dict[tuple[int, int], Change] = {}
    for term in (t for t in row.terms if t.when != "old" and space.movable[t.feature]):
        key = (term.feature, id(term.table))
        table = terms.get(key, Change(term.feature, 0.0, term.table))
        terms[key] = replace(table, factor=table.factor + sign * term.coefficient)
    return tuple(terms.values())


def _last_bits(row: LinearRow, old: Floats) -> Floats:
    sizes = (np.abs(term.at(old[:, term.feature])) for term in row.terms)
    return ROUNDING * sum(sizes, np.full(len(old), abs(row.constant)))


def _cells_around(space: Space, i: int, comparison: FeatureComparison) -> Cells:
    """Cells on each of which a knock-out is true or false."""
    feature = space.schema.features[i]
    starts = np.arange(len(feature.levels), dtype=np.float64)
    if feature.is_numeric:
        right = comparison.right if comparison.sense == "in" else [comparison.right]
        values = np.array(right, dtype=np.float64)
        # A cell of one value leaves a computed feature no room for rounding, so none is spare.
        turns = [values] * (comparison.sense not in ("<=", ">"))
        turns += [above(values)] * (comparison.sense not in (">=", "<"))
        starts = np.unique(np.concatenate([[-np.finfo(np.float64).max], *turns]))
    unforbidden = np.zeros(len(starts) + 1, dtype=bool)
    return Cells(np.append(-np.inf, starts[1:]), np.append(starts, np.nan), unforbidden)
