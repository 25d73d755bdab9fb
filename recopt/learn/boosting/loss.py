"""The booster's loss, as slopes and curvatures for the trainer.

Row n has the label y_n, the weight w_n and the best reachable point c_n. With f the log-odds of the
target, s the logistic function and T a softness of 0.25,

    loss = sum of w_n log_loss(y_n, f(x_n)) + recourse_weight * sum of w_n s((cut - f(c_n)) / T)

The second sum is a smooth count of the rows without recourse. Raising every score would lower it
and change nothing, so `cut` is treated as the quantile of f(x_n) that keeps the acceptance rate: it
moves with the rows that lie near it, and those are pushed down by as much as the points are raised.

The idea of a loss on each row's score after acting is that of RABIT (Kanamori, Kobayashi and
Takagi, 2025).
"""

from typing import Any

import numpy as np

from recopt.numerics import Bools, Floats

SOFTNESS = 0.25
_SCORE_BINS = 1024
_LARGEST_EXPONENT = 40.0  # exp(-40) is as good as 0, and its products still fit a float32


class Loss:
    """The loss above. It works in float32, as the trainer does, since it runs in every round."""

    def __init__(
        self,
        is_target: Bools,
        weights: Floats,
        recourse_weight: float,
        acceptance_rate: float | None,
    ) -> None:
        self.is_target, self.weights = is_target.astype(np.float32), weights.astype(np.float32)
        self.recourse_weight, self.acceptance_rate = recourse_weight, acceptance_rate

    def derivatives(self, scores: Any) -> tuple[Any, Any]:
        """The loss's slope and curvature for each score.

        `scores` are those of the rows, then, if recourse has a price, of their best points.
        """
        own, best = scores[: len(self.weights)], scores[len(self.weights) :]
        odds = np.exp(np.clip(own, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        against = 1 / (1 + odds)
        slope = self.weights * (odds * against - self.is_target)
        curvature = self.weights * (odds * against * against)
        if not self.recourse_weight:
            return slope, curvature
        cut = self._cut(own)
        # `lift` raises the best points. `push` lowers the rows near the cut by as much in all.
        lift = self.weights * _sigmoid_slope(best - cut) * (self.recourse_weight / SOFTNESS)
        near = self.weights * _sigmoid_slope(own - cut)
        push = near / near.sum() * lift.sum()
        # The count's own curvature changes sign. The size of its slope stands in, so that it asks
        # for no step above 1, even of a leaf that holds many points and few rows.
        return np.concatenate([slope + push, -lift]), np.concatenate([curvature + push, lift])

    def _cut(self, own: Any) -> float:
        """`cut_for` to a thousandth of the scores' range, which needs no sorting."""
        if self.acceptance_rate is None:
            return 0.0
        top = float(own.max())
        grade = (top - float(own.min())) / _SCORE_BINS + 1e-9
        above = np.bincount(((top - own) / grade).astype(np.intp), self.weights).cumsum()
        return top - grade * (int(np.searchsorted(above, self.acceptance_rate * above[-1])) + 0.5)


def cut_for(scores: Floats, weights: Floats, rate: float) -> float:
    """Midway between two scores, with as near to `rate` of the weight above it as ties allow."""
    order = np.argsort(-scores)
    falling, above = scores[order], np.cumsum(weights[order])
    steps = np.flatnonzero(falling[:-1] > falling[1:])
    if len(steps) == 0:
        return float(falling[0]) - SOFTNESS
    k = steps[np.abs(above[steps] - rate * above[-1]).argmin()]
    return float(falling[k] + falling[k + 1]) / 2


def _sigmoid_slope(distance: Any) -> Any:
    """The slope of s at ``distance / T``; never quite 0."""
    tail = np.exp(np.maximum(np.abs(distance) / -SOFTNESS, -_LARGEST_EXPONENT))
    return tail / (1 + tail) ** 2
