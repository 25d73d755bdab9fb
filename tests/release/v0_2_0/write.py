"""What wrote the files of 0.2.0, in commit 3e2ebcd. They are never written again."""

import copy
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from xgboost import XGBClassifier

import recopt as ro
from tests.release import scene as first
from tests.release.scene import NUMBERS, RULES, X, y
from tests.release.stored import SECOND
from tests.release.v0_2_0 import scene, uses
from tests.release.v0_2_0.scene import ROWS


def numbered(use, things):
    return {f"{use} {at}": thing for at, thing in enumerate(things)}


def specification():
    return (
        numbered("rules", scene.rules())
        | numbered("cost", first.costs())
        | numbered("target", scene.targets())
        | {"groups": first.groups(), "labels": scene.LABELS}
    )


def learners():
    terms = {"rules": RULES, "target": 1, "budget": 0.3, "max_depth": 3, "random_state": 0}
    booster = ro.RecourseBoostingClassifier(
        4, **terms, learning_rate=0.5, acceptance_rate=0.35, monotone={"debt": -1}
    )
    return {
        "learner tree": ro.RecourseTreeClassifier(**terms, recourse_weight=0.05).fit(X, y),
        "learner forest": ro.RecourseForestClassifier(2, **terms, recourse_weight=0.05).fit(X, y),
        "booster": booster.fit(X, y),
    }


def results(tree):
    """The models are recopt's own and a linear one, whose pickles outlive their library."""
    problem, linear = scene.policy_problem(tree), scene.problem("linear")
    solutions = ro.solve(problem, ROWS)
    used = scene.audit(problem, backend=ro.backends.Enumerate(5000))
    uses.audit(used)
    changed = problem.replace(rules=[*RULES, ro.Immutable("debt")])
    used_diff = ro.diff(problem, changed, ROWS, budget=3, by="job", costs=True)
    uses.diff(used_diff)
    hardened = ro.harden(linear, X, scene.refits(), survival=0.9)
    assert hardened.averaged and hardened.margin is not None
    return {
        "policy": problem.policy,
        "problem": problem,
        "problem hardened": hardened.problem,
        "hardened": hardened,
        "solutions": solutions,
        "solution": solutions[2],
        "audit fresh": scene.audit(problem),
        "audit used": used,
        "diff fresh": ro.diff(problem, changed, ROWS, budget=3, by="job"),
        "diff used": used_diff,
        "saved_audit": ro.Audit.from_json(SECOND.files / "audit_policy.json"),
        "notice": ro.notice(problem, X.iloc[2]),
        "notice without options": ro.notice(problem, X.iloc[0], budget=1),
        "certificate": ro.certify(linear, {"income": (0, 5), "debt": (0, 1)}, budget=3),
        "suggestions": ro.suggest_rules(linear),
        "comparison": ro.compare(problem, ROWS[:4], ["enumerate", "search"]),
        "diagnosis": ro.diagnose(problem, X.iloc[0]),
        "relabeling": ro.relabel(tree.to_problem(), X, y, budget=0.1, max_risk=0.1),
        "tradeoff": ro.tradeoff(tree, X, y, [0, 0.5], cv=2),
    }


def backends():
    return numbered("backend", scene.backends())


def torch():
    fitted = copy.deepcopy(scene.backends()[-1]).fit(scene.problem("linear"))
    return {"torch_model": scene.torch_model(), "backend fitted": fitted}


def records():
    booster = XGBClassifier(n_estimators=2, max_depth=2, base_score=0.3, learning_rate=1.0)
    booster.fit(NUMBERS, y).save_model(SECOND.files / "xgboost.json")
    for kind in scene.KINDS:
        audit = scene.audit(scene.problem(kind))
        audit.to_json(SECOND.files / f"audit_{kind}.json")
        yield f"audit {kind}", uses.plain(uses.figures(audit))
    notice = ro.notice(scene.problem("policy"), X.iloc[2])
    (SECOND.files / "notice.json").write_text(json.dumps(notice.to_dict()) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        uses.diff_json(Path(folder))
        shutil.copy(Path(folder, "diff.json"), SECOND.files)


if __name__ == "__main__":
    SECOND.write_interface()
    SECOND.write_journal()
    values = {"pandas": pd.__version__, **dict(records())}
    SECOND.write_json("values", values)
    pickles = {"specification": specification(), "learners": learners()}
    pickles["results"] = results(pickles["learners"]["learner tree"])
    pickles |= {"backends": backends(), "torch": torch()}
    for file, things in pickles.items():
        SECOND.write_pickle(file, things)
        for name, thing in SECOND.unpickled(file).items():
            values[f"{file}: {name}"] = uses.seen(name, thing)
    SECOND.write_json("values", values)
