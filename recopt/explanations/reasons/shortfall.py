"""By how much each feature holds one model's score down."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from recopt.explanations.reasons.failures import Failure
from recopt.explanations.reasons.games import Game, Players
from recopt.explanations.reasons.reference import reference_rows
from recopt.explanations.reasons.structures import features_in, raw, trees_of
from recopt.models.agreement import on_scale
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import Structure
from recopt.models.structures.forest import Forest
from recopt.models.structures.inputs import mapped
from recopt.models.structures.network import Network
from recopt.models.structures.responses import Multiclass, Response
from recopt.numerics import Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.problem import Problem
from recopt.problem.target.criterion import cuts_in

MOST_ENUMERATED = 8
_MOST_OPERANDS = 6
_FAR_AND_NEAR = np.array([-1e6, -1.0, 1.0, 1e6])

Values = Callable[[Floats], Floats]  # from rows to their Shapley values, by feature
Weights = tuple[tuple[int, float], ...]  # of the classes' raw scores


class Explainer(NamedTuple):
    """`values` times `factor` are in the score's units, and higher is better."""

    values: Values
    factor: float = 1.0
    estimate: str | None = None


def shortfalls(
    problem: Problem, compiled: Compiled, failure: Failure, rows: Floats, scores: Floats, kind: str
) -> tuple[Floats, list[str]]:
    """Rows by features, for rows with these `scores` that fail a model; and what is estimated."""
    compiled_model, found, estimates = compiled.model_of(failure.accepts), np.zeros(rows.shape), []
    for side, weights, at in _alike(compiled, compiled_model, rows, scores):

        def make(side: int = side, weights: Weights = weights) -> Explainer:
            reference = reference_rows(problem, failure, side, kind)
            return _explainer(compiled, compiled_model, side, weights, reference)

        explainer = compiled.cached((Explainer, failure.place, side, weights, kind), make)
        found[at] = -explainer.factor * explainer.values(rows[at])
        estimates += [explainer.estimate] if explainer.estimate else []
    return found, estimates


def _alike(
    compiled: Compiled, compiled_model: CompiledModel, rows: Floats, scores: Floats
) -> Iterator[tuple[int, Weights, Ints]]:
    """Groups of rows that fail on the same side of a band, and have the same classes in front."""
    scorer, reading, keys = (
        compiled_model.scorer,
        compiled_model.reading,
        np.zeros((len(rows), 3), np.int64),
    )
    if len(scorer.sides) > 1:
        keys[:, 0] = scorer.sides[0].passes(scores, compiled_model.condition.margin)
    response = reading.response if isinstance(reading, Reading) else None
    is_sum = isinstance(response, Multiclass) and response.link == "vote" and bool(scorer.sides)
    if isinstance(reading, Reading) and isinstance(response, Multiclass) and not is_sum:
        by_class = np.column_stack([raw(compiled, each, rows) for each in reading.structures])
        for column, classes in ((1, scorer.indices), (2, scorer.others)):
            keys[:, column] = np.array(classes)[by_class[:, classes].argmax(axis=1)]
    for side, ours, rival in dict.fromkeys(map(tuple, keys.tolist())):
        weights: Weights = ((ours, 1.0), (rival, -1.0)) if ours != rival else ()
        if is_sum:
            weights = tuple((k, 1.0) for k in scorer.indices)
        yield side, weights, np.flatnonzero((keys == (side, ours, rival)).all(axis=1))


def _explainer(
    compiled: Compiled,
    compiled_model: CompiledModel,
    side: int,
    weights: Weights,
    reference: Floats,
) -> Explainer:
    scorer, reading, space = compiled_model.scorer, compiled_model.reading, compiled.space
    direction = scorer.sides[side].direction if scorer.sides else 1.0
    if not isinstance(reading, Reading):
        model, features = scorer.model, space.schema.features
        used = set(model.columns) - set(model.unused)
        players = Players(space, (i for i, f in enumerate(features) if used & set(f.columns)))

        def score(rows: Floats) -> Floats:
            return scorer.evaluate_each(space.schema.decode(rows)).score

        game = Game(score, reference, players, False, reference[0])
        return Explainer(game, direction, f"{model.name} is a black box ({reading.reason})")
    if isinstance(reading.response, Multiclass):
        structure: Structure = reading.combined(dict(weights))
        factor = direction / reading.response.scale
    else:
        structure = reading.structures[0]
        factor = _sign(compiled_model, reading.response, direction) * _unit(
            compiled_model, reading.response
        )
    players = Players(space, features_in(structure))
    if values := _by_parts(compiled, structure, players, reference):
        return Explainer(values, factor)
    count = len(players.features)
    is_few = count <= MOST_ENUMERATED
    game = Game(partial(raw, compiled, structure), reference, players, is_few, reference[0])
    why = f"{scorer.model.name} reads {count} features, too many to score every subset of them"
    return Explainer(game, factor, None if is_few else why)


def _sign(compiled_model: CompiledModel, response: Response, direction: float) -> float:
    """1 if a higher raw score is better, else -1."""
    scorer = compiled_model.scorer
    if not scorer.sides:
        return next(cuts_in(compiled_model.criterion())).threshold.sign
    low, *_, high = on_scale(response, scorer.scale, scorer.index, _FAR_AND_NEAR)
    return direction if low <= high else -direction


def _unit(compiled_model: CompiledModel, response: Response) -> float:
    """The slope of the model's first output that is straight in the raw score."""
    if response.voters > 1:  # a forest's raw score is a sum, and its users know the mean
        return 1 / response.voters
    scales = ["number"] if compiled_model.scorer.scale == "number" else ["decision", "probability"]
    for scale in (each for each in scales if getattr(response, each) is not None):
        with np.errstate(invalid="ignore"):
            slopes = np.diff(on_scale(response, scale, 1, _FAR_AND_NEAR)) / np.diff(_FAR_AND_NEAR)
            if slopes[0] and np.allclose(slopes, slopes[0], atol=0):
                return float(abs(slopes[0]))
    return 1.0


def _by_parts(
    compiled: Compiled, structure: Structure, players: Players, reference: Floats
) -> Values | None:
    """The exact values of a sum, as the sum of those of its parts."""
    if isinstance(structure, Forest) and len(players.operands) <= _MOST_OPERANDS:
        from recopt.explanations.reasons.tree_values import TreeValues  # numba is slow to import

        return TreeValues(trees_of(compiled, structure), reference, players)
    if isinstance(structure, Network) and structure.is_linear:
        terms = {i: Players(players.space, [i]) for i in players.computed}
        if all(len(each.features) <= MOST_ENUMERATED for each in terms.values()):
            return _linear_values(structure, reference, terms)
    return None


def _linear_values(network: Network, reference: Floats, terms: dict[int, Players]) -> Values:
    """Points above the mean. The term of a computed feature is shared out among its operands."""
    direct = [i for i in sorted(features_in(network)) if i not in terms]
    maps, weights = [network.inputs[i] for i in direct], [network.weights(i)[:, 0] for i in direct]
    means = [network.contribution(i, reference[:, i]).mean() for i in direct]

    def term(i: int, rows: Floats) -> Floats:
        return network.inputs[i](rows[:, i]) @ network.weights(i)[:, 0]

    games = [Game(partial(term, i), reference, each, True, None) for i, each in terms.items()]

    def values(rows: Floats) -> Floats:
        found = sum((game(rows) for game in games), np.zeros(rows.shape))
        for k, columns in enumerate(mapped(maps, [rows[:, i] for i in direct])):
            found[:, direct[k]] += columns @ weights[k] - means[k]
        return found

    return values
