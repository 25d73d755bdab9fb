"""Growing spheres (Laugel et al., 2017): random search ever further from the row."""

import numpy as np

from recopt.backends.heuristics.base import Heuristic
from recopt.backends.heuristics.climb import climb
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.tighten import tighten
from recopt.numerics import Bools, Floats, Ints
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

    def search(self, state: HeuristicState) -> None:
        acts = np.array([domain.acts for domain in state.space.domains])
        grow(state, acts, self.samples)
        random = np.random.default_rng([state.task.random_state, 1])

        def draw(rows: Ints) -> Floats:
            steps, picks = _draw(random, state, acts, self.samples)
            return _spread(state, state.old[rows], state.low[rows], state.high[rows], steps, picks)

        for rows in climb(state, draw, random):
            branch = state.branch(rows)
            branch.offer(np.arange(len(rows)), state.points[rows], state.wishes[rows])
            _improve(branch, acts, self.samples, np.random.default_rng(state.task.random_state))
            state.adopt(rows, branch)


def grow(state: HeuristicState, free: Bools, samples: int) -> None:
    """Sample actions on the features `free` until one is accepted; then look around that one."""
    random = np.random.default_rng(state.task.random_state)
    furthest = _furthest(state, free)
    for radius in _RADII:
        if state.is_late:
            return
        steps, picks = _draw(random, state, free, samples)
        rows = state.unsolved
        if len(rows):
            box = state.box(radius * furthest[rows], rows) if radius < 1 else None
            low, high = box or (state.low[rows], state.high[rows])
            _try(state, rows, _spread(state, state.old[rows], low, high, steps, picks))
    _improve(state, free, samples, random)


def _improve(state: HeuristicState, free: Bools, samples: int, random: np.random.Generator) -> None:
    for size in _SHAKES:
        if state.is_late:
            return
        steps, picks = _draw(random, state, free, samples // 2 + 1)
        kept = random.uniform(1 - 2 * size, 1.0, (len(steps), 1))
        rows = state.improvable
        rows = rows[np.isfinite(state.cost[rows])]
        if len(rows):
            _try(state, rows, _shaken(state, rows, size * steps, picks, kept))
    tighten(state)


def _furthest(state: HeuristicState, free: Bools) -> Floats:
    floors, most = state.space.cost.lower_curves, np.zeros(len(state.old))
    for i in np.flatnonzero(free).tolist():
        for end in (state.low, state.high):
            charge = floors[i](state.old[:, i], end[:, i])
            most = np.maximum(most, np.where(np.isfinite(charge), charge, 0.0))
    return most


def _draw(
    random: np.random.Generator, state: HeuristicState, free: Bools, samples: int
) -> tuple[Floats, Floats]:
    """Steps from -1 to 1, a third of them at the ends, and a level for each category.

    The number of features that move is log-uniform, so sparse and dense actions both turn up.
    """
    shape, limits = (samples, len(free)), state.space.limits
    most = min([free.sum(), *(limit.most + (free & ~limit.among).sum() for limit in limits)])
    counts = np.floor((most + 1) ** random.random((samples, 1)))
    rank = np.argsort(np.argsort(random.random(shape) + ~free, axis=1), axis=1)
    steps = np.clip(random.uniform(-1.5, 1.5, shape), -1, 1)
    steps[::4] = np.sign(steps[::4])
    levels = np.array([feature.known for feature in state.space.schema.features])
    return steps * ((rank < counts) & free), np.floor(random.random(shape) * levels)


def _spread(
    state: HeuristicState, old: Floats, low: Floats, high: Floats, steps: Floats, picks: Floats
) -> Floats:
    """Rows by samples by features. A feature that has one way to go takes every step that way."""
    old, down, up = old[:, None], (low - old)[:, None], (high - old)[:, None]
    room = np.where((steps > 0) & (up > 0) | (down == 0), up, down)
    is_ordered = np.array([feature.is_ordered for feature in state.space.schema.features])
    return np.where(is_ordered, old + np.abs(steps) * room, np.where(steps != 0, picks, old))


def _shaken(
    state: HeuristicState, rows: Ints, steps: Floats, picks: Floats, kept: Floats
) -> Floats:
    """A share `kept` of each best action, plus a random one."""
    old, best = state.old[rows, None], state.wishes[rows, None]
    low, high = state.box(np.minimum(state.cost[rows], state.task.cost_cutoff), rows)
    numbers = old + kept * (best - old) + steps * (high - low)[:, None] / 2
    numbers = np.clip(numbers, low[:, None], high[:, None])
    levels = np.where(steps > 0, picks, np.where(steps < 0, old, best))
    is_ordered = np.array([feature.is_ordered for feature in state.space.schema.features])
    return np.where(is_ordered, numbers, levels)


def _try(state: HeuristicState, rows: Ints, wishes: Floats) -> None:
    owner = rows.repeat(wishes.shape[1])
    state.attempt(owner, wishes.reshape(len(owner), -1), cheaper_only=True)
