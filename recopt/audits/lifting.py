"""A problem's rules, one feature at a time, and the problem with some of them lifted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.default_bounds import DefaultBounds, default_bounds
from recopt.backends.base import unreadable
from recopt.backends.enumerate import Enumerate
from recopt.data.features import Kind
from recopt.errors import UnsupportedError
from recopt.numerics import Bools, Floats
from recopt.problem.problem import Problem, with_rules
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.solving.options import Options
from recopt.solving.solve import solve_with
from recopt.space.compile_domains import encoded_bounds, immutable_features, named
from recopt.space.domains import Domain
from recopt.spec import features as declared
from recopt.spec import rules as spec
from recopt.spec.arguments import Name
from recopt.spec.base import ManyFeatureRule, Rule

_FACTS = (
    declared.Integer,
    declared.Real,
    declared.Categorical,
    declared.Ordinal,
    declared.ColumnGroup,
    declared.Special,
    spec.Link,
    spec.Derived,
    spec.AssumeMonotone,
)


class Lifter:
    """Lifting never takes an action away, so that fewer rules always allow at least as much.

    Attributes
    ----------
    rules
        The rules that can be lifted. `Actionable` appears as `Immutable` for what it leaves out.
        `Wait` and `Together` come last: once lifted, their features count as a change each, so
        under `MaxChanges` they are the exception to the above.
    defaults
        The default bounds that can be lifted.
    """

    def __init__(self, problem: Problem, row: Floats | None = None, backend: Any = None) -> None:
        self._enumerates = backend == "enumerate" or isinstance(backend, Enumerate)
        self.problem, self._space, self._row = problem, problem.compiled.space, row
        self.rules = list(dict.fromkeys(self._split()))
        self.rules.sort(key=lambda rule: isinstance(rule, spec.Wait | spec.Together))
        self.defaults = default_bounds(self._space)

    def without(self, lifted: Collection[Rule]) -> Problem:
        rules: list[Rule] = [rule for rule in self.problem.rules if isinstance(rule, _FACTS)]
        for rule in self.rules:
            rules += self._remainder(rule) if rule in lifted else [rule]
        rules += [self._opened(bounds) for bounds in self.defaults if bounds in lifted]
        if any(isinstance(rule, spec.Wait) for rule in lifted):
            rules += self._room_for_waiting(rules)
        return with_rules(self.problem, rules, self.problem.assumed)

    def _opened(self, bounds: DefaultBounds) -> Rule:
        """No bounds, except that an amount that is never negative stays so.

        Where each value is tried in turn, as for a black box, they widen by one range on each side.
        """
        low, high = self._default_range(self._space.schema.positions[bounds.name])
        is_listed = self._enumerates or unreadable(self.problem.compiled)
        room = (high - low or 1.0) if is_listed else np.inf
        return _bounds(bounds.name, max(low - room, 0.0) if low >= 0 else low - room, high + room)

    def _room_for_waiting(self, rules: list[Rule]) -> list[Rule]:
        """The bounds that keep what a `Wait` had added to default ones."""
        schema = self._space.schema
        bounded = named(schema, rules, spec.Bounds) | named(schema, rules, spec.Indirect)
        return [
            _bounds(feature.name, *self._default_range(i))
            for i, feature in enumerate(schema.features)
            if any(self._space.drifts[i]) and feature.is_numeric and i not in bounded
        ]

    def _default_range(self, i: int) -> tuple[float, float]:
        """Where a number could land without any `Bounds`."""
        feature, seen = self._space.schema.features[i], self._space.seen[i]
        domain = Domain(feature, seen.low, seen.high, widens=True, drift=self._space.drifts[i])
        if self._row is None or feature.is_stuck(self._row[i]):
            low, high = domain.bounds(seen.low if seen.size else 0.0)
        else:
            low, high = domain.bounds(self._row[i])
        if feature.kind is Kind.INTEGER:
            return float(np.ceil(low)), float(np.floor(high))
        return float(low), float(high)

    def _split(self) -> Iterator[Rule]:
        schema = self._space.schema
        for rule in self.problem.rules:
            if isinstance(rule, spec.Actionable):
                fixed = sorted(immutable_features(schema, self.problem.rules))
                yield from (spec.Immutable(schema.features[i].name) for i in fixed)
            elif isinstance(rule, _FACTS):
                continue
            elif isinstance(rule, ManyFeatureRule):
                features = (schema.features[schema.position(name, rule)] for name in rule.names)
                yield from (type(rule)(feature.name) for feature in features)
            else:
                yield rule

    def _remainder(self, rule: Rule) -> list[Rule]:
        """What stays of a rule that widened a default as well as narrowing it."""
        if not isinstance(rule, spec.Bounds | spec.Indirect | spec.Allowed | spec.Transitions):
            return []
        i = self._space.schema.position(rule.names[0], rule)
        feature, seen = self._space.schema.features[i], self._space.seen[i]
        if isinstance(rule, spec.Allowed | spec.Transitions):
            if feature.kind is not Kind.CATEGORICAL:
                return []
            listed = rule.values if isinstance(rule, spec.Allowed) else _destinations(rule)
            levels = dict.fromkeys([*map(feature.label, seen.values), *listed])
            return [spec.Allowed(rule.name, list(levels))]
        if feature.formula or not feature.is_numeric:
            return []
        if not isinstance(rule, spec.Bounds) or spec.Indirect(feature.name) in self.rules:
            return [spec.Bounds(feature.name, None, None)]
        low, high = encoded_bounds(feature, rule)
        if seen.low <= low and high <= seen.high and self._is_only_bounds(rule, i):
            return []
        lowest, highest = self._default_range(i)
        return [_bounds(feature.name, min(low, lowest), max(high, highest))]

    def _is_only_bounds(self, rule: Rule, i: int) -> bool:
        return all(r == rule for r in self._space.rules_about[i] if isinstance(r, spec.Bounds))


def attempt(problem: Problem, X: pd.DataFrame, backend: Any, options: Options) -> Solutions | None:
    """Solve a variant; None if it has outgrown the backend."""
    try:
        return solve_with(problem, X, backend, options)
    except UnsupportedError:
        return None


def existence(
    problem: Problem, X: pd.DataFrame, backend: Any, options: Options
) -> tuple[Bools, Bools]:
    """Which refused rows have an action, and which are proved to have none."""
    found = attempt(problem, X, backend, replace(options, first_witness=True))
    if found is None:
        return np.zeros(len(X), dtype=bool), np.zeros(len(X), dtype=bool)
    return np.isfinite(found.cost), found.status == Status.INFEASIBLE


def _bounds(name: Name, low: float, high: float) -> Rule:
    return spec.Bounds(name, *(float(end) if np.isfinite(end) else None for end in (low, high)))


def _destinations(rule: spec.Transitions) -> list[Any]:
    return [value for _, values in rule.moves for value in values]
