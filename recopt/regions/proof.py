"""The branch and bound over boxes."""

import time
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recopt.backends.search.backend import region_obstacle
from recopt.backends.search.loop import arrays_of
from recopt.backends.search.oracle import FeasibilityOracle, ProofContext
from recopt.numerics import Floats, cost_cutoff_for, differs
from recopt.problem.confirming import unread_steps
from recopt.problem.query import read_query
from recopt.regions.box_map import FeatureMap
from recopt.regions.cover import cover, starts_of
from recopt.regions.margins import halved, most_to_blame, parted, standing, worst_corner
from recopt.regions.plans import planned, read_as_changes
from recopt.regions.refute import refute
from recopt.regions.region import Region, Undecided, combinations, has_few_cases
from recopt.results.answers import Status
from recopt.solving.options import Options
from recopt.solving.solve import solve_query
from recopt.space.values import Box, Values
from recopt.space.widening import by_failures

# A box of so few members is solved row by row: at once, or when a proof has failed.
FEW, SOME = 8, 64
SAMPLED, _PLANS_A_BOX = 12, 2


@dataclass(frozen=True)
class _Node:
    """`applicant` is the hardest one known, and `point` an action of a member that may suit all."""

    box: Box
    applicant: Floats | None = None
    point: Floats | None = None


