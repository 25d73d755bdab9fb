"""On random problems the checker passes what `prove` writes, and no claim that brute force refutes.

RECOPT_PROOFS takes a range of seeds, such as 0:2000.
"""

import gzip
import json
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

import recopt as ro
from recopt.deadline import Deadline
from recopt.proofs import check
from recopt.proofs.prover import NoProof, find_proof
from tests.proofs.by_hand import ACCEPTED, INFEASIBLE
from tests.support.cases import COSTS
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.joint import COLUMNS
from tests.support.seeds import seeds

FAMILIES = ["tree", "forest", "tied_forest", "boosting", "histogram", "ridge", "tied_linear"]
STATED_COSTS = ["LInf", "L1", "L1 unscaled", "L0", "percentile", "smooth percentile"]
STATED_COSTS += ["log percentile", "hinge", "two maxima"]
SLACK = 3e-6  # a claim may be off by the checker's gap, so only one that is further off is false

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def random_problem(seed):
    rng, draw = random.Random(seed), (random_policy, random_joint_rules)[seed % 2]
    drawn = draw(seed, FAMILIES)
    while any(name in COLUMNS for link in drawn.case.links for name in link.names):
        drawn = draw(rng.randrange(10**9), FAMILIES)  # a statement cannot hold such a link
    if any(isinstance(part, ro.L2 | ro.Separable | ro.Mahalanobis) for _, part in drawn.cost.parts):
        drawn = replace(drawn, cost=COSTS[rng.choice(STATED_COSTS)]({}))
    return drawn


def exceeds(first, second):
    return first > second + SLACK * max(1, second)


def is_false(drawn, claim, budget):
    """By brute force alone."""
    k, status = claim["row"], claim["status"]
    is_accepted, optimum = drawn.is_accepted[drawn.chosen[k]], drawn.optima[k]
    if is_accepted or status == "accepted":
        return not (is_accepted and status == "accepted")
    budget = math.inf if budget is None else budget
    if status == "infeasible":
        return optimum < math.inf and optimum <= budget * (1 - 1e-12)
    if claim["point"] is None:
        return True
    cells = {name: math.nan if cell is None else cell for name, cell in claim["point"].items()}
    cost = drawn.cost_of(k, drawn.rows.iloc[k].to_dict() | cells)  # an unread column stays
    return (
        cost == math.inf
        or exceeds(cost, min(claim["cost"], budget))
        or exceeds(claim["cost"], cost)
        or claim["lower_bound"] > optimum * (1 + 1e-8)
        or (status == "optimal" and exceeds(cost, optimum))
    )


def passes(statement, claim, steps):
    try:
        check.check_claim(statement, statement.rows[claim["row"]], claim, steps)
    except (check.Failure, TypeError, AttributeError):  # the last two: a field or a step is unfit
        return False
    return True


