import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.audits.default_bounds import DefaultBounds

ROW = {"a": 1, "b": 1, "c": 1}
C_AS_IN_DATA = DefaultBounds("c", 0, 4)


def test_a_rule_about_many_features_comes_back_one_feature_at_a_time(sums):
    found = ro.diagnose(sums([ro.Immutable("a", "b"), ro.Increase("c")]), ROW)
    assert found.blocking == [ro.Immutable("a"), ro.Immutable("b"), C_AS_IN_DATA]
    assert {rule: s.cost for rule, s in found.relaxations.items()} == dict.fromkeys(
        found.blocking, 5
    )
    assert "Without Immutable('a')" in str(found)


def test_actionable_comes_back_as_what_it_leaves_out(sums):
    assert ro.diagnose(sums([ro.Actionable("c")]), ROW).blocking == [
        *map(ro.Immutable, "ab"),
        C_AS_IN_DATA,
    ]


def test_no_rule_is_blamed_when_nothing_is_accepted(sums):
    found = ro.diagnose(sums([ro.Immutable("a")], least=21), ROW)
    assert (found.solution.status, found.blocking, found.minimal) == ("infeasible", [], True)
    assert "No rule is to blame" in str(found)


def test_two_rules_may_have_to_go_together(sums):
    found = ro.diagnose(sums([ro.Immutable("a", "b")], least=12), ROW)
    assert found.blocking == [ro.Immutable("b"), C_AS_IN_DATA]
    assert found.relaxations == {}
    assert "any one rule is not enough" in str(found)


def test_lifted_bounds_keep_what_lay_beyond_the_data(sums):
    rules = [ro.Immutable("c"), ro.Bounds("a", -3, 2), ro.Bounds("b", 0, 9)]
    found = ro.diagnose(sums(rules, least=14), ROW)
    assert found.relaxations[ro.Bounds("a", -3, 2)].changes == {"a": (1, 4), "b": (1, 9)}
    assert ro.Bounds("b", 0, 9) not in found.blocking


def test_links_are_never_lifted(sums):
    rules = [ro.Link("a", "b", -1), ro.ActionBox("b", 0, 0), ro.Immutable("c")]
    found = ro.diagnose(sums(rules, least=6), ROW)
    assert set(found.relaxations) == set(found.blocking) == set(rules[1:])


def test_a_lifted_indirect_feature_may_still_leave_the_range_of_the_data(grid):
    model = DecisionTreeClassifier().fit(grid, (grid["a"] >= 3) & (grid["c"] >= 3))
    rules = [ro.Link("a", "b", 5), ro.Indirect("b", "c")]
    found = ro.diagnose(ro.Problem(model, grid, target=True, rules=rules, cost=ro.L1()), ROW)
    assert found.blocking == [ro.Indirect("c")]
    assert found.relaxations[ro.Indirect("c")].changes == {"a": (1, 3), "b": (1, 11), "c": (1, 3)}


def test_a_test_that_outgrows_the_backend_is_not_taken_for_a_proof():
    data = pd.DataFrame({"income": [0.5, 9.5], "cards": [0, 3]})
    problem = ro.Problem(lambda X: X["income"] / 10, data, target=1, rules=[ro.Immutable("income")])
    found = ro.diagnose(problem, data.iloc[0:1])
    assert (found.blocking, found.minimal) == ([ro.Immutable("income")], False)


def test_an_accepted_row_needs_no_diagnosis_and_no_alternative(sums):
    problem, row = sums([]), {"a": 4, "b": 4, "c": 4}
    assert ro.diagnose(problem, row).blocking == []
    assert list(ro.alternatives(problem, row).status) == ["accepted"]


def test_a_follower_does_not_count_as_acted_on(sums):
    problem = sums([ro.Link("a", "b"), ro.ActionBox("b", 0, 0)], least=5)
    found = ro.alternatives(problem, ROW, k=9)
    assert sorted(tuple(s.changes) for s in found[:2]) == [("a", "b"), ("c",)]
    assert list(found.status) == ["optimal", "optimal", "infeasible"]


@pytest.mark.parametrize("verb", [ro.diagnose, ro.alternatives])
def test_several_rows_are_refused(sums, grid, verb):
    with pytest.raises(ro.DataError, match="one row, not 125"):
        verb(sums([]), grid)
