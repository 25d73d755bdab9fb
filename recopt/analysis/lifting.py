"""A problem's rules, one feature at a time, and the problem with some of them lifted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.errors import UnsupportedError
from recopt.problem.answers import Status
from recopt.problem.problem import Problem
from recopt.problem.results import Solutions
from recopt.solving.options import Options
from recopt.solving.solve import solve_with
from recopt.space.compile_domains import encoded_bounds, immutable_features
from recopt.space.features import Kind
from recopt.space.numbers import Bools, Floats
from recopt.spec import features as declared
from recopt.spec import rules as spec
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
    """

    def __init__(self, problem: Problem, row: Floats | None = None) -> None:
        self.problem, self._space, self._row = problem, problem.compiled.space, row
        self.rules = list(dict.fromkeys(self._split()))
        self.rules.sort(key=lambda rule: isinstance(rule, spec.Wait | spec.Together))

    def without(self, lifted: Collection[Rule]) -> Problem:
        rules: list[Rule] = [rule for rule in self.problem.rules if isinstance(rule, _FACTS)]
        for rule in self.rules:
            rules += self._remainder(rule) if rule in lifted else [rule]
        return self.problem.replace(rules=rules)

    def _split(self) -> Iterator[Rule]:
        schema = self._space.schema
        for rule in self.problem.rules:
            if isinstance(rule, spec.Actionable):
                fixed = sorted(immutable_features(schema, self.problem.rules))
                yield from (spec.Immutable(schema.features[i].name) for i in fixed)
            elif isinstance(rule, _FACTS):
                continue
            elif isinstance(rule, ManyFeatureRule):
                named = (schema.features[schema.position(name, rule)] for name in rule.names)
                yield from (type(rule)(feature.name) for feature in named)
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
            named = rule.values if isinstance(rule, spec.Allowed) else _destinations(rule)
            levels = dict.fromkeys([*map(feature.label, seen.values), *named])
            return [spec.Allowed(rule.name, list(levels))]
        if feature.formula or not feature.is_numeric:
            return []
        if not isinstance(rule, spec.Bounds) or spec.Indirect(feature.name) in self.rules:
            return [spec.Bounds(feature.name, None, None)]
        low, high = encoded_bounds(feature, rule)
        if seen.low <= low and high <= seen.high and self._is_only_bounds(rule, i):
            return []
        own = np.nan if self._row is None else self._row[i]
        ends = np.nanmin([low, seen.low, own]), np.nanmax([high, seen.high, own])
        return [spec.Bounds(feature.name, *(float(e) if np.isfinite(e) else None for e in ends))]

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


def _destinations(rule: spec.Transitions) -> list[Any]:
    return [value for _, values in rule.moves for value in values]
