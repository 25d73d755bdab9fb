import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import recopt as ro
from benchmarks.disparity import simulate
from recopt.audits.two_samples import Count, gap_in_shares, rank_test

ACCEPTED, RECOURSE, NONE, UNREADABLE = 150, 90, 10, np.inf  # tenures, at a use of 50


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"use": random.integers(0, 101, 2000), "tenure": random.integers(0, 200, 2000)}
    )
    model = LogisticRegression(max_iter=999).fit(X, X.tenure - 2 * X.use > 0)
    return ro.Problem(
        model, X, target=True, rules=[ro.Actionable("use"), ro.ActionBox("use", -10, 0)]
    )


def people(**groups):
    """Each group is its counts of accepted rows, rows with recourse, without, and undecided."""
    lines = [
        {"use": 50, "tenure": tenure, "g": name}
        for name, counts in groups.items()
        for tenure, count in zip((ACCEPTED, RECOURSE, NONE, UNREADABLE), counts, strict=False)
        for _ in range(count)
    ]
    return pd.DataFrame(lines)


def test_approval_and_recourse_are_tested_apart(problem):
    same = ro.audit(problem, people(a=(800, 100, 100), b=(400, 300, 300)), by="g").disparity()
    assert same.loc["b", ["difference", "p_value", "approval_ratio"]].tolist() == [0, 1, 0.5]
    assert same.approval_p_value["b"] < 1e-50
    wide = ro.audit(problem, people(a=(880, 20, 100), b=(500, 400, 100)), by="g").disparity()
    assert wide.difference["b"] == pytest.approx(0.8 - 1 / 6)
    assert wide.p_value["b"] < 1e-30
    small = ro.audit(problem, people(a=(0, 300, 200), b=(0, 260, 240)), by="g").disparity()
    assert small.p_value["b"] == pytest.approx(0.013, abs=0.001)


def test_the_figures_are_those_of_scipy_and_statsmodels(problem, tmp_path):
    groups = {
        "a": (30, 12, 25),
        "b": (90, 60, 20),
        "c": (5, 0, 9),
        "d": (0, 40, 0),
        "e": (9, 21, 8),
    }
    result = ro.audit(problem, people(**groups), by="g", confidence=0.9, costs=True)
    table = result.disparity()
    assert table.reference.tolist() == [False, True, False, False, False]
    others = table.drop("b")
    for prefix, split in (("", lambda c: c[1:]), ("approval_", lambda c: (c[0], c[1] + c[2]))):
        yes, no = split(groups["b"])
        p_values = []
        for name, line in others.iterrows():
            own = split(groups[name])
            p_values.append(stats.fisher_exact([own, (yes, no)]).pvalue)
            ends = confint_proportions_2indep(
                own[0], sum(own), yes, yes + no, method="newcomb", alpha=0.1
            )
            assert (line[f"{prefix}low"], line[f"{prefix}high"]) == pytest.approx(ends)
        corrected = multipletests(p_values, method="holm")[1]
        np.testing.assert_allclose(others[f"{prefix}p_value"], corrected)
    result.to_json(tmp_path / "audit.json")
    pd.testing.assert_frame_equal(ro.Audit.from_json(tmp_path / "audit.json").disparity(), table)


def test_burden_counts_no_recourse_as_the_highest_cost(problem):
    X = people(a=(0, 40, 0), b=(0, 10, 30))
    X.loc[X.tenure == RECOURSE, "tenure"] = [*np.repeat([84, 88, 92, 96], 10), *[99] * 10]
    result = ro.audit(problem, X, by="g", costs=True)
    groups = result.groups
    assert groups.median_cost["b"] < groups.median_cost["a"]  # it leaves out 30 of b's 40
    assert (
        groups.burden_low.tolist()
        == groups.burden_high.tolist()
        == [groups.median_cost["a"], np.inf]
    )
    cost = result.solutions.cost
    expected = stats.mannwhitneyu(cost[40:], cost[:40]).pvalue
    assert result.disparity().burden_p_value["b"] == pytest.approx(expected)
    assert "burden_p_value" not in ro.audit(problem, X, by="g").disparity()


