"""What the searches for each kind of rule share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recopt.audits.guarantees import percent
from recopt.data.sampling import subsample
from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.base import Rule
from recopt.storage.pickling import stored

MOST_BROKEN = 0.005  # "nearly all" rows keep a rule if no larger share breaks it
FEWEST_ROWS = 20
SAMPLED_ROWS = 2_000


@stored
class Finding(NamedTuple):
    """A rule and the evidence for it. Without a `rule`, it is only a remark for the user.

    `fallback` says the same in a way that the problem may take if it cannot take `rule`.
    """

    rule: Rule | None
    evidence: str
    fallback: Rule | None = None


def sampled(space: Space, count: int = SAMPLED_ROWS) -> Ints:
    """The positions of up to `count` reference rows, in a fixed random order."""
    return subsample(np.arange(len(space.data)), count, "random")


def amounts(space: Space, positions: list[int], rows: Ints | slice = slice(None)) -> Floats:
    """Rows by features, with NaN for each missing value and special code."""
    table = np.array([space.data[rows, i] for i in positions], ndmin=2)
    for column, i in zip(table, positions, strict=False):
        column[space.schema.features[i].is_stuck(column)] = np.nan
    return table.T


def numbers(space: Space) -> list[int]:
    """The positions of the numeric columns that the problem uses and that vary."""
    return [
        i
        for i, feature in enumerate(space.schema.features)
        if feature.is_numeric
        and feature.columns
        and not feature.is_ignored
        and len(space.seen[i].values) > 1
    ]


def names_at(space: Space, positions: Iterable[int]) -> list[Name]:
    return [space.schema.features[i].name for i in positions]


def has_rule(space: Space, i: int, *kinds: type[Rule]) -> bool:
    """Whether a rule of one of these `kinds` names feature `i`."""
    return any(isinstance(rule, kinds) for rule in space.rules_about[i])


def kept_by(kept: int, total: int) -> str:
    """How many rows keep a rule, in words: "all 8,000 rows", or "99.8% of 8,000 rows"."""
    if kept == total:
        return f"all {total:,} rows"
    return f"{percent(kept / total)} of {total:,} rows"


def written(number: float, digits: int = 12) -> float:
    """`number` to that many significant digits, and without a point if it is whole."""
    number = float(f"{number:.{digits}g}")
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
