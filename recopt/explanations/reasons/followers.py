"""What must move when one feature does, and along which curves."""

from dataclasses import replace
from typing import Any

import numpy as np

from recopt.data.derived import Derivation
from recopt.explanations.reasons.points import BaseRows, Points
from recopt.numerics import Bools, Floats, Ints
from recopt.space.space import Space

Degrees = tuple[int, int]  # of the numerator and the denominator, in the feature that moves


class Followers:
    """The moves of feature `i`.

    Attributes
    ----------
    own, moved
        The features of its own action, itself first; and those with all that follow, in order.
    groups
        The followers of which a link pushes one column.
    domain
        Where it may go. A real that pushes a number on a grid has the step that this forces.
    bent
        The followers that are not straight in it.
    doubt
        Why its followers cannot be traced between two of its values, if they cannot.
    """

    def __init__(self, space: Space, i: int) -> None:
        self.space, self.domain = space, space.domains[i]
        self.bundle = next((each for each in space.bundles if i in each.features), None)
        self.own = list(dict.fromkeys([i, *(self.bundle.features if self.bundle else ())]))
        self.moved = list(self.own)
        self.doubt: str | None = None
        rates = self._follow_links()
        self.groups = [j for j in self.moved[len(self.own) :] if j in space.links.follower_tables]
        degrees: dict[int, Degrees] = dict.fromkeys(rates, (1, 0))
        for j, derivation in space.derived.items():
            if set(derivation.operands).intersection(self.moved):
                self.moved.append(j)
                degrees[j] = _degrees(derivation, degrees)
                is_monotone = max(degrees[j]) <= 1 or self._is_power(derivation)
                if not is_monotone or space.domains[j].is_discrete:
                    self.doubt = f"{derivation.rule!r} cannot be traced along it"
        self.bent = [j for j in degrees if degrees[j] != (1, 0)]
        named = (name for each in space.requirements for name in each.condition.names)
        tied = {*space.coupled, *(space.schema.positions[name] for name in named)}
        self._is_tied = i in tied or any(limit.most < 1 for limit in space.limits)

    def points(self, origins: BaseRows, owner: Ints, own: Floats) -> Points:
        """Where rows end when they take the values `own`. Further columns choose for `groups`."""
        if len(self.moved) > len(self.own):
            old, new = origins.rows[owner], origins.rows[owner]
            new[:, (self.own + self.groups)[: own.shape[1]]] = own
            actions = np.nan_to_num(new - old)
            actions[:, self.groups] = 0.0
            own = self.space.follow(old, new, actions)[:, self.moved]
        return Points(origins, owner, self.moved, own)

    def outcomes(self, origins: BaseRows, owner: Ints, own: Floats) -> tuple[Points, Ints]:
        """As `points`, with every level that fits a pushed column; and the move behind each."""
        which = np.arange(len(owner))
        if not self.groups:
            return self.points(origins, owner, own), which
        for j in self.groups:
            count = len(self.space.links.follower_tables[j])
            levels = np.tile(np.arange(count), len(own))
            which, own = which.repeat(count), np.column_stack([own.repeat(count, axis=0), levels])
        points = self.points(origins, owner[which], own)
        landed = points.values[:, [self.moved.index(j) for j in self.groups]]
        fits = (np.isnan(landed) | (landed == own[:, len(self.own) :])).all(axis=1)
        return Points(origins, points.owner[fits], self.moved, points.values[fits]), which[fits]

    def allows(self, points: Points) -> Bools:
        """Which moves within `domain` keep every rule but `Ensure`, with no other own action.

        A follower that is pushed between two levels would need one to reach either.
        """
        if not self._is_tied:
            return np.ones(len(points.owner), dtype=bool)
        own = self.space.links.own_actions(points.old, points.new)[:, self.moved[len(self.own) :]]
        return self.space.allows(points.old, points.new) & ~own.any(axis=1)

    def _follow_links(self) -> dict[int, float]:
        """Add the followers of links, and say how fast each feature moves."""
        space, rates = self.space, dict.fromkeys(self.own, 1.0)
        for j, pairs in space.links.sources.items():
            if j in rates or not any(source in rates for source, _ in pairs):
                continue
            self.moved.append(j)
            rates[j] = sum(rate * rates.get(source, 0.0) for source, rate in pairs)
            landing = space.value_domains[j]
            if landing.is_discrete and rates[j]:
                stride = (landing.spacing or 1.0) / abs(rates[j])
                if not self.domain.is_discrete:
                    self.domain = replace(self.domain, step=stride)
                strides = self.domain.spacing / stride
                if landing.is_listed or not np.isclose(strides, np.rint(strides), atol=0):
                    self.doubt = f"{landing.feature.name!r} can follow only some of its moves"
        return rates

    def _is_power(self, derivation: Derivation) -> bool:
        """Whether it is a constant times a power of the feature: monotone on each side of 0."""
        operands = set(derivation.operands).intersection(self.moved)
        symbols = {token for token in derivation.expression.postfix if isinstance(token, str)}
        parents = [derivation.parents.get(j) for j in operands - {self.own[0]}]
        return symbols <= {"*", "/"} and all(each and self._is_power(each) for each in parents)


def _degrees(derivation: Derivation, known: dict[int, Degrees]) -> Degrees:
    def operation(symbol: str) -> Any:
        def apply(*sides: Any) -> Degrees:
            (a, b), (c, d) = (side if isinstance(side, tuple) else (0, 0) for side in sides)
            products = {"*": (a + c, b + d), "/": (a + d, b + c)}
            return products.get(symbol, (max(a + d, c + b), b + d))

        return apply

    return derivation.expression.evaluate(
        lambda term: known.get(derivation.places[term.name], (0, 0)),
        {symbol: operation(symbol) for symbol in "+-*/"},
    )
