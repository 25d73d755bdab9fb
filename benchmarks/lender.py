"""A lender's job on the unprocessed HELOC table: a boosted Pipeline under rules across features."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import recopt as ro
from benchmarks import tasks

ROWS = 200


def codes_to_missing(X: pd.DataFrame) -> pd.DataFrame:
    return X.mask(X.isin([-7, -8, -9]))


def main(rows: int = ROWS) -> None:
    task = tasks.load("heloc_raw")
    boosting = HistGradientBoostingClassifier(max_depth=4, early_stopping=False)
    model = make_pipeline(FunctionTransformer(codes_to_missing), boosting).fit(*task.train)
    rules = [
        ro.Special(*task.X.columns, codes=[-7, -8, -9]),
        ro.Immutable(*(name for name in task.immutable if name != "NumTotalTrades")),
        ro.Indirect("NumTotalTrades"),
        ro.Link("NumSatisfactoryTrades", "NumTotalTrades"),
        ro.new("NumInqLast6Mexcl7days") <= ro.new("NumInqLast6M"),
        ro.MaxChanges(3),
    ]
    costs: list[Any] = [ro.MaxPercentileShift(), ro.L1()]
    for cost in costs:
        target = ro.Probability("Bad", at_most=0.3)
        problem = ro.Problem(model, task.train[0], target=target, rules=rules, cost=cost)
        refused = task.test[0][~problem.accepts(task.test[0])][:rows]
        ro.solve(problem, refused[:1])
        started = time.perf_counter()
        solutions = ro.solve(problem, refused)
        seconds = time.perf_counter() - started
        proved = np.isin(solutions.status, ["optimal", "infeasible"]).mean()
        handed_on = (solutions.to_frame().backend != "search").sum()
        print(f"{cost}: {proved:.1%} proved, {solutions}, {seconds:.1f} s, {handed_on} handed on")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ro.RecoptWarning)
    main()
