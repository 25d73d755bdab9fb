"""Anyone's method as a backend: an object with ``propose(problem, X, *, random_state)``."""

import time
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from recopt.backends.base import Backend, BackendResult, Task
from recopt.backends.heuristics.repair import repaired
from recopt.data.features import Feature
from recopt.data.schema import read_numbers
from recopt.errors import DataError
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem

# The reference rows that `prepare` fitted each living method on, by the method's id.
_FITTED_ON: dict[int, weakref.ref[pd.DataFrame]] = {}


class Proposer(Backend):
    """Its candidates are repaired and go through the verifier like any other, and it proves
    nothing.

    If `record` is a list, it receives each batch's candidates as they were proposed.
    """

    def __init__(self, method: Any, record: list[pd.DataFrame] | None = None) -> None:
        self.method, self.record = method, record
        self.name = str(getattr(method, "name", type(method).__name__))  # type: ignore[misc]

    def obstacle(self, compiled: Compiled) -> None:
        return None

    def prepare(self, problem: Problem, random_state: int) -> None:
        method, key = self.method, id(self.method)
        if not hasattr(method, "fit"):
            return
        if _FITTED_ON[key]() is problem.data if key in _FITTED_ON else _looks_fitted(method):
            return
        method.fit(problem)
        with suppress(TypeError):  # an object with slots cannot be watched, so it is fitted again
            weakref.finalize(method, _FITTED_ON.pop, key, None)
            _FITTED_ON[key] = weakref.ref(problem.data)

    def proposals(self, task: Task) -> Any:
        X = task.compiled.space.schema.own_columns(task.frame).copy()
        seed = (task.random_state + int(task.positions[0])) % 2**32
        return self.method.propose(task.problem, X, random_state=seed)

    def run(self, task: Task) -> BackendResult:
        space, started = task.compiled.space, time.perf_counter()
        proposed = task.compiled.frame(self.proposals(task), f"What {self.name} proposed")
        if len(proposed) != len(task.rows):
            raise DataError(
                f"{self.name} proposed {len(proposed)} rows for {len(task.rows)}. Return one row "
                "for each, unchanged or all missing where there is no candidate."
            )
        proposed = space.schema.own_columns(lined_up(proposed, task.frame.index))
        if self.record is not None:
            self.record.append(proposed)
        result = BackendResult.blank(task.rows)
        points = space.schema.read(proposed)[0]
        for i, feature in enumerate(space.schema.features):
            if feature.encoding != "plain" and (odd := np.isnan(points[:, i])).any():
                points[odd, i] = _nearest_levels(feature, proposed[odd], task.rows[odd, i])
        points = np.where(np.isfinite(points), points, task.rows)
        broken = ~space.allows(task.rows, points)
        points[broken] = repaired(space, task.rows[broken], points[broken])
        result.found[:] = proposed.notna().any(axis=1).to_numpy()
        result.points[:] = points
        result.seconds[:] = (time.perf_counter() - started) / len(points)
        return result


class GivenPoints(Proposer):
    """Points made elsewhere, one for each row of the query."""

    def __init__(self, points: pd.DataFrame, name: str, record: list[pd.DataFrame]) -> None:
        self.points, self.record = points, record
        self.method, self.name = None, name  # type: ignore[misc]

    def proposals(self, task: Task) -> pd.DataFrame:
        return self.points.iloc[task.positions].set_axis(task.frame.index)


def is_numbered(table: pd.DataFrame) -> bool:
    """Whether the index is the default one, which says nothing about whose rows these are."""
    return isinstance(table.index, pd.RangeIndex) and table.index.equals(pd.RangeIndex(len(table)))


def lined_up(points: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """As many points as `index` has rows: by label if they carry its labels, else by position."""
    is_labelled = not is_numbered(points) and index.is_unique and points.index.is_unique
    if is_labelled and points.index.isin(index).all():
        return points.loc[index]
    return points.set_axis(index)


def _looks_fitted(method: Any) -> bool:
    """By its own word, or by scikit-learn's convention: an attribute that ends in an underscore."""
    for name in ("__sklearn_is_fitted__", "is_fitted", "fitted"):
        if (answer := getattr(method, name, None)) is not None:
            return bool(answer() if callable(answer) else answer)
    learned = getattr(method, "__dict__", {}).items()
    return any(k.endswith("_") and not k.startswith("__") and v is not None for k, v in learned)


def _nearest_levels(feature: Feature, proposed: pd.DataFrame, old: Floats) -> Floats:
    """For relaxed or malformed dummies, the nearest valid ones; a tie goes to a new level."""
    values = np.column_stack([read_numbers(proposed[column])[0] for column in feature.columns])
    patterns = feature.patterns[: feature.known]
    distance = (patterns**2).sum(axis=1) - 2 * np.nan_to_num(
        values, posinf=0, neginf=0
    ) @ patterns.T
    nearest = np.argmin(distance + 1e-9 * (np.arange(len(patterns)) == old[:, None]), axis=1)
    return np.where(np.isfinite(values).all(axis=1), nearest, old)
