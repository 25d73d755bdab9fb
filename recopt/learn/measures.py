"""What `tradeoff` measures on one fold, and the lowered cut-off that it compares with."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from recopt.audits.audit import Audit, audit
from recopt.data.frames import as_frame
from recopt.learn.base import RecourseLearner
from recopt.learn.boosting.loss import cut_for
from recopt.learn.tables import Levels, encoded_columns
from recopt.learn.tree import RecourseTreeClassifier
from recopt.numerics import Floats
from recopt.problem.problem import Problem
from recopt.results.answers import Status
from recopt.solving.solve import solve
from recopt.spec.target import Probability

# A cheapest action takes far longer than an audit's first witness, so a sample gets one.
_ROWS_ACTING, _SECONDS_AN_ACTION = 50, 1.0
_MOST_LEVELS = 255  # that scikit-learn's boosting takes as a category


class Fold:
    """One split. `plain` is the learner without a price on recourse; the referee judges risk."""

    def __init__(
        self,
        estimator: RecourseLearner,
        train: tuple[Any, Any],
        test: tuple[Any, Any],
        referee: Any,
        time_limit: float,
    ) -> None:
        self.estimator, self.train, self.test, self.time_limit = estimator, train, test, time_limit
        if isinstance(estimator, RecourseTreeClassifier):
            self.plain = self._fitted(recourse_weight=0, max_risk=None, pac_confidence=None)
        else:
            self.plain = self._fitted(recourse_weight=0)
        frame = as_frame(train[0], "X")
        referee = _boosting(frame, self.plain._levels) if referee is None else clone(referee)
        self.referee = referee.fit(frame, np.ravel(train[1]))

    def at_weight(self, weight: float) -> dict[str, float]:
        model = self._fitted(recourse_weight=weight)
        return self._measured(model, model.to_problem())

    def at_lower_cutoff(self, admitted: float) -> dict[str, float]:
        """The plain model, if it also accepted the best `admitted` of the rows that it refused."""
        model, X, index = self.plain, self.train[0], self.plain._target_index
        refused = model.predict(X) != model.target_
        if not refused.any():
            return self._measured(model, model.to_problem())
        if not isinstance(model, RecourseTreeClassifier):
            cutoff = _cutoff(model.predict_proba(X)[refused, index], admitted)
            target = Probability(model.target_, at_least=cutoff)
            return self._measured(model, model.to_problem().replace(target=target))
        # One tree's probabilities are 0 or 1, so its leaves are ranked by their rows.
        nodes, lenient = model.tree_, copy.copy(model)
        shares = nodes.weights[:, index] / nodes.weights.sum(axis=1)
        passes = shares >= _cutoff(shares[model.apply(X)[refused]], admitted)
        lenient.tree_ = nodes.flipped(np.flatnonzero(passes & (nodes.label != index)))
        return self._measured(lenient, lenient.to_problem())

    def _fitted(self, **changes: Any) -> Any:
        return clone(self.estimator).set_params(**changes).fit(*self.train)

    def _measured(self, model: Any, problem: Problem) -> dict[str, float]:
        X, wanted = self.test[0], np.ravel(self.test[1]) == model.target_
        found = audit(problem, X, budget=model.budget, time_limit=self.time_limit, progress=False)
        accepted = found.solutions.status == Status.ACCEPTED
        low, high = found.ratio
        chances = model.predict_proba(X)[:, model._target_index]
        return {
            "accuracy": float(np.mean(accepted == wanted)),
            "recourse": low,
            "undecided": high - low,
            "auc": roc_auc_score(wanted, chances) if 0 < wanted.mean() < 1 else np.nan,
            "accepted": float(accepted.mean()),
            "risk_after_acting": self._risk_after_acting(found),
        }

    def _risk_after_acting(self, found: Audit) -> float:
        """The referee's mean risk for a sample of refused rows after their cheapest actions."""
        witnesses = found.solutions
        able = np.flatnonzero(np.isfinite(witnesses.cost) & (witnesses.status != Status.ACCEPTED))
        if len(able) == 0:
            return np.nan
        at = np.random.default_rng(0).permutation(able)[:_ROWS_ACTING]
        seconds = min(self.time_limit, _SECONDS_AN_ACTION)
        cheapest = solve(
            found.problem, found.X.iloc[at], budget=found.budget, time_limit=seconds, progress=False
        )
        is_found = np.isfinite(cheapest.cost)
        parts = (cheapest[is_found], witnesses[at[~is_found]])
        points = pd.concat([part.points for part in parts if len(part)])
        return 1 - float(self.referee.predict_proba(points)[:, self.plain._target_index].mean())


def _cutoff(chances: Floats, admitted: float) -> float:
    return max(cut_for(chances, np.ones(len(chances)), admitted), 0.0)


def _boosting(frame: pd.DataFrame, levels: Levels) -> Any:
    """Plain boosting, on any table that the learners take."""
    is_empty = frame.isna().all().to_numpy()

    def encoded(rows: pd.DataFrame) -> Floats:
        return np.where(is_empty, 0.0, encoded_columns(rows, levels))

    categories = [j for j, each in levels.items() if len(each) <= _MOST_LEVELS]
    model = HistGradientBoostingClassifier(
        max_depth=4, early_stopping=False, categorical_features=categories or None, random_state=0
    )
    return make_pipeline(FunctionTransformer(encoded), model)
