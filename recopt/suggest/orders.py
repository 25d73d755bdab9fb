"""Comparisons `a <= b` that nearly all rows keep, and that unrelated columns would not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recopt.audits.guarantees import percent
from recopt.numerics import Floats
from recopt.space.space import Space
from recopt.spec.expressions import Expression, FeatureComparison, If, new
from recopt.suggest.evidence import (
    FEWEST_ROWS,
    MOST_BROKEN,
    Finding,
    amounts,
    kept_by,
    names_at,
    numbers,
    sampled,
    written,
)

# "By chance" is the share that would break an order if the two columns were paired at random.
_LEAST_CHANCE = 0.01  # or a tenth of that, if rows pile up at the limit
_STRONG_CHANCE = 0.05  # below this, rows must also press against the limit
_RARER = 10  # how many times more rarely than by chance the rows must break it
_MOST_LUCK = 1e-5  # the probability that unrelated columns keep it so well
_NEAR = 0.1
_WIDER, _FAR_WIDER = 10, 100  # one range against the other


class Order(NamedTuple):
    """With a `floor`, the two ranges meet only there: `low` is at most that where `high` is."""

    low: int
    high: int
    rows: int
    broken: int
    by_chance: float
    floor: float | None


def orders(space: Space) -> list[Finding]:
    features = space.schema.features
    flags = (i for i, f in enumerate(features) if f.levels == (False, True) and not f.is_ignored)
    positions = sorted([*numbers(space), *(i for i in flags if features[i].is_ordered)])
    if len(positions) < 2:
        return []
    # A formula says all that there is to say about its result against its operands.
    tied = {frozenset((i, j)) for i, each in space.derived.items() for j in each.operands}
    pairs = (pair for pair in _screened(space, positions) if frozenset(pair) not in tied)
    found = [order for pair in pairs if (order := _measured(space, *pair))]
    stated = set(_stated(space))
    whole = _not_implied(space, [order for order in found if order.floor is None], stated)
    stated |= {(order.low, order.high) for order in whole}
    at_floors = _not_implied(space, [order for order in found if order.floor is not None], stated)
    needed = (order for order in whole + at_floors if space.movable[[order.low, order.high]].any())
    findings = (_finding(space, order) for order in needed)
    return [finding for finding in findings if finding.rule not in space.rules]


def _screened(space: Space, positions: list[int]) -> Iterator[tuple[int, int]]:
    """The pairs that a sample keeps in order much better than it does when shifted by a row."""
    table = np.ascontiguousarray(amounts(space, positions, sampled(space)).T)
    for high, column in zip(positions, table, strict=True):
        broken = np.count_nonzero(table > column, axis=1)
        rare = np.flatnonzero(broken <= 3 + 3 * MOST_BROKEN * len(column))
        by_chance = np.count_nonzero(table[rare] > np.roll(column, 1), axis=1)
        for k in rare[by_chance >= 2 * broken[rare] + 3].tolist():
            if positions[k] != high:
                yield positions[k], high


def _measured(space: Space, low: int, high: int) -> Order | None:
    from scipy.special import pdtr

    table = amounts(space, [low, high])
    a, b = table[~np.isnan(table).any(axis=1)].T
    rows, broken = len(a), int((a > b).sum())
    if rows < FEWEST_ROWS or broken > MOST_BROKEN * rows or (a == b).all():
        return None
    sorted_b = np.sort(b)
    chances = 1 - np.searchsorted(np.sort(a), sorted_b, side="right") / rows
    expected = chances.sum()
    piles_up = ((a == b) & (b > sorted_b[0])).sum() >= expected / 2
    least = _LEAST_CHANCE / (10 if piles_up else 1)
    if expected < max(least * rows, _RARER * broken) or pdtr(broken, expected) > _MOST_LUCK:
        return None
    is_above_floor = sorted_b > sorted_b[0]
    is_weak, elsewhere = expected < _STRONG_CHANCE * rows, chances[is_above_floor].sum()
    widths = np.ptp(b) / (np.ptp(a) or np.inf)
    if (widths > _WIDER and elsewhere <= is_weak * expected / 20) or (
        is_weak and widths > _FAR_WIDER
    ):
        # A count stays below a sum of money only because one is 0 where the other is.
        broken = int((a[b == sorted_b[0]] > sorted_b[0]).sum())
        expected = chances[~is_above_floor].sum()
        order = Order(low, high, rows, broken, expected / rows, written(sorted_b[0], 17))
        return order if expected >= max(_LEAST_CHANCE * rows, _RARER * broken) else None
    if is_weak and _near(a, b) < max(3 * broken, expected / 10):
        return None
    return Order(low, high, rows, broken, expected / rows, None)


def _near(a: Floats, b: Floats) -> int:
    """How many rows keep the order only just."""
    return int(((a <= b) & (b - a <= _NEAR * np.abs(b))).sum())


def _not_implied(space: Space, found: list[Order], stated: set[tuple[int, int]]) -> list[Order]:
    """Drop each order to which others lead, through features that its rows have a value for."""
    above: dict[int, list[int]] = {}
    found = [order for order in found if (order.low, order.high) not in stated]
    for low, high in [*stated, *((order.low, order.high) for order in found)]:
        above.setdefault(low, []).append(high)
    gaps = {i: np.isnan(amounts(space, [i])[:, 0]) for i in {*above, *(o.high for o in found)}}
    kept = []
    # Of two that imply each other, the later stays: one without a formula, or else the stronger.
    for order in sorted(
        found, key=lambda o: (not {o.low, o.high} & set(space.derived), o.by_chance)
    ):
        above[order.low].remove(order.high)
        is_read, reached, waiting = ~(gaps[order.low] | gaps[order.high]), {order.low}, [order.low]
        while waiting and order.high not in reached:
            for i in set(above.get(waiting.pop(), ())) - reached:
                reached.add(i)
                if i in above and (gaps[i] & is_read).sum() <= MOST_BROKEN * order.rows:
                    waiting.append(i)
        if order.high not in reached:
            above[order.low].append(order.high)
            kept.append(order)
    return kept[::-1]


def _stated(space: Space) -> Iterator[tuple[int, int]]:
    """The orders that the problem's comparisons and sums enforce, as (low, high)."""
    for rule in space.rules:
        if isinstance(rule, FeatureComparison) and isinstance(rule.right, Expression | int | float):
            if rule.sense in ("<=", "<", "=="):
                yield from _enforced(space, rule.left - rule.right)
            if rule.sense in (">=", ">", "=="):
                yield from _enforced(space, rule.right - rule.left)
    for derivation in space.derived.values():
        if derivation.expression.is_linear:
            excess = derivation.expression - new(derivation.feature.name)
            yield from (*_enforced(space, excess), *_enforced(space, -excess))


def _enforced(space: Space, excess: Expression) -> Iterator[tuple[int, int]]:
    """If `excess` <= 0 reads ``a + ... <= b`` and no term can be negative, then a <= b."""
    places = [space.schema.positions[term.name] for term in excess.terms]
    limits = [k for k, term in enumerate(excess.terms) if term.coefficient < 0]
    if len(limits) != 1 or excess.constant < 0 or any(t.when != "new" for t in excess.terms):
        return
    unit, others = -excess.terms[limits[0]].coefficient, set(range(len(places))) - set(limits)
    signed = {k for k in others if space.seen[places[k]].low < 0}
    for k in others:
        weight = excess.terms[k].coefficient
        if (weight == unit and signed <= {k}) or (weight > unit and not signed):
            yield places[k], places[limits[0]]


def _finding(space: Space, order: Order) -> Finding:
    low, high = map(new, names_at(space, (order.low, order.high)))
    return Finding(
        low <= high if order.floor is None else If(high <= order.floor, then=low <= order.floor),
        f"Holds in {kept_by(order.rows - order.broken, order.rows)}. Paired at random, "
        f"{percent(order.by_chance)} would break it.",
    )
