"""What is compared: each contest's model, task and peers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import recopt as ro
from benchmarks import deployed, tasks, workloads

ROWS = 20
TREECF = ("treecf-exact", "treecf-genetic")
TREE_PEERS = (*TREECF, "dice-random")

Loader = Callable[[str], workloads.Workload]


class Contest(NamedTuple):
    """`library` is the module that the peers need to open the fitted model.

    With a `budget` it is an audit, which asks for any action within that, not for the cheapest.
    """

    title: str
    load: Loader
    library: str
    peers: tuple[str, ...]
    rows: int = ROWS
    seconds: float = 10
    budget: float | None = None


def shared(model: str) -> Loader:
    return lambda data: workloads.load(data, model, ro.L1())


def audited(title: str, model: str, library: str) -> Contest:
    def load(data: str) -> workloads.Workload:
        return workloads.load(data, model, ro.MaxPercentileShift())

    return Contest(f"{title}, audit", load, library, ("veritas",), rows=60, seconds=1, budget=0.3)


def unscaled_forest(data: str) -> workloads.Workload:
    """OCEAN has neither immutable features nor weights, so it gets the task in its own form."""
    work = workloads.load(data, "forest-100x6", ro.L1(scale=None))
    return workloads.Workload(work.task, work.problem.replace(rules=[]), work.test)


def fitted(fit: Callable[[tasks.Task], Any], band: ro.Score | None = None) -> Loader:
    def load(data: str) -> workloads.Workload:
        task = tasks.load(data)
        if len(task.X.select_dtypes(exclude="number").columns):
            raise SystemExit(f"This contest takes only numeric columns, and {data} has others.")
        model = workloads.kept(f"{data}-{fit.__name__}", lambda: fit(task))
        target = task.target if band is None else band
        problem = ro.Problem(model, task.train[0], target=target, rules=task.rules, cost=ro.L1())
        return workloads.Workload(task, problem, task.test[0])

    return load


def small_catboost(task: tasks.Task) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    return CatBoostClassifier(iterations=100, depth=4, learning_rate=0.1, **quiet).fit(*task.train)


def small_regressor(task: tasks.Task) -> Any:
    from lightgbm import LGBMRegressor

    X, y = task.train
    chance = deployed.chance_of_repaying(X, y.map({task.target: "Good"}))
    return LGBMRegressor(max_depth=4, n_jobs=1, verbose=-1).fit(X, 100 * chance)


def small_ebm(task: tasks.Task) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    X, y = task.train
    names, types = list(X), ["continuous"] * X.shape[1]  # GAM Coach reads both arguments
    model = ExplainableBoostingClassifier(names, types, interactions=3, outer_bags=1, n_jobs=1)
    return model.fit(X, y)


CONTESTS = {
    "xgb-4": Contest("XGBoost 100 x 4", shared("xgb-100x4"), "xgboost", TREE_PEERS),
    "xgb-6": Contest("XGBoost 100 x 6", shared("xgb-100x6"), "xgboost", TREE_PEERS),
    "forest": Contest("Forest 100 x 6", shared("forest-100x6"), "sklearn", TREE_PEERS[1:]),
    "forest-free": Contest(
        "Forest 100 x 6, all free, unscaled", unscaled_forest, "sklearn", ("ocean-cp",)
    ),
    "catboost": Contest("CatBoost 100 x 4", fitted(small_catboost), "catboost", TREECF, rows=10),
    "band": Contest(
        "LightGBM 100 x 4, band",
        fitted(small_regressor, ro.Score(at_least=55, at_most=65)),
        "lightgbm",
        TREECF,
        rows=10,
    ),
    "ebm": Contest("EBM, 3 pairs", fitted(small_ebm), "interpret", ("gamcoach",), rows=10),
    "audit-xgb": audited("XGBoost 100 x 4", "xgb-100x4", "xgboost"),
    "audit-forest": audited("Forest 100 x 6", "forest-100x6", "sklearn"),
    "audit-deep": audited("Forest 200 x 16", "forest-200x16", "sklearn"),
}
