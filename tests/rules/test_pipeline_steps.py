"""A column that a Pipeline step computes is read as the feature that a Derived rule names."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PolynomialFeatures,
    StandardScaler,
)

import recopt as ro
from recopt import Derived, new
from recopt.problem.query import read_query

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"debt": RNG.integers(0, 21, 400), "income": RNG.integers(1, 13, 400)})
X["age"] = RNG.integers(20, 26, 400)
Y = (X.debt / X.income - (X.age - 22) / 4 + RNG.normal(0, 0.2, 400) < 1.2).astype(int)
RATIO = Derived("ratio", new("debt") / new("income"))
GRID = pd.DataFrame(itertools.product(range(21), range(1, 13), range(20, 26)), columns=X.columns)


def with_ratio(frame):
    return frame.assign(ratio=frame.debt / frame.income)


def bare_ratio(table):
    table = np.asarray(table, dtype=float)
    return table[:, [0]] / table[:, [1]]


def trees():
    return HistGradientBoostingClassifier(max_iter=15, max_depth=3)


def step(function):
    return FunctionTransformer(function)


def reason(model, rules=(), data=X):
    return ro.Problem(model, data, target=1, rules=rules).compiled.models[0].reading.reason


PIPELINES = {
    "added": lambda: make_pipeline(step(with_ratio), StandardScaler(), trees()),
    "linear": lambda: make_pipeline(step(with_ratio), StandardScaler(), LogisticRegression()),
    "nested": lambda: make_pipeline(
        make_column_transformer(
            (make_pipeline(step(bare_ratio), KBinsDiscretizer(6)), ["debt", "income"]),
            (StandardScaler(), ["age"]),
            sparse_threshold=0,
        ),
        LogisticRegression(),
    ),
    "union": lambda: make_pipeline(
        make_union(StandardScaler(), make_pipeline(step(bare_ratio), step(np.log1p))), trees()
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", PIPELINES)
def test_the_reading_is_the_model_at_every_point(name):
    model = PIPELINES[name]().fit(X, Y)
    problem = ro.Problem(model, X, target=1, rules=[RATIO], cost=ro.L1(scale=None))
    reading, schema = problem.compiled.models[0].reading, problem.compiled.space.schema
    assert reading.structures[0].raw(schema.encode(GRID)) == pytest.approx(
        model.decision_function(GRID)
    )
    refused = X[model.predict(X) == 0].iloc[:5]
    found, accepted = ro.solve(problem, refused, backend="exact"), GRID[model.predict(GRID) == 1]
    assert (found.status == "optimal").all()
    assert found.cost.tolist() == [
        (accepted - r).abs().sum(axis=1).min() for _, r in refused.iterrows()
    ]
    assert list(found.points.columns) == list(X.columns)


def test_products_behind_a_step_of_the_users_own_are_read():
    products = PolynomialFeatures(interaction_only=True)
    model = make_pipeline(step(lambda t: t.copy()), products, trees()).fit(X, Y)
    assert "Derived('debt income', new('debt') * new('income'))" in reason(model)
    rules = [Derived(f"{a} {b}", new(a) * new(b)) for a, b in itertools.combinations(X, 2)]
    compiled = ro.Problem(model, X, target=1, rules=rules).compiled
    raw = compiled.models[0].forest.raw(compiled.space.schema.encode(GRID))
    assert raw == pytest.approx(model.decision_function(GRID))


@pytest.mark.parametrize(
    ("compute", "formula"),
    [
        (lambda t: t.debt / t.income, "new('debt') / new('income')"),
        (lambda t: t.income - t.debt, "new('income') - new('debt')"),
        (lambda t: t.debt / (t.income + 1), "new('debt') / (new('income') + 1)"),
        (lambda t: t.debt / t.income * 100, "new('debt') / new('income') * 100"),
        (lambda t: (t.age - t.debt) / t.income, "(new('age') - new('debt')) / new('income')"),
        (lambda t: t.sum(axis=1), "new('debt') + new('income') + new('age')"),
    ],
)
def test_the_message_shows_the_rule_that_makes_a_step_readable(compute, formula):
    model = make_pipeline(step(lambda t: t.assign(mix=compute(t))), trees()).fit(X, Y)
    assert f"column 'mix' is read if you add the rule Derived('mix', {formula})" in reason(model)
    rule = eval(f"Derived('mix', {formula})")
    assert ro.Problem(model, X, target=1, rules=[rule]).compiled.models[0].forest is not None


def test_the_message_names_the_inputs_where_no_formula_fits():
    model = make_pipeline(step(lambda t: t.assign(mix=np.hypot(t.debt, t.age))), trees()).fit(X, Y)
    assert "column 'mix' depends on 'debt', 'age'" in reason(model)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["added", "nested"])
def test_a_formula_that_disagrees_with_the_step_is_refused(name):
    problem = ro.Problem(PIPELINES[name]().fit(X, Y), X, target=1)
    with pytest.raises(ro.SpecError, match=r"disagrees with the step .* debt = \d+ and income = "):
        problem.replace(rules=[Derived("ratio", new("debt") / (new("income") + 1))])


def test_a_guard_is_found_once_the_rules_let_an_action_reach_it():
    guarded = step(lambda t: t.assign(ratio=t.debt.clip(upper=25) / t.income))
    problem = ro.Problem(make_pipeline(guarded, trees()).fit(X, Y), X, target=1, rules=[RATIO])
    row = X[~problem.accepts(X)].iloc[0]
    assert ro.solve(problem, row, backend="exact")[0].status == "optimal"
    with pytest.raises(ro.SpecError, match="disagrees with the step"):
        ro.solve(problem.replace(rules=[RATIO, ro.Bounds("debt", 0, 40)]), row, backend="exact")


@pytest.mark.parametrize("fill", [None, 0.0])
def test_rows_without_a_finite_formula_are_read_as_the_step_treats_them(fill):
    def compute(frame):
        ratio = frame.debt / frame.income
        return frame.assign(ratio=ratio if fill is None else ratio.where(np.isfinite(ratio), fill))

    data = X.astype(float)
    data.iloc[:30, 1], data.iloc[30:60, 1], data.iloc[:5, 0] = 0, np.nan, 0
    model = make_pipeline(step(compute), trees()).fit(data, Y)
    # Unless they are filled, x / 0 and 0 / 0 differ, and no action may lead from one to the other.
    rules = [RATIO, ro.Immutable("debt")] if fill is None else [RATIO]
    problem = ro.Problem(model, data, target=1, rules=rules)
    query = read_query(problem.compiled, data)
    assert len(query.parts()) == 3
    for part in query.parts():
        raw = part.compiled.models[0].forest.raw(part.rows[part.refused])
        assert raw == pytest.approx(model.decision_function(data[part.refused]))


def test_rows_that_can_go_from_infinite_to_missing_are_left_to_the_model():
    data = X.copy()
    data.iloc[:60, 1], data.iloc[:30, 0] = 0, 0
    model = make_pipeline(step(with_ratio), trees()).fit(
        data, (data.income == 0) & (data.debt == 0)
    )
    problem = ro.Problem(model, data, target=True, rules=[RATIO], cost=ro.L1(scale=None))
    row = {"debt": 3, "income": 0, "age": 22}
    [part] = read_query(problem.compiled, row).parts()
    assert "let it give one value there" in part.compiled.models[0].reading.reason
    found = ro.solve(problem, row)[0]
    assert (found.status, found.changes) == ("optimal", {"debt": (3, 0)})


def test_rows_whose_operand_is_imputed_first_are_not_read():
    data = X.astype(float)
    data.iloc[:40, 1] = np.nan
    imputer = SimpleImputer().set_output(transform="pandas")
    model = make_pipeline(imputer, step(with_ratio), trees()).fit(data, Y)
    problem = ro.Problem(model, data, target=1, rules=[RATIO])
    whole, gappy = read_query(problem.compiled, data).parts()
    assert whole.compiled.models[0].forest is not None
    assert "makes up different ones" in gappy.compiled.models[0].reading.reason
