"""Limits on the number of changes that differ from row to row, so that one search serves all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.numerics import Bools, Floats, Ints
from recopt.space.joint import count_groups_once
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.rules import ActionBox, MaxChanges


@dataclass(frozen=True)
class RowLimits:
    """In row r, at most ``most[r, k]`` of the features in ``among[r, k]`` have an own action.

    As under `MaxChanges`, a joint action counts once. A limit above 0 must name all of a joint
    action's features, or at most one. A limit that names no feature has no effect.
    """

    among: Bools  # rows by limits by features
    most: Ints  # rows by limits

    @classmethod
    def none(cls, rows: Floats) -> RowLimits:
        count, width = rows.shape
        return cls(np.zeros((count, 0, width), dtype=bool), np.zeros((count, 0), dtype=np.int64))

    def with_limit(self, among: Bools, most: Ints) -> RowLimits:
        """These limits, and one more for each row. `among` is rows by features."""
        all_among = np.concatenate([self.among, among[:, None]], axis=1)
        return RowLimits(all_among, np.column_stack([self.most, most]))

    def take(self, at: Any) -> RowLimits:
        return RowLimits(self.among[at], self.most[at])

    @property
    def frozen(self) -> Bools:
        """Rows by features: those that may have no own action at all."""
        return (self.among & (self.most == 0)[..., None]).any(axis=1)

    @property
    def counted(self) -> Bools:
        """`among`, for the limits above 0 only."""
        return self.among & (self.most > 0)[..., None]

    def hold(self, space: Space, old: Floats, new: Floats) -> Bools:
        """Whether each row's move from `old` to `new` keeps its limits."""
        acts = (space.own_actions(old, new) != 0)[:, None] & self.among
        return np.all(count_actions(space, acts) <= self.most, axis=1)

    def as_rules(self, space: Space, row: int) -> list[Rule]:
        """The limits of one row, for a backend that takes only the rules of a problem."""
        rules = rules_to_leave_alone(space, np.flatnonzero(self.frozen[row]).tolist())
        for among, most in zip(self.counted[row], self.most[row].tolist(), strict=True):
            if among.any():
                names = [space.schema.features[i].name for i in np.flatnonzero(among)]
                rules.append(MaxChanges(most, among=names))
        return rules


def count_actions(space: Space, acts: Bools) -> Ints:
    """How many own actions a mask of features stands for. The features are its last axis."""
    return count_groups_once(acts, space.action_groups)


def rules_to_leave_alone(space: Space, features: list[int]) -> list[Rule]:
    """Rules under which these features have no own action.

    A box of no width says the same as `MaxChanges(0)`, and is open to faster methods.
    """
    boxes: list[Rule] = []
    others = []
    for i in features:
        feature = space.schema.features[i]
        is_tied = i in space.linked or i in space.derived or space.in_joint_action[i]
        if feature.is_ordered and not is_tied:
            boxes.append(ActionBox(feature.name, 0, 0))
        else:
            others.append(feature.name)
    return [*boxes, MaxChanges(0, among=others)] if others else boxes
