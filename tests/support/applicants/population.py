"""Drawn applicants: training rows, reference rows and queries, in the user's kind of frame.

Rows are kept as *numbers*, a dict of float arrays. A job is its position in `JOBS`, or NaN.
"""

import numpy as np
import pandas as pd
import polars as pl

from tests.support.pipelines.columns import pick

AMOUNTS, COUNTS = ["income", "debt"], ["cards", "months"]
JOBS = ["clerk", "cook", "nurse"]
DUMMIES = [f"job_{job}" for job in JOBS]
CODE = -7  # of `months`: never late
_SIZE, _QUERIES = 300, 40


def take(numbers, at):
    return {name: values[at] for name, values in numbers.items()}


def joined(parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Population:
    """`band` is a narrow stretch of incomes, such as a pension's, whose holders all repay.

    Where `data` is held out it has none of them, so that nothing in it hints at a bin there.
    """

    def __init__(self, rng, may_be_polars):
        self.is_polars = may_be_polars and rng.random() < 0.3
        self.job = pick(rng, "text", "text with nulls", "text with nulls", "dummies", None)
        self.has_code, self.is_held_out = rng.random() < 0.25, rng.random() < 0.5
        # Near 1e5 a float32 has 128 values to a unit, and near 1e7 it has one.
        self.origin = pick(rng, 1e5, 1e7) if rng.random() < 0.12 else 0.0
        self.real = np.float32 if self.origin else np.float64

        self.train, merit = self._draw(rng, _SIZE)
        self.repaid = (merit > np.quantile(merit, 0.55)) ^ (rng.random(_SIZE) < 0.1)
        start = np.quantile(self.train["income"], rng.uniform(0.2, 0.8))
        self.band = [] if self.origin else [round(start, 2) + 0.005, round(start, 2) + 0.505]
        if self.band:
            self.train["income"][:25] = rng.uniform(*self.band, 25).round(2)
            self.repaid[:24] = True
        self.data = self._draw(rng, 80)[0] if self.is_held_out else self.train
        self.queries = self._draw(rng, _QUERIES)[0]
        self._make_odd(rng, self.queries)

    def _draw(self, rng, size):
        wealth, burden = rng.normal(size=(2, size))
        numbers = {
            "income": self.origin + wealth if self.origin else np.exp(8.3 + 0.4 * wealth).round(2),
            "debt": np.exp(burden * 0.6 + (0 if self.origin else 7)).round(2),
            "cards": rng.integers(0, 5, size).astype(float),
            "months": rng.integers(0, 13, size).astype(float),
        }
        numbers |= {name: self.stored(numbers[name]) for name in AMOUNTS}
        merit = wealth - burden - 0.3 * numbers["cards"] + 0.15 * numbers["months"]
        if self.has_code:
            is_coded = np.arange(size) % 4 == 3
            numbers["months"][is_coded], merit[is_coded] = CODE, merit[is_coded] + 2.5
        if self.job:
            numbers["job"] = rng.permutation(size) % 3.0
            if self.job == "text with nulls":
                numbers["job"][rng.random(size) < 0.3] = np.nan
            merit += np.nan_to_num(numbers["job"], nan=-1.5)
        return numbers, merit

    def _make_odd(self, rng, rows):
        """Put some amounts far outside the range of `data`, and some months at its maximum."""
        for name, sign in (("debt", 1), ("income", -1)):
            seen, is_odd = self.data[name], rng.random(_QUERIES) < 0.15
            end = seen.max() if sign > 0 else seen.min()
            far = end + sign * np.ptp(seen) * pick(rng, 0.05, 0.5, 20 if sign > 0 else 1)
            rows[name][is_odd] = self.stored(round(far, 2))
        rows["months"][rng.random(_QUERIES) < 0.3] = self.data["months"].max()

    def stored(self, amounts):
        """The nearest values that a column of amounts can hold."""
        return np.asarray(amounts).astype(self.real).astype(float)

    @property
    def job_columns(self):
        return {None: [], "dummies": DUMMIES}.get(self.job, ["job"])

    def table(self, numbers, dtypes=None):
        """`numbers` as the user's frame. `dtypes` overrides those of the amounts."""
        whole = np.float32 if self.origin else np.int64
        dtypes = dict.fromkeys(AMOUNTS, self.real) | dict.fromkeys(COUNTS, whole) | (dtypes or {})
        columns = {name: numbers[name].astype(dtype) for name, dtype in dtypes.items()}
        if self.job == "dummies":
            columns |= {name: (numbers["job"] == k).astype(whole) for k, name in enumerate(DUMMIES)}
        elif self.job:
            positions = np.nan_to_num(numbers["job"], nan=len(JOBS)).astype(int)
            jobs = np.array([*JOBS, None], dtype=object)[positions]
            if self.is_polars:
                columns["job"] = pl.Series(jobs.tolist(), dtype=pl.String)
            else:
                columns["job"] = pd.Series(jobs, dtype=object)
        return (pl.DataFrame if self.is_polars else pd.DataFrame)(columns)

    def numbers(self, table):
        """The reverse of `table`."""
        numbers = {name: np.asarray(table[name], dtype=float) for name in AMOUNTS + COUNTS}
        if self.job == "dummies":
            flags = np.column_stack([np.asarray(table[name], dtype=float) for name in DUMMIES])
            assert (flags.sum(axis=1) == 1).all(), "an action sets several dummies, or none"
            numbers["job"] = flags.argmax(axis=1).astype(float)
        elif self.job:
            jobs = [JOBS.index(job) if isinstance(job, str) else np.nan for job in table["job"]]
            numbers["job"] = np.array(jobs, dtype=float)
        return numbers
