import pickle
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from formulations.set_cover import cheapest_flips
from recopt.backends.mip.solvers.base import SolverResult
from recopt.learn.cover import cover_method, solve_cover
from recopt.learn.cover_program import Cover
from tests.learn.cases import lending, random_case

RULES = [ro.Immutable("age")]


def lending_problem(leaves=12):
    X, y = lending(0, 800)
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(X, y)
    return ro.Problem(tree, X, target=1, rules=RULES), X, y


@pytest.mark.parametrize("seed", range(14))
def test_exact_relabeling_equals_brute_force(seed):
    if seed % 2:
        case = random_case(seed, rows=80)
        tree = ro.RecourseTreeClassifier(
            **case.terms, recourse_weight=0, criterion="gini", max_depth=4
        )
    else:
        case = random_case(seed, rows=80, kinds=("number", "one_hot"))
        tree = DecisionTreeClassifier(max_leaf_nodes=16, random_state=0)
    tree.fit(case.X[:60], case.y[:60])  # so that on all rows, some flips cost nothing or less
    case.terms["budget"], max_risk = 0.25, [0.0, 0.05, 0.15][seed % 3]
    points, owner = case.reachable()
    target, leaves, before = case.terms["target"], tree.apply(points), pickle.dumps(tree)
    accepting = set(leaves[tree.predict(points) == target])
    signs = np.where(case.y == target, -1, 1)
    costs = {leaf: signs[leaves[:80] == leaf].sum() for leaf in set(leaves) - accepting}
    least, _ = cheapest_flips(
        [set(leaves[owner == n]) for n in range(80)], accepting, costs, max_risk
    )
    best = 1 - tree.score(case.X, case.y) + least / 80
    for backend in ("ortools", "pulp", "greedy"):
        found = ro.relabel(
            case.problem(tree), case.X, case.y, budget=0.25, max_risk=max_risk, backend=backend
        )
        helped = set(owner[found.model.predict(points) == target])
        assert 1 - len(helped) / 80 == pytest.approx(found.risk) and found.risk <= max_risk
        assert found.error == pytest.approx(1 - found.model.score(case.X, case.y))
        assert found.lower_bound - 1e-12 <= best <= found.error + 1e-12
        assert found.status == ("feasible" if backend == "greedy" else "optimal")
        assert backend == "greedy" or found.error == pytest.approx(best) == found.lower_bound
    assert pickle.dumps(tree) == before


@pytest.mark.parametrize("seed", range(10))
def test_any_leaf_may_flip_and_only_then_is_the_least_possible_claimed(seed):
    case = random_case(seed, rows=80, kinds=("number", "one_hot"))
    tree = DecisionTreeClassifier(max_leaf_nodes=9, random_state=0)
    if seed % 2:
        tree = ro.RecourseTreeClassifier(**case.terms, criterion="gini", max_depth=3)
    target, max_risk = case.terms["target"], [0.0, 0.1, 0.3][seed % 3]
    tree.fit(case.X, np.where(np.arange(80) % 3, case.y, target))  # too lenient
    points, owner = case.reachable()
    leaves, signs = tree.apply(points), np.where(case.y == target, -1, 1)
    costs = {leaf: signs[leaves[:80] == leaf].sum() for leaf in set(leaves)}
    least, _ = cheapest_flips([set(leaves[owner == n]) for n in range(80)], set(), costs, max_risk)
    best = np.mean(case.y == target) + least / 80
    terms = {"budget": case.terms["budget"], "max_risk": max_risk}
    for flip, backend in product(("refusing", "any"), ("auto", "greedy")):
        found = ro.relabel(case.problem(tree), case.X, case.y, **terms, flip=flip, backend=backend)
        changed = found.model.predict(points) != tree.predict(points)
        assert set(found.flipped) == set(leaves[changed])
        for model, risk in ((tree, found.risk_before), (found.model, found.risk)):
            helped = set(owner[model.predict(points) == target])
            assert 1 - len(helped) / 80 == pytest.approx(risk)
        assert found.risk <= max_risk
        assert found.error == pytest.approx(1 - found.model.score(case.X, case.y))
        assert found.lower_bound <= best + 1e-12 or not found.covers_any_flip
        assert found.error == pytest.approx(best) or "the least possible" not in str(found)
        assert "the least possible" in str(found) or (flip, backend) != ("any", "auto")


@pytest.mark.parametrize("backend", ["ortools", "pulp"])
@pytest.mark.parametrize("unit", [1.0, 0.37, 1e-8])
def test_covers_that_greedy_misses_are_solved(backend, unit):
    misses = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        members = (rng.random((40, 9)) < 0.2) | np.eye(9, dtype=bool)[rng.integers(9, size=40)]
        costs = rng.integers(3, 9, 9) * unit
        sets = [set(np.flatnonzero(line)) for line in members]
        least, _ = cheapest_flips(sets, set(), dict(enumerate(costs)), 0.2)
        cover = Cover.of(
            scipy.sparse.csr_array(members * 1.0), np.full(40, unit), costs, 8.5 * unit
        )
        choice = solve_cover(cover, cover_method(backend, "backend"), 10)
        assert choice.status == "optimal" and cover.holds(choice.chosen)
        assert costs[choice.chosen].sum() / unit == pytest.approx(least / unit)
        misses += costs[solve_cover(cover, None, 10).chosen].sum() > least * 1.001
    assert misses > 0


def test_a_solver_out_of_time_proves_nothing():
    class Stalled(ro.backends.ORTools):
        def solve_program(self, program, seconds, watch):
            return SolverResult(None, -np.inf, False)

    problem, X, y = lending_problem()
    found = ro.relabel(problem, X, y, budget=0.1, max_risk=0.1, backend=Stalled())
    assert found.status == "feasible" and found.risk <= 0.1 and found.lower_bound < found.error


