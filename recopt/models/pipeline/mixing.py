"""Take affine steps that mix columns, such as PCA, out of a Pipeline and into the first layer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse

from recopt.data.polars_frames import copied
from recopt.models.calling.custom_code import own_code
from recopt.models.calling.wrappers import SCALERS, active_steps, is_kind, steps_within
from recopt.models.pipeline.branches import SideBySide, branches_of, selected
from recopt.models.readers.parsed import UnreadableError, composed
from recopt.numerics import Floats

_MIXING = (
    *("_BasePCA", "TruncatedSVD", "FactorAnalysis", "FastICA", "_BaseSparsePCA"),
    *("LinearDiscriminantAnalysis", "NeighborhoodComponentsAnalysis", "_PLS", "PLSSVD"),
    "BaseRandomProjection",
)
_LARGE = 2.0**100  # beside this, a step's shift is lost in rounding, and its slope is left
_CELLS_A_CALL = 4_000_000
_MOST_WEIGHTS = 25_000_000


@dataclass(frozen=True)
class Mixing:
    """What the steps from `title` on do to their columns: ``x @ weights + bias``.

    `sizes` is the same map with no term cancelling another, and bounds the rounding of its
    `additions`.
    """

    title: str
    weights: Floats
    bias: Floats
    sizes: tuple[Floats, Floats]
    additions: int

    @classmethod
    def of(cls, title: str, weights: Floats, bias: Floats) -> "Mixing":
        return cls(title, weights, bias, (np.abs(weights), np.abs(bias)), len(weights) + 8)

    def then(self, other: "Mixing") -> "Mixing":
        """This map, and `other` after it."""
        weights, bias = composed((self.weights, self.bias), (other.weights, other.bias))
        sizes = composed(self.sizes, other.sizes)
        return Mixing(self.title, weights, bias, sizes, self.additions + other.additions)


def unmixed(steps: Sequence[Any], sample: Any) -> tuple[list[Any], Mixing | None]:
    """Steps that mix nothing, and the affine map that follows them, which together are `steps`."""
    if not any(map(_mixes, steps_within(steps))):
        return list(steps), None
    kept: list[Any] = []
    mixing = None
    for step in steps:
        if mixing is None:
            before, mixing = _split(step, sample)
            kept += before
        elif all(map(_is_affine, steps_within([step]))):
            mixing = mixing.then(_measured(step, sample))
        else:
            bent = next(each for each in steps_within([step]) if not _is_affine(each))
            raise UnreadableError(
                f"the step {mixing.title} mixes columns, and the step {type(bent).__name__} "
                "after it is not affine"
            )
        sample = step.transform(copied(sample))
    return kept, mixing


def affine_map(steps: Sequence[Any], width: int) -> Mixing:
    """What `steps` make of an array of `width` columns. Each must be affine by its class."""
    for step in steps_within(steps):
        if not _is_affine(step):
            raise UnreadableError(f"the step {type(step).__name__} is not affine")
    mixing, sample = Mixing.of("", np.eye(width), np.zeros(width)), np.zeros((1, width))
    for step in steps:
        mixing, sample = mixing.then(_measured(step, sample)), step.transform(sample)
    return mixing


def _mixes(step: Any) -> bool:
    is_mean = is_kind(step, "FeatureAgglomeration") and step.pooling_func is np.mean
    return (is_mean or is_kind(step, *_MIXING)) and not own_code(step)


def _is_affine(step: Any) -> bool:
    is_scaler = is_kind(step, *SCALERS) and not getattr(step, "clip", False)
    is_idle = is_kind(step, "FunctionTransformer") and step.func is None
    is_plain = is_scaler or is_idle or is_kind(step, "SelectorMixin")
    return _mixes(step) or (is_plain and not own_code(step))


def _split(step: Any, sample: Any) -> tuple[list[Any], Mixing | None]:
    """As `unmixed`, for one step. A container with branches is split branch by branch."""
    if not any(map(_mixes, steps_within([step]))):
        return [step], None
    if _mixes(step):
        return [], _measured(step, sample)
    if is_kind(step, "FrozenEstimator"):
        return _split(step.estimator, sample)
    if is_kind(step, "Pipeline"):
        return unmixed(active_steps(step.steps), sample)
    branches, parts = [], []
    for name, inner, positions in branches_of(step, sample):
        table = selected(positions, sample)
        kept, mixing = ([], None) if inner == "passthrough" else _split(inner, table)
        branches.append((positions, kept))
        if mixing is None:
            width = SideBySide(branches[-1:]).transform(sample).shape[1]
            mixing = Mixing.of("", _identity(step, width), np.zeros(width))
        weight = (step.transformer_weights or {}).get(name, 1.0)
        width = len(mixing.bias)
        parts.append(mixing.then(Mixing.of("", weight * np.eye(width), np.zeros(width))))
    return [SideBySide(branches)], _beside(parts)


def _beside(parts: list[Mixing]) -> Mixing:
    """The maps of several branches as one. It has the title and the rounding of the longest."""

    def joined(layers: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        weights, biases = zip(*layers, strict=True)
        return scipy.linalg.block_diag(*weights), np.concatenate(biases)

    weights, bias = joined([(part.weights, part.bias) for part in parts])
    return replace(
        max(parts, key=lambda part: (bool(part.title), part.additions)),
        weights=weights,
        bias=bias,
        sizes=joined([part.sizes for part in parts]),
    )


def _identity(step: Any, width: int) -> Floats:
    _require_room(step, width * width)
    return np.eye(width)


def _require_room(step: Any, weights: int) -> None:
    if weights > _MOST_WEIGHTS:
        raise UnreadableError(
            f"the step {type(step).__name__} mixes columns by more than {_MOST_WEIGHTS:,} weights"
        )


def _measured(step: Any, sample: Any) -> Mixing:
    """The map of a step that is affine by its class, from its outputs at 0 and along each axis."""
    width = sample.shape[1]

    def outputs(rows: Floats) -> Floats:
        table = pd.DataFrame(rows, columns=sample.columns) if hasattr(sample, "columns") else rows
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            table = step.transform(table)
        table = table.toarray() if scipy.sparse.issparse(table) else table
        return np.array(table, np.float64).reshape(len(rows), -1)

    bias = outputs(np.zeros((1, width)))[0]
    count = _CELLS_A_CALL // width + 1  # so many rows of the identity matrix go into one call
    _require_room(step, width * len(bias))
    axes = (np.eye(min(count, width - k), width, k) for k in range(0, width, count))
    weights = np.vstack([(outputs(_LARGE * rows) - bias) / _LARGE for rows in axes])
    return Mixing.of(type(step).__name__, weights, bias)
