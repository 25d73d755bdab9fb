"""Carry the fitted breaks of known steps back to the features.

A later step may give two bins the same output, so that probing the Pipeline's end would miss a bin
between them. At the step's own input nothing is hidden yet.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.pipeline.cells import Cells, find_cells, probe_values
from recopt.models.pipeline.jumps import neighbours
from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.models.pipeline.trace import Stage, column_of, step_name
from recopt.numerics import Bools, Floats

_MOST_REFUSED = 8


def read_stages(probe: Probe) -> None:
    """Fill in the probe's `seeds` and `holes`. Each stage builds on those before it."""
    for stage in probe.unread:
        _find_refused_values(probe, stage)
    for stage in probe.stages:
        _read_stage(probe, stage)


def _find_refused_values(probe: Probe, stage: Stage) -> None:
    """Make a hole of each single value on which an unread step raises, as on a denominator of 0."""
    unknown = [replace(trace, opaque=(step_name(stage.step),)) for trace in stage.traces]
    after = probe.up_to(replace(stage, traces=unknown), inclusive=True)
    tried = {i: probe_values(after, i, np.empty(0)) for i in after.windows}
    if after.passes(tried):
        return
    for i, values in tried.items():
        refused = _few_refused(after, i, values)
        ends = zip(refused.tolist(), neighbours(after, i, refused)[1].tolist(), strict=True)
        probe.holes.setdefault(i, []).extend(ends)
    vars(probe).pop("windows", None)


def _few_refused(probe: Probe, i: int, values: Floats) -> Floats:
    """The `values` on which the steps raise; none at all if they are not just a few."""
    parts = [values]
    while parts := [part for part in parts if not probe.passes({i: part})]:
        if len(parts) > _MOST_REFUSED:
            break
        if all(len(part) == 1 for part in parts):
            return np.concatenate(parts)
        parts = [half for part in parts for half in np.array_split(part, 2) if len(half)]
    return np.empty(0)


def _read_stage(probe: Probe, stage: Stage) -> None:
    before, after = probe.up_to(stage), probe.up_to(stage, inclusive=True)
    columns: dict[int, list[int]] = defaultdict(list)
    for j in stage.breaks:
        columns[stage.traces[j].feature].append(j)

    if all(stage.traces[j].is_stepwise for j in stage.breaks):
        # The pieces are known already, and all that is left to find is whether any is refused.
        numbers = [i for i in columns if i in before.windows]
        if after.passes({i: probe_values(before, i, np.empty(0)) for i in numbers}):
            return

    def view(table: Any, i: int, size: int) -> Floats:
        parts = [np.zeros(size)]
        for j in columns.get(i, ()):
            if stage.traces[j].is_stepwise:
                parts.append(_told_apart(column_of(table, j)[:size]))
                continue
            values = numbers_in(table, j, size)
            rank = np.searchsorted(stage.breaks[j], values, side="right")
            parts.append(np.where(np.isfinite(values), rank, values))
        return np.column_stack(parts)

    guesses = {i: np.concatenate([stage.breaks[j] for j in at]) for i, at in columns.items()}
    cells = find_cells(before, view, guesses)
    usable = {i: cells[i].samples[:-1][~cells[i].forbidden[:-1]] for i in columns}
    takes_all = after.passes(usable)
    for i, values in usable.items():
        starts, samples = cells[i].starts, cells[i].samples[:-1]
        probe.seeds[i] = np.union1d(probe.seeds.get(i, []), starts[1:])
        if stage.turning.intersection(columns[i]):
            _add_points(probe, i, starts[1:])
        if not takes_all and len(values):
            if all(stage.traces[j].is_stepwise for j in columns[i]):
                handed = view(before.outputs({i: values}), i, len(values))
                refused = np.isin(samples, _refused_pieces(after, i, values, handed))
            else:
                refused = np.isin(samples, np.setdiff1d(values, after.takeable(i, values)))
                refused &= ~_partly_taken(before, after, i, cells[i], refused)
            turns = np.flatnonzero(np.diff(refused, prepend=False, append=False))
            ends = np.append(starts, np.inf)[turns].tolist()
            probe.holes.setdefault(i, []).extend(zip(ends[::2], ends[1::2], strict=True))


def _told_apart(cells: Any) -> Floats:
    """A number for each cell, which may be a bin's label."""
    numbers = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    is_label = np.isnan(numbers) & ~pd.isna(cells)
    numbers[is_label] = pd.util.hash_array(cells[is_label].astype(str).astype(object))
    return numbers


def _add_points(probe: Probe, i: int, points: Floats) -> None:
    """Have the feature's cells end at `points`, so that no cell holds a turn."""
    probe.traces = list(probe.traces)  # a stage may hold the same list
    for j in probe.columns_of[i]:
        trace = probe.traces[j]
        probe.traces[j] = replace(trace, points=(*trace.points, *points.tolist()))


def _refused_pieces(after: Probe, i: int, values: Floats, handed: Floats) -> Floats:
    """The `values` on which the step raises. One is tried of all that are `handed` to it alike."""
    comparable = np.column_stack([np.isnan(handed), np.nan_to_num(handed)])
    _, firsts, which = np.unique(comparable, axis=0, return_index=True, return_inverse=True)
    is_taken = np.isin(values[firsts], after.takeable(i, values[firsts]))
    return values[~is_taken[which]]


def _partly_taken(before: Probe, after: Probe, i: int, cells: Cells, refused: Bools) -> Bools:
    """The cells in which the step takes some value, as where it overflows only far out."""
    ends = neighbours(before, i, np.append(cells.starts[1:], np.inf))[0][refused]
    ends = np.minimum(ends, before.windows[i][1]) if i in before.windows else ends[:0]
    taken = np.append(before.seen[i].values, after.takeable(i, ends) if len(ends) else [])
    return np.isin(np.arange(len(refused)), cells.locate(taken))
