"""Columns that a Pipeline's steps compute from several features, read as `Derived` features.

When the Pipeline is probed, such a step is replaced by a stand-in that writes the derived feature's
own value into that column. So the steps after it see one more feature, which moves by itself.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.derived import Derivation
from recopt.data.polars_frames import as_pandas, is_polars
from recopt.data.sampling import subsample
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.models.calling.wrappers import HOLDERS, is_kind
from recopt.models.pipeline.branches import SideBySide
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Bools, Floats, differs
from recopt.space.agreement import example
from recopt.space.reach import reach
from recopt.space.space import Space
from recopt.tolerances import ROUNDING

# The steps that lead from the model's input to some place in its Pipeline.
Route = tuple[Any, ...]
# Given encoded rows and a route, the table that the route's real steps give.
RunRoute = Callable[[Floats, Route], Any]

_VARIED_ROWS = 128
_VARIATIONS = 512
_SHARE_AT_ZERO = 0.2


@dataclass(frozen=True)
class ComputedColumn:
    """Output `index` of the last step of `route` is the feature of `derivation`.

    `title` names the step in messages. Where the formula is not finite, the step gives `fill`.
    """

    route: Route
    title: str
    index: int
    derivation: Derivation
    fill: float = np.nan

    @property
    def position(self) -> int:
        """That of the derived feature in the schema."""
        return self.derivation.position

    def expected(self, rows: Floats) -> Floats:
        """What the step should give for each row."""
        values = rows[:, self.position]
        return np.where(np.isnan(values), self.fill, values)

    def given(self, rows: Floats, run: RunRoute) -> Floats:
        """What the step really gives for each row."""
        return amounts_in(run(rows, self.route), self.index)

    def matches(self, schema: Schema, rows: Floats, given: Floats, *, must: bool) -> bool:
        """Whether the step has `given` the formula's value, bit for bit, wherever it has one.

        A mismatch is a `SpecError` if the two `must` match, or if only their rounding differs.
        """
        has_value = ~np.isnan(rows[:, self.position])
        if not has_value.any():
            return False
        rows, given = rows[has_value], given[has_value]
        expected = self.expected(rows)
        if (given == expected).all():
            return True
        if must or np.allclose(given, expected, rtol=ROUNDING, atol=0):
            raise self.disagreement(schema, rows, given)
        return False

    def disagreement(self, schema: Schema, rows: Floats, given: Floats) -> SpecError:
        """The error for the worst of `rows`, to which the step gave other values."""
        expected = self.expected(rows)
        with np.errstate(all="ignore"):
            relative = np.nan_to_num(np.abs(given / expected - 1), nan=np.inf)
        errors = np.where(differs(given, expected), relative, 0.0)
        worst = int(np.argmax(errors))
        if errors[worst] <= ROUNDING:
            remedy = "Only rounding differs; write the arithmetic in the order that the step has."
        else:
            remedy = "Correct the formula, or keep the operands to values at which it holds."
        return SpecError(
            f"{self.derivation.rule!r} disagrees with the step {self.title}: "
            f"{example(schema, self.derivation, rows[worst])}, but the step gives "
            f"{float(given[worst])!r}. {remedy}"
        )


@dataclass(frozen=True)
class ComputedColumns:
    """All the computed columns of one Pipeline."""

    columns: tuple[ComputedColumn, ...] = ()

    @property
    def probed(self) -> list[ComputedColumn]:
        """The columns whose formulas the user has stated, and which only probing can check."""
        return [column for column in self.columns if not column.derivation.feature.is_hidden]

    def of(self, step: Any) -> list[ComputedColumn]:
        """The columns that `step` computes."""
        return [column for column in self.columns if column.route[-1] is step]

    def covers(self, rows: Floats) -> Bools:
        """Which rows the reading is valid for.

        It is not valid where a formula fails in another way than its feature does in `data`, as by
        0 / 0 where `data` has only 1 / 0.
        """
        covered = np.ones(len(rows), dtype=bool)
        for column in self.columns:
            derivation = column.derivation
            is_missing = np.isnan(rows[:, column.position])
            covered &= ~is_missing | (
                derivation.failure_causes(rows) == derivation.feature.missing_marker
            )
        return covered

    def with_fills(self, space: Space, rows: Floats, run: RunRoute) -> "ComputedColumns":
        """The same columns, each with what its step gives where the formula is not finite."""
        return ComputedColumns(tuple(_with_fill(each, space, rows, run) for each in self.columns))

    def require_agreement(self, space: Space, rows: Floats, run: RunRoute) -> None:
        """Check the stated formulas against the steps, on `rows` and on points that they reach."""
        if len(rows) == 0:
            return
        for column in self.probed:
            trials, given = _tried(space, column, rows, run)
            if differs(given, column.expected(trials)).any():
                raise column.disagreement(space.schema, trials, given)

    def standing_in(self, step: Any, rows: Floats) -> Any:
        """`step`, or a copy of it that takes each computed column from the encoded `rows`.

        The copy must be handed the table that belongs to those rows.
        """
        if not self.columns:
            return step
        if own := self.of(step):
            stand_in = copy.copy(step)  # a copy, since its container asks it for names and tags
            stand_in.transform = lambda table: _overwritten(step.transform(table), own, rows)
            return stand_in
        if isinstance(step, SideBySide):
            branches = [
                (positions, [self.standing_in(inner, rows) for inner in steps])
                for positions, steps in step.branches
            ]
            return SideBySide(branches)
        if is_kind(step, "FrozenEstimator"):
            return self.standing_in(step.estimator, rows)
        for kind, attribute in HOLDERS.items():
            if is_kind(step, kind):
                parts = [
                    (name, self.standing_in(inner, rows), *rest)
                    for name, inner, *rest in getattr(step, attribute)
                ]
                container = copy.copy(step)
                setattr(container, attribute, parts)
                container.n_jobs = None  # a stand-in cannot be sent to another process
                return container
        return step


def amounts_in(table: Any, j: int) -> Floats:
    """Column j as doubles; NaN for whatever is no number."""
    table = as_pandas(table)
    cells = table.iloc[:, j] if isinstance(table, pd.DataFrame) else pd.Series(table[:, j])
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _overwritten(output: Any, columns: Sequence[ComputedColumn], rows: Floats) -> Any:
    """A copy of a step's `output`, in which the computed `columns` are taken from `rows`."""
    if is_polars(output):
        by_name = {output.columns[column.index]: column.expected(rows) for column in columns}
        return output.with_columns(**by_name)
    if isinstance(output, pd.DataFrame):
        output = output.copy()
        for column in columns:
            output.isetitem(column.index, column.expected(rows))
        return output
    output = output.astype(np.result_type(output, np.float64))
    for column in columns:
        output[:, column.index] = column.expected(rows)
    return output


