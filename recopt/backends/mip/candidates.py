"""Actions near a relaxation's optimum, which lies on the boundary or just short of it."""

import numpy as np

from recopt.backends.mip.actions import ActionProgram
from recopt.numerics import Floats, in_fewer_digits

_NUDGES = 10.0 ** np.arange(-15, -3.9, 0.5)
_NUDGES_WITH_PRODUCTS = 10.0 ** np.arange(-15, 0.1, 0.5)  # their first enclosures are far off


def nearby_points(action: ActionProgram, values: Floats, raw: Floats, start: Floats) -> Floats:
    """The point `start` with its continuous parts pushed a little either way, onto their grids."""
    row, box, constraints = action.row, action.box, action.active_constraints(values)
    space, old = row.space, row.features
    if not row.arithmetic and all(
        constraint.ask is None or constraint.forest for constraint in constraints
    ):
        return np.empty((0, len(old)))
    shares = _NUDGES_WITH_PRODUCTS if row.factors else _NUDGES
    outward = np.tile(start, (len(shares), 1))
    trials = [outward]
    for i, choice in box.features.items():
        is_led = row.decision.variables[i].is_derived or i in space.links.sources
        if is_led or raw[i] == old[i] or choice.piece(values) not in choice.along:
            continue
        domain, nudges = space.domains[i], shares * (box.high[i] - box.low[i])
        nudges = np.zeros(1) if domain.is_discrete and not row.factors else nudges
        for moved in (domain.ceil(old[i], raw[i] + nudges), domain.floor(old[i], raw[i] - nudges)):
            moved = np.where(np.isfinite(moved), moved, start[i])
            trials.append(np.tile(start, (len(moved), 1)))
            trials[-1][:, i] = moved
            if ((moved - start[i]) * np.sign(raw[i] - old[i]) > 0).any():
                outward[:, i] = moved
    points = np.vstack([*trials, in_fewer_digits(old, start)])
    own = np.broadcast_to(space.links.own_actions(old, start), points.shape)
    points = space.follow(old, points, own)
    points = points[~(np.isinf(points) | (np.isnan(points) & ~np.isnan(old))).any(axis=1)]
    for constraint in constraints:
        if constraint.network is not None and constraint.threshold is not None and len(points):
            points = points[
                constraint.sign * constraint.network.raw(points) >= constraint.threshold.accept_from
            ]
    return points
