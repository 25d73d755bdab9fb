"""The probabilities of a calibrated model, as a function of its estimator's raw score.

What a calibrator is fed (decisions, probabilities or their logits) differs between versions of
scikit-learn, so its own code is run, on a stand-in for the estimator.
"""

import copy
from typing import Any

import numpy as np

from recopt.models.parsed import UnreadableError
from recopt.models.responses import DOUBLE_EPSILON, SINGLE_EPSILON, Cutoff, Response
from recopt.space.numbers import Floats


def calibrated(wrapper: Any, inner: Response) -> Response:
    if inner.probability is None and inner.decision is None:
        raise UnreadableError("the calibrated estimator has no score")
    classifier = copy.copy(wrapper.calibrated_classifiers_[0])
    classifier.estimator = _StandIn(classifier.estimator, inner)

    def probability(raw: Floats, index: int) -> Floats:
        if len(raw) == 0:  # an isotonic calibrator refuses an empty table
            return np.empty(0)
        ones = np.asarray(classifier.predict_proba(raw), dtype=np.float64)[:, 1]
        return ones if index else 1 - ones

    # A flat stretch of an isotonic curve may lie on a cut-off, so its height must count as exact.
    noise = 0.0 if wrapper.method == "isotonic" else 8 * max(inner.noise, DOUBLE_EPSILON)
    return Response(Cutoff("probability", 1, 0.5), probability, None, noise)


class _StandIn:
    """Answers from raw scores as `estimator` does from rows, by the methods that it has."""

    def __init__(self, estimator: Any, response: Response) -> None:
        self._estimator, self.classes_ = estimator, estimator.classes_
        dtype = np.float32 if response.noise >= SINGLE_EPSILON else np.float64
        probability, decision = response.probability, response.decision

        # scikit-learn tells the two apart by their names.
        def predict_proba(raw: Floats) -> Any:
            assert probability is not None
            both = np.column_stack([probability(raw, 0), probability(raw, 1)])
            return both.clip(0, 1).astype(dtype)  # a vote's raw score may be off by rounding

        def decision_function(raw: Floats) -> Floats:
            assert decision is not None
            return decision(raw)

        if probability is not None and hasattr(estimator, "predict_proba"):
            self.predict_proba = predict_proba
        if decision is not None and hasattr(estimator, "decision_function"):
            self.decision_function = decision_function

    def __sklearn_tags__(self) -> Any:
        return self._estimator.__sklearn_tags__()
