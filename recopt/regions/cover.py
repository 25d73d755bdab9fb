"""Prove that everyone in a box is accepted, or has recourse by one plan."""

from collections.abc import Sequence

import numpy as np

from recopt.backends.search.oracle import BoxOracle, ProofContext, free_space
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.data.features import Feature
from recopt.data.schema import Schema
from recopt.ir.auxiliary import AuxiliaryVariables
from recopt.ir.constraints import Formula, any_of, constant
from recopt.ir.decision import assembled, formula_of, leaf_formula
from recopt.ir.from_rules.arithmetic import add_arithmetic
from recopt.numerics import LARGEST_INTEGER, Floats
from recopt.problem.compiled import Compiled
from recopt.regions.box_map import BoxMap, FeatureMap, positions, read_by, reads_old
from recopt.regions.region import Region, Undecided, completed, unscorable
from recopt.space.conditions import Requirement, comparisons
from recopt.space.joint import GuardedRow
from recopt.space.values import Box
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


def cover(
    shared: ProofContext, region: Region, box: Box, applicant: Floats, courses: Sequence[FeatureMap]
) -> Floats | None:
    """None if the plan serves everyone; else a point that it may lead to, and that is refused.

    Raises a `Undecided` if it may break a rule, or if time runs out.
    """
    compiled, space = shared.compiled, shared.compiled.space
    pairs = BoxMap(space.schema, courses)
    acts = pairs.any_moves(region.own)
    for guarded in space.guarded_rows if acts else ():
        _require_row(pairs, guarded, applicant)
    for required in (each for each in space.requirements if acts and each.is_waivable):
        _require_unless_waived(pairs, required, applicant)
    image = [each.image if each.moves else own for each, own in zip(courses, box, strict=True)]
    for i in (i for i, each in enumerate(courses) if each.moves):
        if image[i] & unscorable(compiled, i):
            raise Undecided([i])
    demands = [compiled.policy, *(each.condition for each in space.ensured if acts)]
    # The search knows nothing of where members start, so intervals settle what reads that.
    facts = {c: frozenset(pairs.truths(c)) for d in demands for c in comparisons(d) if reads_old(c)}
    untied = untied_formulas(space.schema, image)
    arrays = compiled.cached(
        ("refusal", acts, untied, *facts.values()),
        lambda: _refusal(compiled, demands, facts, untied),
    )
    anchor = anchor_of(compiled, image, untied)
    oracle = BoxOracle(shared, arrays, image, anchor, wants_refusal=True)
    point = oracle.attempt()
    if oracle.is_impossible:
        return None
    if oracle.last_tried is None:
        raise Undecided()
    if point is None:
        unsure = (c for c, truths in facts.items() if len(truths) > 1)
        if read := [i for c in unsure for i in positions(space.schema, c)]:
            raise Undecided(read)
        return oracle.last_tried
    worst = oracle.max_slack_point()
    return point if worst is None else worst


def untied_formulas(schema: Schema, box: Box) -> frozenset[int]:
    """The derived features that may be missing or special, and so need not equal their formula;
    and those too large to compute with. The search lets them take any of their values."""
    sizes = {i: np.abs([box[i].lows, box[i].highs]).max(initial=0) for i in schema.derived}
    return frozenset(i for i, size in sizes.items() if box[i].stuck or size > LARGEST_INTEGER)


def anchor_of(compiled: Compiled, box: Box, untied: frozenset[int]) -> Floats:
    """A point near the data, which is missing or special only where it must be."""
    space, anchor = compiled.space, np.zeros(len(box))
    for i, (values, seen) in enumerate(zip(box, space.seen, strict=True)):
        usual = seen.values[len(seen.values) // 2] if seen.size else 0.0
        anchor[i] = (values.free or values).nearest(usual)
    for i in (i for i in space.derived if i not in untied):
        anchor[i] = space.derived[i].computed(anchor)
    return anchor


def starts_of(region: Region, box: Box, courses: Sequence[FeatureMap], point: Floats) -> Floats:
    """A member whom the plan takes to `point`."""
    starts = np.array([each.origin_of(value) for each, value in zip(courses, point, strict=True)])
    return region.nearest(box, starts)


def _refusal(
    compiled: Compiled,
    demands: Sequence[Condition],
    facts: dict[FeatureComparison, frozenset[bool]],
    untied: frozenset[int],
) -> DecisionArrays:
    auxiliary = AuxiliaryVariables(free_space(compiled))
    add_arithmetic(auxiliary, untied)

    def leaf(each: Accepts | FeatureComparison, negated: bool) -> Formula:
        if isinstance(each, FeatureComparison) and each in facts:
            return constant((not negated) in facts[each])
        return leaf_formula(compiled, auxiliary, each, negated)

    refused = any_of(*(formula_of(each, leaf, negated=True) for each in demands))
    return DecisionArrays(assembled(compiled, auxiliary, [refused]))


def _require_row(pairs: BoxMap, guarded: GuardedRow, applicant: Floats) -> None:
    """A member may not break it, or break it by more than before."""
    row, guard, read = guarded.row, guarded.guard, read_by(guarded.row, guarded.guard)
    bound = pairs.without(read, Feature.is_stuck)
    if bound is None or not bound.any_moves(guarded.moving):
        return
    before = bound.before()
    was_guarded = guard is None or before.row_truths(guard) == {True}
    if guard is not None and True not in bound.row_truths(guard):
        return
    if (guard or row.is_categorical) and was_guarded and True not in before.row_truths(row):
        return
    if was_guarded or not bound.any_moves(guard.moving):  # type: ignore[union-attr]
        low, high = bound.span(lambda o, n: row.value(o, n)[0] - row.value(o, o)[0], read_by(row))
        if high <= 0 and (low >= 0 or not row.is_equality):
            return
    if False in bound.row_truths(row):
        raise _doubt(bound, read, applicant)


def _require_unless_waived(pairs: BoxMap, required: Requirement, applicant: Floats) -> None:
    condition, read = required.condition, positions(pairs.schema, required.condition)
    bound = pairs.without(read, Feature.is_stuck)
    if bound is None or not bound.any_moves(read) or True not in bound.before().truths(condition):
        return
    if isinstance(condition, FeatureComparison) and bound.is_no_worse(condition):
        return
    if False in bound.truths(condition):
        raise _doubt(bound, read, applicant)


def _doubt(pairs: BoxMap, read: list[int], applicant: Floats) -> Undecided:
    suspect = applicant.copy()
    suspect[list(pairs.extreme)] = list(pairs.extreme.values())
    return Undecided(read, completed(pairs.schema, suspect))
