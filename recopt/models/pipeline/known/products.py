"""Columns that known steps compute, as derived features whose rules nobody has to write."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from recopt.data.polars_frames import copied
from recopt.data.schema import Schema
from recopt.models.calling.custom_code import own_code
from recopt.models.calling.wrappers import is_kind
from recopt.models.pipeline.computed import ComputedColumn, amounts_in
from recopt.models.pipeline.trace import Arithmetic, Path, Trace, unreadable_step
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import differs
from recopt.spec.arguments import Name
from recopt.spec.expressions import OPERATIONS, new
from recopt.spec.rules import Implied

MOST_PRODUCTS = 100


class StepFormulas:
    """Writes the rules of the derived features that a step computes from its inputs.

    Each feature is one operation or one rescaling, and is named by its formula. The methods that
    add a rule return that name.
    """

    def __init__(self, step: Any, schema: Schema, traces: Sequence[Trace]) -> None:
        self._step, self._schema, self._traces = step, schema, traces
        self._rules: dict[Name, Implied] = {}

    def input(self, j: int) -> Name:
        """The step's input j, which must be a number as it is or rescaled."""
        trace = self._traces[j]
        name = self._schema.features[trace.feature].name
        if not trace.is_affine:
            raise unreadable_step(
                self._step,
                f"multiplies a column that is not the number {name!r}, as it is or rescaled",
            )
        return self.scaled(name, trace.arithmetic)

    def scaled(self, name: Name, arithmetic: Arithmetic) -> Name:
        if not arithmetic:
            return name
        text, expression = str(name), new(name)
        for symbol, constant in arithmetic:
            text = f"({text} {symbol} {constant!r})"
            expression = OPERATIONS[symbol](expression, constant)
        return self._added(text, expression)

    def joined(self, first: Name, symbol: str, second: Name) -> Name:
        expression = OPERATIONS[symbol](new(first), new(second))
        return self._added(f"({first} {symbol} {second})", expression)

    def missing_rules(self) -> list[Implied]:
        """The rules so far whose features the schema lacks."""
        schema, missing = self._schema, []
        for name, rule in self._rules.items():
            if name not in schema.positions:
                missing.append(rule)
            elif schema.features[schema.positions[name]].formula != rule:
                title = type(self._step).__name__
                raise UnreadableError(f"a column of {title} needs the name {name!r}")
        return missing

    def _added(self, name: str, expression: Any) -> str:
        self._rules[name] = Implied(name, expression)
        return name


def multiplies(step: Any, traces: list[Trace]) -> bool:
    """Whether `step` is a `PolynomialFeatures` whose products can be written as formulas.

    Behind the user's own code, products are probed like any other computed column.
    """
    is_plain = is_kind(step, "PolynomialFeatures") and not own_code(step)
    return is_plain and not any(trace.opaque for trace in traces)


def through_products(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    """The traces of a `PolynomialFeatures`' outputs. Each product is a derived feature."""
    if scipy.sparse.issparse(sample):
        raise unreadable_step(step, "takes a sparse matrix")
    walk, schema = path.walk, path.walk.space.schema
    formulas = StepFormulas(step, schema, traces)
    names = {k: _product(formulas, factors) for k, factors in _factors_of_products(step).items()}
    if missing := formulas.missing_rules():
        if not walk.gathers_rules:
            # `Problem` has added the rules of the model's own steps, so this one is a member's.
            raise UnreadableError(
                f"a member of the ensemble has a {type(step).__name__} step of its own"
            )
        walk.unstated += missing
        return []
    features = {k: schema.positions[name] for k, name in names.items()}
    if not walk.known.of(step):
        walk.columns += checked_columns(step, path, step.transform(copied(sample)), features)
    result = []
    for k, powers in enumerate(step.powers_):
        if k in features:
            result.append(Trace(features[k], is_numeric=True))
        elif powers.any():
            result.append(traces[powers.argmax()])
        else:  # the column of ones counts as a flat function of any feature
            result.append(replace(traces[0], is_raw=False, is_stepwise=True))
    return result


def checked_columns(
    step: Any, path: Path, output: Any, features: Mapping[int, int]
) -> list[ComputedColumn]:
    """Each output k of a known step as the derived feature ``features[k]``, which it must equal."""
    title, route, walk = type(step).__name__, (*path.route, step), path.walk
    columns = []
    for k, i in features.items():
        expected = walk.rows[:, i]
        is_off = differs(amounts_in(output, k), expected) & ~np.isnan(expected)
        if is_off.any() or np.asarray(output[:1]).dtype != np.float64:
            raise UnreadableError(
                f"the step {title}, or one before it, does not compute in float64; convert "
                "the table's numbers to that"
            )
        columns.append(ComputedColumn(route, title, k, walk.space.derived[i]))
    return columns


def _factors_of_products(step: Any) -> dict[int, list[int]]:
    """For each output that is a product, its inputs. One that is squared is listed twice."""
    products = {}
    for k, powers in enumerate(step.powers_):
        if powers.sum() > 1:
            products[k] = np.repeat(np.arange(len(powers)), powers).tolist()
    if len(products) > MOST_PRODUCTS:
        raise UnreadableError(
            f"the step PolynomialFeatures makes {len(products):,} products, and at most "
            f"{MOST_PRODUCTS} are read"
        )
    return products


def _product(formulas: StepFormulas, factors: Sequence[int]) -> Name:
    """scikit-learn multiplies the product of the later columns by the first, and so does this."""
    first = formulas.input(factors[0])
    if len(factors) == 1:
        return first
    return formulas.joined(first, "*", _product(formulas, factors[1:]))
