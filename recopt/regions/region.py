"""Who is in a region, and in each of the boxes that it is split into."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recopt.data.derived import Derivation
from recopt.data.intervals import Interval
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.models.structures.cells import Cells
from recopt.numerics import LARGEST_VALUE, Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.regions.stated import stated_values, values_in_data
from recopt.space.values import Box, Values
from recopt.spec.expressions import OPERATIONS

_MOST_COMBINATIONS = 1024  # of a formula's operands, for its values to be listed one by one
_DRAWS_A_SAMPLE = 64  # the limits on derived features may rule out most draws
_STUCK_SHARE = 0.15  # of the draws, for a feature that may be missing or special


@dataclass
class Undecided(Exception):
    """Raised where a box is not proved, with advice on how to go on.

    Attributes
    ----------
    features
        The box should be split on one of these; if there are none, on any.
    suspect
        An applicant who may be an exception, if one is known.
    """

    features: Collection[int] = ()
    suspect: Floats | None = None


class Region:
    """The applicants that the user asks about.

    In a box, the set of a derived feature encloses what its formula makes of the other sets.

    Attributes
    ----------
    compiled, schema
        The problem and its features, widened so that they can store the region's values.
    underived
        The features that have no formula. Their values identify an applicant.
    computed
        The derived features that a model's Pipeline computes itself.
    limits
        By feature, the values that an applicant may have.
    whole
        The box of the whole region; None if it is empty.
    """

    def __init__(self, compiled: Compiled, region: Any) -> None:
        schema = compiled.space.schema
        stated = stated_values(compiled.space, region)
        given = [stated.get(i) or values_in_data(compiled.space, i) for i in range(len(schema))]
        self.underived = [i for i in range(len(schema)) if i not in schema.derived]
        self.compiled = compiled.widened(schema.decode(_extremes(given)))
        self.schema = self.compiled.space.schema
        readings = [model.reading for model in self.compiled.models]
        self.computed = sorted({i for reading in readings for i in reading.computed})
        self.limits = [self._scorable(i, values) for i, values in enumerate(given)]
        for i, values in enumerate(given):
            _require_scorable(values, self.limits[i], is_stated=i in stated)
        # Whoever has a value of a derived feature has all its operands too.
        for i, derivation in reversed(self.schema.derived.items()):
            if not self.limits[i].has_missing:
                for j in derivation.operands:
                    self.limits[j] = replace(self.limits[j], has_missing=False)
        self.whole = self.narrowed(self.limits)

    def narrowed(self, box: Box) -> Box | None:
        """The box with its derived features' sets brought up to date; None if it is empty."""
        sets = list(box)
        if not all(sets):
            return None
        for i, derivation in self.schema.derived.items():
            sets[i] = formula_values(derivation, sets) & self.limits[i]
        return sets if all(sets) else None

    def count(self, box: Box) -> float:
        """About how many applicants a box has at most; it may be infinite."""
        return math.prod(box[i].count for i in self.underived)

    def applicants(self, box: Box) -> Floats:
        """Every applicant of a small box, as rows."""
        rows = completed(self.schema, combinations(box, self.underived))
        return rows[self.are_applicants(rows)]

    def sample(self, box: Box, size: int) -> Floats:
        """Up to `size` applicants: the middle one, and random ones that often lie at an end."""
        rng = np.random.default_rng(0)
        draws = _DRAWS_A_SAMPLE * size
        rows = np.zeros((draws, len(box)))
        for i in self.underived:
            values = box[i]
            shares = np.append(0.5, rng.uniform(-0.5, 1.5, draws - 1).clip(0, 1))
            low, high = (values.lows[0], values.highs[-1]) if len(values.lows) else (0, 0)
            rows[:, i] = values.nearest(low * (1 - shares) + high * shares)
            if values.stuck:
                chosen = 1 + np.flatnonzero(rng.random(draws - 1) < _STUCK_SHARE)
                rows[chosen, i] = rng.choice(values.stuck.listed, len(chosen))
        rows = completed(self.schema, rows)
        return rows[self.are_applicants(rows)][:size]

    def nearest(self, box: Box, row: Floats) -> Floats:
        """The point of the box that is nearest to `row`. Its derived values may rule it out."""
        point = [values.nearest(value) for values, value in zip(box, row, strict=True)]
        return completed(self.schema, np.array(point))

    def are_applicants(self, rows: Floats) -> Bools:
        """Which rows of a box also keep the region's limits on derived features."""
        is_inside = np.ones(len(rows), dtype=bool)
        for i in self.schema.derived:
            is_inside &= self.limits[i].has(rows[:, i])
        return is_inside

    def sources(self, features: Iterable[int]) -> list[int]:
        """These features, each derived one replaced by the underived ones that it rests on."""
        found = set()
        for i in features:
            if i in self.schema.derived:
                found.update(self.sources(self.schema.derived[i].operands))
            else:
                found.add(i)
        return sorted(found)

    def _scorable(self, i: int, values: Values) -> Values:
        """Feature i's `values`, without those on which a model fails."""
        values = Values.of(self.schema.features[i], values.lows, values.highs, values.has_missing)
        scorable = values - unscorable(self.compiled, i)
        if i in self.computed:  # a formula that fails gets a reading of its own, box by box
            return scorable | values.stuck
        return scorable


