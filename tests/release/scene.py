"""The table, models, rules and costs behind the stored files. Changing them breaks those files.

Nothing is drawn at random, and the scikit-learn models are built from fixed numbers or from rows
that leave them no choice, so that every version of the libraries gives the same ones.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

_at = np.arange(40)
X = pd.DataFrame(
    {
        "income": _at * 7 % 10,
        "debt": _at // 8,
        "age": 20 + _at * 3 % 7,
        "job": pd.Series(np.array(["clerk", "nurse", "pilot"])[_at % 3], dtype=object),
    }
)
y = ((X["income"] >= 6) & (X["debt"] <= 3)).astype(int).to_numpy()
NUMBERS = X[["income", "debt", "age"]]
RULES = [ro.Immutable("age"), ro.ActionBox("income", 0, 4)]


def function(rows):
    return (rows["income"] - rows["debt"] + 2 * (rows["job"] == "pilot") >= 5).astype(float)


def squared(name, old, new):
    return float(old != new) if isinstance(old, str) else float(new - old) ** 2


def weighted(model, weights, offset):
    model.coef_, model.intercept_ = np.array([weights]), np.array([offset])
    return model


def encoded(estimator):
    encoder = make_column_transformer(
        (StandardScaler(), list(NUMBERS)), (OneHotEncoder(sparse_output=False), ["job"])
    )
    model = make_pipeline(encoder, estimator).fit(X, y)
    scaler = encoder.named_transformers_["standardscaler"]
    scaler.mean_, scaler.scale_ = np.array([4.5, 2.0, 23.0]), np.array([2.9, 1.4, 1.9])
    return model


def problem(kind):
    """A problem for each way in which a model is fingerprinted."""
    if kind == "linear":
        model = weighted(LogisticRegression().fit(NUMBERS, y), [1.0, -0.75, 0.0], -5.1)
    elif kind == "tree":
        model = DecisionTreeClassifier(random_state=0).fit(NUMBERS, y)
    elif kind == "linear_pipeline":
        model = encoded(LogisticRegression())
        weighted(model[-1], [2.0, -0.7, 0.0, -0.3, 0.0, 0.4], -1.3)
    elif kind == "tree_pipeline":
        model = encoded(DecisionTreeClassifier(random_state=0))
    else:
        model = function
    data = NUMBERS if kind in ("linear", "tree") else X
    return ro.Problem(model, data, target=1, rules=RULES, cost=ro.L1(scale=None))


KINDS = ("linear", "tree", "linear_pipeline", "tree_pipeline", "function")
SPEC = "from tests.release import scene\nproblem = scene.problem('linear_pipeline')"


def rules():
    income, debt = ro.new("income"), ro.new("debt")
    return [
        [ro.Integer("income"), ro.Categorical("job")],
        [ro.Ordinal("job", ["clerk", "nurse", "pilot"])],
        [ro.Special("debt", codes=[4])],
        [ro.Immutable("job", "debt")],
        [ro.Actionable("debt", "job")],
        [ro.Increase("debt"), ro.Decrease("income")],
        [ro.ActionBox("income", -1, 1)],
        [ro.Step("income", 3)],
        [ro.Bounds("income", 1, 3)],
        [ro.Allowed("income", [2, 9])],
        [ro.Transitions("job", {"clerk": ["nurse"]})],
        [ro.MaxChanges(1, among=["income", "job"])],
        [ro.Indirect("debt"), ro.Link("income", "debt", rate=-1)],
        [income <= 2 * ro.old("income") + 1],
        [debt - ro.delta("income") / 2 >= 0],
        [ro.delta("income") == -ro.delta("debt")],
        [ro.If(ro.new("job") == "pilot", then=ro.delta("income") >= 3)],
    ]


def costs():
    return [
        ro.MaxPercentileShift(),
        ro.TotalLogPercentileShift(smooth=True),
        ro.LInf(scale="std"),
        ro.L1(weights={"income": 3}, scale="mad"),
        ro.L2(),
        ro.L0(),
        ro.Mahalanobis(),
        ro.L1() + 0.1 * ro.L0() + ro.Hinge("debt", "up", weight=2),
        ro.Separable(squared, combine="max"),
    ]


def targets():
    return [
        ro.Probability(1, at_least=0.9),
        ro.Probability(1, above=0.2),
        ro.Probability(0, at_most=0.3),
        ro.Probability(0, below=0.7),
    ]


GROUPED = pd.DataFrame(
    {"rents": [1, 0, 1, 0], "owns": [0, 1, 0, 1], "school": [0, 1, 1, 0], "college": [0, 0, 1, 0]}
).assign(rate=[0, 1, 2, 1])


def groups():
    return [
        ro.OneHot("rents", "owns", name="housing"),
        ro.Thermometer("school", "college", name="education"),
        ro.Real("rate"),
    ]


def grouped_problem(rules):
    model = LogisticRegression().fit(GROUPED, [0, 1, 1, 0])
    weighted(model, [0.0, 1.0, 1.0, 1.0, 0.4], -2.1)
    return ro.Problem(model, GROUPED, target=1, rules=rules, cost=ro.L1(scale=None))


def answers(solutions):
    """What is the same under every correct solver, as JSON holds it."""
    cost = [round(float(each), 4) if np.isfinite(each) else None for each in solutions.cost]
    return {"status": [str(each) for each in solutions.status], "cost": cost}


def solved(**variant):
    """A few rows' answers under other rules, or another cost or target."""
    base = problem("linear_pipeline" if "target" in variant else "function")
    return answers(ro.solve(base.replace(**variant), X[::4], backend="enumerate"))
