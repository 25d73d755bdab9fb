"""How far each changed feature may go, with the others held, and still be accepted.

Trees are not monotone, so "at most 40" is often false. Every range here was put to the user's own
model: value by value, or at both ends of each cell in which the model is monotone.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from recopt.data.features import Kind
from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.verifier import Verifier
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison
from recopt.storage.pickling import stored

_MOST_LISTED = 2_000
_LINEAR_PROBES = 257
_MOST_CELLS = 4_000_000  # in all trials together: a wide action gets fewer probes a feature
_DIGITS = 4


@stored
class AcceptedRange(NamedTuple):
    """Every value from `low` to `high` will do; if `step` is not 0, every such step."""

    low: Any
    high: Any
    step: float


AcceptedRanges = dict[Name, AcceptedRange]


def accepted_ranges(verifier: Verifier, new: Floats) -> AcceptedRanges:
    """The range of each ordered feature that is acted on, where more than one value is proved.

    `new` is the encoded action for the verifier's one row.
    """
    compiled = verifier.compiled
    space = compiled.space
    old = verifier.rows[0]
    acted = np.flatnonzero(space.own_actions(old[None], new[None])[0]).tolist()
    most = max(2, _MOST_CELLS // (max(len(acted), 1) * len(old)))
    probes = {i: _probes(compiled, i, old[i], new[i], most) for i in acted}
    probes = {i: values for i, values in probes.items() if len(values) > 1}
    if not probes:
        return {}
    trials = np.vstack([_trials(space, old, new, i, values) for i, values in probes.items()])
    with compiled.settings.applied():  # this may run long after `solve`, under other settings
        passes = verifier.inspect(0, trials).passes()
    sizes = [len(values) for values in probes.values()]
    passes_by_feature = np.split(passes, np.cumsum(sizes)[:-1])
    ranges = {}
    for (i, values), works in zip(probes.items(), passes_by_feature, strict=True):
        domain = space.domains[i]
        low, high = _run_around(new[i], values, works)
        if not domain.is_discrete:  # rounded inward, so that the printed ends work too
            low = min(_rounded(low, ROUND_CEILING), new[i])
            high = max(_rounded(high, ROUND_FLOOR), new[i])
        if low < high:
            feature = domain.feature
            step = domain.spacing if domain.step or domain.grid else 0.0
            ranges[feature.name] = AcceptedRange(feature.label(low), feature.label(high), step)
    return ranges


def _run_around(value: float, values: Floats, works: Bools) -> tuple[float, float]:
    """The ends of the unbroken run of working `values` that contains `value`."""
    failing = values[~works]
    fails_below = failing[failing <= value].max(initial=-np.inf)
    fails_above = failing[failing >= value].min(initial=np.inf)
    run = values[(fails_below < values) & (values < fails_above)]
    return float(run.min(initial=value)), float(run.max(initial=value))


def _probes(compiled: Compiled, i: int, old: float, new: float, most: int) -> Floats:
    """Values of feature `i` to try, such that all between two accepted neighbours are accepted.

    They lie on the same side of `old` as `new`. There are about `most` at most, besides the ends
    of the model's cells; and none if no such values are known.
    """
    domain = compiled.space.domains[i]
    feature = domain.feature
    if feature.kind is Kind.ORDINAL and not domain.step:
        levels = np.arange(feature.known, dtype=np.float64)
        return levels[np.sign(levels - old) == np.sign(new - old)]
    if not feature.is_ordered or domain.is_listed or new == old:
        return np.empty(0)
    low, high = _interval_to_probe(compiled.space, i, old, new)
    if domain.count(old, low, high) <= min(most, _MOST_LISTED):
        values = domain.listing(old, low, high)
    else:
        values = _cell_ends(compiled, i, old, low, high, most)
    if len(values) == 0:
        return values
    values = np.unique(np.concatenate([values, [new], feature.special_codes]))
    return values[(low <= values) & (values <= high)]


def _interval_to_probe(space: Space, i: int, old: float, new: float) -> tuple[float, float]:
    """From the first allowed value past `old`, in the direction of `new`, to the last."""
    domain, seen = space.domains[i], space.seen[i]
    if new > old:
        snap_onward, snap_back = domain.ceil, domain.floor
        unbounded, last_seen = np.inf, max(seen.high, new)
    else:
        snap_onward, snap_back = domain.floor, domain.ceil
        unbounded, last_seen = -np.inf, min(seen.low, new)
    near = float(snap_onward(old, np.nextafter(old, new)))
    far = float(snap_back(old, unbounded))
    if np.isinf(far):  # nothing is promised beyond the reference data
        far = float(snap_back(old, last_seen))
    return min(near, far, new), max(near, far, new)


def _cell_ends(
    compiled: Compiled, i: int, old: float, low: float, high: float, most: int
) -> Floats:
    """The allowed values at both ends of each cell in an interval; none if no cells are known.

    Within a cell, each condition that must hold is constant or changes only once. Where one may
    change, evenly spaced values are added, to find out where.
    """
    space = compiled.space
    if i in space.coupled:
        return np.empty(0)
    partitions: list[Cells] = []
    changes_within_cells = False
    written_as_rules = [each.condition for each in space.requirements if each.is_waivable]
    for condition in (*compiled.demanded.conjuncts(), *written_as_rules):
        if isinstance(condition, Accepts):
            model = compiled.model_of(condition)
            if model.reading.unread:
                return np.empty(0)
            if model.forest is not None:
                partitions.append(model.forest.cells[i])
            elif model.network is not None and model.network.is_linear:
                partitions.append(model.network.cells[i])
                changes_within_cells = True
            else:
                return np.empty(0)
        elif isinstance(condition, FeatureComparison) and condition.sense not in ("!=", "in"):
            changes_within_cells = True
        elif _may_depend_on(space, condition, i):
            return np.empty(0)
    evenly = np.linspace(low, high, min(_LINEAR_PROBES if changes_within_cells else 2, most))
    starts = np.clip(np.concatenate([*(cells.starts for cells in partitions), evenly]), low, high)
    ends = np.clip(np.concatenate([[], *(cells.ends for cells in partitions)]), low, high)
    domain = space.domains[i]
    return np.append(domain.ceil(old, starts), domain.floor(old, ends))


def _may_depend_on(space: Space, condition: Condition, i: int) -> bool:
    if any(isinstance(leaf, Accepts) for leaf in condition.leaves()):
        return True
    return any(space.schema.position(name, condition) == i for name in condition.names)


def _trials(space: Space, old: Floats, new: Floats, i: int, values: Floats) -> Floats:
    """The action `new` with feature `i` at each of `values`, and every other choice held.

    This is not `Space.move`, which would also change the rest of a joint action.
    """
    before = np.tile(old, (len(values), 1))
    trials = np.tile(new, (len(values), 1))
    own = space.own_actions(before, trials)
    own[:, i] += values - new[i]
    trials[:, i] = values
    return space.follow(before, trials, own) if i in space.linked else space.derive(before, trials)


def _rounded(value: float, direction: str) -> float:
    """`value` to a few significant digits, rounded in one direction."""
    return float(Context(_DIGITS, direction).plus(Decimal(repr(value))))
