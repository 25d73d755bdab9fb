"""What each change of a policy would do for the people without recourse, and to the bad rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from recopt.audits.diff import about
from recopt.audits.grouping import checked_grouping, checked_weights
from recopt.audits.levers.lines import CURRENT, STANDINGS, VariantLines
from recopt.audits.levers.loosening import Loosenings
from recopt.audits.levers.outcomes import checked_outcomes
from recopt.audits.levers.standings import Standings, audit_each
from recopt.audits.variants import VariantSolver
from recopt.backends.options import Options
from recopt.errors import DataError, SpecError, UnsupportedError, warn
from recopt.files import Destination
from recopt.problem.problem import Problem, checked_problem
from recopt.results.advice import notebook_html
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Levers(VariantLines):
    """The result of `levers`.

    Attributes
    ----------
    table
        A line for each variant, ``"current"`` first. `accepted`, `recourse`, `no_recourse` and
        `undecided` count rows as an audit does; `gained` and `lost` do as `diff` does.
        `bad_rate` is among the accepted. It is missing if any of their outcomes is; those are
        `unknown_outcomes`, and the rate lies from `bad_rate_low` to `bad_rate_high`.
        `gap` is the best group's share with recourse among its refused, minus the worst's.
        Undecided rows could raise it to `gap_high`. `change` says what the variant changes.
    problems
        Each line's `Problem`, by its name.
    standing
        Rows by variants: ``"accepted"``, ``"recourse"``, ``"none"`` or ``"undecided"``.
    """

    def plot(self) -> Any:
        """People helped against the bad rate, as a matplotlib Figure.

        Without outcomes, the other axis is the number accepted.
        """
        from recopt.report.levers_plot import levers_figure

        return levers_figure(self)

    def to_html(self, path: Destination, *, title: str = "Alternatives to the policy") -> None:
        """Write one self-contained page, which lists every variant tried."""
        from recopt.report.levers_page import write_levers_page

        write_levers_page(self, path, title)

    def _repr_html_(self) -> str:
        return notebook_html(self.finding, self.table)


def levers(
    problem: Problem,
    X: Any,
    *,
    outcomes: Any = None,
    variants: Mapping[str, Problem] | None = None,
    budget: float | None = None,
    by: Any = None,
    weights: Any = None,
    backend: Any = "exact",
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    random_state: int = 0,
    on_error: Literal["raise", "record"] = "raise",
    progress: bool | None = None,
) -> Levers:
    """Audit `X` under looser cut-offs, without each knock-out, and under each of `variants`.

    A row is solved again only where what is known of it under the other variants leaves it open.

    Parameters
    ----------
    outcomes
        A column of `X`, or one value a row: true or 1 for a bad outcome, false or 0 for a good
        one, and missing where it is not known.
    variants
        Further problems on the same features, as ``{name: Problem}``.
    weights
        As in `audit`. The bad rate and the gap follow them; counts remain counts of rows.

    The other parameters are those of `audit`.
    """
    options = Options(
        budget=budget,
        time_limit=time_limit,
        n_jobs=n_jobs,
        random_state=random_state,
        on_error=on_error,
        progress=progress,
        first_witness=True,
    )
    given = checked_variants(variants)
    frame = checked_problem(problem).compiled.frame(X)
    if len(frame) == 0:
        raise DataError("X has no rows, so no variant can be judged. Pass the applicants.")
    for name, variant in given.items():
        with about(repr(name)):
            variant.compiled.frame(frame)
    outcomes = checked_outcomes(frame, outcomes)
    by = checked_grouping(frame, by)
    weights = checked_weights(frame, weights)
    solver = VariantSolver.of(problem, frame, backend, options)
    loosenings = Loosenings(problem)
    problems = _named_problems(problem, loosenings.variants, given)
    standings = audit_each(list(problems.values()), loosenings, solver)
    if problem in solver.unsupported:
        raise UnsupportedError(solver.unsupported[problem])
    unsupported = {
        name: solver.unsupported[each]
        for name, each in problems.items()
        if each in solver.unsupported
    }
    for name, why in unsupported.items():
        warn(f"Under the variant {name!r}, rows stay undecided. {why}")
    return Levers(
        problems=problems,
        X=problem.compiled.space.schema.own_columns(frame),
        standing=_standing_table(standings, list(problems), frame.index),
        outcomes=outcomes,
        by=by,
        weights=weights,
        options=options,
        unsupported=unsupported,
        created=datetime.now(UTC),
    )


def checked_variants(variants: Any) -> dict[str, Problem]:
    if variants is None:
        return {}
    example = "Write variants={'name': problem.replace(...)}."
    if not isinstance(variants, Mapping):
        raise SpecError(f"variants takes a dict, not {type(variants).__name__}. {example}")
    for name, variant in variants.items():
        if not isinstance(name, str) or not name.strip():
            raise SpecError(f"A variant's name is text, not {name!r}. {example}")
        if name == CURRENT:
            raise SpecError(f"{CURRENT!r} is the name of the problem itself. Choose another.")
        if not isinstance(variant, Problem):
            kind = type(variant).__name__
            raise SpecError(f"The variant {name!r} must be a Problem, not {kind}. {example}")
    return dict(variants)


def _named_problems(
    problem: Problem, loosened: list[tuple[str, Problem]], given: dict[str, Problem]
) -> dict[str, Problem]:
    """All lines in their order. A name that is taken gets a number, unless the user gave it."""
    problems = {CURRENT: problem}
    for title, variant in loosened:
        name, count = title, 1
        while name in problems or name in given:
            count += 1
            name = f"{title} #{count}"
        problems[name] = variant
    return problems | given


def _standing_table(standings: Standings, names: list[str], index: pd.Index) -> pd.DataFrame:
    codes = np.select(list(standings), [0, 1, 2], default=3).astype(np.int8)
    columns = (pd.Categorical.from_codes(each, pd.Index(STANDINGS)) for each in codes)
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index)
