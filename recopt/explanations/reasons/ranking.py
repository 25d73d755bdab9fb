"""`reasons`: the failed conditions of each refused row, and then the features that cost it most."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recopt.errors import warn
from recopt.explanations.reasons.failures import Failure, failures
from recopt.explanations.reasons.points import BaseRows
from recopt.explanations.reasons.reference import KINDS
from recopt.explanations.reasons.responsiveness import responsiveness
from recopt.explanations.reasons.shortfall import shortfalls
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.fidelity import require_faithful
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.space.space import Space
from recopt.space.widening import by_failures
from recopt.spec.arguments import checked_choice, checked_count
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.tolerances import SHORTFALL_NOISE

_SAMPLED = "The shortfalls are a sampled estimate"


def reasons(problem: Problem, X: Any, k: int = 4, *, reference: str = "cut-off") -> pd.DataFrame:
    """The principal reasons why each refused row of `X` is refused.

    Parameters
    ----------
    k
        The most lines for a row. Failed conditions come first, and are all listed even past `k`.
        Then come the features that hold the score down, largest first, movable or not.
    reference
        Whom a row is compared with: ``"cut-off"``, the lowest-scoring tenth of the accepted rows
        of the problem's `data`, or ``"all"`` of its rows.

    Returns
    -------
    DataFrame
        `row` is the index label and `rank` counts from 1. `reason` is a feature, or the name of a
        condition. `shortfall` is minus the feature's interventional Shapley value in the raw
        score, and is missing for a condition. `responsiveness` is the share of the feature's
        allowed moves, made alone, that are accepted; a condition has the largest among the
        features that it reads. If either is an estimate, there is a `RecoptWarning`, whose words
        are in ``attrs["estimates"]``.
    """
    query = read_query(checked_problem(problem).compiled, X)
    return tabulated(ranked(problem, query, k, reference), query)


def tabulated(ranking: "Ranking", query: Query) -> pd.DataFrame:
    """The table that `reasons` returns. It warns of each estimate."""
    for words in ranking.estimates:
        warn(words)
    table = pd.DataFrame(
        {
            "row": query.frame.index.to_flat_index().take(ranking.position),
            "rank": ranking.rank,
            "reason": pd.Series(ranking.name, dtype=object).infer_objects(),
            "shortfall": ranking.shortfall,
            "responsiveness": ranking.responsiveness,
        }
    )
    table.attrs["estimates"] = list(ranking.estimates)
    return table


@dataclass(frozen=True)
class Ranking:
    """The lines of `reasons` as arrays, in the order of their rows' `position` in the query.

    `condition` is None in the line of a feature.
    """

    position: Ints
    rank: Ints
    name: Any
    condition: Any
    shortfall: Floats
    responsiveness: Floats
    estimates: tuple[str, ...]

    @property
    def is_sampled(self) -> bool:
        return any(words.startswith(_SAMPLED) for words in self.estimates)


class _Lines(NamedTuple):
    """Some lines of a `Ranking`, before they are sorted and given a rank."""

    position: Ints
    name: Any
    condition: Any
    shortfall: Floats
    responsiveness: Floats


def ranked(problem: Problem, query: Query, k: int = 4, reference: str = "cut-off") -> Ranking:
    """The reasons of the refused rows of `query`. The arguments are those of `reasons`."""
    checked_count(k, "k", least=1)
    checked_choice(reference, KINDS, "reference")
    nothing = np.empty(0, dtype=object)
    # No lines, which give the columns their types even if no row is refused.
    found = [_Lines(np.empty(0, np.int64), nothing, nothing, np.empty(0), np.empty(0))]
    estimates: list[str] = []
    for part in query.parts():
        require_faithful(part)
        found += _lines(problem, part, k, reference, estimates)
    lines = _Lines._make(np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(lines.position, kind="stable")
    position = lines.position[order]
    first_line_of_row = position.searchsorted(position)
    return Ranking(
        position=position,
        rank=np.arange(len(position)) - first_line_of_row + 1,
        name=lines.name[order],
        condition=lines.condition[order],
        shortfall=lines.shortfall[order],
        responsiveness=lines.responsiveness[order],
        estimates=tuple(dict.fromkeys(estimates)),
    )


def _lines(problem: Problem, query: Query, k: int, kind: str, estimates: list[str]) -> list[_Lines]:
    """The lines of each failed condition, then those of the features. Adds to `estimates`."""
    base = BaseRows(query)
    space = query.compiled.space
    shortfall, conditions = _shortfalls_and_conditions(problem, query, kind, estimates)
    row, feature = _largest_shortfalls(shortfall, conditions, k)

    # Responsiveness is slow, so it is found only where some line shows it.
    is_needed = np.zeros(shortfall.shape, dtype=bool)
    is_needed[row, feature] = True
    reads = [_features_behind(space, failure.condition) for failure, _ in conditions]
    for (_, fails), read in zip(conditions, reads, strict=True):
        is_needed[:, read] |= fails[:, None]
    shares = _shares(base, is_needed, estimates)

    lines = []
    for (failure, fails), read in zip(conditions, reads, strict=True):
        count = fails.sum()
        of_condition = _Lines(
            position=base.positions[fails],
            name=np.full(count, failure.name, object),
            condition=np.full(count, failure.condition, object),
            shortfall=np.full(count, np.nan),
            responsiveness=shares[fails][:, read].max(axis=1, initial=0.0),
        )
        lines.append(of_condition)
    names = np.fromiter((each.name for each in space.schema.features), dtype=object)
    of_features = _Lines(
        position=base.positions[row],
        name=names[feature],
        condition=np.full(len(row), None),
        shortfall=shortfall[row, feature],
        responsiveness=shares[row, feature],
    )
    return [*lines, of_features]


def _shortfalls_and_conditions(
    problem: Problem, query: Query, kind: str, estimates: list[str]
) -> tuple[Floats, list[tuple[Failure, Bools]]]:
    """The shortfalls, refused rows by features; and each condition to state, with who fails it.

    Adds to `estimates`.
    """
    stated, explained = failures(query)
    refused = np.flatnonzero(query.refused)
    shortfall = np.zeros((len(refused), query.rows.shape[1]))
    for failure, fails in explained:
        if not fails.any():
            continue
        # The evaluation is of the whole table, so its compiled models may not be this part's.
        evaluation = query.evaluation
        scores = evaluation.predictions[evaluation.compiled.model_of(failure.accepts)].score[fails]
        compiled = _with_fills(query)
        values, causes = shortfalls(problem, compiled, failure, query.rows[fails], scores, kind)
        values[values <= SHORTFALL_NOISE * np.abs(values).max(axis=1, keepdims=True)] = 0.0
        shortfall[fails[refused]] = values
        estimates += [f"{_SAMPLED}: {cause}." for cause in causes]
        # Where no feature holds the score down, the model's name is all that can be said.
        has_no_feature = fails.copy()
        has_no_feature[fails] = ~values.any(axis=1)
        stated.append((failure, has_no_feature))
    return shortfall, _once_by_name([(failure, fails[refused]) for failure, fails in stated])


def _largest_shortfalls(
    shortfall: Floats, conditions: list[tuple[Failure, Bools]], k: int
) -> tuple[Ints, Ints]:
    """The row and the feature of each line that fits into the `k` after a row's conditions."""
    lines_left = np.full(len(shortfall), k)
    for _, fails in conditions:
        lines_left -= fails
    order = np.argsort(-shortfall, axis=1, kind="stable")[:, :k]
    is_positive = np.take_along_axis(shortfall, order, axis=1) > 0
    has_room = np.arange(order.shape[1]) < lines_left[:, None]
    row, place = np.nonzero(is_positive & has_room)
    return row, order[row, place]


