"""Count one row's actions, and list those up to a cost in chunks.

An *option* is one own action of one feature. A joint action's options count as those of its first
feature that can act. In every function, `low` and `high` are the row's reach by feature.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recopt.numerics import Floats, Ints, tolerance
from recopt.space.costs import CompiledCost
from recopt.space.reach import own_reach
from recopt.space.space import Space

_CHUNK_CELLS = 2**18


def rough_counts(space: Space, old: Floats, low: Floats, high: Floats) -> Floats:
    """By feature, its options plus one for doing nothing; perhaps a few too many, or inf."""
    counts = np.ones(len(old))
    joint_options = _joint_options(space, old, low, high)
    for i in _acting(space, old):
        domain = space.domains[i]
        if i in joint_options:
            counts[i] += len(joint_options[i])
        elif i not in space.followers:
            counts[i] = domain.count(old[i], low[i], high[i])
        elif domain.step:  # even a follower that cannot move may act, to cancel its links
            least, most = _own_range(space, i, old, low, high)
            counts[i] = np.floor((most - least) / domain.step) + 2
        else:
            counts[i] = space.value_domains[i].count(old[i], low[i], high[i]) + 1
    return counts


def exact_counts(space: Space, old: Floats, low: Floats, high: Floats) -> Floats:
    """The same counts, found by listing the options. The `rough_counts` must be finite."""
    counts = np.ones(len(old))
    for i, options in _options(space, old, low, high).items():
        counts[i] += len(options)
    return counts


def combinations(space: Space, counts: Floats) -> float:
    """In how many ways the options can be combined within the limits on changes.

    This is dynamic programming over the limited features. A state is the number of changes made
    under each limit; a limit that no later feature is under is forgotten, which merges states.
    """
    among, most = _limits(space, counts)
    is_limited = among.any(axis=1)
    limited = np.flatnonzero(is_limited & (counts > 1)).tolist()
    limited.sort(key=lambda i: tuple(among[i]))  # so that limits are forgotten early
    totals = {(0,) * len(most): 1.0}
    for k, i in enumerate(limited):
        is_remembered = among[limited[k + 1 :]].any(axis=0)
        next_totals: dict[tuple[int, ...], float] = defaultdict(float)
        for state, total in totals.items():
            if_idle = np.array(state)
            if_acting = if_idle + among[i]
            next_totals[tuple(np.where(is_remembered, if_idle, 0))] += total
            if (if_acting <= most).all():
                options = float(counts[i] - 1)
                next_totals[tuple(np.where(is_remembered, if_acting, 0))] += total * options
        totals = next_totals
    with np.errstate(over="ignore"):
        return float(sum(totals.values()) * np.prod(counts[~is_limited]))


class Listing:
    """A row's actions as a tree: a child adds one option, on a later feature than any before.

    A node is a line of `choices`, with a column for each of `features`. An entry is the feature's
    new value, or what a follower with a step adds itself, or NaN for no own action. A node's
    *bound* is at most its cost, and at most its children's bounds.

    Attributes
    ----------
    features
        Those that can act.
    size
        The number of nodes.
    """

    def __init__(self, space: Space, old: Floats, low: Floats, high: Floats) -> None:
        self.space = space
        self.old = old
        by_feature = _options(space, old, low, high)
        self.features = np.array(list(by_feature), dtype=int)
        column_of = {i: column for column, i in enumerate(by_feature)}
        self._chunk = max(1, _CHUNK_CELLS // max(len(by_feature), 16))

        # The options of all features are numbered through. For a joint one, `_value` has that of
        # its first feature, and `_joint` has its columns and its options for all of those.
        values = [each if each.ndim == 1 else each[:, 0] for each in by_feature.values()]
        sizes = [len(each) for each in values]
        self._value = np.concatenate([[], *values])
        self._column = np.arange(len(values)).repeat(sizes)
        self._first_option = np.cumsum([0, *sizes])
        self._joint = []
        for group in space.action_groups:
            acting = [i for i in by_feature if i in group]
            if acting:
                self._joint.append(([column_of[i] for i in acting], by_feature[acting[0]]))

        counts = np.ones(len(old))
        counts[self.features] += sizes
        self.size = combinations(space, counts)
        among, self._most = _limits(space, counts)
        self._among = among[self.features]

        # What a follower costs depends on the others' actions, so it adds nothing to a bound.
        priced = {i: column for i, column in column_of.items() if i not in space.followers}
        self._cost_of_columns = _cost_by_column(space.cost, priced)
        self._option_bound = np.zeros(len(self._value))
        for i, column in priced.items():
            charges = space.cost.lower_curves[i](old[i], values[column])
            self._option_bound[self._column == column] = charges

    def up_to(self, top: float) -> Iterator[tuple[Floats, Floats]]:
        """Chunks of nodes with their bounds: all with a bound up to `top`, and their children."""
        root = np.full((1, len(self.features)), np.nan)
        bound = np.zeros(1)
        yield root, bound
        yield from self._descendants(root, bound, np.full(1, -1), top)

    def points(self, choices: Floats) -> Floats:
        """The points, nodes by features, that some nodes lead to."""
        space, old = self.space, self.old
        points = np.tile(old, (len(choices), 1))
        points[:, self.features] = np.where(np.isnan(choices), old[self.features], choices)
        if not space.followers:
            return space.derive(old, points)
        own = np.zeros(points.shape)
        is_held = np.zeros(points.shape, dtype=bool)
        for column, i in enumerate(self.features.tolist()):
            if i not in space.followers:
                continue
            if space.domains[i].step:
                own[:, i] = np.nan_to_num(choices[:, column])
            else:
                is_held[:, i] = ~np.isnan(choices[:, column])
        return space.follow(old, points, own, is_held)

    def _descendants(
        self, parents: Floats, parent_bounds: Floats, last_column: Ints, top: float
    ) -> Iterator[tuple[Floats, Floats]]:
        """Depth first, in chunks. `last_column` is where each parent has its last choice."""
        start = self.old[self.features]
        for parent, option in self._extensions(parents, last_column):
            choices, column = parents[parent], self._column[option]
            choices[np.arange(len(parent)), column] = self._value[option]
            for columns, joint_options in self._joint:
                takers = np.flatnonzero(column == columns[0])
                taken = option[takers] - self._first_option[columns[0]]
                choices[takers[:, None], columns] = joint_options[taken]
            cost = self._cost_of_columns(start, np.where(np.isnan(choices), start, choices))
            bounds = np.maximum(cost, np.maximum(parent_bounds[parent], self._option_bound[option]))
            yield choices, bounds
            is_kept = bounds <= top
            if is_kept.any():
                yield from self._descendants(
                    choices[is_kept], bounds[is_kept], column[is_kept], top
                )

    def _extensions(self, parents: Floats, last_column: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Chunks of pairs: a parent, and an option in a later column that the limits allow it."""
        changes = ~np.isnan(parents) @ self._among  # parents by limits
        is_full = changes >= self._most
        pending = np.arange(len(parents))
        while len(pending):
            # Parents that have used up the same limits choose from the same options.
            full_limits = is_full[pending[0]]
            is_alike = (is_full[pending] == full_limits).all(axis=1)
            group, pending = pending[is_alike], pending[~is_alike]
            is_column_barred = self._among[:, full_limits].any(axis=1)
            options = np.flatnonzero(~is_column_barred[self._column])

            # Each parent takes the tail of `options`. The pairs are numbered through, by parent.
            first_later = np.searchsorted(self._column[options], last_column[group], "right")
            stop_pair = np.cumsum(len(options) - first_later)
            for first in range(0, stop_pair[-1], self._chunk):
                pairs = np.arange(first, min(first + self._chunk, stop_pair[-1]))
                owners = np.searchsorted(stop_pair, pairs, "right")
                from_the_end = pairs - stop_pair[owners]  # negative
                yield group[owners], options[from_the_end]


