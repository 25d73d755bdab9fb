"""Drawn lending problems under default settings, against a grid that only the model has judged.

They have real amounts, rows outside `data`, zero denominators, segments split on a sum, Polars,
narrow bins, and dummies and codes that no rule states. RECOPT_APPLICANTS takes a range of seeds.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recopt as ro
from tests.support.applicants.lender import Lender
from tests.support.applicants.population import AMOUNTS, take
from tests.support.seeds import seeds

GAP, FLOAT32_GAP = 2e-6, 1e-4  # how far an OPTIMAL cost may lie above its bound, by the manual

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def check_actions(lender, found):
    points = found.points
    ends = lender.people.numbers(points)
    # A float32 column comes back as float64 where an action needs the digits.
    accepted = lender.accepts(ends, {name: np.asarray(points[name]).dtype for name in AMOUNTS})
    for r in np.flatnonzero(np.isin(found.status, ["optimal", "feasible"])):
        old, new = take(lender.rows, r), take(ends, [r])
        assert accepted[r], f"the policy refuses the action of row {r}"
        for name, end in new.items():
            assert lender.allows(name, old, end)[0], f"{name} may not go from {old[name]} to {end}"
        assert found.cost[r] == pytest.approx(lender.charge(old, new)[0], abs=1e-9), "a wrong cost"


def check(lender):
    people, problem = lender.people, lender.problem()
    accepted = problem.accepts(people.table(people.queries))
    assert (accepted == lender.accepts(people.queries)).all(), "`accepts` is not the policy"
    is_provable = lender.scorer.is_provable
    found = ro.solve(problem, people.table(lender.rows), time_limit=60 if is_provable else 1)
    check_actions(lender, found)
    for r, (solution, optimum) in enumerate(zip(found, lender.optima(), strict=True)):
        if solution.status == "infeasible":
            assert optimum == np.inf, f"a false INFEASIBLE in row {r}: {optimum} will do"
        most = optimum + GAP * max(optimum, 1)
        assert solution.lower_bound <= most, f"a false bound in row {r}: {optimum} will do"
        if solution.status == "optimal":
            most += FLOAT32_GAP * max(solution.cost, 1) if people.origin else 0
            assert solution.cost <= most, f"a false OPTIMAL in row {r}: {optimum} will do"
        if is_provable:
            assert solution.status in ("optimal", "infeasible"), f"open row {r}: {solution.reason}"


@pytest.mark.parametrize("seed", seeds("RECOPT_APPLICANTS", "0:20"))
def test_a_drawn_lender_is_answered_with_true_proofs(seed):
    lender = Lender(seed)
    try:
        check(lender)
    except Exception as error:
        error.add_note(str(lender))
        raise


def test_rounding_in_float32_is_not_taken_for_a_changed_model():
    check(Lender(107))


def test_one_rows_action_does_not_widen_a_float32_column_for_all():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(1e5, 1, (300, 2)), columns=["a", "b"], dtype=np.float32)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, X.a > X.b)
    rows = X[~model.predict(X)][:20]
    points = ro.solve(
        ro.Problem(model, X, target=True, cost=ro.L1()), rows, backend="search"
    ).points
    assert (points.dtypes == np.float32).all() and model.predict(points).all()
