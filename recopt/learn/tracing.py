"""What recourse costs, as its price rises, against simply lowering the cut-off."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from recopt.backends.options import Options
from recopt.errors import SpecError
from recopt.learn.base import RecourseLearner
from recopt.learn.measures import Fold
from recopt.spec.arguments import checked_amount, checked_choice, checked_share, checked_values
from recopt.storage.pickling import stored

_MEASURES = ("accuracy", "auc", "accepted", "risk_after_acting")
_PRINTED = ("recourse", "undecided", *_MEASURES)


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """The result of `tradeoff`.

    Attributes
    ----------
    folds
        For each weight and fold, on its held-out rows: `accuracy`; `auc`; `accepted`, the share
        accepted as they are; `recourse`, the share proved to be accepted or to have recourse;
        `undecided`, the share that the audit left open; and `risk_after_acting`, the referee's mean
        probability of the other class for refused rows once they have taken a cheapest action.
    table
        Their means by `recourse_weight`, and standard deviations over the folds.
    baseline_folds, baseline
        The same for the plain model with a lowered cut-off, by the share `admitted`; or None.
    """

    folds: pd.DataFrame
    baseline_folds: pd.DataFrame | None = None

    @property
    def table(self) -> pd.DataFrame:
        return _summary(self.folds)

    @property
    def baseline(self) -> pd.DataFrame | None:
        return None if self.baseline_folds is None else _summary(self.baseline_folds)

    def plot(self, ax: Any = None, *, measure: str = "accuracy") -> Any:
        """Draw a measure against recourse, a point a weight, and return the matplotlib axes.

        `measure` is ``"accuracy"``, ``"auc"``, ``"accepted"`` or ``"risk_after_acting"``.
        """
        from recopt.report.tradeoff_plot import draw_tradeoff

        checked_choice(measure, [name for name in _MEASURES if name in self.folds], "measure")
        return draw_tradeoff(self.table, self.baseline, measure, ax)

    def __repr__(self) -> str:
        texts = [
            table.filter(_PRINTED).to_string(float_format="{:.3f}".format)
            for table in (self.table, self.baseline)
            if table is not None
        ]
        return "\n\nThe plain model, admitting a share of those whom it refused:\n".join(texts)


def tradeoff(
    estimator: RecourseLearner,
    X: Any,
    y: Any,
    recourse_weights: Iterable[float] = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1),
    *,
    cv: Any = 5,
    time_limit: float = 10.0,
    n_jobs: int | None = None,
    admitted: Iterable[float] = (0.25, 0.5, 0.75),
    referee: Any = None,
) -> Tradeoff:
    """Cross-validate a recourse tree, forest or booster at each weight, on the same folds.

    Parameters
    ----------
    cv, n_jobs
        As in scikit-learn's `cross_validate`.
    time_limit
        Seconds for each audited row.
    admitted
        The baseline: the learner at a weight of 0, with its cut-off lowered to admit about these
        shares of the training rows that it refused. Give none to skip it.
    referee
        A classifier with `predict_proba`, fitted anew on each fold, that judges the risk of up to
        50 rows after their actions. By default, scikit-learn's boosting with trees of depth 4.
    """
    if not isinstance(estimator, RecourseLearner):
        raise SpecError(
            "tradeoff takes a RecourseTreeClassifier, a RecourseForestClassifier or a "
            f"RecourseBoostingClassifier, not {type(estimator).__name__}. For other models, use "
            "recourse_scorer."
        )
    given = checked_values(recourse_weights, "recourse_weights")
    weights = sorted({float(checked_amount(w, "Each of recourse_weights")) for w in given})
    if not weights:
        raise SpecError("recourse_weights is empty. Give at least one, such as [0, 0.1, 1].")
    given = checked_values(admitted, "admitted")
    shares = sorted({checked_share(share, "Each of admitted") for share in given})
    if referee is not None and not hasattr(referee, "predict_proba"):
        raise SpecError(f"referee must be a classifier with predict_proba, not {referee!r}.")
    Options(time_limit=time_limit)
    X, y = indexable(X, y)

    def measured(split: Any) -> list[pd.DataFrame]:
        train, test = ((_safe_indexing(X, rows), _safe_indexing(y, rows)) for rows in split)
        fold = Fold(estimator, train, test, referee, time_limit)
        traced, lowered = map(fold.at_weight, weights), map(fold.at_lower_cutoff, shares)
        return [pd.DataFrame(traced, weights), pd.DataFrame(lowered, shares)]

    splits = check_cv(cv, y, classifier=True).split(X, y)
    traced, lowered = zip(*Parallel(n_jobs)(map(delayed(measured), splits)), strict=True)
    baseline = _joined(lowered, "admitted") if shares else None
    return Tradeoff(_joined(traced, "recourse_weight"), baseline)


def _joined(folds: Iterable[pd.DataFrame], name: str) -> pd.DataFrame:
    return pd.concat(dict(enumerate(folds)), names=["fold", name]).swaplevel().sort_index()


def _summary(folds: pd.DataFrame) -> pd.DataFrame:
    groups = folds.groupby(level=0)
    spread = groups.std().drop(columns="undecided").fillna(0.0).add_suffix("_std")
    return groups.mean().join(spread)
