"""A model, reference rows, rules, a cost and a target."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from recopt.errors import DataError, RecoptError, RecoptWarning, SpecError
from recopt.models.reading import ModelReader
from recopt.models.user_model import UserModel
from recopt.problem.bounds import bounds_frames
from recopt.problem.compiled import Compiled
from recopt.space.numbers import Bools, Floats
from recopt.space.own_cells import as_handed
from recopt.space.space import Space
from recopt.space.tables import as_frame, is_labelled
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
        frame = as_frame(data, "`data`").copy()
        space = Space.fit(frame, rules, cost)
        user_model = UserModel(model, frame, data_is_labelled=is_labelled(data))
        self._assemble(frame, Compiled(space, ModelReader(user_model), target), labels)
        _require_scorable(self.compiled, frame)
        _ = self.compiled.reading
        _warn_of_broken_rules(space)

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
            space = Space.fit(self.data, rules, self.cost if cost is _KEEP else cost, like=before)
        target = self.target if target is _KEEP else target
        compiled = Compiled(space, self.compiled.reader, target, self.compiled.settings)
        variant = object.__new__(Problem)
        variant._assemble(self.data, compiled, self.labels if labels is _KEEP else labels)
        _warn_of_broken_rules(space, known=self.rules)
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
        for name in labels or ():
            compiled.space.schema.position(name, "labels")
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
    problem._assemble(data, Compiled(Space.fit(data, rules, cost), reader, target), labels)
    return problem


def _require_scorable(compiled: Compiled, data: pd.DataFrame) -> None:
    spaced = np.arange(0, len(data), len(data) // _CHECKED_ROWS + 1)
    extremes = [pick(compiled.space.data, axis=0) for pick in (np.argmin, np.argmax)]
    sample = as_handed(compiled.space.schema, data.iloc[np.union1d(spaced, extremes)])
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


def _warn_of_broken_rules(space: Space, known: tuple[Rule, ...] = ()) -> None:
    fresh = [guarded for guarded in space.rows if guarded.rule not in known]
    counts = {g.rule: int(np.sum(g.is_broken_before(space.schema, space.data))) for g in fresh}
    broken = [f"{count:,} break {rule!r}" for rule, count in counts.items() if count]
    if broken:
        warnings.warn(
            f"Of the {len(space.data):,} reference rows, {'; '.join(broken)}. Such a row may not "
            "break a comparison by more, and is freed from an If.",
            RecoptWarning,
            stacklevel=3,
        )
