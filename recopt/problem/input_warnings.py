"""Warn of problems that can be solved as stated, but are unlikely to be what was meant."""

from dataclasses import replace

import numpy as np

from recopt.errors import warn
from recopt.numerics import Bools, Floats, above
from recopt.space.agreement import disagreements, example
from recopt.space.space import Space
from recopt.space.unusual import UsualValues, remark
from recopt.spec.base import Rule
from recopt.spec.rules import Round, Step

_MOST_COLUMNS = 8


def warn_of_broken_rules(space: Space, known: tuple[Rule, ...] = ()) -> None:
    """Warn of rules that reference rows break already. Rules `known` before are passed over."""
    counts = {
        guarded.rule: int(np.sum(guarded.is_broken_before(space.schema, space.data)))
        for guarded in space.guarded_rows
        if guarded.rule not in known
    }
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
    """Warn of rules that, in combination, keep a feature from moving for some or all rows."""
    for rule, feature in space.stalled_shifts():
        if rule not in known:
            warn(
                f"{rule!r} moves {feature.name!r}, which other rules keep "
                "from rising, so nobody who has a value of it can wait. Name it in Actionable, "
                "and not in Immutable or Indirect."
            )
    for i, domain in enumerate(space.domains):
        spacings = [rule for rule in space.rules_about[i] if isinstance(rule, Step | Round)]
        if not (domain.step and domain.grid) or set(spacings) <= set(known):
            continue
        if count := _rows_that_step_past_the_grid(space, i):
            warn(
                f"Under {' and '.join(map(repr, spacings))}, no step leads to a round value "
                f"from {count:,} of the {len(space.data):,} reference rows, so those cannot "
                f"change {domain.feature.name!r}. Drop one of the rules if that is not meant."
            )


def _rows_that_step_past_the_grid(space: Space, i: int) -> int:
    """From how many reference rows no number of feature `i`'s steps lands on a round value."""
    domain, seen = space.domains[i], space.seen[i]
    unbounded = replace(domain.landing(), step=domain.step, high=np.inf, values=None, moves=None)
    next_values = unbounded.ceil(seen.values, above(seen.values))
    return int(seen.counts[np.isinf(next_values)].sum())


def warn_of_stale_columns(space: Space, rows: Floats, what: str) -> None:
    for derivation, differing in disagreements(space.schema, rows, space.data):
        row = rows[np.argmax(differing)]
        warn(
            f"{derivation.rule!r} disagrees with {differing.sum():,} of the {len(rows):,} rows of "
            f"{what}: {example(space.schema, derivation, row)}, not "
            f"{float(row[derivation.position])!r}. The model is shown the column as it is, "
            "until an operand changes."
        )


def warn_of_new_missing(space: Space, rows: Floats, readable: Bools, what: str) -> None:
    is_missing = np.isnan(rows) & readable[:, None]
    features = space.schema.features
    names = [
        f"{features[i].name!r} ({np.count_nonzero(is_missing[:, i]):,} of {len(rows):,} rows)"
        for i in np.flatnonzero(is_missing.any(axis=0)).tolist()
        if features[i].columns
        and not features[i].is_ignored
        and not np.isnan(space.data[:, i]).any()
    ]
    if names:
        warn(
            f"{what} has no value in {', '.join(names[:_MOST_COLUMNS])}, where `data` always has "
            "one. The model scores it as missing, and no action changes it. Fill it in if it is "
            "known."
        )


def warn_of_unusual_values(space: Space, usual: UsualValues, rows: Floats, what: str) -> None:
    unusual = usual.unusual(rows)
    remarks = [
        remark(space, i, rows[np.argmax(unusual[:, i]), i])
        for i in np.flatnonzero(unusual.any(axis=0))[:_MOST_COLUMNS].tolist()
    ]
    if remarks:
        warn(f"{what} has a value unlike those of `data`: {' Also, '.join(remarks)}")
