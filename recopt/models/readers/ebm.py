"""InterpretML's Explainable Boosting Machines: a tree for each term."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from interpret import glassbox, privacy

from recopt.models.readers.columns import holds_text, positions_of
from recopt.models.readers.parsed import Lookup, TreeModel, UnreadableError
from recopt.models.readers.registry import Calls, register_reader
from recopt.models.readers.tables import SlotEdges, TableAxis, looking_up
from recopt.models.structures.responses import (
    POSITIVE,
    Multiclass,
    Response,
    logistic,
    number,
    softmax,
)
from recopt.numerics import Floats

_LINKS: dict[str, Response | Multiclass] = {
    "logit": logistic(POSITIVE, decision=True),
    "mlogit": softmax(),
    "vlogit": replace(softmax(), link="sigmoid"),
    "identity": number(),
    "log": number(np.exp),
}


def read_ebm(model: Any, inputs: Any) -> TreeModel:
    if model.link_ not in _LINKS:
        raise UnreadableError(f"the EBM's link {model.link_!r} is not known")
    columns = positions_of(model.feature_names_in_, inputs)
    slot_edges: dict[int, SlotEdges] = {}
    categories: dict[int, Lookup] = {}
    # By feature: the axis for its main effect, that for its pairs, and so on.
    axes: dict[int, list[TableAxis]] = {}
    for feature in sorted({feature for term in model.term_features_ for feature in term}):
        j, levels = columns[feature], model.bins_[feature]
        if isinstance(levels[0], dict):
            categories[j], places = _nominal(levels)
        else:
            edges = np.unique(np.concatenate([[-np.inf], *levels]))
            places = [np.append(0, 1 + np.searchsorted(cuts, edges, "right")) for cuts in levels]
            if holds_text(inputs, j):
                categories[j] = _parsing(edges)
                places = [np.append(each, -1) for each in places]
            else:
                slot_edges[j] = SlotEdges(edges)
        axes[feature] = [TableAxis(j, each, j in slot_edges) for each in places]
    trees = []
    for term, scores in zip(model.term_features_, model.term_scores_, strict=True):
        # A feature with no bins for a term of this order uses its last ones.
        own = [axes[feature][min(len(term), len(axes[feature])) - 1] for feature in term]
        # The last bin is for what the model has not seen, and a number is never that.
        scores = scores[tuple(slice(-1 if axis.is_ordered else None) for axis in own)]
        trees.append(looking_up(scores, own, slot_edges))
    response, offset = _LINKS[model.link_], np.ravel(model.intercept_).astype(np.float64)
    return TreeModel(trees, response, offset, accepts_infinity=True, categories=categories)


def _calls(model: Any) -> Calls:
    names = list(model.feature_names_in_)
    is_unnamed = names == [f"feature_{j:04}" for j in range(len(names))]
    return Calls(columns=len(names) if is_unnamed else names)


def _nominal(levels: list[dict[str, int]]) -> tuple[Lookup, list[Any]]:
    """The slots are: missing, each known text, and unseen."""
    texts = list(dict.fromkeys(text for level in levels for text in level))
    slots = {text: slot for slot, text in enumerate(texts, 1)}

    def codes(labels: list[Any]) -> Floats:
        return np.array([slots.get(_text(label), len(slots) + 1) for label in labels], np.float64)

    numbers = [each for each in map(_number, texts) if each is not None]
    places = [np.array([0, *(level.get(text, -1) for text in texts), -1]) for level in levels]
    return Lookup(codes, len(slots), numbers), places


def _parsing(edges: Floats) -> Lookup:
    """For text in a continuous column. The slots are: missing, each bin, and not a number."""

    def code(label: Any) -> float:
        if (value := _number(label)) is None:
            return len(edges) + 1
        return 0 if pd.isna(value) else int(np.searchsorted(edges, value, "right"))

    return Lookup(lambda labels: np.array([code(label) for label in labels], np.float64))


def _text(label: Any) -> str:
    """As the library spells a label: True, 1 and 1.0 are all "1"."""
    return str(label + 0.0).removesuffix(".0") if isinstance(label, bool | float) else str(label)


def _number(label: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(label)
    return None


register_reader(
    (
        glassbox.ExplainableBoostingClassifier,
        glassbox.ExplainableBoostingRegressor,
        privacy.DPExplainableBoostingClassifier,
        privacy.DPExplainableBoostingRegressor,
    ),
    read_ebm,
    calls=_calls,
)
