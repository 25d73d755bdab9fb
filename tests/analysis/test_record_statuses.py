"""An edited status does not pass: the record is refused, or `verify` finds it out."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import recopt as ro

_at = np.arange(60)
X = pd.DataFrame(
    {"use": _at * 7 % 20, "tenure": _at * 11 % 30, "race": np.where(_at % 3, "p", "q")}
)
MODEL = LogisticRegression().fit(X[["use", "tenure"]], X["tenure"] - X["use"] > 5)
PROBLEM = ro.Problem(MODEL, X, target=True, rules=[ro.Actionable("use")], cost=ro.L1(scale=None))


def written(path, problem=PROBLEM, by=None):
    ro.audit(problem, X, budget=4, by=by, costs=True).to_json(path)
    return json.loads(path.read_text())


def reread(document, path):
    path.write_text(json.dumps(document))
    return ro.Audit.from_json(path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.json"


def first(document, status):
    return next(line for line in document["rows"] if line["status"] == status)


def test_verify_scores_the_accepted_rows_and_says_so(path):
    saved = reread(written(path), path)
    stricter = PROBLEM.replace(target=ro.Probability(True, at_least=0.999))
    for rows in (None, X):
        table = saved.verify(PROBLEM, rows)
        assert list(table.index) == list(X.index[saved.rows["status"] != "infeasible"])
        assert list(table.index[table["checked"] == "row"]) == list(X.index[PROBLEM.accepts(X)])
        assert table["holds"].all()
        holds = saved.verify(stricter, rows).query("checked == 'row'")["holds"]
        assert 0 < holds.sum() < len(holds)
        assert list(holds) == list(stricter.accepts(X.loc[holds.index]))


def test_a_refusal_that_was_made_an_acceptance_throughout_fails_verify(path):
    lenient = written(path, PROBLEM.replace(target=ro.Probability(True, at_least=0.001)))
    forged = written(path) | {"rows": lenient["rows"], "summary": lenient["summary"]}
    saved = reread(forged, path)
    assert saved.differences(PROBLEM, X) == []
    assert not saved.verify(PROBLEM).query("checked == 'row'")["holds"].all()


def test_other_rows_than_those_audited_are_refused(path):
    with pytest.raises(ro.DataError, match="not the table that was audited"):
        reread(written(path), path).verify(PROBLEM, X[::-1])


def test_columns_that_nothing_reads_stay_out_of_the_record(path):
    document = written(path)
    assert document["kept_columns"] == ["use", "tenure"] and '"q"' not in path.read_text()
    newer = ro.Problem(ro.AllOf(PROBLEM.policy, ro.new("race") == "p"), X, cost=PROBLEM.cost)
    table = reread(document, path).verify(newer, X)
    assert list(table["accepted"]) == list(X.loc[table.index, "race"] == "p")


ACCEPTED = {"status": "accepted", "cost": 0.0, "lower_bound": 0.0}


@pytest.mark.parametrize(
    ("status", "edit", "complaint"),
    [
        ("infeasible", ACCEPTED, "accepted but lacks its values"),
        ("infeasible", ACCEPTED | {"values": {"row": [0, 29]}}, "its summary has counts"),
        ("infeasible", {"status": "unknown"}, "its summary has counts"),
        ("infeasible", {"status": "optimal", "cost": 4.0}, "optimal but has no witness"),
        ("infeasible", {"cost": 1.0}, "infeasible but has a cost"),
        ("infeasible", {"lower_bound": 1.0}, "lower bound below the budget"),
        ("infeasible", {"group": "elsewhere"}, "its summary has"),
        ("accepted", {"cost": 1.0}, "a cost other than 0"),
        ("accepted", {"immovable": True}, "marked as immovable"),
        ("optimal", {"status": "infeasible"}, "infeasible but has a witness"),
        ("optimal", {"cost": None}, "has no cost"),
        ("optimal", {"cost": 5.0, "lower_bound": 5.0}, "more than the budget"),
        ("optimal", {"lower_bound": 0.5}, "short of its cost"),
        ("optimal", {"cost": 0.5}, "less than its lower bound"),
    ],
)
def test_a_row_that_contradicts_the_record_is_refused(path, status, edit, complaint):
    document = written(path, by="race")
    first(document, status).update(edit)
    with pytest.raises(ro.DataError, match=complaint):
        reread(document, path)


@pytest.mark.parametrize("figure", ["ratio", "ratio_refused", "interval", "gap", "gap_interval"])
def test_an_edited_summary_is_refused(path, figure):
    document = written(path, by="race")
    document["summary"][figure]["high"] += 0.01
    with pytest.raises(ro.DataError, match=f"its summary has {figure} "):
        reread(document, path)
