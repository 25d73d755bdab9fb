"""Pareto local search: vary the points that score best for their cost, for a few rounds.

It asks the models once a round, and needs no gradient, no reading and no compiled code.
"""

import numpy as np

from recopt.backends.heuristics.repair import ordered_features, partway
from recopt.backends.heuristics.spheres import draw_steps, in_box
from recopt.backends.heuristics.state import HeuristicState
from recopt.data.sampling import subsample
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.nearest import nearest_in

_SAMPLES = 400  # proposals a row in each round
_FIRST_SAMPLES = 48  # those that show how fast the models are
_REFERENCE_ROWS = 64
_REFERENCE_SHARES = (1.0, 0.5, 0.25)  # of the way to a reference row
_MOST_ROUNDS = 24
_PATIENCE = 5  # rounds without progress, after which a row is left
_LEAST_SAVING = 0.005  # the share of the cost that counts as progress


class _Front:
    """One row's refused proposals that no cheaper one outscores, in order of rising cost."""

    def __init__(self, old: Floats) -> None:
        self.proposals = old[None]
        self.cost = np.zeros(1)
        self.score = np.full(1, -np.inf)

    def add(self, proposals: Floats, cost: Floats, score: Floats, best_cost: float) -> None:
        """Take in refused proposals, and drop those that cost more than the row's best action."""
        proposals = np.vstack([self.proposals, proposals])
        cost = np.concatenate([self.cost, cost])
        score = np.concatenate([self.score, score])
        order = np.lexsort((-score, cost))
        order = order[cost[order] <= best_cost]
        highest_so_far = np.maximum.accumulate(score[order])
        kept = order[np.append(True, highest_so_far[1:] > highest_so_far[:-1])]
        self.proposals, self.cost, self.score = proposals[kept], cost[kept], score[kept]


def search_fronts(state: HeuristicState) -> None:
    """Offer `state` ever cheaper points. A few are tried even if time is up."""
    random = np.random.default_rng(state.task.random_state)
    acts = np.array([domain.acts for domain in state.space.domains])
    fronts = [_Front(old) for old in state.old]
    rows = np.arange(len(state.old))
    proposals = _first_proposals(state, acts, random)
    seconds_a_proposal = _try(state, fronts, rows, proposals[:, :_FIRST_SAMPLES])
    stalled_rounds = np.zeros(len(state.old))
    for number in range(_MOST_ROUNDS):
        rows = state.improvable
        rows = rows[stalled_rounds[rows] < _PATIENCE]
        if not state.has_time_for(rows):
            return
        cost_before = state.cost[rows]
        score_before = _top_scores(fronts, rows)
        if number == 0:
            proposals = proposals[rows, _FIRST_SAMPLES:]
        else:
            proposals = _variations(state, fronts, rows, acts, random)
        # A call of a slow model cannot be cut short, so it must fit into the time left.
        seconds_left = max(state.deadline.remaining, 0.0)
        seconds_a_sample = seconds_a_proposal * len(rows)
        if seconds_a_sample * proposals.shape[1] > seconds_left:
            proposals = proposals[:, : int(seconds_left / seconds_a_sample) + 1]
        seconds_a_proposal = _try(state, fronts, rows, proposals)
        has_progress = np.where(
            np.isfinite(state.cost[rows]),
            state.cost[rows] < (1 - _LEAST_SAVING) * cost_before,
            _top_scores(fronts, rows) > score_before,
        )
        stalled_rounds[rows] = np.where(has_progress, 0, stalled_rounds[rows] + 1)


def _top_scores(fronts: list[_Front], rows: Ints) -> Floats:
    return np.array([fronts[row].score[-1] for row in rows])


def _first_proposals(state: HeuristicState, acts: Bools, random: np.random.Generator) -> Floats:
    """Random actions, and steps toward some reference rows: (rows, samples, features)."""
    steps, levels = draw_steps(random, state, acts, _SAMPLES)
    proposals = [in_box(state, state.old, state.low, state.high, steps, levels)]
    old = state.old[:, None]
    references = subsample(state.space.data, _REFERENCE_ROWS, "random")
    references = np.where(acts & ~np.isnan(references + old), references, old)
    proposals += [partway(state.space, old, references, share) for share in _REFERENCE_SHARES]
    return random.permutation(np.concatenate(proposals, axis=1), axis=1)


def _variations(
    state: HeuristicState,
    fronts: list[_Front],
    rows: Ints,
    acts: Bools,
    random: np.random.Generator,
) -> Floats:
    """New proposals from the fronts and the best actions: (rows, samples, features).

    Every row gets the same random numbers, so that no answer depends on the other rows.
    """
    old = state.old[rows, None]
    best_cost = np.minimum(state.cost[rows] * (1 - _LEAST_SAVING), state.task.cost_cutoff)
    low, high = (end[:, None] for end in state.box(best_cost, rows))
    proposals = _parents(state, fronts, rows, random)
    proposals = _crossed(old, proposals, _parents(state, fronts, rows, random), random)
    proposals = _shortened(state, old, proposals, random)
    proposals = _moved(state, proposals, low, high, acts, random)
    is_ordered = ordered_features(state.space)
    proposals = np.where(is_ordered, np.clip(proposals, low, high), proposals)
    for model in state.compiled.models:
        if model.forest is not None:
            _move_to_cell_edges(state, model.forest, old, proposals[:, ::2], acts & is_ordered)
            break
    return proposals


