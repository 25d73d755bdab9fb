"""One task's trips into the kernel."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from recopt.backends.base import TIME_LIMIT, Findings, Task
from recopt.backends.search.kernels.driver import solve_rows
from recopt.backends.search.kernels.layout import Goal, Request, Results
from recopt.backends.search.tables import (
    Tables,
    cell_tables,
    goal_arrays,
    model_arrays,
    scratch_arrays,
)
from recopt.compiling import prepare
from recopt.space.numbers import Floats, Ints

_TABLE_CELLS = 4_000_000
_BLOCKS_A_THREAD = 32


class SearchRun:
    def __init__(self, task: Task, most_work: float) -> None:
        compiled = task.compiled
        assert compiled.members[0].forest is not None
        self.task, self.forest, self.most_work = task, compiled.members[0].forest, most_work
        self.threshold = compiled.members[0].threshold(task.margin)
        arrays = partial(model_arrays, self.forest, self.threshold.sign)
        self.model, self.whole = compiled.cached(("search", self.threshold.sign), arrays)
        self.findings = Findings.blank(task.rows)

    def solve(self, low: Floats, high: Floats) -> Findings:
        """Search each row's box, in portions whose cost tables fit in memory."""
        task, portion = self.task, max(1, _TABLE_CELLS // int(self.forest.first_cell[-1]))
        for start in range(0, len(task.rows), portion):
            rows = np.arange(start, min(start + portion, len(task.rows)))
            tables = cell_tables(
                task.compiled.space, self.forest, task.rows[rows], low[rows], high[rows]
            )
            nothing = self._arguments(tables, slice(0), goal_arrays(self.threshold), 0.0)
            prepare(solve_rows, "the tree search (about half a minute)", *nothing)
            size = -(-len(rows) // (_BLOCKS_A_THREAD * task.pool.threads))
            blocks = [slice(first, first + size) for first in range(0, len(rows), size)]
            task.pool.map(partial(self._solve_block, tables, rows), blocks)
        return self.findings

    def _solve_block(self, tables: Tables, rows: Ints, block: slice) -> None:
        goal = goal_arrays(self.threshold)
        for r, leaves in self._call(tables, rows, block, goal, self.task.time_limit).items():
            self._settle(tables, rows, slice(block.start + r, block.start + r + 1), leaves)
        self.task.pool.advance(len(rows[block]))

    def _settle(self, tables: Tables, rows: Ints, one: slice, leaves: Ints | None) -> None:
        """Where rounding decides, ask the model; cut off each cell it refuses and search again."""
        task, findings, row = self.task, self.findings, rows[one]
        deadline = time.perf_counter() + task.time_limit - findings.seconds[row[0]]
        refused: list[Ints] = []
        while leaves is not None and not task.gate.accepts(row, findings.points[row]):
            refused.append(leaves)
            left, bound = deadline - task.pool.now(), findings.bound[row]
            if left <= 0:  # settle for a sure action, which proves nothing
                sure = goal_arrays(replace(self.threshold, floor=self.threshold.sure))
                self._call(tables, rows, one, sure, 0.0)
                findings.bound[row], findings.reason[row] = bound, TIME_LIMIT
                return
            goal = goal_arrays(self.threshold, np.array(refused))
            leaves = self._call(tables, rows, one, goal, left).get(0)
            findings.bound[row] = np.maximum(findings.bound[row], bound)

    def _arguments(
        self, tables: Tables, at: slice, goal: Goal, seconds: float
    ) -> tuple[object, ...]:
        task, block = self.task, tables.block(at)
        ceiling = float(task.ceiling**2 if tables.is_squared else task.ceiling)
        request = Request(
            ceiling, task.first_witness, float(seconds), self.most_work, task.pool.clock
        )
        count = len(block.origin)
        results = Results(
            points=block.origin.copy(),
            costs=np.full(count, np.inf),
            bounds=np.zeros(count),
            work=np.ones(count),
            doubtful=np.zeros(count, dtype=bool),
            leaves=np.zeros((count, len(self.model.roots)), dtype=np.int64),
        )
        return self.model, self.whole, goal, block, request, scratch_arrays(self.model), results

    def _call(
        self, tables: Tables, rows: Ints, at: slice, goal: Goal, seconds: float
    ) -> dict[int, Ints]:
        """Search a block of rows; return the leaves of those actions that rounding may refuse."""
        started, findings, rows = time.perf_counter(), self.findings, rows[at]
        *arguments, results = self._arguments(tables, at, goal, seconds)
        solve_rows(*arguments, results)
        assert isinstance(results, Results)
        found = findings.found[rows] = np.isfinite(results.costs)
        findings.points[rows] = np.take_along_axis(tables.values[at], results.points, axis=1)
        findings.bound[rows] = np.sqrt(results.bounds) if tables.is_squared else results.bounds
        findings.seconds[rows] += (
            (time.perf_counter() - started) * results.work / results.work.sum()
        )
        is_open = (results.bounds < results.costs) & ~(self.task.first_witness & found)
        findings.reason[rows], findings.reason[rows[is_open]] = None, TIME_LIMIT
        return {r: results.leaves[r] for r in np.flatnonzero(results.doubtful).tolist()}
