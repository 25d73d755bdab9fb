"""statsmodels' Logit, Probit and binomial GLM, with and without a formula."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recopt as ro
from recopt.models.agreement import on_scale
from tests.support.grids import GRID, NUMBERS, X, Y, assert_cheapest, reading_of

pytestmark = pytest.mark.filterwarnings("ignore:.*converge")

TABLE = X.assign(y=Y)
links = sm.families.links
MODELS = {
    "logit": sm.Logit,
    "probit": sm.Probit,
    "glm": lambda *data: sm.GLM(*data, family=sm.families.Binomial()),
    "cloglog": lambda *data: sm.GLM(*data, family=sm.families.Binomial(links.CLogLog())),
    "cauchy": lambda *data: sm.GLM(*data, family=sm.families.Binomial(links.Cauchy())),
}


def assert_read_exactly(model, data, chance, rules=(), probed=()):
    problem = ro.Problem(model, data, target=1, rules=rules, cost=ro.L1())
    reading, grid = reading_of(problem), GRID[data.columns]
    raw = reading.structures[0].raw(problem.compiled.space.schema.encode(grid))
    own = np.asarray(chance(grid))
    assert on_scale(reading.response, "probability", 1, raw) == pytest.approx(own, abs=1e-12)
    assert reading.probed == probed
    assert_cheapest(problem, lambda t: chance(t) > 0.5)
    stricter = problem.replace(target=ro.Probability(0, at_most=0.1))
    assert_cheapest(stricter, lambda t: 1 - chance(t) <= 0.1)


def with_constant(table):
    return sm.add_constant(table[NUMBERS], has_constant="add")


@pytest.mark.parametrize("kind", MODELS)
def test_columns_go_by_name_and_the_constant_is_added(kind):
    result = MODELS[kind](Y, with_constant(X)).fit(disp=0)
    assert_read_exactly(result, X[NUMBERS[::-1]], lambda t: result.predict(with_constant(t)))


def test_regularised_fits_and_fits_without_a_constant():
    for result in (
        sm.Logit(Y, X[NUMBERS]).fit_regularized(alpha=1, disp=0),
        MODELS["glm"](Y, X[NUMBERS]).fit_regularized(alpha=0.01),
    ):
        assert_read_exactly(result, X[NUMBERS], result.predict)


def test_columns_without_names_go_by_position_and_that_is_said():
    design = sm.add_constant(X[NUMBERS].to_numpy(), prepend=False)
    result = sm.Logit(Y.to_numpy(), design).fit(disp=0)
    with pytest.warns(ro.RecoptWarning, match="by position"):
        problem = ro.Problem(result, X[NUMBERS], target=1)
    assert problem.score(X) == pytest.approx(result.predict(design))
    for data in (design, design[:, :3]):
        problem = ro.Problem(result, data, target=1)
        assert problem.score(data[:1]) == pytest.approx(result.predict(design[:1]))
        assert "optimal" in set(ro.solve(problem, data[:9], backend="search").status)
    with pytest.raises(ro.DataError, match="fitted on 3 columns, not 2"):
        ro.Problem(result, design[:, :2], target=1)


FORMULAS = {
    "debt + income + age + job": (),
    "0 + C(job, Sum) + C(debt, Treatment(2)) + Q('income')": (),
    "debt * income + I(debt ** 2) + I(age * debt ** 2)": (),
    "debt + C(job, levels=['none', 'cook', 'clerk'])": (),
    "bs(debt, df=4) + income": ("Term(bs(debt, df=4))",),
    "debt + np.log(income) + standardize(age) + I(debt > 1)": (
        "Term(I(debt > 1))",
        "Term(standardize(age))",
    ),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_read_term_by_term(formula):
    result = smf.logit(f"y ~ {formula}", TABLE).fit(disp=0)
    assert_read_exactly(result, X, result.predict, probed=FORMULAS[formula])


def test_a_product_that_may_overflow_is_not_taken_for_a_true_one():
    small = TABLE.astype({"income": np.int8, "debt": np.int8})
    result, rules = smf.logit("y ~ I(debt * income)", small).fit(disp=0), [ro.Bounds("debt", 0, 99)]
    with pytest.raises(ro.UnsupportedError, match="does not map each column by itself"):
        ro.solve(ro.Problem(result, small, target=1, rules=rules), small, backend="search")


def test_a_ratio_is_read_with_the_rule_that_the_error_shows():
    result = smf.probit("y ~ I(debt / income) + age", TABLE).fit(disp=0)
    rule = ro.Derived("I(debt / income)", ro.new("debt") / ro.new("income"))
    with pytest.raises(ro.UnsupportedError) as raised:
        ro.solve(ro.Problem(result, X, target=1), X, backend="search")
    assert repr(rule) in str(raised.value)
    assert_read_exactly(result, X, result.predict, [rule], ("Term(I(debt / income))",))


def test_a_result_at_the_end_of_a_pipeline():
    encoders = (OneHotEncoder(drop="first"), ["job"]), (StandardScaler(), NUMBERS)
    encode = make_column_transformer(*encoders).fit(X)

    def design(table):
        return sm.add_constant(encode.transform(table), has_constant="add")

    result = sm.Probit(Y, design(X)).fit(disp=0)
    assert_read_exactly(make_pipeline(encode, result), X, lambda t: result.predict(design(t)))


def test_a_result_that_was_stored_without_its_rows():
    for model, design, data in (
        (smf.logit("y ~ debt + income + job", TABLE), lambda t: t, X),
        (MODELS["glm"](Y, with_constant(X)), with_constant, X[NUMBERS]),
    ):
        result = model.fit(disp=0)
        expected = result.predict(design(X)).to_numpy()
        result.remove_data()
        with warnings.catch_warnings(action="ignore"):  # the names may go with the rows
            problem = ro.Problem(pickle.loads(pickle.dumps(result)), data, target=1)
        assert reading_of(problem).probed == ()
        assert problem.score(X.set_axis([0] * len(X))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "why"),
    [("np.sin(debt) + income", "not monotone in 'debt'"), ("debt:job", "depends on 'debt', 'job'")],
)
def test_other_terms_make_a_black_box_and_are_named(formula, why):
    result, rules = smf.logit(f"y ~ {formula}", TABLE).fit(disp=0), [ro.Step("debt", 1)]
    problem = ro.Problem(result, X.astype({"debt": float}), target=1, rules=rules)
    with pytest.raises(ro.UnsupportedError, match=why):
        ro.solve(problem, X, backend="search")
    assert "optimal" in set(ro.solve(problem, X[:9], backend="enumerate").status)


def test_what_is_ambiguous_is_said():
    for make in (sm.Logit, lambda *data, **k: sm.GLM(*data, sm.families.Binomial(), **k)):
        result = make(Y, with_constant(X), offset=X.age / 50).fit(disp=0)
        for _ in range(2):
            with pytest.raises(ro.UnsupportedError, match="fitted with an offset"):
                ro.Problem(result, X, target=1)
            result.remove_data()
    with pytest.raises(ro.SpecError, match="what its fit returns"):
        ro.Problem(sm.Logit(Y, X[NUMBERS]), X, target=1)
    worded = TABLE.assign(y=np.where(Y, "good", "bad"))
    result = smf.glm("y ~ debt", worded, family=sm.families.Binomial()).fit()
    with pytest.raises(ro.SpecError, match="Use 'good' or 'bad'"):
        ro.Problem(result, X, target=1)
    assert ro.Problem(result, X, target="good").score(X) == pytest.approx(1 - result.predict(X))
    with pytest.raises(ro.SpecError, match="no answer for one row"):
        ro.Problem(smf.logit("y ~ I(debt - debt.mean())", TABLE).fit(disp=0), X, target=1)


@pytest.mark.filterwarnings("ignore:X has no value")
def test_a_row_without_a_probability_is_not_taken_for_class_0():
    result = smf.logit("y ~ debt + job", TABLE).fit(disp=0)
    problem = ro.Problem(result, X, target=0)
    for row in (X[:1].assign(debt=np.nan), X[:1].assign(job="pilot")):
        with pytest.raises(ro.DataError, match="row 0"):
            ro.solve(problem, pd.concat([row, X[1:3]]))


def test_own_code_and_changes_are_noticed_and_a_summary_is_none():
    class Capped(sm.Logit):
        def cdf(self, X):
            return np.minimum(super().cdf(X), 1 - 1e-15)

    problem = ro.Problem(Capped(Y, with_constant(X)).fit(disp=0), X, target=1)
    with pytest.raises(ro.UnsupportedError, match="Capped has a cdf of its own"):
        ro.solve(problem, X, backend="search")
    for model in (smf.logit("y ~ debt + job", TABLE), MODELS["glm"](Y, with_constant(X))):
        result = model.fit(disp=0)
        problem = ro.Problem(result, X, target=1)
        result.summary()
        assert "optimal" in set(ro.solve(problem, X[:9]).status)
        result._results.params[1] += 1e-9
        with pytest.raises(ro.SpecError, match="Make a new Problem"):
            ro.solve(problem, X[:9])


def test_neither_library_is_imported_for_another_model():
    code = (
        "import sys, recopt, sklearn.linear_model as m\n"
        "X = [[0.0], [1.0]]\n"
        "recopt.Problem(m.LogisticRegression().fit(X, [0, 1]), X, target=1)\n"
        "assert not {'statsmodels', 'patsy', 'optbinning'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
