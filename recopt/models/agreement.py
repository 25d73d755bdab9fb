"""Hold a reading to the model's own outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recopt.models.calling.user_model import UserModel
from recopt.models.readers.parsed import UnreadableError
from recopt.models.structures.curve_sum import Structure, enclosure, parts_of, usual_error
from recopt.models.structures.responses import Cutoff, Multiclass, Response
from recopt.numerics import Bools, Floats


def on_scale(response: Response, scale: str, index: int, raw: Floats) -> Floats:
    """The model's number, or the value for one class on the raw, probability or decision scale."""
    if scale == "probability" and response.probability is not None:
        return response.probability(raw, index)
    if scale == "number" and response.number is not None:
        return response.number(raw)
    if scale == "decision" and response.decision is not None:
        raw = response.decision(raw)
    elif scale != "raw":
        raise UnreadableError(f"the model's {scale} does not follow from its raw score")
    return raw if index else -raw


def nudged(response: Response, scale: str, index: int, raw: Floats, nudge: float) -> Floats:
    """The values `on_scale`, were they too high by `nudge` times their noise."""
    if scale == "probability" and response.probability is not None:
        return response.nudged_probability(raw, index, nudge)
    values = on_scale(response, scale, index, raw)
    if scale == "number":
        return values * (1 + np.sign(values) * nudge * response.noise)
    return values


def predicts(response: Response, cutoff: Cutoff, raw: Floats, nudge: float = 0.0) -> Bools:
    """Whether the cut-off's class is predicted, were probabilities off by `nudge` times noise."""
    values = nudged(response, cutoff.scale, cutoff.index_, raw, nudge)
    return values >= cutoff.value if cutoff.inclusive else values > cutoff.value


def require_agreement(
    structures: Sequence[Structure],
    response: Response | Multiclass,
    model: UserModel,
    rows: Floats,
    inputs: Callable[[], Any],
    of_score: bool,
) -> None:
    """`inputs` makes the model's table for `rows` afresh, since a step may write into it."""
    ends = np.stack([enclosure(each, rows) for each in structures], axis=-1)
    is_rough = any(usual_error(part) > 1e-9 for each in structures for part in parts_of(each))
    noise = 4 * response.noise + 1e-6 * is_rough + 1e-12
    expected = len(model.classes) if isinstance(response, Multiclass) and not of_score else 1
    if len(structures) != expected or (expected == 1 and len(model.classes) > 2 and not of_score):
        raise UnreadableError(f"the reading's {len(structures)} raw scores do not fit its outputs")
    if isinstance(response, Multiclass):
        _agree_on_classes(response, model, ends, inputs, noise)
        return
    ends = ends[..., 0]
    if of_score:
        own = model.number(inputs())
        read = [on_scale(response, "number", 1, end) for end in ends]
        _require_between("score", own, read, noise * (1 + np.abs(own)))
        return
    outputs = {"probability": model.probability} if model.has_probability else {}
    if model.has_decision and (response.decision is not None or not outputs):
        outputs["decision"] = model.decision
    for scale, output in outputs.items():
        read = [on_scale(response, scale, 1, end) for end in ends]
        _require_between(scale, output(inputs(), 1), read, noise)
    own = model.predict(inputs()) == model.classes[response.cutoff.index_]
    verdicts = [predicts(response, response.cutoff, end, n) for end in ends for n in (-1, 1)]
    _require_predicted(np.any([verdict == own for verdict in verdicts], axis=0))


def _agree_on_classes(
    response: Multiclass, model: UserModel, ends: Floats, inputs: Callable[[], Any], noise: float
) -> None:
    (low, high), raw = ends, ends.mean(axis=0)
    slack = (high - low).max(axis=1, keepdims=True)
    if model.has_probability:
        if response.link is None:
            raise UnreadableError("the model's probabilities do not follow from its raw scores")
        read = [response.probabilities(raw)] * 2
        own = model.probabilities(inputs())
        _require_between("probability", own, read, noise + slack / response.scale)
    elif model.has_decision:
        _require_between("decision", model.decisions(inputs()), [low, high], noise)
    is_predicted = model.predict(inputs())[:, None] == np.array(model.classes, dtype=object)
    may_win = high >= low.max(axis=1, keepdims=True) - noise * response.scale
    _require_predicted((is_predicted & may_win).any(axis=1))


def _require_between(what: str, own: Floats, read: Sequence[Floats], noise: Any) -> None:
    off = np.maximum(np.minimum(*read) - own, own - np.maximum(*read))
    if not (off <= noise).all():
        raise UnreadableError(f"the reading is {np.max(off):.2g} off the model's own {what}")


def _require_predicted(agrees: Bools) -> None:
    if not agrees.all():
        raise UnreadableError("the model's predict does not follow from its scores as expected")
