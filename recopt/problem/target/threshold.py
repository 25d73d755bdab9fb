"""One limit of a target, moved to a raw score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recopt.models.structures.curve_sum import Structure, usual_error
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats, last_where

# Which raw scores pass, were the model's outputs off by so many times their noise in our favour.
Accepted = Callable[[Floats, float], Bools]

_WIDEST_RAW = 1e15


@dataclass(frozen=True)
class Threshold:
    """Acceptance in terms of ``gain = sign * raw``.

    The model refuses every gain below `reject_below` and accepts every gain from `accept_from`
    on. In between, rounding decides and the model must be asked, unless the gain was added up
    without rounding: then acceptance begins at `nominal`. Proofs rest on `reject_below` alone.
    For a network, `accept_from` follows its usual error, so that an action is no dearer than it
    must be; the verifier checks each one.
    """

    sign: float
    reject_below: float
    accept_from: float
    nominal: float

    def on_lattice(self, origin: float, unit: float) -> "Threshold":
        """The threshold where every gain is `origin` plus a multiple of `unit`, exactly."""
        if not np.isfinite(self.nominal):
            return self
        first = origin + np.floor((self.nominal - origin) / unit) * unit
        first = float(first if first >= self.nominal else first + unit)
        return Threshold(self.sign, first - unit / 1024, first - unit / 1024, first)


def threshold_where(accepted: Accepted, structure: Structure, is_noisy: bool) -> Threshold:
    at_ends = accepted(np.array([-_WIDEST_RAW, _WIDEST_RAW]), 1.0)
    sign = -1.0 if at_ends[0] and not at_ends[1] else 1.0

    def first(nudge: float) -> float:
        ends = accepted(sign * np.array([-_WIDEST_RAW, _WIDEST_RAW]), nudge)
        if ends[0] or not ends[1]:
            return -np.inf if ends[0] else np.inf
        return float(last_where(lambda g: accepted(sign * g, nudge), _WIDEST_RAW, -_WIDEST_RAW)[0])

    nominal = first(0.0)
    reject_below, accept_from = (first(1.0), first(-1.0)) if is_noisy else (nominal, nominal)
    last_bits = 4 * np.spacing(abs(nominal)) if np.isfinite(nominal) else 0.0
    below, above = structure.error + last_bits, usual_error(structure) + last_bits
    threshold = Threshold(sign, reject_below - below, accept_from + above, nominal)
    if isinstance(structure, Forest) and structure.unit and not is_noisy:
        return threshold.on_lattice(sign * structure.offset, structure.unit)
    return threshold
