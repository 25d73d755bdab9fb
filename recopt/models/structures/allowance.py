"""A bound on how far a linear model's or a network's own raw score lies from its reading's.

This is forward error analysis (Higham 2002, chapter 3). Each operation errs by at most the unit
roundoff u of its result, and a sum of n products, in any order, by at most n u / (1 - n u) of the
sum of their sizes. Sizes come from intervals over a box of feature values, and each error reaches
the score through an interval that holds the slopes of the layers after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recopt.data.dtypes import holds, is_narrow
from recopt.models.pipeline.cells import neighbours
from recopt.models.pipeline.known.products import Arithmetic
from recopt.models.pipeline.probe import Probe
from recopt.models.readers.parsed import DenseModel, Layer
from recopt.models.structures.inputs import InputMap, mapped
from recopt.models.structures.responses import DOUBLE_EPSILON, SINGLE_EPSILON
from recopt.numerics import Bools, Floats

_DOUBLE, _SINGLE = DOUBLE_EPSILON / 2, SINGLE_EPSILON / 2  # the unit roundoffs
_CURVE_ROUNDINGS = 8  # by so many last bits a logarithm or a power may turn back
_OWN_ROUNDINGS = 4  # what is granted to a straight step whose arithmetic is not known


class _Columns(NamedTuple):
    """By input column: the steps err by ``relative * size + absolute + by_value * |slope * x|``."""

    relative: Floats
    absolute: Floats
    by_value: Floats


class _Range(NamedTuple):
    """By unit: its ends, and the most that the sizes of its terms add up to."""

    low: Floats
    high: Floats
    terms: Floats


class _Affine(NamedTuple):
    """One map as the library computes it, in a precision of `unit`.

    `sizes` is the map with no term cancelling another. Besides the products and additions of one
    sum, it rounds `further` times.
    """

    layer: Layer
    sizes: Layer
    unit: float
    further: int
    has_relu: bool = False

    def error(self, terms: Any, units: _Range) -> Floats:
        """The library's, and that of the reading's own arithmetic in float64."""
        share = (terms + self.further) * (self.unit + _DOUBLE)
        return share / (1 - share) * units.terms


class Rounding:
    """The rounding of one model, for all its raw scores.

    Attributes
    ----------
    low, high
        The range of each feature in `data`.
    within_data
        The `bound` within that range.
    is_single
        Whether some of the arithmetic may be in float32.
    """

    def __init__(self, model: DenseModel, inputs: Sequence[InputMap], probe: Probe) -> None:
        self._inputs = [each for each in inputs if each.columns]
        self._features = probe.schema.features
        self._lasts = {each.feature: _last_values(probe, each) for each in self._inputs}
        self.low = np.array([seen.low if seen.size else 0.0 for seen in probe.seen])
        self.high = np.array([seen.high if seen.size else 0.0 for seen in probe.seen])
        # A table that is all float32 is computed so, unless the weights have more digits.
        parts = (part for layer in model.layers for part in layer)
        is_single = model.is_single or (has_singles(probe) and all(map(_are_singles, parts)))
        for i, feature in enumerate(self._features):
            if not feature.is_numeric:  # a rule may allow a level that no row has
                self.low[i], self.high[i] = 0, len(feature.levels) - 1
        self._steps, step_unit = _step_errors(probe, model.is_single)
        self.is_single = is_single or step_unit == _SINGLE
        self._maps = _maps_of(model, _SINGLE if is_single else _DOUBLE)
        if (mixing := probe.mixing) is not None:
            layer = mixing.weights, mixing.bias
            self._maps.insert(0, _Affine(layer, mixing.sizes, step_unit, mixing.additions))
        self.within_data = self.bound(self.low, self.high)

    def bound(self, low: Floats, high: Floats) -> Floats:
        """By raw score: the largest error within `data`'s range, widened to `low` and `high`."""
        ends, step_errors = self._column_ends(np.fmin(low, self.low), np.fmax(high, self.high))
        first, *later = self._maps
        ranges = [self._first_range(ends, first)]
        terms = sum(np.count_nonzero(own.any(axis=0), axis=1).max() for own in ends)
        errors = [first.error(terms, ranges[0])]
        carried = step_errors @ first.sizes[0] + errors[0]
        for before, each in zip(self._maps, later, strict=False):
            # The library's own values lie within the carried error of the exact ones.
            ranges[-1] = units = _widened(ranges[-1], carried)
            low, high = units.low, units.high
            if before.has_relu:
                low, high = np.maximum(low, 0), np.maximum(high, 0)
            ranges.append(_next_range(low, high, each))
            is_live = (low != 0) | (high != 0)
            errors.append(each.error(np.count_nonzero(each.layer[0][is_live], axis=0), ranges[-1]))
            carried = carried @ each.sizes[0] + errors[-1]
        return self._at_the_scores(step_errors, errors, ranges)

    def _at_the_scores(
        self, step_errors: Floats, errors: list[Floats], ranges: list[_Range]
    ) -> Floats:
        """Go back through the maps, with intervals for the slopes of the scores by each unit."""
        least = most = np.eye(len(errors[-1]))
        total = np.zeros(len(least))
        for each, error, units in reversed(list(zip(self._maps, errors, ranges, strict=True))):
            if each.has_relu:  # between two inputs, a ReLU has a slope from 0 to 1
                always, ever = (units.low > 0)[:, None], (units.high > 0)[:, None]
                least = np.minimum(least * always, least * ever)
                most = np.maximum(most * always, most * ever)
            total += error @ np.maximum(-least, most)
            weights = each.layer[0]
            middle, radius = weights @ (least + most) / 2, np.abs(weights) @ (most - least) / 2
            least, most = middle - radius, middle + radius
        return total + step_errors @ np.maximum(-least, most)

    def _column_ends(self, low: Floats, high: Floats) -> tuple[list[Floats], Floats]:
        """For each feature, its columns at both ends of each cell; and each column's error."""
        values = [self._cell_ends(m, low[m.feature], high[m.feature]) for m in self._inputs]
        found = mapped(self._inputs, [own.ravel() for own in values])
        ends = [own.reshape(2, -1, own.shape[1]) for own in found]
        errors = np.zeros(len(self._steps.relative))
        for each, own in zip(self._inputs, ends, strict=True):
            i, at = each.feature, each.columns
            size, slope = np.abs(own).max(axis=(0, 1)), np.abs(each.slope).max(axis=0)
            relative, absolute, by_value = (part[at] for part in self._steps)
            error = relative * size + absolute + by_value * slope * max(-low[i], high[i])
            # The reading's line goes through two rounded points, at the ends of the data.
            beyond = max(self.low[i] - low[i], high[i] - self.high[i])
            widths = beyond / (self.high[i] - self.low[i] or max(abs(self.high[i]), 1.0))
            errors[at] = error * (2 + 2 * widths) + 4 * _DOUBLE * size
        return ends, errors

    def _cell_ends(self, each: InputMap, low: float, high: float) -> Floats:
        """The first and the last value in each cell of an interval; then the values that stay."""
        i, cells = each.feature, each.cells
        ends = np.array([np.maximum(cells.starts, low), np.minimum(self._lasts[i], high)])
        is_reached = (ends[0] <= ends[1]) & ~cells.forbidden[:-1]
        stuck = np.append(self._features[i].special_codes, np.nan)
        return np.hstack([ends[:, is_reached], [stuck, stuck]])

    def _first_range(self, ends: list[Floats], first: _Affine) -> _Range:
        """A feature is in one cell at a time, so of its dummies only one counts."""
        layer, sizes = first.layer, first.sizes
        low, high, terms = layer[1].copy(), layer[1].copy(), sizes[1].copy()
        for each, own in zip(self._inputs, ends, strict=True):
            weights = layer[0][each.columns]
            middle, radius = own.mean(axis=0) @ weights, np.ptp(own, axis=0) / 2 @ np.abs(weights)
            low += (middle - radius).min(axis=0)
            high += (middle + radius).max(axis=0)
            terms += (np.abs(own).max(axis=0) @ sizes[0][each.columns]).max(axis=0)
        return _Range(low, high, terms)


