"""A `Scorecard`: a tree for each characteristic, or a linear model if some points are computed."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from recopt.models.files.pmml.branches import first_true
from recopt.models.files.pmml.columns import Column, chosen, constant, derived
from recopt.models.files.pmml.document import (
    COMMON,
    COMMON_ATTRIBUTES,
    children,
    number,
    understood,
)
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.logic import (
    COMPOUNDS,
    FALSE,
    MISSING_BIT,
    TRUE,
    UNLISTED_BIT,
    Compound,
    NumberTest,
    Predicate,
    Verdict,
    code_bit,
)
from recopt.models.files.pmml.predicates import PREDICATES, PredicateReader
from recopt.models.files.pmml.splitting import summed
from recopt.models.readers.parsed import DenseModel, TreeModel, UnreadableError
from recopt.models.structures import responses
from recopt.numerics import Floats

_FOR_REASONS = (
    *("useReasonCodes", "reasonCodeAlgorithm", "reasonCode", "baselineScore", "baselineMethod"),
)


def read_scorecard(
    element: Element, scope: Scope, classes: Sequence[str]
) -> TreeModel | DenseModel:
    attributes = ("initialScore", *_FOR_REASONS, *COMMON_ATTRIBUTES)
    understood(element, (*COMMON, "Characteristics"), attributes)
    if classes:
        raise UnreadableError("its Scorecard is a classifier")
    predicates = PredicateReader(element)
    characteristics = [
        _attributes(each, predicates, scope)
        for each in element.findall("Characteristics/Characteristic")
    ]
    offset = number(element, "initialScore", 0.0)
    if all(points.source is None for each in characteristics for _, points in each):
        routings = [
            first_true([(predicate, _leaf(points)) for predicate, points in each], None)
            for each in characteristics
        ]
        return summed(routings, responses.number(), offset)

    tested = scope.take_inputs()
    positions = [scope.position(_points(each, tested)) for each in characteristics]
    weights = np.bincount(positions, minlength=len(scope.shared.positions)).astype(np.float64)
    return DenseModel([(weights[:, None], np.array([offset]))], responses.number())


def _attributes(
    characteristic: Element, predicates: PredicateReader, scope: Scope
) -> list[tuple[Predicate, Column]]:
    """The predicate and the points of each attribute. The first that is true counts."""
    understood(characteristic, ("Attribute",), ("name", *_FOR_REASONS))
    found = []
    for attribute in children(characteristic):
        understood(attribute, (*PREDICATES, "ComplexPartialScore"), ("partialScore", "reasonCode"))
        predicate = predicates.of(attribute, scope)
        if isinstance(predicate, Compound):
            # Like an "or", pypmml's Scorecard does not count what is true by a surrogate.
            predicate = Compound("or", (predicate, FALSE))
        computed = attribute.find("ComplexPartialScore")
        if computed is None:
            points = constant(number(attribute, "partialScore"))
        else:
            points = scope.expressions.within(computed).converted("double")
        found.append((predicate, points))
    return found


def _leaf(points: Column) -> float | None:
    return None if np.isnan(points.value) else float(points.value)


def _points(attributes: list[tuple[Predicate, Column]], tested: Sequence[Column]) -> Column:
    """What a characteristic adds; missing where none of its attributes is true."""
    result = constant(None)
    try:
        for predicate, points in reversed(attributes):
            result = chosen(_verdicts(predicate, tested).is_in([TRUE.value]), points, result)
    except UnreadableError:
        raise UnreadableError(
            "its Scorecard has a ComplexPartialScore, and a Characteristic of several columns"
        ) from None
    return result


def _verdicts(predicate: Predicate, tested: Sequence[Column]) -> Column:
    """The number of the predicate's `Verdict`. Its tests refer to the `tested` columns."""
    if isinstance(predicate, Verdict):
        return constant(predicate.value)
    if isinstance(predicate, Compound):
        join = COMPOUNDS[predicate.operator]

        def joined(*parts: Floats) -> Floats:
            distinct, which = np.unique(np.column_stack(parts), axis=0, return_inverse=True)
            verdicts: list[Any] = [join(list(map(Verdict, row))) for row in distinct.tolist()]
            return np.array([each.value for each in verdicts], dtype=np.float64)[which.ravel()]

        parts = [_verdicts(part, tested) for part in predicate.parts]
        return derived(joined, parts, "double", "flat")
    column = tested[predicate.column]
    if isinstance(predicate, NumberTest):
        table = np.array([each.value for each in predicate.verdicts], dtype=np.float64)

        def by_size(values: Floats) -> Floats:
            verdicts = table[np.searchsorted(predicate.edges, values, side="right")]
            return np.where(np.isnan(values), predicate.if_missing.value, verdicts)

        return column.stepped(by_size, predicate.edges, "double")

    def of_code(code: float) -> float:
        if np.isnan(code):
            bit = MISSING_BIT
        elif code < 0:
            bit = UNLISTED_BIT
        else:
            bit = code_bit(int(code))
        return next(verdict.value for bits, verdict in predicate.verdicts if bits & bit)

    def by_code(codes: Floats) -> Floats:
        distinct, which = np.unique(codes, return_inverse=True)
        return np.array([of_code(code) for code in distinct], dtype=np.float64)[which]

    return column.stepped(by_code, (), "double")
