"""`refit` and `survival`."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import recopt as ro


class Recorder(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X, y, sample_weight
        return super().fit(X, y)


def test_each_refit_has_its_own_sample_and_seed_whatever_the_threads(loans):
    X, model = loans.X.assign(row=range(400)), make_pipeline(Recorder(max_depth=1))
    weights = {"recorder__sample_weight": 2.0 * np.arange(400)}
    one, two = (ro.refit(model, X, loans.y, 3, n_jobs=jobs, **weights) for jobs in (1, 2))
    assert not hasattr(model[0], "seen_") and model[0].random_state is None
    assert len({each[0].random_state for each in one}) == 3
    assert len({tuple(each[0].seen_[0].row) for each in one}) == 3
    for first, second in zip(one, two, strict=True):
        rows, labels, weight = first[0].seen_
        assert len(rows) == 400 and 0.55 < rows.row.nunique() / 400 < 0.7
        assert list(labels) == list(loans.y[rows.row]) and list(weight) == list(2 * rows.row)
        assert rows.equals(second[0].seen_[0])


def test_a_rare_class_and_a_rare_category_reach_every_refit(loans):
    X = loans.X[:40].assign(home=["boat"] + ["flat"] * 39)
    encode = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    model = make_pipeline(encode, DecisionTreeClassifier())
    for each in ro.refit(model, X, ["good"] * 39 + ["bad"], 6):
        assert list(each.classes_) == ["bad", "good"] and len(each.predict(X)) == 40


def test_catboost_is_refitted_with_its_categories_and_a_seed(loans):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(
        iterations=2, cat_features=["c"], verbose=0, allow_writing_files=False, thread_count=1
    )
    fits = [each[0] for each in ro.refit(make_pipeline(model), loans.X, loans.y, 2)]
    assert fits[0].random_seed_ != fits[1].random_seed_
    assert fits[0].get_cat_feature_indices() == [2]


def test_refit_names_what_is_wrong(loans):
    with pytest.raises(ro.UnsupportedError, match="not Booster. Fit copies"):
        ro.refit(loans.model.get_booster(), loans.X, loans.y)
    with pytest.raises(ro.DataError, match="y must have one value for each of the 400"):
        ro.refit(loans.model, loans.X, loans.y[:10])
    with pytest.raises(ro.SpecError, match="n must be"):
        ro.refit(loans.model, loans.X, loans.y, 0)


def test_survival_is_the_share_of_models_that_accept(loans):
    expected = np.mean([each.predict(loans.X) for each in loans.refits], axis=0)
    assert 0.1 < np.mean((expected > 0) & (expected < 1)) < 0.9
    assert ro.survival(loans.problem, loans.X, loans.refits) == pytest.approx(expected)
    assert ro.survival(loans.problem, loans.X[:0], loans.refits).shape == (0,)


def test_in_a_policy_the_model_is_replaced_wherever_it_stands_and_no_other_is(loans):
    X, other = loans.X, loans.refits[-1]
    policy = ro.AllOf(
        ro.Accepts(loans.model, 1, margin=0.05),
        ro.If(ro.new("c") <= 1, then=ro.Accepts(loans.model, ro.Probability(0, below=0.3))),
        ro.Accepts(other, 1),
    )
    chances = np.array([each.predict_proba(X)[:, 1] for each in loans.refits[:5]])
    passes = (chances >= 0.55) & ((X.c > 1).to_numpy() | (chances > 0.7)) & (other.predict(X) == 1)
    assert ro.survival(ro.Problem(policy, X), X, loans.refits[:5]) == pytest.approx(passes.mean(0))


@pytest.mark.parametrize("verb", [ro.survival, ro.harden])
def test_models_that_cannot_stand_in_are_refused_by_their_place(loans, verb):
    X, y = loans.X, loans.y
    for model, words in [
        (LogisticRegression().fit(X[["a", "b"]], y), "other features: it lacks 'c'"),
        (LogisticRegression().fit(X.assign(d=y), y), "lacks the column 'd'"),
        (LogisticRegression().fit(X, y + 1), r"classes are \[1, 2\]"),
        (LogisticRegression(), "not fitted"),
    ]:
        with pytest.raises(ro.RecoptError, match=rf"models\[3\].*{words}"):
            verb(loans.problem, X, [*loans.refits[:3], model])
    for models in ([], loans.model, None):
        with pytest.raises(ro.SpecError, match="list of fitted models"):
            verb(loans.problem, X, models)
    with pytest.raises(ro.SpecError, match="no Accepts"):
        verb(ro.Problem(ro.new("a") >= 3, X), X, loans.refits)
