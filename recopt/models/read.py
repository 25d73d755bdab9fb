"""Read a model, and check the reading against the model's own outputs."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.models.agreement import require_agreement
from recopt.models.calling.custom_code import own_code_within
from recopt.models.calling.snapshot import Snapshot
from recopt.models.calling.usable import hidden_model
from recopt.models.calling.user_model import UserModel
from recopt.models.calling.wrappers import unwrap
from recopt.models.pipeline.probe import Probe
from recopt.models.pipeline.read_forest import SplitInputs, read_forests
from recopt.models.pipeline.separable import CONSTANT, sources
from recopt.models.pipeline.stages import read_stages
from recopt.models.pipeline.unread import ReadInputs, Unread, promised_in, unread_in
from recopt.models.readers.edge_rows import rows_at_edges
from recopt.models.readers.parsed import (
    Blend,
    BlendMember,
    DenseModel,
    Parsed,
    Sum,
    TreeModel,
    UnreadableError,
)
from recopt.models.readers.registry import reader_of
from recopt.models.structures.blending import curve_sum_of
from recopt.models.structures.cells import Cells
from recopt.models.structures.curve_sum import Structure, parts_of
from recopt.models.structures.forest import Forest, weighted_forest
from recopt.models.structures.inputs import MappedInputs
from recopt.models.structures.network import Network, read_networks, weighted_network
from recopt.models.structures.responses import Multiclass, Response
from recopt.models.structures.sums import summed
from recopt.numerics import Floats
from recopt.space.space import Space

_CHUNK_CELLS = 2_000_000
_MOST_SCORED_ROWS = 20_000
_MOST_READINGS = 32  # each unseen category makes one, and a service may meet any number


@dataclass(frozen=True)
class Reading:
    """A model in the user's own features: its raw scores, and how its outputs follow from them.

    `probed` names the steps of the user's own, which are known only by probing. If some of
    them compute derived features, `probes` can hold the formulas to them. A proof takes the user's
    word about the features that are `promised`; what is `unread` must be confirmed first.
    """

    structures: tuple[Structure, ...]
    response: Response | Multiclass
    probed: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = ()
    promised: tuple[int, ...] = ()
    unread: tuple[Unread, ...] = ()

    @cached_property
    def parts(self) -> list[Forest | Network]:
        """The forests and networks in it."""
        return [part for structure in self.structures for part in parts_of(structure)]

    @cached_property
    def cells(self) -> list[list[Cells]]:
        """Each way in which those cut the features."""
        return [part.cells for part in parts_of(self.structures[0])]

    def combined(self, weights: Mapping[int, float]) -> Forest | Network:
        """The weighted sum of some classes' raw scores."""
        chosen: Any = [self.structures[k] for k in weights]
        weighted = weighted_forest if isinstance(chosen[0], Forest) else weighted_network
        return weighted(chosen, list(weights.values()))

    @property
    def computed(self) -> tuple[int, ...]:
        """The derived features that a step computes."""
        columns = (column for probe in self.probes for column in probe.computed.columns)
        return tuple(dict.fromkeys(column.derivation.position for column in columns))


@dataclass(frozen=True)
class BlackBox:
    """A model that can only be called. `reason` says what stood in the way of reading it."""

    reason: str
    parts: ClassVar[Sequence[Forest | Network]] = ()
    cells: ClassVar[Sequence[list[Cells]]] = ()
    probed: ClassVar[tuple[str, ...]] = ()
    computed: ClassVar[tuple[int, ...]] = ()
    promised: ClassVar[tuple[int, ...]] = ()
    unread: ClassVar[tuple[Unread, ...]] = ()


class ModelReader:
    """Parses a model once, and carries it to each schema that a problem's variants need."""

    def __init__(self, model: UserModel) -> None:
        self.model = model
        self._parsed: dict[bool, Parsed] = {}
        self._readings: dict[tuple[Schema, bool], Reading | BlackBox] = {}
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

    def read(
        self, space: Space, extra: Floats | None = None, *, of_score: bool = False
    ) -> Reading | BlackBox:
        """The reading under `space`, checked on reference rows and on the rows `extra`.

        It is that of the model's classes, or of the number that a `Score` speaks of.
        """
        key = space.schema, of_score
        with self._lock:
            if key not in self._readings:
                try:
                    reading: Reading | BlackBox = self._read(space, extra, of_score)
                except UnreadableError as error:
                    reading = BlackBox(str(error))
                if len(self._readings) >= _MOST_READINGS:
                    self._readings.popitem()
                self._readings[key] = reading
            return self._readings[key]

    def _read(self, space: Space, extra: Floats | None, of_score: bool) -> Reading:
        if of_score in self._parsed:
            probe = Probe(self.model, space, extra)
            return _checked_reading(self._parsed[of_score], probe, space, extra, of_score)
        self.model.parts = unwrap(self.model.model)  # an unpickled problem is read on first use
        _require_library_code(self.model)
        probe = Probe(self.model, space, extra)
        self._parsed[of_score] = parsed = _parse(self.model, probe.mixed_inputs, of_score)
        is_first, self._snapshot = not self._snapshot, self._snapshot or Snapshot(self.model.model)
        try:
            return _checked_reading(parsed, probe, space, extra, of_score)
        finally:
            if is_first:
                self._snapshot.excuse_changes()


