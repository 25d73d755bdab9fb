"""The one verifier: every action is held to the rules as written and to the user's own models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.data.writeback import OwnCells, as_handed
from recopt.errors import DataError
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.presumption import Presumption
from recopt.problem.target.scorer import Prediction, complaint
from recopt.space.conditions import holds
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import Comparison

_BATCH_CELLS = 4_000_000

Owner = Ints | int  # for each point, the position of the row that it is an action for


@dataclass(frozen=True)
class Verification:
    """`failure` has the words of the model's error, where it raised one. That is no refusal."""

    allowed: Bools
    accepted: Bools
    cost: Floats
    score: Floats
    failure: NDArray[np.object_]

    def passes(self, cost_cutoff: float = np.inf) -> Bools:
        return self.allowed & self.accepted & (self.cost <= cost_cutoff) & np.isfinite(self.cost)


class Verifier:
    """Every question to the model about actions for some rows: `frame`, encoded as `rows`.

    The model is shown the user's own cells with only the changes written in, as in
    `Solutions.points`. So a fault in the encoding or in the reading cannot vouch for itself.
    """

    def __init__(
        self,
        compiled: Compiled,
        frame: pd.DataFrame,
        rows: Floats,
        margin: float = 0.0,
        presumption: Presumption | None = None,
    ) -> None:
        self.compiled, self.frame, self.rows, self.margin = compiled, frame, rows, margin
        self._presumption = presumption

    def shown(self, owner: Owner, new: Floats) -> pd.DataFrame:
        return self._cells.after(np.broadcast_to(owner, len(new)), new)

    def holds(
        self, condition: Accepts | Comparison, owner: Owner, new: Floats, margin: float = 0.0
    ) -> Bools:
        """One condition alone; an `Accepts` with its own margin plus `margin`.

        A proof may rest on the answer. If the model raises, so does this.
        """
        if isinstance(condition, Comparison):
            return holds(self.compiled.space.schema, condition, self.rows[owner], new)
        scorer, answers = self.compiled.model_of(condition).scorer, [np.zeros(0, dtype=bool)]
        for frame in (self.shown(*batch) for batch in self._batches(owner, new)):
            with self._asking(condition):
                answers.append(scorer.accepts(frame, condition.margin + margin))
        return np.concatenate(answers)

    def asks(
        self, accepts: Accepts, ask: Callable[[pd.DataFrame], Bools], owner: Owner, new: Floats
    ) -> Bools:
        """As `holds`, for one part of a target."""
        with self._asking(accepts):
            return ask(self.shown(owner, new))

    def accepts(self, owner: Owner, new: Floats) -> Bools:
        """The policy and the `Ensure` rules, for a proof to rest on. It raises if a model does."""
        if (sole := self.compiled.sole) is None:
            return self._all_accept(np.broadcast_to(owner, len(new)), new)
        return self.holds(sole.condition, owner, new, self.margin)

    def inspect(self, owner: Owner, new: Floats) -> Verification:
        """Rules, policy and cost. Points that break a rule of the space are shown to no model."""
        if len(new) == 0:
            score, nobody, failure = Prediction.blank(0)
            return Verification(nobody, nobody, score, score, failure)
        space, owner = self.compiled.space, np.broadcast_to(owner, len(new))
        old = self.rows[owner]
        allowed = space.allows(old, new) & ~np.isinf(new).any(axis=1)
        prediction, cost = Prediction.blank(len(new)), np.full(len(new), np.inf)
        cost[allowed] = space.cost(old[allowed], new[allowed])
        for at, points in self._batches(np.flatnonzero(allowed), new[allowed]):
            evaluation = self.evaluate(owner[at], points)
            prediction.score[at], prediction.failure[at] = evaluation.score, evaluation.failure
            has_failed = prediction.failure[at].astype(bool)
            prediction.accepted[at] = evaluation.accepted & ~has_failed
            allowed[at] = evaluation.ensured | has_failed
        return Verification(
            allowed, prediction.accepted, cost, prediction.score, prediction.failure
        )

    def evaluate(self, owner: Ints, new: Floats) -> PolicyEvaluation:
        compiled, old, presumption = self.compiled, self.rows[owner], self._presumption
        if presumption is not None and presumption.awaits(compiled, self.rows):
            owners, points = np.append(owner, range(len(self.rows))), np.vstack([new, self.rows])
            if self._cells.keeps_dtypes(shown := self.shown(owners, points)):
                predictions = PolicyEvaluation.of(
                    compiled, shown, self.rows[owners], points
                ).predictions
                presumption.heard = {
                    m: predictions[m].take(slice(len(new), None)) for m in predictions
                }
                predictions = {m: predictions[m].take(slice(len(new))) for m in predictions}
                return PolicyEvaluation(compiled, old, new, predictions, self.margin)
        return PolicyEvaluation.of(compiled, self.shown(owner, new), old, new, self.margin)

    def _all_accept(self, owner: Ints, new: Floats) -> Bools:
        answers = [np.zeros(0, dtype=bool)]
        for batch in self._batches(owner, new):
            shown, predictions = self.shown(*batch), {}
            for compiled_model in self.compiled.models:
                with self._asking(compiled_model.condition):
                    predictions[compiled_model] = compiled_model.scorer.predict(shown)
            evaluation = PolicyEvaluation(
                self.compiled, self.rows[batch[0]], batch[1], predictions, self.margin
            )
            answers.append(evaluation.accepted & evaluation.ensured)
        return np.concatenate(answers)

    @contextmanager
    def _asking(self, accepts: Accepts) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            who = "" if accepts == self.compiled.policy else f" of {accepts.title}"
            raise DataError(
                f"The model{who} fails on an allowed action ({complaint(error)}). Narrow the "
                "rules to values that it takes, for example with Categorical, Allowed or Bounds."
            ) from error

    @cached_property
    def _cells(self) -> OwnCells:
        schema = self.compiled.space.schema
        if self._presumption is not None and self._presumption.awaits(self.compiled, self.rows):
            return OwnCells(schema, self._presumption.handed, self.rows)
        return OwnCells(schema, as_handed(schema, self.frame), self.rows)

    def _batches(self, owner: Owner, new: Floats) -> list[tuple[Ints, Floats]]:
        owner = np.broadcast_to(owner, len(new))
        size = max(1, _BATCH_CELLS // len(self.compiled.space.schema.columns))
        return [(owner[k : k + size], new[k : k + size]) for k in range(0, len(new), size)]
