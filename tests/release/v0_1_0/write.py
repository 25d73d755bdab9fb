"""What wrote the files of 0.1.0, in commit 703978f. They are never written again."""

import pandas as pd

import recopt as ro
from tests.release import scene
from tests.release.scene import X, y
from tests.release.stored import FIRST

FILES = FIRST.files


def audits():
    for kind in scene.KINDS:
        problem = scene.problem(kind)
        audit = ro.audit(problem, X[:12], budget=3, by="job", costs=True, backend="enumerate")
        audit.to_json(FILES / f"audit_{kind}.json")
        yield f"audit {kind}", {"ratio": list(audit.ratio), "interval": list(audit.interval)}


def specification():
    parts = {"rules": scene.rules(), "cost": scene.costs(), "target": scene.targets()}
    expression = 2 * ro.new("income") - ro.old("debt")
    FIRST.write_pickle(
        "specification", parts | {"groups": scene.groups(), "expression": expression}
    )
    for part, values in parts.items():
        for at, value in enumerate(values):
            yield f"{part} {at}", {"text": repr(value), **scene.solved(**{part: value})}
    yield "groups", scene.answers(ro.solve(scene.grouped_problem(scene.groups()), scene.GROUPED))
    yield "expression", scene.solved(rules=[expression <= 7])


def learners_and_results():
    terms = {"rules": scene.RULES, "target": 1, "budget": 0.3, "max_depth": 3, "random_state": 0}
    learners = {
        "tree": ro.RecourseTreeClassifier(**terms, recourse_weight=0.05).fit(X, y),
        "forest": ro.RecourseForestClassifier(3, **terms, recourse_weight=0.05).fit(X, y),
    }
    FIRST.write_pickle("learners", learners)
    for name, learner in learners.items():
        problem = learner.to_problem()
        audit = ro.audit(problem, X[:12], budget=0.3, costs=True)
        audit.to_json(FILES / f"audit_learned_{name}.json")
        yield f"learner {name}", learner.predict_proba(X)[:, 1].tolist()

    tree = learners["tree"]
    problem = ro.Problem(
        tree, X, target=1, rules=scene.RULES, cost=ro.L1(scale=None), labels={"income": "Pay"}
    )
    solutions = ro.solve(problem, X[:12])
    results = {
        "problem": problem,
        "solutions": solutions,
        "solution": solutions[2],
        "audit": ro.audit(problem, X[:12], budget=3, by="job", costs=True),
        "comparison": ro.compare(problem, X[:12], ["enumerate", "growing_spheres"]),
        "diagnosis": ro.diagnose(problem, X.iloc[0]),
        "relabeling": ro.relabel(tree.to_problem(), X, y, budget=0.1, max_risk=0.1),
        "tradeoff": ro.tradeoff(tree, X, y, [0, 0.5], cv=2),
    }
    FIRST.write_pickle("results", results)
    yield "solutions", scene.answers(solutions)
    yield "changes", [each.changes for each in solutions]
    yield "audit", {"ratio": list(results["audit"].ratio), "groups": len(results["audit"].groups)}
    yield "comparison", results["comparison"].table["median_cost"].to_dict()
    relabeling = results["relabeling"]
    yield "relabeling", [list(relabeling.flipped), relabeling.error, relabeling.risk]
    yield "tradeoff", results["tradeoff"].table.to_dict("list")
    fitted = {name: [key for key in vars(each) if key[0] != "_"] for name, each in learners.items()}
    yield "learner attributes", fitted


def dear():
    problem = scene.problem("linear")
    fitted = ro.backends.DEAR("income", encoder=(4,), decoder=(4,), steps=300).fit(problem)
    fitted.save(FILES / "dear.safetensors")
    yield "dear", fitted.elasticities(problem, scene.NUMBERS).to_numpy().tolist()


def journal():
    FIRST.write_journal()
    yield "journal", scene.answers(ro.solve(scene.problem("linear_pipeline"), X))


if __name__ == "__main__":
    FIRST.write_interface()
    values = {"pandas": pd.__version__}
    for part in (audits, specification, dear, journal, learners_and_results):
        values |= dict(part())
    FIRST.write_json("values", values)
