"""Find the rows that can go where a model's rounding exceeds its allowance, and by how much."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recopt.backends.base import Task
from recopt.models.structures.allowance import RoundingAllowance
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach
from recopt.space.space import Space

BEYOND_ALLOWANCE = (
    "this row or its bounds lie so far outside `data` that the model's rounding may exceed its "
    "allowance; add such rows to `data`, narrow the Bounds, or compute in float64"
)
_OPEN_SIDE = 1e3  # a side is open if it ends this many times a feature's size away
# What allowances may be multiplied by. A problem is compiled once for each factor that it needs.
_FACTORS = 2.0 ** np.arange(1, 17)
_DISTANCES = (64.0, 1 / 16)  # from `data`: what float64 mostly covers, and what float32 does
_UNBOUNDED = 1e100  # stands in for an infinite factor, so that its product with 0 is a number


class Uncovered(NamedTuple):
    """The rows whose bounds an allowance does not cover, and the box that each one reaches."""

    positions: Ints
    low: Floats
    high: Floats


def withdraw_uncovered(task: Task) -> Uncovered:
    """Set such rows' bounds in `task.known` to 0, and give the reason."""
    known = task.known
    uncovered = find_uncovered(task.compiled, task.rows, known.bound, task.cost_cutoff)
    known.bound[uncovered.positions] = 0.0
    known.reason[uncovered.positions] = BEYOND_ALLOWANCE
    return uncovered


def find_uncovered(
    compiled: Compiled, rows: Floats, bounds: Floats, cost_cutoff: float = np.inf
) -> Uncovered:
    """A bound speaks of all actions that cost less, so the allowances must cover all of those."""
    positions = np.flatnonzero(bounds > 0)
    none = Uncovered(positions[:0], rows[:0], rows[:0])
    if len(positions) == 0 or not _allowances(compiled):
        return none
    keeps_to_data = compiled.cached(_keeps_to_data, lambda: _keeps_to_data(compiled.space))
    if not keeps_to_data and compiled.cached(_covers_data, lambda: _covers_data(compiled)):
        positions = positions[distance_from_data(compiled.space, rows[positions]) > 0]
        if len(positions) == 0:
            return none
    old = rows[positions]
    if keeps_to_data:
        low = high = old  # the range of `data` is covered, so only the row itself may not be
    else:
        low, high = reach(compiled.space, old, np.minimum(bounds[positions], cost_cutoff))
    low, high = _counted_box(compiled.space, old, low, high)
    fails = ~_allowances_hold(compiled, low, high)
    return Uncovered(positions[fails], low[fails], high[fails])


def covering_factor(compiled: Compiled, low: Floats, high: Floats) -> float | None:
    """The least of a few fixed factors under which all allowances cover one box of `Uncovered`."""
    needed = _factor_needed(compiled, low, high)
    return next((factor for factor in _FACTORS.tolist() if factor >= needed), None)


def covered_distance(compiled: Compiled) -> float:
    """A `distance_from_data` up to which all allowances are known to hold. It may be infinite."""
    return compiled.cached(_covered_distance, lambda: _covered_distance(compiled))


def factors_at(compiled: Compiled, points: Floats) -> Floats:
    """For each encoded point, a factor under which all allowances cover it; 1 if they do already.

    Points that lie about equally far from `data` share one, so that few bounds are computed.
    """
    factors = np.ones(len(points))
    points = np.where(np.isinf(points), np.nan, points)  # no model is shown an infinite value
    low, high = _counted_box(compiled.space, points, points, points)

    def factor_for(at: Bools) -> float:
        return _factor_needed(compiled, np.fmin.reduce(low[at]), np.fmax.reduce(high[at]))

    distance = distance_from_data(compiled.space, points)
    is_outside = distance > covered_distance(compiled)
    if not is_outside.any() or factor_for(is_outside) <= 1:
        return factors
    _, magnitude = np.frexp(1 + distance)
    for each in np.unique(magnitude[is_outside]):
        at = is_outside & (magnitude == each)
        factors[at] = max(factor_for(at), 1.0)
    return factors


