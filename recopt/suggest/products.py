"""Columns that are a constant times the product or the quotient of two others.

If c = k * a * b ** power, with a power of 1 or -1, then log c - log a - power * log b is the same
in every row. So between two rows, the change of log c is that of log a plus `power` times that of
log b. Sorting the changes finds the pairs that fit, without trying every pair.
"""

from collections.abc import Iterator

import numpy as np

from recopt.data.sampling import subsample
from recopt.numerics import Floats, Ints
from recopt.space.agreement import precision
from recopt.space.space import Space
from recopt.spec.expressions import new
from recopt.suggest.evidence import FEWEST_ROWS, amounts, names_at, sampled
from recopt.suggest.fit import DIGITS, Fit, scaled

_FEWEST_VALUES = 10
_PIVOTS = 8  # the rows that a pair must fit before it is tried on all
_ATTEMPTS = 3  # one wrong row among the pivots spoils an attempt
_COARSEST = 0.1  # the most that rounding may leave open of a pivot's logarithm
_MOST_PAIRS = 8
_LARGEST_RATIO = 2  # a quotient that is mostly below this looks like a share
_VALUES_FOR_PRECISION = 1000


def products(space: Space, positions: list[int]) -> Iterator[Fit]:
    """A formula for each such relation among the features at `positions`, the best first."""
    table = amounts(space, positions, sampled(space))
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(table))
    logs[np.isinf(logs)] = np.nan
    # One relation among three features has several forms: c = a * b, a = c / b, b = c / a.
    forms: dict[frozenset[int], list[Fit]] = {}
    for c, target in enumerate(positions):
        for a, b, power in _pairs(space, target, c, table, logs):
            with np.errstate(all="ignore"):
                factors = table[:, c] / (table[:, a] * table[:, b] ** power)
            factor = float(np.median(factors[np.isfinite(factors) & (factors != 0)]))
            fit = _with_factor(space, target, (positions[a], positions[b]), power, factor)
            if fit is not None:
                forms.setdefault(frozenset((target, *fit.operands)), []).append(fit)
    chosen = [_likeliest(space, fits) for fits in forms.values()]
    # Of two formulas for one column, the caller keeps the first.
    yield from sorted(chosen, key=lambda fit: (fit.misses, len(fit.expression.postfix)))


def _pairs(
    space: Space, target: int, c: int, table: Floats, logs: Floats
) -> list[tuple[int, int, int]]:
    """Each (a, b, power) for which column c looks proportional to a * b ** power.

    a, b and c are columns of `table` and of its `logs`. Column c holds the feature at `target`.
    """
    values, rows = np.unique(table[:, c], return_index=True)
    seen = subsample(space.seen[target].values, _VALUES_FOR_PRECISION)
    scale = space.schema.features[target].scale
    with np.errstate(all="ignore"):
        log_errors = 1.1 * precision(values, seen, scale) / np.abs(values)  # from rounding c
    usable = np.flatnonzero(log_errors <= _COARSEST)
    if len(values) < _FEWEST_VALUES or len(usable) < _PIVOTS or len(table) < FEWEST_ROWS:
        return []
    found = []
    rng = np.random.default_rng(0)
    for _ in range(_ATTEMPTS):
        pivots = rng.choice(usable, _PIVOTS, replace=False)
        pivots = pivots[np.argsort(log_errors[pivots])]
        base, others = pivots[0], pivots[1:]  # changes are taken from the most precise pivot
        changes = logs[rows[others]] - logs[rows[base]]
        errors = log_errors[others] + log_errors[base]
        for power in (1, -1):
            found += [(a, b, power) for a, b in _fitting_pairs(changes, errors, c, power)]
    return list(dict.fromkeys(found))[:_MOST_PAIRS]


def _fitting_pairs(changes: Floats, errors: Floats, c: int, power: int) -> list[tuple[int, int]]:
    """The columns (a, b) with ``a + power * b == c`` in each row of `changes`, within its error."""
    a, b = _matches(changes[0, c] - changes[0], power * changes[0], errors[0])
    for change, error in zip(changes[1:], errors[1:], strict=True):
        fits = np.abs(change[a] + power * change[b] - change[c]) <= error
        a, b = a[fits], b[fits]
    is_kept = (a != c) & (b != c)
    is_kept &= a <= b if power == 1 else a != b  # a * b is b * a, and a / a is constant
    # A column that is the same in all pivots explains nothing.
    is_kept &= changes[:, a].any(axis=0) & changes[:, b].any(axis=0)
    return list(zip(a[is_kept].tolist(), b[is_kept].tolist(), strict=True))


def _matches(wanted: Floats, offered: Floats, error: float) -> tuple[Ints, Ints]:
    """All (i, j), as two arrays, for which `wanted[i]` and `offered[j]` are within `error`."""
    order = np.argsort(offered)[: np.count_nonzero(~np.isnan(offered))]  # NaN sorts last
    # Each i matches the `counts[i]` entries of `order` from `first[i]` on.
    first = np.searchsorted(offered[order], wanted - error)
    counts = np.searchsorted(offered[order], wanted + error, side="right") - first
    i = np.repeat(np.arange(len(wanted)), counts)
    earlier_matches = np.cumsum(counts) - counts
    offsets = np.arange(len(i)) - earlier_matches[i]
    return i, order[first[i] + offsets]


def _with_factor(
    space: Space, target: int, operands: tuple[int, int], power: int, factor: float
) -> Fit | None:
    """``factor * a * b ** power``, with the fewest digits of `factor` that give the column."""
    a, b = map(new, names_at(space, operands))
    for digits in DIGITS:
        first = scaled(a if factor > 0 else -a, abs(factor), digits)
        fit = Fit(space, target, first * b if power == 1 else first / b)
        if fit.holds:
            return fit
    return None


def _likeliest(space: Space, fits: list[Fit]) -> Fit:
    """Of the forms of one relation, the one whose column looks computed and not recorded.

    Among those with the fewest misses, prefer in turn: a column with many distinct values, a small
    ratio, anything but a quotient that is always whole, and the last column.
    """
    fewest = min((fit.misses, fit.undefined) for fit in fits)
    fits = [fit for fit in fits if (fit.misses, fit.undefined) == fewest]
    most = max(len(space.seen[fit.target].values) for fit in fits)

    def rank(fit: Fit) -> tuple[bool, bool, bool, int]:
        values = space.seen[fit.target].values
        is_quotient = fit.expression.postfix[-1] == "/"
        is_ratio = is_quotient and bool(np.median(abs(values)) <= _LARGEST_RATIO)
        is_whole = is_quotient and not (values % 1).any()
        return len(values) >= 0.9 * most, is_ratio, not is_whole, fit.target

    return max(fits, key=rank)
