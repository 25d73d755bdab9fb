"""Make accepted actions cheaper by taking them back as far as the model allows."""

from collections.abc import Callable

import numpy as np

from recopt.backends.heuristics.repair import partway
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats, Ints, differs

_HALVINGS = 12
_SHARES = (0.0, 0.3, 0.6, 0.8, 0.9, 0.97)  # of one feature's action, that `trim` tries
_MOST_TRIMS = 30


def bisect(state: HeuristicState, owner: Ints, proposals_at: Callable[[Floats], Floats]) -> None:
    """Bisect paths that are refused at share 0 and accepted at 1, and offer `state` each point.

    `proposals_at` takes a column with a share for each path, and gives the proposals there.
    """
    refused = np.zeros((len(owner), 1))
    accepted = np.ones((len(owner), 1))
    for _ in range(_HALVINGS):
        if not state.has_time_for(owner):
            return
        middle = (refused + accepted) / 2
        passes = state.attempt(owner, proposals_at(middle))[:, None]
        refused = np.where(passes, refused, middle)
        accepted = np.where(passes, middle, accepted)


def pull_back(state: HeuristicState) -> None:
    """Shorten each best action as a whole."""
    rows = state.improvable_with_point
    old, proposals = state.old[rows], state.proposals[rows]
    bisect(state, rows, lambda share: partway(state.space, old, proposals, share))


def trim(state: HeuristicState) -> None:
    """Shorten or undo one feature's action at a time, for as long as that saves anything."""
    rows = state.improvable_with_point
    for _ in range(_MOST_TRIMS):
        if not state.has_time_for(rows):
            return
        before = state.proposals[rows]
        # One trial for each row, each feature that it changes, and each share.
        place, feature = np.nonzero(differs(state.old[rows], before))
        place = place.repeat(len(_SHARES))
        feature = feature.repeat(len(_SHARES))
        share = np.resize(_SHARES, (len(place), 1))
        owner = rows[place]
        old = state.old[owner]
        shorter = np.where(share == 0, old, partway(state.space, old, before[place], share))
        proposals = np.where(np.arange(old.shape[1]) == feature[:, None], shorter, before[place])
        points = state.project(owner, proposals)
        is_new = differs(points, state.points[owner]).any(axis=1)
        state.offer(owner[is_new], points[is_new], proposals[is_new], cheaper_only=True)
        rows = rows[differs(before, state.proposals[rows]).any(axis=1)]


def tighten(state: HeuristicState) -> None:
    """Make each row's best action cheaper, feature by feature and then as a whole."""
    if state.space.cost.is_max:  # only the largest change costs, so trimming one gains little
        pull_back(state)
    trim(state)
    pull_back(state)
