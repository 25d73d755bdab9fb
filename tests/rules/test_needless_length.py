"""In an exact action, no changed feature can take its next value back toward the old one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recopt as ro
from recopt.problem.verifier import Verifier

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(0, 40, 500), "b": RNG.integers(0, 6, 500)})
X["c"], X["r"] = RNG.integers(0, 3, 500) ** 4, RNG.gamma(2, 1, 500)
Y = (X.a / 12 - X.b / 1.5 + X.c / 8 + X.r / 2 + RNG.normal(0, 0.5, 500) > 1.8).astype(int)
MODELS = {
    "linear": make_pipeline(StandardScaler(), LogisticRegression()),
    "trees": HistGradientBoostingClassifier(max_iter=20, max_depth=3),
    "network": make_pipeline(StandardScaler(), MLPClassifier(3, solver="lbfgs", random_state=0)),
}
RULES = {
    "free": [],
    "stepped": [ro.Step("r", 0.5), ro.Step("a", 4), ro.MaxChanges(2)],
    "joint": [ro.new("b") <= ro.new("a"), ro.Link("b", "a", -2)],
    "waiting": [ro.Wait("a", "c", at_most=9), ro.Round("r", 0.5)],
}
STRIDES = {"stepped": {"r": 0.5, "a": 4}, "waiting": {"r": 0.5}}


def steps_back(old, new, rules):
    for name in X.columns[old != new]:
        stride = STRIDES.get(rules, {}).get(name, 1e-4 if name == "r" else 1)
        back = -np.sign(new[name] - old[name]) * min(stride, abs(new[name] - old[name]))
        yield new + back * (X.columns == name)
        if rules == "joint" and name == "b":
            yield new + back * np.array([-2, 1, 0, 0])
        if rules == "waiting" and name == "a":
            yield new + back * np.array([1, 0, 1, 0])


@pytest.mark.parametrize(
    ("model", "rules", "backend", "cost"),
    [
        ("linear", "free", "auto", None),
        ("linear", "free", "ortools", ro.L0()),
        ("linear", "stepped", "enumerate", None),
        ("linear", "joint", "auto", None),
        ("linear", "waiting", "enumerate", None),
        ("trees", "free", "search", None),
        ("trees", "free", "search", ro.L0()),
        ("trees", "stepped", "pulp", ro.LInf()),
        ("trees", "joint", "auto", None),
        ("network", "free", "ortools", ro.LInf()),
    ],
)
def test_no_value_back_is_allowed_accepted_and_as_cheap(model, rules, backend, cost):
    problem = ro.Problem(MODELS[model].fit(X, Y), X, target=1, rules=RULES[rules])
    problem = problem.replace(cost=cost) if cost else problem
    refused = X[~problem.accepts(X)].iloc[:8]
    found = ro.solve(problem, refused, backend=backend)
    assert (found.status == "optimal").sum() >= 6
    assert ro.verify(problem, refused, found.points).accepted[np.isfinite(found.cost)].all()
    for k in np.flatnonzero(found.status == "optimal"):
        trials = pd.DataFrame(steps_back(refused.iloc[k], found.points.iloc[k], rules))
        checked = ro.verify(problem, refused.iloc[[k]], trials)
        assert not (checked.allowed & checked.accepted & (checked.cost <= found.cost[k])).any()


def test_an_action_at_the_edges_of_its_cells_takes_no_further_call(monkeypatch):
    problem = ro.Problem(MODELS["trees"].fit(X, Y), X, target=1, cost=ro.L1())
    calls, evaluate = [], Verifier.evaluate
    monkeypatch.setattr(Verifier, "evaluate", lambda *given: calls.append(1) or evaluate(*given))
    found = ro.solve(problem, X[~problem.accepts(X)].iloc[:30], backend="search")
    assert (found.status == "optimal").all()
    assert len(calls) == 1


def test_a_feature_that_only_follows_is_not_held_back():
    data = pd.DataFrame({"a": [0, 4], "b": [0, 8]})
    rules = [ro.Link("a", "b")]
    problem = ro.Problem(lambda t: 1.0 * (t.a >= 3), data, target=1, rules=rules, cost=ro.LInf())
    found = ro.solve(problem, {"a": 0, "b": 0})[0]
    assert (found.changes, found.indirect) == ({"a": (0, 3), "b": (0, 3)}, ("b",))
