"""Columns that are a constant times the product or the quotient of two others.

If c = k * a * b, then log c - log a - log b is the same in every row. So between two rows, the
change of log c is the sum of those of log a and log b, and sorting finds the pairs that fit.
"""

from collections.abc import Iterator

import numpy as np

from recopt.numerics import Floats, Ints
from recopt.space.agreement import precision
from recopt.space.space import Space
from recopt.spec.expressions import new
from recopt.suggest.evidence import FEWEST_ROWS, amounts, names_at, sampled
from recopt.suggest.fit import DIGITS, Fit, scaled

_FEWEST_VALUES = 10
_PIVOTS = 8  # the rows that a pair must fit before it is tried on all
_ATTEMPTS = 3  # a row that is wrong, or has a stand-in for a division by 0, spoils one
_COARSEST = 0.1  # the most that rounding may leave open of a pivot's logarithm
_MOST_PAIRS = 8
_LARGEST_RATIO = 2


def products(space: Space, positions: list[int]) -> Iterator[Fit]:
    table = amounts(space, positions, sampled(space))
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(table))
    logs[np.isinf(logs)] = np.nan
    forms: dict[frozenset[int], list[Fit]] = {}
    for c, target in enumerate(positions):
        for a, b, power in _pairs(space, target, c, table, logs):
            with np.errstate(all="ignore"):
                factors = table[:, c] / (table[:, a] * table[:, b] ** power)
            factor = float(np.median(factors[np.isfinite(factors) & (factors != 0)]))
            if fit := _with_factor(space, target, (positions[a], positions[b]), power, factor):
                forms.setdefault(frozenset((target, *fit.operands)), []).append(fit)
    chosen = [_likeliest(space, fits) for fits in forms.values()]
    # Of two formulas for one column, the caller keeps the first.
    yield from sorted(chosen, key=lambda fit: (fit.misses, len(fit.expression.postfix)))


def _pairs(
    space: Space, target: int, c: int, table: Floats, logs: Floats
) -> list[tuple[int, int, int]]:
    """Columns a and b, and a power of 1 or -1, such that column c goes as a * b ** power."""
    values, rows = np.unique(table[:, c], return_index=True)
    feature, seen = space.schema.features[target], space.seen[target].values
    with np.errstate(all="ignore"):
        slack = (
            1.1 * precision(values, seen[:: len(seen) // 1000 + 1], feature.scale) / np.abs(values)
        )
    usable = np.flatnonzero(slack <= _COARSEST)
    if len(values) < _FEWEST_VALUES or len(usable) < _PIVOTS or len(table) < FEWEST_ROWS:
        return []
    found: dict[tuple[int, int, int], None] = {}
    rng = np.random.default_rng(0)
    for _ in range(_ATTEMPTS):
        pivots = rng.choice(usable, _PIVOTS, replace=False)
        pivots = pivots[np.argsort(slack[pivots])]
        changes = logs[rows[pivots[1:]]] - logs[rows[pivots[0]]]
        errors = slack[pivots[1:]] + slack[pivots[0]]
        for power in (1, -1):
            a, b = _matches(changes[0, c] - changes[0], power * changes[0], errors[0])
            for change, error in zip(changes[1:], errors[1:], strict=True):
                fits = np.abs(change[a] + power * change[b] - change[c]) <= error
                a, b = a[fits], b[fits]
            is_new = (a != c) & (b != c) & (a <= b if power == 1 else a != b)
            # A column that is the same in all pivots explains nothing.
            is_new &= changes[:, a].any(axis=0) & changes[:, b].any(axis=0)
            found |= {
                (int(i), int(j), power): None for i, j in zip(a[is_new], b[is_new], strict=True)
            }
    return list(found)[:_MOST_PAIRS]


def _matches(wanted: Floats, offered: Floats, error: float) -> tuple[Ints, Ints]:
    """Each pair of positions at which `wanted` and `offered` are within `error`."""
    order = np.argsort(offered)[: np.count_nonzero(~np.isnan(offered))]
    first = np.searchsorted(offered[order], wanted - error)
    counts = np.searchsorted(offered[order], wanted + error, side="right") - first
    starts = np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.repeat(np.arange(len(wanted)), counts), order[starts + np.arange(counts.sum())]


def _with_factor(
    space: Space, target: int, operands: tuple[int, int], power: int, factor: float
) -> Fit | None:
    a, b = map(new, names_at(space, operands))
    for digits in DIGITS:
        first = scaled(a if factor > 0 else -a, abs(factor), digits)
        if (fit := Fit(space, target, first * b if power == 1 else first / b)).holds:
            return fit
    return None


def _likeliest(space: Space, fits: list[Fit]) -> Fit:
    """Of the ways to solve one relation, that whose column looks computed and not recorded.

    It has the most different values. If that leaves a choice, it is a small ratio, or else it is
    no quotient that always comes out whole, or else it comes last.
    """
    fewest = min((fit.misses, fit.holes) for fit in fits)
    fits = [fit for fit in fits if (fit.misses, fit.holes) == fewest]
    most = max(len(space.seen[fit.target].values) for fit in fits)

    def rank(fit: Fit) -> tuple[bool, bool, bool, int]:
        values = space.seen[fit.target].values
        is_quotient = fit.expression.postfix[-1] == "/"
        is_ratio = is_quotient and bool(np.median(abs(values)) <= _LARGEST_RATIO)
        is_whole = is_quotient and not (values % 1).any()
        return len(values) >= 0.9 * most, is_ratio, not is_whole, fit.target

    return max(fits, key=rank)
