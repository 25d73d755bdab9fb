"""Several methods on one problem, measured against the proved optimum."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recopt.backends.base import Backend
from recopt.backends.heuristics.neighbours import accepted_neighbours
from recopt.backends.options import Options
from recopt.backends.proposer import GivenPoints, Proposer, is_numbered, lined_up
from recopt.data.writeback import rewritten
from recopt.errors import DataError, SpecError, UnsupportedError
from recopt.numerics import Bools, Floats, cost_cutoff_for, differs
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.problem.verify import verify
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.solving.routes import choose_route
from recopt.solving.solve import solve_with
from recopt.spec.conditions import Ensure
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    table
        A line for each label, over the refused rows. `success` is the share with a verified
        action, and `violations` the share whose candidate broke a rule before repair. Among the
        successes: `ynn`, the mean share of an action's 5 nearest reference rows that are accepted;
        `median_cost`; `median_gap`, the cost over the proved optimum, minus 1; and `changes`, the
        mean number of features changed. `seconds` is the time for all rows, without fitting.
        Nearness is Euclidean, on min-max scaled features with categories as 0/1 columns. Rows
        without a proved optimum are left out of `median_gap`.
    solutions, candidates
        By label: the answers, and the points before repair.
    optimum
        Each row's proved least cost; NaN where none was proved.
    """

    table: pd.DataFrame
    solutions: dict[Hashable, Solutions]
    candidates: dict[Hashable, pd.DataFrame]
    optimum: pd.Series

    def plot(self, ax: Any = None) -> Any:
        """Draw a box plot of each method's costs, and return the matplotlib Axes."""
        from recopt.report.methods import plot_costs

        costs = {label: each.cost[_has_action(each)] for label, each in self.solutions.items()}
        cost_name = repr(next(iter(self.solutions.values())).problem.cost)
        return plot_costs(costs, self.optimum.dropna().to_numpy(), cost_name, ax)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)


