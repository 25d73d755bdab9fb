"""Read a model chain: ensembles of trees, whose outputs feed a <RegressionModel>."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Literal, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

from recopt.models.files.pmml.branches import followed_by
from recopt.models.files.pmml.document import COMMON, COMMON_ATTRIBUTES, number, understood
from recopt.models.files.pmml.ensembles import TreeSum, trees_of_totals
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.logic import TRUE
from recopt.models.files.pmml.mining import Ensembles, model_in, require_real, segmentation_of
from recopt.models.files.pmml.regression import normalisation
from recopt.models.files.pmml.targets import rescaling
from recopt.models.files.pmml.trees import Classified, ClassList
from recopt.models.readers.parsed import TreeModel, UnreadableError


class Curved(NamedTuple):
    """A function of a sum of trees, on the way to a link that an exporter has spelled out."""

    curve: Literal["exp", "1 + exp", "sigmoid"]
    total: TreeSum


Quantity: TypeAlias = TreeSum | Curved

# The normalizationMethod that does at once what a curve and another method do in turn.
_WITH_CURVE = {
    ("sigmoid", "none"): "logit",
    ("exp", "none"): "exp",
    ("exp", "simplemax"): "softmax",
}
_MOST_NESTED = 50  # expressions and functions within each other


class Chain:
    """The `last` model of a chain, and the outputs of those before it."""

    def __init__(self, ensembles: Ensembles, model: Element, scope: Scope) -> None:
        self._ensembles, self._outer = ensembles, scope
        # What cannot be read is an error only once it is used, since only then does it matter.
        self._outputs: dict[str, Quantity | UnreadableError] = {}
        segments = segmentation_of(model).findall("Segment")
        if any(ensembles.predicates.of(each, scope) is not TRUE for each in segments):
            raise UnreadableError("a <Segment> of its modelChain has a predicate")
        *earlier, self.last = map(model_in, segments)
        for each in earlier:
            self._add_outputs(each)

    def total(self) -> TreeSum:
        """The number that the chain ends in, which must be a sum of trees."""
        result = self._predicted(self.last)
        if isinstance(result, Curved):
            raise UnreadableError(f"it goes on from the {result.curve} of a sum of trees")
        return result

    def through_regression(self, classes: Sequence[str]) -> TreeModel:
        """The whole model, if the `last` is a <RegressionModel>."""
        tables, last = self._tables(self.last), copy(self.last)
        if isinstance(tables[0], Curved):
            method = last.get("normalizationMethod", "none")
            # Of two classes, the second has what the first leaves.
            needed = tables[:1] if len(tables) == 2 and method == "none" else tables
            curves = {each.curve if isinstance(each, Curved) else None for each in needed}
            if len(curves) == 1 and (tables[0].curve, method) in _WITH_CURVE:
                last.attrib = {**last.attrib}
                last.set("normalizationMethod", _WITH_CURVE[tables[0].curve, method])
                tables = [each.total if isinstance(each, Curved) else each for each in tables]
        totals = [_straight(each, "its <RegressionModel>") for each in tables]
        mix, response = normalisation(last, classes)
        scores = [
            sum(map(TreeSum.times, totals, weights.tolist()), self._required(self.last))
            for weights in mix.T
        ]
        return trees_of_totals(scores, response, self._ensembles.unfolder)

    def _add_outputs(self, model: Element) -> None:
        for output in model.iterfind("Output/OutputField"):
            try:
                self._outputs[output.get("name", "")] = self._output(model, output)
            except UnreadableError as error:
                self._outputs[output.get("name", "")] = error

    def _output(self, model: Element, output: Element) -> Quantity:
        require_real(output)
        feature = output.get("feature", "predictedValue")
        is_regression = model.get("functionName") == "regression"
        if feature == "predictedValue" and is_regression:
            return self._predicted(model)
        if feature == "probability" and "value" in output.attrib and not is_regression:
            return self._probability(model, output.attrib["value"])
        if feature == "transformedValue" and "segmentId" not in output.attrib:
            return self._expression(_only_child(output), self._outputs, depth=0)
        raise UnreadableError(
            f"its modelChain hands on {output.get('name')!r}, the {feature} of a "
            f"{model.get('functionName')} model, which is not read"
        )

    def _predicted(self, model: Element) -> Quantity:
        if model.tag != "RegressionModel":
            return self._ensembles.predicted(model, self._outer.within(model))
        method = model.get("normalizationMethod", "none")
        total = _straight(self._tables(model)[0], "a <RegressionModel>") + self._required(model)
        factor, constant = rescaling(model)
        if method == "none":
            return total.times(factor) + TreeSum(offset=constant)
        if method not in ("exp", "logit") or (factor, constant) != (1, 0):
            raise UnreadableError(f"its modelChain goes on from the normalizationMethod {method!r}")
        return Curved("exp" if method == "exp" else "sigmoid", total)

    def _probability(self, model: Element, label: str) -> TreeSum:
        named = (each.get("score") for each in model.iter("Node"))
        counted = (each.get("value") for each in model.iter("ScoreDistribution"))
        classes = ClassList(
            [each for each in dict.fromkeys([*counted, *named]) if each is not None]
        )
        position = classes.position(label)
        poll = self._ensembles.poll(model, self._outer.within(model), classes)

        def share(result: Classified | None) -> float | None:
            if result is not None and not result.is_complete:
                raise UnreadableError("its modelChain needs a <ScoreDistribution> that is lacking")
            return None if result is None else result.shares[position]

        weights = {
            followed_by(routing, share): weight / poll.scale for routing, weight in poll.terms
        }
        return TreeSum(weights, is_rescaled=True)

    def _tables(self, model: Element) -> list[Quantity]:
        """The value of each <RegressionTable>."""
        attributes = {*COMMON_ATTRIBUTES, "normalizationMethod", "modelType", "targetFieldName"}
        understood(model, {*COMMON, "RegressionTable"}, attributes)
        tables: list[Quantity] = []
        for table in model.findall("RegressionTable"):
            understood(table, {"NumericPredictor"}, {"intercept", "targetCategory"})
            value: Quantity = TreeSum(offset=number(table, "intercept", 0.0))
            for term in table.findall("NumericPredictor"):
                understood(term, set(), {"name", "coefficient", "exponent"})
                if number(term, "exponent", 1.0) != 1:
                    raise UnreadableError("its modelChain takes a power of a sum of trees")
                factor = TreeSum(offset=number(term, "coefficient"))
                operand = _looked_up(self._outputs, term.get("name", ""))
                value = _applied("+", [value, _applied("*", [factor, operand])])
            tables.append(value)
        if not tables:
            raise UnreadableError("a <RegressionModel> has no <RegressionTable>")
        return tables

    def _required(self, model: Element) -> TreeSum:
        """0 where all of a regression's inputs have a value, used or not; else no result."""
        total = TreeSum()
        for field in model.iterfind("MiningSchema/MiningField"):
            if field.get("usageType", "active") == "active":
                understood(field, set(), {"name", "usageType", "optype", "importance"})
                value = _looked_up(self._outputs, field.get("name", ""))
                total += (value.total if isinstance(value, Curved) else value).times(0.0)
        return total

    def _expression(
        self, element: Element, known: Mapping[str, Quantity | UnreadableError], depth: int
    ) -> Quantity:
        if depth > _MOST_NESTED:
            raise UnreadableError(f"an <OutputField> nests more than {_MOST_NESTED} expressions")
        if element.tag == "FieldRef":
            understood(element, set(), {"field"})
            return _looked_up(known, element.get("field", ""))
        if element.tag == "Constant":
            understood(element, set(), {"dataType"})
            return _constant(element)
        if element.tag != "Apply":
            raise UnreadableError(f"its modelChain applies <{element.tag}> to a sum of trees")
        understood(element, {"Apply", "Constant", "FieldRef"}, {"function"})
        function = element.get("function", "")
        arguments = [self._expression(each, known, depth + 1) for each in _operands(element)]
        definition = self._outer.function(function)
        if definition is None:
            return _applied(function, arguments)
        names = (each.get("name", "") for each in definition.findall("ParameterField"))
        bound = dict(zip(names, arguments, strict=False))
        return self._expression(_only_child(definition), bound, depth + 1)


