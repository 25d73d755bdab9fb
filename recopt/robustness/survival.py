"""Which other fits of a problem's model accept a point."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recopt.errors import DataError, RecoptError, SpecError
from recopt.models.calling.user_model import UserModel
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import models_in
from recopt.problem.problem import Problem
from recopt.problem.query import read_query
from recopt.problem.target.failures import complaint
from recopt.problem.target.scorer import TargetScorer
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
    return RefitEvaluation(problem, points, checked_fits(problem, models)).accepted().mean(axis=1)


def checked_fits(problem: Problem, models: Iterable[Any]) -> list[UserModel]:
    """Wrap `models`, checking that each can take the place of the problem's first model."""
    first = first_compiled_model(problem, "survival")
    is_single = hasattr(models, "predict") or isinstance(models, str | Mapping | Condition)
    listed = list(models) if isinstance(models, Iterable) and not is_single else []
    if not listed:
        raise SpecError("models must be a list of fitted models, such as refit(model, X, y) gives.")
    deployed = first.reader.model
    fits = []
    for k, model in enumerate(listed):
        try:
            fit = UserModel(
                model,
                problem.data,
                data_is_labelled=deployed.data_is_labelled,
                polars=deployed.polars,
            )
            _require_alike(fit, deployed)
            TargetScorer(fit, first.condition.target)  # raises if the fit cannot have this target
        except RecoptError as error:
            error.args = (f"models[{k}] cannot take the place of the problem's model. {error}",)
            raise
        fits.append(fit)
    return fits


class _FitOutputs(NamedTuple):
    """For one `Accepts`, points by fits. `slack` is by how much the score passes its limit."""

    accepted: Bools
    slack: Floats


class RefitEvaluation:
    """The policy at some points, with each of `fits` in the place of the problem's first model."""

    def __init__(self, problem: Problem, points: Any, fits: Sequence[UserModel]) -> None:
        query = read_query(problem.compiled, points, "`points`", for_actions=False)
        deployed = first_compiled_model(problem, "survival").condition.model
        self._policy = problem.policy
        self._evaluation = query.evaluation
        self._outputs = {
            accepts: _fit_outputs(accepts, query.handed, fits)
            for accepts in models_in(problem.policy, ())
            if accepts.model is deployed
        }

    def accepted(self) -> Bools:
        """Points by fits: whether the policy holds."""
        return self._holds({accepts: each.accepted for accepts, each in self._outputs.items()})

    def forecast(self, count: int) -> Floats:
        """Each point's chance of being accepted by one more fit, judged by the first `count`.

        If a point's scores are normal across fits, the next one follows Student's prediction
        distribution. The chance is the share of its evenly spaced quantiles that pass.
        """
        from scipy.special import stdtrit

        quantiles = stdtrit(count - 1, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        simulated = {}  # by `Accepts`: points by quantiles
        for accepts, outputs in self._outputs.items():
            slack = outputs.slack[:, :count]
            spread = slack.std(axis=1, ddof=1, keepdims=True) * np.sqrt(1 + 1 / count)
            passes = slack.mean(axis=1, keepdims=True) + spread * quantiles > 0
            # Where all fits give one score, the first fit's answer is that of the next too.
            simulated[accepts] = np.where(spread > 0, passes, outputs.accepted[:, :1])
        return self._holds(simulated).mean(axis=1)

    def _holds(self, answers: Mapping[Any, Bools]) -> Bools:
        """The policy, with a column of `answers` at a time in the place of the model's own."""

        def holds(leaf: Condition, _: bool) -> Bools:
            return answers[leaf] if leaf in answers else self._evaluation.holds(leaf)[:, None]

        return combined(self._policy, holds)


def _fit_outputs(accepts: Accepts, points: pd.DataFrame, fits: Sequence[UserModel]) -> _FitOutputs:
    accepted = np.empty((len(points), len(fits)), dtype=bool)
    slack = np.empty((len(points), len(fits)))
    for k, fit in enumerate(fits):
        scorer = TargetScorer(fit, accepts.target)
        try:
            scores, accepted[:, k], _ = scorer.predict(points, accepts.margin)
        except Exception as error:
            raise DataError(
                f"models[{k}] cannot score these rows ({complaint(error)}). Fit it on the same "
                "columns as the problem's model, and on all of their categories."
            ) from error
        slack[:, k] = scorer.spare(scores) - accepts.margin
    return _FitOutputs(accepted, slack)


def _require_alike(fit: UserModel, deployed: UserModel) -> None:
    if fit.is_function or deployed.is_function:  # a function states neither
        return
    differences = []
    for verb, one, other in (("lacks", deployed, fit), ("also takes", fit, deployed)):
        used = [column for column in one.columns if column not in one.unused]
        unshared = [column for column in used if column not in other.columns]
        if unshared:
            differences.append(f"{verb} {', '.join(map(repr, unshared[:8]))}")
    if differences:
        raise SpecError(
            f"It was fitted on other features: it {' and '.join(differences)}. Fit it on the "
            "same columns."
        )
    if fit.classes != deployed.classes:
        raise SpecError(
            f"Its classes are {fit.classes}, not {deployed.classes}. Fit it on the same labels."
        )
