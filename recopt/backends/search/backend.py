"""The `search` backend: batches rows into the compiled branch and bound."""

from dataclasses import replace

import numpy as np

from recopt.backends.base import Backend, Findings, Task, beyond_one_model, unreadable, untaken_rule
from recopt.problem.compiled import Compiled
from recopt.space.numbers import Floats
from recopt.space.reach import reach


class Search(Backend):
    """Exact for trees and ensembles under per-feature rules and `MaxChanges`."""

    name = "search"
    exact = True

    def obstacle(self, compiled: Compiled) -> str | None:
        space = compiled.space
        if space.is_coupled:
            rule = space.rows[0].rule if space.rows else "Link"
            return self._model_obstacle(compiled) or f"it does not take the joint rule {rule}"
        return self._model_obstacle(compiled)

    def run(self, task: Task) -> Findings:
        return self._search(task, *reach(task.compiled.space, task.rows, task.ceiling))

    def _model_obstacle(self, compiled: Compiled) -> str | None:
        if why := beyond_one_model(compiled):
            return why
        if compiled.members[0].forest is None:
            return unreadable(compiled) or "the model is not a tree or an ensemble of trees"
        is_separable = compiled.space.cost.is_separable
        return untaken_rule(compiled) if is_separable else "it does not take Mahalanobis"

    def _search(self, task: Task, low: Floats, high: Floats, most_work: float = np.inf) -> Findings:
        from recopt.backends.search.run import SearchRun  # imports numba

        return SearchRun(task, most_work).solve(low, high)


class RelaxedSearch(Search):
    """The search without links and comparisons: bounds for a solver, and often the answer."""

    _MOST_WORK = 5e7  # about a second

    def obstacle(self, compiled: Compiled) -> str | None:
        return self._model_obstacle(compiled)

    def run(self, task: Task) -> Findings:
        space, old = task.compiled.space, task.rows
        low, high = reach(space, old, task.ceiling)
        task = replace(task, time_limit=task.time_limit / 3)
        findings = self._search(task, low, high, self._MOST_WORK)
        findings.points[:] = space.project(old, findings.points)
        found = np.flatnonzero(findings.found)
        verdict = task.gate.inspect(found, findings.points[found])
        again = found[~verdict.passes(task.ceiling)]
        if len(again):
            # Holding the tied features still keeps every joint rule, and gives a cost to beat.
            tied = list(space.coupled)
            low[:, tied] = high[:, tied] = old[:, tied]
            safe = self._search(task.take(again), low[again], high[again], self._MOST_WORK / 4)
            findings.points[again], findings.found[again] = safe.points, safe.found
            findings.seconds[again] += safe.seconds
        return findings
