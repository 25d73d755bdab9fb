"""How far each changed feature may go, with the others held, and still be accepted.

Trees are not monotone, so "at most 40" is often false. Every range here was put to the user's own
model: value by value, or at both ends of each cell in which the model cannot turn.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from recopt.data.features import Kind
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.verifier import Verifier
from recopt.spec.arguments import Name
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


def leeways(verifier: Verifier, new: Floats) -> dict[Name, AcceptedRange]:
    """The range of each ordered feature that is acted on, where more than one value is proved.

    `new` is the action for the verifier's one row.
    """
    compiled, space, old = verifier.compiled, verifier.compiled.space, verifier.rows[0]
    acted = np.flatnonzero(space.links.own_actions(old[None], new[None])[0]).tolist()
    most = max(2, _MOST_CELLS // (max(len(acted), 1) * len(old)))
    probes = {i: _probes(compiled, i, old[i], new[i], most) for i in acted}
    probes = {i: values for i, values in probes.items() if len(values) > 1}
    if not probes:
        return {}
    trials = np.vstack([_trials(compiled, old, new, i, values) for i, values in probes.items()])
    with compiled.settings.applied():  # ranges are found when they are first read
        verdict = verifier.inspect(0, trials)
    cuts = np.cumsum([len(values) for values in probes.values()])[:-1]
    found = {}
    for (i, values), works in zip(probes.items(), np.split(verdict.passes(), cuts), strict=True):
        domain, (low, high) = space.domains[i], _run_around(new[i], values, works)
        if not domain.is_discrete:
            low = min(_rounded(low, ROUND_CEILING), new[i])
            high = max(_rounded(high, ROUND_FLOOR), new[i])
        if low < high:
            step, label = (
                domain.spacing if domain.step or domain.grid else 0.0,
                domain.feature.label,
            )
            found[domain.feature.name] = AcceptedRange(label(low), label(high), step)
    return found


def _run_around(value: float, values: Floats, works: Bools) -> tuple[float, float]:
    """The ends of the unbroken run of working `values` that holds `value`."""
    failing = values[~works]
    floor = failing[failing <= value].max(initial=-np.inf)
    cost_cutoff = failing[failing >= value].min(initial=np.inf)
    run = values[(floor < values) & (values < cost_cutoff)]
    return float(run.min(initial=value)), float(run.max(initial=value))


def _probes(compiled: Compiled, i: int, old: float, new: float, most: int) -> Floats:
    """Values such that all between two accepted neighbours are accepted; or none at all.

    There are about `most` at most, besides the ends of the model's cells.
    """
    domain, seen = compiled.space.domains[i], compiled.space.seen[i]
    feature = domain.feature
    if feature.kind is Kind.ORDINAL and not domain.step:
        levels = np.arange(feature.known, dtype=np.float64)
        return levels[np.sign(levels - old) == np.sign(new - old)]
    if not feature.is_ordered or domain.is_listed or new == old:
        return np.empty(0)
    sign = np.sign(new - old)
    onward, back = (domain.ceil, domain.floor) if sign > 0 else (domain.floor, domain.ceil)
    near, far = float(onward(old, np.nextafter(old, new))), float(back(old, sign * np.inf))
    if np.isinf(far):  # nothing is promised beyond the reference data
        far = float(back(old, max(seen.high, new) if sign > 0 else min(seen.low, new)))
    low, high = min(near, far, new), max(near, far, new)
    if domain.count(old, low, high) <= min(most, _MOST_LISTED):
        values = domain.listing(old, low, high)
    else:
        values = _cell_ends(compiled, i, old, low, high, most)
    if len(values) == 0:
        return values
    values = np.unique(np.concatenate([values, [new], feature.special_codes]))
    return values[(low <= values) & (values <= high)]


def _cell_ends(
    compiled: Compiled, i: int, old: float, low: float, high: float, most: int
) -> Floats:
    """Within a cell, each condition that must hold has to be constant or to turn only once."""
    space, domain = compiled.space, compiled.space.domains[i]
    if i in space.coupled:
        return np.empty(0)
    starts, ends, probes = [], [np.empty(0)], 2
    bare = [each.condition for each in space.requirements if each.is_waivable]
    for part in (*compiled.demanded.conjuncts(), *bare):
        if isinstance(part, Accepts):
            forest, network = compiled.model_of(part).forest, compiled.model_of(part).network
            model = forest or (network if network is not None and network.is_linear else None)
            if model is None or compiled.model_of(part).reading.unread:
                return np.empty(0)
            starts.append(model.cells[i].starts)
            ends.append(model.cells[i].ends)
            probes = probes if network is None else _LINEAR_PROBES
        elif isinstance(part, FeatureComparison) and part.sense not in ("!=", "in"):
            probes = _LINEAR_PROBES
        elif any(isinstance(leaf, Accepts) for leaf in part.leaves()) or any(
            space.schema.position(name, part) == i for name in part.names
        ):
            return np.empty(0)
    evenly = np.linspace(low, high, min(probes, most))
    firsts = np.clip(np.concatenate([*starts, evenly]), low, high)
    lasts = np.clip(np.concatenate(ends), low, high)
    return np.append(domain.ceil(old, firsts), domain.floor(old, lasts))


def _trials(compiled: Compiled, old: Floats, new: Floats, i: int, values: Floats) -> Floats:
    space, links = compiled.space, compiled.space.links
    before, trials = np.tile(old, (len(values), 1)), np.tile(new, (len(values), 1))
    own = links.own_actions(before, trials)
    own[:, i] += values - new[i]
    trials[:, i] = values
    return (
        space.follow(before, trials, own) if i in links.features else space.derive(before, trials)
    )


def _rounded(value: float, direction: str) -> float:
    return float(Context(_DIGITS, direction).plus(Decimal(repr(value))))
