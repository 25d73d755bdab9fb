"""List every allowed action and ask the model about each, cheapest first."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, BackendResult, Task
from recopt.backends.listing import Listing, combinations, exact_counts, rough_counts
from recopt.deadline import OutOfTime
from recopt.errors import DataError
from recopt.numerics import Bools, Floats, Ints, cost_cutoff_for, differs
from recopt.problem.compiled import Compiled
from recopt.problem.confirming import unread_steps
from recopt.space.reach import reach
from recopt.spec.arguments import checked_count

# Rows in one call of the model.
_FIRST_BATCH = 64
_LARGEST_BATCH = 8192
# How many actions a band is meant to add.
_FIRST_BAND = 1024
_WIDEST_BAND = 2**17
_QUEUED_CELLS = 2**19  # limits the memory of the points that are listed but not yet asked about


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

    def row_obstacle(self, compiled: Compiled, rows: Floats, cost_cutoff: float) -> str | None:
        space = compiled.space
        for old, low, high in zip(rows, *reach(space, rows, cost_cutoff), strict=True):
            counts = rough_counts(space, old, low, high)
            if np.isinf(counts).any():
                name = space.schema.features[int(np.argmax(counts))].name
                return f"{name!r} has endlessly many values (give it a Step and finite Bounds)"
            total = combinations(space, counts)
            can_count_exactly = counts.max() <= 2 * self.max_actions + 2
            if total > self.max_actions and can_count_exactly:
                total = combinations(space, exact_counts(space, old, low, high))
            if total > self.max_actions:
                shown = f"{total:,.0f}" if total < 2 * self.max_actions else f"about {total:.3g}"
                return f"a row has {shown} actions, and the cap is {self.max_actions:,}"
        return None

    def run(self, task: Task) -> BackendResult:
        space = task.compiled.space
        result = BackendResult.blank(task.rows)
        low, high = reach(space, task.rows, task.cost_cutoff)

        def solve_row(position: int) -> None:
            started = time.perf_counter()
            scan = _RowScan(task, result, position, task.cost_cutoff, task.time_limit)
            try:
                scan.run(Listing(space, task.rows[position], low[position], high[position]))
            except OutOfTime:
                result.reason[position] = TIME_LIMIT
            result.seconds[position] = time.perf_counter() - started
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

        def solve_row(position: int) -> None:
            started = time.perf_counter()
            old = task.rows[[position]]
            cost_cutoff = min(task.cost_cutoff, cost_cutoff_for(float(costs[position])))
            if self.row_obstacle(task.compiled, old, cost_cutoff) is None:
                seconds = task.time_limit - known.seconds[position]
                low, high = reach(space, old, cost_cutoff)
                scan = _RowScan(task, result, position, cost_cutoff, seconds)
                with suppress(OutOfTime, DataError):  # the row then stays without a proof
                    scan.run(Listing(space, old[0], low[0], high[0]))
            result.seconds[position] = time.perf_counter() - started

        task.pool.map(solve_row, range(len(task.rows)))
        # What lies above a row's own cost cutoff was not listed.
        result.bound[:] = np.minimum(result.bound, costs)
        return result


class _RowScan:
    """Tries the actions of the row at `position`, and writes its best and its bound to `result`.

    The actions are taken in bands of rising lower bounds (see `Listing`). Once a band is finished,
    every untried action costs at least the lowest bound beyond it.
    """

    def __init__(
        self, task: Task, result: BackendResult, position: int, cost_cutoff: float, seconds: float
    ) -> None:
        self.task = task
        self.result = result
        self.position = position
        self.old = task.rows[position]
        self.cost_cutoff = cost_cutoff
        self.deadline = task.pool.deadline(seconds)
        self.best_cost = np.inf
        self.best_changes = 0  # of equally cheap actions, the one with fewest changes is kept
        self.batch_size = _FIRST_BATCH
        self.most_queued = int(np.clip(_QUEUED_CELLS // len(self.old), 1, _LARGEST_BATCH))

    def run(self, listing: Listing) -> None:
        bottom, top = -1.0, 0.0
        listed = 0
        while True:
            # Each band lists the earlier ones again, so the bands must grow geometrically.
            wanted = max(2 * listed, _FIRST_BAND)
            if 2 * wanted >= listing.size:
                top = np.inf
            listed, next_bounds = self._try_band(listing, bottom, top, min(wanted, _WIDEST_BAND))
            lowest_untried = next_bounds.min(initial=np.inf)
            self.result.bound[self.position] = min(lowest_untried, self.best_cost)
            if lowest_untried > self._highest_useful_cost:
                return
            bottom, top = top, next_bounds.max()

    @property
    def _highest_useful_cost(self) -> float:
        """It is finite, because an action of infinite cost is forbidden."""
        return min(self.best_cost, self.cost_cutoff, np.finfo(np.float64).max)

    def _try_band(
        self, listing: Listing, bottom: float, top: float, count: int
    ) -> tuple[int, Floats]:
        """Try the actions whose bound lies in (bottom, top].

        Returns how many have a bound up to `top`, and the lowest `count` bounds seen beyond it.
        """
        top = min(top, self._highest_useful_cost)
        listed = 0
        beyond = np.empty(0)
        queue = np.empty((0, len(listing.features)))
        for choices, bounds in self.deadline.during(listing.up_to(top)):
            is_useful = bounds <= self._highest_useful_cost
            listed += int(np.count_nonzero(bounds <= top))
            beyond = np.append(beyond, bounds[is_useful & (top < bounds)])
            if len(beyond) > 2 * count:
                beyond = np.partition(beyond, count)[:count]
            queue = np.vstack([queue, choices[is_useful & (bottom < bounds) & (bounds <= top)]])
            while len(queue) > self.most_queued:
                self._try_points(listing.points(queue[: self.most_queued]))
                queue = queue[self.most_queued :]
        self._try_points(listing.points(queue))
        return listed, np.sort(beyond)[:count]

    def _try_points(self, points: Floats) -> None:
        """Keep the cheapest of `points` that is allowed and accepted, if it beats the best."""
        if len(points) == 0:
            return
        space, verifier = self.task.compiled.space, self.task.verifier
        points = points[~np.isinf(points).any(axis=1)]  # a formula has divided by 0 there
        costs = space.cost(self.old, points)
        changes = differs(self.old, points).sum(axis=1)
        is_worth_asking = (costs <= self._highest_useful_cost) & (changes > 0)
        is_worth_asking &= (costs < self.best_cost) | (changes < self.best_changes)
        is_worth_asking &= space.allows(self.old, points)
        is_worth_asking[is_worth_asking] = self._may_pass(points[is_worth_asking])
        cheapest_first = np.lexsort((changes, costs))
        queue = cheapest_first[is_worth_asking[cheapest_first]]
        while len(queue):
            seconds_before = self.deadline.left()
            batch, queue = queue[: self.batch_size], queue[self.batch_size :]
            self.result.work[self.position] += len(batch)
            for k in batch[verifier.accepts(self.position, points[batch])]:
                # Batch size changes a score's last bits, so an action must also pass alone.
                if verifier.accepts(self.position, points[[k]])[0]:
                    self.result.points[self.position] = points[k]
                    self.result.found[self.position] = True
                    self.best_cost = float(costs[k])
                    self.best_changes = int(changes[k])
                    return
            self._resize_batch(len(batch), seconds_before)

    def _may_pass(self, points: Floats) -> Bools:
        """Rule out the points on which a model raises.

        Behind a step that could not be read, the reading may be wrong, so the model is asked.
        """
        compiled = self.task.compiled
        is_unread = np.zeros(points.shape[1], dtype=bool)
        for step in unread_steps(compiled):
            is_unread[list(step.features)] = True
        may_pass = self._is_scorable(points, np.flatnonzero(~is_unread))
        seems_scorable = self._is_scorable(points, np.flatnonzero(is_unread))
        unsure = np.flatnonzero(may_pass & ~seems_scorable)
        for start in self.deadline.during(range(0, len(unsure), _FIRST_BATCH)):
            batch = unsure[start : start + _FIRST_BATCH]
            may_pass[batch] = self.task.verifier.inspect(self.position, points[batch]).passes()
        return may_pass

    def _is_scorable(self, points: Floats, features: Ints) -> Bools:
        """Whether every model's reading takes the points' values of these features."""
        columns = points[:, features]
        is_scorable = np.ones(len(points), dtype=bool)
        for model in self.task.compiled.models:
            is_scorable &= model.is_scorable(columns, features, check_missing=True)
        return is_scorable

    def _resize_batch(self, asked: int, seconds_before: float) -> None:
        """A call of the model cannot be cut short, so the next must fit into the time left."""
        seconds_left = self.deadline.left()
        size = 8.0 * self.batch_size
        if seconds_before < np.inf:
            seconds_taken = max(seconds_before - seconds_left, 1e-9)
            size = min(size, asked * seconds_left / seconds_taken)
        self.batch_size = int(np.clip(size, _FIRST_BATCH, _LARGEST_BATCH))
