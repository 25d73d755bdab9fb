"""0/1 columns that spell one category (`OneHot`) or one ordinal (`Thermometer`)."""

from collections.abc import Iterable, Iterator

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

CandidateGroup = tuple[type[ColumnGroup], list[int]]  # the rule's class, and the features


def encodings(space: Space) -> list[Finding]:
    """A finding for each group of flags. No flag is in two groups."""
    found = []
    taken: set[int] = set()
    names: list[Name] = []
    for kind, positions in _candidates(space, _flags(space), taken):
        if taken.isdisjoint(positions):
            taken.update(positions)
            name = group_name(names_at(space, positions), space.schema.positions, names)
            names.append(name)
            found += _findings(space, kind, positions, name)
    return found


def _flags(space: Space) -> dict[int, Bools]:
    """For each 0/1 column that no rule couples to another feature, the rows in which it is 1."""
    return {i: space.data[:, i] == 1 for i in range(len(space.schema)) if _is_flag(space, i)}


def _is_flag(space: Space, i: int) -> bool:
    feature = space.schema.features[i]
    seen = space.seen[i]
    if feature.encoding != "plain" or feature.is_ignored or i in space.coupled:
        return False
    is_binary = set(seen.values[:3].tolist()) <= {0, 1} and seen.size == len(space.data)
    return is_binary and (feature.is_numeric or feature.levels == (0, 1))


def _candidates(space: Space, flags: dict[int, Bools], taken: set[int]) -> Iterator[CandidateGroup]:
    """Groups that may overlap, the surest first.

    The caller adds each group that it keeps to `taken`, before it asks for the next.
    """
    if len(flags) < 2:
        return
    pairs = _FlagPairs(flags)
    named_alike = likely_groups([feature.name for feature in space.schema.features], flags)
    for positions in named_alike:
        if sum(map(pairs.count, positions)) == len(space.data):  # each row has one of them set
            yield OneHot, positions
    for is_nested in (pairs.contains, pairs.contains.T):
        for positions in pairs.adjacent_runs(is_nested, taken):
            yield Thermometer, pairs.commonest_first(positions)
    for positions in named_alike:
        yield OneHot, positions

    # Columns that stand apart and are not named alike.
    for positions in pairs.cliques(pairs.excludes, taken):
        if is_group([flags[i] for i in positions]):
            yield OneHot, sorted(positions)
    for positions in pairs.cliques(pairs.contains, taken):
        if len(positions) > 2:  # a nested pair is left to a comparison
            yield Thermometer, positions


class _FlagPairs:
    """How each two flags relate. The matrices are flags by flags, in the order of `flags`.

    Attributes
    ----------
    excludes
        [a, b]: b is set in some row, but in none together with a.
    contains
        [a, b]: b is set only where a is, which independent flags would often break.
    """

    def __init__(self, flags: dict[int, Bools]) -> None:
        self._index = {i: k for k, i in enumerate(flags)}
        columns = list(flags.values())
        rows = len(columns[0])
        both_set = _both_set(columns)
        counts = self._counts = both_set.diagonal()
        self.excludes = (both_set == 0) & (counts > 0)
        breaks_by_chance = np.outer(rows - counts, counts) / rows
        self.contains = (both_set == counts) & (counts < counts[:, None])
        self.contains &= breaks_by_chance >= MISSED_MEETINGS

    def count(self, i: int) -> float:
        """In how many rows feature `i` is set."""
        return self._counts[self._index[i]]

    def commonest_first(self, positions: Iterable[int]) -> list[int]:
        return sorted(positions, key=lambda i: -self.count(i))

    def adjacent_runs(self, related: Bools, taken: set[int]) -> list[list[int]]:
        """Runs of neighbouring flags, outside `taken`, in which each is `related` to the next."""
        index = self._index
        free = index.keys() - taken
        runs: list[list[int]] = []
        for i in sorted(free):
            if i + 1 in free and related[index[i], index[i + 1]]:
                if runs and runs[-1][-1] == i:
                    runs[-1].append(i + 1)
                else:
                    runs.append([i, i + 1])
        return runs

    def cliques(self, related: Bools, taken: set[int]) -> Iterator[list[int]]:
        """From each flag outside `taken`, a greedy group: each is `related` to all after it."""
        by_count = self.commonest_first(self._index)
        for first in by_count:
            if first in taken or self.count(first) == 0:
                continue
            clique = [first]
            may_join = related[self._index[first]]
            if may_join.any():
                for i in by_count:
                    if may_join[self._index[i]] and i not in taken:
                        clique.append(i)
                        may_join = may_join & related[self._index[i]]
            yield clique


def _both_set(flags: list[Bools]) -> Floats:
    """Flags by flags: in how many rows both are set."""
    counts = np.zeros((len(flags), len(flags)))
    chunk_rows = _CELLS_AT_ONCE // len(flags)
    for start in range(0, len(flags[0]), chunk_rows):
        chunk = np.array([flag[start : start + chunk_rows] for flag in flags], dtype=np.float32)
        counts += chunk @ chunk.T
    return counts


def _findings(
    space: Space, kind: type[ColumnGroup], positions: list[int], name: Name
) -> list[Finding]:
    """The finding for one group, if any. A group with unlike rules cannot become one feature."""
    columns = names_at(space, positions)
    rows = kept_by(len(space.data), len(space.data))
    is_alike = _have_alike_rules(space, positions)
    if kind is Thermometer:
        if not is_alike:
            return []  # the search for orders states each step
        evidence = f"In {rows}, each of these is set only if those before it are."
        return [Finding(kind(*columns, name=name), evidence)]
    is_complete = bool(space.data[:, positions].any(axis=1).all())
    evidence = f"In {rows}, {'exactly' if is_complete else 'at most'} one of these is set."
    count = as_expression(sum(map(new, columns)))
    limit = count == 1 if is_complete else count <= 1
    if is_alike:
        return [Finding(kind(*columns, name=name), evidence, fallback=limit)]
    return [Finding(limit, f"{evidence} They have rules of their own, so this is no OneHot.")]


def _have_alike_rules(space: Space, positions: list[int]) -> bool:
    """Whether the rules about these columns would mean the same about one feature made of them."""

    def change_limits(i: int) -> list[Rule]:
        return [rule for rule in space.rules_about[i] if isinstance(rule, MaxChanges)]

    first = positions[0]
    return all(
        all(isinstance(rule, _FIT_FOR_GROUPS) for rule in space.rules_about[i])
        and space.movable[i] == space.movable[first]
        and change_limits(i) == change_limits(first)
        for i in positions
    )
