"""Add up the readings of several fits as one forest or network, for a single constraint."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from recopt.models.agreement import on_scale
from recopt.models.readers.parsed import SumOfFits, UnreadableError
from recopt.models.structures.cells import Cells, merged_cells
from recopt.models.structures.curve_sum import Structure, with_more_error
from recopt.models.structures.forest import Forest, Indices
from recopt.models.structures.inputs import InputMap, mapped
from recopt.models.structures.network import Network
from recopt.models.structures.responses import DOUBLE_EPSILON, Multiclass, Response
from recopt.numerics import Floats
from recopt.tolerances import (
    LARGEST_LOG_ODDS_ERROR,
    LARGEST_ODDS,
    LINEAR_OUTPUT,
    SATURATED_PROBABILITY,
)

_TRIED_SCORES = 2_001


def line_through(
    response: Response, output: str, link: Callable[[Floats], Floats], raw: Floats
) -> tuple[float, float] | None:
    """The slope and intercept of ``link(output)`` in the raw score, over the range of `raw`.

    None if that is no straight line, or a flat one.
    """
    low, high = float(raw.min()), float(raw.max())
    spare = (high - low) / 100 or abs(low) / 100 or 1.0
    tried = np.linspace(low - spare, high + spare, _TRIED_SCORES)
    values = on_scale(response, output, 1, tried)
    if output == "probability":
        is_precise = np.minimum(np.abs(values), np.abs(1 - values)) > SATURATED_PROBABILITY
        tried, values = tried[is_precise], values[is_precise]
    if len(tried) < 3:
        return None
    values = link(values)
    # The link is least precise at the ends, so the line is drawn through the quartiles.
    first, last = len(tried) // 4, -1 - len(tried) // 4
    slope = (values[last] - values[first]) / (tried[last] - tried[first])
    intercept = values[first] - slope * tried[first]
    residual = np.abs(intercept + slope * tried - values).max()
    is_straight = slope != 0 and residual <= LINEAR_OUTPUT * np.abs(values).max()
    return (float(slope), float(intercept)) if is_straight else None


def summed(
    total: SumOfFits,
    members: Sequence[tuple[Sequence[Structure], Response | Multiclass]],
    sample: Floats,
) -> tuple[Structure, ...]:
    """One structure for each raw score. `members` has each fit's structures and its response."""
    weights = []
    offset = total.offset
    error = 0.0
    for member, (structures, response) in zip(total.members, members, strict=True):
        if isinstance(response, Multiclass):
            slope, intercept = 1 / response.scale, 0.0
        else:
            line = line_through(response, member.output, total.link, structures[0].raw(sample))
            if line is None:
                raise UnreadableError(f"the {member.output} of one fit is bent in another way")
            slope, intercept = line
        weights.append(member.weight * slope)
        offset += member.weight * intercept
        size = 1.0 if member.output == "probability" else np.abs(structures[0].raw(sample)).max()
        link_error = min(LARGEST_ODDS * response.noise, LARGEST_LOG_ODDS_ERROR)
        sum_error = 16 * len(members) * DOUBLE_EPSILON * abs(slope) * size
        error += member.weight * (link_error + sum_error)
    by_score: Any = list(zip(*(structures for structures, _ in members), strict=True))
    kinds = {type(each) for parts in by_score for each in parts}
    if kinds not in ({Forest}, {Network}):
        raise UnreadableError("the fits are neither all trees nor all networks")
    add: Any = forest_sum if kinds == {Forest} else network_sum
    return tuple(with_more_error(add(parts, weights, offset), float(error)) for parts in by_score)


