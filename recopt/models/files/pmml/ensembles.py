"""Weighted sums of routings, and the `TreeModel` that such a sum is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recopt.models.files.pmml.branches import Routing, jointly
from recopt.models.files.pmml.splitting import Unfolded, Unfolder, marked_exact, no_result_trees
from recopt.models.files.pmml.trees import Classified
from recopt.models.readers.parsed import Tree, TreeModel, UnreadableError
from recopt.models.structures.responses import (
    DOUBLE_EPSILON,
    Cutoff,
    Multiclass,
    Response,
    vote,
)


class Weighted(NamedTuple):
    routing: Routing
    weight: float = 1.0


@dataclass(frozen=True)
class TreeSum:
    """``offset + the weighted numbers of the routings``; no result if one of them has none.

    `weights` has that of each routing. The total `is_rescaled` if a product may have rounded it.
    """

    weights: Mapping[Routing, float] = field(default_factory=dict)
    offset: float = 0.0
    is_rescaled: bool = False

    def __add__(self, other: "TreeSum") -> "TreeSum":
        weights = dict(self.weights)
        for routing, weight in other.weights.items():
            weights[routing] = weights.get(routing, 0.0) + weight
        return TreeSum(weights, self.offset + other.offset, self.is_rescaled or other.is_rescaled)

    def times(self, factor: float) -> "TreeSum":
        weights = {routing: weight * factor for routing, weight in self.weights.items()}
        return TreeSum(weights, self.offset * factor, self.is_rescaled or factor not in (-1, 0, 1))

    def routing(self) -> Routing:
        """All the terms as one routing."""

        def total(numbers: tuple[float | None, ...]) -> float | None:
            if None in numbers:
                return None
            return self.offset + float(np.dot(np.array(numbers), list(self.weights.values())))

        return jointly(list(self.weights), total)


@dataclass(frozen=True)
class Poll:
    """Probabilities that are the weighted shares of the routings' `Classified`s, over `scale`.

    With one routing, the label is that routing's own. With several, it is the first class with the
    largest probability.
    """

    terms: tuple[Weighted, ...]
    scale: float = 1.0

    def routing(self) -> Routing:
        """All the terms as one routing."""
        if len(self.terms) == 1 and self.terms[0].weight == self.scale:
            return self.terms[0].routing
        weights = [term.weight for term in self.terms]
        return jointly([term.routing for term in self.terms], partial(polled, weights, self.scale))


def polled(weights: Sequence[float], scale: float, results: Sequence[Any]) -> Classified | None:
    if None in results:
        return None
    pairs = list(zip(results, weights, strict=True))
    classes = range(len(results[0].shares))
    return most_probable(
        [sum(each.shares[k] * weight for each, weight in pairs) / scale for k in classes]
    )


def most_probable(shares: Sequence[float]) -> Classified:
    return Classified(shares.index(max(shares)), tuple(shares))


def trees_of_totals(
    totals: Sequence[TreeSum], response: Response | Multiclass, unfolder: Unfolder
) -> TreeModel:
    """The model that has one raw score for each of `totals`."""
    routings = dict.fromkeys(routing for total in totals for routing in total.weights)
    unfolded = {routing: unfolder.unfold(routing) for routing in routings}
    trees = []
    for output, total in enumerate(totals):
        for routing, weight in total.weights.items():
            if weight:
                tree = unfolded[routing].valued(float)
                tree = replace(tree, value=weight * tree.value, output=output)
                trees.append(tree if total.is_rescaled else marked_exact(tree))
    if not trees:  # a forest needs one
        trees.append(unfolder.unfold(0.0).valued(float))
    offsets = [total.offset for total in totals]
    return TreeModel(trees, response, offsets, no_result=no_result_trees(unfolded.values()))


def trees_of_poll(poll: Poll, classes: int, unfolder: Unfolder, ties_in_order: bool) -> TreeModel:
    """The classifier. Unless ties are known to go to the first class, the runtime settles them."""
    unfolded = [unfolder.unfold(term.routing) for term in poll.terms]
    results = [{each for each in tree.results if each is not None} for tree in unfolded]
    weights = [term.weight for term in poll.terms]
    is_label_own = len(poll.terms) == 1
    response: Response | Multiclass
    if classes == 2 and all(_adds_up_to_one(each) for own in results for each in own):
        cutoff = weights[0] * _cutoff_between(results[0]) if is_label_own else sum(weights) / 2
        response = _two_classes(cutoff, sum(weights), poll.scale)
        scored: int | slice = 1
    else:
        if is_label_own and any(each.shares[each.label] < max(each.shares) for each in results[0]):
            raise UnreadableError(
                "the score of a <Node> is not the most probable class of its <ScoreDistribution>"
            )
        response, scored = Multiclass("vote", poll.scale), slice(None)
    can_be_exact = (is_label_own or ties_in_order) and set(weights) == {1.0}

    def valued(tree: Unfolded, weight: float) -> Tree:
        shares = tree.valued(lambda each: each.shares, empty=(0.0,) * classes)
        if can_be_exact:
            shares = marked_exact(shares)
            assert shares.exact is not None
            if is_label_own:  # a node settles its own tie
                is_tie = [_is_tie(each, response) for each in tree.results]
                shares.exact[np.array(tree.leaves)[is_tie]] = False
        return replace(shares, value=weight * shares.value[:, scored])

    trees = [valued(tree, weight) for tree, weight in zip(unfolded, weights, strict=True)]
    return TreeModel(trees, response, no_result=no_result_trees(unfolded))


def _adds_up_to_one(result: Classified) -> bool:
    return abs(sum(result.shares) - 1) <= 2 * DOUBLE_EPSILON


def _is_tie(result: Classified | None, response: Response | Multiclass) -> bool:
    if result is None:
        return False
    if isinstance(response, Multiclass):
        return result.shares.count(max(result.shares)) > 1
    return result.shares[1] == response.cutoff.value


def _cutoff_between(results: set[Classified]) -> float:
    """A probability that parts the nodes of the two classes. Priors or losses move it from 1/2."""
    highest_first = max((each.shares[1] for each in results if each.label == 0), default=-1.0)
    lowest_second = min((each.shares[1] for each in results if each.label == 1), default=2.0)
    if highest_first > lowest_second:
        raise UnreadableError(
            "the scores of its <Node>s do not follow from their <ScoreDistribution>s by one cut-off"
        )
    return 0.5 if highest_first <= 0.5 <= lowest_second else (highest_first + lowest_second) / 2


def _two_classes(cutoff: float, whole: float, scale: float) -> Response:
    """The raw score is the second class's part of `whole`."""
    return replace(
        vote(max(round(scale), 1)),
        cutoff=Cutoff("raw", 1, cutoff),
        probability=lambda raw, index: (raw if index else whole - raw) / scale,
    )