def test_undecided_rows_give_the_least_favourable_figures():
    random = np.random.default_rng(0)
    for _ in range(40):
        counts = []
        for rows in random.integers(10, 50, 2).tolist():
            least = int(random.integers(rows))
            counts.append(Count(least, min(rows, least + int(random.integers(8))), rows))
        first, second = counts
        ways = product(range(first.least, first.most + 1), range(second.least, second.most + 1))
        ways = np.array(list(ways))
        gap = gap_in_shares(first, second, 0.95)
        tables = ([[a, first.rows - a], [b, second.rows - b]] for a, b in ways)
        assert gap.p_value == pytest.approx(max(stats.fisher_exact(t).pvalue for t in tables))
        low, high = confint_proportions_2indep(
            ways[:, 0], first.rows, ways[:, 1], second.rows, method="newcomb"
        )
        assert (gap.low, gap.high) == pytest.approx((low.min(), high.max()))


def test_unproved_costs_cannot_make_a_rank_test_significant():
    in_group = np.arange(40) < 20
    high = np.where(in_group, 3.0, 1.0) + np.arange(40) / 100
    assert rank_test(high, high, in_group) < 1e-6
    assert rank_test(np.where(in_group, 0.5, high), high, in_group) == 1


@pytest.mark.parametrize("controls", [None, "noise"])
def test_undecided_rows_widen_the_interval(problem, controls):
    def line(b):
        X = people(a=(0, 80, 21), b=b).assign(noise=lambda X: X.index % 2)
        result = ro.audit(problem, X, by="g", on_error="record")
        timed_out = replace(result, unreadable=np.zeros(len(X), dtype=bool))
        return timed_out.disparity(controls=controls).loc["b"]

    open_, worst, best = line((0, 40, 30, 30)), line((0, 40, 60)), line((0, 70, 30))
    assert (open_.undecided, open_.recourse, open_.recourse_high) == (30, 0.4, 0.7)
    assert open_.low < worst.low + 0.001 and open_.high > best.high - 0.001
    assert worst.p_value < 0.001 and open_.p_value > best.p_value - 0.001 > 0.05


def test_strata_give_the_figures_of_mantel_and_haenszel(problem, tmp_path):
    strata = {"north": ((80, 20), (15, 5)), "south": ((6, 14), (20, 60)), None: ((10, 10), (4, 12))}
    X = pd.concat(
        people(a=(0, *a), b=(0, *b)).assign(region=name) for name, (a, b) in strata.items()
    ).reset_index(drop=True)
    result = ro.audit(problem, X, by="g")
    line = result.disparity(controls="region").loc["b"]  # a column that the problem lacks
    tables = np.array([[b, a] for a, b in strata.values()])
    expected = StratifiedTable(list(tables)).test_null_odds(correction=True).pvalue
    sizes = tables.sum(axis=2)
    gaps = np.subtract(*(tables[:, :, 0] / sizes).T)
    assert expected <= line.p_value < 1.1 * expected  # it takes the larger of two variances
    assert line.difference == pytest.approx(np.average(gaps, weights=sizes.prod(1) / sizes.sum(1)))
    assert result.disparity().p_value["b"] < 0.001 and line.low < 0 < line.high

    result.to_json(tmp_path / "audit.json")
    saved = ro.Audit.from_json(tmp_path / "audit.json")
    assert saved.disparity(controls=X[["region"]][::-1]).p_value["b"] == line.p_value
    as_polars = pytest.importorskip("polars").DataFrame(
        {"region": X["region"].fillna("?").tolist()}
    )
    assert saved.disparity(controls=as_polars).p_value["b"] == line.p_value
    with pytest.raises(ro.DataError, match="cannot be named"):
        saved.disparity(controls=["region"])
    assert b"north" not in pickle.dumps(result)


