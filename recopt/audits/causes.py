"""What lies behind an audit's figures: the changes people need, and the rules that stop them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits import barriers
from recopt.audits.default_bounds import ALL_DEFAULT_BOUNDS
from recopt.audits.figures import tier_column
from recopt.audits.freeing import at_no_cost
from recopt.audits.lifting import Lifter
from recopt.audits.lifting_tests import LiftingTests
from recopt.audits.variants import Existence, VariantSolver
from recopt.backends.options import Options
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.problem import Problem, with_rules
from recopt.problem.query import Query
from recopt.results.answers import Answers
from recopt.space.reach import reach
from recopt.space.row_limits import rules_to_leave_alone
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.rules import Immutable

BUDGET = "the budget"
BUDGET_SHUTS_OUT = "the cost of changing"  # a feature's name follows
_CHUNK_ROWS = 50_000
_FEWEST_IN_A_GROUP = 3  # a test of fewer rules or features at once cannot save much
_RARE_SHARE = 0.2  # a feature is rare if it has at most this share of the commonest one's actions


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


def tiers_of(query: Query) -> pd.Series | None:
    """Each row's tier; None for a policy without `Tiers`."""
    tiers = query.compiled.tiers
    return None if tiers is None else tier_column(query.tier, tiers.tier_names, query.frame.index)


def blocker_table(
    problem: Problem,
    X: pd.DataFrame,
    backend: Any,
    options: Options,
    refused: Floats,
    has_none: Bools,
) -> pd.DataFrame:
    """Count the rows of `X` that gain recourse if one rule alone is lifted. None has it now.

    `refused` is a sample of all encoded refused rows, of which `has_none` marks those like `X`.
    """
    outcomes: dict[str, Existence] = {}
    if len(X):
        solver = VariantSolver.of(problem, X, backend, options)
        tests = LiftingTests(Lifter(problem, backend=backend), solver)
        too_dear = barriers.too_dear_to_unfreeze(tests.lifter, solver)
        for rule, is_too_dear in too_dear.items():
            tests.add_proof([rule], is_too_dear)
        outcomes = _lift_each_rule(tests, tests.lifter.rules) | _lift_default_bounds(tests)
        if options.budget is not None:
            outcomes |= _lift_budget(tests, too_dear, refused, has_none)
    return _freed_table(outcomes, len(X))


def limit_table(problem: Problem, X: pd.DataFrame, backend: Any, options: Options) -> pd.DataFrame:
    """The lines of `blocker_table` that `barrier_table` does not cover, at a part of its cost.

    Those are the budget, and every rule that does not simply fix a feature.
    """
    solver = VariantSolver.of(problem, X, backend, options)
    tests = LiftingTests(Lifter(problem, backend=backend), solver)
    limits = [rule for rule in tests.lifter.rules if not isinstance(rule, Immutable)]
    outcomes = _lift_each_rule(tests, limits) | _lift_default_bounds(tests)
    if options.budget is not None:
        unlimited = VariantSolver(solver.query, backend, replace(options, budget=None))
        outcomes[BUDGET] = unlimited.existence(problem, np.ones(len(X), dtype=bool))
    return _freed_table(outcomes, len(X))