def _with_fills(query: Query) -> Compiled:
    """The problem, read also for what its steps give where a formula fails in rows of `data`.

    A refused row is compared with those rows, even if all its own formulas are finite.
    """
    compiled = query.compiled
    schema, data = compiled.space.schema, compiled.space.data
    failing = np.zeros(len(data), dtype=bool)
    for i in sorted({i for model in compiled.models for i in model.reading.computed}):
        is_missing = np.isnan(data[:, i])
        if is_missing.any() and not np.isnan(query.rows[query.refused, i]).any():
            ways = by_failures(schema, [i], data, is_missing)
            schema, commonest = max(ways, key=lambda way: way[1].sum())
            failing |= commonest
    variant = compiled.variant(schema, compiled.settings)
    variant.check_on(data[failing])
    return variant


def _once_by_name(stated: list[tuple[Failure, Bools]]) -> list[tuple[Failure, Bools]]:
    """The parts of a named condition share its name, and a row is told it once."""
    told: dict[str, Bools] = {}
    kept = []
    for failure, rows in stated:
        before = told.get(failure.name, np.zeros_like(rows))
        told[failure.name] = before | rows
        untold = rows & ~before
        if untold.any():
            kept.append((failure, untold))
    return kept


def _features_behind(space: Space, condition: Condition) -> list[int]:
    """The features that a condition reads, and those that they follow. A model reads them all."""
    if any(isinstance(leaf, Accepts) for leaf in condition.leaves()):
        return list(range(len(space.schema)))
    read = {space.schema.position(name, condition) for name in condition.names}
    return sorted(space.sources_of(read))


def _shares(base: BaseRows, is_needed: Bools, estimates: list[str]) -> Floats:
    """Refused rows by features: the responsiveness where it `is_needed`. Adds to `estimates`."""
    shares = np.zeros(is_needed.shape)
    doubted: dict[str, list[str]] = {}
    for i in np.flatnonzero(is_needed.any(axis=0)).tolist():
        rows = np.flatnonzero(is_needed[:, i])
        shares[rows, i], doubt = responsiveness(base, i, rows)
        if doubt:
            doubted.setdefault(doubt, []).append(repr(base.space.schema.features[i].name))
    for doubt, names in doubted.items():
        whose = f"The responsiveness of {', '.join(names)}"
        estimates.append(f"{whose} is an estimate from evenly spaced moves: {doubt}.")
    return shares
