"""Each problem on which recopt once failed has the answer that brute force gave."""

import pickle

import pandas as pd
import pytest
import sklearn

import recopt as ro
from tests.regressions.stored import FILES, loaded

PATHS = sorted(FILES.glob("*.xz"))

pytestmark = pytest.mark.filterwarnings("ignore")


def test_there_are_problems():
    assert len(PATHS) >= 25


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_stored_problem_has_its_answer(path):
    for call in loaded(path)["calls"]:
        with (
            sklearn.config_context(transform_output=call["transform_output"]),
            pd.option_context("future.infer_string", call["infer_string"]),
        ):
            problem, rows, options = pickle.loads(call["question"])
            found = ro.solve(problem, rows, **options)
        for solution, status, cost in zip(found, call["status"], call["cost"], strict=True):
            if status == "feasible":  # rounding left it open, which a better search may close
                assert solution.status in ("feasible", "optimal")
                assert solution.lower_bound <= cost
            else:
                assert solution.status == status
                assert solution.cost == pytest.approx(cost, rel=1e-5, abs=1e-12)
