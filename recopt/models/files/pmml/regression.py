"""A `RegressionModel`, as a linear model over its fields."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from xml.etree.ElementTree import Element

import numpy as np
from scipy.special import expit, ndtr

from recopt.models.files.pmml.columns import Column, constant
from recopt.models.files.pmml.document import (
    COMMON,
    COMMON_ATTRIBUTES,
    children,
    number,
    required,
    understood,
)
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.functions import arithmetic, power
from recopt.models.files.pmml.values import as_number
from recopt.models.readers.parsed import DenseModel, UnreadableError
from recopt.models.structures import responses
from recopt.models.structures.responses import DOUBLE_EPSILON, Cutoff, Multiclass, Response
from recopt.numerics import Floats
from recopt.tolerances import TAIL_LINK_ROUNDING

_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "logit": expit,
    "probit": ndtr,
    "cloglog": lambda raw: 1 - np.exp(-np.exp(raw)),
    "loglog": lambda raw: np.exp(-np.exp(-raw)),
    "cauchit": lambda raw: 0.5 + np.arctan(raw) / np.pi,
}
_ATTRIBUTES = ("normalizationMethod", "modelType", "targetFieldName", *COMMON_ATTRIBUTES)


def read_regression(element: Element, scope: Scope, classes: Sequence[str]) -> DenseModel:
    understood(element, (*COMMON, "RegressionTable"), _ATTRIBUTES)
    tables = element.findall("RegressionTable")
    known: dict[tuple[str | None, ...], Column] = {}
    terms = [_terms(table, scope, known) for table in tables]
    # Inputs by tables, and a last row for the intercepts.
    values = np.zeros((max(len(scope.shared.positions), 1) + 1, len(tables)))
    for k, table in enumerate(tables):
        values[list(terms[k]), k] = list(terms[k].values())
        values[-1, k] = number(table, "intercept")
    method = element.get("normalizationMethod", "none")
    if classes and (method == "simplemax" or (method == "none" and len(classes) > 2)):
        raw, response = _as_probabilities(element, values, classes)
    else:
        mix, response = normalisation(element, classes)
        raw = values @ mix
    return DenseModel([(raw[:-1], raw[-1])], response)


def normalisation(element: Element, classes: Sequence[str]) -> tuple[Floats, Response | Multiclass]:
    """The weight of each RegressionTable in each raw score, and how the outputs follow."""
    method = element.get("normalizationMethod", "none")
    tables = element.findall("RegressionTable")
    if not classes:
        links = _LINKS | {"none": None, "softmax": expit, "exp": np.exp}
        if method not in links or method == "loglog":
            raise UnreadableError(f"pypmml gives no number under the normalizationMethod {method}")
        has_tail = method in ("probit", "cloglog", "cauchit")
        epsilon = TAIL_LINK_ROUNDING if has_tail else DOUBLE_EPSILON
        return np.eye(len(tables), 1), responses.number(links[method], epsilon=epsilon)
    order = _class_of_each(tables, classes)
    if method == "softmax":
        by_class = np.eye(len(classes))[order]
        if len(classes) > 2:
            return by_class, responses.softmax()
        return by_class[:, [1]] - by_class[:, [0]], responses.logistic(_more_likely(order[0]))
    if len(classes) > 2 or (method not in _LINKS and method != "none"):
        raise UnreadableError(
            f"the normalizationMethod {method} is not read for {len(classes)} classes"
        )
    # One table gives the probability of its class. pypmml takes the first if the last gives 0.
    is_empty = [not children(table) and number(table, "intercept") == 0 for table in tables]
    if method != "none" and not any(is_empty):
        raise UnreadableError(f"under the normalizationMethod {method}, neither table is empty")
    k = 0 if method == "none" or is_empty[1] else 1
    mix, cutoff = np.eye(2)[:, [k]], _more_likely(order[0])
    if method == "logit":
        return (mix if order[k] == 1 else -mix), responses.logistic(cutoff)
    link = _LINKS.get(method, lambda raw: np.clip(raw, 0.0, 1.0))
    sign = 1.0 if order[k] == 1 else -1.0  # so that the second class rises with the raw score

    def probability(raw: Floats, index: int) -> Floats:
        with np.errstate(over="ignore"):
            own = link(sign * raw)
        return own if index == order[k] else 1 - own

    return sign * mix, Response(cutoff, probability, noise=8 * DOUBLE_EPSILON)


def _more_likely(first: int) -> Cutoff:
    """A tie goes to the class of the `first` table."""
    return Cutoff("probability", 1, 0.5, inclusive=first == 1)


def _class_of_each(tables: Sequence[Element], classes: Sequence[str]) -> list[int]:
    """The position in `classes` of each table's class, which may be spelled "1.0" for "1"."""
    positions: dict[object, int] = {as_number(text): k for k, text in enumerate(classes)}
    positions |= {text: k for k, text in enumerate(classes)}
    texts = [required(table, "targetCategory") for table in tables]
    order = [positions.get(text, positions.get(as_number(text), -1)) for text in texts]
    if sorted(order) != list(range(len(classes))):
        raise UnreadableError("its RegressionModel does not have one table for each class")
    return order


