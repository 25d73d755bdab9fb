"""One row at a time, as a service asks, against its share of a batch and one call of the model.

Run with `python -m benchmarks.one_row`. Times are CPU time, so the ratio holds on a busy machine.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import recopt as ro
from benchmarks import workloads

MODELS = ("xgb-100x4", "forest-100x6")
ROWS = 100
ROUNDS = 5


def _milliseconds(job: Callable[[Any], Any], items: list[Any]) -> float:
    """A row's share of the CPU time that `job` takes on all the items."""
    started = time.process_time()
    for item in items:
        job(item)
    return (time.process_time() - started) * 1000 / ROWS


def measure(name: str) -> None:
    workload = workloads.load("ract_fico", name, ro.L1())
    problem, refused = workload.problem, workload.refused.head(ROWS)
    dicts = refused.to_dict("records")
    frames = [refused.iloc[[k]] for k in range(ROWS)]
    together = ro.solve(problem, refused)
    alone = [ro.solve(problem, row) for row in dicts]
    assert [one[0].cost for one in alone] == [one.cost for one in together]

    jobs: list[tuple[Callable[[Any], Any], list[Any]]] = [
        (lambda rows: ro.solve(problem, rows), [refused]),
        (problem.model.predict_proba, frames),
        (lambda row: ro.solve(problem, row), dicts),
        (lambda solutions: solutions[0].to_dict(), alone),
    ]
    rounds = np.array([[_milliseconds(*job) for job in jobs] for _ in range(ROUNDS)])
    share, predict, one, answer = np.median(rounds, axis=0)
    ratio = np.median(rounds[:, 2] / (rounds[:, 0] + rounds[:, 1]))
    print(f"| {name} | {share:.1f} | {predict:.1f} | {one:.1f} | {ratio:.2f} | {answer:.2f} |")


if __name__ == "__main__":
    print("| Model | In a batch | `predict_proba` | Alone | Ratio | `to_dict` |")
    print("|---|---|---|---|---|---|")
    for model in MODELS:
        measure(model)
