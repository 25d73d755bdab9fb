import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

AGES = pd.DataFrame({"age": np.arange(18, 80)})


def in_thirties(rules=()):
    accepted = AGES["age"].between(31, 40) | (AGES["age"] > 60)
    model = DecisionTreeClassifier().fit(AGES, accepted)
    return ro.Problem(model, AGES, target=True, rules=rules, labels={"age": "<b>age</b>"})


def test_the_range_ends_where_the_model_refuses_again():
    solution = ro.solve(in_thirties(), {"age": 25})[0]
    assert solution.ranges == {"age": (31, 40)}
    assert "25 -> 31 (or to between 31 and 40)" in str(solution)


def test_the_range_keeps_the_rules():
    solution = ro.solve(in_thirties([ro.ActionBox("age", 0, 12), ro.Step("age", 3)]), {"age": 25})[
        0
    ]
    assert "between 31 and 37, in steps of 3" in str(solution)


def test_a_follower_moves_along_and_can_end_the_range(sums):
    rules = [ro.Link("a", "b"), ro.ActionBox("b", 0, 0), ro.Immutable("c")]
    assert ro.solve(sums(rules), {"a": 0, "b": 2, "c": 4})[0].ranges == {"a": (1, 2)}


@pytest.mark.parametrize("model", [RandomForestClassifier(9, random_state=0), LogisticRegression()])
def test_every_real_value_in_a_range_is_accepted(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    model.fit(X, np.sin(2 * X["a"]) + X["b"] + rng.normal(size=300) > 0.5)
    solutions, checked = ro.solve(ro.Problem(model, X, target=True, cost=ro.L1()), X[:30]), 0
    for solution, (_, point) in zip(solutions, solutions.points.iterrows(), strict=True):
        for name, (low, high) in solution.ranges.items():
            assert low <= point[name] <= high
            trials = pd.DataFrame([point] * 200).assign(**{name: np.linspace(low, high, 200)})
            assert model.predict(trials).all()
            checked += 1
    assert checked >= 10


def test_results_pickle_and_copy_without_the_model(sums, grid):
    solutions = ro.solve(sums([ro.Immutable("a")]), grid)  # its model cannot be pickled
    solution = next(each for each in solutions if each.ranges)
    assert len(pickle.dumps(solution)) < 1000
    for clone in (lambda value: pickle.loads(pickle.dumps(value)), copy.copy, copy.deepcopy):
        assert (clone(solution), str(clone(solution))) == (solution, str(solution))
        assert list(map(str, clone(solutions)[40:60])) == list(map(str, solutions[40:60]))
        pd.testing.assert_frame_equal(clone(solutions).points, solutions.points)
    assert ro.Solution(**dataclasses.asdict(solution)) == solution


def test_notebook_tables_show_text_as_text():
    problem, row = in_thirties(), {"age": 25}
    assert "&lt;b&gt;age&lt;/b&gt;" in ro.solve(problem, row)[0]._repr_html_()
    assert "The first 30 of 62" in ro.solve(problem, AGES)._repr_html_()
    assert "&lt;i&gt;" in ro.audit(problem, AGES, by=["<i>"] * 62)._repr_html_()
    assert "<table" in ro.diagnose(problem.replace(rules=[ro.Immutable("age")]), row)._repr_html_()
