"""An analyst writes to refused applicants: several ways out, or the reason why there is none."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recopt as ro

german = ro.datasets.german_credit()
X_train, applicants = german.X[:800], german.X[800:]
categories = (OneHotEncoder(), make_column_selector(dtype_include="category"))
model = make_pipeline(
    make_column_transformer(categories, remainder="passthrough"),
    GradientBoostingClassifier(n_estimators=60, random_state=0),
).fit(X_train, german.y[:800])

rules = [*german.rules, ro.MaxChanges(2)]  # short advice is easier to follow
problem = ro.Problem(model, X_train, target="good", rules=rules, labels=german.labels)
solutions = ro.solve(problem, applicants, budget=0.2)
solutions.to_frame().to_csv("advice.csv")
print(solutions)

for name in applicants.index[solutions.status == ro.Status.OPTIMAL][:2]:
    print(f"\nApplicant {name}")
    for way in ro.alternatives(problem, applicants.loc[name], k=3, budget=0.2):
        print(way)

for name in applicants.index[solutions.status == ro.Status.INFEASIBLE][:1]:
    print(f"\nApplicant {name}")
    print(ro.diagnose(problem, applicants.loc[name], budget=0.2))
