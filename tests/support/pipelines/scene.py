"""One drawn case: a fitted model, its reference rows, some applicants, and the settings."""

from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pandas as pd
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import recopt as ro
from tests.support.pipelines import estimators
from tests.support.pipelines.columns import draw_cells, draw_columns, pick, table
from tests.support.pipelines.question import Question
from tests.support.pipelines.steps import Exemption, centre_batch, draw_steps

APPLICANTS, ASKED = 12, 2
SLOW_SHARE = 0.08  # of CatBoost and EBMs


class Unusable(Exception):
    """The libraries refuse the draw, or its model refuses nobody. recopt has no say in this."""


def draw_scene(seed, kind):
    for attempt in range(100):
        with suppress(Unusable):
            return kind(np.random.default_rng([seed, attempt]))
    raise AssertionError(f"The libraries refuse every draw from the seed {seed}.")


class Scene:
    """`family` is "trees" or "dense" if the manual says that the model is read."""

    def __init__(self, rng):
        self.rng, self.notes = rng, []
        self.extras = rng.spawn(1)[0]  # a stream of its own, so that the other draws do not shift
        self.output = pick(rng, "default", "default", "default", "pandas")
        self.infers_strings = rng.random() < 0.8
        with self.settings():
            self.columns = draw_columns(rng)
            count = pick(rng, *[60] * 11, 1500)
            positions = np.column_stack([draw_cells(rng, c, count) for c in self.columns])
            self.X, self.y = table(self.columns, positions), self._labels(positions)
            steps, estimator = self._draw_model()
            self.data, self.queries = self._reference_rows(), self._applicants(positions)
            self.question = Question(rng, self.columns, self.data)
            self._declare_own_steps()
            with self.by_the_libraries():
                self.model = self._fit(steps, estimator)
                self._finish_model()
            if isinstance(self.model, Pipeline) and not hasattr(self.model, "feature_names_in_"):
                self.data = self.data[self.X.columns]  # such a model gets the order of `data`
            self._add_bystanders()

    @contextmanager
    def settings(self):
        with ExitStack() as stack:
            stack.enter_context(sklearn.config_context(transform_output=self.output))
            if not self.infers_strings:
                stack.enter_context(pd.option_context("future.infer_string", False))
            yield

    @contextmanager
    def by_the_libraries(self):
        np.random.seed(self.rng.integers(2**32))
        try:
            yield
        except Exception as error:
            raise Unusable from error

    def _declare_own_steps(self):
        """The drawn steps are monotone. On a feature with few values, recopt needs no promise."""
        endless = [column.name for column in self.columns if column.kind == "free"]
        if endless and self.family != "opaque":
            self.question.rules.append(ro.AssumeMonotone(*endless))

    def _labels(self, positions):
        rng, merit = self.rng, 0
        for column, at in zip(self.columns, positions.T, strict=True):
            effects = rng.normal(size=len(column.cells))
            merit += (pick(rng, 1, -1) * np.sort(effects) if rng.random() < 0.6 else effects)[at]
        is_good = merit + 0.2 * rng.normal(size=len(merit)) > np.quantile(
            merit, rng.uniform(0.3, 0.8)
        )
        labels = pick(rng, [0, 1], [0, 1], [0, 1], [1, 0], [False, True], ["no", "good"], [-1, 1])
        self.label, self.merit = labels[1], merit
        return np.array(labels)[is_good.astype(int)]

    def _draw_model(self):
        rng, columns = self.rng, self.columns
        is_bare = all(c.is_number or str(c.dtype) == "category" for c in columns)
        is_bare = is_bare and rng.random() < 0.3
        natively = is_bare and not all(column.is_number for column in columns)
        estimator, self.family = estimators.draw_estimator(rng, natively)
        slow = rng.spawn(1)[0]
        if slow.random() < SLOW_SHARE:
            is_bare = is_bare or slow.random() < 0.5
            categories = [column.name for column in columns if is_bare and not column.is_number]
            estimator, self.family = estimators.draw_slow_booster(slow, categories), "trees"
        steps, self.needs_batch = [], False
        if not is_bare:
            is_sparse = self.output == "default" and rng.random() < 0.35
            steps, read_before = draw_steps(rng, columns, rng.random() < 0.7, is_sparse)
            self.family = self.family if self.family in read_before else "opaque"
        if rng.random() < (0.4 if len(self.X) > 200 else 0.02) and len(self.X.dropna()):
            cells = self.X.dropna().value_counts().loc[lambda counts: counts > 0].index[-1]
            cells = dict(zip(self.X.columns, cells, strict=True))
            column = pick(rng, *(column for column in columns if column.is_number))
            value = pick(rng, *(value for value in column.values if value != cells[column.name]))
            steps, self.family = [Exemption(cells, column.name, value), *steps], "opaque"
        elif all(column.is_number for column in columns) and rng.random() < 0.02:
            steps, self.needs_batch = [FunctionTransformer(centre_batch)], True
        return steps, estimator

    def _fit(self, steps, estimator):
        return estimators.fitted(self.rng, steps, estimator, self.X, self.y)

    def _reference_rows(self):
        """The training rows; or, for steps that are not the user's own, maybe few of them."""
        rng, data = self.rng, self.X.copy()
        if len(data) < 200 and self.family != "opaque" and rng.random() < 0.25:
            data = data[: rng.integers(8, 30)].copy()
        column = pick(rng, *self.columns)
        if column.kind == "whole" and column.dtype in ("int64", "float64") and rng.random() < 0.15:
            outlier = data[:1].assign(**{column.name: column.series([column.values[-1] + 10**9])})
            data = pd.concat([data, outlier], ignore_index=True)
        if data.isna().all().any():
            raise Unusable
        return data[data.columns[::-1]] if rng.random() < 0.15 else data

    def _applicants(self, positions):
        """Numbers may be ones that training lacked, and wider or finer than those of `data`."""
        rng, positions = self.rng, positions[self.rng.choice(len(positions), APPLICANTS)]
        for i, column in enumerate(self.columns):
            if column.is_number:
                positions[::2, i] = rng.integers(len(column.values), size=APPLICANTS // 2)
        queries = table(self.columns, positions)
        for column in (column for column in self.columns if column.kind == "free"):
            if rng.random() < 0.5:
                values = queries[column.name].astype("float64").to_numpy()
                values = values + column.unit * rng.choice([0, 0.5], APPLICANTS)
                queries[column.name] = values * (1 + rng.choice([-2e-8, 0, 2e-8], APPLICANTS))
        return queries.set_axis(pick(rng, queries.index, rng.permutation(APPLICANTS) // 2))

    def _finish_model(self):
        rng, self.target = self.rng, self.label
        if rng.random() < 0.12:
            has_code = estimators.give_subclass(rng, self.model, self.queries[-1:].copy())
            self.family = "opaque" if has_code else self.family
            self.notes.append("a subclass with code of its own" if has_code else "a bare subclass")
        if hasattr(self.model, "predict_proba") and rng.random() < 0.2:
            self.target = ro.Probability(self.label, at_least=pick(rng, 0.5, 0.35, 0.62, 0.8))
        self._ask()

    def _ask(self):
        self.accepts(self.data)
        self.rows = self.queries[~self.accepts(self.queries)][:ASKED]
        self.optima = self.brute_force()
        if len(self.rows) == 0 or (np.isinf(self.optima).all() and self.rng.random() < 0.8):
            raise Unusable

    def _add_bystanders(self):
        """An id and a date that the model was not fitted on."""
        if hasattr(self.model, "feature_names_in_") and self.extras.random() < 0.1:
            self.notes.append("with an id and a date")
            for frame in (self.data, self.queries, self.rows):
                frame.insert(0, "id", [f"no. {k}" for k in range(len(frame))])
                frame["day"] = pd.date_range("2020-01-01", periods=len(frame))

    def accepts(self, frame):
        frame = frame[self.X.columns].reset_index(drop=True).copy()
        if self.target is self.label:
            return self.model.predict(frame) == self.label
        chance = self.model.predict_proba(frame)[:, list(self.model.classes_).index(self.label)]
        return chance.astype(float) >= self.target.cutoff

    def brute_force(self):
        """For each row, the least cost at which the model accepts a point."""
        optima = []
        for r in range(len(self.rows)):
            points, costs = self.question.actions(self.rows[r : r + 1])
            # A score's last bits depend on the batch, so a point must also pass alone.
            hits = (
                k for k in np.flatnonzero(self.accepts(points)) if self.accepts(points[k : k + 1])
            )
            optima.append(next((costs[k] for k in hits), np.inf))
        return np.array(optima)

    def change_model(self):
        """Change the model or the settings. Returns whether the model still works."""
        try:
            with self.by_the_libraries():
                if self.extras.random() < 0.1:
                    other = "pandas" if self.output == "default" else "default"
                    sklearn.set_config(transform_output=other)  # until `settings` ends
                    self.notes.append(f"then transform_output={other}")
                else:
                    self.notes.append(estimators.change(self.rng, self.model, self.X, self.y))
                self.accepts(self.data)
                self.accepts(self.queries)
                self.optima = self.brute_force()
        except Unusable:
            return False
        return True

    def __str__(self):
        with sklearn.config_context(display="text"):
            is_sklearn = isinstance(self.model, sklearn.base.BaseEstimator)
            model = self.model.__repr__(N_CHAR_MAX=5000) if is_sklearn else repr(self.model)
        facts = [self.target, self.question.rules, self.question.cost, self.output, *self.notes]
        return "\n".join(map(str, [*self.columns, model, *facts, self.rows, self.optima]))
