"""List every allowed action and ask the model about each, cheapest first."""

import time

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, Findings, Task
from recopt.backends.listing import Listing, combinations, exact_counts, rough_counts
from recopt.problem.compiled import Compiled
from recopt.programs.deadline import Deadline, OutOfTime
from recopt.space.numbers import Bools, Floats, differs
from recopt.space.reach import reach
from recopt.spec.arguments import checked_count

_FIRST_BATCH, _LARGEST_BATCH = 64, 8192  # rows in one call of the model
_FIRST_BAND, _WIDEST_BAND = 1024, 2**17  # the least number of actions that a band adds
_WAITING_CELLS = 2**19


class Enumerate(Backend):
    """Exact for any model at all, where a row has at most `max_actions` allowed actions.

    A real feature that may move needs a `Step` or an `Allowed` list.
    """

    name = "enumerate"
    exact = True

    def __init__(self, max_actions: int = 1_000_000) -> None:
        self.max_actions = checked_count(max_actions, "max_actions", least=1)

    def __repr__(self) -> str:
        return f"Enumerate(max_actions={self.max_actions})"

    def obstacle(self, compiled: Compiled) -> str | None:
        return None

    def row_obstacle(self, compiled: Compiled, rows: Floats, ceiling: float) -> str | None:
        space = compiled.space
        for old, low, high in zip(rows, *reach(space, rows, ceiling), strict=True):
            counts = rough_counts(space, old, low, high)
            if np.isinf(counts).any():
                name = space.schema.features[int(np.argmax(counts))].name
                return f"{name!r} has endlessly many values (give it a Step and finite Bounds)"
            if combinations(space, counts) <= self.max_actions:
                continue
            if counts.max() <= 2 * self.max_actions + 2:  # few enough to list
                counts = exact_counts(space, old, low, high)
            if (total := combinations(space, counts)) > self.max_actions:
                shown = f"{total:,.0f}" if total < 2 * self.max_actions else f"about {total:.3g}"
                return f"a row has {shown} actions, and the cap is {self.max_actions:,}"
        return None

    def run(self, task: Task) -> Findings:
        findings = Findings.blank(task.rows)
        low, high = reach(task.compiled.space, task.rows, task.ceiling)

        def solve_row(r: int) -> None:
            started = time.perf_counter()
            scan = _Scan(task, findings, r)
            try:
                scan.run(Listing(task.compiled.space, task.rows[r], low[r], high[r]))
            except OutOfTime:
                findings.reason[r] = TIME_LIMIT
            findings.seconds[r] = time.perf_counter() - started
            task.pool.advance(1)

        task.pool.map(solve_row, range(len(task.rows)))
        return findings


class _Scan:
    """One row's actions, in bands of rising floors. Nothing below a finished band is left out."""

    def __init__(self, task: Task, findings: Findings, r: int) -> None:
        self.task, self.findings, self.r, self.old = task, findings, r, task.rows[r]
        self.deadline = Deadline(task.time_limit, task.pool.now)
        self.best, self.batch = (np.inf, 0), _FIRST_BATCH  # the best cost, and its changes
        self.most_waiting = int(np.clip(_WAITING_CELLS // len(self.old), 1, _LARGEST_BATCH))

    def run(self, listing: Listing) -> None:
        done, top, listed = -1.0, 0.0, 0
        while True:
            aim = max(2 * listed, _FIRST_BAND)
            top = np.inf if 2 * aim >= listing.size else top
            listed, beyond = self._band(listing, done, top, min(aim, _WIDEST_BAND))
            least = beyond.min(initial=np.inf)
            self.findings.bound[self.r] = min(least, self.best[0])
            if len(beyond) == 0 or least > self._worth_asking:
                return
            done, top = top, beyond.max()

    @property
    def _worth_asking(self) -> float:
        return min(self.best[0], self.task.ceiling, np.finfo(np.float64).max)

    def _band(self, listing: Listing, done: float, top: float, keep: int) -> tuple[int, Floats]:
        """Try floors in (done, top]. Returns how many are up to `top`, and the next `keep`."""
        top = min(top, self._worth_asking)
        listed, beyond, waiting = 0, np.empty(0), np.empty((0, len(listing.features)))
        for choices, floors in self.deadline.during(listing.up_to(top)):
            listed += int(np.count_nonzero(floors <= top))
            beyond = np.append(beyond, floors[(top < floors) & (floors <= self._worth_asking)])
            if len(beyond) > 2 * keep:
                beyond = np.partition(beyond, keep)[:keep]
            is_due = (done < floors) & (floors <= min(top, self._worth_asking))
            waiting = np.vstack([waiting, choices[is_due]])
            while len(waiting) > self.most_waiting:
                self._ask(listing.points(waiting[: self.most_waiting]))
                waiting = waiting[self.most_waiting :]
        self._ask(listing.points(waiting))
        return listed, np.sort(beyond)[:keep]

    def _ask(self, points: Floats) -> None:
        """Keep the cheapest of `points` that is allowed and accepted, if it beats the best."""
        compiled, old, gate = self.task.compiled, self.old, self.task.gate
        if len(points) == 0:
            return
        points = points[~np.isinf(points).any(axis=1)]  # a denominator is 0
        costs, changes = compiled.space.cost(old, points), differs(old, points).sum(axis=1)
        usable = (costs <= self._worth_asking) & ((costs < self.best[0]) | (changes < self.best[1]))
        usable &= (changes > 0) & compiled.space.allows(old, points) & _scorable(compiled, points)
        order = np.lexsort((changes, costs))
        order = order[usable[order]]
        while len(order):
            left, (batch, order) = self.deadline.left(), np.split(order, [self.batch])
            self.findings.work[self.r] += len(batch)
            for hit in batch[gate.accepts(self.r, points[batch])]:
                # Batch size changes a score's last bits, so an action must also pass alone.
                if gate.accepts(self.r, points[[hit]])[0]:
                    self.findings.points[self.r], self.findings.found[self.r] = points[hit], True
                    self.best = float(costs[hit]), int(changes[hit])
                    return
            self._pace(len(batch), left)

    def _pace(self, asked: int, left: float) -> None:
        """A call of the model cannot be cut short, so the next must fit into the time left."""
        now_left = self.deadline.left()
        fitting = asked * now_left / max(left - now_left, 1e-9) if left < np.inf else np.inf
        self.batch = int(np.clip(min(fitting, 8 * self.batch), _FIRST_BATCH, _LARGEST_BATCH))


def _scorable(compiled: Compiled, points: Floats) -> Bools:
    scorable = np.ones(len(points), dtype=bool)
    for each in (each for member in compiled.members for each in member.reading.cells):
        for i, cells in enumerate(each):
            scorable &= ~cells.forbidden[cells.locate(points[:, i])]
    return scorable
