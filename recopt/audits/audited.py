"""The rows of an audit, and the figures, record and explanations that follow from them."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits import causes, provenance
from recopt.audits.barriers import barrier_table
from recopt.audits.digests import table_digest, types_digest
from recopt.audits.figures import Figures, Outcomes
from recopt.audits.grouping import Grouping, columns_of
from recopt.audits.segments import segment_table
from recopt.backends.options import Options
from recopt.data.sampling import subsample
from recopt.numerics import Bools, Ints
from recopt.problem.confirming import assumed
from recopt.problem.problem import Problem, with_rules
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.spec.arguments import checked_count

# Explaining takes a solve for each rule and row, so it is done on a sample.
_ROWS_EXPLAINED_BY_SEARCH = 500
_ROWS_EXPLAINED_OTHERWISE = 50
_SHARE_IN_A_REPORT = 0.4
_SECONDS_PER_EXPLAINING_SOLVE = 1.0
_ROWS_COMPARED = 5000  # to tell which feature goes with having no recourse


@dataclass(frozen=True, eq=False, repr=False)
class AuditedRows(Figures):
    """The base of `Audit`: all but the methods that write files and plots.

    The modules that write those import this class, and `Audit` imports them.
    """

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
    tier: pd.Series | None = None
    other_columns: pd.DataFrame | None = None  # of the audited table, which `X` leaves out
    unreadable: Bools | None = None

    def __getstate__(self) -> dict[str, Any]:
        # The other columns may hold names and addresses, which no stored result should.
        return self.__dict__ | {"assumed": self.problem.assumed, "other_columns": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An unpickled problem may assume other rules. The answers hold under those assumed then.
        assumed_then = state.pop("assumed")
        problem = state["problem"]
        if assumed_then != problem.assumed:
            state["problem"] = with_rules(problem, problem.rules, assumed_then)
        state.pop("groups", None)  # an earlier release cached it with fewer columns
        state.pop("_overall", None)  # and this with unreadable rows among the refused
        self.__dict__.update(state)

    @cached_property
    def outcomes(self) -> Outcomes:
        solutions = self.solutions
        space = self.problem.compiled.widened(self.X).space
        is_infeasible = solutions.status == Status.INFEASIBLE
        return Outcomes(
            status=solutions.status,
            cost=solutions.cost,
            lower_bound=solutions.lower_bound,
            immovable=causes.immovable_rows(space, solutions.answers.old, is_infeasible),
        )

    @property
    def has_costs(self) -> bool:
        return not self.options.first_witness

    @cached_property
    def overlap(self) -> int:
        """How many of the audited rows are also in the problem's reference data."""
        space = self.problem.compiled.space
        shared = set(self.X.columns) & set(self.problem.data.columns)
        is_compared = [
            bool(feature.columns) and feature.columns[0] in shared
            for feature in space.schema.features
        ]
        audited = self.solutions.answers.old
        return provenance.count_repeated(audited[:, is_compared], space.data[:, is_compared])

    @property
    def scope(self) -> str:
        """Whether the figures speak of the ``"population"``, or only of this ``"sample"``.

        Unless `held_out` says, rows count as held out if most are not in the reference data.
        """
        held_out = self.held_out
        if held_out is None:
            held_out = 2 * self.overlap < len(self.X)
        return "population" if held_out else "sample"

    @property
    def _is_scope_guessed(self) -> bool:
        return self.held_out is None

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
        # The JSON file has the entries in this order.
        record = dict(self.description)
        if self.probed_steps:
            record["probed_steps"] = list(self.probed_steps)
            if self.promises is not None:
                record["promises"] = list(self.promises)
        if self.failed is not None:
            record["conditions"] = list(self.failed.columns)
        if self.tier is not None:
            record["tiers"] = list(self.tier_counts)
        record |= {
            "columns": [str(name) for name in self.X.columns],
            "rows_digest": table_digest(self.X),
            "rows_types_digest": types_digest(self.X),
            "scope": self.scope,
            "scope_guessed": self._is_scope_guessed,
            "budget": self.budget,
            "confidence": self.confidence,
            "grouped": self.by is not None,
        }
        by_names = [column.name for column in columns_of(self.by)]
        if len(by_names) > 1:
            record["by_columns"] = len(by_names)
            record["by"] = by_names
        else:
            record["by"] = by_names[0] if by_names else None
        if self.weights is not None:
            record["weighted"] = True
            record["weights"] = self.weights.name
        return record | {
            "costs": self.has_costs,
            "backend": self.backend if isinstance(self.backend, str) else repr(self.backend),
            "time_limit": self.options.time_limit,
            "seed": self.options.random_state,
            "created": self.created.isoformat(timespec="seconds"),
            "versions": provenance.versions(),
        }

    def segments(self, *, max_depth: int = 3, min_rows: int = 30) -> pd.DataFrame:
        """Who has no recourse: disjoint segments of the refused rows, the worst first.

        A tree of `max_depth` levels chooses them on a random half of the refused rows, with at
        least `min_rows` of that half in each. Copies of a row stay in one half.

        `segment` is in the labels' words. `refused`, `no_recourse` and `undecided` count all the
        refused rows that `query` selects. `share` is proved to have no recourse among the
        `measured` ones, those of the other half, and follows the weights. `low` and `high` are its
        interval, in which undecided rows count for `high` only. `note` says why a figure is
        missing, or why there is only one segment.
        """
        return segment_table(
            self.problem,
            self.X,
            self.solutions,
            self._is_refused,
            self._scaled_weights,
            max_depth=checked_count(max_depth, "max_depth", least=1),
            min_rows=checked_count(min_rows, "min_rows", least=1),
            confidence=self.confidence,
            seed=self.options.random_state,
        )

    def barriers(self, max_rows: int | None = None) -> pd.DataFrame:
        """Which features people cannot change, and how many have no recourse because of that.

        Of the `tested` rows without recourse, `fixed` may not move the feature at all, and for
        `over_budget` every move that the rules allow costs more than the budget. Of those two
        kinds, `freed` gain recourse if it costs nothing and, where it is fixed, its own rules are
        lifted. A missing value or a special code stays fixed. `max_rows` is as in `blockers`.
        """
        tested = self._sample(self.solutions.status == Status.INFEASIBLE, max_rows)
        return barrier_table(
            self.problem, self.X.iloc[tested], self._exact_backend, self._explaining_options
        )

    def blockers(self, max_rows: int | None = None) -> pd.DataFrame:
        """Which rules block most often, with the budget as one of them.

        Of the `tested` rows without recourse, `freed` gain it if that rule alone is lifted. At most
        `max_rows` are tested, drawn at random: by default 500, or 50 where a solver is needed.

        Of the features whose every move costs more than the budget, the one that best tells who
        has no recourse gets a line, if making it free helps anyone. `barriers` tests them all.
        """
        has_none = self.solutions.status == Status.INFEASIBLE
        tested = self._sample(has_none, max_rows)
        refused = self._sample(self._is_refused, _ROWS_COMPARED)
        return causes.blocker_table(
            self.problem,
            self.X.iloc[tested],
            self._exact_backend,
            self._explaining_options,
            self.solutions.answers.old[refused],
            has_none[refused],
        )

    def features(self, max_rows: int | None = None) -> pd.DataFrame:
        """Which features people must change.

        `changed` counts the actions found that act on a feature. Of the `tested` refused rows with
        recourse, `needed` are proved to have none without it. `max_rows` is as in `blockers`.
        """
        solutions = self.solutions
        has_recourse = np.isfinite(solutions.cost) & (solutions.status != Status.ACCEPTED)
        tested = self._sample(has_recourse, max_rows)
        return causes.feature_table(
            self.problem,
            self.X,
            solutions.answers,
            tested,
            self._exact_backend,
            self._explaining_options,
        )

    def _obstacles(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For a report: `barriers`, and the lines of `blockers` that those leave to tell.

        Both are of one smaller sample, so that together they take no longer than `blockers`.
        """
        has_none = self.solutions.status == Status.INFEASIBLE
        tested = self._sample(has_none, round(_SHARE_IN_A_REPORT * self._usual_rows(has_none)))
        arguments = self.problem, self.X.iloc[tested], self._exact_backend, self._explaining_options
        return barrier_table(*arguments), causes.limit_table(*arguments)

    def _known_columns(self, controls: Any) -> pd.DataFrame:
        if controls is None or self.other_columns is None:
            return self.X
        return pd.concat([self.X, self.other_columns], axis=1)

    @property
    def _exact_backend(self) -> Any:
        """The audit's own backend if it is a configured exact one; a heuristic proves nothing."""
        return self.backend if getattr(self.backend, "exact", False) is True else "exact"

    @property
    def _explaining_options(self) -> Options:
        """The options for the many short solves behind `blockers` and `features`."""
        return replace(
            self.options,
            time_limit=min(self.options.time_limit, _SECONDS_PER_EXPLAINING_SOLVE),
            n_jobs=self.options.n_jobs or 1,
            progress=False,
        )

    def _usual_rows(self, is_candidate: Bools) -> int:
        were_searched = (self.solutions.answers.backend[is_candidate] == "search").all()
        return _ROWS_EXPLAINED_BY_SEARCH if were_searched else _ROWS_EXPLAINED_OTHERWISE

    def _sample(self, is_candidate: Bools, max_rows: int | None) -> Ints:
        """The positions of up to `max_rows` candidates, drawn at random, in ascending order."""
        if max_rows is None:
            max_rows = self._usual_rows(is_candidate)
        most = checked_count(max_rows, "max_rows")
        seed = self.options.random_state
        return subsample(np.flatnonzero(is_candidate), most, "random_in_order", seed)
