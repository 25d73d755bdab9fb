"""scikit-learn's trees, forests, AdaBoost, gradient boosting and histogram boosting."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn import ensemble
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from recopt.models.parsed import Tree, TreeModel, UnreadableError, is_dyadic, single_edge
from recopt.models.registry import register_reader
from recopt.models.responses import POSITIVE, Cutoff, logistic, vote
from recopt.space.numbers import Floats, above
from recopt.spec.arguments import plain


def read_averaged(model: Any, _: Any) -> TreeModel:
    """A single tree or a forest: the mean of the leaves' class shares."""
    trees = []
    for member in getattr(model, "estimators_", [model]):
        shares = member.tree_.value[:, 0, :]
        exact = is_dyadic(shares[:, 1]) & (shares[:, 0] == 1 - shares[:, 1])
        trees.append(replace(_tree(member.tree_, shares[:, 1]), exact=exact))
    return TreeModel(trees, vote(len(trees)))


def read_adaboost(model: Any, _: Any) -> TreeModel:
    """A weighted hard vote. After an early stop, the unused weights are 0."""
    total, trees = model.estimator_weights_.sum(), []
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        if not isinstance(member, DecisionTreeClassifier):
            raise UnreadableError(f"AdaBoost over {type(member).__name__} is not a tree ensemble")
        winners = member.classes_[member.tree_.value[:, 0, :].argmax(axis=1)]
        votes = np.where(winners == model.classes_[1], 1.0, -1.0)
        trees.append(_tree(member.tree_, 2 * weight * votes / total))
    return TreeModel(trees, logistic(POSITIVE, decision=True), accepts_missing=False)


def read_gradient_boosting(model: Any, _: Any) -> TreeModel:
    slope = 2.0 if model.loss == "exponential" else 1.0
    if isinstance(model.init_, str):
        offset = 0.0
    elif isinstance(model.init_, DummyClassifier) and model.init_.strategy == "prior":
        offset = float(logit(model.init_.class_prior_[1])) / slope
    else:
        name = type(model.init_).__name__
        raise UnreadableError(f"gradient boosting with init={name} has no constant offset")
    members = [member.tree_ for member in model.estimators_[:, 0]]
    trees = [_tree(tree, model.learning_rate * tree.value[:, 0, 0]) for tree in members]
    response = logistic(Cutoff("raw", 1, 0.0, inclusive=True), slope=slope, decision=True)
    return TreeModel(trees, response, offset, accepts_missing=False)


def read_histogram_boosting(model: Any, _: Any) -> TreeModel:
    """scikit-learn has no public view of these trees; the check against its scores guards this."""
    columns = np.arange(model.n_features_in_)
    categories: dict[int, dict[Any, float]] = {}
    if model.is_categorical_ is not None and model.is_categorical_.any():
        categorical = columns[model.is_categorical_]
        columns = np.concatenate([categorical, columns[~model.is_categorical_]])
        encoder = model._preprocessor.named_transformers_["encoder"]
        for column, labels in zip(categorical.tolist(), encoder.categories_, strict=True):
            categories[column] = {plain(label): float(code) for code, label in enumerate(labels)}
    trees = [_histogram_tree(stage[0], columns) for stage in model._predictors]
    offset = float(np.ravel(model._baseline_prediction)[0])
    response = logistic(POSITIVE, decision=True)
    return TreeModel(trees, response, offset, accepts_infinity=True, categories=categories)


def _tree(tree: Any, values: Floats) -> Tree:
    """These trees cast to float32, then send a value left if it is at most a double."""
    with np.errstate(over="ignore"):
        nearest = tree.threshold.astype(np.float32)
    first_right = np.where(nearest > tree.threshold, nearest, above(nearest).astype(np.float32))
    return Tree(
        left=tree.children_left.astype(np.int64),
        right=tree.children_right.astype(np.int64),
        column=tree.feature.astype(np.int64),
        edge=np.where(np.isinf(tree.threshold), np.inf, single_edge(first_right)),
        missing_left=tree.missing_go_to_left.astype(bool),
        value=np.asarray(values, dtype=np.float64),
    )


def _histogram_tree(predictor: Any, columns: Any) -> Tree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    left_codes = {}
    for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        left_codes[node] = np.flatnonzero(bits).astype(np.float64)
    return Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        column=columns[nodes["feature_idx"]],
        edge=above(nodes["num_threshold"]),
        missing_left=nodes["missing_go_to_left"].astype(bool),
        value=nodes["value"].astype(np.float64),
        left_codes=left_codes,
    )


register_reader(
    (DecisionTreeClassifier, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier),
    read_averaged,
)
register_reader(ensemble.AdaBoostClassifier, read_adaboost)
register_reader(ensemble.GradientBoostingClassifier, read_gradient_boosting)
register_reader(ensemble.HistGradientBoostingClassifier, read_histogram_boosting)
