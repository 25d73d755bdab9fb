"""A problem as backends see it, and a query read against it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.models.probe import sample_rows
from recopt.models.reading import BlackBox, ModelReader, Reading
from recopt.problem.judge import Judge
from recopt.problem.scoring import score_rows
from recopt.problem.threshold import Threshold, threshold_of
from recopt.space.numbers import Bools, Floats
from recopt.space.schema import Faults
from recopt.space.space import Space
from recopt.space.tables import as_frame, require_columns

Made = TypeVar("Made")


class Compiled:
    """The action space, the judge of acceptance, and the reading of the model."""

    def __init__(
        self, space: Space, reader: ModelReader, target: Any, extra: Floats | None = None
    ) -> None:
        self.space, self.reader = space, reader
        self.judge = Judge(reader.model, space.schema, target)
        self._extra = extra
        self._cache: dict[Hashable, Any] = {}

    @property
    def reading(self) -> Reading | BlackBox:
        return self.reader.read(self.space, self._extra)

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
        require_columns(frame, columns, what)
        return frame

    def widened(self, *frames: pd.DataFrame) -> Compiled:
        """This problem with room for the unseen levels, gaps and fractions in `frames`."""
        schema = self.space.schema
        for frame in frames:
            schema = schema.widened(frame)
        if schema is self.space.schema:
            return self
        return Compiled(self.space.with_schema(schema), self.reader, self.judge.target)

    def query(self, table: Any, what: str = "X", *, strict: bool = True) -> Query:
        """Read and score rows. Unless `strict`, those that cannot be read are only listed."""
        frame = self.frame(table, what)
        compiled = self.widened(frame)
        rows, faults = compiled.space.schema.read(frame, what)
        if strict:
            faults.raise_first(what)
        scores, accepted = score_rows(compiled.judge, rows, self.space.data[0], faults, strict)
        if strict:
            faults.raise_first(what)
        if compiled is not self and not faults.mask.all():
            compiled._extra = sample_rows(rows[~faults.mask])
        return Query(compiled, frame, rows, scores, accepted, faults)


@dataclass(frozen=True)
class Query:
    """Rows as the user gave them and encoded, with the problem that has room for them."""

    compiled: Compiled
    frame: pd.DataFrame
    rows: Floats
    scores: Floats
    accepted: Bools
    faults: Faults

    @property
    def refused(self) -> Bools:
        """The readable rows that need an action."""
        return ~self.accepted & ~self.faults.mask
