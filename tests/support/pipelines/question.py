"""Rules and a cost for drawn columns, with a brute force that asks nothing but the model."""

import itertools

import numpy as np
import pandas as pd

import recopt as ro
from tests.support.pipelines.columns import pick


class Question:
    """What recopt is told (`rules`, `cost`), and the same again as plain arithmetic.

    That works on *amounts*: a number is itself, a level is its position, and missing is NaN.
    """

    def __init__(self, rng, columns, data):
        self.columns, self.rules = columns, [rule for c in columns for rule in c.rules]
        # The brute force moves to and from an imputer's marker, which tests its reading too.
        self.rules.append(ro.Special(*(c.name for c in columns if c.is_number), codes=[]))
        self.seen = self.amounts(data)
        self.low, self.high = np.nanmin(self.seen, axis=0), np.nanmax(self.seen, axis=0)
        self._draw_cost(rng)
        self.has_bounds, self.ways = [], []
        for i, column in enumerate(columns):
            self._draw_own_rules(rng, i, column)
        self.most = pick(rng, 3, 3, 3, 2, 1)
        self.rules += [ro.MaxChanges(self.most)] if self.most < 3 else []
        self.factors = None
        if rng.random() < 0.15:
            self._draw_comparison(rng)

    def _draw_cost(self, rng):
        self.order, scale = pick(rng, 1, 1, 1, np.inf, 2), pick(rng, None, "range")
        self.weights = rng.uniform(0.5, 2, len(self.columns)).round(2)
        if scale is None:
            self.weights /= [column.unit for column in self.columns]
        weights = {c.name: w for c, w in zip(self.columns, self.weights.tolist(), strict=True)}
        norm = {1: ro.L1, 2: ro.L2, np.inf: ro.LInf}[self.order]
        self.cost, self.fee = norm(scale=scale, weights=weights), 0.0
        if self.order == 1 and rng.random() < 0.2:
            self.cost, self.fee = self.cost + 0.25 * ro.L0(), 0.25
        if scale == "range":
            has_range = [column.kind != "category" for column in self.columns]
            self.weights /= np.where(has_range & (self.high > self.low), self.high - self.low, 1)

    def _draw_own_rules(self, rng, i, column):
        has_outlier = self.high[i] > column.values[-1] if column.is_number else False
        self.has_bounds.append(column.is_number and (has_outlier or rng.random() < 0.5))
        if self.has_bounds[i] or column.kind == "real":
            self.has_bounds[i] = True
            self.low[i], self.high[i] = column.values[0], column.values[-1]
            self.rules.append(ro.Bounds(column.name, column.values[0], column.values[-1]))
        ways = [None] * 6 + [ro.Immutable]
        self.ways.append(pick(rng, *ways, *[ro.Increase, ro.Decrease] * column.is_number))
        self.rules += [self.ways[i](column.name)] if self.ways[i] else []

    def _draw_comparison(self, rng):
        """A cap on one new value, or on a sum of changes. It lies between two values."""
        numbers = [i for i, column in enumerate(self.columns) if column.is_number]
        self.factors, self.is_relative = np.zeros(len(self.columns)), rng.random() < 0.4
        if self.is_relative:
            self.factors[numbers] = [pick(rng, 1, -1) / self.columns[i].unit for i in numbers]
            self.cap = pick(rng, 0.5, 1.5, 3.5)
            terms = [float(self.factors[i]) * ro.delta(self.columns[i].name) for i in numbers]
            self.rules.append(sum(terms[1:], terms[0]) <= self.cap)
        else:
            i = pick(rng, *numbers)
            self.factors[i], column = pick(rng, 1, -1), self.columns[i]
            self.cap = float(self.factors[i] * (pick(rng, *column.values) + column.unit / 2))
            self.rules.append(float(self.factors[i]) * ro.new(column.name) <= self.cap)

    def amounts(self, frame):
        def amount(column, cell):
            return (
                np.nan if pd.isna(cell) else cell if column.is_number else column.values.index(cell)
            )

        return np.array(
            [[amount(c, cell) for cell in frame[c.name]] for c in self.columns], float
        ).T

    def allows(self, old, new, tolerance=1e-7):
        changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
        allowed = changed.sum(axis=1) <= self.most
        for i, column in enumerate(self.columns):
            start, end = old[i], new[:, i]
            if column.is_number:
                own = [] if self.has_bounds[i] else [start]
                fits = (min([self.low[i], *own]) <= end) & (end <= max([self.high[i], *own]))
                fits &= np.isin(end, column.values) | (column.kind == "free")
            else:
                is_declared = column.kind == "ordered" and str(column.dtype) == "category"
                fits = np.isin(end, self.seen[:, i]) | is_declared
            way = {ro.Immutable: False, ro.Increase: end > start, ro.Decrease: end < start}
            allowed &= ~changed[:, i] | (
                fits & ~np.isnan(start + end) & way.get(self.ways[i], True)
            )
        if self.factors is not None and not np.isnan(old[self.factors != 0]).any():
            start = 0.0 if self.is_relative else np.nan_to_num(old) @ self.factors
            rounding = tolerance * np.abs(self.factors) @ [column.unit for column in self.columns]
            allowed &= (
                np.nan_to_num(new - old) @ self.factors <= max(self.cap - start, 0) + rounding
            )
        return allowed

    def charge(self, old, new):
        sizes = np.abs(np.nan_to_num(new - old))
        sizes = np.where([column.kind == "category" for column in self.columns], sizes > 0, sizes)
        fees = self.fee * (sizes > 0).sum(axis=1)
        return np.linalg.norm(sizes * self.weights, self.order, axis=1) + fees

    def actions(self, row):
        """Every allowed point for a table of one row, in that table's dtypes, cheapest first."""
        old = self.amounts(row)[0]
        options = [c.values if c.is_number else range(len(c.values)) for c in self.columns]
        options = [[old[i], *(v for v in each if v != old[i])] for i, each in enumerate(options)]
        new = np.array(list(itertools.product(*options)), dtype=float)
        new = new[self.allows(old, new, 1e-12)]
        costs = self.charge(old, new)
        new, points = new[np.argsort(costs)], row.iloc[[0] * len(new)].reset_index(drop=True)
        for i, column in enumerate(self.columns):
            if not np.isnan(old[i]):
                cell = dict(enumerate(column.values)) if not column.is_number else None
                cell = cell or {float(value): value for value in column.values}
                cells = [cell.get(amount, row[column.name].iloc[0]) for amount in new[:, i]]
                points[column.name] = pd.Series(cells, dtype=row[column.name].dtype)
                if points[column.name].dtype == np.float32 and self._needs_doubles(i):
                    points[column.name] = points[column.name].astype(np.float64)
        return points, np.sort(costs)

    def _needs_doubles(self, i):
        """By the manual, a float32 column becomes float64 under a Step or a comparison."""
        has_step = any(isinstance(rule, ro.Step) for rule in self.columns[i].rules)
        return has_step or (self.factors is not None and self.factors[i] != 0)
