"""The search as a tool for proofs about regions: one question at a time, against one deadline.

`FeasibilityOracle` looks for an action of one row, with room to spare if it can. `BoxOracle`
looks for a point of a box at which a decision holds; no row stands behind that question.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.backends.base import BackendResult, Task
from recopt.backends.coverage import are_covered
from recopt.backends.search.loop import SearchRun, arrays_of
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.pieces import Pieces, fixed_pieces, sloped_pieces
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.threads import ThreadPool
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Shape
from recopt.numerics import Bools, Floats, Ints, above
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem
from recopt.problem.verifier import Owner, Verifier
from recopt.space.costs import CompiledCost, CostTerm
from recopt.space.curves import Slopes
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.space.values import Box, Values
from recopt.spec.costs import L0

# Shares of the span of a model's scores. Bisection finds the highest that can be had.
_ROOMS = np.concatenate([[1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 3e-3], np.geomspace(0.01, 2, 25)])
_SECONDS_FOR_ROOM = 0.002


@dataclass(frozen=True)
class ProofContext:
    """What the questions of one proof share. `deadline` is on the clock of `seconds_left`."""

    problem: Problem
    compiled: Compiled
    budget: float | None
    pool: ThreadPool
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - (time.perf_counter() - self.pool.compiling)


def free_space(compiled: Compiled, cost: CompiledCost | None = None) -> Space:
    """The problem's features under no rule but the formulas, and by default at no cost."""
    space = compiled.space

    def made() -> Space:
        free = Space(space.schema, space.data, space.seen, (), L0(), space.compared)
        free.cost = CompiledCost((CostTerm("sum", {}),), (Slopes(),) * len(space.schema))
        free.fillable = frozenset(range(len(space.schema)))
        return free

    free = copy.copy(compiled.cached("free space", made))
    free.cost = cost or free.cost
    return free


class _DecodingGate(Verifier):
    def shown(self, owner: Owner, new: Floats) -> pd.DataFrame:
        return self.compiled.space.schema.decode(new)


class _TaskWithoutTable(Task):
    @cached_property
    def verifier(self) -> Verifier:
        return _DecodingGate(self.compiled, self.frame, self.rows)


class FeasibilityOracle(SearchRun):
    """Any point that is found is a hint. Only `is_impossible` is a proof."""

    def __init__(
        self, terms: ProofContext, arrays: DecisionArrays, row: Floats, cost_cutoff: float
    ) -> None:
        rows, self.terms, self.room = row[None], terms, 0.0
        about = terms.problem, terms.compiled, pd.DataFrame(), rows, np.zeros(1, np.int64)
        task = _TaskWithoutTable(
            *about, cost_cutoff, 0, 0, True, 0, terms.pool, BackendResult.blank(rows)
        )
        super().__init__(task, arrays, BackendResult.blank(rows), row)
        self._laid_out: tuple[int, Relaxation, Any] | None = None

    def attempt(self, room: float = 0.0, seconds: float = np.inf) -> Floats | None:
        """A point at which each model's constraint holds with the share `room` of its span to
        spare."""
        self.task = replace(self.task, time_limit=min(seconds, self.terms.seconds_left))
        self.result, self.cost[:], self.room = BackendResult.blank(self.task.rows), np.inf, room
        self.solve(np.zeros(1, dtype=np.int64))
        return self.result.points[0] if self.result.found[0] else None

    @property
    def is_impossible(self) -> bool:
        """Whether the last attempt proved that there is no such point."""
        return bool(np.isinf(self.result.bound[0]))

    def max_slack_point(self) -> Floats | None:
        """The point with the most room that short attempts find."""
        best, low, high = None, 0, len(_ROOMS)
        while low < high and self.terms.seconds_left > 0:
            middle = (low + high) // 2
            point = self.attempt(_ROOMS[middle], _SECONDS_FOR_ROOM * (1 + 25 * self.is_bent))
            best, low, high = (best, low, middle) if point is None else (point, middle + 1, high)
        return best

    @cached_property
    def is_bent(self) -> bool:
        """Whether it may take several rounds to find a point."""
        return any(variable.shape is not Shape.FLAT for variable in self.decision.variables)

    @cached_property
    def _most_rooms(self) -> list[float]:
        """By constraint. An exact comparison of real numbers only needs to be clear of rounding."""

        def most(constraint: Constraint) -> float:
            if constraint.threshold is not None or constraint.members:
                return np.inf
            is_real = any(not self.domains[term.variable].is_discrete for term in constraint.terms)
            return _ROOMS[0] * (constraint.ask is not None and is_real)

        return list(map(most, self.arrays.constraints))

    def _relaxation(self, rows: Ints) -> Relaxation:
        cuts = sum(map(len, self.own_cuts.get(0, {}).values()))
        if self._laid_out is None or self._laid_out[0] != cuts:
            relaxation = super()._relaxation(rows)
            self._laid_out = cuts, relaxation, relaxation.rhs.copy()
        _, relaxation, rhs = self._laid_out
        rooms = np.minimum(self.room, self._most_rooms)
        for name in ("reject_below", "accept_from", "nominal"):
            relaxation.rhs[name] = rhs[name] + rooms * self.arrays.spans
        return relaxation

    def _tighten(self, relaxation: Relaxation, rows: Ints, at: Ints, *rest: Any) -> Bools:
        if self.result.seconds[0] >= self.task.time_limit:
            return np.zeros(len(at), dtype=bool)
        return super()._tighten(relaxation, rows, at, *rest)