@dataclass(frozen=True)
class Allowance:
    """The `errors` that a reading allows for, by raw score. They have room beyond `data`."""

    rounding: Rounding
    errors: Floats

    def covers(self, low: Floats, high: Floats) -> Bools:
        """For each row of ends: whether the allowance is a bound between them."""
        rounding = self.rounding
        covered: Bools = ~np.any((low < rounding.low) | (high > rounding.high), axis=1)
        groups = [] if covered.all() else [np.flatnonzero(~covered)]
        while groups:  # mostly, one box serves all rows
            rows = groups.pop()
            bound = rounding.bound(np.fmin.reduce(low[rows]), np.fmax.reduce(high[rows]))
            if (bound <= self.errors).all():
                covered[rows] = True
            elif len(rows) > 1:
                groups += np.array_split(rows, 2)
        return covered


def has_singles(probe: Probe) -> bool:
    """Whether the model is, or may be, handed a float32 column."""
    is_read = (f for f, at in zip(probe.schema.features, probe.columns_of, strict=True) if at)
    is_given = any(f.storage == np.float32 or f.name in probe.model.singles for f in is_read)
    return is_given or any(trace.is_single for trace in probe.traces)


def _are_singles(values: Floats) -> bool:
    return holds(np.dtype(np.float32), values)


