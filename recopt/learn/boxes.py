"""A budget as a box: what one feature of a row can reach, whatever the others do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.data.features import Kind
from recopt.errors import UnsupportedError
from recopt.numerics import Bools, Floats
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.conditions import Ensure
from recopt.spec.rules import JointActionRule


def require_boxes(space: Space, who: str, assumed: Collection[Rule] = ()) -> None:
    """Refuse, by name, whatever makes one feature's reach depend on another's."""
    for rule in space.rules:
        if isinstance(rule, JointActionRule) and rule in assumed:
            raise UnsupportedError(
                f"{who} cannot move the dummies {', '.join(map(repr, rule.names))} one by one, as "
                "their rules or costs ask. State them as a OneHot, with Allowed or Transitions for "
                "its moves; or as Integer, if they may be set together."
            )
        if isinstance(rule, Ensure):
            raise UnsupportedError(
                f"{who} does not take {rule!r}, since it counts on doing nothing being allowed. "
                "Leave it out here, and audit the result under all the rules."
            )
        if rule.spans_features:
            raise UnsupportedError(
                f"{who} takes only rules about single features, not the joint rule {rule!r}. "
                "Leave it out here, and audit the result under all the rules."
            )
    if not space.cost.is_max:
        raise UnsupportedError(
            f"{who} needs a max-type cost, and {space.written_cost!r} adds up. Use "
            "MaxPercentileShift(), LInf() or Separable(fn, combine='max')."
        )


@dataclass(frozen=True)
class FeatureReach:
    """What one feature can reach within the cost cutoff. Methods broadcast their arguments."""

    space: Space
    feature: int
    cost_cutoff: float

    def may_have_holes(self, values: Floats) -> bool:
        """Whether a row with one of `values` may be unable to take a value that it can go past."""
        domain = self.space.domains[self.feature]
        has_fractions = domain.feature.kind is Kind.INTEGER and bool((values % 1 > 0).any())
        skips = bool(domain.step or domain.skips_values or domain.feature.special)
        return domain.acts and (skips or has_fractions or not domain.widens)

    def rises_to(self, old: Floats, start: Any, end: Any = np.inf) -> Bools:
        """Whether the first allowed value from `start` up is at most `end`, and affordable."""
        nearest = self.space.domains[self.feature].ceil(old, start)
        return self._affords(old, nearest, nearest <= end)

    def falls_to(self, old: Floats, end: Any, start: Any = -np.inf) -> Bools:
        """Whether the first allowed value from `end` down is at least `start`, and affordable."""
        nearest = self.space.domains[self.feature].floor(old, end)
        return self._affords(old, nearest, nearest >= start)

    def meets(self, old: Floats, start: Any, end: Any) -> Bools:
        """Whether a value in ``[start, end]`` is within reach; for a category, give one level."""
        inside = (start <= old) & (old <= end)
        if not self.space.movable[self.feature]:
            return inside
        rises = (old < start) & self.rises_to(old, start, end)
        return inside | rises | ((old > end) & self.falls_to(old, end, start))

    def _affords(self, old: Floats, new: Floats, is_allowed: Bools) -> Bools:
        is_allowed = is_allowed & np.isfinite(new)
        curve = self.space.cost.lower_curves[self.feature]
        # An infinite charge forbids a move even without a budget. Only the user's own function
        # gives one, and a curve that has such a function is not nested.
        if np.isinf(self.cost_cutoff) and curve.is_nested:
            return is_allowed
        charge = curve(old, np.where(is_allowed, new, old))
        return is_allowed & np.isfinite(charge) & (charge <= self.cost_cutoff)
