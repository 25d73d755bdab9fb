"""An audit's first look, on a sample of the cells, changes no verdict."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import recopt as ro
from recopt.backends.search.loop import SearchRun


def test_an_audit_of_finely_cut_features_agrees_with_the_optima(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["a", "b", "c"])
    y = X.a + X.b * X.c + rng.normal(0, 0.7, len(X)) > 1
    X.loc[::9, "b"] = np.nan
    model = RandomForestClassifier(9, random_state=0).fit(X, y)
    problem = ro.Problem(model, X, target=True, rules=[ro.Increase("a"), ro.MaxChanges(2)])
    glanced, solve = [], SearchRun.search_locally
    monkeypatch.setattr(SearchRun, "search_locally", lambda *given: glanced.append(solve(*given)))
    witnesses = ro.audit(problem, X[:90], budget=0.08).solutions
    optima = ro.solve(problem, X[:90], budget=0.08)
    assert glanced and {*optima.status} == {"accepted", "optimal", "infeasible"}
    assert ((witnesses.status == "infeasible") == (optima.status == "infeasible")).all()
    found = optima.status == "optimal"
    checked = ro.verify(problem, X[:90][found], witnesses.points[found])
    assert (checked.accepted & checked.allowed & (checked.cost <= 0.08)).all()
