"""The branch and bound over boxes of applicants."""

import time
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from recopt.backends.options import Options
from recopt.backends.search.backend import region_obstacle
from recopt.backends.search.oracle import ProofContext, row_oracle
from recopt.numerics import Floats, cost_cutoff_for, differs
from recopt.problem.confirming import unread_steps
from recopt.problem.query import read_query
from recopt.regions.box_map import FeatureMap
from recopt.regions.cover import cover, origin_of
from recopt.regions.guesses import (
    acceptance_score,
    most_to_blame,
    split_between,
    split_blamed,
    worst_corner,
)
from recopt.regions.plans import planned, read_as_changes
from recopt.regions.refute import refute
from recopt.regions.region import Region, Undecided, combinations, has_few_cases
from recopt.results.answers import Status
from recopt.solving.solve import solve_query
from recopt.space.values import Box, Values
from recopt.space.widening import by_failures

FEW = 8  # a box with no more applicants is solved row by row at once
SOME = 64  # and one with no more than this, when a proof has failed
SAMPLED = 12  # how many applicants are solved in search of a first example
_PLANS_A_BOX = 2


@dataclass(frozen=True)
class _Hint:
    """An applicant who is hard to help, and, if known, the point that their action leads to."""

    applicant: Floats
    point: Floats | None = None


@dataclass(frozen=True)
class _OpenBox:
    box: Box
    hint: _Hint | None = None


