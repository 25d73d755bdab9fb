"""Who is in a region, and in each of the boxes that it is split into."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recopt.data.derived import Derivation, Interval
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.models.pipeline.cells import Cells
from recopt.numerics import LARGEST_VALUE, Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.regions.stated import stated_values, values_in_data
from recopt.space.values import Box, Values
from recopt.spec.expressions import OPERATIONS

_MOST_COMBINATIONS = 1024


@dataclass
class Undecided(Exception):
    """Why a box is not proved. `suspect` is a member who may be an exception, if one is known.

    The box should be split on one of `features`; with none, on any.
    """

    features: Collection[int] = ()
    suspect: Floats | None = None


class Region:
    """`compiled` has room for the region's values. A derived feature's set in a box encloses
    what its formula makes of the others; `limits` has the values that members may have."""

    def __init__(self, compiled: Compiled, region: Any) -> None:
        schema = compiled.space.schema
        stated = stated_values(compiled.space, region)
        sets = [stated.get(i) or values_in_data(compiled.space, i) for i in range(len(schema))]
        self.own = [i for i in range(len(schema)) if i not in schema.derived]
        self.compiled = compiled.widened(schema.decode(_extremes(sets)))
        self.schema = self.compiled.space.schema
        self.computed = sorted({i for each in self.compiled.models for i in each.reading.computed})
        self.limits = [self._scorable(i, each) for i, each in enumerate(sets)]
        for i, given in enumerate(sets):
            _require_scorable(given, self.limits[i], is_stated=i in stated)
        for i, derivation in reversed(self.schema.derived.items()):
            for j in derivation.operands if not self.limits[i].has_missing else ():
                self.limits[j] = replace(self.limits[j], has_missing=False)
        self.whole = self.narrowed(self.limits)

    def narrowed(self, box: Box) -> Box | None:
        """With the derived features' sets brought up to date; None if it has no member."""
        sets = list(box)
        if not all(sets):
            return None
        for i, derivation in self.schema.derived.items():
            sets[i] = formula_values(derivation, sets) & self.limits[i]
        return sets if all(sets) else None

    def count(self, box: Box) -> float:
        """About how many members a box has at most; it may be infinite."""
        return math.prod(box[i].count for i in self.own)

    def applicants(self, box: Box) -> Floats:
        rows = completed(self.schema, combinations(box, self.own))
        return rows[self.are_applicants(rows)]

    def sample(self, box: Box, size: int) -> Floats:
        """Up to `size` members: the middle one, and others that often lie at an end."""
        rng, rows = np.random.default_rng(0), np.zeros((64 * size, len(box)))
        for i in self.own:
            shares = np.append(0.5, rng.uniform(-0.5, 1.5, len(rows) - 1).clip(0, 1))
            ends = np.append(box[i].lows[:1], box[i].highs[-1:]) if len(box[i].lows) else [0, 0]
            rows[:, i] = box[i].nearest(ends[0] * (1 - shares) + ends[1] * shares)
            if box[i].stuck:
                at = np.flatnonzero(rng.random(len(rows) - 1) < 0.15) + 1
                rows[at, i] = rng.choice(box[i].stuck.listed, len(at))
        rows = completed(self.schema, rows)
        return rows[self.are_applicants(rows)][:size]

    def nearest(self, box: Box, row: Floats) -> Floats:
        """The point of the box that is nearest to `row`. Its derived values may rule it out."""
        return completed(self.schema, np.array(list(map(Values.nearest, box, row))))

    def are_applicants(self, rows: Floats) -> Bools:
        inside = np.ones(len(rows), dtype=bool)
        for i in self.schema.derived:
            inside &= self.limits[i].has(rows[:, i])
        return inside

    def sources(self, features: Iterable[int]) -> list[int]:
        """These features, with its operands in the place of a derived one."""
        derived = self.schema.derived
        found = (self.sources(derived[i].operands) if i in derived else [i] for i in features)
        return sorted({i for each in found for i in each})

    def _scorable(self, i: int, values: Values) -> Values:
        values = Values.of(self.schema.features[i], values.lows, values.highs, values.has_missing)
        scorable = values - unscorable(self.compiled, i)
        # What a step makes of a formula that fails is read apart, for each way of failing.
        return scorable | values.stuck if i in self.computed else scorable


