import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import recopt as ro

COLUMNS = ["success", "violations", "ynn", "median_cost", "median_gap", "changes", "seconds"]


@pytest.fixture(scope="module")
def grid():
    """Accepted from a = 5 on. The three first rows of the query need 5, 3 and 1 more."""
    data = pd.DataFrame([(a, b) for a in range(11) for b in range(3)], columns=["a", "b"])
    problem = ro.Problem(
        lambda rows: expit(rows.a - 4.5),
        data,
        target=1,
        rules=[ro.Immutable("b")],
        cost=ro.L1(scale=None),
    )
    return problem, pd.DataFrame({"a": [0, 2, 4, 9], "b": 1}, index=list("wxyz"))


class Jump:
    fits = 0

    def fit(self, problem):
        self.fits += 1

    def propose(self, problem, X, *, random_state):
        return X.assign(a=10)


def test_the_table_by_hand(grid):
    problem, X = grid
    mine = pd.DataFrame({"a": [10, 5, 3, 9], "b": [1, 2, 1, 1]})
    comparison = ro.compare(problem, X, {"mine": mine, "jump": Jump(), "exact": "enumerate"})
    table = comparison.table
    assert list(table) == COLUMNS
    assert comparison.optimum.tolist()[:3] == [5, 3, 1]
    # (10, 1) has only accepted neighbours; (5, 1) has those at a = 3, 4, 5, 6, 7.
    assert table.loc["mine"].tolist()[:6] == pytest.approx([2 / 3, 1 / 3, 0.8, 6.5, 0.5, 1])
    assert table.loc["jump"].tolist()[:6] == pytest.approx([1, 0, 1, 8, 5 / 3, 1])
    assert table.median_gap["exact"] == 0
    assert comparison.candidates["mine"].b.tolist() == [1, 2, 1, 1]
    assert comparison.solutions["mine"].points.b.tolist() == [1, 1, 1, 1]


def test_points_are_matched_by_label_or_by_refused_row(grid):
    problem, X = grid
    points = X.assign(a=[5, 6, 7, 9])
    entries = {
        "shuffled": points[::-1],
        "refused": points[:3].reset_index(drop=True),
        "some": points.loc[["y", "w"]],
        "gaps": points.mask(points.a == 6, axis=0),
    }
    comparison = ro.compare(problem, X, entries)
    costs = [each.cost for each in comparison.solutions.values()]
    np.testing.assert_array_equal(costs, [[5, 4, 3, 0]] * 2 + [[5, np.nan, 3, 0]] * 2)
    assert (comparison.table.violations == 0).all()


@pytest.mark.parametrize("dummies", [(1, 0, 1), (0.4, 0.3, 0.3)])
def test_malformed_dummies_are_a_violation_and_are_repaired(dummies):
    data = pd.DataFrame(np.eye(3, dtype=int)[np.arange(30) % 3], columns=list("pqr"))
    model = LogisticRegression(C=100).fit(data, data.p)
    problem = ro.Problem(model, data, target=1, rules=[ro.OneHot(*"pqr")])
    comparison = ro.compare(
        problem, data[2:3], {"it": pd.DataFrame([dummies], columns=list("pqr"))}
    )
    assert comparison.table.violations["it"] == 1
    assert comparison.solutions["it"].points.to_numpy().tolist() == [[1, 0, 0]]


def test_a_users_method_is_fitted_once_and_only_if_needed(grid):
    problem, X = grid
    fresh, ready = Jump(), Jump()
    ready.weights_ = [1.0]
    for each in (problem, problem, problem.replace(cost=ro.L0())):
        ro.compare(each, X, [fresh, ready], optimum=False)
    assert (fresh.fits, ready.fits) == (1, 0)
    ro.solve(ro.Problem(problem.model, problem.data[1:], target=1), X, backend=fresh)
    assert fresh.fits == 2


def test_no_exact_route_and_no_refused_row_leave_blanks(grid):
    problem, X = grid
    table = ro.compare(problem.replace(rules=[ro.Real("a")]), X, [Jump(), Jump()]).table
    assert list(table.index) == ["Jump", "Jump (2)"]
    assert table.median_gap.isna().all()
    assert (table.success == 1).all()
    assert ro.compare(problem, X[3:], ["growing_spheres", Jump()]).table.success.isna().all()


def test_the_plot_shows_medians_and_labels_as_text(grid, tmp_path):
    problem, X = grid
    ax = ro.compare(problem, X, {r"$\oops$": Jump(), "none": X}).plot(Figure().subplots())
    ax.figure.savefig(tmp_path / "costs.png")
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"$\oops$", "none"]
    assert [text.get_text() for text in ax.texts] == ["8"]


@pytest.mark.parametrize(
    ("backends", "message"),
    [
        ("dear", "must be a list"),
        ([], "is empty"),
        (["wachtr"], "Did you mean 'wachter'"),
        ([pd.DataFrame({"a": [1]})], "need a label"),
        ({"short": pd.DataFrame({"a": [1], "b": [1]})}, "has 1 points, and X has 4 rows"),
        ({"narrow": pd.DataFrame({"a": [1, 2, 3, 4]})}, "'b'"),
    ],
)
def test_bad_entries_are_named(grid, backends, message):
    with pytest.raises(ro.RecoptError, match=message):
        ro.compare(*grid, backends)
