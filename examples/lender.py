"""A lender's job: a boosted Pipeline, special codes, a risk cut-off, rules across features."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import recopt as ro

# A simulated credit file. The bureau writes -7 for "never late".
rng, n = np.random.default_rng(0), 4000
X = pd.DataFrame({"years_employed": rng.integers(0, 25, n), "utilisation": rng.integers(0, 101, n)})
X["age"] = X.years_employed + rng.integers(18, 45, n)
X["inquiries_6m"] = rng.poisson(2, n)
X["inquiries_1m"] = rng.binomial(X.inquiries_6m, 0.4)
X["months_since_late"] = np.where(rng.random(n) < 0.4, -7, rng.integers(0, 60, n))
risk = 0.03 * X.utilisation + 0.3 * X.inquiries_6m - 0.08 * X.years_employed
risk += 1.2 * X.months_since_late.between(0, 12) - 2
defaulted = (risk + rng.logistic(size=n) > 0).astype(int)

codes_to_gaps = FunctionTransformer(lambda table: table.mask(table == -7))
boosting = HistGradientBoostingClassifier(max_iter=60, max_depth=3)
model = make_pipeline(codes_to_gaps, boosting).fit(X[:3000], defaulted[:3000])

problem = ro.Problem(
    model,
    X[:3000],
    target=ro.Probability(1, at_most=0.25),
    rules=[
        ro.AssumeMonotone(*X.columns),  # a promise about codes_to_gaps, whose code is not read
        ro.Special("months_since_late", codes=[-7]),
        ro.Increase("months_since_late"),
        ro.ActionBox("years_employed", 0, 2),
        ro.Indirect("age"),
        ro.Link("years_employed", "age"),
        ro.new("inquiries_1m") <= ro.new("inquiries_6m"),
        ro.MaxChanges(3),
    ],
    cost=ro.L1(),
)
applicants = X[3000:3030]
solutions = ro.solve(problem, applicants)
print(solutions)
for solution in solutions[solutions.status == "optimal"][:3]:
    print(solution)
