"""Columns that are a weighted sum of others, found by regressing each on those before it."""

from collections.abc import Iterator

import numpy as np

from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.expressions import Expression, new
from recopt.suggest.evidence import FEWEST_ROWS, SAMPLED_ROWS, amounts, sampled, written
from recopt.suggest.fit import DIGITS, Fit, scaled
from recopt.tolerances import DEPENDENT_COLUMN_VARIANCE

_MOST_TERMS = 24
_MOST_UNEXPLAINED = 0.05  # of a column's variance; rounding and a few wrong rows leave this much
_TRIMMED = 0.98  # rows whose error is far beyond this quantile are left out of a regression
_TRIMMING_ROUNDS = 2  # regressions that only find those rows, before any term is dropped
_STANDARD_ERRORS = 6  # a term is needed if its weight is this far from 0


def sums(space: Space, positions: list[int]) -> Iterator[Fit]:
    """A formula for each linear relation among the features at `positions`.

    The Cholesky factor of the correlation matrix grows by one column at a time. A column's
    squared pivot is the share of its variance that those before it leave unexplained, so a small
    pivot marks a column that is nearly their weighted sum.
    """
    from scipy.linalg import solve_triangular

    rows = sampled(space, max(SAMPLED_ROWS, 2 * len(positions)))
    kept, table = _complete(amounts(space, positions, rows))
    positions = [positions[k] for k in kept]
    spreads = table.std(axis=0)
    standardized = (table - table.mean(axis=0)) / spreads
    correlations = standardized.T @ standardized / len(standardized)
    factor = np.zeros_like(correlations)
    basis: list[int] = []  # the columns in `factor`
    for k in range(len(positions)):
        size = len(basis)
        if size > len(table) - FEWEST_ROWS // 2:
            return  # with no more rows than columns, every column is a sum of the others
        lower = factor[:size, :size]
        next_row = np.zeros(0)
        if size:
            next_row = solve_triangular(lower, correlations[basis, k], lower=True)
        unexplained = 1 - next_row @ next_row
        fit = None
        if unexplained <= _MOST_UNEXPLAINED:
            weights = solve_triangular(lower.T, next_row)
            heaviest = np.argsort(-np.abs(weights))[:_MOST_TERMS]
            terms, weights = _needed_terms(standardized, np.sort(np.array(basis)[heaviest]), k)
            if len(terms):
                columns = [*terms, k]
                relation = np.append(weights, -1.0) / spreads[columns]
                related = [positions[j] for j in columns]
                fit = _as_formula(space, related, relation, table[:, columns])
        if fit is not None:
            yield fit
            if fit.target != positions[k]:
                # The result is in the basis, and a column is derived only once, so start afresh.
                yield from sums(space, [i for i in positions if i != fit.target])
                return
        elif unexplained > DEPENDENT_COLUMN_VARIANCE:
            factor[size, :size] = next_row
            factor[size, size] = np.sqrt(unexplained)
            basis.append(k)


