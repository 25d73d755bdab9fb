"""0/1 columns that spell one category (`OneHot`) or one ordinal (`Thermometer`)."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from recopt.numerics import Bools, Floats
from recopt.space.dummies import MISSED_MEETINGS, group_name, is_group, likely_groups
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.base import Rule
from recopt.spec.expressions import FeatureComparison, as_expression, new
from recopt.spec.features import ColumnGroup, Integer, OneHot, Special, Thermometer
from recopt.spec.rules import Actionable, Immutable, MaxChanges
from recopt.suggest.evidence import Finding, kept_by, names_at

# A rule on a column of a group speaks of the whole group. These mean the same either way.
_FIT_FOR_GROUPS = (Actionable, Immutable, Integer, Special, MaxChanges, FeatureComparison)
_CELLS_AT_ONCE = 2**22

Group = tuple[type[ColumnGroup], list[int]]


def encodings(space: Space) -> list[Finding]:
    flags, found = _flags(space), []
    taken: set[int] = set()
    names: list[Name] = []
    for kind, members in _candidates(space, flags, taken):
        if taken.isdisjoint(members):
            taken.update(members)
            names.append(group_name(names_at(space, members), space.schema.positions, names))
            found += _findings(space, kind, members, names[-1])
    return found


def _flags(space: Space) -> dict[int, Bools]:
    """Where each 0/1 column is set, of those that no rule ties to another feature."""
    return {i: space.data[:, i] == 1 for i in range(len(space.schema)) if _is_flag(space, i)}


def _is_flag(space: Space, i: int) -> bool:
    feature, seen = space.schema.features[i], space.seen[i]
    if feature.encoding != "plain" or feature.is_ignored or i in space.coupled:
        return False
    is_binary = set(seen.values[:3].tolist()) <= {0, 1} and seen.size == len(space.data)
    return is_binary and (feature.is_numeric or feature.levels == (0, 1))


def _candidates(space: Space, flags: dict[int, Bools], taken: set[int]) -> Iterator[Group]:
    """Groups that may overlap, the surest first. The caller adds those it keeps to `taken`."""
    if len(flags) < 2:
        return
    place = {i: k for k, i in enumerate(flags)}
    meetings = _meetings(list(flags.values()))
    counts, total = meetings.diagonal(), len(space.data)
    # within[a, b]: a is set only where b is, which independent flags would often break.
    by_chance = np.outer(counts, total - counts) / total
    within = (meetings == counts[:, None]) & (counts[:, None] < counts)
    within &= by_chance >= MISSED_MEETINGS

    likely = likely_groups([feature.name for feature in space.schema.features], flags)
    for members in likely:
        if counts[[place[i] for i in members]].sum() == total:
            yield OneHot, members
    for nested in (within.T, within):
        free = (i for i in flags if i not in taken and i + 1 in flags and i + 1 not in taken)
        links = [i for i in free if nested[place[i], place[i + 1]]]
        for _, run in groupby(enumerate(links), key=lambda pair: pair[1] - pair[0]):
            members = [i for _, i in run]
            members.append(members[-1] + 1)
            yield Thermometer, sorted(members, key=lambda i: -counts[place[i]])
    yield from ((OneHot, members) for members in likely)

    # Columns that stand apart and are not named alike. A nested pair is left to a comparison.
    by_size = sorted(flags, key=lambda i: -counts[place[i]])
    for kind, fits in ((OneHot, (meetings == 0) & (counts > 0)), (Thermometer, within.T)):
        for first in (i for i in by_size if i not in taken and counts[place[i]]):
            members, joins = [first], fits[place[first]]
            for i in by_size if joins.any() else ():
                if joins[place[i]] and i not in taken:
                    members, joins = [*members, i], joins & fits[place[i]]
            if kind is OneHot and is_group([flags[i] for i in members]):
                yield kind, sorted(members)
            elif kind is Thermometer and len(members) > 2:
                yield kind, members


def _meetings(flags: list[Bools]) -> Floats:
    """In how many rows each two flags are both set."""
    meetings, size = np.zeros((len(flags), len(flags))), _CELLS_AT_ONCE // len(flags)
    for start in range(0, len(flags[0]), size):
        part = np.array([flag[start : start + size] for flag in flags], dtype=np.float32)
        meetings += part @ part.T
    return meetings


def _findings(
    space: Space, kind: type[ColumnGroup], members: list[int], name: Name
) -> list[Finding]:
    columns, rows = names_at(space, members), kept_by(len(space.data), len(space.data))
    first = space.rules_about[members[0]]
    is_alike = all(
        isinstance(rule, _FIT_FOR_GROUPS) for i in members for rule in space.rules_about[i]
    ) and all(
        space.movable[i] == space.movable[members[0]]
        and _limits(space.rules_about[i]) == _limits(first)
        for i in members
    )
    if kind is Thermometer:  # otherwise the search for orders states each step
        evidence = f"In {rows}, each of these is set only if those before it are."
        return [Finding(kind(*columns, name=name), evidence)] if is_alike else []
    is_complete = bool(space.data[:, members].any(axis=1).all())
    evidence = f"In {rows}, {'exactly' if is_complete else 'at most'} one of these is set."
    count = as_expression(sum(map(new, columns)))
    limit = count == 1 if is_complete else count <= 1
    if is_alike:
        return [Finding(kind(*columns, name=name), evidence, limit)]
    return [Finding(limit, f"{evidence} They have rules of their own, so this is no OneHot.")]


def _limits(rules: list[Rule]) -> list[MaxChanges]:
    return [rule for rule in rules if isinstance(rule, MaxChanges)]
