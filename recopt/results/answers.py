"""What is known about each row, in arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recopt.numerics import Bools, Floats, Ints
from recopt.storage.pickling import stored


@stored
class Status(StrEnum):
    """What is known about a row. `OPTIMAL` and `INFEASIBLE` are proofs."""

    ACCEPTED = "accepted"
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"


@stored
@dataclass(frozen=True)
class Answers:
    """The fields of `Solution` and `SolveStats` for many rows, with one array for each.

    `old`, `new` and `indirect` are rows by features: the encoded rows, the points after their
    actions, and the changes that only follow. `new` is `old` where there is no action.
    """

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
    nodes: Ints
    work: Floats
    limit: NDArray[np.object_]

    def take(self, positions: Any) -> Answers:
        return Answers(**{each.name: getattr(self, each.name)[positions] for each in fields(self)})

    def put(self, positions: Any, other: Answers) -> None:
        for each in fields(self):
            getattr(self, each.name)[positions] = getattr(other, each.name)

    @classmethod
    def joined(cls, parts: Sequence[Answers]) -> Answers:
        names = [each.name for each in fields(cls)]
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})
