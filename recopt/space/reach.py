"""The interval that each feature of each row can reach under all rules and a cost cutoff."""

from typing import TYPE_CHECKING, Any

import numpy as np

from recopt.data.features import Kind
from recopt.numerics import Bools, Floats
from recopt.space.domains import Domain
from recopt.space.joint import GuardedRow, RowTerm, amounts
from recopt.tolerances import ROUNDING, RULE_TOLERANCE

if TYPE_CHECKING:
    from recopt.space.space import Space

_PROPAGATION_ROUNDS = 3


def reach(space: "Space", old: Floats, cost_cutoff: Any = np.inf) -> tuple[Floats, Floats]:
    """Low and high ends, rows by features, that no allowed action within `cost_cutoff` passes.

    Under per-feature rules both ends are themselves allowed values. What stays missing gives NaN.
    """
    low, high = old.copy(), old.copy()
    cost_cutoff = np.broadcast_to(np.asarray(cost_cutoff, dtype=np.float64), len(old))
    for features, domain in space.movable_stacks:
        start = old[:, features]
        ends = domain.ceil(start, -np.inf), domain.floor(start, np.inf)
        lowest, highest = (np.where(np.isnan(start), start, end) for end in ends)
        if domain.feature.is_ordered and np.isfinite(cost_cutoff).any():
            for k, i in enumerate(features.tolist()):
                for end in (lowest, highest):
                    end[:, k] = space.cost.lower_curves[i].reach(
                        start[:, k], cost_cutoff, end[:, k]
                    )
            lowest, highest = _snapped(domain, start, lowest, highest)
        low[:, features], high[:, features] = lowest, highest
    for _ in range(_PROPAGATION_ROUNDS if space.is_coupled else 0):
        before = low.tobytes(), high.tobytes()
        _propagate_waits(space, old, low, high)
        _propagate_links(space, old, low, high)
        _propagate_formulas(space, old, low, high)
        for guarded in space.guarded_rows:
            if guarded.guard is None:
                _propagate_row(space, guarded, old, low, high)
        if before == (low.tobytes(), high.tobytes()):
            break
    return low, high


def own_reach(
    space: "Space", i: int, old: Floats, low: Floats, high: Floats
) -> tuple[float, float]:
    """The least and the most own action of a follower, in one row whose reach is given."""
    least, most = low[i] - old[i], high[i] - old[i]
    for source, rate, table in space.links.into(i):
        if low[source] < high[source]:
            pushed = _scaled(rate, *_change(source, table, old, low, high))
            least, most = least - pushed[1], most - pushed[0]
    domain = space.domains[i]
    return float(max(least, domain.action_low)), float(min(most, domain.action_high))


def reachable_levels(space: "Space", i: int, old: Floats, cost_cutoff: Any = np.inf) -> Bools:
    """Rows by levels: where an ordinal or a category may be under its own rules and
    `cost_cutoff`."""
    levels = np.arange(len(space.schema.features[i].levels), dtype=np.float64)
    start = old[:, i, None]
    allowed = space.value_domains[i].ceil(start, levels) == levels
    return allowed & (space.cost.lower_curves[i](start, levels) <= np.reshape(cost_cutoff, (-1, 1)))


