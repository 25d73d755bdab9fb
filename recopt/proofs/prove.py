"""`prove`: solve rows, and write evidence that can be checked without recopt."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pandas as pd

from recopt.backends.options import Options
from recopt.files import Destination
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.proofs.check import Record
from recopt.proofs.claims import Claims
from recopt.proofs.folder import checked_folder, replacing_folder, write_claims, write_statement
from recopt.results.answers import Answers
from recopt.solving.progress import Progress
from recopt.solving.solve import solve_query
from recopt.spec.arguments import checked_choice


def prove(
    problem: Problem,
    X: Any,
    folder: Destination,
    *,
    budget: float | None = None,
    costs: bool = True,
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Solve the rows of `X`, and write the answers with their proofs to `folder`.

    ``python check.py FOLDER`` then checks them, with the standard library alone. The folder holds
    the rows' values and the whole model, so guard it as you do those.

    Returns a table with `X`'s index, and each row's `status` and `cost`. `checkable` says whether
    the checker passes its claim, and `reason` says why not.

    Parameters
    ----------
    folder
        A new or empty folder, or one with earlier proofs, which are replaced.
    costs
        Whether to prove each action cheapest. Otherwise it proves only who has recourse.
    time_limit
        Seconds a row for solving, and as many again for its proof.
    n_jobs
        Threads for solving. Proofs are found on one.

    The other parameters are those of `solve`.
    """
    options = Options(
        budget=budget,
        time_limit=time_limit,
        n_jobs=n_jobs,
        on_error="record",
        progress=progress,
        first_witness=not checked_choice(costs, (True, False), "costs"),
    )
    checked_folder(folder)
    query = read_query(checked_problem(problem).compiled, X, strict=False)
    solutions = solve_query(problem, query, "auto", options)
    return write_proofs(query, solutions.answers, options, folder)


def write_proofs(
    query: Query, answers: Answers, options: Options, folder: Destination
) -> pd.DataFrame:
    """`prove`, for rows that have been solved under `options`."""
    claims = Claims(query, answers, options)
    count = len(query.rows)
    statuses: list[str] = []
    reasons: list[str | None] = []

    def each_claim(bar: Progress) -> Iterator[tuple[Record, bytes]]:
        bar.begin_batch(count)
        for position in range(count):
            claim, proof = claims.claim(position)
            statuses.append(claim["status"])
            reasons.append(query.faults.reasons.get(position) or claim.get("unchecked"))
            bar.advance(1)
            yield claim, proof

    with replacing_folder(folder) as scratch, closing(Progress(count, options.progress)) as bar:
        write_claims(scratch, each_claim(bar))
        write_statement(scratch, claims.stated.record)
    index = query.frame.index
    columns = {
        "status": pd.Series(statuses, dtype=str),
        "cost": pd.Series(answers.cost),
        "checkable": pd.Series([reason is None for reason in reasons], dtype=bool),
        "reason": pd.Series(reasons, dtype=object),
    }
    return pd.DataFrame(columns).set_axis(index)
