"""List every allowed action and ask the model about each, cheapest first."""

import time

import numpy as np

from recopt.backends.base import TIME_LIMIT, Backend, Findings, Task
from recopt.problem.compiled import Compiled
from recopt.space.numbers import Bools, Floats, tidy, tolerance
from recopt.space.reach import own_reach, reach
from recopt.space.space import Space
from recopt.spec.arguments import checked_count

_FIRST_BATCH, _LARGEST_BATCH = 256, 8192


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
            counts = np.array([_count(space, i, old, low, high) for i in range(len(old))])
            if np.isinf(counts).any():
                name = space.schema.features[int(np.argmax(counts))].name
                return f"{name!r} has endlessly many values (give it a Step and finite Bounds)"
            if (total := _actions(space, counts)) > self.max_actions:
                return f"a row has about {total:.3g} actions, and the cap is {self.max_actions:,}"
        return None

    def run(self, task: Task) -> Findings:
        findings = Findings.blank(task.rows)
        low, high = reach(task.compiled.space, task.rows, task.ceiling)

        def solve_row(r: int) -> None:
            started = time.perf_counter()
            points = _all_points(task.compiled.space, task.rows[r], low[r], high[r])
            _scan(task, findings, r, points, started + task.time_limit)
            findings.seconds[r] = time.perf_counter() - started
            task.pool.advance(1)

        task.pool.map(solve_row, range(len(task.rows)))
        return findings


def _count(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> float:
    """How many own actions a feature has, doing nothing included."""
    domain = space.domains[i]
    if not domain.acts or domain.feature.is_stuck(old[i]):
        return 1
    if i not in space.links.sources:
        return domain.count(old[i], low[i], high[i])
    # Even a follower that cannot move may act, to cancel what its links add.
    if domain.step:
        least, most = _own_range(space, i, old, low, high)
        return np.floor((most - least) / domain.step) + 2
    return space.value_domains[i].count(old[i], low[i], high[i]) + 1


def _own_range(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    least, most = own_reach(space, i, old, low, high)
    noise = float(tolerance(least, most, old[i], scale=space.domains[i].step))
    return least - noise, most + noise


def _actions(space: Space, counts: Floats) -> float:
    """The number of combinations, under whichever one limit leaves the fewest."""
    with np.errstate(over="ignore"):
        totals = [np.prod(counts)]
        for limit in space.limits:
            by_changes = np.ones(1)
            for count in counts[limit.among]:
                by_changes = np.convolve(by_changes, [1, count - 1])[: limit.most + 1]
            totals.append(by_changes.sum() * np.prod(counts[~limit.among]))
    return float(min(totals))


def _all_points(space: Space, old: Floats, low: Floats, high: Floats) -> Floats:
    followers = space.links.sources
    points, acted = old[None].copy(), np.zeros((1, len(old)), dtype=bool)
    for i in [*(i for i in range(len(old)) if i not in followers), *followers]:
        if i in followers:
            pushed, largest = space.links.push(i, old, points)
            points[:, i] = np.where(
                pushed == 0, old[i], tidy(old[i] + pushed, largest + abs(old[i]))
            )
        if _count(space, i, old, low, high) == 1:
            continue
        has_room = np.ones(len(points), dtype=bool)
        for limit in (limit for limit in space.limits if limit.among[i]):
            has_room &= acted[:, limit.among].sum(axis=1) < limit.most
        values = _own_values(space, i, old, low, high, points[has_room, i])
        moved, marks = (np.repeat(a[has_room], values.shape[1], axis=0) for a in (points, acted))
        moved[:, i], marks[:, i] = values.ravel(), True
        points, acted = np.vstack([points, moved]), np.vstack([acted, marks])
    return points


def _own_values(
    space: Space, i: int, old: Floats, low: Floats, high: Floats, resting: Floats
) -> Floats:
    """Points by choices: where an own action takes feature i from where it would rest."""
    step = space.domains[i].step
    if i in space.links.sources and step:
        least, most = _own_range(space, i, old, low, high)
        actions = np.arange(np.ceil(least / step), np.floor(most / step) + 1) * step
        return tidy(resting[:, None] + actions[actions != 0], np.abs(resting[:, None]))
    values = space.value_domains[i].listing(old[i], low[i], high[i])
    values = values if i in space.links.sources else values[values != old[i]]
    return np.broadcast_to(values, (len(resting), len(values)))


def _scan(task: Task, findings: Findings, r: int, points: Floats, deadline: float) -> None:
    compiled, old = task.compiled, task.rows[r]
    points = points[compiled.space.allows(old, points) & _scorable(compiled, points)]
    costs = compiled.space.cost(old, points)
    order = np.lexsort((np.count_nonzero(points != old, axis=1), costs))
    order = order[(costs[order] <= task.ceiling) & np.isfinite(costs[order])]
    start, size = 0, _FIRST_BATCH
    while start < len(order):
        batch = order[start : start + size]
        findings.bound[r] = costs[batch[0]]
        if task.pool.now() > deadline:
            findings.reason[r] = TIME_LIMIT
            return
        for hit in batch[task.gate.accepts(r, points[batch])]:
            # Batch size changes a score's last bits, so an action must also pass alone.
            if task.gate.accepts(r, points[[hit]])[0]:
                findings.points[r], findings.found[r] = points[hit], True
                findings.bound[r] = costs[hit]
                return
        start, size = start + size, min(2 * size, _LARGEST_BATCH)
    findings.bound[r] = np.inf


def _scorable(compiled: Compiled, points: Floats) -> Bools:
    structure = compiled.forest or compiled.network
    scorable = np.ones(len(points), dtype=bool)
    for i, cells in enumerate(structure.cells if structure else ()):
        scorable &= ~cells.forbidden[cells.locate(points[:, i])]
    return scorable
