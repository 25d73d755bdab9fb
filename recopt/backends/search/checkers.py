"""How the search loop checks its candidates: the interface, and the one for actions of rows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recopt.ir.decision import Decision
from recopt.numerics import Bools, Floats, Ints, in_fewer_digits
from recopt.problem.verifier import Verifier


class CheckedCandidates(NamedTuple):
    """By candidate: whether it passed, the point to keep if so, and a model's error or None."""

    passed: Bools
    points: Floats
    failure: NDArray[np.object_]


class Checker(Protocol):
    """Asks the user's models about candidates. `positions` index the rows of its verifier."""

    @property
    def verifier(self) -> Verifier: ...

    def points(self, positions: Ints, values: Floats) -> Floats:
        """The points, rows by features, that the values of the variables stand for."""

    def check(self, positions: Ints, points: Floats) -> CheckedCandidates:
        """Which of the points are solutions."""


@dataclass(frozen=True)
class ActionChecker:
    """A solution is an action that is allowed, accepted and within the cost cutoff."""

    verifier: Verifier
    decision: Decision
    cost_cutoff: float

    def points(self, positions: Ints, values: Floats) -> Floats:
        space = self.decision.space
        return space.derive(self.verifier.rows[positions], values[:, : len(space.schema)])

    def check(self, positions: Ints, points: Floats) -> CheckedCandidates:
        """Each point is also tried in a shorter form, and is kept in that form if it passes so."""
        shorter = self.points(positions, self._shorter(self.verifier.rows[positions], points))
        shortened = np.flatnonzero((shorter != points).any(axis=1, where=~np.isnan(points)))

        # One call of the models serves both forms: first the shorter points, then all as given.
        owners = np.concatenate([positions[shortened], positions])
        trials = np.vstack([shorter[shortened], points])
        verification = self.verifier.inspect(owners, trials)
        passes = verification.passes(self.cost_cutoff)
        passes[passes] = self.decision.are_firm(self.verifier, owners[passes], trials[passes])

        passed, kept = passes[len(shortened) :], points.copy()
        passed_shorter = shortened[passes[: len(shortened)]]
        passed[passed_shorter] = True
        kept[passed_shorter] = shorter[passed_shorter]
        return CheckedCandidates(passed, kept, verification.failure[len(shortened) :])

    def _shorter(self, old: Floats, points: Floats) -> Floats:
        """The points in fewer digits, or else without their followers' moves by a last bit.

        A link's equation leaves room for such a move, but `MaxChanges` counts it as an action.
        """
        followers = list(self.decision.space.followers)
        is_noise = np.zeros(points.shape, dtype=bool)
        change = np.abs(points[:, followers] - old[:, followers])
        is_noise[:, followers] = (change > 0) & (change <= np.spacing(np.abs(old[:, followers])))
        has_noise = is_noise.any(axis=1, keepdims=True)
        return np.where(has_noise, np.where(is_noise, old, points), in_fewer_digits(old, points))
