"""The primitives that tie features together: links, guarded linear rows, cardinality limits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recopt.space.features import Kind
from recopt.space.numbers import Bools, Floats, are_whole, tidy, tolerance
from recopt.space.schema import Schema
from recopt.spec.base import Rule


@dataclass(frozen=True)
class Links:
    """A sparse link matrix: for each follower, sources first, its (source, rate) pairs."""

    schema: Schema
    sources: dict[int, tuple[tuple[int, float], ...]]

    @cached_property
    def features(self) -> frozenset[int]:
        leaders = (source for pairs in self.sources.values() for source, _ in pairs)
        return frozenset((*self.sources, *leaders))

    def push(self, follower: int, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """What the links add to a follower, and the largest term in that sum."""
        total = largest = np.zeros(new.shape[:-1])
        for source, rate in self.sources[follower]:
            total = total + rate * np.nan_to_num(new[..., source] - old[..., source])
            size = abs(rate) * np.fmax(np.abs(new[..., source]), np.abs(old[..., source]))
            largest = np.fmax(largest, size)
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
        """Each feature's change less what links added; exactly 0 where they explain it all."""
        own = np.nan_to_num(new - old)
        for follower in self.sources:
            pushed = self.push(follower, old, new)[0]
            rest = own[..., follower] - pushed
            noise = self.tolerance(follower, old, new) * (pushed != 0)
            own[..., follower] = np.where(np.abs(rest) <= noise, 0.0, rest)
        return own

    def follow(self, old: Floats, new: Floats, own: Floats) -> Floats:
        """`new`, with each follower at its old value plus its own action plus its links."""
        new = new.copy()
        for follower in self.sources:
            pushed, largest = self.push(follower, old, new)
            start, change = old[..., follower], own[..., follower] + pushed
            moved = tidy(start + change, np.fmax(largest, np.abs(start)))
            new[..., follower] = np.where(change == 0, start, moved)
        return new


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
    """At most `most` of the features in the mask `among` have an own action."""

    rule: Rule
    among: Bools
    most: int

    def holds(self, own: Floats) -> Bools:
        return np.count_nonzero(own[..., self.among], axis=-1) <= self.most
