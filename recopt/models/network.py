"""A linear model or a ReLU network over the user's own features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recopt.models.cells import Cells
from recopt.models.inputs import InputMap, input_maps, mapped
from recopt.models.mixing import Mixing
from recopt.models.parsed import DenseModel, composed, is_dyadic
from recopt.models.probe import Probe, numbers_in
from recopt.models.responses import DOUBLE_EPSILON, SINGLE_EPSILON, Multiclass
from recopt.space.numbers import Bools, Floats

_FAR = 1e3  # a number this many times its scaled value is far from 0


@dataclass(frozen=True)
class Network:
    """Affine `layers` with a ReLU between them, fed by one map a feature; `raw` is within `error`.

    With `is_exact`, the weights have so few binary digits that whole inputs meet no rounding.
    """

    inputs: list[InputMap]
    layers: Sequence[tuple[Floats, Floats]]
    error: float
    is_exact: bool

    @property
    def is_linear(self) -> bool:
        return len(self.layers) == 1

    @cached_property
    def cells(self) -> list[Cells]:
        return [each.cells for each in self.inputs]

    def weights(self, i: int) -> Floats:
        """The first layer's rows for one feature's columns."""
        return self.layers[0][0][self.inputs[i].columns]

    def features_read(self, among: Bools) -> list[int]:
        return [i for i in np.flatnonzero(among).tolist() if self.weights(i).any()]

    def contribution(self, i: int, values: Floats) -> Floats:
        """Values by units: what one feature adds to the first layer."""
        distinct, inverse = np.unique(values, return_inverse=True)
        return (self.inputs[i](distinct) @ self.weights(i))[inverse]

    def raw(self, rows: Floats) -> Floats:
        return _forward(self.layers, self.columns(rows))

    def columns(self, rows: Floats) -> Floats:
        """The estimator's inputs."""
        columns = np.zeros((len(rows), len(self.layers[0][0])))
        parts = mapped(self.inputs, [rows[:, each.feature] for each in self.inputs])
        for each, part in zip(self.inputs, parts, strict=True):
            columns[:, each.columns] = part
        return columns


def read_networks(model: DenseModel, probe: Probe) -> tuple[Network, ...]:
    """One for each raw score. They differ only in their last layers and errors."""
    inputs, (*hidden, (weights, bias)) = input_maps(probe), model.layers
    lasts = ((weights[:, [k]], bias[[k]]) for k in range(len(bias)))
    return tuple(_network(replace(model, layers=[*hidden, last]), inputs, probe) for last in lasts)


def weighted_network(networks: Sequence[Network], weights: Sequence[float]) -> Network:
    """The weighted sum of networks that differ only in their last layers."""
    first, pairs = networks[0], list(zip(networks, weights, strict=True))
    last = [np.sum([w * each.layers[-1][part] for each, w in pairs], axis=0) for part in (0, 1)]
    error = sum(abs(weight) * network.error for network, weight in pairs)
    is_exact = all(network.is_exact and abs(weight) == 1 for network, weight in pairs)
    return Network(first.inputs, [*first.layers[:-1], (last[0], last[1])], error, is_exact)


def _network(model: DenseModel, inputs: list[InputMap], probe: Probe) -> Network:
    if probe.mixing is not None:
        model = _with_mixing(model, probe.mixing, probe)
    is_bare = all(trace.is_raw or trace.is_stepwise for trace in probe.traces)
    is_bare &= model.error == 0
    is_exact = is_bare and all(is_dyadic(p, 8).all() for layer in model.layers for p in layer)
    network = Network(inputs, model.layers, 0.0, is_exact)
    columns = network.columns(probe.sample)
    error = model.error + _cancellation(network, columns, probe)
    if model.is_single or any(f.storage == np.float32 for f in probe.schema.features):
        return replace(network, error=_single_error(model, columns, probe) + error)
    sizes = [(np.abs(weights), np.abs(bias)) for weights, bias in model.layers]
    additions = sum(len(weights) + 8 for weights, _ in model.layers)
    largest = _forward(sizes, np.abs(columns).max(axis=0, keepdims=True) + 1)[0]
    return replace(network, error=float(additions * DOUBLE_EPSILON * largest) + error)


def _with_mixing(model: DenseModel, mixing: Mixing, probe: Probe) -> DenseModel:
    """The model with the mixing steps in its first layer, and their rounding in its error."""
    layers = [composed((mixing.weights, mixing.bias), model.layers[0]), *model.layers[1:]]
    sizes = [(np.abs(weights), np.abs(bias)) for weights, bias in model.layers]
    sizes[0] = composed(mixing.sizes, sizes[0])
    columns = _doubles(probe.inputs)
    largest = _forward(sizes, np.abs(columns).max(axis=0, keepdims=True) + 1)[0]
    worst = (mixing.additions + len(mixing.bias)) * largest
    # Where a step computes in float32, the worst case on paper serves only as a limit.
    seen = np.abs(_forward(layers, columns) - _forward(model.layers, _doubles(probe.mixed_inputs)))
    error = max(worst * DOUBLE_EPSILON, min(4 * seen.max(), worst * SINGLE_EPSILON))
    return replace(model, layers=layers, error=model.error + float(error))


def _doubles(table: Any) -> Floats:
    return np.asarray(table.toarray() if hasattr(table, "toarray") else table, dtype=np.float64)


def _cancellation(network: Network, columns: Floats, probe: Probe) -> float:
    """What a step loses that scales a number far from 0 first, and shifts it afterwards."""
    lost = np.zeros((1, columns.shape[1]))
    for each in network.inputs:
        i, at = each.feature, each.columns
        if not each.slope.any():
            continue
        size = np.nan_to_num(np.abs(probe.sample[:, i])).max() * np.abs(each.slope).max(axis=0)
        for k in np.flatnonzero(size > _FAR * (np.abs(columns[:, at]).max(axis=0) + 1)):
            handed = numbers_in(probe.inputs, at[k], len(columns))
            if np.abs(handed - columns[:, at[k]]).max() > DOUBLE_EPSILON * size[k] / 64:
                lost[0, at[k]] = 4 * DOUBLE_EPSILON * size[k]
    sizes = [(np.abs(weights), np.zeros_like(bias)) for weights, bias in network.layers]
    return float(_forward(sizes, lost)[0])


def _single_error(model: DenseModel, columns: Floats, probe: Probe) -> float:
    """Twice the largest error that float32 makes on the sample's half nearest the boundary.

    The worst case on paper is some hundred times larger, and would leave no optimum provable.
    """
    singles = [
        (weights.astype(np.float32), bias.astype(np.float32)) for weights, bias in model.layers
    ]
    exact = _forward(model.layers, columns)
    rounded = _forward(singles, _doubles(probe.inputs).astype(np.float32))
    near = np.abs(exact) <= np.median(np.abs(exact))
    if isinstance(model.response, Multiclass) or model.response.number is not None:
        near[:] = True  # its boundary is not at 0
    return float(2 * np.abs(exact - rounded)[near].max())


def _forward(layers: Sequence[tuple[Any, Any]], values: Any) -> Floats:
    for weights, bias in layers[:-1]:
        values = np.maximum(values @ weights + bias, 0)
    return (values @ layers[-1][0] + layers[-1][1])[:, 0]
