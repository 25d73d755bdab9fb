"""Random problems on real features, which no brute force can list, each a function of one seed."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import recopt as ro
from recopt import delta, new, old
from tests.support.cases import COSTS
from tests.support.conditions import accepted
from tests.support.models import DENSE, NETWORKS, TREES

LINEAR = ["logistic", "svm", "ridge", "log1p"]
FORESTS = ["tree", "forest", "xgboost", "lightgbm"]
ROWS = 2
# "a" is an income, "b" a debt, "r" a rate of either sign, and "n" a count.
KNOCK_OUTS = [
    new("b") <= 0.4 * new("a"),
    new("b") < 2000,
    new("r") > 0.1,
    new("a") + 500 * new("n") >= 9000,
    ro.AnyOf(new("n") >= 12, new("a") - new("b") > 3000),
    ro.If(new("r") < 0, then=new("b") <= 1000),
]
RULES = [
    ro.Immutable("n"),
    ro.Increase("a"),
    ro.Decrease("b"),
    ro.ActionBox("r", -0.2, 0.3),
    ro.Bounds("a", 500, None),
    ro.Bounds("r", None, None),
    ro.MaxChanges(2),
    ro.Link("a", "b", 0.1),
    ro.Link("n", "r", -0.02),
    new("b") <= new("a"),
    new("b") >= 0.5 * old("b"),
    delta("a") + 2 * delta("b") <= 1000,
    delta("r") == 0.0001 * delta("b"),
    ro.If(delta("a") >= 1000, then=delta("n") >= 2),
]


@cache
def reference(has_ratio):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.lognormal(8.4, 0.5, 40), "b": rng.lognormal(7.4, 0.7, 40)})
    X = X.assign(r=rng.normal(0.2, 0.4, 40), n=rng.integers(0, 30, 40))
    return X.assign(q=X.b / X.a) if has_ratio else X


@cache
def model(family, has_ratio):
    X, rng = reference(has_ratio), np.random.default_rng([*family.encode()])
    score = np.log(X.a / X.b) + X.r * rng.normal() + X.n / 30 + rng.normal(0, 0.4, len(X))
    kind = (TREES | DENSE | NETWORKS).get(family.removeprefix("log1p "), DENSE["logistic"])
    made = kind().set_params(random_state=0)
    if family.startswith("log1p"):
        logs = make_column_transformer(
            (FunctionTransformer(np.log1p), ["a", "b"]), remainder="passthrough"
        )
        made = make_pipeline(logs, StandardScaler(), made)
    elif family not in FORESTS:
        made = make_pipeline(StandardScaler(), made)
    return made.fit(X, (score > score.median()).astype(int))


def random_problem(seed, among=None):
    """A problem, refused rows, and a budget. `among` lists the families of models, if not all."""
    rng, has_ratio = np.random.default_rng([3, seed]), seed % 4 == 0
    X, families = reference(has_ratio), [rng.choice(among or LINEAR * 3 + FORESTS)]
    families += [rng.choice(among or LINEAR + FORESTS)] * (rng.random() < 0.35)
    parts = [accepted(rng, model(str(family), has_ratio)).stated() for family in families]
    parts = [ro.AnyOf(*parts)] if len(parts) > 1 and rng.random() < 0.3 else parts
    parts += [part for part in KNOCK_OUTS if rng.random() < 0.08]
    rules = [rule for rule in RULES if rng.random() < 0.14]
    if seed % 4 < 2 and (has_ratio or rng.random() < 0.5):
        rules.append(ro.Derived("q", new("b") / new("a")))
        parts += [new("q") <= 0.3] * (not has_ratio or rng.random() < 0.3)
    weights = {name: float(rng.choice([0.5, 3])) for name in "abrn" if rng.random() < 0.2}
    cost = COSTS[rng.choice([name for name in COSTS if name != "Mahalanobis"])](weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ro.RecoptWarning)
        problem = ro.Problem(ro.AllOf(*parts), X, rules=rules, cost=cost)
    order = np.argsort(problem.accepts(X) + rng.random(len(X)))
    return problem, X.iloc[order[:ROWS]], float(rng.uniform(0.1, 1)) if rng.random() < 0.2 else None
