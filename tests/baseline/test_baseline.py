"""Stored problems keep their answers, and take no more work. Work does not depend on the clock."""

from collections import defaultdict

import pytest

from tests.baseline.problems import answer, read_lines

# Another processor rounds differently, which may send one search another way, but not a family.
ONE_PROBLEM, ONE_FAMILY = 2.0, 1.15
SMALL = {"nodes": 20, "work": 20_000}

ANSWERS = {stored["name"]: stored for stored in read_lines("answers.jsonl")}
FAMILIES = defaultdict(list)
for stated in read_lines("problems.jsonl"):
    FAMILIES[stated["name"].split()[0]].append(stated)


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_stay_and_work_does_not_grow(family):
    pairs = [(answer(stated), ANSWERS[stated["name"]]) for stated in FAMILIES[family]]
    for now, stored in pairs:
        assert now["status"] == stored["status"], now["name"]
        for cost, before in zip(now["cost"], stored["cost"], strict=True):
            if before is not None:
                assert cost == pytest.approx(before, rel=2e-6, abs=2e-6), now["name"]
        for count, small in SMALL.items():
            assert now[count] <= ONE_PROBLEM * stored[count] + small, (now["name"], count)
    for count, small in SMALL.items():
        total, before = (sum(pair[k][count] for pair in pairs) for k in range(2))
        assert total <= ONE_FAMILY * before + small, count


def test_the_problems_have_both_proofs_and_need_a_search():
    statuses = [status for stored in ANSWERS.values() for status in stored["status"]]
    assert len(ANSWERS) >= 300
    assert set(statuses) == {"optimal", "infeasible", "recourse"}
    assert sum(stored["nodes"] for stored in ANSWERS.values()) >= 5000
