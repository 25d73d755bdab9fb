"""The protocol between `solve` and the methods. A backend finds; it never sets a status."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.backends.threads import ThreadPool
from recopt.data.columns import rows_at
from recopt.models.read import BlackBox
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.presumption import Presumption
from recopt.problem.problem import Problem
from recopt.problem.verifier import Verifier
from recopt.results.stats import blank_stats
from recopt.storage.pickling import stored

TIME_LIMIT = "the time limit was reached"
ROUNDING_DECIDES = "rounding decides here, and no proof closes the gap"


def model_failed(words: str) -> str:
    return f"the model fails on an allowed action ({words})"


@dataclass(frozen=True)
class BackendResult:
    """What is known about some rows.

    Attributes
    ----------
    points, found
        A candidate for each row where `found`; elsewhere the row itself.
    bound
        No allowed, accepted action within the task's cost cutoff costs less; inf if there is none.
        Only an exact backend raises it above 0.
    followed
        Rows by features: changes that the method regards as consequences, not as choices.
    nodes, work, limit
        See `SolveStats`.
    """

    points: Floats
    found: Bools
    bound: Floats
    seconds: Floats
    reason: NDArray[np.object_]
    followed: Bools
    nodes: Ints
    work: Floats
    limit: NDArray[np.object_]

    @classmethod
    def blank(cls, rows: Floats) -> BackendResult:
        n = len(rows)
        nothing = np.zeros(n, dtype=bool), np.zeros(n), np.zeros(n), np.full(n, None, dtype=object)
        return cls(rows.copy(), *nothing, np.zeros(rows.shape, dtype=bool), *blank_stats(n))

    def take(self, at: Any) -> BackendResult:
        return BackendResult(*(getattr(self, each.name)[at] for each in fields(self)))


@dataclass(frozen=True)
class Task:
    """Refused rows, as given (`frame`) and encoded (`rows`), and what is asked about them.

    Attributes
    ----------
    compiled
        The problem with room for these rows. Use it, not `problem.compiled`.
    positions
        The rows' places in the query. Seed from them, so that batching changes nothing.
    cost cutoff
        The highest cost that is of interest.
    first_witness
        Whether any action within the cost cutoff will do.
    known
        Verified actions, bounds and seconds from the backends that ran before.
    """

    problem: Problem
    compiled: Compiled
    frame: pd.DataFrame
    rows: Floats
    positions: Ints
    cost_cutoff: float
    margin: float
    time_limit: float
    first_witness: bool
    random_state: int
    pool: ThreadPool
    known: BackendResult
    presumption: Presumption | None = None

    @cached_property
    def verifier(self) -> Verifier:
        """The one way to ask the model about actions for these rows."""
        return Verifier(self.compiled, self.frame, self.rows, self.margin, self.presumption)

    def take(self, at: Any) -> Task:
        rows = {
            "frame": rows_at(self.frame, at),
            "rows": self.rows[at],
            "positions": self.positions[at],
        }
        return replace(self, **rows, known=self.known.take(at))


@stored
class Backend(ABC):
    """A method for finding actions.

    An exact one that `trusts_reading` has bounds only as far as the models' readings are right.
    """

    name: ClassVar[str]
    exact: ClassVar[bool] = False
    trusts_reading: ClassVar[bool] = True

    @abstractmethod
    def obstacle(self, compiled: Compiled) -> str | None:
        """What keeps this method from the problem, or None."""

    def row_obstacle(self, compiled: Compiled, rows: Floats, cost_cutoff: float) -> str | None:
        """What keeps this method from these very rows, or None."""
        return None

    def prepare(self, problem: Problem, random_state: int) -> None:  # noqa: B027
        """Learn whatever is needed, once, before any row is timed."""

    @abstractmethod
    def run(self, task: Task) -> BackendResult:
        """Look for actions. Call ``task.pool.advance(n)`` as rows are finished, if that is slow."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def unreadable(compiled: Compiled) -> str | None:
    for compiled_model in compiled.models:
        if isinstance(reading := compiled_model.reading, BlackBox):
            who = (
                ""
                if compiled_model.condition == compiled.policy
                else f" of {compiled_model.condition.title}"
            )
            return f"the model{who} cannot be read: {reading.reason}"
    return None


def unprogrammable(compiled: Compiled) -> str | None:
    """The obstacle for the programs, which take thresholds on raw scores only."""
    for compiled_model in (each for each in compiled.models if each.has_curve_sum):
        return (
            f"{compiled_model.condition.title} rests on a sum of curves of several raw scores "
            "(a softmax, a calibrated mean or a vote), which only the search takes"
        )
    return unreadable(compiled)