def test_weights(problem):
    X = people(a=(20, 40, 20), b=(10, 20, 40))
    plain = ro.audit(problem, X, by="g").disparity()
    sampled = ro.audit(problem, X, by="g", weights=1 + 9 * (X.tenure == ACCEPTED)).disparity()
    assert sampled.p_value["b"] == plain.p_value["b"]  # the refused all weigh the same
    assert sampled.approval["b"] == 100 / 160
    assert sampled.approval_difference["b"] == pytest.approx(100 / 160 - 200 / 260)
    weights = np.where((X.g == "b") & (X.tenure == RECOURSE), 4, 1)
    evened, scaled = (
        ro.audit(problem, X, by="g", weights=weights * k).disparity(reference="a") for k in (1, 1e6)
    )
    assert evened.difference["b"] == pytest.approx(0) and evened.p_value["b"] == 1
    pd.testing.assert_frame_equal(evened, scaled)


def test_groups_of_several_columns(problem):
    X = people(a=(10, 20, 10), b=(10, 10, 20)).assign(h=lambda X: np.where(X.index % 2, "x", None))
    result = ro.audit(problem, X, by=["g", "h"])
    assert result.disparity(reference=("b", None)).reference.tolist() == [False, False, False, True]
    with pytest.raises(ro.SpecError, match="'h' divides the rows just as"):
        result.disparity(controls="h")


def test_too_few_to_say(problem):
    X = people(a=(20, 20, 20), b=(30, 0, 0), c=(1, 1, 0), d=(10, 5, 15))
    result = ro.audit(problem, X.assign(branch=X.g == "d"), by="g", costs=True)
    table = result.disparity()
    assert table.loc[["b", "c"], ["low", "p_value", "burden_p_value"]].isna().all(axis=None)
    assert table.note.str.startswith("too few to say").tolist() == [False, True, True, False]
    assert table.approval_p_value["b"] < 0.001
    assert table.p_value["d"] == stats.fisher_exact([[5, 15], [20, 20]]).pvalue  # the only test
    assert "reference group has fewer" in result.disparity(reference="b").note["a"]
    unmatched = result.disparity(controls="branch").loc["d"]
    assert np.isnan(unmatched.p_value) and "hardly any" in unmatched.note
    by_age = ro.audit(problem, X.assign(age=X.index), by=X.index < 50).disparity(controls="age")
    assert by_age.p_value.isna().all()


def test_misuse_is_refused(problem):
    X = people(a=(5, 5, 5), b=(5, 5, 5)).assign(is_b=lambda X: X.g == "b")
    result = ro.audit(problem, X, by="g")
    with pytest.raises(ro.SpecError, match="no groups"):
        ro.audit(problem, X).disparity()
    with pytest.raises(ro.SpecError, match="has only 'a'"):
        ro.audit(problem, X[X.g == "a"], by="g").disparity()
    with pytest.raises(ro.SpecError, match="Name one of 'a', 'b'"):
        result.disparity(reference="c")
    for control in ("g", ["use", "is_b"], X.is_b.to_numpy()):
        with pytest.raises(ro.SpecError, match="just as `by` does"):
            result.disparity(controls=control)
    with pytest.raises(ro.DataError, match="not a column"):
        result.disparity(controls=["tenur"])
    with pytest.raises(ro.DataError, match="each of the 30 rows"):
        result.disparity(controls=np.arange(7))


@pytest.mark.parametrize(
    "case", ["no gap", "no gap, two controls interact", "no gap, a control decides recourse"]
)
def test_no_gap_is_seldom_significant(case):
    figures = simulate(case, runs=30)
    assert figures["significant"] <= 0.1 and figures["covered"] >= 0.9


def test_a_gap_of_ten_points_is_found():
    assert simulate("10 points", runs=60)["significant"] >= 0.8
