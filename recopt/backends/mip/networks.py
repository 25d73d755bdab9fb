"""A linear model's or a ReLU network's raw score as a linear expression.

A unit's big-M comes from interval bounds on the row's own box; a unit whose sign cannot change
there needs no binary.
"""

from collections.abc import Callable, Mapping

import numpy as np

from recopt.backends.mip.choice import Choice
from recopt.backends.mip.pieces import Enclosure
from recopt.backends.mip.program import Linear, Program, Ranged, Sort, total, weighted
from recopt.models.structures.network import Network
from recopt.numerics import Floats

_BOUND_NOISE = 1e-12


def network_score(
    program: Program,
    network: Network,
    old: Floats,
    choices: Mapping[int, Choice],
    enclosure: Callable[[int, int], Enclosure],
) -> Ranged:
    """`enclosure(i, p)` encloses the columns of feature i on its piece p, where they are curved."""
    first_weights, first_bias = network.layers[0]
    at_rest = network.columns(old[None])[0] @ first_weights + first_bias
    parts: list[list[Linear]] = [[Linear(constant=float(value))] for value in at_rest]
    low, high = at_rest.copy(), at_rest.copy()
    for i, choice in choices.items():
        effects, least, most = _effects(program, network, i, choice, enclosure)
        low, high = low + least, high + most
        for unit, effect in zip(parts, effects, strict=True):
            unit.append(effect)
    units = [total(unit) for unit in parts]
    for weights, bias in network.layers[1:]:
        outputs = [_rectified(program, *each) for each in zip(units, low, high, strict=True)]
        units = [weighted(column, outputs) + b for column, b in zip(weights.T, bias, strict=True)]
        low, high = np.maximum(low, 0), np.maximum(high, 0)
        plus, minus = np.maximum(weights, 0), np.minimum(weights, 0)
        low, high = low @ plus + high @ minus + bias, high @ plus + low @ minus + bias
    pad = _BOUND_NOISE * (abs(low[0]) + abs(high[0]))
    return Ranged(units[0], float(low[0] - pad), float(high[0] + pad))


def _effects(
    program: Program,
    network: Network,
    i: int,
    choice: Choice,
    enclosure: Callable[[int, int], Enclosure],
) -> tuple[list[Linear], Floats, Floats]:
    """What moving one feature adds to each first-layer unit, and the least and most of that."""
    pieces, weights, inputs = choice.pieces, network.weights(i), network.inputs[i]
    values = network.contribution(i, np.concatenate([[choice.old], pieces.low, pieces.high]))
    start, end = np.split(values[1:] - values[0], 2)
    effects = [choice.straight(s, e - s) for s, e in zip(start.T, end.T, strict=True)]
    play = np.zeros(start.shape)
    for p in choice.along:
        if not inputs.curved[inputs.cells.locate(pieces.low[p])]:
            continue
        enclosed = enclosure(i, p)
        for under, over, row in zip(enclosed.under, enclosed.over, weights, strict=True):
            off_line = program.variable(sort=Sort.REAL)
            program.require(off_line - choice.inside[p], high=0)
            deviation = off_line * (under + over) - choice.inside[p] * under
            effects = [effect + deviation * w for effect, w in zip(effects, row, strict=True)]
            play[p] += max(under, over) * np.abs(row)
    return effects, (np.minimum(start, end) - play).min(0), (np.maximum(start, end) + play).max(0)


def _rectified(program: Program, unit: Linear, low: float, high: float) -> Linear:
    if high <= 0 or low >= 0:
        return unit if low >= 0 else Linear()
    pad = _BOUND_NOISE * (high - low)
    low, high = low - pad, high + pad
    program.has_real_features = True
    share, is_on = program.variable(sort=Sort.REAL), program.variable()
    output = share * high
    program.require(output - unit, low=0)
    program.require(output - unit - is_on * low, high=-low)
    program.require(share - is_on, high=0)
    return output
