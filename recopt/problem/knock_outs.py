"""The rows that fail a policy whatever they do, which takes no solver to prove."""

import numpy as np

from recopt.numerics import Bools
from recopt.problem.query import Query
from recopt.space.conditions import combined
from recopt.space.space import Space
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


def knocked_out_rows(query: Query, space: Space) -> Bools:
    """Which rows fail the policy by comparisons of features that `space` cannot move.

    This proof asks nothing of the models, so it holds for those that cannot be read too.
    """

    def at_best(leaf: Accepts | FeatureComparison, negated: bool) -> Bools:
        if isinstance(leaf, FeatureComparison):
            features = [space.schema.position(name, leaf) for name in leaf.names]
            if not space.movable[features].any():
                return query.evaluation.holds(leaf)
        return np.full(len(query.rows), not negated)  # whichever helps

    return ~combined(query.compiled.policy, at_best)
