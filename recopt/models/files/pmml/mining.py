"""Read a <MiningModel> of trees: its segments, and how their results are combined."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from recopt.models.files.pmml.branches import Routing, first_true, followed_by, jointly
from recopt.models.files.pmml.document import (
    COMMON,
    COMMON_ATTRIBUTES,
    MODELS,
    number,
    understood,
)
from recopt.models.files.pmml.ensembles import Poll, TreeSum, Weighted, most_probable, polled
from recopt.models.files.pmml.fields import Scope
from recopt.models.files.pmml.logic import FALSE, TRUE, Predicate
from recopt.models.files.pmml.predicates import PREDICATES, PredicateReader, refusal
from recopt.models.files.pmml.splitting import Unfolder
from recopt.models.files.pmml.targets import rescaling
from recopt.models.files.pmml.trees import Classified, ClassList, tree_routing
from recopt.models.readers.parsed import UnreadableError

_SUMS = ("sum", "weightedSum", "x-weightedSum")
_AVERAGES = ("average", "weightedAverage")
_VOTES = ("majorityVote", "weightedMajorityVote")
_TREATMENTS = ("continue", "returnMissing", "skipSegment")
_SEGMENTATION_ATTRIBUTES = {
    "multipleModelMethod",
    "missingPredictionTreatment",
    "missingThreshold",
    "x-missingPredictionTreatment",  # which pypmml passes over
}
_NOT_SELECTED = "not selected"  # the result of a segment whose predicate is not true


class Segment(NamedTuple):
    predicate: Predicate
    weight: float
    model: Element
    scope: Scope  # that of its model


class Segmentation(NamedTuple):
    method: str
    segments: list[Segment]
    if_no_result: str  # what to do about a segment without a result
    most_skipped: float  # the share of the weight that may be skipped

    @property
    def selects_all(self) -> bool:
        return all(segment.predicate is TRUE for segment in self.segments)

    def unknown_method(self, task: str) -> UnreadableError:
        return UnreadableError(f"the multipleModelMethod {self.method!r} is not read for {task}")


class _Counted(NamedTuple):
    """The segments that have a say on a row, out of so many `selected` ones."""

    weights: list[float]
    results: list[Any]
    selected: int


def segmentation_of(model: Element) -> Element:
    understood(model, {*COMMON, "Segmentation"}, COMMON_ATTRIBUTES)
    element = model.find("Segmentation")
    if element is None or element.find("Segment") is None:
        raise UnreadableError("a <MiningModel> has no <Segment>")
    understood(element, {"Segment"}, _SEGMENTATION_ATTRIBUTES)
    return element


def model_in(segment: Element) -> Element:
    understood(segment, {*PREDICATES, *MODELS}, {"id", "weight"})
    for child in segment:
        if child.tag in MODELS:
            return child
    raise UnreadableError("a <Segment> has no model")


def is_chain(model: Element) -> bool:
    return model.find("Segmentation[@multipleModelMethod='modelChain']") is not None


class Ensembles:
    """Reads the trees and the ensembles within the element `top`.

    `read_chain(model, scope)` gives the number of a model chain that is itself a segment.
    """

    def __init__(self, top: Element, read_chain: Callable[..., TreeSum]) -> None:
        self.predicates = PredicateReader(top)
        self.unfolder = Unfolder(self.predicates.count)
        self._read_chain = read_chain

    def total(self, model: Element, scope: Scope) -> TreeSum:
        """The number that a regression gives, before its <Targets>."""
        _require_trees(model, "regression")
        if model.tag == "TreeModel":
            return TreeSum({tree_routing(model, scope, self.predicates, ClassList([])): 1.0})
        if is_chain(model):
            return self._read_chain(self, model, scope)
        parts = self._segmentation(model, scope)
        if parts.method not in ("selectFirst", *_SUMS, *_AVERAGES):
            raise parts.unknown_method("regression")
        totals = [self.predicted(segment.model, segment.scope) for segment in parts.segments]
        if parts.method == "selectFirst":
            return _first_total(parts.segments, totals)
        if self._varies(parts, [routing for total in totals for routing in total.weights]):
            combine = _sum if parts.method in _SUMS else _average
            routing = _case_by_case(parts, [total.routing() for total in totals], combine)
            return TreeSum({routing: 1.0}, is_rescaled=True)
        result = TreeSum()
        for segment, total in zip(parts.segments, totals, strict=True):
            result += _only_where(total.times(segment.weight), [(segment.predicate, True)])
        if parts.method in _AVERAGES:
            return result.times(1 / _total_weight(parts.segments))
        return result + _needing_one_of(parts.segments)

    def predicted(self, model: Element, scope: Scope) -> TreeSum:
        """The number that a segment hands on: after its <Targets>."""
        total = self.total(model, scope)
        if (is_refused := refusal(scope)) is not FALSE:
            total += TreeSum({first_true([(is_refused, None)], 0.0): 0.0})
        factor, constant = rescaling(model)
        if model.find("Segmentation[@multipleModelMethod='selectFirst']") is None:
            total = total.times(factor) + TreeSum(offset=constant)  # which pypmml skips there
        for output in model.iterfind("Output/OutputField"):
            if output.get("feature", "predictedValue") == "predictedValue":
                require_real(output)
        return total

    def poll(self, model: Element, scope: Scope, classes: ClassList) -> Poll:
        """The probabilities and the label that a classifier gives."""
        poll, is_refused = self._poll(model, scope, classes), refusal(scope)
        terms = (Weighted(first_true([(is_refused, None)], own), each) for own, each in poll.terms)
        return Poll(tuple(terms), poll.scale)

    def _poll(self, model: Element, scope: Scope, classes: ClassList) -> Poll:
        _require_trees(model, "classification")
        if model.tag == "TreeModel":
            return Poll((Weighted(tree_routing(model, scope, self.predicates, classes)),))
        parts = self._segmentation(model, scope)
        if parts.method not in ("selectFirst", *_VOTES, *_AVERAGES):
            raise parts.unknown_method("a classifier in this place")
        polls = [self.poll(segment.model, segment.scope, classes) for segment in parts.segments]
        if parts.method == "selectFirst":
            pairs = zip(parts.segments, polls, strict=True)
            options = [(segment.predicate, poll.routing()) for segment, poll in pairs]
            return Poll((Weighted(first_true(options, None)),))
        if parts.method in _VOTES:
            return self._vote(parts, polls, classes)
        return self._mean_of_probabilities(parts, polls)

    def _vote(self, parts: Segmentation, polls: list[Poll], classes: ClassList) -> Poll:
        """pypmml divides the votes by the number of segments, whatever their weights."""
        abstention = Classified(0, (0.0,) * len(classes))

        def ballot(result: Classified | None) -> Classified | None:
            if result is None:
                return abstention if parts.if_no_result == "continue" else None
            return Classified(result.label, classes.certain(result.label).shares)

        def tallied(counted: _Counted) -> Classified | None:
            weights, results, _ = counted
            return polled(weights, len(results), results) if results else None

        routings = [followed_by(poll.routing(), ballot) for poll in polls]
        terms = tuple(map(Weighted, routings, (segment.weight for segment in parts.segments)))
        if self._varies(parts, routings):
            return Poll((Weighted(_case_by_case(parts, routings, tallied)),))
        return Poll(terms, len(terms))

    def _mean_of_probabilities(self, parts: Segmentation, polls: list[Poll]) -> Poll:
        def shares(result: Classified | None) -> Classified | None:
            if result is None:
                return None
            if not result.is_complete:
                raise UnreadableError(
                    "it averages probabilities, and a <Node> lacks a class's <ScoreDistribution>"
                )
            return most_probable(result.shares)

        def averaged(counted: _Counted) -> Classified | None:
            # In a plain average, pypmml's divisor includes the segments that were skipped.
            scale = counted.selected if parts.method == "average" else sum(counted.weights)
            return polled(counted.weights, scale, counted.results) if sum(counted.weights) else None

        terms = [
            Weighted(followed_by(routing, shares), segment.weight * weight / poll.scale)
            for segment, poll in zip(parts.segments, polls, strict=True)
            for routing, weight in poll.terms
        ]
        if self._varies(parts, [term.routing for term in terms]):
            routings = [followed_by(poll.routing(), shares) for poll in polls]
            return Poll((Weighted(_case_by_case(parts, routings, averaged)),))
        return Poll(tuple(terms), _total_weight(parts.segments))

    def _varies(self, parts: Segmentation, routings: Sequence[Routing]) -> bool:
        """Whether the segments that count differ by row, in a way that no sum of trees follows."""
        if not parts.selects_all and parts.method not in _SUMS:
            return True
        return parts.if_no_result == "skipSegment" and any(
            None in self.unfolder.unfold(routing).results for routing in routings
        )

    def _segmentation(self, model: Element, scope: Scope) -> Segmentation:
        element = segmentation_of(model)
        method = element.get("multipleModelMethod", "")
        treatment = element.get("missingPredictionTreatment", "continue")
        if treatment not in _TREATMENTS:
            raise UnreadableError(f"the missingPredictionTreatment {treatment!r} is not understood")
        segments = []
        for each in element.findall("Segment"):
            inner = model_in(each)
            weight = number(each, "weight", 1.0) if method.startswith("weighted") else 1.0
            segments.append(
                Segment(self.predicates.of(each, scope), weight, inner, scope.within(inner))
            )
        return Segmentation(method, segments, treatment, number(element, "missingThreshold", 1.0))


def require_real(output: Element) -> None:
    """pypmml hands on a float as a double, whatever the mathContext."""
    data_type = output.get("dataType", "double")
    if data_type not in ("double", "float"):
        raise UnreadableError(f"the <OutputField> {output.get('name')!r} casts to {data_type}")


def _require_trees(model: Element, function: str) -> None:
    if model.tag not in ("TreeModel", "MiningModel"):
        raise UnreadableError(f"it has a <{model.tag}> among segments that are read only as trees")
    if model.get("functionName") != function:
        raise UnreadableError(
            f"it has a <{model.tag}> for {model.get('functionName')} where {function} is needed"
        )


def _total_weight(segments: Sequence[Segment]) -> float:
    weight = sum(segment.weight for segment in segments)
    if not weight > 0:
        raise UnreadableError(f"the weights of its <Segment>s add up to {weight}")
    return weight


def _only_where(total: TreeSum, conditions: Sequence[tuple[Predicate, bool]]) -> TreeSum:
    """`total` where the first true predicate is marked as its own, and 0 elsewhere."""
    if conditions[0] == (TRUE, True):
        return total

    def gated(routing: Routing) -> Routing:
        return first_true([(each, routing if is_own else 0.0) for each, is_own in conditions], 0.0)

    weights = {gated(routing): weight for routing, weight in total.weights.items()}
    result = TreeSum(weights, is_rescaled=total.is_rescaled)
    return result + TreeSum({gated(total.offset): 1.0}) if total.offset else result


def _needing_one_of(segments: Sequence[Segment]) -> TreeSum:
    """0 where some segment is selected, and no result elsewhere."""
    if any(segment.predicate is TRUE for segment in segments):
        return TreeSum()
    routing = first_true([(segment.predicate, 0.0) for segment in segments], None)
    return TreeSum({routing: 0.0})


def _first_total(segments: Sequence[Segment], totals: Sequence[TreeSum]) -> TreeSum:
    result = _needing_one_of(segments)
    earlier: list[tuple[Predicate, bool]] = []
    for segment, total in zip(segments, totals, strict=True):
        result += _only_where(total, [*earlier, (segment.predicate, True)])
        earlier.append((segment.predicate, False))
    return result


def _case_by_case(parts: Segmentation, routings: Sequence[Routing], combine: Any) -> Routing:
    """One routing through all segments, to what `combine` makes of the `_Counted` ones."""
    selections = [
        first_true([(segment.predicate, routing)], _NOT_SELECTED)
        for segment, routing in zip(parts.segments, routings, strict=True)
    ]
    return jointly(selections, partial(_combined, parts, combine))


def _combined(parts: Segmentation, combine: Any, results: tuple[Any, ...]) -> Any:
    selected = [
        (segment.weight, result)
        for segment, result in zip(parts.segments, results, strict=True)
        if result is not _NOT_SELECTED
    ]
    if not selected:
        return None
    skipped = [weight for weight, result in selected if result is None]
    if skipped:
        whole = sum(weight for weight, _ in selected)
        if parts.if_no_result != "skipSegment" or sum(skipped) > parts.most_skipped * whole:
            return None
    kept = [(weight, result) for weight, result in selected if result is not None]
    weights = [weight for weight, _ in kept]
    return combine(_Counted(weights, [result for _, result in kept], len(selected)))


def _sum(counted: _Counted) -> float:
    return sum(weight * each for weight, each in zip(counted.weights, counted.results, strict=True))


def _average(counted: _Counted) -> float | None:
    return _sum(counted) / sum(counted.weights) if sum(counted.weights) else None
