"""What a target asks of a reading: thresholds on raw scores, joined by "and" and "or"."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from recopt.models.structures.curve_sum import CurveSum, Structure
from recopt.numerics import Bools, Floats
from recopt.problem.target.threshold import Threshold


@dataclass(frozen=True, eq=False)
class Cut:
    """One raw score passes one threshold.

    `ask` puts this cut alone to the model, for rows on which rounding decides. It is None if the
    cut is all that the target asks.
    """

    structure: Structure
    threshold: Threshold
    ask: Callable[[pd.DataFrame], Bools] | None = None

    def foreseen(self, rows: Floats) -> Bools:
        """Which rows may pass, and which are sure to."""
        structure, threshold = self.structure, self.threshold
        ends = (
            structure.span(rows) if isinstance(structure, CurveSum) else structure.raw(rows)[None]
        )
        gains = threshold.sign * ends
        return np.array(
            [
                gains.max(axis=0) >= threshold.reject_below,
                gains.min(axis=0) >= threshold.accept_from,
            ]
        )


@dataclass(frozen=True, eq=False)
class Joined:
    parts: tuple[Criterion, ...]
    needs_all: bool

    def foreseen(self, rows: Floats) -> Bools:
        answers = np.array([part.foreseen(rows) for part in self.parts])
        return (np.logical_and if self.needs_all else np.logical_or).reduce(answers)


Criterion: TypeAlias = Cut | Joined


def joined(parts: list[Criterion] | list[Cut], needs_all: bool) -> Criterion:
    return parts[0] if len(parts) == 1 else Joined(tuple(parts), needs_all)


def cuts_in(criterion: Criterion) -> Iterator[Cut]:
    if isinstance(criterion, Cut):
        yield criterion
    else:
        for part in criterion.parts:
            yield from cuts_in(part)
