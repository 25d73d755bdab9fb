"""What decides is read whole or not at all, and is watched for changes afterwards."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro

X = pd.DataFrame({"x": np.arange(101)})
Y = (X.x >= 90).astype(int)


def problem_of(model, **options):
    return ro.Problem(model, X, target=1, cost=ro.L1(scale=None), **options)


def nested():
    branch = make_column_transformer((make_pipeline(StandardScaler()), ["x"]))
    return FixedThresholdClassifier(make_pipeline(branch, LogisticRegression()), threshold=0.6)


def scaler_in(model):
    return model.estimator_[0].transformers_[0][1][0]


def forest():
    return RandomForestClassifier(3, random_state=0)


CHANGES = {
    "threshold": (nested, lambda m: m.set_params(threshold=0.5)),
    "inner refit": (nested, lambda m: scaler_in(m).fit(X + 1)),
    "inner parameter": (nested, lambda m: scaler_in(m).set_params(with_mean=False)),
    "mean in place": (nested, lambda m: scaler_in(m).mean_.fill(49)),
    "weight in place": (nested, lambda m: m.estimator_[-1].intercept_.fill(-5)),
    "step added": (nested, lambda m: m.estimator_.steps.insert(1, ("same", "passthrough"))),
    "method set": (forest, lambda m: setattr(m, "predict", m.predict)),
    "tree dropped": (forest, lambda m: m.estimators_.pop()),
    "threshold in place": (forest, lambda m: m.estimators_[2].tree_.threshold.fill(50)),
    "missing": (lambda: XGBClassifier(n_estimators=3), lambda m: m.set_params(missing=77)),
    "best round": (
        lambda: XGBClassifier(n_estimators=3),
        lambda m: m.get_booster().set_attr(best_iteration="1"),
    ),
    "leaf": (
        lambda: LGBMClassifier(n_estimators=3, verbose=-1, min_child_samples=3),
        lambda m: m.booster_.set_leaf_output(0, 1, 9.0),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_at_any_depth_is_refused(name):
    make, change = CHANGES[name]
    model = make().fit(X, Y)
    problem = problem_of(model)
    change(model)
    with pytest.raises(ro.SpecError, match=r"changed after it was read.*new Problem"):
        ro.solve(problem, X[:1])


def test_a_change_to_what_a_step_function_uses_is_refused():
    limits = {"cap": 95}
    capped = FunctionTransformer(lambda d: d.clip(upper=limits["cap"]))
    problem = problem_of(make_pipeline(capped, LogisticRegression()).fit(X, Y))
    limits["cap"] = 80
    with pytest.raises(ro.SpecError, match="cap"):
        ro.solve(problem, X[:1])


class Counting(StandardScaler):
    def transform(self, X):
        self.calls_ = getattr(self, "calls_", 0) + 1
        return super().transform(X)


def test_what_decides_nothing_may_change():
    template = make_pipeline(Counting(), LogisticRegression())
    model = GridSearchCV(template, {"logisticregression__C": [1e3]}, cv=2).fit(X, Y)
    problem = problem_of(model)
    template.fit(X, 1 - Y)
    model.set_params(n_jobs=2).note = "in use"
    for each in (problem, problem, pickle.loads(pickle.dumps(problem))):
        assert ro.solve(each, X[:1])[0].cost == 90


def lenient(base):
    class Lenient(base):
        def predict(self, X):
            return np.where(X.x == 77, 1, super().predict(X))

    return Lenient


def patched(model):
    usual = model.predict
    model.predict = lambda X: np.where(X.x == 77, 1, usual(X))
    return model


class Private(DecisionTreeClassifier):
    def _validate_X_predict(self, X, check_input):
        return super()._validate_X_predict(X.replace(77, 99), check_input)


def tree():
    return DecisionTreeClassifier()


OWN_CODE = {
    "pipeline": lambda: lenient(Pipeline)([("tree", tree())]).fit(X, Y),
    "threshold": lambda: lenient(FixedThresholdClassifier)(tree()).fit(X, Y),
    "search": lambda: lenient(GridSearchCV)(tree(), {}, cv=2).fit(X, Y),
    "calibration": lambda: lenient(CalibratedClassifierCV)(FrozenEstimator(tree().fit(X, Y))).fit(
        X, Y
    ),
    "instance": lambda: patched(make_pipeline(tree()).fit(X, Y)),
    "inner instance": lambda: FrozenEstimator(patched(make_pipeline(tree()).fit(X, Y))),
    "private": lambda: Private().fit(X, Y),
}


@pytest.mark.parametrize("name", OWN_CODE)
def test_own_code_makes_a_black_box(name):
    problem = problem_of(OWN_CODE[name]())
    with pytest.raises(ro.UnsupportedError, match="of its own"):
        ro.solve(problem, X[:1], backend="search")
    answer = ro.solve(problem, X[:1], backend="enumerate")[0]
    assert (answer.status, answer.cost, answer.reason) == ("optimal", 77, None)


def test_own_code_in_a_member_makes_a_black_box():
    class Member(DecisionTreeClassifier):
        def predict(self, X):
            return super().predict(X)

    with pytest.raises(ro.UnsupportedError, match="Member has a predict"):
        ro.solve(problem_of(AdaBoostClassifier(Member()).fit(X, Y)), X[:1], backend="search")


def test_a_subclass_that_only_fits_otherwise_is_read():
    class Logged(Pipeline):
        def fit(self, X, y):
            return super().fit(X, y)

    problem = problem_of(Logged([("tree", tree())]).fit(X, Y))
    assert ro.solve(problem, X[:1], backend="search")[0].cost == 90


def test_a_step_with_own_code_is_evaluated_or_declared_and_every_result_says_so(tmp_path):
    model = make_pipeline(StandardScaler(), tree()).fit(X, Y)
    assert ro.solve(problem_of(model), X[:1])[0].reason is None
    usual = model[0].transform
    model[0].transform = lambda d: usual(d.replace(77, 99))
    found, none = (ro.solve(problem_of(model), X[:1], budget=b)[0] for b in (None, 5))
    assert (found.status, found.cost, none.status) == ("optimal", 77, "infeasible")
    assert found.reason is none.reason is None  # every value was evaluated
    rule = ro.AssumeMonotone(*X, edges=[77])
    declared = problem_of(model).replace(rules=[*problem_of(model).rules, rule])
    found, none = (ro.solve(declared, X[:1], budget=b)[0] for b in (None, 5))
    assert (found.status, found.cost, none.status) == ("optimal", 77, "infeasible")
    audit = ro.audit(declared, X[:3], budget=5)
    audit.to_json(tmp_path / "audit.json")
    for text in (found.reason, none.reason, audit, ro.Audit.from_json(tmp_path / "audit.json")):
        assert repr(rule) in str(text)
    audit.to_html(tmp_path / "audit.html", explain=False)
    assert "the step StandardScaler cannot be read" in (tmp_path / "audit.html").read_text("utf-8")


def test_a_step_that_mixes_columns_in_a_few_rows_makes_a_black_box():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (5000, 3)), columns=[*"abc"])

    def waived(d):
        return d.assign(c=d.c.mask((d.a == 30) & d.b.between(9, 11), 1))

    model = make_pipeline(FunctionTransformer(waived), tree()).fit(data, data.c < 5)
    assert 0 < (waived(data) != data).c.sum() < 8
    with pytest.raises(ro.UnsupportedError, match=r"waived\) does not map each column by itself"):
        ro.solve(ro.Problem(model, data, target=True), data[:5], backend="search")


def after(function):
    return make_pipeline(FunctionTransformer(function), LogisticRegression()).fit(X, Y)


BY_BATCH = {
    "mean": lambda: after(lambda d: d - d.mean()),
    "quantile": lambda: after(lambda d: d.clip(upper=d.x.quantile(0.95))),
    "rank": lambda: lambda d: d.x.rank(pct=True),
    "size": lambda: lambda d: (d.x / len(d)).clip(0, 1) * 0.9 + 0.1 / len(d),
}


@pytest.mark.parametrize("name", BY_BATCH)
def test_a_model_that_depends_on_the_batch_is_refused(name):
    with pytest.raises(ro.SpecError, match="no answer for one row"):
        problem_of(BY_BATCH[name]())


def test_last_bits_that_depend_on_the_batch_raise_no_alarm():
    problem = problem_of(lambda d: d.x / 101 + 1e-7 * (len(d) % 3))
    assert ro.solve(problem, X[:1], backend="enumerate")[0].cost == 51
