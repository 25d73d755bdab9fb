"""Check a folder of proofs about algorithmic recourse: ``python check.py FOLDER``.

statement.json states a problem and some rows. claims.jsonl says of each row that it is accepted,
that a certain action gets it accepted, or that no action up to some cost does. The first two are
checked by evaluating. For the third, proofs.jsonl.gz divides all actions into cases, and gives for
each case a reason why none of them works. This file checks those reasons, and searches for nothing.

Why a passed bound is true. A *counterexample* is a point that keeps every rule, is accepted, and
costs at most the claimed limit. `check_proof` keeps a list of cases, and this invariant: every
counterexample lies in a case on the list. The first case holds them all. A step either replaces a
case by parts that cover it, or removes one that it shows to hold none. So if the list ends empty,
there is no counterexample. The steps need no trust: a wrong one can only make the check fail.

Arithmetic. Values are doubles, which are compared exactly. Sums are fractions, or whole multiples
of 1 / SCALE that are rounded in favour of a counterexample. Only the statement's own expressions
are evaluated in doubles, because that is what they mean.

Exit status: 0 every claim holds; 1 a claim fails; 2 the folder cannot be read; 4 none fails, but
some have no proof. With ``--decide TABLE.csv``, it prints the statement's verdict on each row.
"""

import sys

if __name__ == "__main__" and not sys.flags.isolated:
    del sys.path[0]  # or a json.py that lies beside this file would be run

import argparse
import csv
import gzip
import json
import math
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from decimal import Context
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise
from operator import add, itemgetter, mul, sub, truediv
from pathlib import Path
from typing import IO, Any

FORMAT = "recopt-proof", 1
SCALE = 2**100
MISSING = math.inf  # how a missing value is stored: above every number
LARGEST = 1e150  # no value is larger in size
COST_NOISE = Fraction(1, 10**9)  # the share by which a stated cost or bound may be off
GAP = Fraction(1, 10**6)  # see `check_action`
IS_WHOLE = {"real": False, "integer": True, "ordinal": True, "categorical": True}  # by kind
MOST_STATEMENT_BYTES, MOST_LINE_BYTES = 2**28, 2**24
MOST_STEPS, MOST_OPEN_CASES, MOST_LEAVES = 100_000, 10_000, 1_000_000  # for one row

Range = tuple[float, float]  # both ends are included
Region = dict[int, Range]  # by variable; one that is absent is not restricted
Record = dict[str, Any]
Condition = Any  # an AllOf, AnyOf, Less, FewChanges or Passes


class Failure(ValueError):
    """A claim is false, its proof is wrong, or a file does not keep the format."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def number(value: Any) -> float:
    require(type(value) in (int, float) and abs(value) <= LARGEST, "a number is huge or absent")
    return float(value)


def amount(value: Any) -> Fraction:
    require(number(value) >= 0, "an amount is negative")
    return Fraction(number(value))


def whole(value: Any, low: float, stop: float) -> int:
    require(type(value) is int and low <= value < stop, "a whole number is out of its range")
    return value


def rising(values: list[Any]) -> list[float]:
    require(values == sorted(values), "a list that must rise does not")
    return [number(value) for value in values]


def nearest_float32(value: float) -> float:
    return struct.unpack("f", struct.pack("f", value))[0] if abs(value) < 2**127 else value


def box_of(point: list[float]) -> list[Range]:
    return [(value, value) for value in point]


def overlap(first: Range, second: Range) -> Range:
    """It is empty if its low end is above its high end."""
    return max(first[0], second[0]), min(first[1], second[1])


def pieces(edges: list[float], low: float, high: float) -> Iterator[tuple[int, Range]]:
    """Cut a range at rising `edges`. Each piece comes with the number of edges at or below it."""
    first, last = bisect_right(edges, low), bisect_right(edges, high)
    for k in range(first, last):
        yield k, (low, math.nextafter(edges[k], -math.inf))
        low = edges[k]
    yield last, (low, high)


class Domain:
    """The values that a variable may take: its `old` one, or one that keeps all limits here."""

    def __init__(self, old: float, feature: Record) -> None:
        self.old = old
        self.special = [number(code) for code in feature.get("special", [])]
        self.is_stuck = old == MISSING or old in self.special
        self.is_float32 = feature.get("float32") is True
        self.is_whole = IS_WHOLE[feature["kind"]] or "levels" in feature
        self.range: Range = (1.0, 0.0) if self.is_stuck else (-LARGEST, LARGEST)
        self.lists: list[list[float]] = []  # a new value is in each of these
        self.grids: list[tuple[Fraction, Fraction, float]] = []  # origin, spacing and tolerance
        if "levels" in feature:
            self.limit(0, len(feature["levels"]) - 1)

    def limit(self, low: float, high: float) -> None:
        self.range = overlap(self.range, (low, high))

    def add_grid(self, origin: float, spacing: float, tolerance: float) -> None:
        require(spacing > 0 and tolerance >= 0, "a grid has no spacing, or a negative tolerance")
        self.grids.append((Fraction(repr(origin)), Fraction(repr(spacing)), tolerance))

    def narrowed(self, low: float, high: float) -> Range | None:
        """A range that has every allowed value from `low` to `high`; None if there is none."""
        first, last = overlap(self.range, (low, high))
        if first <= last:
            first, last = self._skip_forbidden(first, 1), self._skip_forbidden(last, -1)
        if not low <= self.old <= high:
            return (first, last) if first <= last else None
        if first > last:
            return self.old, self.old
        return min(first, self.old), max(last, self.old)

    def _skip_forbidden(self, value: float, sign: int) -> float:
        """Go up (1) or down (-1), past forbidden values only. A forbidden value moves in one
        direction at least, so for a single value `narrowed` is exact."""
        if value in self.special:
            value = math.nextafter(value, sign * math.inf)
        value *= sign  # from here on, the way is up
        if self.is_whole:
            value = float(math.ceil(value))
        if self.is_float32:
            value = max(value, nearest_float32(value))
        for origin, spacing, tolerance in self.grids:
            behind = Fraction(value) - (Fraction(value) - sign * origin) % spacing
            if value > float(behind) + tolerance:
                value = max(value, float(behind + spacing) - tolerance)
        for listed in self.lists:
            value = min((sign * v for v in listed if sign * v >= value), default=2 * LARGEST)
        return sign * value


def sums(first: float, second: float) -> tuple[float, float]:
    """A sum in doubles and in decimals. From 0.7, a change of 0.1 reaches 0.7999... and 0.8."""
    return first + second, float(Fraction(repr(first)) + Fraction(repr(second)))


def ends(rule: Record) -> Range:
    low = -2 * LARGEST if rule["low"] is None else number(rule["low"])
    return low, 2 * LARGEST if rule["high"] is None else number(rule["high"])


# What a move costs. A curve's `least` is at most its charge for any new value in a range.


class Slopes:
    """`jump` for any change, plus `up` or `down` for each unit moved."""

    def __init__(self, stated: Record, feature: Record) -> None:
        self.jump, self.up, self.down = (amount(stated[key]) for key in ("jump", "up", "down"))

    def least(self, old: float, low: float, high: float) -> Fraction:
        if low > old:
            return self.jump + self.up * (Fraction(low) - Fraction(old))
        return self.jump + self.down * (Fraction(old) - Fraction(high))


class Prices:
    """A change of level costs the larger of the two levels' prices."""

    def __init__(self, stated: Record, feature: Record) -> None:
        require(len(stated["prices"]) == len(feature["levels"]), "each level needs one price")
        self.prices = [amount(price) for price in stated["prices"]]

    def least(self, old: float, low: float, high: float) -> Fraction:
        return max(self.prices[int(old)], min(self.prices[int(low) : int(high) + 1]))


