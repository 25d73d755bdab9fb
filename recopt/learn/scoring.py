"""Audited recourse as a scikit-learn score."""

from dataclasses import dataclass
from typing import Any

from recopt.audits.audit import Audit, audit
from recopt.errors import SpecError
from recopt.learn.base import RecourseLearner
from recopt.models.calling.wrappers import unwrap
from recopt.problem.problem import Problem
from recopt.space.space import checked_rules
from recopt.spec.arguments import plain
from recopt.spec.costs import Cost, MaxPercentileShift
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class RecourseScorer:
    """See `recourse_scorer`."""

    data: Any = None
    target: Any = None
    rules: Any = None
    cost: Cost | None = None
    budget: float | None = None
    backend: Any = "exact"
    time_limit: float = 10.0

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        return self.audit(estimator, X).ratio.low

    def __repr__(self) -> str:
        return "recourse_scorer(...)"

    def audit(self, estimator: Any, X: Any) -> Audit:
        parts = unwrap(estimator)
        learner, data, budget = parts.estimator, self.data, self.budget
        target, rules, cost = self.target, self.rules, self.cost
        if isinstance(learner, RecourseLearner):
            target = learner.target_ if target is None else target
            cost = learner.cost if cost is None else cost
            budget = learner.budget if budget is None else budget
            if parts.steps and rules is None:
                raise SpecError(
                    "The learner's own rules are about the columns after the Pipeline's steps. "
                    "State rules for the columns of X: recourse_scorer(rules=..., data=...)."
                )
            rules = learner.rules if rules is None else rules
            if data is None and not parts.steps:
                data = learner.reference_data()
        elif target is None:
            classes = [plain(label) for label in getattr(estimator, "classes_", ())]
            raise SpecError(
                f"{type(learner).__name__} does not say who is accepted. Use "
                f"recourse_scorer(target=..., rules=..., budget=...) with one of {classes}."
            )
        problem = Problem(
            estimator,
            X if data is None else data,
            target=target,
            rules=checked_rules(rules),
            cost=MaxPercentileShift() if cost is None else cost,
        )
        return audit(
            problem,
            X,
            budget=budget,
            backend=self.backend,
            time_limit=self.time_limit,
            progress=False,
        )


def recourse_scorer(
    estimator: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    data: Any = None,
    target: Any = None,
    rules: Any = None,
    cost: Cost | None = None,
    budget: float | None = None,
    backend: Any = "exact",
    time_limit: float = 10.0,
) -> Any:
    """The share of rows proved to be accepted or to have recourse, for scikit-learn's `scoring`.

    Pass the function itself, and a recourse learner is audited on its own terms. Call it with
    keywords alone, or with a `Problem` to take them from, for a scorer that holds any classifier
    to the terms given. Undecided rows count as having no recourse.

    Parameters
    ----------
    data
        The reference rows for bounds and costs. By default those that a recourse learner was
        fitted on; for another model, the rows being scored.
    target, rules, cost, budget, backend, time_limit
        As in `Problem` and `audit`.
    """
    if isinstance(estimator, Problem):
        if estimator.model is estimator.policy and target is None:
            raise SpecError(
                f"recourse_scorer scores one classifier, and the policy {estimator.policy.title} "
                "has no target for it. Pass target=, and its other conditions as Ensure rules."
            )
        data = estimator.data if data is None else data
        target = estimator.target if target is None else target
        rules = estimator.rules if rules is None else rules
        cost = estimator.cost if cost is None else cost
        estimator = None
    if (estimator is None) != (X is None):
        raise SpecError("Pass recourse_scorer both an estimator and X, or only keywords.")
    scorer = RecourseScorer(data, target, rules, cost, budget, backend, time_limit)
    return scorer if estimator is None else scorer(estimator, X)