def test_a_pipeline_is_relabeled_in_the_users_columns():
    data = ro.datasets.german_credit()
    labelled = list(data.X.select_dtypes("category"))
    encoder = make_column_transformer((OneHotEncoder(), labelled), remainder=StandardScaler())
    model = make_pipeline(encoder, DecisionTreeClassifier(max_depth=6, random_state=0))
    terms = {"target": "good", "rules": data.rules}
    problem = ro.Problem(model.fit(data.X, data.y), data.X, **terms)
    found = ro.relabel(problem, data.X, data.y, budget=0.1, max_risk=0.02)
    for model, risk in ((problem.model, found.risk_before), (found.model, found.risk)):
        ratio = ro.audit(ro.Problem(model, data.X, **terms), data.X, budget=0.1).ratio
        assert 1 - ratio.low == pytest.approx(risk)
    assert found.risk <= 0.02 < found.risk_before
    assert "the least possible" in str(found)


@pytest.mark.parametrize("method", ["greedy", "ortools", "pulp"])
def test_the_tree_meets_its_own_limit(method):
    X, y = lending(0, 600)
    tree = ro.RecourseTreeClassifier(rules=RULES, budget=0.15, max_risk=0.1, relabel=method).fit(
        X, y
    )
    assert len(tree.flipped_) and tree.recourse_risk_ <= 0.1
    assert ro.recourse_scorer(tree, X) == pytest.approx(1 - tree.recourse_risk_)


def test_too_few_rows_for_a_promise_says_how_many_would_do():
    problem, X, y = lending_problem()
    terms = {"budget": 0.2, "max_risk": 0.1, "pac_confidence": 0.95}
    with pytest.raises(
        ro.DataError, match="at least 566 held-out rows"
    ):  # (12 ln 2 + ln 20) / 0.02
        ro.relabel(problem, *lending(1, 565), **terms)
    assert ro.relabel(problem, *lending(1, 566), **terms).risk == 0
    with pytest.raises(ro.DataError, match="also in the problem's `data`"):
        ro.relabel(problem, X, y, **terms)
    with pytest.raises(ro.DataError, match=r"at least \d+ held-out rows, and there are 240"):
        ro.RecourseTreeClassifier(**terms).fit(X, y)


def test_held_out_rows_play_no_part_in_growing():
    X, y = lending(0, 2000)
    X["town"] = pd.Series(np.arange(2000) % 3).astype(str).mask(X.index < 12, X.index.astype(str))
    rules = [*RULES, ro.Categorical("town")]
    terms = {"rules": rules, "budget": 0.1, "max_depth": 3, "recourse_weight": 0}
    tree = ro.RecourseTreeClassifier(
        **terms, max_risk=0.25, pac_confidence=0.9, random_state=0
    ).fit(X, y)
    held = X.index.isin(tree.validation_rows_)
    alone = ro.RecourseTreeClassifier(**terms).fit(X[~held], y[~held])
    assert np.array_equal(tree.tree_.threshold, alone.tree_.threshold, equal_nan=True)
    margin = np.sqrt((tree.get_n_leaves() * np.log(2) + np.log(10)) / (2 * 600))
    assert 1 - ro.audit(tree.to_problem(X[~held]), X[held], budget=0.1).ratio.low <= 0.25 - margin
    assert alone.recourse_risk_ > 0.25


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"max_risk": 30}, "max_risk"),
        ({"flip": "all"}, "'any'"),
        ({"budget": -1}, "budget"),
        ({"backend": "search"}, "'greedy'"),
        ({"pac_confidence": 95}, "pac_confidence"),
        ({"pac_confidence": 0.9, "max_risk": 0}, "No number of rows"),
        ({"y": ["yes"] * 800}, "classes"),
        ({"y": [1]}, "one label a row"),
    ],
)
def test_bad_arguments_are_named(given, named):
    problem, X, y = lending_problem()
    with pytest.raises(ro.RecoptError, match=re.escape(named)):
        ro.relabel(problem, X, **{"y": y, "budget": 0.2, "max_risk": 0.1} | given)


def test_what_cannot_be_relabeled_is_named():
    problem, X, y = lending_problem()
    problems = {
        "RandomForestClassifier": ro.Problem(RandomForestClassifier(2).fit(X, y), X, target=1),
        "MaxChanges": problem.replace(rules=[ro.MaxChanges(1)]),
        "L1": problem.replace(cost=ro.L1()),
        "Probability": problem.replace(target=ro.Probability(1, at_least=0.7)),
    }
    for named, each in problems.items():
        with pytest.raises(ro.RecoptError, match=named):
            ro.relabel(each, X, y, budget=0.2, max_risk=0.1)


@pytest.mark.parametrize("budget", [None, np.inf, 100])
def test_a_move_of_infinite_cost_is_no_recourse_under_any_budget(budget):
    def at_most_two_steps(name, old, new):
        return abs(new - old) if abs(new - old) <= 2 else np.inf

    X = pd.DataFrame({"a": np.arange(100) % 10})
    y = (X.a >= 7).astype(int)  # so 5 and 6 have recourse, and 0 to 4 have none
    cost = ro.Separable(at_most_two_steps, combine="max")
    learner = ro.RecourseTreeClassifier(cost=cost, budget=budget, recourse_weight=0).fit(X, y)
    assert learner.recourse_risk_ == 0.5
    problem = ro.Problem(DecisionTreeClassifier().fit(X, y), X, target=1, cost=cost)
    relabeled = ro.relabel(problem, X, y, budget=budget, max_risk=0.1, backend="greedy")
    assert (relabeled.risk_before, relabeled.risk) == (0.5, 0.0)
    assert (relabeled.model.predict(X) == 1).all()
