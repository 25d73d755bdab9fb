"""What the tree and the forest share: how their trees are grown, and how they vote."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from recopt.errors import SpecError
from recopt.learn import tables
from recopt.learn.base import RecourseLearner
from recopt.learn.kernels.layout import GrowthSettings
from recopt.learn.nodes import Nodes
from recopt.models.readers.parsed import TreeModel
from recopt.models.structures.responses import vote
from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.arguments import checked_amount, checked_choice, checked_count

if TYPE_CHECKING:
    from recopt.learn.growing import Grower

_GINI_WEIGHTS = {"error": 0.0, "gini": 0.3}
_UNLIMITED = 2**31


class VotingLearner(RecourseLearner):
    """A vote of trees whose leaves hold class labels."""

    criterion: str
    actionable_only: bool
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    max_features: Any

    def predict(self, X: Any) -> Any:
        """The class with the most votes; the first class on a tie."""
        winners = (self.predict_proba(X)[:, 1] > 0.5).astype(np.int64)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the trees' votes. For one tree that is 0 or 1."""
        values, trees = self._encoded(X), self._trees()
        ones = sum(tree.label[tree.apply(values)] for tree in trees)
        return np.column_stack([len(trees) - ones, ones]) / len(trees)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the fall in Gini impurity, averaged over the trees."""
        check_is_fitted(self)
        total = np.sum([tree.importances(self.n_features_in_) for tree in self._trees()], axis=0)
        return total / (total.sum() or 1.0)

    def tree_model(self) -> TreeModel:
        """The trees as the exact backends read them."""
        check_is_fitted(self)
        trees = [tree.parsed(self._levels) for tree in self._trees()]
        return TreeModel(trees, vote(len(trees)), categories=tables.level_codes(self._levels))

    def _trees(self) -> list[Nodes]:
        raise NotImplementedError

    def _grower(
        self, space: Space, labels: Ints, weights: Floats, least_chi_square: float = math.inf
    ) -> Grower:
        from recopt.learn.growing import Grower

        only_movable = checked_choice(self.actionable_only, (False, True), "actionable_only")
        features = np.flatnonzero(space.movable) if only_movable else np.arange(len(space.schema))
        self._levels = tables.labelled_columns(space.schema)
        return Grower(
            space,
            labels == self._target_index,
            weights,
            target_index=self._target_index,
            cost_cutoff=self._cost_cutoff(),
            settings=self._settings(len(labels), len(features), least_chi_square),
            features=features,
        )

    def _settings(self, rows: int, features: int, least_chi_square: float) -> GrowthSettings:
        depth = _UNLIMITED if self.max_depth is None else self.max_depth
        return GrowthSettings(
            recourse_weight=float(checked_amount(self.recourse_weight, "recourse_weight")),
            gini_weight=_GINI_WEIGHTS[checked_choice(self.criterion, _GINI_WEIGHTS, "criterion")],
            least_chi_square=least_chi_square,
            max_depth=min(checked_count(depth, "max_depth", least=1), _UNLIMITED),
            min_samples_split=_row_count(self.min_samples_split, rows, "min_samples_split", 2),
            min_samples_leaf=_row_count(self.min_samples_leaf, rows, "min_samples_leaf", 1),
            max_features=_feature_count(self.max_features, features),
        )


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1


def _row_count(value: Any, rows: int, what: str, least: int) -> int:
    if _is_share(value):
        return max(least, math.ceil(value * rows))
    return min(checked_count(value, what, least=least), _UNLIMITED)


def _feature_count(value: Any, features: int) -> int:
    if value is None:
        return features
    if isinstance(value, str):
        if value not in ("sqrt", "log2"):
            raise SpecError(
                f"max_features must be 'sqrt', 'log2', a number or None, not {value!r}."
            )
        return max(1, int(math.sqrt(features) if value == "sqrt" else math.log2(features or 1)))
    if _is_share(value):
        return max(1, int(value * features))
    return min(checked_count(value, "max_features", least=1), features)
