"""Dummies and special codes get their rules by default, and a stated rule overrides that."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro
from recopt.problem.problem import with_rules

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

HOMES = ["home_lodge", "home_own", "home_rent"]
HOME = ro.OneHot(*HOMES, name="home")


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ro.RecoptWarning)
        call()
    return [str(each.message) for each in caught if each.category is ro.RecoptWarning]


def refusing(X):
    return np.zeros(len(X))


def housing(model=None, **options):
    """Every dummy raises the odds, so a model gains by setting several."""
    rng = np.random.default_rng(0)
    homes = rng.choice(["barge", "lodge", "own", "rent"], 400)
    X = pd.get_dummies(pd.DataFrame({"pay": rng.integers(0, 10, 400), "home": homes}), **options)
    worth = pd.Series(homes).map({"barge": 0, "lodge": 2, "own": 4, "rent": 3})
    y = worth + X.pay + rng.normal(size=400) > 9
    return (model or LogisticRegression()).fit(X, y), X


def least_costs(model, X, cost, is_allowed):
    """By trying every home and pay on each row."""
    options = X.drop_duplicates()
    options = options[model.predict(options)].astype(float)
    rows = (row for _, row in X.astype(float).iterrows())
    return [
        cost(options[is_allowed(options, row)] - row).to_numpy().min(initial=np.inf) for row in rows
    ]


@pytest.mark.parametrize("dtype", [bool, int, np.float32, "boolean"])
@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_are_one_feature(dtype, drop_first):
    model, X = housing(dtype=dtype, drop_first=drop_first)
    problem = ro.Problem(model, X, target=True, cost=ro.L1())
    assert problem.rules == () and problem.assumed == (ro.OneHot(*X.columns[1:], name="home"),)
    found = ro.solve(problem, X)
    expected = least_costs(
        model,
        X,
        lambda change: change.pay.abs() / 9 + change.filter(like="home").any(axis=1),
        lambda options, row: options.pay >= 0,
    )
    assert found.cost == pytest.approx(expected)
    assert found.points.filter(like="home").sum(axis=1).between(1 - drop_first, 1).all()
    assert found.points.dtypes.equals(X.dtypes)


def test_it_is_said_once_and_survives_replace_and_pickle():
    model, X = housing(drop_first=True)
    (message,) = said(lambda: ro.Problem(model, X, target=True))
    assert repr(HOME) in message
    assert said(lambda: ro.Problem(model, X, target=True, rules=[HOME])) == []
    problem = ro.Problem(model, X, target=True)
    row = X[~problem.accepts(X)].iloc[0]
    assert said(lambda: problem.replace(rules=[ro.Immutable("home")], cost=ro.L1())) == []
    assert said(lambda: ro.alternatives(problem, row)) == []
    assert pickle.loads(pickle.dumps(problem)).assumed == (HOME,)
    assert problem.replace(rules=[ro.Integer(*HOMES)]).assumed == ()
    assert HOME in ro.suggest_rules(problem)
    assert HOME not in ro.suggest_rules(problem.replace(rules=[ro.Immutable("home")]))
    both = X.iloc[:1].assign(home_own=True, home_rent=True)
    assert ro.verify(problem, X.iloc[:1], both).broken.tolist() == [[HOME]]
    with pytest.raises(ro.DataError, match="home_own=1, home_rent=1"):
        ro.solve(problem, both)


@pytest.mark.parametrize("dtype", [bool, int])
@pytest.mark.parametrize(
    ("rules", "is_allowed"),
    [
        ([ro.Immutable("home_own")], lambda new, old: new.home_own == old.home_own),
        ([ro.Decrease("home_own")], lambda new, old: new.home_own <= old.home_own),
        (
            [ro.Actionable("home_barge", "home_rent", "pay")],
            lambda new, old: (new.home_own == old.home_own) & (new.home_lodge == old.home_lodge),
        ),
        ([], lambda new, old: new.pay >= 0),
    ],
)
def test_rules_and_weights_on_single_dummies_keep_their_meaning(rules, is_allowed, dtype):
    model, X = housing(dtype=dtype)
    weights = pd.Series([0.4, 0.1, 0.1, 0.3, 0.2], X.columns)
    cost = ro.L1(scale=None, weights=weights.to_dict())
    problem = ro.Problem(model, X, target=True, rules=rules, cost=cost, labels={"home_own": "Owns"})
    X = X.drop_duplicates()
    expected = least_costs(model, X, lambda change: change.abs() @ weights, is_allowed)
    assert ro.solve(problem, X).cost == pytest.approx(expected)


def test_a_dummy_that_follows_a_link_is_never_set_with_another():
    model, X = housing(dtype=int)
    rules = [ro.Link("home_own", "home_rent", rate=-1)]
    points = ro.solve(ro.Problem(model, X, target=True, rules=rules), X[:40]).points.dropna()
    assert len(points) > 20 and (points.filter(like="home").sum(axis=1) == 1).all()


def test_a_model_that_multiplies_dummies_is_still_read():
    steps = PolynomialFeatures(interaction_only=True), LogisticRegression(max_iter=500)
    model, X = housing(make_pipeline(*steps), dtype=int, drop_first=True)
    found = ro.solve(ro.Problem(model, X, target=True, cost=ro.L1()), X[:10], backend="search")
    assert np.isin(found.status, ["optimal", "accepted"]).all()
    assert (found.points[HOMES].sum(axis=1) <= 1).all()


def test_dummies_that_are_missing_together_are_a_group():
    X = housing(dtype=float, drop_first=True)[1]
    X.loc[::7, HOMES] = np.nan
    assert ro.Problem(refusing, X, target=1).assumed == (HOME,)


def test_a_learner_takes_dummies_as_its_problem_does():
    model, X = housing(ro.RecourseTreeClassifier(max_depth=3, budget=0.3), drop_first=True)
    stated = housing(
        ro.RecourseTreeClassifier(max_depth=3, budget=0.3, rules=[HOME]), drop_first=True
    )
    assert (model.predict_proba(X) == stated[0].predict_proba(X)).all()
    assert model.to_problem().assumed == (HOME,)
    with pytest.raises(ro.UnsupportedError, match="State them as a OneHot"):
        housing(ro.RecourseTreeClassifier(rules=[ro.Immutable("home_own")]))


def test_lifting_a_rule_keeps_what_was_assumed():
    model, X = housing(drop_first=True)
    data = X.assign(rate=[f"{k % 30}%" for k in range(len(X))])

    def approve(rows):
        return model.predict_proba(rows[X.columns])[:, 1]

    problem = ro.Problem(approve, data, target=1, rules=[ro.Immutable("pay", "rate", *HOMES)])
    row = data[(data.pay == 7) & ~data[HOMES].any(axis=1)].iloc[0]
    assert said(lambda: ro.diagnose(problem, row)) == []
    assert "Immutable('home')" in str(ro.diagnose(problem, row))


def test_an_audit_records_what_was_assumed_and_a_pickle_keeps_it(tmp_path):
    model, X = housing(drop_first=True)
    problem = ro.Problem(model, X, target=True)
    assert ro.audit(problem, X[:30]).record["rules"] == [repr(HOME)]
    unassuming = ro.audit(with_rules(problem, (), assumed=()), X[:30])  # as an earlier release did
    loaded = pickle.loads(pickle.dumps(unassuming))
    assert loaded.problem.assumed == () and loaded.record["rules"] == []
    assert (loaded.counts, loaded.overlap) == (unassuming.counts, 30)


def lateness(code, share=0.4):
    """The code is better than any amount, and a small amount is worse than a large one."""
    rng = np.random.default_rng(0)
    months = np.where(rng.random(1000) < share, code, rng.integers(0, 80, 1000))
    y = np.where(months == code, 2, 0.04 * months - 2) + rng.logistic(size=1000) > 0
    return pd.DataFrame({"months": months, "noise": rng.random(1000)}), y.astype(int)


def ends(problem):
    query = pd.DataFrame({"months": np.arange(5), "noise": 0.5})
    return ro.solve(problem, query[~problem.accepts(query)]).points.months


@pytest.mark.parametrize("limits", [[], [ro.Bounds("months", None, 100)]], ids=str)
def test_no_action_ends_on_a_code_of_the_data_or_beside_it(limits):
    X, y = lateness(-7)
    model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    problem = ro.Problem(model, X, target=1, rules=limits, cost=ro.L1())
    assert problem.assumed[0] == ro.Special("months", codes=[-7]) in ro.suggest_rules(problem)
    assert ends(problem).min() > 30
    assert ends(problem.replace(rules=[ro.Special("months", codes=[])])).max() < 0


def scorecard(codes):
    optbinning = pytest.importorskip("optbinning")
    bins = optbinning.BinningProcess(["months", "noise"], special_codes=codes)
    return optbinning.Scorecard(bins, LogisticRegression())


def binned(codes):
    optbinning = pytest.importorskip("optbinning")
    own = {"months": {"special_codes": codes}}
    bins = optbinning.BinningProcess(["months", "noise"], binning_fit_params=own)
    return make_pipeline(bins, LogisticRegression())


def imputed(code):
    imputer = SimpleImputer(missing_values=code, add_indicator=True)
    columns = make_column_transformer((imputer, ["months"]), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression())


def boosted(code):
    return XGBClassifier(n_estimators=5, max_depth=2, missing=code, n_jobs=1)


def passed_on(code):
    columns = make_column_transformer((StandardScaler(), ["noise"]), remainder="passthrough")
    return make_pipeline(columns, boosted(code))


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: scorecard([9]), ["months", "noise"]),
        (lambda: scorecard({"never late": [9]}), ["months", "noise"]),
        (lambda: binned({"never late": 9}), ["months"]),
        (lambda: imputed(9), ["months"]),
        (lambda: boosted(9), ["months", "noise"]),
        (lambda: passed_on(9), ["months"]),
        (lambda: VotingClassifier([("only", imputed(9))], voting="soft"), ["months"]),
    ],
)
def test_the_codes_that_a_model_declares_are_special(make, names):
    X, y = lateness(9)  # among the amounts, so that the data does not give it away
    model = make()
    model.fit(X, y, **({"metric_special": "empirical"} if hasattr(model, "table") else {}))
    problem = ro.Problem(model, X, target=1, rules=[ro.Actionable("months")], cost=ro.L1())
    assert problem.assumed == (ro.Special(*names, codes=[9]),)
    assert problem.assumed[0] in ro.suggest_rules(problem)
    assert (ends(problem) > 9).all()


def test_a_missing_marker_of_zero_is_still_an_amount():
    X, y = lateness(0)
    assert ro.Problem(boosted(0).fit(X, y), X, target=1).assumed == ()


@pytest.mark.parametrize(
    "form", ["{:.2f}%", "${:,.0f}", "{:.1f}", "{:.0f} months", "{:.2f} €", "{:.0f}"]
)
def test_numbers_kept_as_text_may_not_move(form):
    data = pd.DataFrame({"used": [form.format(v) for v in np.geomspace(300, 850, 40)] + ["n/a"]})
    with pytest.raises(ro.SpecError, match="'used' holds numbers as text"):
        ro.Problem(refusing, data, target=1)
    assert said(lambda: ro.Problem(refusing, data, target=1, rules=[ro.Categorical("used")])) == []
    fixed = ro.Problem(refusing, data, target=1, rules=[ro.Immutable("used")])
    with pytest.raises(ro.SpecError, match="numbers as text"):
        fixed.replace(rules=[])


@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(max_depth=2)])
def test_a_query_unlike_the_data_gets_a_warning(estimator):
    from sklearn.preprocessing import OneHotEncoder

    X = pd.DataFrame({"score": np.arange(95), "home": np.resize(["own", "rent"], 95)})
    encoder = (OneHotEncoder(handle_unknown="ignore"), ["home"])
    columns = make_column_transformer(encoder, remainder="passthrough")
    problem = ro.Problem(make_pipeline(columns, estimator).fit(X, X.score > 50), X, target=True)
    assert said(lambda: ro.solve(problem, {"score": 120, "home": "own"})) == []
    (message,) = said(lambda: ro.solve(problem, {"score": 20, "home": "Own"}))
    assert "holds 'Own'" in message and "Did you mean 'own'?" in message
    (message,) = said(lambda: ro.solve(problem, {"score": 720, "home": "own"}))
    assert "holds 720" in message and "spans 0 to 94" in message
    wide = problem.replace(rules=[ro.Bounds("score", 0, 1000)])
    assert said(lambda: ro.solve(wide, {"score": 720, "home": "own"})) == []


def test_a_stale_derived_column_is_not_recourse():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(1, 90, 200), "pay": rng.uniform(50, 99, 200)})
    X["ratio"] = X.debt / X.pay
    rules = [ro.Derived("ratio", ro.new("debt") / ro.new("pay"))]
    model = DecisionTreeClassifier().fit(X, X.ratio < 0.4)
    problem = ro.Problem(model, X, target=True, rules=rules)
    query = pd.DataFrame({"debt": [10, 50], "pay": [60, 60], "ratio": [0.9, 0.833]})
    with pytest.raises(ro.DataError, match="row 0: Derived.*Compute the column again"):
        ro.solve(problem, query)
    assert ro.solve(problem, query, on_error="record").status.tolist() == ["unknown", "optimal"]
