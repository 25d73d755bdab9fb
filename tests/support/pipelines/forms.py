"""A drawn estimator as a model of grades, as a regressor or in a blend, and a target for that."""

import inspect
import sys

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import recopt as ro
from tests.support.pipelines.columns import pick
from tests.support.pipelines.scene import Scene


class FormScene(Scene):
    def _fit(self, steps, estimator):
        self.form = pick(self.rng, "grades", "amount", "blend")
        model, self.target, is_read = _fitted(
            self.rng, self.form, steps, estimator, self.X, self.y, self.merit
        )
        if not is_read:
            self.family = "opaque"
        elif self.form == "amount" and isinstance(estimator, ensemble.AdaBoostClassifier):
            self.family = "dense" if self.family == "trees" else self.family  # Ridge stands in
        return model

    def _finish_model(self):
        self._ask()

    def accepts(self, frame):
        return _meets(self.model, self.target, frame[self.X.columns].reset_index(drop=True).copy())

    def change_model(self):
        return self.form == "blend" and super().change_model()  # only that was fitted on `y`


def _fitted(rng, form, steps, estimator, X, y, merit):
    """The model, its target, and whether the manual says that the search reads the two."""
    is_network, is_read = type(estimator).__name__.startswith("MLP"), True
    if form == "amount":
        estimator, y = _as_regressor(estimator), merit
    elif form == "grades":
        y = np.searchsorted(np.quantile(merit, [0.3, 0.6, 0.8][: rng.integers(2, 4)]), merit)
        is_read = not isinstance(estimator, SVC)
    elif rng.random() < 0.5:
        estimator = _blended(rng, estimator)
    else:
        steps, estimator = [], _blended(rng, make_pipeline(*steps, estimator), is_pipeline=True)
    model = (make_pipeline(*steps, estimator) if steps else estimator).fit(X, y)
    if form == "amount":
        low, high = np.quantile(model.predict(X), [0.55, 0.85]) + np.array([1e-3, 2e-3])
        return model, ro.Score(above=low, at_most=pick(rng, None, high)), is_read
    labels = [pick(rng, *model.classes_.tolist())]
    labels += model.classes_[-1:].tolist() * (form == "grades" and rng.random() < 0.5)
    if hasattr(model, "predict_proba") and rng.random() < 0.4:
        limits = pick(rng, {"at_least": 0.47}, {"below": 0.21}, {"above": 0.33, "at_most": 0.71})
        return model, ro.Probability(sorted(set(labels)), **limits), is_read and not is_network
    return model, labels, is_read and not (is_network and form == "blend")


def _as_regressor(estimator):
    kind = type(estimator)
    twin = getattr(
        sys.modules[kind.__module__], kind.__name__.replace("Classifier", "Regressor"), kind
    )
    if twin is kind or twin is ensemble.AdaBoostRegressor:
        return Ridge()
    # CatBoost's `get_params` lists only what was set, and XGBoost's signature hardly anything.
    taken = {*twin().get_params(), *inspect.signature(twin).parameters}
    shared = taken - {"loss", "objective", "criterion"}
    return twin(**{name: v for name, v in estimator.get_params().items() if name in shared})


def _blended(rng, model, is_pipeline=False):
    # A step that writes into its input would change what the next member sees.
    model.set_params(**{name: True for name in model.get_params() if name.endswith("__copy")})
    members = [
        ("one", model),
        ("calibrated", CalibratedClassifierCV(clone(model), cv=2, ensemble=False)),
    ]
    blends = [
        CalibratedClassifierCV(model, method=pick(rng, "sigmoid", "isotonic"), cv=2),
        ensemble.VotingClassifier(members, voting=pick(rng, "soft", "hard"), weights=[2, 1]),
        ensemble.StackingClassifier(members, cv=2),
    ]
    bagged = ensemble.BaggingClassifier(model, 2, max_features=0.8, random_state=0)
    return pick(rng, *blends, *[bagged] * (not is_pipeline))


def _meets(model, target, frame):
    if isinstance(target, list):
        return np.isin(np.ravel(model.predict(frame)), target)
    if isinstance(target, ro.Score):
        return target.passes(model.predict(frame).astype(float))
    chances = model.predict_proba(frame).astype(float)
    return target.passes(chances[:, np.isin(model.classes_, target.label)].sum(axis=1))
