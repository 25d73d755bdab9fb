"""`solve`: wire a query, a route and the batches together."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from recopt.backends.base import Backend
from recopt.backends.options import Options
from recopt.numerics import Floats, cost_cutoff_for
from recopt.problem.fidelity import require_faithful
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.results.answers import Answers, Status
from recopt.results.solutions import Solutions
from recopt.results.stats import SolveLimit, blank_stats
from recopt.solving.batches import run_batches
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
    return solve_query(problem, _read(problem, X, options), backend, options)


def solve_with(
    problem: Problem, X: Any, backend: Any, options: Options, candidates: Floats | None = None
) -> Solutions:
    """`solve` for the other verbs, which have their options checked already."""
    return solve_query(problem, _read(problem, X, options), backend, options, candidates)


def solve_query(
    problem: Problem, query: Query, backend: Any, options: Options, candidates: Floats | None = None
) -> Solutions:
    """Solve rows that have been read and scored.

    If `candidates` is given, it has the shape of `query.rows`. Each refused row's point is written
    to it as the backend proposed it, before any repair.
    """
    answers = _answers_before_solving(query)
    # With no row to solve, the backend is still checked, but no model is read again for that.
    parts = query.parts() or [replace(query, compiled=problem.compiled)]
    for part, route in _routed(parts, backend, cost_cutoff_for(options.budget)):
        if route[-1].exact and not part.is_checked:
            require_faithful(part)
        if part.refused.any():
            for method in route:
                method.prepare(problem, options.random_state)
        answers.backend[~query.refused] = route[0].name
        for positions, solved, proposed in run_batches(problem, part, route, options):
            answers.put(positions, solved)
            if candidates is not None:
                candidates[positions] = proposed
    compiled = parts[0].compiled if query.refused.any() else query.compiled
    frame = compiled.space.schema.own_columns(query.frame)
    return Solutions(problem, compiled, frame, answers, options.budget, options.margin)


def _read(problem: Problem, X: Any, options: Options) -> Query:
    return read_query(checked_problem(problem).compiled, X, strict=options.on_error == "raise")


def _routed(
    parts: list[Query], backend: Any, cost_cutoff: float
) -> list[tuple[Query, list[Backend]]]:
    """Each part of the query with its route."""
    routed = []
    for k, part in enumerate(parts):
        route = choose_route(backend, part.compiled, part.rows[part.refused], cost_cutoff)
        if not route[-1].exact:
            # Only a proof needs a reading that fits each row, so a heuristic gets all the rest.
            remaining = np.any([later.refused for later in parts[k:]], axis=0)
            routed.append((replace(part, refused=remaining), route))
            break
        routed.append((part, route))
    return routed


def _answers_before_solving(query: Query) -> Answers:
    """The final answers of accepted and unreadable rows, and `UNKNOWN` for the refused ones."""
    count = len(query.rows)
    # NumPy would turn a bare enum member into text, so each is assigned from a list.
    status = np.empty(count, dtype=object)
    status[:] = [Status.UNKNOWN]
    status[query.accepted] = [Status.ACCEPTED]
    reasons = np.full(count, None, dtype=object)
    reasons[list(query.faults.reasons)] = list(query.faults.reasons.values())
    nodes, work, limit = blank_stats(count)
    limit[query.faults.mask] = [SolveLimit.ERROR]
    return Answers(
        old=query.rows,
        new=query.rows.copy(),
        indirect=np.zeros(query.rows.shape, dtype=bool),
        status=status,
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
