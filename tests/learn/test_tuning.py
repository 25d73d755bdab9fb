"""The scorer, the trade-off, and a tree in words and drawn."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from tests.learn.cases import lending

matplotlib.use("Agg")
RULES = [ro.Immutable("age")]
SPLIT = [(np.arange(300), np.arange(300, 400))]


@pytest.mark.parametrize("as_array", [False, True])
def test_the_scorer_audits_held_out_rows_at_the_training_rows_costs(as_array):
    X, y = lending(0, 400)
    X, rules = (X.to_numpy(), [ro.Immutable("x0")]) if as_array else (X, RULES)
    tree = ro.RecourseTreeClassifier(rules=rules, budget=0.2)
    run = cross_validate(tree, X, y, cv=SPLIT, scoring=ro.recourse_scorer, return_estimator=True)
    problem = ro.Problem(run["estimator"][0], X[:300], target=1, rules=rules)
    assert run["test_score"][0] == ro.audit(problem, X[300:], budget=0.2).ratio.low < 1


def test_a_configured_scorer_takes_any_classifier():
    X, y = lending(0, 400)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=3)).fit(X, y)
    problem = ro.Problem(model, X, target=0, rules=RULES)
    expected = ro.audit(problem, X[:90], budget=0.1).ratio.low
    assert ro.recourse_scorer(data=X, target=0, rules=RULES, budget=0.1)(model, X[:90]) == expected
    assert ro.recourse_scorer(problem, budget=0.1)(model, X[:90]) == expected
    with pytest.raises(ro.SpecError, match="target="):
        ro.recourse_scorer(model, X)


def test_a_grid_search_finds_the_weight_with_most_recourse():
    tree = ro.RecourseTreeClassifier(rules=RULES, budget=0.2)
    scoring = {"accuracy": "accuracy", "recourse": ro.recourse_scorer()}
    search = GridSearchCV(
        tree, {"recourse_weight": [0, 5]}, cv=SPLIT, scoring=scoring, refit="recourse"
    )
    assert search.fit(*lending(0, 400)).best_params_ == {"recourse_weight": 5}


def test_the_tradeoff_is_cross_validated_and_drawn():
    X, y = lending(0, 400)
    tree = ro.RecourseTreeClassifier(rules=RULES, budget=0.2)
    traced = ro.tradeoff(tree, X, y, [5, 0], cv=SPLIT)
    tree.set_params(recourse_weight=5).fit(X[:300], y[:300])
    assert traced.table.loc[5, "accuracy"] == tree.score(X[300:], y[300:])
    assert traced.table.loc[5, "recourse"] == ro.recourse_scorer(tree, X[300:])
    drawn = traced.plot().lines[0].get_xydata()
    assert (drawn == traced.table[["recourse", "accuracy"]].to_numpy()).all()


class Wary(ClassifierMixin, BaseEstimator):
    """To it, the chance of the first class is the debt."""

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return np.column_stack([X["debt"], 1 - X["debt"]])


@pytest.mark.parametrize("kind", ["Tree", "Forest", "Boosting"])
def test_the_tradeoff_shows_what_recourse_costs_beside_a_lower_cut_off(kind):
    if kind == "Boosting":
        pytest.importorskip("xgboost")
    X, y = lending(0, 400)
    model = getattr(ro, f"Recourse{kind}Classifier")(rules=RULES, budget=0.2, random_state=0)
    model.set_params(
        max_depth=5, **{"criterion": "gini"} if kind == "Tree" else {"n_estimators": 9}
    )
    traced = ro.tradeoff(model, X, y, [0], cv=SPLIT, admitted=[0.3, 0.8], referee=Wary())
    plain, rows = model.set_params(recourse_weight=0).fit(X[:300], y[:300]), X[300:]
    found = ro.solve(plain.to_problem(), rows, budget=0.2)
    line, lowered = traced.table.loc[0], traced.baseline
    assert line["auc"] == roc_auc_score(y[300:], plain.predict_proba(rows)[:, 1])
    assert line["accepted"] == plain.predict(rows).mean()
    acted = found[found.status == "optimal"].points
    assert line["risk_after_acting"] == pytest.approx(acted["debt"].mean(), abs=0.01)
    assert line["accepted"] < lowered.loc[0.3, "accepted"] <= lowered.loc[0.8, "accepted"]
    assert line["recourse"] < lowered.loc[0.8, "recourse"]
    drawn = traced.plot(measure="accepted").lines[-1].get_xydata()
    assert (drawn == lowered[["recourse", "accepted"]].to_numpy()).all()
    assert "admitting" in repr(traced) and "risk_after_acting" in repr(traced)


@pytest.mark.parametrize("as_lists", [False, True])
def test_the_default_referee_takes_what_the_learners_take(as_lists):
    X, y = lending(0, 400)
    X = X.assign(empty=np.nan, town=np.where(X.index == 399, "new", np.where(y, "a", "b")[::-1]))
    X, rules = (X.to_numpy().tolist(), [ro.Immutable("x0")]) if as_lists else (X, RULES)
    tree = ro.RecourseTreeClassifier(rules=rules, budget=0.2, target="no", max_depth=1)
    traced = ro.tradeoff(tree, X, np.where(y, "yes", "no"), [0, 5], cv=SPLIT, admitted=[0.5])
    assert np.isnan(traced.table.loc[0, "risk_after_acting"])  # it splits on age, so nobody acts
    assert traced.baseline.loc[0.5, "accepted"] == 1
    traced = ro.tradeoff(
        tree.set_params(max_depth=4), X, y.map({0: "no", 1: "yes"}), [1], cv=SPLIT, admitted=[]
    )
    assert traced.baseline is None and 0.2 < traced.table.loc[1, "risk_after_acting"] < 1


@pytest.mark.parametrize("given", [{"admitted": [50]}, {"referee": "xgboost"}, {"time_limit": -1}])
def test_the_tradeoff_names_a_bad_argument(given):
    with pytest.raises(ro.SpecError, match=next(iter(given))):
        ro.tradeoff(ro.RecourseTreeClassifier(), *lending(0, 50), **given)


def test_a_tree_in_words_and_drawn():
    X = pd.DataFrame({"$pay_{$": [0.1, 0.2, np.nan, 0.2, 0.1, 0.1], "home": list("aaaabb")})
    tree = ro.RecourseTreeClassifier(recourse_weight=0, criterion="gini")
    tree.fit(X, ["no", "yes", "yes", "yes", "no", "no"])
    assert tree.to_text(labels={"$pay_{$": "pay"}).splitlines() == [
        "pay <= 0.15: no (no: 3, yes: 0)",
        "pay > 0.15 or missing: yes (no: 0, yes: 3)",
    ]
    assert tree.to_text(max_depth=0) == "... 2 leaves (no: 3, yes: 3)"
    axes = tree.plot()
    axes.figure.savefig(io.BytesIO())  # would fail if the name were read as mathematics
    assert any(text.get_text().startswith("$pay_{$ <= 0.15\n→ no") for text in axes.texts)
