"""Withdraw the bounds of rows that can go where a model's rounding exceeds its allowance."""

import numpy as np

from recopt.backends.base import Task
from recopt.models.structures.allowance import RoundingAllowance
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach
from recopt.space.space import Space

BEYOND_ALLOWANCE = (
    "this row or its bounds lie so far outside `data` that the model's rounding may exceed its "
    "allowance; add such rows to `data`, narrow the Bounds, or compute in float64"
)
_OPEN_SIDE = 1e3  # a side is open if it ends this many times a feature's size away


def withdraw_uncovered(task: Task) -> None:
    """A bound speaks of the actions that cost less, so the allowances must cover all of those."""
    compiled, known = task.compiled, task.known
    if not _allowances(compiled) or not (rows := np.flatnonzero(known.bound > 0)).size:
        return
    low = high = old = task.rows[rows]
    if not compiled.cached(_keeps_to_data, lambda: _keeps_to_data(compiled.space)):
        low, high = reach(compiled.space, old, np.minimum(known.bound[rows], task.cost_cutoff))
    uncovered = rows[~are_covered(compiled, old, low, high)]
    known.bound[uncovered], known.reason[uncovered] = 0.0, BEYOND_ALLOWANCE


def are_covered(compiled: Compiled, old: Floats, low: Floats, high: Floats) -> Bools:
    """Whether every allowance holds between each row's ends. An open side counts up to `old`."""
    space, covered = compiled.space, np.ones(len(old), dtype=bool)
    far = _OPEN_SIDE * (np.abs(old) + [seen.scale("range") for seen in space.seen])
    ends = np.array([np.where(np.abs(end) > far, old, end) for end in (low, high)])
    for i, feature in enumerate(space.schema.features):
        if feature.special:  # the allowances count these codes apart
            ends[:, np.isin(old[:, i], feature.special_codes), i] = np.nan
    for allowance in _allowances(compiled):
        covered &= allowance.covers(*ends)
    return covered


def _allowances(compiled: Compiled) -> list[RoundingAllowance]:
    def listed() -> list[RoundingAllowance]:
        parts = (part for member in compiled.models for part in member.reading.parts)
        found = (each for part in parts if isinstance(part, Network) for each in part.allowances)
        return list({id(each): each for each in found}.values())

    return compiled.cached(RoundingAllowance, listed)


def _keeps_to_data(space: Space) -> bool:
    """Whether no action takes a number beyond both its old value and the range of `data`."""
    for domain, seen, is_movable in zip(
        space.value_domains, space.seen, space.movable, strict=True
    ):
        is_wider = domain.low < seen.low or domain.high > seen.high
        if is_movable and domain.feature.is_numeric and is_wider:
            return False
    return True
