"""A class of the user's own, called and read through `register_reader`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import recopt as ro
from recopt import readers
from recopt.models.read import BlackBox

GRID = pd.DataFrame(itertools.product(range(8), range(6), range(4)), columns=["a", "b", "c"])
EDGES = {"a": [2, 4, 7], "b": [1, 3], "c": [1, 2, 3]}
POINTS = {"a": [0, 30, 20, 70], "b": [40, 10, 0], "c": [0, 5, 25, 30]}


class Card:
    def points(self, X):
        return 500 + sum(np.take(POINTS[n], np.digitize(X[n], EDGES[n])) for n in EDGES)


class Grades:
    table = np.random.default_rng(0).integers(0, 4, (4, 3, 3)).astype(float)

    def chances(self, X):
        return softmax(self.table[np.digitize(X.a, EDGES["a"]), np.digitize(X.b, EDGES["b"])], 1)


def read_card(card, inputs):
    trees = [readers.table_tree(POINTS[n], {j: EDGES[n]}) for j, n in enumerate(EDGES)]
    return readers.TreeModel(trees, readers.number(), offset=500)


def read_grades(model, inputs):
    tree = readers.table_tree(model.table, {0: EDGES["a"], 1: EDGES["b"]})
    return readers.TreeModel([tree], readers.softmax())


ro.register_reader(Card, read_card, calls=lambda m: readers.Calls(list(EDGES), score=m.points))
ro.register_reader(
    Grades,
    read_grades,
    calls=lambda m: readers.Calls(["a", "b"], list("ABC"), probabilities=m.chances),
)
POINTS_OF, CHANCES = Card().points(GRID), Grades().chances(GRID)


@pytest.mark.parametrize("backend", ["search", "ortools", "enumerate"])
@pytest.mark.parametrize(
    ("model", "target", "accepted"),
    [
        (Card(), ro.Score(at_least=600), POINTS_OF >= 600),
        (Card(), ro.Score(above=560, at_most=575), (POINTS_OF > 560) & (POINTS_OF <= 575)),
        (Grades(), "B", CHANCES.argmax(axis=1) == 1),
        (Grades(), ["C", "B"], CHANCES.argmax(axis=1) > 0),
    ],
)
def test_it_is_solved_as_by_brute_force(model, target, accepted, backend):
    problem = ro.Problem(model, GRID, target=target, cost=ro.L0())
    rows = GRID[~accepted][::13]
    solutions = ro.solve(problem, rows, backend=backend)
    changes = (rows.to_numpy()[:, None] != GRID[accepted].to_numpy()).sum(axis=2)
    assert set(solutions.status) == {"optimal"}
    assert solutions.cost == pytest.approx(changes.min(axis=1))


def test_a_wrong_reading_leaves_a_black_box_that_is_still_called():
    class Other(Card):
        def points(self, X):
            return super().points(X) + X.c

    ro.register_reader(Other, read_card, calls=lambda m: readers.Calls(score=m.points))
    problem = ro.Problem(Other(), GRID, target=ro.Score(at_least=600))
    reading = problem.compiled.models[0].reading
    assert isinstance(reading, BlackBox) and "off the model's own score" in reading.reason
    assert (Other().points(ro.solve(problem, GRID[:3]).points) >= 600).all()


def test_a_table_has_an_entry_for_missing_values():
    class Gaps:
        def points(self, X):
            return np.where(X.a.isna(), 9, np.take([1, 2, 5], np.digitize(X.a, [2, 4])))

    def read(model, inputs):
        return readers.TreeModel([readers.table_tree([1, 2, 5, 9], {0: [2, 4]})], readers.number())

    ro.register_reader(Gaps, read, calls=lambda m: readers.Calls(["a"], score=m.points))
    problem = ro.Problem(Gaps(), GRID.where(GRID.c > 0), target=ro.Score(at_least=5))
    rows = np.array([[v, 0, 1] for v in (1.9, 2, 4, np.nan)])
    assert problem.compiled.models[0].forest.raw(rows).tolist() == [1, 2, 5, 9]


@pytest.mark.parametrize("closed_right", [False, True])
def test_an_edge_on_the_wrong_side_is_caught_where_no_row_lies_on_it(closed_right):
    class Step:
        def points(self, X):
            return np.digitize(X.a, [2.5], right=closed_right)

    def read(model, inputs):
        return readers.TreeModel([readers.table_tree([0, 1], {0: [2.5]})], readers.number())

    ro.register_reader(Step, read, calls=lambda m: readers.Calls(score=m.points))
    problem = ro.Problem(Step(), GRID + 0.25, target=ro.Score(at_least=1))
    assert isinstance(problem.compiled.first.reading, BlackBox) == closed_right
