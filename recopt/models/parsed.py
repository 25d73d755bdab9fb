"""What a reader returns: an estimator in its own input columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import expit

from recopt.space.numbers import Bools, Floats, Ints, above

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


class UnreadableError(Exception):
    """Why a model stays a black box. Never reaches the user as an exception."""


class Cutoff(NamedTuple):
    """Class `index` is predicted when its value on `scale` is above `value`, or equal to it."""

    scale: Literal["raw", "probability", "decision"]
    index_: int
    value: float
    inclusive: bool = False


@dataclass(frozen=True)
class Response:
    """How a model's outputs follow, monotonically, from its raw score.

    `probability(raw, index)` is that of one class, known to within `noise`; `decision(raw)` is
    the decision function. Either is None if the model lacks it.
    """

    cutoff: Cutoff
    probability: Callable[[Floats, int], Floats] | None = None
    decision: Callable[[Floats], Floats] | None = None
    noise: float = 0.0


def logistic(
    cutoff: Cutoff, *, slope: float = 1.0, epsilon: float = DOUBLE_EPSILON, decision: bool = False
) -> Response:
    def probability(raw: Floats, index: int) -> Floats:
        return expit(slope * raw if index else -slope * raw)

    return Response(cutoff, probability, (lambda raw: raw) if decision else None, 2 * epsilon)


def vote(voters: int) -> Response:
    """The raw score is a sum of class-1 shares, and a tie goes to class 0."""

    def probability(raw: Floats, index: int) -> Floats:
        return (raw if index else voters - raw) / voters

    return Response(Cutoff("raw", 1, voters / 2), probability)


POSITIVE = Cutoff("raw", 1, 0.0)


@dataclass(frozen=True)
class Tree:
    """Flat arrays by node; node 0 is the root, and a leaf has ``left == -1``.

    A value goes left if it is below `edge`, or, at a node in `left_codes`, if it is listed there.
    `exact` marks leaves whose values add up without rounding in the library's own arithmetic.
    """

    left: Ints
    right: Ints
    column: Ints
    edge: Floats
    missing_left: Bools
    value: Floats
    left_codes: Mapping[int, Floats] = field(default_factory=dict)
    exact: Bools | None = None


@dataclass(frozen=True)
class TreeModel:
    """``raw = offset + the sum of one leaf a tree``, added in a precision of `epsilon`.

    Attributes
    ----------
    categories
        For each natively categorical column, the code of each label; others count as missing.
    adjust, pivot
        What the library does to the numbers of column j before comparing them, and the one value
        around which that may be non-monotone.
    absent_is_missing
        Whether the entries left out of a sparse matrix are missing values and not zeros.
    stated_offset
        The offset that the model's parameters state, if the library rounds it on the way.
    """

    trees: Sequence[Tree]
    response: Response
    offset: float = 0.0
    epsilon: float = DOUBLE_EPSILON
    accepts_missing: bool = True
    accepts_infinity: bool = False
    categories: Mapping[int, Mapping[Any, float]] = field(default_factory=dict)
    adjust: Callable[[int, Floats], Floats] | None = None
    pivot: float = 0.0
    absent_is_missing: bool = False
    stated_offset: float | None = None


@dataclass(frozen=True)
class DenseModel:
    """Affine layers ``x @ weights + bias`` with a ReLU between them; one layer is linear.

    `error` is the further rounding of a library that takes a longer way to the same score.
    """

    layers: Sequence[tuple[Floats, Floats]]
    response: Response
    is_single: bool = False
    error: float = 0.0


@runtime_checkable
class OffersTrees(Protocol):
    """An estimator that describes its own trees, and so is readable by every exact backend."""

    def tree_model(self) -> TreeModel: ...


def single_edge(first: Any) -> Floats:
    """The smallest double that is cast to the float32 value `first` or to a larger one."""
    first = np.asarray(first, dtype=np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        middle = (first.astype(np.float64) + np.nextafter(first, np.float32(-np.inf))) / 2
        return np.where(middle.astype(np.float32) == first, middle, above(middle))


def is_dyadic(values: Any, bits: int = 20) -> Bools:
    """Which values have so few binary digits that sums of them are exact."""
    return (values * 2.0**bits) % 1 == 0
