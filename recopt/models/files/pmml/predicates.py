"""Read PMML's predicates as tests of the columns that a model's fields become."""

import re
from collections import defaultdict
from collections.abc import Iterable
from math import inf, isfinite, isinf, nextafter
from typing import Any
from xml.etree.ElementTree import Element

from recopt.models.files.pmml.columns import Column
from recopt.models.files.pmml.document import understood
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.logic import (
    COMPOUNDS,
    FALSE,
    MISSING_BIT,
    TRUE,
    UNKNOWN,
    CodeTest,
    Compound,
    NumberTest,
    Predicate,
    Verdict,
    code_bit,
)
from recopt.models.readers.parsed import UnreadableError

PREDICATES = frozenset(
    {"SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False"}
)
_MOST_NESTED = 100  # compound predicates within each other

# The verdicts for a value that is below, at and above the predicate's own.
_ORDERS = {
    "lessThan": (TRUE, FALSE, FALSE),
    "lessOrEqual": (TRUE, TRUE, FALSE),
    "greaterThan": (FALSE, FALSE, TRUE),
    "greaterOrEqual": (FALSE, TRUE, TRUE),
}
_BY_SIZE = {**_ORDERS, "equal": (FALSE, TRUE, FALSE), "notEqual": (TRUE, FALSE, TRUE)}
# The verdicts for a listed value, for any other and for a missing one.
_MEMBERSHIPS = {
    "equal": (TRUE, FALSE, UNKNOWN),
    "notEqual": (FALSE, TRUE, UNKNOWN),
    "isIn": (TRUE, FALSE, UNKNOWN),
    "isNotIn": (FALSE, TRUE, UNKNOWN),
    "isMissing": (FALSE, FALSE, TRUE),
    "isNotMissing": (TRUE, TRUE, FALSE),
}
_JAVA_NUMBER = re.compile(r"[+-]?(Infinity|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)")
_ARRAY_ENTRY = re.compile(r'"((?:\\"|[^"])*)"|(\S+)')


def departures(model: Element) -> list[str]:
    """The predicates of a model that pypmml is known to score against the specification."""
    found = []
    if model.find(".//CompoundPredicate[@booleanOperator='xor']") is not None:
        found.append("takes every xor for false")
    if any(each.get("value") in ("INF", "-INF") for each in model.iter("SimplePredicate")):
        found.append("takes INF for no number, so that no value is below it")
    return found


class PredicateReader:
    """Reads the predicates within one model's element.

    A field that is text, or is never compared by size, is given codes; any other is cut at edges.
    """

    def __init__(self, model: Element) -> None:
        self._tests_of: dict[str, list[Element]] = defaultdict(list)
        for tag in ("SimplePredicate", "SimpleSetPredicate"):
            for element in model.iter(tag):
                self._tests_of[element.get("field", "")].append(element)
        self.count = sum(map(len, self._tests_of.values()))
        self._readers: dict[tuple[str, int], _FieldTests] = {}

    def of(self, parent: Element, scope: Scope) -> Predicate:
        """The predicate of a Node, a Segment or an Attribute."""
        for child in parent:
            if child.tag in PREDICATES:
                return self._read(child, scope, depth=0)
        raise UnreadableError(f"one <{parent.tag}> has no predicate")

    def _read(self, element: Element, scope: Scope, depth: int) -> Predicate:
        if element.tag in ("True", "False"):
            return TRUE if element.tag == "True" else FALSE
        if element.tag == "CompoundPredicate":
            understood(element, PREDICATES, {"booleanOperator"})
            operator = element.get("booleanOperator", "")
            if operator not in COMPOUNDS:
                raise UnreadableError(f"the booleanOperator {operator!r} is not understood")
            if depth > _MOST_NESTED:
                raise UnreadableError(f"it nests more than {_MOST_NESTED} <CompoundPredicate>s")
            parts = [each for each in element if each.tag in PREDICATES]
            return Compound(operator, tuple(self._read(each, scope, depth + 1) for each in parts))
        name = element.get("field", "")
        column = scope.field(name)
        key = name, id(column)
        if key not in self._readers:
            self._readers[key] = _FieldTests(name, column, scope, self._tests_of[name])
        return self._readers[key].read(element)


def refusal(scope: Scope) -> Predicate:
    """True where the MiningSchema of a segment's model leaves it without a result."""
    flags = (scope.position(flag) for flag in scope.refusals if flag not in scope.shared.guards)
    tests = tuple(NumberTest(position, (1.0,), (FALSE, TRUE), FALSE) for position in flags)
    return Compound("or", tests) if tests else FALSE


