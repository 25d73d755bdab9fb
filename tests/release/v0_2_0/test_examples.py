"""The examples that were new in the second release run unchanged, and reach their results.

The copies in examples/ beside this file are never edited.
"""

import ast
from pathlib import Path

import pytest


def test_the_scorecards_letter_and_audit_hold(run):
    pytest.importorskip("optbinning")
    made = run("scorecard")
    options = made["letter"].options.points
    assert len(options) > 0 and (options["amount"] / options["duration"] <= 300).all()
    assert (made["scorecard"].score(options[made["scored"]]) >= 600).all()
    assert "loan amount" in Path("notice.html").read_text(encoding="utf-8").lower()
    assert made["result"].counts["unknown"] == 0 and len(made["result"].groups) == 4


def test_the_service_answers_its_own_request(run, capsys):
    run("service")
    code, answer = ast.literal_eval(capsys.readouterr().out)
    assert (code, answer["status"]) == (200, "optimal")
    assert set(answer["changes"]) <= {"amount", "duration"}
