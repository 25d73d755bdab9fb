"""The recourse booster against plain XGBoost, over five folds: python -m benchmarks.boosting

The booster keeps its defaults, which are plain boosting's 100 trees of depth 4 at a learning rate
of 0.1, and a recourse_weight of 0.1. Every held-out row is audited exactly. With --tradeoff, it
also traces the weight against a lowered cut-off, and can draw that.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit
from xgboost import XGBClassifier

import recopt as ro
from benchmarks.tasks import Task, load
from benchmarks.timing import fit_seconds

# data: (budget, acceptance rate)
TERMS = {"ract_fico": (0.1, 0.45), "ract_credit": (0.05, 0.7), "ract_compas": (0.1, 0.45)}
WEIGHTS = [0, 0.01, 0.03, 0.1, 0.3]


def folds(task: Task) -> PredefinedSplit:
    """Fold k holds out the rows whose position leaves k over 5; fold 0 is the standard split."""
    return PredefinedSplit(np.arange(len(task.X)) % 5)


def booster(task: Task, budget: float, rate: float) -> Any:
    return ro.RecourseBoostingClassifier(
        rules=task.rules, target=task.target, budget=budget, acceptance_rate=rate, n_jobs=1
    )


def one_fold(task: Task, budget: float, rate: float, train: Any, test: Any) -> pd.DataFrame:
    X, y, X_test, y_test = (part.iloc[at] for at in (train, test) for part in (task.X, task.y))
    plain = XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1)
    models = {"XGBoost": plain, "booster": booster(task, budget, rate)}
    times = fit_seconds([(model, X, y) for model in models.values()])
    cutoff = float(np.quantile(plain.predict_proba(X)[:, task.target], 1 - rate))
    targets = [ro.Probability(task.target, at_least=cutoff), task.target]
    lines = {}
    for (name, model), target, spent in zip(models.items(), targets, times, strict=True):
        problem = ro.Problem(model, X, target=target, rules=task.rules)
        low, high = ro.audit(problem, X_test, budget=budget, n_jobs=1, progress=False).ratio
        lines[name] = {
            "AUC": roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]),
            "accepted": problem.accepts(X_test).mean(),
            "recourse": low,
            "undecided": high - low,
            "seconds": spent,
            "time ratio": spent / times[0],
        }
    return pd.DataFrame(lines).T


def draw(traced: Any, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((13, 3.8), layout="constrained")
    measures = ("auc", "accepted", "risk_after_acting")
    for ax, measure in zip(figure.subplots(1, 3), measures, strict=True):
        traced.plot(ax, measure=measure)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=TERMS, default=["ract_fico"])
    parser.add_argument("--tradeoff", action="store_true", help="trace the weight instead")
    parser.add_argument("--plot", help="write the traced figure to this file")
    given = parser.parse_args()
    for name in given.data:
        task, terms = load(name), TERMS[name]
        print(f"\n{name}: budget {terms[0]}, {terms[1]:.0%} accepted")
        if given.tradeoff:
            traced = ro.tradeoff(booster(task, *terms), task.X, task.y, WEIGHTS, cv=folds(task))
            print(traced)
            if given.plot:
                draw(traced, given.plot)
            continue
        parts = pd.concat(one_fold(task, *terms, *split) for split in folds(task).split())
        table = parts.groupby(level=0).mean()
        table["lowest recourse"] = parts["recourse"].groupby(level=0).min()
        print(table.to_string(float_format="{:.4f}".format), flush=True)


if __name__ == "__main__":
    main()
