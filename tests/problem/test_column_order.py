"""A model that was fitted on an array takes the columns of `data` by position."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("error::recopt.RecoptWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": rng.uniform(3000, 9000, 400),
        "debt": rng.uniform(0, 3000, 400),
        "age": rng.integers(18, 70, 400),
    }
)
Y = (X.income - 2 * X.debt + 40 * X.age > 4000).astype(int)
MODELS = {
    "standard": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "robust": lambda: make_pipeline(SimpleImputer(), RobustScaler(), LogisticRegression()),
    "columns": lambda: make_pipeline(
        make_column_transformer((MinMaxScaler(), [2, 0]), (StandardScaler(), [1])),
        LogisticRegression(),
    ),
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=10, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(n_estimators=10, verbose=-1),
}


@pytest.fixture(params=MODELS, scope="module")
def model(request):
    return MODELS[request.param]().fit(X.to_numpy(), Y)


def test_the_order_is_said_once():
    model = LogisticRegression(max_iter=999).fit(X.to_numpy(), Y)
    with pytest.warns(ro.RecoptWarning, match="by position: 'income', 'debt', 'age'") as said:
        problem = ro.Problem(model, X, target=1)
    assert len(said) == 1
    ro.solve(pickle.loads(pickle.dumps(problem)).replace(cost=ro.L1()), X[:3])


def test_nothing_is_said_of_an_array_or_of_named_columns():
    tree = MODELS["tree"]()
    for fitted_on, data in ((X.to_numpy(), X.to_numpy()), (X, X[["age", "debt", "income"]])):
        assert ro.Problem(tree.fit(fitted_on, Y), data, target=1).accepts(data).any()


@pytest.mark.parametrize("order", [["debt", "income", "age"], ["age", "income", "debt"]])
def test_an_order_that_the_fit_contradicts_is_refused(model, order):
    with pytest.raises(ro.DataError, match="contradict that order"):
        ro.Problem(model, X[order], target=1)


def test_a_shifted_sample_is_no_other_order(model):
    shifted = [X[Y == 0], X[X.age < 30], X * 3, X / 3, X + 3000, X.assign(debt=X.debt + 5000)]
    for data in (X, X[:5], *shifted):
        with pytest.warns(ro.RecoptWarning, match="by position"):
            ro.Problem(model, data, target=1)
