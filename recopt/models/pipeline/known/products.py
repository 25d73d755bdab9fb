"""Columns that known steps compute, as derived features whose rules nobody has to write."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recopt.models.calling.wrappers import is_kind
from recopt.models.readers.parsed import UnreadableError
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.expressions import OPERATIONS, new
from recopt.spec.rules import Implied

MOST_PRODUCTS = 100

Arithmetic = tuple[tuple[str, float], ...]  # operations with a constant, in their order


class UnstatedError(UnreadableError):
    """A step computes features that the space lacks. With these `rules`, it has them."""

    def __init__(self, title: str, rules: list[Implied]) -> None:
        # `Problem` adds the rules of a model's own steps, so only a member's are left to report.
        super().__init__(f"a member of the ensemble has a {title} step of its own")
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


class Formulas:
    """The rules of the derived features that a step computes. `factor` describes an input."""

    def __init__(self, step: Any, space: Space, factor: Callable[[int], Factor]) -> None:
        self.title, self.schema, self.factor = type(step).__name__, space.schema, factor
        self.rules: dict[Name, Implied] = {}

    def input(self, j: int) -> Name:
        """The feature that is the step's input j."""
        feature, arithmetic = self.factor(j)
        return self.scaled(self.schema.features[feature].name, arithmetic)

    def scaled(self, name: Name, arithmetic: Arithmetic) -> Name:
        text, expression = str(name), new(name)
        for symbol, constant in arithmetic:
            text = f"({text} {symbol} {constant!r})"
            expression = OPERATIONS[symbol](expression, constant)
        return self._stated(text, expression) if arithmetic else name

    def joined(self, first: Name, symbol: str, second: Name) -> Name:
        expression = OPERATIONS[symbol](new(first), new(second))
        return self._stated(f"({first} {symbol} {second})", expression)

    def positions(self, names: dict[int, Name]) -> dict[int, int]:
        """The position of each of these features, once the space has all the rules."""
        schema, rules = self.schema, self.rules
        for name in rules.keys() & schema.positions.keys():
            if schema.features[schema.positions[name]].formula != rules[name]:
                raise UnreadableError(f"a column of {self.title} needs the name {name!r}")
        if unstated := [rule for name, rule in rules.items() if name not in schema.positions]:
            raise UnstatedError(self.title, unstated)
        return {k: schema.positions[name] for k, name in names.items()}

    def _stated(self, name: str, expression: Any) -> str:
        self.rules[name] = Implied(name, expression)
        return name


def product_features(step: Any, space: Space, factor: Callable[[int], Factor]) -> dict[int, int]:
    """The derived feature of each output that is a product. `factor` describes an input."""
    terms = {k: np.repeat(np.arange(len(p)), p).tolist() for k, p in enumerate(step.powers_)}
    terms = {k: columns for k, columns in terms.items() if len(columns) > 1}
    if len(terms) > MOST_PRODUCTS:
        raise UnreadableError(
            f"the step PolynomialFeatures makes {len(terms):,} products, and at most "
            f"{MOST_PRODUCTS} are read"
        )
    formulas = Formulas(step, space, factor)

    def product(columns: Sequence[int]) -> Name:
        """scikit-learn multiplies the product of the later columns by the first."""
        first = formulas.input(columns[0])
        return first if len(columns) == 1 else formulas.joined(first, "*", product(columns[1:]))

    return formulas.positions({k: product(columns) for k, columns in terms.items()})