def _require_scorable(given: Values, kept: Values, *, is_stated: bool) -> None:
    """Refuse a feature that has no scorable value, or for which the user named an unscorable one.

    A range may take in values that a model fails on; they are simply left out.
    """
    single_values = given.lows[given.lows == given.highs]
    named = Values.of(kept.feature, single_values, has_missing=given.has_missing)
    lost = named - kept
    if not kept or (is_stated and lost):
        value = kept.feature.label(float((lost or given).nearest(np.nan)))
        raise SpecError(
            f"The region gives {kept.feature.name!r} the value {value!r}, on which the model "
            "fails. Give values that the model takes."
        )


def cells_of(compiled: Compiled, i: int) -> list[Cells]:
    """Each way in which the models' readings divide feature i into cells."""
    by_feature = [cells for model in compiled.models for cells in model.reading.cells]
    return [cells[i] for cells in by_feature if i < len(cells)]


def unscorable(compiled: Compiled, i: int) -> Values:
    """The values of a feature on which some model raises an error."""

    def gather() -> Values:
        feature = compiled.space.schema.features[i]
        values = Values.of(feature, [])
        for cells in cells_of(compiled, i):
            forbidden = cells.forbidden[:-1]
            forbids_missing = bool(cells.forbidden[-1])
            lows, highs = cells.starts[forbidden], cells.ends[forbidden]
            values |= Values.of(feature, lows, highs, forbids_missing)
        return values

    return compiled.cached(("unscorable", i), gather)


def combinations(box: Box, features: Iterable[int], *, of_ends: bool = False) -> Floats:
    """Rows that have every combination of these features' values, or of their intervals' ends."""
    rows = np.zeros((1, len(box)))
    for i in features:
        values = np.union1d(box[i].lows, box[i].highs) if of_ends else box[i].listed
        rows = np.repeat(rows, len(values), axis=0)
        rows[:, i] = np.resize(values, len(rows))
    return rows


def completed(schema: Schema, rows: Floats) -> Floats:
    """Compute the derived features of `rows` in place, and return `rows`.

    A value beyond the largest that a table may have stays beyond it, so its row is no applicant.
    """
    for i, derivation in schema.derived.items():
        rows[..., i] = np.clip(derivation.computed(rows), -2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
    return rows


def formula_values(derivation: Derivation, box: Box) -> Values:
    """A set with all values of a formula in a box, and the missing one if the formula may fail."""
    feature, operands = derivation.feature, derivation.operands
    if any(len(box[i].lows) == 0 for i in operands):
        return Values.of(feature, np.nan)
    if has_few_cases(derivation, box):
        return Values.of(feature, derivation.computed(combinations(box, operands)))

    divisors: list[Interval] = []

    def divide(left: Any, right: Any) -> Any:
        if isinstance(right, Interval):
            divisors.append(right)
        return left / right

    intervals = {
        name: Interval(box[i].lows[0], box[i].highs[-1]) for name, i in derivation.places.items()
    }
    operations = OPERATIONS | {"/": divide}
    with np.errstate(all="ignore"):
        result = derivation.expression.evaluate(lambda term: intervals[term.name], operations)
    if any(divisor.low == divisor.high == 0 for divisor in divisors):
        return Values.of(feature, np.nan)
    may_divide_by_zero = any(divisor.low <= 0 <= divisor.high for divisor in divisors)
    may_lack_operand = any(box[i].has_missing for i in operands)
    return Values.of(feature, result.low, result.high, may_divide_by_zero or may_lack_operand)


def has_few_cases(derivation: Derivation, box: Box) -> bool:
    return math.prod(box[i].count for i in derivation.operands) <= _MOST_COMBINATIONS


def _extremes(box: Box) -> Floats:
    """The lowest, the highest and the missing values: dtypes that store these store any row."""
    extremes = np.array([-LARGEST_VALUE, LARGEST_VALUE, np.nan])
    # A derived feature is unbounded unless the user limits it, and that should widen nothing.
    ordinary = np.array([0.0, 0.0, np.nan])
    columns = [values.nearest(ordinary if values.feature.formula else extremes) for values in box]
    return np.column_stack(columns)
