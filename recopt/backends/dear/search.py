"""Find each row's cheapest direct action, over all direct sets."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recopt.backends.dear.gradient import Relaxation, algorithm_1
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


@dataclass(frozen=True)
class Search:
    """`sets` are those of the mechanism to use. With `may_widen`, all features are a last one."""

    mechanism: Mechanism
    sets: list[int]
    may_widen: bool
    distance_weight: float
    max_steps: int

    def __call__(self, state: HeuristicState) -> None:
        compiled_models, is_smooth = self.mechanism.compiled_models, has_gradient(state.compiled)
        singles = [k for k in self.sets if compiled_models[k].sum() == 1]
        if singles:
            self._act_on_one(state, singles, is_smooth)
        for k in (k for k in self.sets if k not in singles):
            if is_smooth and len(rows := state.improvable) and not state.is_late:
                branch = self._descended(state, rows, which := np.full(len(rows), k))
                tighten(branch)
                self._adopt(state, rows, branch, which)
            if len(rows := state.unsolved if is_smooth else state.improvable) and not state.is_late:
                branch = self._branch(state, rows, which := np.full(len(rows), k))
                grow(branch, compiled_models[k], _SAMPLES)
                self._adopt(state, rows, branch, which)
        if self.may_widen and len(singles) > 1:
            self._act_on_all(state, is_smooth)

    def _act_on_one(self, state: HeuristicState, singles: list[int], is_smooth: bool) -> None:
        """Descent on the most promising feature gives a cost that cuts the scans short."""
        crossings = []
        if is_smooth:
            rows, which = np.arange(len(state.old)), self._most_promising(state, singles)
            branch = self._descended(state, rows, which)
            self._adopt(state, rows, branch, which)
            at = np.flatnonzero(np.isfinite(branch.cost))
            crossings.append((at, which[at], branch.old[at], branch.proposals[at]))
        crossings += [
            self._scan(state, k) for k in singles if len(state.improvable) and not state.is_late
        ]
        if crossings:
            self._close_in(state, *(np.concatenate(each) for each in zip(*crossings, strict=True)))

    def _branch(self, state: HeuristicState, rows: Ints, which: Ints) -> HeuristicState:
        branch = state.branch(rows)
        branch.project = partial(_realised, self.mechanism, state, branch.old, which)
        return branch

    def _adopt(
        self, state: HeuristicState, rows: Ints, branch: HeuristicState, which: Ints
    ) -> None:
        branch.followed[:] = (
            differs(branch.old, branch.points) & ~self.mechanism.compiled_models[which]
        )
        state.adopt(rows, branch)

    def _most_promising(self, state: HeuristicState, singles: list[int]) -> Ints:
        """Each row's best single feature, by Proposition 2."""
        count = len(state.old)
        if len(singles) == 1:
            return np.full(count, singles[0])
        relaxed = (Relaxation(state, self.mechanism, np.full(count, k)) for k in singles)
        guesses = [each.closed_form(self.distance_weight)[1] for each in relaxed]
        return np.array(singles)[np.argmin(np.nan_to_num(guesses, nan=np.inf), axis=0)]

    def _descended(self, state: HeuristicState, rows: Ints, which: Ints) -> HeuristicState:
        branch, compiled_models = (
            self._branch(state, rows, which),
            self.mechanism.compiled_models[which],
        )
        algorithm_1(branch, self.mechanism, which, self.distance_weight, self.max_steps)
        branch.proposals[:] = np.where(compiled_models, branch.proposals, branch.old)
        return branch

    def _scan(self, state: HeuristicState, k: int) -> tuple[Ints, Ints, Floats, Floats]:
        """Try one feature along its line, up to the best cost so far.

        Returns rows, sets, and the proposals on either side of each first crossing.
        """
        rows, (i,) = state.improvable, self.mechanism.sets[k]
        branch = self._branch(state, rows, which := np.full(len(rows), k))
        old, domain = branch.old[:, i, None, None], state.space.domains[i]
        if domain.feature.is_ordered:
            ends = np.stack([state.low[rows, i], state.high[rows, i]], axis=1)[..., None]
            values = old + _SHARES * (ends - old)
            values = np.clip(values, branch.low[:, i, None, None], branch.high[:, i, None, None])
            values = domain.project(old, values)
        else:
            cost_cutoff = np.minimum(state.cost[rows], state.task.cost_cutoff)
            reachable = reachable_levels(state.space, i, branch.old, cost_cutoff)[..., None]
            levels = np.arange(reachable.shape[1])[:, None]
            values = np.where(reachable & [False, True], levels, old)
        place, side, step = np.nonzero(differs(values[..., :-1], values[..., 1:]))
        before, after = branch.old[place], branch.old[place]
        before[:, i], after[:, i] = values[place, side, step], values[place, side, step + 1]
        hits = np.flatnonzero(branch.attempt(place, after) & domain.feature.is_ordered)
        self._adopt(state, rows, branch, which)
        first = hits[np.unique(2 * place[hits] + side[hits], return_index=True)[1]]
        return rows[place[first]], which[place[first]], before[first], after[first]

    def _close_in(
        self, state: HeuristicState, rows: Ints, which: Ints, before: Floats, after: Floats
    ) -> None:
        wanted = np.isin(rows, state.improvable)
        rows, which, before, after = rows[wanted], which[wanted], before[wanted], after[wanted]
        branch = self._branch(state, rows, which)
        bisect(branch, np.arange(len(rows)), partial(partway, state.space, before, after))
        self._adopt(state, rows, branch, which)

    def _act_on_all(self, state: HeuristicState, is_smooth: bool) -> None:
        """Where no single feature is enough, every feature is direct, so none is left to follow."""
        if is_smooth and len(rows := state.unsolved) and not state.is_late:
            branch = state.branch(rows)
            descend_on_inputs(branch, [self.distance_weight], self.max_steps, self.mechanism.device)
            state.adopt(rows, branch)
        if len(rows := state.unsolved) and not state.is_late:
            branch = state.branch(rows)
            grow(branch, self.mechanism.compiled_models[self.sets].sum(axis=0) > 0, _SAMPLES)
            state.adopt(rows, branch)


def _realised(
    mechanism: Mechanism,
    state: HeuristicState,
    old: Floats,
    which: Ints,
    owner: Ints,
    proposals: Floats,
) -> Floats:
    return mechanism.realised(state.space, old[owner], proposals, which[owner])
