"""What the public names promise, on problems small enough to work out by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import recopt as ro
from recopt import delta, new, old

REST = {"a": 0, "b": 0, "c": 0}


@pytest.fixture
def problem(scorecard, grid):
    return ro.Problem(scorecard(10.5, a=1, b=1), grid, target=1, cost=ro.L1())


@pytest.mark.parametrize(
    "text",
    [
        "Immutable('a', 'b')",
        "ActionBox('a', 0, 5000)",
        "Bounds('a', None, 2.5)",
        "OneHot('a', 'b', name='c')",
        "Special('a', codes=[-9, -8])",
        "Transitions('a', {'u': ['v']})",
        "MaxChanges(2, among=['a'])",
        "Link('a', 'b', rate=0.5)",
        "new('a') + 2 * delta('b') <= 0.2 * old('c')",
        "If(new('a') == 'u', then=2 * (new('b') - 1) >= 3)",
        "L1(scale='mad', weights={'a': 2}) + 0.1 * L0() + Hinge('a', 'up')",
        "Probability(1, at_most=0.3)",
    ],
)
def test_specifications_print_as_written_and_are_frozen_values(text):
    thing = eval(text, vars(ro))
    assert repr(thing) == text
    assert {thing} == {pickle.loads(pickle.dumps(thing))}
    with pytest.raises(AttributeError, match="frozen"):
        thing.name = "b"


def test_a_row_may_keep_breaking_a_comparison_but_not_by_more(problem):
    with pytest.warns(ro.RecoptWarning, match=r"\d+ break new\('a'\) <= new\('c'\)"):
        problem = problem.replace(rules=[new("a") <= new("c")])
    points = pd.DataFrame({"a": [5, 6, 6, 4], "b": 0, "c": [2, 2, 3, 2]})
    assert ro.verify(problem, {"a": 5, "b": 0, "c": 2}, points).allowed.tolist() == [
        True,
        False,
        True,
        True,
    ]


def test_verify_lists_the_rules_as_written_and_the_defaults(problem):
    rules = [ro.Immutable("b", "c"), ro.Step("a", 2), delta("a") <= 0.5 * old("a") + 20]
    checked = ro.verify(
        problem.replace(rules=rules), REST, {"a": [10, 12, 2.5], "b": [1, 0, 0], "c": [0] * 3}
    )
    assert checked.broken.tolist() == [
        [rules[0]],
        [ro.Bounds("a", 0, 10)],
        [rules[1], ro.Integer("a")],
    ]
    assert checked.accepted.tolist() == [True, True, False]
    assert checked.cost.tolist() == pytest.approx([1.1, 1.2, 0.25])


def test_a_budget_holds_to_rounding(scorecard):
    X = pd.DataFrame({"a": [0.1, 0.2, 0.4, 0.9]})
    rules = [ro.Step("a", 0.1)]
    problem = ro.Problem(scorecard(0.35, a=1), X, target=1, rules=rules, cost=ro.LInf(scale=None))
    assert ro.solve(problem, X[:1], budget=0.3)[0].changes == {"a": (0.1, 0.4)}
    refused = ro.solve(problem, X[:1], budget=0.29)[0]
    assert (refused.status, refused.cost, refused.lower_bound) == ("infeasible", np.inf, 0.29)


@pytest.mark.parametrize("backend", ["auto", "pulp", "enumerate"])
def test_a_margin_is_cleared_and_changes_nobodys_need(problem, backend):
    rows = [REST, {"a": 10, "b": 1, "c": 0}]
    far, near = ro.solve(problem, rows, margin=0.4, backend=backend)
    assert far.score_after >= 0.9 and far.cost == pytest.approx(1.3) and "0.4" in far.reason
    assert near.status == "accepted" and near.score_before < 0.9


def test_a_default_risk_cutoff_reports_scores_on_that_scale(problem):
    risky = problem.replace(target=ro.Probability(0, at_most=0.1))
    solution = ro.solve(risky, REST)[0]
    assert solution.score_before > 0.99 and solution.score_after <= 0.1
    assert risky.compiled.models[0].reading is problem.compiled.models[0].reading


def test_bounds_are_the_reachable_box(problem, grid):
    problem = problem.replace(
        rules=[ro.Immutable("c"), ro.Increase("b"), ro.Step("a", 2)], cost=ro.LInf()
    )
    low, high = problem.bounds({"a": 5, "b": 8, "c": 1}, budget=0.3)
    assert (low.to_numpy().tolist(), high.to_numpy().tolist()) == ([[3, 8, 1]], [[7, 10, 1]])


@pytest.mark.parametrize("backend", ["search", "ortools", "pulp", "enumerate"])
def test_a_max_type_cost_gives_no_needless_change(grid, backend):
    model = RandomForestClassifier(8, max_depth=4, random_state=0).fit(
        grid, 3 * grid.a + grid.b > 24
    )
    problem, X = ro.Problem(model, grid, target=True), grid[:14]
    points = ro.solve(problem, X, backend=backend).points
    for name in grid:
        undone = points.assign(**{name: X[name]})[points[name] != X[name]]
        assert undone.empty or not model.predict(undone).any()


@pytest.mark.parametrize("backend", ["auto", "ortools", "pulp", "cvxpy"])
def test_open_bounds_reach_past_the_data(scorecard, grid, backend):
    rules = [ro.Bounds("a", None, None), ro.Immutable("b")]
    problem = ro.Problem(scorecard(500.5, a=1, b=1), grid, target=1, rules=rules, cost=ro.L1())
    solution = ro.solve(problem, REST, backend=backend)[0]
    assert solution.status == "optimal" and solution.changes == {"a": (0, 501)}


def test_a_tie_at_the_best_corner_is_proved_infeasible(scorecard):
    X = pd.DataFrame({"a": [0.0, 0.5], "b": [0.25, 1.5]})
    assert (
        ro.solve(ro.Problem(scorecard(2, a=1, b=1), X, target=1), X[:1])[0].status == "infeasible"
    )


def test_query_columns_are_matched_by_name_and_the_index_is_kept(problem, grid):
    X = grid[:6].set_axis(list("zzyyxx")).assign(extra="kept out")
    solutions = ro.solve(problem, X[["extra", "c", "b", "a"]])
    assert list(solutions.points.columns) == list("abc") and list(solutions.points.index) == list(
        "zzyyxx"
    )
    assert list(solutions) == list(ro.solve(problem, grid[:6].to_numpy()))
    assert solutions[-1] == solutions[2:][3] == ro.solve(problem, grid.iloc[5])[0]


def test_a_problem_is_frozen_and_pickles(problem, grid):
    with pytest.raises(AttributeError, match="replace"):
        problem.cost = ro.L0()
    assert list(ro.solve(pickle.loads(pickle.dumps(problem)), grid[:5])) == list(
        ro.solve(problem, grid[:5])
    )


def test_an_audit_counts_rows_ratios_and_groups(problem):
    X = pd.DataFrame({"a": [10, 5, 0, 0], "b": [5, 5, 0, 1], "c": 0, "sex": list("ffmm")})
    result = ro.audit(problem, X, budget=0.3, by="sex")
    assert result.ratio == (0.5, 0.5) and result.ratio_refused == (1 / 3, 1 / 3)
    assert result.counts["infeasible"] == 2 and result.groups.ratio_low.to_dict() == {
        "f": 1,
        "m": 0,
    }


def test_a_users_pulp_solver_is_run_with_no_gap(problem):
    import pulp

    if "PULP_CBC_CMD" not in pulp.listSolvers():
        pytest.skip("this PuLP does not bundle CBC")
    solution = ro.solve(problem, REST, backend=ro.backends.PuLP("pulp_cbc_cmd"))[0]
    assert solution.status == "optimal" and solution.cost == pytest.approx(1.1)


def test_german_credit_is_the_published_table():
    german = ro.datasets.german_credit()
    assert german.X.shape == (1000, 20) and not german.X.isna().any(axis=None)
    assert (german.y == german.target).sum() == 700 and (german.X.sex == "female").sum() == 310
    assert "Hofmann" in german.credit and set(german.labels) == set(german.X)


@pytest.mark.parametrize("backend", ["auto", "pulp", "enumerate"])
def test_a_follower_may_act_only_to_stay_where_it_is(scorecard, grid, backend):
    rules = [ro.Link("a", "b"), ro.Allowed("b", []), ro.Immutable("c")]
    problem = ro.Problem(scorecard(2.5, a=1), grid, target=1, rules=rules, cost=ro.L1())
    assert ro.solve(problem, REST, backend=backend)[0].changes == {"a": (0, 3)}
    limited = problem.replace(rules=[*rules, ro.MaxChanges(1)])
    assert ro.solve(limited, REST, backend=backend)[0].status == "infeasible"


@pytest.mark.parametrize("backend", ["ortools", "pulp"])
def test_a_tie_is_cut_off_when_a_real_feature_follows_a_grid(scorecard, grid, backend):
    rules = [ro.Real("b"), ro.Link("a", "b", 0.25), ro.Step("b", 0.25), ro.Bounds("b", 0, 1)]
    problem = ro.Problem(scorecard(0.3, a=0.1, b=0), grid, target=1, rules=rules, cost=ro.L1())
    expected = ro.solve(problem, REST, backend="enumerate")[0]
    solution = ro.solve(problem, REST, backend=backend)[0]
    assert solution.status == "optimal" and solution.cost == pytest.approx(expected.cost)


@pytest.mark.parametrize(("start", "limit", "end"), [(0.1, 0.3, 0.4), (0.7, 0.1, 0.8)])
def test_an_action_box_reaches_its_end_whichever_way_the_sum_rounds(scorecard, start, limit, end):
    X, box = pd.DataFrame({"a": [0.05, 2.0], "b": [0.0, 0.5]}), ro.ActionBox("a", 0, limit)
    model, row = scorecard(end - 0.01, a=1, b=0.1), {"a": start, "b": 0}
    stepped = ro.Problem(model, X, target=1, rules=[box, ro.Step("a", 0.1)], cost=ro.L1())
    assert ro.solve(stepped, row)[0].changes == {"a": (start, end)}
    free = stepped.replace(rules=[box], target=ro.Probability(1, above=0.51))
    assert ro.solve(free, row).points.a.item() - start == pytest.approx(limit)
    assert ro.solve(free, row).points.a.item() - start <= limit
