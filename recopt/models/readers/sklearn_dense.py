"""scikit-learn's linear classifiers and multi-layer perceptron."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier

from recopt.models.parsed import DenseModel, UnreadableError, composed
from recopt.models.registry import register_reader
from recopt.models.responses import (
    DOUBLE_EPSILON,
    POSITIVE,
    SINGLE_EPSILON,
    Cutoff,
    Response,
    logistic,
)
from recopt.space.numbers import Floats


def read_linear(model: Any, inputs: Any) -> DenseModel:
    name = type(model).__name__
    if getattr(model, "kernel", "linear") != "linear":
        raise UnreadableError(f"{name} with the {model.kernel!r} kernel is not linear")
    if hasattr(model, "kernel") and hasattr(model, "predict_proba"):
        raise UnreadableError(f"{name}'s own probabilities disagree with its predict")
    if len(model.classes_) > 2:
        raise UnreadableError(f"{name} has more than two classes")
    weights = model.coef_.toarray() if scipy.sparse.issparse(model.coef_) else model.coef_
    layer = (_doubles(weights).reshape(-1, 1), _doubles(model.intercept_).reshape(1))
    is_single = model.decision_function(inputs[:1]).dtype == np.float32
    epsilon = SINGLE_EPSILON if is_single else DOUBLE_EPSILON
    if not hasattr(model, "predict_proba"):
        response = Response(POSITIVE, decision=lambda raw: raw)
    elif getattr(model, "loss", None) == "modified_huber":
        response = Response(POSITIVE, _huber_probability, lambda raw: raw, 2 * epsilon)
    else:
        response = logistic(POSITIVE, epsilon=epsilon, decision=True)
    error = _kernel_error(model, inputs, layer) if hasattr(model, "kernel") else 0.0
    return DenseModel([layer], response, is_single, error)


def _kernel_error(model: Any, inputs: Any, layer: tuple[Floats, Floats]) -> float:
    """Four times the largest error seen in libsvm's sum over its support vectors.

    Those terms are large and cancel. The worst case on paper would leave no optimum provable, and
    serves as a limit: a larger gap is no rounding.
    """
    rows, shares, vectors = (
        _doubles(part.toarray() if scipy.sparse.issparse(part) else part)
        for part in (inputs, model.dual_coef_, model.support_vectors_)
    )
    seen = np.abs(model.decision_function(inputs) - (rows @ layer[0] + layer[1])[:, 0]).max()
    largest = (np.abs(rows) @ (np.abs(shares) @ np.abs(vectors)).T).max()
    return float(min(4 * seen, sum(vectors.shape) * DOUBLE_EPSILON * largest))


def read_perceptron(model: Any, inputs: Any) -> DenseModel:
    layers = [
        (_doubles(w), _doubles(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    if model.activation == "identity":
        while len(layers) > 1:
            layers[:2] = [composed(*layers[:2])]
    elif model.activation != "relu" and len(layers) > 1:
        raise UnreadableError(f"MLPClassifier's activation {model.activation!r} is not ReLU")
    is_single = model.predict_proba(inputs[:1]).dtype == np.float32
    epsilon = SINGLE_EPSILON if is_single else DOUBLE_EPSILON
    return DenseModel(layers, logistic(Cutoff("probability", 1, 0.5), epsilon=epsilon), is_single)


def _doubles(values: Any) -> Floats:
    return np.array(values, dtype=np.float64)


def _huber_probability(raw: Floats, index: int) -> Floats:
    return (1 + np.clip(raw if index else -raw, -1, 1)) / 2


_LINEAR = (
    "LogisticRegression",
    "PassiveAggressiveClassifier",
    "Perceptron",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
)
# Not every version has them all.
register_reader(
    tuple(getattr(linear_model, n) for n in _LINEAR if hasattr(linear_model, n)), read_linear
)
register_reader((svm.LinearSVC, svm.NuSVC, svm.SVC, LinearDiscriminantAnalysis), read_linear)
register_reader(MLPClassifier, read_perceptron)