class Percentiles:
    """`weight` times the change in a height that never falls."""

    def __init__(self, stated: Record, feature: Record) -> None:
        self.weight, self.unit = amount(stated["weight"]), amount(stated["unit"])
        self.values = rising(stated["values"])
        self.shares = rising([stated["share_below"], *stated["shares"]])
        self.low, self.high = rising([stated["low"], stated["high"]])
        self.shrink = None if stated["shrink"] is None else amount(stated["shrink"])
        self.height = lru_cache(4096)(self._height)

    def _height(self, value: float) -> Fraction:
        k = bisect_right(self.values, value)
        share = Fraction(self.shares[k])
        if 0 < k < len(self.values):
            start, end = Fraction(self.values[k - 1]), Fraction(self.values[k])
            way = (Fraction(value) - start) / (end - start)
            share += way * (Fraction(self.shares[k + 1]) - share)
        if self.shrink is not None:  # correctly rounded, so it cannot fall as the value rises
            rest, digits = 1 - self.shrink * share, Context(prec=30)
            share = -Fraction(digits.ln(digits.divide(rest.numerator, rest.denominator)))
        outside = Fraction(value) - Fraction(min(max(value, self.low), self.high))
        return share + outside / self.unit

    def least(self, old: float, low: float, high: float) -> Fraction:
        return self.weight * abs(self.height(low if low > old else high) - self.height(old))


CURVES: dict[str, Any] = {"slopes": Slopes, "prices": Prices, "percentiles": Percentiles}


# Expressions: a number, ("variable", index), ("table", numbers, expression), or an operation

OPERATIONS: dict[str, Any] = {"+": add, "-": sub, "*": mul, "/": truediv, "max": max}
NO_VALUE, ANY_VALUE = (math.nan, math.nan), (-math.inf, math.inf)  # a division by 0 has no value
Expression = Any
Line = tuple[dict[int, Fraction], Fraction, Fraction]  # slopes by variable, a middle and a radius


def span(expression: Expression, box: list[Range]) -> Range:
    """A range that holds the expression's value in doubles, at every point of the box.

    Each operation is monotone in each operand, and so is rounding. So the corners decide.
    """
    if isinstance(expression, float):
        return expression, expression
    if expression[0] == "variable":
        return box[expression[1]]
    symbol, first, second = expression
    low, high = span(second, box)
    if math.isnan(low) or (symbol == "/" and low == high == 0):
        return NO_VALUE
    if symbol == "table":
        entries = first[whole(int(low), 0, len(first)) : whole(int(high), 0, len(first)) + 1]
        return min(entries), max(entries)
    others = span(first, box)
    if math.isnan(others[0]):
        return NO_VALUE
    if symbol == "/" and low <= 0 <= high:
        return ANY_VALUE
    corners = [OPERATIONS[symbol](a, b) for a in others for b in (low, high)]
    return (min(corners), max(corners)) if all(map(math.isfinite, corners)) else ANY_VALUE