def _parents(
    state: HeuristicState, fronts: list[_Front], rows: Ints, random: np.random.Generator
) -> Floats:
    """Proposals to vary: mostly from the dear end of each front, and else the best action."""
    place = 1 - random.random(_SAMPLES) ** 2
    takes_best = random.random((_SAMPLES, 1)) < 0.25
    parents = []
    for row in rows:
        front = fronts[row].proposals
        drawn = front[np.minimum(place * len(front), len(front) - 1).astype(int)]
        if np.isfinite(state.cost[row]):
            drawn = np.where(takes_best, state.proposals[row], drawn)
        parents.append(drawn)
    return np.array(parents)


def _crossed(old: Floats, proposals: Floats, others: Floats, random: np.random.Generator) -> Floats:
    """A quarter of the proposals take over about half of the moves of the `others`."""
    is_taken = (random.random((_SAMPLES, 1)) < 0.25) & (random.random(proposals.shape[1:]) < 0.5)
    return np.where(is_taken & differs(old, others), others, proposals)


def _shortened(
    state: HeuristicState, old: Floats, proposals: Floats, random: np.random.Generator
) -> Floats:
    """Half of the proposals have one move shortened or undone, and some have all shortened."""
    kind = random.random((_SAMPLES, 1))
    priority = np.where(differs(old, proposals), random.random(proposals.shape[1:]), -1.0)
    is_drawn = np.arange(old.shape[2]) == priority.argmax(axis=2)[..., None]
    share = random.uniform(-0.5, 1.0, (_SAMPLES, 1))
    shorter = np.where(share > 0, partway(state.space, old, proposals, share), old)
    proposals = np.where((kind < 0.5) & is_drawn, shorter, proposals)
    share = 1 - 2.0 ** random.uniform(-6, -1, (_SAMPLES, 1))
    return np.where(kind > 0.85, partway(state.space, old, proposals, share), proposals)


def _moved(
    state: HeuristicState,
    proposals: Floats,
    low: Floats,
    high: Floats,
    acts: Bools,
    random: np.random.Generator,
) -> Floats:
    """Most proposals have one feature or two moved toward an end of the box, or to any level."""
    shape = proposals.shape[1:]
    count = random.choice([0, 1, 1, 1, 2], (_SAMPLES, 1))
    rank = np.argsort(np.argsort(random.random(shape) + ~acts, axis=1), axis=1)
    goes_up = ((random.random(shape) < 0.5) & (proposals < high)) | (proposals <= low)
    share = np.minimum(2.0 ** random.uniform(-5, 0.5, shape), 1.0)
    numbers = proposals + share * (np.where(goes_up, high, low) - proposals)
    level_counts = np.array([feature.known for feature in state.space.schema.features])
    levels = np.floor(random.random(shape) * level_counts)
    moved = np.where(ordered_features(state.space), numbers, levels)
    return np.where((rank < count) & acts, moved, proposals)


def _move_to_cell_edges(
    state: HeuristicState, forest: Forest, old: Floats, proposals: Floats, features: Bools
) -> None:
    """Take each move back, in place, as far as the trees do not notice."""
    for i in np.flatnonzero(features).tolist():
        cells = forest.cells[i]
        row, sample = np.nonzero(differs(old[..., i], proposals[..., i]))
        values = proposals[row, sample, i]
        cell = cells.starts.searchsorted(values, side="right") - 1
        domain = state.space.value_domains[i]
        edges = nearest_in(domain, old[row, 0, i], cells.starts[cell], cells.ends[cell])
        proposals[row, sample, i] = np.where(np.isnan(edges), values, edges)


def _try(state: HeuristicState, fronts: list[_Front], rows: Ints, proposals: Floats) -> float:
    """Score the proposals that would save something. Accepted ones go to `state`.

    Returns the seconds that the models took for each one that they scored.
    """
    space = state.space
    owner = rows.repeat(proposals.shape[1])
    proposals = proposals.reshape(len(owner), -1)
    points = state.project(owner, proposals)
    old = state.old[owner]
    cost = space.cost(old, points)
    if space.followers:  # a proposal has own actions only
        proposals = np.where(space.own_actions(old, points) != 0, proposals, old)
    else:
        proposals = points
    is_cheaper = (cost < state.cost[owner]) & (cost <= state.task.cost_cutoff)
    at = np.flatnonzero(is_cheaper & differs(old, points).any(axis=1))
    owner, points, proposals, cost = owner[at], points[at], proposals[at], cost[at]
    started = state.task.pool.now()
    score, accepted = state.evaluate(owner, points)
    seconds = state.task.pool.now() - started
    state.keep(owner[accepted], points[accepted], proposals[accepted], cost[accepted])
    for row in rows:
        refused = (owner == row) & ~accepted
        fronts[row].add(proposals[refused], cost[refused], score[refused], state.cost[row])
    return seconds / max(len(points), 1)
