"""Take a task's rows through the search, in groups that have the same domains."""

from recopt.backends.base import Findings, Task
from recopt.backends.search.glance import CoarseHeuristic
from recopt.backends.search.run import SearchRun, arrays_of


def search_rows(task: Task) -> Findings:
    arrays, findings = arrays_of(task.compiled, task.margin), Findings.blank(task.rows)
    for rows in arrays.decision.alike_rows(task.rows):
        given = task, arrays, findings, task.rows[rows[0]]
        if task.first_witness and (glance := CoarseHeuristic(*given)).is_worthwhile:
            glance.solve(rows)
            rows = rows[~findings.found[rows]]
        SearchRun(*given).solve(rows)
    return findings
