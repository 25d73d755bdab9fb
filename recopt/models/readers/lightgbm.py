"""LightGBM classifiers, from the booster's dump."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from lightgbm import LGBMClassifier

from recopt.models.parsed import Tree, TreeModel, UnreadableError
from recopt.models.registry import register_reader
from recopt.models.responses import Cutoff, logistic
from recopt.space.numbers import Floats, above

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small in a dense table as 0


def read_lightgbm(model: Any, inputs: Any) -> TreeModel:
    dump = model.booster_.dump_model()
    objective, *options = dump.get("objective", "custom").split()
    if objective not in ("binary", "cross_entropy"):
        raise UnreadableError(f"LightGBM's objective {objective!r} is not a binary one")
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    missing_types: dict[int, str] = {}
    trees = [_tree(info["tree_structure"], missing_types) for info in dump["tree_info"]]
    if dump["average_output"]:
        slope /= len(trees)
    casts = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iu"

    def adjust(column: int, values: Floats) -> Floats:
        values = values.astype(np.float32).astype(np.float64) if casts else values
        is_zero = np.abs(values) <= _ZERO
        values = values if scipy.sparse.issparse(inputs) else np.where(is_zero, 0.0, values)
        match missing_types.get(column):
            case "None":
                return np.where(np.isnan(values), 0.0, values)
            case "Zero":
                return np.where(is_zero, np.nan, values)
            case "categorical":
                return np.trunc(values)
        return values

    response = logistic(Cutoff("probability", 1, 0.5), slope=slope, decision=True)
    categories = _categories(dump, inputs)
    return TreeModel(trees, response, accepts_infinity=True, categories=categories, adjust=adjust)


def _tree(root: dict[str, Any], missing_types: dict[int, str]) -> Tree:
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


register_reader(LGBMClassifier, read_lightgbm)
