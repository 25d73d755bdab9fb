"""Other fits of a problem's model, and which of them accept a point."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from recopt.analysis.arguments import checked_problem
from recopt.errors import DataError, RecoptError, SpecError, UnsupportedError
from recopt.models.user_model import UserModel
from recopt.problem.judge import Judge, complaint
from recopt.problem.member import Member
from recopt.problem.problem import Problem
from recopt.solving.options import Options
from recopt.space.conditions import combined
from recopt.space.numbers import Bools, Floats, Ints
from recopt.space.tables import as_frame
from recopt.spec.arguments import checked_count
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts

_SEEDS = ("random_state", "random_seed", "seed")
_MOST_CODES = 100  # a column of numbers with more values is taken to be no category


def refit(
    model: Any,
    X: Any,
    y: Any,
    n: int = 30,
    *,
    random_state: int = 0,
    n_jobs: int | None = None,
    **fit_params: Any,
) -> list[Any]:
    """`n` clones of `model`, each fitted on a bootstrap sample of the rows with its own seed.

    A sample that lacks a class gets one row of it. So it does for a category, if the fit would
    otherwise fail on some row of `X`. `model` itself is left as it is.

    Parameters
    ----------
    model
        An estimator or a Pipeline with scikit-learn's interface, fitted or not.
    n_jobs
        Threads, as in joblib. It does not change the result.
    fit_params
        Passed to each `fit`. A `sample_weight` is drawn along with the rows.
    """
    Options(n_jobs=n_jobs, random_state=random_state)  # checks both
    checked_count(n, "n", least=1)
    if isinstance(model, type) or not (hasattr(model, "get_params") and hasattr(model, "fit")):
        raise UnsupportedError(
            f"refit takes an estimator with scikit-learn's interface, not "
            f"{getattr(model, '__name__', type(model).__name__)}. Fit copies of your model on "
            "bootstrap samples yourself, and pass that list to survival or harden."
        )
    rows = len(as_frame(X, "X"))
    weights = {key: value for key, value in fit_params.items() if _is_weight(key, value)}
    for name, values in ({"y": y} | weights).items():
        if np.ndim(values) == 0 or len(values) != rows or rows == 0:
            raise DataError(f"{name} must have one value for each of the {rows:,} rows of X.")
    seeds = np.random.SeedSequence(random_state).spawn(n)
    run = Parallel(n_jobs=n_jobs, prefer="threads")
    return list(run(delayed(_one_refit)(model, X, y, fit_params, seed) for seed in seeds))


def survival(problem: Problem, points: Any, models: Iterable[Any]) -> Floats:
    """For each of `points`, the share of `models` under which it is accepted.

    Each model takes the place of that of the policy's first `Accepts`, wherever that stands. The
    policy's other conditions must hold as they are. Rules play no part.
    """
    return verdicts(problem, points, checked_fits(problem, models)).mean(axis=1)


def first_member(problem: Problem, verb: str) -> Member:
    if (first := checked_problem(problem).compiled.first) is None:
        raise SpecError(f"{verb} needs a model, and the policy has no Accepts(model, target).")
    return first


def checked_fits(problem: Problem, models: Iterable[Any]) -> list[UserModel]:
    """`models`, if each can stand in for the problem's first."""
    first = first_member(problem, "Survival")
    is_one = hasattr(models, "predict") or isinstance(models, str | Mapping | Condition)
    if is_one or not isinstance(models, Iterable) or not (models := list(models)):
        raise SpecError("models must be a list of fitted models, such as refit(model, X, y) gives.")
    deployed, fits = first.reader.model, []
    for k, model in enumerate(models):
        try:
            fits.append(UserModel(model, problem.data, data_is_labelled=deployed.data_is_labelled))
            _require_alike(fits[-1], deployed)
            Judge(fits[-1], first.condition.target)
        except RecoptError as error:
            error.args = (f"models[{k}] cannot take the place of the problem's model. {error}",)
            raise
    return fits