def row_oracle(context: ProofContext, row: Floats, cost_cutoff: float) -> FeasibilityOracle:
    return FeasibilityOracle(context, arrays_of(context.compiled), row, cost_cutoff)


class BoxOracle(FeasibilityOracle):
    """For a decision in a `free_space`. Its terms count from `anchor`, a point of the box.

    Its cost's curves must be 0 at the anchor, and rise away from it between the `cuts` of each
    feature. The models are asked where the readings are in doubt: `wants_refusal` says which
    answer the decision stands for.
    """

    def __init__(
        self,
        terms: ProofContext,
        arrays: DecisionArrays,
        box: Box,
        anchor: Floats,
        *,
        cost_cutoff: float = np.inf,
        cuts: Mapping[int, Floats] | None = None,
        wants_refusal: bool = False,
    ) -> None:
        # A derived value of the anchor may lie outside. It needs a piece, which is then closed.
        self.outside = [i for i, each in enumerate(box) if not each.has(anchor[i])]
        self.box = list(box)
        for i in self.outside:
            self.box[i] |= Values.of(box[i].feature, anchor[i])
        self.extra_cuts, self.wants_refusal = cuts or {}, wants_refusal
        self.last_tried: Floats | None = None
        super().__init__(terms, arrays, anchor, cost_cutoff)

    @property
    def is_impossible(self) -> bool:
        """Only if the models' allowances for rounding hold throughout the box."""
        if not super().is_impossible:
            return False
        low, high = np.array([_ends(each.free or each) for each in self.box]).T[:, None]
        return bool(are_covered(self.terms.compiled, self.task.rows, low, high)[0])

    def _domains(self, like: Floats) -> list[Domain]:
        own = [_Among(each.feature, *_ends(each), widens=False, among=each) for each in self.box]
        return [*own, *self.decision.auxiliary.value_domains[len(own) :]]

    def _fixed_cuts(self, i: int) -> Floats:
        if i >= len(self.box):
            return super()._fixed_cuts(i)
        each = self.box[i]
        cuts: list[Any] = [each.lows, above(each.highs), self.extra_cuts.get(i, [])]
        cuts += [] if each.feature.is_numeric else [each.listed[~np.isnan(each.listed)]]
        return np.concatenate([*cuts, super()._fixed_cuts(i)])

    def _lay_out(self, old: Floats, _: Floats, own_cuts: Mapping[int, Floats]) -> Relaxation:
        low, high = np.array([_ends(each) for each in self.box]).T[:, None]
        ends = self.decision.auxiliary.extended(old, low, high)
        gaps = [i for i, each in enumerate(self.box) if each.has_missing]
        arguments = self.arrays, self.domains, ends, self.cuts, own_cuts
        return _BoxRelaxation(gaps, self.outside, *arguments)

    def _points(self, rows: Ints, values: Floats) -> Floats:
        return values[:, : len(self.box)]

    def _offer(self, rows: Ints, values: Floats) -> Bools:
        if len(rows) == 0:
            return np.zeros(0, dtype=bool)
        points = self._points(rows, values)
        evaluation = self.task.verifier.evaluate(rows, points)
        passes = (evaluation.accepted & evaluation.ensured) != self.wants_refusal
        self.last_tried = points[0]
        self._keep(rows[passes], points[passes])
        return passes

    def _keep(self, rows: Ints, points: Floats) -> None:
        self.last_tried = points[0] if len(rows) else self.last_tried
        super()._keep(rows, points)


def _ends(values: Values) -> tuple[float, float]:
    return (values.lows[0], values.highs[-1]) if len(values.lows) else (np.nan, np.nan)


@dataclass(frozen=True)
class _Among(Domain):
    """The same destinations from every old value."""

    among: Any = None

    def _next(self, old: Floats, value: Floats, sign: float) -> Floats:
        found = self.among.ceil(value) if sign > 0 else self.among.floor(value)
        return np.broadcast_to(found, np.broadcast_shapes(old.shape, value.shape))


class _BoxRelaxation(Relaxation):
    """Flat variables are cut at the cuts too, and those with `gaps` may be missing. Those whose old
    value is `outside` must move."""

    def __init__(self, gaps: Collection[int], outside: Collection[int], *arguments: Any) -> None:
        self._gaps, self._outside = gaps, outside
        super().__init__(*arguments)

    def _cut(
        self,
        can_move: Bools,
        low: Floats,
        high: Floats,
        cuts: Sequence[Floats],
        own_cuts: Mapping[int, Floats],
    ) -> list[Pieces]:
        found = []
        for i, variable in enumerate(self.arrays.decision.variables):
            ends, old = (low[:, i], high[:, i]), self.old[:, i]
            if np.isnan(low[0, i]) or not (can_move[i] or i in self._gaps):
                found += fixed_pieces([variable], old[:, None])
                continue
            if variable.shape is Shape.FLAT:
                pieces = sloped_pieces(variable, self.domains[i], old, ends, cuts[i], None)
                found.append(pieces._replace(last=pieces.value))
            else:
                found.append(self._sloped(i, ends, cuts[i], own_cuts.get(i)))
            found[-1].is_open[:, -2] |= i in self._gaps and not variable.cells.forbidden[-1]
            found[-1].is_open[0, found[-1].origin] &= i not in self._outside
        return found
