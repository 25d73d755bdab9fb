"""Adult with logistic regression, audited."""

import time
from typing import Any

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import recopt as ro
from benchmarks import tasks

SOLVER_ROWS = 40


def problem_for(classifier: Any, cost: Any) -> tuple[ro.Problem, Any]:
    task = tasks.load("dear_adult")
    text = make_column_selector(dtype_exclude="number")
    encode = make_column_transformer(
        (OneHotEncoder(drop="if_binary"), text), remainder=MinMaxScaler()
    )
    model = make_pipeline(encode, classifier).fit(*task.train)
    problem = ro.Problem(model, task.train[0], target=task.target, rules=task.rules, cost=cost)
    return problem, task.test[0]


def logistic() -> None:
    problem, test = problem_for(LogisticRegression(max_iter=1000), ro.MaxPercentileShift())
    refused = test[~problem.accepts(test)]
    sample, seconds = refused.sample(SOLVER_ROWS, random_state=0), {}
    for backend, rows in (("exact", test), ("pulp", sample)):
        ro.audit(problem, refused[:1], budget=0.3, backend=backend)
        started = time.perf_counter()
        solutions = ro.audit(problem, rows, budget=0.3, backend=backend).solutions
        seconds[backend] = (time.perf_counter() - started) / (solutions.status != "accepted").sum()
        print(
            f"Logistic audit, {backend}: {solutions}, {seconds[backend] * 1e3:.3f} ms a refused row"
        )
    print(f"  {seconds['pulp'] / seconds['exact']:.0f}x")


if __name__ == "__main__":
    logistic()