def _snapped(domain: Domain, old: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    low, high = domain.ceil(old, np.fmin(low, old)), domain.floor(old, np.fmax(high, old))
    return np.where(np.isnan(old), old, low), np.where(np.isnan(old), old, high)


def _narrow(space: "Space", i: int, old: Floats, low: Floats, high: Floats, *ends: Any) -> None:
    """Intersect feature i's interval with one computed in floating point."""
    lowest, highest = ends
    feature = space.schema.features[i]
    discrete = space.value_domains[i].is_discrete or i in space.links.sources or i in space.derived
    share: Any = RULE_TOLERANCE * (1.0 if discrete else 1e-6)
    share = np.where((lowest == old[:, i]) & (highest == old[:, i]), 0.0, share)

    def noise(end: Any) -> Floats:
        size = np.fmax(np.fmax(np.abs(end), np.abs(old[:, i])), feature.scale)
        most = np.inf if feature.kind is Kind.REAL else 0.25 + ROUNDING * size
        return np.fmin(share * size, most)

    lowest = np.fmax(low[:, i], lowest - noise(lowest))
    highest = np.fmin(high[:, i], highest + noise(highest))
    at = ~np.isnan(old[:, i])  # a derived feature that is missing has ends from its formula
    at &= (lowest > low[:, i]) | (highest < high[:, i])
    if at.any():
        snapped = _snapped(space.value_domains[i], old[at, i], lowest[at], highest[at])
        low[at, i], high[at, i] = snapped


def _scaled(factor: float, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    if factor == 0:
        return np.zeros_like(low), np.zeros_like(high)
    return (factor * low, factor * high) if factor > 0 else (factor * high, factor * low)


def _change(
    i: int, table: Floats | None, old: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The least and the most that an end of a link changes by."""
    start, least, most = amounts(old[..., i], table), low[..., i], high[..., i]
    if table is not None:
        levels = np.arange(len(table))
        inside = (least[..., None] <= levels) & (levels <= most[..., None])
        least, most = np.where(inside, table, 1).min(axis=-1), (inside * table).max(axis=-1)
    return np.where(np.isnan(start), 0, least - start), np.where(np.isnan(start), 0, most - start)


def _propagate_links(space: "Space", old: Floats, low: Floats, high: Floats) -> None:
    for follower in space.links.sources:
        domain, start = space.domains[follower], old[:, follower]
        links, column = space.links.into(follower), space.links.follower_tables.get(follower)
        parts = [_scaled(rate, *_change(i, table, old, low, high)) for i, rate, table in links]
        parts.append((np.full(len(old), domain.action_low), np.full(len(old), domain.action_high)))
        least, most = (sum(part[end] for part in parts) for end in (0, 1))
        if column is not None:  # a column that changes may take its group to any level
            rests = (least == 0) & (most == 0)
            least, most = np.where(rests, 0.0, -np.inf), np.where(rests, 0.0, np.inf)
        _narrow(space, follower, old, low, high, start + least, start + most)
        free, change = ~domain.feature.is_stuck(start), _change(follower, column, old, low, high)
        for k, (source, rate, table) in enumerate(links):
            others = parts[:k] + parts[k + 1 :]
            least = np.where(free, change[0] - sum(p[1] for p in others), -np.inf)
            most = np.where(free, change[1] - sum(p[0] for p in others), np.inf)
            if rate != 0 and table is None:
                least, most = _scaled(1 / rate, least, most)
                _narrow(
                    space, source, old, low, high, old[:, source] + least, old[:, source] + most
                )


def _propagate_waits(space: "Space", old: Floats, low: Floats, high: Floats) -> None:
    """No feature waits for longer than any other can."""
    for wait in space.waits:
        stuck = {i: space.schema.features[i].is_stuck(old[:, i]) for i in wait.features}
        lengths = [np.where(stuck[i], wait.at_most, high[:, i] - old[:, i]) for i in wait.features]
        for i in wait.features:
            _narrow(
                space, i, old, low, high, old[:, i], old[:, i] + np.rint(np.min(lengths, axis=0))
            )


def _propagate_formulas(space: "Space", old: Floats, low: Floats, high: Floats) -> None:
    for i, derivation in space.derived.items():
        domain, start = space.value_domains[i], old[:, i]
        least, most = derivation.enclosure(old, low, high)
        least, most = domain.ceil(start, least), domain.floor(start, most)
        is_known = least <= most
        low[:, i] = np.where(is_known, np.fmax(least, low[:, i]), start)
        high[:, i] = np.where(is_known, np.fmin(most, high[:, i]), start)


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
            room = room + slack * (space.value_domains[i].is_discrete or i in space.derived)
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
