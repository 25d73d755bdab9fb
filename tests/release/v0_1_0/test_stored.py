"""What the first release stored still opens whole, and still works."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import recopt as ro
from tests.release import scene
from tests.release.scene import X, y
from tests.release.stored import FIRST

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:.*reference rows.*:recopt.RecoptWarning"),
]
FILES, VALUES, unpickled = FIRST.files, FIRST.json("values"), FIRST.unpickled


def assert_audit_stands(name, problem, budget):
    saved = ro.Audit.from_json(FILES / f"audit_{name}.json")
    unproved = ["model (cannot be compared)"] if name == "function" else []
    assert saved.differences(problem, X[:12]) == unproved
    holds = saved.verify(problem, X[:12])["holds"]
    assert len(holds) == 12 - saved.counts["infeasible"] > 0
    assert holds.all()
    again = ro.solve(problem, X[:12], budget=budget, backend="enumerate")
    assert list(saved.rows["status"]) == list(again.status)
    np.testing.assert_allclose(saved.rows["cost"], again.cost)
    return saved


@pytest.mark.parametrize("kind", scene.KINDS)
def test_a_saved_audit_still_matches_its_model(kind):
    saved = assert_audit_stands(kind, scene.problem(kind), 3)
    assert list(saved.ratio) == VALUES[f"audit {kind}"]["ratio"]
    assert list(saved.interval) == pytest.approx(VALUES[f"audit {kind}"]["interval"])
    assert sorted(saved.groups.index) == ["clerk", "nurse", "pilot"]


@pytest.mark.parametrize("part", ["rules", "cost", "target"])
def test_pickled_rules_costs_and_targets_solve_as_they_did(part):
    fresh = {"rules": scene.rules, "cost": scene.costs, "target": scene.targets}[part]()
    for at, (value, same) in enumerate(zip(unpickled("specification")[part], fresh, strict=True)):
        assert repr(value) == repr(same)
        assert {"text": repr(value), **scene.solved(**{part: value})} == VALUES[f"{part} {at}"]


def test_pickled_groups_and_expressions_solve_as_they_did():
    stored = unpickled("specification")
    grouped = scene.grouped_problem(stored["groups"])
    assert scene.answers(ro.solve(grouped, scene.GROUPED)) == VALUES["groups"]
    assert scene.solved(rules=[stored["expression"] <= 7]) == VALUES["expression"]


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_a_pickled_learner_predicts_as_it_did(name):
    learner = unpickled("learners")[name]
    np.testing.assert_allclose(learner.predict_proba(X)[:, 1], VALUES[f"learner {name}"])
    assert_audit_stands(f"learned_{name}", learner.to_problem(), 0.3)
    assert learner.feature_importances_.argmax() == 0
    refitted = clone(learner).fit(X, y)
    assert all(hasattr(refitted, each) for each in VALUES["learner attributes"][name])


def test_a_pickled_problem_and_its_solutions_are_whole():
    stored = unpickled("results")
    solutions, solution = stored["solutions"], stored["solution"]
    assert scene.answers(ro.solve(stored["problem"], X[:12])) == VALUES["solutions"]
    assert scene.answers(solutions) == VALUES["solutions"]
    assert json.loads(json.dumps([each.changes for each in solutions])) == VALUES["changes"]
    assert list(solutions.to_frame()["status"]) == VALUES["solutions"]["status"]
    assert stored["problem"].accepts(solutions[solutions.status == "optimal"].points).all()
    assert (solution.status, solution.cost, solution.changes) == ("optimal", 2, {"income": (4, 6)})
    assert solution.ranges == solutions[2].ranges
    assert "Pay: 4 -> 6" in str(solution)
    assert repr(solution) and repr(solutions) and repr(stored["problem"])


def test_a_pickled_audit_is_whole(tmp_path):
    audit = unpickled("results")["audit"]
    assert {"ratio": list(audit.ratio), "groups": len(audit.groups)} == VALUES["audit"]
    assert audit.blockers()["freed"].sum() > 0
    audit.to_json(tmp_path / "audit.json")
    assert ro.Audit.from_json(tmp_path / "audit.json").differences(audit.problem) == []
    audit.to_html(tmp_path / "audit.html", explain=False)
    assert "pilot" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_the_other_pickled_results_are_whole():
    stored = unpickled("results")
    comparison, diagnosis, relabeling = (
        stored[k] for k in ("comparison", "diagnosis", "relabeling")
    )
    assert comparison.table["median_cost"].to_dict() == VALUES["comparison"]
    assert scene.answers(comparison.solutions["enumerate"]) == VALUES["solutions"]
    assert diagnosis.blocking == [scene.RULES[1]]
    assert diagnosis.relaxations[scene.RULES[1]].changes == {"income": (0, 6)}
    assert [list(relabeling.flipped), relabeling.error, relabeling.risk] == VALUES["relabeling"]
    assert np.mean(relabeling.model.predict(X) != y) == pytest.approx(relabeling.error)
    assert stored["tradeoff"].table.to_dict("list") == VALUES["tradeoff"]
    assert all(str(each) and repr(each) for each in stored.values())


def test_a_saved_dear_has_what_it_learned():
    pytest.importorskip("safetensors.torch")
    dear, problem = ro.backends.DEAR.load(FILES / "dear.safetensors"), scene.problem("linear")
    np.testing.assert_allclose(dear.elasticities(problem, scene.NUMBERS), VALUES["dear"], atol=1e-4)
    found = ro.solve(problem, scene.NUMBERS[:12], backend=dear)
    acted = found[found.status == "feasible"]
    assert len(acted) > 0
    assert problem.accepts(acted.points).all()


def test_an_audit_that_was_pickled_after_use_finds_the_class_of_its_outcomes():
    assert pickle.loads(b"crecopt.analysis.figures\nOutcomes\n.").__name__ == "Outcomes"
