"""Fit a model again, on bootstrap samples."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from recopt.backends.options import Options
from recopt.data.frames import as_frame
from recopt.errors import DataError, UnsupportedError
from recopt.numerics import Ints
from recopt.spec.arguments import checked_count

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

    A sample that lacks a class gets one row of it. It also gets a row of each category that it
    lacks, if the fit would otherwise fail on some row of `X`. `model` itself is left as it is.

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


def _one_refit(model: Any, X: Any, y: Any, fit_params: dict[str, Any], seed: Any) -> Any:
    from sklearn.base import is_regressor

    random = np.random.default_rng(seed)
    frame = as_frame(X, "X")
    drawn = random.integers(len(frame), size=len(frame))
    model_seed = int(random.integers(2**31 - 1))
    labels = pd.DataFrame(np.asarray(y))
    if not is_regressor(model):
        drawn = _with_every_level(drawn, labels, random)
    try:
        fitted = _fitted(model, X, y, fit_params, drawn, model_seed)
        fitted.predict(_rows(X, np.arange(len(frame))))
    except Exception:  # an encoder may refuse a category that it was not fitted on
        completed = _with_every_level(drawn, frame, random)
        if len(completed) == len(drawn):  # no category was lacking, so the cause is another
            raise
        fitted = _fitted(model, X, y, fit_params, completed, model_seed)
    return fitted


def _fitted(
    model: Any, X: Any, y: Any, fit_params: dict[str, Any], positions: Ints, seed: int
) -> Any:
    """A clone of `model`, fitted on the rows at `positions`."""
    clone = _unfitted(model)
    clone.set_params(**dict.fromkeys(_seed_parameters(clone), seed))
    own_params = {
        key: _rows(value, positions) if _is_weight(key, value) else value
        for key, value in fit_params.items()
    }
    clone.fit(_rows(X, positions), _rows(y, positions), **own_params)
    return clone


def _seed_parameters(model: Any) -> list[str]:
    """The names of all seeds in `model`, at any depth, as `set_params` takes them."""
    parameters = model.get_params(deep=True)
    names = [key for key in parameters if key.rpartition("__")[2] in _SEEDS]
    for key, part in {"": model, **parameters}.items():  # CatBoost lists only what was given
        is_catboost = type(part).__module__.startswith("catboost.")
        if is_catboost and part.get_params().keys().isdisjoint(_SEEDS):
            names.append(f"{key}__random_seed".removeprefix("__"))
    return names


def _unfitted(thing: Any) -> Any:
    """An unfitted copy. scikit-learn's `clone` alone refuses a CatBoost with `cat_features`."""
    from sklearn.base import clone

    try:
        return clone(thing, safe=False)
    except RuntimeError:
        if isinstance(thing, list | tuple):
            return type(thing)(map(_unfitted, thing))
        parameters = thing.get_params(deep=False)
        return type(thing)(**{name: _unfitted(value) for name, value in parameters.items()})


def _with_every_level(drawn: Ints, table: pd.DataFrame, random: np.random.Generator) -> Ints:
    """`drawn`, and a row for each category of `table` that those rows lack."""
    order = random.permutation(len(table))
    for _, column in table.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if len(levels) <= _MOST_CODES or not pd.api.types.is_numeric_dtype(column):
            _, first_of_level = np.unique(codes[order], return_index=True)
            examples = order[first_of_level]  # a random row of each level
            is_lacking = ~np.isin(codes[examples], codes[drawn])
            drawn = np.append(drawn, examples[is_lacking])
    return drawn


def _is_weight(key: str, value: Any) -> bool:
    return key.endswith("sample_weight") and value is not None


def _rows(table: Any, positions: Ints) -> Any:
    """Some rows, of the same type. pandas gets a new index, since repeated labels break joins."""
    if hasattr(table, "iloc"):
        return table.iloc[positions].reset_index(drop=True)
    return [table[k] for k in positions] if isinstance(table, list | tuple) else table[positions]
