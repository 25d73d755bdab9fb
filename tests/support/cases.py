"""Random rules, costs and targets for the tables of `support.models`."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import recopt as ro
from recopt import delta, new, old
from tests.support.models import fitted
from tests.support.referee import NAMES, Referee, levels_of


def effort(name, before, after):
    """A cost of the user's own: curved for numbers, and lopsided for levels."""
    if isinstance(before, str):
        return 0.0 if before == after else 0.2 + 0.3 * (after[-1] in "xh")
    return abs(after - before) ** 0.5 * (0.4 if after > before else 0.7)


COSTS = {
    "LInf": lambda w: ro.LInf(weights=w),
    "L1": lambda w: ro.L1(weights=w),
    "L1 unscaled": lambda w: ro.L1(scale=None, weights=w),
    "L1 mad": lambda w: ro.L1(scale="mad"),
    "L0": lambda w: ro.L0(weights=w),
    "L2": lambda w: ro.L2(scale="std", weights=w),
    "percentile": lambda w: ro.MaxPercentileShift(weights=w),
    "smooth percentile": lambda w: ro.MaxPercentileShift(smooth=True),
    "log percentile": lambda w: ro.TotalLogPercentileShift(weights=w),
    "own sum": lambda w: ro.Separable(effort, weights=w),
    "own max": lambda w: ro.Separable(effort, "max") + 0.5 * ro.TotalLogPercentileShift(),
    "hinge": lambda w: ro.L1(weights=w) + 0.1 * ro.L0() + ro.Hinge("a", "up", 2),
    "two maxima": lambda w: ro.LInf() + 2 * ro.MaxPercentileShift(weights=w) + 0.05 * ro.L0(),
    "root and sum": lambda w: ro.L2() + 0.3 * ro.L1(weights=w),
    "Mahalanobis": lambda w: ro.Mahalanobis(),
}


@dataclass
class Case:
    problem: ro.Problem
    referee: Referee
    rows: object
    family: str

    @cached_property
    def optima(self):
        return self.referee.optima(self.rows)


def random_case(family, cost_name, seed, joint, rows=1):
    rng = np.random.default_rng(seed)
    made = fitted(family, seed % 23)
    weights = {name: float(rng.choice([0, 0.5, 3])) for name in NAMES if rng.random() < 0.2}
    cost = COSTS[cost_name](weights)
    has_gaps = made.X.r.isna().any() or (made.X.b == -9).any()
    if cost_name == "Mahalanobis" and has_gaps:
        cost = ro.L2()
    rules, meanings = [*made.kinds, *_feature_rules(rng, made)], {}
    if joint:
        rules = _with_joint_rules(rng, made, rules, meanings)
    if made.reals is None or joint or cost_name == "Mahalanobis":
        rules.append(ro.Step("r", 0.25))
    target = int(rng.integers(2))
    if hasattr(made.model, "predict_proba") and rng.random() < 0.4:
        relation = str(rng.choice(["at_least", "at_most", "above", "below"]))
        target = ro.Probability(target, **{relation: float(rng.choice([0.25, 0.4, 0.5, 0.75]))})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ro.RecoptWarning)
        problem = made.problem.replace(rules=rules, cost=cost, target=target)
    referee = Referee(made, rules, meanings, cost, target)
    refused = np.flatnonzero(~referee.accepts(made.X))
    order = [*rng.permutation(refused), *np.setdiff1d(range(len(made.X)), refused)]
    return Case(problem, referee, made.X.iloc[order[:rows]], family)


def _feature_rules(rng, made):
    ranks, low, high = levels_of(made.X, "o"), made.X.r.min(), made.X.r.max()
    options = [
        ro.Immutable(str(rng.choice(NAMES))),
        ro.Immutable(str(rng.choice(NAMES)), "c"),
        ro.Actionable("a", "b", str(rng.choice(["r", "o", "c"]))),
        ro.Increase(str(rng.choice(["a", "r", "o"]))),
        ro.Decrease(str(rng.choice(["b", "r", "o"]))),
        ro.ActionBox("a", -1, 2),
        ro.ActionBox("r", -0.3, 0.6),
        ro.Step("a", 2),
        ro.Step("b", 1.5),
        ro.Bounds("a", int(rng.integers(-2, 4)), int(rng.integers(4, 7))),
        ro.Bounds("r", low + (high - low) / 3, high + 0.5),
        ro.Bounds("o", ranks[1], None),
        ro.Allowed("c", ["x", "z"]),
        ro.Allowed("b", [0, 3]),
        ro.Transitions("c", {"x": ["y"], "y": ["x", "z"]}),
        ro.Transitions("o", {ranks[0]: [ranks[2]], ranks[1]: [ranks[0]]}),
        ro.Transitions("a", {0: [2, 3], 4: [1], 2: [4]}),
        ro.MaxChanges(int(rng.integers(1, 3))),
        ro.MaxChanges(1, among=["a", "r", "c"]),
    ]
    return [rule for rule in options if rng.random() < 0.13]


def _with_joint_rules(rng, made, rules, meanings):
    ranks = levels_of(made.X, "o")
    meanings |= {
        new("b") <= new("a"): lambda o, n: n["b"] - n["a"],
        new("a") + 2 * delta("b") <= 1.2 * old("a") + 1: lambda o, n: (
            n["a"] + 2 * (n["b"] - o["b"]) - 1.2 * o["a"] - 1
        ),
        delta("a") + delta("b") == 0: lambda o, n: abs(n["a"] - o["a"] + n["b"] - o["b"]),
        new("a") + new("b") == 4: lambda o, n: abs(n["a"] + n["b"] - 4),
        delta("r") >= -0.25 * delta("a"): lambda o, n: -0.25 * (n["a"] - o["a"]) - n["r"] + o["r"],
        new("a") >= 2: lambda o, n: 2 - n["a"],
        new("b") == 1: lambda o, n: abs(n["b"] - 1),
        new("o") >= ranks[1]: lambda o, n: 1 - n["o"],
        delta("o") <= delta("a"): lambda o, n: n["o"] - o["o"] - n["a"] + o["a"],
        new("c") == "y": lambda o, n: 1.0 * (n["c"] != 1),
        new("c") == old("c"): lambda o, n: 1.0 * (n["c"] != o["c"]),
    }
    comparisons = list(meanings)

    def pick():
        return comparisons[rng.integers(len(comparisons))]

    joint = [pick() for _ in range(rng.integers(2))]
    joint += [ro.If(pick(), then=pick()) for _ in range(rng.integers(3))]
    links = [ro.Link("a", "b", float(rng.choice([1, -1, 0.5]))), ro.Link("b", "r", 0.25)]
    for link in (link for link in links if rng.random() < 0.35):
        fixes = [r for r in rules if isinstance(r, ro.Immutable) and link.follower in r.names]
        rules = [r for r in rules if r not in fixes and not isinstance(r, ro.Actionable)]
        joint += [link, ro.Indirect(link.follower)] if rng.random() < 0.5 else [link]
    if ro.Indirect("b") in joint:
        joint.append(ro.Bounds("b", -5, 8))  # as far as the referee looks
    return rules + joint
