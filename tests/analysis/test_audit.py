import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.audits.guarantees import intervals, percent, spread


def test_the_interval_of_80_proved_and_10_undecided():
    assert intervals(80, 10, 100, 0.95) == pytest.approx((0.708, 0.951), abs=5e-4)


@pytest.mark.parametrize("rows", [1, 20, 300])
def test_coverage_is_at_least_the_confidence_at_every_true_share(rows):
    proved, truths = np.arange(rows + 1)[:, None], np.linspace(0, 1, 201)
    low, high = intervals(proved, 0, rows, 0.9)
    covered = (low <= truths) & (truths <= high)
    assert (binom.pmf(proved, rows, truths) * covered).sum(axis=0).min() >= 0.9 - 1e-12


def test_coverage_holds_over_audits_of_random_samples(grid):
    model = DecisionTreeClassifier().fit(grid, grid.sum(axis=1) >= 8)
    problem = ro.Problem(model, grid, target=True, rules=[ro.Actionable("a")])
    rng = np.random.default_rng(0)
    has_recourse = (grid["b"] + grid["c"] >= 4).groupby(grid["b"] > 2).mean()
    truth, true_gap = (grid["b"] + grid["c"] >= 4).mean(), has_recourse.diff().iloc[-1]
    hits = []
    for _ in range(100):
        X = grid.sample(40, replace=True, random_state=rng).reset_index(drop=True)
        result = ro.audit(problem, X, by=X["b"] > 2, confidence=0.8)
        (low, high), gap = result.interval, result.gap_interval
        hits.append((low <= truth <= high, gap.low <= true_gap <= gap.high))
    assert 0.8 <= np.mean(hits, axis=0)[0] < 1
    assert np.mean(hits, axis=0)[1] >= 0.8


def test_coverage_holds_when_rows_of_one_kind_are_left_undecided():
    rng = np.random.default_rng(1)
    able = rng.binomial(200, 0.7, 20_000)
    for hidden_able, hidden_unable in ((0.2, 0.0), (0.0, 0.2)):
        lost = rng.binomial(able, hidden_able)
        low, high = intervals(
            able - lost, lost + rng.binomial(200 - able, hidden_unable), 200, 0.95
        )
        assert np.mean((low <= 0.7) & (high >= 0.7)) >= 0.95


def test_the_gap_allows_for_undecided_rows():
    assert spread(np.array([0.5, 0.8]), np.array([0.6, 0.9])) == pytest.approx((0.2, 0.4))
    assert spread(np.array([0.1, 0.5]), np.array([0.9, 0.5])) == pytest.approx((0.0, 0.4))
    assert np.isnan(spread(np.array([0.1]), np.array([0.9])).low)


def test_the_curve_equals_an_audit_at_each_budget(sums, grid):
    problem, budgets = sums([ro.Immutable("a")], least=9), [0, 1, 2.5, 3, 20]
    truth = [ro.audit(problem, grid, budget=budget).ratio.low for budget in budgets]
    curve = ro.audit(problem, grid, costs=True).curve(budgets)
    assert list(curve["low"]) == list(curve["high"]) == truth
    band = ro.audit(problem, grid, budget=2.5).curve(budgets)
    assert ((band["low"] <= truth) & (truth <= band["high"])).all()
    assert band.loc[2.5, "low"] == band.loc[2.5, "high"]
    assert band.loc[20, "high"] == 1


def test_groups_add_up_and_keep_missing_values(sums, grid):
    by = pd.Series(["x", "y", None, "x", "y"] * 25, name="region")
    result = ro.audit(sums([ro.Actionable("a")]), grid, by=by)
    assert list(result.groups["rows"]) == [50, 50, 25]
    shares = (grid["b"] + grid["c"] >= 4).groupby(by, dropna=False).mean()
    assert list(result.groups["ratio_low"]) == list(shares)
    assert result.gap == pytest.approx((shares.max() - shares.min(),) * 2)


def test_rows_that_cannot_move_at_all_are_counted_apart(sums, grid):
    result = ro.audit(sums([ro.Actionable("a"), ro.Increase("a")]), grid)
    stuck = (grid["a"] == 4) & (grid.sum(axis=1) < 8)
    assert result.immovable == stuck.sum() == result.groups["immovable"].sum()
    assert result.immovable < result.counts["infeasible"]
    assert ro.audit(sums([ro.MaxChanges(0)]), grid).immovable == (grid.sum(axis=1) < 8).sum()
    assert ro.audit(sums([ro.MaxChanges(1)]), grid).immovable == 0


def test_blockers_count_who_is_freed_by_each_rule(sums, grid):
    result = ro.audit(sums([ro.Immutable("a"), ro.ActionBox("b", 0, 1)]), grid, budget=4)
    short, room = 8 - grid.sum(axis=1), 4 - grid
    most = room["b"].clip(upper=1) + room["c"]
    out = short > most.clip(upper=4)
    assert result.blockers()["freed"].to_dict() == {
        "Immutable('a')": (out & (short <= (most + room["a"]).clip(upper=4))).sum(),
        "ActionBox('b', 0, 1)": (out & (short <= (room["b"] + room["c"]).clip(upper=4))).sum(),
        "the budget": (out & (short <= most)).sum(),
        "the default bounds of 'c', 0 to 4 (state Bounds to widen them)": (
            out & (short <= 4)
        ).sum(),
    }
    assert set(result.blockers(max_rows=7)["tested"]) == {7}


def test_a_rule_across_features_does_not_shrink_the_sample_that_the_search_explains(grid):
    model = DecisionTreeClassifier().fit(grid, grid["a"] >= 4)
    rules = [ro.Immutable("a"), ro.new("b") + ro.new("c") <= 8]
    result = ro.audit(ro.Problem(model, grid, target=True, rules=rules), grid)
    assert result.blockers().loc["Immutable('a')", ["tested", "freed"]].tolist() == [100, 100]


def test_features_count_who_cannot_do_without_each(sums, grid):
    table = ro.audit(sums([ro.Immutable("a")]), grid).features(max_rows=1000)
    refused = grid[grid.sum(axis=1) < 8]
    assert table.loc["b", "needed"] == (refused["a"] + refused["b"] + 4 < 8).sum()
    assert table.loc["b", "tested"] == len(refused)
    assert "a" not in table.index


def test_reference_rows_speak_of_the_sample_only(sums, grid):
    problem = sums([])
    assert ro.audit(problem, grid).scope == "sample"
    assert ro.audit(problem, grid.assign(a=-1)).scope == "population"
    assert "population's share" in repr(ro.audit(problem, grid, held_out=True))


def test_only_all_and_none_print_as_such():
    assert [percent(v) for v in (0.0, 1.0, 0.99996, 0.5)] == ["0%", "100%", "99.996%", "50.0%"]


def test_an_audit_survives_a_pickle(grid, tmp_path):
    model = DecisionTreeClassifier().fit(grid, grid.sum(axis=1) >= 8)
    result = ro.audit(ro.Problem(model, grid, target=True, rules=[ro.Actionable("a")]), grid)
    again = pickle.loads(pickle.dumps(result))
    again.to_html(tmp_path / "audit.html")
    assert again.ratio == result.ratio
