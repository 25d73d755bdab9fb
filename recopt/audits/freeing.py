"""Which rows gain an action if one feature that they cannot change is free to change.

A solve for each row and feature would do, but most of those find nothing. So features are first
made free in groups, with a limit of one change in the group. An action then names a feature that
frees its row, and a proof of none holds for all the features that the limit counted.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from recopt.audits.lifting import Lifter
from recopt.audits.variants import VariantSolver
from recopt.backends.linear import LinearShortcut
from recopt.numerics import Bools, differs
from recopt.problem.problem import Problem, with_rules
from recopt.solving.limited import is_batched
from recopt.space.row_limits import RowLimits
from recopt.space.space import Space
from recopt.spec.base import Rule
from recopt.spec.costs import CostSum
from recopt.spec.rules import Immutable, Link

_MOST_IN_A_GROUP = 32  # larger groups take fewer searches, but harder ones

RulesByFeature = Mapping[int, Sequence[Rule]]


class FreeingTests:
    """Tests on the rows of `solver`, none of which has an action. Arrays are rows by features.

    Parameters
    ----------
    is_unchangeable
        Where the rules or the budget allow no move.

    Attributes
    ----------
    is_freed, is_undecided
        The outcomes of the tests so far.
    """

    def __init__(self, lifter: Lifter, solver: VariantSolver, is_unchangeable: Bools) -> None:
        self._lifter = lifter
        self._solver = solver
        self._space = solver.query.compiled.space
        self._never_moves: Bools = np.all(is_unchangeable, axis=0)
        self.is_freed = np.zeros(is_unchangeable.shape, dtype=bool)
        self.is_undecided = np.zeros(is_unchangeable.shape, dtype=bool)

    def run(self, among: Bools, lifted: RulesByFeature) -> None:
        """Test each entry `among`, with its feature at no cost and without its rules `lifted`."""
        is_open = among.copy()
        features = np.flatnonzero(among.any(axis=0)).tolist()
        groupable = [i for i in features if self._can_join_a_group(i, lifted.get(i, ()))]
        for start in range(0, len(groupable), _MOST_IN_A_GROUP):
            group = groupable[start : start + _MOST_IN_A_GROUP]
            if len(group) > 1:
                variant = self._variant(group, lifted)
                is_open[:, group] = self._test_group(variant, group, is_open[:, group])
        for i in np.flatnonzero(is_open.any(axis=0)).tolist():
            found = self._solver.existence(self._variant([i], lifted), is_open[:, i])
            self.is_freed[:, i] |= found.has_action
            self.is_undecided[:, i] |= found.is_undecided & is_open[:, i]

    def _can_join_a_group(self, i: int, lifted: Sequence[Rule]) -> bool:
        """Whether making the feature free changes nothing for the actions that leave it alone.

        Lifting any other rule than `Immutable` could: an `Ensure` may fail on the present value.
        """
        return (
            bool(self._never_moves[i])
            and not is_tied(self._space, i)
            and all(isinstance(rule, Immutable) for rule in lifted)
        )

    def _test_group(self, variant: Problem, group: list[int], among: Bools) -> Bools:
        """Test the entries `among`, rows by `group`. Returns those that are still open.

        Each round leaves out, for each row, the features that have freed it already.
        """
        solver = self._solver
        query = solver.query_for(variant)
        if not is_batched(query, solver.backend, solver.options):
            return among
        if LinearShortcut().obstacle(query.compiled) is None:
            return among  # it settles single features faster than the search settles a group
        names = [self._space.schema.features[i].name for i in group]
        columns = [query.compiled.space.schema.positions[name] for name in names]

        def with_limit(limits: RowLimits, counted: Bools, most: int) -> RowLimits:
            features = np.zeros(query.rows.shape, dtype=bool)
            features[:, columns] = counted
            return limits.with_limit(features, np.full(len(features), most))

        is_open = among.copy()
        is_asked: Bools = np.any(is_open, axis=1)
        while is_asked.any():
            limits = with_limit(RowLimits.none(query.rows), is_open, most=1)
            limits = with_limit(limits, ~is_open, most=0)
            found = solver.existence(variant, is_asked, limits=limits)
            frees = is_open & differs(query.rows, found.points)[:, columns]
            self.is_freed[:, group] |= frees
            is_open &= ~frees
            is_open[found.has_none] = False
            # An undecided row is not asked again, but left to the tests of single features.
            is_asked = np.any(frees, axis=1) & np.any(is_open, axis=1)
        return is_open

    def _variant(self, features: list[int], lifted: RulesByFeature) -> Problem:
        rules = [rule for i in features for rule in lifted.get(i, ())]
        problem = self._lifter.without(rules) if rules else self._lifter.problem
        return at_no_cost(problem, features)


def at_no_cost(problem: Problem, features: Iterable[int]) -> Problem:
    """The problem in which the features at these positions cost nothing."""
    parts = problem.cost.parts
    for i in features:
        name = problem.compiled.space.schema.features[i].name
        parts = tuple((factor, part.free_of(name)) for factor, part in parts)
    return with_rules(problem, problem.rules, problem.assumed, CostSum(parts))


def is_tied(space: Space, i: int) -> bool:
    """Whether the feature's move depends on others', or would if it were not `Immutable`."""
    return i in space.coupled or any(isinstance(rule, Link) for rule in space.rules_about[i])


def own_rules(space: Space, rules: Iterable[Rule]) -> RulesByFeature:
    """Those of `rules` that name a single feature, by its position."""
    found: dict[int, list[Rule]] = defaultdict(list)
    for rule in rules:
        features = {space.schema.positions[name] for name in rule.names}
        if len(features) == 1:
            found[features.pop()].append(rule)
    return dict(found)