def _operands(element: Element) -> list[Element]:
    return [each for each in element if each.tag not in ("Extension", "ParameterField")]


def _only_child(element: Element) -> Element:
    children = _operands(element)
    if len(children) != 1:
        raise UnreadableError(f"the <{element.tag}> {element.get('name')!r} is not one expression")
    return children[0]


def _constant(element: Element) -> TreeSum:
    try:
        value = float(element.text or "")
    except ValueError:
        raise UnreadableError(f"the <Constant> {element.text!r} is not a number") from None
    return TreeSum(offset=value)


def _looked_up(known: Mapping[str, Quantity | UnreadableError], name: str) -> Quantity:
    if name not in known:
        raise UnreadableError(
            f"its modelChain combines the outputs of earlier segments with the field {name!r} "
            "itself, which is neither a sum of trees nor a linear model"
        )
    value = known[name]
    if isinstance(value, UnreadableError):
        raise value
    return value


def _straight(quantity: Quantity, user: str) -> TreeSum:
    if isinstance(quantity, Curved):
        raise UnreadableError(f"{user} goes on from the {quantity.curve} of a sum of trees")
    return quantity


def _fixed(quantity: Quantity) -> float | None:
    """Its value, if it is a constant."""
    return quantity.offset if isinstance(quantity, TreeSum) and not quantity.weights else None


def _applied(function: str, arguments: list[Quantity]) -> Quantity:
    """Arithmetic that keeps a sum of trees one, or leads to its exponential or its sigmoid."""
    if function in ("+", "*") and len(arguments) == 2 and _fixed(arguments[1]) is not None:
        arguments = arguments[::-1]  # the constant comes first
    match function, arguments, [_fixed(each) for each in arguments]:
        case "+", [TreeSum() as first, TreeSum() as second], _:
            return first + second
        case "-", [TreeSum() as first, TreeSum() as second], _:
            return first + second.times(-1.0)
        case "*", [_, TreeSum() as total], [float(factor), _]:
            return total.times(factor)
        case "/", [TreeSum() as total, _], [_, float(divisor)] if divisor:
            return total.times(1 / divisor)
        case "exp", [TreeSum() as total], _:
            return Curved("exp", total)
        case ("+", [_, same], [0, _]) | ("*", [_, same], [1, _]):
            return same
        case "+", [_, Curved("exp", total)], [1, _]:
            return Curved("1 + exp", total)
        case "/", [_, Curved("1 + exp", total)], [1, _]:
            return Curved("sigmoid", total.times(-1.0))
    raise UnreadableError(f"its modelChain applies {function!r} in a way that is no sum of trees")
