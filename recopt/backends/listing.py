"""Count one row's actions, and list those up to a cost in chunks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recopt.numerics import Floats, Ints, tolerance
from recopt.space.reach import own_reach
from recopt.space.space import Space

_CHUNK_CELLS = 2**18


def rough_counts(space: Space, old: Floats, low: Floats, high: Floats) -> Floats:
    """Each feature's own actions, doing nothing included: at most a few too many."""
    counts = np.ones(len(old))
    bundled = _bundle_moves(space, old, low, high)
    for i in _acting(space, old):
        domain = space.domains[i]
        if i in bundled:
            counts[i] += len(bundled[i])
        elif i not in space.links.sources:
            counts[i] = domain.count(old[i], low[i], high[i])
        elif domain.step:  # even a follower that cannot move may act, to cancel its links
            least, most = _own_range(space, i, old, low, high)
            counts[i] = np.floor((most - least) / domain.step) + 2
        else:
            counts[i] = space.value_domains[i].count(old[i], low[i], high[i]) + 1
    return counts


def exact_counts(space: Space, old: Floats, low: Floats, high: Floats) -> Floats:
    """As `rough_counts`, which must be finite, by listing them."""
    counts = np.ones(len(old))
    for i, options in _options(space, old, low, high).items():
        counts[i] += len(options)
    return counts


def combinations(space: Space, counts: Floats) -> float:
    """How many ways there are to combine own actions within the limits on changes."""
    among, most = _limits(space, counts)
    limited = np.flatnonzero(among.any(axis=1) & (counts > 1)).tolist()
    limited.sort(key=lambda i: tuple(among[i]))
    ways = {(0,) * len(most): 1.0}  # by the changes made under each limit that is still open
    for k, i in enumerate(limited):
        is_open = among[limited[k + 1 :]].any(axis=0)
        before, ways = ways, defaultdict(float)
        for key, count in before.items():
            used = np.array(key)
            ways[tuple(used * is_open)] += count
            if (used + among[i] <= most).all():
                ways[tuple((used + among[i]) * is_open)] += count * float(counts[i] - 1)
    with np.errstate(over="ignore"):
        return float(sum(ways.values()) * np.prod(counts[~among.any(axis=1)]))