def line(expression: Expression, box: list[Range]) -> Line:
    """In the box, the expression is within the radius of the middle plus slopes times values."""
    low, high = span(expression, box)
    require(math.isfinite(low) and math.isfinite(high), "an unbounded expression has a weight")
    if low == high or expression[0] in ("table", "max"):
        return {}, *centred(low, high)
    if expression[0] == "variable":
        return {expression[1]: Fraction(1)}, Fraction(0), Fraction(0)
    symbol, a, b = expression[0], line(expression[1], box), line(expression[2], box)
    rounding = Fraction(math.ulp(max(-low, high)))
    if symbol in "+-":
        return added(1, a, 1 if symbol == "+" else -1, b, Fraction(0), rounding)
    b_low, b_high = map(Fraction, span(expression[2], box))
    if symbol == "/":  # 1 / b + b / (low high) lies between these two, whatever the sign of b
        rest = centred(4 / (b_low + b_high), 1 / b_low + 1 / b_high)
        b = added(-1 / (b_low * b_high), b, 0, b, *rest)
        b_low, b_high = 1 / b_high, 1 / b_low
    # With middles m and n:  a b = n a + m b - m n + (a - m)(b - n).
    (m, a_radius), (n, b_radius) = centred(*span(expression[1], box)), centred(b_low, b_high)
    return added(n, a, m, b, -m * n, a_radius * b_radius + rounding)


def centred(first: Any, second: Any) -> tuple[Fraction, Fraction]:
    return (Fraction(first) + Fraction(second)) / 2, abs(Fraction(second) - Fraction(first)) / 2


def added(p: Any, a: Line, q: Any, b: Line, middle: Fraction, radius: Fraction) -> Line:
    """p a + q b, plus something within `radius` of `middle`."""
    slopes = {i: p * a[0].get(i, 0) + q * b[0].get(i, 0) for i in a[0] | b[0]}
    return slopes, p * a[1] + q * b[1] + middle, abs(p) * a[2] + abs(q) * b[2] + radius


# Models


class Model:
    """A score: an offset, plus one leaf of each tree, plus a line in each of some features."""

    def __init__(self, stated: Record, index: dict[str, int]) -> None:
        self.index = index
        self.offset = Fraction(number(stated["offset"]))
        self.trees: list[Any] = []
        self.cuts: list[list[tuple[int, float]]] = []  # each tree's (feature, edge) pairs, sorted
        for tree in stated["trees"]:
            cuts: set[tuple[int, float]] = set()
            self.trees.append(self._tree(tree, cuts))
            self.cuts.append(sorted(cuts))
        self.terms = [self._term(term) for term in stated["terms"]]

    def _tree(self, node: Any, cuts: set[tuple[int, float]]) -> Any:
        """A leaf's value, or a split: a feature, its edges, and a child for each piece."""
        if not isinstance(node, list):
            return number(node)
        name, edges, missing, even, odd = node
        feature, edges = self.index[name], rising(edges)
        cuts.update((feature, edge) for edge in edges)
        sides = self._tree(even, cuts), self._tree(odd, cuts)
        children = [sides[k % 2] for k in range(len(edges) + 1)]
        return feature, [*edges, MISSING], [*children, sides[whole(missing, 0, 2)]]

    def _term(self, term: Record) -> tuple[int, list[float], list[tuple[Fraction, Fraction]]]:
        """A feature, its edges, and for each piece a constant and a slope."""
        require(len(term["lines"]) == len(term["edges"]) + 1, "a term needs a line for each piece")
        lines = []
        for stated in [*term["lines"], [0, term["missing"], 0]]:
            anchor, height, slope = (Fraction(number(each)) for each in stated)
            lines.append((height - slope * anchor, slope))
        return self.index[term["feature"]], [*rising(term["edges"]), MISSING], lines

    def summands(self, box: list[Range]) -> Any:
        """The numbers that the score adds up; None unless they are the same all over the box."""
        found: list[Any] = [self.offset]
        for node in self.trees:
            while not isinstance(node, float):
                feature, edges, children = node
                k = bisect_right(edges, box[feature][0])
                if k != bisect_right(edges, box[feature][1]):
                    return None
                node = children[k]
            found.append(node)
        for feature, edges, lines in self.terms:
            low, high = box[feature]
            constant, slope = lines[bisect_right(edges, low)]
            if bisect_right(edges, low) != bisect_right(edges, high) or (slope and low < high):
                return None
            found.append(constant + slope * Fraction(low) if slope else constant)
        return tuple(found)


# Conditions. `may_hold` is false only if no point of the box meets the condition, and `holds` is
# true only if a box of one point does. `add_to` adds to a `Bound` a function that is at least 0
# wherever the condition holds in the box.


class AllOf:
    join: Any = all

    def __init__(self, *parts: Condition) -> None:
        self.parts = parts

    def may_hold(self, box: list[Range]) -> bool:
        return self.join(part.may_hold(box) for part in self.parts)

    def holds(self, point: list[Range]) -> bool:
        return self.join(part.holds(point) for part in self.parts)


class AnyOf(AllOf):
    join = any


def conjuncts(condition: Condition) -> list[Condition]:
    if type(condition) is AllOf:
        return [each for part in condition.parts for each in conjuncts(part)]
    return [condition]


