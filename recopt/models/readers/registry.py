"""Which reader knows a model's class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from recopt.errors import SpecError
from recopt.models.readers.parsed import Parsed

# The module in `readers` for the classes of a package. It is imported when one of them is met.
_BUILT_IN = {
    "catboost": "catboost.reader",
    "interpret.glassbox._ebm": "ebm",
    "lightgbm": "lightgbm",
    "optbinning.scorecard": "optbinning",
    "recopt.models.calling.torch_model": "torch_stack",
    "sklearn.calibration": "sklearn_blends",
    "sklearn.discriminant_analysis": "sklearn_dense",
    "sklearn.ensemble": "sklearn_blends",  # which imports the trees
    "sklearn.linear_model": "sklearn_dense",
    "sklearn.multiclass": "sklearn_pairs",
    "sklearn.neural_network": "sklearn_dense",
    "sklearn.svm": "sklearn_dense",
    "sklearn.tree": "sklearn_trees",
    "statsmodels": "statsmodels",
    "xgboost": "xgboost",
}


@dataclass(frozen=True)
class Calls:
    """How to call one fitted model. Whatever is left out is done as in scikit-learn.

    Each function takes a table of rows.

    Attributes
    ----------
    columns
        The names of the columns that it takes, in their order; or only their number.
    classes
        Its labels, in the order of `probabilities`; empty if it is no classifier.
    predict
        A label a row. If only `probabilities` is given, the most probable one.
    probabilities
        Rows by classes; with two classes, the second's column is enough.
    score
        The number a row that a `Score` target speaks of.
    """

    columns: Sequence[Any] | int | None = None
    classes: Sequence[Any] | None = None
    predict: Callable[[Any], Any] | None = None
    probabilities: Callable[[Any], Any] | None = None
    score: Callable[[Any], Any] | None = None


Read = Callable[[Any, Any], Parsed]


class Reader(NamedTuple):
    kind: type
    read: Read | None
    read_score: Read | None
    calls: Callable[[Any], Calls] | None
    steps: Callable[[Any, Any], Sequence[Any]] | None


_readers: dict[type, Reader] = {}


def register_reader(
    kind: type | tuple[type, ...],
    read: Read | None = None,
    *,
    read_score: Read | None = None,
    calls: Callable[[Any], Calls] | None = None,
    steps: Callable[[Any, Any], Sequence[Any]] | None = None,
) -> None:
    """Teach recopt the models of a class and of its subclasses, in place of any earlier reader.

    Parameters
    ----------
    read
        ``read(model, inputs)`` returns a `TreeModel` or a `DenseModel` from `recopt.readers`, or
        raises `UnreadableError`. `inputs` is a sample of what the model is handed. The reading is
        checked against the model's own outputs.
    read_score
        The same for `Score` targets, if that number is a function of its own.
    calls
        ``calls(model)`` returns `Calls`, for a model that is not called as in scikit-learn.
    steps
        ``steps(model, inputs)`` returns the fitted transformers that the model itself applies
        first. They are read as a Pipeline's are, and `read` speaks of their output.
    """
    kinds = kind if isinstance(kind, tuple) else (kind,)
    given = (read, read_score, calls, steps)
    if not all(isinstance(each, type) for each in kinds):
        raise SpecError(f"register_reader takes a class, such as type(model), not {kind!r}.")
    if not (read or read_score or calls) or not all(
        each is None or callable(each) for each in given
    ):
        raise SpecError("register_reader needs a function for read, read_score or calls.")
    for each in kinds:
        _load_built_in(each)
        _readers[each] = Reader(each, read, read_score, calls, steps)


def reader_of(model: Any) -> Reader | None:
    """The reader of the model's nearest class that has one."""
    for kind in type(model).__mro__:
        if kind not in _readers:
            _load_built_in(kind)
        if kind in _readers:
            return _readers[kind]
    return None


def _load_built_in(kind: type) -> None:
    for package, module in _BUILT_IN.items():
        if f"{kind.__module__}.".startswith(f"{package}."):
            import_module(f"recopt.models.readers.{module}")
