"""Prove that everyone in a box is accepted, or has recourse by one plan.

The rules are checked by bounds over the plan's segments. The search then looks for a refused point
among all that the plan may lead to, and the proof is that it finds none.
"""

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
from recopt.regions.box_map import BoxMap, FeatureMap, features_in, read_by, reads_old
from recopt.regions.region import Region, Undecided, completed, unscorable
from recopt.space.conditions import Requirement, comparisons
from recopt.space.joint import GuardedRow, LinearRow
from recopt.space.space import Space
from recopt.space.values import Box
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


def cover(
    context: ProofContext, region: Region, box: Box, applicant: Floats, plan: Sequence[FeatureMap]
) -> Floats | None:
    """Return None if the plan serves everyone; else a refused point that it may lead to.

    `applicant` is the one whose action the plan was made from. Raises `Undecided` if the plan may
    break a rule, or if time runs out.
    """
    compiled = context.compiled
    space = compiled.space
    box_map = BoxMap(space.schema, plan)
    demands = [compiled.policy]
    anyone_acts = box_map.any_moves(region.underived)
    if anyone_acts:  # doing nothing is held to no rule
        _require_rules(space, box_map, applicant)
        demands += [required.condition for required in space.ensured]
    image = _image(compiled, box, plan)

    # The search knows nothing of where applicants start, so bounds settle what reads an old value.
    settled = {
        comparison: frozenset(box_map.truths(comparison))
        for demand in demands
        for comparison in comparisons(demand)
        if reads_old(comparison)
    }
    unbound = unbound_formulas(space.schema, image)
    arrays = compiled.cached(
        ("refusal", anyone_acts, unbound, *settled.values()),
        lambda: _refusal_decision(compiled, demands, settled, unbound),
    )
    anchor = anchor_of(compiled, image, unbound)
    oracle = BoxOracle(context, arrays, image, anchor, wants_refusal=True)
    refused = oracle.attempt()
    if oracle.is_impossible:
        return None
    if oracle.last_tried is None:
        raise Undecided()
    if refused is None:
        # The search's point was accepted after all, perhaps because a bound settled too little.
        unsettled = [comparison for comparison, truths in settled.items() if len(truths) > 1]
        features = [i for comparison in unsettled for i in features_in(space.schema, comparison)]
        if features:
            raise Undecided(features)
        return oracle.last_tried
    most_refused = oracle.max_slack_point()
    return refused if most_refused is None else most_refused


def unbound_formulas(schema: Schema, box: Box) -> frozenset[int]:
    """The derived features that the search must let take any of their values in the box.

    One that may be missing or special need not equal its formula, and a very large one cannot be
    computed with.
    """
    unbound = set()
    for i in schema.derived:
        size = np.abs([box[i].lows, box[i].highs]).max(initial=0)
        if box[i].stuck or size > LARGEST_INTEGER:
            unbound.add(i)
    return frozenset(unbound)


