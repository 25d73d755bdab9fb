"""Lay out a forest and a batch of rows for the kernels."""

from dataclasses import dataclass

import numpy as np

from recopt.backends.search.kernels.layout import MAX, ROOT, SUM, Conditions, Goal, Live, Model, Row
from recopt.backends.search.kernels.sides import Sides
from recopt.models.forest import Forest
from recopt.problem.threshold import Threshold
from recopt.space.costs import CostTerm
from recopt.space.nearest import nearest_in
from recopt.space.numbers import Floats, Ints
from recopt.space.space import Space

_KINDS = {"sum": SUM, "max": MAX, "root": ROOT}


def model_arrays(forest: Forest, sign: float) -> tuple[Model, Live]:
    """Number the splits from 1, and put each leaf on the edge that leads to it."""
    is_split = forest.condition >= 0
    number = np.where(is_split, np.cumsum(is_split), 0).astype(np.int32)
    children = np.vstack([[0, 0], np.column_stack([forest.left, forest.right])[is_split]])
    stumps = forest.roots[~is_split[forest.roots]]
    runs = np.column_stack([forest.run_start, forest.run_stop]).astype(np.int64)
    model = Model(
        roots=number[forest.roots[is_split[forest.roots]]],
        condition=np.append(0, forest.condition[is_split]).astype(np.int32),
        child=number[children].ravel(),
        value=sign * forest.value[children].ravel(),
        exact=forest.exact[children].ravel() & forest.exact[stumps].all(),
        constant=sign * (forest.offset + float(forest.value[stumps].sum())),
        conditions=Conditions(forest.feature.astype(np.int64), forest.first_run, runs),
        first_cell=forest.first_cell,
    )
    splits, tolls = model.condition[:, None].copy(), np.zeros(len(model.child))
    best = np.zeros(len(splits))
    return model, Live(model.roots, splits, model.child, model.value, tolls, best, model.constant)


def scratch_arrays(model: Model) -> tuple[Sides, Ints]:
    tests, cells = len(model.conditions.feature), model.first_cell[-1]
    sides = Sides(np.empty(2 * tests), np.zeros((tests + 1, 3), np.int64), np.empty((cells, 2)))
    return sides, np.empty((len(model.condition) + len(model.first_cell), 4), np.int64)


def goal_arrays(threshold: Threshold, refused: Ints | None = None) -> Goal:
    refused = np.empty((0, 0), dtype=np.int64) if refused is None else refused
    return Goal(float(threshold.floor), float(threshold.sure), float(threshold.exact), refused)


@dataclass(frozen=True)
class Tables:
    """For each row and cell: the nearest allowed value, and what each cost term charges for it.

    A lone root is stored as the sum of its squares, which the search bounds much better.
    """

    values: Floats
    rows: Row
    is_squared: bool

    def block(self, at: slice) -> Row:
        return self.rows._replace(charges=self.rows.charges[at], origin=self.rows.origin[at])


def cell_tables(space: Space, forest: Forest, old: Floats, low: Floats, high: Floats) -> Tables:
    terms, origins = space.cost.terms, forest.locate(old)
    is_squared = [term.combine for term in terms] == ["root"]
    values = np.full((len(old), forest.first_cell[-1]), np.nan)
    charges = np.full((*values.shape, len(terms)), np.inf)
    for i in np.flatnonzero((low < high).any(axis=0)).tolist():
        cells, start = forest.cells[i], forest.first_cell[i]
        first, last = cells.locate(np.array([np.nanmin(low[:, i]), np.nanmax(high[:, i])]))
        span, columns = slice(first, last + 1), slice(start + first, start + last + 1)
        distinct, inverse = np.unique(old[:, i], return_inverse=True)
        domain = space.value_domains[i]
        nearest = nearest_in(domain, distinct[:, None], cells.starts[span], cells.ends[span])
        nearest[:, cells.forbidden[span]] = np.nan
        prices = _charges(terms, i, distinct[:, None], nearest)[inverse]
        values[:, columns] = nearest = nearest[inverse]
        prices[~((low[:, i, None] <= nearest) & (nearest <= high[:, i, None]))] = np.inf
        charges[:, columns] = prices**2 if is_squared else prices
    rows = np.arange(len(old))[:, None]
    values[rows, origins], charges[rows, origins] = old, 0.0
    kinds = [SUM] if is_squared else [_KINDS[term.combine] for term in terms]
    among = np.array([limit.among for limit in space.direct_limits], dtype=bool)
    most = np.array([limit.most for limit in space.direct_limits], dtype=np.int64)
    block = Row(
        np.array(kinds, dtype=np.int64), charges, origins, among.reshape(-1, old.shape[1]), most
    )
    return Tables(values, block, is_squared)


def _charges(terms: tuple[CostTerm, ...], i: int, old: Floats, new: Floats) -> Floats:
    charges = np.zeros((*new.shape, len(terms)))
    for k, term in enumerate(terms):
        if i in term.curves:
            charges[..., k] = term.curves[i](old, new)
    return charges
