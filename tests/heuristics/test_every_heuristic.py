"""One table of checks for all heuristics: rules, budget, margin, time, seeds and odd rows."""

import pickle
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import recopt as ro
from recopt import backends
from recopt.backends.threads import ThreadPool

MAKERS = {
    "dear": lambda: backends.DEAR(steps=60),
    "wachter": lambda: backends.Wachter(max_steps=60, distance_weights=[1, 0.1]),
    "revise": lambda: backends.Revise(steps=150, max_steps=60, learning_rate=0.02),
    "cchvae": lambda: backends.CCHVAE(steps=150, samples=50, learning_rate=0.02),
    "growing_spheres": lambda: backends.GrowingSpheres(samples=40),
    "face_knn": lambda: backends.Face("knn"),
    "tweak": backends.FeatureTweaking,
}
RULES = {
    "each feature": [
        ro.Immutable("age"),
        ro.Increase("income"),
        ro.Step("debt", 0.25),
        ro.ActionBox("cards", -2, 0),
        ro.Transitions("job", {"none": ["part"], "part": ["full"]}),
    ],
    "joint": [
        ro.Immutable("owner"),
        ro.MaxChanges(2),
        ro.Indirect("age"),
        ro.Link("cards", "age", -1),
        ro.delta("income") <= -ro.delta("debt") + 1,
        ro.If(ro.delta("income") >= 2, then=ro.new("job") == "full"),
    ],
}


@pytest.fixture(scope="module", params=MAKERS)
def case(request, loans):
    """A backend, and a problem that it takes."""
    if request.param in ("dear", "wachter", "revise", "cchvae"):
        pytest.importorskip("torch")
    problem = loans.problem
    if request.param == "tweak":
        forest = loans.fitted(RandomForestClassifier(9, max_depth=6, random_state=0))
        problem = ro.Problem(forest, loans.X, target=1, cost=ro.L1())
    return MAKERS[request.param](), problem, loans.X[~problem.accepts(loans.X)][:12]


def test_budget_and_margin_are_kept(case, verified):
    backend, problem, X = case
    free = ro.solve(problem, X, backend=backend)
    assert verified(problem, X, free).all()
    budget = float(np.median(free.cost))
    capped = ro.solve(problem, X, backend=backend, budget=budget, time_limit=np.inf)
    found = verified(problem, X, capped)
    assert found.any()
    assert (capped.cost[found] <= budget + 1e-9).all()
    clear = ro.solve(problem, X, backend=backend, margin=0.2)
    found = verified(problem, X, clear)
    assert found.mean() > 0.8
    assert (problem.score(clear.points)[found] >= 0.7).all()


def test_threads_and_pickling_change_nothing(case, monkeypatch):
    backend, problem, X = case
    monkeypatch.setattr(type(backend), "chunk_rows", 6)
    first = ro.solve(problem, X, backend=backend, random_state=3)
    copy = pickle.loads(pickle.dumps(backend))
    second = ro.solve(problem, X, backend=copy, random_state=3, n_jobs=2)
    pd.testing.assert_frame_equal(first.points, second.points, check_exact=True)


def test_propose_gives_a_row_for_each_row(case, loans):
    backend, problem, _ = case
    X = loans.X[:8]
    points, accepted = backend.propose(problem, X, random_state=0), problem.accepts(X)
    assert problem.accepts(points).all()
    assert points.dtypes.equals(X.dtypes)
    pd.testing.assert_frame_equal(points[accepted], X[accepted])


def test_time_limit_ends_the_search(case, verified, monkeypatch):
    backend, problem, X = case
    clock = iter(time.perf_counter() + 1e3 * np.arange(10**4))
    monkeypatch.setattr(ThreadPool, "now", lambda self: next(clock))
    solutions = ro.solve(problem, X, backend=backend)
    verified(problem, X, solutions)
    assert {each.reason for each in solutions} == {"the time limit was reached"}


@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
@pytest.mark.parametrize("rules", RULES)
def test_rules_are_kept_inside_the_search(case, verified, rules):
    backend, problem, X = case
    problem = problem.replace(rules=RULES[rules])
    comparison = ro.compare(problem, X, {"it": backend}, optimum=False, time_limit=np.inf)
    assert comparison.table.violations["it"] == 0
    assert verified(problem, X, comparison.solutions["it"]).mean() >= 0.75


def test_nothing_to_move_is_unknown(case, loans):
    backend, problem, X = case
    frozen = problem.replace(rules=[ro.Immutable(*loans.X)])
    assert set(ro.solve(frozen, X, backend=backend).status) == {"unknown"}


def test_dummies_gaps_codes_and_immutables(case, verified):
    """Relaxed dummies decode to one level, and a correlated immutable keeps its bits."""
    name, random = case[0].name, np.random.default_rng(1)
    level, free = random.integers(0, 3, 400), random.normal(size=400)
    X = pd.DataFrame({"free": free, "twin": free + random.normal(0, 0.1, 400)})
    X = X.assign(gappy=random.normal(size=400), coded=random.integers(0, 9, 400))
    X = X.assign(**{f"in_{k}": (level == k).astype(int) for k in range(3)})
    y = free + 0.5 * X.gappy + 2 * X.in_0 + X.in_1 > 1.5
    X.loc[::3, "gappy"], X.loc[::4, "coded"] = np.nan, -9
    forest = RandomForestClassifier(5, max_depth=5, random_state=0)
    model = make_pipeline(SimpleImputer(), forest if name == "tweak" else LogisticRegression())
    rules = [
        ro.Immutable("twin"),
        ro.OneHot("in_0", "in_1", "in_2"),
        ro.Special("coded", codes=[-9]),
    ]
    problem = ro.Problem(model.fit(X, y), X, target=True, rules=rules)
    X = X[~problem.accepts(X)][:12]
    solutions = ro.solve(problem, X, backend=MAKERS[name]())
    stays_near_data = name in ("revise", "cchvae", "face_knn")  # where `twin` holds `free` back
    assert verified(problem, X, solutions).mean() >= (0.5 if stays_near_data else 0.9)
    points = solutions.points
    assert (points[["in_0", "in_1", "in_2"]].sum(axis=1) == 1).all()
    assert points.twin.equals(X.twin)
    assert points.gappy.isna().equals(X.gappy.isna())
    assert (points.coded == -9).equals(X.coded == -9)
