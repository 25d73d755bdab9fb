"""Who has recourse, who has none, and how sure that is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from recopt.analysis import causes, provenance
from recopt.analysis.arguments import checked_problem
from recopt.analysis.figures import Figures, Outcomes
from recopt.analysis.files import Destination
from recopt.analysis.saved import SavedAudit, read_audit, write_audit
from recopt.errors import DataError, SpecError
from recopt.problem.advice import notebook_html
from recopt.problem.problem import Problem
from recopt.problem.results import Solutions, Status
from recopt.solving.options import Options
from recopt.solving.solve import solve_query
from recopt.space.numbers import Bools, Ints
from recopt.spec.arguments import checked_choice, checked_count, checked_number, suggestion

# Explaining takes a solve for each rule and row, so it is done on a sample.
_ROWS_EXPLAINED_BY_SEARCH, _ROWS_EXPLAINED_OTHERWISE = 500, 50
_SECONDS_A_TEST = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Figures):
    """The result of `audit`.

    Attributes
    ----------
    solutions
        Each row's status and witness.
    counts, immovable
        The number of rows of each status, and of those that can change nothing at all.
    ratio, ratio_refused
        The share of all rows, and of refused rows, that are accepted or have recourse, as
        ``(low, high)``. Undecided rows count in `high` only.
    interval
        Clopper-Pearson around `ratio`. It holds for rows that were not used in fitting.
    groups, gap, gap_interval
        The same figures for each value of `by`, and the distance from the best to the worst.
    failed, refusals
        Under a policy: the top-level conditions that each refused row fails, and their counts.
    """

    problem: Problem
    X: pd.DataFrame
    solutions: Solutions
    budget: float | None
    confidence: float
    by: pd.Series | None
    held_out: bool | None
    backend: Any
    options: Options
    created: datetime
    failed: pd.DataFrame | None = None

    @cached_property
    def outcomes(self) -> Outcomes:
        found, space = self.solutions, self.problem.compiled.widened(self.X).space
        stuck = causes.immovable_rows(space, found.answers.old, found.status == Status.INFEASIBLE)
        return Outcomes(found.status, found.cost, found.lower_bound, stuck)

    @cached_property
    def overlap(self) -> int:
        """How many of the audited rows are also in the problem's reference data."""
        space = self.problem.compiled.space
        shared = set(self.X.columns) & set(self.problem.data.columns)
        given = [not shared.isdisjoint(feature.columns[:1]) for feature in space.schema.features]
        return provenance.repeats(self.solutions.answers.old[:, given], space.data[:, given])

    @property
    def scope(self) -> str:
        """Whether the figures speak of the ``"population"``, or only of this ``"sample"``.

        Unless `held_out` says, rows count as held out if most are not in the reference data.
        """
        held_out = 2 * self.overlap < len(self.X) if self.held_out is None else self.held_out
        return "population" if held_out else "sample"

    @property
    def probed_steps(self) -> tuple[str, ...]:
        return self.problem.compiled.probed

    @cached_property
    def record(self) -> dict[str, Any]:
        """What was audited and how: rules and cost as text, digests, versions and the seed."""
        probed = {"probed_steps": list(self.probed_steps)} if self.probed_steps else {}
        return provenance.describe(self.problem) | {
            **probed,
            **({} if self.failed is None else {"conditions": list(self.failed.columns)}),
            "columns": [str(name) for name in self.X.columns],
            "rows_digest": provenance.table_digest(self.X),
            "scope": self.scope,
            "budget": self.budget,
            "confidence": self.confidence,
            "grouped": self.by is not None,
            "by": None if self.by is None else self.by.name,
            "costs": not self.options.first_witness,
            "backend": self.backend if isinstance(self.backend, str) else repr(self.backend),
            "time_limit": self.options.time_limit,
            "seed": self.options.random_state,
            "created": self.created.isoformat(timespec="seconds"),
            "versions": provenance.versions(),
        }

    def blockers(self, max_rows: int | None = None) -> pd.DataFrame:
        """Which rules block most often, with the budget as one of them.

        Of the `tested` rows without recourse, `freed` gain it if that rule alone is lifted. At most
        `max_rows` are tested, drawn at random: by default 500, or 50 where a solver is needed.
        """
        at = self._sample(self.solutions.status == Status.INFEASIBLE, max_rows)
        return causes.blocker_table(self.problem, self.X.iloc[at], self._prover, self._for_tests)

    def features(self, max_rows: int | None = None) -> pd.DataFrame:
        """Which features people must change.

        `changed` counts the actions found that act on a feature. Of the `tested` refused rows with
        recourse, `needed` are proved to have none without it. `max_rows` is as in `blockers`.
        """
        found = self.solutions
        at = self._sample(np.isfinite(found.cost) & (found.status != Status.ACCEPTED), max_rows)
        return causes.feature_table(
            self.problem, self.X, found.answers, at, self._prover, self._for_tests
        )

    def plot(self) -> Any:
        """The curve of recourse against budget, as a matplotlib Figure."""
        from recopt.report.curve import curve_figure

        return curve_figure(self)

    def to_html(
        self, path: Destination, *, title: str = "Recourse audit", explain: bool = True
    ) -> None:
        """Write one self-contained page. `explain` runs `features` and `blockers` for it."""
        from recopt.report.audit_page import write_audit_page

        write_audit_page(self, path, title, explain)

    def to_json(self, path: Destination) -> None:
        """Write `record` and each row's status. A witness includes its row's values."""
        write_audit(self, path)

    @staticmethod
    def from_json(path: Destination) -> SavedAudit:
        """Read what `to_json` wrote, to recount its figures or to verify its witnesses."""
        return read_audit(path)

    def _repr_html_(self) -> str:
        return notebook_html(*repr(self).splitlines(), self.groups)

    @property
    def _prover(self) -> Any:
        """The audit's own backend if it is a configured exact one; a heuristic proves nothing."""
        return self.backend if getattr(self.backend, "exact", False) is True else "exact"

    @property
    def _for_tests(self) -> Options:
        seconds, threads = min(self.options.time_limit, _SECONDS_A_TEST), self.options.n_jobs or 1
        return replace(self.options, time_limit=seconds, n_jobs=threads, progress=False)

    def _sample(self, rows: Bools, most: int | None) -> Ints:
        if most is None:
            searched = (self.solutions.answers.backend[rows] == "search").all()
            quick = searched and not self.problem.compiled.space.is_coupled
            most = _ROWS_EXPLAINED_BY_SEARCH if quick else _ROWS_EXPLAINED_OTHERWISE
        return causes.sample(rows, checked_count(most, "max_rows"), self.options.random_state)


