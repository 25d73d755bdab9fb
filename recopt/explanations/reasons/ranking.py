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

_SAMPLED = "The shortfalls are a sampled estimate"
_NOISE = 1e-10  # as a share of a row's largest Shapley value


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
    """The lines of `reasons` as arrays, for other verbs. A feature's `condition` is None."""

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
    position: Ints
    name: Any
    condition: Any
    shortfall: Floats
    responsiveness: Floats


def ranked(problem: Problem, query: Query, k: int = 4, reference: str = "cut-off") -> Ranking:
    checked_count(k, "k", least=1)
    checked_choice(reference, KINDS, "reference")
    nothing = np.empty(0, dtype=object)
    found = [_Lines(np.empty(0, np.int64), nothing, nothing, np.empty(0), np.empty(0))]
    estimates: list[str] = []
    for part in query.parts():
        require_faithful(part)
        found += _lines(problem, part, k, reference, estimates)
    columns = [np.concatenate(each) for each in zip(*found, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    position, name, condition, shortfall, shares = (column[order] for column in columns)
    rank = np.arange(len(position)) - position.searchsorted(position) + 1
    distinct = tuple(dict.fromkeys(estimates))
    return Ranking(position, rank, name, condition, shortfall, shares, distinct)


def _lines(problem: Problem, query: Query, k: int, kind: str, estimates: list[str]) -> list[_Lines]:
    origins, (stated, explained) = BaseRows(query), failures(query)
    space, positions = query.compiled.space, origins.positions
    short = np.zeros(origins.rows.shape)
    for failure, rows in ((each, rows) for each, rows in explained if rows.any()):
        evaluation = query.evaluation  # of the whole table, so its members may not be this part's
        scores = evaluation.predictions[evaluation.compiled.model_of(failure.accepts)].score[rows]
        values, whys = shortfalls(
            problem, _with_fills(query), failure, query.rows[rows], scores, kind
        )
        values[values <= _NOISE * np.abs(values).max(axis=1, keepdims=True)] = 0.0
        short[rows[positions]], is_blameless = values, rows.copy()
        is_blameless[rows] = ~values.any(axis=1)  # then the model's name is all that can be said
        stated.append((failure, is_blameless))
        estimates += [f"{_SAMPLED}: {why}." for why in whys]
    conditions = _once_by_name([(failure, rows[positions]) for failure, rows in stated])
    room = k - sum((rows for _, rows in conditions), np.zeros(len(short), np.int64))
    order = np.argsort(-short, axis=1, kind="stable")[:, :k]
    is_listed = np.take_along_axis(short, order, axis=1) > 0
    row, place = np.nonzero(is_listed & (np.arange(order.shape[1]) < room[:, None]))
    feature, is_needed = order[row, place], np.zeros(short.shape, dtype=bool)
    is_needed[row, feature] = True
    reads = [_features_behind(space, failure.condition) for failure, _ in conditions]
    for (_, rows), read in zip(conditions, reads, strict=True):
        is_needed[:, read] |= rows[:, None]
    shares = _shares(origins, is_needed, estimates)
    lines = []
    for (failure, rows), read in zip(conditions, reads, strict=True):
        best, count = shares[rows][:, read].max(axis=1, initial=0.0), rows.sum()
        name, part = (np.full(count, each, object) for each in (failure.name, failure.condition))
        lines.append(_Lines(positions[rows], name, part, np.full(count, np.nan), best))
    names = np.fromiter((each.name for each in space.schema.features), dtype=object)[feature]
    none = np.full(len(row), None)
    return [*lines, _Lines(positions[row], names, none, short[row, feature], shares[row, feature])]


def _with_fills(query: Query) -> Compiled:
    """The problem, read also for what its steps give where a formula fails in rows of `data`.

    A refused row is compared with those rows, even if all its own formulas are finite.
    """
    compiled, data = query.compiled, query.compiled.space.data
    schema, failing = compiled.space.schema, np.zeros(len(data), dtype=bool)
    for i in sorted(
        {i for compiled_model in compiled.models for i in compiled_model.reading.computed}
    ):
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
        kept += [(failure, rows & ~before)] if (rows & ~before).any() else []
    return kept


def _features_behind(space: Space, condition: Condition) -> list[int]:
    """Those that it reads, and those that they follow. A model is taken to read them all."""
    if any(isinstance(leaf, Accepts) for leaf in condition.leaves()):
        return list(range(len(space.schema)))
    read = {space.schema.position(name, condition) for name in condition.names}
    for i, derivation in reversed(space.derived.items()):
        read.update(derivation.operands if i in read else ())
    for i, links in reversed(space.links.sources.items()):
        read.update(source for source, _ in (links if i in read else ()))
    return sorted(read)


def _shares(origins: BaseRows, is_needed: Bools, estimates: list[str]) -> Floats:
    shares = np.zeros(is_needed.shape)
    doubted: dict[str, list[str]] = {}
    for i in np.flatnonzero(is_needed.any(axis=0)).tolist():
        rows = np.flatnonzero(is_needed[:, i])
        shares[rows, i], doubt = responsiveness(origins, i, rows)
        if doubt:
            doubted.setdefault(doubt, []).append(repr(origins.space.schema.features[i].name))
    for doubt, names in doubted.items():
        whose = f"The responsiveness of {', '.join(names)}"
        estimates.append(f"{whose} is an estimate from evenly spaced moves: {doubt}.")
    return shares
