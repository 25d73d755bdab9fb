"""A problem as backends see it, and a query read against it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from recopt.models.probe import sample_rows
from recopt.models.reading import ModelReader
from recopt.problem.cautions import warn_of_new_gaps, warn_of_stale_columns
from recopt.problem.hearing import Hearing
from recopt.problem.member import Member
from recopt.problem.presumption import Presumption
from recopt.problem.scoring import score_rows
from recopt.settings import Settings
from recopt.space.numbers import Bools, Floats
from recopt.space.own_cells import as_handed
from recopt.space.schema import Faults, Schema
from recopt.space.space import Space
from recopt.space.tables import as_frame, require_columns
from recopt.space.widening import by_failures, by_gaps, widened, with_own_gaps
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, AllOf, Ensure, top_level

Made = TypeVar("Made")

_MOST_VARIANTS = 16


def models_in(policy: Condition, rules: Iterable[Rule]) -> list[Accepts]:
    """Each `Accepts` once: those of the policy as written, then those of `Ensure` rules."""
    conditions = [policy, *(rule.condition for rule in rules if isinstance(rule, Ensure))]
    leaves = (leaf for condition in conditions for leaf in condition.leaves())
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Accepts)))


class Compiled:
    """The action space, the policy, and a `Member` for each `Accepts` in it or in the rules.

    `readers` has one for each model, by its id. Readings hold under `settings`; by default those
    in force now. `first` is the member that scores and margins speak of, if the policy has one.
    `demanded` is the policy with the `Ensure` rules, and `sole` its member if that is all there is.
    """

    def __init__(
        self,
        space: Space,
        policy: Condition,
        readers: dict[int, ModelReader],
        settings: Settings | None = None,
        like: Compiled | None = None,
    ) -> None:
        self.space, self.policy, self.readers = space, policy, readers
        self.settings = settings or Settings.current()
        shared = {}
        if like and like.space.schema is space.schema and like.settings == self.settings:
            shared = like._members  # they know the schema, and nothing else of the rules
        self._members: dict[Accepts, Member] = {
            accepts: shared.get(accepts)
            or Member(accepts, readers[id(accepts.model)], space, self.settings)
            for accepts in models_in(policy, space.rules)
        }
        self.members = tuple(self._members.values())
        self.first = self.members[0] if models_in(policy, ()) else None
        ensured = [each.condition for each in space.ensured]
        self.demanded = AllOf(policy, *ensured) if ensured else policy
        self.sole = self.first if isinstance(self.demanded, Accepts) else None
        self._variants: dict[tuple[Schema, Settings], Compiled] = {}
        self._cache: dict[Hashable, Any] = {}

    @property
    def probed(self) -> tuple[str, ...]:
        """The steps of the user's own, in any model, that are known only by probing."""
        return tuple(dict.fromkeys(step for each in self.members for step in each.reading.probed))

    def member(self, accepts: Accepts) -> Member:
        return self._members[accepts]

    def margin_of(self, accepts: Accepts, margin: float, negated: bool = False) -> float:
        """What `solve`'s `margin` adds to an `Accepts`. Where negated, it would loosen it."""
        return margin if margin and not negated and self.member(accepts) is self.first else 0.0

    def cached(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Keep something derived from this problem for as long as the problem lives."""
        if key not in self._cache:
            self._cache.setdefault(key, make())  # if two threads make it, both get the first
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
            readers = self.readers
            # A model that has changed keeps its old reader, which refuses it.
            if settings != self.settings and not any(each.has_changed for each in self.members):
                readers = self.cached(settings, self._fresh_readers)
            found = Compiled(self.space.with_schema(schema), self.policy, readers, settings)
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            self._variants[schema, settings] = found
        return found

    def query(
        self,
        table: Any,
        what: str = "X",
        *,
        strict: bool = True,
        for_actions: bool = True,
        may_presume: bool = False,
    ) -> Query:
        """Read and score rows. Unless `strict`, those that cannot be read are only listed.

        If it `may_presume`, the query may rest on a `Presumption`, which the caller must confirm.
        """
        frame = self.frame(table, what)
        compiled = self.widened(frame)
        space = compiled.space
        rows, faults = space.schema.read(frame, what)
        if strict:
            faults.raise_first(what)
        handed = as_handed(space.schema, frame)
        if (
            may_presume
            and not faults.reasons
            and (presumed := Presumption.of(compiled, handed, rows))
        ):
            nobody, foreseen = faults.mask, presumed.foreseen
            query = Query(
                compiled,
                frame,
                handed,
                rows,
                foreseen.score,
                nobody,
                faults,
                ~nobody,
                foreseen,
                presumed,
            )
            if [part.compiled for part in query.parts()] == [compiled]:
                return query
        said = {}

        def score(members: Iterable[Member], among: Bools) -> None:
            for member in members:
                is_alone = member.condition == self.policy
                who = "the model" if is_alone else f"the model of {member.condition.title}"
                said[member] = score_rows(
                    member.judge, who, space, handed, rows, among, faults, strict
                )
            if strict:
                faults.raise_first(what)

        deciding = len(models_in(self.policy, ()))
        score(compiled.members[:deciding], ~faults.mask)
        hearing = Hearing(compiled, rows, rows, said)
        accepted = hearing.accepted & ~faults.mask
        # The model of an `Ensure` has no say about a row that needs no action.
        score(compiled.members[deciding:] if for_actions else (), ~accepted)
        warn_of_new_gaps(space, rows, ~faults.mask, what)
        if space.derived:
            warn_of_stale_columns(space, rows[~faults.mask], what)
        scores, refused = np.where(faults.mask, np.nan, hearing.score), ~accepted & ~faults.mask
        query = Query(compiled, frame, handed, rows, scores, accepted, faults, refused, hearing)
        if compiled is not self:
            compiled.check_on(rows[~faults.mask])
        return query

    def check_on(self, rows: Floats) -> None:
        """If a model is yet to be read, check its reading on some of these rows too."""
        for member in self.members:
            if not member.is_read and len(rows):
                member.extra = sample_rows(rows)

    def _takes(self, schema: Schema) -> bool:
        """Whether the models score reference rows the same in the dtypes of `schema`."""

        def scores_the_same() -> bool:
            rows = sample_rows(self.space.data)
            try:
                ours, theirs = (
                    [member.judge.score(s.decode(rows)) for member in self.members]
                    for s in (self.space.schema, schema)
                )
            except Exception:  # a booster needs its pandas categories
                return False
            return np.allclose(ours, theirs, equal_nan=True)

        return self.cached(tuple(f.dtypes for f in schema.features), scores_the_same)

    def _fresh_readers(self) -> dict[int, ModelReader]:
        return {key: ModelReader(reader.model) for key, reader in self.readers.items()}


@dataclass(frozen=True)
class Query:
    """Rows as given, as handed to the model and encoded, with the problem that has room for them.

    `refused` marks the readable rows that need an action. `hearing` has each model's verdicts.
    """

    compiled: Compiled
    frame: pd.DataFrame
    handed: pd.DataFrame
    rows: Floats
    scores: Floats
    accepted: Bools
    faults: Faults
    refused: Bools
    hearing: Hearing
    presumption: Presumption | None = None

    def checks(self) -> pd.DataFrame:
        """Whether each row passes each top-level condition of the policy."""
        named = top_level(self.compiled.policy).items()
        return pd.DataFrame({k: self.hearing.holds(part) for k, part in named}, self.frame.index)

    def parts(self) -> list[Query]:
        """The refused rows, split so that one reading holds for each part. Mostly there is one."""
        compiled, parts = self.compiled, []
        if not np.isnan(self.rows).any():
            return [self] if self.refused.any() else []
        alike = by_gaps(compiled.space.schema, self.handed, self.rows, self.refused)
        groups = (by_failures(schema, self._failing(), self.rows, among) for schema, among in alike)
        for schema, among in chain.from_iterable(groups):
            variant = compiled.variant(schema, compiled.settings)
            if variant is not compiled:
                variant.check_on(self.rows[among])
            parts.append(replace(self, compiled=variant, refused=among))
        return parts

    def _failing(self) -> list[int]:
        """The features that a step computes, and that are not finite in some refused row."""
        compiled, rows = self.compiled, self.rows[self.refused]
        missing = (i for i in compiled.space.derived if np.isnan(rows[:, i]).any())
        return [i for i in missing if any(i in each.reading.computed for each in compiled.members)]