class Forger:
    """Makes claims about one row from its true claim. Each comes with its budget and steps."""

    def __init__(self, rng, drawn, stated, claim, steps):
        self.rng, self.drawn, self.stated = rng, drawn, stated
        self.claim, self.steps, self.budget = claim, steps, stated["budget"]
        self.optimum = float(drawn.optima[claim["row"]])
        self.cells = dict(zip(stated["columns"], stated["rows"][claim["row"]], strict=True))

    def none_within(self, budget):
        return self.claim | INFEASIBLE | {"lower_bound": budget}

    def forgeries(self):
        claim, budget, steps = self.claim, self.budget, self.steps
        yield "status", claim | ACCEPTED, budget, steps
        yield "status", self.none_within(budget), budget, steps
        stays = {"status": "optimal", "cost": 0, "lower_bound": 0, "point": self.cells}
        yield "status", claim | stays, budget, steps
        if claim["point"] is not None:
            yield from self._changed_figures()
            yield from self._changed_points()
        if claim["status"] != "accepted" and self.optimum < math.inf:
            for wider in (self.optimum * (1 + 1e-9), 1.2 * self.optimum, None):
                yield "budget", self.none_within(wider), wider, steps
            yield from self._proofs_of_a_harder_problem()
            yield from self._dropped_branches()

    def _changed_figures(self):
        claim, budget, steps, cost = self.claim, self.budget, self.steps, self.claim["cost"]
        for other in (0.9 * cost, cost + 1e-4):
            yield "cost", claim | {"cost": other, "lower_bound": min(cost, other)}, budget, steps
        for higher in (cost * (1 + 1e-7), 1.1 * cost):
            yield "bound", claim | {"lower_bound": higher}, budget, steps
        yield "budget", claim, 0.99 * cost, steps

    def _changed_points(self):
        """One cell is taken from another row, and the cost is what the checker expects."""
        statement = check.Statement(self.stated)
        row = check.Row(statement, self.cells)
        for k, column in enumerate(statement.columns):
            point = self.claim["point"] | {column: self.rng.choice(statement.rows)[k]}
            try:
                totals = check.Case(row, check.box_of(row.point(point)), []).totals
            except ValueError:  # the cells of a group are no level
                continue
            moved = self.claim | {"point": point, "cost": sum(totals or []) / check.SCALE}
            yield "point", moved | {"status": "feasible", "lower_bound": 0}, self.budget, None
            yield "point", moved | {"lower_bound": moved["cost"]}, self.budget, self.steps

    def _proofs_of_a_harder_problem(self):
        """Each is right, but for another rule or cut-off than the statement has."""
        budget, point = 1.01 * self.optimum, self.claim["point"] or {}
        changed = [
            feature["name"]
            for feature in self.stated["features"]
            if any(point.get(column) != self.cells[column] for column in feature["columns"])
        ]
        fixed = {
            "kind": "change",
            "feature": self.rng.choice(changed or ["a"]),
            "low": 0,
            "high": 0,
        }
        harder = {
            "rule": {"rules": [*self.stated["rules"], fixed]},
            "cut-off": {"policy": with_cut_offs_moved(self.stated["policy"], self.rng.random())},
        }
        for kind, changes in harder.items():
            statement = check.Statement(self.stated | changes | {"budget": budget})
            try:
                steps = find_proof(check.Row(statement, self.cells), statement.budget, Deadline(1))
            except NoProof:
                continue
            yield kind, self.none_within(budget), budget, steps

    def _dropped_branches(self):
        """The true steps, for a false claim, without one of them or without all after one."""
        budget, steps = 1.01 * self.optimum, self.steps or []
        for k in self.rng.sample(range(len(steps)), min(len(steps), 3)):
            yield "branch", self.none_within(budget), budget, steps[:k] + steps[k + 1 :]
            yield "branch", self.none_within(budget), budget, steps[:k]


def with_cut_offs_moved(condition, by):
    """Toward refusal."""
    if "model" in condition:
        shift = by if condition["direction"] == "at least" else -by
        return condition | {"cut_off": [e + shift for e in condition["cut_off"]], "observed": []}
    if "not" in condition:
        return {"not": with_cut_offs_moved(condition["not"], -by)}
    if "left" in condition:
        return condition
    [(key, parts)] = condition.items()
    return {key: [with_cut_offs_moved(part, by) for part in parts]}


def try_to_fool(seed, folder):
    """Returns how many claims of each kind there were."""
    drawn, rng, counts = random_problem(seed), random.Random(seed), Counter()
    ro.prove(drawn.problem, drawn.rows, folder, budget=drawn.budget, n_jobs=1)
    stated = json.loads((folder / "statement.json").read_bytes())
    claims = map(json.loads, (folder / "claims.jsonl").read_bytes().splitlines())
    proofs = map(
        json.loads, gzip.decompress((folder / "proofs.jsonl.gz").read_bytes()).splitlines()
    )
    statement = check.Statement(stated)
    for claim, proof in zip(claims, proofs, strict=True):
        if claim.get("unchecked"):
            counts[f"unchecked: {claim['unchecked']}"] += 1
            continue
        assert not is_false(drawn, claim, drawn.budget), claim
        assert passes(statement, claim, proof["steps"]), claim
        counts["true"] += 1
        forger = Forger(rng, drawn, stated, claim, proof["steps"])
        for kind, forged, budget, steps in forger.forgeries():
            if is_false(drawn, forged, budget):
                edited = check.Statement(stated | {"budget": budget})
                assert not passes(edited, forged, steps), (kind, forged, budget)
                counts[kind] += 1
    return counts


@pytest.mark.parametrize("seed", seeds("RECOPT_PROOFS", "1:7"))
def test_no_false_claim_passes(seed, tmp_path):
    try_to_fool(seed, tmp_path)


def test_false_claims_of_every_kind_are_tried(tmp_path):
    counts = sum((try_to_fool(seed, tmp_path) for seed in range(0, 28, 7)), Counter())
    kinds = {"true", "status", "cost", "bound", "budget", "point", "rule", "cut-off", "branch"}
    assert kinds <= set(counts)
