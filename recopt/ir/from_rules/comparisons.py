"""Comparisons as constraints: exact ones for a policy, and with a tolerance for rules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from recopt.data.features import Kind
from recopt.ir.constraints import (
    BoundarySide,
    Constraint,
    Formula,
    RightHandSide,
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
# The signs of the left side less the right at which each kind of comparison holds.
_SIGNS = {"<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}}


def condition_formula(space: Space, comparison: FeatureComparison, negated: bool) -> Formula:
    """A comparison of a policy or an `Ensure`, which has no tolerance; or its negation."""
    schema, count = space.schema, len(space.schema)

    def at_rest(old: Floats) -> Bools:
        return holds(schema, comparison, old[..., :count], old[..., :count]) != negated

    read = [schema.position(name, comparison) for name in comparison.names]
    if not space.movable[read].any():
        return fact(at_rest)
    if is_knock_out(comparison):
        return _knock_out(space, comparison, read[0], negated)
    if comparison.sense == "in":
        equals = (condition_formula(space, comparison.left == v, negated) for v in comparison.right)
        return all_of(*equals) if negated else any_of(*equals)
    # A missing value makes a comparison false, and so makes its negation true.
    present = [_presence(space, comparison, i, negated) for i in dict.fromkeys(read)]
    relation = _relation(space, comparison, negated)
    return any_of(*present, relation) if negated else all_of(*present, relation)


def _knock_out(space: Space, comparison: FeatureComparison, i: int, negated: bool) -> Constraint:
    """A comparison of feature `i` with constants, as a step function: 1 where it is satisfied."""
    cells = _cells_around(space, i, comparison)
    samples = np.zeros((len(cells), len(space.schema)))
    samples[:, i] = cells.samples
    is_met = holds(space.schema, comparison, samples, samples) != negated
    constraint = at_least(1, Steps(i, cells, is_met.astype(np.float64)))
    if comparison.sense == "in":
        return constraint
    signs = _SIGNS[comparison.sense]
    if negated:
        signs = {-1, 0, 1} - signs
    return replace(constraint, side=_side(space, comparison, signs, is_exact=True))


def rule_formula(space: Space, guarded: GuardedRow) -> Formula:
    """A comparison or an `If` among the rules. Each row gets its tolerance and its allowance."""
    row, guard, schema = guarded.row, guarded.guard, space.schema

    def kept(sign: float) -> Constraint:
        """The constraint that `sign` times the left side is at most the allowance."""

        def rhs(old: Floats, domains: Sequence[Domain]) -> RightHandSide:
            old = old[:, : len(schema)]
            allowance = guarded.allowance(schema, old)
            at_rest, slack = row.value(old, old)
            nominal = sign * at_rest - allowance
            least = nominal - np.where(slack == 0, WHOLE_ACTIVITY_SLACK, slack)
            if not all(domains[i].is_discrete for i in row.moving if space.movable[i]):
                # The tolerance is there for rounding, and no real feature is moved to use it.
                # A row that is within it already (least <= 0) may stay where it is.
                least = np.where(least <= 0, np.minimum(nominal, 0), nominal)
                least = least - _last_bits(row, old)
            return RightHandSide(least, least, nominal).unless(np.isinf(allowance), -np.inf)

        return Constraint(rhs, changes_in(space, row, -sign))

    then = all_of(*map(kept, row.signs))
    if guard is None:
        return then
    assert isinstance(guarded.rule, If) and isinstance(guarded.rule.condition, FeatureComparison)
    fails = [_guard_fails(space, guarded.rule.condition, guard, sign) for sign in guard.signs]
    return any_of(*fails, then)


def _guard_fails(
    space: Space, written: FeatureComparison, guard: LinearRow, sign: float
) -> Constraint:
    """The guard of an `If` is false: its left side is beyond the tolerance, on one side."""

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        old = np.nan_to_num(old[:, : len(space.schema)])
        at_rest, slack = guard.value(old, old)
        return _above(slack - sign * at_rest, slack == 0, _last_bits(guard, old))

    def ask(verifier: Verifier, owner: int, point: Floats) -> bool:
        return not guard.holds(verifier.rows[owner], point)

    side = _side_of_row(space, written, sign, is_strict=True)
    return Constraint(rhs, changes_in(space, guard, sign), ask=ask, side=side)


def _relation(space: Space, comparison: FeatureComparison, negated: bool) -> Formula:
    """The comparison where nothing is missing, from its row ``left side <= 0`` or ``== 0``."""
    schema = space.schema
    sense = _NOT_STRICT.get(comparison.sense, comparison.sense)
    row = linear_row(schema, FeatureComparison(comparison.left, sense, comparison.right))  # type: ignore[arg-type]
    is_strict = (sense != comparison.sense) != negated
    is_whole = is_written_whole(comparison)

    def ask(verifier: Verifier, owner: int, point: Floats) -> bool:
        return bool(holds(schema, comparison, verifier.rows[owner], point)) != negated

    def side(sign: float) -> Constraint:
        """That `sign` times the left side is above 0; or, unless `is_strict`, at least 0."""

        def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
            old = np.nan_to_num(old[:, : len(schema)])
            at_rest, slack = row.value(old, old)
            on_grid = (slack == 0) & is_whole
            limit = -sign * at_rest
            if not is_strict:  # on whole numbers, "at least c" is "above c - 1"
                limit = np.where(on_grid, limit - 1, limit)
            return _above(limit, on_grid, _last_bits(row, old))

        own = _side_of_row(space, comparison, sign, is_strict)
        return Constraint(rhs, changes_in(space, row, sign), ask=ask, side=own)

    if sense != "==":
        return side(1.0 if negated else -1.0)
    return any_of(side(1.0), side(-1.0)) if is_strict else all_of(side(1.0), side(-1.0))


def _side_of_row(
    space: Space, comparison: FeatureComparison, sign: float, is_strict: bool
) -> BoundarySide | None:
    """The side on which `sign` times the comparison's row is above 0, or at least 0."""
    if comparison.sense in (">=", ">"):  # its row is the right side less the left
        sign = -sign
    features = (space.schema.features[space.schema.positions[name]] for name in comparison.names)
    is_whole = all(feature.kind is not Kind.REAL for feature in features)
    is_exact = is_whole and is_written_whole(comparison)
    return _side(space, comparison, {sign} if is_strict else {sign, 0}, is_exact)