def verdicts(problem: Problem, points: Any, fits: Sequence[UserModel]) -> Bools:
    """Points by fits: whether the policy holds with that fit in it."""
    query = problem.compiled.query(points, "`points`", for_actions=False)
    deployed, columns = first_member(problem, "Survival").condition.model, []
    for k, fit in enumerate(fits):

        def holds(leaf: Condition, _: bool, fit: UserModel = fit) -> Bools:
            if isinstance(leaf, Accepts) and leaf.model is deployed:
                return Judge(fit, leaf.target).accepts(query.handed, leaf.margin)
            return query.hearing.holds(leaf)

        try:
            columns.append(combined(problem.policy, holds))
        except Exception as error:
            raise DataError(
                f"models[{k}] cannot score these rows ({complaint(error)}). Fit it on the same "
                "columns as the problem's model, and on all of their categories."
            ) from error
    return np.column_stack(columns)


def _require_alike(fit: UserModel, deployed: UserModel) -> None:
    ours, theirs = (
        [name for name in each.columns if name not in each.unused] for each in (deployed, fit)
    )
    if not fit.is_function and not deployed.is_function and set(ours) != set(theirs):
        lacks, adds = set(ours) - set(fit.columns), set(theirs) - set(deployed.columns)
        differences = [
            f"{verb} {', '.join(map(repr, sorted(names, key=str)[:8]))}"
            for verb, names in (("lacks", lacks), ("also takes", adds))
            if names
        ]
        if differences:
            raise SpecError(
                f"It was fitted on other features: it {' and '.join(differences)}. Fit it on the "
                "same columns."
            )
    if fit.classes != deployed.classes and not (fit.is_function or deployed.is_function):
        raise SpecError(
            f"Its classes are {fit.classes}, not {deployed.classes}. Fit it on the same labels."
        )


def _one_refit(model: Any, X: Any, y: Any, fit_params: dict[str, Any], seed: Any) -> Any:
    from sklearn.base import is_regressor

    random, frame = np.random.default_rng(seed), as_frame(X, "X")
    drawn, own_seed = random.integers(len(frame), size=len(frame)), int(random.integers(2**31 - 1))
    labels = pd.DataFrame(np.asarray(y))
    drawn = drawn if is_regressor(model) else _with_every_level(drawn, labels, random)
    try:
        fitted = _fitted(model, X, y, fit_params, drawn, own_seed)
        fitted.predict(_rows(X, np.arange(len(frame))))
    except Exception:  # an encoder may refuse a category that it was not fitted on
        if len(completed := _with_every_level(drawn, frame, random)) == len(drawn):
            raise
        fitted = _fitted(model, X, y, fit_params, completed, own_seed)
    return fitted


def _fitted(model: Any, X: Any, y: Any, fit_params: dict[str, Any], at: Ints, seed: int) -> Any:
    from sklearn.base import clone

    fresh = clone(model)
    parameters = fresh.get_params(deep=True)
    seeded = [key for key in parameters if key.rpartition("__")[2] in _SEEDS]
    for key, part in {"": fresh, **parameters}.items():  # CatBoost lists only what was given
        is_catboost = type(part).__module__.startswith("catboost.")
        if is_catboost and part.get_params().keys().isdisjoint(_SEEDS):
            seeded.append(f"{key}__random_seed".removeprefix("__"))
    fresh.set_params(**dict.fromkeys(seeded, seed))
    own = {key: _rows(v, at) if _is_weight(key, v) else v for key, v in fit_params.items()}
    fresh.fit(_rows(X, at), _rows(y, at), **own)
    return fresh


def _with_every_level(drawn: Ints, table: pd.DataFrame, random: np.random.Generator) -> Ints:
    """`drawn`, and a row for each category of `table` that those rows lack."""
    order = random.permutation(len(table))
    for _, column in table.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if len(levels) <= _MOST_CODES or not pd.api.types.is_numeric_dtype(column):
            examples = order[np.unique(codes[order], return_index=True)[1]]
            drawn = np.append(drawn, examples[~np.isin(codes[examples], codes[drawn])])
    return drawn


def _is_weight(key: str, value: Any) -> bool:
    return key.endswith("sample_weight") and value is not None


def _rows(table: Any, at: Ints) -> Any:
    """Some rows, of the same type. pandas gets a new index, since repeated labels break joins."""
    if hasattr(table, "iloc"):
        return table.iloc[at].reset_index(drop=True)
    return [table[k] for k in at] if isinstance(table, list | tuple) else table[at]
