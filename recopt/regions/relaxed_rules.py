"""The policy and the rules across features, as constraints that every member's actions pass.

A linear rule reads the new point y and the old row x apart, so that "for some x in the box" only
moves its right side. That is found at a corner of the box.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from recopt.data.features import Kind
from recopt.ir.auxiliary import AuxiliaryVariables, plain_domain
from recopt.ir.constraints import Formula, all_of, any_of, at_least, constant
from recopt.ir.decision import formula_of, leaf_formula
from recopt.ir.from_rules.comparisons import changes_in
from recopt.ir.terms import Moved, Steps, UnivariateTerm
from recopt.models.pipeline.cells import Cells
from recopt.numerics import Floats, above
from recopt.problem.compiled import Compiled
from recopt.regions.box_map import BoxMap, is_missing, positions, read_by, reads_old
from recopt.space.boundaries import is_written_whole
from recopt.space.bundles import Combined
from recopt.space.compile_joint import linear_row
from recopt.space.joint import GuardedRow, Limit, LinearRow, RowTerm
from recopt.space.values import Box, Values
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison

_MOST_COMBINATIONS = 64


class RelaxedRules:
    """Terms count from `anchor`. A rule that is waived for any member is left out."""

    def __init__(
        self, compiled: Compiled, auxiliary: AuxiliaryVariables, box: Box, anchor: Floats
    ) -> None:
        self.compiled, self.space, self.auxiliary = compiled, compiled.space, auxiliary
        self.box, self.anchor = box, anchor
        self.pairs = BoxMap.at_rest(self.space.schema, box)

    def formulas(self) -> list[Formula]:
        space = self.space
        found = [formula_of(self.compiled.policy, self._leaf)]
        stays = all_of(*map(self._stays, range(len(self.box))))
        for required in space.requirements:
            condition = required.condition
            if not required.is_waivable:  # whoever is accepted already need not keep it
                found.append(any_of(formula_of(condition, self._leaf), stays))
            elif not self._may_be_stuck(positions(space.schema, condition)):
                found += [formula_of(condition, self._leaf)] * (
                    self.pairs.truths(condition) == {True}
                )
        found += map(self._rule, space.guarded_rows)
        found += [self._own_action(i, *self._action_box(i)) for i in space.links.sources]
        for wait in space.waits:
            rising = pairwise(i for i in wait.features if not self.box[i].stuck)
            found += [self._changes([(i, 1.0, None), (j, -1.0, None)], 0, 0) for i, j in rising]
        found += map(self._together, space.together)
        return [*found, *map(self._limit, space.limits)]

    def _may_be_stuck(self, features: Iterable[int]) -> bool:
        return any(self.box[i].stuck for i in features)

    def _beyond(self, row: LinearRow, sign: float, bar: float, less: float = 0.0) -> Formula:
        """For some member: `sign` times the row's left side, less `less` times what it was at
        rest, is at least `bar`. Members with a missing value in it do not count."""
        if (present := self.pairs.without(read_by(row), is_missing)) is None:
            return constant(False)

        def lead(old: Floats, _: Floats) -> Floats:
            there = np.broadcast_to(self.anchor, old.shape)
            return sign * row.value(old, there)[0] - less * row.value(old, old)[0]

        need = bar - present.span(lead, read_by(row))[1]
        return at_least(need, *changes_in(self.auxiliary.space, row, sign), margin=0.0)

    def _slack(self, row: LinearRow) -> float:
        present = self.pairs.without(read_by(row), is_missing)
        return 0.0 if present is None else present.tolerances(row)[1]

    def _at_most(self, row: LinearRow, sign: float, less: float = 0.0) -> Formula:
        return self._beyond(row, -sign, -(self._slack(row) or 0.25), less)

    def _above(self, row: LinearRow, sign: float, *, is_tolerant: bool = False) -> Formula:
        """On whole numbers, by 1. Elsewhere a tie passes, unless the row's tolerance takes it."""
        if not (slack := self._slack(row)):
            return self._beyond(row, sign, 0.75)
        return self._beyond(row, sign, self.pairs.tolerances(row)[0] if is_tolerant else -slack)

    def _rule(self, guarded: GuardedRow) -> Formula:
        row, guard = guarded.row, guarded.guard
        if self._may_be_stuck(read_by(row, guard)):
            return constant(True)
        signs, may_be_broken = _signs(row), False in self.pairs.row_truths(row)
        may_be_broken &= guard is None or True in self.pairs.row_truths(guard)
        if may_be_broken and (guard is not None or row.is_categorical):
            return constant(True)
        # A member who breaks it may go on breaking it by as much.
        allowances = [0.0, *(-sign for sign in signs if may_be_broken)]
        kept = all_of(*(any_of(*(self._at_most(row, s, a) for a in allowances)) for s in signs))
        if guard is None:
            return kept
        return any_of(*(self._above(guard, s, is_tolerant=True) for s in _signs(guard)), kept)

    def _leaf(self, leaf: Accepts | FeatureComparison, negated: bool) -> Formula:
        if isinstance(leaf, Accepts) or not reads_old(leaf):
            return leaf_formula(self.compiled, self.auxiliary, leaf, negated)
        gaps = [i for i in positions(self.space.schema, leaf) if self.box[i].has_missing]
        if gaps and (negated or any(i in self.space.derived for i in gaps)):
            return constant(True)
        if leaf.sense == "in":
            parts = (self._leaf(leaf.left == value, negated) for value in leaf.right)
            return all_of(*parts) if negated else any_of(*parts)
        is_equality = leaf.sense in ("==", "!=")
        twin = FeatureComparison(leaf.left, "==" if is_equality else "<=", leaf.right)
        row, sign = linear_row(self.space.schema, twin), 1.0 if ">" in leaf.sense else -1.0
        is_strict = (leaf.sense in ("<", ">", "!=")) != negated
        if not is_written_whole(leaf):  # rounding may break a tie, so it gets a tolerance
            row = replace(row, terms=tuple(replace(t, scale=t.scale or 1.0) for t in row.terms))
        if is_equality and is_strict:
            return any_of(*(self._above(row, each) for each in _signs(row)))
        if is_equality:
            return all_of(*(self._at_most(row, each) for each in _signs(row)))
        sign = -sign if negated else sign
        return self._above(row, sign) if is_strict else self._at_most(row, -sign)

    def _action_box(self, i: int) -> tuple[float, float]:
        return self.space.domains[i].action_low, self.space.domains[i].action_high

    def _own_action(self, follower: int, low: float, high: float) -> Formula:
        links = self.space.links
        pushes = [(i, -rate, term) for i, rate, term in links.into(follower) if self.box[i].free]
        return self._changes(
            [(follower, 1.0, links.follower_tables.get(follower)), *pushes], low, high
        )

    def _changes(
        self, parts: list[tuple[int, float, Floats | None]], low: float, high: float
    ) -> Formula:
        """A sum of changes, each of a feature times a factor or of a term, lies in an interval."""
        if self._may_be_stuck(i for i, _, _ in parts):
            return constant(True)
        features = self.space.schema.features
        scales = {
            i: features[i].scale if features[i].kind is Kind.REAL else None for i, _, _ in parts
        }
        terms = tuple(RowTerm(i, "delta", rate, term, scales[i]) for i, rate, term in parts)
        ends = [(sign, end) for sign, end in ((1.0, high), (-1.0, low)) if np.isfinite(end)]
        return all_of(
            constant(True), *(self._at_most(LinearRow(terms, -e, False), s) for s, e in ends)
        )

    def _stays(self, i: int) -> Formula:
        return at_least(0, _outside(i, self.box[i])) if self.space.movable[i] else constant(True)

    def _together(self, bundle: Combined) -> Formula:
        if len(bundle.combinations) > _MOST_COMBINATIONS:
            return constant(True)
        applicants = [(i, self.box[i].feature) for i in bundle.features]
        ways = (
            at_least(
                0,
                *(_outside(i, Values.of(f, v)) for (i, f), v in zip(applicants, each, strict=True)),
            )
            for each in bundle.combinations
        )
        return any_of(all_of(*map(self._stays, bundle.features)), *ways)

    def _limit(self, limit: Limit) -> Formula:
        """A feature that leaves the box has acted, unless links may have moved it."""
        counted, terms, flagged = (
            set(np.flatnonzero(limit.among & self.space.movable).tolist()),
            [],
            [],
        )
        groups = [[i for i in bundle if i in counted] for bundle in limit.bundles]
        idle = [all_of(*map(self._stays, group)) for group in groups if group]
        idle += [self._own_action(i, 0, 0) for i in self.space.links.sources if i in counted]
        counted -= {*self.space.links.sources, *(i for group in groups for i in group)}
        for each in idle:
            flag = self.auxiliary.add_variable(plain_domain(Kind.INTEGER, 0, 1))
            flagged.append(any_of(each, at_least(1, Moved(flag, 1.0))))
            terms.append(Moved(flag, -1.0))
        leaving = (_outside(i, self.box[i]) for i in sorted(counted))
        return all_of(*flagged, at_least(-limit.most, *terms, *leaving))


def _signs(row: LinearRow) -> tuple[float, ...]:
    return (1.0, -1.0) if row.is_equality else (1.0,)


def _outside(i: int, values: Values) -> UnivariateTerm:
    """-1 wherever a feature is not among `values`."""
    starts = np.unique(np.concatenate([[-np.inf], values.lows, above(values.highs)]))
    cells = Cells(starts, np.append(starts, np.nan), np.zeros(len(starts) + 1, dtype=bool))
    return Steps(i, cells, np.append(np.isin(starts, values.lows), values.has_missing) - 1.0)
