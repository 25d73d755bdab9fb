"""LightGBM's estimators and bare Boosters, from the booster's dump."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from lightgbm import Booster, LGBMClassifier, LGBMModel
from scipy.special import expit

from recopt.models.readers.parsed import Tree, TreeModel, UnreadableError
from recopt.models.readers.registry import Calls, register_reader
from recopt.models.structures.responses import Multiclass, Response, logistic, number, softmax
from recopt.numerics import Floats, above

_LINKS: dict[str, Callable[[Floats], Floats]] = {
    **dict.fromkeys(["poisson", "gamma", "tweedie"], np.exp),
    "sqrt": lambda raw: raw * np.abs(raw),
    "cross_entropy_lambda": lambda raw: np.log1p(np.exp(raw)),
}


def read_lightgbm(model: Any, inputs: Any) -> TreeModel:
    dump = getattr(model, "booster_", model).dump_model()
    response, outputs = _response(dump), dump["num_tree_per_iteration"]
    if isinstance(model, LGBMClassifier) and not _classes(dump):
        raise UnreadableError(f"LightGBM's objective {_objective(dump)!r} gives no probability")
    missing_types: dict[int, str] = {}
    trees = [
        replace(_tree(info["tree_structure"], missing_types), output=k % outputs)
        for k, info in enumerate(dump["tree_info"])
    ]
    casts = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iu"
    largest_zero = float(np.float32(1e-35))  # in a dense table, LightGBM reads less as 0

    def adjust(column: int, values: Floats) -> Floats:
        if casts:  # an array of integers is converted to float32
            values = values.astype(np.float32).astype(np.float64)
        is_zero = np.abs(values) <= largest_zero
        if not scipy.sparse.issparse(inputs):
            values = np.where(is_zero, 0.0, values)
        match missing_types.get(column):
            case "None":
                return np.where(np.isnan(values), 0.0, values)
            case "Zero":
                return np.where(is_zero, np.nan, values)
            case "categorical":
                return np.trunc(values)
        return values

    categories = _categories(dump, inputs)
    return TreeModel(trees, response, accepts_infinity=True, categories=categories, adjust=adjust)


def booster_calls(booster: Booster) -> Calls:
    """A Booster takes columns by position, so they are put in the order of its names."""
    dump, names = booster.dump_model(num_iteration=1), booster.feature_name()
    is_unnamed = names == [f"Column_{j}" for j in range(len(names))]
    return Calls(
        len(names) if is_unnamed else names,
        range(_classes(dump)),
        probabilities=booster.predict if _classes(dump) else None,
        score=booster.predict if dump["num_tree_per_iteration"] == 1 else None,
    )


def _objective(dump: dict[str, Any]) -> str:
    return dump.get("objective", "custom").split()[0]


def _classes(dump: dict[str, Any]) -> int:
    if _objective(dump) in ("binary", "cross_entropy"):
        return 2
    return dump["num_class"] if _objective(dump).startswith("multiclass") else 0


def _response(dump: dict[str, Any]) -> Response | Multiclass:
    """A random forest's raw score is a sum, and its link takes the mean over the iterations."""
    objective = _objective(dump)
    options = dict(word.partition(":")[::2] for word in dump.get("objective", "").split())
    rounds = len(dump["tree_info"]) // dump["num_tree_per_iteration"]
    voters = max(rounds, 1) if dump["average_output"] else 1
    slope = float(options.get("sigmoid", 1)) / voters
    if objective.startswith("multiclass"):
        response = softmax(scale=1 / slope)
        return response if objective == "multiclass" else replace(response, link="sigmoid")
    if _classes(dump):
        binary = logistic(slope=slope, decision=True)
        return replace(binary, number=lambda raw: expit(slope * raw), voters=voters)
    link = _LINKS.get("sqrt" if "sqrt" in options else objective, lambda raw: raw)
    return replace(number(lambda raw: link(raw / voters)), voters=voters)


def _tree(root: dict[str, Any], missing_types: dict[int, str]) -> Tree:
    """A nested tree in flat arrays. It notes each column's kind in `missing_types`."""
    nodes, left_codes = [root], {}
    fields: dict[str, list[Any]] = defaultdict(list)
    for position, node in enumerate(nodes):  # grows while it is walked
        if node.get("leaf_coeff") or "leaf_const" in node:
            raise UnreadableError("LightGBM's linear leaves (linear_tree=True) are not constant")
        is_split, is_categorical = "split_feature" in node, node.get("decision_type") == "=="
        fields["left"].append(len(nodes) if is_split else -1)
        fields["column"].append(node.get("split_feature", 0))
        fields["threshold"].append(0.0 if is_categorical else node.get("threshold", 0.0))
        fields["missing_left"].append(node.get("default_left", False) and not is_categorical)
        fields["value"].append(node.get("leaf_value", 0.0))
        if is_categorical:
            left_codes[position] = np.array(str(node["threshold"]).split("||"), dtype=np.float64)
        if is_split:
            kind = "categorical" if is_categorical else node["missing_type"]
            if missing_types.setdefault(node["split_feature"], kind) != kind:
                raise UnreadableError("LightGBM treats one column's missing values in two ways")
            nodes += [node["left_child"], node["right_child"]]
    left = np.array(fields["left"], dtype=np.int64)
    return Tree(
        left=left,
        right=left + 1,
        column=np.array(fields["column"], dtype=np.int64),
        edge=above(np.array(fields["threshold"], dtype=np.float64)),
        missing_left=np.array(fields["missing_left"], dtype=bool),
        value=np.array(fields["value"], dtype=np.float64),
        left_codes=left_codes,
    )


def _categories(dump: dict[str, Any], inputs: Any) -> dict[int, dict[Any, float]]:
    if not isinstance(inputs, pd.DataFrame):
        return {}
    dtypes = list(inputs.dtypes)
    columns = [j for j, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    stored = dump.get("pandas_categorical") or [list(dtypes[j].categories) for j in columns]
    return {
        column: {label: float(code) for code, label in enumerate(labels)}
        for column, labels in zip(columns, stored, strict=True)
    }


register_reader(LGBMModel, read_lightgbm)
register_reader(Booster, read_lightgbm, calls=booster_calls)
