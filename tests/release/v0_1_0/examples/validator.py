"""A validator audits a boosted Pipeline, writes the report, and checks its witnesses again."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recopt as ro

german = ro.datasets.german_credit()
X_train, X_test, y_train, _ = train_test_split(german.X, german.y, random_state=0)
model = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    ),
    GradientBoostingClassifier(n_estimators=60, random_state=0),
).fit(X_train, y_train)

# The bank lends when the risk of a bad loan is at most 30%.
target = ro.Probability("bad", at_most=0.3)
problem = ro.Problem(model, X_train, target=target, rules=german.rules, labels=german.labels)

result = ro.audit(problem, X_test, budget=0.2, by="sex", costs=True)
print(result)
print(result.groups[["rows", "infeasible", "interval_low", "interval_high"]].round(3))
result.to_html("audit.html")
result.to_json("audit.json")

# Later, from the file alone: is this the model that was audited, and does the advice still work?
saved = ro.Audit.from_json("audit.json")
print("Changed since the audit:", saved.differences(problem, X_test) or "nothing")
print("Every witness holds:", saved.verify(problem)["holds"].all())
