"""What must move when one feature does, and along which curves."""

from dataclasses import replace
from typing import Any

import numpy as np

from recopt.space.derived import Derivation
from recopt.space.numbers import Floats
from recopt.space.space import Space

Degrees = tuple[int, int]  # of the numerator and the denominator, in the feature that moves


class Followers:
    """The moves of feature `i`.

    Attributes
    ----------
    own, moved
        The features of its own action, itself first; and those with all that follow, in order.
    domain
        Where it may go. A real that pushes a number on a grid has the step that this forces.
    bent
        The followers that are not straight in it.
    doubt
        Why its followers cannot be traced between two of its values, if they cannot.
    is_checked
        Whether a rule besides its domain may bar a move.
    """

    def __init__(self, space: Space, i: int) -> None:
        self.space, self.domain = space, space.domains[i]
        self.bundle = next((each for each in space.bundles if i in each.features), None)
        self.own = list(dict.fromkeys([i, *(self.bundle.features if self.bundle else ())]))
        self.moved = list(self.own)
        self.doubt: str | None = None
        rates = self._follow_links()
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
        self.is_checked = i in tied or any(limit.most < 1 for limit in space.limits)

    def after(self, old: Floats, own: Floats) -> Floats:
        """The values of `moved`, when the rows `old` take the values `own`."""
        new = old.copy()
        new[:, self.own] = own
        return self.space.follow(old, new, np.nan_to_num(new - old))[:, self.moved]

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
