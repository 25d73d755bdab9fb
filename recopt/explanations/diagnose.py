"""Why a row has no recourse: the rules that block it, and what lifting each would give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recopt.audits.causes import failed_conditions
from recopt.audits.lifting import Lifter, attempt, existence
from recopt.backends.options import Options
from recopt.problem.problem import Problem
from recopt.problem.query import read_query
from recopt.results.advice import notebook_html
from recopt.results.answers import Status
from recopt.results.solution import Solution
from recopt.solving.arguments import one_row
from recopt.solving.solve import solve_query
from recopt.spec.base import Rule
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True)
class Diagnosis:
    """The result of `diagnose`.

    Attributes
    ----------
    solution
        The row's answer under all rules. Unless it is `INFEASIBLE`, nothing is listed as blocking.
    blocking
        Rules that together exclude every action, even with all others lifted. The default bounds
        of a number that can move count as a rule. It is empty if the row has no recourse under
        any rules.
    minimal
        Whether every test was decided. Then each blocking rule is needed, and `relaxations` is
        complete.
    relaxations
        Each single rule whose lifting gives recourse, with the action it opens; cheapest first.
    failed
        Under a policy, the names of the top-level conditions that the row fails as it is.
    """

    solution: Solution
    blocking: list[Rule]
    minimal: bool
    relaxations: dict[Rule, Solution]
    failed: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.solution.status != Status.INFEASIBLE:
            return "\n".join([*self._refusal(), self._finding(), str(self.solution)])
        lines = [*self._refusal(), str(self.solution), self._finding()]
        lines += [f"  {rule!r}" for rule in self.blocking]
        for rule, solution in self.relaxations.items():
            lines.append(f"Without {rule!r}: {solution}")
        return "\n".join(lines + self._caveats())

    def _repr_html_(self) -> str:
        if not self.blocking:
            return notebook_html(*str(self).splitlines())
        table = pd.DataFrame(index=[repr(rule) for rule in self.blocking])
        opened = [self.relaxations.get(rule) for rule in self.blocking]
        table["cost if lifted"] = [float("nan") if each is None else each.cost for each in opened]
        table["action"] = ["" if each is None else each.summary for each in opened]
        words = (*self._refusal(), str(self.solution), self._finding())
        return notebook_html(*words, table, *self._caveats())

    def _refusal(self) -> list[str]:
        if not self.failed:
            return []
        return [f"Refused by: {'; '.join(self.failed)}."]

    def _finding(self) -> str:
        if self.solution.status == Status.UNKNOWN:
            return "It is not known whether anything blocks this row."
        if self.solution.status != Status.INFEASIBLE:
            return "Nothing blocks this row."
        if not self.blocking:
            limit = "" if self.solution.lower_bound == float("inf") else " and the budget"
            return f"No rule is to blame: within the features' ranges{limit}, nothing is accepted."
        if len(self.blocking) == 1:
            return "This rule alone excludes every action:"
        return "Together, these rules exclude every action:"

    def _caveats(self) -> list[str]:
        if not self.minimal:
            return [
                "Some tests were undecided: fewer rules may block, and more may be worth lifting."
            ]
        if self.blocking and not self.relaxations:
            return ["Lifting any one rule is not enough."]
        return []


def diagnose(
    problem: Problem,
    row: Any,
    *,
    budget: float | None = None,
    backend: Any = "exact",
    time_limit: float = 10.0,
) -> Diagnosis:
    """Find a minimal list of rules that leave one row without recourse.

    Kinds, encodings, `Special` and `Link` are facts, and are never lifted. Lifting `Bounds` gives
    its hull with the default range. Lifting default bounds opens both sides (for a black box, by
    one range each), but an amount that is never negative stays so.
    `time_limit` holds for each test; there are at most two a rule.
    """
    frame = one_row(problem, row, "diagnose")
    options = Options(budget, time_limit=time_limit, n_jobs=1, progress=False)
    query = read_query(problem.compiled, frame)
    solutions = solve_query(problem, query, backend, options)
    solution = solutions[0]
    fails = failed_conditions(problem, query)
    failed = () if fails is None else tuple(fails.columns[fails.iloc[0]])
    if solution.status != Status.INFEASIBLE:
        is_decided = solution.status != Status.UNKNOWN
        return Diagnosis(solution, blocking=[], minimal=is_decided, relaxations={}, failed=failed)

    lifter = Lifter(problem, solutions.answers.old[0], backend)
    blocking, is_minimal = _blocking_rules(lifter, frame, backend, options)
    # A rule whose lifting is enough belongs to every blocking list, so only these need a solve.
    relaxations, is_complete = _relaxations(lifter, blocking, frame, backend, options)
    return Diagnosis(solution, blocking, is_minimal and is_complete, relaxations, failed)


def _blocking_rules(
    lifter: Lifter, frame: pd.DataFrame, backend: Any, options: Options
) -> tuple[list[Rule], bool]:
    """A deletion filter: lift each rule for good, if the row still has no action without it.

    Returns the rules that are left, and whether every solve was decided.
    """
    lifted: set[Rule] = set()

    def lift_if_needless(rules: Sequence[Rule]) -> bool:
        """Returns whether the solve was decided."""
        opens, blocks = existence(lifter.without({*lifted, *rules}), frame, backend, options)
        if blocks[0]:
            lifted.update(rules)
        return bool(opens[0] or blocks[0])

    is_decided = True
    for rule in lifter.rules:
        is_decided &= lift_if_needless([rule])
    if len(lifter.defaults) > 1:  # mostly none of them matters, and one solve shows that
        lift_if_needless(lifter.defaults)
    for bounds in lifter.defaults:
        if bounds not in lifted:
            is_decided &= lift_if_needless([bounds])
    return [rule for rule in (*lifter.rules, *lifter.defaults) if rule not in lifted], is_decided


def _relaxations(
    lifter: Lifter, rules: list[Rule], frame: pd.DataFrame, backend: Any, options: Options
) -> tuple[dict[Rule, Solution], bool]:
    """The action that lifting each rule alone opens, cheapest first; and if all were decided."""
    opened = {}
    is_decided = True
    for rule in rules:
        found = attempt(lifter.without({rule}), frame, backend, options)
        if found is None or found.status[0] == Status.UNKNOWN:
            is_decided = False
        if found is not None and found[0].changes:
            opened[rule] = found[0]
    return dict(sorted(opened.items(), key=lambda pair: pair[1].cost)), is_decided
