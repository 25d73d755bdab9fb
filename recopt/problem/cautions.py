"""Warn of problems that can be solved as stated, but are unlikely to be what was meant."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from recopt.errors import warn
from recopt.space.agreement import disagreements, example
from recopt.space.dummies import dummy_groups
from recopt.space.features import Feature, Kind
from recopt.space.numbers import Bools, Floats, above
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.features import Categorical, OneHot
from recopt.spec.rules import Round, Step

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


def warn_of_dead_ends(space: Space, known: tuple[Rule, ...] = ()) -> None:
    """Rules that have a meaning together, by which a feature seldom or never moves."""
    for wait in (wait for wait in space.waits if wait.rule not in known and wait.at_most):
        for i in (i for i in wait.features if space.domains[i].action_high < 1):
            warn(
                f"{wait.rule!r} moves {space.schema.features[i].name!r}, which other rules keep "
                "from rising, so nobody who has a value of it can wait. Name it in Actionable, "
                "and not in Immutable or Indirect."
            )
    for i, domain in enumerate(space.domains):
        spacings = [rule for rule in space.rules_about[i] if isinstance(rule, Step | Round)]
        if domain.step and domain.grid and not set(spacings) <= set(known):
            seen, free = space.seen[i], replace(domain.landing(), step=domain.step, high=np.inf)
            onward = replace(free, values=None, moves=None).ceil(seen.values, above(seen.values))
            if count := seen.counts[np.isinf(onward)].sum():
                warn(
                    f"Under {' and '.join(map(repr, spacings))}, no step leads to a round value "
                    f"from {count:,} of the {len(space.data):,} reference rows, so those cannot "
                    f"change {domain.feature.name!r}. Drop one of the rules if that is not meant."
                )


def warn_of_stale_columns(space: Space, rows: Floats, what: str) -> None:
    for derivation, differing in disagreements(space.schema, rows, space.data):
        row = rows[np.argmax(differing)]
        warn(
            f"{derivation.rule!r} disagrees with {differing.sum():,} of the {len(rows):,} rows of "
            f"{what}: {example(space.schema, derivation, row)}, not "
            f"{float(row[derivation.position])!r}. The column is computed again as soon as an "
            "operand changes, however little. Correct it first."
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
        if features[i].columns
        and not features[i].is_ignored
        and not np.isnan(space.data[:, i]).any()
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
