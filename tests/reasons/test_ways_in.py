"""Reasons under branching policies: the nearest way in, binding limits, and several models."""

import itertools
import operator

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import recopt as ro
from recopt import new
from recopt.explanations.reasons import failures, ranked
from recopt.problem.query import read_query
from tests.reasons.test_lines import OTHER, SCORE, X, scoring, told

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "use": RNG.integers(0, 101, 2000),
        "tenure": RNG.integers(0, 200, 2000),
        "inquiries": RNG.integers(0, 6, 2000),
        "amount": RNG.integers(5, 101, 2000) * 1000,
    }
)
RISK = LogisticRegression(C=1e-4).fit(LOANS[["use", "tenure"]], LOANS.tenure > 2 * LOANS.use)
POOR = {"use": 50, "tenure": 80, "inquiries": 0, "amount": 10_000}
FAIR = POOR | {"tenure": 115}


def chance(**limits):
    return ro.Accepts(RISK, ro.Probability(True, **limits))


def lines_of(policy, row, data=LOANS, k=4):
    problem = ro.Problem(policy, data)
    return ranked(problem, read_query(problem.compiled, row), k).by_row[0]


def limits(lines):
    parts = [part for line in lines for part in line.parts if part.comparison is not None]
    return [(part.feature, part.value, part.sense, part.limit) for part in parts]


def shortfalls(table):
    return dict(zip(table.reason, table.shortfall, strict=True))


GRADES = {
    "A": ro.AllOf(chance(at_least=0.99), new("amount") <= 50_000),
    "B": ro.AllOf(chance(at_least=0.5), new("amount") <= 20_000),
}


@pytest.mark.parametrize("grades", [ro.AnyOf(*GRADES.values()), ro.Tiers(GRADES)])
def test_an_amount_is_blamed_only_where_it_is_over_the_limit_of_the_nearest_grade(grades):
    policy = ro.AllOf(chance(at_least=0.5), grades.named("over the limit"))
    assert {line.name for line in lines_of(policy, POOR)} == {"use", "tenure"} & {
        line.name for line in lines_of(chance(at_least=0.5), POOR)
    }
    lines = lines_of(policy, FAIR | {"amount": 60_000})
    assert [line.name for line in lines] == ["over the limit"]
    assert limits(lines) == [("amount", 60_000, "<=", 20_000)]


def test_of_two_limits_that_apply_the_binding_one_is_given_once():
    policy = ro.AllOf(
        chance(at_least=0.5),
        ro.If(chance(below=0.999), then=new("amount") <= 50_000).named("limit B"),
        ro.If(chance(below=0.99), then=new("amount") <= 20_000).named("limit C"),
        ro.If(chance(below=0.1), then=new("amount") <= 10_000).named("limit D"),
    )
    lines = lines_of(policy, FAIR | {"amount": 60_000})
    assert [line.name for line in lines] == ["limit C"]
    assert limits(lines) == [("amount", 60_000, "<=", 20_000)]


@pytest.mark.parametrize("conditions", list(itertools.permutations(["segment", "everyone"])))
def test_an_if_that_repeats_a_cutoff_does_not_change_the_reasons(conditions):
    by_name = {"segment": ro.If(new("a") >= 2, then=SCORE), "everyone": SCORE}
    problem = ro.Problem(ro.AllOf(*(by_name[name] for name in conditions)), X)
    found = ro.reasons(problem, {"a": 2, "b": 0, "c": 0, "d": 0}, reference="all")
    # The row's `a` is the mean of `data`, and falls short only of the segment's.
    assert shortfalls(found) == pytest.approx({"b": 2})


@pytest.mark.parametrize("name", ["scorecard", None])
def test_a_second_model_is_explained_by_its_features(name):
    card = ro.Accepts(LogisticRegression().fit(LOANS[["inquiries"]], LOANS.inquiries < 3), True)
    policy = ro.AllOf(ro.Accepts(RISK, True), card.named(name) if name else card)
    assert [line.name for line in lines_of(policy, FAIR | {"inquiries": 5})] == ["inquiries"]
    both = lines_of(policy, POOR | {"inquiries": 5})
    assert {line.kind for line in both} == {"factor"}
    assert both[0].name == "inquiries" and {"use", "tenure"} & {line.name for line in both}


