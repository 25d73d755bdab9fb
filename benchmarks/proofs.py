"""What proof files take: the share of rows checked, time against solving, size and memory."""

import argparse
import gzip
import io
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import tasks, workloads
from benchmarks.timing import refused
from recopt import new
from recopt.backends.options import Options
from recopt.problem.query import read_query
from recopt.proofs import check
from recopt.proofs.prove import write_proofs
from recopt.solving.solve import solve_query

Job = tuple[ro.Problem, pd.DataFrame]  # a problem and its test rows

COSTS = {"L1": ro.L1(), "default": ro.MaxPercentileShift()}
SCORECARD_COLUMNS = [
    "ExternalRiskEstimate",
    "AverageMInFile",
    "NetFractionRevolvingBurden",
    "MSinceMostRecentInqexcl7days",
    "PercentTradesNeverDelq",
    "NumSatisfactoryTrades",
    "NumInqLast6M",
]
BALANCES = [
    "NetFractionRevolvingBurden",
    "NetFractionInstallBurden",
    "NumRevolvingTradesWBalance",
    "NumInstallTradesWBalance",
    "NumBank2NatlTradesWHighUtilization",
    "PercentTradesWBalance",
]
TIMES = [
    "MSinceOldestTradeOpen",
    "MSinceMostRecentTradeOpen",
    "AverageMInFile",
    "MSinceMostRecentDelq",
    "MSinceMostRecentInqexcl7days",
]


def fico(model: str) -> Job:
    workload = workloads.load("ract_fico", model, ro.L1())
    return workload.problem, workload.test


def lightgbm() -> Job:
    from lightgbm import LGBMClassifier

    task = tasks.load("ract_fico")
    estimator = LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1)
    model = workloads.kept("ract_fico-lightgbm", lambda: estimator.fit(*task.train))
    return ro.Problem(model, task.train[0], target=task.target, rules=task.rules), task.test[0]


def fitted_scorecard(task: tasks.Task, columns: list[str]) -> Any:
    """600 points at even odds, and 20 to double them."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X, y = task.train
    parts = BinningProcess(columns, special_codes=[-7, -8, -9]), LogisticRegression(max_iter=1000)
    odds = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(*parts, "pdo_odds", odds, rounding=True)
    name = f"heloc_raw-scorecard-{len(columns)}"
    return workloads.kept(name, lambda: card.fit(X[columns], (y != task.target).astype(int)))


def scorecard() -> Job:
    task = tasks.load("heloc_raw")
    card = fitted_scorecard(task, list(task.X))
    problem = ro.Problem(card, task.train[0], target=ro.Score(at_least=600), rules=task.rules)
    return problem, task.test[0]


def lender() -> Job:
    """Two models, a knock-out, a debt ratio and grades, on heloc_raw with a made-up loan."""
    from xgboost import XGBClassifier

    task = tasks.load("heloc_raw")
    rng, count = np.random.default_rng(0), len(task.X)
    income = np.round(6000 * rng.lognormal(0, 0.4, count))
    X = task.X.assign(
        income=income,
        debts=np.round(income * rng.uniform(0.05, 0.38, count)),
        amount=np.clip(500 * np.round(48 * rng.lognormal(0, 0.6, count)), 5000, 100_000),
    )
    bureau, defaults = task.train[0], task.train[1] != task.target
    estimator = XGBClassifier(n_estimators=200, max_depth=4, learning_rate=0.05, n_jobs=1)
    risk = workloads.kept("heloc_raw-lender", lambda: estimator.fit(bureau, defaults.astype(int)))

    def risk_at_most(limit: float) -> ro.Accepts:
        return ro.Accepts(risk, ro.Probability(1, at_most=limit))

    grades = {0.15: 100_000, 0.30: 50_000, 0.45: 20_000}
    policy = ro.AllOf(
        risk_at_most(0.45),
        ro.Accepts(fitted_scorecard(task, SCORECARD_COLUMNS), ro.Score(at_least=590)),
        new("NumTrades90Ever2DerogPubRec") <= 2,
        new("ratio") <= 0.43,
        ro.AnyOf(*(ro.AllOf(risk_at_most(p), new("amount") <= most) for p, most in grades.items())),
    )
    falling = ["amount", "debts", *BALANCES]
    rules = [
        ro.Special(*task.X.columns, codes=[-7, -8, -9]),
        ro.Derived("ratio", (new("debts") + 0.012 * new("amount")) / new("income")),
        ro.Actionable(*falling, *TIMES),
        ro.Decrease(*falling),
        ro.Step("amount", 500),
        ro.Wait(*TIMES, at_most=24),
        ro.MaxChanges(3),
    ]
    return ro.Problem(policy, X[~task.is_test], rules=rules), X[task.is_test]


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return run(), time.process_time() - started


def measure(name: str, problem: ro.Problem, rows: pd.DataFrame, options: Options) -> None:
    """Times are CPU seconds. A proof's size is that of its own line, gzipped."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "proofs")
        ro.prove(problem, rows[:1], folder)  # reads the model, and loads the kernels
        query = read_query(problem.compiled, rows)
        solutions, solving = timed(lambda: solve_query(problem, query, "auto", options))
        table, writing = timed(lambda: write_proofs(query, solutions.answers, options, folder))
        with redirect_stdout(io.StringIO()):
            status, checking = timed(lambda: check.main([str(folder)]))
        with gzip.open(folder / "proofs.jsonl.gz") as lines:
            sizes = [len(gzip.compress(line)) for line in lines if b'"steps":null' not in line]
    print(
        f"{name}: {table.checkable.sum():,} of {len(rows):,} checkable, exit status {status}; "
        f"solving {solving:.2f} s, writing {writing / solving:.1f} times that, checking "
        f"{checking / solving:.1f} times; median proof {np.median(sizes or [0]) / 1000:.1f} kB",
        flush=True,
    )
    for reason, count in table.reason.value_counts().items():
        print(f"  {count}: {reason}")


def memory(count: int = 10_000) -> None:
    """An audit within a budget. The peak is the whole process's, so run this job alone."""
    problem, _ = fico("xgb-100x4")
    rows = tasks.load("ract_fico").X.sample(count, replace=True, random_state=0)
    problem = problem.replace(cost=COSTS["default"])
    measure("audit", problem, rows, Options(budget=0.1, first_witness=True))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


JOBS: dict[str, Callable[[], Job]] = {
    "xgboost": partial(fico, "xgb-100x4"),
    "lightgbm": lightgbm,
    "forest": partial(fico, "forest-100x6"),
    "scorecard": scorecard,
    "lender": lender,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"{', '.join(JOBS)}, memory")
    parser.add_argument("--rows", type=int, default=200, help="how many refused rows")
    parser.add_argument("--costs", nargs="*", default=list(COSTS), choices=list(COSTS))
    given = parser.parse_args()
    warnings.simplefilter("ignore", ro.RecoptWarning)
    for job in given.jobs:
        if job == "memory":
            memory()
            continue
        base, test = JOBS[job]()
        chosen = refused(base, test, given.rows)
        for cost in given.costs:
            measure(f"{job}, {cost}", base.replace(cost=COSTS[cost]), chosen, Options())
