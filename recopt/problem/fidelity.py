"""Make sure that the model has one answer for a row, and that its reading still describes it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_narrow
from recopt.data.schema import Schema
from recopt.errors import RecoptError, SpecError
from recopt.models.agreement import on_scale
from recopt.models.calling.torch_model import TorchModel
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import enclosure
from recopt.models.structures.responses import Multiclass
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled_model import CompiledModel, about
from recopt.problem.query import Query
from recopt.problem.target.scorer import TargetScorer

_MOST_ROWS = 128
_ERRORS_OFF = 100
_PLAINLY_OFF = 1e-3  # the fine check is made once, when the model is read
_ROWS_ALONE, _ROWS_REPEATED = 4, 8
_SUMMING_NOISE = 1e-6


def require_faithful(query: Query) -> None:
    """The query's own scores are compared with the reading's.

    Only the steps that compute a derived feature are run again, unless the two differ.
    """
    for compiled_model, prediction in zip(
        query.compiled.models, query.evaluation.predictions.values(), strict=True
    ):
        with about(compiled_model.condition, query.compiled.policy):
            _require_faithful(compiled_model, query, prediction.score)


def _as_read(query: Query, at: Ints) -> pd.DataFrame:
    """Rows in the precision of their actions: some rules turn a narrow column into a wide one."""
    features, rows = query.compiled.space.schema.features, query.handed.iloc[at]
    amounts = (f for f in features if f.is_numeric and f.columns and not f.is_ignored)
    wide = [f for f in amounts if is_narrow(rows[f.name].dtype) and not is_narrow(f.storage)]
    return rows.astype({f.name: np.float64 for f in wide})


def _require_faithful(compiled_model: CompiledModel, query: Query, scores: Floats) -> None:
    reading = compiled_model.reading
    if changed := compiled_model.reader.change(reading):
        raise SpecError(
            f"The model was fitted again or changed after it was read ({changed}). Make a new "
            "Problem."
        )
    if not isinstance(reading, Reading):
        return
    at = np.flatnonzero(query.refused)
    for probe in reading.probes:
        probe.require_agreement(query.compiled.space, query.rows[at])
    if reading.unread:
        return  # each row's reading is held to the steps before any proof
    at = at[:: len(at) // _MOST_ROWS + 1]
    scorer, own, response = compiled_model.scorer, scores[at], reading.response
    if scorer.scale == "decision" and not scorer.model.has_decision:
        return  # a hard vote has no score
    rows = query.rows[at]
    spans = [enclosure(each, rows, _ERRORS_OFF, at_worst=True) for each in reading.structures]
    if isinstance(response, Multiclass):
        ends = [scorer.from_classes(each) for each in _class_values(response, scorer, spans)]
    else:
        ends = [on_scale(response, scorer.scale, scorer.index, end) for end in spans[0]]

    def is_off(own: Floats) -> bool:
        off = np.maximum(np.minimum(*ends) - own, own - np.maximum(*ends))
        return bool((off > _PLAINLY_OFF * (1 + np.abs(own))).any())

    if is_off(own) and is_off(scorer.score(_as_read(query, at))):
        raise SpecError(
            "The model does not score as it did when it was read. If it was fitted or changed "
            "since, make a new Problem. If a step of your own treats some rows apart, pass the "
            "model as a plain function, so that it is a black box."
        )


def _class_values(
    response: Multiclass, scorer: TargetScorer, spans: list[Floats]
) -> Iterator[Floats]:
    """Each class's probability or decision value, with errors against the target, then for it."""
    low, high = np.stack(spans, axis=-1)
    is_ours = np.isin(np.arange(len(spans)), scorer.indices)
    for raw in (np.where(is_ours, low, high), np.where(is_ours, high, low)):
        yield response.probabilities(raw) if scorer.scale == "probability" else raw


def screen_model(compiled_model: CompiledModel, schema: Schema, sample: pd.DataFrame) -> None:
    """Refuse a model whose answer depends on the batch, or that is misdeclared."""
    reading = compiled_model.reading
    _refuse_squashed_logits(compiled_model, sample)
    if isinstance(reading, Reading) and not reading.probed:
        return
    if found := _batch_effect(compiled_model, schema, sample):
        raise SpecError(
            f"This model has no answer for one row: {found}. A step or function depends on the "
            "batch, or on chance. Learn means, ranks and categories once, when fitting, as "
            "StandardScaler and OneHotEncoder do."
        )


def _batch_effect(
    compiled_model: CompiledModel, schema: Schema, sample: pd.DataFrame
) -> str | None:
    """How a row's answer depends on the rows that it is scored with, in words."""
    scorer, rows = compiled_model.scorer, schema.encode(sample)
    scores, accepted, _ = scorer.predict(sample)

    def changes(batch: Ints, noise: float) -> Bools:
        again, verdicts, _ = scorer.predict(sample.iloc[batch])
        is_same = np.isclose(again, scores[batch], rtol=noise, atol=noise, equal_nan=True)
        return ~is_same | (verdicts != accepted[batch])

    places, ranked = np.arange(len(rows)), np.argsort(scores, kind="stable")
    spread = ranked[np.linspace(0, len(rows) - 1, _ROWS_ALONE).astype(np.int64)]
    try:
        # Last bits depend on a batch's size and a row's place, and a tie may magnify them. So
        # both are kept, and only the other rows are replaced.
        for kept in _companies(rows, ranked, spread):
            batch = np.resize(kept, len(rows))
            batch[kept] = kept
            if changes(batch, _SUMMING_NOISE)[batch == places].any():
                return "a row's result changes with the rows that it is scored with"
        if sum(changes(row[None], 10 * _PLAINLY_OFF)[0] for row in spread) > _ROWS_ALONE / 2:
            return "a row's result changes when it is scored alone"
    except RecoptError:
        raise
    except Exception as error:
        return f"it fails on some rows of `data` without the others ({str(error).strip()[:200]})"
    return None


def _companies(rows: Floats, ranked: Ints, spread: Ints) -> Iterator[Ints]:
    """Parts of the rows whose means, ranges and categories are unlike those of the whole."""
    yield from (half for half in np.array_split(ranked, 2) if len(half))
    gaps = np.isnan(rows)
    unusual = [gaps.argmax(axis=0)[gaps.any(axis=0)], rows.argmax(axis=0), rows.argmin(axis=0)]
    chosen = dict.fromkeys(np.concatenate([spread[[0, -1]], *unusual]).tolist())
    yield from (np.array([row]) for row in list(chosen)[:_ROWS_REPEATED])


def _refuse_squashed_logits(compiled_model: CompiledModel, sample: pd.DataFrame) -> None:
    """Probabilities that are taken for logits would make every row's class the second."""
    model = compiled_model.reader.model
    if not isinstance(model.model, TorchModel) or model.model.output != "logit":
        return
    values = model.model.outputs(model.prepared(sample.copy()))
    if ((values >= 0) & (values <= 1)).all() and model.model.may_end_squashed():
        raise SpecError(
            "The torch module gives only values from 0 to 1 on `data`, as after a sigmoid or a "
            "softmax, but they are declared as logits. Pass output='probability'. If they are "
            "logits, pass a function that gives the probability."
        )
