"""Two primitives over several features: guarded linear rows, and limits on the number of changes.

Here a "row" is a linear constraint, as in a linear program. The methods take applicants' encoded
values, with the features along the last axis.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from recopt.data.schema import Schema
from recopt.numerics import Bools, Floats, Ints, are_whole, tolerance
from recopt.spec.base import Rule


@dataclass(frozen=True)
class RowTerm:
    """`coefficient` times a feature's value, or times `table` at its level.

    `when` says whether that is taken after the action, before it, or as the difference. `scale` is
    the feature's scale if it is real, and None if its values are whole.
    """

    feature: int
    when: Literal["new", "old", "delta"]
    coefficient: float
    table: Floats | None = None
    scale: float | None = None

    def at(self, values: Any) -> Floats:
        """The term at these values of its feature, whatever `when` is."""
        if self.table is None:
            return self.coefficient * values
        return self.coefficient * self.table[np.nan_to_num(values).astype(np.int64)]

    def value(self, old: Floats, new: Floats) -> Floats:
        """The term for the move from `old` to `new`."""
        if self.when == "new":
            return self.at(new[..., self.feature])
        before = self.at(old[..., self.feature])
        if self.when == "old":
            return before + np.zeros(new.shape[:-1])
        return self.at(new[..., self.feature]) - before


@dataclass(frozen=True)
class LinearRow:
    """``sum(terms) + constant <= 0``, or ``== 0``.

    A row that `is_categorical` only holds or fails: it cannot be broken by more or by less.
    """

    terms: tuple[RowTerm, ...]
    constant: float
    is_equality: bool
    is_categorical: bool = False

    @property
    def moving(self) -> tuple[int, ...]:
        """The features whose new value the row reads."""
        return tuple(dict.fromkeys(term.feature for term in self.terms if term.when != "old"))

    @property
    def signs(self) -> tuple[float, ...]:
        """The row holds if the left side times each of these is at most 0."""
        return (1.0, -1.0) if self.is_equality else (1.0,)

    def tolerance(self, old: Floats) -> Floats:
        """By how much the left side may miss 0, for each old row and any action.

        It is 0 on whole numbers. Otherwise it is RULE_TOLERANCE of the largest coefficient times
        its feature's scale, plus the last bits of the constant and of the terms at `old`.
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
        """By how much the row is broken (0 or less if it is not), and its tolerance."""
        value, slack = self.value(old, new)
        return (np.abs(value) if self.is_equality else value), slack

    def holds(self, old: Floats, new: Floats) -> Bools:
        excess, slack = self.excess(old, new)
        return excess <= slack

    def unreadable(self, schema: Schema, old: Floats) -> Bools:
        """Where one of its features is missing or special."""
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
        """Which applicants break the rule before any action."""
        broken = ~self.row.holds(old, old) & ~self._unreadable(schema, old)
        return broken & self.guard.holds(old, old) if self.guard else broken

    def allowance(self, schema: Schema, old: Floats) -> Floats:
        """By how much each applicant may break the row after acting.

        It is 0 for one who keeps it, and for one who breaks it, by how much they do. It is inf if
        the row reads a stuck value, or is broken already and is guarded or categorical.
        """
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
class ChangeLimit:
    """At most `most` of the features in the mask `among` have an own action.

    The features of each of `groups` count once between them.
    """

    rule: Rule
    among: Bools
    most: int
    groups: tuple[tuple[int, ...], ...] = ()

    def count(self, own: Floats) -> Ints:
        """How many of each applicant's own actions count against the limit."""
        return count_groups_once((own != 0) & self.among, self.groups)

    def holds(self, own: Floats) -> Bools:
        return self.count(own) <= self.most


def count_groups_once(acts: Bools, groups: Iterable[Sequence[int]]) -> Ints:
    """How many features a mask has along its last axis, where each of `groups` counts once."""
    count = np.count_nonzero(acts, axis=-1)
    for group in groups:
        in_group = np.count_nonzero(acts[..., list(group)], axis=-1)
        count = count - np.maximum(in_group - 1, 0)
    return count
