"""A decision with ReLU networks as its kernels read it: the part that is the same for every row.

See `kernels.relu.layout` for what totals, curves and layers are.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.relu import layout
from recopt.ir.constraints import Constraint
from recopt.ir.decision import Decision
from recopt.models.structures.network import Network
from recopt.numerics import Floats


class HiddenLayers(NamedTuple):
    """The totals of the layers that all raw scores of one model share."""

    network: Network
    inputs: dict[int, range]  # by variable, the totals of the inputs that it becomes
    units: list[range]  # by layer


class NetworkArrays:
    """Numbers the totals, and lays out the layers and the formula.

    The totals are, in order: the cost terms; the `constraints`; one more constraint for each band
    (see `network_rows`); the limits on changes; and each model's inputs and hidden units.

    Attributes
    ----------
    band_count
        How many inputs are curved, and so lie in a band.
    first_limit
        The index of the first limit on changes among the kernels' constraints.
    models
        The hidden layers of each model.
    """

    def __init__(
        self, decision: Decision, constraints: Sequence[Constraint], clauses: Array
    ) -> None:
        self.space = decision.space
        self.constraints = constraints
        self.term_count = len(decision.space.cost.terms)
        self.band_count = self._count_bands()
        self.first_limit = len(constraints) + self.band_count
        self.total_count = self.term_count + self.first_limit + len(decision.auxiliary.limits)
        self.models: list[HiddenLayers] = []
        self._layers: list[tuple[Any, ...]] = []
        self._weights: list[Floats] = []
        self._biases: dict[int, float] = {}
        for total, constraint in enumerate(constraints, start=self.term_count):
            if constraint.network is not None and constraint.is_relu:
                self._add_score(constraint.network, constraint.sign, total)
        self.layers = np.array(self._layers, layout.LAYER)
        self.weights = np.concatenate(self._weights)
        self.clauses = _also_requiring(clauses, range(len(constraints), self.first_limit))

    @property
    def unit_count(self) -> int:
        return sum(len(layer) for model in self.models for layer in model.units)

    def columns(self, variable: int) -> int:
        """How many input columns of the networks this variable becomes."""
        return sum(len(model.inputs.get(variable, ())) for model in self.models)

    def constants(self, old: Floats) -> Floats:
        """Rows by totals: the biases, and what the old row's features give the first layers.

        So an input's total is only its change from the old row.
        """
        constants = np.zeros((len(old), self.total_count))
        constants[:, list(self._biases)] = list(self._biases.values())
        for model in self.models:
            first_weights, _ = model.network.layers[0]
            constants[:, model.units[0]] += model.network.columns(old) @ first_weights
        return constants

    def _count_bands(self) -> int:
        networks = {
            id(constraint.network.inputs): constraint.network  # one for each model
            for constraint in self.constraints
            if constraint.network is not None and constraint.is_relu
        }
        count = 0
        for network in networks.values():
            for i in network.features_read(self.space.movable):
                if network.inputs[i].curved.any():
                    count += len(network.inputs[i].columns)
        return count

    def _add_score(self, network: Network, sign: float, total: int) -> None:
        """Add the output layer that makes `total` the network's raw score times `sign`."""
        last_units = self._hidden_layers(network).units[-1]
        weights, bias = network.layers[-1]
        self._add_layer(
            last_units,
            range(total, total + 1),
            sign * weights,
            sign * bias,
            reads_units=True,
            makes_units=False,
        )

    def _hidden_layers(self, network: Network) -> HiddenLayers:
        """The hidden layers of the network's model, which are added on first use."""
        for model in self.models:
            if model.network.inputs is network.inputs:
                return model
        features = network.features_read(self.space.movable)
        first_input = self.total_count
        inputs = {i: self._new_totals(len(network.weights(i))) for i in features}
        sources = range(first_input, self.total_count)
        units = []
        for depth, (weights, bias) in enumerate(network.layers[:-1]):
            if depth == 0:  # only the inputs that can change; there may be none
                no_inputs = weights[:0]
                weights = np.vstack([no_inputs, *(network.weights(i) for i in features)])
            outputs = self._new_totals(len(bias))
            self._add_layer(
                sources, outputs, weights, bias, reads_units=depth > 0, makes_units=True
            )
            units.append(outputs)
            sources = outputs
        self.models.append(HiddenLayers(network, inputs, units))
        return self.models[-1]

    def _new_totals(self, count: int) -> range:
        first = self.total_count
        self.total_count += count
        return range(first, self.total_count)

    def _add_layer(
        self,
        inputs: range,
        outputs: range,
        weights: Floats,
        bias: Floats,
        *,
        reads_units: bool,
        makes_units: bool,
    ) -> None:
        fields = {
            "first_input": inputs.start,
            "input_count": len(inputs),
            "first_output": outputs.start,
            "output_count": len(outputs),
            "offset": sum(map(len, self._weights)),
            "reads_units": reads_units,
            "makes_units": makes_units,
        }
        self._layers.append(as_record(layout.LAYER, fields))
        self._weights.append(np.asarray(weights, np.float64).ravel())
        self._biases.update(zip(outputs, bias.tolist(), strict=True))


def as_record(dtype: Any, fields: dict[str, Any]) -> tuple[Any, ...]:
    """The fields in the order of a structured dtype, as `numpy.array` takes them."""
    return tuple(fields[name] for name in dtype.names)


def _also_requiring(clauses: Array, constraints: range) -> Array:
    """The formula, with a LEAF for each of these constraints as the first children of its root.

    The root is an ALL, and its children start right after it.
    """
    count = len(constraints)
    shifted = clauses.copy()
    shifted["first"] += count
    shifted["stop"] += count
    extended = np.zeros(len(clauses) + count, common.CLAUSE)
    extended[:1] = shifted[:1]
    extended["first"][0] = 1
    leaves = extended[1 : 1 + count]
    leaves["kind"] = common.LEAF
    leaves["constraint"] = constraints
    extended[1 + count :] = shifted[1:]
    return extended
