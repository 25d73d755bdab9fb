"""A problem as backends see it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from recopt.data.frames import as_frame, require_columns
from recopt.data.polars_frames import cells_as_pandas, is_polars
from recopt.data.schema import Schema
from recopt.models.pipeline.probe import sample_rows
from recopt.models.read import ModelReader
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.problem.compiled_model import CompiledModel
from recopt.settings import Settings
from recopt.space.space import Space
from recopt.space.widening import widened, with_null_and_nan, with_own_missing_markers
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, AllOf, Ensure
from recopt.spec.tiers import tiers_in

Made = TypeVar("Made")

_MOST_VARIANTS = 16


def models_in(policy: Condition, rules: Iterable[Rule]) -> list[Accepts]:
    """Each `Accepts` once: those of the policy as written, then those of `Ensure` rules."""
    conditions = [policy, *(rule.condition for rule in rules if isinstance(rule, Ensure))]
    leaves = (leaf for condition in conditions for leaf in condition.leaves())
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Accepts)))


class Compiled:
    """The action space, the policy, and a `CompiledModel` for each `Accepts` in it or in the rules.

    Compiled models are taken over from the problem `like`, where they still apply. Their
    allowances for rounding are multiplied by `allowance_factor`.

    Attributes
    ----------
    tiers
        The policy's `Tiers`, or None.
    readers
        One for each of the user's models, by the model's id.
    settings
        Those under which the readings are valid; by default, the ones in force now.
    models
        The compiled models of the policy, then those of `Ensure` rules.
    first
        The model that scores and margins refer to; None if the policy has no model.
    demanded
        All that an action must achieve: the policy and the conditions of `Ensure` rules.
    sole
        The one model, if nothing but its acceptance is demanded; otherwise None.
    """

    def __init__(
        self,
        space: Space,
        policy: Condition,
        readers: dict[int, ModelReader],
        settings: Settings | None = None,
        like: Compiled | None = None,
        allowance_factor: float = 1.0,
    ) -> None:
        policy = space.boundaries.aligned(policy)
        self.space = space
        self.policy = policy
        self.tiers = tiers_in(policy)
        self.readers = readers
        self.settings = settings or Settings.current()
        shared = {}
        if like and like.space.schema is space.schema and like.settings == self.settings:
            shared = like._models  # they depend on the schema, and on nothing else of the rules
        self._models: dict[Accepts, CompiledModel] = {}
        for accepts in models_in(policy, space.rules):
            reader = readers[id(accepts.model)]
            model = shared.get(accepts) or CompiledModel(accepts, reader, space, self.settings)
            self._models[accepts] = model.with_allowances_times(allowance_factor)
        self.models = tuple(self._models.values())
        self.first = self.models[0] if models_in(policy, ()) else None
        ensured = [each.condition for each in space.ensured]
        self.demanded = AllOf(policy, *ensured) if ensured else policy
        self.sole = self.first if isinstance(self.demanded, Accepts) else None
        self.polars = next((reader.model.polars for reader in readers.values()), None)
        self._variants: dict[tuple[Schema, Settings], Compiled] = {}
        self._cache: dict[Hashable, Any] = {}
        self._original: Compiled | None = None

    @property
    def original(self) -> Compiled:
        """The problem that this one was `narrowed` from, with the same schema; else itself."""
        return self._original or self

    def narrowed(self, space: Space) -> Compiled:
        """This problem under one person's `space`, which has the same schema and `Ensure` rules.

        The original keeps no reference to it, so nothing piles up from person to person.
        """
        narrowed = Compiled(space, self.policy, self.readers, self.settings, like=self)
        narrowed._original = self.original
        return narrowed

    def with_allowances_times(self, factor: float) -> Compiled:
        """This problem with wider allowances for rounding. One is kept for each `factor`."""

        def make() -> Compiled:
            return Compiled(self.space, self.policy, self.readers, self.settings, self, factor)

        return self.cached(("allowances times", factor), make)

    @property
    def probed(self) -> tuple[str, ...]:
        """The steps of the user's own, in any model, that are known only by probing."""
        return tuple(dict.fromkeys(step for model in self.models for step in model.reading.probed))

    @property
    def reading_parts(self) -> list[Forest | Network]:
        """The forests and networks of all models."""
        return [part for model in self.models for part in model.reading.parts]

    def read_models(self) -> None:
        """Read every model now, and not on first use."""
        for model in self.models:
            _ = model.reading

    def model_of(self, accepts: Accepts) -> CompiledModel:
        return self._models[accepts]

    def model_in_words(self, accepts: Accepts) -> str:
        """How a message refers to the model of a condition."""
        return "the model" if accepts == self.policy else f"the model of {accepts.title}"

    def margin_of(self, accepts: Accepts, margin: float, negated: bool = False) -> float:
        """What `solve`'s `margin` adds to an `Accepts`: nothing, unless that is in `with_margin`.

        Where it is `negated`, a margin would make the policy easier to pass, so none applies.
        """
        if margin and not negated and accepts in self.with_margin:
            return margin
        return 0.0

    @cached_property
    def with_margin(self) -> set[Accepts]:
        """The first `Accepts`, and those in the tiers that read the same model on its scale.

        A margin on the best tier alone would leave the actions that reach the others without any.
        """
        first = self.first
        if first is None:
            return set()
        in_tiers = [] if self.tiers is None else map(self.model_of, models_in(self.tiers, ()))
        return {first.condition} | {
            model.condition
            for model in in_tiers
            if model.reader is first.reader and model.scorer.scale == first.scorer.scale
        }

    def cached(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Keep something derived from this problem for as long as the problem lives."""
        if key not in self._cache:
            self._cache.setdefault(key, make())  # if two threads make it, both get the first
        return self._cache[key]

    def frame(self, table: Any, what: str = "X") -> pd.DataFrame:
        """`table` as a DataFrame that has all of the problem's columns. Errors call it `what`."""
        schema = self.space.schema
        frame = as_frame(
            cells_as_pandas(table) if is_polars(table) else table, what, schema.columns
        )
        if frame.shape == (0, 0):
            frame = schema.decode(self.space.data[:0])
        require_columns(frame, schema.required, what)
        return frame if self.polars is None else self.polars.with_cells_of(table, frame)

    def widened(self, *frames: pd.DataFrame) -> Compiled:
        """This problem under the caller's settings, with a schema that can encode `frames`."""
        schema = self.space.schema
        for frame in frames:
            schema = widened(self.space, schema, frame)
            with_markers = with_own_missing_markers(schema, frame)
            if with_markers is not schema and self._scores_the_same_under(with_markers):
                schema = with_markers
            if self.polars is not None:
                schema = with_null_and_nan(schema, frame, self.polars)
        return self.variant(schema, Settings.current())

    def variant(self, schema: Schema, settings: Settings) -> Compiled:
        """This problem under another schema or other settings. Recent variants are kept."""
        if schema is self.space.schema and settings == self.settings:
            return self
        variant = self._variants.get((schema, settings))
        if variant is None:
            variant = self._new_variant(schema, settings)
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            self._variants[schema, settings] = variant
        return variant

    def _new_variant(self, schema: Schema, settings: Settings) -> Compiled:
        if self._original is not None:  # its variant has the models compiled already
            original = self._original.variant(schema, settings)
            return original.narrowed(self.space.with_schema(original.space.schema))
        readers = self.readers
        # A model that has changed keeps its old reader, which refuses it.
        if settings != self.settings and not any(model.has_changed for model in self.models):
            readers = self.cached(settings, self._fresh_readers)
        return Compiled(self.space.with_schema(schema), self.policy, readers, settings)

    def check_on(self, rows: Floats) -> None:
        """If a model is yet to be read, have its reading checked on some of these rows too."""
        for model in self.models:
            if not model.is_read and len(rows):
                model.extra_rows = sample_rows(rows)

    def _scores_the_same_under(self, schema: Schema) -> bool:
        """Whether the models score reference rows the same in the dtypes of `schema`."""

        def scores_under(schema: Schema) -> list[Floats]:
            rows = sample_rows(self.space.data)
            return [model.scorer.score(schema.decode(rows)) for model in self.models]

        def compare() -> bool:
            try:
                before = scores_under(self.space.schema)
                after = scores_under(schema)
            except Exception:  # a booster needs its pandas categories
                return False
            return np.allclose(before, after, equal_nan=True)

        return self.original.cached(tuple(feature.dtypes for feature in schema.features), compare)

    def _fresh_readers(self) -> dict[int, ModelReader]:
        return {key: ModelReader(reader.model) for key, reader in self.readers.items()}
