"""Small random tables, under rules that leave holes, with every reachable point listed."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

import recopt as ro

LEVELS = ["low", "mid", "high", "top"]
COLOURS = ["red", "green", "blue", "grey"]


@dataclass
class Case:
    X: pd.DataFrame
    y: np.ndarray
    terms: dict
    options: list  # for each feature, the cells that it might take, as {column: value}

    def reachable(self):
        """The rows, then each point that `verify` allows within the budget; and whose each is."""
        problem = ro.Problem(lambda X: np.zeros(len(X)), self.X, target=1, **self.rules_and_cost)
        rows = self.X.to_dict("records")
        moves = [
            (n, k, cell) for n in range(len(rows)) for k, o in enumerate(self.options) for cell in o
        ]
        moved = pd.DataFrame([rows[n] | cell for n, _, cell in moves])
        starts = self.X.iloc[[n for n, _, _ in moves]].reset_index(drop=True)
        checked = ro.verify(problem, starts, moved)
        is_kept = checked["allowed"] & (checked["cost"] <= self.terms["budget"] + 1e-9)
        cells = [[[{}] for _ in self.options] for _ in rows]
        for (n, k, cell), kept in zip(moves, is_kept, strict=True):
            if kept and any(rows[n][column] != value for column, value in cell.items()):
                cells[n][k].append(cell)
        points, owner = list(rows), list(range(len(rows)))
        for n, row in enumerate(rows):
            for choice in product(*cells[n]):
                points.append(row | {c: v for cell in choice for c, v in cell.items()})
                owner.append(n)
        return pd.DataFrame(points), np.array(owner)

    @property
    def rules_and_cost(self):
        return {"rules": self.terms["rules"], "cost": self.terms["cost"]}

    def problem(self, model):
        return ro.Problem(model, self.X, target=self.terms["target"], **self.rules_and_cost)


def random_case(
    seed, rows=40, kinds=("number", "number", "category", "ordinal", "one_hot", "thermometer")
):
    rng = np.random.default_rng(seed)
    columns, rules, options, score = {}, [], [], rng.normal(size=rows) * 0.7
    for k, kind in enumerate(["number", *rng.choice(kinds, 2)]):
        name, size = f"f{k}", 10 if kind == "number" else 4
        codes = rng.permutation(np.arange(rows) % size)
        score += rng.normal(size=size)[codes]
        gaps = rng.random(rows) < rng.choice([0, 0.1])
        cells, more, choices = _FEATURES[kind](name, codes, rng)
        columns |= {c: pd.Series(v).mask(gaps) if gaps.any() else v for c, v in cells.items()}
        rules += more + [ro.Immutable(name)] * (rng.random() < 0.25)
        options.append(choices)
    costs = [ro.MaxPercentileShift(), ro.MaxPercentileShift(smooth=True), ro.LInf()]
    terms = {
        "rules": rules,
        "cost": costs[rng.integers(3)],
        "budget": float(rng.choice([0.15, 0.3, 0.5, 1.0])),
        "target": int(rng.integers(2)),
    }
    return Case(pd.DataFrame(columns), (score > np.median(score)).astype(int), terms, options)


def _number(name, codes, rng):
    rules = [
        [],
        [ro.Increase(name)],
        [ro.ActionBox(name, -2, 1)],
        [ro.Step(name, 3)],
        [ro.Allowed(name, [0, 4, 8])],
        [ro.Bounds(name, 6, 7)],
        [ro.Special(name, codes=[4])],
    ]
    return {name: codes}, rules[rng.integers(len(rules))], [{name: v} for v in range(10)]


def _category(name, codes, rng):
    moves = ro.Transitions(name, {"red": ["blue", "grey"], "green": ["red"]})
    rules = [[], [moves], [ro.Allowed(name, ["green"])]]
    return {name: np.array(COLOURS)[codes]}, rules[rng.integers(3)], [{name: c} for c in COLOURS]


def _ordinal(name, codes, rng):
    rules = [ro.Ordinal(name, LEVELS)] + [ro.Allowed(name, ["low", "top"])] * (rng.random() < 0.5)
    return {name: np.array(LEVELS)[codes]}, rules, [{name: level} for level in LEVELS]


def _group(rule, patterns):
    def make(name, codes, rng):
        names = [f"{name}_{j}" for j in range(3)]
        choices = [dict(zip(names, pattern, strict=True)) for pattern in patterns]
        return dict(zip(names, patterns[codes].T, strict=True)), [rule(*names, name=name)], choices

    return make


_FEATURES = {
    "number": _number,
    "category": _category,
    "ordinal": _ordinal,
    "one_hot": _group(ro.OneHot, np.eye(4, 3, dtype=int)),
    "thermometer": _group(ro.Thermometer, np.tri(4, 3, -1, dtype=int)),
}


def lending(seed, rows):
    """Real-valued applicants whose age, which matters most, cannot change."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 3)), columns=["age", "income", "debt"])
    score = 2 * X["age"] + X["income"] - X["debt"] + rng.normal(size=rows) * 0.3
    return X, (score > 1.2).astype(int)
