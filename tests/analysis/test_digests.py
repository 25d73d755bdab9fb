"""A digest changes whenever an answer could, and what it cannot cover never passes as the same."""

import copy
import functools
import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.audits.model_digest import identify
from tests.release.stored import SECOND
from tests.release.v0_2_0 import scene

pytestmark = pytest.mark.filterwarnings("ignore")
_draws = np.random.default_rng(0)
X = pd.DataFrame({"income": _draws.integers(10, 90, 120), "debt": _draws.integers(0, 30, 120)})
y = (X["income"] - 2 * X["debt"] + _draws.normal(0, 9, 120) > 25).astype(int)
LINEAR = LogisticRegression().fit(X, y)
UNKNOWN_MODEL = ["model (cannot be compared)"]


@pytest.fixture
def differences(tmp_path):
    """Between two problems; a saved audit and a diff must agree on them."""

    def between(old, new):
        rows = old.data[old.accepts(old.data)][:2]
        ro.audit(old, rows, backend="enumerate").to_json(tmp_path / "audit.json")
        found = ro.Audit.from_json(tmp_path / "audit.json").differences(new, rows)
        assert ro.diff(old, new, rows[:0], backend="enumerate").differences == found
        return found

    return between


def problem(model, data=X, **terms):
    return ro.Problem(model, data, **{"target": 1, **terms})


def behind(step):
    return problem(make_pipeline(step, LogisticRegression(max_iter=999)).fit(X, y))


def library(name):
    return pytest.importorskip(name)


def scorecard(labels):
    optbinning = library("optbinning")
    card = optbinning.Scorecard(optbinning.BinningProcess(list(X)), LogisticRegression())
    return card.fit(X, labels)


def formula(labels):
    library("statsmodels")
    logit = import_module("statsmodels.formula.api").logit
    return logit("y ~ income + debt + income:debt", X.assign(y=labels)).fit(disp=0)