class Less:
    """``left <= right``, or ``left < right`` if it `is_strict`."""

    def __init__(self, left: Expression, right: Expression, is_strict: bool = False) -> None:
        self.left, self.right, self.is_strict = left, right, is_strict

    def may_hold(self, box: list[Range]) -> bool:
        least, most = span(self.left, box)[0], span(self.right, box)[1]
        return least < most if self.is_strict else least <= most

    def holds(self, point: list[Range]) -> bool:
        negation = Less(self.right, self.left, not self.is_strict)
        return self.may_hold(point) and not negation.may_hold(point)

    def add_to(self, bound: "Bound", weight: int, transfers: list[Any]) -> None:
        left, right = line(self.left, bound.case.box), line(self.right, bound.case.box)
        slopes, middle, radius = added(1, right, -1, left, Fraction(0), Fraction(0))
        bound.constant += math.ceil(weight * (middle + radius) * SCALE)
        for i, slope in slopes.items():
            bound.add_from(i, -math.inf, 0, weight * slope * SCALE)


class FewChanges:
    """At most `most` of the `groups` of variables have one that leaves its `old` value."""

    def __init__(self, most: int, groups: list[list[int]], old: list[float]) -> None:
        self.most, self.groups, self.old = most, groups, old

    def _must_change(self, group: list[int], box: list[Range]) -> bool:
        return any(not box[i][0] <= self.old[i] <= box[i][1] for i in group)

    def may_hold(self, box: list[Range]) -> bool:
        return sum(self._must_change(group, box) for group in self.groups) <= self.most

    holds = may_hold

    def add_to(self, bound: "Bound", weight: int, transfers: list[Any]) -> None:
        """`most` less the changes. Each variable counts for its share of a group that may stay."""
        bound.constant += weight * self.most * SCALE
        for group in self.groups:
            if self._must_change(group, bound.case.box):
                bound.constant -= weight * SCALE
                continue
            for i in group:
                share = weight * SCALE // len(group)
                bound.constant -= share
                bound.add_from(i, self.old[i], share)
                bound.add_from(i, math.nextafter(self.old[i], math.inf), -share)


class Passes:
    """A model's `sign` times its score reaches a cut-off.

    That is false below `fails_below`, and true above `passes_above`. Between them the model's own
    rounding decides, and only its `observed` answers count.
    """

    def __init__(self, stated: Record, statement: "Statement", negated: bool) -> None:
        self.model = statement.models[stated["model"]]
        self.sign = {"at least": 1, "at most": -1}[stated["direction"]] * (-1 if negated else 1)
        low, high = map(Fraction, rising(stated["cut_off"]))
        self.fails_below, self.passes_above = (low, high) if self.sign > 0 else (-high, -low)
        self.observed: dict[Any, bool] = {}  # the same summands are rounded in the same way
        for each in stated["observed"]:
            summands = self.model.summands(box_of(statement.encoded(each["point"])))
            score = sum(Fraction(summand) for summand in summands)
            require(low <= score <= high, "an observation is not near a tie")
            self.observed[summands] = {True: not negated, False: negated}[each["passes"]]

    def may_hold(self, box: list[Range]) -> bool:
        return self.observed.get(self.model.summands(box), True)

    def holds(self, point: list[Range]) -> bool:
        summands = self.model.summands(point)
        is_sure = self.sign * sum(Fraction(each) for each in summands) > self.passes_above
        return is_sure or self.observed.get(summands, False)

    def add_to(self, bound: "Bound", weight: int, transfers: list[Any]) -> None:
        """The signed score less `fails_below`.

        A transfer takes a step function of one feature, ``size if value >= edge else 0``, off one
        tree and gives it to that feature. That leaves the sum as it is, whatever the size. Each
        tree is then replaced by the most that it can still make.
        """
        model, factor = self.model, weight * self.sign
        bound.constant += math.ceil((factor * model.offset - weight * self.fails_below) * SCALE)
        for feature, edges, lines in model.terms:
            changes: Any = pairwise([(0, 0), *lines])
            for edge, (before, after) in zip([-math.inf, *edges], changes, strict=True):
                step, bend = after[0] - before[0], after[1] - before[1]
                bound.add_from(feature, edge, factor * step * SCALE, factor * bend * SCALE)
        taken = defaultdict(list)
        for tree, cut, size in transfers:
            cuts = model.cuts[whole(tree, 0, len(model.cuts))]
            feature, edge = cuts[whole(cut, 0, len(cuts))]
            step = whole(size, -LARGEST, LARGEST) * SCALE
            taken[tree].append((feature, edge, step))
            bound.add_from(feature, edge, step)
        for tree, leaves in enumerate(bound.case.row.leaves(model)):
            nets = [(factor * value - least_taken(taken[tree], at), at) for value, at in leaves]
            nets.sort(key=itemgetter(0), reverse=True)
            possible = (net for net, region in nets if bound.case.may_afford(region))
            bound.constant += next(possible, -math.inf)  # with no leaf, the case is empty
        bound.constant += weight * len(model.trees)  # each leaf was rounded down, under either sign


def least_taken(steps: list[tuple[int, float, int]], region: Region) -> int:
    """At most the sum of some step functions, anywhere in a region."""
    total = 0
    for feature, edge, size in steps:
        low, high = region.get(feature, ANY_VALUE)
        if low >= edge or (high >= edge and size < 0):
            total += size
    return total


# The statement, and what it means for one row


