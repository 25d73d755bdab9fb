"""Read a region as the user states it: one set of values for each feature."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.features import Feature, Kind
from recopt.errors import SpecError
from recopt.space.space import Space
from recopt.space.values import Values
from recopt.spec.arguments import Name, plain

FARTHEST = 1e15  # where an open side ends; doubles can store every whole number up to there


def stated_values(space: Space, region: Any) -> dict[int, Values]:
    """The set of values of each feature that `region` names, by the feature's index."""
    if not isinstance(region, Mapping):
        raise SpecError(
            "region must be a dict of the form {name: (low, high) or [values]}, not "
            f"{type(region).__name__}. For the rows of a table, use audit."
        )
    found: dict[int, Values] = {}
    for name, entry in region.items():
        i = space.schema.position(plain(name), "region")
        feature = space.schema.features[i]
        if feature.is_ignored and not (feature.is_numeric or feature.levels):
            continue
        values = Values.of(feature, [])
        for part in _parts(entry):
            values |= _read_part(feature, name, part)
        # Several columns of one group may each narrow its levels.
        found[i] = found[i] & values if i in found else values
        if feature.is_ignored and found[i]:  # one value stands for all
            found[i] = Values.of(feature, found[i].nearest(0.0))
        if not found[i]:
            raise SpecError(
                f"The region is empty: {entry!r} leaves {name!r} no value. "
                f"{_remedy(feature, bool(values))}"
            )
    return found


def values_in_data(space: Space, i: int) -> Values:
    """The values of a feature that the region leaves out: any that `data` suggests."""
    feature, seen = space.schema.features[i], space.seen[i]
    column = space.data[:, i]
    if feature.formula:
        return Values.of(feature, -np.inf, np.inf, has_missing=True)
    if feature.is_ignored:
        return Values.of(feature, column[0])
    if feature.is_ordered:
        ordinary = Values.of(feature, seen.low, seen.high)
    else:
        ordinary = Values.of(feature, seen.values)
    # Missing and special values count only if some reference row has them.
    return ordinary.free | Values.of(feature, column[feature.is_stuck(column)])


def _remedy(feature: Feature, is_at_odds: bool) -> str:
    if is_at_odds:
        return f"It contradicts another entry about the group {feature.name!r}."
    remedy = "Give (low, high) in that order, or list a value."
    if feature.kind is Kind.INTEGER:
        remedy += f" It holds whole numbers, unless you state Real({feature.name!r})."
    return remedy


def _parts(entry: Any) -> list[Any]:
    """An entry as a list of ranges, which are tuples, and of single values."""
    is_list = isinstance(entry, Iterable) and not isinstance(entry, tuple | str | bytes)
    return list(entry) if is_list else [entry]


def _read_part(feature: Feature, name: Name, part: Any) -> Values:
    """One range or single value. `name` is the feature's, or that of one column of its group."""
    where = f"region[{name!r}]"
    is_range = isinstance(part, tuple)
    if is_range and len(part) != 2:
        raise SpecError(f"{where}: a tuple is (low, high), not {part!r}. Put values in a list.")
    if not is_range and pd.api.types.is_scalar(part) and pd.isna(part):
        return Values.of(feature, np.nan)
    low, high = part if is_range else (part, part)
    ends = [plain(low), plain(high)]
    if feature.is_numeric:
        return _numbers(feature, ends, where, is_range)

    given_ends = [end for end in ends if end is not None]
    are_numbers = all(isinstance(end, Real) for end in given_ends)
    if feature.encoding != "plain" and name in feature.columns and are_numbers:
        column_by_level = feature.patterns[:, feature.columns.index(name)]
        return _levels_within(feature, column_by_level, ends, where)
    if not is_range:
        return Values.of(feature, feature.value_of(ends[0], "region"))
    if feature.is_ordered and all(end in feature.levels for end in given_ends):
        ranks = [None if end is None else feature.codes[end] for end in ends]
        return _levels_within(feature, np.arange(len(feature.levels)), ranks, where)
    if are_numbers and all(isinstance(level, Real) for level in feature.levels):
        return _levels_within(feature, np.array(feature.levels, dtype=np.float64), ends, where)
    if feature.is_ordered:
        for end in given_ends:
            feature.value_of(end, "region")  # raises for the end that is no level
    raise SpecError(
        f"{where}: {name!r} is categorical, so it has no range. Put its levels in a list, as in "
        f"{list(part)!r}."
    )


def _numbers(feature: Feature, ends: list[Any], where: str, is_range: bool) -> Values:
    low, high = _limits(ends, where)
    if not is_range and abs(ends[0]) > FARTHEST:
        raise SpecError(f"{where}: {ends[0]!r} is beyond the limit of {FARTHEST:g}. Leave it out.")
    if not is_range and feature.kind is Kind.INTEGER and low % 1:
        raise SpecError(
            f"{where}: {ends[0]!r} is not a whole number, and all in `data` are. To allow "
            f"fractions, state Real({feature.name!r})."
        )
    if feature.kind is Kind.REAL:  # 0.1 stands for the float32 that is written so
        low, high = np.array([low, high]).astype(feature.storage).tolist()
    return Values.of(feature, low, high)


def _levels_within(feature: Feature, amounts: Any, ends: list[Any], where: str) -> Values:
    """The levels whose entry in `amounts` lies between the ends."""
    low, high = _limits(ends, where)
    return Values.of(feature, np.flatnonzero((low <= amounts) & (amounts <= high)))


def _limits(ends: list[Any], where: str) -> tuple[float, float]:
    """The two ends of a range as finite numbers."""
    for end in ends:
        is_number = isinstance(end, Real) and end == end  # NaN differs from itself
        if end is not None and not is_number:
            raise SpecError(f"{where}: {end!r} is not a number. Give numbers, or None for no end.")
    low, high = ends
    return (
        -FARTHEST if low is None else float(max(low, -FARTHEST)),
        FARTHEST if high is None else float(min(high, FARTHEST)),
    )
