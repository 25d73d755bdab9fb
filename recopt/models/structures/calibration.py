"""The probabilities of a calibrated model, as a function of its estimator's raw score.

What a calibrator is fed (decisions, probabilities or their logits) differs between versions of
scikit-learn, so its own code is run, on a stand-in for the estimator.
"""

import copy
from typing import Any

import numpy as np

from recopt.models.readers.parsed import UnreadableError
from recopt.models.structures.responses import DOUBLE_EPSILON, SINGLE_EPSILON, Cutoff, Response
from recopt.numerics import Floats


def calibrated(wrapper: Any, inner: Response) -> Response:
    if inner.probability is None and inner.decision is None:
        raise UnreadableError("the calibrated estimator has no score")
    fitted = wrapper.calibrated_classifiers_[0]

    def probability(raw: Floats, index: int, nudge: float = 0.0) -> Floats:
        if len(raw) == 0:  # an isotonic calibrator refuses an empty table
            return np.empty(0)
        classifier = copy.copy(fitted)
        classifier.estimator = _StandIn(fitted.estimator, inner, nudge)
        ones = np.asarray(classifier.predict_proba(raw), dtype=np.float64)[:, 1]
        return ones if index else 1 - ones

    def blurred(raw: Floats, index: int, nudge: float) -> Floats:
        """A calibrator is monotone, but may rise or fall."""
        ends = probability(raw, index, -nudge), probability(raw, index, nudge)
        return np.maximum(*ends) if nudge > 0 else np.minimum(*ends)

    takes_decisions = inner.decision is not None and hasattr(fitted.estimator, "decision_function")
    is_fed_noise = not takes_decisions and bool(inner.noise or inner.blurred)
    noise = _own_noise(wrapper.method, fitted.calibrators[0], inner)
    cutoff = Cutoff("probability", 1, 0.5)
    blur = blurred if is_fed_noise else None
    return Response(cutoff, probability, None, noise, blurred=blur, voters=inner.voters)


def _own_noise(method: str, calibrator: Any, inner: Response) -> float:
    """A bound on the rounding of the calibrator's own arithmetic, as a probability.

    The sigmoid is p = expit(z) with z = -(a x + b). Rounding moves z by at most eps (|z| + |b|),
    which moves p by p (1 - p) times that: less than eps (1 + |b|) / 4. A few eps more cover expit
    and the division by the classes' sum.
    """
    # An isotonic curve's own code is run on the same input. A flat stretch of it may lie on a
    # cut-off, so its height must count as exact.
    if method == "isotonic":
        return 0.0
    epsilon = SINGLE_EPSILON if inner.noise >= SINGLE_EPSILON else DOUBLE_EPSILON
    return epsilon * (8 + (1 + abs(float(getattr(calibrator, "b_", 0.0)))) / 4)


class _StandIn:
    """Answers from raw scores as `estimator` does from rows, by the methods that it has.

    Its probability of the second class is too high by `nudge` times its noise.
    """

    def __init__(self, estimator: Any, response: Response, nudge: float) -> None:
        self._estimator, self.classes_ = estimator, estimator.classes_
        dtype = np.float32 if response.noise >= SINGLE_EPSILON else np.float64
        probability, decision = response.probability, response.decision

        # scikit-learn tells the two apart by their names.
        def predict_proba(raw: Floats) -> Any:
            first = response.nudged_probability(raw, 0, -nudge)
            both = np.column_stack([first, response.nudged_probability(raw, 1, nudge)])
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
