"""Cut a query into batches, and run them in this process or on a cluster."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from recopt.backends.base import Backend, Task
from recopt.backends.options import Options
from recopt.backends.threads import ThreadPool
from recopt.data.columns import rows_at
from recopt.data.schema import Schema
from recopt.numerics import Floats, Ints
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.results.answers import Answers
from recopt.settings import Settings
from recopt.solving import cluster
from recopt.solving.finish import finish_route, run_route
from recopt.solving.progress import Progress
from recopt.space.row_limits import RowLimits

# A heuristic always gets batches of this size. An exact route's answers do not depend on the size.
BATCH_ROWS = 2048
_BATCHES_A_CORE = 4
_FEWEST_SEARCHED_ROWS = 128  # below this, calling the user's model takes longer than the search
_SECONDS_BETWEEN_SAVES = 2.0

# For each batch: its positions in the query, its answers, and the backends' unrepaired points.
SolvedBatches = Iterator[tuple[Ints, Answers, Floats]]


def run_batches(
    problem: Problem, query: Query, route: list[Backend], options: Options
) -> SolvedBatches:
    """Solve all refused rows. A journal supplies those that it has, and keeps the others."""
    journal = options.journal
    is_unsolved = query.refused.copy()
    if journal is not None:
        # A column that nothing reads, such as a person's race, stays out of the file.
        is_ignored = [feature.is_ignored for feature in query.compiled.space.schema.features]
        for positions, saved in journal.replay(query.rows):
            answers = replace(saved, new=np.where(is_ignored, saved.old, saved.new))
            is_unsolved[positions] = False
            yield positions, answers, answers.new
    unsolved = np.flatnonzero(is_unsolved)
    if len(unsolved) == 0:
        return
    has_cluster = options.n_jobs != 1 and cluster.active_client() is not None
    run = _run_on_cluster if has_cluster else _run_locally
    with closing(Progress(len(unsolved), options.progress)) as progress:
        batches = run(problem, query, route, options, unsolved, progress)
        for positions, answers, candidates in batches:
            if journal is not None:
                points = np.where(is_ignored, np.nan, answers.new)
                journal.save(positions, replace(answers, new=points))
            yield positions, answers, candidates


def _run_locally(
    problem: Problem,
    query: Query,
    route: list[Backend],
    options: Options,
    unsolved: Ints,
    progress: Progress,
) -> SolvedBatches:
    threads = 1 if cluster.is_worker() else effective_n_jobs(options.n_jobs)
    pool = ThreadPool(threads, progress.advance)
    # With a journal, batches are sized by the clock, so that an interruption loses little.
    is_paced = options.journal is not None and route[-1].exact
    size = threads if is_paced else BATCH_ROWS
    while len(unsolved):
        at, unsolved = unsolved[:size], unsolved[size:]
        started = time.perf_counter()
        progress.begin_batch(len(at))
        frame = rows_at(query.frame, at)
        limits = _limits_at(query, at)
        task = Task.start(problem, query.compiled, frame, query.rows[at], at, options, pool, limits)
        run_route(route, task)
        answers = finish_route(route, task, query.scores[at])
        if is_paced:
            elapsed = time.perf_counter() - started
            size = max(_paced_size(size, elapsed, answers.seconds.sum() / threads), threads)
        yield at, answers, task.known.candidates


def _limits_at(query: Query, at: Ints) -> RowLimits | None:
    return None if query.limits is None else query.limits.take(at)


def _paced_size(size: int, elapsed: float, solving: float) -> int:
    """The next batch's size, after one of `size` rows took `elapsed` seconds, some for `solving`.

    A batch should take a moment, but long enough that its fixed costs do not matter.
    """
    fixed_seconds = elapsed - solving
    wanted_seconds = max(_SECONDS_BETWEEN_SAVES, 5 * fixed_seconds)
    return int(min(size * wanted_seconds / max(solving, 1e-9), 4 * size, BATCH_ROWS))


def _run_on_cluster(
    problem: Problem,
    query: Query,
    route: list[Backend],
    options: Options,
    unsolved: Ints,
    progress: Progress,
) -> SolvedBatches:
    client = cluster.active_client()
    size = _cluster_batch_size(route, len(unsolved), cluster.cores(client))
    batches = [unsolved[start : start + size] for start in range(0, len(unsolved), size)]
    schema = query.compiled.space.schema
    settings = query.compiled.settings
    set_up = partial(_Worker, problem, schema, settings, route, replace(options, journal=None))
    arguments = (
        (at, rows_at(query.frame, at), query.rows[at], query.scores[at], _limits_at(query, at))
        for at in batches
    )
    with closing(cluster.run_in_order(client, set_up, arguments)) as results:
        for at, (answers, candidates) in zip(batches, results, strict=True):
            progress.begin_batch(len(at))
            progress.advance(len(at))
            yield at, answers, candidates


def _cluster_batch_size(route: list[Backend], rows: int, cores: int) -> int:
    if not route[-1].exact:
        return BATCH_ROWS
    size = -(-rows // (_BATCHES_A_CORE * cores))  # rounded up
    if any(method.name == "search" for method in route):
        size = max(size, _FEWEST_SEARCHED_ROWS)
    return min(size, BATCH_ROWS)


class _Worker:
    """A worker's own copy of the problem, compiled once for all the batches that it is sent."""

    def __init__(
        self,
        problem: Problem,
        schema: Schema,
        settings: Settings,
        route: list[Backend],
        options: Options,
    ) -> None:
        self.problem = problem
        self.route = route
        self.options = options
        self.compiled = problem.compiled.variant(schema, settings)
        self.compiled.read_models()
        with settings.applied():
            for method in route:
                method.prepare(problem, options.random_state)

    def __call__(
        self,
        positions: Ints,
        frame: pd.DataFrame,
        rows: Floats,
        scores: Floats,
        limits: RowLimits | None,
    ) -> tuple[Answers, Floats]:
        """The answers for one batch, and the backends' unrepaired points."""
        task = Task.start(
            self.problem, self.compiled, frame, rows, positions, self.options, limits=limits
        )
        with self.compiled.settings.applied():
            run_route(self.route, task)
            answers = finish_route(self.route, task, scores)
        return answers, task.known.candidates
