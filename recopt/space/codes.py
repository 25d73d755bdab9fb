"""Find special codes: a few whole numbers that stand apart from a column's amounts, such as -9."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recopt.numerics import Floats, Ints
from recopt.spec.arguments import Name

_MOST_CODES = 5  # at each end of a column
_FEWEST_USES = 5
_FEWEST_AMOUNTS = 8  # among fewer values, such as the terms of a loan, a jump means nothing
_NEIGHBOURS = 5  # the nearest amounts, which a candidate is compared with
_SPIKE = 5  # a value stands out if it is this many times as common as they are
_NINES = re.compile(r"9+[6-9]0?")  # such as 99, 998 and 9990


class Tally(NamedTuple):
    """A column's distinct values in rising order, and how many rows have each."""

    values: Floats
    counts: Ints


@dataclass
class Family:
    """Columns that share their codes. The amounts of them all lie from `low` to `high`."""

    names: list[Name]
    codes: set[float]
    low: float
    high: float

    def can_join(self, other: "Family") -> bool:
        """Whether the two have a code in common, and no code of one is an amount to the other."""
        return (
            bool(self.codes & other.codes)
            and not any(other.low <= code <= other.high for code in self.codes - other.codes)
            and not any(self.low <= code <= self.high for code in other.codes - self.codes)
        )

    def join(self, other: "Family") -> None:
        self.names += other.names
        self.codes |= other.codes
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)


def code_families(tallies: Mapping[Name, Tally]) -> list[Family]:
    """Find each column's codes, and group the columns that share one.

    The columns of a family share all their codes, so a code that is rare in one is still known.
    """
    apart = {name: _outlying(tally) for name, tally in tallies.items()}
    known = {code for ends in apart.values() for codes, sure in ends if sure for code in codes}
    families: list[Family] = []
    for name, ends in apart.items():
        own = {code for codes, sure in ends if sure or codes <= known for code in codes}
        if not own:
            continue
        values = tallies[name].values
        amounts = values[~np.isin(values, list(own))]
        if not len(amounts):
            continue
        alone = Family([name], own, float(amounts[0]), float(amounts[-1]))
        family = next((each for each in families if each.can_join(alone)), None)
        if family is None:
            families.append(alone)
        else:
            family.join(alone)
    return families


def _outlying(tally: Tally) -> list[tuple[set[float], bool]]:
    """The outlying values at each end, and whether this column alone shows that they are codes."""
    values, counts = tally
    found = []
    for step in (1, -1):
        values, counts = values[::step], counts[::step]  # the end in question comes first
        for k in range(min(_MOST_CODES, len(values) - 2), 0, -1):
            sure = _are_codes(values, counts, k)
            if sure is not None:
                found.append((set(values[:k].tolist()), sure))
                if sure:
                    values, counts = values[k:], counts[k:]
                    break
    return found


def _are_codes(values: Floats, counts: Ints, k: int) -> bool | None:
    """Whether the first k values are codes; False if they only may be, None if they are not."""
    codes, rest = values[:k], values[k:]
    distance = abs(rest[0] - codes[-1])
    width = abs(rest[-1] - rest[0])
    are_the_negatives = codes[-1] < 0 <= rest[0]
    if not (are_the_negatives or distance > width / 2) or (codes % 1).any():
        return None
    uses = counts[:k].max()
    is_spike = uses >= _SPIKE * counts[k : k + _NEIGHBOURS].mean()
    is_common = uses >= _FEWEST_USES and (counts[:k] > 1).mean() >= 0.5
    if are_the_negatives:
        spacing = np.abs(np.diff(rest[: _NEIGHBOURS + 1])).mean()
        if distance >= 2.5 * spacing or (is_spike and len(rest) >= 2 * _FEWEST_AMOUNTS):
            return bool(is_common)
        return None if len(rest) < _FEWEST_AMOUNTS else False
    if all(_NINES.fullmatch(f"{abs(code):.0f}") for code in codes):
        return bool(is_common)
    if codes.all() and len(rest) >= _FEWEST_AMOUNTS and distance > 3 * width:
        return bool(is_common and is_spike)
    return None