class Statement:
    def __init__(self, stated: Record) -> None:
        require((stated["format"], stated["version"]) == FORMAT, "it is not recopt-proof version 1")
        self.features, self.rules = stated["features"], stated["rules"]
        self.columns, self.rows = stated["columns"], stated["rows"]
        self.index = {feature["name"]: i for i, feature in enumerate(self.features)}
        require(len(self.index) == len(self.features), "two features have one name")
        read = sorted(column for feature in self.features for column in feature["columns"])
        require(read == sorted(set(read)) == sorted(self.columns), "each column needs one feature")
        self.models = {name: Model(each, self.index) for name, each in stated["models"].items()}
        self.policy = stated["policy"]
        self.budget = None if stated["budget"] is None else amount(stated["budget"])
        self.has_cost = stated["cost"] is not None
        self.are_sums = []  # for each term of the cost, whether it is a sum or a maximum
        self.curves: dict[int, list[tuple[int, Any]]] = defaultdict(list)  # with their terms
        if self.has_cost:
            for k, term in enumerate(stated["cost"]):
                self.are_sums.append({"sum": True, "max": False}[term["combine"]])
                for curve in term["curves"]:
                    i = self.index[curve["feature"]]
                    self.curves[i].append((k, CURVES[curve["kind"]](curve, self.features[i])))
        self._passes: dict[tuple[int, bool], Passes] = {}

    def encoded(self, record: Record) -> list[float]:
        """A value for each feature, from a cell for each column. A level is its position."""
        require(len(record) == len(self.columns), "a row or a point needs a cell for each column")
        point: list[float] = []
        for feature in self.features:
            cells = [record[column] for column in feature["columns"]]
            if not cells:
                formula = self.expression(feature["formula"], point, set())
                low, high = span(formula, box_of(point))
                point.append(low if abs(low) <= LARGEST and low == high else MISSING)
            elif all(cell is None for cell in cells):
                point.append(MISSING)
            elif "levels" in feature:
                point.append(float(feature["levels"].index(cells if cells[1:] else cells[0])))
            else:
                point.append(number(*cells))
        return point

    def expression(self, stated: Any, old: list[float], read: set[int]) -> Expression:
        """For the row `old`. It adds the features that it reads to `read`."""
        match stated:
            case ["new" | "old" as when, name]:
                i = self.index[name]
                read.add(i)
                if old[i] == MISSING:
                    return math.nan
                return ("variable", i) if when == "new" else old[i]
            case ["table", entries, position]:
                return "table", list(map(number, entries)), self.expression(position, old, read)
            case [symbol, first, second] if symbol in OPERATIONS:
                return symbol, self.expression(first, old, read), self.expression(second, old, read)
        return number(stated)

    def condition(self, stated: Record, old: list[float], negated: bool = False) -> Condition:
        """For the row `old`, with each negation pushed down to a comparison or a model."""
        [kind] = stated.keys() & {"not", "model", "left", "all", "any"}
        if kind == "not":
            return self.condition(stated["not"], old, not negated)
        if kind == "model":
            if (id(stated), negated) not in self._passes:
                self._passes[id(stated), negated] = Passes(stated, self, negated)
            return self._passes[id(stated), negated]
        if kind == "left":
            read: set[int] = set()
            left, right = (self.expression(stated[side], old, read) for side in ("left", "right"))
            is_strict = {"<": True, "<=": False}[stated["is"]]
            if any(old[i] == MISSING for i in read):  # then the comparison is false
                return AllOf() if negated else AnyOf()
            return Less(right, left, not is_strict) if negated else Less(left, right, is_strict)
        parts = [self.condition(part, old, negated) for part in stated[kind]]
        return AllOf(*parts) if (kind == "all") != negated else AnyOf(*parts)

    def verdict(self, row: list[float]) -> str:
        for verdict, negated in ("accepted", False), ("refused", True):
            if self.condition(self.policy, row, negated).holds(box_of(row)):
                return verdict
        return "rounding decides"


