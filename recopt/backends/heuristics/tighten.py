"""Make accepted actions cheaper by taking them back as far as the model allows."""

from collections.abc import Callable

import numpy as np

from recopt.backends.heuristics.repair import partway
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats, Ints, differs

_HALVINGS = 12
_SHARES = (0.0, 0.3, 0.6, 0.8, 0.9, 0.97)
_MOST_TRIMS = 30


def bisect(state: HeuristicState, owner: Ints, wishes_at: Callable[[Floats], Floats]) -> None:
    """Close in on the boundary along paths that are refused at share 0 and accepted at 1."""
    refused, accepted = np.zeros((len(owner), 1)), np.ones((len(owner), 1))
    for _ in range(_HALVINGS):
        if state.is_late or len(owner) == 0:
            return
        middle = (refused + accepted) / 2
        passed = state.attempt(owner, wishes_at(middle))[:, None]
        refused, accepted = np.where(passed, refused, middle), np.where(passed, middle, accepted)


def pull_back(state: HeuristicState) -> None:
    """Shorten each best action as a whole."""
    rows = _found(state)
    old, wishes = state.old[rows], state.wishes[rows]
    bisect(state, rows, lambda share: partway(state.space, old, wishes, share))


def trim(state: HeuristicState) -> None:
    """Shorten or undo one feature's action at a time, for as long as that saves anything."""
    rows = _found(state)
    for _ in range(_MOST_TRIMS):
        if state.is_late or len(rows) == 0:
            return
        before = state.wishes[rows]
        place, feature = np.nonzero(differs(state.old[rows], before))
        place, feature = place.repeat(len(_SHARES)), feature.repeat(len(_SHARES))
        share, old = np.resize(_SHARES, (len(place), 1)), state.old[rows[place]]
        shorter = np.where(share == 0, old, partway(state.space, old, before[place], share))
        wishes = np.where(np.arange(old.shape[1]) == feature[:, None], shorter, before[place])
        points = state.project(rows[place], wishes)
        is_new = differs(points, state.points[rows[place]]).any(axis=1)
        state.offer(rows[place][is_new], points[is_new], wishes[is_new], cheaper_only=True)
        rows = rows[differs(before, state.wishes[rows]).any(axis=1)]


def tighten(state: HeuristicState) -> None:
    """Under a max-type cost only the whole action's length counts; else sparseness comes first."""
    if state.space.cost.is_max:
        pull_back(state)
    trim(state)
    pull_back(state)


def _found(state: HeuristicState) -> Ints:
    rows = state.improvable
    return rows[np.isfinite(state.cost[rows])]