def torch_model(labels):
    torch = library("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = torch.nn.Linear(2, 3), torch.nn.Linear(3, 1)

        def forward(self, rows):
            return self.last(torch.relu(self.first(rows)))

    torch.manual_seed(int(labels.iloc[:5].sum()))
    return ro.TorchModel(Net(), output="logit")


def fitting(make):
    return lambda labels: make().fit(X, labels)


SMALL = {"n_estimators": 3, "max_depth": 2}
MODELS = {
    "forest": fitting(lambda: ensemble.RandomForestClassifier(**SMALL, random_state=0)),
    "boosting": fitting(lambda: ensemble.GradientBoostingClassifier(**SMALL, random_state=0)),
    "histograms": fitting(lambda: ensemble.HistGradientBoostingClassifier(max_iter=3)),
    "categories": lambda labels: ensemble.HistGradientBoostingClassifier(
        max_iter=3, categorical_features=["debt"]
    ).fit(X, labels),
    "network": fitting(lambda: MLPClassifier((3,), max_iter=5, random_state=0)),
    "isotonic": fitting(lambda: CalibratedClassifierCV(LINEAR, method="isotonic", cv=2)),
    "search": fitting(lambda: GridSearchCV(LINEAR, {"C": [1, 2]}, cv=2)),
    "steps": fitting(
        lambda: make_pipeline(
            make_column_transformer(
                (preprocessing.KBinsDiscretizer(3, encode="onehot-dense"), ["debt"]),
                (make_pipeline(SimpleImputer(), preprocessing.PowerTransformer()), ["income"]),
            ),
            SelectKBest(k=3),
            LogisticRegression(),
        )
    ),
    "learner": fitting(lambda: ro.RecourseTreeClassifier(target=1, budget=0.2, max_depth=3)),
    "xgboost": fitting(lambda: library("xgboost").XGBClassifier(**SMALL)),
    "lightgbm": fitting(lambda: library("lightgbm").LGBMClassifier(**SMALL, verbose=-1)),
    "catboost": fitting(
        lambda: library("catboost").CatBoostClassifier(
            **SMALL, verbose=False, allow_writing_files=False
        )
    ),
    "ebm": fitting(
        lambda: library("interpret.glassbox").ExplainableBoostingClassifier(
            interactions=0, outer_bags=1, max_rounds=5, n_jobs=1
        )
    ),
    "scorecard": scorecard,
    "formula": formula,
    "torch": torch_model,
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_fit_keeps_its_digest_when_repeated_used_or_pickled(kind):
    model, again, other = (MODELS[kind](labels) for labels in (y, y, y.where(y.index > 20, 1 - y)))
    identity = identify(model)
    assert identity.unidentified == ()
    problem(again).score(X)
    assert identify(again) == identity != identify(other)
    if kind not in ("formula", "torch"):  # those two cannot be pickled
        assert identify(pickle.loads(pickle.dumps(model))) == identity


def test_digests_are_those_that_records_hold():
    tree = SECOND.unpickled("learners")["learner tree"]
    linear = SECOND.unpickled("results")["problem hardened"].model
    assert [identify(each).digest[:23] for each in (tree, linear)] == [
        "sha256:4d7476dd5905f81c",
        "sha256:bfa4d460c5841cdf",
    ]


@pytest.mark.parametrize(("kind", "found"), [("logarithm", UNKNOWN_MODEL), ("products", ["model"])])
def test_an_early_digest_tells_nothing_where_processors_round_differently(kind, found):
    saved = ro.Audit.from_json(SECOND.files / f"audit_{kind}.json")
    saved.record["model_digest"] = "sha256:0"
    assert saved.differences(scene.problem(kind)) == found


def test_steps_that_differ_only_outside_data_differ(differences):
    def capped(top):
        return behind(FunctionTransformer(pd.DataFrame.clip, kw_args={"upper": top}))

    assert differences(capped(90), capped(1000)) == ["model"]
    assert differences(capped(90), capped(90)) == []
    clipped, free = (behind(preprocessing.MinMaxScaler(clip=clip)) for clip in (True, False))
    assert differences(clipped, free) == ["model"]
    low, high = (behind(SimpleImputer(strategy="constant", fill_value=v)) for v in (0, 50))
    assert differences(low, high) == ["model"]


def test_code_of_the_users_own_cannot_be_compared(differences):
    def step(top):
        return FunctionTransformer(functools.wraps(np.clip)(lambda rows: rows.clip(upper=top)))

    def function(top):
        return problem(lambda rows: LINEAR.predict_proba(rows.clip(upper=top))[:, 1])

    def priced(unit):
        cost = ro.L0() + ro.Separable(lambda name, old, new: abs(new - old) / unit)
        return problem(LINEAR, cost=cost)

    assert differences(behind(step(90)), behind(step(1000))) == UNKNOWN_MODEL
    assert differences(function(90), function(1000)) == UNKNOWN_MODEL
    assert differences(function(90), function(60)) == ["model"]
    assert differences(priced(1), priced(1000)) == ["cost (cannot be compared)"]
    neighbours = KNeighborsClassifier().fit(X, y)
    assert differences(problem(neighbours), problem(copy.deepcopy(neighbours))) == UNKNOWN_MODEL


def test_an_audits_page_says_what_its_digest_leaves_out(tmp_path):
    function = problem(lambda rows: LINEAR.predict_proba(rows)[:, 1])
    ro.audit(function, X[:2], backend="enumerate").to_html(tmp_path / "a.html", explain=False)
    assert "No digest covers all of the model" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_formula_with_a_function_of_the_users_cannot_be_compared():
    def capped(values):
        return np.minimum(values, 90)

    library("statsmodels")
    logit = import_module("statsmodels.formula.api").logit
    known = logit("y ~ np.log(income) + debt", X.assign(y=y)).fit(disp=0)
    own = logit("y ~ capped(income) + debt", X.assign(y=y)).fit(disp=0)
    assert identify(known).unidentified == ()
    assert identify(own).unidentified == ("the code of capped is not read",)


def test_a_model_that_is_refitted_after_its_audit_is_not_recorded_as_audited(tmp_path):
    model = copy.deepcopy(LINEAR)
    audit = ro.audit(problem(model), X[:2])
    model.fit(X, 1 - y)
    audit.to_json(tmp_path / "audit.json")
    assert ro.Audit.from_json(tmp_path / "audit.json").differences(problem(model)) == UNKNOWN_MODEL


def test_a_cut_off_belongs_to_whichever_states_it(differences):
    old, new = (
        problem(copy.deepcopy(LINEAR), target=ro.Probability(1, at_least=p)) for p in (0.5, 0.6)
    )
    assert differences(old, new) == ["target"]
    old, new = (
        problem(FixedThresholdClassifier(LINEAR, threshold=p).fit(X, y)) for p in (0.5, 0.6)
    )
    assert differences(old, new) == ["model"]


def test_it_matters_which_model_stands_where(differences):
    def policy(first, second):
        easy, hard = ro.Probability(1, at_least=0.3), ro.Probability(1, at_least=0.7)
        return ro.Problem(ro.AllOf(ro.Accepts(first, easy), ro.Accepts(second, hard)), X)

    other = LogisticRegression(C=0.001).fit(X, y)
    assert differences(policy(LINEAR, other), policy(other, LINEAR)) == ["model"]


def test_a_model_without_names_depends_on_the_order_of_the_columns(differences):
    same_range = X % 30
    tree = DecisionTreeClassifier(max_depth=2).fit(same_range.to_numpy(), same_range["debt"] > 9)
    swapped = problem(tree, same_range[["debt", "income"]])
    assert differences(problem(tree, same_range), swapped) == ["model"]


def test_types_and_levels_of_the_reference_rows_count(differences):
    def with_grade(grade):
        data = X.assign(grade=grade)
        return ro.Problem(ro.AllOf(ro.Accepts(LINEAR, 1), ro.new("grade") != "c"), data)

    text = pd.Series(list("abc") * 40, dtype=object)
    rising, falling = (pd.Categorical(text, list(order), ordered=True) for order in ("abc", "cba"))
    assert differences(with_grade(text), with_grade(text.astype("category"))) == []
    assert differences(with_grade(text), with_grade(rising)) == ["data"]
    assert differences(with_grade(rising), with_grade(falling)) == ["data"]
    none, nan = (text.mask(text.index == 7, gap) for gap in (None, np.nan))
    none[7] = None
    assert differences(with_grade(none), with_grade(nan)) == ["data"]
    assert differences(problem(LINEAR), problem(LINEAR, X.astype("float32"))) == ["data"]


def test_every_digit_and_bracket_of_a_rule_counts(differences):
    def ruled(*rules, **terms):
        return problem(LINEAR, rules=rules, **terms)

    many = np.linspace(0, 30, 12)
    moved = np.where(np.arange(12) == 5, np.nextafter(many, 99), many)
    real = ro.Real("debt")
    old, new = (ruled(real, ro.Allowed("debt", values)) for values in (many, moved))
    assert differences(old, new) == ["rules"]
    old, new = (ruled(cost=ro.L1(weights=pd.Series({"debt": w}))) for w in (1, 1 + 1e-15))
    assert differences(old, new) == ["cost"]
    income, debt = ro.new("income"), ro.new("debt")
    old, new = (ruled(ro.Derived("d", e)) for e in (0.1 * (income * debt), 0.1 * income * debt))
    assert repr(old.rules) == repr(new.rules) and differences(old, new) == ["rules"]
