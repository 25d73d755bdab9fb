"""A model from an ONNX file, and the calls of onnxruntime that answer for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import pandas as pd

from recopt.errors import DataError
from recopt.models.files.base import ModelFile
from recopt.models.files.onnx.columns import number_type
from recopt.models.files.onnx.interface import GraphInput, GraphOutputs, fed, inputs_of, outputs_of
from recopt.models.files.onnx.parsing import parsed_model
from recopt.models.files.onnx.reader import GraphReading, read_graph
from recopt.models.pipeline.known.stated import stated_steps
from recopt.models.readers.parsed import Parsed
from recopt.models.readers.registry import Calls, register_reader
from recopt.numerics import Floats
from recopt.spec.arguments import Name
from recopt.tolerances import PROBABILITY_RANGE_SLACK

_ONLY_FATAL = 4  # the runtime's errors are raised, and need not be logged too


class _OnnxRuntime(NamedTuple):
    proto: Any
    session: Any
    inputs: list[GraphInput]
    outputs: GraphOutputs


class OnnxModel(ModelFile):
    """Inputs of one column each are matched by name, and any others are filled in their order."""

    omits_unused_columns = True

    def start(self) -> _OnnxRuntime:
        proto = parsed_model(self.content, self.name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # threads would add a row's trees in a varying order
        options.log_severity_level = _ONLY_FATAL
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            session = onnxruntime.InferenceSession(
                self.content, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors have no base class of their own
            raise DataError(
                f"onnxruntime cannot load {self.name}: {error} Export it again, if need be with "
                "float inputs or an older opset."
            ) from error
        outputs = outputs_of(proto.graph, session.get_outputs(), self.name)
        inputs = inputs_of(proto.graph, self.name)
        if outputs.are_probabilities:
            outputs = _after_trial(session, inputs, outputs)
        return _OnnxRuntime(proto, session, inputs, outputs)

    def own_columns(self) -> Sequence[Name] | int | None:
        inputs = self.runtime.inputs
        if len(inputs) == 1:
            return inputs[0].width
        if all(each.width == 1 for each in inputs):
            return [each.name for each in inputs]
        return sum(each.width for each in inputs)

    def runtime_calls(self) -> Calls:
        outputs = self.runtime.outputs
        if not outputs.classes:
            return Calls(classes=(), score=self._numbers)
        probabilities = self._probabilities if outputs.are_probabilities else None
        return Calls(classes=outputs.classes, predict=self._labels, probabilities=probabilities)

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """The raw scores of a classifier that gives no probabilities, as in scikit-learn."""
        outputs = self.runtime.outputs
        if outputs.are_probabilities or not (outputs.classes and outputs.numbers):
            raise AttributeError(f"{self.name} gives no decision values.")

        def decision_function(X: Any) -> Floats:
            scores = self._numbers(self.table(X))
            if scores.shape[1] == 2:
                return scores @ np.array(outputs.decision_weights)
            return scores[:, 0] if scores.shape[1] == 1 else scores

        return decision_function

    @cached_property
    def input_positions(self) -> list[tuple[GraphInput, range]]:
        """Each input, with the positions of the columns that fill it."""
        found, start = [], 0
        for each in self.runtime.inputs:
            stop = start + (each.width or len(self.columns))
            found.append((each, range(start, stop)))
            start = stop
        return found

    def reading(self, dtypes: tuple[Any, ...] | None = None) -> GraphReading:
        """The reading for columns of these `dtypes`, on which the trees or layers do not depend."""
        if dtypes is None:
            dtypes = next(iter(self._readings), (np.dtype(np.float64),) * len(self.columns))
        if dtypes not in self._readings:
            proto, _, _, outputs = self.runtime
            self._readings[dtypes] = read_graph(proto, self.input_positions, outputs, dtypes)
        return self._readings[dtypes]

    @cached_property
    def _readings(self) -> dict[tuple[Any, ...], GraphReading]:
        return {}

    def _labels(self, X: pd.DataFrame) -> Any:
        outputs = self.runtime.outputs
        classes = np.array(outputs.classes)
        if outputs.label is None:
            numbers = self._numbers(X)
            if numbers.shape[1] == 1:
                return classes[(numbers[:, 0] > 0.5).astype(int)]
            return classes[numbers.argmax(axis=1)]
        labels = self._run(outputs.label, X).ravel()
        return classes[labels.astype(int)] if outputs.is_positional else labels

    def _numbers(self, X: pd.DataFrame) -> Floats:
        return self._run(self.runtime.outputs.numbers, X).astype(np.float64)

    def _probabilities(self, X: pd.DataFrame) -> Floats:
        numbers = self._numbers(X)
        if _leave_unit_interval(numbers):
            raise DataError(
                f"The output {self.runtime.outputs.numbers!r} of {self.name} has values outside "
                "[0, 1], so it holds no probabilities. Export the model with its probabilities "
                "(in skl2onnx, without raw_scores)."
            )
        return numbers

    def _run(self, output: str, X: pd.DataFrame) -> Any:
        """One output, as rows by columns.

        A refused value raises a plain ValueError, as in any model, so that its row is looked for.
        """
        classes = self.runtime.outputs.classes
        if len(X) == 0:
            return np.empty((0, len(classes) or 1))
        parts = []
        for size, feeds in self._batches(X):
            try:
                [values] = self.runtime.session.run([output], feeds)
            except Exception as error:
                cause = str(error).rpartition("Status Message: ")[2]
                raise ValueError(f"onnxruntime fails on {self.name}: {cause}") from error
            parts.append(_as_array(values, classes).reshape(size, -1))
        return np.concatenate(parts)[: len(X)]

    def _batches(self, X: pd.DataFrame) -> Iterator[tuple[int, dict[str, Any]]]:
        """The size and the inputs of each run. A last batch of a fixed size is filled up."""
        tables = [(each, self._fed(X, each, at)) for each, at in self.input_positions]
        size = next((each.batch for each, _ in tables if each.batch), len(X))
        for start in range(0, len(X), size):
            rows = np.minimum(np.arange(start, start + size), len(X) - 1)
            yield size, {each.name: each.shaped(table[rows]) for each, table in tables}

    def _fed(self, X: pd.DataFrame, tensor: GraphInput, positions: range) -> Any:
        if len(positions) == 1:
            values = X.iloc[:, positions.start].to_numpy()[:, None]
        else:
            values = X.iloc[:, positions.start : positions.stop].to_numpy()
        try:
            return fed(values, tensor.dtype)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"the input {tensor.name!r} of {self.name} takes {tensor.dtype.name}, but {error}"
            ) from error


def _as_array(values: Any, classes: Sequence[Any]) -> Any:
    if isinstance(values, list):  # of a ZipMap
        return np.array([[row[label] for label in classes] for row in values])
    return values


def _leave_unit_interval(numbers: Any) -> bool:
    return bool((np.abs(numbers - 0.5) > 0.5 + PROBABILITY_RANGE_SLACK).any())


def _after_trial(session: Any, inputs: Sequence[GraphInput], outputs: GraphOutputs) -> GraphOutputs:
    """`outputs`, corrected if a row of ones gets numbers that are no probabilities.

    The last operators cannot tell a mean of probabilities from a mean of raw scores. Where no such
    row can be tried, `OnnxModel` still checks the numbers of the user's rows.
    """
    feeds = {}
    for each in inputs:
        if each.width is None:
            return outputs
        feeds[each.name] = each.shaped(fed(np.ones((each.batch or 1, each.width)), each.dtype))
    try:
        [values] = session.run([outputs.numbers], feeds)
    except Exception:  # a strict encoder refuses the row
        return outputs
    numbers = np.ravel(_as_array(values, outputs.classes))
    if not _leave_unit_interval(numbers):
        return outputs
    if len(outputs.classes) == 2 and numbers[0] == -numbers[-1]:  # -d, d for the decision function
        outputs = replace(outputs, decision_weights=(-0.5, 0.5))
    return replace(outputs, are_probabilities=False)


def _steps(model: OnnxModel, sample: Any) -> Sequence[Any]:
    reading = model.reading(tuple(map(number_type, model.table(sample).dtypes)))
    return stated_steps(f"in {model.name}", reading.columns)


def _read(model: OnnxModel, _: Any) -> Parsed:
    return model.reading().parsed


register_reader(OnnxModel, _read, calls=OnnxModel.calls, steps=_steps)
