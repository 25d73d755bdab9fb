"""Carry the fitted breaks of known steps back to the features, and find where steps raise errors.

A later step may give two bins the same output, so that probing the Pipeline's end would miss a bin
between them. At the step's own input nothing is hidden yet.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.pipeline.cells import find_cells, probe_values
from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.models.pipeline.trace import Stage, column_of, step_name
from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats

_MOST_REFUSED = 8


def with_breaks(probe: Probe) -> Probe:
    """The probe with its `seeds` and `holes`. Each stage builds on those before it."""
    for stage in probe.unread:
        probe = _with_refused_values(probe, stage)
    for stage in probe.stages:
        probe = _with_stage(probe, stage)
    return probe


def _with_refused_values(probe: Probe, stage: Stage) -> Probe:
    """Make a hole of each single value on which an unread step raises, as on a denominator of 0."""
    unknown = [replace(trace, opaque=(step_name(stage.step),)) for trace in stage.traces]
    after = probe.up_to(replace(stage, traces=unknown), inclusive=True)
    tried = {i: probe_values(after, i, np.empty(0)) for i in after.windows}
    if after.passes(tried):
        return probe
    for i, values in tried.items():
        refused = _few_refused(after, i, values)
        probe = _with_holes(probe, i, refused, after.next_values(i, refused))
    return probe


def _few_refused(probe: Probe, i: int, values: Floats) -> Floats:
    """The `values` on which the steps raise; none at all if they are not just a few."""
    parts = [values]
    while True:
        failing = [part for part in parts if not probe.passes({i: part})]
        if not failing or len(failing) > _MOST_REFUSED:
            return np.empty(0)
        if all(len(part) == 1 for part in failing):
            return np.concatenate(failing)
        parts = [half for part in failing for half in np.array_split(part, 2) if len(half)]


def _with_stage(probe: Probe, stage: Stage) -> Probe:
    """Cut the features where the step's input crosses a break, and try the step on each cell."""
    before, after = probe.up_to(stage), probe.up_to(stage, inclusive=True)
    columns: dict[int, list[int]] = defaultdict(list)  # by feature, the step's inputs with breaks
    for j in stage.breaks:
        columns[stage.traces[j].feature].append(j)

    if all(stage.traces[j].is_stepwise for j in stage.breaks):
        # The pieces are known already, and all that is left to find is whether any is refused.
        tried = {i: probe_values(before, i, np.empty(0)) for i in columns if i in before.windows}
        if after.passes(tried):
            return probe

    view = partial(_pieces, stage, columns)
    guesses = {i: np.concatenate([stage.breaks[j] for j in own]) for i, own in columns.items()}
    cells = find_cells(before, view, guesses).cells
    usable = {i: cells[i].samples[:-1][~cells[i].forbidden[:-1]] for i in columns}
    takes_all = after.passes(usable)
    for i, values in usable.items():
        starts, samples = cells[i].starts, cells[i].samples[:-1]
        seeds = np.union1d(probe.seeds.get(i, []), starts[1:])
        probe = replace(probe, seeds={**probe.seeds, i: seeds})
        if stage.turning.intersection(columns[i]):
            probe = _with_points(probe, i, starts[1:])
        if takes_all or len(values) == 0:
            continue
        if all(stage.traces[j].is_stepwise for j in columns[i]):
            handed = view(before.outputs({i: values}), i, len(values))
            is_refused = np.isin(samples, _refused_pieces(after, i, values, handed))
        else:
            is_refused = np.isin(samples, np.setdiff1d(values, after.takeable(i, values)))
            is_refused &= ~_partly_taken(before, after, i, cells[i], is_refused)
        # Each run of refused cells is one hole.
        changes = np.flatnonzero(np.diff(is_refused, prepend=False, append=False))
        ends = np.append(starts, np.inf)[changes]
        probe = _with_holes(probe, i, ends[::2], ends[1::2])
    return probe


def _pieces(
    stage: Stage, columns: Mapping[int, list[int]], table: Any, i: int, size: int
) -> Floats:
    """A `View` of the step's input: for each column of feature i, the piece that it lies in."""
    parts = [np.zeros(size)]
    for j in columns.get(i, ()):
        if stage.traces[j].is_stepwise:
            parts.append(_as_numbers(column_of(table, j)[:size]))
        else:
            values = numbers_in(table, j, size)
            rank = np.searchsorted(stage.breaks[j], values, side="right")
            parts.append(np.where(np.isfinite(values), rank, values))
    return np.column_stack(parts)


def _as_numbers(entries: Any) -> Floats:
    """A number for each entry. A bin's label is replaced by its hash."""
    numbers = np.array(pd.to_numeric(entries, errors="coerce"), dtype=np.float64)
    is_label = np.isnan(numbers) & ~pd.isna(entries)
    numbers[is_label] = pd.util.hash_array(entries[is_label].astype(str).astype(object))
    return numbers


def _with_holes(probe: Probe, i: int, starts: Floats, stops: Floats) -> Probe:
    holes = [*probe.holes.get(i, ()), *zip(starts.tolist(), stops.tolist(), strict=True)]
    return replace(probe, holes={**probe.holes, i: holes})


def _with_points(probe: Probe, i: int, points: Floats) -> Probe:
    """Have the feature's cells end at `points`, so that no cell holds a turn."""
    traces = [
        replace(trace, points=(*trace.points, *points.tolist())) if trace.feature == i else trace
        for trace in probe.traces
    ]
    return replace(probe, traces=traces)


def _refused_pieces(after: Probe, i: int, values: Floats, handed: Floats) -> Floats:
    """The `values` on which the step raises. One is tried of all that are `handed` to it alike."""
    comparable = np.column_stack([np.isnan(handed), np.nan_to_num(handed)])
    _, firsts, which = np.unique(comparable, axis=0, return_index=True, return_inverse=True)
    is_taken = np.isin(values[firsts], after.takeable(i, values[firsts]))
    return values[~is_taken[which]]


def _partly_taken(before: Probe, after: Probe, i: int, cells: Cells, is_refused: Bools) -> Bools:
    """The cells in which the step takes some value, as where it overflows only far out."""
    taken = before.space.seen[i].values
    if i in before.windows and is_refused.any():
        lasts = before.last_values(i, cells.starts)[is_refused]
        taken = np.append(taken, after.takeable(i, np.minimum(lasts, before.windows[i][1])))
    return np.isin(np.arange(len(is_refused)), cells.locate(taken))
