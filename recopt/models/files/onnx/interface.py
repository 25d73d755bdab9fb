"""What a graph's inputs and outputs stand for. This holds for black boxes too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx
import pandas as pd

from recopt.errors import DataError, UnsupportedError

_NUMBERS = ("tensor(float)", "tensor(double)", "tensor(float16)")
_LABELS = ("tensor(int64)", "tensor(int32)", "tensor(string)", "tensor(bool)")
_PROBABILITIES = ("probabilities", "output_probability")
_CLASS_LISTS = ("classlabels_int64s", "classlabels_ints", "classlabels_strings")
_REARRANGING = (
    *("ArrayFeatureExtractor", "Cast", "Concat", "Flatten", "Gather", "Identity", "Reshape"),
    *("Slice", "Squeeze", "Unsqueeze", "ZipMap"),
)


@dataclass(frozen=True)
class GraphInput:
    """A tensor that takes `width` columns; None if the file leaves that open.

    `batch` is its fixed number of rows, if any, and `row_shape` its shape for one row.
    """

    name: str
    dtype: Any
    width: int | None
    batch: int | None
    row_shape: tuple[int, ...]

    def shaped(self, table: Any) -> Any:
        """An array of rows by columns, with as many axes as the tensor has."""
        return table if len(self.row_shape) == 2 else table.ravel()


@dataclass(frozen=True)
class GraphOutputs:
    """The names of the outputs with the label and with the numbers; either may be None.

    `classes` is empty for a regressor. With `is_positional`, the label is a position in `classes`.
    Two raw scores, times `decision_weights`, add up to scikit-learn's decision function.
    """

    label: str | None
    numbers: str | None
    are_probabilities: bool
    classes: list[Any]
    is_positional: bool = False
    decision_weights: tuple[float, float] = (-1.0, 1.0)


def attributes_of(node: Any) -> dict[str, Any]:
    """Lists and tensors become arrays, in the precision that the file has."""
    found = {}
    for each in node.attribute:
        value = onnx.helper.get_attribute_value(each)
        if each.type == each.TENSOR:
            value = array_of(value)
        elif each.type == each.STRING:
            value = value.decode(errors="replace")
        elif each.type == each.STRINGS:
            value = np.array([text.decode(errors="replace") for text in value], str)
        elif each.type in (each.FLOAT, each.FLOATS):
            value = np.array(value, np.float32)
        elif each.type == each.INTS:
            value = np.array(value, np.int64)
        found[each.name] = value
    return found


def array_of(tensor: Any) -> Any:
    values = onnx.numpy_helper.to_array(tensor)
    return values.astype(str) if values.dtype == object else values


def dtype_of(code: int) -> Any:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    return np.dtype(str) if dtype.kind == "O" else dtype


def fed(values: Any, dtype: Any) -> Any:
    """The user's values as an input of `dtype` is handed them: cast as by NumPy's `astype`."""
    is_missing = pd.isna(values)
    if dtype.kind == "U":
        return np.where(is_missing, "nan", values.astype(str))
    if values.dtype.kind not in "biuf":
        values = np.where(is_missing, np.nan, values).astype(np.float64)
    if dtype.kind != "f" and is_missing.any():
        raise ValueError("a whole number cannot be missing")
    return cast_to(values, dtype)


def cast_to(values: Any, dtype: Any) -> Any:
    if dtype.kind in "iu" and values.dtype.kind != "b":
        limits = np.iinfo(dtype)
        if ((values < limits.min) | (values >= float(limits.max) + 1)).any():
            raise ValueError(f"a number does not fit {dtype}")
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def inputs_of(graph: Any, file: str) -> list[GraphInput]:
    constants = {each.name for each in graph.initializer}
    inputs = [_input(each, file) for each in graph.input if each.name not in constants]
    if not inputs or (len(inputs) > 1 and any(each.width is None for each in inputs)):
        raise UnsupportedError(
            f"{file} does not say how many columns each input takes. Export it with their shapes."
        )
    return inputs


def _input(declared: Any, file: str) -> GraphInput:
    tensor = declared.type.tensor_type
    sizes = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim]  # 0 where left open
    if not tensor.HasField("shape"):
        sizes = [0, 0]
    if not tensor.elem_type or len(sizes) not in (1, 2):
        raise UnsupportedError(
            f"The input {declared.name!r} of {file} is not a table. Export the model with inputs "
            "of rows by columns."
        )
    name, dtype = declared.name, dtype_of(tensor.elem_type)
    if len(sizes) == 2:
        return GraphInput(name, dtype, sizes[1] or None, sizes[0] or None, (1, -1))
    if sizes[0] == 0:  # one column
        return GraphInput(name, dtype, 1, None, (-1,))
    return GraphInput(name, dtype, sizes[0], 1, (-1,))  # one row


def outputs_of(graph: Any, declared: Sequence[Any], file: str) -> GraphOutputs:
    """`declared` are the outputs as the runtime describes them."""
    labels = [each for each in declared if each.type in _LABELS]
    numbers = [each for each in declared if each.type in _NUMBERS or "map(" in each.type]
    if not (labels or numbers) or (len(numbers) > 1 and not labels):
        raise UnsupportedError(
            f"{file} has the outputs {[each.name for each in declared]}. Export it with one number "
            "a row, or with a label and probabilities."
        )
    if len(numbers) > 1:  # an output for each class, say, of which none can stand for all
        numbers = [each for each in numbers if each.name in _PROBABILITIES]
    makers = {name: node for node in graph.node for name in node.output}
    label = labels[0].name if labels else None
    name = numbers[0].name if numbers else None
    maker = next((n for n in _way_back(name, makers) if n.op_type not in _REARRANGING), None)
    is_mirrored = any(_mirrors_a_score(node, makers) for node in _way_back(name, makers))
    are_probabilities = maker is not None and _gives_probabilities(
        maker, may_be=label is not None and not is_mirrored
    )

    if label is not None and (stated := _stated_classes(graph, label, makers)):
        classes, is_positional = stated
        if labels[0].type == "tensor(bool)":
            classes = [bool(each) for each in classes]
        weights = _decision_weights(maker, is_mirrored)
        return GraphOutputs(label, name, are_probabilities, classes, is_positional, weights)
    if not numbers or (labels and labels[0].type == "tensor(string)"):
        raise DataError(f"{file} does not list its classes. Export it with its probabilities.")
    width = prod(size for size in numbers[0].shape[1:] if isinstance(size, int))
    if width == 1 and not (label or are_probabilities):
        return GraphOutputs(None, name, False, [])
    # "variable" is the name that skl2onnx and onnxmltools give to a regressor's output.
    if name == "variable" or (maker is not None and maker.op_type.endswith("Regressor")):
        raise UnsupportedError(f"{file} has several outputs. Pass a model with one.")
    return GraphOutputs(label, name, are_probabilities, list(range(max(width, 2))))


def _way_back(name: str | None, makers: dict[str, Any]) -> Iterator[Any]:
    """The node that makes a tensor, the one that makes that node's main input, and so on."""
    while name is not None and name in makers:
        node = makers[name]
        yield node
        if not node.input:
            return
        name = node.input[-1 if node.op_type == "Concat" else 0]


