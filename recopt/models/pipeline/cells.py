"""Cut each feature into the cells on which an estimator's view of it does not change."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recopt.data.dtypes import is_narrow, is_plain_number
from recopt.data.sampling import subsample
from recopt.models.pipeline.jumps import backward_jumps, stairs
from recopt.models.pipeline.probe import Probe
from recopt.models.readers.parsed import UnreadableError
from recopt.models.structures.cells import Cells
from recopt.numerics import LARGEST_VALUE, Bools, Floats, above, below, differs

_MOST_OBSERVED_SEEDS = 2_000
_MOST_LISTED_INTEGERS = 20_000
_MOST_CELLS = 5_000_000
_VALUES_AHEAD = 2_048  # the steps take about as long for so many rows as for one

# Given the steps' output, a feature and a number of rows: for each of those rows, some numbers
# that are equal for two values of the feature only if the estimator treats them alike.
View = Callable[[Any, int, int], Floats]

# By feature, where probing found the user's own code to turn back although no rule says so.
Reversals = Mapping[int, Floats]


class FoundCells(NamedTuple):
    cells: list[Cells]
    reversals: Reversals


class _Brackets(NamedTuple):
    """Intervals ``[low, high]`` of one feature, with the view at both ends of each."""

    low: Floats
    high: Floats
    at_low: Floats
    at_high: Floats

    def where(self, is_kept: Bools) -> "_Brackets":
        return _Brackets._make(part[is_kept] for part in self)

    def halved(self, middles: Floats, at_middles: Floats) -> "_Brackets":
        """All lower halves, and then all upper halves."""
        return _Brackets(
            low=np.concatenate([self.low, middles]),
            high=np.concatenate([middles, self.high]),
            at_low=np.concatenate([self.at_low, at_middles]),
            at_high=np.concatenate([at_middles, self.at_high]),
        )


def find_cells(
    probe: Probe, view: View, seeds: Mapping[int, Floats], *, at_jumps: bool = False
) -> FoundCells:
    """Cells for every feature, starting from `seeds`: guesses at where edges lie.

    With `at_jumps`, they are also cut wherever a column may jump although the view is the same: at
    each step of a staircase in the user's own code, and where a missing result may be filled in.
    """
    probed = {i: probe_values(probe, i, seeds.get(i, np.empty(0))) for i in probe.windows}
    unknown = {i: values for i, values in probed.items() if probe.probed_columns(i)}
    edges = {i: _known_edges(probe, i) for i in probed}
    reversals = {}
    for i, values in unknown.items():
        by_column = [backward_jumps(probe, i, j, values, edges[i]) for j in probe.probed_columns(i)]
        jumps = np.unique(np.concatenate(by_column))
        reversals[i] = _unexplained(probe, i, jumps)
        edges[i] = np.union1d(edges[i], jumps)
    if at_jumps and unknown:
        for i, found in stairs(probe, unknown).items():
            edges[i] = np.union1d(edges[i], found)
    if at_jumps:
        for i in probed:
            edges[i] = np.union1d(edges[i], _edges_of_filled_values(probe, i))
    for i, found in _bisect(probe, view, probed).items():
        edges[i] = np.union1d(found, edges[i])

    features = range(len(probe.schema))
    take_missing = _features_that_take_missing(probe)
    takeable = _takeable_listed(probe, [i for i in features if i not in edges])
    cells = []
    for i in features:
        starts, samples, forbidden = _intervals(probe, i, edges.get(i), takeable)
        forbids_missing = i not in take_missing or _is_small_whole(probe, i)
        cells.append(
            Cells(starts, np.append(samples, np.nan), np.append(forbidden, forbids_missing))
        )
    return FoundCells(cells, reversals)


def safe_samples(probe: Probe, cells: list[Cells]) -> dict[int, Floats]:
    """By feature, a value for each cell. A reference row's stands in for a forbidden one."""
    return {
        i: np.where(each.forbidden, probe.sample[0, i], each.samples)
        for i, each in enumerate(cells)
        if probe.columns_of[i]
    }


