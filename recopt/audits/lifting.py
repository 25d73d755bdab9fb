"""A problem's rules, one feature at a time, and the problem with some of them lifted."""

from collections.abc import Collection, Iterator, Set
from typing import Any

import numpy as np

from recopt.audits.default_bounds import DefaultBounds, default_bounds
from recopt.backends.base import unreadable
from recopt.backends.enumerate import Enumerate
from recopt.data.features import Kind
from recopt.numerics import Bools, Floats
from recopt.problem.problem import Problem, with_rules
from recopt.space.compile_domains import encoded_bounds, immutable_features, named
from recopt.space.domains import Domain
from recopt.spec import rules as spec
from recopt.spec.arguments import Name
from recopt.spec.base import ManyFeatureRule, Rule


def _is_fact(rule: Rule) -> bool:
    """Whether it says what the features are, not what a person may do. It is never lifted."""
    return rule.states_kind or isinstance(rule, spec.Link | spec.Derived | spec.AssumeMonotone)


class Lifter:
    """Builds the problem without some of its rules.

    Lifting never takes an action away, so that fewer rules always allow at least as much. That
    takes care, since some rules also widen a default: `Bounds` replace the range of the data,
    for one.

    Parameters
    ----------
    row
        The one encoded row that the lifted problems are for, if there is only one.

    Attributes
    ----------
    facts
        The rules that are never lifted.
    rules
        The rules that can be lifted, split by feature. `Actionable` appears as `Immutable` for what
        it leaves out. The rules of joint actions come last: once lifted, their features count as a
        change each, so under `MaxChanges` they are the exception to the above.
    defaults
        The default bounds that can be lifted.
    """

    def __init__(self, problem: Problem, row: Floats | None = None, backend: Any = None) -> None:
        self._enumerates = backend == "enumerate" or isinstance(backend, Enumerate)
        self.problem = problem
        self._space = problem.compiled.space
        self._row = row
        self.facts = [rule for rule in problem.rules if _is_fact(rule)]
        self.rules = list(dict.fromkeys(self._split()))
        self.rules.sort(key=lambda rule: isinstance(rule, spec.JointActionRule))
        self.defaults = default_bounds(self._space)

    def without(self, lifted: Collection[Rule]) -> Problem:
        """The problem without `lifted`, which are among `rules` and `defaults`."""
        rules: list[Rule] = list(self.facts)
        for rule in self.rules:
            if rule in lifted:
                rules += self._remainder(rule)
            else:
                rules.append(rule)
        rules += [self._widened(bounds) for bounds in self.defaults if bounds in lifted]
        if any(rule.drifts for rule in lifted):
            rules += self._bounds_with_drift(rules)
        return with_rules(self.problem, rules, self.problem.assumed)

    def only_widens(self, fewer: Set[Rule], more: Set[Rule], rows: Floats) -> Bools:
        """For which encoded rows lifting `more` rules allows all that lifting `fewer` does."""
        further = more - fewer
        lifts_joint_action = any(isinstance(rule, spec.JointActionRule) for rule in further)
        keeps_limit = any(
            isinstance(rule, spec.MaxChanges) and rule not in more for rule in self.rules
        )
        if lifts_joint_action and keeps_limit:
            return np.zeros(len(rows), dtype=bool)
        states_bounds = any(isinstance(rule, DefaultBounds) or rule.drifts for rule in further)
        if self._row is not None or not states_bounds:
            return np.ones(len(rows), dtype=bool)
        # Default bounds stretch to a row that lies outside them, and stated ones may not.
        is_inside = np.ones(len(rows), dtype=bool)
        for i, feature in enumerate(self._space.schema.features):
            if feature.is_numeric:
                seen, values = self._space.seen[i], rows[:, i]
                is_inside &= feature.is_stuck(values) | (seen.low <= values) & (values <= seen.high)
        return is_inside

    def _widened(self, bounds: DefaultBounds) -> Rule:
        """The rule that lifts default bounds. An amount that is never negative stays so.

        Where each value is tried in turn, as for a black box, the values must stay finite. The
        bounds then widen by their own width on each side.
        """
        low, high = self._default_range(self._space.schema.positions[bounds.name])
        room = np.inf
        if self._enumerates or unreadable(self.problem.compiled):
            room = high - low if high != low else 1.0
        widened_low = max(low - room, 0.0) if low >= 0 else low - room
        return _bounds(bounds.name, widened_low, high + room)

    def _bounds_with_drift(self, rules: list[Rule]) -> list[Rule]:
        """`Bounds` that keep the room which a lifted rule's drift had added to default bounds."""
        schema = self._space.schema
        bounded = named(schema, rules, spec.Bounds) | named(schema, rules, spec.Indirect)
        return [
            _bounds(feature.name, *self._default_range(i))
            for i, feature in enumerate(schema.features)
            if any(self._space.drifts[i]) and feature.is_numeric and i not in bounded
        ]

    def _default_range(self, i: int) -> tuple[float, float]:
        """Where a number could land without any `Bounds`."""
        feature = self._space.schema.features[i]
        seen = self._space.seen[i]
        domain = Domain(feature, seen.low, seen.high, widens=True, drift=self._space.drifts[i])
        if self._row is None or feature.is_stuck(self._row[i]):
            low, high = domain.bounds(seen.low if seen.size else 0.0)
        else:
            low, high = domain.bounds(self._row[i])
        if feature.kind is Kind.INTEGER:
            return float(np.ceil(low)), float(np.floor(high))
        return float(low), float(high)

    def _split(self) -> Iterator[Rule]:
        """The problem's rules other than facts, with one feature to a rule where that is
        possible."""
        schema = self._space.schema
        for rule in self.problem.rules:
            if isinstance(rule, spec.Actionable):
                fixed = sorted(immutable_features(schema, self.problem.rules))
                yield from (spec.Immutable(schema.features[i].name) for i in fixed)
            elif _is_fact(rule):
                continue
            elif isinstance(rule, ManyFeatureRule):
                features = (schema.features[schema.position(name, rule)] for name in rule.names)
                yield from (type(rule)(feature.name) for feature in features)
            else:
                yield rule

    def _remainder(self, rule: Rule) -> list[Rule]:
        """The rules that keep what `rule` allowed beyond the defaults, once it is lifted."""
        if not isinstance(rule, spec.Bounds | spec.Indirect | spec.Allowed | spec.Transitions):
            return []
        i = self._space.schema.position(rule.names[0], rule)
        if isinstance(rule, spec.Allowed | spec.Transitions):
            return self._remaining_levels(rule, i)
        return self._remaining_bounds(rule, i)

    def _remaining_levels(self, rule: spec.Allowed | spec.Transitions, i: int) -> list[Rule]:
        """The rule may have allowed a category that the data lacks."""
        feature = self._space.schema.features[i]
        if feature.kind is not Kind.CATEGORICAL:
            return []
        listed = rule.values if isinstance(rule, spec.Allowed) else _destinations(rule)
        levels = dict.fromkeys([*map(feature.label, self._space.seen[i].values), *listed])
        return [spec.Allowed(rule.name, list(levels))]

    def _remaining_bounds(self, rule: spec.Bounds | spec.Indirect, i: int) -> list[Rule]:
        """The rule may have allowed numbers outside the range of the data."""
        feature = self._space.schema.features[i]
        if feature.formula or not feature.is_numeric:
            return []
        if isinstance(rule, spec.Indirect) or spec.Indirect(feature.name) in self.rules:
            return [spec.Bounds(feature.name, None, None)]  # an indirect one has no default bounds
        seen = self._space.seen[i]
        low, high = encoded_bounds(feature, rule)
        if seen.low <= low and high <= seen.high and self._is_only_bounds(rule, i):
            return []  # the default bounds return, and they are wider
        default_low, default_high = self._default_range(i)
        return [_bounds(feature.name, min(low, default_low), max(high, default_high))]

    def _is_only_bounds(self, rule: Rule, i: int) -> bool:
        return all(
            other == rule for other in self._space.rules_about[i] if isinstance(other, spec.Bounds)
        )


def _bounds(name: Name, low: float, high: float) -> Rule:
    """`Bounds`, with None for an infinite end."""
    return spec.Bounds(
        name, float(low) if np.isfinite(low) else None, float(high) if np.isfinite(high) else None
    )


def _destinations(rule: spec.Transitions) -> list[Any]:
    return [value for _, values in rule.moves for value in values]