def anchor_of(compiled: Compiled, box: Box, unbound: frozenset[int]) -> Floats:
    """A point of the box near the data, which is missing or special only where it must be.

    The search measures changes from an old row, and this point stands in for one.
    """
    space = compiled.space
    anchor = np.zeros(len(box))
    for i, (values, seen) in enumerate(zip(box, space.seen, strict=True)):
        usual = seen.values[len(seen.values) // 2] if seen.size else 0.0
        anchor[i] = (values.free or values).nearest(usual)
    for i, derivation in space.derived.items():
        if i not in unbound:
            anchor[i] = derivation.computed(anchor)
    return anchor


def origin_of(region: Region, box: Box, plan: Sequence[FeatureMap], point: Floats) -> Floats:
    """An applicant whom the plan takes to `point`, or near it."""
    starts = [feature_map.origin_of(value) for feature_map, value in zip(plan, point, strict=True)]
    return region.nearest(box, np.array(starts))


def _image(compiled: Compiled, box: Box, plan: Sequence[FeatureMap]) -> Box:
    """The box that the plan leads into. Raises `Undecided` if a model fails on a part of it."""
    image = list(box)
    for i, feature_map in enumerate(plan):
        if feature_map.moves:
            image[i] = feature_map.image
            if image[i] & unscorable(compiled, i):
                raise Undecided([i])
    return image


def _refusal_decision(
    compiled: Compiled,
    demands: Sequence[Condition],
    settled: dict[FeatureComparison, frozenset[bool]],
    unbound: frozenset[int],
) -> DecisionArrays:
    """The decision "some demand fails", under no rule and at no cost.

    `settled` has the truth values that each comparison of old values may have.
    """
    auxiliary = AuxiliaryVariables(free_space(compiled))
    add_arithmetic(auxiliary, unbound)

    def leaf(condition: Accepts | FeatureComparison, negated: bool) -> Formula:
        if isinstance(condition, FeatureComparison) and condition in settled:
            wanted_truth = not negated
            return constant(wanted_truth in settled[condition])
        return leaf_formula(compiled, auxiliary, condition, negated)

    some_fails = any_of(*(formula_of(demand, leaf, negated=True) for demand in demands))
    return DecisionArrays(assembled(compiled, auxiliary, [some_fails]))


def _require_rules(space: Space, box_map: BoxMap, applicant: Floats) -> None:
    """Raise `Undecided` unless everyone keeps the comparisons among the rules."""
    for guarded in space.guarded_rows:
        _require_row(box_map, guarded, applicant)
    for required in space.requirements:
        if required.is_waivable:
            _require_unless_waived(box_map, required, applicant)


def _require_row(box_map: BoxMap, guarded: GuardedRow, applicant: Floats) -> None:
    """Raise `Undecided` if someone may break a linear row, or break it by more than before."""
    row, guard = guarded.row, guarded.guard
    read = read_by(row, guard)
    # The rule is waived for those who have a missing or special value in it.
    after = box_map.without(read, Feature.is_stuck)
    if after is None or not after.any_moves(guarded.moving):
        return
    if guard is not None and True not in after.row_truths(guard):
        return
    before = after.before()
    applied_before = guard is None or before.row_truths(guard) == {True}
    is_waived_if_broken = guard is not None or row.is_categorical
    if is_waived_if_broken and applied_before and True not in before.row_truths(row):
        return
    may_begin_to_apply = guard is not None and not applied_before and after.any_moves(guard.moving)
    if not may_begin_to_apply and _is_no_worse(after, row):
        return
    if False in after.row_truths(row):
        raise _undecided(after, read, applicant)


def _is_no_worse(box_map: BoxMap, row: LinearRow) -> bool:
    """Whether no action raises the row's left side, nor lowers it if the row is an equality."""

    def rise(old: Floats, new: Floats) -> Floats:
        return row.value(old, new)[0] - row.value(old, old)[0]

    least, most = box_map.span(rise, read_by(row))
    return most <= 0 and (least >= 0 or not row.is_equality)


def _require_unless_waived(box_map: BoxMap, required: Requirement, applicant: Floats) -> None:
    """Raise `Undecided` if someone who keeps an exact condition now may break it."""
    condition = required.condition
    read = features_in(box_map.schema, condition)
    after = box_map.without(read, Feature.is_stuck)
    if after is None or not after.any_moves(read):
        return
    if True not in after.before().truths(condition):
        return
    if isinstance(condition, FeatureComparison) and after.is_no_worse(condition):
        return
    if False in after.truths(condition):
        raise _undecided(after, read, applicant)


def _undecided(box_map: BoxMap, read: list[int], applicant: Floats) -> Undecided:
    """Blame the features that a rule reads, and suspect the applicant at its extreme."""
    suspect = applicant.copy()
    for i, value in box_map.extreme.items():
        suspect[i] = value
    return Undecided(read, completed(box_map.schema, suspect))
