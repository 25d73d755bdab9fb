"""Each feature's way into a linear model or a network, as a piecewise-affine map."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recopt.models.pipeline.cells import Cells, find_cells, probe_values, safe_samples
from recopt.models.pipeline.jumps import neighbours, probed_columns
from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.numerics import Bools, Floats, Ints

_MOST_GRID_VALUES, _MOST_GRID_CELLS = 100_000, 5_000_000


@dataclass(frozen=True)
class InputMap:
    """The estimator's input `columns` as a function of one feature.

    In cell c they are ``base[c] + slope[c] * (value - anchor[c])``, unless the cell is `curved`:
    there they are monotone, and `ask` puts each feature's values to the fitted steps.
    """

    feature: int
    columns: list[int]
    cells: Cells
    anchor: Floats
    base: Floats
    slope: Floats
    curved: Bools
    ask: Callable[[Mapping[int, Floats]], dict[int, Floats]]

    def __call__(self, values: Floats) -> Floats:
        """Values by columns."""
        return mapped([self], [values])[0]

    def straight(self, values: Floats) -> tuple[Floats, Bools]:
        """Values by columns as if no cell were curved, and which values lie in one that is."""
        cell = self.cells.locate(values)
        result = self.base[cell]
        if self.slope.any():
            result = result + self.slope[cell] * np.nan_to_num(values - self.anchor[cell])[:, None]
        return result, self.curved[cell]


def mapped(maps: Sequence[InputMap], values: Sequence[Floats]) -> list[Floats]:
    """Each map at its own values. One call to the steps serves all curved cells."""
    parts = [each.straight(own) for each, own in zip(maps, values, strict=True)]
    bent = [k for k, (_, curved) in enumerate(parts) if curved.any()]
    if bent:
        answers = maps[0].ask({maps[k].feature: values[k][parts[k][1]] for k in bent})
        for k in bent:
            result, curved = parts[k]
            result[curved] = answers[maps[k].feature]
    return [result for result, _ in parts]


def input_maps(probe: Probe) -> list[InputMap]:
    def view(table: Any, i: int, size: int) -> Floats:
        columns = _columns(probe, table, i, size)
        stepwise = [trace.is_stepwise for trace in probe.traces_of(i)]
        return np.column_stack([np.isfinite(columns), columns[:, stepwise]])

    special = {i: feature.special_codes for i, feature in enumerate(probe.schema.features)}
    cells = find_cells(probe, view, special, at_stairs=True)
    table = probe.outputs(safe_samples(probe, cells))
    maps = [_flat_map(probe, table, i, each) for i, each in enumerate(cells)]
    sloped = [i for i in probe.windows if not all(t.is_stepwise for t in probe.traces_of(i))]
    spans = {i: _spanning_values(probe, i, maps[i].cells, _usable(maps[i])) for i in sloped}
    for i, ends in _ask(probe, {i: np.concatenate(span) for i, span in spans.items()}).items():
        maps[i] = _with_slopes(maps[i], *spans[i], ends)
    unknown = []
    for i in probe.windows:
        if any(trace.is_curved and not trace.is_stepwise for trace in probe.traces_of(i)):
            maps[i].curved[_usable(maps[i])] = True
        elif probed_columns(probe, i):
            unknown.append(maps[i])
    for each, bent in _bent_cells(probe, unknown) if unknown else ():
        each.curved[bent] = True
    if computable := _computable(probe, maps):
        return [replace(each, ask=partial(_compute_or_ask, probe, computable)) for each in maps]
    return maps


@dataclass(frozen=True)
class MappedInputs:
    """Holds the `maps` of a reading to what the steps really give; see `unread.ReadInputs`."""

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
        each = self.maps[i]
        values = values[each.curved[each.cells.locate(values)]]
        if len(values) < 3:
            return True
        try:
            columns = each(values)
        except Exception:  # the user's code may raise anything
            return False
        for part in np.split(columns, np.flatnonzero(np.diff(each.cells.locate(values))) + 1):
            changes = np.diff(part, axis=0)
            if not ((changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)).all():
                return False
        return True


def _flat_map(probe: Probe, table: Any, i: int, cells: Cells) -> InputMap:
    base = _columns(probe, table, i, len(cells))
    cells = replace(cells, forbidden=cells.forbidden | ~np.isfinite(base).all(axis=1))
    base[cells.forbidden] = 0.0
    anchor, curved = np.nan_to_num(cells.samples), np.zeros(len(cells), dtype=bool)
    slope = np.broadcast_to(0.0, base.shape)
    return InputMap(
        i, probe.columns_of[i], cells, anchor, base, slope, curved, partial(_ask, probe)
    )


def _with_slopes(flat: InputMap, near: Floats, far: Floats, ends: Floats) -> InputMap:
    """The map through `ends`: the columns at `near` and then at `far`, in each usable cell."""
    usable, slope = _usable(flat), np.zeros(flat.base.shape)
    anchor, base = flat.anchor.copy(), flat.base.copy()
    anchor[usable], base[usable] = near, ends[: len(near)]
    width = np.where(far > near, far - near, np.inf)
    slope[usable] = (ends[len(near) :] - ends[: len(near)]) / width[:, None]
    return replace(flat, anchor=anchor, base=base, slope=slope)


def _usable(each: InputMap) -> Ints:
    return np.flatnonzero(~each.cells.forbidden[:-1])


def _spanning_values(probe: Probe, i: int, cells: Cells, usable: Any) -> tuple[Floats, Floats]:
    """Two values in each cell, far enough apart for a precise slope, and near the data."""
    seen, (lowest, highest) = probe.seen[i], probe.windows[i]
    low, high = (seen.low, seen.high) if seen.size else (0.0, 0.0)
    width = high - low or max(abs(high), 1.0)
    starts = np.maximum(cells.starts[usable], lowest)
    ends = np.minimum(neighbours(probe, i, np.append(cells.starts[1:], np.inf))[0][usable], highest)
    near = np.clip(np.minimum(low, ends - width), starts, ends)
    far = np.clip(near + width, starts, ends)
    if probe.schema.features[i].storage == np.float32:
        near, far = (np.clip(v.astype(np.float32), starts, ends) for v in (near, far))
    return near, far


def _bent_cells(probe: Probe, straight: Sequence[InputMap]) -> Iterator[tuple[InputMap, Ints]]:
    """Each map, with the cells in which the user's own code departs from a line.

    A monotone step that is on a line at two values strays from it by less than the rise between
    them, so a declared feature is also tried on a fine grid.
    """
    count = min(_MOST_GRID_VALUES, _MOST_GRID_CELLS // max(len(probe.schema), len(probe.traces)))
    tried = {}
    for each in straight:
        i, seen = each.feature, probe.seen[each.feature]
        values = probe_values(probe, i, np.empty(0))
        if probe.schema.features[i].is_declared and seen.size and each.slope.any():
            grid = np.linspace(seen.low, seen.high, count)
            values = np.union1d(values, np.ceil(grid) if probe.is_whole(i) else grid)
        tried[i] = values[~each.cells.forbidden[each.cells.locate(values)]]
    for each, truth in zip(straight, _ask(probe, tried).values(), strict=True):
        values = tried[each.feature]
        is_off = ~_are_close(probe, each, values, each(values), truth)
        yield each, each.cells.locate(values[is_off])


def _are_close(probe: Probe, each: InputMap, values: Floats, read: Floats, truth: Floats) -> Bools:
    precision = 1e-6 if probe.schema.features[each.feature].storage == np.float32 else 1e-13
    size = np.abs(truth) + np.abs(each.base[each.cells.locate(values)])
    return (np.isfinite(truth) & (np.abs(read - truth) <= precision * size)).all(axis=1)


def _computable(probe: Probe, maps: Sequence[InputMap]) -> dict[int, InputMap]:
    """The curved maps whose traces have NumPy code that gives the steps' own bits."""
    tried = {}
    for each in (each for each in maps if each.curved.any()):
        i = each.feature
        moving = [trace for trace in probe.traces_of(i) if not trace.is_stepwise]
        if all(trace.functions is not None and not trace.opaque for trace in moving):
            values = np.append(probe.sample[:, i], each.cells.samples)
            tried[i] = values[each.curved[each.cells.locate(values)]]
    truth = _ask(probe, tried) if tried else {}
    return {
        i: maps[i] for i in tried if np.array_equal(truth[i], _computed(probe, maps[i], tried[i]))
    }


def _computed(probe: Probe, each: InputMap, values: Floats) -> Floats:
    columns = each.base[each.cells.locate(values)]
    for k, trace in enumerate(probe.traces_of(each.feature)):
        if not trace.is_stepwise:
            column = values
            with np.errstate(all="ignore"):
                for function in trace.functions or ():
                    column = function(column)
            columns[:, k] = column
    return columns


def _compute_or_ask(
    probe: Probe, computable: Mapping[int, InputMap], values: Mapping[int, Floats]
) -> dict[int, Floats]:
    others = {i: own for i, own in values.items() if i not in computable}
    answers = _ask(probe, others) if others else {}
    for i in values.keys() - others.keys():
        answers[i] = _computed(probe, computable[i], values[i])
    return answers


def _ask(probe: Probe, values: Mapping[int, Floats]) -> dict[int, Floats]:
    table = probe.outputs(values)
    return {i: _columns(probe, table, i, len(own)) for i, own in values.items()}


def _columns(probe: Probe, table: Any, i: int, size: int) -> Floats:
    columns = [numbers_in(table, j, size) for j in probe.columns_of[i]]
    return np.column_stack(columns) if columns else np.zeros((size, 0))
