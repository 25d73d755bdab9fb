"""What wrote advice.pickle, in commit 3e2ebcd: advice that waits, rounds and derives a value."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import recopt as ro
from tests.release.stored import SECOND

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.uniform(1000, 9000, 60), "debt": rng.uniform(0, 3000, 60)})
    X = X.assign(age=rng.integers(200, 800, 60), tenure=rng.integers(0, 99, 60))
    model = LogisticRegression(max_iter=999).fit(X, X.income - 2 * X.debt + 40 * X.tenure > 4000)
    rules = [
        ro.Wait("age", "tenure", at_most=12),
        ro.Derived("ratio", ro.new("debt") / ro.new("income")),
        ro.Bounds("ratio", 0, 0.5),
    ]
    cost = 2 * ro.L1(weights={"age": 0.01, "tenure": 0.01})
    problem = ro.Problem(model, X, target=True, rules=rules, cost=cost)
    solutions = ro.solve(problem, X[~problem.accepts(X)][:3])
    things = {
        "solutions": solutions,
        "solution": solutions[0],
        "printed": [str(each) for each in solutions],
        "cost": cost,
        "scorer": ro.recourse_scorer(budget=0.3, target=True),
    }
    SECOND.write_pickle("advice", things)
