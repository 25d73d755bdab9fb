"""Models kept as plain arrays, so that no library's version can change them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

import recopt as ro
from recopt import readers

TREE_ARRAYS = ("left", "right", "column", "edge", "missing_left", "value")


@dataclass(eq=False, repr=False)
class StoredModel:
    """`arrays` has either trees, padded to one size, or the layers of a network."""

    columns: list
    arrays: dict

    @property
    def has_trees(self):
        return "left" in self.arrays

    @property
    def layers(self):
        count = len(self.arrays) // 2
        return [(self.arrays[f"weights{k}"], self.arrays[f"bias{k}"]) for k in range(count)]

    @property
    def classes(self):
        last = self.arrays["value"] if self.has_trees else self.layers[-1][0]
        return list(range(max(last.shape[-1], 2)))

    def probabilities(self, table):
        rows = np.asarray(table, dtype=float)
        raw = self._sum_of_leaves(rows) if self.has_trees else self._last_layer(rows)
        return expit(raw[:, 0]) if raw.shape[1] == 1 else softmax(raw, axis=1)

    def _sum_of_leaves(self, rows):
        left, right, column, edge, missing_left, value = map(self.arrays.get, TREE_ARRAYS)
        tree = np.arange(len(left))
        node = np.zeros((len(rows), len(left)), dtype=int)
        while (is_split := left[tree, node] >= 0).any():
            seen = np.take_along_axis(rows, column[tree, node].astype(int), axis=1)
            goes_left = np.where(np.isnan(seen), missing_left[tree, node], seen < edge[tree, node])
            child = np.where(goes_left, left[tree, node], right[tree, node])
            node = np.where(is_split, child, node)
        return value[tree, node].sum(axis=1)

    def _last_layer(self, rows):
        *hidden, (last_weights, last_bias) = self.layers
        for weights, bias in hidden:
            rows = np.maximum(rows @ weights + bias, 0)
        return rows @ last_weights + last_bias


def _calls(model):
    return readers.Calls(model.columns, model.classes, probabilities=model.probabilities)


def _read(model, inputs):
    is_binary = len(model.classes) == 2
    response = readers.logistic() if is_binary else readers.softmax()
    if not model.has_trees:
        return readers.DenseModel(model.layers, response)
    trees = []
    for left, right, column, edge, missing_left, value in zip(
        *map(model.arrays.get, TREE_ARRAYS), strict=True
    ):
        size = max(left.max(), right.max(), 0) + 1
        links = (each[:size].astype(np.int64) for each in (left, right, column))
        values = value[:size, 0] if is_binary else value[:size]
        trees.append(readers.Tree(*links, edge[:size], missing_left[:size], values))
    return readers.TreeModel(trees, response, offset=0.0 if is_binary else [0.0] * 3)


ro.register_reader(StoredModel, _read, calls=_calls)
