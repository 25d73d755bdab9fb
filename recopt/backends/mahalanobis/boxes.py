"""Branch and bound over boxes under `Mahalanobis`. The tree search bounds each box.

Let f be the squared cost, y its minimiser in a box, and D a diagonal below its matrix. Then

    f(x) >= f(y) + gradient(y) . (x - y) + (x - y)' D (x - y).

The right side is separable, so the kernels find its least accepted point p exactly. That is a bound
for the box, and p is an action. The two differ only as far as p is from y, so the box is split
between them. The bound holds for any y: no proof rests on having found the minimiser.
"""

import heapq
import itertools
from copy import copy
from typing import NamedTuple

import numpy as np

from recopt.backends.base import Task
from recopt.backends.closing import cost_cutoff_below
from recopt.backends.mahalanobis.quadratic import QuadraticForm
from recopt.backends.search.calls import KernelInput, KernelOutput, run_kernels
from recopt.backends.search.checkers import ActionChecker
from recopt.backends.search.pack_trees import arrays_of
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.search.relaxers import RowRelaxer
from recopt.ir.terms import Shape
from recopt.numerics import LARGEST_VALUE, Floats, above, below, differs, optimality_gap
from recopt.space.reach import reach

_BOXES_A_ROUND = 64
_MOST_VALUES = 1_000


def suits_boxes(task: Task, position: int) -> bool:
    """Whether the cost is one root, and each of a row's pieces can have a single value.

    That is so where only trees read a feature, or where it has few values within reach.
    """
    space, arrays = task.compiled.space, arrays_of(task.compiled, task.margin)
    variables = arrays.decision.variables
    if len(space.cost.terms) > 1 or arrays.networks is not None:
        return False
    if len(variables) > len(space.schema) or space.followers or space.joint_actions:
        return False
    old = task.rows[position]
    cost_cutoff = min(task.cost_cutoff, task.known.cost[position])
    low, high = (end[0] for end in reach(space, old[None], cost_cutoff))
    for i in np.flatnonzero(space.movable).tolist():
        if variables[i].is_derived:
            return False
        is_sloped = low[i] < high[i] and variables[i].shape is not Shape.FLAT
        if is_sloped and space.value_domains[i].count(old[i], low[i], high[i]) > _MOST_VALUES:
            return False
    return True


class _BoundedBox(NamedTuple):
    """`low` and `high` are allowed values, by feature. `start` is a guess at the minimiser."""

    bound: float
    number: int  # breaks ties between bounds
    low: Floats
    high: Floats
    start: Floats


