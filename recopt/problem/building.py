"""From what the user gave to a `Compiled`, with the checks that are made once."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_object
from recopt.data.polars_frames import PolarsForm
from recopt.data.schema import read_numbers
from recopt.data.writeback import as_handed
from recopt.errors import DataError, RecoptError, SpecError, warn
from recopt.models.calling.user_model import UserModel
from recopt.models.pipeline.probe import unstated_rules
from recopt.models.read import ModelReader
from recopt.problem.column_order import check_column_order
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.compiled_model import about
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.fidelity import screen_model
from recopt.problem.target.scorer import TargetScorer
from recopt.space.conditions import comparisons, terms
from recopt.space.space import Space
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, top_level
from recopt.spec.costs import Cost

_CHECKED_ROWS = 200

Readers = dict[int, ModelReader]  # by the id of the model


def as_policy(model: Any, target: Any) -> Condition:
    if not isinstance(model, Condition):
        if isinstance(model, Rule | list | tuple):
            raise SpecError(
                "The first argument is a model or one condition. Join conditions with "
                "AllOf(...) or AnyOf(...), and put rules in `rules`."
            )
        if target is None:
            raise SpecError("A model needs a target: the label that means accepted, or a cut-off.")
        return Accepts(model, target)
    if target is not None:
        raise SpecError(
            "A policy takes no target. Give each model its own: Accepts(model, target)."
        )
    for comparison in comparisons(model):
        if any(term.when != "new" for term in terms(comparison)):
            raise SpecError(
                f"A policy judges a row as it is, so it cannot use old or delta, as {comparison!r} "
                "does. Put that in `rules`, bare or inside Ensure."
            )
    return model


def readers_for(
    policy: Condition,
    rules: tuple[Rule, ...],
    data: pd.DataFrame,
    is_labelled: bool,
    known: Readers,
    polars: PolarsForm | None,
) -> Readers:
    """One reader for each model; a `known` one is kept, with what it has read."""
    readers: Readers = {}
    for accepts in models_in(policy, rules):
        if (key := id(accepts.model)) not in readers:
            with about(accepts, policy):
                readers[key] = known.get(key) or ModelReader(
                    UserModel(accepts.model, data, data_is_labelled=is_labelled, polars=polars)
                )
        with about(accepts, policy):
            TargetScorer(readers[key].model, accepts.target)
    return readers


def fitted_space(
    policy: Condition,
    readers: Readers,
    data: pd.DataFrame,
    rules: tuple[Rule, ...],
    cost: Cost,
    like: Space | None = None,
) -> Space:
    """The columns that the models drop need not be in `data`; they are added as missing.

    The products that their steps compute are added as derived features.
    """
    models = [reader.model for reader in readers.values()]
    taken = dict.fromkeys(column for model in models for column in model.columns)
    if absent := [column for column in taken if column not in data.columns]:
        data = data.reindex(columns=[*data.columns, *absent])
    used = {column for model in models for column in model.columns if column not in model.unused}
    while True:
        space = Space.fit(data, rules, cost, like, set(data.columns) - used, comparisons(policy))
        if not (implied := [rule for model in models for rule in unstated_rules(model, space)]):
            return space
        rules = (*rules, *dict.fromkeys(implied))


def unbox_numbers(compiled: Compiled, data: pd.DataFrame) -> bool:
    """Turn numbers kept as Python objects into doubles, if a model cannot take them that way."""
    numeric = (f for f in compiled.space.schema.features if f.is_numeric and not f.is_ignored)
    boxed = [feature.name for feature in numeric if is_object(feature.dtypes[0])]
    try:
        for compiled_model in compiled.models if boxed else ():
            compiled_model.scorer.predict(_sample(compiled.space, data))
    except Exception:
        for name in boxed:
            data[name] = read_numbers(data[name])[0]
        return True
    return False


def admit_models(compiled: Compiled, data: pd.DataFrame, known: Readers) -> None:
    """Check that each new model scores `data`, and read it."""
    ordered: set[int] = set()  # a model may stand in several conditions
    for compiled_model in (
        each for each in compiled.models if id(each.condition.model) not in known
    ):
        with about(compiled_model.condition, compiled.policy):
            _require_scorable(compiled_model.scorer, sample := _sample(compiled.space, data))
            screen_model(compiled_model, compiled.space.schema, sample)
            if id(compiled_model.reader) not in ordered:
                ordered.add(id(compiled_model.reader))
                check_column_order(compiled_model, compiled.space.schema, compiled.space.data)
    if any(not each.feature.columns for each in compiled.space.derived.values()):
        _ = compiled.probed  # reads each model, so that a formula is held to its steps at once


def warn_if_none_passes(compiled: Compiled, data: pd.DataFrame) -> None:
    """All of `data` is scored only if no row of a sample passes."""
    schema, policy = compiled.space.schema, compiled.policy
    for frame in (_sample(compiled.space, data), data):
        rows = schema.encode(frame)
        evaluation = PolicyEvaluation.of(compiled, as_handed(schema, frame), rows, rows)
        if evaluation.accepted.any():
            return
    never = [part.title for part in policy.conjuncts() if not evaluation.holds(part).any()]
    why = f"each of {', '.join(top_level(policy))} is passed by some row, but never all at once"
    why = f"none passes {', nor '.join(never)}" if never else why
    warn(
        f"No row of `data` passes the policy: {why}. Check the targets, the limits and their units."
    )


def _sample(space: Space, data: pd.DataFrame) -> pd.DataFrame:
    spaced = np.arange(0, len(data), len(data) // _CHECKED_ROWS + 1)
    extremes = [pick(space.data, axis=0) for pick in (np.argmin, np.argmax)]
    return as_handed(space.schema, data.iloc[np.union1d(spaced, extremes)])


def _require_scorable(scorer: TargetScorer, sample: pd.DataFrame) -> None:
    try:
        scorer.predict(sample)
    except RecoptError:
        raise
    except Exception as error:
        raise DataError(
            f"The model cannot score `data` ({str(error).strip()[:300]}). Pass rows like those "
            "that it was fitted on; if they are encoded first, pass the whole Pipeline. It is "
            "handed the kind of table that `data` is."
        ) from error
