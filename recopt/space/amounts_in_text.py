"""Refuse to move a column of numbers that are kept as text, as if each were a category."""

import re
from collections import Counter

import pandas as pd

from recopt.data.features import Feature, Kind
from recopt.errors import SpecError
from recopt.space.space import Space
from recopt.spec.features import Categorical

# Its groups are a currency sign, the digits, and a unit.
_AMOUNT = re.compile(r"\s*[-+(]?([$€£¥₹]?)\s*[-+]?([.,]?\d(?:[\d.,' ]*\d)?)\)?\s*(\D{0,10})")
_MOST_TEXTS = 1_000
_FEW_LEVELS = 10  # "36 months" and "60 months" make a fair category
_LONG_CODE = 5  # digits, as in a postal code


def require_no_moving_text(space: Space, before: Space | None = None) -> None:
    """Raise `SpecError` if a movable category looks like amounts that were kept as text.

    Columns that could move in the space `before` are not checked again.
    """
    for feature, rules, moves in zip(
        space.schema.features, space.rules_about, space.movable, strict=True
    ):
        name = feature.name
        if not moves or any(isinstance(rule, Categorical) for rule in rules):
            continue
        if (
            before
            and name in before.schema.positions
            and before.movable[before.schema.positions[name]]
        ):
            continue
        if example := amount_among_levels(feature):
            raise SpecError(
                f"Column {name!r} holds numbers as text, such as {example!r}. As categories, a "
                "large change would cost no more than a small one. Convert the column to numbers "
                f"before the model sees it, or state its kind: Ordinal({name!r}, levels) or "
                f"Categorical({name!r}). If it cannot change, state Immutable({name!r})."
            )


def amount_among_levels(feature: Feature) -> str | None:
    """One of the levels, if most are a number with the same unit and do not look like codes."""
    if feature.kind is not Kind.CATEGORICAL or feature.encoding != "plain":
        return None
    levels = feature.levels[:: len(feature.levels) // _MOST_TEXTS + 1]
    found = [m for level in levels if isinstance(level, str) and (m := _AMOUNT.fullmatch(level))]
    if len(found) < 3:
        return None
    unit, count = Counter(m[1] + m[3] for m in found).most_common(1)[0]
    if count < 0.8 * len(levels) or (not unit and _are_codes([m[2] for m in found])):
        return None
    is_marked = unit in tuple("%$€£¥₹")
    are_many = count > _FEW_LEVELS
    if isinstance(feature.dtypes[0], pd.CategoricalDtype):
        is_amount = is_marked and are_many  # the dtype itself speaks for categories
    else:
        is_amount = is_marked or are_many
    return found[len(found) // 2][0] if is_amount else None


def _are_codes(numbers: list[str]) -> bool:
    """Whether they are digits of one length, and either padded with zeros or long."""
    if not all(number.isdigit() for number in numbers) or len(set(map(len, numbers))) > 1:
        return False
    return len(numbers[0]) >= _LONG_CODE or any(number.startswith("0") for number in numbers)
