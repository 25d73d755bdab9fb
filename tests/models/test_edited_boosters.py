"""A booster that is edited in place after it was read is refused, whichever leaf it was."""

import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import recopt as ro

rng = np.random.default_rng(0)
X = pd.DataFrame({"debt": rng.integers(0, 41, 400), "income": rng.integers(10, 90, 400)})
Y = (0.04 * X.income - 0.1 * X.debt + rng.logistic(size=400) > 0).astype(int)
ROW = {"debt": 40, "income": 10}


def edit_lightgbm(model):
    booster = model.booster_
    values = [booster.get_leaf_output(2, leaf) for leaf in range(5)]
    middle = int(np.argsort(values)[2])
    booster.set_leaf_output(2, middle, values[middle] + 1e-6)


def edit_xgboost(model):
    booster = model.get_booster()
    saved = json.loads(booster.save_raw("json"))
    saved["learner"]["gradient_booster"]["model"]["trees"][2]["split_conditions"][-1] += 1e-4
    booster.load_model(bytearray(json.dumps(saved).encode()))


@pytest.mark.parametrize(
    ("model", "edit"),
    [
        (LGBMClassifier(n_estimators=5, num_leaves=5, verbose=-1), edit_lightgbm),
        (XGBClassifier(n_estimators=5, max_depth=3), edit_xgboost),
    ],
)
def test_one_edited_leaf_is_noticed(model, edit):
    problem = ro.Problem(model.fit(X, Y), X, target=1)
    assert ro.solve(problem, ROW)[0].status == "optimal"
    edit(model)
    with pytest.raises(ro.SpecError, match="changed after it was read"):
        ro.solve(problem, ROW)