def probe_values(probe: Probe, i: int, seeds: Floats) -> Floats:
    """Sorted values so close together that the steps are monotone between any two neighbours."""
    feature, traces, seen = probe.schema.features[i], probe.traces_of(i), probe.space.seen[i]
    points = [
        seeds,
        feature.special_codes,
        *(trace.points for trace in traces),
        _edges_of_points(probe, i),
        seen.values[:1],  # the model may refuse both far ends, and take what is between
        probe.seeds.get(i, np.empty(0)),
    ]
    is_opaque = any(trace.opaque for trace in traces)
    if is_opaque or any(trace.is_stepwise for trace in traces):
        spaced = subsample(seen.values, _MOST_OBSERVED_SEEDS)
        commonest = seen.values[np.argsort(-seen.counts, kind="stable")[:_MOST_OBSERVED_SEEDS]]
        points += [spaced, commonest]
    if is_opaque and seen.size:
        turns = np.array(feature.edges)
        points.append(turns[:-1] / 2 + turns[1:] / 2)  # however the step rounds at its edges
        powers = 10.0 ** np.arange(31)
        points += [np.arange(-100, 101), powers, -powers, np.linspace(seen.low, seen.high, 257)]
        if seen.high - seen.low <= _MOST_LISTED_INTEGERS:
            points.append(np.arange(np.floor(seen.low) - 10, seen.high + 10))
    values = np.concatenate([np.asarray(part, dtype=np.float64) for part in points])
    values = values[np.isfinite(values)]
    if probe.is_whole(i):
        values = np.ceil(values)
    low, high = probe.windows[i]
    beside = [probe.previous_values(i, values), probe.next_values(i, values)]
    return np.unique(np.clip(np.concatenate([values, *beside, [low, high]]), low, high))


def _features_that_take_missing(probe: Probe) -> set[int]:
    """The features in which a missing value makes no step raise an error.

    Each call to the steps pays for every column, so features are asked about together. Numbers and
    categories mostly go through different steps, so one kind may pass where the other does not.
    """
    missing = np.array([np.nan])
    features = range(len(probe.schema))
    read = [i for i in features if probe.columns_of[i]]
    if probe.passes(dict.fromkeys(read, missing)):
        return set(features)
    numbers = [i for i in read if probe.schema.features[i].is_numeric]
    categories = [i for i in read if not probe.schema.features[i].is_numeric]
    unread = [i for i in features if not probe.columns_of[i]]
    taking: set[int] = set()
    for group in (numbers, categories, unread):
        if len(group) > 1 and probe.passes(dict.fromkeys(group, missing)):
            taking.update(group)
        else:
            taking.update(i for i in group if probe.passes({i: missing}))
    return taking


def _takeable_listed(probe: Probe, features: list[int]) -> dict[int, Floats]:
    """For those of `features` that give a column, the listed values on which no step raises."""
    listed = {}
    for i in features:
        values = probe.listed_values(i)
        if probe.columns_of[i] and values is not None and len(values):
            listed[i] = values
    if len(listed) > 1 and probe.passes(listed):
        return listed
    return {i: probe.takeable(i, values) for i, values in listed.items()}


def _is_small_whole(probe: Probe, i: int) -> bool:
    """Whether the feature is stored as narrow integers.

    One missing value would change such a column's precision, so rows with one get another reading.
    """
    feature = probe.schema.features[i]
    is_whole = feature.is_numeric and probe.is_whole(i) and is_plain_number(feature.dtypes[0])
    return is_whole and is_narrow(feature.storage)


def _known_edges(probe: Probe, i: int) -> Floats:
    """The edges that need no search: those around single values, and the ends of holes."""
    return np.unique(np.concatenate([_edges_of_points(probe, i), *probe.holes.get(i, [])]))


def _edges_of_filled_values(probe: Probe, i: int) -> Floats:
    """Edges where a step's result may stop being finite, as a square root's does below 0.

    A later imputer hides that from the estimator, and the column then jumps in either direction.
    """
    if any(trace.may_be_missing and not trace.is_stepwise for trace in probe.traces_of(i)):
        return probe.seeds.get(i, np.empty(0))
    return np.empty(0)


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
    """The edges that give each of these values a cell of its own."""
    if probe.schema.features[i].storage != np.float32:
        return np.append(points, probe.next_values(i, points))
    # Many doubles round to each float32, and the first of them is at or just past halfway.
    singles = np.clip(points, -LARGEST_VALUE, LARGEST_VALUE).astype(np.float32)
    singles = np.append(singles, above(singles))
    middles = (singles.astype(np.float64) + below(singles)) / 2
    return np.where(middles.astype(np.float32) == singles, middles, above(middles))


def _unexplained(probe: Probe, i: int, jumps: Floats) -> Floats:
    """The backward `jumps` that lie within the data, and not at a special code."""
    seen = probe.space.seen[i]
    # Far beyond `data`, ordinary code overflows or runs off the end of a table.
    within = jumps[(seen.low < jumps) & (jumps <= seen.high)]
    return np.setdiff1d(within, _edges_around(probe, i, probe.schema.features[i].special_codes))


