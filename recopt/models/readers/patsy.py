"""The terms of a patsy formula as Pipeline steps, and its parameters as their weights.

A column, its levels, a NumPy function of it and a product of columns are known by their code.
Other terms are probed.
"""

import ast
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from recopt.models.pipeline.branches import SideBySide
from recopt.models.pipeline.known.numpy_functions import is_plain
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Floats

_HIGHEST_POWER = 8
_LARGEST_WHOLE_PRODUCT = 2.0**53


class PatsyTerm:
    """A step that gives the columns of one term, and keeps rows with missing values."""

    def __init__(self, design: Any, term: Any) -> None:
        self.design = design.subset([term])
        self.name_in_messages = f"Term({term.name()})"

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        from patsy import NAAction, build_design_matrices

        keep = NAAction(NA_types=[])
        return build_design_matrices([self.design], table, keep, return_type="dataframe")[0]


def design_steps(design: Any, table: Any) -> list[Any]:
    """Steps that give the columns of all terms but the intercept, side by side."""
    if not hasattr(design, "factor_infos"):
        raise UnreadableError("the formula was built by formulaic, and only patsy's are read")
    branches = []
    for term in design.terms:
        if not term.factors:  # the intercept
            continue
        names, steps = _steps_of_term(design, term, table)
        if not names or not set(names) <= set(table.columns):
            raise UnreadableError(f"the term {term.name()} reads no column of the table")
        branches.append((table.columns.get_indexer(names).tolist(), steps))
    if not branches:
        raise UnreadableError("the formula has no term but the intercept")
    return [SideBySide(branches)]


def _steps_of_term(design: Any, term: Any, table: Any) -> tuple[list[str], list[Any]]:
    """The columns that a term reads, and the steps that make its own columns of those."""
    if (name := _encoded(design, term)) is not None:
        levels = pd.Series(design.factor_infos[term.factors[0]].categories).sort_values()
        encoder = OneHotEncoder(categories=[levels.to_numpy()], sparse_output=False)
        return [name], [encoder.fit(levels.to_frame(name))]
    if applied := _applied(design, term):
        function, name = applied
        if name in table.columns:
            return [name], [FunctionTransformer(function), _as_doubles(1)]
    names = _multiplied(design, term)
    if not names or not set(names) <= set(table.columns) or _may_stray(term, table[names]):
        read = {name for factor in term.factors for name in names_in(factor.code)}
        return [name for name in table.columns if name in read], [PatsyTerm(design, term)]
    count = len(names)
    if count == 1:
        return names, []
    product = PolynomialFeatures((count, count), interaction_only=True, include_bias=False)
    return names, [_as_doubles(count), product.fit(np.ones((1, count)))]


def _as_doubles(width: int) -> SideBySide:
    """A step that only turns its columns into an array of float64."""
    return SideBySide([(list(range(width)), [])])


def design_weights(design: Any, params: Floats) -> tuple[Floats, float]:
    """The weight of each column that `design_steps` give, and the intercept."""
    weights, bias = [], 0.0
    for term in design.terms:
        own = params[design.term_slices[term]]
        if not term.factors:
            bias = float(own.sum())
        elif _encoded(design, term) is None:
            weights.append(own)
        else:
            [factor], [coding] = term.factors, design.term_codings[term]
            order = pd.Series(design.factor_infos[factor].categories).sort_values().index
            weights.append((coding.contrast_matrices[factor].matrix @ own)[order])
    return np.concatenate(weights), bias


def names_in(code: str) -> set[str]:
    """Whatever in a factor's code may be a column."""
    return {name for node in ast.walk(_parsed(code)) if (name := _column(node)) is not None}


def _encoded(design: Any, term: Any) -> str | None:
    """The column whose levels the term consists of, if it is that simple."""
    if len(term.factors) != 1 or design.factor_infos[term.factors[0]].type != "categorical":
        return None
    node = _parsed(term.factors[0].code)
    return _column(_argument(node, "C") or node)


def _applied(design: Any, term: Any) -> tuple[Any, str] | None:
    """The function and the column of a term such as ``np.log(income)``."""
    info = design.factor_infos[term.factors[0]]
    if len(term.factors) != 1 or info.type != "numerical":
        return None
    match _parsed(term.factors[0].code):
        case ast.Call(ast.Attribute(ast.Name(module), name), [argument], []):
            is_numpy = info.state["eval_env"].namespace.get(module) is np
            function, column = getattr(np, name, None), _column(argument)
            if is_numpy and is_plain(function) and column is not None:
                return function, column
    return None


def _multiplied(design: Any, term: Any) -> list[str] | None:
    """The columns whose product the term is, if it is one."""
    if any(design.factor_infos[factor].type != "numerical" for factor in term.factors):
        return None
    return _joined([_factors(_parsed(factor.code)) for factor in term.factors])


def _may_stray(term: Any, columns: pd.DataFrame) -> bool:
    """Code multiplies in its columns' own dtypes, which may round or overflow. `a:b` does not."""
    if columns.shape[1] == len(term.factors):
        return False
    names = {str(dtype).lower() for dtype in columns.dtypes}
    is_large = columns.astype(float).abs().max().prod() > _LARGEST_WHOLE_PRODUCT
    return not names <= {"float64", "int64"} or ("int64" in names and bool(is_large))


def _factors(node: ast.expr) -> list[str] | None:
    match _argument(node, "I") or node:
        case ast.BinOp(left, ast.Mult(), right):
            return _joined([_factors(left), _factors(right)])
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if 0 < power <= _HIGHEST_POWER:
            return _joined([_factors(left)] * power)
        case other:
            return None if (name := _column(other)) is None else [name]


def _joined(parts: list[list[str] | None]) -> list[str] | None:
    """All the names in `parts`; None if any part is."""
    names = []
    for part in parts:
        if part is None:
            return None
        names += part
    return names


def _column(node: ast.AST) -> str | None:
    match _argument(node, "Q"), node:
        case (ast.Constant(str(name)), _) | (_, ast.Name(name)):
            return name
    return None


def _argument(node: ast.AST, function: str) -> ast.expr | None:
    match node:
        case ast.Call(ast.Name(name), [first, *_]) if name == function:
            return first
    return None


def _parsed(code: str) -> ast.expr:
    return ast.parse(code.strip(), mode="eval").body
