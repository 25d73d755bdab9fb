"""Who has recourse, who has none, and how sure that is."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from recopt.analysis.guarantees import Range, clopper_pearson, share
from recopt.errors import DataError, SpecError
from recopt.problem.problem import Problem
from recopt.problem.results import Solutions, Status
from recopt.solving.options import Options
from recopt.solving.solve import solve_with
from recopt.spec.arguments import checked_number, suggestion


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`.

    Attributes
    ----------
    counts
        The number of rows of each status.
    ratio, ratio_refused
        The share of all rows, and of refused rows, that are accepted or have recourse, as
        ``(low, high)``. Undecided rows count in `high` only.
    interval
        Clopper-Pearson around `ratio`. It holds for rows that were not used in fitting.
    groups
        The same figures for each value of `by`.
    """

    solutions: Solutions
    budget: float | None
    confidence: float
    by: pd.Series | None

    @cached_property
    def counts(self) -> dict[Status, int]:
        return _counts(self.solutions.status)

    @property
    def ratio(self) -> Range:
        return share(*_tally(self.counts))

    @property
    def ratio_refused(self) -> Range:
        return share(*_tally(self.counts | {Status.ACCEPTED: 0}))

    @property
    def interval(self) -> Range:
        return clopper_pearson(*_tally(self.counts), self.confidence)

    @cached_property
    def groups(self) -> pd.DataFrame:
        by = pd.Series("all", range(len(self.solutions))) if self.by is None else self.by
        codes, values = pd.factorize(by, sort=True, use_na_sentinel=False)
        lines = [self._line(self.solutions.status[codes == code]) for code in range(len(values))]
        columns = list(self._line(self.solutions.status[:0]))
        return pd.DataFrame(lines, index=pd.Index(values, name=by.name), columns=columns)

    def __repr__(self) -> str:
        proved, undecided, rows = _tally(self.counts)
        within = "" if self.budget is None else f" within a budget of {self.budget:g}"
        accepted = self.counts[Status.ACCEPTED]
        lines = [
            f"Of {rows:,} rows, {accepted:,} are accepted, {proved - accepted:,} have recourse"
            f"{within}, {self.counts[Status.INFEASIBLE]:,} have none, and {undecided:,} are undecided."
        ]
        if rows:
            lines.append(
                f"Accepted or with recourse: {_percent(self.ratio)} "
                f"({self.confidence:.0%} interval {_percent(self.interval)})."
            )
        return "\n".join(lines)

    def _line(self, status: Any) -> dict[str, float]:
        counts = _counts(status)
        ranges = {
            "ratio": share(*_tally(counts)),
            "ratio_refused": share(*_tally(counts | {Status.ACCEPTED: 0})),
            "interval": clopper_pearson(*_tally(counts), self.confidence),
        }
        ends = {f"{k}_{end}": v for k, pair in ranges.items() for end, v in pair._asdict().items()}
        return {"rows": len(status)} | {str(k): v for k, v in counts.items()} | ends


def audit(
    problem: Problem,
    X: Any,
    *,
    budget: float | None = None,
    by: Any = None,
    confidence: float = 0.95,
    costs: bool = False,
    backend: Any = "exact",
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    random_state: int = 0,
    on_error: Literal["raise", "record"] = "raise",
    progress: bool | None = None,
) -> Audit:
    """Find out for each row whether any allowed action within `budget` gets it accepted.

    Parameters
    ----------
    by
        A column of `X`, or a Series with one value a row, to report groups by.
    costs
        Whether to find each cheapest action. By default a row ends at its first witness.

    The other parameters are those of `solve`.
    """
    if not 0 < checked_number(confidence, "confidence") < 1:
        raise SpecError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    options = Options(budget, 0.0, time_limit, n_jobs, random_state, on_error, progress, not costs)
    frame = problem.compiled.frame(X)
    grouping = None if by is None else _grouping(frame, by)
    return Audit(solve_with(problem, frame, backend, options), budget, confidence, grouping)


def _grouping(frame: pd.DataFrame, by: Any) -> pd.Series:
    if pd.api.types.is_hashable(by):
        if by not in frame.columns:
            raise DataError(f"by={by!r} is not a column of X. {suggestion(by, frame.columns)}")
        return frame[by]
    if isinstance(by, pd.Series) and not by.index.equals(frame.index):
        if by.index.is_unique and frame.index.isin(by.index).all():
            return by.loc[frame.index]
    if np.ndim(by) != 1 or len(by) != len(frame):
        raise DataError(
            f"by must be a column name or one value for each of the {len(frame):,} rows."
        )
    return pd.Series(np.asarray(by), index=frame.index, name=getattr(by, "name", None))


def _counts(status: Any) -> dict[Status, int]:
    return {each: int(np.count_nonzero(status == each)) for each in Status}


def _tally(counts: dict[Status, int]) -> tuple[int, int, int]:
    """Rows that are accepted or have recourse, undecided rows, and all rows."""
    proved = counts[Status.ACCEPTED] + counts[Status.OPTIMAL] + counts[Status.FEASIBLE]
    return proved, counts[Status.UNKNOWN], sum(counts.values())


def _percent(pair: Range) -> str:
    return f"{pair.low:.1%}" if pair.low == pair.high else f"{pair.low:.1%} to {pair.high:.1%}"
