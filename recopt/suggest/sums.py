"""Columns that are a weighted sum of others, found by regressing each on those before it."""

from collections.abc import Iterator

import numpy as np

from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.expressions import Expression, new
from recopt.suggest.evidence import FEWEST_ROWS, SAMPLED_ROWS, amounts, sampled, written
from recopt.suggest.fit import DIGITS, Fit, scaled

_MOST_TERMS = 24
_MOST_UNEXPLAINED = 0.05  # of a column's variance; rounding and a few wrong rows leave this much
_DEPENDENT = 1e-11  # with less of its variance unexplained, a column adds nothing to the basis
_TRIMMED = 0.98
_STANDARD_ERRORS = 6


def sums(space: Space, positions: list[int]) -> Iterator[Fit]:
    """A Cholesky factor grows by a column at a time. A small pivot marks a dependent column."""
    from scipy.linalg import solve_triangular

    rows = sampled(space, max(SAMPLED_ROWS, 2 * len(positions)))
    kept, table = _complete(amounts(space, positions, rows))
    positions, spreads = [positions[k] for k in kept], table.std(axis=0)
    scores = (table - table.mean(axis=0)) / spreads
    correlations = scores.T @ scores / len(scores)
    factor, basis = np.zeros_like(correlations), []  # type: ignore[var-annotated]
    for k in range(len(positions)):
        if (size := len(basis)) > len(table) - FEWEST_ROWS // 2:
            return  # with no more rows than columns, every column is a sum of the others
        known = factor[:size, :size]
        along = solve_triangular(known, correlations[basis, k], lower=True) if size else np.zeros(0)
        unexplained = 1 - along @ along
        if unexplained <= _MOST_UNEXPLAINED:
            weights = solve_triangular(known.T, along)
            terms = np.sort(np.array(basis)[np.argsort(-np.abs(weights))[:_MOST_TERMS]])
            terms, weights = _needed_terms(scores, terms, k)
            members = [*terms, k]
            relation = np.append(weights, -1.0) / spreads[members]
            tied = [positions[m] for m in members]
            if len(terms) and (fit := _as_formula(space, tied, relation, table[:, members])):
                yield fit
                if fit.target != positions[k]:  # a column is derived only once
                    yield from sums(space, [i for i in positions if i != fit.target])
                    return
                continue
        if unexplained > _DEPENDENT:
            factor[size, :size], factor[size, size] = along, np.sqrt(unexplained)
            basis.append(k)


def _complete(table: Floats) -> tuple[Ints, Floats]:
    """The columns that leave enough rows without a gap, fullest first; and those rows of them."""
    gaps, is_full, kept = np.isnan(table), np.ones(len(table), dtype=bool), []
    enough = min(max(len(table) // 20, table.shape[1] + FEWEST_ROWS), len(table) // 2)
    for k in np.argsort(gaps.sum(axis=0), kind="stable"):
        if (is_full & ~gaps[:, k]).sum() >= enough:
            is_full &= ~gaps[:, k]
            kept.append(k)
    varying = np.array(
        [k for k in sorted(kept) if np.std(table[is_full, k] - table[is_full, k][:1]) > 0],
        dtype=np.int64,
    )
    return varying, table[is_full][:, varying]


def _needed_terms(scores: Floats, terms: Ints, k: int) -> tuple[Ints, Floats]:
    """Regress column k on `terms` without the worst rows, and drop terms until all stand out."""
    is_kept, weights = np.ones(len(scores), dtype=bool), np.zeros(0)
    for attempt in range(_MOST_TERMS):
        design = np.column_stack([scores[:, terms], np.ones(len(scores))])
        inverse = np.linalg.pinv(design[is_kept])
        weights = inverse @ scores[is_kept, k]
        errors = np.abs(design @ weights - scores[:, k])
        noise = max(float(np.sqrt(np.mean(errors[is_kept] ** 2))), 1e-10)
        is_needed = (np.abs(weights) > _STANDARD_ERRORS * noise * np.linalg.norm(inverse, axis=1))[
            :-1
        ]
        is_kept = errors <= max(3 * np.quantile(errors, _TRIMMED), 1e-9)
        if attempt >= 2 and is_needed.all():
            break
        terms = terms[is_needed] if attempt >= 2 else terms
    return terms, weights[: len(terms)]


def _as_formula(space: Space, tied: list[int], relation: Floats, table: Floats) -> Fit | None:
    """Solve ``table @ relation == constant`` for the column that is likeliest to be the result.

    That is the only one with negative values, as a difference has; else the one that varies most.
    Of two that vary alike, it is the total, or else the later one.
    """
    is_signed = np.array([space.seen[i].low < 0 for i in tied])
    shares = np.abs(relation) * table.std(axis=0)
    ranks = np.round(shares / shares.max(), 2) + (is_signed & (is_signed.sum() == 1))
    subtracted = [np.sum(relation * each > 0) for each in relation]
    for k in sorted(range(len(tied)), key=lambda k: (-ranks[k], subtracted[k], -k))[:2]:
        others = [j for j in range(len(tied)) if j != k]
        for digits in DIGITS:
            weights = {tied[j]: -relation[j] / relation[k] for j in others}
            formula = _sum(space, weights, digits)
            columns = {space.schema.features[i].name: table[:, j] for j, i in enumerate(tied)}
            rests = table[:, k] - formula.evaluate(lambda term, at=columns: at[term.name])  # type: ignore[misc]
            if np.subtract(*np.quantile(rests, [0.95, 0.05])) > 0.5 * table[:, k].std():
                continue
            rest = written(float(np.median(rests)), digits + 3)
            for whole in (formula, formula + rest if rest > 0 else formula - -rest):
                if (fit := Fit(space, tied[k], whole)).holds:
                    return fit
    return None


def _sum(space: Space, weights: dict[int, float], digits: int) -> Expression:
    """What is added comes before what is taken away."""
    total: Expression | None = None
    for i, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0):
        term = scaled(new(space.schema.features[i].name), abs(weight), digits)
        if total is None:
            total = term if weight > 0 else -term
        else:
            total = total + term if weight > 0 else total - term
    assert total is not None
    return total