def compare(
    problem: Problem,
    X: Any,
    backends: Iterable[Any] | Mapping[Hashable, Any],
    *,
    budget: float | None = None,
    margin: float = 0.0,
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    random_state: int = 0,
    progress: bool | None = None,
    optimum: bool = True,
) -> Comparison:
    """Run several methods on the same rows, under the same rules, and tabulate how they did.

    Parameters
    ----------
    backends
        A list of backends, or a mapping from a label to a backend or to a DataFrame of points made
        elsewhere. Such points are one for each row of `X`, one for each refused row, or any subset
        under `X`'s index.
    optimum
        Whether to compute the optimum for `median_gap`, where an exact route exists.

    The other parameters are those of `solve`.
    """
    options = Options(
        budget=budget,
        margin=margin,
        time_limit=time_limit,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    query = read_query(checked_problem(problem).compiled, X)
    # Every entry is checked before the first one runs.
    entries = {
        label: _checked_entry(label, backend, query, options)
        for label, backend in _labelled(backends).items()
    }
    solutions, candidates = {}, {}
    for label, entry in entries.items():
        solutions[label], candidates[label] = _run(problem, query, entry, options)
    runs = list(solutions.values())
    has_exact = any(
        isinstance(each, str) and each in ("auto", "exact") for each in entries.values()
    )
    if optimum and not has_exact and not any(map(_is_all_proved, runs)):
        runs += _exact(problem, query, options)
    least = np.fmin.reduce(
        [np.where(run.status == Status.OPTIMAL, run.cost, np.nan) for run in runs]
    )
    lines = [
        _table_line(problem, query, solutions[label], candidates[label], least) for label in entries
    ]
    table = pd.DataFrame(lines, index=pd.Index(list(entries), name="backend", tupleize_cols=False))
    return Comparison(table, solutions, candidates, pd.Series(least, query.frame.index))


def _labelled(backends: Any) -> dict[Hashable, Any]:
    """The argument `backends` as a mapping. In a list, each goes by its name."""
    if isinstance(backends, str | pd.DataFrame) or not isinstance(backends, Iterable):
        raise SpecError(
            "backends must be a list such as ['dear', 'wachter'], or a mapping such as "
            f"{{'mine': points}}; not a {type(backends).__name__}."
        )
    labelled: dict[Hashable, Any] = {}
    if isinstance(backends, Mapping):
        labelled.update(backends)
    else:
        for backend in backends:
            labelled[_unused_label(backend, labelled)] = backend
    if not labelled:
        raise SpecError("backends is empty. Name at least one, such as 'growing_spheres'.")
    return labelled


def _unused_label(backend: Any, taken: Mapping[Hashable, Any]) -> str:
    """A backend's name, followed by "(2)", "(3)" and so on if that is taken."""
    if isinstance(backend, pd.DataFrame | np.ndarray):
        raise SpecError("Points need a label. Pass a mapping, such as {'mine': points}.")
    name = backend if isinstance(backend, str) else getattr(backend, "name", None)
    name = str(name or type(backend).__name__)
    label = name
    count = 1
    while label in taken:
        count += 1
        label = f"{name} ({count})"
    return label


def _checked_entry(label: Hashable, backend: Any, query: Query, options: Options) -> Any:
    """The backend to run for one entry. Raises if it cannot be used on this problem.

    Points, and the user's own methods, are wrapped so that their candidates are recorded.
    """
    if isinstance(backend, pd.DataFrame | np.ndarray):
        return GivenPoints(_point_for_each_row(label, backend, query), str(label), [])
    if isinstance(backend, str) and backend == "auto":
        return backend
    choose_route(
        backend, query.compiled, query.rows[query.refused], cost_cutoff_for(options.budget)
    )
    return backend if isinstance(backend, str | Backend) else Proposer(backend, [])


def _point_for_each_row(label: Hashable, table: Any, query: Query) -> pd.DataFrame:
    """The given points under the index of `X`. A row that has none gets missing values."""
    index = query.frame.index
    points = query.compiled.frame(table, f"The points {label!r}")
    points = points[list(query.compiled.space.schema.columns)]
    if len(points) == len(index):
        return lined_up(points, index)
    at = np.flatnonzero(query.refused)
    is_labelled = index.is_unique and points.index.is_unique and points.index.isin(index).all()
    # Points that are numbered from 0, one for each refused row, are not labelled by rows of X.
    if is_labelled and not (is_numbered(points) and len(points) == len(at)):
        at = index.get_indexer(points.index)
    elif len(points) != len(at):
        raise DataError(
            f"{label!r} has {len(points):,} points, and X has {len(index):,} rows, {len(at):,} of "
            "them refused. Give one point a row, or index the points by the rows of X."
        )
    return points.set_axis(at).reindex(range(len(index))).set_axis(index)


def _run(
    problem: Problem, query: Query, entry: Any, options: Options
) -> tuple[Solutions, pd.DataFrame]:
    """One entry's answers, and its candidates before repair: the row itself where it has none."""
    schema = query.compiled.space.schema
    points = query.rows.copy()  # `solve_with` writes the backend's points here
    solutions = solve_with(problem, query.frame, entry, options, points)
    if not (isinstance(entry, Proposer) and entry.record):
        return solutions, rewritten(schema, query.frame, query.rows, points)
    proposed = pd.concat(entry.record).set_axis(np.flatnonzero(query.refused))
    proposed = proposed[proposed.notna().any(axis=1)]
    unchanged = schema.own_columns(query.frame).reset_index(drop=True).drop(proposed.index)
    parts = [part for part in (proposed, unchanged) if len(part)]
    return solutions, pd.concat(parts).sort_index().set_axis(query.frame.index)


def _is_all_proved(solutions: Solutions) -> bool:
    return not ((solutions.status == Status.FEASIBLE) | (solutions.status == Status.UNKNOWN)).any()


def _exact(problem: Problem, query: Query, options: Options) -> list[Solutions]:
    """The answers of the exact route, or nothing if the problem has none."""
    try:
        return [solve_with(problem, query.frame, "exact", options)]
    except UnsupportedError:
        return []


def _has_action(solutions: Solutions) -> Any:
    return (solutions.status == Status.OPTIMAL) | (solutions.status == Status.FEASIBLE)


def _table_line(
    problem: Problem, query: Query, solutions: Solutions, candidates: pd.DataFrame, least: Floats
) -> dict[str, float]:
    """One entry's line of `Comparison.table`. `least` is each row's proved optimum, or NaN."""
    space = query.compiled.space
    has_action = _has_action(solutions)
    points = space.schema.encode(solutions.points[has_action])
    cost = solutions.cost[has_action]
    is_changed = np.delete(differs(query.rows[has_action], points), list(space.derived), axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = np.where(cost <= least[has_action], 0.0, cost / least[has_action] - 1)
    return {
        "success": _summary(np.mean, has_action[query.refused]),
        "violations": _summary(np.mean, _violations(problem, query, candidates)),
        "ynn": _summary(np.mean, accepted_neighbours(problem.compiled, points)),
        "median_cost": _summary(np.median, cost),
        "median_gap": _summary(np.median, gap[~np.isnan(gap)]),
        "changes": _summary(np.mean, is_changed.sum(axis=1)),
        "seconds": float(solutions.seconds.sum()),
    }


def _violations(problem: Problem, query: Query, candidates: pd.DataFrame) -> Bools:
    """For each refused row, whether its candidate breaks a rule."""
    if not query.refused.any():
        return np.zeros(0, dtype=bool)
    checked = verify(problem, query.frame[query.refused], candidates[query.refused])
    # To have no candidate is a failure and no violation, although it may leave an Ensure unmet.
    has_no_candidate = (checked["cost"] == 0) & checked["broken"].map(_only_ensure)
    return ~(checked["allowed"] | has_no_candidate).to_numpy()


def _only_ensure(broken: list[Any]) -> bool:
    return all(isinstance(rule, Ensure) for rule in broken)


def _summary(statistic: Any, values: Any) -> float:
    return float(statistic(values)) if len(values) else np.nan
