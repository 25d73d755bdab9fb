"""The mean of several fits of one model, taken on a scale where it is one sum of raw scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from recopt.data.polars_frames import PolarsForm
from recopt.models.calling.user_model import UserModel
from recopt.models.readers.parsed import BlendMember, Output, Sum
from recopt.models.readers.registry import Calls, register_reader
from recopt.models.structures import responses
from recopt.models.structures.responses import DOUBLE_EPSILON, MORE_LIKELY, Multiclass, Response
from recopt.models.structures.sums import line_through
from recopt.numerics import Floats
from recopt.storage.pickling import stored

_KEPT_ROWS = 8  # enough for `UserModel` to know the columns and their dtypes
_LEAST, _MOST = 1e-300, 1 - DOUBLE_EPSILON / 2


class Scale(NamedTuple):
    """`straighten` takes an output to the scale that it is averaged on; `bend` takes it back."""

    output: Output
    straighten: Callable[[Floats], Floats] = np.asarray
    bend: Callable[[Floats], Floats] = np.asarray


SCALES = {
    "log-odds": Scale(
        "probability", lambda p: scipy.special.logit(p.clip(_LEAST, _MOST)), scipy.special.expit
    ),
    "probit": Scale(
        "probability", lambda p: scipy.special.ndtri(p.clip(_LEAST, _MOST)), scipy.special.ndtr
    ),
    "probability": Scale("probability"),
    "decision": Scale("decision"),
    "number": Scale("number"),
    "logarithm": Scale("number", lambda number: np.log(number.clip(_LEAST)), np.exp),
    "softmax": Scale(
        "probability", lambda p: np.log(p.clip(_LEAST)), partial(scipy.special.softmax, axis=1)
    ),
}


def straight_scale(
    model: UserModel, response: Response | Multiclass, raw: Floats, of_score: bool
) -> str | None:
    """The first scale on which an output of the model is a straight line over the scores `raw`."""
    if isinstance(response, Multiclass):
        link = response.link if model.has_probability else None
        return {"softmax": "softmax", "vote": "probability"}.get(str(link))
    has = {
        "probability": model.has_probability and not of_score,
        "decision": model.has_decision and not of_score,
        "number": of_score,
    }
    for name, scale in SCALES.items():
        is_usable = name != "softmax" and has[scale.output] and getattr(response, scale.output)
        if is_usable and line_through(response, scale.output, scale.straighten, raw):
            return name
    return None


def core(fit: UserModel) -> UserModel:
    """The estimator under a fit's thresholds and calibration; of several folds, the first one's."""
    estimator = fit.parts.estimator
    if len(folds := getattr(estimator, "calibrated_classifiers_", [])) > 1:
        return core(fit.ending_in(folds[0].estimator))
    return fit.ending_in(estimator) if fit.parts.outputs else fit


@stored
class MeanOfFits:
    """A model that calls the `core` of each of `models`, and averages them on one of `SCALES`.

    A mean of probabilities is a classifier. Any other is a number, for a `Score` to speak of.
    """

    def __init__(
        self,
        models: Sequence[Any],
        scale: str,
        data: pd.DataFrame,
        data_is_labelled: bool,
        polars: PolarsForm | None = None,
    ) -> None:
        self.models, self.scale = list(models), scale
        self.__name__ = f"the {len(self.models)}-fit mean"
        self._rows, self._is_labelled = data.iloc[:_KEPT_ROWS].copy(), data_is_labelled
        self._polars = polars
        self.fits: list[UserModel] = [
            core(UserModel(model, self._rows, data_is_labelled=data_is_labelled, polars=polars))
            for model in self.models
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {
            "models": self.models,
            "scale": self.scale,
            "data": self._rows,
            "data_is_labelled": self._is_labelled,
            "polars": self._polars,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        MeanOfFits.__init__(self, **state)

    def __repr__(self) -> str:
        return f"MeanOfFits({len(self.fits)} x {self.fits[0].name}, {self.scale!r})"

    def answer(self, frame: pd.DataFrame) -> Floats:
        """A number a row; or with more than two classes, a probability for each."""
        output, straighten, bend = SCALES[self.scale]
        total = sum(straighten(_output(fit, output, frame)) for fit in self.fits)
        return bend(np.asarray(total) / len(self.fits))


def _output(fit: UserModel, output: Output, frame: pd.DataFrame) -> Floats:
    # A step may write into its input, and the columns that it drops need not be there.
    inputs = fit.prepared(frame.reindex(columns=fit.columns).copy())
    if output == "probability":
        return fit.probabilities(inputs) if len(fit.classes) > 2 else fit.probability(inputs, 1)
    return fit.decision(inputs, 1) if output == "decision" else fit.number(inputs)


def _calls(mean: MeanOfFits) -> Calls:
    first = mean.fits[0]
    columns = [name for name in first.columns if any(name not in f.unused for f in mean.fits)]
    if SCALES[mean.scale].output == "probability":
        return Calls(columns, first.classes, probabilities=mean.answer)
    return Calls(columns, (), score=mean.answer)


def _read(mean: MeanOfFits, _: Any) -> Sum:
    output, straighten, bend = SCALES[mean.scale]

    def probability(raw: Floats, index: int) -> Floats:
        return bend(raw) if index else 1 - bend(raw)

    response: Response | Multiclass = Response(MORE_LIKELY, probability, noise=4 * DOUBLE_EPSILON)
    if output != "probability":
        response = responses.number(bend)
    elif len(mean.fits[0].classes) > 2:
        link: Any = "softmax" if mean.scale == "softmax" else "vote"
        response = Multiclass(link, noise=4 * DOUBLE_EPSILON)
    members = [BlendMember(fit, output, 1 / len(mean.fits)) for fit in mean.fits]
    return Sum(members, response, straighten=straighten)


register_reader(MeanOfFits, _read, calls=_calls)
