import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import recopt as ro
from tests.learn.cases import lending, random_case

TERMS = {"rules": [ro.Immutable("age")], "budget": 0.2}
LEARNERS = [ro.RecourseTreeClassifier, ro.RecourseForestClassifier]


@parametrize_with_checks([ro.RecourseTreeClassifier(), ro.RecourseForestClassifier(10)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(15))
def test_risk_equals_an_audit_and_a_listing(seed):
    case = random_case(seed, rows=60)
    tree = ro.RecourseTreeClassifier(
        **case.terms, criterion="gini", recourse_weight=0.05 * (seed % 3)
    )
    tree.fit(case.X, case.y)
    ratio = ro.audit(case.problem(tree), case.X, budget=case.terms["budget"]).ratio
    points, owner = case.reachable()
    listed = len(set(owner[tree.predict(points) == tree.target_])) / len(case.X)
    assert 1 - tree.recourse_risk_ == pytest.approx(listed) == ratio.low == ratio.high


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("more", [[], [ro.Step("income", 0.07), ro.Bounds("debt", 0.4, 0.5)]])
def test_risk_equals_an_audit_with_more_values_than_bins(more, dtype):
    X, y = lending(0, 1500)
    X, weights = X.astype(dtype), np.random.default_rng(0).random(1500)
    tree = ro.RecourseTreeClassifier(
        rules=TERMS["rules"] + more, budget=0.1, criterion="gini", max_depth=6
    )
    status = ro.audit(tree.fit(X, y, weights).to_problem(X), X, budget=0.1).solutions.status
    assert (
        0.05
        < tree.recourse_risk_
        == pytest.approx(np.average(status == "infeasible", weights=weights))
    )


@pytest.mark.parametrize("learner", [ro.RecourseTreeClassifier(), ro.RecourseForestClassifier(4)])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_exact_backend_reads_them(learner, seed):
    case = random_case(seed, rows=120)
    model = learner.set_params(**case.terms, max_depth=4, random_state=0).fit(case.X, case.y)
    problem = case.problem(model)
    rows = case.X[~problem.accepts(case.X)].head(5)
    expected = ro.solve(problem, rows, backend="enumerate")
    for backend in ("search", "ortools", "pulp"):
        found = ro.solve(problem, rows, backend=backend)
        assert list(found.status) == list(expected.status)
        assert found.cost == pytest.approx(expected.cost)


@pytest.mark.parametrize("learner", [ro.RecourseTreeClassifier(), ro.RecourseForestClassifier(15)])
def test_a_price_on_recourse_buys_recourse_for_new_rows(learner):
    (X, y), (fresh, _) = lending(0, 1000), lending(1, 300)
    learner.set_params(**TERMS, random_state=0)
    plain, aware = (
        ro.recourse_scorer(learner.set_params(recourse_weight=rate).fit(X, y), fresh)
        for rate in (0, 3)
    )
    assert plain < 0.75 and aware > 0.9


@pytest.mark.parametrize("learner", LEARNERS)
def test_actionable_only_ignores_what_cannot_change(learner):
    X, y = lending(0, 400)
    assert learner(**TERMS, recourse_weight=0).fit(X, y).feature_importances_.argmax() == 0
    importances = learner(**TERMS, actionable_only=True).fit(X, y).feature_importances_
    assert importances[0] == 0 and importances.sum() == pytest.approx(1)
    stuck = learner(rules=[ro.Immutable(*X)], actionable_only=True).fit(X, y)
    assert not stuck.feature_importances_.any()


@pytest.mark.parametrize("learner", LEARNERS)
def test_labelled_tables_pickle_and_take_unseen_categories(learner):
    data = ro.datasets.german_credit()
    model = learner(rules=data.rules, target="good", budget=0.3, random_state=0).fit(data.X, data.y)
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.predict_proba(data.X) == model.predict_proba(data.X)).all()
    assert model.score(data.X, data.y) > 0.72
    unseen, missing = (data.X.assign(checking=value) for value in ("abroad", None))
    assert (model.predict(unseen) == model.predict(missing)).all()


