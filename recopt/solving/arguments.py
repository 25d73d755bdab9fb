"""Argument checks that the verbs share."""

from typing import Any

import pandas as pd

from recopt.errors import DataError, SpecError
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.problem import Problem, checked_problem


def first_compiled_model(problem: Problem, verb: str) -> CompiledModel:
    """The first model of the policy. The error if there is none names the calling `verb`."""
    first = checked_problem(problem).compiled.first
    if first is None:
        raise SpecError(f"{verb} needs a model, and the policy has no Accepts(model, target).")
    return first


def one_row(problem: Problem, row: Any, verb: str) -> pd.DataFrame:
    frame = checked_problem(problem).compiled.frame(row, "`row`")
    if len(frame) != 1:
        raise DataError(f"{verb} takes one row, not {len(frame):,}. Pass X.iloc[i], or loop.")
    return problem.compiled.space.schema.own_columns(frame)
