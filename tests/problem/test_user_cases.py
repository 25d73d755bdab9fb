"""The kinds of input that users report against recourse tools, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks

LINEAR = ["auto", "ortools", "pulp", "cvxpy", "enumerate"]
TREES = ["search", "ortools", "pulp"]
REST = {"a": 0, "b": 0, "c": 0}


def one_hot(model, column, unknown="error"):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), [column]), remainder="passthrough"
    )
    return make_pipeline(steps, model)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier()])
@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, 2, 3]),
        pd.Series([10, 20, 30], dtype="int8"),
        pd.Series([False, False, True]),
        pd.Series([1, 2, 3], dtype="category"),
        pd.Series(["u", "v", "w"], dtype=object),
        pd.Series(["u", "v", "w"], dtype="string"),
    ],
)
def test_categories_keep_their_dtype(column, model, declared):
    X = pd.DataFrame({"kind": column.repeat(20).reset_index(drop=True), "n": np.arange(60) % 4})
    model = one_hot(model, "kind").fit(X, np.arange(60) >= 40)
    problem = ro.Problem(
        model, X, target=True, rules=[ro.Categorical("kind")] * declared, cost=ro.L1()
    )
    solutions = ro.solve(problem, X[:1])
    assert solutions[0].status == "optimal"
    assert solutions[0].changes == {"kind": (column[0], column[2])}
    assert solutions.points.dtypes.equals(X.dtypes)


@pytest.mark.parametrize("backend", LINEAR)
def test_exactly_one_allowed_dummy_is_set(scorecard, backend):
    X = pd.DataFrame(np.eye(4, dtype=int), columns=["de", "fr", "it", "es"])
    model = scorecard(1.5, de=5, fr=2, it=1, es=0.5)
    rules = [ro.OneHot(*X.columns, name="country"), ro.Allowed("country", ["fr", "es"])]
    solutions = ro.solve(
        ro.Problem(model, X, target=1, rules=rules, cost=ro.L1()), X[2:3], backend=backend
    )
    assert solutions.points.to_numpy().tolist() == [[0, 1, 0, 0]]
    assert solutions[0].changes == {"country": ("it", "fr")}
    assert solutions[0].cost == 1


@pytest.mark.parametrize("backend", LINEAR)
def test_a_second_dummy_is_never_set(scorecard, backend):
    X = pd.DataFrame(np.eye(3, dtype=int), columns=list("abc"))
    problem = ro.Problem(
        scorecard(2.5, a=2, b=1, c=1), X, target=1, rules=[ro.OneHot(*"abc")], cost=ro.L1()
    )
    assert ro.solve(problem, X[2:], backend=backend)[0].status == "infeasible"
    checked = ro.verify(problem, X[2:], [[1, 0, 1]]).iloc[0]
    assert not checked.allowed and checked.broken == [ro.OneHot(*"abc")]


def test_two_dummies_set_in_data_is_an_error_with_the_row(scorecard):
    X = pd.DataFrame([[1, 0], [0, 1], [1, 1]], columns=["a", "b"], index=[7, 8, 9])
    with pytest.raises(ro.DataError, match="row 9.*exactly one.*a=1, b=1"):
        ro.Problem(scorecard(1, a=1, b=1), X, target=1, rules=[ro.OneHot("a", "b")])


@pytest.mark.skipif(not tasks.DATA.exists(), reason="the benchmark data is not here")
def test_the_overlapping_age_bands_of_the_credit_table_are_caught():
    task = tasks.load("ract_credit")
    rule = ro.OneHot(*(name for name in task.X if name.startswith("Age")))
    with pytest.raises(ro.DataError, match=r"row \d+.*870 rows"):
        ro.Problem(
            DecisionTreeClassifier(max_depth=2).fit(task.X, task.y), task.X, target=0, rules=[rule]
        )


@pytest.mark.parametrize("backend", TREES)
def test_missing_values_stay_missing(grid, backend):
    X = grid.mask(np.random.default_rng(1).random(grid.shape) < 0.2)
    model = XGBClassifier(n_estimators=20, n_jobs=1).fit(X, X.fillna(4).sum(axis=1) > 14)
    problem = ro.Problem(model, X, target=1, rules=[ro.Immutable("a")], cost=ro.L1(scale=None))
    solutions = ro.solve(problem, {"a": np.nan, "b": None, "c": 0}, backend=backend)
    line = pd.DataFrame({"a": np.nan, "b": np.nan, "c": range(11)})
    assert solutions[0].changes == {"c": (0, model.predict(line).argmax())}
    assert solutions.points[["a", "b"]].isna().all(axis=None)


@pytest.mark.parametrize("dtype", ["category", object])
@pytest.mark.parametrize("kind", ["ignoring", "refusing", "native"])
def test_an_unseen_category_is_treated_as_the_model_treats_it(grid, kind, dtype):
    X = grid[["a"]].assign(city=pd.Series(np.array(list("uvw"))[grid.b % 3], dtype=dtype))
    model = one_hot(
        RandomForestClassifier(5, random_state=0),
        "city",
        "ignore" if kind == "ignoring" else "error",
    )
    model = (
        HistGradientBoostingClassifier(max_iter=20, categorical_features=["city"])
        if kind == "native"
        else model
    )
    problem = ro.Problem(model.fit(X, X.a + 2 * (X.city == "u") > 6), X, target=True, cost=ro.L1())
    query = pd.DataFrame({"a": [0, 0], "city": ["u", "z"]}, index=["old", "new"])
    if kind == "refusing":
        with pytest.raises(ro.DataError, match="row 'new': column 'city' holds 'z'"):
            ro.solve(problem, query)
        recorded = ro.solve(problem, query, on_error="record")
        assert list(recorded.status) == ["optimal", "unknown"] and "'z'" in recorded[1].reason
        return
    solutions = ro.solve(problem, query)
    assert solutions.cost == pytest.approx(ro.solve(problem, query, backend="enumerate").cost)
    assert model.predict(solutions.points).all() and solutions.points.city["new"] == "z"


@pytest.mark.parametrize("backend", LINEAR)
def test_at_most_one_change(scorecard, grid, backend):
    problem = ro.Problem(
        scorecard(12, a=1, b=1, c=1), grid, target=1, rules=[ro.MaxChanges(1)], cost=ro.L1()
    )
    rows = [{"a": 2, "b": 2, "c": 2}, {"a": 1, "b": 1, "c": 1}]
    possible, tied = ro.solve(problem, rows, backend=backend)
    assert possible.status == "optimal" and list(possible.changes.values()) == [(2, 9)]
    assert tied.status == "infeasible" and tied.cost == tied.lower_bound == np.inf


@pytest.mark.parametrize("backend", LINEAR)
def test_age_follows_years_in_the_job(scorecard, backend):
    X = pd.DataFrame({"years": range(20), "age": range(20, 40)})
    rules = [ro.Indirect("age"), ro.Link("years", "age")]
    problem = ro.Problem(
        scorecard(4.5, years=1, age=0), X, target=1, rules=rules, cost=ro.L1(scale=None)
    )
    solution = ro.solve(problem, {"years": 3, "age": 39}, backend=backend)[0]
    assert solution.changes == {"years": (3, 5), "age": (39, 41)} and solution.indirect == ("age",)
    assert (solution.cost, solution.direct_cost, solution.indirect_cost) == (4, 2, 2)


@pytest.mark.parametrize("backend", LINEAR[:-1])
@pytest.mark.parametrize(("cutoff", "start"), [(0.7, 0.6), (0.2, 0.1)])
def test_an_action_lands_just_past_the_cutoff(scorecard, cutoff, start, backend):
    X, target = pd.DataFrame({"a": [-4.5, 4.5]}), ro.Probability(1, at_least=cutoff)
    problem = ro.Problem(scorecard(0, a=1), X, target=target, cost=ro.L1())
    solution = ro.solve(problem, {"a": np.log(start / (1 - start))}, backend=backend)[0]
    assert solution.status == "optimal" and cutoff <= solution.score_after < cutoff + 1e-5


@pytest.mark.parametrize("backend", LINEAR)
def test_only_the_cheap_feature_moves(scorecard, grid, backend):
    problem = ro.Problem(scorecard(5, a=1, b=1), grid, target=1, cost=ro.L1(weights={"a": 100}))
    assert ro.solve(problem, REST, backend=backend)[0].changes == {"b": (0, 6)}


@pytest.mark.parametrize("rules", [[], [ro.Immutable()], None])
def test_no_rules_at_all(scorecard, grid, rules):
    assert ro.solve(ro.Problem(scorecard(5, a=1), grid, target=1, rules=rules), REST)[
        0
    ].changes == {"a": (0, 6)}


@pytest.mark.parametrize("backend", TREES)
def test_an_immutable_double_keeps_its_bits_under_a_single_precision_model(grid, backend):
    X = (grid + 0.5).astype(np.float32)
    model = XGBClassifier(n_estimators=5, n_jobs=1).fit(X, X.b > 5)
    problem = ro.Problem(model, X, target=1, rules=[ro.Immutable("a")], cost=ro.L1())
    solutions = ro.solve(problem, {"a": 0.1234567891, "b": 1.0, "c": 2.0}, backend=backend)
    assert solutions[0].status == "optimal" and solutions.points.a.item() == 0.1234567891
    assert ro.solve(problem, X[:9], backend=backend).points.dtypes.equals(X.dtypes)


@pytest.mark.parametrize("backend", LINEAR)
def test_a_value_outside_its_bounds_stays_or_lands_inside(scorecard, grid, backend):
    rules = [ro.Bounds("a", 30, 40)]
    problem = ro.Problem(scorecard(19, a=1), grid[["a"]], target=1, rules=rules, cost=ro.L1())
    assert ro.solve(problem, {"a": 10}, backend=backend)[0].changes == {"a": (10, 30)}
    assert ro.verify(problem, {"a": 10}, {"a": [10, 20, 30]}).allowed.tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("backend", TREES)
def test_a_model_that_reads_only_an_immutable_feature_gives_no_recourse(grid, backend):
    model = DecisionTreeClassifier().fit(grid, grid.a > 5)
    problem = ro.Problem(model, grid, target=True, rules=[ro.Immutable("a")])
    assert ro.solve(problem, REST, backend=backend)[0].status == "infeasible"


def test_a_time_limit_gives_honest_statuses():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((3000, 30))).add_prefix("f")
    model = RandomForestClassifier(100, random_state=0).fit(X, rng.random(3000) < 0.5)
    problem = ro.Problem(model, X, target=ro.Probability(True, at_least=0.97), cost=ro.L1())
    for backend in TREES:
        solution = ro.solve(problem, X[model.predict(X) == 0][:1], backend=backend, time_limit=0.2)[
            0
        ]
        assert solution.status in ("feasible", "unknown") and "time limit" in solution.reason
        assert not solution.lower_bound >= solution.cost


def test_a_million_reference_rows():
    X = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 3)), columns=list("abc"))
    model = DecisionTreeClassifier(max_depth=3).fit(X[:999], X.a[:999] + X.b[:999] > 1)
    assert set(ro.solve(ro.Problem(model, X, target=True), X[:10]).status) == {
        "accepted",
        "optimal",
    }


@pytest.mark.parametrize("backend", TREES)
def test_the_printed_value_typed_back_in_is_accepted(backend):
    X = pd.DataFrame({"a": [0.25, 0.5, 0.508, 0.75]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    solution = ro.solve(ro.Problem(model, X, target=1, cost=ro.L1()), X[:1], backend=backend)[0]
    typed = float(str(solution).splitlines()[1].split("-> ")[1].split()[0])
    assert typed == 0.5041 and solution.changes["a"][1] == pytest.approx(0.504, abs=1e-6)
    assert model.predict(pd.DataFrame({"a": [typed]})) == 1


def test_the_score_before_is_the_models_own(scorecard):
    X = pd.DataFrame({"a": [-1.0, -1e-12, 0.0, 1e-17, 1.5]})
    model = scorecard(0, a=1)
    frame = ro.solve(ro.Problem(model, X, target=1), X).to_frame()
    assert frame.score_before.tolist() == model.predict_proba(X)[:, 1].tolist()
    assert (frame.status == "accepted").tolist() == (model.predict(X) == 1).tolist()


@pytest.mark.parametrize("as_function", [False, True])
def test_a_black_box_with_few_actions_is_solved_exactly(grid, as_function):
    svm = SVC().fit(grid, grid.a * grid.b > 30)
    model = (lambda X: svm.predict(X).astype(float)) if as_function else svm
    solution = ro.solve(ro.Problem(model, grid, target=1, cost=ro.L1(scale=None)), REST)[0]
    everything = pd.MultiIndex.from_product([range(11)] * 3, names=list("abc")).to_frame()
    assert (solution.status, solution.backend) == ("optimal", "enumerate")
    assert solution.cost == everything[svm.predict(everything)].sum(axis=1).min()


@pytest.mark.parametrize("backend", TREES)
def test_tied_optima_give_the_same_answer_whatever_the_threads(grid, backend):
    model = RandomForestClassifier(6, max_depth=4, random_state=0).fit(grid, grid.sum(axis=1) > 17)
    problem = ro.Problem(model, grid, target=True, cost=ro.LInf())
    first, second = (ro.solve(problem, grid[:12], backend=backend, n_jobs=n) for n in (1, 2))
    assert list(first) == list(second)
