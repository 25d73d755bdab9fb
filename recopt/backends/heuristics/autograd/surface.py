"""The user's model as a differentiable function of a change to a row.

It only steers searches. Whether a point is accepted is never decided here.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.sparse
import torch
from scipy.special import logit

from recopt.backends.heuristics.coordinates import Coordinates
from recopt.models.calling.torch_model import TorchModel
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts

# Takes positions of rows and a change for each, and gives their logits above the cut-off.
SmoothScore = Callable[[Any, torch.Tensor], torch.Tensor]

_KNOTS = 33
_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "logistic": torch.sigmoid}


def tensor(values: Any, device: Any) -> torch.Tensor:
    return torch.as_tensor(np.array(values, dtype=np.float32), device=device)


def doubles(values: torch.Tensor) -> Floats:
    return values.detach().cpu().numpy().astype(np.float64)


def finite(values: torch.Tensor) -> torch.Tensor:
    """`values` with 0 in place of NaN and the infinities."""
    return values.nan_to_num(0.0, 0.0, 0.0)


def surface_of(
    compiled: Compiled, device: Any, compiled_model: CompiledModel | None = None
) -> "Surface":
    """The surface of one of the problem's models; by default the first."""
    chosen = compiled_model or compiled.models[0]
    key = ("surface", chosen.condition, str(device))
    return compiled.cached(key, lambda: Surface(compiled, chosen, device))


def policy_score(compiled: Compiled, rows: Floats, margin: float, device: Any) -> SmoothScore:
    """The least score of the models that must all accept, and the greatest where one is enough.

    Comparisons are left out.
    """

    def leaf(condition: Condition, negated: bool) -> SmoothScore | None:
        if not isinstance(condition, Accepts):
            return None
        surface = surface_of(compiled, device, compiled.model_of(condition))
        score = surface.around(rows, compiled.margin_of(condition, margin, negated))
        if negated:
            return lambda at, change: -score(at, change)
        return score

    def joined(pick: Any, parts: list[SmoothScore | None]) -> SmoothScore | None:
        scores = [part for part in parts if part is not None]
        if not scores:
            return None
        return lambda at, change: reduce(pick, [score(at, change) for score in scores])

    all_of, any_of = partial(joined, torch.minimum), partial(joined, torch.maximum)
    score = compiled.demanded.fold(leaf, all_of, any_of)
    assert score is not None
    return score


class Surface:
    """One model's score as a differentiable function of a change in min-max coordinates.

    The steps before the estimator are tabulated, one feature at a time, as straight segments.
    That is exact for scalers, encoders and PCA, and close for other smooth steps.
    """

    def __init__(self, compiled: Compiled, compiled_model: CompiledModel, device: Any) -> None:
        self.compiled = compiled
        self.compiled_model = compiled_model
        self.device = device
        self.coordinates = Coordinates.min_max(compiled.space)
        # An empty segment comes first, so that the tensors have their shapes if nothing can move.
        input_count = self.inputs(compiled.space.data[:1]).shape[1]
        segments: list[tuple[int, float, float, Floats]] = [(0, 0.0, 0.0, np.zeros(input_count))]
        for i in np.flatnonzero(compiled.space.movable).tolist():
            segments += self._segments(i)
        columns, starts, ends, slopes = zip(*segments, strict=True)
        self._columns = torch.as_tensor(columns, device=device)
        self._starts = tensor(starts, device)
        self._ends = tensor(ends, device)
        self._slopes = tensor(slopes, device)  # (segments, the estimator's inputs)
        self._raw = _raw_score(compiled_model, device)

    def inputs(self, rows: Floats) -> Floats:
        """What the estimator is handed for encoded rows."""
        if (network := self.compiled_model.network) is not None:
            return network.columns(rows)
        table = self.compiled_model.scorer.model.transformed(
            self.compiled.space.schema.decode(rows)
        )
        return np.array(table.toarray() if scipy.sparse.issparse(table) else table, np.float64)

    def around(self, rows: Floats, margin: float) -> SmoothScore:
        """``score(at, change)``: the logit of `rows[at]` after a change, less the cut-off's."""
        sign, cutoff = _acceptance(self.compiled_model, margin)
        start = tensor(self.coordinates.vectors(self.compiled.space, rows), self.device)
        inputs = tensor(self.inputs(rows), self.device)
        before = self._along(start)

        def score(at: Any, change: torch.Tensor) -> torch.Tensor:
            moved = inputs[at] + (self._along(start[at] + change) - before[at]) @ self._slopes
            return sign * self._raw(moved) - cutoff

        return score

    def _along(self, vectors: torch.Tensor) -> torch.Tensor:
        """Rows by segments: the value of each segment's column, held within the segment."""
        return torch.clamp(vectors[:, self._columns], self._starts, self._ends)

    def _segments(self, i: int) -> list[tuple[int, float, float, Floats]]:
        """How the estimator's inputs change with feature i: each segment's column, ends and slopes.

        The steps are shown only values that the reference rows have.
        """
        space = self.compiled.space
        coordinates = self.coordinates
        values = space.seen[i].values
        first = int(np.searchsorted(coordinates.owner, i))
        if len(values) < 2:
            return []
        if i not in coordinates.categories:
            values = values[np.unique(np.linspace(0, len(values) - 1, _KNOTS).astype(np.int64))]
        rows = np.tile(space.data[0], (len(values), 1))
        rows[:, i] = values
        inputs = np.nan_to_num(self.inputs(rows))
        if i in coordinates.categories:
            pairs = zip(values.astype(np.int64).tolist(), inputs - inputs[0], strict=True)
            return [(first + level, -np.inf, np.inf, slope) for level, slope in pairs]
        knots = (values - coordinates.origin[first]) / coordinates.scale[first]
        overall = (inputs[-1] - inputs[0]) / (knots[-1] - knots[0])
        straight = inputs[0] + np.outer(knots - knots[0], overall)
        if (np.abs(straight - inputs) <= 1e-4 * np.ptp(inputs, axis=0) + 1e-12).all():
            return [(first, -np.inf, np.inf, overall)]
        slopes = np.diff(inputs, axis=0) / np.diff(knots)[:, None]
        ends = np.concatenate([[-np.inf], knots[1:-1], [np.inf]])
        return [(first, ends[k], ends[k + 1], slope) for k, slope in enumerate(slopes)]


