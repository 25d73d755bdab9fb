"""Make accepted actions cheaper by taking them back as far as the model allows."""

from collections.abc import Callable

import numpy as np

from recopt.backends.heuristics.hunt import Hunt
from recopt.backends.heuristics.repair import partway
from recopt.space.numbers import Floats, Ints, differs

_HALVINGS = 12
_SHARES = (0.0, 0.3, 0.6, 0.8, 0.9, 0.97)
_MOST_TRIMS = 30


def bisect(hunt: Hunt, owner: Ints, wishes_at: Callable[[Floats], Floats]) -> None:
    """Close in on the boundary along paths that are refused at share 0 and accepted at 1."""
    refused, accepted = np.zeros((len(owner), 1)), np.ones((len(owner), 1))
    for _ in range(_HALVINGS):
        if hunt.is_late or len(owner) == 0:
            return
        middle = (refused + accepted) / 2
        passed = hunt.attempt(owner, wishes_at(middle))[:, None]
        refused, accepted = np.where(passed, refused, middle), np.where(passed, middle, accepted)


def pull_back(hunt: Hunt) -> None:
    """Shorten each best action as a whole."""
    rows = _found(hunt)
    old, wishes = hunt.old[rows], hunt.wishes[rows]
    bisect(hunt, rows, lambda share: partway(hunt.space, old, wishes, share))


def trim(hunt: Hunt) -> None:
    """Shorten or undo one feature's action at a time, for as long as that saves anything."""
    rows = _found(hunt)
    for _ in range(_MOST_TRIMS):
        if hunt.is_late or len(rows) == 0:
            return
        before = hunt.wishes[rows]
        place, feature = np.nonzero(differs(hunt.old[rows], before))
        place, feature = place.repeat(len(_SHARES)), feature.repeat(len(_SHARES))
        share, old = np.resize(_SHARES, (len(place), 1)), hunt.old[rows[place]]
        shorter = np.where(share == 0, old, partway(hunt.space, old, before[place], share))
        wishes = np.where(np.arange(old.shape[1]) == feature[:, None], shorter, before[place])
        points = hunt.realise(rows[place], wishes)
        is_new = differs(points, hunt.points[rows[place]]).any(axis=1)
        hunt.offer(rows[place][is_new], points[is_new], wishes[is_new], cheaper_only=True)
        rows = rows[differs(before, hunt.wishes[rows]).any(axis=1)]


def tighten(hunt: Hunt) -> None:
    """Under a max-type cost only the whole action's length counts; else sparseness comes first."""
    if hunt.space.cost.is_max:
        pull_back(hunt)
    trim(hunt)
    pull_back(hunt)


def _found(hunt: Hunt) -> Ints:
    rows = hunt.improvable
    return rows[np.isfinite(hunt.cost[rows])]
