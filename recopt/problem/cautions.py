"""Warn of problems that can be solved as stated, but are unlikely to be what was meant."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from recopt.errors import warn
from recopt.space.dummies import dummy_groups
from recopt.space.features import Feature, Kind
from recopt.space.numbers import Bools, Floats
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.features import Categorical, OneHot

_AMOUNT = re.compile(r"\s*[-+(]?([$€£¥₹]?)\s*[-+]?([.,]?\d(?:[\d.,' ]*\d)?)\)?\s*(\D{0,10})")
_MOST_TEXTS = 1_000
_FEW_LEVELS = 10  # "36 months" and "60 months" make a fair category


def warn_of_broken_rules(space: Space, known: tuple[Rule, ...] = ()) -> None:
    fresh = [guarded for guarded in space.rows if guarded.rule not in known]
    counts = {g.rule: int(np.sum(g.is_broken_before(space.schema, space.data))) for g in fresh}
    for each in space.requirements:
        if each.is_waivable and each.rule not in known:
            counts[each.rule] = int(np.sum(each.is_broken_before(space.data)))
    broken = [f"{count:,} break {rule!r}" for rule, count in counts.items() if count]
    if broken:
        warn(
            f"Of the {len(space.data):,} reference rows, {'; '.join(broken)}. Such a row may not "
            "break a comparison by more, and is freed from an If, != or isin."
        )


def warn_of_dummies(space: Space) -> None:
    if groups := dummy_groups(space):
        rules = "".join(
            f"\n    ro.{OneHot(*names, name=name)!r}," for name, names in groups.items()
        )
        warn(
            "Some 0/1 columns of `data` are never set together, like those of pandas.get_dummies. "
            f"An action may set several at once, unless you add to `rules`:{rules}"
        )


def warn_of_numbers_in_text(space: Space) -> None:
    for feature, rules, moves in zip(
        space.schema.features, space.rules_about, space.movable, strict=True
    ):
        is_stated = any(isinstance(rule, Categorical) for rule in rules)
        if moves and not is_stated and (example := _amount_among_levels(feature)):
            warn(
                f"Column {feature.name!r} holds numbers as text, such as {example!r}. Each is "
                "taken for a category, so a large change costs no more than a small one. "
                "Convert the column to numbers before the model sees it; or, if these are "
                f"categories, state Categorical({feature.name!r})."
            )


def warn_of_new_gaps(space: Space, rows: Floats, readable: Bools, what: str) -> None:
    gaps = np.isnan(rows) & readable[:, None]
    features = space.schema.features
    names = [
        f"{features[i].name!r} ({np.count_nonzero(gaps[:, i]):,} of {len(rows):,} rows)"
        for i in np.flatnonzero(gaps.any(axis=0)).tolist()
        if not features[i].is_ignored and not np.isnan(space.data[:, i]).any()
    ]
    if names:
        warn(
            f"{what} has no value in {', '.join(names[:8])}, where `data` always has one. The "
            "model scores it as missing, and no action changes it. Fill it in if it is known."
        )


def _amount_among_levels(feature: Feature) -> str | None:
    """One of the levels, if most are a number with the same unit and do not look like codes."""
    is_text = feature.kind is Kind.CATEGORICAL and feature.encoding == "plain"
    if not is_text or isinstance(feature.dtypes[0], pd.CategoricalDtype):
        return None
    levels = feature.levels[:: len(feature.levels) // _MOST_TEXTS + 1]
    found = [m for level in levels if isinstance(level, str) and (m := _AMOUNT.fullmatch(level))]
    if len(found) < 3:
        return None
    unit, count = Counter(m[1] + m[3] for m in found).most_common(1)[0]
    is_marked = unit in tuple("%$€£¥₹")
    are_codes = not unit and len({len(m[2]) if m[2].isdigit() else m[2] for m in found}) == 1
    is_amount = count >= 0.8 * len(levels) and (is_marked or count > _FEW_LEVELS) and not are_codes
    return found[len(found) // 2][0] if is_amount else None
