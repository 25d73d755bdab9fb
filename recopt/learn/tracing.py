"""Accuracy against audited recourse, as the price on recourse rises."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import check_cv, cross_validate

from recopt.errors import SpecError
from recopt.learn.base import RecourseLearner
from recopt.learn.scoring import RecourseScorer
from recopt.spec.arguments import checked_amount, checked_values


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """The result of `tradeoff`.

    Attributes
    ----------
    folds
        For each weight and fold, on its held-out rows: `accuracy`; `recourse`, the share proved to
        be accepted or to have recourse; and `undecided`, the share that the audit left open.
    table
        Their means by `recourse_weight`, and standard deviations over the folds.
    """

    folds: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        by_weight = self.folds.groupby("recourse_weight")
        spread = by_weight[["accuracy", "recourse"]].std().fillna(0.0).add_suffix("_std")
        return by_weight.mean().join(spread)

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy against recourse, a point a weight, and return the matplotlib axes."""
        from recopt.report.tradeoff_plot import draw_tradeoff

        return draw_tradeoff(self.table, ax)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)


def tradeoff(
    estimator: RecourseLearner,
    X: Any,
    y: Any,
    recourse_weights: Iterable[float] = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1),
    *,
    cv: Any = 5,
    time_limit: float = 10.0,
    n_jobs: int | None = None,
) -> Tradeoff:
    """Cross-validate a recourse tree or forest at each weight, on the same folds.

    Parameters
    ----------
    cv, n_jobs
        As in scikit-learn's `cross_validate`.
    time_limit
        Seconds for each audited row.
    """
    if not isinstance(estimator, RecourseLearner):
        raise SpecError(
            "tradeoff takes a RecourseTreeClassifier or a RecourseForestClassifier, not "
            f"{type(estimator).__name__}. For other models, use recourse_scorer."
        )
    given = checked_values(recourse_weights, "recourse_weights")
    weights = sorted({float(checked_amount(w, "Each of recourse_weights")) for w in given})
    if not weights:
        raise SpecError("recourse_weights is empty. Give at least one, such as [0, 0.1, 1].")
    scorer, splits = (
        RecourseScorer(time_limit=time_limit),
        list(check_cv(cv, y, classifier=True).split(X, y)),
    )

    def measure(fitted: Any, rows: Any, labels: Any) -> dict[str, float]:
        low, high = scorer.audit(fitted, rows).ratio
        return {"accuracy": fitted.score(rows, labels), "recourse": low, "undecided": high - low}

    folds = {}
    for weight in weights:
        model = clone(estimator).set_params(recourse_weight=weight)
        scores = cross_validate(
            model, X, y, cv=splits, scoring=measure, n_jobs=n_jobs, error_score="raise"
        )
        names = ("accuracy", "recourse", "undecided")
        folds[weight] = pd.DataFrame({name: scores[f"test_{name}"] for name in names})
    return Tradeoff(pd.concat(folds, names=["recourse_weight", "fold"]))
