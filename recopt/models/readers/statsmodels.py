"""The results of statsmodels' Logit, Probit and binomial GLM. Their `predict` is a probability."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from statsmodels.base.model import Model, Results
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.discrete.discrete_model import Logit, Probit
from statsmodels.genmod.families import Binomial, links
from statsmodels.genmod.generalized_linear_model import GLM

from recopt.errors import SpecError, UnsupportedError, warn
from recopt.models.calling.custom_code import own_code
from recopt.models.readers.parsed import DenseModel, UnreadableError
from recopt.models.readers.patsy import design_steps, design_weights, names_in
from recopt.models.readers.registry import Calls, register_reader
from recopt.models.structures.responses import DOUBLE_EPSILON, MORE_LIKELY, Response
from recopt.numerics import Floats


def read_result(result: Any, inputs: Any) -> DenseModel:
    response, params = _response(result), np.array(_bare(result).params, dtype=np.float64)
    if hasattr(result.model, "formula"):
        weights, bias = design_weights(_design(result.model), params)
    else:
        if _names(result) is None and isinstance(inputs, pd.DataFrame):
            warn(
                "The statsmodels model was fitted on columns without names, so those of `data` go "
                "to it by position. Make sure of their order, or fit it on a DataFrame."
            )
        positions = _positions(result, inputs)
        weights, bias = np.zeros(inputs.shape[1]), params[positions < 0].sum()
        weights[positions[positions >= 0]] = params[positions >= 0]
    return DenseModel([(weights[:, None], np.array([bias]))], response)


def formula_steps(result: Any, inputs: Any) -> list[Any]:
    if not _is_binary(result.model) or not hasattr(result.model, "formula"):
        return []
    return design_steps(_design(result.model), inputs)


def calls(result: Any) -> Calls:
    model = getattr(result, "model", None)
    if not _is_binary(model):
        return Calls()
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")) or (
        getattr(model, "_has_offset", hasattr(model, "offset"))
    ):
        raise UnsupportedError(
            f"The {type(model).__name__} was fitted with an offset, which statsmodels leaves out "
            "for new rows. Pass a function that gives the probability with each row's offset: "
            "lambda X: result.predict(X, offset=...)."
        )
    return Calls(_columns(result), _classes(model), probabilities=partial(_probabilities, result))


def _classes(model: Any) -> list[Any]:
    """Of a label that is no number, a GLM models the first level: 1 would often mean "bad"."""
    outcomes = getattr(model, "endog_names", None)
    if not isinstance(outcomes, list):
        return [0, 1]
    levels = [found[1] for each in outcomes if (found := re.fullmatch(r".+?\[(.+)\]", each))]
    if len(levels) < 2:
        return [0, 1]
    return [" or ".join(levels[1:]), levels[0]]


def refuse_unfitted(model: Any) -> Calls:
    raise SpecError(f"The {type(model).__name__} has no parameters. Pass what its fit returns.")


def _bare(result: Any) -> Any:
    return getattr(result, "_results", result)


def _is_binary(model: Any) -> bool:
    is_binomial = isinstance(model, GLM) and isinstance(model.family, Binomial)
    return is_binomial or isinstance(model, Logit | Probit)


def _response(result: Any) -> Response:
    model: Any = getattr(result, "model", None)
    if not _is_binary(model):
        raise UnreadableError(f"{type(model).__name__} is not a Logit, a Probit or a binomial GLM")
    parts = [_bare(result), model]
    if isinstance(model, GLM):
        parts.append(link := model.family.link)
        if not isinstance(link, links.Logit):  # the base of every link that is a distribution
            raise UnreadableError(f"the link {type(link).__name__} can leave the range 0 to 1")
        if getattr(model.family.fitted, "__func__", None) is not Binomial.fitted:
            raise UnreadableError(f"{type(model.family).__name__} has a fitted of its own")
    if found := next(filter(None, map(own_code, parts)), None):
        raise UnreadableError(found)
    distribution = model.family.link.inverse if isinstance(model, GLM) else model.cdf

    def probability(raw: Floats, index: int) -> Floats:
        with np.errstate(over="ignore"):
            return distribution(raw) if index else 1 - distribution(raw)

    return Response(MORE_LIKELY, probability, noise=4 * DOUBLE_EPSILON)


def _probabilities(result: Any, table: Any) -> Floats:
    if hasattr(result.model, "formula"):
        table = table.reset_index(drop=True)  # the rows with gaps are put back by their labels
    else:
        positions = _positions(result, table)
        table = table.toarray() if scipy.sparse.issparse(table) else table
        table = pd.DataFrame(table).iloc[:, positions].to_numpy(np.float64, na_value=np.nan)
        table = np.where(positions < 0, 1.0, table)
    with np.errstate(over="ignore"):
        values = np.asarray(result.predict(table), dtype=np.float64)
    if np.isnan(values).any():
        raise ValueError("statsmodels gives no probability where a term is missing or undefined")
    return values


def _design(model: Any) -> Any:
    return getattr(model.data, "model_spec", None) or model.data.design_info


def _columns(result: Any) -> list[Any] | None:
    """Those that the model needs of the user's table, which need not have the constant."""
    if not hasattr(model := result.model, "formula"):
        names, constant = _names(result), _constant(result)
        return names and [name for j, name in enumerate(names) if j != constant]
    frame = getattr(model.data, "frame", None)
    if not isinstance(frame, pd.DataFrame) or not hasattr(_design(model), "factor_infos"):
        return None
    read = {name for factor in _design(model).factor_infos for name in names_in(factor.code)}
    return [name for name in frame.columns if name in read] or None


def _stated_names(result: Any) -> list[Any]:
    """`remove_data` may take the names with it, which leaves those that statsmodels makes up."""
    constant, count = result.model.data.const_idx, len(_bare(result).params)
    made_up = ["const" if j == constant else f"x{j}" for j in range(count)]
    return list(getattr(result.model, "exog_names", None) or made_up)


def _names(result: Any) -> list[Any] | None:
    names, model = _stated_names(result), result.model
    is_made_up = all(re.fullmatch(r"const|x\d+", str(name)) for name in names)
    is_table = isinstance(getattr(model.data, "orig_exog", None), pd.DataFrame | pd.Series)
    return None if is_made_up and not is_table else names


def _constant(result: Any) -> int | None:
    """The place of the column of ones that `add_constant` makes."""
    exog = result.model.exog
    for j, name in enumerate(_stated_names(result)):
        is_named = str(name).lower() in ("const", "intercept")
        if is_named and (exog is None or (exog[:, j] == 1).all()):
            return j
    return None


def _positions(result: Any, table: Any) -> Any:
    """The column of `table` for each parameter; -1 for a constant that it lacks."""
    names, count, constant = _names(result), len(_bare(result).params), _constant(result)
    if names is not None and isinstance(table, pd.DataFrame):
        positions = table.columns.get_indexer(names)
        if absent := [names[j] for j in np.flatnonzero(positions < 0) if j != constant]:
            raise ValueError(f"it was fitted on the columns {absent}, which are absent")
        return positions
    if table.shape[1] == count:
        return np.arange(count)
    if constant is None or table.shape[1] != count - 1:
        expected = count - (constant is not None)
        raise ValueError(f"it was fitted on {expected} columns, not {table.shape[1]}")
    return np.insert(np.arange(count - 1), constant, -1)


register_reader((Results, ResultsWrapper), read_result, calls=calls, steps=formula_steps)
register_reader(Model, calls=refuse_unfitted)
