"""`search` against `ortools`: the known optima of a boosted model, and an audit of a forest."""

import time
from typing import Any

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks, workloads

TIMED_OPTIMA, TIMED_AUDITS = 20, 20


def timed(verb: Any, problem: ro.Problem, X: pd.DataFrame, **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return verb(problem, X, **options), time.perf_counter() - started


def known_optima() -> None:
    task, cases = tasks.load("ract_fico"), tasks.DATA.parent / "cases"
    model = XGBClassifier(n_jobs=1)
    model.load_model(cases / "fico_xgb.json")
    known = pd.read_csv(cases / "fico_xgb_optima.csv")
    problem = ro.Problem(model, task.train[0], target=0, rules=task.rules, cost=ro.L1())
    X = task.X.iloc[known.row]
    for backend in ("search", "ortools"):
        ro.solve(problem, X[:1], backend=backend, budget=0.01)
    solutions, seconds = timed(ro.solve, problem, X, backend="search")
    agree = (solutions.status == "optimal") & np.isclose(
        solutions.cost, known.optimal_cost, atol=1e-6, rtol=0
    )
    print(f"Known optima: {agree.sum()} of {len(X)} optimal at the known cost, in {seconds:.2f} s")
    _, fast = timed(ro.solve, problem, X[:TIMED_OPTIMA], backend="search")
    theirs, slow = timed(ro.solve, problem, X[:TIMED_OPTIMA], backend="ortools")
    proved = theirs.status == "optimal"
    assert np.allclose(theirs.cost[proved], known.optimal_cost[:TIMED_OPTIMA][proved], atol=1e-6)
    print(f"First {TIMED_OPTIMA} by ortools: {theirs}")
    print(f"  search {fast:.3f} s, ortools {slow:.1f} s: {slow / fast:.0f}x")


def forest_audit() -> None:
    work = workloads.load("ract_fico", "forest-100x6", ro.MaxPercentileShift())
    ro.audit(work.problem, work.test[:5], budget=0.3)
    result, seconds = timed(ro.audit, work.problem, work.test, budget=0.3, backend="search")
    refused = work.refused
    print(f"Audit: {result.solutions}, in {seconds:.2f} s")
    sample = refused.sample(TIMED_AUDITS, random_state=0)
    theirs, slow = timed(ro.audit, work.problem, sample, budget=0.3, backend="ortools")
    ours = result.solutions.to_frame().status[sample.index]
    assert all(a == b or b == "unknown" for a, b in zip(ours, theirs.solutions.status, strict=True))
    fast, slow = seconds / len(refused), slow / len(sample)
    print(f"A sample by ortools: {theirs.solutions}")
    print(f"  a row: search {fast * 1e3:.2f} ms, ortools {slow * 1e3:.0f} ms: {slow / fast:.0f}x")


if __name__ == "__main__":
    known_optima()
    forest_audit()