class Proof:
    """Looks for an applicant with recourse and one without, or proves that one kind is absent.

    While only one kind has been found, each box is shown to hold only that kind, or is split.

    Attributes
    ----------
    examples
        An applicant with recourse under True, and one without under False, as `solve` found them.
    undecided
        The reason, if `solve` left some applicant open.
    boxes
        How many boxes have been examined.
    """

    def __init__(self, context: ProofContext, region: Region) -> None:
        self.context = context
        self.region = region
        compiled = context.compiled
        self.is_searchable = region_obstacle(compiled) is None and not unread_steps(compiled)
        self.examples: dict[bool, Floats] = {}
        self.undecided: str | None = None
        self.boxes = 0
        self._open: deque[_OpenBox] = deque()
        if region.whole is not None:
            self._open.append(_OpenBox(region.whole))
        self._has_solved = False

    @property
    def is_complete(self) -> bool:
        return not self._open and self.undecided is None

    @property
    def has_both_examples(self) -> bool:
        return len(self.examples) == 2

    def run(self) -> None:
        while self._open and not self.has_both_examples and self.context.seconds_left > 0:
            node = self._open.popleft()  # breadth first, which meets exceptions soonest
            self.boxes += 1
            self._open += self._examine(node)

    def sample(self) -> None:
        """Only look for an example of each kind, and leave the region open."""
        for node in self._open:
            self._solve(self.region.sample(node.box, SOME))

    def _examine(self, node: _OpenBox) -> list[_OpenBox]:
        """Settle a box by a proof or row by row, or split it. Returns the parts that are open."""
        box = node.box
        count = self.region.count(box)
        if count > FEW:
            if not self.examples:
                self._solve(self.region.sample(box, SAMPLED))
            try:
                return self._prove(node, count)
            except Undecided as undecided:
                hints = []
                if undecided.suspect is not None:
                    suspect = self.region.nearest(box, undecided.suspect)
                    hints.append(_Hint(suspect))
                    if False in self.examples:  # the suspect may be the one who has recourse
                        self._solve(suspect[None])
                if count > SOME:
                    feature, parts = split_blamed(self.region, box, undecided.features)
                    return self._children(box, feature, parts, hints)
        if not self.has_both_examples:
            self._solve(self.region.applicants(box), is_final=True)
        return []

    def _prove(self, node: _OpenBox, count: float) -> list[_OpenBox]:
        """Show that everyone in the box is like the one example. Returns the parts still open."""
        if self.has_both_examples:
            return []
        if not self.is_searchable or not self.examples:
            raise Undecided(self.region.schema.derived)
        context = self._context_for(node.box)
        if context is None:
            return []
        if False in self.examples:
            refute(context, self.region, node.box)
            return []
        return self._cover(context, node, count)

    def _cover(self, context: ProofContext, node: _OpenBox, count: float) -> list[_OpenBox]:
        """Plan for one applicant, and then for the one whom that plan fails most.

        If no plan serves everyone, the box is split between the last two applicants.
        """
        region, box, compiled = self.region, node.box, context.compiled
        hint = node.hint
        if hint is None:
            example = region.nearest(box, self.examples[True])
            hint = _Hint(worst_corner(compiled, region, box, example))
        tried: list[_Hint] = []  # the latest first
        for attempt in range(_PLANS_A_BOX):
            served, point = hint.applicant, hint.point
            if point is None:
                point = self._action_with_slack(context, served)
            if self.has_both_examples:
                return []
            tried.insert(0, _Hint(served, point))
            try:
                plan, outcome = self._try_plans(context, box, served, point)
            except Undecided as undecided:
                if undecided.suspect is None or attempt == _PLANS_A_BOX - 1:
                    raise
                hint = _Hint(region.nearest(box, undecided.suspect))
                continue
            if outcome is None:
                return []
            refused = outcome
            hint = _Hint(origin_of(region, box, plan, refused))

        assert point is not None
        failed = hint.applicant
        differing = [i for i in region.underived if differs(served[i], failed[i])]
        if not differing or count <= SOME:
            raise Undecided(np.flatnonzero(differs(point, refused)).tolist(), failed)
        i = most_to_blame(compiled, point, refused, differing)
        parts = split_between(compiled, i, box[i], served[i], failed[i])
        return self._children(box, i, parts, [hint, *tried])

    def _try_plans(
        self, context: ProofContext, box: Box, applicant: Floats, point: Floats
    ) -> tuple[list[FeatureMap], Floats | None]:
        """A plan made from one action, and a refused point that it leads to, if there is one."""
        space = context.compiled.space

        def try_plan(sliding: Collection[int]) -> tuple[list[FeatureMap], Floats | None]:
            if differs(applicant, point).any():
                plan = planned(space, box, applicant, point, context.budget, sliding)
            else:
                plan = [FeatureMap.at_rest(values) for values in box]
            return plan, cover(context, self.region, box, applicant, plan)

        # Where rules speak of changes, one change may suit everyone though no one new value does.
        sliding = read_as_changes(space, applicant, point)
        if sliding:
            with suppress(Undecided):
                plan, refused = try_plan(sliding)
                if refused is None:
                    return plan, None
        return try_plan(sliding=())

    def _action_with_slack(self, context: ProofContext, applicant: Floats) -> Floats:
        """The point of an action that passes with slack, and so may suit others too.

        An applicant who is accepted, or has no action, stays.
        """
        compiled = context.compiled
        if acceptance_score(compiled, applicant[None])[0] < 0:
            oracle = row_oracle(context, applicant, cost_cutoff_for(context.budget))
            point = oracle.max_slack_point()
            if point is not None and compiled.space.allows(applicant, point[None])[0]:
                return point
        return self._solve(applicant[None])[0]

    def _solve(self, rows: Floats, is_final: bool = False) -> Floats:
        """Solve those of `rows` that are in the region, and keep the first example of each kind.

        Returns the point that each row's action leads to. With `is_final`, the box will not be
        looked at again, so a row that stays open leaves the proof undecided.
        """
        context = self.context
        started = time.perf_counter()
        points = rows.copy()
        positions = np.flatnonzero(self.region.are_applicants(rows))
        if len(positions) == 0:
            return points
        frame = self.region.schema.decode(rows[positions])
        query = read_query(context.compiled, frame, "the region", strict=False)
        seconds = max(context.seconds_left, 1e-9) / max(int(query.refused.sum()), 1)
        options = Options(context.budget, time_limit=seconds, progress=False, first_witness=True)
        answers = solve_query(context.problem, query, "exact", options).answers
        points[positions] = answers.new

        has_recourse = np.isfinite(answers.cost)
        has_none = answers.status == Status.INFEASIBLE
        if has_recourse.any():
            self.examples.setdefault(True, rows[positions[np.argmax(has_recourse)]])
        if has_none.any():
            self.examples.setdefault(False, rows[positions[np.argmax(has_none)]])
        is_open = ~has_recourse & ~has_none & ~query.faults.mask
        if is_final and is_open.any():
            self.undecided = answers.reason[np.argmax(is_open)]

        if not self._has_solved:  # the first call may have compiled the search
            context.pool.compiling += max(time.perf_counter() - started - answers.seconds.sum(), 0)
            self._has_solved = True
        return points

    def _context_for(self, box: Box) -> ProofContext | None:
        """The context with the reading that holds in the box; None if nobody there can be scored.

        A Pipeline that computes a feature has a reading for each way in which the formula fails.
        """
        region, compiled = self.region, self.context.compiled
        failing = [i for i in region.computed if box[i].has_missing]
        if not failing:
            return self.context
        for i in failing:
            if not _fails_in_one_way(region, box, i):
                raise Undecided([i])
        rows = region.sample(box, 1)
        if len(rows) == 0:
            raise Undecided(region.schema.derived)
        frame = region.schema.decode(rows)
        query = read_query(compiled, frame, "the region", strict=False, for_actions=False)
        if query.faults.reasons:
            return None
        schema, _ = next(by_failures(region.schema, failing, rows, np.ones(1, dtype=bool)))
        variant = compiled.variant(schema, compiled.settings)
        variant.check_on(rows)
        if region_obstacle(variant) is not None:
            raise Undecided()
        return replace(self.context, compiled=variant)

    def _children(
        self, box: Box, i: int, parts: Iterable[Values], hints: list[_Hint]
    ) -> list[_OpenBox]:
        """A box for each part of feature i, with the first of the `hints` that lies in it."""
        children = []
        for part in parts:
            child = self.region.narrowed([*box[:i], part, *box[i + 1 :]])
            if child is not None:
                inside = (hint for hint in hints if part.has(hint.applicant[i]))
                children.append(_OpenBox(child, next(inside, None)))
        return children


def _fails_in_one_way(region: Region, box: Box, i: int) -> bool:
    """Whether the formula of feature i fails for everyone in the box, and for the same cause."""
    derivation = region.schema.derived[i]
    if len(box[i].lows):  # someone has a number
        return False
    if derivation.parents:  # a formula of formulas is judged only for single values
        return all(box[j].count == 1 for j in region.sources([i]))
    if any(len(box[j].lows) == 0 for j in derivation.operands):  # an operand is always missing
        return True
    is_listed = has_few_cases(derivation, box)
    if not is_listed and any(box[j].has_missing for j in derivation.operands):
        return False
    rows = combinations(box, derivation.operands, of_ends=not is_listed)
    causes = set(derivation.failure_causes(rows))  # "" where the formula does not fail
    # The ends speak for the values between them only if the formula is a single operation.
    return len(causes) == 1 and "" not in causes and (is_listed or derivation.is_one_operation)
