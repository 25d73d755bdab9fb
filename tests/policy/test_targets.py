"""Lists of labels, bands and `Score` in margins, policies, verbs and heuristics."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import recopt as ro
from recopt import Probability, Score
from tests.support.targets import GRID, WEIGHTS, outcome

COST = ro.L1(scale=None, weights=WEIGHTS)
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1, "random_state": 0}
GRADE, AMOUNT = outcome(GRID, 4), outcome(GRID, 0)
BOOSTED = XGBClassifier(**SMALL).fit(GRID, GRADE)
FOREST = RandomForestClassifier(**SMALL).fit(GRID, np.array([*"ABCD"])[GRADE])
LINEAR = LogisticRegression().fit(GRID, GRADE)
RIDGE = RidgeClassifier().fit(GRID, GRADE)
AGAINST_REST = LGBMClassifier(**SMALL, objective="ova", verbose=-1).fit(GRID, GRADE)
LOSS = XGBRegressor(**SMALL).fit(GRID, AMOUNT)
CASES = {
    "labels": (FOREST, ["C", "D"]),
    "softmax": (BOOSTED, Probability([2, 3], at_least=0.6)),
    "linear": (LINEAR, 3),
    "band": (LOSS, Score(at_least=1.2, below=1.5)),
    "line": (LinearRegression().fit(GRID, AMOUNT), Score(above=1.8)),
    "function": (lambda X: X.a * X.b - X.c, Score(at_least=20, at_most=24)),
    "columns": (lambda X: BOOSTED.predict_proba(X), [0, 3]),
}


def least_costs(rows, accepted):
    moves = np.abs(rows.to_numpy()[:, None] - GRID[accepted].to_numpy())
    return (moves @ list(WEIGHTS.values())).min(axis=1)


def share(model, ours):
    """The best probability of `ours`, as a share of that and the best of the others."""
    chances = model.predict_proba(GRID).astype(float)
    best, rival = chances[:, ours].max(axis=1), np.delete(chances, ours, axis=1).max(axis=1)
    return best / (best + rival)


def inside(values, low, high):
    return (values >= low) & (values <= high)


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize(
    ("model", "target", "margin", "holds"),
    [
        (BOOSTED, [2, 3], 0.0, BOOSTED.predict(GRID) >= 2),
        (BOOSTED, [2, 3], 0.1, share(BOOSTED, [2, 3]) >= 0.6),
        (FOREST, "D", 0.15, share(FOREST, [3]) >= 0.65),
        (LINEAR, 0, 0.2, share(LINEAR, [0]) >= 0.7),
        (AGAINST_REST, 3, 0.05, share(AGAINST_REST, [3]) >= 0.55),
        (
            RIDGE,
            3,
            0.3,
            np.all(
                -np.diff(RIDGE.decision_function(GRID)[:, [[3, 0], [3, 1], [3, 2]]]) >= 0.3,
                axis=(1, 2),
            ),
        ),
        (
            BOOSTED,
            Probability([0, 1], at_most=0.5),
            0.1,
            BOOSTED.predict_proba(GRID)[:, :2].sum(1) <= 0.4,
        ),
        (
            FOREST,
            Probability("B", above=0.1, below=0.4),
            0.05,
            inside(FOREST.predict_proba(GRID)[:, 1], 0.15, 0.35),
        ),
        (LOSS, Score(at_least=1.0, at_most=1.6), 0.1, inside(LOSS.predict(GRID), 1.1, 1.5)),
    ],
)
def test_margins_and_negations(model, target, margin, holds, negated):
    policy = ro.Accepts(model, target, margin=margin)
    if negated:
        policy, holds = ro.If(policy, then=ro.new("a") > 100), ~holds
    problem, rows = ro.Problem(policy, GRID, cost=COST), GRID[~holds][::29]
    assert (problem.accepts(GRID) == holds).all()
    solutions = ro.solve(problem, rows, backend="search")
    assert set(solutions.status) == {"optimal"}
    assert solutions.cost == pytest.approx(least_costs(rows, holds))


@pytest.mark.parametrize(
    "target",
    [
        Probability(1, at_least=0),
        Probability(1, at_most=1),
        Probability(1, above=1),
        Probability(1, below=0),
    ],
)
def test_a_limit_at_an_end_of_the_scale(target):
    policy = ro.AllOf(ro.new("a") >= 3, ro.Accepts(BOOSTED, target))
    problem = ro.Problem(ro.new("a") >= 3, GRID, rules=[ro.Ensure(policy)], cost=COST)
    solution = ro.solve(problem, GRID[:1], backend="search")[0]
    assert solution.status == ("optimal" if target.passes(0.5) else "infeasible")


@pytest.mark.parametrize("name", CASES)
def test_every_verb(name, tmp_path):
    model, target = CASES[name]
    problem = ro.Problem(model, GRID, target=target, cost=COST)
    accepted = problem.accepts(GRID)
    rows = GRID[~accepted][::60]
    least = least_costs(rows, accepted)
    solutions = ro.solve(problem, rows)
    assert set(solutions.status) == {"optimal"} and solutions.cost == pytest.approx(least)
    assert (solutions[0].score_after, solutions[0].score_before) == pytest.approx(
        (problem.score(solutions.points)[0], problem.score(rows)[0])
    )
    assert ro.alternatives(problem, rows.iloc[0], 2)[0].cost == pytest.approx(least[0])
    assert ro.diagnose(problem, rows.iloc[0], budget=least[0] / 2) is not None
    audit = ro.audit(problem, rows, budget=float(np.median(least)) + 1e-6)
    audit.to_html(tmp_path / "audit.html")
    audit.to_json(tmp_path / "audit.json")
    unsure = ["model (cannot be compared)"] if name in ("function", "columns") else []
    assert ro.Audit.from_json(tmp_path / "audit.json").differences(problem, rows) == unsure
    for backend in ("growing_spheres", "face_knn", "tweak", "wachter", "ortools", "pulp"):
        try:
            found = ro.solve(problem, rows[:2], backend=backend, time_limit=2)
        except ro.UnsupportedError as error:
            assert "These would do" in str(error)
            continue
        assert (np.nan_to_num(found.cost, nan=np.inf) >= least[:2] - 1e-9).all()
        assert backend != "growing_spheres" or problem.accepts(found.points).all()


def test_an_audit_of_a_black_box_is_no_other_model_once_that_is_read(tmp_path, monkeypatch):
    def problem(seed):
        forest = RandomForestClassifier(3, max_depth=2, random_state=seed)
        model = CalibratedClassifierCV(forest, cv=2).fit(GRID, GRADE > 1)
        return ro.Problem(model, GRID, target=True)

    with monkeypatch.context() as patch:
        patch.setattr("recopt.models.read.reader_of", lambda model: None)
        ro.audit(problem(0), GRID[:3]).to_json(tmp_path / "audit.json")
    saved = ro.Audit.from_json(tmp_path / "audit.json")
    assert saved.record["model_read_as"] == "black box"
    assert saved.differences(problem(0)) == ["model (cannot be compared)"]
    assert saved.differences(problem(1)) == ["model"]


def test_the_programs_refuse_a_pool_by_name():
    problem = ro.Problem(BOOSTED, GRID, target=Probability(3, at_least=0.5))
    with pytest.raises(ro.UnsupportedError, match=r"Probability\(3.*softmax.*would do: search"):
        ro.solve(problem, GRID, backend="ortools")


def test_torch_modules_with_grades_and_scores():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    for outputs, output, target in (
        (4, "logit", [1, 2]),
        (1, "score", Score(above=0.2, below=0.9)),
    ):
        module = torch.nn.Sequential(torch.nn.Linear(3, outputs)).double()
        values = module(torch.tensor(GRID.to_numpy(float))).detach().numpy()
        holds = inside(values[:, 0], 0.2, 0.9) if outputs == 1 else inside(values.argmax(1), 1, 2)
        problem = ro.Problem(ro.TorchModel(module, output=output), GRID, target=target, cost=COST)
        rows = GRID[~holds][:3]
        solutions = ro.solve(problem, rows, backend="search")
        assert len(rows) and solutions.cost == pytest.approx(least_costs(rows, holds))


def test_targets_print_as_written_and_survive_pickling():
    band = Probability(("A", "B"), above=0.2, at_most=0.5)
    assert repr(band) == "Probability(['A', 'B'], above=0.2, at_most=0.5)"
    assert pickle.loads(pickle.dumps(band)).passes(np.array([0.2, 0.5, 0.6])).tolist() == [0, 1, 0]
    problem = pickle.loads(pickle.dumps(ro.Problem(FOREST, GRID, target=np.array(["A", "B"]))))
    assert problem.target == ["A", "B"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Score(), "exactly one"),
        (lambda: Score(at_least=1, above=2), "exactly one"),
        (lambda: Score(at_least=2, at_most=1), "Nothing lies in"),
        (lambda: Score(above=1, at_most=1), "Nothing lies in"),
        (lambda: Probability(1, above=0.1, below=7), "not a probability"),
        (lambda: ro.Problem(FOREST, GRID, target=[]), "not a class"),
        (lambda: ro.Problem(FOREST, GRID, target=["A", "E"]), "'E' is not a class"),
        (lambda: ro.Problem(FOREST, GRID, target=[*"ABCD"]), "every class"),
        (lambda: ro.Problem(FOREST, GRID, target=Score(above=1)), "is a classifier"),
        (lambda: ro.Problem(LOSS, GRID, target=1), "is a regressor.*Score"),
        (lambda: ro.Problem(lambda X: X, GRID, target=Score(above=1)), "one number a row"),
        (lambda: ro.Problem(lambda X: X.a, GRID, target=1), "use the target Score"),
        (lambda: ro.register_reader("Card", print), "takes a class"),
        (lambda: ro.RecourseTreeClassifier(target=Score(above=1)).fit(GRID, GRADE > 1), "target"),
        (
            lambda: ro.relabel(
                ro.Problem(DecisionTreeClassifier().fit(GRID, GRADE), GRID, target=1),
                GRID,
                GRADE,
                max_risk=0.1,
                budget=1,
            ),
            "two classes",
        ),
    ],
)
def test_a_target_that_does_not_suit_says_why(make, message):
    with pytest.raises(ro.RecoptError, match=message):
        make()
