"""Flip the cheapest leaves of a fitted tree, so that enough rows have recourse."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from recopt.errors import DataError, RecoptWarning, SpecError, UnsupportedError
from recopt.learn.boxes import require_boxes
from recopt.learn.leaves import flip_costs, reach_leaves
from recopt.learn.pac import checked_risk, corrected_risk
from recopt.learn.tables import checked_labels
from recopt.learn.tree import RecourseTreeClassifier
from recopt.models.wrappers import unwrap
from recopt.problem.problem import Problem
from recopt.problem.results import Status
from recopt.solving.cover import cover_method, solve_cover
from recopt.solving.options import Options
from recopt.space.numbers import Bools, Floats, Ints, ceiling, differs
from recopt.spec.arguments import plain
from recopt.spec.target import Probability


@dataclass(frozen=True, eq=False)
class Relabeling:
    """The result of `relabel`.

    Attributes
    ----------
    model
        A copy of the model, in which the `flipped` leaves, numbered as by its `apply`, accept.
    error, risk
        The shares of `X` that it misclassifies, and that it leaves without recourse.
    status, lower_bound
        `OPTIMAL` if no choice of refusing leaves meets the limit with less error, else `FEASIBLE`;
        and the error that none can undercut.
    error_before, risk_before
        Those of the model as it was.
    """

    model: Any = field(repr=False)
    flipped: tuple[int, ...]
    error: float
    risk: float
    status: Status
    lower_bound: float
    error_before: float
    risk_before: float

    def __str__(self) -> str:
        count, proof = len(self.flipped), "the least possible"
        if self.status is not Status.OPTIMAL:
            proof = f"at least {self.lower_bound:.1%} is unavoidable"
        return (
            f"Flipped {count:,} {'leaf' if count == 1 else 'leaves'}. Without recourse: "
            f"{self.risk_before:.1%} -> {self.risk:.1%}. "
            f"Error: {self.error_before:.1%} -> {self.error:.1%} ({proof})."
        )


def relabel(
    problem: Problem,
    X: Any,
    y: Any,
    *,
    budget: float | None,
    max_risk: float,
    backend: Any = "auto",
    pac_confidence: float | None = None,
    time_limit: float = 60.0,
) -> Relabeling:
    """Make refusing leaves accept, at the least error, until at most `max_risk` of `X` is stuck.

    Parameters
    ----------
    problem
        Its model is a `RecourseTreeClassifier` or a scikit-learn tree, alone or ending a Pipeline.
        The model is left as it is.
    backend
        ``"ortools"`` (the choice of ``"auto"``) or ``"pulp"``, which are exact, or ``"greedy"``.
    pac_confidence
        The probability with which `max_risk` is to hold for new rows. That is valid only if the
        rows of `X` played no part in growing the tree or in the problem's `data`.
    time_limit
        Seconds for the solver. Past it, the best choice found is returned as `FEASIBLE`.
    """
    Options(budget=budget, time_limit=time_limit)
    method, max_risk = cover_method(backend, "backend"), checked_risk(max_risk)
    labels = _leaf_labels(problem)
    require_boxes(problem.compiled.space, "relabel")
    query = problem.compiled.query(X)
    compiled, rows, weights = query.compiled, query.rows, np.ones(len(query.rows))
    if len(rows) == 0:
        raise DataError("X is empty. Pass the rows to relabel the tree on.")
    index = compiled.members[0].judge.index
    is_target = _is_target(y, len(rows), compiled.members[0].reader.model.classes, index)
    reach = reach_leaves(compiled, labels == index, rows, ceiling(budget))
    forest = compiled.members[0].forest
    assert forest is not None
    if pac_confidence is not None:
        leaves = int(np.sum(forest.condition < 0))
        max_risk = corrected_risk(max_risk, pac_confidence, leaves, len(rows), "Pass more rows")
        _warn_if_not_fresh(problem, query.frame, rows)
    costs = flip_costs(forest.leaves(forest.locate(rows))[:, 0], is_target, weights, len(labels))
    choice = solve_cover(reach.cover(costs, weights, max_risk), method, time_limit)
    flipped, errors = reach.refusing[choice.chosen], np.sum(query.accepted != is_target)
    risk, model = reach.risk(weights, flipped), _flipped_copy(problem.model, flipped, index)
    if isinstance(tree := unwrap(model).estimator, RecourseTreeClassifier):
        tree.recourse_risk_, tree.relabel_status_ = risk, choice.status
    return Relabeling(
        model=model,
        flipped=tuple(flipped.tolist()),
        error=float(errors + costs[flipped].sum()) / len(rows),
        risk=risk,
        status=choice.status,
        lower_bound=float(errors + choice.lower_bound) / len(rows),
        error_before=float(errors) / len(rows),
        risk_before=reach.risk(weights, flipped[:0]),
    )


def _leaf_labels(problem: Problem) -> Ints:
    """By node, the position of the class that the tree predicts there."""
    if problem.model is problem.policy:
        raise UnsupportedError(
            f"relabel takes a single tree, not the policy {problem.policy.title}. Relabel the tree "
            "in Problem(tree, data, target=...), and audit the policy with the result."
        )
    parts = unwrap(problem.model)
    tree = parts.estimator
    if parts.outputs or not isinstance(tree, RecourseTreeClassifier | DecisionTreeClassifier):
        name = type(parts.outputs[-1] if parts.outputs else tree).__name__
        raise UnsupportedError(
            f"relabel takes a single tree, not {name}. Pass a RecourseTreeClassifier or a "
            "DecisionTreeClassifier, alone or at the end of a Pipeline."
        )
    if len(tree.classes_) > 2:
        raise UnsupportedError(
            f"relabel takes a tree with two classes, and this one has {len(tree.classes_)}. Fit "
            "the accepted classes against the rest."
        )
    if isinstance(problem.target, Probability):
        raise SpecError(
            f"relabel changes leaves' classes, so its target is a class, not {problem.target!r}. "
            "Use problem.replace(target=...) with a class label."
        )
    if isinstance(tree, RecourseTreeClassifier):
        return tree.tree_.label
    return tree.tree_.value[:, 0].argmax(axis=1)


def _is_target(y: Any, rows: int, classes: list[Any], index: int) -> Bools:
    positions, labels = pd.factorize(checked_labels(y, rows))
    for label in map(plain, labels):
        if label not in classes:
            raise DataError(f"y holds {label!r}, but the model's classes are {classes}.")
    return np.array([plain(label) == classes[index] for label in labels])[positions]


def _warn_if_not_fresh(problem: Problem, frame: pd.DataFrame, rows: Floats) -> None:
    """Equal rows under equal index labels are most likely the same people."""
    if problem.data.index.is_unique:
        places = problem.data.index.get_indexer(frame.index)
        is_same = (places >= 0) & ~differs(problem.compiled.space.data[places], rows).any(axis=1)
        if is_same.mean() > 0.5:
            warnings.warn(
                f"{is_same.sum():,} rows of X are also in the problem's `data`. pac_confidence "
                "holds only for rows that played no part in `data` or in growing the tree.",
                RecoptWarning,
                stacklevel=3,
            )


def _flipped_copy(model: Any, leaves: Ints, index: int) -> Any:
    model = copy.deepcopy(model)
    tree = unwrap(model).estimator
    if isinstance(tree, RecourseTreeClassifier):
        tree.tree_, tree.flipped_ = tree.tree_.flipped(leaves), np.union1d(tree.flipped_, leaves)
    else:
        tree.tree_.value[leaves, 0] = np.eye(2)[index]
    return model
