"""The first release's examples run unchanged, and reach their results.

The copies in examples/ beside this file are never edited.
"""

from pathlib import Path

import pandas as pd
import pytest

import recopt as ro


def test_the_analyst_gets_advice_and_a_diagnosis(run, capsys):
    run("analyst")
    assert set(pd.read_csv("advice.csv")["status"]) == {"accepted", "optimal", "infeasible"}
    printed = capsys.readouterr().out
    assert "loan term in months" in printed and "Immutable(" in printed


def test_dear_learns_that_savings_follow_income(run):
    pytest.importorskip("safetensors.torch")
    made = run("dear_dependencies")
    learned = ro.backends.DEAR.load("dear.safetensors").elasticities(made["problem"], made["X"])
    assert learned.loc["income", "savings"] == pytest.approx(2, abs=0.2)


def test_the_recourse_aware_tree_helps_more_applicants(run):
    made = run("learn")
    plain, aware = (
        ro.audit(made[name].to_problem(), made["X_new"], budget=0.2) for name in ("plain", "aware")
    )
    assert plain.ratio.high < aware.ratio.low
    assert Path("tree.png").stat().st_size > 0


def test_the_lenders_actions_are_proved_and_work(run):
    made = run("lender")
    solutions = made["solutions"]
    assert set(solutions.status) - {"infeasible"} == {"accepted", "optimal"}
    points = solutions[solutions.status == "optimal"].points
    assert (made["model"].predict_proba(points)[:, 1] <= 0.25).all()
    assert (points["inquiries_1m"] <= points["inquiries_6m"]).all()


def test_the_researcher_tunes_a_forest_and_compares_methods(run, capsys):
    assert run("researcher")["search"].best_params_["recourse_weight"] > 0
    methods = [line.split()[0] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert methods == ["optimum", "tweaking", "mine"]


def test_the_validators_saved_audit_holds(run, capsys):
    assert run("validator")["result"].counts[ro.Status.UNKNOWN] == 0
    ending = "Changed since the audit: nothing\nEvery witness holds: True\n"
    assert capsys.readouterr().out.endswith(ending)
    assert "female" in Path("audit.html").read_text(encoding="utf-8")
