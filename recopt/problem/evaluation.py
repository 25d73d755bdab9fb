"""Put conditions to some points: comparisons to the encoded rows, `Accepts` to the models."""

from __future__ import annotations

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
from recopt.spec.expressions import Comparison


class PolicyEvaluation:
    """What every model says about the points `new`, which are actions for the rows `old`.

    `predictions` has each member's judgement without any margin; `margin` is the one given to
    `solve`.
    """

    def __init__(
        self,
        compiled: Compiled,
        old: Floats,
        new: Floats,
        predictions: dict[CompiledModel, Prediction],
        margin: float = 0.0,
    ) -> None:
        self.compiled, self.old, self.new, self.predictions, self.margin = (
            compiled,
            old,
            new,
            predictions,
            margin,
        )

    @classmethod
    def of(
        cls, compiled: Compiled, shown: pd.DataFrame, old: Floats, new: Floats, margin: float = 0.0
    ) -> PolicyEvaluation:
        """Show the points to each model. Those on which one raises have a `failure`."""
        predictions = {
            compiled_model: compiled_model.scorer.evaluate_each(shown)
            for compiled_model in compiled.models
        }
        return cls(compiled, old, new, predictions, margin)

    @property
    def score(self) -> Floats:
        """That of the policy's first `Accepts`; NaN if it has none."""
        first = self.compiled.first
        return np.full(len(self.new), np.nan) if first is None else self.predictions[first].score

    @property
    def failure(self) -> NDArray[np.object_]:
        failure = np.full(len(self.new), None, dtype=object)
        for prediction in reversed(self.predictions.values()):
            failure = np.where(prediction.failure.astype(bool), prediction.failure, failure)
        return failure

    @property
    def accepted(self) -> Bools:
        return self.holds(self.compiled.policy)

    @property
    def ensured(self) -> Bools:
        """Which points keep every `Ensure`."""
        kept = np.ones(len(self.new), dtype=bool)
        for requirement in self.compiled.space.ensured:
            kept &= self.holds(requirement.condition)
        return kept

    def holds(self, condition: Condition) -> Bools:
        """Nothing holds for a point that a model in it gave no score: that is no refusal."""
        met = combined(condition, self._leaf)
        for leaf in condition.leaves() if condition.parts else ():
            if isinstance(leaf, Accepts):
                met = met & ~np.isnan(self.predictions[self.compiled.model_of(leaf)].score)
        return met

    def _leaf(self, leaf: Accepts | Comparison, negated: bool) -> Bools:
        if isinstance(leaf, Comparison):
            return holds(self.compiled.space.schema, leaf, self.old, self.new)
        compiled_model = self.compiled.model_of(leaf)
        prediction = self.predictions[compiled_model]
        margin = leaf.margin + self.compiled.margin_of(leaf, self.margin, negated)
        if not margin:
            return prediction.accepted
        return prediction.accepted & compiled_model.scorer.clears(prediction.score, margin)
