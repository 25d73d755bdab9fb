"""Cut a query into batches, and run them here or on a cluster."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from recopt.backends.base import Backend, BackendResult, Task
from recopt.backends.threads import ThreadPool
from recopt.data.columns import rows_at
from recopt.data.schema import Schema
from recopt.numerics import Floats, Ints, cost_cutoff_for
from recopt.problem.compiled import Compiled
from recopt.problem.presumption import Presumption
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.settings import Settings
from recopt.solving import cluster
from recopt.solving.finish import Settled, run_route
from recopt.solving.options import Options
from recopt.solving.progress import Progress

# A heuristic always gets batches of this size. An exact route's answers do not depend on the size.
BATCH_ROWS = 2048
_BATCHES_A_CORE = 4
_FEWEST_SEARCHED_ROWS = 128  # below this, calling the user's model takes longer than the search
_SECONDS_BETWEEN_SAVES = 2.0


@dataclass(frozen=True)
class Batch:
    """Some refused rows: their places in the query, as given, encoded, and scored."""

    positions: Ints
    frame: pd.DataFrame
    rows: Floats
    scores: Floats
    presumption: Presumption | None = None


def _batch(query: Query, at: Ints) -> Batch:
    return Batch(at, rows_at(query.frame, at), query.rows[at], query.scores[at])


def run_batch(
    problem: Problem,
    compiled: Compiled,
    route: list[Backend],
    batch: Batch,
    options: Options,
    pool: ThreadPool,
) -> Settled:
    task = Task(
        problem=problem,
        compiled=compiled,
        frame=batch.frame,
        rows=batch.rows,
        positions=batch.positions,
        cost_cutoff=cost_cutoff_for(options.budget),
        margin=options.margin,
        time_limit=options.time_limit,
        first_witness=options.first_witness,
        random_state=options.random_state,
        pool=pool,
        known=BackendResult.blank(batch.rows),
        presumption=batch.presumption,
    )
    return run_route(route, task, batch.scores, options.budget)


def run_batches(
    problem: Problem, query: Query, route: list[Backend], options: Options
) -> Iterator[tuple[Ints, Settled]]:
    """The places and the answers of all refused rows, in order."""
    journal, left = options.journal, query.refused.copy()
    for positions, settled in journal.replay(query.rows) if journal else ():
        left[positions] = False
        yield positions, settled
    if not left.any():
        return
    with closing(Progress(int(left.sum()), options.progress)) as progress:
        run = _there if options.n_jobs != 1 and cluster.active_client() is not None else _here
        for positions, settled in run(
            problem, query, route, options, np.flatnonzero(left), progress
        ):
            if journal:
                journal.save(positions, settled)
            yield positions, settled


def _here(
    problem: Problem,
    query: Query,
    route: list[Backend],
    options: Options,
    left: Ints,
    progress: Progress,
) -> Iterator[tuple[Ints, Settled]]:
    pool = ThreadPool(
        1 if cluster.is_worker() else effective_n_jobs(options.n_jobs), progress.advance
    )
    # With a journal, batches follow the clock, so that an interruption loses little.
    paced = options.journal is not None and route[-1].exact
    size = pool.threads if paced else BATCH_ROWS
    while len(left):
        at, left, started = left[:size], left[size:], time.perf_counter()
        progress.begin_batch(len(at))
        batch = replace(_batch(query, at), presumption=query.presumption)
        settled = run_batch(problem, query.compiled, route, batch, options, pool)
        if paced:
            solving = settled.answers.seconds.sum() / pool.threads
            size = max(_paced_size(size, time.perf_counter() - started, solving), pool.threads)
        yield at, settled


def _paced_size(size: int, elapsed: float, solving: float) -> int:
    """A batch should take a moment, but long enough that its fixed costs do not matter."""
    aim = max(_SECONDS_BETWEEN_SAVES, 5 * (elapsed - solving))
    return int(min(size * aim / max(solving, 1e-9), 4 * size, BATCH_ROWS))


def _there(
    problem: Problem,
    query: Query,
    route: list[Backend],
    options: Options,
    left: Ints,
    progress: Progress,
) -> Iterator[tuple[Ints, Settled]]:
    client, size = cluster.active_client(), BATCH_ROWS
    if route[-1].exact:
        share = -(-len(left) // (_BATCHES_A_CORE * cluster.cores(client)))
        is_searched = any(method.name == "search" for method in route)
        size = min(size, max(share, _FEWEST_SEARCHED_ROWS if is_searched else 1))
    places = [left[start : start + size] for start in range(0, len(left), size)]
    schema, settings = query.compiled.space.schema, query.compiled.settings
    set_up = partial(_Remote, problem, schema, settings, route, replace(options, journal=None))
    results = cluster.run_in_order(client, set_up, (_batch(query, at) for at in places))
    with closing(results):
        for at, settled in zip(places, results, strict=True):
            progress.begin_batch(len(at))
            progress.advance(len(at))
            yield at, settled


class _Remote:
    """A worker's own copy of the problem, compiled once for all the batches that come its way."""

    def __init__(
        self,
        problem: Problem,
        schema: Schema,
        settings: Settings,
        route: list[Backend],
        options: Options,
    ) -> None:
        compiled = problem.compiled.variant(schema, settings)
        _ = [compiled_model.reading for compiled_model in compiled.models]
        with settings.applied():
            for method in route:
                method.prepare(problem, options.random_state)
        self.problem, self.compiled, self.route, self.options = problem, compiled, route, options

    def __call__(self, batch: Batch) -> Settled:
        with self.compiled.settings.applied():
            return run_batch(
                self.problem, self.compiled, self.route, batch, self.options, ThreadPool()
            )
