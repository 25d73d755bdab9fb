"""Each baseline against something independent, and the models that they take."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.backends.heuristics.repair import repaired


def plain_tweaking(model, row, low, high):
    """The least L1 distance over the nearest whole points of accepting leaves, by `predict`."""
    points = []

    def walk(tree, node, low, high):
        if (low > high).any():
            return
        if tree.children_left[node] < 0:
            if tree.value[node, 0, 1] >= 0.5:
                points.append(np.clip(row, low, high))
            return
        is_split, edge = np.arange(len(row)) == tree.feature[node], np.floor(tree.threshold[node])
        walk(tree, tree.children_left[node], low, np.where(is_split, np.minimum(high, edge), high))
        walk(
            tree,
            tree.children_right[node],
            np.where(is_split, np.maximum(low, edge + 1), low),
            high,
        )

    for each in getattr(model, "estimators_", [model]):
        walk(each.tree_, 0, low, high)
    accepted = np.array(points)[model.predict(points)]
    return min((np.abs(point - row).sum() for point in accepted), default=np.nan)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(max_depth=6), RandomForestClassifier(7, max_depth=5)]
)
def test_tweak_matches_its_plain_twin(model):
    random = np.random.default_rng(0)
    X = random.integers(0, 12, (400, 4)).astype(float)
    model.set_params(random_state=0).fit(X, X @ [1, -1, 1, 1] + random.normal(0, 2, 400) > 14)
    rules = [ro.Immutable("x0"), ro.Increase("x2")]
    problem = ro.Problem(model, X, target=True, rules=rules, cost=ro.L1(scale=None))
    rows = X[~model.predict(X)][:20]
    boxes = [(np.array([r[0], 0, r[2], 0]), np.array([r[0], 11, 11, 11])) for r in rows]
    expected = [plain_tweaking(model, row, *box) for row, box in zip(rows, boxes, strict=True)]
    np.testing.assert_allclose(ro.solve(problem, rows, backend="tweak").cost, expected)


def test_tweak_takes_boosting_and_either_target(loans, verified):
    model = loans.fitted(GradientBoostingClassifier(n_estimators=10, random_state=0))
    for target in (0, 1, ro.Probability(1, at_most=0.4)):
        problem = ro.Problem(model, loans.X, target=target)
        X = loans.X[~problem.accepts(loans.X)][:10]
        assert verified(problem, X, ro.solve(problem, X, backend="tweak")).all()


def test_tweak_refuses_other_models(loans):
    with pytest.raises(ro.UnsupportedError, match="not a tree.*growing_spheres"):
        ro.solve(loans.problem, loans.refused, backend="tweak")


@pytest.mark.parametrize("name", ["growing_spheres", "wachter"])
def test_weights_decide_what_moves(name):
    if name == "wachter":
        pytest.importorskip("torch")
    from sklearn.linear_model import LogisticRegression

    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (300, 2)), columns=["a", "b"])
    model = LogisticRegression(C=100).fit(X, X.a + X.b > 1)
    problem = ro.Problem(model, X, target=True, cost=ro.L1(weights={"a": 100}))
    row = pd.DataFrame({"a": [0.4], "b": [0.2]})
    solution = ro.solve(problem, row, backend=name)[0]
    assert list(solution.changes) == ["b"]
    assert solution.cost == pytest.approx(ro.solve(problem, row)[0].cost, rel=0.01)


@pytest.mark.parametrize("name", ["face_knn", "face_epsilon"])
def test_face_follows_the_data_around_a_gap(name):
    """On a horseshoe the other tip is nearest, but the way there leads through the bend."""
    angle = np.linspace(0.2, 2 * np.pi - 0.2, 600)
    X = pd.DataFrame({"a": np.cos(angle), "b": np.sin(angle)})
    problem = ro.Problem(lambda rows: (rows.b < 0) * 1.0, X, target=1, cost=ro.L2())
    point = ro.solve(problem, X[:1], backend=name).points.iloc[0]
    assert point.equals(X.iloc[300].rename(0))


def test_auto_falls_back_with_a_warning(loans, verified):
    problem = ro.Problem(loans.fitted(SVC()), loans.X, target=1)
    X = loans.X[~problem.accepts(loans.X)][:3]
    with pytest.warns(ro.RecoptWarning, match="rbf.*heuristic 'growing_spheres'") as caught:
        solutions = ro.solve(problem, X)
    assert len(caught) == 1
    assert verified(problem, X, solutions).all()
    with pytest.raises(ro.UnsupportedError, match="No exact backend"):
        ro.solve(problem, X, backend="exact")
    with pytest.raises(ro.UnsupportedError, match="no gradient|PyTorch"):
        ro.solve(problem, X, backend="wachter")


def test_points_on_which_the_model_raises_are_passed_over():
    def picky(rows):
        if (rows.x0 == 7).any():
            raise ValueError("7 is unknown")
        return (rows.x0 > 6) * 1.0

    problem = ro.Problem(picky, [[0], [3], [9]], target=1, cost=ro.L1())
    solution = ro.solve(problem, [[0]], backend=ro.backends.GrowingSpheres(samples=8))[0]
    assert solution.changes == {"x0": (0, 8)}


@pytest.fixture(scope="module")
def tied(loans):
    rules = [
        ro.MaxChanges(3),
        ro.Link("cards", "age", 2),
        ro.delta("income") + ro.delta("debt") == 0,
        ro.If(ro.delta("cards") >= 1, then=ro.new("job") == "full"),
    ]
    return loans.problem.replace(rules=rules).compiled.space


@settings(derandomize=True, max_examples=15, deadline=None)
@given(seed=st.integers(0, 10**6), spread=st.floats(0, 30))
def test_repair_keeps_every_rule(tied, seed, spread):
    old = tied.data[:50]
    points = repaired(tied, old, old + np.random.default_rng(seed).normal(0, spread, old.shape))
    assert tied.allows(old, points).all()


def test_repair_keeps_the_action_and_moves_its_partner(tied):
    old = tied.data[(tied.data[:, 1] < 4) & (tied.data[:, 2] > 1)]
    points = repaired(tied, old, old + np.array([0, 0.5, 0, 0, 0, 0]))
    np.testing.assert_allclose((points - old)[:, 1:3], np.tile([0.5, -0.5], (len(old), 1)))


WITHOUT_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, path=None, target=None):
        if name.split(".")[0] == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
import numpy as np, recopt as ro
from sklearn.tree import DecisionTreeClassifier

X = np.random.default_rng(0).normal(size=(200, 2))
problem = ro.Problem(DecisionTreeClassifier().fit(X, X[:, 0] > 0), X, target=True)
names = ["tweak", "growing_spheres", "face_knn", "face_epsilon"]
assert (ro.compare(problem, X[:8], names, optimum=False).table.success == 1).all()
for name in ("dear", "wachter", "revise", "cchvae"):
    try:
        ro.solve(problem, X[:8], backend=name)
    except ro.UnsupportedError as error:
        print(error)
"""


def test_without_torch_trees_work_and_the_rest_says_how_to_install_it():
    run = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("pip install torch") == 4
