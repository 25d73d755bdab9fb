"""optbinning's `Scorecard`, as one tree a variable.

Its points and its probability are two functions: they part under rounding, on an unseen category,
and under `binning_transform_params`. So each has tables of its own, which the card's own binning
fills in.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from optbinning import Scorecard

from recopt.errors import SpecError
from recopt.models.calling.custom_code import own_code_within
from recopt.models.pipeline.known.bins import bin_breaks, binned_columns, singled_out, unplain_bins
from recopt.models.readers.parsed import DenseModel, TreeModel, UnreadableError
from recopt.models.readers.registry import Calls, reader_of, register_reader
from recopt.models.readers.tables import table_tree
from recopt.models.structures.responses import DOUBLE_EPSILON, Response, number
from recopt.numerics import Floats, below


def read_probability(card: Any, inputs: Any) -> TreeModel:
    if found := own_code_within(card.estimator_):
        raise UnreadableError(found)
    metrics = {"metric_special": card._metric_special, "metric_missing": card._metric_missing}
    reader = reader_of(card.estimator_)
    binned = card.binning_process_.transform(inputs, **metrics)
    linear = reader.read(card.estimator_, binned) if reader and reader.read else None
    if not isinstance(linear, DenseModel) or not isinstance(linear.response, Response):
        name = type(card.estimator_).__name__
        raise UnreadableError(f"the Scorecard's {name} is not a linear model that can be read")
    [(weights, bias)] = linear.layers
    model = _tables(card, inputs, metrics, lambda k, evidence: weights[k, 0] * evidence)
    size = abs(bias[0]) + sum(np.abs(tree.value).max() for tree in model.trees)
    error = linear.error
    if linear.factors:  # a longer way to the same sum, as libsvm takes
        [factors] = linear.factors
        sizes = np.abs(np.asarray(binned, dtype=np.float64)).max(axis=0)
        for factor, _ in factors:
            sizes = sizes @ np.abs(factor)
        error += sum(len(factor) for factor, _ in factors) * DOUBLE_EPSILON * float(sizes[0])
    epsilon = DOUBLE_EPSILON + (error / size if error else 0.0)
    return replace(model, response=linear.response, offset=float(bias[0]), epsilon=epsilon)


def read_points(card: Any, inputs: Any) -> TreeModel:
    if getattr(card.score, "__func__", None) is not Scorecard.score:
        raise UnreadableError(f"{type(card).__name__} has a score of its own")
    table, names = card.table(), card.binning_process_.get_support(names=True)

    def points(k: int, bins: Any) -> Floats:
        return table.Points[table.Variable == names[k]].to_numpy(np.float64)[bins]

    metrics = {"metric": "indices", "metric_special": "empirical", "metric_missing": "empirical"}
    return replace(_tables(card, inputs, metrics, points), offset=np.ravel(card.intercept_).item())


def _tables(
    card: Any, inputs: Any, metrics: dict[str, Any], worth: Callable[[int, Any], Floats]
) -> TreeModel:
    """`worth(k, binned)` is what variable k adds, given what the binning makes of it."""
    process = card.binning_process_
    if why := unplain_bins(process):
        raise UnreadableError(why)
    edges, tried, categories = {}, {}, {}
    for j, binning in binned_columns(process, inputs).items():
        if binning.dtype == "numerical" or pd.api.types.is_numeric_dtype(inputs.iloc[:, j]):
            edges[j] = bin_breaks(binning)
            lowest = below(edges[j][:1]) if len(edges[j]) else [0.0]
            tried[j] = np.concatenate([lowest, edges[j], [np.nan]])
        else:
            labels = singled_out(binning)
            codes = {label: float(code) for code, label in enumerate(labels, start=1)}
            categories[j] = defaultdict(float, codes)  # an unseen category is not a missing one
            edges[j] = np.arange(1, len(labels) + 1, dtype=np.float64)
            tried[j] = np.array([object(), *labels, np.nan], dtype=object)
    size = max(map(len, tried.values()), default=0)
    frame = {inputs.columns[j]: np.resize(values, size) for j, values in tried.items()}
    binned = process.transform(pd.DataFrame(frame), **metrics).to_numpy()
    trees = [
        table_tree(worth(k, binned[: len(values), k]), {j: edges[j]})
        for k, (j, values) in enumerate(tried.items())
    ]
    return TreeModel(trees, number(), accepts_infinity=True, categories=categories)


def calls(card: Any) -> Calls:
    if not card._is_fitted:
        raise SpecError("The Scorecard is not fitted. Call its fit method first.")
    columns, estimator = list(card.binning_process_.variable_names), card.estimator_
    if not hasattr(estimator, "classes_"):
        return Calls(columns, (), score=lambda X: card.score(X))
    return Calls(
        columns,
        estimator.classes_,
        lambda X: card.predict(X),
        (lambda X: card.predict_proba(X)) if hasattr(estimator, "predict_proba") else None,
        lambda X: card.score(X),
    )


register_reader(Scorecard, read_probability, read_score=read_points, calls=calls)
