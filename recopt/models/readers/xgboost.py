"""XGBoost's estimators and bare Boosters, from the booster's JSON."""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.special
from scipy.special import expit
from xgboost import Booster, DMatrix, XGBModel

from recopt.errors import SpecError, warn
from recopt.models.readers.parsed import Tree, TreeModel, UnreadableError, single_edge
from recopt.models.readers.registry import Calls, register_reader
from recopt.models.structures.responses import (
    POSITIVE,
    SINGLE_EPSILON,
    Cutoff,
    Multiclass,
    Response,
    logistic,
    number,
    softmax,
)
from recopt.numerics import Floats
from recopt.spec.arguments import plain

LOGISTIC = ("binary:logistic", "reg:logistic")
_EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox")


class _NextKnownCodes(dict[Any, float]):
    """Where XGBoost accepts an unseen category, it takes it for the next known one in order."""

    def __missing__(self, label: Any) -> float:
        try:
            ordered = sorted(self)
            return self[ordered[bisect_left(ordered, label)]]
        except (IndexError, TypeError):
            return np.nan


def read_xgboost(model: Any, inputs: Any) -> TreeModel:
    is_bare = isinstance(model, Booster)
    learner = json.loads((model if is_bare else model.get_booster()).save_raw("json"))["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise UnreadableError("XGBoost's gblinear booster has no trees; use LogisticRegression")
    body = booster.get("gbtree", booster)["model"]
    count = len(body["trees"])
    if count and int(body["trees"][0]["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise UnreadableError("XGBoost's multi_output_tree is not read; use one_output_per_tree")
    if "best_iteration" in learner["attributes"] and not is_bare:  # only the wrapper stops there
        count = body["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = booster.get("weight_drop") or body.get("weight_drop") or [1.0] * count
    kept = zip(body["trees"][:count], weights, body["tree_info"], strict=False)
    trees = [replace(_tree(tree, weight), output=output) for tree, weight, output in kept]
    stated = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    bases = np.array(stated, dtype=np.float32)
    response, offset = _response(learner["objective"]["name"], bases.tolist())
    missing = np.float32(np.nan if is_bare or model.missing is None else model.missing)
    if is_bare:
        _check_for_lost_missing(trees, inputs)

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
    )


def booster_calls(booster: Booster) -> Calls:
    learner = json.loads(booster.save_config())["learner"]
    objective, best = learner["objective"]["name"], booster.attr("best_iteration")
    if best is not None and int(best) + 1 < booster.num_boosted_rounds():
        warn(
            f"The Booster stopped early, but its predict uses all {booster.num_boosted_rounds()} "
            f"rounds, and so does recopt. For the best ones, pass booster[:{int(best) + 1}]."
        )

    def predict(rows: Any, margin: bool = False) -> Any:
        return booster.predict(DMatrix(rows, enable_categorical=True), output_margin=margin)

    columns = booster.feature_names or booster.num_features()
    if not objective.startswith("multi:"):
        if objective in (*LOGISTIC, "binary:hinge"):
            return Calls(columns, [0, 1], probabilities=predict, score=predict)
        return Calls(columns, [], score=predict)
    classes = range(int(learner["learner_model_param"]["num_class"]))
    if objective == "multi:softprob":
        return Calls(columns, classes, probabilities=predict)
    return Calls(columns, classes, predict, lambda X: scipy.special.softmax(predict(X, True), 1))


def _check_for_lost_missing(trees: list[Tree], inputs: Any) -> None:
    """Warn or refuse if a bare Booster was fitted with missing values that `data` does not have.

    A column's missing values go both ways only if the training rows had some.
    """
    ways: dict[int, set[bool]] = defaultdict(set)
    for tree in trees:
        for node in np.flatnonzero(tree.left >= 0).tolist():
            if node not in tree.left_codes:
                ways[int(tree.column[node])].add(bool(tree.missing_left[node]))
    if scipy.sparse.issparse(inputs):
        return
    table = pd.DataFrame(inputs)
    full = [j for j in sorted(ways) if len(ways[j]) > 1 and not table.iloc[:, j].hasnans]
    for j in full:
        if (code := _code_in(table.iloc[:, j].to_numpy(np.float64))) is not None:
            raise SpecError(
                f"The Booster was fitted with missing values in column {table.columns[j]!r}, where "
                f"`data` has {code:g} and no NaN. A Booster does not keep missing=, so it would "
                f"take that for an amount. Load it into XGBClassifier(missing={code:g}) or "
                "XGBRegressor; if it is an amount, load it there without `missing`."
            )
    if full:
        warn(
            f"The Booster was fitted with missing values in column {table.columns[full[0]]!r}, and "
            "`data` has none there. A Booster does not keep missing=, so only NaN counts as "
            "missing. If a code stood for it, load the model into XGBClassifier(missing=code)."
        )


def _code_in(values: Floats) -> float | None:
    """An extreme value that looks like a code for a missing one, such as -1 or 9999."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return None
    for code, next_value in ((distinct[0], distinct[1]), (distinct[-1], distinct[-2])):
        is_only_negative = code < 0 <= next_value
        is_nines = abs(code) >= 99 and set(f"{abs(code):.0f}") == {"9"}
        looks_like_code = is_only_negative or (is_nines and abs(next_value) < abs(code) / 2)
        if looks_like_code and code % 1 == 0:
            return float(code)
    return None


def _response(objective: str, bases: list[float]) -> tuple[Response | Multiclass, Any]:
    """The response and the offset."""
    base = bases[0]
    if objective in LOGISTIC:
        response = replace(logistic(epsilon=SINGLE_EPSILON), number=expit)
        return response, single_logit(base)
    if objective == "binary:logitraw":
        cutoff = Cutoff("raw", 1, 0.5)
        response = Response(cutoff, lambda raw, i: raw if i else 1 - raw, noise=SINGLE_EPSILON)
        return replace(response, number=lambda raw: raw), base
    if objective == "binary:hinge":
        response = Response(POSITIVE, lambda raw, i: ((raw > 0) == bool(i)).astype(float))
        return replace(response, number=lambda raw: (raw > 0).astype(float)), base
    if objective.startswith("multi:"):
        return softmax(epsilon=SINGLE_EPSILON), bases
    if objective in _EXPONENTIAL:
        return number(np.exp, epsilon=SINGLE_EPSILON), math.log(base)
    return number(), base


def single_logit(share: float) -> float:
    """In float32, as XGBoost does it. Near a share of 1, the subtraction loses most digits."""
    least = np.float32(1e-6)  # XGBoost's own limit
    clipped = np.clip(np.float32(share), least, np.float32(1) - least)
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
            categories[column] = _NextKnownCodes(
                {plain(v): float(code) for code, v in enumerate(labels)}
            )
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


register_reader(XGBModel, read_xgboost)
register_reader(Booster, read_xgboost, calls=booster_calls)