def _has_own_reader(model: UserModel) -> bool:
    reader = reader_of(model.parts.estimator)
    reads = (reader.read, reader.read_score) if reader else ()
    return any(not getattr(read, "__module__", "").startswith("recopt.") for read in reads if read)


def _require_library_code(model: UserModel) -> None:
    if remedy := hidden_model(model.model):
        raise UnreadableError(remedy)
    for part in (*model.parts.peeled, model.parts.estimator):
        if found := own_code_within(part):
            raise UnreadableError(found)


def _parse(model: UserModel, inputs: Any, of_score: bool) -> Parsed:
    estimator, name = model.parts.estimator, model.name
    reader = reader_of(estimator)
    read = reader and ((of_score and reader.read_score) or reader.read)
    if not read:
        raise UnreadableError(f"{name} is not a tree ensemble, a linear model or a ReLU network")
    parsed = read(estimator, inputs)
    if not isinstance(parsed, Parsed):
        raise SpecError(
            f"The reader of {name} must return a TreeModel or a DenseModel from recopt.readers, "
            f"not {type(parsed).__name__}."
        )
    return parsed


def _checked_reading(
    parsed: Parsed, probe: Probe, space: Space, extra: Floats | None, of_score: bool
) -> Reading:
    model = probe.model
    members = [_member(voice, probe, space, extra) for voice in getattr(parsed, "members", ())]
    promised = [i for member in members for i in member.promised]
    unread = [each for member in members for each in member.unread]
    if isinstance(parsed, Sum):
        structures = summed(parsed, [(m.structures, m.response) for m in members], probe.sample)
    elif isinstance(parsed, Blend):
        read = [(member.structures[0], member.response) for member in members]
        structures = (curve_sum_of(parsed, read, probe.sample),)
    else:
        structures = _structures(parsed, probe, space)
        promised += promised_in(probe)
        unread += unread_in(probe, partial(_read_inputs, parsed, probe, structures[0]))
    response = model.parts.response(parsed.response)
    rows = [probe.sample] if extra is None else [probe.sample, extra]
    if probe.opaque:
        rows.append(space.data[:: len(space.data) // _MOST_SCORED_ROWS + 1])
    if isinstance(structures[0], Forest) and _has_own_reader(model):
        rows.append(rows_at_edges(probe, structures[0].cells))
    computing = [probe] if probe.computed.columns else []
    computing += [each for member in members for each in member.probes]
    checked = np.vstack(rows)
    for each in computing:
        checked = checked[each.computed.covers(checked)]
    probe.require_agreement(space, checked)

    def inputs() -> Any:
        return model.prepared(space.schema.decode(checked))

    require_agreement(structures, response, model, checked, inputs, of_score)
    probed = dict.fromkeys([*probe.opaque, *(step for each in members for step in each.probed)])
    return Reading(
        structures, response, tuple(probed), tuple(computing), tuple(promised), tuple(unread)
    )


def _read_inputs(parsed: TreeModel | DenseModel, probe: Probe, structure: Any) -> ReadInputs:
    if isinstance(parsed, DenseModel):
        return MappedInputs(probe, structure.inputs)
    return SplitInputs(parsed, probe, structure.cells)


def _structures(
    parsed: TreeModel | DenseModel, probe: Probe, space: Space
) -> tuple[Structure, ...]:
    if probe.mixing is not None and not isinstance(parsed, DenseModel):
        raise UnreadableError(
            f"the step {probe.mixing.title} mixes columns, so the trees after it do not split on "
            "single features"
        )
    try:
        if probe.opaque:
            _require_separable(probe, space.data[probe.computed.covers(space.data)])
        read_stages(probe)
        if isinstance(parsed, DenseModel):
            return read_networks(parsed, probe)
        return read_forests(parsed, probe)
    except (ValueError, TypeError, KeyError) as error:
        if not probe.steps:
            raise
        raise UnreadableError(
            f"the Pipeline fails between the values of `data`: {error}"
        ) from error


def _member(member: BlendMember, outer: Probe, space: Space, extra: Floats | None) -> Reading:
    """A blend's member is read as a model by itself, behind the blend's steps."""
    model, of_score = member.model, member.output == "number"
    if not isinstance(model, UserModel):
        model = outer.model.ending_in(model)
        if not of_score and len(model.classes) != 2:
            raise UnreadableError(f"its member {model.name} was not fitted on both classes")
    _require_library_code(model)
    probe = Probe(model, space, extra)
    return _checked_reading(
        _parse(model, probe.mixed_inputs, of_score), probe, space, extra, of_score
    )


def _require_separable(probe: Probe, data: Floats) -> None:
    """A step may mix columns in rare rows only, so every reference row is put to the test."""
    expected = np.array([trace.feature for trace in probe.traces])
    chunks = min(len(data), len(data) * max(data.shape[1], len(expected)) // _CHUNK_CELLS + 1)
    for k in range(chunks):
        found = sources(probe.transformed, data[k::chunks], range(data.shape[1]))
        for j in np.flatnonzero((found != expected) & (found != CONSTANT))[:1]:
            step = (probe.traces[j].opaque or probe.opaque)[-1]
            raise UnreadableError(f"the step {step} does not map each column by itself")
