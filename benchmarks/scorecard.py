"""A scorecard on heloc_raw under L1, beside the same bins in a Pipeline."""

import time

import pandas as pd

import recopt as ro
from benchmarks import tasks
from benchmarks.timing import REPEATS, refused


def scorecard(count: int) -> None:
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


def _timed(problem: ro.Problem, rows: pd.DataFrame) -> tuple[ro.Solutions, float]:
    """The least CPU seconds a row, after a run to warm up."""
    seconds = []
    for _ in range(REPEATS + 1):
        started = time.process_time()
        found = ro.solve(problem, rows, n_jobs=1)
        seconds.append((time.process_time() - started) / len(rows))
    return found, min(seconds[1:])