def _maps_of(model: DenseModel, unit: float) -> list[_Affine]:
    """Each rounds once more as its input is cast, and once as its bias is added.

    The library may compute a factor's weights too, as in batch norm, which takes a few roundings.
    """
    maps = []
    for factors in model.factors or [[layer] for layer in model.layers]:
        further = 2 if len(factors) == 1 else 2 + _OWN_ROUNDINGS
        maps += [_Affine((w, b), (np.abs(w), np.abs(b)), unit, further) for w, b in factors]
        maps[-1] = maps[-1]._replace(has_relu=True)
    return [*maps[:-1], maps[-1]._replace(has_relu=False)]


def _step_errors(probe: Probe, gives_singles: bool) -> tuple[_Columns, float]:
    """What the steps may add to each column, and the coarsest precision that they work in."""
    errors = _Columns(*np.zeros((3, len(probe.traces))))
    any_single, coarsest = has_singles(probe), _DOUBLE
    for j, trace in enumerate(probe.traces):
        feature = probe.schema.features[trace.feature]
        # Some rules turn a float32 column into float64, but `verify` takes a point as it comes.
        is_widened = feature.name in probe.model.singles and feature.storage != np.float32
        is_single = is_widened or trace.is_single or (any_single and is_narrow(feature.storage))
        is_single |= gives_singles and bool(trace.opaque)  # the user's step may cast
        unit = _SINGLE if is_single else _DOUBLE
        coarsest = max(coarsest, unit)
        if trace.is_raw or trace.is_stepwise or not trace.is_numeric:
            continue  # the reading has the step's own numbers
        if trace.is_curved:
            errors.relative[j] += _CURVE_ROUNDINGS * unit
        if is_widened or not trace.is_curved:  # the reading asks the steps about a curve
            roundings, shifts = _roundings(trace.arithmetic, is_widened)
            errors.relative[j] += roundings * unit
            errors.absolute[j] += shifts * unit
        if trace.opaque or (trace.has_turns and not trace.is_curved):
            errors.relative[j] += _OWN_ROUNDINGS * unit
            errors.by_value[j] += _OWN_ROUNDINGS * unit
    return errors, coarsest


def _roundings(arithmetic: Arithmetic, with_constants: bool) -> tuple[int, float]:
    """Scalers err by the unit roundoff of ``roundings * |result| + shifts``.

    In the result's units, a value on the way is the result less the shifts that are yet to come.
    A constant that is rounded gives the same line at every value, which the reading follows, unless
    it was made in another precision: then it counts `with_constants`.
    """
    times = 2 if with_constants else 1
    slope, to_come, shifts = 1.0, 0.0, 0.0
    for symbol, constant in reversed(arithmetic):
        shifts += times * abs(to_come)
        if symbol == "*":
            slope *= constant
        elif symbol == "/":
            slope /= constant
        else:
            to_come += slope * (constant if symbol == "+" else -constant)
            shifts += abs(slope * constant) if with_constants else 0.0
    return times * len(arithmetic), shifts


def _last_values(probe: Probe, each: InputMap) -> Floats:
    """The last value of each cell that the feature's column can hold."""
    if each.feature not in probe.windows:
        return each.cells.ends
    return neighbours(probe, each.feature, np.append(each.cells.starts[1:], np.inf))[0]


def _widened(units: _Range, error: Floats) -> _Range:
    return _Range(units.low - error, units.high + error, units.terms)


def _next_range(low: Floats, high: Floats, each: _Affine) -> _Range:
    (weights, bias), sizes = each.layer, each.sizes
    middle, radius = (low + high) / 2 @ weights + bias, (high - low) / 2 @ np.abs(weights)
    return _Range(middle - radius, middle + radius, np.maximum(-low, high) @ sizes[0] + sizes[1])
