"""The search on two threads, and the time that a new process takes to its first answer."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np

import recopt as ro
from benchmarks import workloads

THREAD_ROWS = 400


def timed(verb: Any, *arguments: Any, **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return verb(*arguments, **options), time.perf_counter() - started


def threads(data: str, given: argparse.Namespace) -> None:
    work = workloads.load(data, "forest-100x6", ro.L1())
    rows = work.refused[: given.rows or THREAD_ROWS]
    ro.solve(work.problem, rows[:1])
    one, two = (timed(ro.solve, work.problem, rows, n_jobs=n)[1] for n in (1, 2))
    print(f"{len(rows)} rows: one thread {one:.2f} s, two threads {two:.2f} s: {one / two:.2f}x")


def start_up(*_: object) -> None:
    def seconds(code: str, **variables: str) -> float:
        command = [sys.executable, "-c", code]
        return timed(subprocess.run, command, check=True, env=os.environ | variables)[1]

    for module in ("recopt", "sklearn.ensemble"):
        print(
            f"import {module}: {np.median([seconds(f'import {module}') for _ in range(5)]):.2f} s"
        )
    first_call = (
        "import recopt, sklearn.tree as t; X = [[0], [1]];"
        "m = t.DecisionTreeClassifier().fit(X, [0, 1]);"
        "recopt.solve(recopt.Problem(m, X, target=1), X)"
    )
    with tempfile.TemporaryDirectory() as cache:
        for state in ("compiling", "cached"):
            taken = seconds(first_call, NUMBA_CACHE_DIR=cache)
            print(f"a process that solves one row, {state}: {taken:.1f} s")


PARTS = {"threads": threads, "start-up": start_up}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", nargs="*", default=["ract_fico"])
    parser.add_argument("--rows", type=int, help="take only the first so many")
    given = parser.parse_args()
    for name in given.data:
        PARTS[given.part](name, given)
