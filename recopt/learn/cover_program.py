"""Weighted partial set cover: choose the cheapest sets that leave little weight uncovered."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse

from recopt.backends.mip.program import ColumnType, Program, total, weighted
from recopt.numerics import Bools, Floats


@dataclass(frozen=True)
class Cover:
    """`incidence` is a 0/1 matrix of elements by sets. A weight of `spare` may stay uncovered.

    Every element is in some set. A cost may be 0 or less.
    """

    incidence: scipy.sparse.csr_array
    weights: Floats
    costs: Floats
    spare: float

    @classmethod
    def of(
        cls, incidence: scipy.sparse.csr_array, weights: Floats, costs: Floats, spare: float
    ) -> Cover:
        """The cover in which elements that lie in the same sets are merged, with their weights."""
        incidence = incidence.sorted_indices()
        firsts: dict[bytes, int] = {}
        lines = (incidence.indices[a:b].tobytes() for a, b in pairwise(incidence.indptr))
        first = np.array([firsts.setdefault(line, k) for k, line in enumerate(lines)], np.int64)
        merged = np.bincount(first, weights, minlength=len(weights)).astype(np.float64)
        kept = np.flatnonzero(merged)
        is_whole = (weights % 1 == 0).all()
        return cls(incidence[kept], merged[kept], costs, np.floor(spare) if is_whole else spare)

    def uncovered(self, chosen: Bools) -> Bools:
        return self.incidence @ chosen.astype(np.float64) == 0

    def holds(self, chosen: Bools) -> bool:
        return bool(self.weights[self.uncovered(chosen)].sum() <= self.spare)

    def rest(self, taken: Bools, candidates: Bools) -> Cover:
        """What is left for the `candidates` to cover once the sets `taken` are chosen."""
        incidence = self.incidence[:, np.flatnonzero(candidates)]
        is_open, can_help = self.uncovered(taken), np.diff(incidence.indptr) > 0
        spare = self.spare - self.weights[is_open & ~can_help].sum()
        left = np.flatnonzero(is_open & can_help)
        return Cover.of(incidence[left], self.weights[left], self.costs[candidates], spare)


def cover_program(cover: Cover) -> Program:
    """A binary for each set, numbered first, and a variable for whether each element is covered."""
    program = Program()
    sets = [program.add_column() for _ in cover.costs]
    elements = []
    for start, stop in pairwise(cover.incidence.indptr):
        own_sets = [sets[k] for k in cover.incidence.indices[start:stop]]
        if len(own_sets) == 1:
            elements.append(own_sets[0])
        else:
            is_covered = program.add_column(kind=ColumnType.IMPLIED)
            program.require(total(own_sets) - is_covered, low=0)
            elements.append(is_covered)
    program.require(weighted(cover.weights, elements), low=cover.weights.sum() - cover.spare)
    program.objective = weighted(cover.costs, sets)
    return program
