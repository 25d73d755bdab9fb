"""What `solve` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.problem.advice import advice, change_summary
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem
from recopt.space.numbers import Bools, Floats, differs
from recopt.spec.arguments import Name


class Status(StrEnum):
    """What is known about a row. `OPTIMAL` and `INFEASIBLE` are proofs."""

    ACCEPTED = "accepted"
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Solution:
    """The answer for one row. It prints as advice, with the very values that were verified.

    Attributes
    ----------
    changes
        ``{name: (old, new)}`` for each feature that moves.
    indirect
        The names in `changes` that followed and were not chosen.
    direct_cost, indirect_cost
        The cost of each part taken alone.
    reason
        Why the answer is not a proved optimum, where there is something to say.
    """

    status: Status
    cost: float
    lower_bound: float
    changes: dict[Name, tuple[Any, Any]]
    indirect: tuple[Name, ...]
    direct_cost: float
    indirect_cost: float
    score_before: float
    score_after: float
    backend: str
    seconds: float = field(compare=False)
    reason: str | None
    _context: Context = field(repr=False, compare=False)

    def __str__(self) -> str:
        return advice(self, self._context)


@dataclass(frozen=True)
class Context:
    """What advice needs besides the numbers: the problem, and the encoded row before and after."""

    problem: Problem
    frame: pd.DataFrame
    old: Floats
    new: Floats

    @property
    def labels(self) -> Mapping[Name, str]:
        return self.problem.labels


@dataclass(frozen=True)
class Answers:
    """One array for each thing known about the rows. `new` is `old` where there is no action."""

    old: Floats
    new: Floats
    indirect: Bools
    status: NDArray[np.object_]
    cost: Floats
    lower_bound: Floats
    score_before: Floats
    score_after: Floats
    backend: NDArray[np.object_]
    seconds: Floats
    reason: NDArray[np.object_]

    def take(self, positions: Any) -> Answers:
        return Answers(*(getattr(self, each.name)[positions] for each in fields(self)))

    def put(self, positions: Any, other: Answers) -> None:
        for each in fields(self):
            getattr(self, each.name)[positions] = getattr(other, each.name)


class Solutions(Sequence[Solution]):
    """One `Solution` a row of the query, in order, stored by column."""

    def __init__(
        self, problem: Problem, compiled: Compiled, frame: pd.DataFrame, answers: Answers
    ) -> None:
        self.problem = problem
        self._schema, self._frame, self._answers = compiled.space.schema, frame, answers
        self._cost = compiled.space.cost
        for each in fields(answers):
            getattr(answers, each.name).flags.writeable = False

    @property
    def status(self) -> NDArray[np.object_]:
        return self._answers.status

    @property
    def cost(self) -> Floats:
        return self._answers.cost

    @property
    def lower_bound(self) -> Floats:
        return self._answers.lower_bound

    @property
    def seconds(self) -> Floats:
        return self._answers.seconds

    @property
    def points(self) -> pd.DataFrame:
        """Each row after its action, or unchanged where there is none."""
        return self._points.copy()

    @cached_property
    def _points(self) -> pd.DataFrame:
        return self._schema.rewrite(self._frame, self._answers.old, self._answers.new)

    def to_frame(self) -> pd.DataFrame:
        """One line a row: status, cost, bound, scores and the changes in words."""
        answers = self._answers
        direct_cost, indirect_cost = self._split_costs(answers)
        columns = {
            "status": answers.status.astype(str),
            "cost": answers.cost,
            "lower_bound": answers.lower_bound,
            "changes": change_summary(self._schema, answers.old, answers.new, answers.indirect),
            "direct_cost": direct_cost,
            "indirect_cost": indirect_cost,
            "score_before": answers.score_before,
            "score_after": answers.score_after,
            "backend": answers.backend,
            "seconds": answers.seconds,
            "reason": answers.reason,
        }
        return pd.DataFrame(columns, index=self._frame.index)

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[Solution]:
        return (self._solution(position) for position in range(len(self)))

    @overload
    def __getitem__(self, position: int) -> Solution: ...

    @overload
    def __getitem__(self, position: slice | NDArray[Any] | list[int]) -> Solutions: ...

    def __getitem__(self, position: Any) -> Solution | Solutions:
        if isinstance(position, int | np.integer):
            return self._solution(range(len(self))[position])
        position = position if isinstance(position, slice) else np.asarray(position)
        part = object.__new__(Solutions)
        part.__dict__.update(self.__dict__, _frame=self._frame.iloc[position])
        part.__dict__.pop("_points", None)
        part._answers = self._answers.take(position)
        return part

    def __repr__(self) -> str:
        counts = (f"{n:,} {s}" for s in Status if (n := np.count_nonzero(self.status == s)))
        return f"Solutions({', '.join(counts)})"

    def _split_costs(self, answers: Answers) -> tuple[Floats, Floats]:
        direct, indirect = answers.cost.copy(), np.where(np.isfinite(answers.cost), 0, answers.cost)
        mixed = answers.indirect.any(axis=1)
        if mixed.any():
            old, new, followed = answers.old[mixed], answers.new[mixed], answers.indirect[mixed]
            direct[mixed] = self._cost(old, np.where(followed, old, new))
            indirect[mixed] = self._cost(old, np.where(followed, new, old))
        return direct, indirect

    def _solution(self, position: int) -> Solution:
        one = self._answers.take([position])
        old, new, features = one.old[0], one.new[0], self._schema.features
        moved = [(i, features[i]) for i in np.flatnonzero(differs(old, new))]
        direct_cost, indirect_cost = self._split_costs(one)
        return Solution(
            status=one.status[0],
            cost=float(one.cost[0]),
            lower_bound=float(one.lower_bound[0]),
            changes={f.name: (f.label(old[i]), f.label(new[i])) for i, f in moved},
            indirect=tuple(f.name for i, f in moved if one.indirect[0, i]),
            direct_cost=float(direct_cost[0]),
            indirect_cost=float(indirect_cost[0]),
            score_before=float(one.score_before[0]),
            score_after=float(one.score_after[0]),
            backend=one.backend[0],
            seconds=float(one.seconds[0]),
            reason=one.reason[0],
            _context=Context(self.problem, self._frame.iloc[position : position + 1], old, new),
        )
