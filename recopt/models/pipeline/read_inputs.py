"""Measure how each feature reaches a linear model or a network, as an `InputMap`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recopt.models.pipeline.cells import Reversals, find_cells, probe_values, safe_samples
from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.models.structures.cells import Cells
from recopt.models.structures.inputs import InputMap
from recopt.numerics import Bools, Floats, Ints
from recopt.tolerances import ON_A_LINE, ON_A_LINE_IN_FLOAT32

_MOST_GRID_VALUES = 100_000
_MOST_GRID_CELLS = 5_000_000


def input_maps(probe: Probe) -> tuple[list[InputMap], Reversals]:
    """A map for each feature. Each starts flat in every cell, and gets its slopes and curves."""

    def view(table: Any, i: int, size: int) -> Floats:
        columns = _columns(probe, table, i, size)
        is_stepwise = [trace.is_stepwise for trace in probe.traces_of(i)]
        return np.column_stack([np.isfinite(columns), columns[:, is_stepwise]])

    special = {i: feature.special_codes for i, feature in enumerate(probe.schema.features)}
    cells, reversals = find_cells(probe, view, special, at_jumps=True)
    table = probe.outputs(safe_samples(probe, cells))
    maps = [_flat_map(probe, table, i, own) for i, own in enumerate(cells)]

    sloped = [i for i in probe.windows if not all(each.is_stepwise for each in probe.traces_of(i))]
    spans = {i: _spanning_values(probe, maps[i]) for i in sloped}
    for i, ends in _ask(probe, {i: np.concatenate(span) for i, span in spans.items()}).items():
        near, far = spans[i]
        maps[i] = _with_slopes(maps[i], near, far, ends)

    for i, curved in _curved_cells(probe, maps).items():
        maps[i].curved[curved] = True
    if computable := _computable(probe, maps):
        maps = [replace(each, ask=partial(_compute_or_ask, probe, computable)) for each in maps]
    return maps, reversals


@dataclass(frozen=True)
class MappedInputs:
    """Checks the `maps` of a reading against what the steps really give, as a `ReadInputs`."""

    probe: Probe
    maps: Sequence[InputMap]

    @property
    def cells(self) -> list[Cells]:
        return [each.cells for each in self.maps]

    def agrees(self, table: Any, i: int, values: Floats) -> Bools:
        distinct, which = np.unique(values, return_inverse=True)
        truth = _columns(self.probe, table, i, len(values))
        return _are_close(self.probe, self.maps[i], values, self.maps[i](distinct)[which], truth)

    def refuses(self, table: Any, i: int, size: int) -> Bools:
        return np.asarray(~np.isfinite(_columns(self.probe, table, i, size)).all(axis=1))

    def is_curved(self, i: int) -> bool:
        return bool(self.maps[i].curved.any())

    def is_monotone(self, i: int, values: Floats) -> bool:
        input_map, cells = self.maps[i], self.maps[i].cells
        values = values[input_map.curved[cells.locate(values)]]
        if len(values) < 3:
            return True
        try:
            columns = input_map(values)
        except Exception:  # the user's code may raise anything
            return False
        cell_starts = np.flatnonzero(np.diff(cells.locate(values))) + 1
        for in_one_cell in np.split(columns, cell_starts):
            changes = np.diff(in_one_cell, axis=0)
            if not ((changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)).all():
                return False
        return True


def _flat_map(probe: Probe, table: Any, i: int, cells: Cells) -> InputMap:
    """The map that is constant in each cell. Cells whose columns are not finite are forbidden."""
    base = _columns(probe, table, i, len(cells))
    cells = replace(cells, forbidden=cells.forbidden | ~np.isfinite(base).all(axis=1))
    base[cells.forbidden] = 0.0
    return InputMap(
        feature=i,
        columns=probe.columns_of[i],
        cells=cells,
        anchor=np.nan_to_num(cells.samples),
        base=base,
        slope=np.broadcast_to(0.0, base.shape),
        curved=np.zeros(len(cells), dtype=bool),
        ask=partial(_ask, probe),
    )


def _usable(input_map: InputMap) -> Ints:
    """The cells that are neither forbidden nor that of a missing value."""
    return np.flatnonzero(~input_map.cells.forbidden[:-1])


def _spanning_values(probe: Probe, flat: InputMap) -> tuple[Floats, Floats]:
    """Two values in each usable cell, far enough apart for a precise slope, and near the data."""
    i, usable = flat.feature, _usable(flat)
    seen = probe.space.seen[i]
    low, high = (seen.low, seen.high) if seen.size else (0.0, 0.0)
    width = high - low or max(abs(high), 1.0)
    lowest, highest = probe.windows[i]
    firsts = np.maximum(flat.cells.starts[usable], lowest)
    lasts = np.minimum(probe.last_values(i, flat.cells.starts)[usable], highest)
    near = np.clip(np.minimum(low, lasts - width), firsts, lasts)
    far = np.clip(near + width, firsts, lasts)
    if probe.schema.features[i].storage == np.float32:
        near = np.clip(near.astype(np.float32), firsts, lasts)
        far = np.clip(far.astype(np.float32), firsts, lasts)
    return near, far


def _with_slopes(flat: InputMap, near: Floats, far: Floats, ends: Floats) -> InputMap:
    """The map through `ends`: the columns at `near` and then at `far`, in each usable cell."""
    at_near, at_far = ends[: len(near)], ends[len(near) :]
    width = np.where(far > near, far - near, np.inf)  # a cell of one value has no slope
    usable = _usable(flat)
    anchor, base, slope = flat.anchor.copy(), flat.base.copy(), np.zeros(flat.base.shape)
    anchor[usable] = near
    base[usable] = at_near
    slope[usable] = (at_far - at_near) / width[:, None]
    return replace(flat, anchor=anchor, base=base, slope=slope)


def _curved_cells(probe: Probe, straight: Sequence[InputMap]) -> dict[int, Ints]:
    """By feature, the cells in which a known step is curved, or the user's own leaves its line."""
    curved, tried = {}, {}
    for i in probe.windows:
        if any(trace.is_curved and not trace.is_stepwise for trace in probe.traces_of(i)):
            curved[i] = _usable(straight[i])
        elif probe.probed_columns(i):
            tried[i] = _values_to_try(probe, straight[i])
    if tried:
        for i, truth in _ask(probe, tried).items():
            line, values = straight[i], tried[i]
            is_off = ~_are_close(probe, line, values, line(values), truth)
            curved[i] = line.cells.locate(values[is_off])
    return curved