class Listing:
    """A row's actions as a tree: a child adds one own action, on a later feature than any before.

    An *option* is one own action. A node is a row of `choices`, with an entry for each feature
    that can act: its new value, or what a follower with a step adds, or NaN. A node's *floor* is
    at most its cost and its children's floors. The options of a bundle are those of its first
    feature that can act, and fill in the entries of all.
    """

    def __init__(self, space: Space, old: Floats, low: Floats, high: Floats) -> None:
        found = _options(space, old, low, high)
        self.space, self.old, self.features = space, old, np.array(list(found), dtype=int)
        sizes = [len(each) for each in found.values()]
        self._first = np.cumsum([0, *sizes])
        place = {i: k for k, i in enumerate(found)}
        self._bundles = [
            ([place[i] for i in members], found[members[0]])
            for bundle in space.bundles
            if (members := [i for i in found if i in bundle.features])
        ]
        options = [each if each.ndim == 1 else each[:, 0] for each in found.values()]
        self._value = np.concatenate([[], *options])
        self._column = np.arange(len(options)).repeat(sizes)
        counts = np.ones(len(old))
        counts[self.features] += sizes
        among, self._most = _limits(space, counts)
        self._among = among[self.features]
        self._chunk = max(1, _CHUNK_CELLS // max(len(options), 16))
        # What a follower costs depends on the others' actions, so it counts for nothing here.
        direct = {
            i: k for k, i in enumerate(self.features.tolist()) if i not in space.links.sources
        }
        self._option_floor = np.zeros(len(self._value))
        for i, k in direct.items():
            self._option_floor[self._column == k] = space.cost.lower_curves[i](old[i], options[k])
        terms = (
            replace(
                t, curves={direct[i]: t.curves[i] for i in t.curves if i in direct}, mixing=None
            )
            for t in space.cost.terms
        )
        self._direct_cost = replace(space.cost, terms=tuple(terms))
        self.size = combinations(space, counts)

    def up_to(self, top: float) -> Iterator[tuple[Floats, Floats]]:
        """Chunks of nodes and their floors: all up to `top`, and the children of those."""
        root, floor = np.full((1, len(self.features)), np.nan), np.zeros(1)
        yield root, floor
        yield from self._below(root, floor, np.full(1, -1), top)

    def points(self, choices: Floats) -> Floats:
        """The rows that nodes lead to."""
        space, old = self.space, self.old
        points = np.tile(old, (len(choices), 1))
        points[:, self.features] = np.where(np.isnan(choices), old[self.features], choices)
        for i in space.links.sources:
            chosen = np.fmax.reduce(choices[:, self.features == i], axis=1, initial=np.nan)
            own = np.nan_to_num(chosen) if space.domains[i].step else 0.0
            landed = space.links.landing(i, old, points, own)
            points[:, i] = np.where(np.isnan(chosen) | bool(space.domains[i].step), landed, chosen)
        return space.derive(old, points)

    def _below(
        self, parents: Floats, floors: Floats, last: Ints, top: float
    ) -> Iterator[tuple[Floats, Floats]]:
        start = self.old[self.features]
        for parent, option in self._pairs(parents, last):
            choices, column = parents[parent], self._column[option]
            choices[np.arange(len(parent)), column] = self._value[option]
            for members, moves in self._bundles:
                at = np.flatnonzero(column == members[0])
                choices[at[:, None], members] = moves[option[at] - self._first[members[0]]]
            floor = self._direct_cost(start, np.where(np.isnan(choices), start, choices))
            floor = np.maximum(floor, np.maximum(floors[parent], self._option_floor[option]))
            yield choices, floor
            if (kept := floor <= top).any():
                yield from self._below(choices[kept], floor[kept], column[kept], top)

    def _pairs(self, parents: Floats, last: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Chunks of parents, each with an option that comes later and that the limits leave."""
        is_full = ~np.isnan(parents) @ self._among >= self._most
        pending = np.arange(len(parents))
        while len(pending):
            full = is_full[pending[0]]
            is_alike = (is_full[pending] == full).all(axis=1)
            group, pending = pending[is_alike], pending[~is_alike]
            options = np.flatnonzero(~self._among[:, full].any(axis=1)[self._column])
            later = len(options) - np.searchsorted(self._column[options], last[group], "right")
            ends = np.cumsum(later)
            for first in range(0, ends[-1], self._chunk):
                pair = np.arange(first, min(first + self._chunk, ends[-1]))
                place = np.searchsorted(ends, pair, "right")
                yield group[place], options[pair - ends[place]]


def _acting(space: Space, old: Floats) -> list[int]:
    """The features with a choice. A group whose column is pushed chooses among levels."""
    return [
        i
        for i, domain in enumerate(space.domains)
        if (domain.acts or i in space.links.follower_tables) and not domain.is_stuck(old[i])
    ]


def _options(space: Space, old: Floats, low: Floats, high: Floats) -> dict[int, Floats]:
    bundled = _bundle_moves(space, old, low, high)
    return {
        i: bundled[i] if i in bundled else _own_actions(space, i, old, low, high)
        for i in _acting(space, old)
    }


def _bundle_moves(space: Space, old: Floats, low: Floats, high: Floats) -> dict[int, Floats]:
    """For the first feature of a bundle that can act, its moves; for the others, nothing."""
    found: dict[int, Floats] = {}
    acting = _acting(space, old) if space.bundles else []
    for bundle in space.bundles:
        if members := [i for i in acting if i in bundle.features]:
            columns = [bundle.features.index(i) for i in members]
            moves = bundle.destinations(space.domains, old)[:, columns]
            found |= dict.fromkeys(members, np.empty(0))
            found[members[0]] = moves[((low[members] <= moves) & (moves <= high[members])).all(1)]
    return found


def _limits(space: Space, counts: Floats) -> tuple[Ints, Ints]:
    """Features by limits: whose every option counts against which; and the most under each."""
    most = np.array([limit.most for limit in space.limits], dtype=np.int64)
    among = np.array([limit.among for limit in space.limits], dtype=np.int64)
    among = among.reshape(len(most), len(space.domains)).T
    among[list(space.links.follower_tables)] = 0
    for members in (list(bundle.features) for bundle in space.bundles):
        acting = [i for i in members if space.domains[i].acts]
        among[members] = among[acting].all(axis=0) & (counts[members, None] > 1)
    return among, most


def _own_range(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    least, most = own_reach(space, i, old, low, high)
    noise = float(tolerance(least, most, old[i], scale=space.domains[i].step))
    return least - noise, most + noise


def _own_actions(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> Floats:
    step, follows = space.domains[i].step, i in space.links.sources
    if follows and step:
        least, most = _own_range(space, i, old, low, high)
        actions = np.arange(np.ceil(least / step), np.floor(most / step) + 1) * step
        return actions[actions != 0]
    values = space.value_domains[i].listing(old[i], low[i], high[i])
    return values if follows else values[values != old[i]]
