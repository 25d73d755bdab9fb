"""Where the columns of scikit-learn's `SplineTransformer` change their direction."""

from typing import Any

import numpy as np

from recopt.models.pipeline.known.effects import ColumnEffect, Outputs
from recopt.models.pipeline.trace import unreadable_step
from recopt.numerics import Floats
from recopt.tolerances import PEAK_AT_A_KNOT


def describe_splines(step: Any) -> Outputs:
    if step.extrapolation == "periodic":
        raise unreadable_step(
            step, "repeats without end under extrapolation='periodic'; any other one is read"
        )
    outputs: Outputs = []
    for j, spline in enumerate(step.bsplines_):
        knots = np.unique(spline.t[spline.k : len(spline.t) - spline.k])
        if spline.k <= 1:
            effect = ColumnEffect("straight", knots)
        else:
            effect = ColumnEffect("curved", np.union1d(knots, _peaks(spline, knots)))
        outputs += [(j, effect)] * (step.n_features_out_ // step.n_features_in_)
    return outputs


def _peaks(spline: Any, knots: Floats) -> Floats:
    """The zeros of each basis function's derivative, apart from those at knots."""
    from scipy.interpolate import PPoly

    if len(knots) < 2:
        return np.empty(0)
    found = []
    for coefficients in spline.c.T:
        pieces = PPoly.from_spline((spline.t, coefficients, spline.k))
        found.append(pieces.derivative().roots(discontinuity=False, extrapolate=True))
    roots = np.concatenate(found)
    roots = roots[np.isfinite(roots)]
    distance = np.abs(roots[:, None] - knots).min(axis=1)
    return roots[distance > PEAK_AT_A_KNOT * np.diff(knots).min()]
