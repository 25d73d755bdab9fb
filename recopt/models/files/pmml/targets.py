"""What a model's Targets and Output do to the number that it predicts."""

from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from recopt.models.files.pmml.columns import Column, input_column
from recopt.models.files.pmml.document import number, required, understood
from recopt.models.files.pmml.expressions import Expressions
from recopt.models.files.pmml.functions import half_up
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Floats

_CASTS = {"round": half_up, "ceiling": np.ceil, "floor": np.floor}
_BENDING = ("min", "max", "castInteger")


def target_of(model: Element, name: str | None = None) -> Element:
    """The model's Target for a field; an empty one if it has none."""
    targets = model.findall("Targets/Target")
    if len(targets) > 1:
        targets = [each for each in targets if each.get("field") == name]
        if len(targets) != 1:
            raise UnreadableError(f"its {model.tag} has Targets for several fields")
    target = targets[0] if targets else Element("Target")
    attributes = ("field", "optype", "rescaleFactor", "rescaleConstant", *_BENDING)
    understood(target, ("TargetValue",), attributes)
    return target


def has_default(target: Element) -> bool:
    """Whether the Target gives an answer for rows on which the model has none."""
    values = target.findall("TargetValue")
    return any(
        "defaultValue" in each.attrib or "priorProbability" in each.attrib for each in values
    )


def rescaling(model: Element) -> tuple[float, float]:
    """The factor and the constant of a segment's Target, which may do nothing else."""
    target = target_of(model)
    for attribute in _BENDING:
        if attribute in target.attrib:
            raise UnreadableError(f"a segment's Target has the attribute {attribute}")
    return number(target, "rescaleFactor", 1.0), number(target, "rescaleConstant", 0.0)


def target_link(target: Element) -> Callable[[Floats], Floats] | None:
    """The monotone function that a Target applies; None if it applies none."""
    low, high = number(target, "min", -np.inf), number(target, "max", np.inf)
    factor, shift = number(target, "rescaleFactor", 1.0), number(target, "rescaleConstant", 0.0)
    cast: Any = _CASTS.get(target.get("castInteger", ""))
    if (low, high, factor, shift, cast) == (-np.inf, np.inf, 1.0, 0.0, None):
        return None

    def link(values: Floats) -> Floats:
        values = np.clip(values, low, high) * factor + shift
        return values if cast is None else cast(values)

    return link


def output_link(
    model: Element, output: Element | None, functions: dict[str, Element]
) -> Callable[[Floats], Floats] | None:
    """The monotone function from the prediction to an OutputField; None if they are equal."""
    prediction = input_column(0, "double", ())
    fields = {each.get("name"): each for each in model.findall("Output/OutputField")}

    def column(name: str) -> Column:
        element = fields.get(name)
        if element is None or "segmentId" in element.attrib:
            raise UnreadableError(f"its Output is computed from {name!r}, and not the prediction")
        feature = element.get("feature", "predictedValue")
        if feature == "predictedValue":
            return prediction.converted(element.get("dataType", "double"))
        if feature != "transformedValue":
            raise UnreadableError(f"its Output is computed from the feature {feature}")
        return Expressions(column, functions).within(element)

    result = prediction if output is None else column(required(output, "name"))
    if result is prediction:
        return None
    result = result.converted("double").exact
    ends = result.values(np.column_stack(result.pieces()).ravel())
    is_monotone = (ends[:-1] <= ends[1:]).all() or (ends[:-1] >= ends[1:]).all()
    if result.shape == "digits" or not is_monotone:
        raise UnreadableError("its Output is not known to rise or fall with the prediction")
    return lambda values: result.values(np.ravel(values)).reshape(np.shape(values))
