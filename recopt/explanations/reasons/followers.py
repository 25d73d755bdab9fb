"""What must move when one feature does, and along which curves."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recopt.data.derived import Derivation
from recopt.explanations.reasons.points import BaseRows, Points
from recopt.numerics import Bools, Floats, Ints
from recopt.space.space import Space

Degrees = tuple[int, int]  # of the numerator and the denominator, in the feature that moves
_CONSTANT: Degrees = (0, 0)
_STRAIGHT: Degrees = (1, 0)


class Followers:
    """The moves of feature `i`, with all that follows them.

    Attributes
    ----------
    joint_action
        The joint action that it is part of, if any.
    own
        The features of its own action, itself first.
    moved
        Those, and then all their followers, each after its sources.
    groups
        The followers of which a link pushes one column.
    domain
        Where it may go. A real that pushes a number on a grid has the step that this forces.
    bent
        The followers that are not a straight function of it.
    doubt
        Why its followers cannot be traced between two of its values, if they cannot.
    """

    def __init__(self, space: Space, i: int) -> None:
        self.space = space
        self.domain = space.domains[i]
        self.joint_action = space.joint_action_of(i)
        self.own = [i]
        if self.joint_action is not None:
            self.own += [j for j in self.joint_action.features if j != i]
        self.moved = list(self.own)
        self.doubt: str | None = None
        self._add_pushed()
        self.groups = [j for j in self.moved[len(self.own) :] if j in space.follower_columns]
        self.bent = self._add_derived()
        required = {
            space.schema.positions[name]
            for each in space.requirements
            for name in each.condition.names
        }
        self._is_in_joint_rule = (
            i in space.coupled or i in required or any(limit.most < 1 for limit in space.limits)
        )

    def points(self, base: BaseRows, owner: Ints, own: Floats) -> Points:
        """Where the rows `owner` of `base` end, when the features `self.own` take the values `own`.

        `own` has a line for each point. Any further columns choose a level for each of `groups`.
        """
        if len(self.moved) > len(self.own):
            old = base.rows[owner]
            new = old.copy()
            new[:, (self.own + self.groups)[: own.shape[1]]] = own
            actions = np.nan_to_num(new - old)
            actions[:, self.groups] = 0.0
            own = self.space.follow(old, new, actions)[:, self.moved]
        return Points(base, owner, self.moved, own)

    def outcomes(self, base: BaseRows, owner: Ints, own: Floats) -> tuple[Points, Ints]:
        """As `points`, but a move gives a point for each level of `groups` that fits its push.

        Also returns, for each point, the position of its move in `own`.
        """
        which = np.arange(len(owner))
        if not self.groups:
            return self.points(base, owner, own), which
        for j in self.groups:
            count = len(self.space.follower_columns[j])
            levels = np.tile(np.arange(count), len(own))
            which = which.repeat(count)
            own = np.column_stack([own.repeat(count, axis=0), levels])
        points = self.points(base, owner[which], own)
        landed = points.values[:, [self.moved.index(j) for j in self.groups]]
        fits = (np.isnan(landed) | (landed == own[:, len(self.own) :])).all(axis=1)
        return Points(base, points.owner[fits], self.moved, points.values[fits]), which[fits]

    def allows(self, points: Points) -> Bools:
        """Which moves within `domain` keep every rule but `Ensure`, with no other own action.

        A follower that is pushed between two levels would need one to reach either.
        """
        if not self._is_in_joint_rule:
            return np.ones(len(points.owner), dtype=bool)
        own = self.space.own_actions(points.old, points.new)[:, self.moved[len(self.own) :]]
        return self.space.allows(points.old, points.new) & ~own.any(axis=1)

    def _add_pushed(self) -> None:
        """Add the followers of links to `moved`. This may set `domain` and `doubt`."""
        rates = dict.fromkeys(self.own, 1.0)  # how far each feature moves for a unit of the action
        for j in self.space.followers:
            pushes = self.space.pushes(j)
            if j in rates or not any(push.source in rates for push in pushes):
                continue
            self.moved.append(j)
            rates[j] = sum(push.rate * rates.get(push.source, 0.0) for push in pushes)
            landing = self.space.value_domains[j]
            if landing.is_discrete and rates[j]:
                stride = (landing.spacing or 1.0) / abs(rates[j])  # moves the follower by one step
                if not self.domain.is_discrete:
                    self.domain = replace(self.domain, step=stride)
                strides = self.domain.spacing / stride
                if landing.is_listed or not np.isclose(strides, np.rint(strides), atol=0):
                    self.doubt = f"{landing.feature.name!r} can follow only some of its moves"

    def _add_derived(self) -> list[int]:
        """Add derived followers to `moved`, and return the bent ones. This may set `doubt`."""
        degrees: dict[int, Degrees] = dict.fromkeys(self.moved, _STRAIGHT)
        for j, derivation in self.space.derived.items():
            if set(derivation.operands).isdisjoint(self.moved):
                continue
            self.moved.append(j)
            degrees[j] = _degrees(derivation, degrees)
            is_monotone = max(degrees[j]) <= 1 or self._is_power(derivation)
            if not is_monotone or self.space.domains[j].is_discrete:
                self.doubt = f"{derivation.rule!r} cannot be traced along it"
        return [j for j in degrees if degrees[j] != _STRAIGHT]

    def _is_power(self, derivation: Derivation) -> bool:
        """Whether it is a constant times a power of the feature: monotone on each side of 0."""
        operands = set(derivation.operands).intersection(self.moved)
        symbols = {token for token in derivation.expression.postfix if isinstance(token, str)}
        parents = [derivation.parents.get(j) for j in operands - {self.own[0]}]
        return symbols <= {"*", "/"} and all(each and self._is_power(each) for each in parents)


def _degrees(derivation: Derivation, known: dict[int, Degrees]) -> Degrees:
    """The most that a formula's degrees can be, as a ratio of polynomials, given its operands'."""
    return derivation.expression.evaluate(
        lambda term: known.get(derivation.places[term.name], _CONSTANT),
        {symbol: partial(_combined_degrees, symbol) for symbol in "+-*/"},
    )


def _combined_degrees(symbol: str, left: Any, right: Any) -> Degrees:
    """The degrees of ``left symbol right``. Each side is its `Degrees`, or a plain number."""
    left_top, left_bottom = left if isinstance(left, tuple) else _CONSTANT
    right_top, right_bottom = right if isinstance(right, tuple) else _CONSTANT
    if symbol == "*":
        return left_top + right_top, left_bottom + right_bottom
    if symbol == "/":
        return left_top + right_bottom, left_bottom + right_top
    return max(left_top + right_bottom, right_top + left_bottom), left_bottom + right_bottom
