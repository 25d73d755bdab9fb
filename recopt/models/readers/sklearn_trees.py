"""scikit-learn's trees, forests, isolation forests and three kinds of boosting."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn import ensemble
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from recopt.models.readers.parsed import Tree, TreeModel, UnreadableError, is_dyadic, single_edge
from recopt.models.readers.registry import register_reader
from recopt.models.structures.responses import (
    POSITIVE,
    Cutoff,
    Multiclass,
    Response,
    logistic,
    number,
    softmax,
    vote,
)
from recopt.numerics import Floats, Ints, above
from recopt.spec.arguments import plain


def read_averaged(model: Any, _: Any) -> TreeModel:
    """A single tree, a forest or bagged trees: the mean of the leaves' class shares or numbers."""
    members = getattr(model, "estimators_", [model])
    classes = _count_classes(model)
    subsets = getattr(model, "estimators_features_", [None] * len(members))
    trees, count = [], len(members)
    for member, columns in zip(members, subsets, strict=True):
        shares = member.tree_.value[:, 0, :]
        if classes == 0:
            trees.append(_tree(member.tree_, shares[:, 0], columns))
            continue
        if shares.shape[1] < classes:
            raise UnreadableError("one of its trees was not fitted on every class")
        if classes == 2:
            exact = is_dyadic(shares[:, 1]) & (shares[:, 0] == 1 - shares[:, 1])
            shares = shares[:, 1]
        else:
            exact = is_dyadic(shares).all(axis=1)
        trees.append(replace(_tree(member.tree_, shares, columns), exact=exact))
    if classes == 0:
        return TreeModel(trees, number(lambda raw: raw / count))
    return TreeModel(trees, vote(count) if classes == 2 else Multiclass("vote", count))


def read_isolation_forest(model: Any, _: Any) -> TreeModel:
    """The raw score is the sum of the depths, each with the mean depth of what its leaf holds."""
    is_subsampled = model._max_features != model.n_features_in_
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        tree = member.tree_
        depths = tree.compute_node_depths() + _mean_depth(tree.n_node_samples) - 1.0
        trees.append(_tree(tree, depths, columns if is_subsampled else None))
    usual = len(trees) * float(_mean_depth(np.array(model.max_samples_)))

    def decision(raw: Floats) -> Floats:
        return -(2 ** -np.maximum(raw / usual, -1)) - model.offset_

    if not usual:
        raise UnreadableError("the IsolationForest was fitted on one row a tree")
    cutoff = Cutoff("decision", 1, 0.0, inclusive=True)
    return TreeModel(trees, Response(cutoff, None, decision, voters=len(trees)))


def _mean_depth(rows: Any) -> Floats:
    """Of a failed look-up in a binary search tree of so many rows (Liu, Ting and Zhou, 2008)."""
    many = np.maximum(rows, 2.0)
    depth = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(rows > 2, depth, rows == 2)


def read_adaboost(model: Any, _: Any) -> TreeModel:
    """A weighted hard vote. After an early stop, the unused weights are 0."""
    if (classes := _count_classes(model)) == 0:
        raise UnreadableError("AdaBoostRegressor takes a median of its members, which is no sum")
    total = model.estimator_weights_.sum()
    trees = []
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        if not isinstance(member, DecisionTreeClassifier):
            raise UnreadableError(f"AdaBoost over {type(member).__name__} is not a tree ensemble")
        winners = member.classes_[member.tree_.value[:, 0, :].argmax(axis=1)]
        votes = np.where(winners[:, None] == model.classes_, 1.0, -1 / (classes - 1))
        votes = 2 * weight * votes[:, 1] if classes == 2 else weight * votes
        trees.append(_tree(member.tree_, votes / total))
    return TreeModel(trees, _boosted(classes, scale=classes - 1), accepts_missing=False)


def read_gradient_boosting(model: Any, _: Any) -> TreeModel:
    slope = 2.0 if model.loss == "exponential" else 1.0
    classes = _count_classes(model)
    start = model.init_
    offset: Any
    if isinstance(start, str):
        offset = 0.0
    elif isinstance(start, DummyRegressor):
        offset = float(np.ravel(start.constant_)[0])
    elif isinstance(start, DummyClassifier) and start.strategy == "prior":
        logs = np.log(start.class_prior_)
        offset = logs - logs.mean() if classes > 2 else float(logit(start.class_prior_[1])) / slope
    else:
        name = type(start).__name__
        raise UnreadableError(f"gradient boosting with init={name} has no constant offset")
    trees = [
        replace(_tree(member.tree_, model.learning_rate * member.tree_.value[:, 0, 0]), output=k)
        for stage in model.estimators_
        for k, member in enumerate(stage)
    ]
    response = _boosted(classes)
    if classes == 2:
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
    trees = [
        replace(_histogram_tree(predictor, columns), output=k)
        for stage in model._predictors
        for k, predictor in enumerate(stage)
    ]
    offset = np.ravel(model._baseline_prediction)
    response = _boosted(_count_classes(model))
    if model.loss in ("poisson", "gamma"):
        response = number(np.exp)
    return TreeModel(trees, response, offset, accepts_infinity=True, categories=categories)


def _count_classes(model: Any) -> int:
    return len(getattr(model, "classes_", ()))


def _boosted(classes: int, scale: float = 1.0) -> Response | Multiclass:
    if classes > 2:
        return softmax(scale=scale, by_raw=True)
    return logistic(POSITIVE, decision=True) if classes else number()


def _tree(tree: Any, values: Floats, columns: Ints | None = None) -> Tree:
    """These trees cast to float32, then send a value left if it is at most a double."""
    column = tree.feature if columns is None else columns[np.maximum(tree.feature, 0)]
    with np.errstate(over="ignore"):
        nearest = tree.threshold.astype(np.float32)
    first_right = np.where(nearest > tree.threshold, nearest, above(nearest).astype(np.float32))
    return Tree(
        left=tree.children_left.astype(np.int64),
        right=tree.children_right.astype(np.int64),
        column=column.astype(np.int64),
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
    (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
    ),
    read_averaged,
)
register_reader(ensemble.IsolationForest, read_isolation_forest)
register_reader((ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor), read_adaboost)
register_reader(
    (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
    read_gradient_boosting,
)
register_reader(
    (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    read_histogram_boosting,
)
