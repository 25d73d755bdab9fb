"""The rule that makes advice last: the mean of several fits accepts, with a margin to spare."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recopt.errors import UnsupportedError
from recopt.models.calling.user_model import UserModel
from recopt.models.mean import SCALES, MeanOfFits, core, straight_scale
from recopt.models.pipeline.probe import sample_rows
from recopt.models.read import ModelReader, Reading
from recopt.models.structures.curve_sum import CurveSum
from recopt.models.structures.forest import Forest
from recopt.problem.problem import Problem
from recopt.problem.target.scorer import TargetScorer
from recopt.solving.arguments import first_compiled_model
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf, Ensure
from recopt.spec.target import Probability, Score, Side

# Beyond these sizes of the mean, too few proofs end within the default time limit.
_MOST_FITS, _MOST_SPLITS, _MOST_HIDDEN_UNITS = 10, 32_000, 32
_MATCHED_ROWS = 5_000


class Lasting:
    """Makes the hardened problem for any margin. The mean is read once.

    The mean is of the problem's own model and as many of `candidates` as the search can bear.
    Where no mean can be read, the problem's own model stands for it.

    Attributes
    ----------
    averaged
        The places in `candidates` of the fits in the mean.
    judge
        That of the mean, on whose scale the margin is.
    """

    def __init__(self, problem: Problem, candidates: Sequence[UserModel]) -> None:
        self._problem, self._first = problem, first_compiled_model(problem, "harden")
        own = self._first.scorer
        if own.scale == "decision" and not own.model.has_decision and not own.is_contest:
            raise UnsupportedError(
                f"harden needs a score to put a margin on, and the {own.model.name} gives labels "
                "only. Use a model with predict_proba or decision_function, such as a soft vote."
            )
        scale, bearable = self._scale_and_size()
        alike = [k for k, fit in enumerate(candidates) if _kind(fit) == _kind(own.model)]
        self.averaged = alike[: bearable - 1] if scale else []
        self._use(scale, [candidates[k].model for k in self.averaged])
        if self.averaged and not isinstance(self._compiled_model.reading, Reading):
            self.averaged = []
            self._use(None, [])
        self.scorer = self._compiled_model.scorer

    def problem(self, margin: float) -> Problem:
        return self._at_zero.replace(rules=[*self._problem.rules, self._rule(margin)])

    @property
    def room(self) -> float:
        """The margin beyond which no score passes."""
        scorer, spare = self.scorer, np.inf
        if len(scorer.sides) > 1:
            spare = (scorer.sides[1].cutoff - scorer.cutoff) / 2
        elif scorer.scale == "probability":
            spare = 1 - scorer.cutoff if scorer.direction > 0 else scorer.cutoff
        return float(max(spare - self._first.condition.margin, 0.0))

    def _use(self, scale: str | None, others: list[Any]) -> None:
        problem, deployed = self._problem, self._first.reader.model
        self._mean = None
        self._standing_in: dict[Condition, Accepts] = {}
        if scale and others:
            models = [deployed.model, *others]
            self._mean = MeanOfFits(
                models, scale, problem.data, deployed.data_is_labelled, deployed.polars
            )
        for compiled_model in problem.compiled.models:
            is_alike = compiled_model.reader is self._first.reader
            if is_alike and compiled_model.scorer.scale == self._first.scorer.scale:
                self._standing_in[compiled_model.condition] = self._on_mean(
                    compiled_model.condition, compiled_model.scorer
                )
        self._at_zero = problem.replace(rules=[*problem.rules, self._rule(0.0)])
        self._compiled_model = self._at_zero.compiled.model_of(
            self._standing_in[self._first.condition]
        )

    def _rule(self, margin: float) -> Ensure:
        """The parts of the policy that ask the model, with the mean in its place."""

        def harder(leaf: Condition, negated: bool) -> Condition:
            if (mean := self._standing_in.get(leaf)) is None:
                return leaf
            spare = mean.margin if negated else mean.margin + margin
            return Accepts(mean.model, mean.target, margin=spare)

        parts = [
            part.mapped(harder)
            for part in self._problem.policy.conjuncts()
            if any(leaf in self._standing_in for leaf in part.leaves())
        ]
        return Ensure(parts[0] if len(parts) == 1 else AllOf(*parts))

    def _scale_and_size(self) -> tuple[str | None, int]:
        """The scale on which fits add up, and how many of this size the mean may have."""
        first, space = self._first, self._problem.compiled.space
        inner, of_score = core(first.reader.model), first.scorer.scale == "number"
        reading = first.reading
        if inner is not first.reader.model and isinstance(reading, Reading):
            reading = ModelReader(inner).read(space, of_score=of_score)
        if not isinstance(reading, Reading) or isinstance(part := reading.structures[0], CurveSum):
            return None, 1
        if isinstance(part, Forest):
            share = int(np.count_nonzero(part.condition >= 0)) / _MOST_SPLITS
        else:
            share = sum(len(bias) for _, bias in part.layers[:-1]) / _MOST_HIDDEN_UNITS
        scale = straight_scale(inner, reading.response, part.raw(sample_rows(space.data)), of_score)
        return scale, max(int(1 / max(share, 1 / _MOST_FITS)), 1)

    def _on_mean(self, accepts: Accepts, scorer: TargetScorer) -> Accepts:
        """The same demand of the mean. On another scale, it passes as many reference rows."""
        mean, deployed = self._mean, scorer.model
        if mean is None:
            return Accepts(accepts.model, accepts.target, margin=accepts.margin)
        output = SCALES[mean.scale].output
        if output == scorer.scale != "decision" and core(deployed) is deployed:
            target = accepts.target
            if deployed.parts.cutoff is not None and not scorer.sides:
                target = Probability(target, at_least=scorer.cutoff)
            return Accepts(mean, target, margin=accepts.margin)
        space = self._problem.compiled.space
        rows = space.schema.decode(space.data[:: len(space.data) // _MATCHED_ROWS + 1])
        scores, means = scorer.score(rows), mean.answer(rows)
        is_flipped = output == "decision" and scorer.index == 0
        means = 1 - means if output == "probability" and scorer.index == 0 else means
        limits = {}
        for side in scorer.sides or (Side("at_least", scorer.cutoff),):
            refused = 1 - side.passes(scores, accepts.margin).mean()
            is_lower = (side.direction > 0) != is_flipped
            limit = np.quantile(means, refused if is_lower else 1 - refused)
            limits["at_least" if is_lower else "at_most"] = float(limit)
        if output == "probability":
            return Accepts(mean, Probability(deployed.classes[scorer.index], **limits))
        return Accepts(mean, Score(**limits))


def _kind(fit: UserModel) -> type:
    return type(core(fit).parts.estimator)
