"""A wait that clears counts, held to brute force in each verb.

RECOPT_CLEARED takes a range of seeds, such as 0:500.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.proofs import check
from tests.exact.test_decisions import check_backends
from tests.proofs.test_statement import compare_with_the_verifier
from tests.reasons.test_responsiveness import by_listing, shares
from tests.regions.test_brute_force import check as check_region
from tests.rules.test_in_use import HEURISTICS
from tests.support import joint
from tests.support.decisions import random_cleared_counts
from tests.support.models import NETWORKS
from tests.support.regions import random_region
from tests.support.seeds import seeds

SEEDS = seeds("RECOPT_CLEARED", "0:5")

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


# In 391 and 764, a derived value lies exactly on a strict limit.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 391, 764}))
def test_the_exact_backends_equal_brute_force(seed):
    check_backends(random_cleared_counts(seed), seed)


@pytest.mark.parametrize("seed", SEEDS[:: len(SEEDS) // 2 or 1])
def test_a_network_equals_brute_force(seed):
    check_backends(random_cleared_counts(seed, among=list(NETWORKS)), seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_responsiveness_is_the_share_of_the_listed_moves(seed):
    drawn = random_cleared_counts(seed)
    for row in (row for row in drawn.chosen if not drawn.is_accepted[row]):
        found = shares(drawn.problem, drawn.table.X.iloc[[row]], joint.SIZES)
        assert found == {
            name: (pytest.approx(by_listing(drawn, row, name)), None) for name in found
        }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_region_equals_brute_force(seed, monkeypatch):
    check_region(random_region(seed, clears=True), seed, monkeypatch.setattr)


@pytest.mark.parametrize("seed", SEEDS)
def test_proof_files_state_what_the_verifier_checks(seed, tmp_path):
    drawn = random_cleared_counts(seed)
    problem = drawn.problem.replace(cost=ro.L1())
    compare_with_the_verifier(problem, drawn.rows, np.random.default_rng(seed))
    table = ro.prove(problem, drawn.rows, tmp_path / "proofs")
    assert check.main([str(tmp_path / "proofs")]) == (0 if table.checkable.all() else 4)
    assert not any("does not confirm" in reason for reason in table.reason.dropna())


# One lender, whose reference rows all have an inquiry, so that 0 is outside the default bounds

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "tenure": RANDOM.integers(0, 40, 300),
        "inquiries": RANDOM.integers(1, 6, 300),
        "debt": RANDOM.integers(0, 20, 300),
    }
)
Y = X.tenure / 20 - X.inquiries - X.debt / 10 + RANDOM.normal(0, 0.3, 300) > -2
WAIT = ro.Wait("tenure", at_most=12, clears={"inquiries": 6})
ROW = {"tenure": 10, "inquiries": 3, "debt": 5}


def lender(approves, *rules, data=X):
    """The policy is `approves`, a condition or a black box."""
    target = None if isinstance(approves, ro.AllOf | ro.AnyOf) else 1
    model = approves if target is None else lambda table: 1.0 * approves(table)
    return ro.Problem(model, data, target=target, rules=list(rules), cost=ro.L1(scale=None))


def has_no_inquiries(table):
    return table.inquiries == 0


def test_it_is_one_change_that_passes_default_bounds_and_each_feature_is_charged():
    problem = lender(has_no_inquiries, WAIT, ro.MaxChanges(1))
    found = ro.solve(problem, ROW)
    assert (found[0].status, found[0].cost) == ("optimal", 6 + 3)
    lines = "wait 6 months\n  tenure: 10 -> 16 (by waiting)\n  inquiries: 3 -> 0 (by waiting)"
    assert lines in str(found[0])
    assert str(pickle.loads(pickle.dumps(found))[0]) == str(found[0])
    low, high = (end.iloc[0] for end in problem.bounds(ROW))
    assert (low.inquiries, high.inquiries, high.tenure) == (0, 3, 22)


def test_a_count_is_out_of_reach_where_bounds_stop_the_wait():
    problem = lender(has_no_inquiries, WAIT, ro.Bounds("tenure", 0, 15))
    assert problem.bounds(ROW)[0].inquiries.iloc[0] == 3
    assert ro.solve(problem, ROW)[0].status == "infeasible"


@pytest.mark.parametrize(
    ("tenure", "inquiries", "is_allowed"),
    [(15, 3, True), (16, 0, True), (22, 0, True), (15, 0, False), (16, 3, False), (10, 0, False),
     (16, 1, False), (10, 2, False), (23, 0, False)],
)  # fmt: skip
def test_verify_holds_the_count_to_the_length(tenure, inquiries, is_allowed):
    point = ROW | {"tenure": tenure, "inquiries": inquiries}
    checked = ro.verify(lender(has_no_inquiries, WAIT), ROW, point)
    assert checked.broken.iloc[0] == ([] if is_allowed else [WAIT])


def test_a_row_whose_rising_number_is_missing_can_still_wait():
    data = X.assign(tenure=X.tenure.where(X.index > 5))
    (found,) = ro.solve(lender(has_no_inquiries, WAIT, data=data), ROW | {"tenure": np.nan})
    assert found.changes == {"inquiries": (3, 0)}
    assert "wait 6 months" in str(found)


def test_the_rule_prints_and_pickles_whole():
    assert repr(WAIT) == "Wait('tenure', at_most=12, clears={'inquiries': 6})"
    assert ro.Wait("tenure", at_most=12, clears={"inquiries": 7}) != WAIT
    assert pickle.loads(pickle.dumps(WAIT)).clears == {"inquiries": 6}


def test_a_shorter_wait_is_an_alternative_and_a_diagnosis_lifts_the_wait():
    def approves(table):
        return (table.inquiries == 0) | (table.tenure >= 15) & (table.debt == 0)

    ways = ro.alternatives(lender(approves, WAIT), ROW)
    assert [set(way.changes) for way in ways] == [
        {"tenure", "inquiries"},
        {"tenure", "debt"},
        set(),
    ]
    stopped = lender(has_no_inquiries, WAIT, ro.Bounds("tenure", 0, 15))
    assert set(ro.diagnose(stopped, ROW).relaxations) == {WAIT, ro.Bounds("tenure", 0, 15)}


def test_an_audit_counts_it_once_words_it_and_notices_another_length(tmp_path):
    problem = lender(has_no_inquiries, WAIT)
    audit = ro.audit(problem, X[:10], costs=True)
    assert audit.features().loc[repr(WAIT), ["changed", "needed"]].tolist() == [10, 10]
    audit.to_html(tmp_path / "audit.html")
    assert "“inquiries” is 0 after 6 months" in (tmp_path / "audit.html").read_text()
    audit.to_json(tmp_path / "audit.json")
    saved = ro.Audit.from_json(tmp_path / "audit.json")
    assert saved.verify(problem).allowed.all()
    later = problem.replace(rules=[ro.Wait("tenure", at_most=12, clears={"inquiries": 7})])
    assert not saved.verify(later).allowed.any()


@pytest.mark.parametrize("name", HEURISTICS)
def test_each_heuristic_finds_allowed_actions_that_clear(name):
    if name in ("dear", "wachter", "revise", "cchvae"):
        pytest.importorskip("torch")
    model = RandomForestClassifier(10, random_state=0) if name == "tweak" else LogisticRegression()
    problem = ro.Problem(model.fit(X, Y), X, target=True, rules=[WAIT], cost=ro.L1())
    refused = X[X.inquiries == 5][:6]
    points = HEURISTICS[name]().propose(problem, refused)
    checked = ro.verify(problem, refused, points)
    assert checked.allowed.all()
    assert checked.accepted.any()
