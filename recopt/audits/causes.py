"""What lies behind an audit's figures: the changes people need, and the rules that stop them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.default_bounds import ALL_DEFAULT_BOUNDS
from recopt.audits.lifting import Lifter, existence
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.results.answers import Answers
from recopt.solving.options import Options
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.spec.rules import MaxChanges

BUDGET = "the budget"
_CHUNK_ROWS = 50_000


def immovable_rows(space: Space, rows: Floats, among: Bools) -> Bools:
    """Which of the rows `among` can change no feature, whatever it costs."""
    free = np.ones(rows.shape[1], dtype=bool)
    free[list(space.derived)] = False
    for limit in space.limits:
        free &= ~limit.among | (limit.most > 0)
    stuck, at = among.copy(), np.flatnonzero(among)
    for start in range(0, len(at), _CHUNK_ROWS):
        part = at[start : start + _CHUNK_ROWS]
        stuck[part] = ~(differs(*reach(space, rows[part])) & free).any(axis=1)
    return stuck


def failed_conditions(problem: Problem, query: Query) -> pd.DataFrame | None:
    """Which top-level conditions each refused row fails; None for a plain model."""
    if problem.model is not problem.policy:
        return None
    return ~query.checks() & query.refused[:, None]


def sample(rows: Bools, most: int, random_state: int) -> Ints:
    at = np.flatnonzero(rows)
    if len(at) <= most:
        return at
    return np.sort(np.random.default_rng(random_state).choice(at, most, replace=False))


def blocker_table(
    problem: Problem, X: pd.DataFrame, backend: Any, options: Options
) -> pd.DataFrame:
    """Lift each rule in turn for the rows `X`, which have no recourse."""
    lines = {}
    if len(X):
        lifter = Lifter(problem, backend=backend)
        for rule in lifter.rules:
            lines[repr(rule)] = existence(lifter.without({rule}), X, backend, options)
        lines |= _default_bound_lines(lifter, X, backend, options)
        if options.budget is not None:
            lines[BUDGET] = existence(problem, X, backend, replace(options, budget=None))
    table = pd.DataFrame(
        [(len(X), opens.sum(), (~opens & ~blocks).sum()) for opens, blocks in lines.values()],
        index=pd.Index(list(lines), name="rule"),
        columns=["tested", "freed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values("freed", ascending=False, kind="stable")


def _default_bound_lines(
    lifter: Lifter, X: pd.DataFrame, backend: Any, options: Options
) -> dict[str, tuple[Bools, Bools]]:
    """Only default bounds that free someone get a line. One test of them all finds whom to ask."""
    if not lifter.defaults:
        return {}
    freed, blocked = existence(lifter.without(lifter.defaults), X, backend, options)
    lines, explained = {}, blocked.copy()
    for bounds in lifter.defaults:
        if not freed.any():
            break
        opens, blocks = np.zeros(len(X), dtype=bool), blocked.copy()
        opens[freed], blocks[freed] = existence(
            lifter.without({bounds}), X[freed], backend, options
        )
        if opens.any():
            lines[repr(bounds)] = opens, blocks
            explained |= opens
    if not explained.all():
        lines[ALL_DEFAULT_BOUNDS] = freed, blocked
    return lines


def feature_table(
    problem: Problem, X: pd.DataFrame, answers: Answers, at: Ints, backend: Any, options: Options
) -> pd.DataFrame:
    """Count the actions on each feature, and forbid it in turn to the rows `at`.

    A `Wait` or a `Together` is one line, under the rule as it was written.
    """
    space = problem.compiled.space
    changed = np.zeros(len(space.schema), dtype=np.int64)
    solved = np.flatnonzero(np.isfinite(answers.cost))
    for start in range(0, len(solved), _CHUNK_ROWS):
        part = solved[start : start + _CHUNK_ROWS]
        changed += space.actions(answers.old[part], answers.new[part]).sum(axis=0)
    acted = space.actions(answers.old[at], answers.new[at])
    bundles = {bundle.features[0]: repr(bundle.rule) for bundle in space.bundles}
    lines = {}
    for i in np.flatnonzero(changed).tolist():
        names = [space.schema.features[j].name for j in np.flatnonzero(space.leaders == i)]
        variant = problem.replace(rules=[*problem.rules, MaxChanges(0, among=names)])
        opens, blocks = existence(variant, X.iloc[at[acted[:, i]]], backend, options)
        lines[bundles.get(i, names[0])] = (
            changed[i],
            len(at),
            blocks.sum(),
            (~opens & ~blocks).sum(),
        )
    table = pd.DataFrame(
        list(lines.values()),
        index=pd.Index(list(lines), name="feature", tupleize_cols=False),
        columns=["changed", "tested", "needed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values(["needed", "changed"], ascending=False, kind="stable")
