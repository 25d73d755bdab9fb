"""The stored problems, and what recopt answers to them.

files/problems.jsonl states each problem as Python, over the table and the models beside it. Those
three files are the problems themselves: add to them, and never change what they hold.
``python -m tests.baseline.problems`` writes files/answers.jsonl again. Do that only when a change
is meant to alter an answer, or to keep the gain of a faster search.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import recopt as ro
from tests.baseline.models import StoredModel

FILES = Path(__file__).with_name("files")
KINDS = [ro.Categorical("housing"), ro.Ordinal("grade", [0, 1, 2, 3])]
NO_TIME_LIMIT = 600


def read_lines(name):
    return [json.loads(line) for line in (FILES / name).read_text().splitlines()]


@cache
def table():
    return pd.read_csv(FILES / "table.csv", engine="pyarrow")  # it rounds correctly


@cache
def models():
    arrays = {}
    for key, array in np.load(FILES / "models.npz").items():
        model, name = key.split(".")
        arrays.setdefault(model, {})[name] = array
    return {name: StoredModel(own.pop("columns").tolist(), own) for name, own in arrays.items()}


def evaluated(text):
    return eval(text, {name: getattr(ro, name) for name in ro.__all__} | models())


@cache
def every_model_read():
    """Variants of this problem share its readings, which take longer to check than to search."""
    policy = ro.AnyOf(*(ro.Accepts(model, 1) for model in models().values()))
    return ro.Problem(policy, table(), rules=KINDS)


def problem_of(stated):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ro.RecoptWarning)
        policy, rules, cost = (evaluated(stated[key]) for key in ("policy", "rules", "cost"))
        return every_model_read().replace(policy=policy, rules=[*KINDS, *rules], cost=cost)


def answer(stated):
    problem, rows = problem_of(stated), table().iloc[stated["rows"]]
    options = {key: stated[key] for key in ("backend", "budget")} | {"time_limit": NO_TIME_LIMIT}
    if stated["verb"] == "audit":
        found = ro.audit(problem, rows, **options).solutions
    else:
        found = ro.solve(problem, rows, **options)
    statuses = [str(each.status) for each in found]
    costs = [each.cost if each.status == "optimal" else None for each in found]
    if stated["verb"] == "audit":  # any action will do, so its cost and its proof are by chance
        statuses = ["recourse" if s in ("optimal", "feasible") else s for s in statuses]
        costs = [None] * len(found)
    return {
        "name": stated["name"],
        "status": statuses,
        "cost": costs,
        "nodes": sum(int(each.stats.nodes) for each in found),
        "work": sum(int(each.stats.work) for each in found),
    }


if __name__ == "__main__":
    lines = [json.dumps(answer(stated)) + "\n" for stated in read_lines("problems.jsonl")]
    (FILES / "answers.jsonl").write_text("".join(lines))
