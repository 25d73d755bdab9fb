"""No proof rests on sampling a step: it is read, evaluated at every value, or declared."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"income": RNG.uniform(10, 90, 400).round(2), "debt": RNG.uniform(0, 1, 400).round(3)}
)
Y = (0.05 * X.income - 4 * X.debt - 0.5 + RNG.logistic(size=400) > 0).astype(int)
WHOLE = pd.DataFrame({"a": RNG.integers(0, 40, 300), "b": RNG.integers(0, 30, 300)})
ESTIMATORS = {
    "linear": LogisticRegression,
    "network": partial(MLPClassifier, (4,), solver="lbfgs", random_state=0),
    "trees": partial(GradientBoostingClassifier, n_estimators=10, random_state=0),
}


def refused(model, data, count=8):
    return data[model.predict(data) == 0][:count]


def cheapest_on_grid(model, data, row, values, order=1):
    """Under a norm of the changes in ranges, by the model's own predictions."""
    grid = pd.MultiIndex.from_product(values, names=data.columns).to_frame(index=False)
    costs = np.linalg.norm((grid - row) / (data.max() - data.min()), order, axis=1)
    return costs[model.predict(grid) == 1].min()


def with_narrow_bin(table):
    """Incomes just above 40.3 score as the highest do. No probe falls there."""
    return table.assign(income=table.income.mask(table.income.between(40.3001, 40.3002), 90.0))


@pytest.fixture(scope="module")
def narrow():
    model = make_pipeline(FunctionTransformer(with_narrow_bin), DecisionTreeClassifier(max_depth=1))
    model.fit(X, (X.income > 80).astype(int))
    return ro.Problem(model, X, target=1, cost=ro.L1(scale=None))


ROW = {"income": 40.0, "debt": 0.5}


@pytest.mark.parametrize("backend", ["auto", "exact", "search", "ortools"])
def test_a_bin_between_the_probes_gives_no_false_proof(narrow, backend):
    found = ro.solve(narrow, ROW, backend=backend)[0]
    assert (found.status, found.lower_bound) == ("feasible", 0)
    assert "AssumeMonotone('income', 'debt')" in found.reason
    tight = ro.solve(narrow, ROW, backend=backend, budget=1)[0]
    assert (tight.status, tight.lower_bound, tight.reason) == ("unknown", 0, found.reason)


@pytest.mark.filterwarnings("ignore:The responsiveness of")
def test_no_other_verb_claims_a_proof(narrow):
    rows = pd.DataFrame([ROW])
    assert ro.audit(narrow, rows, budget=1).counts[ro.Status.UNKNOWN] == 1
    assert ro.diagnose(narrow, ROW, budget=1).blocking == []
    assert not {"optimal", "infeasible"} & set(ro.alternatives(narrow, ROW).status)
    assert ro.notice(narrow, ROW, budget=1).nothing_helps is False
    found = ro.certify(narrow, {"income": (39.5, 40.0)}, budget=1)
    assert found.verdict == "unknown"
    assert "AssumeMonotone" in found.reason


def test_relabel_does_not_rest_on_probing(narrow):
    problem = narrow.replace(cost=ro.LInf())
    with pytest.raises(ro.UnsupportedError, match="AssumeMonotone"):
        ro.relabel(problem, X, X.income > 80, budget=0.1, max_risk=0.5)


def test_with_its_edges_declared_the_narrow_bin_is_found(narrow, tmp_path):
    rules = [ro.AssumeMonotone("income", edges=[40.3001, 40.3002]), ro.AssumeMonotone("debt")]
    declared = narrow.replace(rules=rules)
    found = ro.solve(declared, ROW)[0]
    assert (found.status, found.cost) == ("optimal", pytest.approx(0.3001))
    audit = ro.audit(declared, pd.DataFrame([ROW]), budget=0.1)
    assert audit.counts[ro.Status.INFEASIBLE] == 1
    audit.to_html(tmp_path / "audit.html")
    assert "It is assumed" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    for text in (found.reason, repr(audit), str(audit.record["rules"])):
        assert repr(rules[0]) in text


def test_a_promise_is_never_lifted(narrow):
    rules = [ro.AssumeMonotone("income", "debt"), ro.Immutable("income")]
    found = ro.diagnose(narrow.replace(rules=rules), {"income": 60.0, "debt": 0.5})
    assert found.blocking == [ro.Immutable("income")]
    assert found.minimal


