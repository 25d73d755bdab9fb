"""Ask a Pipeline's real steps what they make of chosen values of each feature.

Inverting a scaler misses thresholds by a last bit in up to half of all cases, so nothing is
inverted: every edge is found by bisection on the fitted transformers themselves.
"""

import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.data.polars_frames import as_pandas, cells_as_pandas
from recopt.data.sampling import subsample
from recopt.data.schema import Schema
from recopt.models.calling.locally import locally
from recopt.models.calling.user_model import UserModel
from recopt.models.calling.wrappers import is_kind, steps_within
from recopt.models.pipeline.computed import ComputedColumns, Route
from recopt.models.pipeline.known.created import creates_columns
from recopt.models.pipeline.mixing import Mixing, unmixed
from recopt.models.pipeline.steps import follow
from recopt.models.pipeline.trace import Path, PipelineWalk, Stage, Trace
from recopt.models.readers.registry import reader_of
from recopt.numerics import (
    LARGEST_INTEGER,
    LARGEST_VALUE,
    Bools,
    Floats,
    above,
    below,
    halfway,
    last_where,
)
from recopt.space.space import Space
from recopt.spec.rules import Implied

_SAMPLE_ROWS = 200
_WARNINGS_LOCK = threading.RLock()  # the warning filters are global


