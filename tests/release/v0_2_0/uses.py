"""What a program does with each kind of object, and what it then sees, as plain data.

0.2.0 ran these on the objects that it pickled. The tests run them on the loaded objects.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from sklearn.base import clone

import recopt as ro
from recopt.cli import main
from tests.release import scene as first
from tests.release.scene import X, answers, y
from tests.release.v0_2_0 import scene
from tests.release.v0_2_0.scene import ROWS


def plain(value):
    """As JSON holds it, with numbers to four decimals."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("list")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return round(value, 4) if np.isfinite(value) else str(value)
    return value if isinstance(value, int | None) else str(value)


def attributes(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def written(write, name):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return Path(folder, name).read_text(encoding="utf-8")


def rules(value):
    return {"text": repr(value), **first.solved(rules=value)}


def cost(value):
    return {"text": repr(value), **first.solved(cost=value)}


def target(value):
    base = scene.problem("regressor" if isinstance(value, ro.Score) else "linear")
    found = ro.solve(base.replace(target=value), X[::4], backend="enumerate")
    return {"text": repr(value), **answers(found)}


def groups(value):
    return answers(ro.solve(first.grouped_problem(value), first.GROUPED))


def labels(value):
    solutions = ro.solve(scene.problem("tree_pipeline").replace(labels=value), X[2:3])
    return {
        "fields": [attributes(value[name], "text values unit") for name in ("income", "debt")],
        "equal": value == scene.LABELS,
        "advised": "Monthly pay: $4 -> $6" in str(solutions[0]),
    }


def policy(value):
    return problem(ro.Problem(value, X, rules=first.RULES, cost=ro.L1(scale=None)))


def problem(value):
    return {
        "text": [repr(value.policy), repr(value.rules), repr(value.cost)],
        "labels": [str(each) for each in value.labels.values()],
        "score": value.score(ROWS),
        "checks": value.checks(ROWS),
        "solved": answers(ro.solve(value, ROWS)),
        "variant": answers(ro.solve(value.replace(cost=ro.L0()), ROWS[:4], backend="enumerate")),
    }


def hardened(value):
    figures = "survival survival_before coverage cost_ratio margin curve averaged tuned measured"
    assert repr(value) and value.plot().axes
    return attributes(value, figures) | {"problem": problem(value.problem)}


def solution(value):
    assert str(value) and (value.summary or not value.changes)
    names = "status cost lower_bound changes indirect direct_cost indirect_cost ranges backend"
    return attributes(value, f"{names} score_before score_after seconds reason") | {
        "stats": attributes(value.stats, "nodes work limit"),
        "keys": dict.fromkeys(value.to_dict()),
    }


def solutions(value):
    assert repr(value) and value._repr_html_()
    return answers(value) | {
        "points": value.points,
        "frame": value.to_frame()[["status", "cost", "changes"]],
        "each": [solution(each) for each in value[:3]],
    }


def figures(value):
    """What an audit and its record have in common."""
    assert repr(value)
    names = "counts immovable ratio ratio_refused interval gap gap_interval budget weights failed"
    shares = value.groups[["rows", "infeasible", "ratio_low", "ratio_high"]]
    return attributes(value, names) | {"groups": shares, "names": value.groups.index}


def audit(value):
    with tempfile.TemporaryDirectory() as folder:
        value.to_json(Path(folder, "audit.json"))
        saved = ro.Audit.from_json(Path(folder, "audit.json"))
    assert plain(figures(saved)) == plain(figures(value))
    assert value.plot().axes
    assert "pilot" in written(lambda path: value.to_html(path, explain=False), "audit.html")
    return figures(value) | {
        "solutions": answers(value.solutions),
        "needed": value.features()["needed"].to_dict(),
        "freed": value.blockers()["freed"].max() > 0,
        "record": saved_audit(saved, value.problem),
    }


def saved_audit(value, problem=None):
    problem = problem or scene.problem("policy")
    return figures(value) | {
        "status": value.rows["status"],
        "differences": value.differences(problem, ROWS),
        "holds": value.verify(problem)["holds"].all(),
    }


def diff(value):
    assert repr(value)
    assert "pilot" in written(value.to_html, "diff.html")
    names = "gained lost undecided may_have_lost advised held allowed actions_held transitions"
    return attributes(value, f"{names} groups differences") | {
        "frame": value.to_frame(),
        "ratios": [value.old.ratio, value.new.ratio],
    }


def notice(value):
    fields = {"name": "A. Reader"}
    for text in (value.to_text(fields=fields), value.to_html(fields=fields), str(value)):
        assert "Monthly pay" in text
    content = value.to_dict(fields=fields)
    del content["format_version"]
    return attributes(value, "accepted nothing_helps reasons") | {
        "options": solutions(value.options),
        "content": content,
    }


def certificate(value):
    names = "verdict with_recourse without_recourse budget reason boxes seconds"
    return attributes(value, names) | {"text": [str(value), repr(value)]}


def suggestions(value):
    module = {}
    exec(repr(value), module)
    assert module["suggested"] == list(value)
    suggested = scene.problem("linear").replace(rules=list(value))
    return attributes(value, "evidence remarks two_way") | {
        "rules": [repr(rule) for rule in value],
        "solved": answers(ro.solve(suggested, ROWS)),
    }


def comparison(value):
    assert repr(value)
    return {"table": value.table, "each": {k: answers(v) for k, v in value.solutions.items()}}


def diagnosis(value):
    assert str(value)
    lifted = {repr(rule): each.changes for rule, each in value.relaxations.items()}
    return {"blocking": [repr(rule) for rule in value.blocking], "relaxations": lifted}


def relabeling(value):
    assert repr(value)
    return attributes(value, "flipped error risk") | {"predicted": value.model.predict(X)}


def tradeoff(value):
    assert repr(value) and value.plot().axes
    return {"table": value.table}


def learner(value):
    return {
        "probability": value.predict_proba(X)[:, 1],
        "predicted": value.predict(X),
        "importances": value.feature_importances_,
        "parameters": {name: repr(each) for name, each in value.get_params().items()},
        "audited": answers(ro.audit(value.to_problem(), X[:12], budget=0.3, costs=True).solutions),
        "refitted": clone(value).fit(X, y).classes_,
    }


def booster(value):
    return learner(value) | attributes(value, "cutoff_ monotone_ offset_")


def backend(value):
    """A heuristic's actions depend on its library's random numbers, so only their worth counts."""
    base = scene.problem("tree" if isinstance(value, ro.backends.FeatureTweaking) else "linear")
    found = ro.solve(base, X[1:3], backend=value, time_limit=5 if value.exact else 0.3)
    assert base.accepts(found[np.isfinite(found.cost)].points).all()
    return {"text": repr(value), "solved": answers(found) if value.exact else len(found)}


def torch_model(value):
    base = scene.problem("linear")
    return problem(ro.Problem(value, base.data, target=1, rules=base.rules, cost=base.cost))


def diff_json(folder):
    """What `recopt diff` writes for the two Pipelines."""
    for name, text in scene.SPECS.items():
        (folder / f"{name}.py").write_text(text)
    ROWS.to_csv(folder / "people.csv", index=False)
    paths = [str(folder / name) for name in ("old.py", "new.py", "people.csv", "diff.json")]
    flags = ["--budget=3", "--by=job", "--costs", "--max-lost=100%"]
    result = CliRunner().invoke(main, ["diff", *paths[:3], "-o", paths[3], *flags])
    assert result.exit_code == 0, result.output
    return json.loads((folder / "diff.json").read_text(encoding="utf-8"))


def seen(name, thing):
    """`name` starts with the function above that uses such a thing."""
    return plain(globals()[name.split()[0]](thing))
