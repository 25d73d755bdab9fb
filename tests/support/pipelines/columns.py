"""Columns of every dtype, scale and kind of missing value, each with a short list of values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import recopt as ro


def pick(rng, *options):
    return options[rng.integers(len(options))]


@dataclass
class Column:
    """A cell is a position in `cells`: first the `values`, then the markers of a missing one.

    A `free` column may also move between its values, so brute force sees only part of it.
    """

    name: str
    kind: str  # "whole", "real", "free", "ordered" or "category"
    values: list
    dtype: Any
    missing: list = field(default_factory=list)
    rules: list = field(default_factory=list)
    unit: float = 1.0

    @property
    def is_number(self):
        return self.kind in ("whole", "real", "free")

    @property
    def cells(self):
        return self.values + self.missing

    def series(self, cells):
        return pd.Series(list(cells), dtype=self.dtype, name=self.name)

    def __str__(self):
        return f"{self.name}: {self.kind}, {self.dtype}, {self.cells}"


def whole(rng, name):
    origin = pick(rng, 0, 0, 0, 0, 1, -3, 1990, 2**24 - 2, 3 * 10**9)
    unit = pick(rng, 1, 1, 1, 1, 5, 1000)
    values = [origin + unit * k for k in range(rng.integers(3, 13))]
    dtypes = ["int64", "int64", "float64", "float64", "Int64", "object"]
    dtypes += ["float32", "int32"] if values[-1] < 2**24 else []
    dtypes += ["uint8"] if values[0] >= 0 and values[-1] < 256 else []
    rules = [ro.Step(name, unit)] if unit > 1 else []
    return Column(name, "whole", values, pick(rng, *dtypes), rules=rules, unit=unit)


def real(rng, name):
    unit = pick(rng, 0.1, 0.1, 0.375, 1.7, 1.1e-9, 3e-5, 123456.789)
    dtype = pick(rng, "float64", "float64", "float64", "float32", "float32", "Float64")
    steps = pick(rng, 0, 0, 0.5, -2, 40) + np.arange(rng.integers(3, 11))
    values = (unit * steps).astype(dtype.lower()).tolist()
    kind = pick(rng, "real", "free")
    rules = [ro.Real(name), *([ro.Allowed(name, values)] if kind == "real" else [])]
    return Column(name, kind, values, dtype, rules=rules, unit=unit)


def category(rng, name):
    words = pick(rng, list("abcde"), ["", "None", "nan", "é", " a"], ["10", "9", "x", "09", "Y"])
    words, codes = words[: rng.integers(2, 6)], [0, 1, 7, -2][: rng.integers(2, 5)]
    as_category = [ro.Categorical(name)]
    return pick(
        rng,
        Column(name, "category", words, "object"),
        Column(name, "category", words, "object"),
        Column(name, "category", words, pick(rng, "str", "string")),
        Column(name, "category", words, pd.CategoricalDtype(words)),
        Column(name, "ordered", words, pd.CategoricalDtype(words, ordered=True)),
        Column(name, "category", codes, pick(rng, "int64", "object", "float64"), rules=as_category),
        Column(name, "category", codes, pd.CategoricalDtype(codes)),
        Column(name, "ordered", [False, True], pick(rng, "bool", "bool", "boolean")),
    )


def draw_columns(rng):
    makers = [pick(rng, whole, real)]
    makers += [pick(rng, whole, real, category, category) for _ in range(rng.integers(1, 3))]
    columns = [make(rng, name) for make, name in zip(makers, ("m", "z", "a"), strict=False)]
    for column in columns:
        if rng.random() < 0.35:
            column.missing = _markers(rng, column)
    return [columns[k] for k in rng.permutation(len(columns))]


def _markers(rng, column):
    if column.dtype == "object":
        return pick(rng, [None], [np.nan], [np.nan] if column.is_number else [None, np.nan])
    if str(column.dtype) in ("Int64", "Float64", "string", "boolean"):
        return [pd.NA]
    return [np.nan] if str(column.dtype) in ("float64", "float32", "str", "category") else []


def draw_cells(rng, column, count):
    """Positions for a reference table: often with a stretch of the values left out."""
    size = len(column.values)
    chance = np.append(rng.random(size) + 0.3, [0.1 * size] * len(column.missing))
    if column.is_number and size > 4 and rng.random() < 0.4:
        start = rng.integers(size - 2)
        chance[start : start + rng.integers(1, size - 2)] = 0
    return rng.choice(len(chance), count, p=chance / chance.sum())


def table(columns, positions):
    pairs = zip(columns, positions.T, strict=True)
    return pd.concat([c.series(c.cells).take(at).reset_index(drop=True) for c, at in pairs], axis=1)
