"""Learn from a relaxation's solution: actions near it, and cuts that keep it from coming back."""

import numpy as np

from recopt.programs.actions import MOST_STEPS, ActionProgram
from recopt.space.numbers import Floats, above, optimality_gap

_NUDGES = 10.0 ** np.arange(-15, -3.9, 0.5)


def nearby_points(action: ActionProgram, values: Floats, raw: Floats) -> Floats:
    """The solution with its continuous parts pushed a little either way, onto their grids.

    A relaxation's optimum lies on the boundary, or just short of it.
    """
    space, old, network = action.space, action.old, action.compiled.members[0].network
    if network is None:
        return np.empty((0, len(old)))
    start = action.snapped(values, raw)
    loose = [
        i for i, c in action.choices.items() if c.piece(values) in c.along and raw[i] != old[i]
    ]
    outward = np.tile(start, (len(_NUDGES), 1))
    trials = [outward]
    for i in (i for i in loose if i not in space.links.sources):
        domain, width = space.domains[i], action.high[i] - action.low[i]
        nudges = np.zeros(1) if domain.is_discrete else _NUDGES * width
        for moved in (domain.ceil(old[i], raw[i] + nudges), domain.floor(old[i], raw[i] - nudges)):
            moved = np.where(np.isfinite(moved), moved, start[i])
            trials.append(np.tile(start, (len(moved), 1)))
            trials[-1][:, i] = moved
            if (moved[-1] - start[i]) * (raw[i] - old[i]) > 0:
                outward[:, i] = moved
    points = np.vstack(trials)
    own = np.broadcast_to(space.links.own_actions(old, start), points.shape)
    points = space.links.follow(old, points, own)
    return points[action.threshold.sign * network.raw(points) >= action.threshold.sure]


def cut_finer(action: ActionProgram, values: Floats, raw: Floats, cost: float) -> bool:
    """Cut around the solution wherever the relaxation was loose. Returns whether any cut is new."""
    fresh, negligible = False, optimality_gap(min(cost, action.ceiling, 1.0)) / 100
    for i, choice in action.choices.items():
        p = choice.piece(values)
        if p not in choice.along:
            continue
        value, width = raw[i], choice.pieces.high[p] - choice.pieces.low[p]
        charges = action.objective.charges[i]
        is_cheated = any(c(choice.old, value) - line.at(values) > negligible for c, line in charges)
        if is_cheated or (action.is_curved(i) and _is_bent(action, i, p)):
            fresh |= _add_cuts(action, i, value + width * np.array([-8, -1, 1, 8]) / 64)
        if is_cheated and len(action.space.cost.terms) == 1 and action.space.cost.is_max:
            _cut_at_levels(action, action.program.objective.at(values), cost)
        if p in choice.relaxed:
            half = (MOST_STEPS // 2 - 1) * choice.domain.spacing
            fresh |= _add_cuts(action, i, value + np.array([-half, half]))
    return fresh


def cut_off(action: ActionProgram, point: Floats, *, by_model: bool) -> bool:
    """Exclude a point that the gate refused, if that can be done without excluding others."""
    forest, lessons = action.compiled.members[0].forest, action.lessons
    if forest is not None and by_model:
        leaves = forest.leaves(forest.locate(point[None]))[0].tolist()
        if leaves not in lessons.refused_leaves:
            lessons.refused_leaves.append(leaves)
            return True
    if any(np.array_equal(point, seen, equal_nan=True) for seen in lessons.refused_points):
        return False
    for i, choice in action.choices.items():
        p = choice.pieces.holding(point[i])
        if choice.is_convex or (p in choice.along and not choice.domain.is_discrete):
            return False
    for i in action.choices:
        _add_cuts(action, i, np.array([point[i], above(point[i])]))
    lessons.refused_points.append(point)
    return True


def _is_bent(action: ActionProgram, i: int, p: int) -> bool:
    enclosed = action.enclosure(i, p)
    return bool((enclosed.under + enclosed.over).max() > 1e-10)


def _cut_at_levels(action: ActionProgram, bound: float, cost: float) -> None:
    """Under a max-type cost, cutting every feature at one level is a step of bisection."""
    top = min(cost, action.ceiling)
    for level in (bound, (bound + top) / 2) if np.isfinite(top) else (bound,):
        for i, choice in action.choices.items():
            if choice.along:
                ends = np.array([action.low[i], action.high[i]])
                reached = action.space.cost.floors[i].reach(np.full(2, choice.old), level, ends)
                _add_cuts(action, i, np.array([reached[0], above(reached[1])]))


def _add_cuts(action: ActionProgram, i: int, cuts: Floats) -> bool:
    known = action.lessons.cuts.setdefault(i, set())
    count = len(known)
    known.update(cuts.tolist())
    return len(known) > count
