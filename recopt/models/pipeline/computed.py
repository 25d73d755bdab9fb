"""Columns that a Pipeline's steps compute from several features, read as `Derived` features.

While the model is read, such a step has a stand-in that writes the derived feature's own value
into that column. So the steps after it see one more feature, which moves by itself.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.derived import Derivation
from recopt.data.polars_frames import as_pandas, is_polars
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.models.calling.wrappers import HOLDERS, is_kind
from recopt.models.pipeline.branches import SideBySide
from recopt.models.pipeline.separable import CONSTANT, MIXED
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.agreement import example
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.tolerances import ROUNDING

Route = tuple[Callable[[Any], Any], ...]

_VARIED_ROWS, _VARIATIONS = 128, 512
_SHARE_AT_ZERO = 0.2


@dataclass(frozen=True)
class ComputedColumn:
    """Output `index` of `step`, to which `route` leads, is the feature of `derivation`.

    Where the formula is not finite, the step gives `fill`.
    """

    step: Any
    title: str
    route: Route
    index: int
    derivation: Derivation
    fill: float = np.nan

    def expected(self, rows: Floats) -> Floats:
        values = rows[:, self.derivation.position]
        return np.where(np.isnan(values), self.fill, values)

    def disagreement(self, schema: Schema, rows: Floats, given: Floats) -> SpecError:
        """The error for the worst of `rows`, to which the step gave other values."""
        expected = self.expected(rows)
        with np.errstate(all="ignore"):
            off = np.nan_to_num(np.abs(given / expected - 1), nan=np.inf) * differs(given, expected)
        at = int(np.argmax(np.nan_to_num(off)))
        remedy = "Correct the formula, or keep the operands to values at which it holds."
        if off[at] <= ROUNDING:
            remedy = "Only rounding differs; write the arithmetic in the order that the step has."
        return SpecError(
            f"{self.derivation.rule!r} disagrees with the step {self.title}: "
            f"{example(schema, self.derivation, rows[at])}, but the step gives "
            f"{float(given[at])!r}. {remedy}"
        )


class Computed:
    """The computed `columns` of one Pipeline. `rows` are those that are on their way through it."""

    def __init__(self, space: Space, rows: Floats) -> None:
        self.space, self.rows = space, rows
        self.columns: list[ComputedColumn] = []
        self._originals: dict[int, Any] = {}

    @property
    def probed(self) -> list[ComputedColumn]:
        """The columns whose formulas the user has stated."""
        return [column for column in self.columns if not column.derivation.feature.is_hidden]

    def original(self, step: Any) -> Any:
        """The step that `step` stands in for, or itself."""
        return self._originals.get(id(step), step)

    def add_products(self, step: Any, route: Route, output: Any, features: dict[int, int]) -> None:
        """Take outputs for the `features` that a known step's arithmetic makes of them."""
        title, route = type(step).__name__, (*route, step.transform)
        for k, i in features.items():
            column = ComputedColumn(step, title, route, k, self.space.derived[i])
            is_off = differs(amounts_in(output, k), self.rows[:, i]) & ~np.isnan(self.rows[:, i])
            if is_off.any() or np.asarray(output[:1]).dtype != np.float64:
                raise UnreadableError(
                    f"the step {title}, or one before it, does not compute in float64; convert "
                    "the table's numbers to that"
                )
            self.columns.append(column)

    def among(
        self, step: Any, title: str, route: Route, output: Any, found: Ints
    ) -> dict[int, int]:
        """The derived feature of each output that is one. `found` has each output's source."""
        if (original := self.original(step)) is not step:
            return {c.index: c.derivation.position for c in self.columns if c.step is original}
        matched: dict[int, int] = {}
        if not isinstance(output := as_pandas(output), pd.DataFrame | np.ndarray):
            return matched
        names = list(getattr(output, "columns", [None] * len(found)))
        for i, derivation in self.space.derived.items():
            is_stated = not derivation.feature.columns and not derivation.feature.is_hidden
            for k, source in enumerate(found.tolist() if is_stated else ()):
                is_named = names[k] == derivation.feature.name
                may_be = source == MIXED or (
                    source != CONSTANT and derivation.operands == (source,)
                )
                if k not in matched and (is_named or may_be):
                    column = ComputedColumn(step, title, (*route, step.transform), k, derivation)
                    if self._agrees(column, amounts_in(output, k), must=is_named):
                        matched[k] = i
                        self.columns.append(column)
        return matched

    def require_other_purpose(self, title: str, inputs: set[int], given: Floats) -> None:
        """A formula that nothing reads, over the inputs of a mixed column, was meant for it."""
        space = self.space
        taken = {column.derivation.position for column in self.columns}
        taken |= {space.schema.positions[name] for each in space.compared for name in each.names}
        for i, derivation in space.derived.items():
            is_idle = i not in taken and len(space.rules_about[i]) == 1
            is_idle &= not derivation.feature.is_hidden
            if is_idle and not derivation.feature.columns and set(derivation.operands) == inputs:
                self._agrees(ComputedColumn(None, title, (), 0, derivation), given, must=True)

    def covers(self, rows: Floats) -> Bools:
        """The rows that a reading is about: in the others, a formula fails in another way."""
        covered = np.ones(len(rows), dtype=bool)
        for derivation in (column.derivation for column in self.columns):
            is_missing = np.isnan(rows[:, derivation.position])
            covered &= ~is_missing | (derivation.gaps(rows) == derivation.feature.gap)
        return covered

    def learn_fills(self, rows: Floats, ask: Callable[[Floats, Route], Any]) -> None:
        """See what the steps give where a formula is not finite. It must be one value."""
        for k, column in enumerate(self.columns):
            i, name = column.derivation.position, column.derivation.feature.name
            if (is_missing := np.isnan(rows[:, i])).any():
                trials, given = _tried(self.space, column, rows[is_missing], ask)
                fills = np.unique(given[np.isnan(trials[:, i])])
                if len(fills) > 1:
                    raise UnreadableError(
                        f"the formula of {name!r} has no finite value in some rows, and the step "
                        f"{column.title} makes up different ones for them or for their actions; "
                        "let it give one value there, or fill in the operands of those rows"
                    )
                self.columns[k] = replace(column, fill=float(fills[0]))

    def require_agreement(
        self, space: Space, rows: Floats, ask: Callable[[Floats, Route], Any]
    ) -> None:
        """Hold the formulas to the steps on `rows`, and on points that `space` lets them reach."""
        for column in self.probed if len(rows) else ():
            trials, given = _tried(space, column, rows, ask)
            if differs(given, column.expected(trials)).any():
                raise column.disagreement(space.schema, trials, given)

    def standing_in(self, step: Any) -> Any:
        """`step`, or a copy in which each computed column has its feature's value in `rows`."""
        if places := [k for k, column in enumerate(self.columns) if column.step is step]:
            stand_in = copy.copy(step)
            stand_in.transform = lambda table: self._written(step.transform(table), places)
            self._originals[id(stand_in)] = step
            return stand_in
        if isinstance(step, SideBySide):
            return SideBySide([(at, [*map(self.standing_in, own)]) for at, own in step.branches])
        if is_kind(step, "FrozenEstimator"):
            return self.standing_in(step.estimator)
        for kind, attribute in HOLDERS.items():
            if is_kind(step, kind):
                step, parts = copy.copy(step), getattr(step, attribute)
                setattr(step, attribute, [(p[0], self.standing_in(p[1]), *p[2:]) for p in parts])
                step.n_jobs = None
        return step

    def _written(self, output: Any, places: list[int]) -> Any:
        if is_polars(output):
            columns = (self.columns[k] for k in places)
            return output.with_columns(
                **{output.columns[c.index]: c.expected(self.rows) for c in columns}
            )
        is_frame = isinstance(output, pd.DataFrame)
        output = output.copy() if is_frame else output.astype(np.result_type(output, np.float64))
        for column in (self.columns[k] for k in places):
            if is_frame:
                output.isetitem(column.index, column.expected(self.rows))
            else:
                output[:, column.index] = column.expected(self.rows)
        return output

    def _agrees(self, column: ComputedColumn, given: Floats, must: bool) -> bool:
        is_finite = ~np.isnan(self.rows[:, column.derivation.position])
        rows, given = self.rows[is_finite], given[is_finite]
        expected = column.expected(rows)
        if len(rows) and (given == expected).all():
            return True
        if len(rows) and (must or np.allclose(given, expected, rtol=ROUNDING, atol=0)):
            raise column.disagreement(self.space.schema, rows, given)
        return False


