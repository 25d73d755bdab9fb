"""scikit-learn's linear models and multi-layer perceptrons."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier, MLPRegressor

from recopt.models.readers.parsed import DenseModel, UnreadableError, composed
from recopt.models.readers.registry import register_reader
from recopt.models.structures.responses import (
    DOUBLE_EPSILON,
    POSITIVE,
    SINGLE_EPSILON,
    Multiclass,
    Response,
    logistic,
    number,
    softmax,
)
from recopt.numerics import Floats


def read_linear(model: Any, inputs: Any) -> DenseModel:
    name = type(model).__name__
    if getattr(model, "kernel", "linear") != "linear":
        raise UnreadableError(f"{name} with the {model.kernel!r} kernel is not linear")
    if hasattr(model, "kernel") and hasattr(model, "predict_proba"):
        raise UnreadableError(f"{name}'s own probabilities disagree with its predict")
    classes = len(getattr(model, "classes_", ()))
    if hasattr(model, "kernel") and classes > 2:
        raise UnreadableError(f"{name} has a vote for each pair of classes; use LinearSVC")
    weights = np.ascontiguousarray(np.atleast_2d(_dense(model.coef_)).T)
    layer = (weights, np.broadcast_to(_doubles(model.intercept_), weights.shape[1]).copy())
    scores = model.decision_function if classes else model.predict
    is_single = scores(inputs[:1]).dtype == np.float32
    response = _linear_response(model, classes, SINGLE_EPSILON if is_single else DOUBLE_EPSILON)
    if not hasattr(model, "kernel"):
        return DenseModel([layer], response, is_single)
    # libsvm multiplies by each support vector first. Those terms are large, and cancel.
    shares, vectors = _dense(model.dual_coef_), _dense(model.support_vectors_)
    factors = [[(vectors.T, np.zeros(len(vectors))), (shares.T, layer[1])]]
    return DenseModel([layer], response, is_single, factors=factors)


def _linear_response(model: Any, classes: int, epsilon: float) -> Response | Multiclass:
    has_probability = hasattr(model, "predict_proba")
    is_huber = getattr(model, "loss", None) == "modified_huber"
    if classes == 0:
        link = getattr(getattr(model, "_base_loss", None), "link", None)
        return number(np.exp if type(link).__name__ == "LogLink" else None, epsilon=epsilon)
    if classes > 2:
        if is_huber or not has_probability:
            return Multiclass(None, by_raw=True)
        settings = {getattr(model, name, None) for name in ("solver", "multi_class", "loss")}
        is_one_against_rest = bool(settings & {"liblinear", "ovr", "log_loss"})
        response = softmax(epsilon=epsilon, by_raw=True)
        return replace(response, link="normalised") if is_one_against_rest else response
    if not has_probability:
        return Response(POSITIVE, decision=lambda raw: raw)
    if is_huber:
        return Response(POSITIVE, _huber_probability, lambda raw: raw, 2 * epsilon)
    return logistic(POSITIVE, epsilon=epsilon, decision=True)


def read_perceptron(model: Any, inputs: Any) -> DenseModel:
    layers = [
        (_doubles(w), _doubles(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    factors = None
    if model.activation == "identity":
        factors = [list(layers)]
        while len(layers) > 1:
            layers[:2] = [composed(*layers[:2])]
    elif model.activation != "relu" and len(layers) > 1:
        name = type(model).__name__
        raise UnreadableError(f"{name}'s activation {model.activation!r} is not ReLU")
    is_single = getattr(model, "predict_proba", model.predict)(inputs[:1]).dtype == np.float32
    epsilon = SINGLE_EPSILON if is_single else DOUBLE_EPSILON
    responses: dict[str, Response | Multiclass] = {
        "logistic": logistic(epsilon=epsilon),
        "softmax": softmax(epsilon=epsilon),
        "exp": number(np.exp, epsilon=epsilon),
    }
    response = responses.get(model.out_activation_, number())
    return DenseModel(layers, response, is_single, factors=factors)


def _dense(values: Any) -> Floats:
    return _doubles(values.toarray() if scipy.sparse.issparse(values) else values)


def _doubles(values: Any) -> Floats:
    return np.array(values, dtype=np.float64)


def _huber_probability(raw: Floats, index: int) -> Floats:
    return (1 + np.clip(raw if index else -raw, -1, 1)) / 2


_LINEAR = tuple(
    kind
    for kind in (getattr(linear_model, name) for name in linear_model.__all__)
    if hasattr(kind, "predict") and kind is not linear_model.RANSACRegressor
)
_MACHINES = (svm.LinearSVC, svm.LinearSVR, svm.NuSVC, svm.NuSVR, svm.SVC, svm.SVR)
register_reader((*_LINEAR, *_MACHINES, LinearDiscriminantAnalysis), read_linear)
register_reader((MLPClassifier, MLPRegressor), read_perceptron)
