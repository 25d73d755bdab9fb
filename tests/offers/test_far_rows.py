"""Far outside `data`, a float32 model rounds by more than its usual allowance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0, 10, (200, 3)), columns=["amount", "assets", "debt"], dtype="f4")
X["amount"] = np.linspace(0, 1000, 200, dtype="f4").round()
MODEL = LogisticRegression().fit(X, X.assets - X.debt - X.amount / 100 > -5)
GRID = np.arange(1001, dtype="f4")
ON_GRID = [ro.Actionable("amount"), ro.Integer("amount")]


def far_rows(size, count=40):
    """Assets and debts of about `size` that cancel, so that the boundary is near the amounts."""
    of_amount, of_assets, of_debt = MODEL.coef_[0].astype(float)
    assets = size * np.linspace(1, 2, count)
    boundary = np.linspace(-50, 900, count)
    debt = -(of_assets * assets + of_amount * boundary + MODEL.intercept_[0]) / of_debt
    return pd.DataFrame({"amount": 1000.0, "assets": assets, "debt": debt}, dtype="f4")


def accepted_on_grid(row):
    return MODEL.predict(pd.DataFrame(row._asdict() | {"amount": GRID}, dtype="f4"))


def test_offers_on_a_grid_equal_brute_force():
    rows = far_rows(1e5)
    problem = ro.Problem(MODEL, X, target=True, rules=ON_GRID)
    offers = ro.offer(problem, rows, "amount")
    for r, row in enumerate(rows.itertuples(index=False)):
        accepted = accepted_on_grid(row)
        highest = GRID[accepted].max() if accepted.any() else np.nan
        np.testing.assert_equal(offers.highest[r], highest)


@pytest.mark.parametrize("size", [1e3, 1e5])
def test_a_real_offer_is_accepted_and_nothing_much_higher_is(size):
    rows = far_rows(size)
    problem = ro.Problem(MODEL, X, target=True, rules=[ro.Real("amount")])
    offers = ro.offer(problem, rows, "amount").value
    has_offer = offers.notna().to_numpy()
    assert has_offer.sum() > len(rows) / 2
    assert MODEL.predict(rows.assign(amount=offers)[has_offer].astype("f4")).all()
    higher = rows.assign(amount=(offers + size / 1e4).fillna(0)).astype("f4")
    assert not MODEL.predict(higher[higher.amount < 1000]).any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("times", [3, 100])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        MLPClassifier((12,), max_iter=60, learning_rate_init=0.02, random_state=0),
    ],
    ids=["linear", "network"],
)
def test_real_offers_for_a_batch_of_far_rows_are_accepted_alone(model, times):
    values = np.random.default_rng(0).uniform(0, 10, (400, 12))
    data = pd.DataFrame(values, columns=list("abcdefghijkl"), dtype="f4")
    model.fit(data, data.sum(axis=1) - 5 * data.a > 35)
    problem = ro.Problem(model, data, target=True, rules=[ro.Bounds("a", 0, 10 * times)])
    rows = (times * data[:61]).astype("f4")
    offers = rows.assign(a=ro.offer(problem, rows, "a").highest).dropna().astype("f4")
    assert len(offers) > 50
    assert all(model.predict(offers[k : k + 1])[0] for k in range(len(offers)))


def test_a_row_too_far_for_any_proof_of_solve_leaves_the_others_offers_alone():
    problem = ro.Problem(MODEL, X, target=True, rules=ON_GRID)
    rows = pd.concat([X[:20], X[:1].assign(debt=np.float32(1e20))], ignore_index=True)
    offers = ro.offer(problem, rows, "amount")
    assert np.isnan(offers.highest[20])
    pd.testing.assert_frame_equal(offers[:20], ro.offer(problem, X[:20], "amount"))