def _with_fill(column: ComputedColumn, space: Space, rows: Floats, run: RunRoute) -> ComputedColumn:
    is_missing = np.isnan(rows[:, column.position])
    if not is_missing.any():
        return column
    trials, given = _tried(space, column, rows[is_missing], run)
    fills = np.unique(given[np.isnan(trials[:, column.position])])
    if len(fills) > 1:
        name = column.derivation.feature.name
        raise UnreadableError(
            f"the formula of {name!r} has no finite value in some rows, and the step "
            f"{column.title} makes up different ones for them or for their actions; "
            "let it give one value there, or fill in the operands of those rows"
        )
    return replace(column, fill=float(fills[0]))


def _tried(
    space: Space, column: ComputedColumn, rows: Floats, run: RunRoute
) -> tuple[Floats, Floats]:
    """`rows` and points within their reach, with what the step gives for each."""
    trials = np.vstack([rows, _reachable_points(space, rows)])
    try:
        return trials, column.given(trials, run)
    except Exception:  # the verifier reports an action that the steps refuse
        return rows, column.given(rows, run)


def _reachable_points(space: Space, rows: Floats) -> Floats:
    """Points at and between the ends of what rows can reach, where a step may clip or guard."""
    rng = np.random.default_rng(0)
    some = subsample(rows, _VARIED_ROWS)
    shape = (_VARIATIONS, rows.shape[1])
    old = np.resize(some, shape)
    low, high = (np.resize(end, shape) for end in reach(space, some))
    new = old.copy()
    for i in np.flatnonzero(space.movable).tolist():
        if i in space.derived:
            continue
        far = 100 * (np.abs(old[:, i]) + space.seen[i].scale("range"))
        least, most = np.maximum(low[:, i], -far), np.minimum(high[:, i], far)
        share = np.clip(rng.uniform(-0.5, 1.5, len(old)), 0, 1)  # a quarter lands on each end
        proposals = np.where(share == 1, most, least + share * (most - least))
        # A step may treat 0 / 0 unlike any other number over 0.
        goes_to_zero = rng.random(len(old)) < _SHARE_AT_ZERO
        proposals = np.where(goes_to_zero, np.clip(0, least, most), proposals)
        if not space.schema.features[i].is_numeric:
            proposals = np.rint(proposals)
        new[:, i] = space.value_domains[i].project(old[:, i], proposals)
    new = space.derive(old, new)
    return new[np.all([each.holds(old, new) for each in space.derived.values()], axis=0)]
