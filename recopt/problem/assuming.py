"""The rules that a problem assumes, from its reference rows and from what its models declare."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import pandas as pd

from recopt.models.calling.declared_codes import Codes, declared_codes
from recopt.models.calling.user_model import UserModel
from recopt.models.calling.wrappers import is_kind, steps_within
from recopt.models.readers.registry import reader_of
from recopt.problem.building import Readers, fitted_space
from recopt.space.assumed import assumed_rules
from recopt.space.conditions import comparisons
from recopt.spec.base import Condition, Rule
from recopt.spec.features import OneHot
from recopt.spec.rules import Implied


def assumptions(
    policy: Condition, readers: Readers, data: pd.DataFrame, rules: tuple[Rule, ...], cost: Any
) -> tuple[Rule, ...]:
    models = [reader.model for reader in readers.values()]
    used = {column for model in models for column in model.columns if column not in model.unused}
    assume = partial(
        assumed_rules,
        data,
        cost=cost,
        unused=set(data.columns) - used,
        declared_codes=codes_of(models),
    )
    stated = (*rules, *comparisons(policy))
    assumed = assume(stated)
    if any(isinstance(rule, OneHot) for rule in assumed) and any(map(_may_multiply, models)):
        # A product of columns is read only if each is a feature, so see which ones are multiplied.
        apart = assume(stated, keeps_columns=True)
        space = fitted_space(policy, readers, data, (*apart, *rules), cost)
        return assume((*stated, *(rule for rule in space.rules if isinstance(rule, Implied))))
    return assumed


def codes_of(models: Iterable[UserModel]) -> Codes:
    """For each column, the special codes that any of the models declares."""
    found: Codes = {}
    for model in models:
        for name, codes in declared_codes(model).items():
            found.setdefault(name, set()).update(codes)
    return found


def _may_multiply(model: UserModel) -> bool:
    steps, reader = steps_within(model.parts.steps), reader_of(model.parts.estimator)
    has_formula = reader is not None and reader.steps is not None
    return has_formula or any(is_kind(step, "PolynomialFeatures") for step in steps)
