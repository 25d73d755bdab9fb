"""DEAR: advice that knows what else changes. Here savings grow with income. Needs torch."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recopt as ro

random = np.random.default_rng(0)
income = random.normal(3_000, 600, 2_000).round()
savings = (2 * income + random.normal(0, 800, 2_000)).round()
X = pd.DataFrame({"income": income, "savings": savings, "age": random.integers(20, 65, 2_000)})
repaid = income / 600 + savings / 1_400 + random.normal(0, 1, 2_000) > 9
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, repaid)

problem = ro.Problem(model, X, target=True, rules=[ro.Immutable("age")], cost=ro.L1())
refused = X[~problem.accepts(X)][:20]

dear = ro.backends.DEAR(direct="income", steps=600).fit(problem)
print(dear.elasticities(problem, X).round(2), end="\n\n")
print(ro.solve(problem, refused, backend=dear)[0], end="\n\n")

# The optimum treats features as independent, so it is cheaper.
print(ro.compare(problem, refused, [dear, "wachter", "growing_spheres", "exact"]))

dear.save("dear.safetensors")
