"""Read a <TreeModel> as the routing from a row to its result.

Where pypmml departs from the specification, this follows pypmml. It does not test the root's
predicate. It takes the first child that is true even after one that is unknown, and turns to
`missingValueStrategy` only if none is true. If that gives nothing, `noTrueChildStrategy` decides.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite, nan
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from recopt.models.files.pmml.branches import (
    Deferred,
    PredicateBranch,
    Routing,
    first_true_or_unknown,
    followed_by,
    jointly,
)
from recopt.models.files.pmml.document import COMMON, COMMON_ATTRIBUTES, number, understood
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.predicates import PREDICATES, PredicateReader
from recopt.models.readers.parsed import UnreadableError

_STRATEGIES = {
    "missingValueStrategy": (
        "none",
        "lastPrediction",
        "nullPrediction",
        "defaultChild",
        "weightedConfidence",
        "aggregateNodes",
    ),
    "noTrueChildStrategy": ("returnNullPrediction", "returnLastPrediction"),
}  # the first of each is the default
# The penalty lowers the confidence alone, which no target speaks of.
_TREE_ATTRIBUTES = {*_STRATEGIES, "missingValuePenalty", "splitCharacteristic"}
_NODE_CHILDREN = {*PREDICATES, "Node", "ScoreDistribution", "Partition"}
_NODE_ATTRIBUTES = {"id", "score", "recordCount", "defaultChild"}
_DISTRIBUTION_ATTRIBUTES = {"value", "recordCount", "confidence", "probability"}


class Classified(NamedTuple):
    """The position of the predicted class, and each class's probability.

    Where the runtime leaves a probability out, the result is not `is_complete`. The class then
    has 0; or, if all are left out, the predicted class has 1.
    """

    label: int
    shares: tuple[float, ...]
    is_complete: bool = True


class ClassList:
    """The model's classes, which a file may spell as 1 in one place and as 1.0 in another."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self._positions = {label: k for k, label in enumerate(labels)}

    def __len__(self) -> int:
        return len(self.labels)

    def position(self, text: str) -> int:
        if text not in self._positions:
            same = [k for k, label in enumerate(self.labels) if _are_equal_numbers(label, text)]
            if not same:
                raise UnreadableError(f"it speaks of {text!r}, which is not one of its classes")
            self._positions[text] = same[0]
        return self._positions[text]

    def certain(self, label: int) -> Classified:
        """A label that comes without probabilities."""
        return Classified(label, tuple(float(k == label) for k in range(len(self))), False)


def tree_routing(
    model: Element, scope: Scope, predicates: PredicateReader, classes: ClassList
) -> Routing:
    """The routing to a `Classified`; or, without classes, to a number."""
    understood(model, {*COMMON, "Node"}, {*COMMON_ATTRIBUTES, *_TREE_ATTRIBUTES})
    root = model.find("Node")
    if root is None:
        raise UnreadableError("a <TreeModel> has no <Node>")
    reader = _NodeReader(model, partial(predicates.of, scope=scope), classes)
    routings: dict[Element, Routing] = {}
    for node in reversed(list(root.iter("Node"))):  # children first, at any depth
        routings[node] = reader.routing(node, routings)
    return routings[root]


