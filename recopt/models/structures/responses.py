"""How a model's outputs follow from its raw scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import scipy.special
from scipy.special import expit

from recopt.numerics import Floats

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


class Cutoff(NamedTuple):
    """Class `index` is predicted when its value on `scale` is above `value`, or equal to it."""

    scale: Literal["raw", "probability", "decision"]
    index_: int
    value: float
    inclusive: bool = False


POSITIVE = Cutoff("raw", 1, 0.0)
MORE_LIKELY = Cutoff("probability", 1, 0.5)


@dataclass(frozen=True)
class Response:
    """The outputs of a model with one raw score. Each is monotone in it, or None if lacking.

    `probability(raw, index)` is that of one class, known to within `noise`; `decision(raw)` is
    the decision function; `number(raw)` is what a `Score` speaks of, to within `noise` of its size.
    A calibrator magnifies the rounding of the probabilities that it is fed: `blurred(raw, index,
    nudge)` is then the probability with those moved by `nudge` times their noise in its favour.
    """

    cutoff: Cutoff = POSITIVE
    probability: Callable[[Floats, int], Floats] | None = None
    decision: Callable[[Floats], Floats] | None = None
    noise: float = 0.0
    number: Callable[[Floats], Floats] | None = None
    blurred: Callable[[Floats, int, float], Floats] | None = None
    voters: int = 1  # the raw score is a sum over so many trees, of which the model takes the mean

    def nudged_probability(self, raw: Floats, index: int, nudge: float) -> Floats:
        """The probability, raised by `nudge` times the most that rounding may move it."""
        assert self.probability is not None
        if self.blurred is not None and nudge:
            return self.blurred(raw, index, nudge) + nudge * self.noise
        return self.probability(raw, index) + nudge * self.noise


@dataclass(frozen=True)
class Multiclass:
    """One raw score a class. The largest is predicted, and of equals the first.

    Attributes
    ----------
    link
        The probabilities, from ``z = raw / scale``: the ``"softmax"`` of z; z itself, for a
        ``"vote"``; the ``"sigmoid"`` of each; or those ``"normalised"`` to add up to 1.
    noise
        Their rounding error. It may also decide between two nearly equal classes, unless the
        model predicts `by_raw` scores.
    """

    link: Literal["softmax", "vote", "sigmoid", "normalised"] | None
    scale: float = 1.0
    noise: float = 0.0
    by_raw: bool = False

    def probabilities(self, raw: Floats) -> Floats:
        z = raw / self.scale
        if self.link == "softmax":
            return scipy.special.softmax(z, axis=1)
        if self.link == "normalised":
            return scipy.special.softmax(scipy.special.log_expit(z), axis=1)
        return z if self.link == "vote" else expit(z)


def logistic(
    cutoff: Cutoff = MORE_LIKELY,
    *,
    slope: float = 1.0,
    epsilon: float = DOUBLE_EPSILON,
    decision: bool = False,
) -> Response:
    """Two classes, the second with the probability ``1 / (1 + exp(-slope * raw))``."""

    def probability(raw: Floats, index: int) -> Floats:
        return expit(slope * raw if index else -slope * raw)

    return Response(cutoff, probability, (lambda raw: raw) if decision else None, 2 * epsilon)


def softmax(
    *, scale: float = 1.0, epsilon: float = DOUBLE_EPSILON, by_raw: bool = False
) -> Multiclass:
    """One raw score a class, with probabilities in proportion to ``exp(raw / scale)``."""
    return Multiclass("softmax", scale, 4 * epsilon, by_raw)


def number(
    link: Callable[[Floats], Floats] | None = None, *, epsilon: float = DOUBLE_EPSILON
) -> Response:
    """The model's number is its raw score, or a monotone `link` of it, such as `numpy.exp`."""
    if link is None:
        return Response(number=lambda raw: raw)

    def linked(raw: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return link(raw)

    return Response(number=linked, noise=2 * epsilon)


def vote(voters: int) -> Response:
    """The raw score is a sum of class-1 shares, and a tie goes to class 0."""

    def probability(raw: Floats, index: int) -> Floats:
        return (raw if index else voters - raw) / voters

    return Response(Cutoff("raw", 1, voters / 2), probability, voters=voters)


# The raw score is a mean of class-1 probabilities, of votes or of numbers.
MEAN = replace(vote(1), number=lambda raw: raw)
