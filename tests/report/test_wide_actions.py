"""Putting an action on hundreds of features into words asks the model a bounded amount."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.problem.verifier import Verifier
from recopt.results.rounding import MEMORABLE, is_short, rounded

WIDTH = 200


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, WIDTH))).add_prefix("x")
    model = LogisticRegression().fit(X, X.sum(axis=1) > 0)
    problem = ro.Problem(model, X, target=True)
    return problem, X[~model.predict(X)][:1]


@pytest.fixture
def asked(monkeypatch):
    """The number of points in each question to the verifier."""
    sizes, inspect = [], Verifier.inspect

    def counted(self, owner, new):
        sizes.append(len(new))
        return inspect(self, owner, new)

    monkeypatch.setattr(Verifier, "inspect", counted)
    return sizes


def test_a_notice_rounds_a_wide_option_in_few_trials(wide, asked):
    problem, row = wide
    options = ro.notice(problem, row, options=1).options
    assert sum(asked) < 500
    values = [new for _, new in options[0].changes.values()]
    assert len(values) > WIDTH / 2
    assert np.mean([is_short(value) for value in values]) > 0.9
    assert ro.verify(problem, row, options.points)[["accepted", "allowed"]].all(axis=None)


def test_advice_on_a_wide_action_has_ranges_from_few_trials(wide, asked):
    solution = ro.solve(*wide)[0]
    assert "or to between" in str(solution)
    assert sum(asked) * WIDTH < 5_000_000


def test_rounding_ends_with_the_round_in_which_time_runs_out(wide, asked):
    problem, row = wide
    answers = ro.solve(problem, row).answers
    asked.clear()
    rounded(Verifier(problem.compiled, row, answers.old), answers.new, MEMORABLE, time_limit=0)
    assert len(asked) == 1
