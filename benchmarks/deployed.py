"""The models that lenders deploy, with their libraries' default settings, under `L1()`."""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import tasks, workloads
from benchmarks.scorecard import scorecard


class Job(NamedTuple):
    """`fit` takes the training rows and their labels. The target is the task's, unless given."""

    data: str
    fit: Callable[[pd.DataFrame, pd.Series], Any]
    target: Any = None


def catboost(X: pd.DataFrame, y: pd.Series) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    categories = list(X.select_dtypes(exclude="number"))
    return CatBoostClassifier(cat_features=categories, **quiet).fit(X, y)


def ebm(X: pd.DataFrame, y: pd.Series) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(n_jobs=1).fit(X, y)


def calibrated(X: pd.DataFrame, y: pd.Series) -> Any:
    from sklearn.calibration import CalibratedClassifierCV
    from xgboost import XGBClassifier

    return CalibratedClassifierCV(XGBClassifier(n_jobs=1)).fit(X, (y == "Good").astype(int))


def chance_of_repaying(X: pd.DataFrame, y: pd.Series) -> Any:
    """The table has only good and bad, so grades and numbers come from a smooth model of that."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y == "Good")
    return model.predict_proba(X)[:, 1]


def grades(X: pd.DataFrame, y: pd.Series) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1).fit(X, pd.qcut(chance_of_repaying(X, y), 4, labels=False))


def regressor(X: pd.DataFrame, y: pd.Series) -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_jobs=1, verbose=-1).fit(X, 100 * chance_of_repaying(X, y))


JOBS = {
    "heloc_raw-catboost": Job("heloc_raw", catboost),
    "heloc_raw-ebm": Job("heloc_raw", ebm),
    "heloc_raw-calibrated": Job("heloc_raw", calibrated, 1),
    "heloc_raw-grades": Job("heloc_raw", grades, [2, 3]),
    "heloc_raw-band": Job("heloc_raw", regressor, ro.Score(at_least=55, at_most=65)),
    "german-catboost": Job("german", catboost),
    "heloc_raw-scorecard": scorecard,
}


def load_task(data: str) -> tasks.Task:
    if data != "german":
        return tasks.load(data)
    german = ro.datasets.german_credit()
    return tasks.Task(german.X, german.y, german.target, list(german.rules), [])


def run(name: str, count: int) -> None:
    job = JOBS[name]
    if callable(job):
        job(count)
        return
    task = load_task(job.data)
    model = workloads.kept(name, lambda: job.fit(*task.train))
    target = task.target if job.target is None else job.target
    started = time.process_time()
    problem = ro.Problem(model, task.train[0], target=target, rules=task.rules, cost=ro.L1())
    building = time.process_time() - started
    X = pd.concat([task.test[0], task.train[0]])  # German Credit has too few refused test rows
    rows = X[~problem.accepts(X)][:count]
    ro.solve(problem, rows[:1], budget=1e-3)
    solutions = ro.solve(problem, rows)
    statuses = np.array([str(status) for status in solutions.status])
    acts = np.isin(statuses, ["optimal", "feasible"])
    checked = ro.verify(problem, rows[acts], solutions.points[acts])
    print(
        f"{name}: {np.isin(statuses, ['optimal', 'infeasible']).sum()} of {len(rows)} proved, "
        f"{(checked.accepted & checked.allowed).sum()} verified actions, {solutions}; "
        f"{building:.1f} s to build, {solutions.seconds.sum():.1f} s to solve, "
        f"slowest row {solutions.seconds.max():.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--rows", type=int, default=100)
    given = parser.parse_args()
    for name in given.jobs:
        run(name, given.rows)
