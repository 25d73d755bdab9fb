"""Audits by several columns, with weights, and with the median cost."""

import json

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.audits.guarantees import weighted_intervals


@pytest.fixture
def people(grid):
    rng = np.random.default_rng(0)
    band = pd.Categorical(rng.choice(["young", "old"], 125), ["young", "middle", "old"])
    return grid.assign(sex=rng.choice(["f", "m", None], 125), band=band, n=rng.integers(0, 7, 125))


@pytest.fixture
def problem(sums):
    return sums([ro.Immutable("a")], least=10)


def test_each_combination_has_the_figures_of_its_own_rows(problem, people):
    table = ro.audit(problem, people, by=["band", "sex"], budget=5, costs=True).groups
    parts = list(people.groupby(["band", "sex"], dropna=False, observed=True))
    assert table.index.names == ["band", "sex"]
    assert list(map(str, table.index)) == [str(key) for key, _ in parts]
    for line, (_, part) in zip(table.itertuples(), parts, strict=True):
        short = 10 - part[["a", "b", "c"]].sum(axis=1)
        can = (part["a"] >= 2) & (short <= 5)
        assert (line.rows, line.ratio_low) == (len(part), can.mean())
        assert line.median_cost == short[can & (short > 0)].median()
    assert "median_cost" not in ro.audit(problem, people, by="sex").groups


def test_the_ways_to_give_several_columns_agree(problem, people):
    X = people[:20]
    expected = ro.audit(problem, X, by=["sex", "a"]).groups
    for by in (("sex", "a"), people[["sex", "a"]][::-1], [X["sex"], "a"]):
        pd.testing.assert_frame_equal(ro.audit(problem, X, by=by).groups, expected)
    assert ro.audit(problem, X, by=["sex"]).groups.index.name == "sex"
    assert ro.audit(problem, X[:2], by=["sex", "a"]).groups.index.names == ["sex", "a"]
    assert list(ro.audit(problem, X[:3], by=["a", "b", "a"]).groups["rows"]) == [2, 1]
    assert ro.audit(problem, X[:0], by=["sex", "a"], weights="n", costs=True).groups.empty


def test_a_whole_weight_counts_as_copies_of_the_row(problem, people):
    settings = {"by": ["sex", "band"], "budget": 5, "costs": True}
    weighted = ro.audit(problem, people, weights="n", **settings)
    copied = ro.audit(problem, people.loc[people.index.repeat(people["n"])], **settings)
    for name in ("ratio", "ratio_refused", "gap"):
        assert getattr(weighted, name) == getattr(copied, name)
    same = ["ratio_low", "ratio_refused_high", "median_cost"]
    pd.testing.assert_frame_equal(weighted.groups[same], copied.groups[same])
    pd.testing.assert_frame_equal(weighted.curve([0, 2, 5, 9]), copied.curve([0, 2, 5, 9]))
    assert list(weighted.groups["weight"]) == list(copied.groups["rows"])
    assert sum(weighted.counts.values()) == len(people)
    assert weighted.interval.low < copied.interval.low  # copies are no further evidence


@pytest.mark.parametrize("weight", [0.1, 1e200])
def test_equal_weights_change_nothing(problem, people, weight):
    X = people.astype({"a": float})
    X.loc[:5, "a"] = np.inf
    settings = {"by": "sex", "costs": True, "on_error": "record"}
    plain = ro.audit(problem, X, **settings)
    weighted = ro.audit(problem, X, weights=np.full(125, weight), **settings)
    pd.testing.assert_frame_equal(weighted.groups[plain.groups.columns], plain.groups)
    assert weighted.gap_interval == pytest.approx(plain.gap_interval)


@pytest.mark.parametrize(("light", "heavy"), [(0.7, 0.7), (0.99, 0.5), (0.5, 0.99), (1.0, 0.9)])
@pytest.mark.parametrize("heavy_rows", [10, 100])
def test_the_weighted_interval_covers_whatever_the_heavy_rows_are_like(light, heavy, heavy_rows):
    rng, rows, weights = np.random.default_rng(0), np.array([1000, heavy_rows]), np.array([1, 20])
    able = rng.binomial(rows, [light, heavy], (4000, 2))
    sums, squares = ((able @ w, 0, rows @ w) for w in (weights, weights**2))
    low, high = weighted_intervals(sums, squares, 20, 0.95)
    truth = np.average([light, heavy], weights=rows * weights)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.95
    assert np.mean(high - low) < 0.25


def test_the_record_and_the_page_keep_groups_and_weights(problem, people, tmp_path):
    X = people.astype({"band": str}).assign(n=people["n"].where(people["sex"] != "f", 0))
    result = ro.audit(problem, X, by=["sex", "band"], weights="n", costs=True, held_out=True)
    result.to_json(tmp_path / "audit.json")
    saved = ro.Audit.from_json(tmp_path / "audit.json")
    assert json.loads((tmp_path / "audit.json").read_text())["format_version"] == 3
    pd.testing.assert_frame_equal(saved.groups, result.groups)
    assert (repr(saved), saved.gap_interval) == (repr(result), result.gap_interval)
    assert "about 95% confidence" in repr(saved)
    result.to_html(tmp_path / "audit.html", explain=False)
    text = (tmp_path / "audit.html").read_text(encoding="utf-8")
    for words in ("By sex and band", "(missing) ·", "Median cost", "weighted by “n”"):
        assert words in text
    assert "nan" not in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"by": ["sex", "bnd"]}, "Did you mean 'band'"),
        ({"by": ["sex", "sex"]}, "two columns named 'sex'"),
        ({"by": ["sex", np.zeros(3)]}, "one value for each of the 125 rows"),
        ({"weights": "m"}, "weights='m' is not a column"),
        ({"weights": "band"}, "row 0: the weight is 'old'"),
        ({"weights": [1] * 124 + [-1]}, "row 124: the weight is -1"),
        ({"weights": [1] * 124 + [None]}, "row 124: the weight is missing"),
        ({"weights": np.zeros(125)}, "All weights are 0"),
    ],
)
def test_bad_groups_and_weights_are_named(problem, people, arguments, complaint):
    with pytest.raises(ro.DataError, match=complaint):
        ro.audit(problem, people, **arguments)
