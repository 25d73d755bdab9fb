"""Directions, for each kind of model and policy; the printed Python; the command."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recopt as ro
from recopt import new
from recopt.cli import main

N = 1_000
POSITIVE = ro.Score(at_least=0)


@pytest.fixture
def data(rng):
    return pd.DataFrame(rng.uniform(-1, 1, (N, 4)), columns=list("abcd"))


def ways(suggested):
    signs = {ro.Increase: "+", ro.Decrease: "-"}
    found = {rule.names[0]: signs[type(rule)] for rule in suggested if type(rule) in signs}
    return found | dict.fromkeys(suggested.two_way, "?")


def test_a_direction_needs_an_effect_that_goes_one_way(suggest, data, rng):
    data["unread"] = data.a + rng.normal(0, 0.2, N)
    suggested = suggest(data, lambda X: 2 * X.a - X.b - X.c**2, target=POSITIVE)
    assert ways(suggested) == {"a": "+", "b": "-", "c": "?"}
    assert "'c'" in str(suggested).partition("For you to settle")[2]


def test_an_effect_may_turn_with_another_feature(suggest, data):
    assert ways(suggest(data, lambda X: X.a * X.b, target=POSITIVE)) == {"a": "?", "b": "?"}


def test_an_effect_against_the_correlation_is_put_to_the_user(suggest, data, rng):
    data["b"] = data.a + rng.normal(0, 0.2, N)
    for weight in (0.01, 0.5):
        suggested = suggest(data, lambda X, w=weight: X.a - w * X.b, target=POSITIVE)
        assert ways(suggested) == {"a": "+", "b": "?"}


def test_a_quirk_at_the_extreme_follows_the_correlation(suggest, data, rng):
    data["b"] = data.a + rng.normal(0, 0.2, N)
    top = data.b.max()
    suggested = suggest(data, lambda X: X.a - 0.3 * (X.b >= top), target=POSITIVE)
    assert ways(suggested) == {"a": "+", "b": "+"}


@pytest.mark.parametrize(
    ("target", "way"),
    [
        (1, "+"),
        (0, "-"),
        (ro.Probability(1, at_most=0.3), "-"),
        (ro.Probability(0, below=0.3), "+"),
        (ro.Probability(1, at_least=0.4, below=0.6), "?"),
    ],
)
def test_a_direction_follows_the_target(suggest, data, target, way):
    model = LogisticRegression().fit(data[["a"]], (data.a > 0).astype(int))
    assert ways(suggest(data, model, target=target)) == {"a": way}


def test_stated_directions_stay(suggest, data):
    data["c"] -= 3 * data.d
    rules = [ro.Decrease("a"), ro.Immutable("b"), ro.Indirect("c"), ro.Link("d", "c", -3)]
    suggested = suggest(data, lambda X: X.sum(axis=1), target=POSITIVE, rules=rules)
    assert ways(suggested) == {"d": "-"}


def test_every_part_of_a_policy_has_a_say(suggest, data):
    data["e"] = data.d.to_numpy()[::-1]
    policy = ro.AllOf(
        ro.Accepts(lambda X: X.sum(axis=1), POSITIVE),
        ro.Accepts(lambda X: X.a - X.b + 1, POSITIVE),
        new("half") <= 0.4,
        new("d") >= -0.9,
    )
    rules = [ro.Derived("half", new("c") / 2), ro.Ensure(new("e") != 0)]
    found = ways(suggest(data, policy, rules=rules))
    assert found == {"a": "+", "b": "?", "c": "?", "d": "+", "e": "?"}


def test_a_policy_without_a_model(suggest, data):
    assert ways(suggest(data, ro.AnyOf(new("a") >= 0, new("b").isin([1])))) == {}


def test_advice_through_a_pipeline_keeps_the_suggested_rules(suggest, rng):
    limit = rng.lognormal(8, 0.5, N)
    X = pd.DataFrame(
        {
            "id": [f"case {k}" for k in range(N)],
            "limit": limit,
            "balance": pd.Series(limit * rng.random(N)).mask(rng.random(N) < 0.1),
            "late": np.where(rng.random(N) < 0.1, -9, rng.poisson(1, N)),
            "grade": pd.Categorical.from_codes(rng.integers(0, 3, N), list("CBA"), ordered=True),
            "job": rng.choice(["clerk", "farmer", "nurse"], N),
        }
    )
    merit = X.grade.cat.codes - X.late.clip(0) - X.balance.fillna(0) / 1500 + rng.normal(1, 0.3, N)
    columns = make_column_transformer(
        (OneHotEncoder(), ["grade", "job"]), ("passthrough", ["limit", "balance", "late"])
    )
    model = make_pipeline(columns, HistGradientBoostingClassifier(max_iter=15, max_depth=3))
    suggested = suggest(X, model.fit(X, merit > 0), target=True)
    assert ways(suggested).items() >= {"balance": "-", "late": "-", "grade": "+"}.items()
    assert "'id'" not in str(suggested)

    problem = ro.Problem(model, X, target=True, rules=suggested)
    rows = X[~problem.accepts(X)][:15]
    solutions = ro.solve(problem, rows)
    after = solutions.points
    assert set(solutions.status) == {"optimal"}
    assert not (after.balance > after.limit).any()
    assert ((after.late <= rows.late) & ((after.late < 0) == (rows.late < 0))).all()
    moved = after.balance[(after.balance - rows.balance).abs() > 0]
    assert len(moved)
    assert (moved % 10 == 0).all()


@pytest.mark.parametrize(
    "names",
    [
        ["it's", 'a "b"', "two\nlines", "back\\slash\r", "new('x')", "é\u2028# \x00"],
        [("a", 1), ("a", 2), ("b", 1), ("b", 2), ("c", 1), ("c", 2)],
        [5, 4, 3, 2, 1, 0],
        list(pd.date_range("2020-01-01", periods=6)),
        [f"{k} long" * 40 for k in range(6)],
    ],
)
def test_any_name_prints_as_python(suggest, rng, names):
    high, flag = rng.random(N), rng.integers(0, 2, N)
    columns = [high, high * rng.random(N), rng.normal(size=N), flag, 1 - flag, 3 * high + 1]
    data = pd.DataFrame(dict(zip(names, columns, strict=True)))

    def model(X):
        return X.iloc[:, 1] - X.iloc[:, 2] ** 2

    suggested = suggest(data, model, target=POSITIVE)
    kinds = {ro.OneHot, ro.Derived, ro.Increase, ro.Round, type(new("a") <= 1)}
    assert {type(rule) for rule in suggested} == kinds
    assert list(suggested.two_way) == [names[2]]
    assert str(pickle.loads(pickle.dumps(suggested))) == str(suggested)


def test_bad_input():
    with pytest.raises(ro.SpecError, match="must be a Problem"):
        ro.suggest_rules(pd.DataFrame())
    wide = ro.Problem(lambda X: X.sum(axis=1), np.eye(2, 2_001) / 2, target=POSITIVE)
    with pytest.raises(ro.DataError, match="the limit is 2,000"):
        ro.suggest_rules(wide)


def test_the_command_prints_only_the_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    spec = """
import numpy as np, pandas as pd, recopt as ro
print("loading")
data = pd.DataFrame({"a": np.linspace(0, 1, 50)})
problem = ro.Problem(lambda X: X.a, data, target=1)
"""
    Path("spec.py").write_text(spec)
    Path("empty.py").touch()
    names = {}
    exec(spec, names)
    result = CliRunner().invoke(main, ["suggest", "spec.py"])
    assert (result.exit_code, result.stdout) == (0, f"{ro.suggest_rules(names['problem'])}\n")
    assert "ro.Increase('a')" in result.stdout
    refused = CliRunner().invoke(main, ["suggest", "empty.py"])
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "must define `problem" in refused.stderr
