"""Move points to nearby ones that keep every rule, the joint ones included."""

import numpy as np

from recopt.numerics import Bools, Floats, differs
from recopt.space.joint import GuardedRow
from recopt.space.space import Space

_MENDING_ROUNDS = 2
_RETREATS = (0.75, 0.5, 0.25)


def repaired(space: Space, old: Floats, new: Floats, chosen: Bools | None = None) -> Floats:
    """An allowed point near each of `new`; the old row itself if none is found.

    Where only so many features may change, those marked in `chosen` are kept first.
    """
    chosen = np.zeros(new.shape, dtype=bool) if chosen is None else chosen
    points = _mended(space, old, new, chosen)
    required = [each for each in space.requirements if each.is_waivable]
    if not space.is_coupled and not required:
        return points
    broken = np.flatnonzero(~space.allows(old, points))
    for share in _RETREATS:
        if len(broken) == 0:
            break
        start = old[broken]
        points[broken] = _mended(
            space, start, partway(space, start, new[broken], share), chosen[broken]
        )
        broken = broken[~space.allows(start, points[broken])]
    if len(broken):
        read = [space.schema.positions[name] for each in required for name in each.rule.names]
        tied = np.isin(np.arange(old.shape[1]), [*space.coupled, *read])
        points[broken] = space.without(old[broken], points[broken], tied)
        broken = broken[~space.allows(old[broken], points[broken])]
        points[broken] = old[broken]
    return points


def partway(space: Space, old: Floats, new: Floats, share: Floats | float) -> Floats:
    """The point `share` of the way to `new`. A category has no way: it is there at once."""
    is_ordered = np.array([feature.is_ordered for feature in space.schema.features])
    return np.where(is_ordered & (share < 1), old + share * (new - old), new)


def _mended(space: Space, old: Floats, new: Floats, chosen: Bools) -> Floats:
    points = _within_limits(space, old, _projected(space, old, new), chosen)
    for _ in range(_MENDING_ROUNDS if space.guarded_rows else 0):
        for guarded in space.guarded_rows:
            at = np.flatnonzero(~guarded.holds(space.schema, old, points))
            if len(at):
                points[at] = _keeping(space, guarded, old[at], points[at], chosen[at])
    return points


def _projected(space: Space, old: Floats, new: Floats) -> Floats:
    """`Space.project`, sparing the cells that do not move, which most do not."""
    if space.links.sources or space.bundles:
        return space.project(old, new)
    points, moves = old.copy(), differs(old, new) & space.movable
    for i in np.flatnonzero(moves.any(axis=0)).tolist():
        at = np.flatnonzero(moves[:, i])
        points[at, i] = space.domains[i].project(old[at, i], new[at, i])
    return space.derive(old, points)


def _sizes(space: Space, own: Floats) -> Floats:
    pairs = zip(space.schema.features, space.seen, strict=True)
    ranges = np.array([seen.scale("range") if f.is_ordered else 1.0 for f, seen in pairs])
    return np.minimum(np.abs(own) / ranges, 1.0)


def _within_limits(space: Space, old: Floats, points: Floats, chosen: Bools) -> Floats:
    """Undo the smallest own actions beyond each limit on their number."""
    for limit in space.limits:
        own = space.links.own_actions(old, points) * limit.among
        weight = np.where(own != 0, 1 + _sizes(space, own) + 2 * chosen, 0.0)
        for first, *others in (bundle.features for bundle in space.bundles):
            weight[:, first], weight[:, others] = weight[:, [first, *others]].max(axis=1), 0.0
        rank = np.argsort(np.argsort(-weight, axis=1, kind="stable"), axis=1)
        points = space.without(old, points, (weight > 0) & (rank >= limit.most))
    return points


def _keeping(
    space: Space, guarded: GuardedRow, old: Floats, points: Floats, chosen: Bools
) -> Floats:
    """Make one comparison hold by moving one feature, and spare those that were moved furthest."""
    weight = _sizes(space, space.links.own_actions(old, points)) + 2 * chosen
    trials = [(i, 0.0, _solved_for(space, guarded, i, old, points)) for i in guarded.row.moving]
    for i in guarded.guard.moving if guarded.guard else ():
        trials.append((i, 1.0, space.without(old, points, np.arange(old.shape[1]) == i)))
    best, harm = points.copy(), np.full(len(old), np.inf)
    for i, penalty, trial in trials:
        holds = guarded.holds(space.schema, old, trial) & (weight[:, i] + penalty < harm)
        for limit in space.limits:
            holds &= limit.holds(space.links.own_actions(old, trial))
        best[holds], harm[holds] = trial[holds], weight[holds, i] + penalty
    return best


def _solved_for(space: Space, guarded: GuardedRow, i: int, old: Floats, points: Floats) -> Floats:
    """`points` with feature i at the allowed value that comes nearest to keeping the comparison."""
    row, domain, wanted = guarded.row, space.value_domains[i], points.copy()
    terms = [term for term in row.terms if term.feature == i and term.when != "old"]
    slope = sum(term.coefficient for term in terms)
    if any(term.table is not None for term in terms):
        for level in range(domain.feature.known):
            trial = points.copy()
            trial[:, i] = domain.project(old[:, i], np.full(len(old), float(level)))
            wanted[:, i] = np.where(
                guarded.holds(space.schema, old, trial), trial[:, i], wanted[:, i]
            )
    elif slope:
        value, allowance = row.value(old, points)[0], guarded.allowance(space.schema, old)
        shift = -(value - np.sign(value) * allowance) / slope
        goal = points[:, i] + shift
        beyond = np.where(shift > 0, domain.ceil(old[:, i], goal), domain.floor(old[:, i], goal))
        wanted[:, i] = np.where(np.isfinite(beyond) & (not row.is_equality), beyond, goal)
    own = space.links.own_actions(old, points)
    own[:, i] += np.nan_to_num(wanted[:, i] - points[:, i])
    return space.project(old, space.follow(old, wanted, own))
