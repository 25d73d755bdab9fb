"""Cut each feature into the cells on which an estimator's view of it does not change."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recopt.data.dtypes import is_narrow, is_plain_number
from recopt.models.pipeline.jumps import (
    backward_jumps,
    middle_of,
    neighbours,
    probed_columns,
    stairs,
)
from recopt.models.pipeline.probe import Probe
from recopt.models.readers.parsed import UnreadableError
from recopt.models.structures.cells import Cells
from recopt.numerics import LARGEST_VALUE, Bools, Floats, above, below, differs

_MOST_OBSERVED_SEEDS = 2_000
_MOST_LISTED_INTEGERS = 20_000
_MOST_CELLS = 5_000_000
_VALUES_AHEAD = 2_048  # the steps take about as long for so many rows as for one

# Given the estimator's inputs, a feature and a number of rows: what the estimator makes of each.
View = Callable[[Any, int, int], Floats]


def find_cells(
    probe: Probe, view: View, seeds: Mapping[int, Floats], *, at_stairs: bool = False
) -> list[Cells]:
    """Cells for every feature, starting from `seeds`: guesses at where edges lie.

    With `at_stairs`, they are also cut wherever a staircase in the user's own code has a step.
    """
    probed = {i: probe_values(probe, i, seeds.get(i, np.empty(0))) for i in probe.windows}
    forced = {i: _forced_edges(probe, i, values) for i, values in probed.items()}
    if at_stairs and (unknown := {i: probed[i] for i in probed if probed_columns(probe, i)}):
        forced |= {i: np.union1d(forced[i], found) for i, found in stairs(probe, unknown).items()}
    edges = _bisect(probe, view, probed)
    features = range(len(probe.schema))
    seen = [i for i in features if probe.columns_of[i]]
    takes_missing = probe.passes(dict.fromkeys(seen, np.array([np.nan])))
    cells = []
    for i in features:
        if i in edges:
            regular = _between(probe, i, np.union1d(edges[i], forced[i]))
        elif probe.columns_of[i]:
            regular = _around(probe, i)
        else:
            regular = np.array([-np.inf]), probe.sample[:1, i], np.array([False])
        no_missing = not (takes_missing or probe.passes({i: np.array([np.nan])}))
        no_missing |= _is_small_whole(probe, i)
        starts, samples, forbidden = regular
        if i in probe.holes and probe.columns_of[i]:
            forbidden = forbidden | probe.in_hole(i, samples)
        cells.append(Cells(starts, np.append(samples, np.nan), np.append(forbidden, no_missing)))
    return cells


def _is_small_whole(probe: Probe, i: int) -> bool:
    """One gap would change such a column's precision, so a query with gaps has its own reading."""
    feature = probe.schema.features[i]
    is_whole = feature.is_numeric and probe.is_whole(i) and is_plain_number(feature.dtypes[0])
    return is_whole and is_narrow(feature.storage)


def safe_samples(probe: Probe, cells: list[Cells]) -> dict[int, Floats]:
    """A value for each cell, with a harmless one standing in for those that are forbidden."""
    return {
        i: np.where(each.forbidden, probe.sample[0, i], each.samples)
        for i, each in enumerate(cells)
        if probe.columns_of[i]
    }