def _mirrors_a_score(node: Any, makers: dict[str, Any]) -> bool:
    """Whether the node joins -x and x, as skl2onnx does with a decision function."""
    if node.op_type != "Concat" or len(node.input) != 2 or node.input[0] not in makers:
        return False
    first = makers[node.input[0]]
    return first.op_type in ("Mul", "Neg") and node.input[1] in first.input


def _decision_weights(maker: Any, is_mirrored: bool) -> tuple[float, float]:
    """The comments say how the runtime gives the decision function d."""
    operator = "" if maker is None else maker.op_type
    if operator == "SVMClassifier":  # d, -d
        return 0.5, -0.5
    if operator == "LinearClassifier" and len(attributes_of(maker).get("intercepts", ())) == 1:
        return 0.0, 1.0  # 1 - d, d
    if is_mirrored or operator.endswith("Classifier"):  # -d, d
        return -0.5, 0.5
    return -1.0, 1.0  # two logits


def _gives_probabilities(node: Any, may_be: bool) -> bool:
    """`may_be` is the answer for an operator that does not tell.

    The exporters call their second output probabilities even if it holds raw scores.
    """
    if node.op_type in ("Sigmoid", "Softmax"):
        return True
    if node.op_type in ("Add", "Gemm", "MatMul", "LogSoftmax") or "Regressor" in node.op_type:
        return False
    attributes = attributes_of(node)
    if node.op_type == "TreeEnsemble":  # the runtime does not transform a single score
        return attributes.get("post_transform", 0) in (1, 2, 3) and attributes["n_targets"] > 1
    if attributes.get("post_transform") in ("LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"):
        return True
    if node.op_type == "TreeEnsembleClassifier":
        weights: Any = attributes.get("class_weights", attributes.get("class_weights_as_tensor"))
        return bool(np.all(weights >= 0)) and attributes.get("post_transform") != "PROBIT"
    if node.op_type in ("LinearClassifier", "SVMClassifier"):
        return "prob_a" in attributes
    return may_be


def _stated_classes(
    graph: Any, label: str, makers: dict[str, Any]
) -> tuple[list[Any], bool] | None:
    """The classes that the label is taken from, and whether it is only a position among them."""
    constants = {each.name: each for each in graph.initializer}
    for node in _way_back(label, makers):
        if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in constants:
            return array_of(constants[node.input[0]]).ravel().tolist(), False
        if node.op_type.endswith("Classifier"):
            attributes = attributes_of(node)
            classes = classes_in(attributes)
            # With weights for both of two classes, the runtime answers 0 or 1 whatever they are.
            has_both = len(classes) == len(np.unique(attributes.get("class_ids", []))) == 2
            return classes, has_both and not isinstance(classes[0], str)
    return None


def classes_in(attributes: dict[str, Any]) -> list[Any]:
    return [each for name in _CLASS_LISTS for each in np.ravel(attributes.get(name, [])).tolist()]
