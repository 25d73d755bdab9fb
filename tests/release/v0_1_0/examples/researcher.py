"""Tune a recourse-aware forest by cross-validation, then hold your own method to the optimum."""

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split

import recopt as ro

data = ro.datasets.german_credit()
X, X_test, y, y_test = train_test_split(data.X, data.y, random_state=0)


def most_accurate_with_recourse(results):
    """The best accuracy among the settings that leave 99% a way out; else the most recourse."""
    recourse = np.minimum(results["mean_test_recourse"], 0.99)
    return np.lexsort([results["mean_test_accuracy"], recourse])[-1]


terms = {"rules": data.rules, "target": data.target, "budget": 0.1}
forest = ro.RecourseForestClassifier(25, **terms, criterion="gini", max_depth=6, random_state=0)
search = GridSearchCV(
    forest,
    {"recourse_weight": [0, 0.05, 0.3]},
    scoring={"accuracy": "accuracy", "recourse": ro.recourse_scorer},
    refit=most_accurate_with_recourse,
    cv=3,
).fit(X, y)
accuracy = search.best_estimator_.score(X_test, y_test)
print(f"Chosen: {search.best_params_}, test accuracy {accuracy:.1%}")


class CopyANeighbour:
    """Take the changeable features of the nearest accepted applicant."""

    def propose(self, problem, X, *, random_state):
        changeable = ["checking", "duration", "amount", "savings", "other_debtors", "other_plans"]
        accepted = problem.data[problem.accepts(problem.data)]
        gaps = X["amount"].to_numpy()[:, None] - accepted["amount"].to_numpy()
        nearest = accepted.iloc[np.abs(gaps).argmin(axis=1)].set_axis(X.index)
        return X.assign(**nearest[changeable])


problem = ro.Problem(search.best_estimator_, X, target=data.target, rules=data.rules)
methods = {"optimum": "exact", "tweaking": "tweak", "mine": CopyANeighbour()}
print(ro.compare(problem, X_test, methods).table.round(2).to_string())