def test_a_value_of_the_row_itself_is_evaluated(narrow):
    step = FunctionTransformer(with_narrow_bin)
    model = make_pipeline(make_column_transformer((step, ["income"]), remainder="passthrough"))
    model = make_pipeline(model, LogisticRegression()).fit(X, Y)
    problem = ro.Problem(model, X, target=1, rules=[ro.Immutable("income")], cost=ro.L1())
    model_rows = pd.DataFrame({"income": [40.0, 40.30015], "debt": [1.0, 1.5]})
    assert list(ro.solve(problem, model_rows).status) == ["optimal", "feasible"]


def rare_pair(table):
    """One combination, which `WHOLE` lacks, is treated apart."""
    return table.assign(a=table.a.mask((table.a == 3) & (table.b == -1), 39))


def test_a_step_that_is_handed_several_columns_may_mix_them():
    model = make_pipeline(FunctionTransformer(rare_pair), DecisionTreeClassifier(max_depth=1))
    model.fit(WHOLE, (WHOLE.a > 30).astype(int))
    problem = ro.Problem(
        model, WHOLE, target=1, rules=[ro.Bounds("b", -1, 29)], cost=ro.L1(scale=None)
    )
    row = {"a": 2, "b": 1}
    searched = ro.solve(problem, row, backend="search")[0]
    assert (searched.status, searched.cost, searched.lower_bound) == ("feasible", 29, 0)
    listed = ro.solve(problem, row)[0]
    assert (listed.status, listed.cost, listed.backend) == ("optimal", 3, "enumerate")
    away = ro.solve(problem, {"a": 28, "b": 20}, backend="search")[0]
    assert (away.status, away.cost) == ("optimal", 3)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_whole_number_is_evaluated_at_every_value(kind):
    data = X.assign(income=X.income.round().astype(int))
    step = FunctionTransformer(lambda t: np.log(t) ** 2)
    columns = make_column_transformer((step, ["income"]), remainder="passthrough")
    model = make_pipeline(columns, StandardScaler(), ESTIMATORS[kind]()).fit(data, Y)
    problem = ro.Problem(model, data, target=1, cost=ro.L1())
    found = ro.solve(problem, refused(model, data), backend="search")
    assert set(found.status) == {"optimal"}
    assert found[0].reason is None


CUTS = {"income": np.array([25.0, 40, 55, 70]), "debt": np.array([0.2, 0.4, 0.6, 0.8])}
RISING, TURNING = np.array([-1.3, -0.6, 0.0, 0.7, 1.2]), np.array([-1.3, 0.7, -0.6, 1.2, 0.0])


def staircase(heights, kind, right=False):
    def step(table):
        bins = [np.digitize(table[name], CUTS[name], right) for name in CUTS]
        return np.column_stack([heights[bins[0]], -RISING[bins[1]]])

    return make_pipeline(FunctionTransformer(step), ESTIMATORS[kind]()).fit(X, Y)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("turns", [False, True])
def test_a_declared_staircase_is_proved(kind, turns):
    model = staircase(TURNING if turns else RISING, kind, right=turns)
    rules = [ro.AssumeMonotone("income", "debt")]
    rules += [ro.AssumeMonotone("income", edges=CUTS["income"])] if turns else []
    rows = refused(model, X)
    found = ro.solve(ro.Problem(model, X, target=1, rules=rules, cost=ro.L1()), rows)
    assert set(found.status) == {"optimal"}
    for (_, row), cost in zip(rows.iterrows(), found.cost, strict=True):
        sides = [np.r_[row[name], CUTS[name] - 1e-9, CUTS[name] + 1e-9] for name in CUTS]
        assert cost == pytest.approx(cheapest_on_grid(model, X, row, sides), abs=1e-7)


def test_a_promise_that_probing_refutes_supports_no_proof():
    model = staircase(TURNING, "linear")
    rules = [ro.AssumeMonotone("income", "debt")]
    found = ro.solve(ro.Problem(model, X, target=1, rules=rules, cost=ro.L1()), refused(model, X))
    assert set(found.status) == {"feasible"}
    assert "AssumeMonotone('income', edges=[40.0, 70.0])" in found[0].reason


def test_a_curve_that_turns_is_read_with_its_edge():
    step = FunctionTransformer(lambda t: t.assign(income=(t.income - 60) ** 2))
    model = make_pipeline(step, ESTIMATORS["trees"]()).fit(X, Y)
    with pytest.raises(ro.UnsupportedError, match=r"AssumeMonotone\('income', edges="):
        ro.solve(ro.Problem(model, X, target=1), refused(model, X), backend="search")
    rules = [ro.AssumeMonotone("income", edges=[60]), ro.AssumeMonotone("debt")]
    found = ro.solve(ro.Problem(model, X, target=1, rules=rules), refused(model, X))
    assert set(found.status) == {"optimal"}


