"""What a target asks of a reading: thresholds on raw scores, joined by "and" and "or"."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from recopt.models.structures.curve_sum import CurveSum, Structure
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.target.threshold import PassesRaw, Threshold, threshold_where

# Asks the user's model which rows of a table pass.
ModelQuestion: TypeAlias = Callable[[pd.DataFrame], Bools]

# The lowest and the highest raw score that a structure may give each of some points.
RawRange: TypeAlias = Callable[[Structure], tuple[Floats, Floats]]


class Classification(NamedTuple):
    """Which points may pass, and which are sure to. About the rest, only the model can tell."""

    possible: Bools
    sure: Bools


@dataclass(frozen=True, eq=False)
class Cut:
    """One raw score passes one threshold.

    `ask` puts this cut alone to the model, for rows on which rounding decides. It is None if the
    cut is all that the target asks.
    """

    structure: Structure
    threshold: Threshold
    ask: ModelQuestion | None = None

    def classify(self, raw_range: RawRange) -> Classification:
        threshold = self.threshold
        lowest, highest = raw_range(self.structure)
        if threshold.sign < 0:
            lowest, highest = -highest, -lowest
        return Classification(
            possible=highest >= threshold.reject_below, sure=lowest >= threshold.accept_from
        )


@dataclass(frozen=True, eq=False)
class Joined:
    """All of the parts hold, if `needs_all`; otherwise at least one does."""

    parts: tuple[Criterion, ...]
    needs_all: bool

    def classify(self, raw_range: RawRange) -> Classification:
        parts = [part.classify(raw_range) for part in self.parts]
        join = np.logical_and if self.needs_all else np.logical_or
        return Classification(
            possible=join.reduce([part.possible for part in parts]),
            sure=join.reduce([part.sure for part in parts]),
        )


Criterion: TypeAlias = Cut | Joined


def cut_where(
    structure: Structure,
    passes: PassesRaw,
    *,
    is_noisy: bool,
    negated: bool = False,
    ask: ModelQuestion | None = None,
) -> Cut:
    """The cut that holds where the raw score of `structure` passes; if `negated`, where not."""
    if not negated:
        return Cut(structure, threshold_where(passes, structure, is_noisy), ask)
    # Noise in favour of failing is noise against passing.
    threshold = threshold_where(lambda raw, nudge: ~passes(raw, -nudge), structure, is_noisy)
    return Cut(structure, threshold, None if ask is None else lambda frame: ~ask(frame))


def joined(parts: list[Criterion] | list[Cut], needs_all: bool) -> Criterion:
    return parts[0] if len(parts) == 1 else Joined(tuple(parts), needs_all)


def cuts_in(criterion: Criterion) -> Iterator[Cut]:
    if isinstance(criterion, Cut):
        yield criterion
    else:
        for part in criterion.parts:
            yield from cuts_in(part)


def raw_range_at(points: Floats, error_factor: float = 1.0) -> RawRange:
    """The raw scores of encoded points, where networks err by `error_factor` times the usual.

    A threshold allows for the usual error, so by default only a curve sum's two ends differ.
    """

    def raw_range(structure: Structure) -> tuple[Floats, Floats]:
        if isinstance(structure, CurveSum):
            ends = structure.span(points, error_factor)
            return ends.min(axis=0), ends.max(axis=0)
        raw = structure.raw(points)
        if isinstance(structure, Network) and error_factor > 1:
            further = (error_factor - 1) * structure.usual_error
            return raw - further, raw + further
        return raw, raw

    return raw_range
