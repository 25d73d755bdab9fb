"""Audit the same rows under several problems, with as few solves as can be.

An action under one problem is one under every looser problem, and a proof of none holds for every
stricter one. Besides, the latest action found for a row is tried on the verifier before any solve.
The order of the solves decides how many there are, and never an answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recopt.audits.levers.loosening import Loosenings
from recopt.audits.levers.strictness import covering
from recopt.audits.variants import VariantSolver
from recopt.numerics import Bools
from recopt.problem.knock_outs import knocked_out_rows
from recopt.problem.problem import Problem


class Standings(NamedTuple):
    """Problems by rows. A row is in one of these for each problem, or else it is undecided."""

    accepted: Bools
    has_action: Bools
    has_none: Bools


def audit_each(
    problems: Sequence[Problem], loosenings: Loosenings, solver: VariantSolver
) -> Standings:
    """Where the rows of `solver` stand under each of `problems`. The first is the solver's own.

    The relaxations of `loosenings` are looser than several problems each, so that one proof may
    settle them all. They are tried in their order, and their own answers are not returned.
    """
    quick, further = loosenings.quick_relaxations(), loosenings.relaxations()
    known = _KnownAnswers(problems, [*quick, *further], solver)
    count = len(problems)
    first_further = count + len(quick)
    for k in range(count, first_further):
        if known.covers[k, 0]:
            known.solve(k, among=~known.has_none[0])
    known.solve(0)
    for k in range(first_further, first_further + len(further)):
        rows = known.rows_that_could_gain_by(k)
        if rows.any():
            known.solve(k, among=rows)
    waiting = list(range(1, count))
    while waiting:
        k = known.next_to_solve(waiting)
        known.solve(k)
        waiting.remove(k)
    # A row that one problem cannot read stays undecided there, whatever the others imply.
    refused = known.refused[:count]
    has_action, has_none = known.can_pass[:count] & refused, known.has_none[:count] & refused
    return Standings(known.accepted[:count], has_action, has_none)


class _KnownAnswers:
    """What is known so far, as arrays of problems by rows. The relaxations come last.

    Attributes
    ----------
    covers
        Entry [a, b] says that problem a allows all that b does.
    wanted
        The problems whose answers are asked for: all but the relaxations.
    can_pass
        Whether the row is accepted or has an action.
    """

    def __init__(
        self, problems: Sequence[Problem], relaxations: Sequence[Problem], solver: VariantSolver
    ) -> None:
        self.solver = solver
        self.problems = [*problems, *relaxations]
        self.wanted = wanted = slice(len(problems))
        self.covers = covering(self.problems)
        self._strictly_covers = (self.covers & ~self.covers.T)[wanted, wanted]
        shape = len(self.problems), len(solver.query.rows)
        self.accepted = np.zeros(shape, dtype=bool)
        self.refused = np.zeros(shape, dtype=bool)
        self.can_pass = np.zeros(shape, dtype=bool)
        self.has_none = np.zeros(shape, dtype=bool)
        self._witnesses = solver.query.rows.copy()

    def solve(self, k: int, among: Bools | None = None) -> None:
        """Decide the rows that are open under problem `k`, and pass on what follows."""
        query = self.solver.query_for(self.problems[k])
        is_knocked_out = query.refused & knocked_out_rows(query, query.compiled.space)
        is_open = query.refused & ~(is_knocked_out | self.can_pass[k] | self.has_none[k])
        if among is not None:
            is_open &= among
        found = self.solver.existence(self.problems[k], is_open, self._witnesses)
        if self.solver.encodes_alike(query):
            self._witnesses[found.has_action] = found.points[found.has_action]
        self.accepted[k], self.refused[k] = query.accepted, query.refused
        self.can_pass[self.covers[:, k]] |= query.accepted | found.has_action
        self.has_none[self.covers[k]] |= is_knocked_out | found.has_none

    def rows_that_could_gain_by(self, relaxation: int) -> Bools:
        """The rows for which a proof under `relaxation` would stand for two or more others."""
        is_open = self._open() & self.covers[relaxation, self.wanted, None]
        has_looser_open = self._strictly_covers.T @ is_open
        return (is_open & ~has_looser_open).sum(axis=0) >= 2

    def next_to_solve(self, waiting: list[int]) -> int:
        """The loosest and the strictest problems come first, and then the middle of each chain.

        A row mostly stands as it does under the first problem. So one that cannot pass is settled
        at once under a loosest problem, and one that can under a strictest.
        """
        is_open = self._open()
        open_rows = is_open.sum(axis=1)
        able_to_pass = (is_open & self.can_pass[0]).sum(axis=1)
        for k in waiting:
            if 2 * able_to_pass[k] > open_rows[k]:
                is_end = not self._strictly_covers[k].any()
            else:
                is_end = not self._strictly_covers[:, k].any()
            if is_end:
                return k
        covers = self.covers[self.wanted, self.wanted]
        settled_at_least = np.minimum(covers @ open_rows, open_rows @ covers)
        return max(waiting, key=lambda k: settled_at_least[k])

    def _open(self) -> Bools:
        return ~(self.can_pass | self.has_none)[self.wanted]
