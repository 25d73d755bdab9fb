"""A lender's whole job: a points scorecard, a second model and a knock-out on a ratio.

It drafts the rules, writes a notice, and audits by sex and age. Needs optbinning.
"""

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro

german = ro.datasets.german_credit()
X = german.X.assign(monthly=german.X["amount"] / german.X["duration"])
X_train, X_test = X[:750], X[750:]
defaulted = (german.y[:750] == "bad").astype(int)

# 600 points stand for odds of 2 to 1 that the loan is repaid, and 20 more double the odds.
categories = ["checking", "credit_history", "purpose", "savings", "employed"]
scored = [*categories, "duration", "amount"]
scorecard = Scorecard(
    BinningProcess(scored, categorical_variables=categories),
    LogisticRegression(),
    scaling_method="pdo_odds",
    scaling_method_params={"scorecard_points": 600, "odds": 2, "pdo": 20},
    rounding=True,
).fit(X_train[scored], defaulted)

# The second model judges only how well the loan is secured.
security = ["property", "housing", "other_debtors", "other_plans", "amount"]
security_model = HistGradientBoostingClassifier(max_iter=30, max_depth=3)
security_model.fit(X_train[security], defaulted)

policy = ro.AllOf(
    ro.Accepts(scorecard, ro.Score(at_least=600)).named("credit score"),
    ro.Accepts(security_model, ro.Probability(1, below=0.45)).named("security for the loan"),
    (ro.new("monthly") <= 300).named("affordability"),
)
rules = [
    ro.Actionable("amount", "duration", "savings", "other_debtors"),
    ro.Transitions("other_debtors", {"none": ["co-applicant", "guarantor"]}),
    ro.Derived("monthly", ro.new("amount") / ro.new("duration")),
    ro.MaxChanges(3),
]
labels = german.labels | {
    "amount": ro.Label("loan amount", unit="DM"),
    "duration": ro.Label("loan term", unit="months"),
    "monthly": ro.Label("monthly repayment", unit="DM"),
}
problem = ro.Problem(policy, X_train, rules=rules, labels=labels)

# Take the suggestions, and settle the directions that they leave open. The term may go either way.
suggested = ro.suggest_rules(problem)
print(suggested, end="\n\n")
settled = [ro.Decrease("amount"), ro.Increase("savings")]
problem = problem.replace(rules=[*problem.rules, *suggested, *settled])

checks = problem.checks(X_test)
applicant = X_test[~checks["credit score"] & ~checks["affordability"]].iloc[0]
letter = ro.notice(problem, applicant)
print(letter.to_text(), end="\n\n")
letter.to_html("notice.html")

age_band = pd.cut(X_test["age"], [0, 29, 120], labels=["under 30", "30 or over"])
result = ro.audit(problem, X_test.assign(age_band=age_band), budget=0.3, by=["sex", "age_band"])
print(result)
print(result.groups[["rows", "infeasible", "interval_low", "interval_high"]].round(3))
result.to_html("audit.html")
