"""`for_person` and `what_if` on random problems, against brute force and `verify`."""

import json

import numpy as np
import pytest

import recopt as ro
from tests.support import joint
from tests.support.charges import Charges
from tests.support.decisions import LINEAR, random_cleared_counts, random_joint_rules, random_policy
from tests.support.seeds import seeds

SEEDS = seeds("RECOPT_PEOPLE", "0:12")
IGNORES_A_NUMBER = 569  # no model or rule of this seed reads "b", which the person limits
MOST_VERIFIED = 1500

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def drawn_problem(seed):
    draw = [random_joint_rules, random_cleared_counts, random_policy][seed % 3]
    return draw(seed // 3, among=[*LINEAR[-2:], "xgboost"])


def random_limits(rng, case, name):
    """As the referee counts them, and as the user writes them. They may reach past the data."""
    if name in joint.LEVELS:
        ends = np.sort(rng.integers(3, size=2)).tolist()
        written = [joint.LEVELS[name][end] for end in ends]
    else:
        ends = np.sort(rng.integers(-3, case.size(name) + 4, size=2)).tolist()
        written = [end / joint.UNIT.get(name, 1) for end in ends]
    if rng.random() < 0.4:
        side = rng.integers(2)
        ends[side], written[side] = [-np.inf, np.inf][side], None
    return ends, tuple(written)


class Person:
    """Random arguments of `for_person`, and what they mean by the manual."""

    def __init__(self, rng, case):
        self.case = case
        self.cannot = [name for name in joint.SIZES if rng.random() < 0.15]
        limits = {name: random_limits(rng, case, name) for name in "abrot" if rng.random() < 0.3}
        self.ends = {name: ends for name, (ends, _) in limits.items()}
        self.wait = int(rng.integers(6)) if rng.random() < 0.6 else None
        self.effort = {n: float(rng.choice([0.25, 4])) for n in joint.SIZES if rng.random() < 0.2}
        self.arguments = {
            "cannot": [{"c": "y", "t": "t2"}.get(name, name) for name in self.cannot],
            "limits": {name: written for name, (_, written) in limits.items()},
            "wait_at_most": self.wait,
            "effort": self.effort,
        }

    def can_reach(self, old, to):
        stuck = {name: joint.is_stuck(old, name) for name in joint.SIZES}
        change = {n: np.where(stuck[n], 0, to[n] - old[n]) for n in joint.SIZES}
        own = self.case._own_actions(old, to, change)
        ok = np.ones(len(to["a"]), dtype=bool)
        for name in self.cannot:
            ok &= own[name] == 0
        for name, (low, high) in self.ends.items():
            ok &= (change[name] == 0) | ((low <= to[name]) & (to[name] <= high))
        for rule in self.case.bundles:
            if isinstance(rule, ro.Wait) and self.wait is not None:
                lengths = range(self.wait + 1)
                ok &= np.any([joint._has_waited(rule, k, old, to) for k in lengths], axis=0)
        return ok

    def cost(self, cost):
        """`cost` as this person would write it by hand."""
        total = 0
        for factor, part in cost.parts:
            for name, effort in self.effort.items():
                part = part.with_weight(name, effort * part.weights.get(name, 1))
            total = total + factor * part
        return total


def own_values(drawn, k):
    return {name: values[drawn.chosen[k]] for name, values in drawn.table.data.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_person_gets_the_cheapest_action_that_they_can_take(seed):
    drawn = drawn_problem(seed)
    person = Person(np.random.default_rng([7, seed]), drawn.case)
    narrowed = drawn.problem.for_person(**person.arguments)
    solutions = ro.solve(narrowed, drawn.rows, time_limit=60)
    charge = Charges(person.cost(drawn.cost), drawn.table.seen, joint.LEVELS)
    for k, solution in enumerate(solutions):
        if drawn.is_accepted[drawn.chosen[k]]:
            assert solution.status is ro.Status.ACCEPTED
            continue
        old, (points, _) = own_values(drawn, k), drawn.actions[k]
        to = {name: np.rint(v * joint.UNIT.get(name, 1)) for name, v in points.items()}
        start = {name: joint.amount(old, name) for name in joint.SIZES}
        costs = charge(start, points) + np.zeros(len(to["a"]))
        optimum = costs[person.can_reach(old, to)].min(initial=np.inf)
        if np.isinf(optimum):
            assert solution.status is ro.Status.INFEASIBLE, narrowed
        else:
            assert solution.status is ro.Status.OPTIMAL, narrowed
            assert solution.cost == pytest.approx(optimum, rel=1e-6, abs=1e-6), narrowed


@pytest.mark.parametrize("seed", sorted({*SEEDS, IGNORES_A_NUMBER}))
def test_a_person_is_allowed_just_what_both_the_problem_and_they_allow(seed):
    """Narrowing is applied twice, and some of the points lie beyond the default bounds."""
    drawn, rng = drawn_problem(seed), np.random.default_rng([8, seed])
    first, second = Person(rng, drawn.case), Person(rng, drawn.case)
    narrowed = drawn.problem.for_person(**first.arguments).for_person(**second.arguments)
    old = own_values(drawn, 0)
    allowed = drawn.case.allowed(old)
    chosen = rng.integers(len(allowed["a"]), size=MOST_VERIFIED)
    to = {name: allowed[name][chosen] for name in joint.SIZES}
    for name in "abr":
        to[name] = to[name] + rng.integers(-4, 5, len(chosen)) * (rng.random(len(chosen)) < 0.15)
    if "q" in old:
        with np.errstate(all="ignore"):
            is_due = ((to["a"] != old["a"]) | (to["b"] != old["b"])) & ~np.isnan(old["b"])
            to["q"] = np.where(is_due & (to["b"] != -1), to["a"] / (to["b"] + 1), old["q"])
    row, points = drawn.rows[:1], joint.table(to)
    before, after = (ro.verify(each, row, points) for each in (drawn.problem, narrowed))
    # A column that no model or rule reads never moves, whatever a point holds in it.
    features = drawn.problem.compiled.space.schema.features
    moved = to | {f.name: np.full(len(chosen), old[f.name]) for f in features if f.is_ignored}
    expected = before.allowed & first.can_reach(old, moved) & second.can_reach(old, moved)
    assert after.allowed.tolist() == expected.tolist(), narrowed
    assert after.accepted.equals(before.accepted)


def random_changes(rng, case):
    changes = {}
    for name in rng.permutation(list(joint.SIZES))[: rng.integers(4)].tolist():
        if name in joint.LEVELS:
            changes[name] = joint.LEVELS[name][rng.integers(3)]
        elif name == "r":
            changes[name] = int(rng.integers(-2, case.size(name) + 2)) / 100
        else:
            changes[name] = int(rng.integers(case.size(name) + 2))
    return changes


@pytest.mark.parametrize("seed", SEEDS)
def test_what_if_equals_verify(seed):
    drawn, rng = drawn_problem(seed), np.random.default_rng([9, seed])
    problem = drawn.problem
    if seed % 2:
        problem = problem.for_person(**Person(rng, drawn.case).arguments)
    for k in range(6):
        row, changes = drawn.rows.iloc[[k % len(drawn.rows)]], random_changes(rng, drawn.case)
        tried = ro.what_if(problem, row, changes)
        verdict = ro.verify(problem, row, tried.point).iloc[0]
        assert (tried.accepted, tried.allowed) == (verdict.accepted, verdict.allowed), changes
        assert tried.broken == verdict.broken, changes
        assert all(tried.point[name] == changes[name] for name in {*changes} & {*"abro"})
        checks = problem.checks(tried.point).iloc[0]
        assert tried.failed == ([] if tried.accepted else list(checks.index[~checks]))
        told = json.loads(json.dumps(tried.to_dict(language=["en", "es"][k % 2]), allow_nan=False))
        assert bool(told["failed_texts"]) != tried.accepted
        assert bool(told["broken_texts"]) != tried.allowed


@pytest.mark.parametrize("seed", SEEDS)
def test_the_own_actions_of_an_optimum_lead_to_an_allowed_point(seed):
    """What only follows is left out of the changes."""
    drawn = drawn_problem(seed)
    solutions = ro.solve(drawn.problem, drawn.rows, time_limit=60)
    points = solutions.points.to_dict("records")
    for k, (solution, point) in enumerate(zip(solutions, points, strict=True)):
        if solution.status is not ro.Status.OPTIMAL:
            continue
        followers = {link.follower for link in drawn.case.links} & {*"abr"}
        changes = {name: point[name] for name in drawn.rows if name != "q"}
        changes = {n: v for n, v in changes.items() if n not in followers & {*solution.indirect}}
        tried = ro.what_if(drawn.problem, drawn.rows.iloc[[k]], changes)
        assert tried.accepted and tried.allowed, (changes, tried)
        assert tried.point.to_dict() == pytest.approx(point, nan_ok=True)
