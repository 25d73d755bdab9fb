"""Policies on ract_fico under L1, each beside its first model alone on the same rows."""

from functools import partial

from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks
from benchmarks.timing import refused, side_by_side

ROWS = 100


def main() -> None:
    task = tasks.load("ract_fico")
    settings = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1}
    models = [
        XGBClassifier(**settings, subsample=0.7, random_state=seed).fit(*task.train)
        for seed in range(3)
    ]
    first, *others = (ro.Accepts(model, task.target) for model in models)
    knock_outs = [ro.new("NumInqLast6M") <= 3, ro.new("NetFractionRevolvingBurden") <= 75]
    problem = partial(ro.Problem, data=task.train[0], rules=task.rules, cost=ro.L1())
    alone = problem(first)
    rows = refused(alone, task.test[0], ROWS)
    for name, policy in (
        ("Three models", ro.AllOf(first, *others)),
        ("Two knock-outs", ro.AllOf(first, *knock_outs)),
        ("Any of three models", ro.AnyOf(first, *others)),
    ):
        side_by_side(name, partial(ro.solve, alone, rows), partial(ro.solve, problem(policy), rows))


if __name__ == "__main__":
    main()
