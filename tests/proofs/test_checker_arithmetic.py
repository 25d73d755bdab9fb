"""The checker's enclosures and its bound, on random inputs, against plain evaluation."""

import itertools
import math
import operator
import random
from fractions import Fraction

import pytest

from recopt.proofs import check
from tests.proofs.by_hand import PASSES, at_most, feature, model, rule, slopes, statement

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
OPERATIONS["max"] = max


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice([("variable", 0), ("variable", 1), rng.uniform(-3, 3)])
    operands = [random_expression(rng, rng.randrange(depth)) for _ in range(2)]
    return rng.choice(list(OPERATIONS)), *operands


def value_of(expression, point):
    if isinstance(expression, float):
        return expression
    if expression[0] == "variable":
        return point[expression[1]]
    return OPERATIONS[expression[0]](*(value_of(each, point) for each in expression[1:]))


def test_a_span_and_a_line_enclose_an_expression():
    rng, checked = random.Random(0), 0
    for _ in range(1500):
        expression = random_expression(rng, 3)
        starts = [rng.uniform(-4, 4) for _ in range(2)]
        box = [(low, low + rng.choice([0, 1e-14, 1e-3, 1, 3])) for low in starts]
        try:
            slopes, middle, radius = check.line(expression, box)
        except check.Failure:  # a pole
            continue
        low, high = check.span(expression, box)
        inside = [min(rng.uniform(*ends), ends[1]) for ends in box]
        for point in [*itertools.product(*box), inside]:
            value = value_of(expression, point)
            on_line = middle + sum(slope * Fraction(point[i]) for i, slope in slopes.items())
            assert low <= value <= high and abs(Fraction(value) - on_line) <= radius
        checked += 1
    assert checked > 1000


def test_narrowing_keeps_every_allowed_value_and_is_exact_for_one():
    rng, tenths = random.Random(0), range(-30, 31)
    for _ in range(300):
        old, code, size = rng.choice(tenths), rng.choice(tenths), rng.choice([1, 3, 5, 10])
        kind, listed = rng.choice(["real", "integer"]), rng.sample(tenths, 45)
        domain = check.Domain(old / 10, {"kind": kind, "special": [code / 10]})
        domain.add_grid(old / 10, size / 10, rng.choice([0, 1e-9]))
        domain.lists.append(sorted(k / 10 for k in listed))
        moves = [k for k in listed if (k - old) % size == 0 and code not in (k, old)]
        allowed = {old, *(k for k in moves if kind == "real" or k % 10 == 0)}
        assert {k for k in tenths if domain.narrowed(k / 10, k / 10)} == allowed
        low, high = sorted(rng.choices(tenths, k=2))
        first, last = domain.narrowed(low / 10, high / 10) or (math.inf, -math.inf)
        assert all(first <= k / 10 <= last for k in allowed if low <= k <= high)


def random_tree(rng, depth):
    if depth == 0:
        return rng.randint(-2, 2)
    edges = sorted(rng.sample(range(1, 4), rng.choice([1, 1, 2])))
    return [rng.choice("ab"), edges, 0, random_tree(rng, depth - 1), random_tree(rng, depth - 1)]


def leaf(tree, point):
    while isinstance(tree, list):
        tree = tree[3 + sum(edge <= point[tree[0]] for edge in tree[1]) % 2]
    return tree


class SmallProblem:
    """Two features from 0 to 3. Every number is whole, so that a bound is often exactly 0."""

    def __init__(self, rng):
        self.old = {name: rng.randrange(4) for name in "ab"}
        self.trees = [random_tree(rng, 2) for _ in range(2)]
        self.lines = [[rng.randint(-1, 1) for _ in range(3)] for _ in range(2)]
        self.sign, self.cut_off = rng.choice([1, -1]), rng.randint(-2, 2)
        self.rates = {name: [rng.randrange(3) for _ in range(3)] for name in "ab"}
        self.combine, self.limit = rng.choice([sum, max]), rng.randrange(6)
        self.most_product = rng.randrange(9)
        self.groups = rng.choice([[["a"], ["b"]], [["a", "b"], ["b"]]])

    def row(self):
        term = {"feature": "a", "edges": [2], "lines": self.lines, "missing": 0}
        direction = "at least" if self.sign > 0 else "at most"
        product = at_most(["*", ["new", "a"], ["new", "b"]], self.most_product)
        rules = [rule("bounds", name, low=0, high=3) for name in "ab"]
        rules += [{"kind": "ensure", "condition": product}]
        rules += [{"kind": "max changes", "most": 1, "groups": self.groups}]
        curves = [slopes(name, *rates) for name, rates in self.rates.items()]
        stated = statement(
            features=[feature("a"), feature("b")],
            rules=rules,
            models=model(self.trees, [term]),
            policy=PASSES | {"direction": direction, "cut_off": [self.cut_off] * 2},
            cost=[{"combine": self.combine.__name__, "curves": curves}],
        )
        row = check.Row(check.Statement(stated), self.old)
        row.limit = self.limit * check.SCALE
        return row

    def is_counterexample(self, a, b):
        point, charges = {"a": a, "b": b}, []
        for name, (up, down, jump) in self.rates.items():
            change = point[name] - self.old[name]
            charges.append(jump * (change != 0) + max(up * change, -down * change))
        anchor, height, slope = self.lines[a >= 2]
        score = sum(leaf(tree, point) for tree in self.trees) + height + slope * (a - anchor)
        changes = sum(any(point[name] != self.old[name] for name in g) for g in self.groups)
        is_allowed = a * b <= self.most_product and changes <= 1
        passes = self.sign * (score - self.cut_off) >= 0
        return is_allowed and passes and self.combine(charges) <= self.limit


@pytest.mark.parametrize("seed", range(3))
def test_no_step_refutes_a_case_that_has_a_counterexample(seed):
    rng, refuted, spared = random.Random(seed), 0, 0
    for _ in range(150):
        problem = SmallProblem(rng)
        row = problem.row()
        cuts = row.statement.models["m"].cuts
        for _ in range(8):
            box = [sorted(rng.choices(range(4), k=2)) for _ in "ab"]
            points = itertools.product(*(range(low, high + 1) for low, high in box))
            has_one = any(problem.is_counterexample(*point) for point in points)
            case = check.Case(row, [tuple(map(float, ends)) for ends in box], row.conditions)
            transfers = [[t, rng.randrange(len(cuts[t])), rng.randint(-3, 3)] for t in (0, 1, 1)]
            weighted = [[0, rng.randrange(3), transfers[: rng.randrange(4)]]]
            weighted += [[k, rng.choice([0, 0, 1]), []] for k in (1, 2)]
            for step in (
                ["cost"],
                ["false", rng.randrange(3)],
                ["bound", rng.randrange(3), weighted],
            ):
                try:
                    check.apply_step(case, step)
                except check.Failure:
                    spared += has_one
                else:
                    assert not has_one, step
                    refuted += 1
    assert min(refuted, spared) > 300
