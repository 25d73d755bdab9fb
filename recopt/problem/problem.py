"""A model, reference rows, rules, a cost and a target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from recopt.errors import DataError, RecoptError, SpecError
from recopt.models.reading import ModelReader
from recopt.models.user_model import UserModel
from recopt.problem import cautions
from recopt.problem.bounds import bounds_frames
from recopt.problem.compiled import Compiled
from recopt.problem.faithful import screen_model
from recopt.problem.judge import Judge
from recopt.space.dtypes import is_object
from recopt.space.numbers import Bools, Floats
from recopt.space.own_cells import as_handed
from recopt.space.schema import read_numbers
from recopt.space.space import Space, checked_rules
from recopt.space.tables import is_labelled, reference_frame
from recopt.spec.arguments import Name, checked_amount
from recopt.spec.base import Rule
from recopt.spec.costs import Cost, MaxPercentileShift

_CHECKED_ROWS = 200
_KEEP: Any = object()
_DEFAULT_COST = MaxPercentileShift()


class Problem:
    """What may be done, at what cost, to be accepted by a model. Frozen.

    Parameters
    ----------
    model
        A fitted binary classifier or Pipeline, a `TorchModel`, or a function from a DataFrame to
        the probability of class 1.
    data
        Reference rows. Kinds, default bounds, categories, scales, percentiles and the dtypes
        handed to the model come from them. The columns of an array are named x0, x1, ...
    target
        Who is accepted: a class label, or a `Probability` cut-off.
    rules
        Hard limits on actions.
    cost
        What an action costs.
    labels
        The words for each feature in printed advice and reports.
    """

    model: Any
    data: pd.DataFrame
    target: Any
    rules: tuple[Rule, ...]
    cost: Cost
    labels: Mapping[Name, str]
    compiled: Compiled  # for recopt's own use; it may change between releases

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        target: Any,
        rules: Iterable[Rule] = (),
        cost: Cost = _DEFAULT_COST,
        labels: Mapping[Any, str] | None = None,
    ) -> None:
        frame, rules = reference_frame(data), checked_rules(rules)
        user_model = UserModel(model, frame, data_is_labelled=is_labelled(data))
        space = _space(user_model, frame, rules, cost)
        if boxed := _refused_objects(Judge(user_model, target), space, frame):
            for name in boxed:
                frame[name] = read_numbers(frame[name])[0]
            space = _space(user_model, frame, rules, cost)
        self._assemble(frame, Compiled(space, ModelReader(user_model), target), labels)
        _require_scorable(self.compiled, frame)
        screen_model(self.compiled, _sample(space, frame))
        cautions.warn_of_broken_rules(space)
        cautions.warn_of_dummies(space)
        cautions.warn_of_numbers_in_text(space)

    def replace(
        self,
        *,
        rules: Iterable[Rule] = _KEEP,
        cost: Cost = _KEEP,
        target: Any = _KEEP,
        labels: Mapping[Any, str] | None = _KEEP,
    ) -> Problem:
        """A variant of this problem, without reading the model again."""
        space = before = self.compiled.space
        if rules is not _KEEP or cost is not _KEEP:
            rules = self.rules if rules is _KEEP else rules
            cost = self.cost if cost is _KEEP else cost
            space = _space(self.compiled.reader.model, self.data, rules, cost, like=before)
        target = self.target if target is _KEEP else target
        compiled = Compiled(space, self.compiled.reader, target, self.compiled.settings)
        variant = object.__new__(Problem)
        variant._assemble(self.data, compiled, self.labels if labels is _KEEP else labels)
        cautions.warn_of_broken_rules(space, known=self.rules)
        return variant

    def score(self, X: Any) -> Floats:
        """The model's own score of each row.

        That is the probability of the target's label, or, where the model decides on another
        scale, its decision function signed toward that label.
        """
        return self.compiled.query(X).scores

    def accepts(self, X: Any) -> Bools:
        """Which rows the model accepts as they are."""
        return self.compiled.query(X).accepted

    def bounds(self, X: Any, budget: float | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lowest and the highest value that each column of each row can reach.

        Under per-feature rules and a max-type cost, this box is exactly the reachable one;
        otherwise it contains it. An unordered category has its own value if it cannot change,
        and a missing value if it can.
        """
        frame = self.compiled.frame(X)
        budget = None if budget is None else checked_amount(budget, "budget", finite=False)
        return bounds_frames(self.compiled.widened(frame).space, frame, budget)

    def __repr__(self) -> str:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return (
            f"Problem({name}, {len(self.data):,} rows x {self.data.shape[1]} columns, "
            f"target={self.target!r}, rules={list(self.rules)!r}, cost={self.cost!r})"
        )

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("Problem is frozen; use problem.replace(...) for a variant.")

    def __reduce__(self) -> tuple[Any, ...]:
        is_labelled = self.compiled.reader.model.data_is_labelled
        parts = (self.target, self.rules, self.cost, dict(self.labels))
        return _restored, (self.model, self.data, is_labelled, *parts)

    def _assemble(self, data: pd.DataFrame, compiled: Compiled, labels: Any) -> None:
        if labels is not None and not isinstance(labels, Mapping):
            raise SpecError(f"labels must be {{feature name: words}}, not {labels!r}.")
        for name, text in (labels or {}).items():
            compiled.space.schema.position(name, "labels")
            if not isinstance(text, str):
                raise SpecError(
                    f"The label of {name!r} must be text, not {text!r}. Give the words to print "
                    "in place of the feature's name."
                )
        self.__dict__.update(
            model=compiled.reader.model.model,
            data=data,
            target=compiled.judge.target,
            rules=compiled.space.rules,
            cost=compiled.space.written_cost,
            labels=MappingProxyType({name: str(text) for name, text in (labels or {}).items()}),
            compiled=compiled,
        )