def audit(
    problem: Problem,
    X: Any,
    *,
    budget: float | None = None,
    by: Any = None,
    confidence: float = 0.95,
    costs: bool = False,
    held_out: bool | None = None,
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
    held_out
        Whether the rows played no part in fitting. By default that is judged by whether they are
        in the problem's reference data. It decides what the printed figures claim.

    The other parameters are those of `solve`.
    """
    options = Options(budget, 0.0, time_limit, n_jobs, random_state, on_error, progress, not costs)
    return audit_with(problem, X, by, confidence, held_out, backend, options)


def audit_with(
    problem: Problem,
    X: Any,
    by: Any,
    confidence: float,
    held_out: bool | None,
    backend: Any,
    options: Options,
) -> Audit:
    if not 0 < checked_number(confidence, "confidence") < 1:
        raise SpecError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    checked_choice(held_out, (None, True, False), "held_out")
    frame = checked_problem(problem).compiled.frame(X)
    grouping = None if by is None else _grouping(frame, by).copy()
    query = problem.compiled.query(frame, strict=options.on_error == "raise")
    solutions = solve_query(problem, query, backend, options)
    return Audit(
        problem=problem,
        X=problem.compiled.space.schema.own_columns(frame),
        solutions=solutions,
        budget=options.budget,
        confidence=confidence,
        by=grouping,
        held_out=held_out,
        backend=backend,
        options=replace(options, journal=None),
        created=datetime.now(UTC),
        failed=causes.failed_conditions(problem, query),
    )


def _grouping(frame: pd.DataFrame, by: Any) -> pd.Series:
    if pd.api.types.is_hashable(by):
        if by not in frame.columns:
            raise DataError(f"by={by!r} is not a column of X. {suggestion(by, frame.columns)}")
        return frame[by]
    if isinstance(by, pd.Series):
        if by.index.equals(frame.index):
            return by
        if by.index.is_unique and frame.index.isin(by.index).all():
            return by.loc[frame.index]
    if np.ndim(by) != 1 or len(by) != len(frame):
        raise DataError(
            f"by must be a column name or one value for each of the {len(frame):,} rows."
        )
    return pd.Series(np.asarray(by), index=frame.index, name=getattr(by, "name", None))
