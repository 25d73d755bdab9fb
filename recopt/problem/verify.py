"""Check anyone's counterfactuals against the rules as written and the user's own model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.features import Feature, Kind
from recopt.data.schema import Faults, Schema
from recopt.data.writeback import as_handed
from recopt.errors import DataError, warn
from recopt.numerics import Bools, Floats, differs, tolerance
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.problem import Problem
from recopt.space.checks import breaches
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.features import Categorical, ColumnGroup, Integer, Ordinal, Real
from recopt.spec.rules import Immutable, Implied


def verify(problem: Problem, X: Any, points: Any) -> pd.DataFrame:
    """Check anyone's counterfactuals: row i of `points` is the action for row i of `X`.

    If `X` is one row, every point is an action for it.

    Returns
    -------
    A DataFrame with `accepted` (by the user's own model or policy), `allowed`, `broken` (a list
    of the rules broken; a default appears as the rule that would state it) and `cost`. Under
    `Tiers`, it also has each point's `tier`.
    """
    before = problem.compiled.frame(X)
    after = problem.compiled.frame(points, "`points`")
    if len(before) not in (1, len(after)):
        raise DataError(
            f"`points` has {len(after):,} rows and X has {len(before):,}. Give one point a row."
        )
    compiled = problem.compiled.widened(before, after)
    space = compiled.space
    as_read, faults = space.schema.read(after, "`points`")
    old = np.broadcast_to(space.schema.encode(before), as_read.shape)
    new = _cleaned(space, old, as_read, faults)
    readable = ~faults.mask
    evaluation = _evaluated(compiled, after.iloc[readable], old[readable], new[readable])
    accepted = np.zeros(len(new), dtype=bool)
    accepted[readable] = evaluation.accepted & ~evaluation.failure.astype(bool)

    breaks_in_cells = [
        *_malformed(problem, space.schema, after, faults),
        *changed_though_ignored(space, old, as_read, after),
    ]
    broken = broken_rules(space, old, new, evaluation, accepted, readable, breaks_in_cells)
    table = pd.DataFrame(
        {
            "accepted": accepted,
            "allowed": np.array([not rules for rules in broken], dtype=bool),
            "broken": pd.Series(broken, dtype=object),
            "cost": np.where(faults.mask, np.nan, space.cost(old, new)),
        }
    )
    if compiled.tiers is not None:
        tier = np.full(len(new), None, dtype=object)
        tier[readable] = evaluation.tier
        tier[~accepted] = None
        table["tier"] = pd.Series(tier, dtype=object)
    return table.set_axis(before.index if len(before) == len(after) else after.index)


def broken_rules(
    space: Space,
    old: Floats,
    new: Floats,
    evaluation: PolicyEvaluation,
    accepted: Bools,
    readable: Bools,
    breaks_in_cells: list[tuple[int, Rule]],
) -> list[list[Rule]]:
    """The rules that each move from `old` to `new` breaks. `evaluation` is of the `readable`.

    `breaks_in_cells` are those that `new` does not show, by position. They are listed first.
    """
    breaking = list(breaches(space, old, new))
    for requirement in space.ensured:
        needs_nothing = accepted & ~differs(old, new).any(axis=1)  # it is about actions only
        unmet = np.zeros(len(new), dtype=bool)
        unmet[readable] = ~evaluation.holds(requirement.condition)
        breaking.append((requirement.rule, unmet & ~needs_nothing))
    broken: list[list[Rule]] = [[] for _ in range(len(new))]
    for rule, breaks in breaking:
        for position in breaks.nonzero()[0].tolist():
            if rule not in broken[position] and not isinstance(rule, Implied):
                broken[position].append(rule)
    for position, rule in reversed(breaks_in_cells):
        broken[position] = [rule, *(other for other in broken[position] if other != rule)]
    return broken


def _cleaned(space: Space, old: Floats, new: Floats, faults: Faults) -> Floats:
    """`new`, with the old values in ignored and unreadable cells, and exact derived values."""
    new = np.where([feature.is_ignored for feature in space.schema.features], old, new)
    is_unreadable = np.isinf(new) | (faults.mask[:, None] & np.isnan(new))
    new = np.where(is_unreadable, old, new)
    # Somebody else's arithmetic for a derived column may differ from ours in the last bits.
    for i, derivation in space.derived.items():
        value, feature = derivation.value(old, new), derivation.feature
        is_near = np.abs(new[:, i] - value) <= tolerance(new[:, i], scale=feature.scale)
        new[:, i] = np.where(is_near | (not feature.columns), value, new[:, i])
    return new


def _evaluated(
    compiled: Compiled, points: pd.DataFrame, old: Floats, new: Floats
) -> PolicyEvaluation:
    evaluation = PolicyEvaluation.of(compiled, as_handed(compiled.space.schema, points), old, new)
    if failures := [message for message in evaluation.failure if message]:
        warn(
            f"The model fails on {len(failures):,} of the points ({failures[0]}). They are listed "
            "as not accepted, though it gave no answer."
        )
    return evaluation


def _malformed(
    problem: Problem, schema: Schema, points: pd.DataFrame, faults: Faults
) -> list[tuple[int, Rule]]:
    """The position of each point that cannot be encoded, with the declaration that it breaks.

    A point with two dummies of one group set breaks that group's `OneHot`, for example.
    """
    if not faults.reasons:
        return []
    rules = problem.compiled.space.rules
    groups = {rule.name: rule for rule in rules if isinstance(rule, ColumnGroup)}
    found = []
    for feature in schema.features:
        if feature.columns:
            rule = groups.get(feature.name) or _declaration(feature)
            _, own_faults = Schema((replace(feature, formula=None),), feature.columns).read(points)
            found += [(position, rule) for position in own_faults.reasons]
    return found


def changed_though_ignored(
    space: Space, old: Floats, new: Floats, points: pd.DataFrame
) -> list[tuple[int, Rule]]:
    """The position of each point that changes an ignored column, with the `Immutable` naming it.

    Such a column may be left out or empty, which is no change.
    """
    found: list[tuple[int, Rule]] = []
    for i, feature in enumerate(space.schema.features):
        if not feature.is_ignored or feature.name not in points.columns:
            continue
        is_given = points[feature.name].notna().to_numpy() & ~np.isnan(old[:, i])
        changed = np.flatnonzero(is_given & differs(old[:, i], new[:, i])).tolist()
        for rule in space.rules_about[i]:
            if isinstance(rule, Immutable):
                found += [(position, rule) for position in changed]
    return found


def _declaration(feature: Feature) -> Rule:
    """The rule that would declare a one-column feature's kind."""
    if feature.kind is Kind.ORDINAL:
        return Ordinal(feature.name, feature.levels)
    kinds: dict[Kind, type[Any]] = {Kind.REAL: Real, Kind.INTEGER: Integer}
    return kinds.get(feature.kind, Categorical)(feature.name)
