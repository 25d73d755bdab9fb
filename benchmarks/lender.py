"""A lender's jobs under rules across features, each beside the same job without those rules."""

import argparse
import warnings
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks
from benchmarks.timing import refused, side_by_side
from recopt import new

ROWS = 200
CODES = [-7, -8, -9]


def compare(name: str, problem: ro.Problem, joint: list[Any], test: pd.DataFrame) -> None:
    rows = refused(problem, test, ROWS)
    for cost in (ro.MaxPercentileShift(), ro.L1()):
        plain = problem.replace(cost=cost)
        full = plain.replace(rules=[*plain.rules, *joint])
        side_by_side(f"{name}, {cost}", *(partial(ro.solve, p, rows) for p in (plain, full)))


def xgboost(X: pd.DataFrame, y: pd.Series) -> Any:
    return XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1).fit(X, y)


def codes_to_missing(X: pd.DataFrame) -> pd.DataFrame:
    return X.mask(X.isin(CODES))


def pipeline() -> None:
    task = tasks.load("heloc_raw")
    boosting = HistGradientBoostingClassifier(max_depth=4, early_stopping=False)
    model = make_pipeline(FunctionTransformer(codes_to_missing), boosting).fit(*task.train)
    rules = [
        ro.AssumeMonotone(*task.X.columns),
        ro.Special(*task.X.columns, codes=CODES),
        ro.Immutable(*(name for name in task.immutable if name != "NumTotalTrades")),
        ro.Indirect("NumTotalTrades"),
        ro.MaxChanges(3),
    ]
    joint = [
        ro.Link("NumSatisfactoryTrades", "NumTotalTrades"),
        new("NumInqLast6Mexcl7days") <= new("NumInqLast6M"),
    ]
    target = ro.Probability("Bad", at_most=0.3)
    problem = ro.Problem(model, task.train[0], target=target, rules=rules)
    compare("HELOC Pipeline", problem, joint, task.test[0])


def maxima() -> None:
    task = tasks.load("ract_credit")
    target = ro.Probability(1, at_most=0.3)
    problem = ro.Problem(xgboost(*task.train), task.train[0], target=target, rules=task.rules)
    joint = [
        new(f"MostRecent{kind}Amount") <= new(f"Max{kind}AmountOverLast6Months")
        for kind in ("Bill", "Payment")
    ]
    compare("Credit maxima", problem, joint, task.test[0])


def consistency() -> None:
    task = tasks.load("heloc_raw")
    (train, y), test = task.train, task.test[0]
    has_record, test = (train != -9).any(axis=1), test[(test != -9).any(axis=1)]
    model = xgboost(train[has_record], y[has_record] == task.target)
    rules = [*task.rules, ro.MaxChanges(3)]
    joint = [
        new("NumInqLast6Mexcl7days") <= new("NumInqLast6M"),
        new("NumBank2NatlTradesWHighUtilization") <= new("NumRevolvingTradesWBalance"),
        new("NumSatisfactoryTrades") <= new("NumTotalTrades"),
        new("MSinceMostRecentDelq") <= new("MSinceOldestTradeOpen"),
        ro.If(new("MSinceMostRecentInqexcl7days") >= 7, then=new("NumInqLast6Mexcl7days") <= 0),
        ro.If(new("MSinceMostRecentDelq") >= 0, then=new("PercentTradesNeverDelq") <= 99),
    ]
    problem = ro.Problem(model, train[has_record], target=1, rules=rules)
    compare("HELOC consistency", problem, joint, test)


def ratio() -> None:
    task = tasks.load("dear_gmc")
    X = task.X.assign(debt=task.X.DebtRatio * task.X.MonthlyIncome)
    earns = (X.MonthlyIncome > 0).to_numpy()
    train = earns & ~task.is_test
    problem = ro.Problem(
        xgboost(X[train], task.y[train]),
        X[train],
        target=ro.Probability(0, at_most=0.1),
        rules=[ro.Immutable("age", "NumberOfDependents")],
    )
    joint = [ro.Derived("DebtRatio", new("debt") / new("MonthlyIncome"))]
    compare("Debt ratio", problem, joint, X[earns & task.is_test])


def flags() -> None:
    """Each feature of ract_fico becomes three 0/1 columns: whether it is above each quartile."""
    task = tasks.load("ract_fico")
    cuts = {name: np.unique(task.train[0][name].quantile([0.25, 0.5, 0.75])) for name in task.X}
    groups = {name: [f"{name}>{cut:g}" for cut in own] for name, own in cuts.items()}
    X = pd.DataFrame(
        {f"{n}>{cut:g}": (task.X[n] > cut).astype(int) for n, own in cuts.items() for cut in own}
    )
    fixed = [column for name in task.immutable for column in groups[name]]
    free = [columns for name, columns in groups.items() if name not in task.immutable]
    pairs = [(low, high) for columns in free for low, high in pairwise(columns)]
    joint: list[Any] = [new(high) <= new(low) for low, high in pairs[:20]]
    joint += [ro.Link(a[0], b[-1]) for a, b in pairwise(free[:11])]
    model = LogisticRegression(max_iter=1000).fit(X[~task.is_test], task.train[1])
    plain = ro.Problem(model, X[~task.is_test], target=task.target, rules=[ro.Immutable(*fixed)])
    full = plain.replace(rules=[*plain.rules, *joint])

    def audit(problem: ro.Problem, budget: float | None) -> ro.Solutions:
        return ro.audit(problem, X[task.is_test], budget=budget).solutions

    for budget in (None, 0.3):
        name = f"Audit under {len(joint)} rules on 0/1 columns, budget {budget}"
        side_by_side(name, partial(audit, plain, budget), partial(audit, full, budget))


JOBS = {job.__name__: job for job in (pipeline, maxima, consistency, ratio, flags)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    warnings.simplefilter("ignore", ro.RecoptWarning)
    for job in parser.parse_args().jobs:
        JOBS[job]()
