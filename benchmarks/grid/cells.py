"""What a cell of the grid is made of. It uses public names only, so a release can run it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recopt as ro
from benchmarks import tasks, workloads

TABLES = ("ract_fico", "dear_gmc", "heloc_raw", "dear_adult")
COSTS = {"L1": ro.L1(), "default": ro.MaxPercentileShift(), "Mahalanobis": ro.Mahalanobis()}
RULES = ("standard", "few-changes", "suggested")


class Cell(NamedTuple):
    table: str
    family: str
    cost: str
    rules: str
    verb: str


def _xgboost(seed: int) -> Any:
    """A subsample makes the seeds differ."""
    from xgboost import XGBClassifier

    sizes = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
    return XGBClassifier(**sizes, subsample=0.8, n_jobs=1, random_state=seed)


def _lightgbm(seed: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1, random_state=seed)


def _network(layers: tuple[int, ...]) -> Callable[[int], Any]:
    return lambda seed: MLPClassifier(layers, early_stopping=True, random_state=seed)


_ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "network-32-16": _network((32, 16)),
    "network-100": _network((100,)),
}
_SCALED = ("logistic", "network-32-16", "network-100")

# Each model of a family with a plus sign must accept.
FAMILIES = (*_ESTIMATORS, "xgboost+network-32-16")

load_task = cache(tasks.load)


def fitted(table: str, name: str, seed: int) -> Any:
    """A model whose class 1 is the favourable one. It is fitted once, and kept on disk."""
    task = load_task(table)
    X, y = task.train

    def fit() -> Any:
        model = _ESTIMATORS[name](seed)
        if X.select_dtypes(exclude="number").shape[1]:
            text = (OneHotEncoder(drop="if_binary"), make_column_selector(dtype_exclude="number"))
            rest = StandardScaler() if name in _SCALED else "passthrough"
            encoder = make_column_transformer(text, remainder=rest, sparse_threshold=0)
            model = make_pipeline(encoder, model)
        elif name in _SCALED:
            model = make_pipeline(StandardScaler(), model)
        return model.fit(X, (y == task.target).astype(int))

    return workloads.kept(f"grid-{table}-{name}-{seed}", fit)


def problem_of(cell: Cell, seed: int) -> ro.Problem:
    task = load_task(cell.table)
    parts = [ro.Accepts(fitted(cell.table, name, seed), 1) for name in cell.family.split("+")]
    policy = parts[0] if len(parts) == 1 else ro.AllOf(*parts)
    problem = ro.Problem(policy, task.train[0], rules=task.rules, cost=COSTS[cell.cost])
    if cell.rules == "standard":
        return problem
    suggested = ro.suggest_rules(problem) if cell.rules == "suggested" else []
    return problem.replace(rules=[*task.rules, *suggested, ro.MaxChanges(3)])


def refused_rows(problem: ro.Problem, cell: Cell, seed: int, count: int) -> pd.DataFrame:
    """Each seed draws its own test rows."""
    test = load_task(cell.table).test[0]
    refused = test[~problem.accepts(test)]
    return refused.sample(min(count, len(refused)), random_state=seed)
