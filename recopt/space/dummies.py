"""Find 0/1 columns that spell one category, in time that is linear in the size of the table."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from recopt.space.numbers import Bools
from recopt.space.space import Space
from recopt.spec.arguments import Name

_SEPARATOR = re.compile(r"[\W_]+")
_FEWEST_ROWS = 20
# Independent flags would be set together this often. That they never are has a chance of e^-10.
MISSED_MEETINGS = 10


def dummy_groups(space: Space) -> dict[str, list[Name]]:
    """A free name for each group that no rule covers and that an action could break."""
    groups: dict[str, list[Name]] = {}
    for prefix, members in likely_groups(space, flags_of(space)):
        if space.movable[members].any():
            name = free_name(prefix or "group", space, groups)
            groups[name] = [space.schema.features[i].name for i in members]
    return groups


def flags_of(space: Space) -> dict[int, Bools]:
    """Where each 0/1 column is set, of those that no rule ties to another feature."""
    return {i: space.data[:, i] == 1 for i in range(len(space.schema)) if _is_flag(space, i)}


def likely_groups(space: Space, flags: dict[int, Bools]) -> list[tuple[str, list[int]]]:
    """Groups of flags whose names begin alike, with that beginning; then groups of neighbours."""
    flags, found = dict(flags), []
    for prefix, members in _by_prefix(space, flags):
        if all(i in flags for i in members) and is_group([flags[i] for i in members]):
            found.append((prefix, members))
            for i in members:
                del flags[i]
    return found + [("", run) for run in _runs(flags) if is_group([flags[i] for i in run])]


def free_name(stem: str, space: Space, taken: Collection[Name]) -> str:
    name, count = stem, len(taken)
    while name in taken or name in space.schema.positions:
        count += 1
        name = f"{stem}_{count}"
    return name


def _is_flag(space: Space, i: int) -> bool:
    feature, seen = space.schema.features[i], space.seen[i]
    if feature.encoding != "plain" or feature.is_ignored or i in space.coupled:
        return False
    is_binary = set(seen.values[:3].tolist()) <= {0, 1} and seen.size == len(space.data)
    return is_binary and (feature.is_numeric or feature.levels == (0, 1))


def _by_prefix(space: Space, flags: dict[int, Bools]) -> list[tuple[str, list[int]]]:
    """The flags whose names begin alike, up to a separator; the shortest beginnings first."""
    sharing: dict[str, list[int]] = {}
    for i in flags:
        name = str(space.schema.features[i].name)
        for separator in _SEPARATOR.finditer(name, 1):
            sharing.setdefault(name[: separator.start()], []).append(i)
    return sorted(sharing.items(), key=lambda pair: len(pair[0]))


def _runs(flags: dict[int, Bools]) -> Iterator[list[int]]:
    """Stretches of neighbouring flags of which no two are set in one row."""
    run: list[int] = []
    taken = np.zeros(0, dtype=bool)
    for i, flag in flags.items():
        if run and (i != run[-1] + 1 or taken.all() or (taken & flag).any()):
            yield run
            run = []
        taken = taken | flag if run else flag
        run.append(i)
    yield run


def is_group(flags: list[Bools]) -> bool:
    if len(flags) < 2 or (counts := np.sum(flags, axis=0)).max() > 1:
        return False
    shares = np.mean(flags, axis=1)
    meetings = len(counts) * (shares.sum() ** 2 - (shares**2).sum()) / 2
    is_complete = counts.all() and len(counts) >= _FEWEST_ROWS and meetings > 1
    return bool(is_complete or meetings >= MISSED_MEETINGS)
