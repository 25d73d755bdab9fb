"""Which limits a notice must name when it says that nothing helps.

There are five kinds: the person's own, the budget, `MaxChanges`, the length of a wait, and the
default bounds. A row's list has none too many: without any one of them, no proof was found that
nothing helps.
"""

from dataclasses import replace

import numpy as np

from recopt.audits.default_bounds import default_bounds
from recopt.audits.lifting import Lifter
from recopt.audits.variants import Existence, VariantSolver
from recopt.backends.base import unreadable
from recopt.backends.options import Options
from recopt.errors import DataError
from recopt.explanations.findings import Limit, LimitKind
from recopt.numerics import Bools
from recopt.problem.knock_outs import knocked_out_rows
from recopt.problem.problem import Problem, narrowed, with_rules
from recopt.problem.query import Query
from recopt.space.joint_action import Shift
from recopt.spec.base import Rule
from recopt.spec.personal import PersonalRule
from recopt.spec.rules import MOST_WAITED, MaxChanges

Kinds = frozenset[LimitKind]


def binding_limits(
    problem: Problem, query: Query, settings: Options, is_stuck: Bools
) -> dict[int, tuple[Limit, ...]]:
    """By row, the limits under which it is proved that no action helps.

    The rows `is_stuck` are proved to have no action under `settings`. A row is left out if that
    holds only for actions that clear the margin, since a lesser one would get it accepted.
    """
    if not is_stuck.any():
        return {}
    limits = _limits_in_force(problem, settings)
    widest = _without(problem, frozenset(limit.kind for limit in limits) - {"budget"})
    is_knocked_out = is_stuck & knocked_out_rows(query, widest.compiled.space)
    is_stuck = is_stuck & ~is_knocked_out
    tests = _Tests(problem, query, settings)
    if settings.margin and is_stuck.any():
        is_stuck = tests.run(frozenset(), is_stuck).has_none
    liftable = {limit.kind: is_stuck & _can_lift(problem, query, limit.kind) for limit in limits}
    is_lifted = {kind: np.zeros_like(is_stuck) for kind in liftable}

    # Lifting all at once settles many rows, and gives the others an action to try in later tests.
    is_settled = np.zeros_like(is_stuck)
    if len(liftable) > 1:
        is_settled = tests.run_by_row(liftable, is_stuck)
    for kind, can_lift in liftable.items():
        trial = is_lifted | {kind: can_lift}
        is_lifted[kind] = can_lift & (is_settled | tests.run_by_row(trial, can_lift & ~is_settled))
    found: dict[int, tuple[Limit, ...]] = dict.fromkeys(np.flatnonzero(is_knocked_out).tolist(), ())
    for row in np.flatnonzero(is_stuck).tolist():
        found[row] = tuple(limit for limit in limits if not is_lifted[limit.kind][row])
    return found


class _Tests:
    """Asks whether rows have an action once some kinds of limit are lifted, and with no margin."""

    def __init__(self, problem: Problem, query: Query, settings: Options) -> None:
        self.problem = problem
        self.query = query
        self.settings = replace(settings, margin=0.0)
        self.witnesses = query.rows.copy()  # each row's latest action; the verifier tries it first

    def run(self, lifted: Kinds, among: Bools) -> Existence:
        settings = replace(self.settings, budget=None) if "budget" in lifted else self.settings
        variant = _without(self.problem, lifted - {"budget"})
        # A heuristic proves nothing, so none is worth its time here.
        solver = VariantSolver(self.query, "exact", settings)
        try:
            found = solver.existence(variant, among, self.witnesses)
        except DataError:  # a model fails on values that the user's own rules keep from it
            return Existence(np.zeros_like(among), np.zeros_like(among), self.query.rows)
        if found.points.shape == self.witnesses.shape:
            self.witnesses[found.has_action] = found.points[found.has_action]
        return found

    def run_by_row(self, is_lifted: dict[LimitKind, Bools], among: Bools) -> Bools:
        """Which rows `among` are proved to have no action, each with its own kinds lifted."""
        has_none = np.zeros_like(among)
        by_kinds: dict[Kinds, Bools] = {}
        for row in np.flatnonzero(among).tolist():
            lifted = frozenset(kind for kind, rows in is_lifted.items() if rows[row])
            by_kinds.setdefault(lifted, np.zeros_like(among))[row] = True
        for lifted, rows in by_kinds.items():
            has_none |= self.run(lifted, rows).has_none
        return has_none