def _as_probabilities(
    element: Element, values: Floats, classes: Sequence[str]
) -> tuple[Floats, Response | Multiclass]:
    """Tables whose values are probabilities, once they are made to add up to 1."""
    order = _class_of_each(element.findall("RegressionTable"), classes)
    if element.get("normalizationMethod") == "simplemax":
        *slopes, total = values.sum(axis=1)
        if np.any(slopes) or total == 0:
            raise UnreadableError("the normalizationMethod simplemax divides by a sum that varies")
        values = values / total
    else:
        rest = -values[:, :-1].sum(axis=1)
        rest[-1] += 1
        values = np.column_stack([values[:, :-1], rest])
    values = values[:, np.argsort(order)]
    if len(classes) > 2:
        return values, Multiclass("vote", noise=8 * DOUBLE_EPSILON)

    def probability(raw: Floats, index: int) -> Floats:
        return raw if index else 1 - raw

    return values[:, [1]], Response(_more_likely(order[0]), probability, noise=8 * DOUBLE_EPSILON)


def _terms(
    table: Element, scope: Scope, known: dict[tuple[str | None, ...], Column]
) -> dict[int, float]:
    """By the position of each input, its coefficient. The tables share the `known` predictors."""
    predictors = ("NumericPredictor", "CategoricalPredictor", "PredictorTerm")
    understood(table, predictors, ("intercept", "targetCategory"))
    terms: dict[int, float] = defaultdict(float)
    for predictor in children(table):
        key = (predictor.tag, *map(predictor.get, ("name", "value", "exponent")))
        if key not in known or predictor.tag == "PredictorTerm":
            known[key] = _predictor(predictor, scope)
        terms[scope.position(known[key])] += number(predictor, "coefficient")
    return terms


def _predictor(element: Element, scope: Scope) -> Column:
    if element.tag == "PredictorTerm":
        understood(element, ("FieldRef",), ("name", "coefficient"))
        factors = [scope.expressions.read(each) for each in children(element)]
        if len({each.source for each in factors}) != 1:
            raise UnreadableError("its PredictorTerm multiplies several columns")
        return reduce(lambda left, right: arithmetic("*", left, right), factors).converted("double")
    column = scope.field(required(element, "name"))
    if element.tag == "NumericPredictor":
        understood(element, (), ("name", "coefficient", "exponent"))
        exponent = number(element, "exponent", 1.0)
        if exponent == 0:  # a missing value stays missing
            return arithmetic("+", arithmetic("*", column, constant(0.0)), constant(1.0))
        return power(column, constant(exponent))
    understood(element, (), ("name", "coefficient", "value"))
    if column.is_mixed:
        raise UnreadableError("its CategoricalPredictor tests a field of no fixed dataType")
    return column.is_in([column.literal(required(element, "value"))])