def _bisect(probe: Probe, view: View, probed: dict[int, Floats]) -> dict[int, Floats]:
    """By feature, the first value after each change of view between its `probed` values.

    A call to the steps is slow however few its rows are. So one call serves all features, and
    answers in advance for as many rounds as it can.
    """
    table = probe.outputs(probed)
    edges: dict[int, list[Floats]] = {i: [] for i in probed}
    brackets = {}
    for i, values in probed.items():
        views = view(table, i, len(values))
        brackets[i] = _Brackets(values[:-1], values[1:], views[:-1], views[1:])
    asked: dict[int, Floats] = {}  # the values of the last call, and the view at each
    answers: dict[int, Floats] = {}
    while brackets:
        still_open, middles = {}, {}
        for i, own in brackets.items():
            changes = differs(own.at_low, own.at_high).any(axis=1)
            middle = probe.middles(i, own.low, own.high)
            is_tight = (middle <= own.low) | (middle >= own.high)
            edges[i].append(own.high[changes & is_tight])
            is_open = changes & ~is_tight
            if is_open.sum() > _MOST_CELLS:
                raise UnreadableError(f"a feature has more than {_MOST_CELLS:,} thresholds")
            if is_open.any():
                still_open[i], middles[i] = own.where(is_open), middle[is_open]
        if not all(np.isin(middle, asked.get(i, ())).all() for i, middle in middles.items()):
            count = sum(map(len, middles.values()))
            rounds = max(1, int(np.log2(_VALUES_AHEAD / count)))
            asked = {i: _middles_ahead(probe, i, own, rounds) for i, own in still_open.items()}
            table = probe.outputs(asked)
            answers = {i: view(table, i, len(values)) for i, values in asked.items()}
        brackets = {
            i: own.halved(middles[i], answers[i][np.searchsorted(asked[i], middles[i])])
            for i, own in still_open.items()
        }
    return {i: np.concatenate(parts) for i, parts in edges.items()}


def _middles_ahead(probe: Probe, i: int, brackets: _Brackets, rounds: int) -> Floats:
    """Every value that the next rounds of bisection may ask about, sorted."""
    low, high = brackets.low, brackets.high
    found = []
    for _ in range(rounds):
        middles = probe.middles(i, low, high)
        found.append(middles)
        low, high = np.append(low, middles), np.append(middles, high)
    return np.unique(np.concatenate(found))


def _intervals(
    probe: Probe, i: int, edges: Floats | None, takeable: Mapping[int, Floats]
) -> tuple[Floats, Floats, Bools]:
    """The starts, the samples and the forbidden ones of all cells but that of a missing value."""
    if not probe.columns_of[i]:
        return np.array([-np.inf]), probe.sample[:1, i], np.array([False])
    if edges is None:
        starts, samples, forbidden = _intervals_of_listed(probe, i, takeable)
    else:
        starts, samples, forbidden = _intervals_between(probe, i, edges)
    if i in probe.holes:
        forbidden = forbidden | probe.in_hole(i, samples)
    return starts, samples, forbidden


def _intervals_between(probe: Probe, i: int, edges: Floats) -> tuple[Floats, Floats, Bools]:
    """Cells that start at `edges`, and a forbidden one on each side where the steps raise."""
    low, high = probe.windows[i]
    lowest, highest = probe.widest(i)
    samples = np.append(low, edges[(low < edges) & (edges <= high)])
    forbidden = np.zeros(len(samples), dtype=bool)
    if low != lowest:
        samples, forbidden = np.append(-np.inf, samples), np.append(True, forbidden)
    if high != highest:
        samples = np.append(samples, probe.next_values(i, high))
        forbidden = np.append(forbidden, True)
    return np.append(-np.inf, samples[1:]), samples, forbidden


def _intervals_of_listed(
    probe: Probe, i: int, takeable: Mapping[int, Floats]
) -> tuple[Floats, Floats, Bools]:
    """A cell for each listed value. Between the values of a number, everything is forbidden."""
    listed = probe.listed_values(i)
    assert listed is not None
    if len(listed) == 0:
        return np.array([-np.inf]), np.zeros(1), np.array([True])
    samples = listed
    if probe.schema.features[i].is_numeric:
        samples = np.unique(np.concatenate([[-np.inf], listed, probe.next_values(i, listed)]))
    forbidden = ~np.isin(samples, takeable[i])
    return np.append(-np.inf, samples[1:]), samples, forbidden
