"""Add up the readings of several fits as one forest or one network, which one test can hold."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from recopt.models.agreement import on_scale
from recopt.models.readers.parsed import Sum, UnreadableError
from recopt.models.structures.cells import merged_cells
from recopt.models.structures.curve_sum import Structure, with_more_error
from recopt.models.structures.forest import Forest
from recopt.models.structures.inputs import InputMap, mapped
from recopt.models.structures.network import Network
from recopt.models.structures.responses import DOUBLE_EPSILON, Multiclass, Response
from recopt.numerics import Floats, Ints

_SATURATED = 1e-5  # nearer to 0 or 1, a probability has too few digits to be straightened
_TRIED_SCORES = 2_001
# Straightening magnifies a probability's rounding by its odds. This allows for odds of a million
# to one in float64, and of some thousands to one in float32.
_MOST_ODDS, _MOST_BLUR = 1e6, 2e-4


def line_through(
    response: Response, output: str, straighten: Callable[[Floats], Floats], raw: Floats
) -> tuple[float, float] | None:
    """The slope and intercept of the straightened output over the range of `raw`, if it has any."""
    low, high = float(raw.min()), float(raw.max())
    spare = (high - low) / 100 or abs(low) / 100 or 1.0
    tried = np.linspace(low - spare, high + spare, _TRIED_SCORES)
    values = on_scale(response, output, 1, tried)
    if output == "probability":
        is_clear = np.minimum(np.abs(values), np.abs(1 - values)) > _SATURATED
        tried, values = tried[is_clear], values[is_clear]
    if len(tried) < 3:
        return None
    values = straighten(values)
    # The ends are where straightening is least precise.
    first, last = len(tried) // 4, -1 - len(tried) // 4
    slope = (values[last] - values[first]) / (tried[last] - tried[first])
    intercept = values[first] - slope * tried[first]
    off = np.abs(intercept + slope * tried - values).max()
    is_straight = slope != 0 and off <= 1e-9 * np.abs(values).max()
    return (float(slope), float(intercept)) if is_straight else None


def summed(
    total: Sum, members: Sequence[tuple[Sequence[Structure], Response | Multiclass]], sample: Floats
) -> tuple[Structure, ...]:
    """One structure for each raw score of the members."""
    weights, offset, error = [], total.offset, 0.0
    for member, (structures, response) in zip(total.members, members, strict=True):
        if isinstance(response, Multiclass):
            line: tuple[float, float] | None = (1 / response.scale, 0.0)
        else:
            line = line_through(
                response, member.output, total.straighten, structures[0].raw(sample)
            )
        if line is None:
            raise UnreadableError(f"the {member.output} of one fit is bent in another way")
        weights.append(member.weight * line[0])
        offset += member.weight * line[1]
        size = 1.0 if member.output == "probability" else np.abs(structures[0].raw(sample)).max()
        blur = min(_MOST_ODDS * response.noise, _MOST_BLUR)
        error += member.weight * (blur + 16 * len(members) * DOUBLE_EPSILON * abs(line[0]) * size)
    by_score: Any = list(zip(*(structures for structures, _ in members), strict=True))
    kinds = {type(each) for parts in by_score for each in parts}
    if kinds not in ({Forest}, {Network}):
        raise UnreadableError("the fits are neither all trees nor all networks")
    add: Any = forest_sum if kinds == {Forest} else network_sum
    sums = (add(parts, weights, offset) for parts in by_score)
    return tuple(with_more_error(each, float(error)) for each in sums)


def forest_sum(forests: Sequence[Forest], weights: Sequence[float], offset: float) -> Forest:
    """All their trees over common cells. Splits that are the same share one condition."""
    cells = [merged_cells(own) for own in zip(*(forest.cells for forest in forests), strict=True)]
    first_cell = np.cumsum([0, *map(len, cells)])
    numbers: dict[tuple[int, ...], int] = {}  # by feature, and then each run's start and stop
    conditions = []
    for forest in forests:
        places = [
            first + np.append(np.searchsorted(common.starts, own.starts), len(common) - 1)
            for first, common, own in zip(first_cell, cells, forest.cells, strict=False)
        ]
        place = np.concatenate([*places, first_cell[-1:]])
        runs = place[np.column_stack([forest.run_start, forest.run_stop])].ravel().tolist()
        spans = zip(forest.feature.tolist(), forest.first_run, forest.first_run[1:], strict=False)
        own = [numbers.setdefault((i, *runs[2 * a : 2 * b]), len(numbers)) for i, a, b in spans]
        conditions.append(np.array([*own, -1])[forest.condition])
    ends = np.array([end for key in numbers for end in key[1:]], dtype=np.int32)
    shifts = list(accumulate((len(forest.value) for forest in forests[:-1]), initial=0))
    pairs = list(zip(forests, weights, strict=True))

    def shifted(name: str) -> Any:
        parts: list[Ints] = [getattr(forest, name) for forest in forests]
        moved = [np.where(p < 0, -1, p + shift) for p, shift in zip(parts, shifts, strict=True)]
        return np.concatenate(moved).astype(np.int32)

    value = np.concatenate([weight * forest.value for forest, weight in pairs])
    roots = shifted("roots")
    rounding = len(roots) * DOUBLE_EPSILON * np.maximum.reduceat(np.abs(value), roots).sum()
    return Forest(
        cells=cells,
        roots=roots,
        condition=np.concatenate(conditions).astype(np.int32),
        left=shifted("left"),
        right=shifted("right"),
        value=value,
        exact=np.zeros(len(value), dtype=bool),
        feature=np.array([key[0] for key in numbers], dtype=np.int32),
        first_run=np.cumsum([0, *(len(key) // 2 for key in numbers)]).astype(np.int32),
        run_start=ends[0::2].copy(),
        run_stop=ends[1::2].copy(),
        offset=offset + sum(weight * forest.offset for forest, weight in pairs),
        error=float(rounding) + sum(abs(weight) * forest.error for forest, weight in pairs),
    )


def network_sum(networks: Sequence[Network], weights: Sequence[float], offset: float) -> Network:
    """The networks side by side, each on its own input columns, with one last layer for all."""
    from scipy.linalg import block_diag

    if len({len(network.layers) for network in networks}) > 1:
        raise UnreadableError("the fits have different numbers of layers")
    *hidden, last = zip(*(network.layers for network in networks), strict=True)
    layers = [
        (block_diag(*(w for w, _ in layer)), np.concatenate([b for _, b in layer]))
        for layer in hidden
    ]
    scaled = [(weight * w, weight * b) for (w, b), weight in zip(last, weights, strict=True)]
    layers.append((np.vstack([w for w, _ in scaled]), offset + np.sum([b for _, b in scaled], 0)))
    shifts = list(accumulate((len(each.layers[0][0]) for each in networks[:-1]), initial=0))
    ask = partial(_ask_each, networks)
    features = zip(*(network.inputs for network in networks), strict=True)
    error = sum(abs(w) * network.error for network, w in zip(networks, weights, strict=True))
    usual = sum(abs(w) * network.usual_error for network, w in zip(networks, weights, strict=True))
    allowances = tuple(each for network in networks for each in network.allowances)
    inputs = [_side_by_side(maps, shifts, ask) for maps in features]
    return Network(inputs, layers, error, False, usual, allowances)


def _side_by_side(maps: Sequence[InputMap], shifts: Sequence[int], ask: Any) -> InputMap:
    """One feature's columns under every fit."""
    cells = merged_cells([each.cells for each in maps])
    within = [(each, each.cells.locate(cells.samples)) for each in maps]
    # A flat first cell has its anchor at the far left, where a slope would lose all precision.
    anchor = np.max([each.anchor[at] for each, at in within], axis=0)
    anchor[:-1] = np.clip(anchor[:-1], cells.starts, cells.ends)
    base = [m.base[at] + m.slope[at] * (anchor - m.anchor[at])[:, None] for m, at in within]
    return InputMap(
        feature=maps[0].feature,
        columns=[shift + j for each, shift in zip(maps, shifts, strict=True) for j in each.columns],
        cells=cells,
        anchor=anchor,
        base=np.hstack(base),
        slope=np.hstack([each.slope[at] for each, at in within]),
        curved=np.any([each.curved[at] for each, at in within], axis=0) & ~cells.forbidden,
        ask=ask,
    )


def _ask_each(networks: Sequence[Network], values: Mapping[int, Floats]) -> dict[int, Floats]:
    parts = [mapped([each.inputs[i] for i in values], [*values.values()]) for each in networks]
    return {i: np.hstack([part[k] for part in parts]) for k, i in enumerate(values)}