def distance_from_data(
    space: Space, points: Floats, features: Sequence[int] | None = None
) -> Floats:
    """How far each point's farthest value lies beyond the range of `data`, in such ranges.

    Missing values and special codes do not count. If `features` is given, `points` has only their
    columns, in that order.
    """
    if features is None:
        features = range(points.shape[1])
    distance = np.zeros(len(points))
    for values, i in zip(points.T, features, strict=True):
        seen = space.seen[i]
        beyond = np.maximum(seen.low - values, values - seen.high) / seen.scale("range")
        beyond[space.schema.features[i].is_stuck(values)] = 0.0
        distance = np.fmax(distance, beyond)
    return distance


def are_covered(compiled: Compiled, old: Floats, low: Floats, high: Floats) -> Bools:
    """For each row, whether every allowance holds from `low` to `high`. All are rows by features.

    An open side counts only up to `old`.
    """
    return _allowances_hold(compiled, *_counted_box(compiled.space, old, low, high))


def _counted_box(space: Space, old: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """`low` and `high` without their open sides and special codes."""
    far = _OPEN_SIDE * (np.abs(old) + [seen.scale("range") for seen in space.seen])
    low = np.where(np.abs(low) > far, old, low)
    high = np.where(np.abs(high) > far, old, high)
    for i, feature in enumerate(space.schema.features):
        if feature.special:  # the allowances count these codes apart
            is_special = np.isin(old[:, i], feature.special_codes)
            low[is_special, i] = high[is_special, i] = np.nan
    return low, high


def _factor_needed(compiled: Compiled, low: Floats, high: Floats) -> float:
    """What all allowances must be multiplied by, to hold in the one box from `low` to `high`."""
    with np.errstate(over="ignore"):  # a ratio has no limit near its pole
        needed = [allowance.factor_needed(low, high) for allowance in _allowances(compiled)]
    return float(np.fmin(np.max(needed), _UNBOUNDED))


def _allowances_hold(compiled: Compiled, low: Floats, high: Floats) -> Bools:
    covered = np.ones(len(low), dtype=bool)
    for allowance in _allowances(compiled):
        covered &= allowance.covers(low, high)
    return covered


def _allowances(compiled: Compiled) -> list[RoundingAllowance]:
    """Those of all linear models and networks, each once."""

    def gather() -> list[RoundingAllowance]:
        networks = [part for part in compiled.reading_parts if isinstance(part, Network)]
        by_identity = {id(each): each for network in networks for each in network.allowances}
        return list(by_identity.values())

    return compiled.cached(RoundingAllowance, gather)


def _covered_distance(compiled: Compiled) -> float:
    allowances = _allowances(compiled)
    if not allowances:
        return np.inf
    inputs = (each for allowance in allowances for each in allowance.rounding.inputs)
    if any(each.curved.any() for each in inputs):
        return 0.0  # a curved step would be called on values that no row reaches
    ranges = [(seen.low, seen.high, seen.scale("range")) for seen in compiled.space.seen]
    low, high, width = np.array(ranges).T
    for distance in _DISTANCES:
        if _factor_needed(compiled, low - distance * width, high + distance * width) <= 1:
            return distance
    return 0.0


def _keeps_to_data(space: Space) -> bool:
    """Whether no action takes a number beyond both its old value and the range of `data`."""
    for domain, seen, is_movable in zip(
        space.value_domains, space.seen, space.movable, strict=True
    ):
        is_wider = domain.low < seen.low or domain.high > seen.high or any(domain.drift)
        if is_movable and domain.feature.is_numeric and is_wider:
            return False
    return True


def _covers_data(compiled: Compiled) -> bool:
    """Whether the allowances hold wherever a row within the range of `data` can go.

    If so, a short wait does not make it necessary to compute each row's reach.
    """
    space = compiled.space
    low, high = np.full((2, 1, len(space.schema)), np.nan)
    for i in np.flatnonzero(space.movable).tolist():
        domain, seen = space.value_domains[i], space.seen[i]
        if domain.feature.is_numeric:
            low[0, i] = domain.bounds(seen.low)[0]
            high[0, i] = domain.bounds(seen.high)[1]
    if np.isinf(low).any() or np.isinf(high).any():
        return False
    return all(allowance.covers(low, high)[0] for allowance in _allowances(compiled))
