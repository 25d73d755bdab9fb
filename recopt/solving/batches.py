"""Cut a query into batches of a fixed size, and run them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from recopt.backends.base import Backend, Findings, Task
from recopt.backends.pool import Pool
from recopt.problem.compiled import Compiled, Query
from recopt.problem.problem import Problem
from recopt.solving.options import Options
from recopt.solving.progress import Progress
from recopt.solving.settle import Settled, settle
from recopt.space.numbers import Floats, Ints, ceiling

BATCH_ROWS = 2048


@dataclass(frozen=True)
class Batch:
    """Some refused rows: their places in the query, as given, encoded, and scored."""

    positions: Ints
    frame: pd.DataFrame
    rows: Floats
    scores: Floats


def batches(query: Query) -> Iterator[Batch]:
    refused = np.flatnonzero(query.refused)
    for start in range(0, len(refused), BATCH_ROWS):
        at = refused[start : start + BATCH_ROWS]
        yield Batch(at, query.frame.iloc[at], query.rows[at], query.scores[at])


def run_batch(
    problem: Problem,
    compiled: Compiled,
    route: list[Backend],
    batch: Batch,
    options: Options,
    pool: Pool,
) -> Settled:
    task = Task(
        problem=problem,
        compiled=compiled,
        frame=batch.frame,
        rows=batch.rows,
        positions=batch.positions,
        ceiling=ceiling(options.budget),
        margin=options.margin,
        time_limit=options.time_limit,
        first_witness=options.first_witness,
        random_state=options.random_state,
        pool=pool,
        known=Findings.blank(batch.rows),
    )
    return settle(route, task, batch.scores, options.budget)


def run_batches(
    problem: Problem, query: Query, route: list[Backend], options: Options
) -> Iterator[tuple[Ints, Settled]]:
    progress = Progress(int(query.refused.sum()), options.progress)
    pool = Pool(effective_n_jobs(options.n_jobs), progress.advance)
    try:
        for batch in batches(query):
            progress.begin_batch(len(batch.positions))
            yield batch.positions, run_batch(problem, query.compiled, route, batch, options, pool)
    finally:
        progress.close()
