"""Read a model, and check the reading against the model's own outputs."""

from dataclasses import dataclass

import numpy as np

from recopt.models.forest import Forest
from recopt.models.network import Network, read_network
from recopt.models.parsed import Cutoff, DenseModel, Response, TreeModel, UnreadableError
from recopt.models.probe import Probe
from recopt.models.read_forest import read_forest
from recopt.models.readers.choose import parse
from recopt.models.user_model import UserModel
from recopt.space.numbers import Bools, Floats
from recopt.space.schema import Schema
from recopt.space.space import Space


@dataclass(frozen=True)
class Reading:
    """A model in the user's own features: a raw score, and how its outputs follow from that."""

    structure: Forest | Network
    response: Response


@dataclass(frozen=True)
class BlackBox:
    """A model that can only be called. `reason` says what stood in the way of reading it."""

    reason: str


class ModelReader:
    """Parses a model once, and carries it to each schema that a problem's variants need."""

    def __init__(self, model: UserModel) -> None:
        self.model = model
        self._parsed: TreeModel | DenseModel | None = None
        self._readings: dict[Schema, Reading | BlackBox] = {}
        self._fitted = _fitted_state(model)

    @property
    def is_stale(self) -> bool:
        """Whether the model has been fitted again since it was read."""
        now = _fitted_state(self.model)
        return any(now.get(key) is not value for key, value in self._fitted.items())

    def read(self, space: Space, extra: Floats | None = None) -> Reading | BlackBox:
        """The reading under `space`, checked on reference rows and on the rows `extra`."""
        if space.schema not in self._readings:
            try:
                self._readings[space.schema] = self._read(space, extra)
            except UnreadableError as error:
                self._readings[space.schema] = BlackBox(str(error))
        return self._readings[space.schema]

    def _read(self, space: Space, extra: Floats | None) -> Reading:
        parts = self.model.parts
        count = len(getattr(parts.estimator, "calibrated_classifiers_", ()))
        if count:
            raise UnreadableError(
                f"CalibratedClassifierCV averages {count} models; fit it with ensemble=False"
            )
        probe = Probe(self.model, space)
        if self._parsed is None:
            self._parsed = parse(parts.estimator, probe.inputs)
        parsed = self._parsed
        try:
            is_trees = isinstance(parsed, TreeModel)
            structure = read_forest(parsed, probe) if is_trees else read_network(parsed, probe)  # type: ignore[arg-type]
        except (ValueError, TypeError, KeyError) as error:
            if not parts.steps:
                raise
            raise UnreadableError(
                f"the Pipeline fails between the values of `data`: {error}"
            ) from error
        reading = Reading(structure, parts.response(parsed.response))
        rows = probe.sample if extra is None else np.vstack([probe.sample, extra])
        _check(reading, self.model, space.schema, rows)
        return reading


def _fitted_state(model: UserModel) -> dict[tuple[int, str], object]:
    """The objects that `fit` made. Fitting again replaces them."""
    parts = [model.model, model.parts.estimator, *model.parts.steps]
    return {
        (k, name): value
        for k, part in enumerate(parts)
        for name, value in getattr(part, "__dict__", {}).items()
        if name.endswith("_") or name == "_Booster"
    }


def on_scale(response: Response, scale: str, index: int, raw: Floats) -> Floats:
    """The value for one class, on the raw, probability or decision scale."""
    if scale == "probability" and response.probability is not None:
        return response.probability(raw, index)
    if scale == "decision" and response.decision is not None:
        raw = response.decision(raw)
    elif scale != "raw":
        raise UnreadableError(f"the model's {scale} does not follow from its raw score")
    return raw if index else -raw


def predicts(response: Response, cutoff: Cutoff, raw: Floats, nudge: float = 0.0) -> Bools:
    """Whether the cut-off's class is predicted, were probabilities off by `nudge` times noise."""
    values = on_scale(response, cutoff.scale, cutoff.index_, raw)
    if cutoff.scale == "probability":
        values = values + nudge * response.noise
    return values >= cutoff.value if cutoff.inclusive else values > cutoff.value


def _check(reading: Reading, model: UserModel, schema: Schema, rows: Floats) -> None:
    structure, response = reading.structure, reading.response
    inputs, raw = model.prepared(schema.decode(rows)), structure.raw(rows)
    slack = structure.error
    if isinstance(structure, Network):  # its error is the one near the boundary
        slack = 8 * slack * (1 + np.abs(raw))
    ends = (raw - slack, raw + slack)
    outputs = {"probability": model.probability} if model.has_probability else {}
    if model.has_decision and response.decision is not None:
        outputs["decision"] = model.decision
    for scale, output in outputs.items():
        own, read = output(inputs, 1), [on_scale(response, scale, 1, end) for end in ends]
        noise = 4 * response.noise + 1e-6 * (structure.error > 1e-9) + 1e-12
        off = np.maximum(np.minimum(*read) - own, own - np.maximum(*read))
        if not (off <= noise).all():
            raise UnreadableError(f"the reading is {np.max(off):.2g} off the model's own {scale}")
    own = model.predict(inputs) == model.classes[response.cutoff.index_]
    verdicts = [predicts(response, response.cutoff, end, n) for end in ends for n in (-1, 1)]
    if not np.any([verdict == own for verdict in verdicts], axis=0).all():
        raise UnreadableError("the model's predict does not follow from its scores as expected")
