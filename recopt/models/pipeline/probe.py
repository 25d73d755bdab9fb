"""Ask a Pipeline's real steps what they make of chosen values of each feature.

Inverting a scaler misses thresholds by a last bit in up to half of all cases, so nothing is
inverted: every edge is found by bisection on the fitted transformers themselves.
"""

import copy
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.data.polars_frames import as_pandas, cells_as_pandas
from recopt.data.schema import Schema
from recopt.models.calling.locally import locally
from recopt.models.calling.user_model import UserModel
from recopt.models.calling.wrappers import is_kind, steps_within
from recopt.models.pipeline.computed import Computed, Route
from recopt.models.pipeline.known.created import creates_columns
from recopt.models.pipeline.known.products import UnstatedError
from recopt.models.pipeline.mixing import unmixed
from recopt.models.pipeline.steps import follow
from recopt.models.pipeline.trace import Path, Stage, Trace
from recopt.models.readers.registry import reader_of
from recopt.numerics import LARGEST_INTEGER, LARGEST_VALUE, Bools, Floats, last_where
from recopt.space.space import Space
from recopt.spec.rules import Implied

_SAMPLE_ROWS = 200
_WARNINGS_LOCK = threading.RLock()  # the warning filters are global


class Probe:
    """The steps before an estimator, as one function a feature.

    Attributes
    ----------
    sample, inputs
        Some encoded reference rows, and what the estimator is handed for them, before `mixing`.
    steps
        Those of the Pipeline, and then those inside the estimator.
    mixing
        The affine steps at the end that mix columns, if there are any. They are not probed.
    traces, columns_of
        The trace of each input column, and the input columns of each feature.
    stages, seeds, holes
        The known steps whose breaks are to be carried back to the features. That fills in, by
        feature, the values at those breaks, and the intervals ``[start, stop)`` on which a step
        raises.
    unread, reversals
        The steps whose code is not read; and, by feature, the values at which cutting it into
        cells found them to turn back, although no rule or known step says so.
    computed
        The columns that steps compute from several features. Each counts as a derived feature.
    """

    def __init__(self, model: UserModel, space: Space, extra: Floats | None = None) -> None:
        self.model, self.seen = model, space.seen
        self.schema: Schema = space.schema
        self.sample = np.vstack([sample_rows(space.data), _rare_rows(space)])
        self.seeds: dict[int, Floats] = {}
        self.holes: dict[int, list[tuple[float, float]]] = {}
        self.reversals: dict[int, Floats] = {}
        self.computed = computed = Computed(space, self.sample)
        self.steps = [*model.parts.steps, *self._inner_steps()]
        with locally():
            steps, self.mixing = unmixed(self.steps, self._handed())
        self._follow(steps)
        if computed.columns:
            known = self.sample if extra is None else np.vstack([self.sample, extra])
            self.sample = known[computed.covers(known)]
            computed.learn_fills(self.sample, self.transformed)
            self._follow([computed.standing_in(step) for step in steps])

    def _inner_steps(self) -> Sequence[Any]:
        estimator = self.model.parts.estimator
        if not (reader := reader_of(estimator)) or reader.steps is None:
            return ()
        return reader.steps(estimator, self.model.transformed(self.schema.decode(self.sample)))

    def _handed(self) -> Any:
        return self.model.prepared(self.schema.decode(self.sample))

    @cached_property
    def mixed_inputs(self) -> Any:
        """What the estimator is really handed for the sample."""
        if self.mixing is None:
            return self.inputs
        route = [step.transform for step in self.steps]
        return as_pandas(self.model.transformed(self.schema.decode(self.sample), route))

    def _follow(self, steps: Sequence[Any]) -> None:
        positions = [self.schema.positions[column] for column in self.model.columns]
        traces = [Trace(i, self.schema.features[i].is_numeric) for i in positions]
        self.computed.rows, path = self.sample, Path(self.computed)
        inputs, traces = follow(steps, self._handed(), traces, path)
        self.inputs, self.stages, self.unread = as_pandas(inputs), path.stages, path.unread
        self._end_at(tuple(step.transform for step in steps), traces)

    def _end_at(self, route: Route, traces: list[Trace]) -> None:
        self._route, self.traces = route, traces
        self.columns_of: list[list[int]] = [[] for _ in self.schema.features]
        for j, trace in enumerate(traces):
            self.columns_of[trace.feature].append(j)
        vars(self).pop("windows", None)

    def up_to(self, stage: Stage, *, inclusive: bool = False) -> "Probe":
        """The same for the steps before a stage, or with it. They need not be monotone there."""
        part = copy.copy(self)
        route = (*stage.route, stage.step.transform) if inclusive else stage.route
        traces = [replace(t, is_stepwise=t.is_stepwise or bool(t.opaque)) for t in stage.traces]
        part._end_at(route, traces)
        return part

    @property
    def opaque(self) -> tuple[str, ...]:
        """The steps that are known only by probing."""
        names = [name for trace in self.traces for name in trace.opaque]
        return tuple(dict.fromkeys(names + [column.title for column in self.computed.probed]))

    def require_agreement(self, space: Space, rows: Floats) -> None:
        self.computed.require_agreement(space, rows, self.transformed)

    def in_hole(self, i: int, values: Floats) -> Bools:
        starts, stops = np.sort(np.reshape(self.holes.get(i, []), (-1, 2)), axis=0).T
        return np.searchsorted(starts, values, "right") > np.searchsorted(stops, values, "right")

    def traces_of(self, i: int) -> list[Trace]:
        return [self.traces[j] for j in self.columns_of[i]]

    def is_whole(self, i: int) -> bool:
        """Whether the model is only ever handed whole numbers for a numeric feature."""
        return self.schema.features[i].storage.kind in "iu"

    def outputs(self, values: Mapping[int, Floats]) -> Any:
        """The estimator's inputs, in which row r has the r-th of each feature's `values`.

        A harmless value stands in for one that lies in a hole.
        """
        rows = np.tile(self.sample[0], (max(map(len, values.values()), default=1) or 1, 1))
        for i, column in values.items():
            rows[: len(column), i] = column
            if i in self.holes:
                rows[self.in_hole(i, rows[:, i]), i] = self.sample[0, i]
        return self.transformed(rows)

    def transformed(self, rows: Floats, route: Route | None = None) -> Any:
        with _WARNINGS_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            self.computed.rows = rows
            table = self.model.transformed(
                self.schema.decode(rows), self._route if route is None else route
            )
        return table.tocsc() if scipy.sparse.issparse(table) else cells_as_pandas(table)

    def passes(self, values: Mapping[int, Floats]) -> bool:
        try:
            self.outputs(values)
        except Exception:
            return False
        return True

    def takeable(self, i: int, values: Floats) -> Floats:
        """Those of `values` on which the steps do not raise."""
        if self.passes({i: values}):
            return values
        if len(values) == 1:
            return values[:0]
        halves = np.array_split(values, 2)
        return np.concatenate([self.takeable(i, half) for half in halves])

    @cached_property
    def windows(self) -> dict[int, tuple[float, float]]:
        """For each number that the estimator sees, the interval on which the steps do not raise."""
        widest = {
            i: self.widest(i)
            for i, feature in enumerate(self.schema.features)
            if feature.is_numeric and self.columns_of[i] and self.only(i) is None
        }
        if self.passes({i: np.array(ends) for i, ends in widest.items()}):
            return widest
        return {i: (self._last(i, low), self._last(i, high)) for i, (low, high) in widest.items()}

    def only(self, i: int) -> Floats | None:
        """All the values that the steps take for a feature, if they take only a list of them."""
        if not self.schema.features[i].is_numeric:
            return np.arange(len(self.schema.features[i].levels), dtype=np.float64)
        lists = [trace.only for trace in self.traces_of(i) if trace.only is not None]
        return np.unique(lists[0]) if lists else None

    def widest(self, i: int) -> tuple[float, float]:
        if not self.is_whole(i):
            return -LARGEST_VALUE, LARGEST_VALUE
        limits = np.iinfo(self.schema.features[i].storage)
        return max(float(limits.min), -LARGEST_INTEGER), min(float(limits.max), LARGEST_INTEGER)

    def _last(self, i: int, end: float) -> float:
        snap = np.trunc if self.is_whole(i) else np.asarray
        start = self.seen[i].low if self.seen[i].size else 0.0
        return float(snap(last_where(lambda v: self.passes({i: snap(v)}), start, end))[0])