def _complete(table: Floats) -> tuple[Ints, Floats]:
    """A part of `table` without missing values or constant columns: its columns, and its cells.

    Columns join, the fullest first, as long as they leave enough complete rows.
    """
    is_missing = np.isnan(table)
    is_complete = np.ones(len(table), dtype=bool)
    enough = min(max(len(table) // 20, table.shape[1] + FEWEST_ROWS), len(table) // 2)
    kept = []
    for k in np.argsort(is_missing.sum(axis=0), kind="stable"):
        if (is_complete & ~is_missing[:, k]).sum() >= enough:
            is_complete &= ~is_missing[:, k]
            kept.append(k)
    complete = table[is_complete]
    # Subtracting the first row makes a constant column exactly 0, whatever its mean rounds to.
    varying = [k for k in sorted(kept) if np.std(complete[:, k] - complete[:1, k]) > 0]
    return np.array(varying, dtype=np.int64), complete[:, varying]


def _needed_terms(standardized: Floats, terms: Ints, k: int) -> tuple[Ints, Floats]:
    """The columns among `terms` that column `k` depends on, and their weights.

    It repeats a least-squares fit, leaving out the rows that fit worst and the terms whose weight
    could be noise, until every term is needed.
    """
    column = standardized[:, k]
    is_inlier = np.ones(len(standardized), dtype=bool)
    weights = np.zeros(0)
    for attempt in range(_MOST_TERMS):
        design = np.column_stack([standardized[:, terms], np.ones(len(standardized))])
        inverse = np.linalg.pinv(design[is_inlier])
        weights = inverse @ column[is_inlier]
        errors = np.abs(design @ weights - column)
        noise = max(float(np.sqrt(np.mean(errors[is_inlier] ** 2))), 1e-10)
        least_weights = _STANDARD_ERRORS * noise * np.linalg.norm(inverse, axis=1)
        is_needed = (np.abs(weights) > least_weights)[:-1]  # the last weight is the intercept
        is_inlier = errors <= max(3 * np.quantile(errors, _TRIMMED), 1e-9)
        if attempt >= _TRIMMING_ROUNDS:
            if is_needed.all():
                break
            terms = terms[is_needed]
    return terms, weights[: len(terms)]


def _as_formula(space: Space, related: list[int], relation: Floats, table: Floats) -> Fit | None:
    """Turn ``table @ relation == constant`` into a formula for one column, if one holds.

    `table` has a column for each of the features `related`. The two likeliest results are tried.
    """
    for k in _likeliest_results(space, related, relation, table)[:2]:
        fit = _solved_for(space, related, relation, table, k)
        if fit is not None:
            return fit
    return None


def _likeliest_results(
    space: Space, related: list[int], relation: Floats, table: Floats
) -> list[int]:
    """The columns of `table`, by how likely each is to be computed from the others.

    First comes the only one with negative values, as a difference has; then those that vary most.
    Of two that vary alike, the total comes first, or else the later one.
    """
    variation = np.abs(relation) * table.std(axis=0)
    ranks = np.round(variation / variation.max(), 2)
    has_negatives = np.array([space.seen[i].low < 0 for i in related])
    if has_negatives.sum() == 1:
        ranks[has_negatives] += 1
    same_sign = [np.sum(relation * weight > 0) for weight in relation]  # a total has the fewest
    return sorted(range(len(related)), key=lambda k: (-ranks[k], same_sign[k], -k))


def _solved_for(
    space: Space, related: list[int], relation: Floats, table: Floats, k: int
) -> Fit | None:
    """A formula for column `k`, with the fewest digits that give it, and a constant if needed."""
    weights = {i: -relation[j] / relation[k] for j, i in enumerate(related) if j != k}
    columns = {space.schema.features[i].name: table[:, j] for j, i in enumerate(related)}
    for digits in DIGITS:
        formula = _sum(space, weights, digits)
        residuals = table[:, k] - formula.evaluate(lambda term: columns[term.name])
        low, high = np.quantile(residuals, [0.05, 0.95])
        if high - low > 0.5 * table[:, k].std():
            continue  # plainly too few digits, so spare the check on all rows
        constant = written(float(np.median(residuals)), digits + 3)
        with_constant = formula + constant if constant > 0 else formula - abs(constant)
        for expression in (formula, with_constant):
            fit = Fit(space, related[k], expression)
            if fit.holds:
                return fit
    return None


def _sum(space: Space, weights: dict[int, float], digits: int) -> Expression:
    """The weighted sum of features, written with what is added before what is subtracted."""
    total: Expression | None = None
    for i, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0):
        term = scaled(new(space.schema.features[i].name), abs(weight), digits)
        if total is None:
            total = term if weight > 0 else -term
        else:
            total = total + term if weight > 0 else total - term
    assert total is not None
    return total
