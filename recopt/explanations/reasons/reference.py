"""The rows of `data` that a refused row is compared with."""

import numpy as np

from recopt.data.writeback import as_handed
from recopt.explanations.reasons.failures import Failure
from recopt.numerics import Floats
from recopt.problem.compiled import models_in
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.problem import Problem

KINDS = ("cut-off", "all")


def reference_rows(problem: Problem, failure: Failure, side: int, kind: str) -> Floats:
    """The encoded rows of `data` to explain a failed model by.

    For "all", they are the rows that the model applies to. For "cut-off", they are the tenth of the
    accepted ones among those that is nearest to that `side` of the target, with ties.
    """
    compiled = problem.compiled
    data = compiled.space.data
    evaluation = compiled.cached((PolicyEvaluation, "data"), lambda: _evaluation_of_data(problem))
    model = compiled.model_of(failure.accepts)
    scores = evaluation.predictions[model].score
    among = ~np.isnan(scores)
    applies = np.logical_and.reduce([among, *map(evaluation.holds, failure.guards)])
    if applies.any():
        among = applies
    if kind == "all":
        return data[among]
    sides = model.scorer.sides
    signed = scores * (sides[side].direction if sides else 1.0)
    passes = among & evaluation.holds(model.condition)
    # If the policy accepts nobody, take those whom this model accepts; failing that, the best.
    for accepted in (passes & evaluation.accepted, passes):
        if accepted.any():
            return data[accepted & (signed <= np.quantile(signed[accepted], 0.1, method="lower"))]
    return data[among & (signed >= np.quantile(signed[among], 0.9, method="higher"))]


def _evaluation_of_data(problem: Problem) -> PolicyEvaluation:
    """The policy on the reference rows. The models of `Ensure` rules are not asked."""
    compiled = problem.compiled
    data = compiled.space.data
    handed = as_handed(compiled.space.schema, problem.data)
    predictions = {}
    for accepts in models_in(problem.policy, ()):
        model = compiled.model_of(accepts)
        predictions[model] = model.scorer.predict(handed, on_error="record")
    return PolicyEvaluation(compiled, data, data, predictions)
