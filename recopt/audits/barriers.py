"""The features that people without recourse cannot change, and whom that keeps from recourse.

Lifting one rule at a time cannot find these. The budget may forbid a feature's least move though
no rule does, or forbid it still once the rule is lifted.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.freeing import FreeingTests, is_tied, own_rules
from recopt.audits.lifting import Lifter
from recopt.audits.variants import VariantSolver
from recopt.backends.options import Options
from recopt.data.features import Kind
from recopt.numerics import Bools, Floats, cost_cutoff_for, differs
from recopt.problem.problem import Problem
from recopt.space.reach import reach, reachable_levels
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.rules import Immutable

_COLUMNS = ["tested", "fixed", "over_budget", "freed", "undecided"]


def barrier_table(
    problem: Problem, X: pd.DataFrame, backend: Any, options: Options
) -> pd.DataFrame:
    """The table of `Audit.barriers`. No row of `X` has recourse."""
    lines = {}
    if len(X):
        solver = VariantSolver.of(problem, X, backend, options)
        lifter = Lifter(problem, backend=backend)
        space, rows = solver.query.compiled.space, solver.query.rows
        features = space.schema.features
        is_fixed, is_over_budget = unchangeable(space, rows, options.budget)
        is_unchangeable = is_fixed | is_over_budget
        # Where no rule holds a value, a missing one say, there is nothing to lift.
        liftable = own_rules(space, lifter.rules)
        is_held = np.zeros(rows.shape, dtype=bool)
        for i in liftable:
            is_held[:, i] = is_fixed[:, i] & ~features[i].is_stuck(rows[:, i])
        tests = FreeingTests(lifter, solver, is_unchangeable)
        tests.run(is_held, lifted=liftable)
        tests.run(is_over_budget, lifted={})
        counts = np.sum([is_fixed, is_over_budget, tests.is_freed, tests.is_undecided], axis=1)
        for i in np.flatnonzero(is_unchangeable.any(axis=0)).tolist():
            lines[features[i].name] = (len(X), *counts[:, i])
    index = pd.Index(list(lines), name="feature", tupleize_cols=False)
    table = pd.DataFrame(list(lines.values()), index, _COLUMNS, dtype=np.int64)
    return table.sort_values(["freed", "over_budget"], ascending=False, kind="stable")


def unchangeable(space: Space, rows: Floats, budget: float | None) -> tuple[Bools, Bools]:
    """Rows by features: which the rules allow no move, and which only moves above `budget`.

    A feature that nothing reads, or that is computed from others, is neither.
    """
    features = space.schema.features
    is_own = np.array([not (each.is_ignored or each.formula) for each in features])
    may_move = differs(*reach(space, rows))
    if budget is None:
        return is_own & ~may_move, np.zeros(rows.shape, dtype=bool)
    cutoff = cost_cutoff_for(budget)
    is_affordable = differs(*reach(space, rows, cutoff))
    for i, feature in enumerate(features):
        if not feature.is_ordered and may_move[:, i].any():  # `reach` leaves their cost out
            is_affordable[:, i] = reachable_levels(space, i, rows, cutoff).sum(axis=1) > 1
    return is_own & ~may_move, is_own & may_move & ~is_affordable


def too_dear_to_unfreeze(lifter: Lifter, solver: VariantSolver) -> dict[Rule, Bools]:
    """For each `Immutable`, the rows whose budget would pay for no move if it were lifted.

    Lifting it gives those rows no new action. A feature that is tied to others is left out.
    """
    if solver.options.budget is None:
        return {}
    space, rows = solver.query.compiled.space, solver.query.rows
    cutoff = cost_cutoff_for(solver.options.budget)
    found: dict[Rule, Bools] = {}
    for rule in lifter.rules:
        if not isinstance(rule, Immutable):
            continue
        i = space.schema.positions[rule.names[0]]
        feature, curve, old = space.schema.features[i], space.cost.lower_curves[i], rows[:, i, None]
        if is_tied(space, i) or feature.is_ignored or feature.kind is Kind.REAL:
            continue
        if not curve.is_nested:  # the user's function is not asked about moves that cannot be
            continue
        if feature.is_numeric:
            nearest = np.hstack([np.ceil(old) - 1, np.floor(old) + 1])
        else:
            nearest = np.arange(len(feature.levels), dtype=np.float64)
        is_affordable = (nearest != old) & (curve(old, nearest) <= cutoff)
        found[rule] = ~is_affordable.any(axis=1) & ~feature.is_stuck(rows[:, i])
    return found


def likeliest_barrier(candidates: Collection[int], refused: Floats, has_none: Bools) -> int:
    """The feature whose values best tell which of the `refused` rows have no recourse."""

    def unexplained_variance(i: int) -> float:
        values, groups = np.unique(refused[:, i], return_inverse=True)
        shares = np.bincount(groups, has_none) / np.bincount(groups)
        return float(((has_none - shares[groups]) ** 2).sum() / max(len(groups) - len(values), 1))

    return min(candidates, key=unexplained_variance)
