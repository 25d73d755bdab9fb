"""List every allowed action and ask the model about each, cheapest first."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, BackendResult, Task
from recopt.backends.listing import Listing, combinations, exact_counts, rough_counts
from recopt.backends.mip.deadline import Deadline, OutOfTime
from recopt.errors import DataError
from recopt.numerics import Bools, Floats, cost_cutoff_for, differs
from recopt.problem.compiled import Compiled
from recopt.problem.confirming import unread_steps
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
    trusts_reading = False

    def __init__(self, max_actions: int = 1_000_000) -> None:
        self.max_actions = checked_count(max_actions, "max_actions", least=1)

    def __repr__(self) -> str:
        return f"Enumerate(max_actions={self.max_actions})"

    def obstacle(self, compiled: Compiled) -> str | None:
        return None

    def row_obstacle(self, compiled: Compiled, rows: Floats, cost_cutoff_for: float) -> str | None:
        space = compiled.space
        for old, low, high in zip(rows, *reach(space, rows, cost_cutoff_for), strict=True):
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

    def run(self, task: Task) -> BackendResult:
        result = BackendResult.blank(task.rows)
        low, high = reach(task.compiled.space, task.rows, task.cost_cutoff)

        def solve_row(r: int) -> None:
            started = time.perf_counter()
            scan = _Scan(task, result, r, task.cost_cutoff, task.time_limit)
            try:
                scan.run(Listing(task.compiled.space, task.rows[r], low[r], high[r]))
            except OutOfTime:
                result.reason[r] = TIME_LIMIT
            result.seconds[r] = time.perf_counter() - started
            task.pool.advance(1)

        task.pool.map(solve_row, range(len(task.rows)))
        return result


class EnumerateWhereFew(Enumerate):
    """After a search whose reading supports no proof: lists the rows that have few actions.

    Only the actions up to the cost of the one already found are counted.
    """

    def run(self, task: Task) -> BackendResult:
        known, space = task.known, task.compiled.space
        result = replace(BackendResult.blank(task.rows), reason=known.reason, limit=known.limit)
        costs = np.where(known.found, space.cost(task.rows, known.points), np.inf)

        def solve_row(r: int) -> None:
            started, old = time.perf_counter(), task.rows[[r]]
            most = min(task.cost_cutoff, cost_cutoff_for(float(costs[r])))
            if self.row_obstacle(task.compiled, old, most) is None:
                left = task.time_limit - known.seconds[r]
                (low,), (high,) = reach(space, old, most)
                with suppress(OutOfTime, DataError):  # the row then stays without a proof
                    _Scan(task, result, r, most, left).run(Listing(space, old[0], low, high))
            result.seconds[r] = time.perf_counter() - started

        task.pool.map(solve_row, range(len(task.rows)))
        # What lies above a row's own cost cutoff was not listed.
        result.bound[:] = np.minimum(result.bound, costs)
        return result


class _Scan:
    """One row's actions, in bands of rising floors. Nothing below a finished band is left out."""

    def __init__(
        self, task: Task, result: BackendResult, r: int, most: float, seconds: float
    ) -> None:
        self.task, self.result, self.r, self.old = task, result, r, task.rows[r]
        self.cost_cutoff, self.deadline = most, Deadline(seconds, task.pool.now)
        self.best, self.batch = (np.inf, 0), _FIRST_BATCH  # the best cost, and its changes
        self.most_waiting = int(np.clip(_WAITING_CELLS // len(self.old), 1, _LARGEST_BATCH))

    def run(self, listing: Listing) -> None:
        done, top, listed = -1.0, 0.0, 0
        while True:
            aim = max(2 * listed, _FIRST_BAND)
            top = np.inf if 2 * aim >= listing.size else top
            listed, beyond = self._band(listing, done, top, min(aim, _WIDEST_BAND))
            least = beyond.min(initial=np.inf)
            self.result.bound[self.r] = min(least, self.best[0])
            if len(beyond) == 0 or least > self._worth_asking:
                return
            done, top = top, beyond.max()

    @property
    def _worth_asking(self) -> float:
        return min(self.best[0], self.cost_cutoff, np.finfo(np.float64).max)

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
        compiled, old, verifier = self.task.compiled, self.old, self.task.verifier
        if len(points) == 0:
            return
        points = points[~np.isinf(points).any(axis=1)]  # a denominator is 0
        costs, changes = compiled.space.cost(old, points), differs(old, points).sum(axis=1)
        usable = (costs <= self._worth_asking) & ((costs < self.best[0]) | (changes < self.best[1]))
        usable &= (changes > 0) & compiled.space.allows(old, points)
        usable[usable] = self._may_pass(points[usable])
        order = np.lexsort((changes, costs))
        order = order[usable[order]]
        while len(order):
            left, (batch, order) = self.deadline.left(), np.split(order, [self.batch])
            self.result.work[self.r] += len(batch)
            for hit in batch[verifier.accepts(self.r, points[batch])]:
                # Batch size changes a score's last bits, so an action must also pass alone.
                if verifier.accepts(self.r, points[[hit]])[0]:
                    self.result.points[self.r], self.result.found[self.r] = points[hit], True
                    self.best = float(costs[hit]), int(changes[hit])
                    return
            self._pace(len(batch), left)

    def _may_pass(self, points: Floats) -> Bools:
        """Leave out the points on which a model raises. Behind an unread step, it is asked."""
        compiled = self.task.compiled
        unread = {i for each in unread_steps(compiled) for i in each.features}
        may_pass, is_unsure = np.ones(len(points), dtype=bool), np.zeros(len(points), dtype=bool)
        for each in (
            each for compiled_model in compiled.models for each in compiled_model.reading.cells
        ):
            for i, cells in enumerate(each):
                is_forbidden = cells.forbidden[cells.locate(points[:, i])]
                if i in unread:
                    is_unsure |= is_forbidden
                else:
                    may_pass &= ~is_forbidden
        at = np.flatnonzero(may_pass & is_unsure)
        for start in self.deadline.during(range(0, len(at), _FIRST_BATCH)):
            part = at[start : start + _FIRST_BATCH]
            may_pass[part] = self.task.verifier.inspect(self.r, points[part]).passes()
        return may_pass

    def _pace(self, asked: int, left: float) -> None:
        """A call of the model cannot be cut short, so the next must fit into the time left."""
        now_left = self.deadline.left()
        fitting = asked * now_left / max(left - now_left, 1e-9) if left < np.inf else np.inf
        self.batch = int(np.clip(min(fitting, 8 * self.batch), _FIRST_BATCH, _LARGEST_BATCH))
