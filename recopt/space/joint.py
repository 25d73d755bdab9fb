"""The primitives that tie features together: links, guarded linear rows, cardinality limits."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from recopt.data.features import Kind
from recopt.data.schema import Schema
from recopt.numerics import Bools, Floats, Ints, are_whole, tidy, tolerance
from recopt.spec.base import Rule


class Push(NamedTuple):
    """One link into a follower: it adds `rate` times the change of `source`.

    If the source is one column of a group, `table` holds that column's 0 or 1 at each level.
    """

    source: int
    rate: float
    table: Floats | None


@dataclass(frozen=True)
class Links:
    """A sparse link matrix: for each follower, sources first, its (source, rate) pairs.

    An ordinal counts by rank. An end that is one column of a group has that column's 0 or 1 at
    each level: a source in `source_tables`, which runs parallel to `sources` and has None for
    other ends, and a follower in `follower_tables`.
    """

    schema: Schema
    sources: dict[int, tuple[tuple[int, float], ...]]
    source_tables: dict[int, tuple[Floats | None, ...]] = field(default_factory=dict)
    follower_tables: dict[int, Floats] = field(default_factory=dict)

    @cached_property
    def features(self) -> frozenset[int]:
        leaders = (source for pairs in self.sources.values() for source, _ in pairs)
        return frozenset((*self.sources, *leaders))

    def into(self, follower: int) -> list[Push]:
        """The source, the rate and the source's table of each link to a follower."""
        pairs = zip(self.sources[follower], self.source_tables[follower], strict=True)
        return [Push(source, rate, table) for (source, rate), table in pairs]

    def push(self, follower: int, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """What the links add to a follower, and the largest term in that sum."""
        total = largest = np.zeros(new.shape[:-1])
        for source, rate, table in self.into(follower):
            start, end = amounts(old[..., source], table), amounts(new[..., source], table)
            total = total + rate * np.nan_to_num(end - start)
            largest = np.fmax(largest, abs(rate) * np.fmax(np.abs(end), np.abs(start)))
        stuck = self.schema.features[follower].is_stuck(old[..., follower])
        return np.where(stuck, 0.0, total), largest

    def tolerance(self, follower: int, old: Floats, new: Floats) -> Floats:
        """How far a follower may be from where its links put it. Whole numbers may not be."""
        sources, rates = zip(*self.sources[follower], strict=True)
        features, tied = self.schema.features, (follower, *sources)
        ends = (old[..., follower], new[..., follower], self.push(follower, old, new)[1])
        slack = tolerance(*ends, scale=features[follower].scale)
        if any(features[i].kind is Kind.REAL for i in tied):
            return slack
        return np.where(are_whole(*rates, *(old[..., i] for i in tied)), 0.0, slack)

    def own_actions(self, old: Floats, new: Floats) -> Floats:
        """Each feature's change less what links added; exactly 0 where they explain it all.

        A derived feature has none. A group whose column follows has that column's, or else, if
        the column is unchanged, its change of level.
        """
        own = new - old
        own = own if np.isfinite(own).all() else np.nan_to_num(own)
        own[..., list(self.schema.derived)] = 0.0
        for follower in self.sources:
            pushed, table = self.push(follower, old, new)[0], self.follower_tables.get(follower)
            start, end = amounts(old[..., follower], table), amounts(new[..., follower], table)
            change = np.nan_to_num(end - start)
            noise = self.tolerance(follower, old, new) * (pushed != 0)
            explained = np.where(change == 0, own[..., follower], 0.0)
            own[..., follower] = np.where(
                np.abs(change - pushed) <= noise, explained, change - pushed
            )
        return own

    def follow(self, old: Floats, new: Floats, own: Floats, held: Bools | None = None) -> Floats:
        """A copy of `new` with each follower at its `landing`, except in the cells `held`."""
        new = new.copy()
        for follower in self.sources:
            landed = self.landing(follower, old, new, own[..., follower])
            if held is not None:
                landed = np.where(held[..., follower], new[..., follower], landed)
            new[..., follower] = landed
        return new

    def landing(self, follower: int, old: Floats, new: Floats, own: Any) -> Floats:
        """A follower's old value plus its own action plus its links; the nearest level there is.

        If a column of a group follows, the group keeps its level in `new` where it has an own
        action, or where that level gives the column the value that it is pushed to.
        """
        (pushed, largest), start = self.push(follower, old, new), old[..., follower]
        if (table := self.follower_tables.get(follower)) is not None:
            chosen, target = new[..., follower], np.rint(amounts(start, table) + pushed)
            distance = np.abs(np.arange(len(table)) - np.expand_dims(start, -1))
            fits = table == np.expand_dims(target, -1)
            nearest = np.where(fits, distance, np.inf).argmin(axis=-1)
            is_pushed = fits.any(axis=-1) & (target != amounts(start, table))
            is_kept = (own != 0) | (is_pushed & (amounts(chosen, table) == target))
            return np.where(is_kept, chosen, np.where(is_pushed, nearest, start))
        feature, change = self.schema.features[follower], own + pushed
        moved = tidy(start + change, np.fmax(largest, np.abs(start)))
        if not feature.is_numeric:
            moved = np.clip(np.rint(moved), 0, feature.known - 1)
        return np.where(change == 0, start, moved)


@dataclass(frozen=True)
class RowTerm:
    """`coefficient` times a feature's value, or times `table` at its level.

    `scale` is the feature's, if it is a real one.
    """

    feature: int
    when: Literal["new", "old", "delta"]
    coefficient: float
    table: Floats | None = None
    scale: float | None = None

    def at(self, values: Any) -> Floats:
        if self.table is None:
            return self.coefficient * values
        return self.coefficient * self.table[np.nan_to_num(values).astype(np.int64)]

    def value(self, old: Floats, new: Floats) -> Floats:
        before = 0.0 if self.when == "new" else self.at(old[..., self.feature])
        if self.when == "old":
            return before + np.zeros(new.shape[:-1])
        return self.at(new[..., self.feature]) - before


@dataclass(frozen=True)
class LinearRow:
    """``sum(terms) + constant <= 0``, or ``== 0``.

    A row over categories holds or does not: it cannot be broken by more or by less.
    """

    terms: tuple[RowTerm, ...]
    constant: float
    is_equality: bool
    is_categorical: bool = False

    @property
    def moving(self) -> tuple[int, ...]:
        """The features whose new value the row reads."""
        return tuple(dict.fromkeys(term.feature for term in self.terms if term.when != "old"))

    def tolerance(self, old: Floats) -> Floats:
        """By how much the left side may miss 0, for each old row and any action.

        It is 0 on whole numbers. Otherwise it is 1e-9 of the largest coefficient times its
        feature's scale, plus the last bits of the constant and of the terms at `old`.
        """
        at_rest = [term.at(old[..., term.feature]) for term in self.terms]
        size = sum(map(np.abs, at_rest), np.full(old.shape[:-1], abs(self.constant)))
        scale = max((abs(t.coefficient) * (t.scale or 1.0) for t in self.terms), default=0.0)
        slack = tolerance(size, scale=scale)
        if any(term.scale for term in self.terms):
            return slack
        numbers = (self.constant, *(term.coefficient for term in self.terms), *at_rest)
        return np.where(are_whole(*numbers), 0.0, slack)

    def value(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """The left side, and the tolerance that it is held to."""
        values = [term.value(old, new) for term in self.terms]
        return sum(values, np.full((), self.constant)), self.tolerance(old)

    def excess(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        value, slack = self.value(old, new)
        return (np.abs(value) if self.is_equality else value), slack

    def holds(self, old: Floats, new: Floats) -> Bools:
        excess, slack = self.excess(old, new)
        return excess <= slack

    def unreadable(self, schema: Schema, old: Floats) -> Bools:
        stuck = [schema.features[t.feature].is_stuck(old[..., t.feature]) for t in self.terms]
        return np.logical_or.reduce(stuck)


@dataclass(frozen=True)
class GuardedRow:
    """A linear row that must hold whenever its `guard`, if it has one, does."""

    rule: Rule
    row: LinearRow
    guard: LinearRow | None = None

    @property
    def moving(self) -> tuple[int, ...]:
        return self.row.moving + (self.guard.moving if self.guard else ())

    def is_broken_before(self, schema: Schema, old: Floats) -> Bools:
        broken = ~self.row.holds(old, old) & ~self._unreadable(schema, old)
        return broken & self.guard.holds(old, old) if self.guard else broken

    def allowance(self, schema: Schema, old: Floats) -> Floats:
        """By how much each row may break this: by what it already does, or inf if waived."""
        broken = self.is_broken_before(schema, old)
        waivable = self.guard is not None or self.row.is_categorical
        already = np.where(broken, np.inf if waivable else self.row.excess(old, old)[0], 0.0)
        return np.where(self._unreadable(schema, old), np.inf, already)

    def holds(self, schema: Schema, old: Floats, new: Floats) -> Bools:
        allowance = self.allowance(schema, old)
        excess, slack = self.row.excess(old, new)
        kept = np.isinf(allowance) | (excess <= allowance + slack)
        return kept | ~self.guard.holds(old, new) if self.guard else kept

    def _unreadable(self, schema: Schema, old: Floats) -> Bools:
        stuck = self.row.unreadable(schema, old)
        return stuck | self.guard.unreadable(schema, old) if self.guard else stuck


@dataclass(frozen=True)
class Limit:
    """At most `most` of the features in the mask `among` have an own action.

    The features of each of `groups` count once between them.
    """

    rule: Rule
    among: Bools
    most: int
    groups: tuple[tuple[int, ...], ...] = ()

    @property
    def bundles(self) -> tuple[tuple[int, ...], ...]:
        return self.groups

    def count(self, own: Floats) -> Ints:
        acts = (own != 0) & self.among
        count = np.count_nonzero(acts, axis=-1)
        for members in self.groups:
            count = count - np.maximum(np.count_nonzero(acts[..., list(members)], axis=-1) - 1, 0)
        return count

    def holds(self, own: Floats) -> Bools:
        return self.count(own) <= self.most


def amounts(values: Floats, table: Floats | None) -> Floats:
    """What an end of a link counts as: its values, or `table` at its levels."""
    if table is None:
        return values
    levels = np.rint(np.clip(np.nan_to_num(values), 0, len(table) - 1)).astype(np.int64)
    return np.where(np.isnan(values), np.nan, table[levels])