@pytest.mark.parametrize(
    ("conditions", "value", "expected"),
    [
        ([new("c") < 3, new("c") <= 3], 4, ("<", 3)),
        ([new("c") <= 3, new("c") < 3], 4, ("<", 3)),
        ([-2 * new("c") >= -6, new("c") <= 2], 4, ("<=", 2)),
        ([new("c") >= 1, new("c") >= 2], np.nan, (">=", 2)),
        ([new("c") >= 2, new("c").isin([1, 3, 4]), new("c") != 4], 0, ("in", (3,))),
    ],
)
def test_the_binding_limit(conditions, value, expected):
    (found,) = limits(lines_of(ro.AllOf(*conditions), {"c": value}, X))
    assert found[2:] == expected


def test_categories_and_sums():
    data = X.assign(home=np.resize(["own", "rent", "none"], len(X)))
    policy = ro.AllOf(new("home") != "none", new("home").isin(["own", "none"]))
    assert limits(lines_of(policy, {"home": "rent"}, data)) == [("home", "rent", "in", ("own",))]
    policy = ro.AllOf(new("a") + new("b") >= 2, new("a") + new("b") >= 3)
    (line,) = lines_of(policy, {"a": 0, "b": 0}, data)
    assert line.name == "new('a') + new('b') >= 3" and line.parts[0].feature is None


def test_misses_are_compared_by_the_share_of_data_and_not_by_their_units():
    policy = ro.AnyOf(new("inquiries") <= 2, new("amount") <= 20_000)
    assert limits(lines_of(policy, {"inquiries": 5, "amount": 25_000}))[0][0] == "amount"
    assert limits(lines_of(policy, {"inquiries": 3, "amount": 90_000}))[0][0] == "inquiries"


def test_a_branch_is_judged_together_with_the_rest_of_the_policy():
    # The score is failed in any case, so the branch that only asks more of it adds no failure.
    higher = ro.Accepts(SCORE.model, ro.Score(at_least=10))
    assert list(told(ro.AllOf(SCORE, ro.AnyOf(new("c") >= 1, higher))).reason) == ["a", "b"]
    for floor in (new("c") >= 3, ro.If(new("a") <= 1, then=new("c") >= 3)):
        policy = ro.AllOf(floor, ro.AnyOf(new("c") <= 2, new("d") >= 4))
        assert list(told(policy, c=3).reason) == ["new('d') >= 4"]


def test_many_independent_choices_are_each_settled():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (200, 24))).add_prefix("x")
    pairs = [ro.AnyOf(new(f"x{i}") >= 9, new(f"x{i + 12}") >= 9) for i in range(12)]
    near = [f"x{i + 12 * (i % 2)}" for i in range(12)]
    row = dict.fromkeys(data, 0) | dict.fromkeys(near, 8)
    assert {each[0] for each in limits(lines_of(ro.AllOf(*pairs), row, data))} == set(near)


def test_shares_of_several_models_add_up_and_one_model_keeps_its_scale():
    second = scoring(500, b=100, c=300)
    problem = ro.Problem(ro.AllOf(SCORE, second), X)
    row = {"a": 0, "b": 0, "c": 0}
    expected = {"a": 2 / 3, "b": 1 / 3 + 1 / 4, "c": 3 / 4}
    assert shortfalls(ro.reasons(problem, row, reference="all")) == pytest.approx(expected)
    alone = ro.reasons(problem, row | {"a": 4}, reference="all")
    assert shortfalls(alone) == pytest.approx({"b": 200, "c": 600})


def test_each_refusing_model_has_a_line_however_small_k_is():
    policy = ro.AllOf(SCORE, OTHER, (new("d") <= 3).named("few"))
    assert list(told(policy, 1, d=4).reason) == ["few", "c", "a"]


def test_two_cut_offs_on_one_model_count_once_and_the_stricter_sets_the_reference():
    strict = ro.Accepts(RISK, ro.Probability(False, at_most=0.1))
    both = ro.reasons(ro.Problem(ro.AllOf(ro.Accepts(RISK, True), strict), LOANS), POOR)
    assert shortfalls(both) == shortfalls(ro.reasons(ro.Problem(strict, LOANS), POOR))


@pytest.mark.parametrize("then", [new("d") < 0, new("d") >= 3])
def test_a_guard_whose_then_is_no_way_in_is_explained_by_what_sets_it_off(then):
    policy = ro.AllOf(new("d") <= 2, ro.If(OTHER.named("fraud"), then=then))
    assert shortfalls(told(policy, c=4)) == pytest.approx({"c": 3})