def _values_to_try(probe: Probe, line: InputMap) -> Floats:
    """The values at which the user's own code must lie on the map's lines.

    A monotone step that is on a line at two values strays from it by less than the rise between
    them, so a declared feature is also tried on a fine grid.
    """
    i, seen = line.feature, probe.space.seen[line.feature]
    values = probe_values(probe, i, np.empty(0))
    if probe.schema.features[i].is_declared and seen.size and line.slope.any():
        width = max(len(probe.schema), len(probe.traces))
        grid = np.linspace(seen.low, seen.high, min(_MOST_GRID_VALUES, _MOST_GRID_CELLS // width))
        values = np.union1d(values, np.ceil(grid) if probe.is_whole(i) else grid)
    return values[~line.cells.forbidden[line.cells.locate(values)]]


def _are_close(
    probe: Probe, input_map: InputMap, values: Floats, read: Floats, truth: Floats
) -> Bools:
    """At which `values` the map's columns, `read`, are the steps' own up to rounding."""
    is_single = probe.schema.features[input_map.feature].storage == np.float32
    tolerance = ON_A_LINE_IN_FLOAT32 if is_single else ON_A_LINE
    size = np.abs(truth) + np.abs(input_map.base[input_map.cells.locate(values)])
    return (np.isfinite(truth) & (np.abs(read - truth) <= tolerance * size)).all(axis=1)


def _computable(probe: Probe, maps: Sequence[InputMap]) -> dict[int, InputMap]:
    """The curved maps whose traces have NumPy code that gives the steps' own bits."""
    tried = {}
    for i, input_map in enumerate(maps):
        if not input_map.curved.any():
            continue
        moving = [trace for trace in probe.traces_of(i) if not trace.is_stepwise]
        if all(trace.functions is not None and not trace.opaque for trace in moving):
            values = np.append(probe.sample[:, i], input_map.cells.samples)
            tried[i] = values[input_map.curved[input_map.cells.locate(values)]]
    if not tried:
        return {}
    truth = _ask(probe, tried)
    return {
        i: maps[i] for i in tried if np.array_equal(truth[i], _computed(probe, maps[i], tried[i]))
    }


def _computed(probe: Probe, input_map: InputMap, values: Floats) -> Floats:
    """Values by columns, from the traces' NumPy code."""
    columns = input_map.base[input_map.cells.locate(values)]
    for k, trace in enumerate(probe.traces_of(input_map.feature)):
        if not trace.is_stepwise:
            assert trace.functions is not None
            column = values
            with np.errstate(all="ignore"):
                for function in trace.functions:
                    column = function(column)
            columns[:, k] = column
    return columns


def _compute_or_ask(
    probe: Probe, computable: Mapping[int, InputMap], values: Mapping[int, Floats]
) -> dict[int, Floats]:
    """As `_ask`, but the slow steps are called only for features that are not `computable`."""
    others = {i: own for i, own in values.items() if i not in computable}
    answers = _ask(probe, others) if others else {}
    for i in values.keys() - others.keys():
        answers[i] = _computed(probe, computable[i], values[i])
    return answers


def _ask(probe: Probe, values: Mapping[int, Floats]) -> dict[int, Floats]:
    """By feature, its columns at its `values`, from one call to the steps."""
    table = probe.outputs(values)
    return {i: _columns(probe, table, i, len(own)) for i, own in values.items()}


def _columns(probe: Probe, table: Any, i: int, size: int) -> Floats:
    """The first `size` rows of the columns that come from feature i."""
    columns = [numbers_in(table, j, size) for j in probe.columns_of[i]]
    return np.column_stack(columns) if columns else np.zeros((size, 0))
