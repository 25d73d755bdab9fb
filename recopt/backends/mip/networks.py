"""A linear model's or a ReLU network's raw score as a linear expression.

A unit's big-M comes from interval bounds on the row's own box; a unit whose sign cannot change
there needs no binary.
"""

from collections.abc import Callable, Mapping

import numpy as np

from recopt.backends.mip.pieces import Enclosure
from recopt.backends.mip.program import ColumnType, Linear, Program, Ranged, total, weighted
from recopt.backends.mip.variables import PieceChoice
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.tolerances import UNIT_BOUND_NOISE


def network_score(
    program: Program,
    network: Network,
    old: Floats,
    choices: Mapping[int, PieceChoice],
    enclosure: Callable[[int, int], Enclosure],
) -> Ranged:
    """Add the network's units to `program`, and return its raw score.

    `choices` has the features that can move. ``enclosure(i, p)`` encloses the inputs from feature
    i on its piece p, where they are curved.
    """
    first_weights, first_bias = network.layers[0]
    at_old = network.columns(old[None])[0] @ first_weights + first_bias
    summands = [[Linear(constant=float(value))] for value in at_old]  # by unit
    low, high = at_old.copy(), at_old.copy()
    for i, choice in choices.items():
        effects, least, most = _first_layer_effects(program, network, i, choice, enclosure)
        low, high = low + least, high + most
        for of_unit, effect in zip(summands, effects, strict=True):
            of_unit.append(effect)
    units = [total(of_unit) for of_unit in summands]

    for weights, biases in network.layers[1:]:
        outputs = [_relu(program, unit, low[k], high[k]) for k, unit in enumerate(units)]
        units = [weighted(weights[:, k], outputs) + bias for k, bias in enumerate(biases)]
        least, most = np.maximum(low, 0), np.maximum(high, 0)
        positive, negative = np.maximum(weights, 0), np.minimum(weights, 0)
        low = least @ positive + most @ negative + biases
        high = most @ positive + least @ negative + biases
    noise = UNIT_BOUND_NOISE * (abs(low[0]) + abs(high[0]))
    return Ranged(units[0], float(low[0] - noise), float(high[0] + noise))


def _first_layer_effects(
    program: Program,
    network: Network,
    i: int,
    choice: PieceChoice,
    enclosure: Callable[[int, int], Enclosure],
) -> tuple[list[Linear], Floats, Floats]:
    """What moving feature i adds to each first-layer unit, and the least and the most of that."""
    pieces, weights, inputs = choice.pieces, network.weights(i), network.inputs[i]
    added = network.contribution(i, np.concatenate([[choice.old], pieces.low, pieces.high]))
    start, end = np.split(added[1:] - added[0], 2)  # each is pieces by units
    rise = end - start
    effects = [choice.piecewise(start[:, k], rise[:, k]) for k in range(start.shape[1])]

    # On a curved piece, each input may leave its chord by as much as its enclosure allows.
    largest_deviation = np.zeros(start.shape)
    for p in choice.along:
        if not inputs.curved[inputs.cells.locate(pieces.low[p])]:
            continue
        enclosed = enclosure(i, p)
        for under, over, to_units in zip(enclosed.under, enclosed.over, weights, strict=True):
            height = program.add_column(kind=ColumnType.REAL)
            program.require(height - choice.inside[p], high=0)
            deviation = height * (under + over) - choice.inside[p] * under
            for k, weight in enumerate(to_units):
                effects[k] = effects[k] + deviation * weight
            largest_deviation[p] += max(under, over) * np.abs(to_units)
    least = (np.minimum(start, end) - largest_deviation).min(axis=0)
    most = (np.maximum(start, end) + largest_deviation).max(axis=0)
    return effects, least, most


def _relu(program: Program, unit: Linear, low: float, high: float) -> Linear:
    """``max(unit, 0)`` for a unit within [low, high], by the usual big-M constraints."""
    if low >= 0:
        return unit
    if high <= 0:
        return Linear()
    noise = UNIT_BOUND_NOISE * (high - low)
    low, high = low - noise, high + noise
    program.has_real_features = True
    share = program.add_column(kind=ColumnType.REAL)
    is_on = program.add_column()
    output = share * high
    program.require(output - unit, low=0)
    program.require(output - unit - is_on * low, high=-low)
    program.require(share - is_on, high=0)
    return output
