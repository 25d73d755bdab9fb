"""Who has no recourse: segments of the refused, chosen on one half and measured on the other."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits import segment_text
from recopt.audits.guarantees import weighted_intervals
from recopt.audits.segment_tree import MISSING, Leaf, SegmentTree, ValueSet
from recopt.data.features import Feature
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.problem import Problem
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.space.space import Space
from recopt.spec.label import Label, label_of

EVERYONE = "all refused rows"
# A larger choosing half is sampled: more rows would hardly move a shallow tree.
_MOST_CHOOSING_ROWS = 50_000
_MOST_CHOOSING_CELLS = 3_000_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$")


@dataclass(frozen=True)
class _DistinctRows:
    """The refused rows, with all that are the same to the problem taken as one.

    They have the same outcome, so they go to one half, and count as one observation.
    """

    positions: Ints  # of one copy of each
    counts: Floats
    weights: Floats
    has_none: Bools
    is_undecided: Bools


def segment_table(
    problem: Problem,
    X: pd.DataFrame,
    solutions: Solutions,
    is_refused: Bools,
    weights: Floats | None,
    *,
    max_depth: int,
    min_rows: int,
    confidence: float,
    seed: int,
) -> pd.DataFrame:
    """The table of `Audit.segments`."""
    space = problem.compiled.widened(X).space
    features, rows = space.schema.features, solutions.answers.old
    has_none = solutions.status == Status.INFEASIBLE
    is_undecided = solutions.status == Status.UNKNOWN
    if weights is None:
        weights = np.ones(len(X))
    distinct = _distinct_rows(
        space, rows, is_refused & (weights > 0), weights, has_none, is_undecided
    )
    choosing, measuring = _halves(distinct, min_rows, seed)

    domains = {
        i: _domain(features[i], label_of(problem.labels, features[i].name), rows[:, i])
        for i in _describable_features(space, X, rows)
    }
    most_rows = min(_MOST_CHOOSING_ROWS, _MOST_CHOOSING_CELLS // max(len(domains), 1))
    choosing = choosing[: max(most_rows, 10 * min_rows)]
    choosing = choosing[~distinct.is_undecided[choosing]]
    chosen_rows = rows[distinct.positions[choosing]]
    tree = SegmentTree(
        {i: _with_missing_code(chosen_rows[:, i]) for i in domains},
        domains,
        distinct.has_none[choosing],
        distinct.counts[choosing],
        distinct.weights[choosing],
        min_rows,
        tests_splits=len(measuring) > 0,
    )
    leaves = tree.leaves(max_depth)

    if distinct.counts.sum() < 2 * min_rows:
        note = f"too few to say: a share takes {2 * min_rows:,} refused rows"
    elif not len(measuring):
        note = "too few to say: the refused rows are copies of a few, so none is left to measure on"
    elif len(leaves) > 1:
        note = ""
    elif distinct.counts[choosing].sum() < 2 * min_rows:
        note = f"too few to say more: two segments take {4 * min_rows:,} decided refused rows"
    else:
        note = "no segment differs clearly from the rest"

    columns = {i: _with_missing_code(rows[:, i]) for i in set().union(*leaves)}
    lines = []
    for leaf in leaves:
        is_inside = is_refused.copy()
        for i, values in leaf.items():
            is_inside &= values.holds(columns[i])
        measured = measuring[is_inside[distinct.positions[measuring]]]
        words = [
            segment_text.in_words(features[i], label_of(problem.labels, features[i].name), values)
            for i, values in leaf.items()
        ]
        line = {
            "segment": _joined(words),
            "query": _query(space, leaf, X, columns),
            "refused": int(is_inside.sum()),
            "no_recourse": int((is_inside & has_none).sum()),
            **_measure(distinct, measured, confidence),
            "undecided": int((is_inside & is_undecided).sum()),
            "measured": int(distinct.counts[measured].sum()),
            "note": note,
        }
        if not len(measured) and not note:
            line["note"] = "too few to say: none of its rows is in the measuring half"
        lines.append(line)
    table = pd.DataFrame(lines)
    badness = table["share"].fillna(table["no_recourse"] / table["refused"])
    return table.iloc[np.lexsort((-table["no_recourse"], -badness))].reset_index(drop=True)


def _distinct_rows(
    space: Space, rows: Floats, among: Bools, weights: Floats, has_none: Bools, is_undecided: Bools
) -> _DistinctRows:
    read = [
        i
        for i, feature in enumerate(space.schema.features)
        if not feature.is_ignored and not _is_id(space, i)
    ]
    at = np.flatnonzero(among)
    hashes = np.zeros(len(at), dtype=np.uint64)
    if read:
        table = pd.DataFrame(rows[np.ix_(at, np.array(read))], copy=False)
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return _DistinctRows(
        positions=at[first],
        counts=np.bincount(inverse).astype(np.float64),
        weights=np.bincount(inverse, weights[at]).astype(np.float64),
        has_none=np.bincount(inverse, has_none[at]) > 0,
        is_undecided=np.bincount(inverse, ~is_undecided[at]) == 0,
    )


def _halves(distinct: _DistinctRows, min_rows: int, seed: int) -> tuple[Ints, Ints]:
    """The distinct rows that choose the segments, in random order, and those that measure them."""
    order = np.random.default_rng(seed).permutation(len(distinct.positions))
    if len(order) < 2 * min_rows:  # each half would miss whole kinds of rows
        return order, np.empty(0, dtype=np.int64)
    return order[: len(order) // 2], order[len(order) // 2 :]


def _measure(distinct: _DistinctRows, at: Ints, confidence: float) -> dict[str, float]:
    """The share of the rows `at` that is proved to have no recourse, and its interval."""
    if not len(at):
        return dict.fromkeys(("share", "low", "high"), math.nan)
    weights = distinct.weights[at] / distinct.weights[at].max()
    parts = weights[distinct.has_none[at]], weights[distinct.is_undecided[at]], weights
    sums = [part.sum() for part in parts]
    squares = [(part**2).sum() for part in parts]
    low, high = weighted_intervals(sums, squares, 1.0, confidence)
    return {"share": float(sums[0] / sums[2]), "low": float(low), "high": float(high)}


def _describable_features(space: Space, X: pd.DataFrame, rows: Floats) -> list[int]:
    """The features that the problem reads, that are no ids, and that a query can state."""
    return [
        i
        for i, feature in enumerate(space.schema.features)
        if not (feature.is_ignored or feature.is_hidden or _is_id(space, i))
        and all(column in X.columns for column in feature.columns)
        and (feature.columns or _query_computes(feature, X, rows[:, i]))
    ]


def _is_id(space: Space, i: int) -> bool:
    """Whether a feature is named like an id, and few reference rows share a value of it."""
    if not _ID_NAME.search(str(space.schema.features[i].name)):
        return False
    return 2 * len(np.unique(space.data[:, i])) >= len(space.data)


def _query_computes(feature: Feature, X: pd.DataFrame, values: Floats) -> bool:
    """Whether pandas gets the very `values` from the formula of a feature that has no column."""
    assert feature.formula is not None
    if not all(term.name in X.columns for term in feature.formula.expression.terms):
        return False
    try:
        computed: Any = X.eval(segment_text.number_reference(feature, X), local_dict={"X": X})
    except (TypeError, ValueError):  # an operand holds text
        return False
    computed = np.asarray(computed, dtype=np.float64)
    return np.array_equal(np.where(np.isinf(computed), np.nan, computed), values, equal_nan=True)


def _domain(feature: Feature, label: Label, values: Floats) -> ValueSet:
    """All values of a feature. Numbers count as levels if they are flags, or all have words."""
    is_stuck = feature.is_stuck(values)
    has_amounts = feature.is_ordered
    if feature.is_numeric:
        named = [code for code in label.values if isinstance(code, int | float)]
        has_amounts = not (is_stuck | np.isin(values, named or [0, 1])).all()
    codes = frozenset(_with_missing_code(pd.unique(values[is_stuck | (not has_amounts)])).tolist())
    return ValueSet(codes, codes, (-math.inf, math.inf) if has_amounts else None)


def _with_missing_code(values: Floats) -> Floats:
    return np.where(np.isnan(values), MISSING, values)


def _joined(clauses: list[str]) -> str:
    """Clauses as one phrase. A comma keeps an "and" apart from an "or" before it."""
    has_alternatives = any(" or " in clause for clause in clauses)
    return (", and " if has_alternatives else " and ").join(clauses) or EVERYONE


def _query(space: Space, leaf: Leaf, X: pd.DataFrame, columns: dict[int, Floats]) -> str:
    if not leaf:  # a query cannot be a constant
        column = segment_text.column_reference(X.columns[0])
        return f"{column}.isna() or {column}.notna()"
    features = space.schema.features
    return " and ".join(
        segment_text.as_query(features[i], values, X, columns[i]) for i, values in leaf.items()
    )
