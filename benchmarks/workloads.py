"""The tree models that the speed benchmarks share, fitted once and kept on disk.

They are kept in benchmarks/.cache, unless RECOPT_CACHE names another folder.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

import recopt as ro
from benchmarks import tasks

CACHE = Path(os.environ.get("RECOPT_CACHE", Path(__file__).parent / ".cache"))

# name: (library, trees, depth, learning rate)
MODELS = {
    "xgb-100x4": ("xgboost", 100, 4, 0.1),
    "xgb-100x6": ("xgboost", 100, 6, 0.1),
    "forest-100x6": ("forest", 100, 6, None),
    "forest-200x16": ("forest", 200, 16, None),
}


@dataclass(frozen=True)
class Workload:
    task: tasks.Task
    problem: ro.Problem
    test: pd.DataFrame

    @property
    def refused(self) -> pd.DataFrame:
        return self.test[~self.problem.accepts(self.test)]


def load(data: str, model: str, cost: Any) -> Workload:
    """Text columns become one dummy a level, declared as `OneHot`, so every tool can take them."""
    task = tasks.load(data)
    text = list(task.X.select_dtypes(exclude="number"))
    X = pd.get_dummies(task.X, columns=text, prefix_sep="=", dtype=int)
    groups = [ro.OneHot(*(c for c in X if c.startswith(f"{name}=")), name=name) for name in text]
    rules = groups + task.rules
    train = X[~task.is_test]
    fitted = kept(f"{data}-{model}", lambda: _estimator(*MODELS[model]).fit(train, task.train[1]))
    problem = ro.Problem(fitted, train, target=task.target, rules=rules, cost=cost)
    return Workload(task, problem, X[task.is_test])


def kept(name: str, fit: Callable[[], Any]) -> Any:
    """The model that `fit` returns, from the disk if it has been fitted before."""
    path = CACHE / f"{name}.joblib"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        joblib.dump(fit(), path)
    return joblib.load(path)


def _estimator(library: str, trees: int, depth: int, rate: float | None) -> Any:
    if library == "forest":
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(trees, max_depth=depth, random_state=0)
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=rate, n_jobs=1)
