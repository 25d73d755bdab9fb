"""Sums of univariate terms that a network's activity does not exceed within an affordable box.

Such a sum is a constant and a *table*: a height at both ends of each piece, between which the term
is straight. A reference point says on which side of 0 each unit's input z is taken to be, and

    relu(z) = z + relu(-z)  if z is positive there, and otherwise
    relu(z) = 0 + relu(z).

The first part is linear. The second, the unit's *remainder*, is 0 around the reference point. Where
it counts against the activity it is left out, and elsewhere a table above it takes its place.
"""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import Array
from recopt.backends.search.mixed.box import AffordableBox
from recopt.backends.search.network_rows import NetworkRows
from recopt.ir.constraints import Constraint
from recopt.numerics import Bools, Floats, Ints
from recopt.tolerances import ESTIMATE_NOISE

_PRICE_SHARES = (0.0, 0.25, 0.5, 1.0)  # of the price at which no move pays
_LEAST_SHARE = 1e-6  # a move that takes less does not set that price


class TermSums(NamedTuple):
    """Several sums side by side. `table` is both ends by the box's pieces by sums."""

    constant: Floats
    table: Floats


class _RelaxedLayer(NamedTuple):
    """A hidden layer. `remainders` is for its `unstable` units, whose inputs may change sign."""

    weights: Floats
    bias: Floats
    is_active: Bools
    unstable: Ints
    remainders: TermSums


class NetworkEstimator:
    """Over-estimates the activity of one network's `constraint`, for one `row`."""

    def __init__(self, networks: NetworkRows, constraint: Constraint, row: int) -> None:
        network = constraint.network
        assert network is not None
        model = next(m for m in networks.networks.models if m.network.inputs is network.inputs)
        self._lower_edge, self._width = _input_lines(networks, model.inputs, row)

        # The first layer reads only the changes in the inputs. Its bias has the rest.
        no_inputs = network.layers[0][0][:0]
        first_weights = np.vstack([no_inputs, *(network.weights(i) for i in model.inputs)])
        first_layer = first_weights, networks.constants[row, model.units[0]]
        self._hidden = [first_layer, *network.layers[1:-1]]
        self._output = tuple(constraint.sign * each for each in network.layers[-1])

    def estimate(self, box: AffordableBox, pieces: Ints, positions: Floats) -> TermSums:
        """One sum, which is nearest to the activity around the point with these pieces."""
        values = self._inputs_at(pieces, positions)
        inputs = _table(self._lower_edge, box), _table(self._width, box)
        layers: list[_RelaxedLayer] = []
        for weights, bias in self._hidden:
            values = values @ weights + bias
            is_active = values > 0
            sign = np.where(is_active, -1.0, 1.0)
            arguments = _above(inputs, layers, sign * weights, sign * bias)
            layers.append(
                _RelaxedLayer(weights, bias, is_active, *_above_relu(box, arguments, pieces))
            )
            values = np.maximum(values, 0.0)
        return _above(inputs, layers, *self._output)

    def tangent(self, box: AffordableBox, pieces: Ints, positions: Floats) -> TermSums:
        """The same without remainders. It is exact around the point, and is no bound."""
        values = self._inputs_at(pieces, positions)
        inputs = _table(self._lower_edge, box), _table(self._width, box)
        no_remainders = np.empty(0, np.int64), TermSums(np.empty(0), inputs[0][..., :0])
        layers = []
        for weights, bias in self._hidden:
            values = np.maximum(values @ weights + bias, 0.0)
            layers.append(_RelaxedLayer(weights, bias, values > 0, *no_remainders))
        return _above(inputs, layers, *self._output)

    def _inputs_at(self, pieces: Ints, positions: Floats) -> Floats:
        lines = self._lower_edge[pieces]
        return (lines["base"] + lines["slope"] * positions[:, None]).sum(axis=0)


