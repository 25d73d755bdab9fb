"""Take a task's rows through the search, in groups that have the same domains."""

from recopt.backends.base import Findings, Task
from recopt.backends.search.arrays import DecisionArrays
from recopt.backends.search.glance import Glance
from recopt.backends.search.run import SearchRun
from recopt.decision.decision import decision_of


def search_rows(task: Task) -> Findings:
    compiled, findings = task.compiled, Findings.blank(task.rows)
    decision = decision_of(compiled, task.margin)
    arrays = compiled.cached(("search", task.margin), lambda: DecisionArrays(decision))
    for rows in decision.alike_rows(task.rows):
        given = task, arrays, findings, task.rows[rows[0]]
        if task.first_witness and (glance := Glance(*given)).is_worthwhile:
            glance.solve(rows)
            rows = rows[~findings.found[rows]]
        SearchRun(*given).solve(rows)
    return findings
