"""Inputs that would mislead get a word, and ordinary ones get none."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("error::recopt.RecoptWarning")


def refusing(X):
    return np.zeros(len(X))


def cautions(data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ro.Problem(refusing, data, target=1, **options)
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    towns = rng.choice(["Ayr", "St_Ives", "New York", "Ely"], 300)
    flags = {"has_car": rng.random(300) < 0.5, "has_boat": rng.random(300) < 0.1}
    return pd.DataFrame({"home_town": towns, "home_kind": rng.choice(list("abc"), 300), **flags})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_first": True},
        {"dtype": float},
        {"prefix_sep": "="},
        {"prefix": "", "prefix_sep": ""},
    ],
    ids=str,
)
def test_the_rules_for_dummies_can_be_pasted(people, options):
    data = pd.get_dummies(people, **options)
    (message,) = cautions(data)
    rules = [eval(line.strip(), vars(ro)) for line in message.splitlines()[1:-1]]
    dropped = "drop_first" in options
    assert [len(rule.columns) for rule in rules] == [4 - dropped, 3 - dropped]
    assert cautions(data, rules=rules) == []


@pytest.mark.parametrize("share", [0.002, 0.02, 0.5])
def test_independent_flags_are_not_dummies(share):
    flags = np.random.default_rng(0).random((300, 400)) < share
    assert cautions(pd.DataFrame(flags, columns=[f"f{j // 3}_{j}" for j in range(400)])) == []


def test_codes_are_not_amounts():
    codes = {"zip": [f"{k:05}" for k in range(0, 9000, 300)], "kind": [f"A{k}" for k in range(30)]}
    assert cautions(pd.DataFrame(codes | {"term": ["36 months", "60 months"] * 15})) == []


def test_a_gap_that_data_never_has_is_mentioned(grid):
    data = grid.assign(c=grid.c.where(grid.c > 0))
    problem = ro.Problem(DecisionTreeClassifier().fit(data, grid.a > 5), data, target=True)
    ro.solve(problem, {"a": 1, "b": 1, "c": None})
    with pytest.warns(ro.RecoptWarning, match=r"no value in 'b' \(1 of 1 rows\)"):
        ro.solve(problem, {"a": 1, "b": None, "c": 1})


@pytest.mark.parametrize("label", [{96: "x"}, None, ["x"]])
def test_a_label_is_text(grid, label):
    with pytest.raises(ro.SpecError, match="label of 'a' must be text"):
        ro.Problem(refusing, grid, target=1, labels={"a": label})


def test_ranges_are_not_data():
    for job in (["a", "b", "c"], {"a", "b"}):
        with pytest.raises(ro.DataError, match="`data` is reference rows.*Bounds"):
            ro.Problem(refusing, {"age": (18, 90), "job": job}, target=1)
    with pytest.raises(ro.DataError, match="`data` is reference rows.*Bounds"):
        ro.Problem(refusing, {"age": (18, 90), "debt": (0, 5)}, target=1)


def test_numbers_kept_as_objects_reach_a_model_that_takes_none(grid):
    model = XGBClassifier(n_estimators=3, n_jobs=1).fit(grid, grid.a > 5)
    problem = ro.Problem(model, grid.astype(object), target=1)
    assert (problem.accepts(grid.astype(object)) == model.predict(grid)).all()


@pytest.mark.parametrize("in_query", [True, False])
@pytest.mark.parametrize("in_data", [True, False])
@pytest.mark.parametrize("is_dropped", [True, False])
@pytest.mark.parametrize("estimator", [LogisticRegression, DecisionTreeClassifier])
def test_columns_that_the_model_ignores(grid, estimator, is_dropped, in_data, in_query, tmp_path):
    full = grid.assign(
        id=2**60 + np.arange(200),
        name=[f"n{k}" for k in range(200)],
        day=pd.date_range("2020-01-01", periods=200, tz="UTC"),
    )
    keep = make_column_transformer((StandardScaler(), list(grid)))
    model = make_pipeline(keep, estimator()).fit(full if is_dropped else grid, grid.a > 5)
    data, query = (full if in_data else grid)[:150], (full if in_query else grid)[145:155]
    problem = pickle.loads(
        pickle.dumps(ro.Problem(model, data, target=True, cost=ro.L1(scale=None)))
    )
    reached = [model.predict(query.assign(a=a)) for a in range(11)]
    least = np.where(reached, abs(np.arange(11)[:, None] - query.a.to_numpy()), np.inf).min(axis=0)
    for backend in ("exact", "enumerate", "growing_spheres"):
        solutions = ro.solve(
            problem.replace(rules=[ro.Immutable("b", "c")]), query, backend=backend
        )
        assert solutions.cost == pytest.approx(least)
    points = solutions.points
    assert points.drop(columns="a").equals(query[points.columns].drop(columns="a"))
    checked = ro.verify(problem, query, points.assign(id=7))
    assert checked.allowed.all() and checked.cost.tolist() == pytest.approx(least)
    result = ro.audit(problem, query)
    assert result.overlap >= 5 and result.counts == ro.audit(problem, query[list(grid)]).counts
    result.to_html(tmp_path / "audit.html")
    result.to_json(tmp_path / "audit.json")
    assert ro.Audit.from_json(tmp_path / "audit.json").verify(problem).holds.all()


@pytest.mark.parametrize("other", [{"age": 99}, {"sex": "m"}, {"sex": "unheard of"}])
def test_verify_and_what_if_hold_an_ignored_column_to_immutable(grid, other):
    model = LogisticRegression().fit(grid, grid.a > 5)
    data = grid.assign(age=np.arange(200) % 50, sex=["f", "m"] * 100)
    rule = ro.Immutable("age", "sex")
    problem = ro.Problem(model, data, target=True, rules=[rule])
    row = data[:1]
    assert ro.verify(problem, row, row.assign(**other)).broken.tolist() == [[rule]]
    tried = ro.what_if(problem, row, other)
    assert tried.broken == [rule] and not tried.allowed
    (text,) = tried.to_dict()["broken_texts"]
    assert next(iter(other)) in text.lower()
    assert ro.what_if(problem, row, row.iloc[0]).allowed
    assert ro.verify(problem, row, row).allowed.all()
    assert ro.verify(problem, row, row[list(grid)]).allowed.all()
    assert ro.verify(problem, row[list(grid)], row).allowed.all()
    assert ro.verify(problem.replace(rules=[]), row, row.assign(**other)).allowed.all()
