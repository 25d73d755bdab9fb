import pandas as pd
import pytest
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks

CASES = tasks.DATA.parent / "cases"


@pytest.mark.skipif(not CASES.exists(), reason="the benchmark data is not here")
def test_all_known_optima_of_a_boosted_model_are_proved():
    task, model = tasks.load("ract_fico"), XGBClassifier(n_jobs=1)
    model.load_model(CASES / "fico_xgb.json")
    known = pd.read_csv(CASES / "fico_xgb_optima.csv")
    problem = ro.Problem(model, task.train[0], target=0, rules=task.rules, cost=ro.L1())
    solutions = ro.solve(problem, task.X.iloc[known.row], backend="search")
    assert set(solutions.status) == {"optimal"}
    assert solutions.cost == pytest.approx(known.optimal_cost.to_numpy(), abs=1e-8)
