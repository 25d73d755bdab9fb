"""`solve`: wire a query, a route and the batches together."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from recopt.backends.base import Backend
from recopt.errors import RecoptError
from recopt.numerics import Floats, cost_cutoff_for
from recopt.problem.compiled import Compiled
from recopt.problem.fidelity import require_faithful
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.results.answers import Answers, Status
from recopt.results.solutions import Solutions
from recopt.results.stats import SolveLimit, blank_stats
from recopt.solving.batches import run_batches
from recopt.solving.options import Options
from recopt.solving.routes import choose_route


def solve(
    problem: Problem,
    X: Any,
    *,
    backend: Any = "auto",
    budget: float | None = None,
    margin: float = 0.0,
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    random_state: int = 0,
    on_error: Literal["raise", "record"] = "raise",
    progress: bool | None = None,
) -> Solutions:
    """Find the cheapest action that gets each row of `X` accepted, or prove that there is none.

    Parameters
    ----------
    X
        A table, or one row. Columns are matched by name; extra ones are ignored.
    backend
        A name, an object from `recopt.backends`, or anything with a `propose` method. ``"auto"``
        takes the fastest exact route, and warns and uses a heuristic where there is none;
        ``"exact"`` raises there.
    budget
        The most that an action may cost.
    margin
        By how much an action must clear the cut-off, on the score's scale; in a policy, that of
        the first `Accepts`. It does not change who needs an action; proofs are then about the
        actions that clear it.
    time_limit
        Seconds a row.
    n_jobs
        Threads, as in joblib: None is 1, and -1 is all cores. It does not change the answer.
    on_error
        Whether a row that cannot be read raises before any work starts, or becomes `UNKNOWN`.
    progress
        Whether to show a bar. By default one appears on a terminal or in a notebook.
    """
    options = Options(budget, margin, time_limit, n_jobs, random_state, on_error, progress)
    return solve_with(problem, X, backend, options)


def solve_with(
    problem: Problem, X: Any, backend: Any, options: Options, candidates: Floats | None = None
) -> Solutions:
    """`solve` for the other verbs. `candidates` receives each refused row's point before repair."""
    read = partial(
        read_query, checked_problem(problem).compiled, X, strict=options.on_error == "raise"
    )
    is_searched = isinstance(backend, str) and backend in ("auto", "exact", "search")
    query = read(may_presume=is_searched and candidates is None and options.journal is None)
    if query.presumption is not None:
        with suppress(RecoptError):  # if the models object to a row, that error comes first
            answers, compiled = _answers(problem, query, backend, options, None)
            if (evaluation := query.presumption.confirmed()) is not None:
                return _solutions(
                    problem, compiled, query, _scored(answers, evaluation.score), options
                )
        query = read()
    return solve_query(problem, query, backend, options, candidates)


def solve_query(
    problem: Problem, query: Query, backend: Any, options: Options, candidates: Floats | None = None
) -> Solutions:
    answers, compiled = _answers(problem, query, backend, options, candidates)
    return _solutions(problem, compiled, query, answers, options)


def _solutions(
    problem: Problem, compiled: Compiled, query: Query, answers: Answers, options: Options
) -> Solutions:
    frame = compiled.space.schema.own_columns(query.frame)
    return Solutions(problem, compiled, frame, answers, options.budget, options.margin)


def _scored(answers: Answers, scores: Floats) -> Answers:
    """With the model's own `scores` in place of the presumed ones."""
    has_action = np.isfinite(answers.cost)
    after = np.where(has_action, answers.score_after, scores)
    return replace(answers, score_before=scores.copy(), score_after=after)


def _answers(
    problem: Problem, query: Query, backend: Any, options: Options, candidates: Floats | None
) -> tuple[Answers, Compiled]:
    answers = _answers_without_work(query)
    # With no row to solve, there is no need to read the model again for this query.
    parts = query.parts() or [replace(query, compiled=problem.compiled)]
    for part, route in _routed(parts, backend, cost_cutoff_for(options.budget)):
        if route[-1].exact and query.presumption is None:
            require_faithful(part)
        for method in route if part.refused.any() else ():
            method.prepare(problem, options.random_state)
        answers.backend[~query.refused] = route[0].name
        for positions, settled in run_batches(problem, part, route, options):
            answers.put(positions, settled.answers)
            if candidates is not None:
                candidates[positions] = settled.candidates
    return answers, parts[0].compiled if query.refused.any() else query.compiled


def _routed(
    parts: list[Query], backend: Any, cost_cutoff_for: float
) -> list[tuple[Query, list[Backend]]]:
    """Each part of the query with its route. Only a proof needs more than one part."""
    routed: list[tuple[Query, list[Backend]]] = []
    for part in parts:
        route = choose_route(backend, part.compiled, part.rows[part.refused], cost_cutoff_for)
        if not route[-1].exact:
            left = np.any([each.refused for each in parts[len(routed) :]], axis=0)
            return [*routed, (replace(part, refused=left), route)]
        routed.append((part, route))
    return routed


def _answers_without_work(query: Query) -> Answers:
    count = len(query.rows)
    statuses = np.empty(2, dtype=object)
    statuses[:] = [Status.UNKNOWN, Status.ACCEPTED]
    reasons = np.full(count, None, dtype=object)
    reasons[list(query.faults.reasons)] = list(query.faults.reasons.values())
    nodes, work, limit = blank_stats(count)
    limit[query.faults.mask] = [SolveLimit.ERROR]
    return Answers(
        old=query.rows,
        new=query.rows.copy(),
        indirect=np.zeros(query.rows.shape, dtype=bool),
        status=statuses[query.accepted.astype(np.int64)],
        cost=np.where(query.accepted, 0.0, np.nan),
        lower_bound=np.zeros(count),
        score_before=query.scores,
        score_after=query.scores.copy(),
        backend=np.full(count, None, dtype=object),
        seconds=np.zeros(count),
        reason=reasons,
        nodes=nodes,
        work=work,
        limit=limit,
    )
