"""Spend what time is left on rows without an action, by following the model's score uphill."""

from collections.abc import Callable, Iterator

import numpy as np

from recopt.backends.base import TIME_LIMIT
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.listing import combinations, rough_counts
from recopt.numerics import Floats, Ints, differs

# Fresh wishes for some of a hunt's rows: rows by samples by features.
Draw = Callable[[Ints], Floats]

_PATIENCE = 8  # rounds without a better score before a row starts afresh
_ROUNDS_WITHOUT_A_LIMIT = 200
_TRIES_AN_ACTION = 50  # after which a row with few actions has nothing new to try


def climb(state: HeuristicState, draw: Draw, random: np.random.Generator) -> Iterator[Ints]:
    """Vary each unsolved row's best-scoring wish, and yield rows as they get an action."""
    space, rows, limit = state.space, state.unsolved, state.task.time_limit
    if state.is_late:
        return
    leader, height = state.old.copy(), np.full(len(state.old), -np.inf)
    stalled, tries = np.zeros(len(state.old)), np.zeros(len(state.old))
    for r in rows:
        counts = rough_counts(space, state.old[r], state.low[r], state.high[r])
        actions = combinations(space, counts) if np.isfinite(counts).all() else np.inf
        tries[r] = _TRIES_AN_ACTION * (actions - 1)
    clock, rounds = state.task.pool.now(), 0
    left = (state.deadline - clock) / len(state.old)  # a row does not inherit the others' time
    while len(rows := rows[tries[rows] > 0]):
        if not left > 0:
            state.reason[rows] = TIME_LIMIT
            return
        if np.isinf(limit) and rounds == _ROUNDS_WITHOUT_A_LIMIT:
            return
        wishes = _varied(state, rows, leader[rows, None], draw(rows), random)
        points, gain = _tried(state, rows, wishes)
        best = np.arange(len(rows)), gain.argmax(axis=1)
        is_better = gain[best] > height[rows]
        leader[rows[is_better]] = points[best][is_better]
        height[rows] = np.maximum(height[rows], gain[best])
        stalled[rows] = np.where(is_better, 0, stalled[rows] + 1)
        stuck = rows[stalled[rows] >= _PATIENCE]
        leader[stuck], height[stuck], stalled[stuck] = state.old[stuck], -np.inf, 0
        tries[rows] -= wishes.shape[1]
        is_open = np.isin(rows, state.unsolved)
        now = state.task.pool.now()
        left, rounds = left - (now - clock) / len(rows), rounds + 1
        if not is_open.all():
            yield rows[~is_open]
        rows, clock = rows[is_open], state.task.pool.now()
        left = 0.0 if clock >= state.deadline else left


def _varied(
    state: HeuristicState, rows: Ints, leader: Floats, fresh: Floats, random: np.random.Generator
) -> Floats:
    """The leader with some of its moves undone, and fresh ones taken over wholly or in part."""
    old, samples = state.old[rows, None], fresh.shape[1]
    undone = random.random(fresh.shape[1:]) < random.choice([0, 0.15, 0.4, 1], (samples, 1))
    kept = np.where(undone, old, leader)
    share = np.minimum(2.0 ** random.uniform(-5, 5, (samples, 1)), 1.0)
    is_ordered = np.array([feature.is_ordered for feature in state.space.schema.features])
    moved = np.where(is_ordered & (share < 1), kept + share * (fresh - kept), fresh)
    return np.where(differs(old, fresh), moved, kept)


def _tried(state: HeuristicState, rows: Ints, wishes: Floats) -> tuple[Floats, Floats]:
    """Offer wishes. Returns them less what the rules undid, and their gains: -inf over budget."""
    owner, flat = rows.repeat(wishes.shape[1]), wishes.reshape(-1, wishes.shape[2])
    old, points = state.old[owner], state.project(owner, flat)
    at = np.flatnonzero(state.space.cost(old, points) <= state.task.cost_cutoff)
    gain = np.full(len(owner), -np.inf)
    gain[at], accepted = state.weigh(owner[at], points[at])
    if len(at := at[accepted]):
        state.offer(owner[at], points[at], flat[at], cheaper_only=True)
    acted = state.space.links.own_actions(old, points) != 0
    return np.where(acted, flat, old).reshape(wishes.shape), gain.reshape(wishes.shape[:2])