@pytest.mark.parametrize("form", ["named", "numbered", "array", "lists", "polars"])
def test_odd_columns_in_each_form_of_table(form):
    X, y = lending(0, 200)
    X = X.assign(
        empty=np.nan,
        constant=7,
        flag=X["age"] > 0.6,
        count=(X["income"] * 9).astype(int).astype("Int64").mask(X["debt"] > 0.9),
        town=np.where(X["debt"] > 0.5, "north", "south"),
        huge=(X["income"] - X["debt"]) * 1e20,
    )
    cells = X.astype(object).where(X.notna(), np.nan).to_numpy()
    if form == "polars":
        X = pytest.importorskip("polars").from_pandas(X)
    elif form != "named":
        X = {"numbered": X.set_axis(range(9), axis=1), "array": cells, "lists": cells.tolist()}[
            form
        ]
    tree = ro.RecourseTreeClassifier(budget=0.05, criterion="gini", max_depth=4).fit(X, y > 0)
    assert 0 < tree.recourse_risk_ == pytest.approx(1 - ro.recourse_scorer(tree, X))
    assert tree.score(X, y > 0) > 0.85


def test_unusable_tables_are_named():
    X, y = lending(0, 50)
    with pytest.raises(ro.DataError, match="X is empty"):
        ro.RecourseTreeClassifier().fit(X[:0], y[:0])
    with pytest.raises(ro.DataError, match="position 3"):
        ro.RecourseTreeClassifier().fit(X, y.mask(y.index == 3))
    with pytest.raises(ro.DataError, match="row 0: column 'debt' holds 'high'"):
        ro.RecourseTreeClassifier().fit(X, y).predict(X.assign(debt="high"))


def test_the_model_keeps_the_costs_of_its_data_but_not_the_rows():
    data = ro.datasets.german_credit()
    tree = ro.RecourseTreeClassifier(rules=data.rules, target="good").fit(data.X, data.y)
    own, given = (ro.solve(tree.to_problem(each), data.X[:50]) for each in (None, data.X))
    assert (own.cost == given.cost).all() and own.cost.max() > 0
    assert tree.reference_data().merge(data.X).empty


def test_rare_categories_share_a_bin_but_keep_their_own_reach():
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(270), rng.integers(0, 20, 800)])
    X, y = pd.DataFrame({"town": [f"t{c}" for c in codes]}), codes % 3 == 0
    moves = ro.Transitions("town", {"t1": ["t0"], "t98": ["t3"], "t2": ["t269"]})
    tree = ro.RecourseTreeClassifier(rules=[moves]).fit(X, y)
    assert 1 - tree.recourse_risk_ == pytest.approx(ro.audit(tree.to_problem(X), X).ratio.low)
    assert tree.score(X[270:], y[270:]) == 1


def test_threads_and_row_order_do_not_change_a_forest():
    X, y = lending(0, 500)
    forest = ro.RecourseForestClassifier(12, **TERMS, random_state=3)
    expected = forest.fit(X, y).predict_proba(X)
    assert (forest.set_params(n_jobs=3).fit(X[::-1], y[::-1]).predict_proba(X) == expected).all()
    assert (forest.set_params(random_state=4).fit(X, y).predict_proba(X) != expected).any()


def test_limits_on_size_are_kept():
    X, y = lending(0, 600)
    tree = ro.RecourseTreeClassifier(criterion="gini", min_samples_leaf=0.05, max_depth=4).fit(X, y)
    assert np.unique(tree.apply(X), return_counts=True)[1].min() >= 30
    assert tree.get_depth() <= 4 < tree.get_n_leaves()


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("given", "error", "named"),
    [
        ({"rules": [ro.MaxChanges(1)]}, ro.UnsupportedError, "MaxChanges"),
        ({"rules": [ro.Link("income", "debt")]}, ro.UnsupportedError, "Link"),
        ({"rules": [ro.new("debt") <= ro.new("income")]}, ro.UnsupportedError, "debt"),
        ({"cost": ro.L1()}, ro.UnsupportedError, "L1"),
        ({"rules": [ro.Immutable("agee")]}, ro.SpecError, "'age'"),
        ({"target": "good"}, ro.SpecError, "target"),
        ({"recourse_weight": -1}, ro.SpecError, "recourse_weight"),
        ({"budget": "0.3"}, ro.SpecError, "budget"),
        ({"criterion": "entropy"}, ro.SpecError, "criterion"),
        ({"max_features": "all"}, ro.SpecError, "max_features"),
        ({"max_depth": 0}, ro.SpecError, "max_depth"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_fit(learner, given, error, named):
    X, y = lending(0, 60)
    model = learner().fit(X, y)
    before = model.predict(X)
    with pytest.raises(error, match=named):
        model.set_params(**given).fit(X, y + 5)
    assert (model.predict(X) == before).all()
