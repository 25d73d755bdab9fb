import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

HAS_A_WAY = ["accepted", "optimal", "feasible"]


def drawn(rng, data):
    """A model, or a policy around one, under rules that differ from draw to draw."""
    noisy = data @ rng.uniform(0.5, 1.5, 4) + rng.normal(0, 2, len(data))
    model = GradientBoostingClassifier(
        n_estimators=8, max_depth=2, learning_rate=0.5, random_state=0
    )
    policy = ro.Accepts(model.fit(data, noisy > noisy.quantile(0.6)), True)
    if rng.random() < 0.5:
        policy = ro.AllOf(policy, (ro.new("d") <= int(rng.integers(3, 6))).named("knock-out"))
    rules = [ro.Immutable("a"), ro.MaxChanges(2), ro.Increase("d"), ro.new("b") <= ro.new("c") + 9]
    rules = [rule for rule in rules if rng.random() < 0.7]
    return ro.Problem(policy, data, rules=rules, cost=ro.L1(scale=None))


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_two_audits_compared_row_by_row(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 6, (300, 4)), columns=list("abcd"))
    old, new = drawn(rng, data), drawn(rng, data[list("dcba")])
    X = data[:60].assign(band=rng.choice(["x", "y"], 60), odd=data["a"] % 2).set_axis([7, 3] * 30)
    result = ro.diff(old, new, X, budget=2, by=["band", "odd"])
    # Listing every action shares nothing with the search that `diff` used.
    before, after = (ro.audit(p, X, budget=2, backend="enumerate").solutions for p in (old, new))
    lines = X.assign(
        lost=[
            a in HAS_A_WAY and b == "infeasible"
            for a, b in zip(before.status, after.status, strict=True)
        ],
        gained=[
            b in HAS_A_WAY and a == "infeasible"
            for a, b in zip(before.status, after.status, strict=True)
        ],
    )
    assert lines["lost"].any() or lines["gained"].any()
    assert (list(result.lost), list(result.gained)) == (list(lines["lost"]), list(lines["gained"]))
    assert not result.undecided.any()
    expected = lines.groupby(["band", "odd"])[["gained", "lost"]].sum()
    pd.testing.assert_frame_equal(result.groups[["gained", "lost"]], expected)
    cheapest = ro.solve(old, X, budget=2)
    assert result.actions_held == new.accepts(cheapest[cheapest.status == "optimal"].points).mean()
    backward = ro.diff(new, old, X, budget=2)
    assert list(backward.gained) == list(result.lost)
    np.testing.assert_array_equal(backward.transitions, result.transitions.T)


def test_a_problem_against_itself(sums, grid):
    problem = sums([ro.Immutable("a")], least=10)
    result = ro.diff(problem, problem, grid.to_numpy(), budget=3)
    assert (result.lost.sum(), result.gained.sum(), result.actions_held) == (0, 0, 1.0)
    assert result.differences == []
    assert set(result.to_frame()["change"]) == {"same"}


def test_costs_and_old_actions_under_a_stricter_version(sums, grid):
    old = sums([ro.Actionable("a")])
    result = ro.diff(old, sums([ro.Actionable("a")], least=9), grid, costs=True)
    assert list(result.lost) == list(grid["b"] + grid["c"] == 4)
    assert (result.actions_held, result.differences) == (0.0, ["model"])
    table = result.to_frame()[result.advised & ~result.lost]
    assert set(table["new_cost"] - table["old_cost"]) == {1.0}
    assert "new_median_cost" in result.groups
    frozen = ro.diff(old, old.replace(rules=[ro.MaxChanges(0)]), grid)
    assert list(frozen.lost) == list(frozen.advised) == list(frozen.held & ~frozen.allowed)
    assert f"the new rules forbid {frozen.lost.sum()} of those" in repr(frozen)


def test_undecided_rows_are_neither_lost_nor_gained(sums, grid, tmp_path):
    readable = sums([ro.Actionable("a")])
    ranked = readable.replace(rules=[ro.Actionable("a"), ro.Ordinal("c", range(5))])
    X = pd.DataFrame({"a": 0, "b": [4, 0, 0, 4], "c": [0.5, 0.5, 9, 4]})
    result = ro.diff(readable, ranked, X, on_error="record")
    assert list(result.undecided) == [True, True, True, False]
    assert list(result.may_have_lost) == [True, False, True, False]
    assert (result.lost.any(), result.gained.any(), result.actions_held) == (False, False, 0.0)
    assert not ro.diff(ranked, readable, X, on_error="record").may_have_lost[[0, 2]].any()
    result.to_html(tmp_path / "diff.html")
    assert "<h1>For 2 of 4 people, it is not known" in (tmp_path / "diff.html").read_text("utf-8")
    with pytest.raises(ro.DataError, match="not one of its levels.*about the new problem"):
        ro.diff(readable, ranked, X)


def test_a_model_may_drop_a_column_that_the_data_keeps(grid, tmp_path):
    y = grid.sum(axis=1) >= 8
    models = [DecisionTreeClassifier(random_state=0).fit(grid[list(c)], y) for c in ("abc", "bc")]
    old, new = (ro.Problem(m, grid, target=True, rules=[ro.Actionable("a")]) for m in models)
    result = pickle.loads(pickle.dumps(ro.diff(old, new, grid)))
    assert list(result.lost) == list((grid["b"] + grid["c"] >= 4) & ~new.accepts(grid))
    empty = ro.diff(old, new, grid[:0], by=["a", "b"])
    empty.to_html(tmp_path / "empty.html")
    assert np.isnan(empty.actions_held)
    assert (len(empty.to_frame()), repr(empty)[:9]) == (0, "Of 0 rows")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda X: X.drop(columns="c"), "only the old one has 'c'"),
        (lambda X: X.rename(columns={"c": "z"}), "has 'c', and only the new one has 'z'"),
        (lambda X: X.assign(c=list("vwxyz") * 25), "'c' holds numbers in the old one and text"),
    ],
)
def test_different_features_are_named(sums, grid, change, complaint):
    new = ro.Problem(lambda X: (X["a"] > 2).astype(float), change(grid), target=1)
    with pytest.raises(ro.SpecError, match=f"different features.*{complaint}"):
        ro.diff(sums([]), new, grid)


def test_other_mistakes_are_named(sums, grid):
    old = sums([])
    with pytest.raises(ro.SpecError, match="`new` is function"):
        ro.diff(old, old.model, grid)
    with pytest.raises(ro.DataError, match="different orders"):
        ro.diff(old, ro.Problem(old.model, grid[list("cba")], target=1), grid.to_numpy())


def test_a_new_cut_off_or_knock_out_is_no_new_model(grid):
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(grid, grid.a > grid.b)
    old = ro.Problem(model, grid, target=True)
    stricter = old.replace(target=ro.Probability(True, at_least=0.9))
    limited = old.replace(
        policy=ro.AllOf(old.policy, ro.new("sum") <= 15),
        rules=[ro.Derived("sum", ro.new("a") + ro.new("b"))],
    )
    assert ro.diff(old, stricter, grid[:3]).differences == ["target"]
    assert ro.diff(old, limited, grid[:3]).differences == ["target", "rules"]