class _FieldTests:
    """Reads the simple predicates on one field, all of which are among `elements`."""

    def __init__(self, name: str, column: Column, scope: Scope, elements: list[Element]) -> None:
        self._name, self._column = name, column
        self._tests: dict[tuple[Any, ...], Predicate] = {}
        definition = scope.definition(name)
        self._is_category = definition is not None and definition.get("optype") != "continuous"
        self._declared = _declared_labels(definition, column) if self._is_category else []
        self._codes: dict[Any, int] | None = None
        is_ordered = any(_operator(each) in _ORDERS for each in elements)
        if self._declared:
            labels = self._declared
        elif column.is_text or self._is_category or not is_ordered:
            labels = [value for each in elements for value in self._values(each)]
        else:
            self._position = scope.position(column.exact)
            return
        self._codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        self._position = scope.position(column.coded(list(self._codes)))

    def read(self, element: Element) -> Predicate:
        key = *element.items(), element.findtext("Array")
        if key not in self._tests:
            self._tests[key] = self._read(element)
        return self._tests[key]

    def _read(self, element: Element) -> Predicate:
        if element.tag == "SimplePredicate":
            understood(element, set(), {"field", "operator", "value"})
        else:
            understood(element, {"Array"}, {"field", "booleanOperator"})
        operator, values = _operator(element), self._values(element)
        if operator in _BY_SIZE and self._is_category and self._column.data_type == "double":
            return self._real_category(operator, values)
        if operator in _ORDERS and not values:
            return self._constant(FALSE)
        if operator in _ORDERS:
            return self._ordered(values[0], *_ORDERS[operator])
        if operator not in _MEMBERSHIPS:
            raise UnreadableError(f"the operator {operator!r} of <{element.tag}> is not understood")
        if_listed, otherwise, if_missing = _MEMBERSHIPS[operator]
        if self._codes is not None:
            codes = {self._codes[value] for value in values if value in self._codes}
            return self._code_test(codes, if_listed, otherwise, if_missing)
        verdict_from = {-inf: otherwise}
        for value in sorted(filter(isfinite, values)):
            verdict_from[value], verdict_from[nextafter(value, inf)] = if_listed, otherwise
        return self._number_test(verdict_from, if_missing)

    def _constant(self, verdict: Verdict) -> Predicate:
        """`verdict`, unless the value is missing."""
        if self._codes is None:
            return self._number_test({-inf: verdict}, UNKNOWN)
        return self._code_test((), verdict, verdict, UNKNOWN)

    def _real_category(self, operator: str, values: list[Any]) -> Predicate:
        """pypmml compares such a category's code, and not its value, with the predicate's."""
        if not self._declared or not values:
            raise UnreadableError(
                f"the category {self._name!r} is a real number that a predicate compares with no "
                "declared <Value>, so pypmml's answers may depend on the order of the rows"
            )
        below, at, above = _BY_SIZE[operator]
        verdicts = [
            at if code == values[0] else below if code < values[0] else above
            for code in range(len(self._declared))
        ]
        chosen = (code for code, verdict in enumerate(verdicts) if verdict is TRUE)
        return self._code_test(chosen, TRUE, FALSE, UNKNOWN)

    def _ordered(self, value: Any, below: Verdict, at: Verdict, above: Verdict) -> Predicate:
        if self._codes is None:
            if isinf(value):  # beyond every value that a row can have
                return self._constant(below if value > 0 else above)
            verdict_from = {-inf: below, value: at, nextafter(value, inf): above}
            return self._number_test(verdict_from, UNKNOWN)
        if value not in self._declared:
            raise UnreadableError(
                f"a predicate compares the category {self._name!r} by size with {value!r}, which "
                "has no place among the <Value>s of a <DataField>"
            )
        # Categories are in the order of their declaration, even if they are whole numbers.
        stop = self._codes[value] + (at is below)
        return self._code_test(range(stop), below, above, UNKNOWN)

    def _number_test(self, verdict_from: dict[float, Verdict], if_missing: Verdict) -> Predicate:
        edges, verdicts = [], [verdict_from.pop(-inf)]
        for edge, verdict in verdict_from.items():
            if verdict is not verdicts[-1]:
                edges.append(edge)
                verdicts.append(verdict)
        return NumberTest(self._position, tuple(edges), tuple(verdicts), if_missing)

    def _code_test(
        self, codes: Iterable[int], if_listed: Verdict, otherwise: Verdict, if_missing: Verdict
    ) -> Predicate:
        listed, missing = sum(map(code_bit, codes)), MISSING_BIT
        if self._declared:  # pypmml has no code for any other value, and so takes it for missing
            missing = ~sum(map(code_bit, range(len(self._declared))))
        verdicts = (listed, if_listed), (~(listed | missing), otherwise), (missing, if_missing)
        return CodeTest(self._position, verdicts)

    def _values(self, element: Element) -> list[Any]:
        """What a predicate compares the field with, but for numbers that pypmml cannot parse."""
        if _operator(element) in ("isMissing", "isNotMissing"):
            return []
        column = self._column
        if element.tag == "SimplePredicate":
            texts = [element.get("value", "")]
            if not self._is_category:  # a fraction counts, even for a field of whole numbers
                if column.data_type in ("string", "boolean"):
                    raise UnreadableError(f"the {column.data_type} {self._name!r} is continuous")
                return [float(text) for text in texts if _is_java_number(text)]
        else:
            entries = _ARRAY_ENTRY.findall(element.findtext("Array", ""))
            texts = [bare or quoted.replace('\\"', '"') for quoted, bare in entries]
        if column.data_type in ("double", "integer"):
            texts = [text for text in texts if _is_java_number(text)]
        return [column.literal(text) for text in texts]


def _is_java_number(text: str) -> bool:
    """Whether Java parses it. It does not parse XML's own INF, which then equals no value."""
    return _JAVA_NUMBER.fullmatch(text.strip()) is not None


def _operator(element: Element) -> str:
    return element.get("operator") or element.get("booleanOperator", "")


def _declared_labels(field: Element | None, column: Column) -> list[Any]:
    """The valid values of a category, in their order."""
    if field is None:
        return []
    valid = (each for each in field.findall("Value") if each.get("property", "valid") == "valid")
    return list(dict.fromkeys(column.literal(each.get("value", "")) for each in valid))
