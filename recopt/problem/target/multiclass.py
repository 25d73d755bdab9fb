"""A target as a criterion on a reading that has one raw score for each class.

Throughout, z is a raw score divided by the response's scale, and "ours" are the accepted classes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from recopt.models.read import Reading
from recopt.models.structures.curve_sum import CurveSum, CurveTerm, Structure
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.models.structures.responses import DOUBLE_EPSILON, Multiclass
from recopt.numerics import Bools, Floats
from recopt.problem.target.criterion import Criterion, Cut, ModelQuestion, cut_where, joined
from recopt.problem.target.scorer import TargetScorer
from recopt.spec.target import Side
from recopt.tolerances import (
    LEAST_SOFTMAX_CUTOFF,
    SATURATED_TIE_FACTOR,
    SUMMED_PROBABILITY_NOISE,
    WIDEST_CLASS_TIE,
)


class MulticlassTarget:
    """Builds the criterion: where the model accepts with `margin`, or if `negated`, where not."""

    def __init__(
        self,
        reading: Reading,
        response: Multiclass,
        scorer: TargetScorer,
        margin: float,
        negated: bool,
    ) -> None:
        self.reading = reading
        self.response = response
        self.scorer = scorer
        self.margin = margin
        self.negated = negated
        self.classes = len(reading.structures)
        self.ours = list(scorer.indices)
        self.others = [j for j in range(self.classes) if j not in self.ours]

    def criterion(self) -> Criterion:
        if self.scorer.sides:
            limits = [self._passes_limit(side) for side in self.scorer.sides]
            return joined(limits, needs_all=not self.negated)
        if self.margin:
            return _one_wins(self.ours, self.others, self._leads, negated=self.negated)
        if self.negated:  # some class always wins, so if none of ours does, another does
            return _one_wins(self.others, self.ours, self._beats, negated=False)
        return _one_wins(self.ours, self.others, self._beats, negated=False)

    def _beats(self, k: int, j: int) -> Cut:
        """The model prefers class k to class j. A tie goes to the earlier class, as in argmax."""
        error = 0.0 if self.response.by_raw else self._tie_width
        rival = self.scorer.model.classes[j]

        def passes(lead: Floats, nudge: float) -> Bools:
            lead = lead + nudge * error
            return lead >= 0 if k < j else lead > 0

        def ask(frame: pd.DataFrame) -> Bools:
            return self.scorer.labels(frame) != rival  # if a third class wins, its own cut fails

        return cut_where(self._difference(k, j), passes, is_noisy=bool(error), ask=ask)

    def _leads(self, k: int, j: int) -> Cut:
        """Between these two classes alone, the score of k has the margin to spare."""
        scorer = self.scorer
        structure, least, error = self._required_lead(k, j)

        def passes(raw: Floats, nudge: float) -> Bools:
            return raw + nudge * error >= least

        def ask(frame: pd.DataFrame) -> Bools:
            clears = scorer.clears(scorer.lead(frame, [k], [j]), self.margin)
            return clears & (scorer.labels(frame) != scorer.model.classes[j])

        return cut_where(structure, passes, is_noisy=True, negated=self.negated, ask=ask)

    def _required_lead(self, k: int, j: int) -> tuple[Structure, float, float]:
        """For `_leads`: a raw score, the least that it may be, and its rounding error."""
        if self.scorer.scale != "probability":
            return self._difference(k, j), self.margin, self._tie_width
        share = 0.5 + self.margin  # the least p_k / (p_k + p_j)
        if self.response.link != "softmax":
            structure, error = self._weighted_sum({k: 1 - share, j: -share})
            return structure, 0.0, error
        if share > 1:
            return self._difference(k, j), np.inf, 0.0
        # Under a softmax, that share is the sigmoid of z_k - z_j.
        share = min(share, 1 - DOUBLE_EPSILON)
        least = self.response.scale * float(logit(share))
        return self._difference(k, j), least, self._tie_width / (1 - share)

    def _passes_limit(self, side: Side) -> Criterion:
        """The summed probability of our classes passes one limit of the target."""
        response = self.response
        ask_side = partial(self.scorer.passes_side, side=side, margin=self.margin)
        if response.link == "vote" and len(self.ours) == 1 and not response.noise:
            return cut_where(
                self.reading.structures[self.ours[0]],
                lambda votes, nudge: side.passes(votes / response.scale, self.margin),
                is_noisy=False,
                negated=self.negated,
                ask=ask_side,
            )

        # From here on, a negation is built into the direction and the question.
        def ask(frame: pd.DataFrame) -> Bools:
            return ask_side(frame) != self.negated

        direction = -side.direction if self.negated else side.direction
        limit = side.cutoff + side.direction * self.margin
        if response.link != "sigmoid" and not 0 < limit < 1:
            # The probabilities add up to 1, so the limit alone decides, or else rounding does.
            ends = [0.0, 1.0 - SUMMED_PROBABILITY_NOISE, 1.0, 1 + SUMMED_PROBABILITY_NOISE]
            passes = side.passes(np.array(ends), self.margin)
            if passes.all() or not passes.any():
                return self._constant(bool(passes[0]) != self.negated, ask)
        if response.link == "softmax":
            return self._softmax_passes(limit, direction, ask)
        return self._sum_passes(limit, direction, ask)

    def _constant(self, value: bool, ask: ModelQuestion) -> Cut:
        def passes(raw: Floats, nudge: float) -> Bools:
            return np.full(len(raw), value)

        return cut_where(self.reading.structures[0], passes, is_noisy=False, ask=ask)

    def _softmax_passes(self, limit: float, direction: float, ask: ModelQuestion) -> Criterion:
        if direction > 0:
            sums = self._softmax_sums(self.ours, self.others, limit)
        else:  # ours have at most the limit if the others have at least the rest
            sums = self._softmax_sums(self.others, self.ours, 1 - limit)
        cuts = [
            cut_where(each, lambda raw, nudge: raw >= 0, is_noisy=True, ask=ask) for each in sums
        ]
        return joined(cuts, needs_all=False)

    def _sum_passes(self, limit: float, direction: float, ask: ModelQuestion) -> Cut:
        """The limit, where a probability is a share of votes or a sigmoid, normalised or not."""
        if self.response.link == "normalised":
            # sum(ours) / sum(all) >= limit, multiplied out.
            weights = {j: float(j in self.ours) - limit for j in range(self.classes)}
            right_hand_side = 0.0
        else:
            weights = dict.fromkeys(self.ours, 1.0)
            right_hand_side = limit
        structure, error = self._weighted_sum(weights)

        def passes(raw: Floats, nudge: float) -> Bools:
            return direction * (raw - right_hand_side) + nudge * error >= 0

        return cut_where(structure, passes, is_noisy=True, ask=ask)

    def _difference(self, k: int, j: int) -> Forest | Network:
        return self.reading.combined({k: 1, j: -1})

    def _weighted_sum(self, weights: dict[int, float]) -> tuple[Structure, float]:
        """The weighted sum of some classes' votes or sigmoids, and its rounding error."""
        scale = self.response.scale
        error = self.classes * (self.response.noise + 4 * DOUBLE_EPSILON)
        if self.response.link == "vote":
            return self.reading.combined({k: weights[k] / scale for k in weights}), error

        def curve(weight: float, activity: Floats) -> Floats:
            return weight * expit(np.sign(weight) * activity / scale)

        terms = [
            CurveTerm(self.reading.combined({k: 1}), float(np.sign(weight)), partial(curve, weight))
            for k, weight in weights.items()
            if weight
        ]
        return CurveSum(terms, 0.0), error

    def _softmax_sums(self, ours: list[int], others: list[int], c: float) -> list[CurveSum]:
        """The probability of `ours` is at least c exactly if one of these sums is at least 0.

        Divided by exp(z_r) for a reference class r, the requirement reads

            (1 - c) * sum(exp(z_k - z_r) for k in ours) - c * sum(exp(z_j - z_r) for j in others)

        is at least 0, where the term of r is a constant. With one other class, r is that one.
        Otherwise each of ours is r in turn, and our terms are capped at ``z_k = z_r``: that loses
        nothing when r is the largest. A term is also capped where it decides the matter by itself.
        """
        c = float(np.clip(c, LEAST_SOFTMAX_CUTOFF, 1 - DOUBLE_EPSILON))
        scale = self.response.scale

        def curve(weight: float, cap: float, constant: float, activity: Floats) -> Floats:
            z = np.minimum(np.sign(weight) * activity / scale, np.log(cap / abs(weight)))
            return constant + weight * np.exp(z)

        def relative_to(r: int, constant: float, our_cap: float, total: float) -> CurveSum:
            """`total` is at least the sum of all the exponentials, where the probability is c."""
            error = total * self.classes * (self.response.noise + 4 * DOUBLE_EPSILON)
            terms: list[CurveTerm] = []
            for k in (*ours, *others):
                if k == r:
                    continue
                weight = 1 - c if k in ours else -c
                cap = our_cap if k in ours else 2 * (len(ours) + error)
                if r in others:
                    cap += 2 * error  # so that a capped term decides in spite of rounding
                own_constant = 0.0 if terms else constant  # the first term carries it
                own_curve = partial(curve, weight, cap, own_constant)
                terms.append(CurveTerm(self._difference(k, r), float(np.sign(weight)), own_curve))
            return CurveSum(terms, error)

        if len(others) == 1:
            return [relative_to(others[0], constant=-c, our_cap=2 * c, total=1 / (1 - c))]
        return [relative_to(r, constant=1 - c, our_cap=1 - c, total=len(ours) / c) for r in ours]

    @property
    def _tie_width(self) -> float:
        """How far apart two raw scores may be whose probabilities are rounded to the same."""
        can_saturate = self.response.link in ("sigmoid", "normalised")
        factor = SATURATED_TIE_FACTOR if can_saturate else 4
        return self.response.scale * min(self.response.noise * factor, WIDEST_CLASS_TIE)


def _one_wins(
    winners: list[int], losers: list[int], cut: Callable[[int, int], Cut], *, negated: bool
) -> Criterion:
    """Some class k of `winners` has ``cut(k, j)`` against every class j of `losers`.

    If `negated`, the cuts are negated already, and this swaps "some" and "every".
    """
    wins = [joined([cut(k, j) for j in losers], needs_all=not negated) for k in winners]
    return joined(wins, needs_all=negated)
