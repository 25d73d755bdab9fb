"""Share the budget among the features, so that nobody who keeps to the shares can exceed it."""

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
    coupled: Mapping[int, FeatureMap],
    applicant: Floats,
    point: Floats,
    budget: float | None,
) -> Floats:
    """Cost terms by features by two charges: one to aim at, and one that rounding must not pass.

    The shares start as the charges of the applicant's move to `point`; for the `coupled` features,
    whose maps are given, as the highest charges of those. What is left of the budget goes first to
    those who start farther from `point`, and then to all in proportion. A cost is convex and
    homogeneous in its charges, so neither step overshoots.
    """
    shares, needed = _charges(cost, box, coupled, applicant, point)
    if budget is None:
        limits = np.full(2, _ANY_COST)
    else:
        limits = budget + cost_tolerance(budget) * np.array([0.5, 0.99])
    spent = _total(cost, shares)
    if coupled and spent > limits[1]:
        raise Undecided(coupled)
    if budget is None or cost.is_max:  # the features do not compete for the budget
        return np.ones((*shares.shape, 1)) * limits

    spent_by_farthest = _total(cost, needed)
    if spent < budget and spent < spent_by_farthest:
        affordable = min((budget - spent) / (spent_by_farthest - spent), 1.0)
        shares += (needed - shares) * affordable
    for k, term in enumerate(cost.terms):
        if term.combine == "max":  # up to its largest charge, the others cost nothing
            shares[k] = shares[k].max()
    factors = limits / (_total(cost, shares) or 1.0)
    if coupled:  # their charges are fixed, and cannot be scaled down
        factors = np.maximum(factors, 1.0)
    return shares[..., None] * factors


def _charges(
    cost: CompiledCost,
    box: Box,
    coupled: Mapping[int, FeatureMap],
    applicant: Floats,
    point: Floats,
) -> tuple[Floats, Floats]:
    """Cost terms by features: what the applicant pays to reach `point`, and the most anyone does.

    Only those count who come from the same side as the applicant.
    """
    paid = np.zeros((len(cost.terms), len(applicant)))
    highest = np.zeros(paid.shape)
    moved = differs(applicant, point)
    for k, term in enumerate(cost.terms):
        for i, curve in term.curves.items():
            if i in coupled:
                paid[k, i] = most_charge(curve, coupled[i].old, coupled[i].new).max()
                highest[k, i] = paid[k, i]
            elif moved[i]:
                starts = np.union1d(*box[i].free.segments())
                if box[i].feature.is_ordered:
                    starts = starts[(starts < point[i]) == (applicant[i] < point[i])]
                charges = curve(np.append(starts, applicant[i]), point[i])
                paid[k, i] = charges[-1]
                highest[k, i] = min(charges.max(), _ANY_COST)
    return paid, highest


def _total(cost: CompiledCost, charges: Floats) -> float:
    """The cost that some charges, by cost term and feature, add up to."""
    by_term = zip(cost.terms, charges, strict=True)
    return float(sum(np.linalg.norm(each, _NORMS[term.combine]) for term, each in by_term))


def most_charge(curve: Curve, old: Floats, new: Floats) -> Floats:
    """By segment of a `FeatureMap`, a charge that none of its moves exceeds."""
    if isinstance(curve, Total):
        return np.sum([most_charge(part, old, new) for part in curve.parts], axis=0)
    at_ends = curve(old, new).max(axis=1)
    is_wide = (old[:, 0] < old[:, 1]) & (old != new).any(axis=1)
    if isinstance(curve, Slopes) or not is_wide.any():
        return at_ends
    # A bent curve may charge more inside a segment than at its ends. If it is nested, no move
    # costs more than that from one old end to the opposite new end.
    across = curve(old, new[:, ::-1]).max(axis=1) if curve.is_nested else np.inf
    return np.where(is_wide, across, at_ends)
