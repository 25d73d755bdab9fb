"""The one gate: every action is held to the rules as written and to the user's own model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.errors import DataError
from recopt.problem.compiled import Compiled
from recopt.problem.judge import Judgement, complaint
from recopt.space.numbers import Bools, Floats, Ints
from recopt.space.own_cells import OwnCells, as_handed

_BATCH_CELLS = 4_000_000

Owner = Ints | int  # for each point, the position of the row that it is an action for


@dataclass(frozen=True)
class Verdict:
    """`failure` has the words of the model's error, where it raised one. That is no refusal."""

    allowed: Bools
    accepted: Bools
    cost: Floats
    score: Floats
    failure: NDArray[np.object_]

    def passes(self, ceiling: float = np.inf) -> Bools:
        return self.allowed & self.accepted & (self.cost <= ceiling) & np.isfinite(self.cost)


class Gate:
    """Every question to the model about actions for some rows: `frame`, encoded as `rows`.

    The model is shown the user's own cells with only the changes written in, as in
    `Solutions.points`. So a fault in the encoding or in the reading cannot vouch for itself.
    """

    def __init__(
        self, compiled: Compiled, frame: pd.DataFrame, rows: Floats, margin: float = 0.0
    ) -> None:
        self.compiled, self.frame, self.rows, self.margin = compiled, frame, rows, margin

    def shown(self, owner: Owner, new: Floats) -> pd.DataFrame:
        return self._cells.after(np.broadcast_to(owner, len(new)), new)

    def accepts(self, owner: Owner, new: Floats) -> Bools:
        """The model's answer alone, for a proof to rest on. If the model raises, so does this."""
        judge = self.compiled.judge
        shown = (self.shown(*batch) for batch in self._batches(owner, new))
        answers = [np.zeros(0, dtype=bool)]
        for frame in shown:
            try:
                answers.append(judge.accepts(frame, self.margin))
            except Exception as error:
                raise DataError(
                    f"The model fails on an allowed action ({complaint(error)}). Narrow the rules "
                    "to values that it takes, for example with Categorical, Allowed or Bounds."
                ) from error
        return np.concatenate(answers)

    def inspect(self, owner: Owner, new: Floats) -> Verdict:
        """Rules, model and cost. Points that break a rule are not shown to the model."""
        space, owner = self.compiled.space, np.broadcast_to(owner, len(new))
        old = self.rows[owner]
        allowed = space.allows(old, new) & ~np.isinf(new).any(axis=1)
        judged, cost = Judgement.blank(len(new)), np.full(len(new), np.inf)
        batches = self._batches(owner[allowed], new[allowed])
        parts = [self.compiled.judge.evaluate_each(self.shown(*b), self.margin) for b in batches]
        for whole, *pieces in zip(judged, *parts, strict=True) if parts else ():
            whole[allowed] = np.concatenate(pieces)
        cost[allowed] = space.cost(old[allowed], new[allowed])
        return Verdict(allowed, judged.accepted, cost, judged.score, judged.failure)

    @cached_property
    def _cells(self) -> OwnCells:
        schema = self.compiled.space.schema
        return OwnCells(schema, as_handed(schema, self.frame), self.rows)

    def _batches(self, owner: Owner, new: Floats) -> list[tuple[Ints, Floats]]:
        owner = np.broadcast_to(owner, len(new))
        size = max(1, _BATCH_CELLS // len(self.compiled.space.schema.columns))
        return [(owner[k : k + size], new[k : k + size]) for k in range(0, len(new), size)]
