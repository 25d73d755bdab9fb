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
from recopt.data.schema import Schema
from recopt.models.pipeline.computed import ComputedColumn, amounts_in
from recopt.models.pipeline.separable import inputs_of
from recopt.models.pipeline.trace import PipelineWalk, step_name
from recopt.numerics import Floats
from recopt.spec.arguments import Name
from recopt.spec.expressions import Expression, new
from recopt.spec.rules import Derived

_OPERATIONS = (operator.add, operator.sub, operator.mul, operator.truediv)
_MOST_LEAVES = 4
_MOST_INPUTS = 200
_MOST_SHOWN = 6


def about_mixed(
    step: Any, sample: Any, features: list[int], mixed: list[int], walk: PipelineWalk
) -> str:
    """A remedy for the outputs `mixed` of a step, whose inputs in `sample` follow `features`."""
    output = as_pandas(step.transform(copied(sample)))
    inputs: list[set[int]] = [set()] * output.shape[1]
    if isinstance(output, pd.DataFrame | np.ndarray) and len(set(features)) <= _MOST_INPUTS:
        with suppress(Exception):  # the message only gets less precise
            inputs = inputs_of(step.transform, sample, features)
    labels = _output_names(step, output)
    parts = []
    for k in mixed[:_MOST_SHOWN]:
        formula = None
        if len(inputs[k]) > 1:
            given = amounts_in(output, k)
            _require_no_wrong_formula(step, walk, inputs[k], given)
            formula = _formula_over(walk, inputs[k], given)
        parts.append(_about_column(walk.space.schema, k, labels[k], inputs[k], formula))
    if len(mixed) > len(parts):
        parts.append(f"and so on for {len(mixed) - len(parts)} more")
    return "; ".join(parts)


def _about_column(
    schema: Schema, k: int, label: Any, inputs: set[int], formula: Expression | None
) -> str:
    column = f"its output column {k if label is None else label!r}"
    name = f"computed_{k}" if label is None else label
    if name in schema.positions:
        name = f"computed_{name}"
    if formula is not None:
        return f"{column} is read if you add the rule {Derived(name, formula)!r}"
    shown = [repr(schema.features[i].name) for i in sorted(inputs)[:_MOST_SHOWN]]
    return (
        f"{column} depends on {', '.join(shown) or 'several columns'}; if it is + - * / over "
        f"features, add the rule Derived({name!r}, ...) with that formula"
    )


def _require_no_wrong_formula(
    step: Any, walk: PipelineWalk, inputs: set[int], given: Floats
) -> None:
    """Raise a `SpecError` if a `Derived` rule was meant for a mixed column, and does not match it.

    A rule is taken to be meant for it if it has the same `inputs`, and nothing else uses it.
    """
    space = walk.space
    used = {column.position for column in (*walk.known.columns, *walk.columns)}
    used |= {space.schema.positions[name] for each in space.compared for name in each.names}
    for i, derivation in space.derived.items():
        is_stated = not derivation.feature.is_hidden and not derivation.feature.columns
        is_unused = i not in used and len(space.rules_about[i]) == 1
        if is_stated and is_unused and set(derivation.operands) == inputs:
            column = ComputedColumn((step,), step_name(step), 0, derivation)
            column.matches(space.schema, walk.rows, given, must=True)


def _formula_over(walk: PipelineWalk, inputs: set[int], given: Floats) -> Expression | None:
    features = walk.space.schema.features
    if not all(_is_operand(features[i]) for i in inputs):
        return None
    return guessed_formula({features[i].name: walk.rows[:, i] for i in sorted(inputs)}, given)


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
    row = int(np.argmax(np.count_nonzero([output, *values.values()], axis=0)))  # the fewest zeros
    features: list[tuple[Any, Any]] = [(values[name][row], new(name)) for name in names]
    usual_constants = (1, 100, 12, 2, 1000, 1e-6, 1e-9)
    with_a_constant = [[*features, (np.float64(each), each)] for each in usual_constants]
    for leaves in (features, *with_a_constant):
        if len(leaves) <= _MOST_LEAVES:
            yield from (_built(tree) for value, tree in _trees(leaves) if value == output[row])


def _trees(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Every way to join the leaves by + - * /. Leaves and results are pairs of value and tree.

    A tree is a leaf's own expression, or a tuple of an operation and two trees.
    """
    if len(leaves) == 1:
        return leaves
    found = []
    for size in range(len(leaves) - 1, 0, -1):
        for chosen in combinations(range(len(leaves)), size):
            lefts = _trees([leaves[k] for k in chosen])
            rights = _trees([leaf for k, leaf in enumerate(leaves) if k not in chosen])
            for (left_value, left), (right_value, right) in product(lefts, rights):
                found += [
                    (join(left_value, right_value), (join, left, right)) for join in _OPERATIONS
                ]
    return found


def _built(tree: Any) -> Any:
    """The expression that a tree stands for."""
    if not isinstance(tree, tuple):
        return tree
    join, left, right = tree
    return join(_built(left), _built(right))
