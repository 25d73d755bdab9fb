"""The target, moved to the model's raw score."""

from dataclasses import dataclass

import numpy as np

from recopt.models.forest import Forest
from recopt.models.reading import Reading, on_scale, predicts
from recopt.problem.judge import Judge
from recopt.space.numbers import Bools, Floats, last_where
from recopt.spec.target import Probability

_WIDEST_RAW = 1e15


@dataclass(frozen=True)
class Threshold:
    """Acceptance in terms of ``gain = sign * raw``.

    The model refuses every gain below `floor` and accepts every gain from `sure` on. In between,
    rounding decides and the model must be asked, unless the gain was added up without rounding:
    then acceptance begins at `exact`.
    """

    sign: float
    floor: float
    sure: float
    exact: float

    def on_lattice(self, origin: float, unit: float) -> "Threshold":
        """The threshold where every gain is `origin` plus a multiple of `unit`, exactly."""
        if not np.isfinite(self.exact):
            return self
        first = origin + np.floor((self.exact - origin) / unit) * unit
        first = float(first if first >= self.exact else first + unit)
        return Threshold(self.sign, first - unit / 1024, first - unit / 1024, first)


def threshold_of(
    reading: Reading, judge: Judge, margin: float = 0.0, negated: bool = False
) -> Threshold:
    """If `negated`, what the model refuses counts as accepted."""

    def accepted(raw: Floats, nudge: float) -> Bools:
        return _accepted(reading, judge, margin, raw, -nudge if negated else nudge) != negated

    at_ends = accepted(np.array([-_WIDEST_RAW, _WIDEST_RAW]), 1.0)
    sign = -1.0 if at_ends[0] and not at_ends[1] else 1.0

    def first(nudge: float) -> float:
        ends = accepted(sign * np.array([-_WIDEST_RAW, _WIDEST_RAW]), nudge)
        if ends[0] or not ends[1]:
            return -np.inf if ends[0] else np.inf
        return float(last_where(lambda g: accepted(sign * g, nudge), _WIDEST_RAW, -_WIDEST_RAW)[0])

    structure, exact = reading.structure, first(0.0)
    floor, sure = (first(1.0), first(-1.0)) if reading.response.noise else (exact, exact)
    error = structure.error + 4 * np.spacing(abs(exact)) if np.isfinite(exact) else structure.error
    threshold = Threshold(sign, floor - error, sure + error, exact)
    if isinstance(structure, Forest) and structure.unit and not reading.response.noise:
        return threshold.on_lattice(sign * structure.offset, structure.unit)
    return threshold


def _accepted(reading: Reading, judge: Judge, margin: float, raw: Floats, nudge: float) -> Bools:
    """Acceptance, were the model's probabilities off by `nudge` times their noise in our favour."""
    response, cutoff = reading.response, reading.response.cutoff
    accepted = np.ones(len(raw), dtype=bool)
    if not isinstance(judge.target, Probability):
        is_ours = cutoff.index_ == judge.index
        accepted = predicts(response, cutoff, raw, nudge if is_ours else -nudge) == is_ours
        if not margin:
            return accepted
    scores = on_scale(response, judge.scale, judge.index, raw)
    if judge.scale == "probability":
        scores = scores + judge.direction * nudge * response.noise
    if isinstance(judge.target, Probability):
        accepted = judge.target.passes(scores)
    return accepted & judge.clears(scores, margin) if margin else accepted
