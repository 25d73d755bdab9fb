"""Proofs stay small where a linear model beside a forest sets the cost."""

import gzip
import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro
from tests.proofs.test_referee import applicants


@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
@pytest.mark.parametrize("cost", [ro.L1(), ro.LInf() + 0.3 * ro.L1()], ids=repr)
def test_a_forest_and_a_linear_model_need_few_steps(cost, tmp_path):
    X, y = applicants(np.random.default_rng(32))
    forest = RandomForestClassifier(10, max_depth=5, random_state=0).fit(X, y)
    linear = LogisticRegression(max_iter=1000).fit(X.filter(like="n"), y)
    policy = ro.AllOf(ro.Accepts(forest, 1), ro.Accepts(linear, 1))
    problem = ro.Problem(policy, X, cost=cost, rules=[ro.Immutable("n0", "n1", "r0")])

    table = ro.prove(problem, X[~problem.accepts(X)][:4], tmp_path / "proofs", time_limit=60)

    assert (table.status == "optimal").all()
    assert table.checkable.all()
    with gzip.open(tmp_path / "proofs" / "proofs.jsonl.gz") as lines:
        assert max(len(json.loads(line)["steps"]) for line in lines) < 1500