class Row:
    """One row's variables, their domains, and the conditions that an action must meet. The
    variables are the features, and after them an own action for each follower of a link."""

    def __init__(self, statement: Statement, record: Record) -> None:
        self.statement = statement
        self.old = statement.encoded(record)
        self.domains = [Domain(*pair) for pair in zip(self.old, statement.features, strict=True)]
        self.action = list(range(len(self.old)))  # the variable whose change is a feature's action
        self.unexplained: list[tuple[Expression, float]] = []  # by own action: see `_link`
        self.conditions = [statement.condition(statement.policy, self.old)]
        for rule in statement.rules:
            if rule["kind"] == "link":
                self._link(rule)
        for rule in statement.rules:
            if rule["kind"] in ("ensure", "keep", "max changes"):
                self._tie_features(rule)
            elif rule["kind"] != "link":
                self._limit_feature(rule)
        for i, feature in enumerate(statement.features):
            if "formula" in feature:
                self._derive(i, feature["formula"])
        self.limit: float = math.inf  # what a counterexample may cost, times SCALE
        self.charges = cache(self._charges)
        self._leaves: dict[tuple[Model, float], list[list[tuple[int, Region]]]] = {}

    def _link(self, rule: Record) -> None:
        """A follower's change, less what its sources add, is its own action."""
        i = self.statement.index[rule["follower"]]
        if self.domains[i].is_stuck:
            return
        unexplained: Expression = "-", ("variable", i), self.old[i]
        for name, rate in rule["sources"]:
            j = self.statement.index[name]
            if not self.domains[j].is_stuck:
                push = "*", number(rate), ("-", ("variable", j), self.old[j])
                unexplained = "-", unexplained, push
        self.action[i] = len(self.old)
        self.old.append(0.0)
        self.domains.append(Domain(0.0, {"kind": "real"}))
        tolerance = float(amount(rule["tolerance"]))
        self.unexplained.append((unexplained, tolerance))
        error = "-", unexplained, ("variable", self.action[i])
        self.conditions.append(AllOf(Less(error, tolerance), Less(-tolerance, error)))

    def _limit_feature(self, rule: Record) -> None:
        i = self.statement.index[rule["feature"]]
        domain, action = self.domains[i], self.domains[self.action[i]]
        if domain.is_stuck:
            return
        match rule["kind"]:
            case "change":
                low, high = ends(rule)
                action.limit(min(sums(action.old, low)), max(sums(action.old, high)))
            case "step":
                action.add_grid(action.old, number(rule["size"]), number(rule["tolerance"]))
            case "round":
                domain.add_grid(0.0, number(rule["size"]), 0.0)
            case "bounds":
                domain.limit(*ends(rule))
            case "default bounds":
                low, high = min(ends(rule)[0], domain.old), max(ends(rule)[1], domain.old)
                lowered = min(sums(low, -number(rule["down"])))
                raised = max(sums(high, number(rule["up"])))
                domain.limit(max(lowered, 0.0) if low >= 0 else lowered, raised)
            case "allowed":
                domain.lists.append(rising(rule["values"]))
            case "transitions":
                moves = without_repeats([(number(start), to) for start, to in rule["moves"]])
                domain.lists.append(rising(moves.get(domain.old, [])))
            case kind:
                raise Failure(f"there is no rule {kind!r}")

    def _tie_features(self, rule: Record) -> None:
        index, old = self.statement.index, self.old
        if rule["kind"] == "max changes":
            groups = [[self.action[index[name]] for name in group] for group in rule["groups"]]
            groups = [[i for i in group if old[i] != MISSING] for group in groups]
            self.conditions.append(FewChanges(whole(rule["most"], 0, math.inf), groups, old))
            return
        condition = self.statement.condition(rule["condition"], old)
        is_stuck = any(self.domains[index[name]].is_stuck for name in rule.get("features", []))
        # "keep" is waived for a row that breaks it, or that has a stuck value in its features.
        if rule["kind"] == "ensure" or (not is_stuck and condition.holds(box_of(old))):
            self.conditions.append(condition)

    def _derive(self, i: int, stated: Any) -> None:
        """A derived feature keeps its value until an operand changes, and is then computed."""
        operands: set[int] = set()
        formula, value = self.statement.expression(stated, self.old, operands), ("variable", i)
        if self.old[i] in self.domains[i].special or any(self.old[j] == MISSING for j in operands):
            self.domains[i].limit(1.0, 0.0)
            return
        require(self.old[i] != MISSING, "a derived value that may come to exist is not covered")
        computed = AllOf(Less(value, formula), Less(formula, value))
        if computed.holds(box_of(self.old)):
            self.conditions.append(computed)
            return
        stays, moves = [Less(value, self.old[i]), Less(self.old[i], value)], []
        for j in sorted(operands):
            new, old = ("variable", j), self.old[j]
            stays += [Less(new, old), Less(old, new)]
            moves += [Less(new, old, is_strict=True), Less(old, new, is_strict=True)]
        self.conditions.append(AnyOf(AllOf(*stays), AllOf(AnyOf(*moves), computed)))

    def point(self, record: Record) -> list[float]:
        """A value for each variable, from a claim's cells."""
        point = self.statement.encoded(record)
        for unexplained, tolerance in self.unexplained:
            own = span(unexplained, box_of(point))[0]
            point.append(own if abs(own) > tolerance else 0.0)
        return point

    def _charges(self, i: int, values: Range) -> tuple[Range, list[int]] | None:
        """`values` narrowed to what is allowed, if anything is; and there the least charge of each
        of i's curves, times SCALE and rounded down."""
        allowed, old = self.domains[i].narrowed(*values), self.old[i]
        if allowed is None:
            return None
        curves = [curve for _, curve in self.statement.curves[i]]
        if allowed[0] <= old <= allowed[1]:
            return allowed, [0] * len(curves)
        return allowed, [math.floor(curve.least(old, *allowed) * SCALE) for curve in curves]

    def whole_case(self) -> "Case":
        required = conjuncts(AllOf(*self.conditions))
        return Case(self, [(-LARGEST, MISSING)] * len(self.old), required)

    def leaves(self, model: Model) -> list[list[tuple[int, Region]]]:
        """By tree, each leaf that a counterexample may fall in: its value times SCALE, rounded
        down, and its region. A leaf is listed once for each way to it."""
        if (model, self.limit) not in self._leaves:
            case, branches = self.whole_case(), 0
            found: list[list[tuple[int, Region]]] = [[] for _ in model.trees]
            pending: list[Any] = [(tree, root, {}) for tree, root in enumerate(model.trees)]
            while pending:
                tree, node, region = pending.pop()
                if isinstance(node, float):
                    found[tree].append((math.floor(node * SCALE), region))  # the product is exact
                    continue
                i, edges, children = node
                values = region.get(i, case.box[i])
                for k, piece in pieces(edges, *values):
                    branches += 1
                    if piece == values:
                        pending.append((tree, children[k], region))
                    elif case.may_afford(region | {i: piece}):
                        pending.append((tree, children[k], region | {i: piece}))
                require(branches <= MOST_LEAVES, "the trees have too many branches")
            self._leaves[model, self.limit] = found
        return self._leaves[model, self.limit]


# Proofs