class _NodeReader:
    def __init__(
        self, model: Element, predicate_of: Callable[[Element], Any], classes: ClassList
    ) -> None:
        self._predicate_of, self._classes = predicate_of, classes
        self._if_missing = _strategy(model, "missingValueStrategy")
        self._returns_last = _strategy(model, "noTrueChildStrategy") == "returnLastPrediction"

    def routing(self, node: Element, routings: dict[Element, Routing]) -> Routing:
        """The routing from `node` on. `routings` has those of its children."""
        understood(node, _NODE_CHILDREN, _NODE_ATTRIBUTES)
        children = node.findall("Node")
        if not children:
            return self._result(node)
        if_unknown = stopped = self._result(node) if self._returns_last else None
        if self._if_missing == "lastPrediction" and not self._returns_last:
            if_unknown = self._result(node)
        elif self._if_missing == "defaultChild" and "defaultChild" in node.attrib:
            named = (child for child in children if child.get("id") == node.get("defaultChild"))
            if_unknown = next((routings[child] for child in named), stopped)
        elif self._if_missing == "weightedConfidence" and self._classes:
            if_unknown = Deferred(partial(self._by_confidence, node, stopped))
        elif self._if_missing == "aggregateNodes" and self._classes:
            if_unknown = Deferred(partial(self._by_records, node, stopped))
        options = [(self._predicate_of(child), routings[child]) for child in children]
        return first_true_or_unknown(options, stopped, if_unknown)

    def _result(self, node: Element) -> Routing:
        if "score" not in node.attrib:
            if self._classes and node.find("ScoreDistribution") is not None:
                return self._without_score(node)
            return None
        if not self._classes:
            score = number(node, "score")
            if not isfinite(score):
                raise UnreadableError(f"a <Node> has the score {score}")
            return score
        label = self._classes.position(node.attrib["score"])
        shares = self._probabilities(node)
        if not shares:
            return self._classes.certain(label)
        every = tuple(shares.get(k, 0.0) for k in range(len(self._classes)))
        return Classified(label, every, len(shares) == len(every))

    def _without_score(self, node: Element) -> Routing:
        """pypmml gives probabilities and no label here. That matters only if a row can get here."""

        def refuse() -> Routing:
            raise UnreadableError("a <Node> that ends a path has a distribution and no score")

        return Deferred(refuse)

    def _probabilities(self, node: Element) -> dict[int, float]:
        """By class: as stated, or else its share of the records."""
        parts = node.findall("ScoreDistribution")
        counts = [number(part, "recordCount") for part in parts]
        total = sum(counts)
        shares = {}
        for part, count in zip(parts, counts, strict=True):
            understood(part, set(), _DISTRIBUTION_ATTRIBUTES)
            position = self._classes.position(part.get("value", ""))
            if "probability" in part.attrib:
                shares[position] = number(part, "probability")
            elif total > 0:
                shares[position] = count / total
        return shares

    def _stated(self, node: Element, attribute: str, default: float) -> list[float]:
        """For each class, an attribute of its <ScoreDistribution>."""
        values = [default] * len(self._classes)
        for part in node.findall("ScoreDistribution"):
            values[self._classes.position(part.get("value", ""))] = number(part, attribute, default)
        return values

    def _winner(self, totals: Sequence[float], stopped: Routing) -> Routing:
        """The first class with the largest total above 0."""
        positive = [total for total in totals if total > 0]
        return self._classes.certain(totals.index(max(positive))) if positive else stopped

    def _by_confidence(self, node: Element, stopped: Routing) -> Routing:
        """Weigh the confidences of the unknown children themselves, and not of their subtrees."""
        children = node.findall("Node")
        records = number(node, "recordCount", nan) or nan

        def winner(unknown: tuple[Element | None, ...]) -> Routing:
            totals = [0.0] * len(self._classes)
            for child in unknown:
                if child is not None:
                    for k, confidence in enumerate(self._stated(child, "confidence", nan)):
                        totals[k] += confidence * number(child, "recordCount", 0.0) / records
            return self._winner(totals, stopped)

        return jointly(
            [PredicateBranch(self._predicate_of(child), None, None, child) for child in children],
            winner,
        )

    def _by_records(self, node: Element, stopped: Routing) -> Routing:
        """Add up the records of every leaf that the row may belong to."""
        nothing = (0.0,) * len(self._classes)

        def added(counts: tuple[tuple[float, ...], ...]) -> tuple[float, ...]:
            return tuple(map(sum, zip(*counts, strict=True)))

        def records_below(parent: Element) -> Routing:
            children = parent.findall("Node")
            if not children:
                return tuple(self._stated(parent, "recordCount", 0.0))
            rest: Routing = nothing
            for child in reversed(children):
                own = Deferred(partial(records_below, child))
                rest = PredicateBranch(
                    self._predicate_of(child), own, rest, jointly([own, rest], added)
                )
            return rest

        return followed_by(records_below(node), partial(self._winner, stopped=stopped))


def _strategy(model: Element, attribute: str) -> str:
    known = _STRATEGIES[attribute]
    strategy = model.get(attribute, known[0])
    if strategy not in known:
        raise UnreadableError(f"the {attribute} {strategy!r} is not understood")
    return strategy


def _are_equal_numbers(first: str, second: str) -> bool:
    try:
        return float(first) == float(second)
    except ValueError:
        return False