def _input_lines(networks: NetworkRows, inputs: dict[int, range], row: int) -> tuple[Array, Array]:
    """Pieces by inputs: the lower edge of each input's change, and the width of its band."""
    first, curves, entries = networks.first, networks.curves, networks.entries[row]
    variable_count = len(networks.relaxation.pieces)
    columns = [(i, total) for i, totals in inputs.items() for total in totals]
    lower_edge, width = np.zeros((2, first[variable_count], len(columns)), entries.dtype)
    first_band_total = networks.networks.term_count + len(networks.networks.constraints)
    for k, (i, total) in enumerate(columns):
        own = np.arange(first[i], first[i + 1])
        for curve in curves[curves["total"] == total]:
            if curve["variable"] == i:
                lower_edge[own, k] = entries[curve["offset"] + own]
            else:  # the height within a band, which the band's constraint keeps to its width
                band_total = first_band_total + curve["variable"] - variable_count
                [limit] = curves[(curves["total"] == band_total) & (curves["variable"] == i)]
                width[own, k] = entries[limit["offset"] + own]
    return lower_edge, width


def _table(lines: Array, box: AffordableBox) -> Floats:
    base, slope = lines["base"][box.pieces], lines["slope"][box.pieces]
    return np.array([base, base + slope * box.length[:, None]])


def _above(
    inputs: tuple[Floats, Floats], layers: list[_RelaxedLayer], weights: Floats, bias: Floats
) -> TermSums:
    """Sums above ``outputs @ weights + bias``, for the outputs of the last of `layers`."""
    lower_edge, width = inputs
    constant = bias + ESTIMATE_NOISE * np.abs(bias)
    table = np.zeros((*lower_edge.shape[:2], len(bias)))
    for layer in reversed(layers):
        raising = np.maximum(weights[layer.unstable], 0.0)
        constant = constant + layer.remainders.constant @ raising
        table += layer.remainders.table @ raising
        weights = weights * layer.is_active[:, None]
        constant += layer.bias @ weights + ESTIMATE_NOISE * np.abs(layer.bias) @ np.abs(weights)
        weights = layer.weights @ weights
    table += lower_edge @ weights
    if width.any():
        table += width @ np.maximum(weights, 0.0)
    return TermSums(constant, table + ESTIMATE_NOISE * np.abs(table))


def _above_relu(box: AffordableBox, sums: TermSums, reference: Ints) -> tuple[Ints, TermSums]:
    """The sums that may be positive, and a sum above the ReLU of each.

    Of two such sums, the one that is lower at the `reference` pieces is taken. One is the chord of
    the ReLU over the sum's range. The other is the ball cut: with shares s that add up to at most
    1, ``relu(b + sum(g)) <= relu(b) + sum(relu(s b + g) - s relu(b))``. That is exact where one
    variable takes all, and convex along a piece, so the line through its ends is above it.
    """
    at_nearest = sums.table[0, box.nearest]
    centre = sums.constant + at_nearest.sum(axis=0)
    table = sums.table - at_nearest[box.variable]
    high = centre + _largest(box, table)
    unstable = np.flatnonzero(high > 0)
    centre, table, high = centre[unstable], table[..., unstable], high[unstable]

    low = np.minimum(centre - _largest(box, -table), 0.0)
    slope = high / (high - low)
    chord = TermSums(slope * (centre - low), slope * table)
    share, at_centre = box.share[..., None], np.maximum(centre, 0.0)
    ball = TermSums(at_centre, np.maximum(share * centre + table, 0.0) - share * at_centre)

    places = np.minimum(np.searchsorted(box.pieces, reference), len(box.pieces) - 1)
    chord_height, ball_height = (
        each.constant + each.table[0, places].sum(axis=0) for each in (chord, ball)
    )
    takes_ball = ball_height <= chord_height
    constant = np.where(takes_ball, ball.constant, chord.constant) + ESTIMATE_NOISE * (high - low)
    return unstable, TermSums(constant, np.where(takes_ball, ball.table, chord.table))


def _largest(box: AffordableBox, table: Floats) -> Floats:
    """A bound on each sum over the points whose shares add up to at most 1.

    At any price for a share, that is the price plus each variable's best height less its payment.
    """
    share = box.share[..., None]
    per_share = np.where(share > _LEAST_SHARE, 1 / np.maximum(share, _LEAST_SHARE), 0.0)
    highest_price = (table * per_share).max(axis=(0, 1), initial=0.0)
    largest = np.full(table.shape[2], np.inf)
    for price_share in _PRICE_SHARES:
        price = price_share * highest_price
        profit = (table - price * share).max(axis=0)
        largest = np.minimum(largest, price + np.maximum.reduceat(profit, box.first).sum(axis=0))
    return largest + ESTIMATE_NOISE * np.abs(largest)
