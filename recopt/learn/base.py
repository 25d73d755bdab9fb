"""What the learners share: their terms of recourse, and the first steps of fitting."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from recopt.backends.options import Options
from recopt.learn import tables
from recopt.learn.boxes import require_boxes
from recopt.models.readers.parsed import TreeModel
from recopt.models.readers.registry import register_reader
from recopt.numerics import Floats, Ints, cost_cutoff_for
from recopt.problem.problem import Problem
from recopt.space.amounts_in_text import require_no_moving_text
from recopt.space.assumed import announce, assumed_rules
from recopt.space.space import Space, checked_rules
from recopt.spec.arguments import checked_amount, checked_choice, plain
from recopt.spec.costs import Cost, MaxPercentileShift
from recopt.storage.pickling import stored

LARGEST_SEED = 2**31 - 2


@stored
class RecourseLearner(ClassifierMixin, BaseEstimator):
    """A classifier of two classes that is made of trees, and knows which actions count."""

    rules: Any
    cost: Cost | None
    target: Any
    budget: float | None
    recourse_weight: float
    _marginals: tables.Marginals
    _levels: dict[int, tuple[Any, ...]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on a DataFrame or an array, which also gives the kinds, bounds and percentiles.

        `sample_weight` weighs errors and recourse alike; it does not change bounds or costs.
        """
        before = dict(self.__dict__)
        try:
            self._fit(X, y, sample_weight)
        except BaseException:  # a fit that fails leaves the earlier one as it was
            self.__dict__ = before
            raise
        return self

    def tree_model(self) -> TreeModel:
        """The trees as the exact backends read them."""
        raise NotImplementedError

    def to_problem(self, data: Any = None) -> Problem:
        """This model with its own rules, cost and target, ready for `audit` or `solve`.

        Without `data`, bounds and costs are those of the rows that it was fitted on.
        """
        check_is_fitted(self)
        data = self.reference_data() if data is None else data
        rules = checked_rules(self.rules)
        return Problem(self, data, target=self.target_, rules=rules, cost=self._cost())

    def reference_data(self) -> pd.DataFrame:
        """The values that it was fitted on, each feature sorted on its own: it keeps no rows."""
        check_is_fitted(self)
        return self._marginals.frame()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_marginals")

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        raise NotImplementedError

    def _cost(self) -> Cost:
        return MaxPercentileShift() if self.cost is None else self.cost

    def _cost_cutoff(self) -> float:
        if self.budget is None:
            return np.inf
        return cost_cutoff_for(checked_amount(self.budget, "budget", finite=False))

    @staticmethod
    def _threads(n_jobs: Any) -> int:
        Options(n_jobs=n_jobs)  # checks it
        return int(effective_n_jobs(n_jobs))

    def _encoded(self, X: Any) -> Floats:
        check_is_fitted(self)
        return tables.encoded_columns(tables.checked_frame(self, X, reset=False), self._levels)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, Ints, Floats]:
        """The table, each row's position in `classes_`, and its weight."""
        frame = tables.checked_frame(self, X, reset=True)
        self.classes_, labels = tables.binary_labels(y, len(frame))
        classes = [plain(label) for label in self.classes_]
        target = classes[1] if self.target is None else self.target
        self._target_index = classes.index(checked_choice(plain(target), classes, "target"))
        self.target_ = classes[self._target_index]
        return frame, labels, tables.checked_weights(sample_weight, len(frame))

    def _space(self, frame: pd.DataFrame) -> Space:
        rules = checked_rules(self.rules)
        assumed = assumed_rules(frame, rules, self._cost())
        space = Space.fit(frame, (*assumed, *rules), self._cost())
        require_boxes(space, type(self).__name__, assumed)
        require_no_moving_text(space)
        announce(assumed)
        return space


register_reader(RecourseLearner, lambda model, _: model.tree_model())
