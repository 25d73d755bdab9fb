"""Any target as a criterion on the raw scores of a reading."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from recopt.models.agreement import nudged, predicts
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import CurveSum, CurveTerm, Structure
from recopt.models.structures.responses import DOUBLE_EPSILON, Multiclass, Response
from recopt.numerics import Bools, Floats
from recopt.problem.target.criterion import Criterion, Cut, joined
from recopt.problem.target.scorer import TargetScorer
from recopt.problem.target.threshold import Accepted, threshold_where
from recopt.spec.target import Side

Ask = Callable[[pd.DataFrame], Bools]


def criterion_of(reading: Reading, scorer: TargetScorer, margin: float, negated: bool) -> Criterion:
    """If `negated`, what the model refuses counts as accepted."""
    response = reading.response
    if isinstance(response, Multiclass):
        return _Classes(reading, response, scorer, margin, negated).criterion()
    cuts, noise = [], bool(response.noise or response.blurred)
    for side in scorer.sides or (None,):
        accepted = partial(_accepted, response, scorer, side, margin)
        ask = _side_asked(scorer, side, margin) if side and len(scorer.sides) > 1 else None
        cuts.append(_cut(reading.structures[0], accepted, noise, negated, ask))
    return joined(cuts, not negated)


def _accepted(
    response: Response,
    scorer: TargetScorer,
    side: Side | None,
    margin: float,
    raw: Floats,
    nudge: float,
) -> Bools:
    """Acceptance, were the model's outputs off by `nudge` times their noise in our favour."""

    def scores(direction: float) -> Floats:
        return nudged(response, scorer.scale, scorer.index, raw, direction * nudge)

    if side is not None:
        return side.passes(scores(side.direction), margin)
    is_ours = response.cutoff.index_ == scorer.index
    accepted = predicts(response, response.cutoff, raw, nudge if is_ours else -nudge) == is_ours
    return accepted & scorer.clears(scores(1.0), margin) if margin else accepted


def _side_asked(scorer: TargetScorer, side: Side, margin: float) -> Ask:
    return lambda frame: side.passes(scorer.score(frame), margin)


def _cut(
    structure: Structure, accepted: Accepted, is_noisy: bool, negated: bool, ask: Ask | None
) -> Cut:
    if not negated:
        return Cut(structure, threshold_where(accepted, structure, is_noisy), ask)
    threshold = threshold_where(lambda raw, nudge: ~accepted(raw, -nudge), structure, is_noisy)
    return Cut(structure, threshold, None if ask is None else lambda frame: ~ask(frame))


