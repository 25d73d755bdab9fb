"""Evaluate conditions at some points: comparisons on the encoded rows, `Accepts` by the models."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.target.scorer import Prediction
from recopt.space.conditions import combined, holds
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


def add_predictions(
    predictions: dict[CompiledModel, Prediction],
    models: Iterable[CompiledModel],
    predict: Callable[[CompiledModel], Prediction],
) -> None:
    """Add ``predict(model)`` for each of `models`. A model with several cut-offs is asked once."""
    for model in models:
        for earlier, known in predictions.items():
            prediction = model.scorer.inferred(earlier.scorer, known)
            if prediction is not None:
                break
        else:
            prediction = predict(model)
        predictions[model] = prediction


def is_linear_model(model: object) -> bool:
    """Whether it is one of scikit-learn's own, which raise an error rather than give no score."""
    return type(model).__module__.startswith("sklearn.linear_model.")


@dataclass(eq=False)
class PolicyEvaluation:
    """What every model says about the encoded points `new`, which are actions for the rows `old`.

    `predictions` are without any margin. `margin` is the one given to `solve`.
    """

    compiled: Compiled
    old: Floats
    new: Floats
    predictions: dict[CompiledModel, Prediction]
    margin: float = 0.0

    @classmethod
    def of(
        cls, compiled: Compiled, shown: pd.DataFrame, old: Floats, new: Floats, margin: float = 0.0
    ) -> PolicyEvaluation:
        """Show each model the points, as the table `shown`. Where one raises is a `failure`."""
        predictions: dict[CompiledModel, Prediction] = {}
        add_predictions(
            predictions,
            compiled.models,
            lambda model: model.scorer.predict(shown, on_error="record"),
        )
        return cls(compiled, old, new, predictions, margin)

    @classmethod
    def of_verdicts(
        cls, compiled: Compiled, shown: pd.DataFrame, old: Floats, new: Floats
    ) -> PolicyEvaluation:
        """As `of`, but the scores are NaN where a model's labels alone settle the policy.

        That halves the time of a linear model, which is so quick that a second call counts.
        Another model may give a label without a score, which `of` does not accept.
        """
        sole = compiled.sole
        if sole is None or sole.condition.margin or not is_linear_model(sole.scorer.model.model):
            return cls.of(compiled, shown, old, new)
        try:
            accepted = sole.scorer.accepts(shown)
        except Exception:  # `of` finds the points on which it fails
            return cls.of(compiled, shown, old, new)
        return cls(
            compiled, old, new, {sole: Prediction.blank(len(new))._replace(accepted=accepted)}
        )

    @property
    def score(self) -> Floats:
        """The scores of the policy's first `Accepts`; NaN if it has none."""
        first = self.compiled.first
        return np.full(len(self.new), np.nan) if first is None else self.predictions[first].score

    @property
    def failure(self) -> NDArray[np.object_]:
        """For each point, the message of the first model that raised on it, or None."""
        failure = np.full(len(self.new), None, dtype=object)
        for prediction in reversed(self.predictions.values()):
            failure = np.where(prediction.failure.astype(bool), prediction.failure, failure)
        return failure

    @property
    def accepted(self) -> Bools:
        """Which points pass the policy."""
        return self.holds(self.compiled.policy)

    @property
    def tier(self) -> NDArray[np.object_]:
        """The name of each point's best tier. None if it is refused, or if no tier holds.

        That is the lender's decision, so `margin` plays no part.
        """
        best = np.full(len(self.new), None, dtype=object)
        if self.compiled.tiers is None:
            return best
        as_decided = replace(self, margin=0.0)
        accepted = as_decided.accepted
        for name, condition in reversed(self.compiled.tiers.by_name.items()):
            best[accepted & as_decided.holds(condition)] = name
        return best

    def reaches(self, tier: str) -> Bools:
        """Which points are accepted in `tier` or a better one."""
        tiers = self.compiled.tiers
        assert tiers is not None
        good_enough = tiers.tier_names[: tiers.rank(tier) + 1]
        return np.array([name in good_enough for name in self.tier], dtype=bool)

    @property
    def ensured(self) -> Bools:
        """Which points keep every `Ensure`."""
        kept = np.ones(len(self.new), dtype=bool)
        for requirement in self.compiled.space.ensured:
            kept &= self.holds(requirement.condition)
        return kept

    def holds(self, condition: Condition) -> Bools:
        """Where a condition holds. It never does where one of its models gave no score."""
        met = combined(condition, self._leaf_holds)
        if not condition.parts:
            return met
        # A missing score is no refusal, so it must not make an If(Accepts(...), ...) true.
        for leaf in condition.leaves():
            if isinstance(leaf, Accepts):
                met = met & ~np.isnan(self.predictions[self.compiled.model_of(leaf)].score)
        return met

    def _leaf_holds(self, leaf: Accepts | FeatureComparison, negated: bool) -> Bools:
        if isinstance(leaf, FeatureComparison):
            return holds(self.compiled.space.schema, leaf, self.old, self.new)
        model = self.compiled.model_of(leaf)
        prediction = self.predictions[model]
        margin = leaf.margin + self.compiled.margin_of(leaf, self.margin, negated)
        if not margin:
            return prediction.accepted
        return prediction.accepted & model.scorer.clears(prediction.score, margin)