class Case:
    """The points of a `box` that meet all `required` conditions. `totals` has the least of each
    term of the cost in the box, or is None if the box has no allowed point."""

    def __init__(self, row: Row, box: list[Range], required: list[Condition]) -> None:
        self.row, self.required = row, required
        self.box, self._charges = list(box), []
        self.totals: list[int] | None = [0] * len(row.statement.are_sums)
        for i, values in enumerate(box):
            found = row.charges(i, values)
            if found is None:
                self.totals = None
                return
            self.box[i] = found[0]
            self._charges.append(found[1])
            self._raise(self.totals, i, [0] * len(found[1]), found[1])

    def _raise(self, totals: list[int], i: int, before: list[int], after: list[int]) -> None:
        for k, (term, _) in enumerate(self.row.statement.curves[i]):
            if self.row.statement.are_sums[term]:
                totals[term] += after[k] - before[k]
            else:
                totals[term] = max(totals[term], after[k])

    def may_afford(self, region: Region) -> bool:
        """False only if no allowed point of the box and the region is within the limit."""
        if self.totals is None:
            return False
        totals = self.totals.copy()
        for i, values in region.items():
            found = self.row.charges(i, overlap(values, self.box[i]))
            if found is None:
                return False
            if found[1] != self._charges[i]:
                self._raise(totals, i, self._charges[i], found[1])
        return sum(totals) <= self.row.limit


class Bound:
    """An upper bound, over a case, on a function that is at least 0 at every counterexample.

    The function is a sum, with weights of 0 or more, of each condition's function and of the limit
    less the cost. It is kept, times SCALE, as a constant plus a function of each variable alone,
    so its maximum is at most the sum of theirs. If that is below 0, the case has no counterexample.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        self.constant: Any = 0
        self._changes: dict[int, list[tuple[float, Any, Any]]] = defaultdict(list)

    def add_from(self, i: int, edge: float, constant: Any, slope: Any = 0) -> None:
        """Add ``constant + slope * value`` wherever variable i is at `edge` or above."""
        self._changes[i].append((edge, constant, slope))

    def is_negative(self, price: int) -> bool:
        """With the weight `price` on the limit less the cost."""
        row, total = self.case.row, self.constant
        if self.case.totals is None:
            return True
        if price:
            terms = zip(self.case.totals, row.statement.are_sums, strict=True)
            total += price * (row.limit - sum(least for least, is_sum in terms if not is_sum))
        for i in range(len(row.old)):
            total += max(self._values(i, price), default=-math.inf)
        return total < 0

    def _values(self, i: int, price: int) -> Iterator[Any]:
        """Variable i's function at the ends of each affordable piece on which it is straight."""
        row = self.case.row
        # The cost is straight on either side of the old value, but may jump at it.
        at_old = [(row.old[i], 0, 0), (math.nextafter(row.old[i], math.inf), 0, 0)]
        changes = sorted(self._changes[i] + at_old, key=itemgetter(0))
        constant, slope, done = 0, 0, 0
        for count, piece in pieces([change[0] for change in changes], *self.case.box[i]):
            for _, step, bend in changes[done:count]:
                constant, slope = constant + step, slope + bend
            done = count
            found = row.charges(i, piece)
            if found is None or not self.case.may_afford({i: piece}):
                continue
            if slope:
                for end in found[0]:
                    yield constant + slope * Fraction(end) - price * self._summed(i, found[1], end)
            else:
                yield constant - price * self._summed(i, found[1], row.old[i])

    def _summed(self, i: int, least: list[int], value: float) -> int:
        """Variable i's part in the sums of the cost, as a line below it on one piece: `Slopes` are
        straight, and count at `value`; other curves count at their `least`."""
        row, total = self.case.row, 0
        for (term, curve), charge in zip(row.statement.curves[i], least, strict=True):
            if isinstance(curve, Slopes) and value != row.old[i]:
                charge = math.floor(curve.least(row.old[i], value, value) * SCALE)
            total += charge if row.statement.are_sums[term] else 0
        return total


def apply_step(case: Case, step: list[Any]) -> list[Case]:
    """The cases that replace `case`: parts that cover it, or none if it has no counterexample."""

    def required(k: Any) -> Condition:
        return case.required[whole(k, 0, len(case.required))]

    match step:
        case ["split", variable, edge]:
            i, edge = whole(variable, 0, len(case.box)), number(edge)
            lower, upper = list(case.box), list(case.box)
            lower[i] = overlap(lower[i], (-math.inf, math.nextafter(edge, -math.inf)))
            upper[i] = overlap(upper[i], (edge, math.inf))
            return [Case(case.row, box, case.required) for box in (lower, upper)]
        case ["cases", k]:
            choice = required(k)
            require(isinstance(choice, AnyOf), "a step takes cases of a condition that has none")
            return [Case(case.row, case.box, case.required + conjuncts(p)) for p in choice.parts]
        case ["cost"]:
            require(not case.may_afford({}), "a case is said to be empty or too costly, and is not")
        case ["false", k]:
            require(not required(k).may_hold(case.box), "a condition is said to fail, and may hold")
        case ["bound", price, weighted]:
            require(len(weighted) <= len(case.required), "a bound has more weights than conditions")
            bound = Bound(case)
            for k, weight, transfers in weighted:
                required(k).add_to(bound, whole(weight, 0, LARGEST), transfers)
            require(bound.is_negative(whole(price, 0, LARGEST)), "a bound is not negative")
        case _:
            raise Failure("a step is of no known kind")
    return []


def check_proof(row: Row, limit: Fraction | None, steps: list[Any]) -> None:
    """No allowed, accepted point costs `limit` or less; with None, there is none at all."""
    require(len(steps) <= MOST_STEPS, "the proof has too many steps")
    row.limit = math.inf if limit is None else math.ceil(limit * SCALE)
    cases = [row.whole_case()]
    for step in steps:
        require(cases, "the proof goes on after its last case")
        require(len(cases) + len(cases[-1].required) <= MOST_OPEN_CASES, "the proof is too deep")
        cases += reversed(apply_step(cases.pop(), step))
    require(not cases, "the proof leaves a case open")


