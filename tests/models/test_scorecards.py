"""optbinning's Scorecard, by its points and by its probability."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from optbinning import BinningProcess, Scorecard
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import recopt as ro
from recopt.models.agreement import on_scale
from tests.support import grids
from tests.support.grids import assert_cheapest, reading_of

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated", "ignore:X has no value")

X = grids.X.astype({"debt": float, "job": object})
X.loc[::9, "debt"], X.loc[::7, "income"], X.loc[::11, "job"] = np.nan, -9, np.nan
Y = grids.Y.mask(X.income == -9, (X.age > 20).astype(int)).mask(X.job.isna(), X.index % 4 > 0)
Y = Y.astype(int)
RULES = [ro.Special("income", codes=[-9]), ro.Integer("debt")]
ODDS = {"pdo": 20, "odds": 5, "scorecard_points": 600}
SCALED = {"scaling_method": "pdo_odds", "scaling_method_params": ODDS}
EMPIRICAL = {"metric_special": "empirical", "metric_missing": "empirical"}
CARDS = {
    "plain": ({"special_codes": [-9]}, {}, {}),
    "rounded": ({"special_codes": [-9]}, SCALED | {"rounding": True}, EMPIRICAL),
    "from an intercept": (
        {"special_codes": {"none": -9, "top": [7], "idle": "none"}},
        SCALED | {"intercept_based": True, "reverse_scorecard": True},
        EMPIRICAL,
    ),
    "by variable": (
        {
            "categorical_variables": ["age"],
            "binning_transform_params": {"debt": {"metric_missing": "empirical"}},
            "selection_criteria": {"iv": {"strategy": "highest", "top": 3}},
        },
        {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}},
        {"metric_missing": 0.25},
    ),
}


@cache
def card_of(kind):
    binning, scaling, fitting = CARDS[kind]
    card = Scorecard(BinningProcess(list(X), **binning), LogisticRegression(), **scaling)
    return card.fit(X, Y, **fitting)


def edge_rows(card):
    """Rows on and beside each split and code, with gaps, and with a category that is new."""
    blocks = [X, X[:20].assign(job="pilot"), X[:20].assign(age=np.nan)]
    for name in grids.NUMBERS:
        binning = card.binning_process_.get_binned_variable(name)
        marks = np.append(binning.splits if binning.dtype == "numerical" else X[name][:20], [-9, 7])
        for value in np.unique([marks, np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)]):
            blocks.append(X[:3].assign(**{name: value}))
    return pd.concat(blocks, ignore_index=True)


@pytest.mark.parametrize("kind", CARDS)
def test_both_readings_equal_the_cards_own_output(kind):
    card = card_of(kind)
    rows = edge_rows(card)
    for target, scale, own in (
        (ro.Score(at_least=0), "number", card.score(rows)),
        (1, "probability", card.predict_proba(rows)[:, 1]),
    ):
        problem = ro.Problem(card, rows, target=target)
        reading = reading_of(problem)
        raw = reading.structures[0].raw(problem.compiled.space.data)
        assert on_scale(reading.response, scale, 1, raw) == pytest.approx(own, rel=1e-13)
        assert reading.probed == ()


@pytest.mark.parametrize("kind", CARDS)
def test_the_search_equals_brute_force(kind):
    card = card_of(kind)
    rows = pd.concat([X[:24], X[:8].assign(job="pilot")]).sample(frac=1, random_state=0)
    reached = np.sort(card.score(X))[250]  # so that some points lie on the cut-off
    cutoff = reached if kind == "rounded" else reached + 1e-6
    for target, accepts in (
        (ro.Score(at_least=cutoff), lambda t: card.score(t) >= cutoff),
        (ro.Score(above=cutoff), lambda t: card.score(t) > cutoff),
        (1, lambda t: card.predict(t) == 1),
        (ro.Probability(0, at_most=0.2), lambda t: card.predict_proba(t)[:, 0] <= 0.2),
    ):
        problem = ro.Problem(card, X, target=target, rules=RULES, cost=ro.L1())
        assert_cheapest(problem, accepts, rows)


def test_a_card_for_an_amount_is_read_by_its_points():
    card = Scorecard(BinningProcess(list(X)), LinearRegression()).fit(X, X.age * 1.5 + Y * 3.1)
    cutoff = np.median(card.score(X)) + 0.01
    problem = ro.Problem(card, X, target=ro.Score(at_least=cutoff), rules=RULES, cost=ro.L1())
    assert_cheapest(problem, lambda t: card.score(t) >= cutoff)


def test_a_card_behind_steps_with_text_labels_and_other_columns():
    data, fill = X[grids.NUMBERS], SimpleImputer(strategy="median").set_output(transform="pandas")
    card = Scorecard(BinningProcess(["income", "debt"]), LogisticRegression())
    card.fit(fill.fit_transform(data), Y)
    model = make_pipeline(fill, card)
    problem = ro.Problem(model, data, target=1, rules=RULES, cost=ro.L1())
    assert_cheapest(problem, lambda t: card.predict(fill.transform(t)) == 1, data)
    dated = X.assign(day=pd.Timestamp("2020-01-01"))
    problem = pickle.loads(pickle.dumps(ro.Problem(card, dated, target=1)))
    assert set(ro.solve(problem, dated[:9], backend="search").status) == {"accepted", "optimal"}


def test_an_unfitted_card_is_refused():
    with pytest.raises(ro.SpecError, match="not fitted"):
        ro.Problem(Scorecard(BinningProcess(list(X)), LogisticRegression()), X, target=1)


def test_code_of_the_users_own_is_not_trusted():
    class Capped(Scorecard):
        def score(self, X):
            return np.minimum(super().score(X), 1e6)

    class Shy(LogisticRegression):
        def predict(self, X):
            return super().predict(X)

    card = copy.deepcopy(card_of("plain"))
    card.__class__, card.estimator_.__class__ = Capped, Shy
    for target, why in ((ro.Score(at_least=0), "Capped has a score"), (1, "Shy has a predict")):
        with pytest.raises(ro.UnsupportedError, match=why):
            ro.solve(ro.Problem(card, X, target=target), X, backend="search")


def test_a_change_is_noticed_and_a_report_is_none():
    card = copy.deepcopy(card_of("rounded"))
    problem = ro.Problem(card, X, target=ro.Score(at_least=np.median(card.score(X))), rules=RULES)
    card.table(style="detailed")
    card.binning_process_.summary()
    binning = card.binning_process_.get_binned_variable("debt")
    binning.binning_table.build()
    binning.binning_table.analysis(print_output=False)
    assert "optimal" in set(ro.solve(problem, X[:9]).status)
    card._df_scorecard.iloc[0, card._df_scorecard.columns.get_loc("Points")] += 1
    with pytest.raises(ro.SpecError, match="Make a new Problem"):
        ro.solve(problem, X[:9])