class _Classes:
    """The criteria on one raw score a class. Below, z is a raw score over the response's scale."""

    def __init__(
        self,
        reading: Reading,
        response: Multiclass,
        scorer: TargetScorer,
        margin: float,
        negated: bool,
    ) -> None:
        self.reading, self.response, self.scorer = reading, response, scorer
        self.margin, self.negated, self.count = margin, negated, len(reading.structures)
        self.ours = list(scorer.indices)
        self.others = [j for j in range(self.count) if j not in self.ours]

    def criterion(self) -> Criterion:
        if self.scorer.sides:
            return joined([self._limited(side) for side in self.scorer.sides], not self.negated)
        if self.negated and not self.margin:
            return self._winning(self.others, self.ours, self._beats, False)
        pair = self._leads if self.margin else self._beats
        return self._winning(self.ours, self.others, pair, self.negated)

    @staticmethod
    def _winning(
        ours: list[int], others: list[int], pair: Callable[[int, int], Cut], negated: bool
    ) -> Criterion:
        """Some class of ours wins against every other."""
        return joined([joined([pair(k, j) for j in others], not negated) for k in ours], negated)

    def _beats(self, k: int, j: int) -> Cut:
        blur, label = 0.0 if self.response.by_raw else self._blur, self.scorer.model.classes[j]

        def accepted(lead: Floats, nudge: float) -> Bools:
            return lead + nudge * blur >= 0 if k < j else lead + nudge * blur > 0

        def ask(frame: pd.DataFrame) -> Bools:
            return self.scorer.labels(frame) != label  # if a third class wins, its own cut fails

        return _cut(self.reading.combined({k: 1, j: -1}), accepted, bool(blur), False, ask)

    def _leads(self, k: int, j: int) -> Cut:
        """Between these two classes alone, the score of k has the margin to spare."""
        scorer, response, share = self.scorer, self.response, 0.5 + self.margin
        structure: Structure
        if scorer.scale != "probability":
            structure, least, blur = self.reading.combined({k: 1, j: -1}), self.margin, self._blur
        elif response.link == "softmax":
            structure = self.reading.combined({k: 1, j: -1})
            share = min(share, 1 - DOUBLE_EPSILON) if share <= 1 else np.inf
            least = response.scale * float(logit(share)) if share < 1 else np.inf
            blur = self._blur / (1 - share) if share < 1 else 0.0
        else:
            structure, blur = self._weighed({k: 1 - share, j: -share})
            least = 0.0

        def ask(frame: pd.DataFrame) -> Bools:
            clears = scorer.clears(scorer.lead(frame, [k], [j]), self.margin)
            return clears & (scorer.labels(frame) != scorer.model.classes[j])

        return _cut(structure, lambda v, n: v + n * blur >= least, True, self.negated, ask)

    def _limited(self, side: Side) -> Criterion:
        """The summed probability passes one limit."""
        ask, link = _side_asked(self.scorer, side, self.margin), self.response.link
        limit = side.cutoff + side.direction * self.margin
        if link == "vote" and len(self.ours) == 1 and not self.response.noise:
            structure, scale = self.reading.structures[self.ours[0]], self.response.scale
            return _cut(
                structure,
                lambda v, _: side.passes(v / scale, self.margin),
                False,
                self.negated,
                ask,
            )
        direction = -side.direction if self.negated else side.direction
        asked = (lambda frame: ~ask(frame)) if self.negated else ask
        if link != "sigmoid" and not 0 < limit < 1:  # the limit decides, or else rounding does
            passes = side.passes(np.array([0.0, 1.0 - 1e-6, 1.0, 1 + 1e-6]), self.margin)
            if (passes == passes[0]).all():
                always = bool(passes[0]) != self.negated
                structure = self.reading.structures[0]
                return _cut(structure, lambda v, _: np.full(len(v), always), False, False, asked)
        if link == "softmax":
            sets = (self.ours, self.others) if direction > 0 else (self.others, self.ours)
            pools = self._softmax_pools(*sets, limit if direction > 0 else 1 - limit)
            return joined([_cut(p, lambda v, _: v >= 0, True, False, asked) for p in pools], False)
        weights, least = dict.fromkeys(self.ours, 1.0), limit
        if link == "normalised":
            weights, least = {j: (j in self.ours) - limit for j in range(self.count)}, 0.0
        summed, blur = self._weighed(weights)
        return _cut(
            summed, lambda v, n: direction * (v - least) + n * blur >= 0, True, False, asked
        )

    def _weighed(self, weights: dict[int, float]) -> tuple[Structure, float]:
        """The weighted sum of some classes' votes or sigmoids, and its rounding error."""
        scale, blur = self.response.scale, self.count * (self.response.noise + 4 * DOUBLE_EPSILON)
        if self.response.link == "vote":
            return self.reading.combined({k: w / scale for k, w in weights.items()}), blur

        def curve(weight: float, gain: Floats) -> Floats:
            return weight * expit(np.sign(weight) * gain / scale)

        terms = [
            CurveTerm(self.reading.combined({k: 1}), float(np.sign(w)), partial(curve, w))
            for k, w in weights.items()
            if w
        ]
        return CurveSum(terms, 0.0), blur

    def _softmax_pools(
        self, ours: Sequence[int], others: Sequence[int], c: float
    ) -> list[CurveSum]:
        """Our probability is at least c exactly if one of these pools is at least 0.

        Divided by exp(z_r), that reads ``(1 - c) sum_ours exp(z_k - z_r) >= c sum_others exp(z_j -
        z_r)``. With one other class, r is that one. Otherwise each of ours is r in turn, and our
        terms stop at ``z_k = z_r``: that loses nothing when r is the largest. A term also stops
        where it decides the matter by itself.
        """
        c, scale = float(np.clip(c, 1e-30, 1 - DOUBLE_EPSILON)), self.response.scale

        def curve(weight: float, most: float, shift: float, gain: Floats) -> Floats:
            z = np.minimum(np.sign(weight) * gain / scale, np.log(most / abs(weight)))
            return shift + weight * np.exp(z)

        def pool(r: int, constant: float, ours_most: float, total: float) -> CurveSum:
            error = total * self.count * (self.response.noise + 4 * DOUBLE_EPSILON)
            terms: list[CurveTerm] = []
            for k in (k for k in (*ours, *others) if k != r):
                weight, most = (1 - c, ours_most) if k in ours else (-c, 2 * (len(ours) + error))
                bent = partial(
                    curve, weight, most + 2 * error * (r in others), 0.0 if terms else constant
                )
                lead = self.reading.combined({k: 1, r: -1})
                terms.append(CurveTerm(lead, float(np.sign(weight)), bent))
            return CurveSum(terms, error)

        # `total` is the sum of all exponentials where the probability is c, at most.
        if len(others) == 1:
            return [pool(others[0], -c, 2 * c, 1 / (1 - c))]
        return [pool(r, 1 - c, 1 - c, len(ours) / c) for r in ours]

    @property
    def _blur(self) -> float:
        """How far apart two raw scores may be whose probabilities are rounded to the same."""
        is_flat = self.response.link in ("sigmoid", "normalised")  # far out, many share one value
        return self.response.scale * min(self.response.noise * (1e8 if is_flat else 4), 1e-5)
