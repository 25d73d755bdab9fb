"""A decision with ReLU networks as its kernels read it: the part that is the same for every row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.relu import layout
from recopt.backends.search.kernels.trees.layout import Array
from recopt.ir.constraints import Constraint
from recopt.ir.decision import Decision
from recopt.models.structures.network import Network
from recopt.numerics import Floats

_CLAUSE_KINDS = {common.LEAF: layout.LEAF, common.ALL: layout.ALL, common.ANY: layout.ANY}


class Trunk(NamedTuple):
    """The hidden layers that the raw scores of one model share.

    `columns` has, for each variable that it reads, the totals of that variable's input columns,
    and `units` the totals of each layer.
    """

    network: Network
    columns: dict[int, range]
    units: list[range]


class NetworkArrays:
    """The totals are the cost terms, `constraints`, a constraint for each of the `bands` (the
    curved input columns), the limits on changes, and then each trunk's columns and units."""

    def __init__(
        self, decision: Decision, constraints: Sequence[Constraint], clauses: Array
    ) -> None:
        self.space, self.constraints, self.terms = (
            decision.space,
            constraints,
            len(decision.space.cost.terms),
        )
        networks = {id(t.network.inputs): t.network for t in constraints if t.network and t.is_relu}
        read = (n.inputs[i] for n in networks.values() for i in n.features_read(self.space.movable))
        self.bands = sum(len(inputs.columns) for inputs in read if inputs.curved.any())
        self.first_limit = len(constraints) + self.bands
        self.totals = self.terms + self.first_limit + len(decision.auxiliary.limits)
        self.trunks: list[Trunk] = []
        self._layers: list[tuple[Any, ...]] = []
        self._weights: list[Floats] = []
        self._biases: dict[int, float] = {}
        for t, constraint in enumerate(constraints, self.terms):
            if constraint.network is not None and constraint.is_relu:
                weights, bias = (constraint.sign * part for part in constraint.network.layers[-1])
                self._add_layer(
                    self._trunk(constraint.network).units[-1], range(t, t + 1), weights, bias
                )
        self.layers = np.array(self._layers, layout.LAYER)
        self.weights = np.concatenate(self._weights)
        self.clauses = _with_constraints(clauses, range(len(constraints), self.first_limit))

    @property
    def units(self) -> int:
        return sum(len(layer) for trunk in self.trunks for layer in trunk.units)

    def columns(self, variable: int) -> int:
        return sum(len(trunk.columns.get(variable, ())) for trunk in self.trunks)

    def at_rest(self, old: Floats) -> Floats:
        """Rows by totals: the biases, and what the old row's features give the first layers."""
        rest = np.zeros((len(old), self.totals))
        rest[:, list(self._biases)] = list(self._biases.values())
        for network, _, units in self.trunks:
            rest[:, units[0]] += network.columns(old) @ network.layers[0][0]
        return rest

    def _trunk(self, network: Network) -> Trunk:
        for trunk in self.trunks:
            if trunk.network.inputs is network.inputs:
                return trunk
        first = self.totals
        read = network.features_read(self.space.movable)
        trunk = Trunk(network, {i: self._take(len(network.weights(i))) for i in read}, [])
        given = range(first, self.totals)
        for depth, (weights, bias) in enumerate(network.layers[:-1]):
            weights = weights if depth else np.vstack([weights[:0], *map(network.weights, read)])
            trunk.units.append(self._take(len(bias)))
            self._add_layer(given, trunk.units[-1], weights, bias, reads_units=depth > 0)
            given = trunk.units[-1]
        self.trunks.append(trunk)
        return trunk

    def _take(self, count: int) -> range:
        self.totals += count
        return range(self.totals - count, self.totals)

    def _add_layer(
        self, inputs: range, outputs: range, weights: Floats, bias: Floats, reads_units: bool = True
    ) -> None:
        makes_units = outputs.start >= self.terms + len(self.constraints)
        spans = inputs.start, len(inputs), outputs.start, len(outputs)
        self._layers.append((*spans, sum(map(len, self._weights)), reads_units, makes_units))
        self._weights.append(np.asarray(weights, np.float64).ravel())
        self._biases.update(zip(outputs, bias.tolist(), strict=True))


def _with_constraints(clauses: Array, constraints: range) -> Array:
    """The formula, with these constraints as the first parts of the `All` at its root."""
    made, own = np.zeros(len(clauses) + len(constraints), layout.CLAUSE), np.arange(len(clauses))
    own[1:] += len(constraints)
    made["kind"], made["constraint"][1 : 1 + len(constraints)] = layout.LEAF, constraints
    made["kind"][own] = [_CLAUSE_KINDS[kind] for kind in clauses["kind"].tolist()]
    made["constraint"][own] = clauses["constraint"]
    made["first"][own], made["stop"][own] = (
        clauses[end] + len(constraints) for end in ("first", "stop")
    )
    made["first"][0] = 1
    return made