def _side(
    space: Space, comparison: FeatureComparison, signs: Iterable[float], is_exact: bool
) -> BoundarySide | None:
    """A side of the comparison's boundary, given by `signs` of its own left side less its right."""
    wording = space.boundaries.wordings.get(comparison)
    if wording is None:
        return None
    return BoundarySide(
        wording.comparison, frozenset(wording.sign * sign for sign in signs), is_exact
    )


def _above(limit: Floats, on_grid: Bools, noise: Floats) -> RightHandSide:
    """The right-hand side for an activity that is strictly above `limit`.

    In the rows that are `on_grid`, activities are whole, so that means ``limit + 1`` or more. In
    the others, rounding decides within `noise` of the limit.
    """
    nominal = limit + on_grid
    accept_from = np.where(on_grid, nominal - WHOLE_ACTIVITY_SLACK, above(nominal + noise))
    return RightHandSide(np.where(on_grid, accept_from, nominal - noise), accept_from, nominal)


def _presence(space: Space, comparison: FeatureComparison, i: int, negated: bool) -> Formula:
    """That feature `i` has a value; or, if `negated`, is missing.

    An action can change that only for the new value of a `fillable` feature.
    """
    sides = [side for side in (comparison.left, comparison.right) if isinstance(side, Expression)]
    whens = {t.when for side in sides for t in side.terms if space.schema.positions[t.name] == i}
    if whens == {"new"} and i in space.fillable:
        return is_present(i, negated)
    return fact(lambda old: np.isnan(old[:, i]) == negated)


def is_present(variable: int, negated: bool = False) -> Constraint:
    """That a variable has a value after the action; or, if `negated`, is missing."""
    cells = Cells(np.array([-np.inf]), np.array([0.0, np.nan]), np.zeros(2, dtype=bool))
    return at_least(1, Steps(variable, cells, np.array([not negated, negated], dtype=np.float64)))


def changes_in(space: Space, row: LinearRow, sign: float) -> tuple[UnivariateTerm, ...]:
    """`sign` times the change in a row's left side, with one term a feature where that will do."""
    terms: dict[tuple[int, int], Change] = {}
    for term in row.terms:
        if term.when == "old" or not space.movable[term.feature]:
            continue
        key = (term.feature, id(term.table))
        so_far = terms.get(key, Change(term.feature, 0.0, term.table))
        terms[key] = replace(so_far, factor=so_far.factor + sign * term.coefficient)
    return tuple(terms.values())


def _last_bits(row: LinearRow, old: Floats) -> Floats:
    """The rounding error of a linear row's left side, for each old row."""
    sizes = (np.abs(term.at(old[:, term.feature])) for term in row.terms)
    return ROUNDING * sum(sizes, np.full(len(old), abs(row.constant)))


def _cells_around(space: Space, i: int, comparison: FeatureComparison) -> Cells:
    """Cells on each of which a knock-out is true or false."""
    feature = space.schema.features[i]
    starts = np.arange(len(feature.levels), dtype=np.float64)
    if feature.is_numeric:
        right = comparison.right if comparison.sense == "in" else [comparison.right]
        values = np.array(right, dtype=np.float64)
        # Cut only where the truth changes: a cell of one value would leave a computed feature no
        # room for rounding.
        turns = []
        if comparison.sense not in ("<=", ">"):
            turns.append(values)
        if comparison.sense not in (">=", "<"):
            turns.append(above(values))
        starts = np.unique(np.concatenate([[-np.finfo(np.float64).max], *turns]))
    unforbidden = np.zeros(len(starts) + 1, dtype=bool)
    return Cells(np.append(-np.inf, starts[1:]), np.append(starts, np.nan), unforbidden)