def unstated_rules(model: UserModel, space: Space) -> list[Implied]:
    """Rules for the next columns that the model's steps compute, and that `space` lacks."""
    steps, reader = steps_within(model.parts.steps), reader_of(model.parts.estimator)
    computes = any(is_kind(s, "PolynomialFeatures") or creates_columns(s) for s in steps)
    if not (computes or (reader and reader.steps)):
        return []
    try:
        Probe(model, space)
    except UnstatedError as error:
        return error.rules
    except Exception:  # scoring or reading the model meets it again, and reports it
        return []
    return []


def sample_rows(data: Floats) -> Floats:
    """A fixed sample of the reference rows, with those that hold each feature's extremes."""
    chosen = np.random.default_rng(0).choice(len(data), min(len(data), _SAMPLE_ROWS), replace=False)
    extremes = [pick(data, axis=0) for pick in (np.argmin, np.argmax)]  # a missing value wins both
    return data[np.union1d(chosen, np.concatenate(extremes))]


def _rare_rows(space: Space) -> Floats:
    """A row for each level and special code, since a step of the user's own may treat one apart."""
    positions = [np.empty(0, dtype=np.int64)]
    for feature, column in zip(space.schema.features, space.data.T, strict=True):
        marked = np.flatnonzero(np.isin(column, feature.special_codes) | (not feature.is_numeric))
        positions.append(marked[np.unique(column[marked], return_index=True)[1][:_SAMPLE_ROWS]])
    return space.data[np.unique(np.concatenate(positions))]


def numbers_in(table: Any, j: int, size: int, absent: float = 0.0) -> Floats:
    """The first `size` entries of column j as doubles."""
    if scipy.sparse.issparse(table):
        column, stored = np.full(table.shape[0], absent), slice(*table.indptr[j : j + 2])
        column[table.indices[stored]] = table.data[stored]
        return column[:size]
    if isinstance(table, pd.DataFrame):
        return table.iloc[:size, j].to_numpy(dtype=np.float64, na_value=np.nan)
    column = np.asarray(table[:size, j])
    return np.where(pd.isna(column), np.nan, column).astype(np.float64)