def _require_scorable(given: Values, kept: Values, *, is_stated: bool) -> None:
    """A range may take in values that a model fails on. A value that is named may not be one."""
    named = Values.of(
        kept.feature, given.lows[given.lows == given.highs], has_missing=given.has_missing
    )
    if not kept or (is_stated and named - kept):
        value = kept.feature.label(float((named - kept or given).nearest(np.nan)))
        raise SpecError(
            f"The region gives {kept.feature.name!r} the value {value!r}, on which the model "
            "fails. Give values that the model takes."
        )


def cells_of(compiled: Compiled, i: int) -> list[Cells]:
    read = (cells for applicant in compiled.models for cells in applicant.reading.cells)
    return [cells[i] for cells in read if i < len(cells)]


def unscorable(compiled: Compiled, i: int) -> Values:
    """The values of a feature on which some model raises an error."""

    def found() -> Values:
        values = Values.of(feature := compiled.space.schema.features[i], [])
        for cells in cells_of(compiled, i):
            at, no_gap = cells.forbidden[:-1], bool(cells.forbidden[-1])
            values |= Values.of(feature, cells.starts[at], cells.ends[at], no_gap)
        return values

    return compiled.cached(("unscorable", i), found)


def combinations(box: Box, features: Iterable[int], *, of_ends: bool = False) -> Floats:
    """Rows that have every combination of these features' values, or of their intervals' ends."""
    rows = np.zeros((1, len(box)))
    for i in features:
        values = np.union1d(box[i].lows, box[i].highs) if of_ends else box[i].listed
        rows = np.repeat(rows, len(values), axis=0)
        rows[:, i] = np.resize(values, len(rows))
    return rows


def completed(schema: Schema, rows: Floats) -> Floats:
    """`rows`, in which all derived features have been computed, in place.

    Whoever has one beyond the largest value that a term may hold is no member.
    """
    for i, derivation in schema.derived.items():
        rows[..., i] = np.clip(derivation.computed(rows), -2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
    return rows


def formula_values(derivation: Derivation, box: Box) -> Values:
    """A set that holds a formula's values in a box. It has a gap if the formula may fail."""
    feature, operands = derivation.feature, derivation.operands
    if not all(len(box[i].lows) for i in operands):
        return Values.of(feature, np.nan)
    if has_few_cases(derivation, box):
        return Values.of(feature, derivation.computed(combinations(box, operands)))
    divisors: list[Interval] = []

    def divide(left: Any, right: Any) -> Any:
        divisors.extend([right] * isinstance(right, Interval))
        return left / right

    ends = {n: Interval(box[i].lows[0], box[i].highs[-1]) for n, i in derivation.places.items()}
    with np.errstate(all="ignore"):
        found = derivation.expression.evaluate(lambda t: ends[t.name], OPERATIONS | {"/": divide})
    if any(each.low == each.high == 0 for each in divisors):
        return Values.of(feature, np.nan)
    may_fail = any(each.low <= 0 <= each.high for each in divisors)
    may_fail |= any(box[i].has_missing for i in operands)
    return Values.of(feature, found.low, found.high, may_fail)


def has_few_cases(derivation: Derivation, box: Box) -> bool:
    return math.prod(box[i].count for i in derivation.operands) <= _MOST_COMBINATIONS


def _extremes(sets: Box) -> Floats:
    """Three rows whose columns need the dtypes that any member does."""
    wishes = np.array([-LARGEST_VALUE, LARGEST_VALUE, np.nan])
    return np.column_stack([each.nearest(wishes * (not each.feature.formula)) for each in sets])
