"""An audit's rows, and what can be asked of them. The report and the record are made of this."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits import causes, provenance
from recopt.audits.digests import table_digest, types_digest
from recopt.audits.figures import Figures, Outcomes
from recopt.audits.grouping import Grouping, columns_of
from recopt.numerics import Bools, Ints
from recopt.problem.confirming import assumed
from recopt.problem.problem import Problem, with_rules
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.solving.options import Options
from recopt.spec.arguments import checked_count

# Explaining takes a solve for each rule and row, so it is done on a sample.
_ROWS_EXPLAINED_BY_SEARCH, _ROWS_EXPLAINED_OTHERWISE = 500, 50
_SECONDS_A_TEST = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class AuditedRows(Figures):
    """An `Audit` without its outputs, so that those can depend on it."""

    problem: Problem
    X: pd.DataFrame
    solutions: Solutions
    budget: float | None
    confidence: float
    by: Grouping | None
    held_out: bool | None
    backend: Any
    options: Options
    created: datetime
    failed: pd.DataFrame | None = None
    weights: pd.Series | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"assumed": self.problem.assumed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The answers hold under the rules that were assumed then."""
        rules, problem = state.pop("assumed"), state["problem"]
        if rules != problem.assumed:
            state["problem"] = with_rules(problem, problem.rules, rules)
        self.__dict__.update(state)

    @cached_property
    def outcomes(self) -> Outcomes:
        found, space = self.solutions, self.problem.compiled.widened(self.X).space
        stuck = causes.immovable_rows(space, found.answers.old, found.status == Status.INFEASIBLE)
        return Outcomes(found.status, found.cost, found.lower_bound, stuck)

    @property
    def has_costs(self) -> bool:
        return not self.options.first_witness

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
    def promises(self) -> tuple[str, ...] | None:
        return assumed(self.problem.compiled)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The part of `record` that identifies the problem."""
        return provenance.describe(self.problem)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What was audited and how: rules and cost as text, digests, versions and the seed."""
        probed = {"probed_steps": list(self.probed_steps)} if self.probed_steps else {}
        if probed and self.promises is not None:
            probed["promises"] = list(self.promises)
        by = [column.name for column in columns_of(self.by)]
        return self.description | {
            **probed,
            **({} if self.failed is None else {"conditions": list(self.failed.columns)}),
            "columns": [str(name) for name in self.X.columns],
            "rows_digest": table_digest(self.X),
            "rows_types_digest": types_digest(self.X),
            "scope": self.scope,
            "budget": self.budget,
            "confidence": self.confidence,
            "grouped": self.by is not None,
            **({"by_columns": len(by)} if len(by) > 1 else {}),
            "by": by if len(by) > 1 else next(iter(by), None),
            **({} if self.weights is None else {"weighted": True, "weights": self.weights.name}),
            "costs": self.has_costs,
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
            most = _ROWS_EXPLAINED_BY_SEARCH if searched else _ROWS_EXPLAINED_OTHERWISE
        return causes.sample(rows, checked_count(most, "max_rows"), self.options.random_state)
