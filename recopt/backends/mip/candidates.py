"""Actions near a relaxation's optimum, which lies on the boundary or just short of it."""

import numpy as np

from recopt.backends.mip.actions import ActionProgram
from recopt.ir.constraints import Constraint
from recopt.numerics import Floats, in_fewer_digits

# The shares of its range by which a feature is nudged.
_NUDGES = 10.0 ** np.arange(-15, -3.9, 0.5)
_NUDGES_WITH_PRODUCTS = 10.0 ** np.arange(-15, 0.1, 0.5)  # their first enclosures are far off


def nearby_points(action: ActionProgram, solution: Floats, values: Floats, start: Floats) -> Floats:
    """Copies of the point `start` with its changed features nudged either way, onto their grids.

    `start` comes from the solver's `solution`, and `values` is that solution by variable. Returns
    points by features, without those that a network may refuse.
    """
    row = action.row
    space, old = row.space, row.features
    constraints = action.active_constraints(solution)
    can_help = any(each.ask is not None and each.forest is None for each in constraints)
    if not (can_help or row.arithmetic):
        return np.empty((0, len(old)))
    points = np.vstack([*_nudged(action, solution, values, start), in_fewer_digits(old, start)])
    own_actions = np.broadcast_to(space.own_actions(old, start), points.shape)
    points = space.follow(old, points, own_actions)
    is_invalid = np.isinf(points) | (np.isnan(points) & ~np.isnan(old))
    return _accepted_by_networks(points[~is_invalid.any(axis=1)], constraints)


def _nudged(action: ActionProgram, solution: Floats, values: Floats, start: Floats) -> list[Floats]:
    """Blocks of points. The first nudges all features outward; each other nudges one of them."""
    row, box = action.row, action.box
    old = row.features
    shares = _NUDGES_WITH_PRODUCTS if row.factors else _NUDGES
    all_outward = np.tile(start, (len(shares), 1))
    blocks = [all_outward]
    for i, choice in box.features.items():
        is_dependent = row.decision.variables[i].is_derived or i in row.space.followers
        if is_dependent or values[i] == old[i] or choice.piece(solution) not in choice.along:
            continue
        domain = row.space.domains[i]
        if domain.is_discrete and not row.factors:
            nudges = np.zeros(1)  # rounding up and down is enough
        else:
            nudges = shares * (box.high[i] - box.low[i])
        raised = domain.ceil(old[i], values[i] + nudges)
        lowered = domain.floor(old[i], values[i] - nudges)
        for moved in (raised, lowered):
            moved = np.where(np.isfinite(moved), moved, start[i])
            block = np.tile(start, (len(moved), 1))
            block[:, i] = moved
            blocks.append(block)
            is_outward = (moved - start[i]) * np.sign(values[i] - old[i]) > 0
            if is_outward.any():
                all_outward[:, i] = moved
    return blocks


def _accepted_by_networks(points: Floats, constraints: list[Constraint]) -> Floats:
    for constraint in constraints:
        if constraint.network is not None and constraint.threshold is not None and len(points):
            scores = constraint.sign * constraint.network.raw(points)
            points = points[scores >= constraint.threshold.accept_from]
    return points
