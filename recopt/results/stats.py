"""How much work an answer took, and what ended it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from recopt.numerics import Floats, Ints
from recopt.storage.pickling import stored


@stored
class SolveLimit(StrEnum):
    """What kept an answer from being a proof."""

    NONE = "none"  # nothing: the row is accepted, or its answer is proved
    TIME = "time"
    ROUNDING = "rounding"  # the model's rounding decides between the cheapest actions
    WITNESS = "witness"  # any action within the budget was enough
    OPEN_BOUND = "open_bound"  # the method ended, and its bound is below the cost
    ERROR = "error"  # the row could not be read, or a model failed on an action


@stored
@dataclass(frozen=True)
class SolveStats:
    """The effort spent on one row.

    Attributes
    ----------
    nodes
        The nodes of branch and bound that were explored; 0 for a method without any.
    work
        The backend's own count of its steps. It does not depend on the machine's speed, and
        compares rows under one backend only.
    limit
        What kept the answer from being a proof.
    """

    nodes: int = 0
    work: float = 0.0
    limit: SolveLimit = SolveLimit.NONE


def blank_stats(count: int) -> tuple[Ints, Floats, NDArray[np.object_]]:
    """The nodes, the work and the limit of rows on which nothing was done."""
    limit = np.array([SolveLimit.NONE] * count, dtype=object)
    return np.zeros(count, np.int64), np.zeros(count), limit
