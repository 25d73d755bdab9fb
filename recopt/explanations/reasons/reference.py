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
    """Those to which the failed model applies; for "cut-off", the tenth of the accepted ones that
    is nearest to that `side` of its target, with ties."""
    compiled, data = problem.compiled, problem.compiled.space.data
    evaluation = compiled.cached((PolicyEvaluation, "data"), lambda: _heard(problem))
    compiled_model = compiled.model_of(failure.accepts)
    scorer, scores = compiled_model.scorer, evaluation.predictions[compiled_model].score
    among = ~np.isnan(scores)
    applies = np.logical_and.reduce([among, *map(evaluation.holds, failure.guards)])
    among = applies if applies.any() else among
    if kind == "all":
        return data[among]
    gains = scores * (scorer.sides[side].direction if scorer.sides else 1.0)
    passes = among & evaluation.holds(compiled_model.condition)
    for accepted in (passes & evaluation.accepted, passes):
        if accepted.any():
            return data[accepted & (gains <= np.quantile(gains[accepted], 0.1, method="lower"))]
    return data[among & (gains >= np.quantile(gains[among], 0.9, method="higher"))]


def _heard(problem: Problem) -> PolicyEvaluation:
    """The models of `Ensure` rules have no say."""
    compiled, space = problem.compiled, problem.compiled.space
    handed, compiled_models = as_handed(space.schema, problem.data), models_in(problem.policy, ())
    predictions = {
        each: each.scorer.evaluate_each(handed) for each in map(compiled.model_of, compiled_models)
    }
    return PolicyEvaluation(compiled, space.data, space.data, predictions)
