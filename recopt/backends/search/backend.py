"""The `search` backend: batches rows into the compiled branch and bound."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, Findings, Task, unreadable
from recopt.problem.compiled import Compiled
from recopt.space.numbers import Floats, Ints
from recopt.space.reach import reach

if TYPE_CHECKING:
    from recopt.backends.search.tables import Tables

_TABLE_CELLS = 4_000_000
_BLOCKS_A_THREAD = 32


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
        if compiled.forest is None:
            return unreadable(compiled) or "the model is not a tree or an ensemble of trees"
        return None if compiled.space.cost.is_separable else "it does not take Mahalanobis"

    def _search(self, task: Task, low: Floats, high: Floats, most_work: float = np.inf) -> Findings:
        run = _Run(task, most_work)
        size = max(1, _TABLE_CELLS // int(run.forest.first_cell[-1]))
        for start in range(0, len(task.rows), size):
            rows = np.arange(start, min(start + size, len(task.rows)))
            run.solve(rows, low[rows], high[rows])
        return run.findings


class RelaxedSearch(Search):
    """The search without links and comparisons: bounds for a solver, and often the answer."""

    _MOST_WORK = 3e8  # about a second

    def obstacle(self, compiled: Compiled) -> str | None:
        return self._model_obstacle(compiled)

    def run(self, task: Task) -> Findings:
        space, old = task.compiled.space, task.rows
        low, high = reach(space, old, task.ceiling)
        task = replace(task, time_limit=task.time_limit / 3)
        findings = self._search(task, low, high, self._MOST_WORK)
        followed = space.project(old, findings.points)
        needs_repair = ~space.allows(old, findings.points)
        findings.points[needs_repair] = followed[needs_repair]
        passes = space.allows(old, followed) & task.compiled.judge.evaluate_each(followed)[1]
        again = np.flatnonzero(findings.found & needs_repair & ~passes)
        if len(again):
            # Holding the tied features still keeps every joint rule, and gives a cost to beat.
            tied = list(space.coupled)
            low[:, tied] = high[:, tied] = old[:, tied]
            safe = self._search(task.take(again), low[again], high[again], self._MOST_WORK / 4)
            findings.points[again], findings.found[again] = safe.points, safe.found
            findings.seconds[again] += safe.seconds
        return findings


class _Run:
    """One task's trips into the kernel. Numba is imported here, on first use."""

    def __init__(self, task: Task, most_work: float) -> None:
        from recopt.backends.search import tables

        assert task.compiled.forest is not None
        self.task, self.forest, self.most_work = task, task.compiled.forest, most_work
        self.threshold = task.compiled.threshold(task.margin)
        self.model = task.compiled.cached(
            ("search", self.threshold.sign),
            lambda: tables.model_arrays(self.forest, self.threshold.sign),
        )
        self.limits = tables.limit_arrays(task.compiled.space)
        self.findings = Findings.blank(task.rows)

    def solve(self, rows: Ints, low: Floats, high: Floats) -> None:
        from recopt.backends.search.kernels.driver import solve_rows
        from recopt.backends.search.tables import cell_tables, goal_arrays
        from recopt.compiling import prepare

        task, goal = self.task, goal_arrays(self.threshold)
        tables = cell_tables(task.compiled.space, self.forest, task.rows[rows], low, high)
        prepare(solve_rows, "the tree search", *self._arguments(tables, slice(0), goal, 0.0))

        def solve_block(block: slice) -> None:
            doubtful = self._call(tables, block, rows[block], goal, task.time_limit)
            for r, leaves in doubtful.items():
                self._settle(tables, slice(block.start + r, block.start + r + 1), rows, leaves)
            task.pool.advance(len(rows[block]))

        size = -(-len(rows) // (_BLOCKS_A_THREAD * task.pool.threads))
        task.pool.map(solve_block, [slice(s, s + size) for s in range(0, len(rows), size)])

    def _settle(self, tables: Tables, one: slice, rows: Ints, leaves: Ints | None) -> None:
        """Where rounding decides, ask the model; cut off each cell it refuses and search again."""
        from recopt.backends.search.tables import goal_arrays

        task, findings, row = self.task, self.findings, rows[one]
        deadline = task.pool.now() + task.time_limit - findings.seconds[row[0]]
        refused: list[Ints] = []
        while leaves is not None and not task.compiled.judge.accepts(
            findings.points[row], task.margin
        ):
            refused.append(leaves)
            left, bound = deadline - task.pool.now(), findings.bound[row]
            threshold = self.threshold
            if not left > 0:  # settle for a sure action, which proves nothing
                threshold = replace(threshold, floor=threshold.sure)
            goal = goal_arrays(threshold, np.array(refused))
            leaves = self._call(tables, one, row, goal, left if left > 0 else 0.0).get(0)
            if not left > 0:
                findings.bound[row], findings.reason[row] = bound, TIME_LIMIT
                return
            findings.bound[row] = np.maximum(findings.bound[row], bound)

    def _arguments(
        self, tables: Tables, block: slice, goal: Any, seconds: float
    ) -> tuple[Any, ...]:
        from recopt.backends.search.kernels.layout import Request

        task = self.task
        ceiling = task.ceiling**2 if tables.is_squared else task.ceiling
        request = Request(
            float(ceiling),
            task.first_witness,
            float(seconds),
            float(self.most_work),
            task.pool.clock,
        )
        charges, origins = tables.charges[block], tables.origins[block]
        return self.model, goal, self.limits, tables.kinds, charges, origins, request

    def _call(
        self, tables: Tables, block: slice, rows: Ints, goal: Any, seconds: float
    ) -> dict[int, Ints]:
        """Search a block of rows; return the leaves of those actions that rounding may refuse."""
        from recopt.backends.search.kernels.driver import solve_rows

        started, findings = time.perf_counter(), self.findings
        arguments = self._arguments(tables, block, goal, seconds)
        cells, costs, bounds, work, doubtful, leaves = solve_rows(*arguments)
        findings.points[rows] = np.take_along_axis(tables.values[block], cells, axis=1)
        findings.found[rows] = np.isfinite(costs)
        findings.bound[rows] = np.sqrt(bounds) if tables.is_squared else bounds
        findings.seconds[rows] += (time.perf_counter() - started) * work / work.sum()
        is_open = (bounds < costs) & ~(self.task.first_witness & np.isfinite(costs))
        findings.reason[rows] = np.where(is_open, TIME_LIMIT, None)  # type: ignore[call-overload]
        return {r: leaves[r] for r in np.flatnonzero(doubtful).tolist()}
