"""A scorecard on heloc_raw under L1, beside the same bins in a Pipeline, now and in 0.1.0."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import tasks
from benchmarks.timing import REPEATS, refused

RELEASE_ROWS = 12

# Run by the first release, on a pickled model, table, rules and rows.
_ON_RELEASE = """
import pickle, sys, time
import recopt as ro
model, data, rules, rows = pickle.load(sys.stdin.buffer)
problem = ro.Problem(model, data, target=0, rules=eval(rules, vars(ro)), cost=ro.L1())
ro.solve(problem, rows[:1], n_jobs=1)
started = time.process_time()
found = ro.solve(problem, rows, n_jobs=1)
seconds = (time.process_time() - started) / len(rows)
pickle.dump((seconds, list(map(str, found.status)), found.cost), sys.stdout.buffer)
"""


def scorecard(count: int, release: Path | None) -> None:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    task = tasks.load("heloc_raw")
    X, y = task.train[0], (task.train[1] != task.target).astype(int)  # 1 is a default
    codes = next(list(rule.codes) for rule in task.rules if isinstance(rule, ro.Special))
    parts = BinningProcess(list(X), special_codes=codes), LogisticRegression(max_iter=1000)
    odds = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(*parts, "pdo_odds", odds, rounding=True).fit(X, y)
    pipeline = make_pipeline(*parts).fit(X, y)
    problems = {
        name: ro.Problem(model, X, target=target, rules=task.rules, cost=ro.L1())
        for name, model, target in (
            ("Scorecard, by its points", card, ro.Score(at_least=600)),
            ("Scorecard, by its probability", card, 0),
            ("Pipeline", pipeline, 0),
        )
    }
    for name, problem in problems.items():
        found, seconds = _timed(problem, refused(problem, task.test[0], count))
        print(f"{name}: {found}, {1000 * seconds:.2f} ms a row", flush=True)
    if release:
        rows = refused(problems["Pipeline"], task.test[0], RELEASE_ROWS)
        before, statuses, costs = _on_release(release, pipeline, task, rows)
        is_proved = np.isin(statuses, ["optimal", "infeasible"])
        now = ro.solve(problems["Pipeline"], rows).cost
        same = np.isclose(costs, now, rtol=1e-5, equal_nan=True)[is_proved].sum()
        print(
            f"Pipeline on 0.1.0, {len(rows)} rows: {before:.2f} s a row; it proves "
            f"{is_proved.sum()}, and {same} of those have today's cost"
        )
        for name, problem in problems.items():
            print(f"{name}, on those rows: {before / _timed(problem, rows)[1]:,.0f} times faster")


def _timed(problem: ro.Problem, rows: pd.DataFrame) -> tuple[ro.Solutions, float]:
    """The least CPU seconds a row, after a run to warm up."""
    seconds = []
    for _ in range(REPEATS + 1):
        started = time.process_time()
        found = ro.solve(problem, rows, n_jobs=1)
        seconds.append((time.process_time() - started) / len(rows))
    return found, min(seconds[1:])


def _on_release(folder: Path, model: object, task: tasks.Task, rows: pd.DataFrame) -> tuple:
    """CPU seconds a row, the statuses and the costs."""
    done = subprocess.run(
        [sys.executable, "-c", _ON_RELEASE],
        input=pickle.dumps((model, task.train[0], repr(task.rules), rows)),
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder.resolve())},
        check=True,
    )
    return pickle.loads(done.stdout)
