"""Reasons beside solving the same refused rows, and for one row at a time.

Run with `python -m benchmarks.reasons [job ...]`. Times are CPU time. Each verb first gets two
rows, which compiles its kernels. Reasons are then timed on a new `Problem`, so their time includes
finding and summing up the reference rows. The ratio is to the quicker of the two costs.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import lender, tasks, workloads
from benchmarks.timing import refused
from recopt import new

ALONE = 10

Job = Callable[[], tuple[ro.Problem, pd.DataFrame]]


def trees(data: str, model: str) -> tuple[ro.Problem, pd.DataFrame]:
    problem = workloads.load(data, model, ro.L1()).problem
    return problem, problem.data


def fitted(data: str, model: Any) -> tuple[ro.Problem, pd.DataFrame]:
    task = tasks.load(data)
    X, y = task.train
    model.fit(X, (y == task.target).astype(int))
    return ro.Problem(model, X, target=1, rules=task.rules), task.X


def scorecard() -> tuple[ro.Problem, pd.DataFrame]:
    from optbinning import BinningProcess, Scorecard

    bins = BinningProcess(list(tasks.load("heloc_raw").X), special_codes=lender.CODES)
    return fitted("heloc_raw", Scorecard(bins, LogisticRegression(max_iter=1000)))


def ebm() -> tuple[ro.Problem, pd.DataFrame]:
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(interactions=10, outer_bags=1, max_rounds=100, n_jobs=1)
    return fitted("ract_fico", model)


def knock_outs() -> tuple[ro.Problem, pd.DataFrame]:
    problem, X = trees("ract_fico", "xgb-100x4")
    limits = new("NumInqLast6M") <= 3, new("NetFractionRevolvingBurden") <= 75
    return problem.replace(policy=ro.AllOf(problem.policy, *limits)), X


def ratio() -> tuple[ro.Problem, pd.DataFrame]:
    task = tasks.load("dear_gmc")
    X = task.X.assign(debt=task.X.DebtRatio * task.X.MonthlyIncome)[task.X.MonthlyIncome > 0]
    rules = [
        ro.Immutable("age", "NumberOfDependents"),
        ro.Derived("DebtRatio", new("debt") / new("MonthlyIncome")),
    ]
    model, target = lender.xgboost(X, task.y[X.index]), ro.Probability(0, at_most=0.1)
    return ro.Problem(model, X, target=target, rules=rules), X


def reals() -> tuple[ro.Problem, pd.DataFrame]:
    """The easiest case for `solve`: a few real features, a bare linear model and no rules."""
    X, y = make_classification(4000, 8, n_informative=8, n_redundant=0, random_state=0)
    frame = pd.DataFrame(X).add_prefix("x")
    return ro.Problem(LogisticRegression().fit(frame, y), frame, target=1), frame


def _linear() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression())


JOBS: dict[str, Job] = {
    "linear": lambda: fitted("ract_fico", _linear()),
    "linear-credit": lambda: fitted("ract_credit", _linear()),
    "linear-reals": reals,
    "scorecard": scorecard,
    "tree": lambda: fitted("ract_fico", DecisionTreeClassifier(max_depth=8, random_state=0)),
    "xgboost": partial(trees, "ract_fico", "xgb-100x4"),
    "xgboost-credit": partial(trees, "ract_credit", "xgb-100x4"),
    "forest": partial(trees, "ract_fico", "forest-100x6"),
    "ebm": ebm,
    "knock-outs": knock_outs,
    "ratio": ratio,
    "calibrated": lambda: fitted(
        "ract_fico", CalibratedClassifierCV(XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1))
    ),
}


def _seconds(verb: Any, problem: ro.Problem, rows: pd.DataFrame) -> float:
    started = time.process_time()
    verb(problem, rows)
    return time.process_time() - started


def measure(name: str, count: int, solved: int) -> None:
    problem, X = JOBS[name]()
    rows = refused(problem, X, count)
    ro.reasons(problem, rows[:2])
    problem, solving = problem.replace(cost=ro.L1()), []
    explaining = _seconds(ro.reasons, problem, rows)
    alone = sum(_seconds(ro.reasons, problem, rows[k : k + 1]) for k in range(ALONE)) / ALONE
    for priced in (problem, problem.replace(cost=ro.MaxPercentileShift())):
        ro.solve(priced, rows[:2])
        solving.append(_seconds(ro.solve, priced, rows[:solved]) * len(rows) / len(rows[:solved]))
    times = " | ".join(f"{seconds:.3f} s" for seconds in (explaining, *solving))
    ratio = explaining / min(solving)
    print(f"| {name} | {len(rows):,} | {times} | {ratio:.2f} | {1000 * alone:.0f} ms |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[job for job in JOBS if job != "calibrated"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--solved", type=int, default=1000, help="solve so many, and scale up")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ro.RecoptWarning)
    print("| Job | Rows | `reasons` | `solve`, `L1` | `solve`, default cost | Ratio | One row |")
    print("|---|---|---|---|---|---|---|")
    for job in options.jobs:
        measure(job, options.rows, options.solved)