def test_a_guard_that_is_a_band_is_left_at_its_nearer_end():
    band = ro.Accepts(OTHER.model, ro.Score(at_least=0.5, at_most=3.5))
    policy = ro.If(band, then=new("d") < 0)
    assert shortfalls(told(policy, c=1)) == pytest.approx({"c": 1})
    assert shortfalls(told(policy, c=3)) == pytest.approx({"c": 1})


def test_a_row_that_beats_the_best_rows_is_told_what_could_be_better():
    data = pd.DataFrame({"a": [4, 0, 0, 3], "b": [0, 4, 0, 3]})
    model = LinearRegression().fit(data, data.a + data.b)
    problem = ro.Problem(ro.Accepts(model, ro.Score(at_least=20)).named("score"), data)
    assert shortfalls(ro.reasons(problem, {"a": 4, "b": 3})).keys() == {"b"}
    assert shortfalls(ro.reasons(problem, {"a": 3, "b": 3})) == pytest.approx({"a": 1, "b": 1})
    assert list(ro.reasons(problem, {"a": 4, "b": 4}).reason) == ["cut-off out of reach"]


def random_policy(rng, depth):
    """A policy, and a function from a row to its ways in: lists of (subject, sense, limit)."""
    kind = rng.choice(["leaf", "all", "any", "if"], p=[0.1, 0.35, 0.35, 0.2]) if depth else "leaf"
    if kind == "leaf":
        subject = str(rng.choice([*"abcd", "score"]))
        sense = operator.ge if subject == "score" or rng.random() < 0.7 else operator.le
        if subject == "score":
            limit = int(rng.integers(2, 11))
            leaf = ro.Accepts(SCORE.model, ro.Score(at_least=limit - 0.5))
        else:
            limit = int(rng.integers(1, 4))
            leaf = sense(new(subject), limit)
        return leaf, lambda row: [[(subject, sense, limit)]]
    if kind == "if":
        name = str(rng.choice([*"abcd"]))
        then, ways = random_policy(rng, depth - 1)
        return ro.If(new(name) <= 2, then=then), lambda row: ways(row) if row[name] <= 2 else [[]]
    parts, ways = zip(*(random_policy(rng, depth - 1) for _ in range(2)), strict=True)
    if kind == "all":
        return ro.AllOf(*parts), lambda row: [a + b for a in ways[0](row) for b in ways[1](row)]

    def either(row):
        found = ways[0](row) + ways[1](row)
        return found if all(failed_in(way, row) for way in found) else [[]]

    return ro.AnyOf(*parts), either


def failed_in(way, row):
    """By subject, the failed limit that is farthest from the row."""
    farthest_last = sorted(way, key=lambda each: abs(each[2] - row[each[0]]))
    return {name: limit for name, sense, limit in farthest_last if not sense(row[name], limit)}


def is_possible(way):
    return all(
        any(
            all(sense(value, limit) for name, sense, limit in way if name == subject)
            for value in range(13)
        )
        for subject, _, _ in way
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_policies_against_every_way_in(seed):
    policy, ways_of = random_policy(np.random.default_rng(seed), 3)
    problem = ro.Problem(policy, X)
    rows = X[seed % 7 :: 7].assign(score=2 * X.a + X.b)
    found = failures(problem, read_query(problem.compiled, rows[[*"abcd"]]))
    for row, failed in zip(rows.to_dict("records"), found, strict=True):
        given = {feature: limit for feature, _, _, limit in limits(failed.requirements)}
        if failed.models:
            (demand,) = failed.models
            given["score"] = demand.accepts.target.cutoff + 0.5
        ways = list(filter(is_possible, ways_of(row)))
        if not ways:
            continue
        options = [failed_in(way, row) for way in ways]
        assert given in options and len(given) == min(map(len, options))
        for other in options:
            if other != given and other.keys() == given.keys():
                misses = [((other[n] - row[n]) / (given[n] - row[n])) for n in given]
                assert not all(0 < each <= 1 for each in misses)


def test_a_rows_reasons_do_not_depend_on_the_other_rows():
    policy = ro.AllOf(ro.Tiers(GRADES), ro.AnyOf(new("inquiries") <= 2, new("tenure") >= 150))
    problem = ro.Problem(policy, LOANS)
    together = ranked(problem, read_query(problem.compiled, LOANS[:40])).by_row
    alone = [ranked(problem, read_query(problem.compiled, LOANS[k : k + 1])) for k in range(40)]
    assert together == list(itertools.chain.from_iterable(each.by_row for each in alone))
    assert [bool(lines) for lines in together] == list(~problem.accepts(LOANS[:40]))
