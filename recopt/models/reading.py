"""Read a model, and check the reading against the model's own outputs."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from recopt.models.forest import Forest
from recopt.models.network import Network, read_network
from recopt.models.own_code import own_code_within
from recopt.models.parsed import Cutoff, DenseModel, Response, TreeModel, UnreadableError
from recopt.models.probe import Probe
from recopt.models.read_forest import read_forest
from recopt.models.readers.choose import parse
from recopt.models.separable import CONSTANT, sources
from recopt.models.snapshot import Snapshot
from recopt.models.stages import read_stages
from recopt.models.user_model import UserModel
from recopt.models.wrappers import unwrap
from recopt.space.numbers import Bools, Floats
from recopt.space.schema import Schema
from recopt.space.space import Space

_CHUNK_CELLS = 2_000_000
_MOST_SCORED_ROWS = 20_000
_MOST_READINGS = 32  # each unseen category makes one, and a service may meet any number


@dataclass(frozen=True)
class Reading:
    """A model in the user's own features: a raw score, and how its outputs follow from that.

    `probed` names the steps of the user's own, which are known only by probing. If some of
    them compute derived features, `probe` can hold the formulas to them.
    """

    structure: Forest | Network
    response: Response
    probed: tuple[str, ...] = ()
    probe: Probe | None = None

    @property
    def computed(self) -> tuple[int, ...]:
        """The derived features that a step computes."""
        columns = self.probe.computed.columns if self.probe else ()
        return tuple(column.derivation.position for column in columns)


def probing(steps: Sequence[str]) -> str:
    """The words for what a proof assumes about the steps that were probed."""
    named = f"step {steps[0]}" if len(steps) == 1 else f"steps {', '.join(steps)}"
    return f"probing the {named}, whose code cannot be read"


@dataclass(frozen=True)
class BlackBox:
    """A model that can only be called. `reason` says what stood in the way of reading it."""

    reason: str
    probed: ClassVar[tuple[str, ...]] = ()
    computed: ClassVar[tuple[int, ...]] = ()


class ModelReader:
    """Parses a model once, and carries it to each schema that a problem's variants need."""

    def __init__(self, model: UserModel) -> None:
        self.model = model
        self._parsed: TreeModel | DenseModel | None = None
        self._readings: dict[Schema, Reading | BlackBox] = {}
        self._cutoff = model.parts.cutoff
        self._snapshot: Snapshot | None = None
        self._lock = threading.Lock()

    @property
    def has_read(self) -> bool:
        return bool(self._readings)

    def change(self, reading: Reading | BlackBox) -> str | None:
        """The name of something that `reading` relies on, and that has changed in the model."""
        if self.model.parts.cutoff != self._cutoff:
            return "its threshold"
        return self._snapshot.change() if self._snapshot and isinstance(reading, Reading) else None

    def read(self, space: Space, extra: Floats | None = None) -> Reading | BlackBox:
        """The reading under `space`, checked on reference rows and on the rows `extra`."""
        with self._lock:
            if space.schema not in self._readings:
                try:
                    reading: Reading | BlackBox = self._read(space, extra)
                except UnreadableError as error:
                    reading = BlackBox(str(error))
                if len(self._readings) >= _MOST_READINGS:
                    self._readings.popitem()
                self._readings[space.schema] = reading
            return self._readings[space.schema]

    def _read(self, space: Space, extra: Floats | None) -> Reading:
        if self._snapshot is not None:
            return self._checked_reading(space, extra)
        self.model.parts = unwrap(self.model.model)  # an unpickled problem is read on first use
        parts = self.model.parts
        for part in (*parts.peeled, parts.estimator):
            if found := own_code_within(part):
                raise UnreadableError(found)
        count = len(getattr(parts.estimator, "calibrated_classifiers_", ()))
        if count:
            raise UnreadableError(
                f"CalibratedClassifierCV averages {count} models; fit it with ensemble=False"
            )
        probe = Probe(self.model, space, extra)
        self._parsed = parse(parts.estimator, probe.inputs)
        self._snapshot = Snapshot(self.model.model)
        try:
            return self._checked_reading(space, extra, probe)
        finally:
            self._snapshot.excuse_changes()

    def _checked_reading(
        self, space: Space, extra: Floats | None, probe: Probe | None = None
    ) -> Reading:
        parts, parsed = self.model.parts, self._parsed
        probe = probe or Probe(self.model, space, extra)
        covers = probe.computed.covers
        assert parsed is not None
        try:
            if probe.opaque:
                _require_separable(probe, space.data[covers(space.data)])
            read_stages(probe)
            is_trees = isinstance(parsed, TreeModel)
            structure = read_forest(parsed, probe) if is_trees else read_network(parsed, probe)  # type: ignore[arg-type]
        except (ValueError, TypeError, KeyError) as error:
            if not parts.steps:
                raise
            raise UnreadableError(
                f"the Pipeline fails between the values of `data`: {error}"
            ) from error
        computing = probe if probe.computed.columns else None
        reading = Reading(structure, parts.response(parsed.response), probe.opaque, computing)
        rows = [probe.sample] if extra is None else [probe.sample, extra]
        if probe.opaque:
            rows.append(space.data[:: len(space.data) // _MOST_SCORED_ROWS + 1])
        checked = np.vstack([each[covers(each)] for each in rows])
        probe.require_agreement(space, checked)
        _check(reading, self.model, space.schema, checked)
        return reading


def _require_separable(probe: Probe, data: Floats) -> None:
    """A step may mix columns in rare rows only, so every reference row is put to the test."""
    expected = np.array([trace.feature for trace in probe.traces])
    chunks = min(len(data), len(data) * max(data.shape[1], len(expected)) // _CHUNK_CELLS + 1)
    for k in range(chunks):
        found = sources(probe.transformed, data[k::chunks], range(data.shape[1]))
        for j in np.flatnonzero((found != expected) & (found != CONSTANT))[:1]:
            step = (probe.traces[j].opaque or probe.opaque)[-1]
            raise UnreadableError(f"the step {step} does not map each column by itself")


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
    raw, slack = structure.raw(rows), structure.error

    def inputs() -> Any:  # afresh for each call, since a step may write into them
        return model.prepared(schema.decode(rows))

    if isinstance(structure, Network):  # its error is the one near the boundary
        slack = 8 * slack * (1 + np.abs(raw))
    ends = (raw - slack, raw + slack)
    outputs = {"probability": model.probability} if model.has_probability else {}
    if model.has_decision and response.decision is not None:
        outputs["decision"] = model.decision
    for scale, output in outputs.items():
        own, read = output(inputs(), 1), [on_scale(response, scale, 1, end) for end in ends]
        noise = 4 * response.noise + 1e-6 * (structure.error > 1e-9) + 1e-12
        off = np.maximum(np.minimum(*read) - own, own - np.maximum(*read))
        if not (off <= noise).all():
            raise UnreadableError(f"the reading is {np.max(off):.2g} off the model's own {scale}")
    own = model.predict(inputs()) == model.classes[response.cutoff.index_]
    verdicts = [predicts(response, response.cutoff, end, n) for end in ends for n in (-1, 1)]
    if not np.any([verdict == own for verdict in verdicts], axis=0).all():
        raise UnreadableError("the model's predict does not follow from its scores as expected")