def probe_values(probe: Probe, i: int, seeds: Floats) -> Floats:
    """Values close enough together that the steps are monotone between any two neighbours."""
    traces, seen = probe.traces_of(i), probe.seen[i]
    low, high = probe.windows[i]
    points = [seeds, probe.schema.features[i].special_codes, *(t.points for t in traces)]
    points.append(_edges_of_points(probe, i))
    points.append(seen.values[:1])  # the model may refuse both far ends, and take what is between
    points.append(probe.seeds.get(i, np.empty(0)))
    is_opaque = any(trace.opaque for trace in traces)
    if is_opaque or any(trace.is_stepwise for trace in traces):
        spaced = seen.values[:: len(seen.values) // _MOST_OBSERVED_SEEDS + 1]
        commonest = seen.values[np.argsort(-seen.counts, kind="stable")[:_MOST_OBSERVED_SEEDS]]
        points += [spaced, commonest]
    if is_opaque and seen.size:
        powers, turns = 10.0 ** np.arange(31), np.array(probe.schema.features[i].edges)
        points.append(turns[:-1] / 2 + turns[1:] / 2)  # however the step rounds at its edges
        points += [np.arange(-100, 101), powers, -powers, np.linspace(seen.low, seen.high, 257)]
        if seen.high - seen.low <= _MOST_LISTED_INTEGERS:
            points.append(np.arange(np.floor(seen.low) - 10, seen.high + 10))
    values = np.concatenate([np.asarray(part, dtype=np.float64) for part in points])
    values = values[np.isfinite(values)]
    values = np.ceil(values) if probe.is_whole(i) else values
    values = np.concatenate([values, *neighbours(probe, i, values), [low, high]])
    return np.unique(np.clip(values, low, high))


def _edges_of_points(probe: Probe, i: int) -> Floats:
    """Edges around the values that the steps treat apart, or at which they are declared to turn."""
    traces = probe.traces_of(i)
    points = np.array([point for trace in traces for point in trace.points], np.float64)
    if not any(trace.opaque for trace in traces):
        return _edges_around(probe, i, points)
    turns = np.array(probe.schema.features[i].edges, np.float64)
    if probe.is_whole(i):
        turns = np.union1d(np.floor(turns), np.ceil(turns))
    return _edges_around(probe, i, np.append(points, turns))


def _edges_around(probe: Probe, i: int, points: Floats) -> Floats:
    """Where each of these values begins, and where the next one does."""
    if probe.schema.features[i].storage != np.float32:
        return np.append(points, neighbours(probe, i, points)[1])
    # Many doubles round to each float32, and the first of them is at or just past halfway.
    singles = np.clip(points, -LARGEST_VALUE, LARGEST_VALUE).astype(np.float32)
    singles = np.append(singles, above(singles))
    middles = (singles.astype(np.float64) + below(singles)) / 2
    return np.where(middles.astype(np.float32) == singles, middles, above(middles))


def _forced_edges(probe: Probe, i: int, values: Floats) -> Floats:
    """Edges around single values that the steps treat apart, at holes, and at backward jumps.

    The jumps that nothing accounts for are noted in the probe's `reversals`.
    """
    known = np.unique(np.concatenate([_edges_of_points(probe, i), *probe.holes.get(i, [])]))
    jumps = [backward_jumps(probe, i, j, values, known) for j in probed_columns(probe, i)]
    if not jumps:
        return known
    found, seen = np.unique(np.concatenate(jumps)), probe.seen[i]
    codes = _edges_around(probe, i, probe.schema.features[i].special_codes)
    # Far beyond `data`, ordinary code overflows or runs off the end of a table.
    probe.reversals[i] = np.setdiff1d(found[(seen.low < found) & (found <= seen.high)], codes)
    return np.union1d(known, found)


def _middles_ahead(probe: Probe, i: int, bracket: tuple[Floats, ...], rounds: int) -> Floats:
    """Every value that the next rounds of bisection may ask about, in order."""
    (low, high), middles = bracket[:2], []
    for _ in range(rounds):
        middles.append(middle_of(probe, i, low, high))
        low, high = np.append(low, middles[-1]), np.append(middles[-1], high)
    return np.unique(np.concatenate(middles))


def _bisect(probe: Probe, view: View, probed: dict[int, Floats]) -> dict[int, Floats]:
    """The first value after each change of view. One call to the steps serves all features."""
    table = probe.outputs(probed)
    edges: dict[int, list[Floats]] = {i: [] for i in probed}
    brackets: dict[int, tuple[Floats, ...]] = {}
    for i, values in probed.items():
        views = view(table, i, len(values))
        brackets[i] = (values[:-1], values[1:], views[:-1], views[1:])
    ahead: dict[int, Floats] = {}
    seen: dict[int, Floats] = {}
    while brackets:
        middles = {}
        for i, (low, high, at_low, at_high) in list(brackets.items()):
            changes = differs(at_low, at_high).any(axis=1)
            middle = middle_of(probe, i, low, high)
            is_tight = (middle <= low) | (middle >= high)
            edges[i].append(high[changes & is_tight])
            wide = changes & ~is_tight
            if wide.sum() > _MOST_CELLS:
                raise UnreadableError(f"a feature has more than {_MOST_CELLS:,} thresholds")
            if wide.any():
                middles[i], brackets[i] = middle[wide], tuple(part[wide] for part in brackets[i])
            else:
                del brackets[i]
        if not all(np.isin(middle, ahead.get(i, ())).all() for i, middle in middles.items()):
            rounds = max(1, int(np.log2(_VALUES_AHEAD / sum(map(len, middles.values())))))
            ahead = {i: _middles_ahead(probe, i, brackets[i], rounds) for i in middles}
            table = probe.outputs(ahead)
            seen = {i: view(table, i, len(values)) for i, values in ahead.items()}
        for i, middle in middles.items():
            low, high, at_low, at_high = brackets[i]
            at_middle = seen[i][np.searchsorted(ahead[i], middle)]
            halves = ((low, middle), (middle, high), (at_low, at_middle), (at_middle, at_high))
            brackets[i] = tuple(np.concatenate(pair) for pair in halves)
    return {i: np.concatenate(parts) for i, parts in edges.items()}


def _between(probe: Probe, i: int, edges: Floats) -> tuple[Floats, Floats, Bools]:
    """Cells that start at `edges`, and a forbidden one on each side where the steps raise."""
    (low, high), (lowest, highest) = probe.windows[i], probe.widest(i)
    edges = edges[(low < edges) & (edges <= high)]
    starts = np.concatenate([[-np.inf, low], edges, [neighbours(probe, i, high)[1]]])
    forbidden = np.concatenate([[True], np.zeros(len(edges) + 1, dtype=bool), [True]])
    keep = slice(int(low == lowest), len(starts) - int(high == highest))
    samples, starts = starts[keep], starts[keep].copy()
    starts[0] = -np.inf
    return starts, samples, forbidden[keep]


def _around(probe: Probe, i: int) -> tuple[Floats, Floats, Bools]:
    """A cell for each listed value. Between the values of a number, everything is forbidden."""
    listed = probe.only(i)
    assert listed is not None
    if len(listed) == 0:
        return np.array([-np.inf]), np.zeros(1), np.array([True])
    starts = listed
    if probe.schema.features[i].is_numeric:
        starts = np.unique(np.concatenate([[-np.inf], listed, neighbours(probe, i, listed)[1]]))
    forbidden = ~np.isin(starts, probe.takeable(i, listed))
    return np.append(-np.inf, starts[1:]), starts, forbidden