# Claims, and the files that hold them


def check_action(row: Row, claim: Record) -> None:
    """An optimum may be GAP above its bound: that share of it, or that much for costs below 1."""
    point = box_of(row.point(claim["point"]))
    totals: Any = Case(row, point, []).totals
    require(totals is not None, "the action breaks a rule on one feature")
    require(row.conditions[0].holds(point), "the action is not accepted")
    require(AllOf(*row.conditions[1:]).holds(point), "the action breaks a rule across features")
    cost, stated = Fraction(sum(totals), SCALE), amount(claim["cost"])
    require(abs(cost - stated) <= COST_NOISE * cost + Fraction(1, 10**15), "the cost is wrong")
    budget = row.statement.budget
    require(budget is None or cost <= budget * (1 + GAP + COST_NOISE), "it is over the budget")
    if claim["status"] == "optimal":
        gap = stated - amount(claim["lower_bound"])
        require(gap <= GAP * max(stated, Fraction(1)), "the bound is too far below the cost")


def check_claim(statement: Statement, cells: list[Any], claim: Record, steps: Any) -> None:
    row = Row(statement, dict(zip(statement.columns, cells, strict=True)))
    fields = {"row", "status", "cost", "lower_bound", "point"}
    require(claim.keys() - {"unchecked"} == fields, "it lacks a field, or has an unknown one")
    status, figures = claim["status"], (claim["cost"], claim["lower_bound"], claim["point"])
    verdict = "accepted" if status == "accepted" else "refused"
    require(statement.verdict(row.old) == verdict, f"the row is not {verdict}")
    if status == "accepted":
        require(figures == (0, 0, None), "an accepted row has no cost and no action")
    elif status == "infeasible":
        require(figures == (None, statement.budget, None), "its bound must be the budget")
        check_proof(row, statement.budget, steps or [])
    else:
        require(status in ("optimal", "feasible"), "its status is unknown")
        require(statement.has_cost, "the statement has no cost")
        check_action(row, claim)
        if amount(claim["lower_bound"]) > 0:
            check_proof(row, amount(claim["lower_bound"]) * (1 - COST_NOISE), steps or [])


def without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    require(len(dict(pairs)) == len(pairs), "a key occurs twice, so readers may disagree")
    return dict(pairs)


def parsed(text: bytes, most: int) -> Any:
    require(len(text) <= most, f"a file or a line has more than {most:,} bytes")
    return json.loads(text, parse_constant=number, object_pairs_hook=without_repeats)


def read_statement(folder: Path) -> Statement:
    with open(folder / "statement.json", "rb") as file:
        return Statement(parsed(file.read(MOST_STATEMENT_BYTES + 1), MOST_STATEMENT_BYTES))


def lines(file: IO[bytes] | gzip.GzipFile, count: int) -> Iterator[Record]:
    """A line for each of `count` rows, in order, and no more."""
    for position in range(count):
        record = parsed(file.readline(MOST_LINE_BYTES + 1), MOST_LINE_BYTES)
        whole(record["row"], position, position + 1)
        yield record
    require(not file.read(1), "there are more lines than rows")


def check_folder(folder: Path) -> int:
    statement, unproved = read_statement(folder), []
    count = len(statement.rows)
    with open(folder / "claims.jsonl", "rb") as claims, gzip.open(folder / "proofs.jsonl.gz") as gz:
        each_row = zip(statement.rows, lines(claims, count), lines(gz, count), strict=True)
        for cells, claim, proof in each_row:
            if claim.get("unchecked"):
                unproved.append(f"row {claim['row']}: {claim['unchecked']!a:.200}")
                continue
            try:
                check_claim(statement, cells, claim, proof["steps"])
            except Exception as failure:  # a malformed claim fails too
                print(f"The claim about row {claim['row']} fails: {str(failure)!a:.200}.")
                return 1
    if unproved:
        print(f"Of {count:,} claims, {len(unproved):,} have no proof, as for {unproved[0]}.")
        return 4
    print(f"All {count:,} claims hold.")
    return 0


def cell_of(text: str, feature: Record) -> Any:
    """What a CSV file's cell stands for."""
    if text in feature.get("levels", []):
        return text
    if text.strip().lower() in ("", "nan", "na"):
        return None
    value = float({"True": "1", "False": "0"}.get(text, text))
    return nearest_float32(value) if feature.get("float32") else value


def decide(folder: Path, table: Path) -> int:
    statement = read_statement(folder)
    features = {column: each for each in statement.features for column in each["columns"]}
    with open(table, newline="", encoding="utf-8-sig") as file:
        print("row,verdict")
        for position, texts in enumerate(csv.DictReader(file)):
            try:
                row = statement.encoded({c: cell_of(texts[c], features[c]) for c in features})
                print(f"{position},{statement.verdict(row)}")
            except ValueError:  # such as a level that the statement lacks
                print(f"{position},not covered")
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--decide", type=Path, metavar="TABLE.csv")
    given = parser.parse_args(arguments)
    try:
        return decide(given.folder, given.decide) if given.decide else check_folder(given.folder)
    except Exception as error:  # whatever is wrong with the files, it is no pass
        print(f"This cannot be read: {type(error).__name__} {str(error)!a:.200}.", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
