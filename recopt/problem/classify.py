"""What the models' readings say about some points, so that the models need not be asked."""

from collections.abc import Callable
from functools import cache

import numpy as np

from recopt.models.read import Reading
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.target.criterion import Classification
from recopt.space.conditions import combined, holds
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


def classify_actions(
    compiled: Compiled, old: Floats, new: Floats, margin: float, error_factor: float = 1.0
) -> Classification:
    """Which of the actions from `old` to `new` may meet the policy and every `Ensure`, or must.

    Networks are taken to err by `error_factor` times the usual, as they may far outside `data`.
    """

    def classify_model(accepts: Accepts, negated: bool) -> Classification:
        return compiled.model_of(accepts).classify(
            new, compiled.margin_of(accepts, margin, negated), error_factor
        )

    def comparison_holds(comparison: FeatureComparison) -> Bools:
        return holds(compiled.space.schema, comparison, old, new)

    return classify_condition(
        compiled, compiled.demanded, len(new), comparison_holds, classify_model
    )


def classify_condition(
    compiled: Compiled,
    condition: Condition,
    count: int,
    comparison_holds: Callable[[FeatureComparison], Bools],
    classify_model: Callable[[Accepts, bool], Classification],
) -> Classification:
    """For which of `count` points a condition may hold, and for which it is sure to.

    `classify_model(accepts, negated)` says where a model that was read accepts; `negated` only
    tells it that the model is the guard of an `If`. A black box may accept any point.
    """

    @cache
    def acceptance(accepts: Accepts, negated: bool) -> Classification:
        if isinstance(compiled.model_of(accepts).reading, Reading):
            return classify_model(accepts, negated)
        return Classification(possible=np.ones(count, bool), sure=np.zeros(count, bool))

    def holds_at(best: bool) -> Bools:
        def leaf(each: Accepts | FeatureComparison, negated: bool) -> Bools:
            if isinstance(each, FeatureComparison):
                return comparison_holds(each)
            # For a guard, the best case is that the model accepts as few points as it can.
            possible, sure = acceptance(each, negated)
            return possible if best != negated else sure

        return combined(condition, leaf)

    return Classification(possible=holds_at(best=True), sure=holds_at(best=False))
