"""The cheapest way into an interval of one feature."""

import numpy as np

from recopt.numerics import Floats
from recopt.space.domains import Domain


def nearest_in(domain: Domain, old: Floats, starts: Floats, ends: Floats) -> Floats:
    """The allowed value in [start, end] that is nearest to `old`; NaN if there is none."""
    going_up = starts > old
    values = np.where(going_up, domain.ceil(old, starts), domain.floor(old, np.minimum(ends, old)))
    return np.where((starts <= values) & (values <= ends) & np.isfinite(values), values, np.nan)
