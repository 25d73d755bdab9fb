"""Say which columns a step mixes, and guess the `Derived` rules that would make it readable."""

import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.features import Feature
from recopt.data.polars_frames import as_pandas, copied
from recopt.models.pipeline.computed import Computed, amounts_in
from recopt.models.pipeline.separable import inputs_of
from recopt.numerics import Floats
from recopt.spec.arguments import Name
from recopt.spec.expressions import Expression, new
from recopt.spec.rules import Derived

_OPERATIONS = (operator.add, operator.sub, operator.mul, operator.truediv)
_CONSTANTS = (1, 100, 12, 2, 1000, 1e-6, 1e-9)
_MOST_LEAVES, _MOST_INPUTS, _MOST_SHOWN = 4, 200, 6


def about_mixed(
    step: Any, title: str, sample: Any, features: list[int], mixed: list[int], computed: Computed
) -> str:
    """Words about the outputs `mixed` of a step, whose inputs in `sample` follow `features`."""
    output, schema = as_pandas(step.transform(copied(sample))), computed.space.schema
    inputs: list[set[int]] = [set()] * output.shape[1]
    if isinstance(output, pd.DataFrame | np.ndarray) and len(set(features)) <= _MOST_INPUTS:
        with suppress(Exception):
            inputs = inputs_of(step.transform, sample, features)
    names, parts = _output_names(step, output), []
    for k in mixed[:_MOST_SHOWN]:
        read = {schema.features[i].name: computed.rows[:, i] for i in sorted(inputs[k])}
        formula = None
        if len(read) > 1:
            computed.require_other_purpose(title, inputs[k], amounts_in(output, k))
        if len(read) > 1 and all(_is_operand(schema.features[i]) for i in inputs[k]):
            formula = guessed_formula(read, amounts_in(output, k))
        column = f"its output column {k if names[k] is None else names[k]!r}"
        name = f"computed_{k}" if names[k] is None else names[k]
        name = f"computed_{name}" if name in schema.positions else name
        if formula is not None:
            parts.append(f"{column} is read if you add the rule {Derived(name, formula)!r}")
        else:
            sources = ", ".join(map(repr, list(read)[:_MOST_SHOWN])) or "several columns"
            parts.append(
                f"{column} depends on {sources}; if it is + - * / over features, add the rule "
                f"Derived({name!r}, ...) with that formula"
            )
    more = [f"and so on for {len(mixed) - len(parts)} more"] * (len(mixed) > len(parts))
    return "; ".join(parts + more)


def _is_operand(feature: Feature) -> bool:
    return feature.is_ordered and feature.encoding == "plain"


def _output_names(step: Any, output: Any) -> list[Any]:
    if hasattr(output, "columns"):
        return list(output.columns)
    with suppress(Exception):
        return step.get_feature_names_out().tolist()
    return [None] * output.shape[1]


def guessed_formula(inputs: Mapping[Name, Floats], output: Floats) -> Expression | None:
    """Arithmetic that gives `output` bit for bit, with each input and one usual constant once."""
    usable = np.isfinite([output, *inputs.values()]).all(axis=0)
    values = {name: column[usable] for name, column in inputs.items()}
    if usable.sum() < 3:
        return None
    with np.errstate(all="ignore"):
        for formula in _candidates(values, output[usable]):
            computed = formula.evaluate(lambda term: values[term.name])
            if ((computed == output[usable]) | ~np.isfinite(computed)).all():
                return formula
    return None


def _candidates(values: Mapping[Name, Floats], output: Floats) -> Iterator[Expression]:
    """Formulas that fit one ordinary row."""
    names = list(values)
    total = reduce(operator.add, map(new, names))
    yield from (total, total / len(names))
    at = int(np.argmax(np.count_nonzero([output, *values.values()], axis=0)))
    leaves = [(values[name][at], new(name)) for name in names]
    extras = [[], *([(np.float64(c), c)] for c in _CONSTANTS)]
    for each in (leaves + extra for extra in extras if len(leaves + extra) <= _MOST_LEAVES):
        yield from (_built(tree) for value, tree in _trees(each) if value == output[at])


def _trees(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Every way to join the leaves, each a value and its tree."""
    found = leaves if len(leaves) == 1 else []
    for size in range(len(leaves) - 1, 0, -1):
        for chosen in combinations(range(len(leaves)), size):
            left = _trees([leaves[k] for k in chosen])
            right = _trees([leaf for k, leaf in enumerate(leaves) if k not in chosen])
            for (a, first), (b, second), join in product(left, right, _OPERATIONS):
                found.append((join(a, b), (join, first, second)))
    return found


def _built(tree: Any) -> Any:
    return tree[0](_built(tree[1]), _built(tree[2])) if isinstance(tree, tuple) else tree
