"""`responsiveness` equals brute force. RECOPT_RESPONSIVENESS takes a range of seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import recopt as ro
from recopt import new
from recopt.explanations.reasons.points import BaseRows
from recopt.explanations.reasons.responsiveness import responsiveness
from recopt.problem.query import read_query
from tests.regressions.stored import loaded
from tests.support import joint, reals
from tests.support.conditions import Accepted, Combined
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.seeds import seeds

SEEDS = seeds("RECOPT_RESPONSIVENESS", "0:8")
STEPS = 2_000

pytestmark = pytest.mark.filterwarnings("ignore")


def shares(problem, row, names):
    """Those of one refused row, whether or not they are among its reasons."""
    (part,) = read_query(problem.compiled, row).parts()
    origins, positions = BaseRows(part), part.compiled.space.schema.positions
    found = {name: responsiveness(origins, positions[name], np.array([0])) for name in names}
    return {name: (share[0], doubt) for name, (share, doubt) in found.items()}


def models_of(condition):
    """The ids of the models in one of the referee's conditions."""
    if isinstance(condition, Combined):
        return {model for part in condition.parts for model in models_of(part)}
    return {id(condition.model)} if isinstance(condition, Accepted) else set()


def by_listing(drawn, row, name):
    """From the referee's own list of all allowed points."""
    case, data = drawn.case, drawn.case.with_names(drawn.table.data)
    old = {key: values[row] for key, values in data.items()}
    to = drawn._allowed(old)
    before = {key: np.full(len(to["a"]), value) for key, value in old.items()}
    change = {key: np.nan_to_num(to[key] - old[key]) for key in joint.SIZES}
    own = case._own_actions(old, to, change)
    bundle = next((each.names for each in case.bundles if name in each.names), [name])
    is_move = [own[key] == 0 for key in joint.SIZES if key not in bundle] + [own[name] != 0]
    is_move = np.all(is_move, axis=0)
    is_accepted = drawn.policy.holds(before, to)
    for each in drawn.ensured:
        if models_of(each) & models_of(drawn.policy):  # it raises the bar, and forbids no move
            is_accepted = is_accepted & each.holds(before, to)
        else:
            is_move &= each.holds(before, to)
    return is_accepted[is_move].mean() if is_move.any() else 0.0


@pytest.mark.parametrize("draw", [random_policy, random_joint_rules])
@pytest.mark.parametrize("seed", SEEDS)
def test_on_grids_it_is_the_share_of_the_listed_moves(draw, seed):
    drawn = draw(seed)
    for row in (row for row in drawn.chosen if not drawn.is_accepted[row]):
        found = shares(drawn.problem, drawn.table.X.iloc[[row]], joint.SIZES)
        expected = {name: (pytest.approx(by_listing(drawn, row, name)), None) for name in found}
        assert found == expected, (row, drawn.problem)


def test_links_that_push_between_levels_and_that_push_a_column():
    """Stored problems on which it was once wrong, each with the shares that listing gave."""
    for problem, row, listed in loaded(Path(__file__).with_name("pushes.xz"))["cases"]:
        expected = {name: (pytest.approx(share), None) for name, share in listed.items()}
        assert shares(problem, row, listed) == expected


def by_verifying(problem, row, name, values):
    points = row.loc[row.index.repeat(len(values))].assign(**{name: values})
    for link in (rule for rule in problem.rules if isinstance(rule, ro.Link)):
        points[link.follower] += link.rate * (points[link.source] - row[link.source].iloc[0])
    if "q" in points and any(isinstance(rule, ro.Derived) for rule in problem.rules):
        points["q"] = points.b / points.a
    checked = ro.verify(problem, row, points[points[name] != row[name].iloc[0]])
    allowed = checked.allowed.sum()
    return checked.accepted[checked.allowed].sum() / max(allowed, 1), 3 / max(allowed, 1)


def spread(column):
    return column.min() + np.ptp(column) * (np.arange(STEPS) + 0.5) / STEPS


