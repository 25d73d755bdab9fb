"""`recopt demo`: the whole job on the data that ships with the package."""

import click

from recopt.analysis.audit import audit
from recopt.datasets import german_credit
from recopt.problem.problem import Problem
from recopt.solving.solve import solve

_BUDGET = 0.2
_REPORT = "recopt-demo.html"


def run_demo() -> None:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import train_test_split

    german = german_credit()
    X_train, X_test, y_train, y_test = train_test_split(german.X, german.y, random_state=0)
    model = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(X_train, y_train)
    click.echo(f"Data: {german.credit}")
    click.echo(
        f"Model: gradient boosting, {model.score(X_test, y_test):.0%} right on held-out rows."
    )
    problem = Problem(
        model, X_train, target=german.target, rules=german.rules, labels=german.labels
    )
    refused = X_test[~problem.accepts(X_test)].head(4)
    for applicant, solution in zip(refused.index, solve(problem, refused), strict=True):
        click.echo(f"\nApplicant {applicant}. {solution}")
    result = audit(problem, X_test, budget=_BUDGET, by="sex", costs=True)
    click.echo(f"\nAudit. {result}\n")
    click.echo(
        result.groups[["rows", "infeasible", "ratio_low", "ratio_high"]].round(3).to_string()
    )
    result.to_html(_REPORT)
    click.echo(f"\nThe full report is in {_REPORT}.")
