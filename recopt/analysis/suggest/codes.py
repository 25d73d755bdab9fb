"""Special codes: a few whole numbers that stand apart from a column's amounts, such as -9."""

import re

import numpy as np

from recopt.analysis.suggest.evidence import Finding, names_at, numbers, written
from recopt.space.numbers import Floats, Ints
from recopt.space.reference import Distribution
from recopt.space.space import Space
from recopt.spec.features import Special

_MOST_CODES = 5  # at each end of a column
_FEWEST_USES = 5
_FEWEST_AMOUNTS = 8  # among fewer values, such as the terms of a loan, a gap means nothing
_NEIGHBOURS = 5
_SPIKE = 5
_NINES = re.compile(r"9+[6-9]0?")


def special_codes(space: Space) -> list[Finding]:
    """Columns that share a code share one rule, so that a code which is rare in one is known."""
    apart = {i: _apart(space.seen[i]) for i in numbers(space)}
    known = {code for ends in apart.values() for codes, sure in ends if sure for code in codes}
    families: list[tuple[set[float], list[int]]] = []
    for i, ends in apart.items():
        if own := {code for codes, sure in ends if sure or codes <= known for code in codes}:
            family = next((f for f in families if _can_share(space, f, own, i)), None)
            if family is None:
                families.append((own, [i]))
            else:
                family[0].update(own)
                family[1].append(i)
    return [_finding(space, sorted(codes), members) for codes, members in families]


def _apart(seen: Distribution) -> list[tuple[set[float], bool]]:
    """The outlying values at each end, and whether this column alone shows that they are codes."""
    values, counts, found = seen.values, seen.counts, []
    for step in (1, -1):
        values, counts = values[::step], counts[::step]  # the end in question comes first
        for k in range(min(_MOST_CODES, len(values) - 2), 0, -1):
            if not (values[:k] % 1).any() and (sure := _are_codes(values, counts, k)) is not None:
                found.append((set(values[:k].tolist()), sure))
                if sure:
                    values, counts = values[k:], counts[k:]
                    break
    return found


def _are_codes(values: Floats, counts: Ints, k: int) -> bool | None:
    """Whether the first k values are codes; False if they only may be, None if they are not."""
    codes, rest = values[:k], values[k:]
    gap, uses = abs(rest[0] - codes[-1]), counts[:k].max()
    is_spike = uses >= _SPIKE * counts[k : k + _NEIGHBOURS].mean()
    is_common = uses >= _FEWEST_USES and (counts[:k] > 1).mean() >= 0.5
    if codes.max() < 0 <= rest.min():
        spacing = np.abs(np.diff(rest[: _NEIGHBOURS + 1])).mean()
        if gap >= 2.5 * spacing or (is_spike and len(rest) >= 2 * _FEWEST_AMOUNTS):
            return bool(is_common)
        return None if len(rest) < _FEWEST_AMOUNTS else False
    look_like_codes = all(_NINES.fullmatch(f"{abs(code):.0f}") for code in codes)
    if look_like_codes and gap > np.ptp(rest) / 2:
        return bool(is_common)
    if codes.all() and len(rest) >= _FEWEST_AMOUNTS and gap > 3 * np.ptp(rest):
        return bool(is_common and is_spike)
    return None


def _can_share(space: Space, family: tuple[set[float], list[int]], own: set[float], i: int) -> bool:
    """Whether a column has one of a family's codes, and none of theirs is an amount to another."""

    def are_outside(codes: set[float], j: int, skipped: set[float]) -> bool:
        rest = np.setdiff1d(space.seen[j].values, list(skipped), assume_unique=True)
        return all(code < rest[0] or code > rest[-1] for code in codes)

    codes, members = family
    return (
        bool(codes & own)
        and (codes <= own or are_outside(codes, i, own))
        and (own <= codes or all(are_outside(own, j, codes) for j in members))
    )


def _finding(space: Space, codes: list[float], members: list[int]) -> Finding:
    is_code = np.isin(space.data[:, members], codes)
    rest = space.data[:, members][~is_code]
    low, high = (written(extreme(rest), 7) for extreme in (np.nanmin, np.nanmax))
    return Finding(
        Special(*names_at(space, members), codes=[int(code) for code in codes]),
        f"{is_code.any(axis=1).sum():,} of {len(is_code):,} rows hold such a value, which stands "
        f"apart from the amounts ({low} to {high}).",
    )
