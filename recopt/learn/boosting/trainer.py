"""Have XGBoost grow the trees, and take them back as arrays that predict without it."""

import json
from itertools import chain, pairwise
from typing import Any

import numpy as np

from recopt.errors import UnsupportedError
from recopt.learn.boosting.inputs import Inputs
from recopt.learn.boosting.loss import Loss
from recopt.learn.kernels.layout import BINS, MISSING, BinnedRows
from recopt.learn.nodes import ScoreTree
from recopt.learn.writing import SplitWriter
from recopt.numerics import Floats


def import_xgboost() -> Any:
    try:
        import xgboost
    except ImportError as error:
        raise UnsupportedError(
            "Fitting a RecourseBoostingClassifier needs XGBoost. Install it with: pip install "
            'xgboost (or, in a clone of recopt: pip install ".[boosting]")'
        ) from error
    return xgboost


def train(
    inputs: Inputs, bins: Any, loss: Loss, offset: float, rounds: int, settings: dict[str, Any]
) -> tuple[list[dict[str, Any]], Floats]:
    """XGBoost's trees for the points `bins`, features by rows; and the points' scores."""
    xgboost = import_xgboost()
    given = {"missing": MISSING, "max_bin": BINS, "nthread": settings["nthread"]}
    # A table with every value once gives every threshold, and spares XGBoost its search for them.
    cuts = xgboost.QuantileDMatrix(inputs.matrix(inputs.every_bin), **given)
    points = xgboost.QuantileDMatrix(inputs.matrix(bins), ref=cuts, **given)
    settings = settings | {"tree_method": "hist", "max_bin": BINS, "base_score": offset}
    if inputs.direction.any():
        settings["monotone_constraints"] = tuple(inputs.direction.tolist())
    booster = xgboost.train(settings, points, rounds, obj=lambda raw, _: loss.derivatives(raw))
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    return model["trees"], booster.predict(points, output_margin=True).astype(np.float64)


def written(
    trees: list[dict[str, Any]], inputs: Inputs, table: BinnedRows, writer: SplitWriter, sign: float
) -> list[ScoreTree]:
    """XGBoost's trees in the user's columns, with their leaves times `sign`."""

    def joined(field: str, dtype: Any) -> Any:
        return np.fromiter(chain.from_iterable(tree[field] for tree in trees), dtype)

    left, right = joined("left_children", np.int64), joined("right_children", np.int64)
    numbers = joined("split_conditions", np.float32)  # a split's threshold, or a leaf's value
    used = np.where(left < 0, 0, joined("split_indices", np.int64))  # each split's input
    feature, level = inputs.feature[used], inputs.level[used]
    # XGBoost sends left the values below its number.
    split_bin = np.ceil(np.clip(numbers, 0, BINS)).astype(np.int64) - 1
    missing_left = joined("default_left", bool)
    # Where no missing value says otherwise, one follows the heavier child.
    ends = np.cumsum([0, *(len(tree["left_children"]) for tree in trees)])
    roots = np.repeat(ends[:-1], np.diff(ends))  # children are numbered from their tree's root
    mass = joined("sum_hessian", np.float64)
    has_missing = (table.bins == MISSING).any(axis=1)[feature]
    missing_left = np.where(has_missing, missing_left, mass[roots + left] > mass[roots + right])
    missing_left = np.where(level < 0, missing_left, level == MISSING)
    # A split that sends every value left is written as one that sends the missing ones left.
    swapped = (left >= 0) & (level < 0) & (split_bin >= table.sizes[feature] - 1)
    split_bin = np.where(level < 0, split_bin, level)
    splits = writer.splits(
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        feature=feature,
        split_bin=np.where(swapped | (level == MISSING), -1, split_bin),
        missing_left=missing_left != swapped,
    )
    fields = vars(splits) | {
        "value": np.where(left < 0, sign * numbers.astype(np.float64), 0.0),
        "gain": joined("loss_changes", np.float64),
    }
    return [
        ScoreTree(**{name: values[start:stop].copy() for name, values in fields.items()})
        for start, stop in pairwise(ends)
    ]
