"""Moved."""

from typing import Any

from recopt.problem.classify import classify_condition
from recopt.problem.target.criterion import Classification


def outlook(compiled: Any, condition: Any, count: int, is_true: Any, meets: Any) -> Classification:
    def classify(accepts: Any, negated: bool) -> Classification:
        return Classification(meets(accepts, negated, True), meets(accepts, negated, False))

    return classify_condition(compiled, condition, count, is_true, classify)
