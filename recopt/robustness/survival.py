"""Which other fits of a problem's model accept a point."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recopt.errors import DataError, RecoptError, SpecError
from recopt.models.calling.user_model import UserModel
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import models_in
from recopt.problem.problem import Problem
from recopt.problem.query import read_query
from recopt.problem.target.scorer import TargetScorer, complaint
from recopt.solving.arguments import first_compiled_model
from recopt.space.conditions import combined
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts

_QUANTILES = 2_000


def survival(problem: Problem, points: Any, models: Iterable[Any]) -> Floats:
    """For each of `points`, the share of `models` under which it is accepted.

    Each model takes the place of that of the policy's first `Accepts`, wherever that stands. The
    policy's other conditions must hold as they are. Rules play no part.
    """
    return RefitEvaluation(problem, points, checked_fits(problem, models)).verdicts().mean(axis=1)


def checked_fits(problem: Problem, models: Iterable[Any]) -> list[UserModel]:
    """`models`, if each can stand in for the problem's first."""
    first = first_compiled_model(problem, "survival")
    is_one = hasattr(models, "predict") or isinstance(models, str | Mapping | Condition)
    if is_one or not isinstance(models, Iterable) or not (models := list(models)):
        raise SpecError("models must be a list of fitted models, such as refit(model, X, y) gives.")
    deployed, fits = first.reader.model, []
    for k, model in enumerate(models):
        try:
            fits.append(
                UserModel(
                    model,
                    problem.data,
                    data_is_labelled=deployed.data_is_labelled,
                    polars=deployed.polars,
                )
            )
            _require_alike(fits[-1], deployed)
            TargetScorer(fits[-1], first.condition.target)
        except RecoptError as error:
            error.args = (f"models[{k}] cannot take the place of the problem's model. {error}",)
            raise
    return fits


class RefitEvaluation:
    """What some fits say of some points, each in the place of the problem's first model."""

    def __init__(self, problem: Problem, points: Any, fits: Sequence[UserModel]) -> None:
        query = read_query(problem.compiled, points, "`points`", for_actions=False)
        deployed = first_compiled_model(problem, "survival").condition.model
        self._policy, self._evaluation = problem.policy, query.evaluation
        self._predictions = {
            each: np.stack(
                [_predictions(each, query.handed, fit, k) for k, fit in enumerate(fits)], -1
            )
            for each in models_in(problem.policy, ())
            if each.model is deployed
        }

    def verdicts(self) -> Bools:
        """Points by fits: whether the policy holds."""
        return self._holds(
            {each: accepted > 0 for each, (accepted, _) in self._predictions.items()}
        )

    def forecast(self, count: int) -> Floats:
        """Each point's chance under one more fit, if the first `count` have normal scores.

        That is Student's prediction interval, taken at evenly spaced quantiles.
        """
        from scipy.special import stdtrit

        draws = stdtrit(count - 1, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        drawn = {}
        for each, predictions in self._predictions.items():
            accepted, spare = predictions[..., :count]
            spread = spare.std(axis=1, ddof=1, keepdims=True) * np.sqrt(1 + 1 / count)
            passes = spare.mean(axis=1, keepdims=True) + spread * draws > 0
            drawn[each] = np.where(spread > 0, passes, accepted[:, :1] > 0)
        return self._holds(drawn).mean(axis=1)

    def _holds(self, answers: Mapping[Any, Bools]) -> Bools:
        def holds(leaf: Condition, _: bool) -> Bools:
            return answers[leaf] if leaf in answers else self._evaluation.holds(leaf)[:, None]

        return combined(self._policy, holds)


def _predictions(accepts: Accepts, points: pd.DataFrame, fit: UserModel, place: int) -> Floats:
    """Whether the fit accepts each point, and below that how much it has to spare."""
    scorer = TargetScorer(fit, accepts.target)
    try:
        scores, accepted = scorer.evaluate(points, accepts.margin)
    except Exception as error:
        raise DataError(
            f"models[{place}] cannot score these rows ({complaint(error)}). Fit it on the same "
            "columns as the problem's model, and on all of their categories."
        ) from error
    return np.array([accepted, scorer.spare(scores) - accepts.margin])


def _require_alike(fit: UserModel, deployed: UserModel) -> None:
    if fit.is_function or deployed.is_function:  # a function states neither
        return
    differences = [
        f"{verb} {', '.join(map(repr, names[:8]))}"
        for verb, one, other in (("lacks", deployed, fit), ("also takes", fit, deployed))
        if (names := [c for c in one.columns if c not in one.unused and c not in other.columns])
    ]
    if differences:
        raise SpecError(
            f"It was fitted on other features: it {' and '.join(differences)}. Fit it on the "
            "same columns."
        )
    if fit.classes != deployed.classes:
        raise SpecError(
            f"Its classes are {fit.classes}, not {deployed.classes}. Fit it on the same labels."
        )