def amounts_in(table: Any, j: int) -> Floats:
    """Column j as doubles; NaN for whatever is no number."""
    table = as_pandas(table)
    cells = table.iloc[:, j] if isinstance(table, pd.DataFrame) else pd.Series(table[:, j])
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _tried(
    space: Space, column: ComputedColumn, rows: Floats, ask: Callable[[Floats, Route], Any]
) -> tuple[Floats, Floats]:
    """`rows` and points within their reach, with what the step gives for each."""
    trials = np.vstack([rows, _varied(space, rows)])
    try:
        return trials, amounts_in(ask(trials, column.route), column.index)
    except Exception:  # the verifier reports an action that the steps refuse
        return rows, amounts_in(ask(rows, column.route), column.index)


def _varied(space: Space, rows: Floats) -> Floats:
    """Points at and between the ends of what rows can reach, where a step may clip or guard."""
    rng = np.random.default_rng(0)
    some = rows[:: len(rows) // _VARIED_ROWS + 1]
    old, low, high = (np.resize(a, (_VARIATIONS, a.shape[1])) for a in (some, *reach(space, some)))
    new = old.copy()
    for i in (i for i in np.flatnonzero(space.movable).tolist() if i not in space.derived):
        far = 100 * (np.abs(old[:, i]) + space.seen[i].scale("range"))
        least, most = np.maximum(low[:, i], -far), np.minimum(high[:, i], far)
        share = np.clip(rng.uniform(-0.5, 1.5, len(old)), 0, 1)
        wishes = np.where(share == 1, most, least + share * (most - least))
        # A step may treat 0 / 0 unlike any other number over 0.
        wishes = np.where(rng.random(len(old)) < _SHARE_AT_ZERO, np.clip(0, least, most), wishes)
        wishes = wishes if space.schema.features[i].is_numeric else np.rint(wishes)
        new[:, i] = space.value_domains[i].project(old[:, i], wishes)
    new = space.derive(old, new)
    return new[np.all([each.holds(old, new) for each in space.derived.values()], axis=0)]
