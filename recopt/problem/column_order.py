"""A model that knows no column names takes those of `data` by position. Hold `data` to that.

Columns count as exchanged only if each suits the place of the next and not its own, and one is far
from its own. A sample that has merely shifted leaves its own place, but takes no other's.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.csgraph

from recopt.data.schema import Schema
from recopt.errors import DataError, warn
from recopt.models.calling.wrappers import active_steps, is_kind
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats
from recopt.problem.compiled_model import CompiledModel

_FEWEST_ROWS = 30
_FEWEST_THRESHOLDS = 3  # for a column to count as far from them
_MOST_NAMED = 8
_TINY, _HUGE = 1e-30, 1e29  # beyond these, an edge comes from a library's limits and not from data


class Summary(NamedTuple):
    """Statistics of each column of `data`."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats
    median: Floats
    quartile_range: Floats
    is_flag: Bools

    @classmethod
    def of(cls, table: Floats) -> "Summary":
        low, first, median, third, high = np.nanquantile(table, [0, 0.25, 0.5, 0.75, 1], axis=0)
        is_flag = ((table == low) | (table == high) | np.isnan(table)).all(axis=0)
        mean, deviation = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        return cls(low, high, mean, deviation, median, third - first, is_flag)


# What the model has learned of one place: which columns suit it, and which are far from it.
Evidence = Callable[[Summary], tuple[Bools, Bools]]


def check_column_order(compiled_model: CompiledModel, schema: Schema, data: Floats) -> None:
    """Refuse an order that the fitted model contradicts, and otherwise say which one it takes."""
    model = compiled_model.reader.model
    if not model.goes_by_position or len(model.columns) < 2:
        return
    positions = [schema.positions[name] for name in model.columns]
    amounts = {
        place: i
        for place, i in enumerate(positions)
        if schema.features[i].is_numeric and not np.isnan(data[:, i]).all()
    }
    if len(data) >= _FEWEST_ROWS and len(amounts) > 1:
        summary = Summary.of(data[:, list(amounts.values())])
        scaled = dict(_from_scalers(model.parts.steps, list(range(len(positions)))))
        split = {place: _from_thresholds(compiled_model, i) for place, i in amounts.items()}
        for what, evidence in (("means and scales", scaled), ("thresholds", split)):
            if exchanged := _exchanged([evidence.get(place) for place in amounts], summary):
                names = [model.columns[list(amounts)[k]] for k in exchanged]
                raise DataError(
                    f"The {model.name} was fitted without column names, so it takes those of "
                    f"`data` by position. Its fitted {what} contradict that order: the columns "
                    f"{_listed(names)} suit each other's places, and not their own. Put `data` in "
                    "the order of training, or fit the model on a DataFrame."
                )
    is_numbered = model.columns == [f"x{j}" for j in range(len(model.columns))]
    if not is_numbered and any(isinstance(name, str) for name in model.columns):
        warn(
            f"The {model.name} does not know its columns' names, so it takes those of `data` by "
            f"position: {_listed(model.columns)}. That must be the order that it was fitted on."
        )


def _listed(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


def _exchanged(evidence: Sequence[Evidence | None], summary: Summary) -> list[int]:
    """Columns that have taken each other's places; none if there are no such."""
    suitors: dict[int, Bools] = {}
    is_far = np.zeros(len(evidence), dtype=bool)
    for k, each in enumerate(evidence):
        if each is not None:
            suits, far = each(summary)
            if far[k] and not suits.any():
                return []  # no order explains this, so `data` is unlike the training rows
            if not suits[k]:
                suitors[k], is_far[k] = suits, far[k]
    if not is_far.any():
        return []
    misplaced = np.array(list(suitors))
    graph = np.array([suits[misplaced] for suits in suitors.values()])
    rings = scipy.sparse.csgraph.connected_components(graph, connection="strong")[1]
    for ring in np.unique(rings[is_far[misplaced]]):
        if np.count_nonzero(rings == ring) > 1:
            return misplaced[rings == ring].tolist()
    return []


def _from_thresholds(compiled_model: CompiledModel, i: int) -> Evidence | None:
    forests = (part for part in compiled_model.reading.parts if isinstance(part, Forest))
    edges = np.unique(np.concatenate([[], *(forest.cells[i].starts for forest in forests)]))
    edges = edges[(np.abs(edges) > _TINY) & (np.abs(edges) < _HUGE)]
    return partial(_by_thresholds, edges) if len(edges) else None


def _by_thresholds(edges: Floats, summary: Summary) -> tuple[Bools, Bools]:
    low, high = summary.low, summary.high
    inside = np.searchsorted(edges, high, "right") - np.searchsorted(edges, low, "right")
    middle = np.median(edges)
    # A wide column holds the thresholds of any narrow one, but far from its own bulk.
    is_central = np.abs(middle - summary.mean) <= 3 * summary.deviation
    is_spread = np.ptp(edges) >= summary.quartile_range / 5
    is_many = len(edges) >= _FEWEST_THRESHOLDS
    suits = (inside >= 0.9 * len(edges)) & is_central & (is_spread | (not is_many))
    beyond = np.maximum(low - middle, middle - high)
    return suits, (beyond > (high - low) / 4) & is_many


def _from_scalers(steps: Sequence[Any], places: list[int]) -> Iterator[tuple[int, Evidence]]:
    """The evidence of the scalers that see these places as they are, or only imputed."""
    for step in steps:
        if is_kind(step, "SimpleImputer") and not np.any(step.statistics_ != step.statistics_):
            continue
        if is_kind(step, "Pipeline"):
            yield from _from_scalers(active_steps(step.steps), places)
        elif is_kind(step, "ColumnTransformer") and step.n_features_in_ == len(places):
            for _, inner, chosen in step.transformers_:
                if isinstance(chosen, slice) or np.asarray(chosen).dtype.kind in "biu":
                    yield from _from_scalers([inner], np.ravel(np.array(places)[chosen]).tolist())
        elif fitted := _fitted_scales(step):
            centres, scales, same_of_data = fitted
            for place, centre, scale in zip(places, centres, scales, strict=False):
                yield place, partial(_by_scale, centre, scale, same_of_data)
        return


def _fitted_scales(step: Any) -> tuple[Floats, Floats, Callable[[Summary], Any]] | None:
    """A scaler's centres and scales, and how to take the same of `data`."""
    if is_kind(step, "StandardScaler") and step.with_std:
        return step.mean_, step.scale_, lambda s: (s.mean, s.deviation)
    if is_kind(step, "RobustScaler") and step.with_centering and step.with_scaling:
        return step.center_, step.scale_, lambda s: (s.median, s.quartile_range)
    if is_kind(step, "MinMaxScaler"):
        middle = (step.data_min_ + step.data_max_) / 2
        return middle, step.data_range_ / 4, lambda s: ((s.low + s.high) / 2, (s.high - s.low) / 4)
    return None


def _by_scale(
    centre: float, scale: float, same_of_data: Callable[[Summary], Any], summary: Summary
) -> tuple[Bools, Bools]:
    centres, scales = same_of_data(summary)
    off = np.abs(centres - centre)
    suits = (off <= scale / 2) & (scales <= 2 * scale) & (scale <= 2 * scales)
    # Two dummies of one category swap their means in a sample of the rarer level.
    return suits, ((off > 3 * scale) | (scales > 5 * scale)) & ~summary.is_flag
