"""Find each row's cheapest direct action, over all direct sets."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from recopt.backends.dear.gradient import SmoothMechanism, algorithm_1
from recopt.backends.dear.mechanism import Mechanism
from recopt.backends.heuristics.autograd.searches import descend_on_inputs
from recopt.backends.heuristics.needs import has_gradient
from recopt.backends.heuristics.repair import partway
from recopt.backends.heuristics.spheres import grow
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.tighten import bisect, tighten
from recopt.numerics import Floats, Ints, differs
from recopt.space.reach import reachable_levels

# 50 points on either side of the row, closer together near it.
_SHARES = np.linspace(0.0, 1.0, 51) ** 1.5
_SAMPLES = 200


class _VerdictChanges(NamedTuple):
    """For row `rows[k]` acting on the set `which[k]`: a refused proposal and an accepted one."""

    rows: Ints
    which: Ints
    refused: Floats
    accepted: Floats


@dataclass(frozen=True)
class DirectSearch:
    """Call it with a state to search that state's rows.

    `sets` are the mechanism's direct sets to try, by number. With `may_widen`, a row for which no
    single feature is enough may act on all of them. Below, `which` has a set for each of `rows`.
    """

    mechanism: Mechanism
    sets: list[int]
    may_widen: bool
    distance_weight: float
    max_steps: int

    def __call__(self, state: HeuristicState) -> None:
        is_smooth = has_gradient(state.compiled)
        singles = [k for k in self.sets if len(self.mechanism.sets[k]) == 1]
        if singles:
            self._act_on_one(state, singles, is_smooth)
        for k in self.sets:
            if k not in singles:
                self._act_on_set(state, k, is_smooth)
        if self.may_widen and len(singles) > 1:
            self._act_on_all(state, is_smooth)

    def _act_on_one(self, state: HeuristicState, singles: list[int], is_smooth: bool) -> None:
        """Scan each of the one-feature sets, and then bisect wherever the verdict changed."""
        changes = []
        if is_smooth:
            # Descent on the most promising feature gives a cost that cuts the scans short.
            rows = np.arange(len(state.old))
            which = self._most_promising(state, singles)
            branch = self._descended(state, rows, which)
            self._adopt(state, rows, branch, which)
            at = np.flatnonzero(np.isfinite(branch.cost))
            changes.append(_VerdictChanges(at, which[at], branch.old[at], branch.proposals[at]))
        for k in singles:
            if state.has_time_for(state.improvable):
                changes.append(self._scan(state, k))
        if changes:
            self._bisect(
                state, _VerdictChanges._make(map(np.concatenate, zip(*changes, strict=True)))
            )

    def _act_on_set(self, state: HeuristicState, k: int, is_smooth: bool) -> None:
        """Search a set of several features: by descent if possible, and by sampling if not."""
        rows = state.improvable
        if is_smooth:
            if state.has_time_for(rows):
                which = np.full(len(rows), k)
                branch = self._descended(state, rows, which)
                tighten(branch)
                self._adopt(state, rows, branch, which)
            rows = state.unsolved
        if state.has_time_for(rows):
            which = np.full(len(rows), k)
            branch = self._branch(state, rows, which)
            grow(branch, self.mechanism.is_direct[k], _SAMPLES)
            self._adopt(state, rows, branch, which)

    def _act_on_all(self, state: HeuristicState, is_smooth: bool) -> None:
        """Search the unsolved rows with every feature direct, so that none is left to follow."""
        rows = state.unsolved
        if is_smooth and state.has_time_for(rows):
            branch = state.branch(rows)
            descend_on_inputs(branch, [self.distance_weight], self.max_steps, self.mechanism.device)
            state.adopt(rows, branch)
        rows = state.unsolved
        if state.has_time_for(rows):
            branch = state.branch(rows)
            grow(branch, self.mechanism.is_direct[self.sets].sum(axis=0) > 0, _SAMPLES)
            state.adopt(rows, branch)

    def _branch(self, state: HeuristicState, rows: Ints, which: Ints) -> HeuristicState:
        """A branch whose proposals are direct actions, which the other features follow."""
        branch = state.branch(rows)
        old = branch.old

        def project(owner: Ints, proposals: Floats) -> Floats:
            return self.mechanism.points(state.space, old[owner], proposals, which[owner])

        branch.project = project
        return branch

    def _adopt(
        self, state: HeuristicState, rows: Ints, branch: HeuristicState, which: Ints
    ) -> None:
        """Take over what a branch found, and mark which features only followed."""
        branch.followed[:] = differs(branch.old, branch.points) & ~self.mechanism.is_direct[which]
        state.adopt(rows, branch)

    def _most_promising(self, state: HeuristicState, singles: list[int]) -> Ints:
        """Each row's best one-feature set, by Proposition 2."""
        count = len(state.old)
        if len(singles) == 1:
            return np.full(count, singles[0])
        guesses = []
        for k in singles:
            smooth = SmoothMechanism(state, self.mechanism, np.full(count, k))
            guesses.append(smooth.closed_form(self.distance_weight)[1])
        return np.array(singles)[np.argmin(np.nan_to_num(guesses, nan=np.inf), axis=0)]

    def _descended(self, state: HeuristicState, rows: Ints, which: Ints) -> HeuristicState:
        """A branch on which Algorithm 1 has run. Its proposals have only the direct actions."""
        branch = self._branch(state, rows, which)
        algorithm_1(branch, self.mechanism, which, self.distance_weight, self.max_steps)
        is_direct = self.mechanism.is_direct[which]
        branch.proposals[:] = np.where(is_direct, branch.proposals, branch.old)
        return branch

    def _scan(self, state: HeuristicState, k: int) -> _VerdictChanges:
        """Try values of the one feature of set k, up to the best cost so far.

        Returns where the verdict first changes on each side of each row. A category has nothing
        between its levels, so nothing is returned for it.
        """
        (i,) = self.mechanism.sets[k]
        rows = state.improvable
        which = np.full(len(rows), k)
        branch = self._branch(state, rows, which)
        values = _scan_values(state, rows, branch, i)
        place, line, step = np.nonzero(differs(values[..., :-1], values[..., 1:]))
        before = branch.old[place]
        before[:, i] = values[place, line, step]
        after = branch.old[place]
        after[:, i] = values[place, line, step + 1]
        is_accepted = branch.attempt(place, after)
        self._adopt(state, rows, branch, which)
        hits = np.flatnonzero(is_accepted & state.space.schema.features[i].is_ordered)
        first = hits[np.unique(2 * place[hits] + line[hits], return_index=True)[1]]
        return _VerdictChanges(rows[place[first]], which[place[first]], before[first], after[first])

    def _bisect(self, state: HeuristicState, changes: _VerdictChanges) -> None:
        wanted = np.isin(changes.rows, state.improvable)
        rows = changes.rows[wanted]
        which = changes.which[wanted]
        branch = self._branch(state, rows, which)
        between = partial(partway, state.space, changes.refused[wanted], changes.accepted[wanted])
        bisect(branch, np.arange(len(rows)), between)
        self._adopt(state, rows, branch, which)


def _scan_values(state: HeuristicState, rows: Ints, branch: HeuristicState, i: int) -> Floats:
    """The values of feature i to try, as (rows, lines, steps). Each line starts at the old value.

    An ordered feature has a line down and a line up, which end at the box of `branch`. A category
    has a line of one step to each level, which stays at the old value if that level is too dear.
    """
    old = branch.old[:, i, None, None]
    domain = state.space.domains[i]
    if domain.feature.is_ordered:
        ends = np.stack([state.low[rows, i], state.high[rows, i]], axis=1)[..., None]
        values = old + _SHARES * (ends - old)
        values = np.clip(values, branch.low[:, i, None, None], branch.high[:, i, None, None])
        return domain.project(old, values)
    cost_cutoff = np.minimum(state.cost[rows], state.task.cost_cutoff)
    is_reachable = reachable_levels(state.space, i, branch.old, cost_cutoff)[..., None]
    levels = np.arange(is_reachable.shape[1])[:, None]
    is_second_step = np.array([False, True])
    return np.where(is_reachable & is_second_step, levels, old)