@pytest.mark.parametrize("seed", SEEDS)
def test_on_reals_it_is_the_share_of_the_length(seed):
    problem, rows, _ = reals.random_problem(seed)
    problem = problem.replace(rules=[r for r in problem.rules if not isinstance(r, ro.Bounds)])
    row = rows.iloc[:1]
    if problem.accepts(row)[0]:
        pytest.skip("no row is refused")
    for name, (share, doubt) in shares(problem, row, "abr").items():
        expected, error = by_verifying(problem, row, name, spread(problem.data[name]))
        assert (share, doubt) == (pytest.approx(expected, abs=2 * error), None), (name, problem)


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier((12, 6), solver="lbfgs", max_iter=60, random_state=0),
        CalibratedClassifierCV(LogisticRegression(), cv=3),
        make_pipeline(PolynomialFeatures(2), StandardScaler(), LogisticRegression()),
    ],
    ids=["network", "pool", "products"],
)
def test_curved_scores_are_traced_on_reals_and_on_long_grids(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=150), "b": rng.normal(size=150)})
    model.fit(X, np.sin(2 * X.a) + X.b / 2 - X.a**2 / 4 > 0)
    problem = ro.Problem(model, X, target=ro.Probability(True, above=0.5, below=0.9))
    rounded = problem.replace(rules=[ro.Round("a", 0.001)])
    grid = np.arange(np.ceil(X.a.min() * 1000), np.floor(X.a.max() * 1000) + 1) / 1000
    for k in np.flatnonzero(~problem.accepts(X))[:3]:
        row = X.iloc[[k]]
        expected, error = by_verifying(problem, row, "a", spread(X.a))
        assert shares(problem, row, "a")["a"] == (pytest.approx(expected, abs=error), None)
        expected, _ = by_verifying(rounded, row, "a", grid)
        assert shares(rounded, row, "a")["a"] == (pytest.approx(expected), None)


LINE = pd.DataFrame({"a": [0.5, 10.5, 3.25], "b": [0, 10, 4]})
SUM = LinearRegression().fit(LINE, LINE.a + LINE.b)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], 0.25),
        ([ro.Increase("a")], 2.5 / 7.25),
        ([ro.Bounds("a", 2.5, None)], 2.5 / 8),  # an open end stops where `data` does
        ([ro.Immutable("a")], 0),
        ([ro.MaxChanges(0)], 0),
        ([new("a") <= new("b") + 5], 1 / 8.5),
        ([ro.Ensure(new("a").isin([1, 2, 9]))], 1 / 3),
        ([ro.Ensure(ro.Accepts(SUM, ro.Score(at_least=13)))], 0.15),
        (
            [ro.Ensure(ro.Accepts(LinearRegression().fit(LINE, LINE.a), ro.Score(at_least=5.5)))],
            0.5,
        ),
        ([ro.Link("a", "b", 1)], 4 / 8),  # "b" stays whole, so "a" moves by -2 to 6
    ],
)
def test_worked_examples(rules, expected):
    problem = ro.Problem(SUM, LINE, target=ro.Score(at_least=12), rules=rules)
    assert shares(problem, LINE.iloc[[2]], "a")["a"] == (pytest.approx(expected, abs=1e-8), None)


def test_a_narrow_window_between_terms_that_pull_both_ways_is_found():
    X = pd.DataFrame({"a": [0.5, 1000.5, 600.0, 30.0], "b": [4.0, 1.5, 4.0, 2.5]})
    X["q"] = X.b / X.a
    model = LinearRegression().fit(X, X.a + X.q)
    rules = [ro.Derived("q", new("b") / new("a"))]
    problem = ro.Problem(model, X, target=ro.Score(at_most=5), rules=rules)
    # a + 4 / a <= 5 from 1 to 4
    assert shares(problem, X.iloc[[2]], "a")["a"] == (pytest.approx(0.003, abs=1e-8), None)
