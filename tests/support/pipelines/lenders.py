"""Scenes with what lenders fit: scorecards, binned and polynomial models, and statsmodels."""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from optbinning import BinningProcess, Scorecard
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import recopt as ro
from tests.support.pipelines import estimators
from tests.support.pipelines.columns import pick
from tests.support.pipelines.scene import Scene, Unusable


def _binning(rng, columns):
    coded = pick(rng, *(column for column in columns if column.is_number))
    code = pick(rng, *coded.values)
    options = {column.name: {"monotonic_trend": pick(rng, None, "auto")} for column in columns}
    options[coded.name]["special_codes"] = pick(rng, None, [code], {"code": code})
    listed = [c for c in columns if not c.is_number or (c.kind == "whole" and rng.random() < 0.2)]
    return BinningProcess(
        [column.name for column in columns],
        categorical_variables=[column.name for column in listed],
        binning_fit_params=options,
    )


class BinnedScene(Scene):
    def _draw_model(self):
        self.needs_batch = False
        estimator, self.family = estimators.draw_estimator(self.rng, natively=False)
        return [_binning(self.rng, self.columns)], estimator


class ProductScene(Scene):
    """A product is read in float64, where no factor is missing, and proved on a list of values."""

    def _draw_model(self):
        rng, self.needs_batch = self.rng, False
        numbers = [column for column in self.columns if column.is_number]
        if any(c.missing or c.kind == "free" or c.dtype == "float32" for c in numbers):
            raise Unusable
        estimator, self.family = estimators.draw_estimator(rng, natively=False)
        scaler = pick(rng, pre.StandardScaler(), pre.MinMaxScaler(), pre.RobustScaler())
        products = pre.PolynomialFeatures(pick(rng, 2, 2, 3), interaction_only=rng.random() < 0.3)
        steps = make_pipeline(*pick(rng, (scaler, products), (products, scaler)))
        others = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        names = [column.name for column in numbers]
        return [make_column_transformer((steps, names), remainder=others)], estimator

    def _reference_rows(self):
        """No outlier: its square makes the bound on rounding too wide for the search to prove."""
        return self.X.copy()


class _OwnCalls(Scene):
    """A model that is no scikit-learn classifier, and takes no wrapper."""

    def _draw_model(self):
        self.needs_batch, self.y = False, (self.y == self.label).astype(int)
        self.label = 1
        return None, None

    def _finish_model(self):
        self.target = self._draw_target()
        self._ask()

    def accepts(self, frame):
        values = self.own_score(frame[self.X.columns].reset_index(drop=True))
        return values >= self.target.cutoff

    def change_model(self):
        self._edit()
        self.notes.append("edited")
        self.optima = self.brute_force()
        return True


class ScorecardScene(_OwnCalls):
    family = "trees"

    def _fit(self, *_):
        rng = self.rng
        odds = {"pdo": 20, "odds": 2, "scorecard_points": 500}
        card = Scorecard(
            _binning(rng, self.columns),
            LogisticRegression(),
            *pick(rng, ("pdo_odds", odds), ("min_max", {"min": 0, "max": 100})),
            intercept_based=bool(rng.random() < 0.3),
            rounding=bool(rng.random() < 0.5),
        )
        special, missing = (pick(rng, 0, "empirical") for _ in range(2))
        return card.fit(self.X, self.y, metric_special=special, metric_missing=missing)

    def _draw_target(self):
        if self.rng.random() < 0.4:
            return ro.Probability(1, at_least=pick(self.rng, 0.51, 0.35, 0.8))
        reached = self.rng.choice(self.model.score(self.X))
        return ro.Score(at_least=reached if self.model.rounding else reached - 1e-6)

    def own_score(self, frame):
        by_points = isinstance(self.target, ro.Score)
        return self.model.score(frame) if by_points else self.model.predict_proba(frame)[:, 1]

    def _edit(self):
        self.model.intercept_ += 3
        self.model.estimator_.intercept_ += 0.3


class FormulaScene(_OwnCalls):
    family = "dense"

    def _fit(self, *_):
        rng, terms = self.rng, []
        if any(column.missing for column in self.columns):
            raise Unusable
        for column in self.columns:
            ways = ["C({})", "C({}, Sum)"]
            if column.is_number:
                ways = ["{}", "Q('{}')", "standardize({})", "np.arcsinh({})"]
            terms.append(pick(rng, *ways).format(column.name))
        listed = [
            c.name
            for c in self.columns
            if c.kind in ("whole", "real")
            and c.dtype in ("int64", "float64")
            and c.values[-1] < 1e4
        ]
        if listed and rng.random() < 0.4:
            terms.append(pick(rng, f"I({listed[0]} ** 2)", ":".join(listed)))
        formula, table = "y ~ " + " + ".join(terms), self.X.assign(y=self.y)
        self.notes.append(formula)
        cloglog = sm.families.Binomial(sm.families.links.CLogLog())
        if rng.random() < 0.3:
            return smf.glm(formula, table, family=cloglog).fit()
        return pick(rng, smf.logit, smf.probit)(formula, table).fit(disp=0)

    _reference_rows = ProductScene._reference_rows

    def _draw_target(self):
        return ro.Probability(1, at_least=pick(self.rng, 0.51, 0.35, 0.8))

    def own_score(self, frame):
        values = self.model.predict(frame).to_numpy()
        if np.isnan(values).any():
            raise Unusable
        return values

    def _edit(self):
        self.model._results.params[0] += 0.3


def scene_kind(seed):
    """One seed in seven, since they are slow to fit."""
    kinds = (ScorecardScene, FormulaScene, BinnedScene, ProductScene)
    return kinds[seed // 7 % 4] if seed % 7 == 6 else Scene
