"""A problem as backends see it, and a query read against it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.models.probe import sample_rows
from recopt.models.reading import BlackBox, ModelReader, Reading
from recopt.problem.cautions import warn_of_new_gaps
from recopt.problem.judge import Judge
from recopt.problem.scoring import score_rows
from recopt.problem.threshold import Threshold, threshold_of
from recopt.settings import Settings
from recopt.space.numbers import Bools, Floats
from recopt.space.own_cells import as_handed
from recopt.space.schema import Faults, Schema
from recopt.space.space import Space
from recopt.space.tables import as_frame, require_columns
from recopt.space.widening import by_gaps, widened, with_own_gaps

Made = TypeVar("Made")

_MOST_VARIANTS = 16


class Compiled:
    """The action space, the judge of acceptance, and the reading of the model.

    The reading holds under `settings`; by default those in force now.
    """

    def __init__(
        self, space: Space, reader: ModelReader, target: Any, settings: Settings | None = None
    ) -> None:
        self.space, self.reader = space, reader
        self.judge = Judge(reader.model, target)
        self.settings = settings or Settings.current()
        self._extra: Floats | None = None
        self._variants: dict[tuple[Schema, Settings], Compiled] = {}
        self._cache: dict[Hashable, Any] = {}

    @property
    def reading(self) -> Reading | BlackBox:
        return self.cached("reading", self._read)

    @property
    def forest(self) -> Forest | None:
        structure = getattr(self.reading, "structure", None)
        return structure if isinstance(structure, Forest) else None

    @property
    def network(self) -> Network | None:
        structure = getattr(self.reading, "structure", None)
        return structure if isinstance(structure, Network) else None

    def threshold(self, margin: float = 0.0) -> Threshold:
        reading = self.reading
        assert isinstance(reading, Reading)
        return self.cached(("threshold", margin), lambda: threshold_of(reading, self.judge, margin))

    def cached(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Keep something derived from this problem for as long as the problem lives."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def frame(self, table: Any, what: str = "X") -> pd.DataFrame:
        """`table` as a DataFrame that has all of the problem's columns."""
        columns = self.space.schema.columns
        frame = as_frame(table, what, columns)
        if frame.shape == (0, 0):
            frame = self.space.schema.decode(self.space.data[:0])
        require_columns(frame, self.space.schema.required, what)
        return frame

    def widened(self, *frames: pd.DataFrame) -> Compiled:
        """This problem under the caller's settings, fitted to the rows of `frames`."""
        schema = self.space.schema
        for frame in frames:
            schema = widened(self.space, schema, frame)
            if (boxed := with_own_gaps(schema, frame)) is not schema and self._takes(boxed):
                schema = boxed
        return self.variant(schema, Settings.current())

    def variant(self, schema: Schema, settings: Settings) -> Compiled:
        if schema is self.space.schema and settings == self.settings:
            return self
        found = self._variants.get((schema, settings))
        if found is None:
            reader = self.reader
            # A model that has changed keeps its old reader, which refuses it.
            if settings != self.settings and not reader.change(self.reading):
                reader = self.cached(settings, lambda: ModelReader(self.reader.model))
            found = Compiled(self.space.with_schema(schema), reader, self.judge.target, settings)
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            self._variants[schema, settings] = found
        return found

    def query(self, table: Any, what: str = "X", *, strict: bool = True) -> Query:
        """Read and score rows. Unless `strict`, those that cannot be read are only listed."""
        frame = self.frame(table, what)
        compiled = self.widened(frame)
        space = compiled.space
        rows, faults = space.schema.read(frame, what)
        if strict:
            faults.raise_first(what)
        handed = as_handed(space.schema, frame)
        scores, accepted = score_rows(compiled.judge, space, handed, rows, faults, strict)
        if strict:
            faults.raise_first(what)
        warn_of_new_gaps(space, rows, ~faults.mask, what)
        query = Query(
            compiled, frame, handed, rows, scores, accepted, faults, ~accepted & ~faults.mask
        )
        if compiled is not self:
            compiled.check_on(rows[~faults.mask])
        return query

    def check_on(self, rows: Floats) -> None:
        """If the model is yet to be read, check the reading on some of these rows too."""
        if "reading" not in self._cache and len(rows):
            self._extra = sample_rows(rows)

    def _takes(self, schema: Schema) -> bool:
        """Whether the model scores reference rows the same in the dtypes of `schema`."""

        def scores_the_same() -> bool:
            rows = sample_rows(self.space.data)
            try:
                ours, theirs = (
                    self.judge.score(s.decode(rows)) for s in (self.space.schema, schema)
                )
            except Exception:  # a booster needs its pandas categories
                return False
            return np.allclose(ours, theirs, equal_nan=True)

        return self.cached(tuple(f.dtypes for f in schema.features), scores_the_same)

    def _read(self) -> Reading | BlackBox:
        with self.settings.applied():
            return self.reader.read(self.space, self._extra)


@dataclass(frozen=True)
class Query:
    """Rows as given, as handed to the model and encoded, with the problem that has room for them.

    `refused` marks the readable rows that need an action.
    """

    compiled: Compiled
    frame: pd.DataFrame
    handed: pd.DataFrame
    rows: Floats
    scores: Floats
    accepted: Bools
    faults: Faults
    refused: Bools

    def parts(self) -> list[Query]:
        """The refused rows, split so that one reading holds for each part. Mostly there is one."""
        compiled, parts = self.compiled, []
        for schema, among in by_gaps(compiled.space.schema, self.handed, self.rows, self.refused):
            variant = compiled.variant(schema, compiled.settings)
            if variant is not compiled:
                variant.check_on(self.rows[among])
            parts.append(replace(self, compiled=variant, refused=among))
        return parts