@dataclass(frozen=True, eq=False)
class Probe:
    """The steps before an estimator, as one function for each feature. `probe_of` makes one.

    In its methods, `i` is the position of a feature and `j` that of a column that the steps give.

    Attributes
    ----------
    sample, inputs
        Some encoded reference rows, and what the steps of `route` give for them.
    steps
        Those of the Pipeline, and then those inside the estimator.
    route, mixing
        The same in two parts: the steps that are probed, and the affine map at the end that mixes
        columns, if there is one.
    traces
        For each column that `route` gives, how it depends on its feature.
    computed
        The columns that steps compute from several features. Each counts as a derived feature.
    stages, unread
        The known steps whose breaks must be carried back to the features, and the steps whose code
        is not read.
    seeds, holes
        By feature, the values at those breaks, and the intervals ``[start, stop)`` on which a step
        raises an error. They are empty until `stages.with_breaks` has found them.
    """

    model: UserModel
    space: Space
    sample: Floats
    inputs: Any
    steps: Sequence[Any]
    route: Route
    mixing: Mixing | None
    traces: Sequence[Trace]
    computed: ComputedColumns
    stages: Sequence[Stage]
    unread: Sequence[Stage]
    seeds: Mapping[int, Floats] = field(default_factory=dict)
    holes: Mapping[int, Sequence[tuple[float, float]]] = field(default_factory=dict)

    @property
    def schema(self) -> Schema:
        return self.space.schema

    @cached_property
    def mixed_inputs(self) -> Any:
        """What the estimator is really handed for the sample."""
        if self.mixing is None:
            return self.inputs
        transforms = [step.transform for step in self.steps]
        return as_pandas(self.model.transformed(self.schema.decode(self.sample), transforms))

    @cached_property
    def columns_of(self) -> list[list[int]]:
        """For each feature, the columns that come from it."""
        columns: list[list[int]] = [[] for _ in self.schema.features]
        for j, trace in enumerate(self.traces):
            columns[trace.feature].append(j)
        return columns

    def traces_of(self, i: int) -> list[Trace]:
        return [self.traces[j] for j in self.columns_of[i]]

    def probed_columns(self, i: int) -> list[int]:
        """The columns of a feature whose shape is known only by probing."""
        traces = self.traces
        return [j for j in self.columns_of[i] if traces[j].opaque and not traces[j].is_stepwise]

    @property
    def opaque(self) -> tuple[str, ...]:
        """The names of the steps that are known only by probing."""
        names = [name for trace in self.traces for name in trace.opaque]
        names += [column.title for column in self.computed.probed]
        return tuple(dict.fromkeys(names))

    def up_to(self, stage: Stage, *, inclusive: bool = False) -> "Probe":
        """The probe of the steps before a stage, or of those and the stage's own step."""
        route = (*stage.route, stage.step) if inclusive else stage.route
        # The user's own code need not be monotone partway, so each change there counts as a break.
        traces = [
            replace(trace, is_stepwise=True) if trace.opaque else trace for trace in stage.traces
        ]
        return replace(self, route=route, traces=traces)

    # Calling the steps

    def transformed(self, rows: Floats) -> Any:
        """What the steps give for encoded rows, with each computed column taken from the rows."""
        stand_ins = tuple(self.computed.standing_in(step, rows) for step in self.route)
        return self.run(rows, stand_ins)

    def run(self, rows: Floats, route: Route) -> Any:
        """What the steps of `route`, as they are, give for encoded rows."""
        return _run(self.model, self.schema, rows, route)

    def outputs(self, values: Mapping[int, Floats]) -> Any:
        """What the steps give for a table in which row r has the r-th of each feature's `values`.

        All other entries, and values that lie in a hole, are those of a reference row.
        """
        longest = max(map(len, values.values()), default=0)
        rows = np.tile(self.sample[0], (max(longest, 1), 1))
        for i, column in values.items():
            rows[: len(column), i] = column
            if i in self.holes:
                rows[self.in_hole(i, rows[:, i]), i] = self.sample[0, i]
        return self.transformed(rows)

    def passes(self, values: Mapping[int, Floats]) -> bool:
        """Whether the steps take all of `values` without an error."""
        try:
            self.outputs(values)
        except Exception:  # the user's code may raise anything
            return False
        return True

    def takeable(self, i: int, values: Floats) -> Floats:
        """Those of `values` on which the steps raise no error."""
        if self.passes({i: values}):
            return values
        if len(values) == 1:
            return values[:0]
        halves = np.array_split(values, 2)
        return np.concatenate([self.takeable(i, half) for half in halves])

    def require_agreement(self, space: Space, rows: Floats) -> None:
        """Raise a `SpecError` if a step does not compute a `Derived` column by its formula."""
        self.computed.require_agreement(space, rows, self.run)

    # The values that a feature can have

    def is_whole(self, i: int) -> bool:
        """Whether the model is only ever handed whole numbers for a numeric feature."""
        return self.schema.features[i].storage.kind in "iu"

    def previous_values(self, i: int, values: Any) -> Floats:
        """The nearest values below that the model can be handed."""
        return values - 1 if self.is_whole(i) else below(values)

    def next_values(self, i: int, values: Any) -> Floats:
        """The nearest values above that the model can be handed."""
        return values + 1 if self.is_whole(i) else above(values)

    def last_values(self, i: int, starts: Floats) -> Floats:
        """The last value that the model can be handed in each of some consecutive intervals."""
        return self.previous_values(i, np.append(starts[1:], np.inf))

    def middles(self, i: int, low: Floats, high: Floats) -> Floats:
        """Where bisection goes next between `low` and `high`."""
        return np.floor(low / 2 + high / 2) if self.is_whole(i) else halfway(low, high)

    def in_hole(self, i: int, values: Floats) -> Bools:
        starts, stops = np.sort(np.reshape(self.holes.get(i, []), (-1, 2)), axis=0).T
        # Holes may overlap. A value is in one if more of them have started than have stopped.
        return np.searchsorted(starts, values, "right") > np.searchsorted(stops, values, "right")

    def listed_values(self, i: int) -> Floats | None:
        """All the values that the steps take for a feature, if they take only a list of them."""
        feature = self.schema.features[i]
        if not feature.is_numeric:
            return np.arange(len(feature.levels), dtype=np.float64)
        lists = [trace.only for trace in self.traces_of(i) if trace.only is not None]
        return np.unique(lists[0]) if lists else None

    def widest(self, i: int) -> tuple[float, float]:
        """The least and the largest value that the feature's column can store."""
        if not self.is_whole(i):
            return -LARGEST_VALUE, LARGEST_VALUE
        limits = np.iinfo(self.schema.features[i].storage)
        return max(float(limits.min), -LARGEST_INTEGER), min(float(limits.max), LARGEST_INTEGER)

    @cached_property
    def windows(self) -> dict[int, tuple[float, float]]:
        """By numeric feature, the interval on which the steps raise no error.

        Features that give no column, or that have `listed_values`, are left out.
        """
        widest = {
            i: self.widest(i)
            for i, feature in enumerate(self.schema.features)
            if feature.is_numeric and self.columns_of[i] and self.listed_values(i) is None
        }
        if self.passes({i: np.array(ends) for i, ends in widest.items()}):
            return widest
        return {
            i: (self._last_taken(i, low), self._last_taken(i, high))
            for i, (low, high) in widest.items()
        }

    def _last_taken(self, i: int, end: float) -> float:
        """The last value that the steps take on the way from the data toward `end`."""
        snap = np.trunc if self.is_whole(i) else np.asarray
        seen = self.space.seen[i]
        start = seen.low if seen.size else 0.0
        last = last_where(lambda values: self.passes({i: snap(values)}), start, end)
        return float(snap(last)[0])


