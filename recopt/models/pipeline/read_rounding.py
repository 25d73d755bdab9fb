"""List the arithmetic of a Pipeline and its dense model, so that `Rounding` can bound its error."""

from collections.abc import Sequence

import numpy as np

from recopt.data.dtypes import can_store, is_narrow
from recopt.models.pipeline.probe import Probe
from recopt.models.pipeline.trace import Arithmetic
from recopt.models.readers.parsed import DenseModel
from recopt.models.structures.allowance import (
    DOUBLE_ROUNDOFF,
    SINGLE_ROUNDOFF,
    RoundedLayer,
    Rounding,
    StepErrors,
)
from recopt.models.structures.inputs import InputMap
from recopt.numerics import Floats

_CURVE_ROUNDINGS = 8  # by so many last bits a logarithm or a power may turn back
_UNKNOWN_ROUNDINGS = 4  # what is granted to a straight step whose arithmetic is not known


def read_rounding(model: DenseModel, inputs: Sequence[InputMap], probe: Probe) -> Rounding:
    inputs = [each for each in inputs if each.columns]
    low, high = _data_range(probe)
    step_errors, step_roundoff = _step_errors(probe, model.is_single)
    is_single = _computes_in_singles(model, probe)
    layers = _rounded_layers(model, SINGLE_ROUNDOFF if is_single else DOUBLE_ROUNDOFF)
    mixing = probe.mixing
    if mixing is not None:
        layer = (mixing.weights, mixing.bias)
        layers.insert(0, RoundedLayer(layer, mixing.sizes, step_roundoff, mixing.additions))
    return Rounding(
        inputs=inputs,
        features=probe.schema.features,
        last_values={each.feature: _last_values(probe, each) for each in inputs},
        low=low,
        high=high,
        step_errors=step_errors,
        layers=layers,
        is_single=is_single or step_roundoff == SINGLE_ROUNDOFF,
    )


def _data_range(probe: Probe) -> tuple[Floats, Floats]:
    low, high = np.zeros(len(probe.schema)), np.zeros(len(probe.schema))
    for i, feature in enumerate(probe.schema.features):
        seen = probe.space.seen[i]
        if not feature.is_numeric:  # a rule may allow a level that no row has
            high[i] = len(feature.levels) - 1
        elif seen.size:
            low[i], high[i] = seen.low, seen.high
    return low, high


def _last_values(probe: Probe, input_map: InputMap) -> Floats:
    """The last value of each cell that the feature's column can store."""
    if input_map.feature not in probe.windows:
        return input_map.cells.ends
    return probe.last_values(input_map.feature, input_map.cells.starts)


def _has_singles(probe: Probe) -> bool:
    """Whether the model is, or may be, handed a float32 column."""
    for feature, columns in zip(probe.schema.features, probe.columns_of, strict=True):
        if columns and (feature.storage == np.float32 or feature.name in probe.model.singles):
            return True
    return any(trace.is_single for trace in probe.traces)


def _computes_in_singles(model: DenseModel, probe: Probe) -> bool:
    """A table that is all float32 is computed so, unless the weights have more digits."""
    if model.is_single:
        return True
    arrays = (array for layer in model.layers for array in layer)
    return _has_singles(probe) and all(can_store(np.dtype(np.float32), each) for each in arrays)


def _rounded_layers(model: DenseModel, roundoff: float) -> list[RoundedLayer]:
    """The affine maps that the library applies in turn, with a ReLU after each hidden layer."""
    all_factors = model.factors or [[layer] for layer in model.layers]
    layers = []
    for factors in all_factors:
        further = 2  # once as the input is cast, and once as the bias is added
        if len(factors) > 1:  # the library may compute a factor's weights too, as in batch norm
            further += _UNKNOWN_ROUNDINGS
        for weights, bias in factors:
            sizes = (np.abs(weights), np.abs(bias))
            layers.append(RoundedLayer((weights, bias), sizes, roundoff, further))
        layers[-1] = layers[-1]._replace(has_relu=True)
    layers[-1] = layers[-1]._replace(has_relu=False)
    return layers


def _step_errors(probe: Probe, model_is_single: bool) -> tuple[StepErrors, float]:
    """What the steps may add to each column, and the largest unit roundoff that they work in."""
    relative, absolute, by_value = np.zeros((3, len(probe.traces)))
    has_singles, coarsest = _has_singles(probe), DOUBLE_ROUNDOFF
    for j, trace in enumerate(probe.traces):
        feature = probe.schema.features[trace.feature]
        # Some rules turn a float32 column into float64, but `verify` takes a point as it comes.
        is_widened = feature.name in probe.model.singles and feature.storage != np.float32
        is_single = is_widened or trace.is_single or (has_singles and is_narrow(feature.storage))
        is_single |= model_is_single and bool(trace.opaque)  # the user's step may cast
        roundoff = SINGLE_ROUNDOFF if is_single else DOUBLE_ROUNDOFF
        coarsest = max(coarsest, roundoff)
        if trace.is_raw or trace.is_stepwise or not trace.is_numeric:
            continue  # the reading has the step's own numbers
        if trace.is_curved:
            relative[j] += _CURVE_ROUNDINGS * roundoff
        if is_widened or not trace.is_curved:  # the reading asks the steps about a curve
            roundings, shifts = _scaler_roundings(trace.arithmetic, is_widened)
            relative[j] += roundings * roundoff
            absolute[j] += shifts * roundoff
        if trace.opaque or (trace.has_turns and not trace.is_curved):
            relative[j] += _UNKNOWN_ROUNDINGS * roundoff
            by_value[j] += _UNKNOWN_ROUNDINGS * roundoff
    return StepErrors(relative, absolute, by_value), coarsest


def _scaler_roundings(arithmetic: Arithmetic, with_constants: bool) -> tuple[int, float]:
    """Scalers err by the unit roundoff of ``roundings * |result| + shifts``. Returns those two.

    In the result's units, a value on the way is the result less the shifts that are yet to come.
    A constant that is rounded gives the same line at every value, which the reading follows, unless
    it was made in another precision: then it counts `with_constants`.
    """
    per_operation = 2 if with_constants else 1
    slope, to_come, shifts = 1.0, 0.0, 0.0
    for symbol, constant in reversed(arithmetic):
        shifts += per_operation * abs(to_come)
        if symbol == "*":
            slope *= constant
        elif symbol == "/":
            slope /= constant
        else:
            to_come += slope * (constant if symbol == "+" else -constant)
            if with_constants:
                shifts += abs(slope * constant)
    return per_operation * len(arithmetic), shifts