def _limits_in_force(problem: Problem, settings: Options) -> list[Limit]:
    """In the order in which a letter names them."""
    counts = tuple(rule for rule in problem.rules if isinstance(rule, MaxChanges))
    limits = []
    if any(isinstance(rule, PersonalRule) for rule in problem.rules):
        limits.append(Limit("person"))
    if settings.budget not in (None, np.inf):
        limits.append(Limit("budget"))
    if counts:
        limits.append(Limit("changes", counts))
    if shifts := _shifts(problem):
        limits.append(Limit("wait", shifts=shifts))
    if default_bounds(problem.compiled.space):
        limits.append(Limit("range"))
    return limits


def _shifts(problem: Problem) -> tuple[Shift, ...]:
    """The joint actions that have a length."""
    return tuple(each for each in problem.compiled.space.joint_actions if isinstance(each, Shift))


def _can_lift(problem: Problem, query: Query, kind: LimitKind) -> Bools:
    """For which rows the problem without that kind of limit has every action that it should."""
    can_lift = np.ones(len(query.rows), dtype=bool)
    if kind != "range":
        return can_lift
    if unreadable(query.compiled):  # each value must be tried, so the bounds can only be widened
        return ~can_lift
    # An amount that is never negative in `data` stays so, which leaves out a row that is below 0.
    space = query.compiled.space
    for bounds in default_bounds(problem.compiled.space):
        i = space.schema.positions[bounds.name]
        if space.seen[i].low >= 0:
            values = query.rows[:, i]
            can_lift &= (values >= 0) | space.schema.features[i].is_stuck(values)
    return can_lift


def _without(problem: Problem, lifted: Kinds) -> Problem:
    """The problem without those kinds of limit. It is kept, so that later notices find it ready."""

    def make() -> Problem:
        if problem.original is not problem:
            return _narrowed_without(problem, lifted)
        longer = {shift.rule: shift.rule_up_to(MOST_WAITED) for shift in _shifts(problem)}
        rules: list[Rule] = []
        for rule in problem.rules:
            if isinstance(rule, PersonalRule) and "person" in lifted:
                continue
            if rule in longer and "wait" in lifted:
                rules.append(longer[rule])
            elif not (isinstance(rule, MaxChanges) and "changes" in lifted):
                rules.append(rule)
        variant = with_rules(problem, rules, problem.assumed)
        if "range" not in lifted:
            return variant
        lifter = Lifter(variant)
        return lifter.without(lifter.defaults)

    return problem.compiled.cached((_without, lifted), make) if lifted else problem


def _narrowed_without(problem: Problem, lifted: Kinds) -> Problem:
    """`_without` for one person, made from the variant that their original problem keeps."""
    original = problem.original
    variant = _without(original, lifted)
    space = variant.compiled.space
    rules = list(space.rules)
    if "wait" not in lifted:
        # `for_person` shortens each wait in its place, and adds its other rules at the end.
        pairs = zip(original.rules, problem.rules, strict=False)
        shortened = {stated: own for stated, own in pairs if stated is not own}
        rules = [shortened.get(rule, rule) for rule in rules]
    if "person" not in lifted:
        rules += problem.rules[len(original.rules) :]
    if problem.cost is variant.cost and rules == list(space.rules):
        return variant
    return narrowed(variant, space.with_rules(tuple(rules), problem.cost))
