"""A row alone gets the answer that it gets in a batch, for two calls of the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

import recopt as ro
from recopt.problem.target.scorer import TargetScorer

RNG = np.random.default_rng(0)
WHOLE = pd.DataFrame(RNG.integers(0, 20, (300, 4)), columns=list("abcd"))
MIXED = WHOLE.assign(b=WHOLE.b / 3, c=WHOLE.c.where(WHOLE.c > 2), d=WHOLE.d > 9)
LABELS = (WHOLE.a + WHOLE.b - WHOLE.c + RNG.normal(0, 2, 300) > 12).astype(int)
MODELS = {
    "forest": lambda: RandomForestClassifier(6, max_depth=3, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1),
}


def warm_problem(kind, X=WHOLE):
    rules = [ro.Immutable("d"), ro.ActionBox("a", -3, 3), ro.ActionBox("b", 0, 2)]
    problem = ro.Problem(MODELS[kind]().fit(X, LABELS), X, target=1, rules=rules, cost=ro.L1())
    ro.solve(problem, X[:20])
    return problem


@pytest.mark.parametrize("X", [WHOLE, MIXED], ids=["whole", "mixed"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_row_alone_has_its_answer_in_a_batch_and_the_models_own_scores(kind, X):
    problem, rows = warm_problem(kind, X), X[:40]
    together = ro.solve(problem, rows)
    assert [ro.solve(problem, row)[0] for row in rows.to_dict("records")] == list(together)
    assert {"accepted", "optimal", "infeasible"} == set(together.status)
    before, after = (problem.model.predict_proba(each)[:, 1] for each in (rows, together.points))
    assert [(s.score_before, s.score_after) for s in together] == [*zip(before, after, strict=True)]
    assert (problem.model.predict(together.points) == (together.status != "infeasible")).all()


def test_the_model_is_asked_once_about_a_row_and_once_about_its_action(monkeypatch):
    problem, predict, asked = warm_problem("forest"), TargetScorer.predict, []
    row = WHOLE[ro.solve(problem, WHOLE).status == "optimal"].iloc[0].to_dict()

    def recorded(scorer, X, **options):
        asked.append(X)
        return predict(scorer, X, **options)

    monkeypatch.setattr(TargetScorer, "predict", recorded)
    points = ro.solve(problem, row).points
    assert [X.to_dict("records") for X in asked] == [[row], points.to_dict("records")]


@pytest.mark.parametrize("status", ["optimal", "infeasible"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_model_overrules_what_its_reading_predicts(kind, status, monkeypatch):
    problem = warm_problem(kind)
    row = WHOLE[ro.solve(problem, WHOLE).status == status].iloc[0].to_dict()
    monkeypatch.setattr(type(problem.model), "predict", lambda self, X: np.ones(len(X), int))
    assert ro.solve(problem, row)[0].status == "accepted"

    def refuse(self, X):
        raise ValueError("closed today")

    monkeypatch.setattr(type(problem.model), "predict", refuse)
    with pytest.raises(ro.DataError, match="cannot score it .closed today"):
        ro.solve(problem, row)


@pytest.mark.parametrize("kind", MODELS)
def test_a_row_alone_notices_a_new_missing_value_and_a_new_fit(kind):
    problem = warm_problem(kind)
    row = WHOLE[ro.solve(problem, WHOLE).status == "optimal"].iloc[0].to_dict()
    for _ in range(2):  # the first call reads the model for this kind of row
        with pytest.warns(UserWarning, match="has no value in 'd'") as caught:
            ro.solve(problem, row | {"d": np.nan})
        assert len(caught) == 1
    problem.model.set_params(n_estimators=7).fit(WHOLE, LABELS)
    with pytest.raises(ro.SpecError, match="fitted again"):
        ro.solve(problem, row)
