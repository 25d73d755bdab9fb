"""Links: a follower changes by its own action, plus a rate times the change of each source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from recopt.data.features import Kind
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats, are_whole, tidy, tolerance
from recopt.spec.arguments import Name
from recopt.spec.base import Rule
from recopt.spec.rules import Link


class Push(NamedTuple):
    """One link into a follower: it adds `rate` times the change of `source`.

    If the source is one column of a group, `table` holds that column's 0 or 1 at each level.
    """

    source: int
    rate: float
    table: Floats | None


@dataclass(frozen=True)
class Links:
    """All links of a problem. An ordinal counts by rank.

    The methods take encoded rows, with the features along the last axis.

    Attributes
    ----------
    pushes
        The links into each follower. A follower comes after those that it follows.
    columns
        For each follower that is a group with one linked column: that column's 0 or 1 by level.
    """

    schema: Schema
    pushes: dict[int, list[Push]]
    columns: dict[int, Floats]

    @cached_property
    def features(self) -> frozenset[int]:
        """The features at either end of a link."""
        sources = (push.source for pushes in self.pushes.values() for push in pushes)
        return frozenset((*self.pushes, *sources))

    def push(self, follower: int, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """What the links add to a follower, and the largest term in that sum.

        They add nothing to a follower that is missing or special.
        """
        total = largest = np.zeros(new.shape[:-1])
        for source, rate, table in self.pushes[follower]:
            start, end = amounts(old[..., source], table), amounts(new[..., source], table)
            total = total + rate * np.nan_to_num(end - start)
            largest = np.fmax(largest, abs(rate) * np.fmax(np.abs(end), np.abs(start)))
        stuck = self.schema.features[follower].is_stuck(old[..., follower])
        return np.where(stuck, 0.0, total), largest

    def tolerance(self, follower: int, old: Floats, new: Floats) -> Floats:
        """How far a follower may be from where its links put it; 0 if all numbers are whole."""
        features, pushes = self.schema.features, self.pushes[follower]
        _, largest = self.push(follower, old, new)
        slack = tolerance(
            old[..., follower], new[..., follower], largest, scale=features[follower].scale
        )
        involved = [follower, *(push.source for push in pushes)]
        if any(features[i].kind is Kind.REAL for i in involved):
            return slack
        is_exact = are_whole(*(push.rate for push in pushes), *(old[..., i] for i in involved))
        return np.where(is_exact, 0.0, slack)

    def own_actions(self, old: Floats, new: Floats) -> Floats:
        """Each feature's change less what links added; exactly 0 where they explain it all.

        A derived feature has none. A group with a linked column has that column's own action, or,
        if the column is unchanged, its change of level.
        """
        own = new - old
        if not np.isfinite(own).all():
            own = np.nan_to_num(own)
        own[..., list(self.schema.derived)] = 0.0
        for follower in self.pushes:
            pushed, _ = self.push(follower, old, new)
            column = self.columns.get(follower)
            start, end = amounts(old[..., follower], column), amounts(new[..., follower], column)
            change = np.nan_to_num(end - start)
            noise = self.tolerance(follower, old, new) * (pushed != 0)
            is_explained = np.abs(change - pushed) <= noise
            change_of_level = np.where(change == 0, own[..., follower], 0.0)
            own[..., follower] = np.where(is_explained, change_of_level, change - pushed)
        return own

    def follow(self, old: Floats, new: Floats, own: Floats, held: Bools | None = None) -> Floats:
        """A copy of `new` with each follower at its `landing`, except in the cells `held`."""
        new = new.copy()
        for follower in self.pushes:
            landed = self.landing(follower, old, new, own[..., follower])
            if held is not None:
                landed = np.where(held[..., follower], new[..., follower], landed)
            new[..., follower] = landed
        return new

    def landing(self, follower: int, old: Floats, new: Floats, own: Any) -> Floats:
        """A follower's old value, plus its action `own`, plus what its sources in `new` add.

        An ordinal lands on the nearest level that there is.
        """
        pushed, largest = self.push(follower, old, new)
        start = old[..., follower]
        if follower in self.columns:
            return _group_landing(self.columns[follower], start, new[..., follower], pushed, own)
        feature, change = self.schema.features[follower], own + pushed
        moved = tidy(start + change, np.fmax(largest, np.abs(start)))
        if not feature.is_numeric:
            moved = np.clip(np.rint(moved), 0, feature.known - 1)
        return np.where(change == 0, start, moved)


def _group_landing(
    column: Floats, start: Floats, chosen: Floats, pushed: Floats, own: Any
) -> Floats:
    """The level of a group that was at `start`, after links have added `pushed` to its `column`.

    The level `chosen` stands if the group has an own action, or if it gives the column its pushed
    value. Otherwise the group goes to the nearest level that does; if there is none, it stays.
    """
    target = np.rint(amounts(start, column) + pushed)
    fits = column == np.expand_dims(target, -1)
    distance = np.abs(np.arange(len(column)) - np.expand_dims(start, -1))
    nearest = np.where(fits, distance, np.inf).argmin(axis=-1)
    is_pushed = fits.any(axis=-1) & (target != amounts(start, column))
    is_kept = (own != 0) | (is_pushed & (amounts(chosen, column) == target))
    return np.where(is_kept, chosen, np.where(is_pushed, nearest, start))


def amounts(values: Floats, table: Floats | None) -> Floats:
    """What an end of a link counts as: its values, or `table` at its levels."""
    if table is None:
        return values
    levels = np.rint(np.clip(np.nan_to_num(values), 0, len(table) - 1)).astype(np.int64)
    return np.where(np.isnan(values), np.nan, table[levels])


def compile_links(schema: Schema, rules: Sequence[Rule], immutable: set[int]) -> Links:
    """Compile the `Link` rules. A cycle, or a link into an `immutable` feature, is refused."""
    pushes: dict[int, list[Push]] = {}
    columns: dict[int, Floats] = {}
    first: dict[int, Link] = {}
    for rule in rules:
        if not isinstance(rule, Link):
            continue
        source, follower = (schema.position(name, rule) for name in rule.names)
        source_table, follower_table = (_link_table(schema, name, rule) for name in rule.names)
        if first.setdefault(follower, rule).follower != rule.follower:
            raise SpecError(
                f"{first[follower]!r} and {rule!r} both move the group "
                f"{schema.features[follower].name!r}. Let only one of its columns follow."
            )
        if follower in immutable:
            raise SpecError(
                f"{rule!r} would move {rule.follower!r}, which is immutable. "
                f"State Indirect({rule.follower!r}) instead."
            )
        pushes.setdefault(follower, []).append(Push(source, float(rule.rate), source_table))
        if follower_table is not None:
            columns[follower] = follower_table
    return Links(schema, _sources_first(schema, pushes), columns)


def _sources_first(schema: Schema, pushes: dict[int, list[Push]]) -> dict[int, list[Push]]:
    graph = {follower: [push.source for push in into] for follower, into in pushes.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(schema.features[i].name) for i in error.args[1])
        raise SpecError(f"The links form a cycle: {cycle}. Drop one of them.") from None
    return {i: pushes[i] for i in order if i in pushes}


def _link_table(schema: Schema, name: Name, rule: Link) -> Floats | None:
    """The 0/1 value at each level, if this end of a link is a column of a group."""
    feature = schema.features[schema.position(name, rule)]
    if feature.formula:
        raise SpecError(
            f"{rule!r} ties {name!r}, which is Derived. Link its operands instead, or make the "
            "follower Derived too."
        )
    if feature.encoding != "plain" and name in feature.columns:
        return feature.patterns[:, feature.columns.index(name)]
    if not feature.is_ordered:
        remedy = f"Name one of its columns, such as {feature.columns[0]!r}."
        if feature.encoding == "plain":
            remedy = f"Give it an order with Ordinal({name!r}, levels), or use If or Together."
        raise SpecError(f"{rule!r} needs numbers, but {name!r} is categorical. {remedy}")
    return None