def probe_of(model: UserModel, space: Space, extra: Floats | None = None) -> Probe:
    """Follow each column through the model's steps. `extra` are rows to read besides `data`."""
    sample = _first_sample(space)
    steps, route, mixing = _steps_of(model, space.schema, sample)
    walk = PipelineWalk(space, sample)
    inputs, traces = _follow_route(model, route, walk)
    if walk.columns:
        # Now it is known which rows the reading covers, so the walk is made again on those.
        computed = ComputedColumns(tuple(walk.columns))
        rows = sample if extra is None else np.vstack([sample, extra])
        sample = rows[computed.covers(rows)]
        computed = computed.with_fills(space, sample, partial(_run, model, space.schema))
        walk = PipelineWalk(space, sample, known=computed)
        inputs, traces = _follow_route(model, route, walk)
    return Probe(
        model=model,
        space=space,
        sample=sample,
        inputs=as_pandas(inputs),
        steps=steps,
        route=route,
        mixing=mixing,
        traces=traces,
        computed=ComputedColumns((*walk.known.columns, *walk.columns)),
        stages=walk.stages,
        unread=walk.unread,
    )


def unstated_rules(model: UserModel, space: Space) -> list[Implied]:
    """The rules that `space` lacks for the first known step that computes new columns.

    A later step may compute more from those, so ask again once the space has the rules.
    """
    steps, reader = steps_within(model.parts.steps), reader_of(model.parts.estimator)
    computes = any(is_kind(step, "PolynomialFeatures") or creates_columns(step) for step in steps)
    if not (computes or (reader and reader.steps)):
        return []
    walk = PipelineWalk(space, _first_sample(space), gathers_rules=True)
    try:
        _, route, _ = _steps_of(model, space.schema, walk.rows)
        _follow_route(model, route, walk)
    except Exception:  # scoring or reading the model meets it again, and reports it
        return []
    return walk.unstated


def sample_rows(data: Floats) -> Floats:
    """A fixed sample of the reference rows, with those that hold each feature's extremes."""
    chosen = subsample(np.arange(len(data)), _SAMPLE_ROWS, "random")
    extremes = [pick(data, axis=0) for pick in (np.argmin, np.argmax)]  # a missing value wins both
    return data[np.union1d(chosen, np.concatenate(extremes))]


def numbers_in(table: Any, j: int, size: int, absent: float = 0.0) -> Floats:
    """The first `size` entries of column j as doubles. A sparse table must be in CSC form."""
    if scipy.sparse.issparse(table):
        column = np.full(table.shape[0], absent)
        stored = slice(table.indptr[j], table.indptr[j + 1])
        column[table.indices[stored]] = table.data[stored]
        return column[:size]
    if isinstance(table, pd.DataFrame):
        return table.iloc[:size, j].to_numpy(dtype=np.float64, na_value=np.nan)
    column = np.asarray(table[:size, j])
    return np.where(pd.isna(column), np.nan, column).astype(np.float64)


def _first_sample(space: Space) -> Floats:
    """`sample_rows`, and a row for each level and special code, which a step may treat apart."""
    positions = [np.empty(0, dtype=np.int64)]
    for feature, column in zip(space.schema.features, space.data.T, strict=True):
        if feature.is_numeric:
            marked = np.flatnonzero(np.isin(column, feature.special_codes))
        else:
            marked = np.arange(len(column))
        _, firsts = np.unique(column[marked], return_index=True)
        positions.append(marked[firsts[:_SAMPLE_ROWS]])
    rare = space.data[np.unique(np.concatenate(positions))]
    return np.vstack([sample_rows(space.data), rare])


def _steps_of(
    model: UserModel, schema: Schema, sample: Floats
) -> tuple[list[Any], Route, Mixing | None]:
    """The `steps`, the `route` and the `mixing` of a `Probe`."""
    steps, estimator = list(model.parts.steps), model.parts.estimator
    reader = reader_of(estimator)
    if reader and reader.steps is not None:
        steps += reader.steps(estimator, model.transformed(schema.decode(sample)))
    with locally():
        route, mixing = unmixed(steps, model.prepared(schema.decode(sample)))
    return steps, tuple(route), mixing


def _follow_route(model: UserModel, route: Route, walk: PipelineWalk) -> tuple[Any, list[Trace]]:
    """What `route` gives for the walk's rows, and the trace of each column."""
    schema = walk.space.schema
    positions = [schema.positions[column] for column in model.columns]
    traces = [Trace(i, schema.features[i].is_numeric) for i in positions]
    return follow(route, model.prepared(schema.decode(walk.rows)), traces, Path(walk))


def _run(model: UserModel, schema: Schema, rows: Floats, route: Route) -> Any:
    # Probes go far beyond the data, so warnings about overflow and the like are expected.
    with _WARNINGS_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        table = model.transformed(schema.decode(rows), [step.transform for step in route])
    return table.tocsc() if scipy.sparse.issparse(table) else cells_as_pandas(table)
