"""The programs for forests that are large enough to share nodes, and to be pruned by the cost."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import recopt as ro
from recopt.backends.mip.actions import ActionProgram
from recopt.backends.mip.row import RowDecision
from recopt.backends.mip.splits import runs_of
from recopt.ir.decision import decision_of

RNG = np.random.default_rng(0)
GRID = pd.DataFrame(RNG.integers(0, 6, (600, 4)), columns=list("abcd"))
GOOD = GRID.a * (GRID.b % 3) + GRID.c - GRID.d + RNG.normal(size=len(GRID)) > 4


@pytest.fixture(scope="module")
def boosted():
    """Its splits on `b` send scattered levels left, and those on `c` also place a missing value."""
    X = GRID.assign(b=GRID.b.astype("category"), c=GRID.c.where(GRID.index % 7 > 0))
    # Too few nodes for local search to go first, so the program must find the action itself.
    return HistGradientBoostingClassifier(max_iter=16, max_depth=4).fit(X, GOOD), X


@pytest.mark.parametrize("backend", ["ortools", ro.backends.ORTools("scip"), "pulp"], ids=str)
@pytest.mark.parametrize(("changes", "budget"), [(4, None), (1, None), (2, 2.0)])
def test_a_boosted_model_equals_the_listing(boosted, backend, changes, budget):
    model, X = boosted
    rules = [ro.Step("c", 1), ro.MaxChanges(changes)]
    problem = ro.Problem(model, X, target=True, rules=rules, cost=ro.L1())
    refused = X[~model.predict(X)]
    rows = pd.concat([refused[:4], refused[refused.c.isna()][-2:]])
    expected = ro.solve(problem, rows, backend="enumerate", budget=budget)
    found = ro.solve(problem, rows, backend=backend, budget=budget, time_limit=600)
    assert list(found.status) == list(expected.status) and "optimal" in list(found.status)
    assert found.cost == pytest.approx(expected.cost, rel=1e-6)


def size_of_program(trees):
    """Every tree of this forest is the same."""
    model = RandomForestClassifier(trees, max_depth=2, max_features=None, bootstrap=False)
    problem = ro.Problem(model.fit(GRID, GOOD), GRID, target=True, cost=ro.L1())
    row = RowDecision(decision_of(problem.compiled, 0.0), np.zeros(4))
    program = ActionProgram(row, np.inf).program
    assert program.has_trees
    return len(program.column_types), len(program.constraints)


def test_equal_trees_share_their_columns_and_constraints():
    assert size_of_program(5) == size_of_program(1)


def test_runs_cover_exactly_the_pieces_of_a_set():
    for pieces in [*range(64), 2**70 + 2**69 + 1]:
        covered = [p for start, stop in runs_of(pieces) for p in range(start, stop)]
        assert sorted(covered) == [p for p in range(80) if pieces >> p & 1]
