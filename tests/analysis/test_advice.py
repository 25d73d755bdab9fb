import copy
import dataclasses
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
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


def reals(model, rules):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pay": rng.normal(4000, 900, 300), "debt": rng.normal(1500, 400, 300)})
    X["ratio"], X["use"] = X.debt / X.pay, rng.random(300)
    model.fit(X, X.pay / 900 - X.debt / 400 - 2 * X.use + rng.normal(size=300) > 0)
    rules = [ro.Derived("ratio", ro.new("debt") / ro.new("pay")), *rules]
    problem = ro.Problem(model, X, target=True, rules=rules, cost=ro.L1())
    return problem, X[~problem.accepts(X)][:8]


@pytest.mark.parametrize("rules", [[], [ro.Link("pay", "debt", 0.25), ro.Indirect("debt")]])
@pytest.mark.parametrize("model", [RandomForestClassifier(9, random_state=0), RidgeClassifier()])
def test_printed_values_are_short_and_work_as_printed(model, rules):
    problem, refused = reals(model, rules)
    solutions = ro.solve(problem, refused, margin=0.05)
    has_action = solutions.status == "optimal"
    assert has_action.sum() >= 5
    solutions, refused = solutions[has_action], refused[has_action]
    for solution, (_, row) in zip(solutions, refused.iterrows(), strict=True):
        text, point = str(solution), row.copy()
        assert not re.search(r"[1-9](\.?\d){7}", text)
        for name, value in re.findall(r"(pay|debt|use): \S+ -> ([-\d.]+)", text):
            point[name] = float(value)
        point["debt"] = row.debt + 0.25 * (point.pay - row.pay) if rules else point.debt
        point["ratio"] = point.debt / point.pay
        verdict, score = ro.verify(problem, row, point).iloc[0], problem.score(point)[0]
        assert verdict.accepted and verdict.allowed
        assert score >= 0.05 + 0.5 * hasattr(model, "predict_proba")
        assert f"-> {score:.4g}" in text
        assert re.findall(r"costs? ([\d.]*\d)", text)[-1] == f"{verdict.cost:.4g}"
        assert str(pickle.loads(pickle.dumps(solution))) == text
    assert list(map(str, pickle.loads(pickle.dumps(solutions)))) == list(map(str, solutions))
    assert not re.search(r"[1-9](\.?\d){7}", solutions._repr_html_())


def test_a_value_with_no_round_neighbour_is_printed_in_full():
    X = pd.DataFrame({"a": np.linspace(0, 1, 11)})
    problem = ro.Problem(ro.new("a") >= 1 / 3, X, cost=ro.L1(scale=None))
    assert "0.1 -> 0.3335" in str(ro.solve(problem, {"a": 0.1})[0])
    narrow = problem.replace(rules=[ro.Bounds("a", 0, 1 / 3)])
    assert f"0.1 -> {1 / 3}" in str(ro.solve(narrow, {"a": 0.1})[0])


def test_labels_give_units_and_words_for_codes(sums, tmp_path):
    labels = {"a": ro.Label("pay", unit="$"), "b": ro.Label("term", {0: "none"}, unit="years")}
    problem = sums([ro.Bounds("a", 0, 3), ro.Allowed("b", [0, 1])]).replace(labels=labels)
    solution = ro.solve(problem, {"a": 0, "b": 0, "c": 4})[0]
    assert solution.summary == "pay: $0 -> $3; term: none -> 1 year"
    ro.audit(problem, problem.data).to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "“pay” may move to between $0 and $3" in page and "only to none or 1 year" in page
    assert pickle.loads(pickle.dumps(labels)) == dict(problem.labels)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: {"a": ro.Label(3)}, "as text"),
        (lambda: {"a": ro.Label("A", values=["x"])}, "code: words"),
        (lambda: {"a": ro.Label("A", values={1: 2})}, "text for the code 1"),
        (lambda: {"a": ro.Label("A", unit=5)}, "unit must be text"),
        (lambda: {"a": ro.Label("A", values={"1": "one"})}, "Write the code as a number"),
        (lambda: {"b": ro.Label("B", values={"1": "one"})}, "none of its levels"),
    ],
)
def test_a_wrong_label_is_named(sums, make, complaint):
    with pytest.raises(ro.SpecError, match=complaint):
        sums([ro.Categorical("b")]).replace(labels=make())
