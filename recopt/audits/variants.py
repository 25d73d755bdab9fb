"""Ask about the same rows under many variants of one problem."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recopt.backends.options import Options
from recopt.data.schema import Schema
from recopt.errors import UnsupportedError
from recopt.numerics import Bools, Floats, cost_cutoff_for, differs
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.fidelity import require_faithful
from recopt.problem.problem import Problem
from recopt.problem.query import Query, read_query
from recopt.problem.verifier import Verifier
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.solving.solve import solve_query
from recopt.space.agreement import stale_rows
from recopt.space.row_limits import RowLimits


class Existence(NamedTuple):
    """Which rows have an action, and which are proved to have none. Others are undecided.

    `points` has the encoded action of each row that has one.
    """

    has_action: Bools
    has_none: Bools
    points: Floats

    @property
    def is_undecided(self) -> Bools:
        return ~self.has_action & ~self.has_none


class VariantSolver:
    """Solves the rows of one query under other problems. They are read again only if need be.

    The query must have been solved before or have come from `of`, which checks its readings.

    Attributes
    ----------
    unsupported
        Why the backend refused a variant, for each one that it did.
    """

    def __init__(self, query: Query, backend: Any, options: Options) -> None:
        self.query = query
        self.backend = backend
        self.options = options
        self.unsupported: dict[Problem, str] = {}
        self._latest: tuple[Problem, Query] | None = None

    @classmethod
    def of(
        cls, problem: Problem, X: pd.DataFrame, backend: Any, options: Options
    ) -> "VariantSolver":
        query = read_query(problem.compiled, X, strict=options.on_error == "raise")
        for part in query.parts():
            require_faithful(part)
        return cls(query, backend, options)

    def cheapest(self, variant: Problem) -> Solutions | None:
        """The answers of all rows; None if the variant has outgrown the backend."""
        return self._solve(variant, self.query_for(variant), self.options)

    def existence(
        self,
        variant: Problem,
        among: Bools,
        guesses: Floats | None = None,
        limits: RowLimits | None = None,
    ) -> Existence:
        """Whether the rows `among` have an action.

        `guesses` has a point for each row, encoded as in the solver's own query. If the verifier
        passes one, its row is not solved. A point that is the row itself is no guess.
        `limits` are over the variant's features, and need a query that `is_batched`.
        """
        query = replace(self.query_for(variant), limits=limits)
        has_action = np.zeros(len(among), dtype=bool)
        has_none = np.zeros(len(among), dtype=bool)
        points = query.rows.copy()
        if guesses is not None and self.encodes_alike(query):
            has_action = self._passes(query, guesses, among)
            points[has_action] = guesses[has_action]
        unsolved = among & query.refused & ~has_action
        if unsolved.any():
            options = replace(self.options, first_witness=True)
            found = self._solve(variant, replace(query, refused=unsolved), options)
            if found is not None:
                is_found = unsolved & np.isfinite(found.cost)
                points[is_found] = found.answers.new[is_found]
                has_action |= is_found
                has_none = found.status == Status.INFEASIBLE
        return Existence(has_action, has_none, points)

    def _solve(self, variant: Problem, query: Query, options: Options) -> Solutions | None:
        # The answers take these arrays over, and make them read-only.
        query = replace(query, rows=query.rows.copy(), scores=query.scores.copy())
        try:
            return solve_query(variant, query, self.backend, options)
        except UnsupportedError as error:
            self.unsupported[variant] = str(error)
            return None

    def _passes(self, query: Query, points: Floats, among: Bools) -> Bools:
        at = np.flatnonzero(among & query.refused & differs(query.rows, points).any(axis=1))
        verifier = Verifier(query.compiled, query.frame, query.rows, limits=query.limits)
        verification = verifier.inspect(at, points[at])
        passes = np.zeros(len(among), dtype=bool)
        passes[at] = verification.passes(cost_cutoff_for(self.options.budget))
        return passes

    def encodes_alike(self, query: Query) -> bool:
        """Whether an encoded point means the same in `query` as in the solver's own."""
        own, other = (each.compiled.space.schema for each in (self.query, query))
        if own is other:
            return True
        return _encoding(own) == _encoding(other)

    def query_for(self, variant: Problem) -> Query:
        """The rows as `variant` reads and judges them."""
        if self._latest is None or self._latest[0] is not variant:
            query = self._adapted(variant.compiled)
            if query is None:
                is_strict = self.options.on_error == "raise"
                query = read_query(variant.compiled, self.query.frame, strict=is_strict)
            self._latest = variant, query
        return self._latest[1]

    def _adapted(self, compiled: Compiled) -> Query | None:
        """The solver's query under `compiled`, if no row need be read or scored again."""
        query, own = self.query, self.query.compiled
        if compiled.space.schema is not own.space.schema or compiled.settings != own.settings:
            return None
        # Whether a derived column is out of date depends on which features can move.
        moves_alike = np.array_equal(compiled.space.movable, own.space.movable)
        if compiled.space.derived and not moves_alike:
            return None
        if compiled.models == own.models and compiled.policy == own.policy:
            return replace(query, compiled=compiled, is_checked=True)
        return self._judged_again(compiled)

    def _judged_again(self, compiled: Compiled) -> Query | None:
        """The query under another policy, if the scores that it has are all that this needs."""
        query, space = self.query, compiled.space
        # These make what is known of a row depend on whether it was accepted.
        has_ensure = bool(space.ensured or query.compiled.space.ensured)
        if has_ensure or query.faults.reasons:
            return None
        if stale_rows(space.schema, query.rows, space.data, space.movable):
            return None
        predictions = {}
        for model in compiled.models:
            known = query.evaluation.predictions.items()
            inferred = (model.scorer.inferred(each.scorer, said) for each, said in known)
            prediction = next((each for each in inferred if each is not None), None)
            if prediction is None:
                return None
            predictions[model] = prediction
        evaluation = PolicyEvaluation(compiled, query.rows, query.rows, predictions)
        accepted = evaluation.accepted.copy()
        return replace(
            query,
            compiled=compiled,
            scores=evaluation.score,
            accepted=accepted,
            refused=~accepted,
            evaluation=evaluation,
            is_checked=False,  # other rows may be refused now
        )


def _encoding(schema: Schema) -> list[tuple[Any, ...]]:
    return [(feature.name, feature.levels) for feature in schema.features]
