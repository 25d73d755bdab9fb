"""What the built-in heuristics have in common: chunks of rows, a clock, `propose` and `fit`."""

import hashlib
import inspect
import time
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recopt.backends.base import TIME_LIMIT, Backend, BackendResult, Task
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.options import Options
from recopt.data.writeback import rewritten
from recopt.errors import SpecError, UnsupportedError
from recopt.numerics import Ints
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.space.space import Space
from recopt.spec.arguments import checked_count

_CHUNK_CELLS = 8_192


class Heuristic(Backend):
    """A backend that searches without proof. A subclass gives `search`.

    Rows are searched in chunks of a fixed size, and every row gets the same random numbers. So an
    answer depends neither on the other rows nor on the number of threads.
    """

    chunk_rows: ClassVar[int] = 256

    @abstractmethod
    def search(self, state: HeuristicState) -> None:
        """Offer points to `state` until there is nothing left to try, or it is late."""

    def obstacle(self, compiled: Compiled) -> str | None:
        return None

    def run(self, task: Task) -> BackendResult:
        result = BackendResult.blank(task.rows)
        size = int(np.clip(_CHUNK_CELLS // task.rows.shape[1], 1, self.chunk_rows))

        def search_chunk(start: int) -> None:
            started = time.perf_counter()
            at = slice(start, start + size)
            state = HeuristicState(task.take(at))
            if (state.low < state.high).any():
                self.search(state)
            result.points[at] = state.points
            result.found[at] = np.isfinite(state.cost)
            result.followed[at] = state.followed
            result.reason[at] = TIME_LIMIT if state.is_late else state.reason
            result.seconds[at] = (time.perf_counter() - started) / len(state.old)
            task.pool.advance(len(state.old))

        task.pool.map(search_chunk, range(0, len(task.rows), size))
        return result

    def propose(self, problem: Problem, X: Any, *, random_state: int = 0) -> pd.DataFrame:
        """A candidate for each row of `X`; the row itself if it is accepted or none is found."""
        query = read_query(checked_problem(problem).compiled, X)
        self._require_usable(query.compiled)
        at = np.flatnonzero(query.refused)
        points = query.rows.copy()
        if len(at):
            self.prepare(problem, checked_count(random_state, "random_state"))
            points[at] = self.run(unlimited_task(problem, query, at, random_state)).points
        return rewritten(query.compiled.space.schema, query.frame, query.rows, points)

    def __repr__(self) -> str:
        """The call that makes it, without the arguments that are at their defaults."""
        arguments = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name)
            if value != parameter.default:
                arguments.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _require_usable(self, compiled: Compiled) -> None:
        if (why := self.obstacle(compiled)) is not None:
            raise UnsupportedError(f"The {self.name} backend cannot be used: {why}.")


class Learner(Heuristic):
    """A heuristic that learns from the reference rows.

    What `solve` had it learn is reused while the reference rows stay the same. What `fit` had it
    learn is reused on any problem with the same features.
    """

    _features: list[list[Any]] | None = None  # the `feature_descriptions` that it learned on
    _digest: str | None = None  # of the reference rows that it learned from
    _is_pinned = False  # whether the user called `fit`

    @abstractmethod
    def learn(self, compiled: Compiled, random_state: int) -> None:
        """Replace what was learned before, or raise and leave it as it was."""

    def covers(self, space: Space) -> bool:
        """Whether what was learned serves under this space's rules."""
        return True

    def fit(self, problem: Problem, *, random_state: int = 0) -> Self:
        """Learn from the problem's reference rows."""
        self._fit(checked_problem(problem), checked_count(random_state, "random_state"))
        self._is_pinned = True
        return self

    def prepare(self, problem: Problem, random_state: int) -> None:
        space = problem.compiled.space
        if self._is_pinned:
            self._require_same_features(space)
        has_same_features = self._features == feature_descriptions(space)
        has_right_data = self._is_pinned or self._digest == _digest(problem.compiled)
        if not (has_same_features and has_right_data and self.covers(space)):
            self._fit(problem, random_state)

    def _fit(self, problem: Problem, random_state: int) -> None:
        self._require_usable(problem.compiled)
        self.learn(problem.compiled, random_state)
        self._features = feature_descriptions(problem.compiled.space)
        self._digest = _digest(problem.compiled)

    def _require_same_features(self, space: Space) -> None:
        ours = self._features or []
        theirs = feature_descriptions(space)
        if ours != theirs:
            odd = [each[0] for each in (*theirs, *ours) if each not in ours or each not in theirs]
            detail = f"{odd[0]} differs" if odd else "their order differs"
            raise SpecError(
                f"This {type(self).__name__} was fitted on other features ({detail}). "
                "Call fit(problem), or use a new one."
            )


def unlimited_task(problem: Problem, query: Query, at: Ints, random_state: int = 0) -> Task:
    """The rows `at` of a query, with no budget, margin or time limit."""
    options = Options(time_limit=np.inf, random_state=random_state)
    return Task.start(problem, query.compiled, query.frame.iloc[at], query.rows[at], at, options)


def feature_descriptions(space: Space) -> list[list[Any]]:
    """Each feature's name, whether it is ordered, and its levels, in a form that JSON keeps."""
    return [
        [repr(feature.name), feature.is_ordered, list(map(repr, feature.levels[: feature.known]))]
        for feature in space.schema.features
    ]


def _digest(compiled: Compiled) -> str:
    data = compiled.space.data
    return compiled.cached("digest", lambda: hashlib.sha256(data.tobytes()).hexdigest())
