import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import recopt as ro

GERMAN = ro.datasets.german_credit()
X = GERMAN.X.assign(age=GERMAN.X["age"].where(GERMAN.X.index % 9 > 0))


def fitted(trees):
    model = HistGradientBoostingClassifier(max_iter=trees, max_depth=3).fit(X[:800], GERMAN.y[:800])
    return ro.Problem(model, X[:800], target="good", rules=GERMAN.rules)


@pytest.fixture(scope="module")
def result():
    return ro.audit(fitted(20), X[800:], budget=0.15, by="sex")


@pytest.fixture
def path(result, tmp_path):
    result.to_json(tmp_path / "audit.json")
    return tmp_path / "audit.json"


def test_it_loads_with_the_same_figures(result, path):
    json.loads(path.read_text(), parse_constant=pytest.fail)
    saved = ro.Audit.from_json(path)
    assert repr(saved) == repr(result)
    assert (saved.counts, saved.interval, saved.gap) == (result.counts, result.interval, result.gap)
    assert saved.record["rules"] == [repr(rule) for rule in GERMAN.rules]
    assert saved.counts["infeasible"] > 0
    np.testing.assert_array_equal(saved.rows["cost"], result.solutions.cost)
    pd.testing.assert_frame_equal(saved.curve(), result.curve())
    assert saved.groups.to_dict("index") == result.groups.to_dict("index")


def test_witnesses_hold_for_the_same_model_and_not_for_another(result, path):
    saved, same, other = ro.Audit.from_json(path), fitted(20), fitted(60)
    assert len(saved.verify(same)) == len(result.X) - result.counts["infeasible"] > 0
    assert saved.verify(same)["holds"].all()
    assert saved.differences(same, X[800:].astype({"sex": str})) == []
    assert not saved.verify(other)["holds"].all()
    assert saved.differences(other.replace(rules=[]), X[801:]) == ["model", "rules", "rows"]


def test_an_edited_witness_is_caught(result, path):
    document = json.loads(path.read_text())
    line = next(line for line in document["rows"] if line["witness"])
    line["witness"]["changes"]["dependents"] = 3
    path.write_text(json.dumps(document))
    checked = ro.Audit.from_json(path).verify(result.problem)
    assert list(checked.index[~checked["holds"]]) == [line["index"]]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text[:-99], "not whole JSON"),
        (lambda text: "[]", "not an audit"),
        (lambda text: text.replace('"format_version": 3', '"format_version": 9'), "version 9"),
        (lambda text: text.replace('"infeasible", "cost"', '"optimal", "cost"'), "damaged"),
    ],
)
def test_a_bad_file_is_named(path, edit, complaint):
    path.write_text(edit(path.read_text()))
    with pytest.raises(ro.DataError, match=complaint):
        ro.Audit.from_json(path)


def test_a_failed_write_leaves_the_old_file(result, path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(ro.Solutions, "points", property(lambda self: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        result.to_json(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_audit_of_no_rows(result, tmp_path):
    empty = ro.audit(result.problem, X[:0], by="sex")
    empty.to_json(tmp_path / "empty.json")
    empty.to_html(tmp_path / "empty.html")
    assert len(ro.Audit.from_json(tmp_path / "empty.json").verify(result.problem)) == 0
