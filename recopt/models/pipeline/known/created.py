"""The sums, products and ratios that feature-engine's creation steps add, as derived features."""

from typing import Any, NamedTuple

import numpy as np

from recopt.data.polars_frames import copied
from recopt.models.calling.custom_code import own_code
from recopt.models.pipeline.computed import amounts_in
from recopt.models.pipeline.known.effects import (
    SAME,
    ColumnEffect,
    class_in,
    names_in,
    through_effects,
)
from recopt.models.pipeline.known.products import MOST_PRODUCTS, StepFormulas, checked_columns
from recopt.models.pipeline.opaque_steps import through_opaque
from recopt.models.pipeline.trace import Path, Trace
from recopt.spec.arguments import Name

_RELATIVE = {"add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/"}
_AGGREGATES = {"sum": "+", "mean": "+", "prod": "*"}
_MOST_TERMS = 7  # NumPy adds longer rows in another order, and so rounds them otherwise


class Created(NamedTuple):
    """An output column: some inputs, by position, joined from the left by `symbol`."""

    symbol: str
    operands: tuple[int, ...]
    is_mean: bool = False


def creates_columns(step: Any) -> bool:
    return class_in("feature_engine", step) in ("MathFeatures", "RelativeFeatures")


def created_columns(step: Any, sample: Any, traces: list[Trace]) -> list[Created]:
    """The columns that a step adds; none unless all are plain arithmetic over plain numbers."""
    if not creates_columns(step) or own_code(step):
        return []
    position = {name: j for j, name in enumerate(names_in(sample, step))}
    variables = [position[name] for name in step.variables]
    functions = step.func if isinstance(step.func, list) else [step.func]
    if class_in("feature_engine", step) == "RelativeFeatures":
        if not set(functions) <= _RELATIVE.keys():
            return []
        references = [position[name] for name in step.reference]
        symbols = [_RELATIVE[function] for function in functions]
        if "/" in symbols and step.fill_value is not None:
            return []  # it takes a denominator of 0, which no derived feature does
        created = [Created(s, (v, r)) for s in symbols for r in references for v in variables]
    else:
        if not set(functions) <= _AGGREGATES.keys() or len(variables) > _MOST_TERMS:
            return []
        created = [Created(_AGGREGATES[f], tuple(variables), f == "mean") for f in functions]
    operands = {j for each in created for j in each.operands}
    dtypes = list(sample.dtypes) if hasattr(sample, "dtypes") else [sample.dtype] * len(traces)
    is_plain = all(traces[j].is_affine and dtypes[j] in (np.float64, np.int64) for j in operands)
    overwrites = not position.keys().isdisjoint(step._get_new_features_name())
    return created if is_plain and not overwrites and len(created) <= MOST_PRODUCTS else []


def through_created(
    step: Any, created: list[Created], sample: Any, traces: list[Trace], path: Path
) -> list[Trace]:
    """The traces of the step's inputs, unless it drops the operands, and of what it `created`."""
    walk, schema = path.walk, path.walk.space.schema
    input_names = names_in(sample, step)
    kept = [input_names.index(name) for name in step.feature_names_in_]
    if step.drop_original:
        kept = [j for j in kept if not any(j in each.operands for each in created)]

    formulas = StepFormulas(step, schema, traces)
    names = {k: _stated(formulas, each) for k, each in enumerate(created, start=len(kept))}
    if missing := formulas.missing_rules():
        if not walk.gathers_rules:
            # No rules are added for an ensemble's member, but the user may have stated them.
            return through_opaque(step, sample, traces, path)
        walk.unstated += missing
        return []  # this walk ends; the problem adds those rules, and walks again
    features = {k: schema.positions[name] for k, name in names.items()}
    if not walk.known.of(step):
        output = step.transform(copied(sample))
        amounts = np.column_stack([amounts_in(output, k) for k in range(output.shape[1])])
        walk.columns += checked_columns(step, path, amounts, features)
    # The step raises an error on a denominator of 0, so that value gets a piece of its own.
    at_zero = ColumnEffect("flat", np.zeros(1))
    denominators = [(each.operands[1], at_zero) for each in created if each.symbol == "/"]
    passed = through_effects(step, [(j, SAME) for j in kept] + denominators, traces, path)
    return passed[: len(kept)] + [Trace(i, is_numeric=True) for i in features.values()]


def _stated(formulas: StepFormulas, column: Created) -> Name:
    """Write the rules of a column, and return the name of its feature."""
    name = formulas.input(column.operands[0])
    for j in column.operands[1:]:
        name = formulas.joined(name, column.symbol, formulas.input(j))
    if column.is_mean:
        return formulas.scaled(name, (("/", float(len(column.operands))),))
    return name
