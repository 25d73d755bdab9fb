"""The rules that tie features together, in advice, audits, the heuristics and the learners."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import recopt as ro
from recopt import backends, new
from tests.support import joint

SHARE = ro.Derived("share", new("used") / new("cards"))
HEURISTICS = {
    "dear": lambda: backends.DEAR(steps=40),
    "wachter": lambda: backends.Wachter(max_steps=60, distance_weights=[0.1]),
    "revise": lambda: backends.Revise(steps=100, max_steps=40, learning_rate=0.02),
    "cchvae": lambda: backends.CCHVAE(steps=100, samples=50, learning_rate=0.02),
    "growing_spheres": lambda: backends.GrowingSpheres(samples=40),
    "face": lambda: backends.Face("knn"),
    "tweak": backends.FeatureTweaking,
}


def only(files, *names, rules=()):
    return files.problem.replace(rules=[files.ratio, ro.Actionable(*names), *rules])


def test_advice_says_how_long_to_wait_and_what_follows(files):
    problem = only(files, "oldest", "since_late", rules=[files.wait, ro.MaxChanges(1)])
    found = ro.solve(problem, files.refused)
    k = int(np.argmax(np.where(found.status == "optimal", found.cost, 0)))
    (before, after), (then, now) = found[k].changes.values()
    assert now - then == after - before > 1
    assert f"  wait {now - then} months\n  oldest: {before} -> {after} (by waiting)" in str(
        found[k]
    )
    assert found.to_frame().changes.iloc[k].startswith(f"wait {now - then} months; ")
    assert str(pickle.loads(pickle.dumps(found))[k]) == str(found[k])
    assert str(pickle.loads(pickle.dumps(found[k]))) == str(found[k])
    assert files.wait.duration(1) == "1 month"


def test_a_derived_feature_follows_for_free_and_within_the_ranges(files):
    double = ro.Derived("double", 2 * new("ratio"))
    problem = only(files, "debt", rules=[double, ro.Round("debt", 2)])
    found = ro.solve(problem, files.refused)
    assert list(found.points.columns) == list(files.X.columns)
    ranged = [k for k, each in enumerate(found) if each.ranges]
    assert ranged
    for k in ranged:
        each, row = found[k], files.refused.iloc[[k]]
        assert (each.indirect, each.indirect_cost) == (("ratio", "double"), 0)
        assert each.changes["ratio"][1] == each.changes["debt"][1] / row.income.iloc[0]
        assert "in steps of 2" in str(each)
        for debt in each.ranges["debt"]:
            point = row.assign(debt=debt, ratio=debt / row.income)
            assert ro.verify(problem, row, point)[["accepted", "allowed"]].all(axis=None)


def test_verify_names_each_rule(files):
    rules = [files.ratio, files.wait, files.together, SHARE, ro.Round("debt", 5)]
    problem, row = files.problem.replace(rules=rules), files.X.query("cards == 1 and used == 1")[:1]
    debt = 2 + (row.debt.iloc[0] == 2)
    for point, rule in [
        (row.assign(income=row.income % 8 + 1), files.ratio),
        (row.assign(since_late=row.since_late + 1), files.wait),
        (row.assign(cards=2), files.together),
        (row.assign(cards=0, used=0), SHARE),
        (row.assign(debt=debt, ratio=debt / row.income), rules[-1]),
    ]:
        assert ro.verify(problem, row, point).broken.iloc[0] == [rule]


def test_round_values_are_written_as_a_person_would():
    data = joint.table(joint.reference())[["r"]] * 5
    problem = ro.Problem(lambda t: 1.0 * (t.r > 0.82), data, target=1, rules=[ro.Round("r", 0.05)])
    assert ro.solve(problem, {"r": 0.123})[0].changes == {"r": (0.123, 0.85)}
    assert not ro.verify(problem, {"r": 0.123}, {"r": 17 * 0.05}).allowed.iloc[0]


def test_bounds_hold_a_derived_column_and_a_wait(files):
    problem = files.problem.replace(rules=[files.ratio, files.wait, SHARE, ro.Immutable("income")])
    row = files.X.query("oldest == 57 and since_late < 10")[:1]
    low, high = (end.iloc[0] for end in problem.bounds(row))
    assert list(low.index) == list(files.X.columns)
    assert (low.ratio, high.ratio) == (0, pytest.approx(20 / row.income.iloc[0]))
    assert (high.oldest, high.since_late) == (57 + 6, row.since_late.iloc[0] + 6)


def test_a_diagnosis_lifts_a_wait_but_no_formula(files):
    wait = ro.Wait("oldest", "since_late", at_most=1)
    problem = only(files, "oldest", "since_late", rules=[wait])
    stuck = files.refused[ro.solve(problem, files.refused).status == "infeasible"]
    freed = ro.solve(only(files, "oldest", "since_late"), stuck).status == "optimal"
    diagnosis = ro.diagnose(problem, stuck[freed].iloc[0])
    assert wait in diagnosis.blocking
    assert wait in diagnosis.relaxations
    assert files.ratio not in diagnosis.blocking


def test_alternatives_spare_a_whole_action(files):
    names = ["oldest", "since_late", "cards", "used"]
    problem = only(files, *names, rules=[files.wait, files.together, ro.MaxChanges(1)])
    ways = (ro.alternatives(problem, row) for _, row in files.refused.iterrows())
    first, second, last = next(each for each in ways if len(each) == 3)
    assert {"oldest" in each.changes for each in (first, second)} == {True, False}
    assert last.status == "infeasible"


def test_an_audit_counts_a_wait_once_and_is_saved_and_reported(files, tmp_path):
    rules = [files.wait, files.together, SHARE, ro.Round("debt", 5), ro.MaxChanges(1)]
    problem = only(files, "oldest", "since_late", "cards", "used", "debt", rules=rules)
    audit = ro.audit(problem, files.refused, costs=True)
    table = audit.features()
    assert set(table.index) <= {repr(files.wait), repr(files.together), "debt"}
    assert table.changed.sum() == np.isfinite(audit.solutions.cost).sum()
    audit.to_json(tmp_path / "audit.json")
    checked = ro.Audit.from_json(tmp_path / "audit.json").verify(problem)
    assert len(checked) == table.changed.sum()
    assert checked[["accepted", "allowed"]].all(axis=None)
    audit.to_html(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text()
    for words in ("is computed as “debt” / “income”", "for at most 6 months", "a multiple of 5"):
        assert words in page
    assert "waiting (oldest and since_late)" in page


@pytest.mark.parametrize("name", HEURISTICS)
def test_each_heuristic_proposes_only_allowed_actions(files, name):
    if name in ("dear", "wachter", "revise", "cchvae"):
        pytest.importorskip("torch")
    X = files.X.assign(t1=files.X.income > 3, t2=files.X.income > 6).astype({"t1": int, "t2": int})
    model = (
        RandomForestClassifier(10, max_depth=5) if name == "tweak" else clone(files.problem.model)
    )
    rules = [files.ratio, files.wait, files.together, SHARE, ro.Round("debt", 2), ro.MaxChanges(2)]
    rules += [ro.Thermometer("t1", "t2"), ro.Link("cards", "t2"), ro.Link("t1", "income")]
    problem = ro.Problem(model.fit(files.X, files.y), X, target=1, rules=rules, cost=ro.L1())
    refused = X[~problem.accepts(X)].iloc[:10]
    checked = ro.verify(problem, refused, HEURISTICS[name]().propose(problem, refused))
    assert checked.allowed.all()
    assert checked.accepted.sum() >= 5


def test_a_gradient_reaches_the_operands_of_the_only_column_that_counts(files):
    pytest.importorskip("torch")
    model = type(files.problem.model[-1])().fit(files.X[["ratio"]], files.X.ratio < 2)
    problem = ro.Problem(model, files.X, target=True, rules=[files.ratio], cost=ro.L1())
    found = ro.solve(problem, files.X[files.X.ratio > 3][:5], backend="wachter")
    assert (found.status == "feasible").all()


def test_the_learners_count_round_and_refuse_the_rest(files):
    for rule in (files.ratio, files.wait, files.together):
        with pytest.raises(ro.UnsupportedError, match=type(rule).__name__):
            ro.RecourseTreeClassifier(rules=[rule]).fit(files.X, files.y)
    rules = [ro.Actionable("since_late", "debt"), ro.Round("since_late", 7), ro.Round("debt", 8)]
    tree = ro.RecourseTreeClassifier(rules=rules, budget=0.3, max_depth=4).fit(files.X, files.y)
    found = ro.solve(tree.to_problem(), files.X, budget=0.3, backend="enumerate")
    assert 0 < tree.recourse_risk_ == pytest.approx(np.mean(found.status == "infeasible"))


def test_a_table_of_answers_abridges_derived_values_only(files):
    solutions = ro.solve(only(files, "debt", "income"), files.refused)
    lines = solutions.to_frame().changes
    assert lines.str.contains(r"ratio: [\d.]+ -> about [\d.]+ \(follows\)").any()
    assert not lines.str.contains(r"\d{7}").any()
