"""A linear model or a ReLU network over the user's own features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recopt.models.pipeline.probe import Probe
from recopt.models.readers.parsed import DenseModel, composed, is_dyadic
from recopt.models.structures.allowance import Allowance, Rounding
from recopt.models.structures.cells import Cells
from recopt.models.structures.inputs import InputMap, input_maps, mapped
from recopt.models.structures.responses import Multiclass
from recopt.numerics import Bools, Floats

# An allowance has room for rows beyond `data`: this many times the bound within it, or, if that is
# more, a share of the score's range that no cost notices. A linear model rounds less.
_ROOM, _SHARE_IF_LINEAR, _SHARE_IF_DEEP = 1.25, 1e-11, 1e-9


@dataclass(frozen=True)
class Network:
    """Affine `layers` with a ReLU between them, fed by one map a feature; `raw` is within `error`.

    With `is_exact`, the weights have so few binary digits that whole inputs meet no rounding.
    `error` is a bound wherever the `allowances` cover, and proofs rest on it. `usual_error` may be
    measured, and only sets how far an action stays from the cut-off; the model has the last word.
    """

    inputs: list[InputMap]
    layers: Sequence[tuple[Floats, Floats]]
    error: float
    is_exact: bool
    usual_error: float
    allowances: tuple[Allowance, ...]

    @property
    def is_linear(self) -> bool:
        return len(self.layers) == 1

    @property
    def is_single(self) -> bool:
        """Whether some of the model's arithmetic may be in float32."""
        return any(each.rounding.is_single for each in self.allowances)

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
        return _forward(self.layers, self.columns(rows))[:, 0]

    def columns(self, rows: Floats) -> Floats:
        """The estimator's inputs."""
        return _columns(self.inputs, len(self.layers[0][0]), rows)


def read_networks(model: DenseModel, probe: Probe) -> tuple[Network, ...]:
    """One for each raw score. They differ only in their last layers and errors."""
    inputs, layers = input_maps(probe), list(model.layers)
    if probe.mixing is not None:
        layers[0] = composed((probe.mixing.weights, probe.mixing.bias), layers[0])
    is_bare = all(trace.is_raw or trace.is_stepwise for trace in probe.traces)
    is_bare &= model.error == 0 and probe.mixing is None
    raw = _forward(layers, _columns(inputs, len(layers[0][0]), probe.sample))
    rounding = Rounding(model, inputs, probe)
    usual = rounding.within_data
    if rounding.is_single:
        usual = np.minimum(usual, _usual_errors(model, raw, probe))
    share = _SHARE_IF_LINEAR if len(layers) == 1 else _SHARE_IF_DEEP
    errors = np.maximum(_ROOM * rounding.within_data, share * np.ptp(raw, axis=0))
    allowances = (Allowance(rounding, errors),)
    *hidden, (weights, bias) = layers
    networks = []
    for k in range(len(bias)):
        own = [*hidden, (weights[:, [k]], bias[[k]])]
        is_exact = is_bare and all(is_dyadic(part, 8).all() for layer in own for part in layer)
        error, usual_error = float(errors[k] + model.error), float(usual[k] + model.error)
        networks.append(Network(inputs, own, error, is_exact, usual_error, allowances))
    return tuple(networks)


def weighted_network(networks: Sequence[Network], weights: Sequence[float]) -> Network:
    """The weighted sum of networks that differ only in their last layers."""
    first, pairs = networks[0], list(zip(networks, weights, strict=True))
    last = [np.sum([w * each.layers[-1][part] for each, w in pairs], axis=0) for part in (0, 1)]
    error = sum(abs(weight) * network.error for network, weight in pairs)
    is_exact = all(network.is_exact and abs(weight) == 1 for network, weight in pairs)
    usual = sum(abs(weight) * network.usual_error for network, weight in pairs)
    layers = [*first.layers[:-1], (last[0], last[1])]
    return Network(first.inputs, layers, error, is_exact, usual, first.allowances)


def _columns(inputs: Sequence[InputMap], width: int, rows: Floats) -> Floats:
    columns = np.zeros((len(rows), width))
    parts = mapped(inputs, [rows[:, each.feature] for each in inputs])
    for each, part in zip(inputs, parts, strict=True):
        columns[:, each.columns] = part
    return columns


def _usual_errors(model: DenseModel, exact: Floats, probe: Probe) -> Floats:
    """By raw score: twice the largest error that float32 makes on the sample near the boundary."""
    singles = [(w.astype(np.float32), b.astype(np.float32)) for w, b in model.layers]
    table = probe.mixed_inputs
    table = table.toarray() if hasattr(table, "toarray") else table
    off = np.abs(exact - _forward(singles, np.asarray(table, dtype=np.float32)))
    is_at_zero = not isinstance(model.response, Multiclass) and model.response.number is None
    if is_at_zero:
        off = off[np.abs(exact[:, 0]) <= np.median(np.abs(exact[:, 0]))]
    return 2 * off.max(axis=0)


def _forward(layers: Sequence[tuple[Any, Any]], values: Any) -> Floats:
    for weights, bias in layers[:-1]:
        values = np.maximum(values @ weights + bias, 0)
    return values @ layers[-1][0] + layers[-1][1]
