"""Growing spheres (Laugel et al., 2017): random search ever further from the row."""

import numpy as np

from recopt.backends.heuristics.base import Heuristic
from recopt.backends.heuristics.climb import climb
from recopt.backends.heuristics.hunt import Hunt
from recopt.backends.heuristics.tighten import tighten
from recopt.space.numbers import Bools, Floats, Ints
from recopt.spec.arguments import checked_count

# The radii, as shares of the cost of the furthest move of any one feature.
_RADII = (*np.geomspace(2.0**-9, 1.0, 14)[:-1], *[1.0] * 6)
_SHAKES = (0.5, 0.5, 0.3, 0.3, 0.2, 0.2, 0.1, 0.1)


class GrowingSpheres(Heuristic):
    """Random search for any model. Radii are measured in the problem's own cost.

    A row on which that finds nothing follows the score uphill until its time is up.

    Parameters
    ----------
    samples
        How many points a row tries at each radius.
    """

    name = "growing_spheres"
    chunk_rows = 64

    def __init__(self, samples: int = 200) -> None:
        self.samples = checked_count(samples, "samples", least=1)

    def search(self, hunt: Hunt) -> None:
        acts = np.array([domain.acts for domain in hunt.space.domains])
        grow(hunt, acts, self.samples)
        random = np.random.default_rng([hunt.task.random_state, 1])

        def draw(rows: Ints) -> Floats:
            steps, picks = _draw(random, hunt, acts, self.samples)
            return _spread(hunt, hunt.old[rows], hunt.low[rows], hunt.high[rows], steps, picks)

        for rows in climb(hunt, draw, random):
            branch = hunt.branch(rows)
            branch.offer(np.arange(len(rows)), hunt.points[rows], hunt.wishes[rows])
            _improve(branch, acts, self.samples, np.random.default_rng(hunt.task.random_state))
            hunt.adopt(rows, branch)


def grow(hunt: Hunt, free: Bools, samples: int) -> None:
    """Sample actions on the features `free` until one is accepted; then look around that one."""
    random = np.random.default_rng(hunt.task.random_state)
    furthest = _furthest(hunt, free)
    for radius in _RADII:
        if hunt.is_late:
            return
        steps, picks = _draw(random, hunt, free, samples)
        rows = hunt.unsolved
        if len(rows):
            box = hunt.box(radius * furthest[rows], rows) if radius < 1 else None
            low, high = box or (hunt.low[rows], hunt.high[rows])
            _try(hunt, rows, _spread(hunt, hunt.old[rows], low, high, steps, picks))
    _improve(hunt, free, samples, random)


def _improve(hunt: Hunt, free: Bools, samples: int, random: np.random.Generator) -> None:
    for size in _SHAKES:
        if hunt.is_late:
            return
        steps, picks = _draw(random, hunt, free, samples // 2 + 1)
        kept = random.uniform(1 - 2 * size, 1.0, (len(steps), 1))
        rows = hunt.improvable
        rows = rows[np.isfinite(hunt.cost[rows])]
        if len(rows):
            _try(hunt, rows, _shaken(hunt, rows, size * steps, picks, kept))
    tighten(hunt)


def _furthest(hunt: Hunt, free: Bools) -> Floats:
    floors, most = hunt.space.cost.lower_curves, np.zeros(len(hunt.old))
    for i in np.flatnonzero(free).tolist():
        for end in (hunt.low, hunt.high):
            charge = floors[i](hunt.old[:, i], end[:, i])
            most = np.maximum(most, np.where(np.isfinite(charge), charge, 0.0))
    return most


def _draw(
    random: np.random.Generator, hunt: Hunt, free: Bools, samples: int
) -> tuple[Floats, Floats]:
    """Steps from -1 to 1, a third of them at the ends, and a level for each category.

    The number of features that move is log-uniform, so sparse and dense actions both turn up.
    """
    shape, limits = (samples, len(free)), hunt.space.limits
    most = min([free.sum(), *(limit.most + (free & ~limit.among).sum() for limit in limits)])
    counts = np.floor((most + 1) ** random.random((samples, 1)))
    rank = np.argsort(np.argsort(random.random(shape) + ~free, axis=1), axis=1)
    steps = np.clip(random.uniform(-1.5, 1.5, shape), -1, 1)
    steps[::4] = np.sign(steps[::4])
    levels = np.array([feature.known for feature in hunt.space.schema.features])
    return steps * ((rank < counts) & free), np.floor(random.random(shape) * levels)


def _spread(
    hunt: Hunt, old: Floats, low: Floats, high: Floats, steps: Floats, picks: Floats
) -> Floats:
    """Rows by samples by features. A feature that has one way to go takes every step that way."""
    old, down, up = old[:, None], (low - old)[:, None], (high - old)[:, None]
    room = np.where((steps > 0) & (up > 0) | (down == 0), up, down)
    is_ordered = np.array([feature.is_ordered for feature in hunt.space.schema.features])
    return np.where(is_ordered, old + np.abs(steps) * room, np.where(steps != 0, picks, old))


def _shaken(hunt: Hunt, rows: Ints, steps: Floats, picks: Floats, kept: Floats) -> Floats:
    """A share `kept` of each best action, plus a random one."""
    old, best = hunt.old[rows, None], hunt.wishes[rows, None]
    low, high = hunt.box(np.minimum(hunt.cost[rows], hunt.task.cost_cutoff), rows)
    numbers = old + kept * (best - old) + steps * (high - low)[:, None] / 2
    numbers = np.clip(numbers, low[:, None], high[:, None])
    levels = np.where(steps > 0, picks, np.where(steps < 0, old, best))
    is_ordered = np.array([feature.is_ordered for feature in hunt.space.schema.features])
    return np.where(is_ordered, numbers, levels)


def _try(hunt: Hunt, rows: Ints, wishes: Floats) -> None:
    owner = rows.repeat(wishes.shape[1])
    hunt.attempt(owner, wishes.reshape(len(owner), -1), cheaper_only=True)
