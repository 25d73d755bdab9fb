"""Proofs referee the search, on problems that are too large for brute force.

RECOPT_REFEREED takes a range of seeds. Without it, one problem runs at a fraction of the size.
"""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import recopt as ro
from recopt import new
from recopt.proofs import check
from tests.support.seeds import seeds

IS_FULL_SIZE = "RECOPT_REFEREED" in os.environ
TREES, ROWS = (100, 30) if IS_FULL_SIZE else (10, 4)
COSTS = [ro.L1(), ro.MaxPercentileShift(), ro.L1() + 0.02 * ro.L0(), ro.LInf()]


def applicants(rng, count=3000):
    """Twelve counts and eight amounts, which share some causes."""
    causes = rng.normal(size=(count, 4)) @ rng.normal(size=(4, 20)) / 2
    values = causes + rng.normal(size=(count, 20))
    X = pd.DataFrame(
        {f"n{k}": np.round(4 * np.abs(values[:, k] + 2)).astype(int) for k in range(12)}
    )
    for k in range(8):
        X[f"r{k}"] = np.round(1000 * np.exp(values[:, 12 + k] / 2), 2)
    score = values @ rng.normal(size=20) + values[:, 0] * values[:, 13] + rng.normal(size=count)
    return X, (score > np.median(score)).astype(int)


@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
@pytest.mark.parametrize("seed", seeds("RECOPT_REFEREED", "0:1"))
def test_every_answer_of_the_search_has_a_proof(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = applicants(rng)
    model = [
        XGBClassifier(n_estimators=TREES, max_depth=4, learning_rate=0.1, n_jobs=1),
        HistGradientBoostingClassifier(max_iter=TREES, max_depth=4, early_stopping=False),
        RandomForestClassifier(TREES, max_depth=5, random_state=seed),
    ][seed % 3].fit(X, y)
    policy = ro.Accepts(model, 1)
    rules = [ro.Immutable("n0", "n1", "r0"), ro.Increase("n2", "r1"), ro.Step("n3", 2)]
    if seed % 5 in (1, 4):
        rules += [ro.MaxChanges(3), new("n4") <= new("n5") + 5, ro.Wait("n6", "n7", at_most=12)]
    if seed % 5 in (2, 4):
        counts = X.filter(like="n")
        second = ro.Accepts(LogisticRegression(max_iter=1000).fit(counts, y), 1)
        policy = ro.AllOf(policy, second, new("n8") <= 20)
    problem = ro.Problem(policy, X, rules=rules, cost=COSTS[seed % 4])
    rows = X[~problem.accepts(X)][:ROWS]
    budget = 0.15 if seed % 7 == 6 else None

    table = ro.prove(problem, rows, tmp_path / "proofs", budget=budget, time_limit=300)

    assert set(table.status) <= {"optimal", "infeasible"}
    assert table.checkable.all(), table.reason.dropna().tolist()
    assert check.main([str(tmp_path / "proofs")]) == 0
