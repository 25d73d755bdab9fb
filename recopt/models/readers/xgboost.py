"""XGBoost classifiers, from the booster's JSON."""

import json
import math
from bisect import bisect_left
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from xgboost import XGBClassifier

from recopt.models.parsed import Tree, TreeModel, UnreadableError, single_edge
from recopt.models.registry import register_reader
from recopt.models.responses import POSITIVE, SINGLE_EPSILON, Cutoff, Response, logistic
from recopt.space.numbers import Floats
from recopt.spec.arguments import plain

_LEAST_SHARE = np.float32(1e-6)


class _Codes(dict[Any, float]):
    """Where XGBoost accepts an unseen category, it takes it for the next known one in order."""

    def __missing__(self, label: Any) -> float:
        try:
            ordered = sorted(self)
            return self[ordered[bisect_left(ordered, label)]]
        except (IndexError, TypeError):
            return np.nan


def read_xgboost(model: Any, inputs: Any) -> TreeModel:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise UnreadableError("XGBoost's gblinear booster has no trees; use LogisticRegression")
    body = booster.get("gbtree", booster)["model"]
    count = len(body["trees"])
    if "best_iteration" in learner["attributes"]:  # the wrapper stops there; the booster does not
        count = body["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = booster.get("weight_drop") or body.get("weight_drop") or [1.0] * count
    trees = [_tree(t, w) for t, w in zip(body["trees"][:count], weights, strict=False)]
    base = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    response, offset, stated_offset = _response(learner["objective"]["name"], base)
    missing = np.float32(np.nan if model.missing is None else model.missing)

    def adjust(_: int, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(values.astype(np.float32) == missing, np.nan, values)

    return TreeModel(
        trees,
        response,
        offset,
        SINGLE_EPSILON,
        categories=_categories(body, inputs, float(missing)),
        adjust=adjust,
        pivot=float(np.nan_to_num(missing)),
        absent_is_missing=True,
        stated_offset=stated_offset,
    )


def _response(objective: str, base: float) -> tuple[Response, float, float | None]:
    """The response, the offset, and the offset before rounding."""
    if objective in ("binary:logistic", "reg:logistic"):
        cutoff = Cutoff("probability", 1, 0.5)
        return logistic(cutoff, epsilon=SINGLE_EPSILON), _single_logit(base), float(logit(base))
    if objective == "binary:logitraw":
        cutoff = Cutoff("raw", 1, 0.5)
        response = Response(cutoff, lambda raw, i: raw if i else 1 - raw, noise=SINGLE_EPSILON)
        return response, base, None
    if objective == "binary:hinge":
        return Response(POSITIVE, lambda raw, i: ((raw > 0) == bool(i)).astype(float)), base, None
    raise UnreadableError(f"XGBoost's objective {objective!r} is not a binary one")


def _single_logit(share: float) -> float:
    """In float32, as XGBoost does it. Near a share of 1, the subtraction loses most digits."""
    clipped = np.clip(np.float32(share), _LEAST_SHARE, np.float32(1) - _LEAST_SHARE)
    return -math.log(np.float32(1) / clipped - np.float32(1))


def _tree(tree: dict[str, Any], weight: float) -> Tree:
    left, right = (np.array(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    missing_left = np.array(tree["default_left"], dtype=bool)
    numbers = np.array(tree["split_conditions"], dtype=np.float32)
    left_codes = {}
    spans = (tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"])
    for node, start, size in zip(*spans, strict=True):
        # XGBoost sends the listed codes right, so the children change places.
        left_codes[node] = np.array(tree["categories"][start : start + size], dtype=np.float64)
        left[node], right[node], missing_left[node] = right[node], left[node], ~missing_left[node]
    return Tree(
        left=left,
        right=right,
        column=np.array(tree["split_indices"], dtype=np.int64),
        edge=single_edge(numbers),
        missing_left=missing_left,
        value=numbers.astype(np.float64) * float(np.float32(weight)),
        left_codes=left_codes,
    )


def _categories(body: dict[str, Any], inputs: Any, missing: float) -> dict[int, dict[Any, float]]:
    """DataFrames are recoded by the stored labels; without those, pandas' own codes count."""
    if not isinstance(inputs, pd.DataFrame):
        return {}
    stored = body.get("cats", {}).get("enc") or [{}] * inputs.shape[1]
    categories: dict[int, dict[Any, float]] = {}
    for column, (dtype, entry) in enumerate(zip(inputs.dtypes, stored, strict=True)):
        if isinstance(dtype, pd.CategoricalDtype):
            labels = _stored_labels(entry) or list(dtype.categories)
            if any("\ufffd" in str(label) for label in labels) or _is_cut(labels, dtype):
                labels = list(dtype.categories)
            categories[column] = _Codes({plain(v): float(code) for code, v in enumerate(labels)})
            # `missing` is compared with pandas' own codes, before they are recoded.
            if missing.is_integer() and 0 <= missing < len(dtype.categories):
                categories[column][plain(dtype.categories[int(missing)])] = np.nan
    return categories


def _stored_labels(entry: dict[str, Any]) -> list[Any]:
    if "offsets" not in entry:
        return entry.get("values", [])
    text, offsets = np.array(entry["values"]).astype(np.uint8).tobytes(), entry["offsets"]
    return [text[a:b].decode(errors="replace") for a, b in pairwise(offsets)]


def _is_cut(labels: list[Any], dtype: pd.CategoricalDtype) -> bool:
    """Some versions measure labels in characters but store bytes, which garbles accented ones."""
    is_accented = any(not str(label).isascii() for label in dtype.categories)
    return is_accented and not set(dtype.categories) <= set(labels)


register_reader(XGBClassifier, read_xgboost)
