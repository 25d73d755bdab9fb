"""Linear models under per-feature rules, for all rows at once and without a solver.

In a box, each feature's best value does not depend on the others. That settles whether there is
an action at all; bisection on the box then gives the optimum of a max-type cost, and a fractional
knapsack that of `L1`. Rows that this leaves open go on to a solver, with their bounds.
"""

import time
from dataclasses import dataclass

import numpy as np

from recopt.backends.base import Backend, BackendResult, Task, unreadable
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.space.curves import Slopes
from recopt.space.reach import reach

_PRECISION = 1e-9
_LEVELS_A_CALL = 256


class LinearShortcut(Backend):
    name = "linear"
    exact = True

    def obstacle(self, compiled: Compiled) -> str | None:
        if compiled.sole is None:
            return "it takes one model, and no policy or Ensure"
        network, space = compiled.sole.network, compiled.space
        if network is None or not network.is_linear:
            return unreadable(compiled) or "the model is not linear"
        if space.is_coupled or space.requirements or len(space.limits) > 1:
            return "it takes no joint rule but one MaxChanges"
        if any(each.curved.any() and len(each.columns) > 1 for each in network.inputs):
            return "a feature's effect on the score is not monotone"
        return None

    def run(self, task: Task) -> BackendResult:
        started, result = time.perf_counter(), BackendResult.blank(task.rows)
        scores, space = _Scores(task), task.compiled.space
        rows = np.arange(len(task.rows))
        corner = scores.corner(rows, np.full(len(rows), task.cost_cutoff))
        is_bounded = ~np.isinf(corner.points).any(axis=1)
        result.bound[is_bounded & scores.is_out_of_reach(corner)] = np.inf
        possible = rows[is_bounded & (corner.total >= scores.threshold.accept_from)]
        result.points[possible], result.found[possible] = scores.trimmed(corner)[possible], True
        costs = space.cost(task.rows, result.points)
        possible = possible[(costs[possible] > task.cost_cutoff) | (not task.first_witness)]
        if space.cost.is_max:
            deadline = started + task.time_limit * len(rows)
            _bisect(scores, result, possible, costs[possible], deadline)
        elif not space.limits and [term.combine for term in space.cost.terms] == ["sum"]:
            _fill_knapsack(scores, result, possible, corner)
        result.bound[result.bound > task.cost_cutoff] = np.inf
        result.seconds[:] = (time.perf_counter() - started) / len(rows)
        return result


@dataclass(frozen=True)
class _Corner:
    """The best point of some rows' boxes, each feature's gain there, and the point's own gain."""

    rows: Ints
    points: Floats
    gains: Floats
    total: Floats

    def take(self, at: Ints) -> "_Corner":
        return _Corner(self.rows[at], self.points[at], self.gains[at], self.total[at])


class _Scores:
    def __init__(self, task: Task) -> None:
        compiled_model = task.compiled.sole
        assert compiled_model is not None and compiled_model.network is not None
        self.task, self.network, self.space = task, compiled_model.network, task.compiled.space
        self.threshold = compiled_model.threshold(task.margin)
        self.at_rest = self.threshold.sign * self.network.raw(task.rows)

    def corner(self, rows: Ints, levels: Floats) -> _Corner:
        old = self.task.rows[rows]
        low, high = reach(self.space, old, levels)
        points, gains = old.copy(), np.zeros(old.shape)
        for i in np.flatnonzero((low < high).any(axis=0)).tolist():
            options = self._options(i, old[:, i, None], low[:, i, None], high[:, i, None], levels)
            effects = self._effect(i, np.clip(options, -1e30, 1e30))
            best = effects.argmax(axis=1)[:, None]
            points[:, i] = np.take_along_axis(options, best, axis=1)[:, 0]
            gains[:, i] = effects.max(axis=1) - effects[:, 0]
        for limit in self.space.limits:
            rank = np.argsort(np.argsort(-np.where(limit.among, gains, -1), kind="stable"))
            dropped = limit.among & (rank >= limit.most)
            points, gains = np.where(dropped, old, points), np.where(dropped, 0.0, gains)
        return _Corner(rows, points, gains, self.at_rest[rows] + gains.sum(axis=1))

    def is_out_of_reach(self, corner: _Corner) -> Bools:
        short = corner.total < self.threshold.reject_below
        unclear = np.flatnonzero(~short & (corner.total < self.threshold.accept_from))
        if len(unclear) and not self.space.limits:
            # Rounded sums and products are monotone too: if the best corner fails, all points do.
            short[unclear] = ~self.task.verifier.accepts(
                corner.rows[unclear], corner.points[unclear]
            )
        return short

    def trimmed(self, corner: _Corner) -> Floats:
        """The corner without as many of its smallest gains as it can spare."""
        order = np.argsort(corner.gains, axis=1, kind="stable")
        lost = np.cumsum(np.take_along_axis(corner.gains, order, axis=1), axis=1)
        undone = np.zeros(order.shape, dtype=bool)
        np.put_along_axis(
            undone, order, corner.total[:, None] - lost > self.threshold.accept_from, axis=1
        )
        return np.where(undone, self.task.rows[corner.rows], corner.points)

    def _options(self, i: int, old: Floats, low: Floats, high: Floats, levels: Floats) -> Floats:
        """Rows by candidates: the old value, then the allowed ends of each cell."""
        domain, cells = self.space.domains[i], self.network.cells[i]
        usable = ~cells.forbidden[:-1]
        ends = [domain.ceil(old, np.maximum(cells.starts[usable], low))]
        if domain.feature.is_numeric:
            ends.append(domain.floor(old, np.minimum(cells.ends[usable], high)))
        options = np.hstack(ends)
        is_in = (low <= options) & (options <= high) & ~cells.forbidden[cells.locate(options)]
        if not domain.feature.is_ordered:
            is_in &= self.space.cost.lower_curves[i](old, options) <= levels[:, None]
        return np.hstack([old, np.where(is_in, options, old)])

    def _effect(self, i: int, values: Floats) -> Floats:
        return self.threshold.sign * self.network.contribution(i, values.ravel()).reshape(
            values.shape
        )


