"""Flip the cheapest leaves of a fitted tree, so that enough rows have recourse."""

import copy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from recopt.backends.options import Options
from recopt.errors import DataError, SpecError, UnsupportedError
from recopt.learn.boxes import require_boxes
from recopt.learn.cover import cover_method, solve_cover
from recopt.learn.leaves import flip_costs, forest_of, reach_leaves
from recopt.learn.pac import checked_risk, corrected_risk
from recopt.learn.tables import checked_labels
from recopt.learn.tree import RecourseTreeClassifier
from recopt.models.calling.wrappers import unwrap
from recopt.models.pipeline.unread import remedy
from recopt.numerics import Bools, Floats, Ints, cost_cutoff_for, differs
from recopt.problem.compiled import Compiled
from recopt.problem.confirming import confirmed, unread_steps
from recopt.problem.problem import Problem
from recopt.problem.query import read_query
from recopt.results.answers import Status
from recopt.spec.arguments import checked_choice, plain
from recopt.spec.target import Probability
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True, eq=False)
class Relabeling:
    """The result of `relabel`.

    Attributes
    ----------
    model
        A copy of the model, in which the `flipped` leaves, numbered as by its `apply`, have the
        other label.
    error, risk
        The shares of `X` that it misclassifies, and that it leaves without recourse.
    status, lower_bound
        `OPTIMAL` if no choice of the leaves that may flip meets the limit with less error, else
        `FEASIBLE`; and the error that none can undercut.
    covers_any_flip
        Whether those two hold for every labeling of the leaves, also where accepting ones flip.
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
    covers_any_flip: bool = False

    def __str__(self) -> str:
        count = len(self.flipped)
        if self.status is Status.OPTIMAL:
            proof = "the least possible" if self.covers_any_flip else "the least"
        else:
            proof = f"at least {self.lower_bound:.1%} is unavoidable"
        if not self.covers_any_flip:
            proof += " while no accepting leaf flips; flip='any' may give less"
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
    flip: Literal["refusing", "any"] = "refusing",
) -> Relabeling:
    """Flip leaves' labels, at the least error, so that at most `max_risk` of `X` is stuck.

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
    flip
        With ``"refusing"``, nobody loses acceptance or recourse. With ``"any"``, as in RACT,
        accepting leaves may flip too, which can lower the error and raise the risk to `max_risk`.
    """
    Options(budget=budget, time_limit=time_limit)  # checks both
    method = cover_method(backend, "backend")
    max_risk = checked_risk(max_risk)
    checked_choice(flip, ("refusing", "any"), "flip")
    labels = _leaf_labels(problem)
    require_boxes(problem.compiled.space, "relabel")
    query = read_query(problem.compiled, X)
    compiled, rows = query.compiled, query.rows
    weights = np.ones(len(rows))
    if len(rows) == 0:
        raise DataError("X is empty. Pass the rows to relabel the tree on.")
    index = compiled.models[0].scorer.index
    is_target = _is_target(y, len(rows), compiled.models[0].reader.model.classes, index)
    forest = forest_of(compiled)
    accepts = labels == index
    _require_confirmed(compiled, rows, cost_cutoff_for(budget))
    if pac_confidence is not None:
        leaves = int(np.sum(forest.condition < 0))
        max_risk = corrected_risk(max_risk, pac_confidence, leaves, len(rows), "Pass more rows")
        _require_fresh_rows(problem, query.frame, rows)
    costs = flip_costs(forest.leaves(forest.locate(rows))[:, 0], is_target, weights, len(labels))
    # Only an accepting leaf that adds errors can be worth flipping. Such leaves are put up for
    # choice with the refusing ones, and flip unless they are chosen.
    adds_errors = accepts & (costs > 0)
    may_refuse = adds_errors if flip == "any" else np.zeros_like(accepts)
    reach = reach_leaves(compiled, accepts & ~may_refuse, rows, cost_cutoff_for(budget))
    cover = reach.cover(costs, weights, max_risk)
    before = may_refuse[reach.refusing]  # the choice that leaves the tree as it is
    choice = solve_cover(cover, method, time_limit, before)

    flipped = reach.refusing[choice.chosen != before]
    risk = reach.risk(weights, reach.refusing[choice.chosen])
    errors = np.sum(query.accepted != is_target)
    errors_if_none_chosen = errors - costs[may_refuse].sum()
    model = _flipped_copy(problem.model, flipped, 1 - labels[flipped])
    tree = unwrap(model).estimator
    if isinstance(tree, RecourseTreeClassifier):
        tree.recourse_risk_, tree.relabel_status_ = risk, choice.status
    return Relabeling(
        model=model,
        flipped=tuple(flipped.tolist()),
        error=float(errors_if_none_chosen + cover.costs[choice.chosen].sum()) / len(rows),
        risk=risk,
        status=choice.status,
        lower_bound=float(errors_if_none_chosen + choice.lower_bound) / len(rows),
        error_before=float(errors) / len(rows),
        risk_before=reach.risk(weights, reach.refusing[before]),
        covers_any_flip=flip == "any" or not adds_errors.any(),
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


def _require_confirmed(compiled: Compiled, rows: Floats, most: float) -> None:
    """The risk and the bound come from the reading alone, so it must not rest on sampling."""
    unread = unread_steps(compiled)
    doubtful = [each for each in unread if not confirmed(compiled.space, each, rows, most).all()]
    if doubtful:
        raise UnsupportedError(
            f"relabel cannot tell which leaves a row reaches: {remedy(doubtful)}."
        )


def _require_fresh_rows(problem: Problem, frame: pd.DataFrame, rows: Floats) -> None:
    """Refuse rows of which most are in the problem's data, with equal values and index labels."""
    if problem.data.index.is_unique:
        places = problem.data.index.get_indexer(frame.index)
        is_same = (places >= 0) & ~differs(problem.compiled.space.data[places], rows).any(axis=1)
        if is_same.mean() > 0.5:
            raise DataError(
                f"{is_same.sum():,} rows of X are also in the problem's `data`. pac_confidence "
                "holds only for rows that played no part in `data` or in growing the tree. Pass "
                "such rows, or leave pac_confidence out."
            )


def _flipped_copy(model: Any, leaves: Ints, labels: Ints) -> Any:
    model = copy.deepcopy(model)
    tree = unwrap(model).estimator
    if isinstance(tree, RecourseTreeClassifier):
        tree.tree_ = tree.tree_.flipped(leaves)
        tree.flipped_ = np.setxor1d(tree.flipped_, leaves)
    else:
        tree.tree_.value[leaves, 0] = np.eye(2)[labels]
    return model
