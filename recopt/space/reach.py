"""The interval that each feature of each row can reach under all rules and a cost ceiling."""

from typing import TYPE_CHECKING, Any

import numpy as np

from recopt.space.features import Kind
from recopt.space.joint import GuardedRow, RowTerm
from recopt.space.numbers import ROUNDING, RULE_TOLERANCE, Bools, Floats

if TYPE_CHECKING:
    from recopt.space.space import Space

_PROPAGATION_ROUNDS = 3


def reach(space: "Space", old: Floats, ceiling: Any = np.inf) -> tuple[Floats, Floats]:
    """Low and high ends, rows by features, that no allowed action within `ceiling` passes.

    Under per-feature rules both ends are themselves allowed values. Missing values give NaN.
    """
    low, high = old.copy(), old.copy()
    ceiling = np.broadcast_to(np.asarray(ceiling, dtype=np.float64), len(old))
    for i in np.flatnonzero(space.movable).tolist():
        domain, start = space.value_domains[i], old[:, i]
        lowest, highest = domain.ceil(start, -np.inf), domain.floor(start, np.inf)
        if domain.feature.is_ordered and np.isfinite(ceiling).any():
            floor = space.cost.floors[i]
            lowest = floor.reach(start, ceiling, np.where(np.isnan(start), start, lowest))
            highest = floor.reach(start, ceiling, np.where(np.isnan(start), start, highest))
        low[:, i], high[:, i] = _snapped(space, i, start, lowest, highest)
    for _ in range(_PROPAGATION_ROUNDS if space.is_coupled else 0):
        _propagate_links(space, old, low, high)
        for guarded in space.rows:
            if guarded.guard is None:
                _propagate_row(space, guarded, old, low, high)
    return low, high


def own_reach(
    space: "Space", i: int, old: Floats, low: Floats, high: Floats
) -> tuple[float, float]:
    """The least and the most own action of a follower, in one row whose reach is given."""
    least, most = low[i] - old[i], high[i] - old[i]
    for source, rate in space.links.sources[i]:
        if low[source] < high[source]:
            pushed = _scaled(rate, low[source] - old[source], high[source] - old[source])
            least, most = least - pushed[1], most - pushed[0]
    domain = space.domains[i]
    return float(max(least, domain.action_low)), float(min(most, domain.action_high))


def reachable_levels(space: "Space", i: int, old: Floats, ceiling: Any = np.inf) -> Bools:
    """Rows by levels: where an ordinal or a category may be under its own rules and `ceiling`."""
    levels = np.arange(len(space.schema.features[i].levels), dtype=np.float64)
    start = old[:, i, None]
    allowed = space.domains[i].ceil(start, levels) == levels
    return allowed & (space.cost.floors[i](start, levels) <= np.reshape(ceiling, (-1, 1)))


def _snapped(space: "Space", i: int, old: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    domain = space.value_domains[i]
    low, high = domain.ceil(old, np.fmin(low, old)), domain.floor(old, np.fmax(high, old))
    return np.where(np.isnan(old), old, low), np.where(np.isnan(old), old, high)


def _narrow(space: "Space", i: int, old: Floats, low: Floats, high: Floats, *ends: Any) -> None:
    """Intersect feature i's interval with one computed in floating point."""
    lowest, highest = ends
    feature = space.schema.features[i]
    discrete = space.value_domains[i].is_discrete or i in space.links.sources
    share: Any = RULE_TOLERANCE * (1.0 if discrete else 1e-6)
    share = np.where((lowest == old[:, i]) & (highest == old[:, i]), 0.0, share)

    def noise(end: Any) -> Floats:
        size = np.fmax(np.fmax(np.abs(end), np.abs(old[:, i])), feature.scale)
        most = np.inf if feature.kind is Kind.REAL else 0.25 + ROUNDING * size
        return np.fmin(share * size, most)

    lowest = np.fmax(low[:, i], lowest - noise(lowest))
    highest = np.fmin(high[:, i], highest + noise(highest))
    low[:, i], high[:, i] = _snapped(space, i, old[:, i], lowest, highest)


def _scaled(factor: float, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    if factor == 0:
        return np.zeros_like(low), np.zeros_like(high)
    return (factor * low, factor * high) if factor > 0 else (factor * high, factor * low)


def _propagate_links(space: "Space", old: Floats, low: Floats, high: Floats) -> None:
    def change(i: int) -> tuple[Floats, Floats]:
        stuck = np.isnan(old[:, i])
        return np.where(stuck, 0, low[:, i] - old[:, i]), np.where(stuck, 0, high[:, i] - old[:, i])

    for follower, pairs in space.links.sources.items():
        domain, start = space.domains[follower], old[:, follower]
        parts = [_scaled(rate, *change(source)) for source, rate in pairs]
        parts.append((np.full(len(old), domain.action_low), np.full(len(old), domain.action_high)))
        least, most = (sum(part[end] for part in parts) for end in (0, 1))
        _narrow(space, follower, old, low, high, start + least, start + most)
        free = ~domain.feature.is_stuck(start)
        for k, (source, rate) in enumerate(pairs):
            others = parts[:k] + parts[k + 1 :]
            least = np.where(free, change(follower)[0] - sum(p[1] for p in others), -np.inf)
            most = np.where(free, change(follower)[1] - sum(p[0] for p in others), np.inf)
            if rate != 0:
                least, most = _scaled(1 / rate, least, most)
                _narrow(
                    space, source, old, low, high, old[:, source] + least, old[:, source] + most
                )


def _propagate_row(
    space: "Space", guarded: GuardedRow, old: Floats, low: Floats, high: Floats
) -> None:
    row = guarded.row
    at_rest, slack = row.value(old, old)
    allowance = guarded.allowance(space.schema, old)
    for sign in (1.0, -1.0) if row.is_equality else (1.0,):
        terms = {
            i: [t for t in row.terms if t.feature == i and t.when != "old"] for i in row.moving
        }
        gains = {i: _least_change(terms[i], sign, old, low, high) for i in terms}
        for i, own_terms in terms.items():
            slope = sign * sum(term.coefficient for term in own_terms)
            if slope == 0 or any(term.table is not None for term in own_terms):
                continue
            room = allowance - sign * at_rest - sum(g for j, g in gains.items() if j != i)
            room = room + slack * space.value_domains[i].is_discrete
            end = old[:, i] + np.where(np.isinf(allowance), np.inf, room) / slope
            _narrow(space, i, old, low, high, *((-np.inf, end) if slope > 0 else (end, np.inf)))


def _least_change(
    terms: list[RowTerm], sign: float, old: Floats, low: Floats, high: Floats
) -> Floats:
    """The most that one feature's terms can take off a row's left side, as a negative number."""
    total = np.zeros(len(old))
    for term in terms:
        start = old[:, term.feature]
        if term.table is None:
            ends = low[:, term.feature] - start, high[:, term.feature] - start
            total = total + _scaled(sign * term.coefficient, *ends)[0]
        else:
            total = total + (sign * term.coefficient * term.table).min() - sign * term.at(start)
    return total