def _cost_by_column(cost: CompiledCost, column_of: dict[int, int]) -> CompiledCost:
    """A lower bound on the cost that reads only some features, each in its column."""
    terms = []
    for term in cost.terms:
        curves = {column_of[i]: curve for i, curve in term.curves.items() if i in column_of}
        terms.append(replace(term, curves=curves, mixing=None))
    return replace(cost, terms=tuple(terms))


def _acting(space: Space, old: Floats) -> list[int]:
    """The features with a choice. A group whose column is pushed chooses among levels."""
    return [
        i
        for i, domain in enumerate(space.domains)
        if (domain.acts or i in space.follower_columns) and not domain.is_stuck(old[i])
    ]


def _options(space: Space, old: Floats, low: Floats, high: Floats) -> dict[int, Floats]:
    """The options of each feature that can act."""
    joint_options = _joint_options(space, old, low, high)
    return {
        i: joint_options[i] if i in joint_options else _own_options(space, i, old, low, high)
        for i in _acting(space, old)
    }


def _joint_options(space: Space, old: Floats, low: Floats, high: Floats) -> dict[int, Floats]:
    """For the first acting feature of each joint action: options by its acting features.

    The others get an empty array.
    """
    found: dict[int, Floats] = {}
    for action in space.joint_actions:
        acting = [i for i in _acting(space, old) if i in action.features]
        if not acting:
            continue
        columns = [action.features.index(i) for i in acting]
        moves = action.destinations(space.domains, old)[:, columns]
        is_in_reach = ((low[acting] <= moves) & (moves <= high[acting])).all(axis=1)
        found[acting[0]] = moves[is_in_reach]
        for i in acting[1:]:
            found[i] = np.empty(0)
    return found


def _own_options(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> Floats:
    step = space.domains[i].step
    is_follower = i in space.followers
    if is_follower and step:
        least, most = _own_range(space, i, old, low, high)
        actions = np.arange(np.ceil(least / step), np.floor(most / step) + 1) * step
        return actions[actions != 0]
    values = space.value_domains[i].listing(old[i], low[i], high[i])
    # For a follower, keeping its old value against its links is an action too.
    return values if is_follower else values[values != old[i]]


def _own_range(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    """The least and the most that a follower's own action may add, widened for rounding."""
    least, most = own_reach(space, i, old, low, high)
    noise = float(tolerance(least, most, old[i], scale=space.domains[i].step))
    return least - noise, most + noise


def _limits(space: Space, counts: Floats) -> tuple[Ints, Ints]:
    """Features by limits, 1 where all of a feature's options count; and the most under each limit.

    An option that only may count is listed, and `Space.allows` has the last word.
    """
    most = np.array([limit.most for limit in space.limits], dtype=np.int64)
    among = np.array([limit.among for limit in space.limits], dtype=np.int64)
    among = among.reshape(len(most), len(space.domains)).T
    among[list(space.follower_columns)] = 0  # their links alone may lead to a level
    for group in space.action_groups:
        acting = [i for i in group if space.domains[i].acts]
        has_the_options = counts[group, None] > 1
        among[group] = among[acting].all(axis=0) & has_the_options
    return among, most
