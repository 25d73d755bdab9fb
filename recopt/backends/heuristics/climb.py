"""Hill climbing on the model's score, in the time that is left, for rows without an action."""

from collections.abc import Callable, Iterator

import numpy as np

from recopt.backends.base import TIME_LIMIT
from recopt.backends.heuristics.repair import ordered_features
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.listing import combinations, rough_counts
from recopt.numerics import Floats, Ints, differs

# Gives fresh proposals for some of the state's rows: (rows, samples, features).
DrawProposals = Callable[[Ints], Floats]

_PATIENCE = 8  # rounds without a better score before a row starts afresh
_ROUNDS_WITHOUT_A_LIMIT = 200
_TRIES_AN_ACTION = 50  # after which a row with few actions has nothing new to try


class _Climbs:
    """For each row of a state: its best-scoring proposal so far, and that score."""

    def __init__(self, old: Floats) -> None:
        self.old = old
        self.best = old.copy()
        self.score = np.full(len(old), -np.inf)
        self.stalled_rounds = np.zeros(len(old))

    def update(self, rows: Ints, proposals: Floats, scores: Floats) -> None:
        """Take in one round, whose `scores` are (rows, samples), and restart rows that stall."""
        top = np.arange(len(rows)), scores.argmax(axis=1)
        is_better = scores[top] > self.score[rows]
        self.best[rows[is_better]] = proposals[top][is_better]
        self.score[rows] = np.maximum(self.score[rows], scores[top])
        self.stalled_rounds[rows] = np.where(is_better, 0, self.stalled_rounds[rows] + 1)
        stuck = rows[self.stalled_rounds[rows] >= _PATIENCE]
        self.best[stuck] = self.old[stuck]
        self.score[stuck] = -np.inf
        self.stalled_rounds[stuck] = 0


def climb(
    state: HeuristicState, draw: DrawProposals, random: np.random.Generator
) -> Iterator[Ints]:
    """Vary each unsolved row's best-scoring proposal, and yield rows as they get an action."""
    if state.is_late:
        return
    rows = state.unsolved
    climbs = _Climbs(state.old)
    tries_left = _most_tries(state, rows)
    rounds = 0
    started = state.task.pool.now()
    # What each row has left. A row does not inherit the time of those that are done.
    seconds_left = state.deadline.remaining / len(state.old)
    while True:
        rows = rows[tries_left[rows] > 0]
        if len(rows) == 0:
            return
        if not seconds_left > 0 or state.is_late:
            state.reason[rows] = TIME_LIMIT
            return
        if np.isinf(state.task.time_limit) and rounds == _ROUNDS_WITHOUT_A_LIMIT:
            return
        proposals = _varied(state, rows, climbs.best[rows, None], draw(rows), random)
        proposals, scores = _tried(state, rows, proposals)
        climbs.update(rows, proposals, scores)
        tries_left[rows] -= proposals.shape[1]
        rounds += 1
        is_unsolved = np.isin(rows, state.unsolved)
        seconds_left -= (state.task.pool.now() - started) / len(rows)
        if not is_unsolved.all():
            yield rows[~is_unsolved]
        rows = rows[is_unsolved]
        started = state.task.pool.now()  # the caller's work on the solved rows is not charged


def _most_tries(state: HeuristicState, rows: Ints) -> Floats:
    """By row of the state: how many proposals are worth trying. It is 0 outside `rows`."""
    tries = np.zeros(len(state.old))
    for row in rows:
        counts = rough_counts(state.space, state.old[row], state.low[row], state.high[row])
        actions = combinations(state.space, counts) if np.isfinite(counts).all() else np.inf
        tries[row] = _TRIES_AN_ACTION * (actions - 1)
    return tries


def _varied(
    state: HeuristicState, rows: Ints, best: Floats, fresh: Floats, random: np.random.Generator
) -> Floats:
    """Variations of each row's `best` proposal: (rows, samples, features), like `fresh`.

    Some of its moves are undone, and the moves of a `fresh` proposal are taken wholly or in part.
    """
    old = state.old[rows, None]
    samples = fresh.shape[1]
    is_undone = random.random(fresh.shape[1:]) < random.choice([0, 0.15, 0.4, 1], (samples, 1))
    kept = np.where(is_undone, old, best)
    share = np.minimum(2.0 ** random.uniform(-5, 5, (samples, 1)), 1.0)
    is_partial = ordered_features(state.space) & (share < 1)
    moved = np.where(is_partial, kept + share * (fresh - kept), fresh)
    return np.where(differs(old, fresh), moved, kept)


def _tried(state: HeuristicState, rows: Ints, proposals: Floats) -> tuple[Floats, Floats]:
    """Score `proposals`, (rows, samples, features), and offer the accepted ones to `state`.

    Returns them without the moves that the rules undid, and their scores: -inf over the budget.
    """
    owner = rows.repeat(proposals.shape[1])
    flat = proposals.reshape(-1, proposals.shape[2])
    old = state.old[owner]
    points = state.project(owner, flat)
    affordable = np.flatnonzero(state.space.cost(old, points) <= state.task.cost_cutoff)
    scores = np.full(len(owner), -np.inf)
    scores[affordable], is_accepted = state.evaluate(owner[affordable], points[affordable])
    accepted = affordable[is_accepted]
    if len(accepted):
        state.offer(owner[accepted], points[accepted], flat[accepted], cheaper_only=True)
    is_acted_on = state.space.own_actions(old, points) != 0
    kept = np.where(is_acted_on, flat, old)
    return kept.reshape(proposals.shape), scores.reshape(proposals.shape[:2])
