"""Make the findings of notices for a whole table."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from recopt.backends.options import Options
from recopt.errors import warn, without_repeats
from recopt.explanations.findings import CounterOffer, Findings, Limit, Option
from recopt.explanations.limits import binding_limits
from recopt.explanations.offers import counter_offers, offered_position
from recopt.explanations.reasons import Ranking, ranked, tabulated
from recopt.explanations.ways_in import Offered, ways_in
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query, read_query
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.results.stats import SolveLimit
from recopt.solving.limited import LimitedSolver, is_batched
from recopt.solving.solve import solve_query
from recopt.spec.arguments import Name, checked_count


class _Searched(NamedTuple):
    """The fields of `Findings` that take a search for actions."""

    status: Status
    options: tuple[Option, ...]
    solutions: Solutions
    limits: tuple[Limit, ...]
    timed_out: bool


class _ReasonTable:
    """The table of `reasons` for a batch of rows, which is made when one of them first needs it."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking

    def of_row(self, k: int) -> pd.DataFrame:
        start, stop = self._ranking.position.searchsorted([k, k + 1])
        return self._table[start:stop].reset_index(drop=True)

    @cached_property
    def _table(self) -> pd.DataFrame:
        query = self._ranking.query
        with query.compiled.settings.applied():  # this may run long after the notices were made
            return tabulated(self._ranking, query)


class Inquiry:
    """What notices are to say, apart from the rows and the language. See `notice`.

    Making one checks the arguments, and starts no search.

    Attributes
    ----------
    goal
        The problem that reasons, offers and options are about: `problem`, narrowed to `tier`.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Options,
        reasons: int = 4,
        options: int = 3,
        offer: Name | None = None,
        tier: str | None = None,
    ) -> None:
        self.problem = checked_problem(problem)
        self.settings = replace(settings, progress=False)
        self.reasons = checked_count(reasons, "reasons", least=1)
        self.options = checked_count(options, "options")
        self.offer = offer
        self.tier = tier
        self._warnings: set[str] = set()  # each row may take several searches, which warn alike
        self.goal = problem if tier is None else problem.at_tier(tier)
        self._offered = None if offer is None else offered_position(self.goal.compiled.space, offer)

    def findings(self, frame: pd.DataFrame) -> list[Findings]:
        """The findings of each row of `frame`."""
        query = read_query(self.goal.compiled, frame.copy())  # it is read again on later use
        verdicts = query
        if self.tier is not None:
            whole = self.problem.compiled
            verdicts = read_query(whole, frame, "the rows", for_actions=False, scored=query)
        tiers = verdicts.tier
        # A person's own limits change no reason, so all that the original problem keeps is used.
        as_original = replace(query, compiled=query.compiled.original)
        ranking = ranked(self.goal.original, as_original, self.reasons, offered=self._offered)
        ranking = replace(ranking, query=query)
        for estimate in ranking.estimates:
            warn(estimate)
        table = _ReasonTable(ranking)
        offered, offers = self._offers(query)
        return [
            Findings(
                problem=self.goal,
                space=query.compiled.space,
                row=query.rows[k],
                accepted=bool(verdicts.accepted[k]),
                tier=tiers[k],
                asked_tier=self.tier,
                reasons=ranking.by_row[k],
                tabulate_reasons=partial(table.of_row, k),
                reasons_are_estimated=bool(ranking.is_sampled[k]),
                offer=offers.get(k),
                are_options_wanted=self.options > 0,
                **searched._asdict(),
            )
            for k, searched in enumerate(self._search(query, offered))
        ]

    def _offers(self, query: Query) -> tuple[Offered | None, dict[int, CounterOffer]]:
        """The counter-offers as the search for options takes them, and by row."""
        i = self._offered
        if i is None:
            return None, {}
        feature = query.compiled.space.schema.features[i]
        found = counter_offers(query, feature.name)
        by_row = {}
        for k in np.flatnonzero(~np.isnan(found.value)).tolist():
            old, value = feature.label(query.rows[k, i]), feature.label(found.value[k])
            by_row[k] = CounterOffer(feature.name, old, value, found.tier[k])
        return Offered(i, found.value), by_row

    def _search(self, query: Query, offered: Offered | None) -> list[_Searched]:
        """Rows are searched together if that cannot change their answers.

        Any other route is chosen by the rows at hand, or draws numbers by their positions.
        """
        if len(query.rows) == 1 or is_batched(query, "auto", self.settings):
            return self._search_together(query, offered, self.settings)

        def alone(k: int) -> _Searched:
            row = read_query(self.goal.compiled, query.frame.iloc[[k]], "`row`")
            own = None if offered is None else Offered(offered.feature, offered.values[[k]])
            return self._search_together(row, own, replace(self.settings, n_jobs=1))[0]

        threads = Parallel(self.settings.n_jobs, require="sharedmem")
        return threads(map(delayed(alone), range(len(query.rows))))

    def _search_together(
        self, query: Query, offered: Offered | None, settings: Options
    ) -> list[_Searched]:
        goal = self.goal
        any_action_will_do = self.options == 0
        first = replace(settings, first_witness=any_action_will_do)
        with without_repeats(self._warnings):
            cheapest = solve_query(goal, query, "auto", first).answers
            solver = LimitedSolver(goal, query, "auto", settings)
            ways = ways_in(solver, cheapest, self.options, offered)
            limits = binding_limits(goal, query, settings, cheapest.status == Status.INFEASIBLE)
        timed_out = (solver.timed_out | (cheapest.limit == SolveLimit.TIME)).tolist()

        rows = query.compiled.space.schema.own_columns(query.frame).iloc[ways.owner]
        solutions = Solutions(
            goal, query.compiled, rows, ways.answers, settings.budget, settings.margin
        )
        ends = ways.owner.searchsorted(np.arange(len(query.rows) + 1)).tolist()
        found = []
        for k, status in enumerate(cheapest.status):
            if status == Status.INFEASIBLE and k not in limits:
                status = Status.UNKNOWN  # only the margin is in the way
            own = slice(ends[k], ends[k + 1])
            options = tuple(ways.options[own])
            found.append(
                _Searched(status, options, solutions[own], limits.get(k, ()), timed_out[k])
            )
        return found
