"""The prover against the search: a proof just below each optimum, and none just above it."""

from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.deadline import Deadline
from recopt.problem.query import read_query
from recopt.proofs import check
from recopt.proofs.prover import NoProof, find_proof
from recopt.proofs.statement import StatedProblem

random = np.random.default_rng(7)
X = pd.DataFrame(
    {
        "income": random.uniform(2, 9, 300),
        "debt": random.uniform(0, 4, 300),
        "age": random.integers(20, 60, 300),
        "tenure": random.integers(0, 15, 300),
        "cards": random.integers(0, 6, 300),
    }
)
y = X.income - X.debt + X.age / 15 + X.tenure / 4 - X.cards / 2 + random.normal(size=300) > 7


@cache
def model(name):
    unfitted = {
        "boosted": GradientBoostingClassifier(n_estimators=20, random_state=0),
        "forest": RandomForestClassifier(9, max_depth=4, random_state=0),
        "linear": LogisticRegression(max_iter=1000),
    }
    return unfitted[name].fit(X, y)


def plain(name, cost, *rules):
    return ro.Problem(model(name), X, target=True, cost=cost, rules=list(rules))


def lender():
    def risk(least):
        return ro.Accepts(model("boosted"), ro.Probability(True, at_least=least))

    grade = ro.AnyOf(risk(0.8), ro.AllOf(risk(0.6), ro.new("debt") <= 1))
    policy = ro.AllOf(ro.Accepts(model("forest"), True), grade, ro.new("burden") <= 0.3)
    rules = [
        ro.Derived("burden", ro.new("debt") / ro.new("income")),
        ro.Immutable("income"),
        ro.Wait("age", "tenure", at_most=8),
        ro.MaxChanges(3),
    ]
    return ro.Problem(policy, X, rules=rules, cost=ro.L1())


PROBLEMS = {
    "boosted, a sum": lambda: plain("boosted", ro.L1()),
    "boosted, a maximum": lambda: plain("boosted", ro.MaxPercentileShift()),
    "boosted, both": lambda: plain("boosted", ro.LInf() + 0.3 * ro.L1() + 0.05 * ro.L0()),
    "forest, few changes": lambda: plain("forest", ro.L1(), ro.MaxChanges(2)),
    "forest, logarithms": lambda: plain("forest", ro.TotalLogPercentileShift()),
    "linear, a sum": lambda: plain("linear", ro.L1()),
    "linear, a maximum": lambda: plain("linear", ro.MaxPercentileShift()),
    "linear, few changes": lambda: plain("linear", ro.LInf(), ro.MaxChanges(2)),
    "linear, no bounds": lambda: plain("linear", ro.L1(), ro.Bounds("debt", None, None)),
    "a link": lambda: plain("boosted", ro.L1(), ro.Link("tenure", "age")),
    "a comparison": lambda: plain(
        "boosted", ro.L1(), ro.Ensure(ro.new("income") <= ro.new("debt") + 4)
    ),
    "a lender": lender,
}


def solved_rows(problem, count=4):
    """The checker's row and the search's solution, for some refused rows."""
    rows = X[~problem.accepts(X)][:count]
    statement = check.Statement(StatedProblem(read_query(problem.compiled, rows), None).record)
    for cells, solution in zip(statement.rows, ro.solve(problem, rows), strict=True):
        yield check.Row(statement, dict(zip(statement.columns, cells, strict=True))), solution


@pytest.mark.parametrize("name", PROBLEMS)
def test_an_optimum_is_proved_to_within_the_gap(name):
    for row, solution in solved_rows(PROBLEMS[name]()):
        assert solution.status in ("optimal", "infeasible")
        limit = None
        if solution.status == "optimal":
            limit = Fraction(solution.cost) - check.GAP * Fraction(max(solution.cost, 1)) * 9 / 10
        check.check_proof(row, limit, find_proof(row, limit, Deadline(60)))


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_false_bound_gives_a_point_that_refutes_it(name):
    for row, solution in solved_rows(PROBLEMS[name](), 2):
        if solution.status == "infeasible":
            continue
        limit = Fraction(solution.cost * 1.05)
        with pytest.raises(NoProof) as failure:
            find_proof(row, limit, Deadline(60))
        point = check.box_of(failure.value.point)
        assert check.AllOf(*row.conditions).holds(point)
        assert sum(check.Case(row, point, []).totals) <= limit * check.SCALE + 1


def test_no_recourse_is_proved_without_a_limit():
    problem = plain("boosted", ro.L1(), ro.Actionable("cards"))
    found = [row for row, each in solved_rows(problem, 8) if each.status == "infeasible"]
    assert found
    for row in found:
        check.check_proof(row, None, find_proof(row, None, Deadline(60)))


def test_a_passed_deadline_gives_no_proof_and_no_point():
    [(row, solution)] = solved_rows(plain("boosted", ro.L1()), 1)
    with pytest.raises(NoProof, match="time") as failure:
        find_proof(row, Fraction(solution.cost / 2), Deadline(0))
    assert failure.value.point is None