def _freed_table(outcomes: dict[str, Existence], tested: int) -> pd.DataFrame:
    table = pd.DataFrame(
        [(tested, each.has_action.sum(), each.is_undecided.sum()) for each in outcomes.values()],
        index=pd.Index(list(outcomes), name="rule"),
        columns=["tested", "freed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values("freed", ascending=False, kind="stable")


def _lift_budget(
    tests: LiftingTests, too_dear: dict[Rule, Bools], refused: Floats, has_none: Bools
) -> dict[str, Existence]:
    """Who has an action without the budget, and who if one feature that it shuts out is free.

    Each such feature takes a solve, so only the likeliest is tried. `barriers` tries them all.
    """
    solver, problem = tests.solver, tests.lifter.problem
    space = solver.query.compiled.space
    _, is_shut_out = barriers.unchangeable(space, tests.rows, solver.options.budget)
    frozen_by = {space.schema.positions[rule.names[0]]: rule for rule in too_dear}
    for i, rule in frozen_by.items():
        is_shut_out[:, i] = too_dear[rule]
    candidates = np.flatnonzero(is_shut_out.any(axis=0)).tolist()

    outcomes = {}
    is_freed = np.zeros(len(tests.rows), dtype=bool)  # under the rules, at some cost
    if candidates:
        i = barriers.likeliest_barrier(candidates, refused, has_none)
        line, variant = f"{BUDGET_SHUTS_OUT} {space.schema.features[i].name!r}", problem
        if i in frozen_by:
            line, variant = f"{frozen_by[i]!r} and {line}", tests.lifter.without([frozen_by[i]])
        found = solver.existence(at_no_cost(variant, [i]), is_shut_out[:, i])
        if found.has_action.any():
            outcomes[line] = found._replace(has_none=found.has_none | ~is_shut_out[:, i])
        if i not in frozen_by:
            is_freed = found.has_action
    unlimited = VariantSolver(solver.query, solver.backend, replace(solver.options, budget=None))
    found = unlimited.existence(problem, ~is_freed)
    return {BUDGET: found._replace(has_action=found.has_action | is_freed)} | outcomes


def _lift_each_rule(tests: LiftingTests, rules: list[Rule]) -> dict[str, Existence]:
    """For each rule, who has an action without it.

    All rules that are yet to be tested are lifted at once, which settles each of them for the rows
    that stay blocked. The rule that the other rows' actions break most often is then tested alone.
    Lifting the rest at once is tried again when half of those actions are no longer allowed.
    """
    lifter = tests.lifter
    outcomes = {}
    pending = list(rules)
    is_open = np.ones(len(tests.rows), dtype=bool)
    is_outdated = is_open.copy()  # the rows with no known action once `pending` is lifted
    is_broken = np.zeros((len(tests.rows), len(pending)), dtype=bool)
    while pending:
        if len(pending) >= _FEWEST_IN_A_GROUP and 2 * is_outdated.sum() >= is_open.sum() > 0:
            found = tests.test([*pending, *lifter.defaults], is_open)
            # An undecided row is left out of further groups, which could be as hard for it.
            is_open &= found.has_action
            is_outdated[:] = False
            is_broken = tests.broken(pending) & is_open[:, None]
        k = int(is_broken.sum(axis=0).argmax())
        rule = pending.pop(k)
        outcomes[rule] = tests.test([rule])
        is_outdated |= is_broken[:, k]
        is_broken = np.delete(is_broken, k, axis=1)
    return {repr(rule): outcomes[rule] for rule in rules}


def _lift_default_bounds(tests: LiftingTests) -> dict[str, Existence]:
    """For each default bound that frees someone, who has an action without it.

    All bounds are first lifted at once. Only the rows that this frees can be freed by a single
    bound, so only they are solved again. If some row is neither proved blocked nor freed by a
    single bound, there is also an entry for all bounds together.
    """
    defaults = tests.lifter.defaults
    if not defaults:
        return {}
    together = tests.test(defaults)
    outcomes = {}
    is_explained = together.has_none.copy()
    for bounds in defaults:
        found = tests.test([bounds], together.has_action)
        if found.has_action.any():
            outcomes[repr(bounds)] = found._replace(has_none=found.has_none | together.has_none)
            is_explained |= found.has_action
    if not is_explained.all():
        outcomes[ALL_DEFAULT_BOUNDS] = together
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
    is_needed = may_be_needed = space.actions(answers.old[tested], answers.new[tested])
    if len(tested):
        solver = VariantSolver.of(problem, X.iloc[tested], backend, options)
        is_needed, may_be_needed = _needed_features(problem, solver, may_be_needed)
    needed_counts = is_needed.sum(axis=0)
    undecided_counts = may_be_needed.sum(axis=0) - needed_counts
    rule_names = {joint.features[0]: repr(joint.rule) for joint in space.joint_actions}
    lines = {}
    for i in np.flatnonzero(action_counts).tolist():
        label = rule_names.get(i, space.schema.features[i].name)
        lines[label] = (action_counts[i], len(tested), needed_counts[i], undecided_counts[i])
    table = pd.DataFrame(
        list(lines.values()),
        index=pd.Index(list(lines), name="feature", tupleize_cols=False),
        columns=["changed", "tested", "needed", "undecided"],
        dtype=np.int64,
    )
    return table.sort_values(["needed", "changed"], ascending=False, kind="stable")


def _needed_features(
    problem: Problem, solver: VariantSolver, acts_on: Bools
) -> tuple[Bools, Bools]:
    """Rows by features: which a row is proved to need, and which it may need.

    `acts_on` marks the features of each row's known action. A row does not need a feature that any
    of its actions leaves alone, so each action that is found settles all features but its own.
    """
    space = problem.compiled.space
    may_be_needed = acts_on.copy()
    is_needed = np.zeros(acts_on.shape, dtype=bool)

    def blocked_without(leaders: Ints) -> Bools:
        users: Bools = np.count_nonzero(may_be_needed[:, leaders], axis=1) > 0
        if not users.any():
            return users
        features = np.flatnonzero(np.isin(space.leaders, leaders)).tolist()
        rules = [*problem.rules, *rules_to_leave_alone(space, features)]
        found = solver.existence(with_rules(problem, rules, problem.assumed), users)
        at = np.flatnonzero(found.has_action)
        may_be_needed[at] &= space.actions(solver.query.rows[at], found.points[at])
        return found.has_none

    user_counts = acts_on.sum(axis=0)
    rare = np.flatnonzero((user_counts > 0) & (user_counts <= _RARE_SHARE * user_counts.max()))
    if len(rare) >= _FEWEST_IN_A_GROUP:  # most rows can do without all of these together
        blocked_without(rare)
    for i in np.flatnonzero(user_counts):
        is_needed[:, i] = blocked_without(np.array([i]))
    return is_needed, may_be_needed


def _action_counts(space: Space, answers: Answers) -> Ints:
    """For each feature, how many of the actions found act on it."""
    counts = np.zeros(len(space.schema), dtype=np.int64)
    solved = np.flatnonzero(np.isfinite(answers.cost))
    for start in range(0, len(solved), _CHUNK_ROWS):
        chunk = solved[start : start + _CHUNK_ROWS]
        counts += space.actions(answers.old[chunk], answers.new[chunk]).sum(axis=0)
    return counts
