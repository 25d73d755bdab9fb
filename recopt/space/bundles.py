"""What `Wait` and `Together` mean: the two kinds of joint action."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats, differs, step_tolerance
from recopt.space.domains import Domain
from recopt.space.joint_action import JointAction, row_keys
from recopt.space.links import Links
from recopt.spec.base import Rule
from recopt.spec.rules import Together, Wait
from recopt.storage.pickling import stored
from recopt.tolerances import RULE_TOLERANCE

MOST_COMBINATIONS = 100_000


@stored
@dataclass(frozen=True)
class Waiting(JointAction):
    """All of `features` that are not stuck rise by one whole number from 0 to `at_most`."""

    rule: Wait
    combinations: None = None

    is_shift: ClassVar[bool] = True

    @property
    def at_most(self) -> int:
        return self.rule.at_most

    def length(self, old: Floats, new: Floats) -> Floats:
        """How long each row waits."""
        features = list(self.features)
        return np.rint(np.nan_to_num(new[..., features] - old[..., features]).max(axis=-1))

    def holds(self, old: Floats, new: Floats) -> Bools:
        length = self.length(old, new)
        kept = (length >= 0) & (length <= self.at_most)
        for i in self.features:
            start, end = old[..., i], new[..., i]
            stays = self.schema.features[i].is_stuck(start) | (length == 0)
            kept = kept & np.where(stays, ~differs(start, end), _has_risen(start, end, length))
        return kept

    def destinations(self, domains: Sequence[Domain], old: Floats) -> Floats:
        rising = [i for i in self.features if not self.schema.features[i].is_stuck(old[i])]
        if not rising:
            return np.empty((0, len(self.features)))
        lengths = np.arange(1.0, self.at_most + 1)
        moves = np.tile(old[list(self.features)], (len(lengths), 1))
        is_open = np.ones(len(lengths), dtype=bool)
        for k, i in enumerate(self.features):
            if i in rising:
                moves[:, k] = domains[i].project(old[i], old[i] + lengths)
                is_open &= _has_risen(old[i], moves[:, k], lengths)
        return moves[is_open]

    def _distances(self, start: Floats, targets: Floats, options: Floats) -> Floats:
        wanted = np.nan_to_num(targets - start).max(axis=1)
        offered = np.nan_to_num(options - start).max(axis=1)
        return np.abs(wanted[:, None] - offered)


@dataclass(frozen=True)
class Combined(JointAction):
    """`features` stay, or move to a row of `combinations`, in which NaN is a value like others."""

    combinations: Floats

    def holds(self, old: Floats, new: Floats) -> Bools:
        start, end = old[..., list(self.features)], new[..., list(self.features)]
        keys = row_keys(end)
        places = np.minimum(np.searchsorted(self._sorted_keys, keys), len(self.combinations) - 1)
        return ~differs(start, end).any(axis=-1) | (self._sorted_keys[places] == keys)

    def destinations(self, domains: Sequence[Domain], old: Floats) -> Floats:
        changes = differs(old[list(self.features)], self.combinations)
        is_open = changes.any(axis=1)
        for i, values, changed in zip(self.features, self.combinations.T, changes.T, strict=True):
            is_open &= ~changed | (domains[i].ceil(old[i], values) == values)
        return self.combinations[is_open]

    def _distances(self, start: Floats, targets: Floats, options: Floats) -> Floats:
        """One feature that was to move weighs more than all that were to stay."""
        scaled = np.nan_to_num(np.abs(targets[:, None] - options)) / self._spreads
        is_ordered = [self.schema.features[i].is_ordered for i in self.features]
        distances = np.where(is_ordered, scaled, scaled > 0)
        weights = np.where(differs(start, targets), len(self.features) + 1, 1)
        return (distances * weights[:, None]).sum(axis=-1)

    @cached_property
    def _spreads(self) -> Floats:
        spreads = np.fmax.reduce(self.combinations) - np.fmin.reduce(self.combinations)
        return np.where(spreads > 0, spreads, 1.0)

    @cached_property
    def _sorted_keys(self) -> Any:
        return np.sort(row_keys(self.combinations))


def compile_waits(schema: Schema, rules: Sequence[Rule]) -> tuple[Waiting, ...]:
    waits = (rule for rule in dict.fromkeys(rules) if isinstance(rule, Wait))
    return tuple(Waiting(rule, schema, _positions(schema, rule)) for rule in waits)


def drifts(schema: Schema, waits: Sequence[Waiting], links: Links) -> list[tuple[float, float]]:
    """For each feature, the most that waiting lowers it (as 0 or less) and raises it."""
    found = [(0.0, 0.0)] * len(schema)
    for wait in waits:
        for i in wait.features:
            found[i] = 0.0, float(wait.at_most)
    for follower, into in links.pushes.items():
        pushes = [sorted(rate * end for end in found[source]) for source, rate, _ in into]
        down, up = np.sum(pushes, axis=0) * (1 + RULE_TOLERANCE)
        found[follower] = float(down), float(up)
    return found


def compile_together(schema: Schema, rules: Sequence[Rule], data: Floats) -> tuple[Combined, ...]:
    """Each `Together`, with the distinct combinations that the reference rows `data` have."""
    found = []
    for rule in dict.fromkeys(rules):
        if not isinstance(rule, Together):
            continue
        features = _positions(schema, rule)
        distinct = pd.DataFrame(data[:, list(features)] + 0.0).drop_duplicates().to_numpy()
        if len(distinct) > MOST_COMBINATIONS:
            raise SpecError(
                f"{rule!r}: `data` has {len(distinct):,} combinations of these, and the limit is "
                f"{MOST_COMBINATIONS:,}. Name fewer features, or tie amounts with comparisons."
            )
        found.append(Combined(rule, schema, features, distinct[np.lexsort(distinct.T[::-1])]))
    return tuple(found)


def _positions(schema: Schema, rule: Rule) -> tuple[int, ...]:
    return tuple(dict.fromkeys(schema.position(name, rule) for name in rule.names))


def _has_risen(old: Any, new: Any, length: Any) -> Bools:
    """Where `new` is `old` plus `length`, to rounding."""
    with np.errstate(invalid="ignore"):
        return np.abs(new - old - length) <= step_tolerance(1.0, old, new)