class Proof:
    """`examples` has a member with recourse under True, and one without under False.

    Each example is an answer of `solve`. While there is just one, the boxes are shown to be like
    it. `undecided` has the reason if `solve` left some member open.
    """

    def __init__(self, shared: ProofContext, region: Region) -> None:
        self.shared, self.region = shared, region
        self.is_searchable = region_obstacle(shared.compiled) is None
        self.is_searchable &= not unread_steps(shared.compiled)
        self.examples: dict[bool, Floats] = {}
        self.undecided: str | None = None
        self.boxes = 0
        self._open = deque([] if region.whole is None else [_Node(region.whole)])
        self._is_warm = False

    @property
    def is_complete(self) -> bool:
        return not self._open and self.undecided is None

    def run(self) -> None:
        while self._open and len(self.examples) < 2 and self.shared.seconds_left > 0:
            node = self._open.popleft()  # breadth first, which meets exceptions soonest
            self.boxes += 1
            self._open += self._examine(node)

    def sample(self) -> None:
        """Only look for an example of each kind, and leave the region open."""
        for node in self._open:
            self._ask(self.region.sample(node.box, SOME))

    def _examine(self, node: _Node) -> list[_Node]:
        """The parts of the box that are still open."""
        box, count = node.box, self.region.count(node.box)
        if count > FEW:
            if not self.examples:
                self._ask(self.region.sample(box, SAMPLED))
            try:
                return self._prove(node, count)
            except Undecided as doubt:
                suspect = None if doubt.suspect is None else self.region.nearest(box, doubt.suspect)
                if suspect is not None and False in self.examples:
                    self._ask(suspect[None])
                if count > SOME:
                    i, parts = halved(self.region, box, doubt.features)
                    return self._nodes(box, i, parts, [(suspect, None)])
        if len(self.examples) < 2:
            self._ask(self.region.applicants(box), is_final=True)
        return []

    def _prove(self, node: _Node, count: float) -> list[_Node]:
        if len(self.examples) == 2:
            return []
        if not self.is_searchable or not self.examples:
            raise Undecided(self.region.schema.derived)
        if (shared := self._terms_for(node.box)) is None:
            return []
        if False in self.examples:
            refute(shared, self.region, node.box)
            return []
        return self._cover(shared, node, count)

    def _cover(self, shared: ProofContext, node: _Node, count: float) -> list[_Node]:
        """Plan for one member, and then for the one whom that plan fails most."""
        region, box, compiled = self.region, node.box, shared.compiled
        applicant, known = node.applicant, []
        if applicant is None:
            applicant = worst_corner(
                compiled, region, box, region.nearest(box, self.examples[True])
            )
        for attempt in range(_PLANS_A_BOX):
            point = self._action(shared, applicant) if attempt or node.point is None else node.point
            if len(self.examples) == 2:
                return []
            known.append((applicant, point))
            try:
                courses, refused = self._try_plans(shared, box, applicant, point)
            except Undecided as doubt:
                if doubt.suspect is None or attempt == _PLANS_A_BOX - 1:
                    raise
                applicant = region.nearest(box, doubt.suspect)
                continue
            if refused is None:
                return []
            applicant = starts_of(region, box, courses, refused)
        served, point = known[-1]
        apart = [i for i in region.own if differs(served[i], applicant[i])]
        if not apart or count <= SOME:
            raise Undecided(np.flatnonzero(differs(point, refused)).tolist(), applicant)
        i = most_to_blame(compiled, point, cast(Floats, refused), apart)
        parts = parted(compiled, i, box[i], served[i], applicant[i])
        return self._nodes(box, i, parts, [(applicant, None), *reversed(known)])

    def _try_plans(
        self, shared: ProofContext, box: Box, applicant: Floats, point: Floats
    ) -> tuple[list[FeatureMap], Floats | None]:
        """Where rules speak of changes, the same change may suit all though no one value does."""
        space = shared.compiled.space

        def tried(sliding: Collection[int]) -> tuple[list[FeatureMap], Floats | None]:
            courses = list(map(FeatureMap.at_rest, box))
            if differs(applicant, point).any():
                courses = planned(space, box, applicant, point, shared.budget, sliding)
            return courses, cover(shared, self.region, box, applicant, courses)

        if sliding := read_as_changes(space, applicant, point):
            with suppress(Undecided):
                if (found := tried(sliding))[1] is None:
                    return found
        return tried(())

    def _action(self, shared: ProofContext, applicant: Floats) -> Floats:
        """One with room to spare. A member who is accepted, or has none, stays."""
        compiled = shared.compiled
        if standing(compiled, applicant[None])[0] < 0:
            oracle = FeasibilityOracle(
                shared, arrays_of(compiled), applicant, cost_cutoff_for(shared.budget)
            )
            point = oracle.max_slack_point()
            if point is not None and compiled.space.allows(applicant, point[None])[0]:
                return point
        return self._ask(applicant[None])[0]

    def _ask(self, rows: Floats, is_final: bool = False) -> Floats:
        """Solve for those of the rows that are members. Returns where each row's action ends."""
        shared, points, started = self.shared, rows.copy(), time.perf_counter()
        if len(at := np.flatnonzero(self.region.are_applicants(rows))) == 0:
            return points
        frame = self.region.schema.decode(rows[at])
        query = read_query(shared.compiled, frame, "the region", strict=False)
        seconds = max(shared.seconds_left, 1e-9) / max(int(query.refused.sum()), 1)
        options = Options(shared.budget, time_limit=seconds, progress=False, first_witness=True)
        answers = solve_query(shared.problem, query, "exact", options).answers
        points[at], is_without = answers.new, answers.status == Status.INFEASIBLE
        is_with = np.isfinite(answers.cost)
        for has_recourse, among in ((True, is_with), (False, is_without)):
            if among.any():
                self.examples.setdefault(has_recourse, rows[at[np.argmax(among)]])
        is_open = ~is_with & ~is_without & ~query.faults.mask
        if is_final and is_open.any():
            self.undecided = answers.reason[np.argmax(is_open)]
        if not self._is_warm:  # the first call may have compiled the search
            shared.pool.compiling += max(time.perf_counter() - started - answers.seconds.sum(), 0)
            self._is_warm = True
        return points

    def _terms_for(self, box: Box) -> ProofContext | None:
        """With the reading that holds in the box; None if the model can score nobody there.

        A Pipeline that computes a feature is read apart for each way in which the formula fails.
        """
        region, compiled = self.region, self.shared.compiled
        failing = [i for i in region.computed if box[i].has_missing]
        if not failing:
            return self.shared
        for i in (i for i in failing if not _fails_in_one_way(region, box, i)):
            raise Undecided([i])
        rows = region.sample(box, 1)
        if len(rows) == 0:
            raise Undecided(region.schema.derived)
        frame = region.schema.decode(rows)
        if read_query(
            compiled, frame, "the region", strict=False, for_actions=False
        ).faults.reasons:
            return None
        schema, _ = next(by_failures(region.schema, failing, rows, np.ones(1, dtype=bool)))
        variant = compiled.variant(schema, compiled.settings)
        variant.check_on(rows)
        if region_obstacle(variant) is not None:
            raise Undecided()
        return replace(self.shared, compiled=variant)

    def _nodes(
        self,
        box: Box,
        i: int,
        parts: Iterable[Values],
        known: list[tuple[Floats | None, Floats | None]],
    ) -> list[_Node]:
        """Each part takes the first of the `known` members that lies in it."""
        nodes = []
        for part in parts:
            if (own := self.region.narrowed([*box[:i], part, *box[i + 1 :]])) is not None:
                inside = (pair for pair in known if pair[0] is not None and part.has(pair[0][i]))
                nodes.append(_Node(own, *next(inside, ())))
        return nodes


def _fails_in_one_way(region: Region, box: Box, i: int) -> bool:
    derivation = region.schema.derived[i]
    if len(box[i].lows) or derivation.parents:
        return not len(box[i].lows) and all(box[j].count == 1 for j in region.sources([i]))
    if any(not len(box[j].lows) for j in derivation.operands):
        return True
    is_listed = has_few_cases(derivation, box)
    if not is_listed and any(box[j].has_missing for j in derivation.operands):
        return False
    rows = combinations(box, derivation.operands, of_ends=not is_listed)
    ways = set(derivation.gaps(rows))
    return len(ways) == 1 and "" not in ways and (is_listed or derivation.is_one_operation)