def _acceptance(compiled_model: CompiledModel, margin: float) -> tuple[float, float]:
    """The sign that makes a higher raw score better, and where acceptance then begins."""
    scorer = compiled_model.scorer
    if compiled_model.network is not None:
        threshold = compiled_model.threshold(margin)
        return threshold.sign, threshold.nominal if np.isfinite(threshold.nominal) else 0.0
    cutoff = scorer.cutoff + scorer.direction * (compiled_model.condition.margin + margin)
    if scorer.scale == "probability":
        cutoff = float(logit(np.clip(cutoff, 1e-7, 1 - 1e-7)))
    return scorer.direction * (1.0 if scorer.index else -1.0), scorer.direction * cutoff


def _raw_score(
    compiled_model: CompiledModel, device: Any
) -> Callable[[torch.Tensor], torch.Tensor]:
    """The estimator on torch: from its inputs, (points, inputs), to each point's raw score."""
    estimator = compiled_model.scorer.model.parts.estimator
    activation = torch.relu
    if compiled_model.network is not None:
        layers = list(compiled_model.network.layers)
    elif isinstance(estimator, TorchModel):
        return lambda inputs: _module_logit(estimator, inputs)
    elif hasattr(estimator, "coefs_"):
        layers = list(zip(estimator.coefs_, estimator.intercepts_, strict=True))
        activation = _ACTIVATIONS.get(estimator.activation, torch.nn.Identity())
    else:
        weights = estimator.coef_
        weights = weights.toarray() if scipy.sparse.issparse(weights) else weights
        layers = [(np.reshape(weights, (-1, 1)), np.reshape(estimator.intercept_, 1))]
    tensors = [(tensor(weights, device), tensor(bias, device)) for weights, bias in layers]

    def raw(values: torch.Tensor) -> torch.Tensor:
        for weights, bias in tensors[:-1]:
            values = activation(torch.addmm(bias, values, weights))
        weights, bias = tensors[-1]
        return torch.addmm(bias, values, weights)[:, 0]

    return raw


def _module_logit(model: TorchModel, inputs: torch.Tensor) -> torch.Tensor:
    """The second class's logit by the user's module, which stays on its own device.

    A module that calls NumPy raises while gradients are tracked, and is then run without them.
    """
    like = next(model.module.parameters(), torch.zeros(()))
    handed = inputs.to(like.device, like.dtype)
    with model.evaluating():
        try:
            outputs = model.module(handed.clone())
        except RuntimeError:
            with torch.no_grad():
                outputs = model.module(handed.detach())
    outputs = outputs.reshape(len(inputs), -1).to(inputs.device, inputs.dtype)
    if model.output == "logit":
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]
    ones = outputs[:, -1]
    return torch.log(ones + 1e-30) - torch.log(1 - ones + 1e-7)