def _bisect(
    scores: _Scores, result: BackendResult, rows: Ints, high: Floats, deadline: float
) -> None:
    """A call's overhead outweighs a few rows' work, so each call serves several halvings.

    It tries every level that they might come to, which leaves the answer that of plain bisection.
    """
    low = np.zeros(len(rows))
    while len(rows) and not scores.task.pool.is_stopped and time.perf_counter() < deadline:
        depth = max(1, (_LEVELS_A_CALL // len(rows)).bit_length() - 1)
        levels = np.column_stack([low, high])
        for _ in range(depth):
            middles = (levels[:, :-1] + levels[:, 1:]) / 2
            levels = np.insert(levels, np.arange(1, levels.shape[1]), middles, axis=1)
        levels = levels[:, 1:-1]
        corner = scores.corner(np.repeat(rows, levels.shape[1]), levels.ravel())
        at = np.arange(len(rows)) * levels.shape[1] + levels.shape[1] // 2
        for stride in 2 ** np.arange(depth)[::-1] // 2:
            middle, total = levels.ravel()[at], corner.total[at]
            enough, short = (
                total >= scores.threshold.accept_from,
                total < scores.threshold.reject_below,
            )
            result.points[rows[enough]] = scores.trimmed(corner.take(at[enough]))
            result.bound[rows[short]] = middle[short]
            low, high = np.where(short, middle, low), np.where(enough, middle, high)
            going = (enough | short) & (high - low > _PRECISION * np.maximum(high, 1e-3))
            at = np.where(short, at + stride, at - stride)
            rows, low, high, at = rows[going], low[going], high[going], at[going]


def _fill_knapsack(scores: _Scores, findings: BackendResult, rows: Ints, corner: _Corner) -> None:
    """Buy gain where it is cheapest. On a grid that is a bound; rounded out, it is an action."""
    space, old = scores.space, scores.task.rows[rows]
    ends, gains = corner.points[rows], corner.gains[rows]
    prices, is_straight = np.zeros(old.shape), np.ones(len(rows), dtype=bool)
    for i in np.flatnonzero((gains > 0).any(axis=0)).tolist():
        curve, inputs = space.cost.lower_curves[i], scores.network.inputs[i]
        prices[:, i] = curve(old[:, i], ends[:, i])
        is_simple = (
            isinstance(curve, Slopes) and curve.jump == 0 and space.schema.features[i].is_numeric
        )
        is_straight &= (gains[:, i] == 0) | (
            is_simple and len(inputs.cells) == 2 and not inputs.curved.any()
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        order = np.argsort(np.where(gains > 0, prices / gains, np.inf), axis=1, kind="stable")

    def shares(goal: float) -> Floats:
        ordered = np.take_along_axis(gains, order, axis=1)
        wanted = (goal - scores.at_rest[rows])[:, None] - (np.cumsum(ordered, axis=1) - ordered)
        result = np.zeros(old.shape)
        np.put_along_axis(
            result, order, np.clip(wanted / np.where(ordered > 0, ordered, np.inf), 0, 1), 1
        )
        return result

    findings.bound[rows[is_straight]] = (shares(scores.threshold.reject_below) * prices).sum(
        axis=1
    )[is_straight]
    share, points = shares(scores.threshold.accept_from + scores.network.error * 1e-3), old.copy()
    for i in np.flatnonzero((share > 0).any(axis=0)).tolist():
        domain, wanted = space.domains[i], old[:, i] + share[:, i] * (ends[:, i] - old[:, i])
        wanted = np.where(share[:, i] > 0, np.nextafter(wanted, ends[:, i]), old[:, i])
        up = domain.ceil(old[:, i], np.minimum(wanted, ends[:, i]))
        down = domain.floor(old[:, i], np.maximum(wanted, ends[:, i]))
        points[:, i] = np.where(
            share[:, i] > 0, np.where(ends[:, i] > old[:, i], up, down), old[:, i]
        )
    findings.points[rows[is_straight]] = points[is_straight]
