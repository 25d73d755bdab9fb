"""`Mahalanobis` on the default route, held to brute force, to a solver and to SciPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

import recopt as ro
from recopt.backends.base import TIME_LIMIT, BackendResult
from recopt.backends.mahalanobis.quadratic import QuadraticForm

VALUES = 9
GRID = pd.DataFrame(itertools.product(range(VALUES), repeat=4)).add_prefix("x")
MODELS = {
    "trees": lambda: GradientBoostingClassifier(n_estimators=8, max_depth=2, random_state=0),
    "network": lambda: MLPClassifier([4], solver="lbfgs", max_iter=40, random_state=0),
}


def drawn(seed, family="trees", is_whole=True):
    """Correlated features from 0 to 8, a model, and three refused rows."""
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))
    values = np.clip(4 + 2 * normal / normal.std(axis=0), 0, VALUES - 1)
    X = pd.DataFrame(values.round().astype(int) if is_whole else values).add_prefix("x")
    merit = normal @ rng.normal(size=4) + rng.normal(size=300)
    model = MODELS[family]().fit(X, merit > np.median(merit))
    return X, model, X[~model.predict(X)][:3]


def least_costs(X, model, rows, most_changes, ensured=True):
    """By brute force, where x0 may only rise."""
    inverse = np.linalg.inv(np.cov(X.T, ddof=0))
    accepted = GRID[model.predict(GRID) & ensured].to_numpy()
    for row in rows.to_numpy():
        change = accepted - row
        change = change[(change[:, 0] >= 0) & ((change != 0).sum(axis=1) <= most_changes)]
        yield np.sqrt((change @ inverse * change).sum(axis=1).min(initial=np.inf))


def problem_of(X, model, most_changes=4):
    rules = [ro.Increase("x0"), *(ro.Bounds(name, 0, VALUES - 1) for name in X)]
    if most_changes < 4:
        rules.append(ro.MaxChanges(most_changes))
    return ro.Problem(model, X, target=True, rules=rules, cost=ro.Mahalanobis())


@pytest.fixture
def no_solver(monkeypatch):
    def run(self, task):
        result = BackendResult.blank(task.rows)
        result.reason[:] = TIME_LIMIT
        return result

    monkeypatch.setattr("recopt.backends.mip.backends.ProgramBackend.run", run)


@pytest.mark.parametrize("seed", range(12))
def test_trees_are_proved_without_a_solver_and_equal_brute_force(no_solver, seed):
    X, model, rows = drawn(seed)
    most_changes, budget = [4, 4, 2, 1][seed % 4], [None, None, 1.5][seed % 3]
    found = ro.solve(problem_of(X, model, most_changes), rows, budget=budget, time_limit=600)
    for solution, least in zip(found, least_costs(X, model, rows, most_changes), strict=True):
        if np.isinf(least) or least > (budget or np.inf):
            assert solution.status == "infeasible"
        else:
            assert (solution.status, solution.cost) == ("optimal", pytest.approx(least))


@pytest.mark.parametrize("seed", range(4))
def test_so_are_trees_beside_a_comparison_of_whole_numbers(no_solver, seed):
    X, model, rows = drawn(seed)
    problem = problem_of(X, model, 3)
    problem = problem.replace(rules=[*problem.rules, ro.Ensure(ro.new("x1") + ro.new("x2") >= 9)])
    found = ro.solve(problem, rows, time_limit=600)
    assert set(found.status) <= {"optimal", "infeasible"}
    least = least_costs(X, model, rows, 3, ensured=GRID["x1"] + GRID["x2"] >= 9)
    assert list(found.cost) == pytest.approx(list(least))


@pytest.mark.parametrize("seed", range(2))
def test_on_real_features_the_optimum_is_the_solvers(seed):
    X, model, rows = drawn(seed, is_whole=False)
    problem = problem_of(X, model)
    ours = ro.solve(problem, rows, time_limit=600)
    theirs = ro.solve(problem, rows, backend="ortools", time_limit=600)
    assert {(each.status, each.backend) for each in ours} == {("optimal", "mahalanobis")}
    assert list(ours.cost) == pytest.approx(list(theirs.cost), rel=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_network_gets_an_action_and_a_true_bound_without_a_solver(no_solver, seed):
    X, model, rows = drawn(seed, "network")
    found = ro.solve(problem_of(X, model), rows, time_limit=600)
    for solution, least in zip(found, least_costs(X, model, rows, 4), strict=True):
        assert 0 < solution.lower_bound <= least + 1e-9 <= solution.cost + 2e-9


@pytest.mark.parametrize("seed", range(5))
def test_the_diagonal_lies_below_the_form_and_the_minimisers_are_scipys(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(8, 6))
    mixing[:, 1] = mixing[:, 0] + 1e-3 * mixing[:, 1]
    mixing *= 10.0 ** rng.uniform(-2, 2, 6)
    form = QuadraticForm(mixing)
    scaled = (form.matrix - np.diag(form.diagonal)) / np.outer(form.scale, form.scale)
    assert np.linalg.eigvalsh(scaled)[0] > 0
    # Two collinear features do not make the others free.
    least_eigenvalue = np.linalg.eigvalsh(form.matrix / np.outer(form.scale, form.scale))[0]
    assert (form.diagonal / form.scale**2)[2:].min() > 100 * least_eigenvalue

    low = rng.normal(size=(10, 6))
    high = low + rng.exponential(size=low.shape)
    for k, point in enumerate(form.minimisers(low, high, np.zeros(low.shape))):
        best = lsq_linear(mixing, np.zeros(8), (low[k], high[k]), method="bvls", tol=1e-14)
        assert np.sum((mixing @ point) ** 2) / 2 == pytest.approx(best.cost, rel=1e-8)