def forest_sum(forests: Sequence[Forest], weights: Sequence[float], offset: float) -> Forest:
    """All their trees over common cells. Splits that are the same share one condition."""
    cells = [merged_cells(own) for own in zip(*(forest.cells for forest in forests), strict=True)]
    numbers: dict[tuple[int, ...], int] = {}  # the number of each distinct condition
    conditions = []
    for forest in forests:
        own = [numbers.setdefault(key, len(numbers)) for key in _conditions_over(cells, forest)]
        conditions.append(np.array([*own, -1])[forest.condition])  # a leaf keeps its -1
    run_ends = np.array([end for key in numbers for end in key[1:]], dtype=np.int32)
    first_nodes = list(accumulate((len(forest.value) for forest in forests[:-1]), initial=0))

    def renumbered(nodes: list[Indices]) -> Indices:
        pairs = zip(nodes, first_nodes, strict=True)
        moved = [np.where(own < 0, -1, own + first) for own, first in pairs]
        return np.concatenate(moved).astype(np.int32)

    weighted = list(zip(forests, weights, strict=True))
    value = np.concatenate([weight * forest.value for forest, weight in weighted])
    roots = renumbered([forest.roots for forest in forests])
    rounding = len(roots) * DOUBLE_EPSILON * np.maximum.reduceat(np.abs(value), roots).sum()
    return Forest(
        cells=cells,
        roots=roots,
        condition=np.concatenate(conditions).astype(np.int32),
        left=renumbered([forest.left for forest in forests]),
        right=renumbered([forest.right for forest in forests]),
        value=value,
        exact=np.zeros(len(value), dtype=bool),
        feature=np.array([key[0] for key in numbers], dtype=np.int32),
        first_run=np.cumsum([0, *(len(key) // 2 for key in numbers)]).astype(np.int32),
        run_start=run_ends[0::2].copy(),
        run_stop=run_ends[1::2].copy(),
        offset=offset + sum(weight * forest.offset for forest, weight in weighted),
        error=float(rounding) + sum(abs(weight) * forest.error for forest, weight in weighted),
    )


def _conditions_over(cells: Sequence[Cells], forest: Forest) -> list[tuple[int, ...]]:
    """Each condition as its feature, and then each run's start and stop among the finer `cells`."""
    first_cell = np.cumsum([0, *map(len, cells)])
    places = []  # by feature, the number of the finer cell at which each of the forest's begins
    for first, finer, own in zip(first_cell[:-1], cells, forest.cells, strict=True):
        missing = len(finer) - 1
        places.append(first + np.append(np.searchsorted(finer.starts, own.starts), missing))
    place = np.concatenate([*places, first_cell[-1:]])
    ends = place[np.column_stack([forest.run_start, forest.run_stop])].ravel().tolist()
    return [
        (i, *ends[2 * first : 2 * stop])
        for i, (first, stop) in zip(
            forest.feature.tolist(), pairwise(forest.first_run), strict=True
        )
    ]


def network_sum(networks: Sequence[Network], weights: Sequence[float], offset: float) -> Network:
    """The networks side by side, each on its own input columns, with one last layer for all."""
    from scipy.linalg import block_diag

    if len({len(network.layers) for network in networks}) > 1:
        raise UnreadableError("the fits have different numbers of layers")
    weighted = list(zip(networks, weights, strict=True))
    layers = []
    for same_depth in zip(*(network.layers[:-1] for network in networks), strict=True):
        matrices, biases = zip(*same_depth, strict=True)
        layers.append((block_diag(*matrices), np.concatenate(biases)))
    last_matrix = np.vstack([weight * each.layers[-1][0] for each, weight in weighted])
    last_bias = offset + np.sum([weight * each.layers[-1][1] for each, weight in weighted], axis=0)
    first_columns = list(accumulate((len(each.layers[0][0]) for each in networks[:-1]), initial=0))
    ask = partial(_ask_each, networks)
    by_feature = zip(*(network.inputs for network in networks), strict=True)
    return Network(
        inputs=[_side_by_side(maps, first_columns, ask) for maps in by_feature],
        layers=[*layers, (last_matrix, last_bias)],
        error=sum(abs(weight) * each.error for each, weight in weighted),
        is_exact=False,
        usual_error=sum(abs(weight) * each.usual_error for each, weight in weighted),
        allowances=tuple(each for network in networks for each in network.allowances),
    )


def _side_by_side(maps: Sequence[InputMap], first_columns: Sequence[int], ask: Any) -> InputMap:
    """One feature's columns under every fit. Each fit's inputs begin at its `first_columns`."""
    cells = merged_cells([each.cells for each in maps])
    # Each map, with its own cell around each of the merged ones.
    located = [(each, each.cells.locate(cells.samples)) for each in maps]
    # A flat first cell has its anchor at the far left, where a slope would lose all precision.
    anchor = np.max([each.anchor[cell] for each, cell in located], axis=0)
    anchor[:-1] = np.clip(anchor[:-1], cells.starts, cells.ends)
    base = [
        each.base[cell] + each.slope[cell] * (anchor - each.anchor[cell])[:, None]
        for each, cell in located
    ]
    numbered = zip(maps, first_columns, strict=True)
    return InputMap(
        feature=maps[0].feature,
        columns=[first + j for each, first in numbered for j in each.columns],
        cells=cells,
        anchor=anchor,
        base=np.hstack(base),
        slope=np.hstack([each.slope[cell] for each, cell in located]),
        curved=np.any([each.curved[cell] for each, cell in located], axis=0) & ~cells.forbidden,
        ask=ask,
    )


def _ask_each(networks: Sequence[Network], values: Mapping[int, Floats]) -> dict[int, Floats]:
    """By feature, the columns of all networks at its `values`."""
    parts = [mapped([each.inputs[i] for i in values], [*values.values()]) for each in networks]
    return {i: np.hstack([part[k] for part in parts]) for k, i in enumerate(values)}
