"""Who has recourse, who has none, and how sure that is."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from recopt.audits import causes
from recopt.audits.audited import AuditedRows
from recopt.audits.grouping import checked_grouping, checked_weights
from recopt.audits.record import SavedAudit, read_audit, write_audit
from recopt.backends.options import Options
from recopt.errors import SpecError
from recopt.files import Destination, checked_destination
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import read_query
from recopt.results.advice import notebook_html
from recopt.solving.solve import solve_query
from recopt.spec.arguments import checked_choice, checked_number
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditedRows):
    """The result of `audit`.

    Attributes
    ----------
    solutions
        Each row's status and witness.
    counts, immovable
        The number of rows of each status, and of those that can change nothing at all.
    unreadable
        Which rows could not be read, under ``on_error="record"``. They are `UNKNOWN`, and neither
        accepted nor refused.
    ratio, ratio_refused
        The share of all rows, and of refused rows, that are accepted or have recourse, as
        ``(low, high)``. Undecided rows count in `high` only.
    interval
        Clopper-Pearson around `ratio`. It holds for rows that were not used in fitting. With
        unequal `weights` it is approximate, and leans to the wide side.
    groups, gap, gap_interval
        The same figures for each value of `by`, and the distance from the best to the worst.
        With costs, `groups` has `burden_low` and `burden_high`: the median cost among all refused
        rows, where no recourse costs infinitely much. `median_cost` is among those with recourse.
    failed, refusals
        Under a policy: the top-level conditions that each refused row fails, and their counts.
    tier, tier_counts
        Under `Tiers`: each row's tier, as ordered categories, and how many rows each tier has.
    """

    def plot(self) -> Any:
        """The curve of recourse against budget, as a matplotlib Figure."""
        from recopt.report.curve import curve_figure

        return curve_figure(self)

    def to_html(
        self,
        path: Destination,
        *,
        title: str = "Recourse audit",
        explain: bool = True,
        reference: Any = None,
        controls: Any = None,
    ) -> None:
        """Write one self-contained page: who has no recourse, why, is it unfair, what to change.

        `explain` adds the findings that take further solving, from `barriers`, `features` and
        `blockers`. `reference` and `controls` are those of `disparity`.
        """
        from recopt.report.audit_page import write_audit_page
        from recopt.report.findings import findings_of

        checked_destination(path)
        findings = findings_of(self, explain=explain, reference=reference, controls=controls)
        write_audit_page(self, findings, path, title)

    def to_json(self, path: Destination) -> None:
        """Write `record` and each row's status as JSON.

        The file also has the values of each row that is accepted or has a witness, in the columns
        that the problem reads.
        """
        write_audit(self, path)

    @staticmethod
    def from_json(path: Destination) -> SavedAudit:
        """Read what `to_json` wrote, to recount its figures or to verify its witnesses."""
        return read_audit(path)

    def __repr__(self) -> str:
        from recopt.report.audit_summary import printed_audit

        return printed_audit(self)

    def _repr_html_(self) -> str:
        return notebook_html(*repr(self).splitlines(), self.groups)


def audit(
    problem: Problem,
    X: Any,
    *,
    budget: float | None = None,
    by: Any = None,
    weights: Any = None,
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
        A column of `X`, or a Series with one value a row, to report groups by. With a list of
        those, or a DataFrame, each combination that occurs is a group.
    weights
        How many people each row stands for, as a column of `X` or one number a row. Shares,
        intervals and median costs follow them; counts remain counts of rows.
    costs
        Whether to find each cheapest action. By default a row ends at its first witness.
    held_out
        Whether the rows played no part in fitting. By default that is judged by whether they are
        in the problem's reference data. It decides what the printed figures claim.

    The other parameters are those of `solve`.
    """
    options = Options(
        budget=budget,
        time_limit=time_limit,
        n_jobs=n_jobs,
        random_state=random_state,
        on_error=on_error,
        progress=progress,
        first_witness=not costs,
    )
    return audit_with(
        problem,
        X,
        backend,
        options,
        by=by,
        weights=weights,
        confidence=confidence,
        held_out=held_out,
    )


def audit_with(
    problem: Problem,
    X: Any,
    backend: Any,
    options: Options,
    *,
    by: Any = None,
    weights: Any = None,
    confidence: float = 0.95,
    held_out: bool | None = None,
) -> Audit:
    """`audit`, with the solving arguments already gathered in `options`."""
    if not 0 < checked_number(confidence, "confidence") < 1:
        raise SpecError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    checked_choice(held_out, (None, True, False), "held_out")
    frame = checked_problem(problem).compiled.frame(X)
    by = checked_grouping(frame, by)
    weights = checked_weights(frame, weights)
    query = read_query(problem.compiled, frame, strict=options.on_error == "raise")
    solutions = solve_query(problem, query, backend, options)
    own_columns = problem.compiled.space.schema.own_columns(frame)
    return Audit(
        problem=problem,
        X=own_columns,
        other_columns=frame.loc[:, ~frame.columns.isin(own_columns.columns)],
        solutions=solutions,
        budget=options.budget,
        confidence=confidence,
        by=by,
        weights=weights,
        held_out=held_out,
        backend=backend,
        options=replace(options, journal=None),
        created=datetime.now(UTC),
        unreadable=query.faults.mask,
        failed=causes.failed_conditions(problem, query),
        tier=causes.tiers_of(query),
    )
