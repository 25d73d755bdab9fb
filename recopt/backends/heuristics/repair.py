"""Move points to nearby ones that keep every rule, the joint ones included."""

import numpy as np

from recopt.numerics import Bools, Floats, differs
from recopt.space.joint import GuardedRow
from recopt.space.space import Space

_COMPARISON_ROUNDS = 2  # mending one comparison can break another
_RETREATS = (0.75, 0.5, 0.25)  # shares of the action that are tried if the whole cannot be mended
# Sizes of own actions are at most 1, so adding this ranks a chosen feature above all others.
_CHOSEN_PRIORITY = 2


def repaired(space: Space, old: Floats, new: Floats, chosen: Bools | None = None) -> Floats:
    """An allowed point near each of `new`; the old row itself if none is found.

    All arrays are points by features. Where only so many features may change, those marked in
    `chosen` are kept first.
    """
    if chosen is None:
        chosen = np.zeros(new.shape, dtype=bool)
    points = _mended(space, old, new, chosen)
    required = [each for each in space.requirements if each.is_waivable]
    if not space.is_coupled and not required:
        return points
    broken = np.flatnonzero(~space.allows(old, points))
    for share in _RETREATS:
        if len(broken) == 0:
            return points
        start = old[broken]
        shorter = partway(space, start, new[broken], share)
        points[broken] = _mended(space, start, shorter, chosen[broken])
        broken = broken[~space.allows(start, points[broken])]
    if len(broken):
        # Give up the actions on all features in joint rules, and if that fails too, all actions.
        read = [space.schema.positions[name] for each in required for name in each.rule.names]
        in_joint_rule = np.isin(np.arange(old.shape[1]), [*space.coupled, *read])
        points[broken] = space.without(old[broken], points[broken], in_joint_rule)
        broken = broken[~space.allows(old[broken], points[broken])]
        points[broken] = old[broken]
    return points


def ordered_features(space: Space) -> Bools:
    """By feature: whether it has an order, which a category does not."""
    return np.array([feature.is_ordered for feature in space.schema.features])


def partway(space: Space, old: Floats, new: Floats, share: Floats | float) -> Floats:
    """The point `share` of the way from `old` to `new`. A category takes its new level at once."""
    return np.where(ordered_features(space) & (share < 1), old + share * (new - old), new)


def _mended(space: Space, old: Floats, new: Floats, chosen: Bools) -> Floats:
    """One attempt at repair: project, keep the limits on changes, then mend each comparison."""
    points = _within_limits(space, old, _projected(space, old, new), chosen)
    for _ in range(_COMPARISON_ROUNDS):
        for guarded in space.guarded_rows:
            at = np.flatnonzero(~guarded.holds(space.schema, old, points))
            if len(at):
                points[at] = _keeping(space, guarded, old[at], points[at], chosen[at])
    return points


def _projected(space: Space, old: Floats, new: Floats) -> Floats:
    """`Space.project`, but faster: it skips the values that do not move, which most do not."""
    if not space.projects_by_feature:
        return space.project(old, new)
    points = old.copy()
    moves = differs(old, new) & space.movable
    for i in np.flatnonzero(moves.any(axis=0)).tolist():
        at = np.flatnonzero(moves[:, i])
        points[at, i] = space.domains[i].project(old[at, i], new[at, i])
    return space.derive(old, points)


def _sizes(space: Space, own: Floats) -> Floats:
    """Own actions as shares of their features' ranges, at most 1."""
    ranges = [
        seen.scale("range") if feature.is_ordered else 1.0
        for feature, seen in zip(space.schema.features, space.seen, strict=True)
    ]
    return np.minimum(np.abs(own) / np.array(ranges), 1.0)


def _within_limits(space: Space, old: Floats, points: Floats, chosen: Bools) -> Floats:
    """Undo the smallest own actions beyond each limit on their number."""
    for limit in space.limits:
        own = space.own_actions(old, points) * limit.among
        priority = np.where(own != 0, 1 + _sizes(space, own) + _CHOSEN_PRIORITY * chosen, 0.0)
        for features in space.action_groups:  # a joint action counts once, at its first feature
            priority[:, features[0]] = priority[:, features].max(axis=1)
            priority[:, features[1:]] = 0.0
        rank = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1)
        points = space.without(old, points, (priority > 0) & (rank >= limit.most))
    return points


def _keeping(
    space: Space, guarded: GuardedRow, old: Floats, points: Floats, chosen: Bools
) -> Floats:
    """`points` with one feature changed so that a comparison holds, where one is enough.

    A feature of the comparison is solved for, or else an action on a feature of its guard is
    undone. Of those that work, the feature with the smallest action is the one that changes.
    """
    priority = _sizes(space, space.own_actions(old, points)) + _CHOSEN_PRIORITY * chosen
    # Each trial is a feature, a penalty for changing it in this way, and the points that result.
    trials = [(i, 0.0, _solved_for(space, guarded, i, old, points)) for i in guarded.row.moving]
    if guarded.guard:
        for i in guarded.guard.moving:
            trials.append((i, 1.0, space.without(old, points, np.arange(old.shape[1]) == i)))
    best = points.copy()
    least_loss = np.full(len(old), np.inf)
    for i, penalty, trial in trials:
        loss = priority[:, i] + penalty
        is_better = guarded.holds(space.schema, old, trial) & (loss < least_loss)
        for limit in space.limits:
            is_better &= limit.holds(space.own_actions(old, trial))
        best[is_better] = trial[is_better]
        least_loss[is_better] = loss[is_better]
    return best


def _solved_for(space: Space, guarded: GuardedRow, i: int, old: Floats, points: Floats) -> Floats:
    """`points` with feature i at the allowed value that comes nearest to keeping the comparison."""
    row = guarded.row
    domain = space.value_domains[i]
    terms = [term for term in row.terms if term.feature == i and term.when != "old"]
    slope = sum(term.coefficient for term in terms)
    wanted = points.copy()
    if any(term.table is not None for term in terms):  # it counts by level, so try each
        for level in range(domain.feature.known):
            trial = points.copy()
            trial[:, i] = domain.project(old[:, i], np.full(len(old), float(level)))
            holds = guarded.holds(space.schema, old, trial)
            wanted[holds, i] = trial[holds, i]
    elif slope:
        excess = row.value(old, points)[0]
        shift = -(excess - np.sign(excess) * guarded.allowance(space.schema, old)) / slope
        goal = points[:, i] + shift
        if not row.is_equality:  # round away from the side that breaks it
            up, down = domain.ceil(old[:, i], goal), domain.floor(old[:, i], goal)
            rounded = np.where(shift > 0, up, down)
            goal = np.where(np.isfinite(rounded), rounded, goal)
        wanted[:, i] = goal
    own = space.own_actions(old, points)
    own[:, i] += np.nan_to_num(wanted[:, i] - points[:, i])
    return space.project(old, space.follow(old, wanted, own))