def _restored(
    model: Any,
    data: pd.DataFrame,
    data_is_labelled: bool,
    target: Any,
    rules: tuple[Rule, ...],
    cost: Cost,
    labels: dict[Name, str],
) -> Problem:
    """A pickle holds only what the user gave, so it outlives changes to the compiled form."""
    reader = ModelReader(UserModel(model, data, data_is_labelled=data_is_labelled))
    problem = object.__new__(Problem)
    problem._assemble(
        data, Compiled(_space(reader.model, data, rules, cost), reader, target), labels
    )
    return problem


def _space(
    model: UserModel, data: pd.DataFrame, rules: Any, cost: Cost, like: Space | None = None
) -> Space:
    """The columns that the model drops need not be in `data`; they are added as missing."""
    if absent := [column for column in model.columns if column not in data.columns]:
        data = data.reindex(columns=[*data.columns, *absent])
    return Space.fit(data, rules, cost, like, model.unused)


def _refused_objects(judge: Judge, space: Space, data: pd.DataFrame) -> list[Name]:
    """The columns of numbers kept as Python objects, if the model cannot take them that way."""
    numeric = (f for f in space.schema.features if f.is_numeric and not f.is_ignored)
    boxed = [feature.name for feature in numeric if is_object(feature.dtypes[0])]
    try:
        if boxed:
            judge.evaluate(_sample(space, data))
    except Exception:
        return boxed
    return []


def _sample(space: Space, data: pd.DataFrame) -> pd.DataFrame:
    spaced = np.arange(0, len(data), len(data) // _CHECKED_ROWS + 1)
    extremes = [pick(space.data, axis=0) for pick in (np.argmin, np.argmax)]
    return as_handed(space.schema, data.iloc[np.union1d(spaced, extremes)])


def _require_scorable(compiled: Compiled, data: pd.DataFrame) -> None:
    sample = _sample(compiled.space, data)
    try:
        compiled.judge.evaluate(sample)
    except RecoptError:
        raise
    except Exception as error:
        raise DataError(
            f"The model cannot score `data` ({str(error).strip()[:300]}). Pass rows like those "
            "that it was fitted on; if they are encoded first, pass the whole Pipeline. It is "
            "handed a pandas DataFrame or an array."
        ) from error
