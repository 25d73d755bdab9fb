"""Share the budget among the features, so that no member can exceed it by keeping to the shares."""

from collections.abc import Mapping

import numpy as np

from recopt.numerics import Floats, cost_tolerance, differs
from recopt.regions.box_map import FeatureMap
from recopt.regions.region import Undecided
from recopt.space.costs import CompiledCost
from recopt.space.curves import Curve, Slopes, Total
from recopt.space.values import Box

_ANY_COST = 1e150  # an infinite cost forbids a move, with a budget or without
_NORMS = {"sum": 1, "root": 2, "max": np.inf}


def shares_of(
    cost: CompiledCost,
    box: Box,
    tied: Mapping[int, FeatureMap],
    applicant: Floats,
    point: Floats,
    budget: float | None,
) -> Floats:
    """Terms by features by two charges: one to aim at, and one that rounding must not pass.

    They start as the member's, or the highest of the `tied` courses. What is left of the budget
    goes to those who are farther from `point`, and any rest to all in proportion. A cost is convex
    and homogeneous in its charges, so neither step overshoots.
    """
    own, needed = np.zeros((2, len(cost.terms), len(applicant)))
    for k, term in enumerate(cost.terms):
        for i in (
            i for i in np.flatnonzero(differs(applicant, point)).tolist() if i in term.curves
        ):
            starts = np.union1d(*box[i].free.segments())
            if box[i].feature.is_ordered:
                starts = starts[(starts < point[i]) == (applicant[i] < point[i])]
            charges = term.curves[i](np.append(starts, applicant[i]), point[i])
            own[k, i], needed[k, i] = charges[-1], min(charges.max(), _ANY_COST)
        for i in (i for i in tied if i in term.curves):
            own[k, i] = needed[k, i] = most_charge(term.curves[i], tied[i].old, tied[i].new).max()

    def total(charges: Floats) -> float:
        pairs = zip(cost.terms, charges, strict=True)
        return float(sum(np.linalg.norm(each, _NORMS[term.combine]) for term, each in pairs))

    limits = np.full(2, _ANY_COST)
    if budget is not None:
        limits = budget + cost_tolerance(budget) * np.array([0.5, 0.99])
    if tied and total(own) > limits[1]:
        raise Undecided(tied)
    if budget is None or cost.is_max:
        return np.ones((*own.shape, 1)) * limits
    if total(own) < budget and total(own) < total(needed):
        own += (needed - own) * min((budget - total(own)) / (total(needed) - total(own)), 1.0)
    for term, charges in zip(cost.terms, own, strict=True):
        charges[:] = charges.max() if term.combine == "max" else charges
    return own[..., None] * np.maximum(limits / (total(own) or 1.0), bool(tied))


def most_charge(curve: Curve, old: Floats, new: Floats) -> Floats:
    """By segment of a `FeatureMap`, a charge that none of its moves exceeds."""
    if isinstance(curve, Total):
        return np.sum([most_charge(part, old, new) for part in curve.parts], axis=0)
    at_ends = curve(old, new).max(axis=1)
    is_wide = (old[:, 0] < old[:, 1]) & (old != new).any(axis=1)
    if isinstance(curve, Slopes) or not is_wide.any():
        return at_ends
    across = curve(old, new[:, ::-1]).max(axis=1) if curve.is_nested else np.inf
    return np.where(is_wide, across, at_ends)
