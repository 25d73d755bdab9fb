"""The columns of `PolynomialFeatures` as derived features, whose rules nobody has to write."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recopt.models.parsed import UnreadableError
from recopt.models.wrappers import is_kind
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.expressions import OPERATIONS, new
from recopt.spec.rules import Implied

MOST_PRODUCTS = 100

Arithmetic = tuple[tuple[str, float], ...]  # operations with a constant, in their order


class UnstatedError(UnreadableError):
    """A step computes features that the space lacks. With these `rules`, it has them."""

    def __init__(self, rules: list[Implied]) -> None:
        # `Problem` adds the rules of a model's own steps, so only a member's are left to report.
        super().__init__("a member of the ensemble has a PolynomialFeatures step of its own")
        self.rules = rules


class Factor(NamedTuple):
    """An input of the step: a feature, after some arithmetic."""

    feature: int
    arithmetic: Arithmetic


def scaler_arithmetic(step: Any, j: int) -> Arithmetic:
    """What a scaler does to column j, in the order that it rounds in."""
    if is_kind(step, "MinMaxScaler"):
        parts = [("*", step.scale_), ("+", step.min_)]
    elif is_kind(step, "StandardScaler"):
        parts = [("-", step.mean_ if step.with_mean else None), ("/", step.scale_)]
    else:
        parts = [("-", getattr(step, "center_", None)), ("/", step.scale_)]
    return tuple((symbol, float(values[j])) for symbol, values in parts if values is not None)


def product_features(step: Any, space: Space, factor: Callable[[int], Factor]) -> dict[int, int]:
    """The derived feature of each output that is a product. `factor` describes an input."""
    terms = {k: np.repeat(np.arange(len(p)), p).tolist() for k, p in enumerate(step.powers_)}
    terms = {k: columns for k, columns in terms.items() if len(columns) > 1}
    if len(terms) > MOST_PRODUCTS:
        raise UnreadableError(
            f"the step PolynomialFeatures makes {len(terms):,} products, and at most "
            f"{MOST_PRODUCTS} are read"
        )
    rules: dict[Name, Implied] = {}

    def stated(name: str, expression: Any) -> str:
        rules[name] = Implied(name, expression)
        return name

    def scaled(j: int) -> Name:
        feature, arithmetic = factor(j)
        name = space.schema.features[feature].name
        text, expression = str(name), new(name)
        for symbol, constant in arithmetic:
            text = f"({text} {symbol} {constant!r})"
            expression = OPERATIONS[symbol](expression, constant)
        return stated(text, expression) if arithmetic else name

    def product(columns: Sequence[int]) -> Name:
        """scikit-learn multiplies the product of the later columns by the first."""
        first = scaled(columns[0])
        if len(columns) == 1:
            return first
        rest = product(columns[1:])
        return stated(f"({first} * {rest})", new(first) * new(rest))

    names, schema = {k: product(columns) for k, columns in terms.items()}, space.schema
    for name in rules.keys() & schema.positions.keys():
        if schema.features[schema.positions[name]].formula != rules[name]:
            raise UnreadableError(f"a product of PolynomialFeatures needs the name {name!r}")
    if unstated := [rule for name, rule in rules.items() if name not in schema.positions]:
        raise UnstatedError(unstated)
    return {k: schema.positions[name] for k, name in names.items()}
