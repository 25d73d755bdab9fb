"""Take a task's rows through the search, in groups that have the same domains."""

from recopt.backends.base import BackendResult, Task
from recopt.backends.search.coarse import CoarseHeuristic
from recopt.backends.search.loop import SearchRun, arrays_of


def search_rows(task: Task) -> BackendResult:
    arrays, result = arrays_of(task.compiled, task.margin), BackendResult.blank(task.rows)
    for rows in arrays.decision.alike_rows(task.rows):
        given = task, arrays, result, task.rows[rows[0]]
        if task.first_witness and (glance := CoarseHeuristic(*given)).is_worthwhile:
            glance.solve(rows)
            rows = rows[~result.found[rows]]
        SearchRun(*given).solve(rows)
    return result
