"""What lies behind an audit's figures: the changes people need, and the rules that stop them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.default_bounds import ALL_DEFAULT_BOUNDS
from recopt.audits.lifting import Lifter, existence
from recopt.backends.options import Options
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.results.answers import Answers
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.spec.rules import MaxChanges

BUDGET = "the budget"
_CHUNK_ROWS = 50_000


def immovable_rows(space: Space, rows: Floats, among: Bools) -> Bools:
    """Which encoded `rows` can change no feature at any cost. Those not `among` get False."""
    may_change = np.ones(rows.shape[1], dtype=bool)
    may_change[list(space.derived)] = False
    for limit in space.limits:
        if limit.most <= 0:
            may_change &= ~limit.among
    immovable = among.copy()
    positions = np.flatnonzero(among)
    for start in range(0, len(positions), _CHUNK_ROWS):
        chunk = positions[start : start + _CHUNK_ROWS]
        lowest, highest = reach(space, rows[chunk])
        immovable[chunk] = ~(differs(lowest, highest) & may_change).any(axis=1)
    return immovable


def failed_conditions(problem: Problem, query: Query) -> pd.DataFrame | None:
    """Which top-level conditions each refused row fails; None for a plain model."""
    if problem.model is not problem.policy:
        return None
    return ~query.checks() & query.refused[:, None]


def blocker_table(
    problem: Problem, X: pd.DataFrame, backend: Any, options: Options
) -> pd.DataFrame:
    """Lift each rule in turn, and count the rows of `X` that gain recourse. None has it now."""
    outcomes: dict[str, tuple[Bools, Bools]] = {}  # by rule: who is freed, and who stays blocked
    if len(X):
        lifter = Lifter(problem, backend=backend)
        for rule in lifter.rules:
            outcomes[repr(rule)] = existence(lifter.without({rule}), X, backend, options)
        outcomes |= _lift_default_bounds(lifter, X, backend, options)
        if options.budget is not None:
            outcomes[BUDGET] = existence(problem, X, backend, replace(options, budget=None))
    table = pd.DataFrame(
        [(len(X), freed.sum(), (~freed & ~blocked).sum()) for freed, blocked in outcomes.values()],
        index=pd.Index(list(outcomes), name="rule"),
        columns=["tested", "freed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values("freed", ascending=False, kind="stable")


def _lift_default_bounds(
    lifter: Lifter, X: pd.DataFrame, backend: Any, options: Options
) -> dict[str, tuple[Bools, Bools]]:
    """For each default bound that frees someone: who is freed, and who stays blocked.

    All bounds are first lifted at once. Only the rows that this frees can be freed by a single
    bound, so only they are solved again. If some row is neither proved blocked nor freed by a
    single bound, there is also an entry for all bounds together.
    """
    if not lifter.defaults:
        return {}
    freed_by_all, always_blocked = existence(lifter.without(lifter.defaults), X, backend, options)
    outcomes = {}
    explained = always_blocked.copy()
    if freed_by_all.any():
        for bounds in lifter.defaults:
            freed = np.zeros(len(X), dtype=bool)
            blocked = always_blocked.copy()
            freed[freed_by_all], blocked[freed_by_all] = existence(
                lifter.without({bounds}), X[freed_by_all], backend, options
            )
            if freed.any():
                outcomes[repr(bounds)] = freed, blocked
                explained |= freed
    if not explained.all():
        outcomes[ALL_DEFAULT_BOUNDS] = freed_by_all, always_blocked
    return outcomes


def feature_table(
    problem: Problem,
    X: pd.DataFrame,
    answers: Answers,
    tested: Ints,
    backend: Any,
    options: Options,
) -> pd.DataFrame:
    """Count the actions on each feature, and the rows that have no recourse without it.

    The second count is among the rows at the positions `tested`. Features that move as one action
    share a line, which is named by their rule.
    """
    space = problem.compiled.space
    action_counts = _action_counts(space, answers)
    acts_on = space.actions(answers.old[tested], answers.new[tested])
    rule_names = {joint.features[0]: repr(joint.rule) for joint in space.joint_actions}
    lines = {}
    for i in np.flatnonzero(action_counts).tolist():
        names = [space.schema.features[j].name for j in np.flatnonzero(space.leaders == i)]
        forbidding = problem.replace(rules=[*problem.rules, MaxChanges(0, among=names)])
        # A row whose known action leaves this feature alone plainly does not need it.
        users = X.iloc[tested[acts_on[:, i]]]
        has_action, has_none = existence(forbidding, users, backend, options)
        undecided = ~has_action & ~has_none
        label = rule_names.get(i, names[0])
        lines[label] = (action_counts[i], len(tested), has_none.sum(), undecided.sum())
    table = pd.DataFrame(
        list(lines.values()),
        index=pd.Index(list(lines), name="feature", tupleize_cols=False),
        columns=["changed", "tested", "needed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values(["needed", "changed"], ascending=False, kind="stable")


def _action_counts(space: Space, answers: Answers) -> Ints:
    """For each feature, how many of the actions found act on it."""
    counts = np.zeros(len(space.schema), dtype=np.int64)
    solved = np.flatnonzero(np.isfinite(answers.cost))
    for start in range(0, len(solved), _CHUNK_ROWS):
        chunk = solved[start : start + _CHUNK_ROWS]
        counts += space.actions(answers.old[chunk], answers.new[chunk]).sum(axis=0)
    return counts
