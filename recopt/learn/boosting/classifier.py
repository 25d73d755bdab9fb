"""Boosted trees that are fitted so that refused people have a way out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from recopt.data.schema import Schema
from recopt.errors import SpecError, warn
from recopt.learn import tables
from recopt.learn.base import LARGEST_SEED, RecourseLearner
from recopt.learn.binning import bin_rows
from recopt.learn.boosting.inputs import Inputs, ordinary_bins
from recopt.learn.boosting.loss import Loss, cut_for
from recopt.learn.boosting.shapes import best_points, fit_shapes
from recopt.learn.boosting.trainer import import_xgboost, train, written
from recopt.learn.kernels.layout import Sample
from recopt.learn.writing import SplitWriter
from recopt.models.readers.parsed import TreeModel
from recopt.models.structures.responses import Cutoff, logistic
from recopt.numerics import Floats
from recopt.spec.arguments import (
    checked_amount,
    checked_choice,
    checked_count,
    checked_number,
    checked_share,
)
from recopt.spec.costs import Cost
from recopt.spec.target import Probability

_MOST_DEPTH = 30
_RATE_TOLERANCE = 0.02


class RecourseBoostingClassifier(RecourseLearner):
    """Gradient boosting on the log loss plus a price on rows without recourse.

    It promises nothing, so audit it. It also admits riskier people once they have acted, which
    AUC does not show and `tradeoff` does. Fitting needs XGBoost; a fitted model does not.

    Parameters
    ----------
    n_estimators, max_depth, learning_rate, subsample, min_child_weight, n_jobs, random_state
        As in XGBoost. Nothing is random unless `subsample` is below 1.
    rules, cost, target, budget
        As for `RecourseTreeClassifier`.
    recourse_weight
        What a row without recourse adds to the log loss. At 0, this is plain boosting.
    acceptance_rate
        The share of the fitted rows that `predict` gives the target, such as 0.45; recourse is
        trained for at that cut-off. By default it accepts from a probability of 0.5.
    monotone
        ``{feature: 1, -1 or 0}``: the target's probability may only rise with the feature, only
        fall, or do both. For a movable feature that is left out, the data decides.

    Attributes
    ----------
    cutoff_
        The probability of the target from which `predict` gives it.
    monotone_
        The features that were held to a direction, each with 1 or -1.
    trees_, offset_
        The trees as flat arrays, and the log-odds of the second class that they add to.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        rules: Any = (),
        cost: Cost | None = None,
        target: Any = None,
        budget: float | None = None,
        recourse_weight: float = 0.1,
        acceptance_rate: float | None = None,
        monotone: Mapping[Any, int] | None = None,
        max_depth: int = 4,
        learning_rate: float = 0.1,
        subsample: float = 1.0,
        min_child_weight: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.rules = rules
        self.cost = cost
        self.target = target
        self.budget = budget
        self.recourse_weight = recourse_weight
        self.acceptance_rate = acceptance_rate
        self.monotone = monotone
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.min_child_weight = min_child_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> Any:
        """The target where its probability is at least `cutoff_`; elsewhere the other class."""
        accepted = self.predict_proba(X)[:, self._target_index] >= self.cutoff_
        return self.classes_[np.where(accepted, self._target_index, 1 - self._target_index)]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. `acceptance_rate` sets the cut-off, and shifts none."""
        values = self._encoded(X)
        raw = self.offset_ + sum(tree.value[tree.apply(values)] for tree in self.trees_)
        return np.column_stack([expit(-raw), expit(raw)])

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the fall in the loss."""
        check_is_fitted(self)
        total = np.sum([tree.importances(self.n_features_in_) for tree in self.trees_], axis=0)
        return total / (total.sum() or 1.0)

    def tree_model(self) -> TreeModel:
        """The trees as the exact backends read them."""
        check_is_fitted(self)
        trees = [tree.parsed(self._levels) for tree in self.trees_]
        codes = tables.level_codes(self._levels)
        return TreeModel(trees, logistic(self._cutoff()), self.offset_, categories=codes)

    def _cutoff(self) -> Cutoff:
        return Cutoff("probability", self._target_index, self.cutoff_, inclusive=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        import_xgboost()
        rounds = checked_count(self.n_estimators, "n_estimators", least=1)
        settings = self._settings()
        price = float(checked_amount(self.recourse_weight, "recourse_weight"))
        cost_cutoff = self._cost_cutoff()
        rate = self.acceptance_rate
        rate = None if rate is None else checked_share(rate, "acceptance_rate")
        if isinstance(self.target, Probability):
            raise SpecError(
                f"target is the class that people want, not {self.target!r}. Set the cut-off "
                "with acceptance_rate."
            )
        frame, labels, weights = self._read(X, y, sample_weight)
        space = self._space(frame)
        used = weights > 0
        weights = weights * (tables.rows_meant(weights) / weights.sum())
        is_target = labels[used] == self._target_index
        all_bins, table, sample = bin_rows(
            space, space.data[used], is_target, weights[used], cost_cutoff if price else None
        )

        # The trainer sees the rows and, if recourse has a price, each one's best reachable point.
        ordinary = ordinary_bins(space.schema, all_bins)
        points = table.bins
        directions = _stated_directions(self.monotone, space.schema)
        if price:
            movable = np.flatnonzero(space.movable)
            shapes = fit_shapes(table, sample.weight, ordinary, movable, directions)
            directions |= {i: shape.direction for i, shape in shapes.items()}
            points = np.hstack([points, best_points(table, shapes)])
        inputs = Inputs.of(table, ordinary, directions)
        share = np.average(table.is_target, weights=sample.weight)
        offset = float(logit(np.clip(share, 1e-6, 1 - 1e-6)))
        loss = Loss(table.is_target, sample.weight, price, rate)
        trees, scores = train(inputs, points, loss, offset, rounds, settings)

        # It gives the log-odds of the target, and the model keeps those of the second class.
        sign = 1.0 if self._target_index == 1 else -1.0
        self.trees_ = written(trees, inputs, table, SplitWriter(space.schema, all_bins), sign)
        self.offset_ = sign * offset
        self._levels = tables.labelled_columns(space.schema)
        self.monotone_ = {space.schema.features[i].name: d for i, d in directions.items() if d}
        self.cutoff_ = 0.5 if rate is None else _cutoff_at(rate, scores, sample)
        self._marginals = tables.Marginals.of(space)

    def _settings(self) -> dict[str, Any]:
        if checked_count(self.max_depth, "max_depth", least=1) > _MOST_DEPTH:
            raise SpecError(f"max_depth must be at most {_MOST_DEPTH}, not {self.max_depth!r}.")
        for name in ("learning_rate", "subsample"):
            value = getattr(self, name)
            if not 0 < checked_number(value, name) <= 1:
                raise SpecError(f"{name} must be above 0 and at most 1, not {value!r}.")
        return {
            "max_depth": int(self.max_depth),
            "learning_rate": float(self.learning_rate),
            "subsample": float(self.subsample),
            "min_child_weight": float(checked_amount(self.min_child_weight, "min_child_weight")),
            "nthread": 0 if self.n_jobs is None else self._threads(self.n_jobs),  # 0 is all
            "seed": int(check_random_state(self.random_state).randint(LARGEST_SEED)),
        }


def _cutoff_at(rate: float, scores: Floats, sample: Sample) -> float:
    """The probability from which `rate` of the rows are accepted. Theirs are the first `scores`."""
    scores = scores[: len(sample.weight)]
    cut = cut_for(scores, sample.weight, rate)
    held = np.average(scores >= cut, weights=sample.weight)
    if abs(held - rate) > _RATE_TOLERANCE + 1 / sample.count.sum():
        warn(
            f"So many rows have the same score that {held:.1%} are accepted, where "
            f"acceptance_rate is {rate:g}. More trees, depth or features may part them."
        )
    return float(expit(cut))


def _stated_directions(monotone: Any, schema: Schema) -> dict[int, int]:
    """The argument `monotone`, checked and by the features' positions."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise SpecError(f"monotone must be {{feature name: 1, -1 or 0}}, not {monotone!r}.")
    directions = {}
    for name, direction in monotone.items():
        i = schema.position(name, "monotone")
        directions[i] = int(checked_choice(direction, (1, -1, 0), f"monotone[{name!r}]"))
        if direction and not schema.features[i].is_ordered:
            raise SpecError(
                f"monotone names {name!r}, whose levels have no order. Leave it out, or state "
                "their order with an Ordinal rule."
            )
    return directions