def test_a_monotone_step_is_not_taken_for_a_line_between_probes():
    def raised(table):
        return table.assign(income=table.income.mask(table.income.between(50.001, 50.004), 50.004))

    model = make_pipeline(FunctionTransformer(raised), LogisticRegression()).fit(X, Y)
    model[-1].coef_[:], model[-1].intercept_[:] = [1.0, 0.0], -50.003
    rules = [ro.AssumeMonotone("income", "debt")]
    found = ro.solve(ro.Problem(model, X, target=1, rules=rules, cost=ro.L1(scale=None)), ROW)[0]
    assert (found.status, found.cost) == ("optimal", pytest.approx(10.001, abs=2e-5))


FUNCTIONS = {
    "log1p": FunctionTransformer(np.log1p),
    "sqrt": FunctionTransformer(np.sqrt),
    "square": FunctionTransformer(np.square),
    "negative": FunctionTransformer(np.negative),
    "identity": FunctionTransformer(lambda table: table),
    "clip": FunctionTransformer(np.clip, kw_args={"a_min": [20, 0.2], "a_max": [70, 0.9]}),
    "frame clip": FunctionTransformer(pd.DataFrame.clip, kw_args={"lower": 0.3, "upper": 70}),
    "partial": FunctionTransformer(partial(np.clip, a_min=None, a_max=60)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_plain_functions_need_no_declaration(name, kind):
    model = make_pipeline(FUNCTIONS[name], StandardScaler(), ESTIMATORS[kind]()).fit(X, Y)
    rows = refused(model, X, 3)
    found = ro.solve(ro.Problem(model, X, target=1, cost=ro.LInf()), rows)
    assert [(each.status, each.reason) for each in found] == [("optimal", None)] * 3
    for (_, row), cost in zip(rows.iterrows(), found.cost, strict=True):
        grid = [np.r_[row[c], np.linspace(X[c].min(), X[c].max(), 101)] for c in X]
        assert 0 <= cheapest_on_grid(model, X, row, grid, np.inf) - cost + 1e-6 <= 0.02


def strict_ratio(table):
    if (table.income == 0).any():
        raise ValueError("a denominator is 0")
    return table.assign(ratio=table.debt / table.income)


def test_a_step_that_refuses_a_denominator_of_zero_is_read():
    model = make_pipeline(FunctionTransformer(strict_ratio), ESTIMATORS["trees"]()).fit(X, Y)
    formula = ro.Derived("ratio", ro.new("debt") / ro.new("income"))
    problem, rows = ro.Problem(model, X, target=1, rules=[formula]), refused(model, X, 3)
    assert set(ro.solve(problem, rows, backend="search").status) == {"feasible"}
    declared = problem.replace(rules=[formula, ro.AssumeMonotone("income", "debt")])
    found = ro.solve(declared, rows, backend="search")
    assert set(found.status) == {"optimal"}
    assert repr(formula) in found[0].reason


def test_a_formula_is_held_to_its_step_at_every_point():
    def product(table):
        return table.assign(both=(table.a * table.b).mask((table.a == 3) & (table.b == 31), 2000))

    model = make_pipeline(FunctionTransformer(product), DecisionTreeClassifier(max_depth=1))
    model.fit(WHOLE, (WHOLE.a * WHOLE.b > 500).astype(int))
    rules = [ro.Derived("both", ro.new("a") * ro.new("b")), ro.Bounds("b", 0, 300)]
    problem = ro.Problem(model, WHOLE, target=1, rules=rules, cost=ro.L1(scale=None))
    assert ro.solve(problem, {"a": 2, "b": 29}, backend="search")[0].status == "feasible"
    found = ro.solve(problem, {"a": 2, "b": 29})[0]
    assert (found.status, found.cost) == ("optimal", 3)


def test_the_rule_prints_and_pickles():
    rule = ro.AssumeMonotone("a", "b", edges=np.array([np.inf, 2.5, 1.0]))
    assert repr(rule) == "AssumeMonotone('a', 'b', edges=[1.0, 2.5])"
    assert pickle.loads(pickle.dumps(rule)) == rule


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ro.AssumeMonotone(), "one or more"),
        (lambda: ro.AssumeMonotone(["income"]), "Unpack"),
        (lambda: ro.AssumeMonotone("income", edges=3), "must be a list"),
        (lambda: ro.AssumeMonotone("income", edges=[np.nan]), "must be a number"),
        (lambda: ro.AssumeMonotone("incom"), "Did you mean"),
        (lambda: ro.AssumeMonotone("job", edges=[1]), "is no number"),
    ],
)
def test_bad_promises_are_refused(make, words):
    with pytest.raises(ro.SpecError, match=words):
        ro.Problem(lambda t: t.debt, X.assign(job="a"), target=1, rules=[make()])