class BoxSearch:
    """The search for the row at `position` in the task.

    After `run`, `incumbent` is the cheapest verified point, if there is one, and `bound` is a
    proved lower bound.
    """

    def __init__(self, task: Task, position: int) -> None:
        self.task = task
        self.position = position
        self.old = task.rows[position]
        self.space = task.compiled.space
        self.term = self.space.cost.terms[0]
        assert self.term.mixing is not None
        self.started = task.pool.now() - task.pool.compiling
        self.nodes = 0
        self.work = 0.0
        self.incumbent: Floats | None = None
        self.cost = np.inf
        if task.known.found[position]:
            self.incumbent = task.known.points[position]
            self.cost = float(task.known.cost[position])

        arrays = arrays_of(task.compiled, task.margin)
        self.checker = ActionChecker(task.verifier, arrays.decision, task.cost_cutoff)
        low, high = (end[0] for end in reach(self.space, self.old[None], self._cost_cutoff))
        self.moving = np.flatnonzero(low < high)
        self.mixed = np.flatnonzero((low < high) & self.term.mixing.any(axis=0))
        self.form = QuadraticForm(self.term.mixing[:, self.mixed])
        relaxer = RowRelaxer.for_rows_like(self.old, arrays, task.cost_cutoff, first_witness=False)
        at_each_value = {
            i: relaxer.domains[i].listing(self.old[i], low[i], high[i])[None]
            for i in self.moving.tolist()
            if arrays.decision.variables[i].shape is not Shape.FLAT
        }
        cost_cutoffs = np.array([self._cost_cutoff])
        self.relaxation = relaxer.relax(self.old[None], cost_cutoffs, at_each_value)
        joint = self.relaxation.joint
        assert joint is None or not joint.pieces["length"].any(), "a piece has several values"

        self._numbers = itertools.count()
        self._open: list[_BoundedBox] = []
        self._least_unsettled = np.inf  # the least bound of a box that splitting cannot help
        self._add_box(0.0, low, high, self.old)

    @property
    def seconds(self) -> float:
        return self.task.pool.now() - self.task.pool.compiling - self.started

    @property
    def bound(self) -> float:
        bound = min(self._open[0].bound if self._open else np.inf, self._least_unsettled)
        return bound if self.incumbent is None else min(bound, self._cost_cutoff)

    def run(self) -> bool:
        """Search the boxes with the least bounds, round by round. Returns if it ended in time."""
        while self._open and self._open[0].bound <= self._cost_cutoff:
            if self.task.first_witness and self.incumbent is not None:
                break
            if not self._seconds_left > 0:
                return False
            count = min(len(self._open), _BOXES_A_ROUND)
            boxes = [heapq.heappop(self._open) for _ in range(count)]
            self._search([box for box in boxes if box.bound <= self._cost_cutoff])
        return True

    @property
    def _seconds_left(self) -> float:
        return self.task.time_limit - self.task.known.seconds[self.position] - self.seconds

    @property
    def _cost_cutoff(self) -> float:
        if self.incumbent is None:
            return self.task.cost_cutoff
        return min(self.task.cost_cutoff, float(cost_cutoff_below(self.cost)))

    def _search(self, boxes: list[_BoundedBox]) -> None:
        """Bound some boxes in one call of the kernels, and split those that stay open."""
        low = np.array([box.low for box in boxes])
        high = np.array([box.high for box in boxes])
        centres = self._centres(low, high, np.array([box.start for box in boxes]))
        relaxation, constants = self._relaxation_about(centres, low, high)
        output = self._solve_relaxation(relaxation, constants)
        bounds = np.sqrt(np.maximum(constants + output.bound**2, 0.0))
        is_found = np.isfinite(output.cost)
        self._keep_cheapest(output.values[is_found])
        for k, box in enumerate(boxes):
            bound = max(box.bound, float(bounds[k]))
            if np.isinf(bound) or bound > self._cost_cutoff:
                continue
            if is_found[k]:
                self._split(box._replace(bound=bound, start=centres[k]), output.values[k])
            elif output.summary["is_late"][k]:
                self._add_box(bound, box.low, box.high, centres[k])
            else:
                self._least_unsettled = min(self._least_unsettled, bound)

    def _centres(self, low: Floats, high: Floats, start: Floats) -> Floats:
        """The cheapest point of each box, were the models to accept any real values."""
        mixed, old = self.mixed, self.old[self.mixed]
        centres = np.tile(self.old, (len(low), 1))
        changes = (each[:, mixed] - old for each in (low, high, start))
        centres[:, mixed] = old + self.form.minimisers(*changes)
        return np.clip(centres, low, high)

    def _relaxation_about(
        self, centres: Floats, low: Floats, high: Floats
    ) -> tuple[Relaxation, Floats]:
        """A relaxation with a row for each box, and the constants to add to its squared costs."""
        whole, count = self.relaxation, len(centres)
        values = whole.value.repeat(count, axis=0)
        charges = whole.moves.charges.repeat(count, axis=0)
        origin = whole.moves.origin.repeat(count, axis=0)

        # Completing the square gives each feature the charge ``weight * (value - aim) ** 2``.
        mixed, diagonal = self.mixed, self.form.diagonal
        change = centres[:, mixed] - self.old[mixed]
        half_gradient = change @ self.form.matrix
        constants = (change * half_gradient).sum(axis=1)
        aims = centres.copy()
        aims[:, mixed] -= half_gradient / diagonal
        for i in self.moving.tolist():
            own = whole.of(i)
            value = self._nearest_values(i, aims[:, [i]], low[:, [i]], high[:, [i]])
            if i in mixed:
                k = int(np.searchsorted(mixed, i))
                distance = value - centres[:, [i]]
                with np.errstate(over="ignore"):
                    charge = distance * (2 * half_gradient[:, [k]] + diagonal[k] * distance)
            elif i in self.term.curves:
                charge = self.term.curves[i](self.old[i], value) ** 2
            else:
                charge = np.zeros(value.shape)
            charge[np.isnan(value) | np.isinf(charges[:, own, 0])] = np.inf
            # The kernels take no charge below 0.
            least = np.nan_to_num(charge.min(axis=1), posinf=0.0)
            constants += least
            values[:, own], charges[:, own, 0] = value, charge - least[:, None]
            if not whole.moves.among[:, i].any():  # local search starts from the origin
                origin[:, i] = own.start + charge.argmin(axis=1)

        relaxation = copy(whole)
        relaxation.value = values
        relaxation.moves = whole.moves._replace(charges=charges, origin=origin)
        relaxation.cell = whole.cell.repeat(count, axis=0)
        relaxation.rhs = whole.rhs.repeat(count, axis=0)
        if whole.joint is not None:
            relaxation.joint = whole.joint._replace(
                pieces=whole.joint.pieces.repeat(count, axis=0),
                entries=whole.joint.entries.repeat(count, axis=0),
                rates=whole.joint.rates.repeat(count, axis=0),
            )
        return relaxation, constants

    def _nearest_values(self, i: int, aim: Floats, low: Floats, high: Floats) -> Floats:
        """Boxes by the pieces of feature i: the allowed value that is nearest to `aim`, or NaN."""
        domain, old = self.relaxation.domains[i], self.old[i]
        variable = self.relaxation.arrays.decision.variables[i]
        pieces = self.relaxation.pieces[i]
        if variable.shape is not Shape.FLAT:  # each piece has one value
            return np.where((low <= pieces.value) & (pieces.value <= high), pieces.value, np.nan)
        start, end = variable.intervals[:, pieces.cell[0]]
        start = np.maximum(np.maximum(start, low), -LARGEST_VALUE)
        end = np.minimum(np.minimum(end, high), LARGEST_VALUE)
        inside = np.clip(np.clip(aim, start, end), -LARGEST_VALUE, LARGEST_VALUE)
        lower, upper = domain.floor(old, inside), domain.ceil(old, inside)
        has_lower = (start <= lower) & (lower <= end)
        has_upper = (start <= upper) & (upper <= end)
        takes_upper = has_upper & (~has_lower | (upper - aim < aim - lower))
        return np.where(takes_upper, upper, np.where(has_lower, lower, np.nan))

    def _solve_relaxation(self, relaxation: Relaxation, constants: Floats) -> KernelOutput:
        count = len(constants)
        with np.errstate(over="ignore"):
            room = np.maximum(np.square(self._cost_cutoff) - constants, 0.0)
        kernel_input = KernelInput(
            rows=np.arange(count),
            cost_cutoffs=np.sqrt(room),
            seconds=np.full(count, self._seconds_left / count),
            no_goods=[{}] * count,
            first_witness=False,
        )
        output = run_kernels(relaxation, kernel_input, self.task.pool)
        self.nodes += count + int(output.summary["nodes"].sum())
        self.work += float(output.summary["work"].sum())
        return output

    def _keep_cheapest(self, points: Floats) -> None:
        """Make the cheapest of `points` that passes the verifier the incumbent, if it is better."""
        points = points[self.space.cost(self.old, points) < self.cost]
        if len(points) == 0:
            return
        checked = self.checker.check(np.full(len(points), self.position), points)
        for point in checked.points[checked.passed]:
            cost = float(self.space.cost(self.old, point))
            if cost < self.cost:
                self.incumbent, self.cost = point, cost

    def _split(self, box: _BoundedBox, point: Floats) -> None:
        """Add the two halves of a box, whose relaxation has its optimum at `point`."""
        cut = self._cut_for_limits(box, point) or self._cut_for_cost(box, point)
        if cut is None:  # the bound is the point's cost, but the model has refused the point
            self._least_unsettled = min(self._least_unsettled, box.bound)
            return
        i, value = cut
        domain = self.relaxation.domains[i]
        high, low = box.high.copy(), box.low.copy()
        high[i] = domain.floor(self.old[i], value)
        low[i] = domain.ceil(self.old[i], above(value))
        self._add_box(box.bound, box.low, high, box.start)
        self._add_box(box.bound, low, box.high, box.start)

    def _cut_for_limits(self, box: _BoundedBox, point: Floats) -> tuple[int, float] | None:
        """A feature, and the last value of the lower half, if the point has too many changes.

        The kernels do not count a move within the cell of the old value.
        """
        is_changed = differs(self.old, point)
        for limit in self.space.limits:
            if (is_changed & limit.among).sum() > limit.most:
                may_stay = (box.low <= self.old) & (self.old <= box.high)
                size = np.ones(len(point))
                size[self.mixed] = np.abs(point - self.old)[self.mixed] * self.form.scale
                i = int(np.where(is_changed & limit.among & may_stay, size, -1.0).argmax())
                return i, self.old[i] if point[i] > self.old[i] else below(self.old[i])
        return None

    def _cut_for_cost(self, box: _BoundedBox, point: Floats) -> tuple[int, float] | None:
        """The same for the feature on which the relaxation misses most of the point's cost."""
        distance = (point - box.start)[self.mixed]
        missed = distance * (self.form.matrix @ distance - self.form.diagonal * distance)
        if not missed.sum() > box.bound * optimality_gap(box.bound) / 4:
            return None
        i = int(self.mixed[missed.argmax()])
        return i, below(point[i]) if point[i] > box.start[i] else point[i]

    def _add_box(self, bound: float, low: Floats, high: Floats, start: Floats) -> None:
        """Queue a box. Where the changes that it forces use up a limit, the rest must stay."""
        must_change = (low > self.old) | (high < self.old)
        for limit in self.space.limits:
            forced = (must_change & limit.among).sum()
            if forced > limit.most:
                return
            if forced == limit.most:
                stays = limit.among & ~must_change
                low, high = np.where(stays, self.old, low), np.where(stays, self.old, high)
        heapq.heappush(self._open, _BoundedBox(bound, next(self._numbers), low, high, start))
