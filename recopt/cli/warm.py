"""`recopt warm`: run each compiled kernel on a tiny problem, which leaves it in numba's cache."""

import itertools
import tempfile
import time
from collections.abc import Callable

import click
import pandas as pd

from recopt.explanations.reasons import reasons
from recopt.problem.problem import Problem
from recopt.proofs.prove import prove
from recopt.solving.solve import solve
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import new


def run_warm() -> None:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    from recopt.learn.forest import RecourseForestClassifier

    X = pd.DataFrame(itertools.product(range(6), repeat=2), columns=["a", "b"])
    X = X[X["a"] <= X["b"]]
    y = X["a"] + X["b"] > 6
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y)
    problem = Problem(model, X, target=True)
    row = X.iloc[:1]
    coupled = problem.replace(rules=[new("a") <= new("b")])
    linear = Accepts(LogisticRegression().fit(X, y), True)
    policy = problem.replace(policy=AllOf(Accepts(model, True), linear, new("b") < 5))
    network = MLPClassifier((4,), solver="lbfgs", alpha=1.0, tol=0.01, random_state=0).fit(X, y)
    jobs: dict[str, Callable[[], object]] = {
        "the search": lambda: solve(problem, row),
        "the search under rules across features": lambda: solve(coupled, row),
        "policies": lambda: solve(policy, row),
        "networks": lambda: solve(Problem(network, X, target=True), row),
        "feature tweaking": lambda: solve(problem, row, backend="tweak"),
        "reasons": lambda: reasons(problem, row),
        "proofs": lambda: _prove_and_discard(problem, row),
        "the learners": lambda: RecourseForestClassifier(n_estimators=2).fit(X, y).predict(row),
    }
    for name, job in jobs.items():
        started = time.perf_counter()
        job()
        click.echo(f"Ready: {name} ({time.perf_counter() - started:.1f} s).")


def _prove_and_discard(problem: Problem, rows: pd.DataFrame) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prove(problem, rows, f"{scratch}/proofs")
