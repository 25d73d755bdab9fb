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

from __future__ import annotations

import argparse
import csv
import gzip
import json
import math
import struct
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from decimal import Context
from fractions import Fraction
from itertools import pairwise
from operator import add, itemgetter, mul, sub, truediv
from pathlib import Path
from typing import IO, Any

SCALE = 2**100
MISSING = math.inf  # how a missing value is stored: above every number
LARGEST = 1e150  # no value is larger in size
COST_NOISE = Fraction(1, 10**9)  # the share by which a stated cost or bound may be off
GAP = Fraction(1, 10**6)  # see `check_action`
MOST_STATEMENT_BYTES, MOST_LINE_BYTES, MOST_LEAVES = 2**29, 2**26, 2_000_000

Range = tuple[float, float]  # both ends are included
Region = dict[int, Range]  # by variable; one that is absent is not restricted
Record = dict[str, Any]
Condition = Any  # an AllOf, AnyOf, Less, FewChanges or Passes


class Failure(Exception):
    """A claim is false, or its proof is wrong."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= LARGEST:
        raise ValueError(f"{value!r} is not a number of a usual size")
    return float(value)


def amount(value: Any) -> Fraction:
    """A number that must not be negative, exactly."""
    if number(value) < 0:
        raise ValueError(f"{value!r} is negative")
    return Fraction(value)


def whole(value: Any, low: float, stop: float) -> int:
    if type(value) is not int or not low <= value < stop:
        raise ValueError(f"{value!r} is not a whole number from {low} to below {stop}")
    return value


def rising(values: list[Any]) -> list[float]:
    numbers = [number(value) for value in values]
    if numbers != sorted(numbers):
        raise ValueError("a list that must rise does not")
    return numbers


def below(value: float) -> float:
    return math.nextafter(value, -math.inf)


def nearest_float32(value: float) -> float:
    return struct.unpack("f", struct.pack("f", value))[0] if abs(value) < 1e38 else value


def box_of(point: list[float]) -> list[Range]:
    return [(value, value) for value in point]


def overlap(first: Range, second: Range) -> Range:
    """It is empty if its low end is above its high end."""
    return max(first[0], second[0]), min(first[1], second[1])


def pieces(edges: list[float], low: float, high: float) -> Iterator[tuple[int, Range]]:
    """Cut a range at rising `edges`. Each piece comes with the number of edges at or below it."""
    first, last = bisect_right(edges, low), bisect_right(edges, high)
    for k in range(first, last):
        yield k, (low, below(edges[k]))
        low = edges[k]
    yield last, (low, high)


# What one variable may do


class Domain:
    """The values that a variable may take: its `old` one, or one that keeps all limits here."""

    def __init__(self, old: float, feature: Record) -> None:
        self.old = old
        self.special = [number(code) for code in feature.get("special", [])]
        self.is_stuck = old == MISSING or old in self.special
        self.is_float32 = feature.get("float32", False)
        self.range: Range = (1.0, 0.0) if self.is_stuck else (-LARGEST, LARGEST)
        self.lists: list[list[float]] = []  # a new value is in each of these
        self.grids: list[tuple[Fraction, Fraction, float]] = []  # origin, spacing and tolerance
        self.is_whole = feature["kind"] != "real"
        if "levels" in feature:
            self.limit(0, len(feature["levels"]) - 1)

    def limit(self, low: float, high: float) -> None:
        self.range = overlap(self.range, (low, high))

    def limit_change(self, low: float, high: float) -> None:
        self.limit(min(sums(self.old, low)), max(sums(self.old, high)))

    def add_grid(self, origin: float, spacing: float, tolerance: float) -> None:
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

    def _skip_forbidden(self, value: float, direction: int) -> float:
        """Go up (1) or down (-1), past forbidden values only. An allowed value stays."""
        if value in self.special:
            value = math.nextafter(value, direction * math.inf)
        if self.is_whole:
            value = float(direction * math.ceil(direction * value))
        if self.is_float32 and direction * nearest_float32(value) > direction * value:
            value = nearest_float32(value)
        for origin, spacing, tolerance in self.grids:
            nearest = origin + round((Fraction(value) - origin) / spacing) * spacing
            if abs(float(nearest) - value) > tolerance:
                if direction * float(nearest) < direction * value:
                    nearest += direction * spacing
                value = float(nearest) - direction * tolerance
        for listed in self.lists:
            ahead = [direction * each for each in listed if direction * each >= direction * value]
            value = direction * min(ahead, default=2 * LARGEST)
        return value


def sums(first: float, second: float) -> tuple[float, float]:
    """A sum in doubles and in decimals. From 0.7, a change of 0.1 reaches 0.7999... and 0.8."""
    return first + second, float(Fraction(repr(first)) + Fraction(repr(second)))


def ends(rule: Record) -> Range:
    low = -2 * LARGEST if rule["low"] is None else number(rule["low"])
    return low, 2 * LARGEST if rule["high"] is None else number(rule["high"])


# What a move costs. A curve's `least` is at most its charge for any new value in a range.


class Slopes:
    """`jump` for any change, plus `up` or `down` for each unit moved."""

    def __init__(self, stated: Record) -> None:
        self.jump, self.up, self.down = (amount(stated[key]) for key in ("jump", "up", "down"))

    def least(self, old: float, low: float, high: float) -> Fraction:
        if low > old:
            return self.jump + self.up * (Fraction(low) - Fraction(old))
        return self.jump + self.down * (Fraction(old) - Fraction(high))


class Prices:
    """A change of level costs the larger of the two levels' prices."""

    def __init__(self, stated: Record) -> None:
        self.prices = [amount(price) for price in stated["prices"]]

    def least(self, old: float, low: float, high: float) -> Fraction:
        return max(self.prices[int(old)], min(self.prices[int(low) : int(high) + 1]))


class Percentiles:
    """`weight` times the change in a height that never falls."""

    def __init__(self, stated: Record) -> None:
        self.weight, self.unit = amount(stated["weight"]), amount(stated["unit"])
        self.values = rising(stated["values"])
        self.shares = rising([stated["share_below"], *stated["shares"]])
        self.low, self.high = rising([stated["low"], stated["high"]])
        self.shrink = None if stated["shrink"] is None else amount(stated["shrink"])

    def height(self, value: float) -> Fraction:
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
    low, high = span(expression[2], box)
    if expression[0] == "table":
        entries = expression[1][whole(int(low), 0, math.inf) : int(high) + 1]
        return min(entries), max(entries)
    if expression[0] == "/" and low <= 0 <= high:  # a division by 0 alone has no value
        return (-math.inf, math.inf) if low < high else (math.nan, math.nan)
    operation = OPERATIONS[expression[0]]
    corners = [operation(a, b) for a in span(expression[1], box) for b in (low, high)]
    return (-math.inf, math.inf) if any(map(math.isnan, corners)) else (min(corners), max(corners))


def line(expression: Expression, box: list[Range]) -> Line:
    """In the box, the expression is within the radius of the middle plus slopes times values."""
    low, high = span(expression, box)
    require(math.isfinite(low) and math.isfinite(high), "an unbounded expression has a weight")
    if low == high or expression[0] in ("table", "max"):
        return {}, *centred(Fraction(low), Fraction(high))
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
    m, a_radius = centred(*map(Fraction, span(expression[1], box)))
    n, b_radius = centred(b_low, b_high)
    return added(n, a, m, b, -m * n, a_radius * b_radius + rounding)


def centred(first: Fraction, second: Fraction) -> tuple[Fraction, Fraction]:
    return (first + second) / 2, abs(second - first) / 2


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
        name, edges, missing, *sides = node
        children = [self._tree(side, cuts) for side in sides]
        cuts.update((self.index[name], edge) for edge in rising(edges))
        by_piece = [children[k % 2] for k in range(len(edges) + 1)]
        by_piece.append(children[whole(missing, 0, 2)])
        return self.index[name], [*rising(edges), MISSING], by_piece

    def _term(self, term: Record) -> tuple[int, list[float], list[tuple[Fraction, Fraction]]]:
        """A feature, its edges, and for each piece a constant and a slope."""
        lines = []
        for stated in [*term["lines"], [0, term["missing"], 0]]:
            anchor, height, slope = (Fraction(number(each)) for each in stated)
            lines.append((height - slope * anchor, slope))
        if len(lines) != len(term["edges"]) + 2:
            raise ValueError("a term needs one more line than it has edges")
        return self.index[term["feature"]], [*rising(term["edges"]), MISSING], lines

    def summands(self, box: list[Range]) -> tuple[Any, ...] | None:
        """The numbers that the score adds up, if they are the same all over the box."""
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
    join = all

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

    def add_to(self, bound: Bound, weight: int, transfers: list[Any]) -> None:
        left, right = line(self.left, bound.case.box), line(self.right, bound.case.box)
        slopes, middle, radius = added(1, right, -1, left, Fraction(0), Fraction(0))
        bound.constant += weight * (middle + radius) * SCALE
        for i, slope in slopes.items():
            bound.add_from(i, -math.inf, 0, weight * slope * SCALE)


def equal(left: Expression, right: Expression) -> Condition:
    return AllOf(Less(left, right), Less(right, left))


def unequal(left: Expression, right: Expression) -> Condition:
    return AnyOf(Less(left, right, True), Less(right, left, True))


def within(expression: Expression, tolerance: float) -> Condition:
    return AllOf(Less(expression, tolerance), Less(-tolerance, expression))


class FewChanges:
    """At most `most` of the `groups` of variables have one that leaves its `old` value."""

    def __init__(self, most: int, groups: list[list[int]], old: list[float]) -> None:
        self.most, self.groups, self.old = most, groups, old

    def _must_change(self, group: list[int], box: list[Range]) -> bool:
        return any(not box[i][0] <= self.old[i] <= box[i][1] for i in group)

    def may_hold(self, box: list[Range]) -> bool:
        return sum(self._must_change(group, box) for group in self.groups) <= self.most

    holds = may_hold

    def add_to(self, bound: Bound, weight: int, transfers: list[Any]) -> None:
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

    def __init__(self, stated: Record, statement: Statement, negated: bool) -> None:
        self.model = statement.models[stated["model"]]
        self.sign = {"at least": 1, "at most": -1}[stated["direction"]]
        low, high = map(Fraction, rising(stated["cut_off"]))
        if negated:
            self.sign = -self.sign
        self.fails_below, self.passes_above = (low, high) if self.sign > 0 else (-high, -low)
        self.observed: dict[Any, bool] = {}  # the same summands are rounded in the same way
        for each in stated["observed"]:
            summands = self.model.summands(box_of(statement.encoded(each["point"])))
            if not low <= sum(map(Fraction, summands)) <= high:
                raise ValueError("an observed answer is not one that rounding decides")
            self.observed[summands] = each["passes"] != negated

    def may_hold(self, box: list[Range]) -> bool:
        return self.observed.get(self.model.summands(box), True)

    def holds(self, point: list[Range]) -> bool:
        summands = self.model.summands(point)
        is_sure = self.sign * sum(map(Fraction, summands)) > self.passes_above
        return is_sure or self.observed.get(summands, False)

    def add_to(self, bound: Bound, weight: int, transfers: list[Any]) -> None:
        """The signed score less `fails_below`.

        A transfer takes a step function of one feature, ``size if value >= edge else 0``, off one
        tree and gives it to that feature. That leaves the sum as it is, whatever the size. Each
        tree is then replaced by the most that it can still make.
        """
        model, factor = self.model, weight * self.sign
        bound.constant += (factor * model.offset - weight * self.fails_below) * SCALE
        for feature, edges, lines in model.terms:
            changes = pairwise([(0, 0), *lines])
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
            # A leaf's value was rounded down, so 1 more covers it under either sign.
            nets = [
                (factor * value + weight - least_taken(taken[tree], region), region)
                for value, region in leaves
            ]
            nets.sort(key=itemgetter(0), reverse=True)
            possible = (net for net, region in nets if bound.case.may_afford(region))
            best = next(possible, None)
            if best is None:  # every point falls in some leaf, so none is affordable
                bound.is_empty = True
                return
            bound.constant += best


def least_taken(steps: list[tuple[int, float, int]], region: Region) -> int:
    """At most the sum of some step functions, anywhere in a region."""
    total = 0
    for feature, edge, size in steps:
        low, high = region.get(feature, (-math.inf, math.inf))
        if low >= edge or (high >= edge and size < 0):
            total += size
    return total


# The statement, and what it means for one row


class Statement:
    def __init__(self, stated: Record) -> None:
        if (stated["format"], stated["version"]) != ("recopt-proof", 1):
            raise ValueError("it is not version 1 of the format recopt-proof")
        self.features, self.rules = stated["features"], stated["rules"]
        self.columns, self.rows = stated["columns"], stated["rows"]
        self.index = {feature["name"]: i for i, feature in enumerate(self.features)}
        self.models = {name: Model(each, self.index) for name, each in stated["models"].items()}
        self.policy = stated["policy"]
        self.budget = None if stated["budget"] is None else amount(stated["budget"])
        self.has_cost = stated["cost"] is not None
        self.are_sums = []  # for each term of the cost, whether it is a sum or a maximum
        self.curves: dict[int, list[tuple[int, Any]]] = defaultdict(list)  # with their terms
        for k, term in enumerate(stated["cost"] or []):
            self.are_sums.append({"sum": True, "max": False}[term["combine"]])
            for curve in term["curves"]:
                self.curves[self.index[curve["feature"]]].append((k, CURVES[curve["kind"]](curve)))
        self._passes: dict[tuple[int, bool], Passes] = {}

    def encoded(self, record: Record) -> list[float]:
        """A value for each feature, from a cell for each column. A level is its position."""
        point: list[float] = []
        for feature in self.features:
            cells = [record[column] for column in feature["columns"]]
            if not cells:
                formula = self.expression(feature["formula"], point, set())
                low, high = span(formula, box_of(point))
                point.append(low if abs(low) <= LARGEST and low == high else MISSING)
            elif None in cells:
                point.append(MISSING)
            elif "levels" in feature:
                point.append(float(feature["levels"].index(cells if cells[1:] else cells[0])))
            else:
                point.append(number(cells[0]))
        return point

    def expression(self, stated: Any, old: list[float], read: set[int]) -> Expression:
        """For the row `old`. It adds the features that it reads to `read`."""
        if not isinstance(stated, list):
            return number(stated)
        if stated[0] in ("new", "old"):
            i = self.index[stated[1]]
            read.add(i)
            if old[i] == MISSING:
                return ("/", 0.0, 0.0)
            return ("variable", i) if stated[0] == "new" else old[i]
        second = self.expression(stated[2], old, read)
        if stated[0] == "table":
            return "table", [number(entry) for entry in stated[1]], second
        if stated[0] not in OPERATIONS:
            raise ValueError(f"there is no operation {stated[0]!r}")
        return stated[0], self.expression(stated[1], old, read), second

    def condition(self, stated: Record, old: list[float], negated: bool = False) -> Condition:
        """For the row `old`, with each negation pushed down to a comparison or a model."""
        if "not" in stated:
            return self.condition(stated["not"], old, not negated)
        if "model" in stated:
            if (id(stated), negated) not in self._passes:
                self._passes[id(stated), negated] = Passes(stated, self, negated)
            return self._passes[id(stated), negated]
        if "left" in stated:
            read: set[int] = set()
            left, right = (self.expression(stated[side], old, read) for side in ("left", "right"))
            is_strict = {"<": True, "<=": False}[stated["is"]]
            if any(old[i] == MISSING for i in read):  # then the comparison is false
                return AllOf() if negated else AnyOf()
            return Less(right, left, not is_strict) if negated else Less(left, right, is_strict)
        needs_all = "all" in stated
        parts = [self.condition(p, old, negated) for p in stated["all" if needs_all else "any"]]
        return AllOf(*parts) if needs_all != negated else AnyOf(*parts)


class Row:
    """One row's variables, their domains, and the conditions that an action must meet.

    The variables are the features, and after them an own action for each follower of a link.
    """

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
            if rule["kind"] != "link":
                add = self._limit_feature if "feature" in rule else self._tie_features
                add(rule)
        for i, feature in enumerate(statement.features):
            if "formula" in feature:
                self._derive(i, feature["formula"])
        self.limit: float = math.inf  # what a counterexample may cost, times SCALE
        self._charges: dict[tuple[int, Range], tuple[Range, list[int]] | None] = {}
        self._leaves: dict[Model, list[list[tuple[int, Region]]]] = {}

    def _change(self, i: int) -> Expression:
        return "-", ("variable", i), self.old[i]

    def _link(self, rule: Record) -> None:
        """A follower's change, less what its sources add, is its own action."""
        i = self.statement.index[rule["follower"]]
        if self.domains[i].is_stuck:
            return
        unexplained, tolerance = self._change(i), float(amount(rule["tolerance"]))
        for name, rate in rule["sources"]:
            source = self.statement.index[name]
            if not self.domains[source].is_stuck:
                unexplained = "-", unexplained, ("*", number(rate), self._change(source))
        self.action[i] = len(self.old)
        self.old.append(0.0)
        self.domains.append(Domain(0.0, {"kind": "real"}))
        self.unexplained.append((unexplained, tolerance))
        self.conditions.append(within(("-", unexplained, ("variable", self.action[i])), tolerance))

    def _limit_feature(self, rule: Record) -> None:
        i = self.statement.index[rule["feature"]]
        domain, action = self.domains[i], self.domains[self.action[i]]
        if domain.is_stuck:
            return
        match rule["kind"]:
            case "change":
                action.limit_change(*ends(rule))
            case "step":
                action.add_grid(action.old, number(rule["size"]), float(amount(rule["tolerance"])))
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
                moves = {number(start): values for start, values in rule["moves"]}
                domain.lists.append(rising(moves.get(domain.old, [])))
            case kind:
                raise ValueError(f"there is no rule {kind!r} on one feature")

    def _tie_features(self, rule: Record) -> None:
        statement, old = self.statement, self.old
        named = [statement.index[name] for name in rule.get("features", [])]
        free = [i for i in named if not self.domains[i].is_stuck]
        match rule["kind"]:
            case "ensure":
                self.conditions.append(statement.condition(rule["condition"], old))
            case "keep":  # waived for a row that breaks it, or has a stuck value that it reads
                condition = statement.condition(rule["condition"], old)
                if free == named and condition.holds(box_of(old)):
                    self.conditions.append(condition)
            case "max changes":
                groups = [[statement.index[name] for name in group] for group in rule["groups"]]
                groups = [[self.action[i] for i in g if old[i] != MISSING] for g in groups]
                self.conditions.append(FewChanges(whole(rule["most"], 0, math.inf), groups, old))
            case kind:
                raise ValueError(f"there is no rule {kind!r} across features")

    def _derive(self, i: int, stated: Any) -> None:
        """A derived feature keeps its value until an operand changes, and is then computed."""
        operands: set[int] = set()
        formula, value = self.statement.expression(stated, self.old, operands), ("variable", i)
        if self.old[i] in self.domains[i].special or any(self.old[j] == MISSING for j in operands):
            self.domains[i].limit(1.0, 0.0)
            return
        require(self.old[i] != MISSING, "a derived value that may come to exist is not covered")
        computed = equal(value, formula)
        if computed.holds(box_of(self.old)):
            self.conditions.append(computed)
            return
        stays = [equal(("variable", j), self.old[j]) for j in sorted({i, *operands})]
        moves = AnyOf(*(unequal(("variable", j), self.old[j]) for j in sorted(operands)))
        self.conditions.append(AnyOf(AllOf(*stays), AllOf(moves, computed)))

    def point(self, record: Record) -> list[float]:
        """A value for each variable, from a claim's cells."""
        point = self.statement.encoded(record)
        for unexplained, tolerance in self.unexplained:
            own = span(unexplained, box_of(point))[0]
            point.append(own if abs(own) > tolerance else 0.0)
        return point

    def charges(self, i: int, values: Range) -> tuple[Range, list[int]] | None:
        """`values` narrowed to what is allowed, and there the least charge of each of i's curves.

        The charges are times SCALE, and rounded down. None if no value is allowed.
        """
        if (i, values) not in self._charges:
            allowed, old = self.domains[i].narrowed(*values), self.old[i]
            curves = [curve for _, curve in self.statement.curves[i]]
            if allowed is None:
                self._charges[i, values] = None
            elif allowed[0] <= old <= allowed[1]:
                self._charges[i, values] = allowed, [0] * len(curves)
            else:
                least = [math.floor(curve.least(old, *allowed) * SCALE) for curve in curves]
                self._charges[i, values] = allowed, least
        return self._charges[i, values]

    def whole_case(self) -> Case:
        required = conjuncts(AllOf(*self.conditions))
        return Case(self, [(-LARGEST, MISSING)] * len(self.old), required)

    def leaves(self, model: Model) -> list[list[tuple[int, Region]]]:
        """By tree, each leaf that a counterexample may fall in: its value times SCALE, rounded
        down, and its region. A leaf is listed once for each way to it."""
        if model not in self._leaves:
            case, budget = self.whole_case(), MOST_LEAVES
            self._leaves[model] = []
            for tree in model.trees:
                found: list[tuple[int, Region]] = []
                pending: list[tuple[Any, Region]] = [(tree, {})]
                while pending:
                    node, region = pending.pop()
                    budget -= 1
                    require(budget > 0, "the trees have too many paths")
                    if isinstance(node, float):
                        found.append((math.floor(Fraction(node) * SCALE), region))
                        continue
                    i, edges, children = node
                    values = region.get(i, case.box[i])
                    for k, piece in pieces(edges, *values):
                        if piece == values:
                            pending.append((children[k], region))
                        elif case.may_afford(region | {i: piece}):
                            pending.append((children[k], region | {i: piece}))
                self._leaves[model].append(found)
        return self._leaves[model]


# Proofs


class Case:
    """The points of a `box` that meet all `required` conditions.

    `totals` has the least of each term of the cost in the box. It is None if the box is empty.
    """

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
        statement = self.row.statement
        for (term, _), was, now in zip(statement.curves[i], before, after, strict=True):
            if statement.are_sums[term]:
                totals[term] += now - was
            else:
                totals[term] = max(totals[term], now)

    def may_afford(self, region: Region) -> bool:
        """False only if no allowed point of the box and the region is within the limit."""
        if self.totals is None:
            return False
        totals = self.totals.copy()
        for i, values in region.items():
            found = self.row.charges(i, overlap(values, self.box[i]))
            if found is None:
                return False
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
        self.is_empty = False
        self._changes: dict[int, list[tuple[float, Any, Any]]] = defaultdict(list)

    def add_from(self, i: int, edge: float, constant: Any, slope: Any = 0) -> None:
        """Add ``constant + slope * value`` wherever variable i is at `edge` or above."""
        self._changes[i].append((edge, constant, slope))

    def is_negative(self, price: int) -> bool:
        """With the weight `price` on the limit less the cost."""
        row, total = self.case.row, self.constant
        if self.is_empty or self.case.totals is None:
            return True
        if price:
            require(row.limit < math.inf, "the cost has a price, but no limit")
            terms = zip(self.case.totals, row.statement.are_sums, strict=True)
            total += price * (row.limit - sum(least for least, is_sum in terms if not is_sum))
        for i in range(len(row.old)):
            best = max(self._values(i, price), default=None)
            if best is None:
                return True
            total += best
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
        """Variable i's part in the sums of the cost, as a line below it on one piece.

        `Slopes` are straight, and count at `value`. Other curves count at their `least`.
        """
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
            lower[i] = overlap(lower[i], (-math.inf, below(edge)))
            upper[i] = overlap(upper[i], (edge, math.inf))
            return [Case(case.row, box, case.required) for box in (lower, upper)]
        case ["cases", k]:
            choice = required(k)
            if not isinstance(choice, AnyOf):
                raise Failure("a step takes cases of a condition that has no alternatives")
            return [Case(case.row, case.box, case.required + conjuncts(p)) for p in choice.parts]
        case ["cost"]:
            require(not case.may_afford({}), "a case is said to be empty or too costly, and is not")
        case ["false", k]:
            require(not required(k).may_hold(case.box), "a condition is said to fail, and may hold")
        case ["bound", price, weighted]:
            bound = Bound(case)
            for k, weight, transfers in weighted:
                required(k).add_to(bound, whole(weight, 0, LARGEST), transfers)
            require(bound.is_negative(whole(price, 0, LARGEST)), "a bound is not negative")
        case _:
            raise Failure("a step is of no known kind")
    return []


def check_proof(row: Row, limit: Fraction | None, steps: list[Any] | None) -> None:
    """No allowed, accepted point costs `limit` or less; with None, there is none at all."""
    require(steps, "the proof of its bound is absent")
    row.limit = math.inf if limit is None else math.ceil(limit * SCALE)
    cases = [row.whole_case()]
    for step in steps or []:
        require(cases, "the proof goes on after its last case")
        cases += reversed(apply_step(cases.pop(), step))
    require(not cases, "the proof leaves a case open")


# Claims


def check_action(row: Row, claim: Record) -> None:
    """An optimum may be GAP above its bound: that share of it, or that much for costs below 1."""
    point = box_of(row.point(claim["point"]))
    case = Case(row, point, [])
    if case.totals is None:
        raise Failure("the action breaks a rule on one feature")
    require(row.conditions[0].holds(point), "the action is not accepted")
    require(AllOf(*row.conditions[1:]).holds(point), "the action breaks a rule across features")
    cost, stated = Fraction(sum(case.totals), SCALE), amount(claim["cost"])
    require(abs(cost - stated) <= COST_NOISE * cost + Fraction(1, 10**15), "the cost is wrong")
    budget = row.statement.budget
    require(budget is None or cost <= budget * (1 + GAP + COST_NOISE), "it is over the budget")
    if claim["status"] == "optimal":
        gap = stated - amount(claim["lower_bound"])
        require(gap <= GAP * max(stated, 1), "the bound is too far below the cost")


def check_claim(statement: Statement, cells: list[Any], claim: Record, steps: Any) -> None:
    row = Row(statement, dict(zip(statement.columns, cells, strict=True)))
    status, figures = claim["status"], (claim["cost"], claim["lower_bound"], claim["point"])
    if status == "accepted":
        require(row.conditions[0].holds(box_of(row.old)), "the row is not accepted")
        require(figures == (0, 0, None), "an accepted row has no cost and no action")
        return
    refusal = statement.condition(statement.policy, row.old, negated=True)
    require(refusal.holds(box_of(row.old)), "the row is not refused")
    if status == "infeasible":
        require(figures == (None, statement.budget, None), "its bound must be the budget")
        require(statement.has_cost or statement.budget is None, "the statement has no cost")
        check_proof(row, statement.budget, steps)
        return
    require(status in ("optimal", "feasible"), f"there is no status {status!r} to check")
    require(statement.has_cost, "the statement has no cost")
    check_action(row, claim)
    if amount(claim["lower_bound"]) > 0:
        check_proof(row, amount(claim["lower_bound"]) * (1 - COST_NOISE), steps)


# Files


def parsed(text: bytes, most: int) -> Any:
    if len(text) > most:
        raise ValueError(f"a file or a line has more than {most:,} bytes")
    return json.loads(text, parse_constant=number)


def read_statement(folder: Path) -> Statement:
    with open(folder / "statement.json", "rb") as file:
        return Statement(parsed(file.read(MOST_STATEMENT_BYTES + 1), MOST_STATEMENT_BYTES))


def lines(file: IO[bytes] | gzip.GzipFile, count: int) -> Iterator[Record]:
    """A line for each of `count` rows, in order, and no more."""
    for position in range(count):
        record = parsed(file.readline(MOST_LINE_BYTES + 1), MOST_LINE_BYTES)
        whole(record["row"], position, position + 1)
        yield record
    if file.read(1):
        raise ValueError("there are more lines than rows")


def check_folder(folder: Path) -> int:
    statement, unproved = read_statement(folder), []
    count = len(statement.rows)
    with open(folder / "claims.jsonl", "rb") as claims, gzip.open(folder / "proofs.jsonl.gz") as gz:
        each_row = zip(statement.rows, lines(claims, count), lines(gz, count), strict=True)
        for cells, claim, proof in each_row:
            if claim.get("unchecked"):
                unproved.append(f"row {claim['row']}: {claim['unchecked']!a}")
                continue
            try:
                check_claim(statement, cells, claim, proof["steps"])
            except Exception as failure:  # a malformed claim fails too
                print(f"The claim about row {claim['row']} fails: {str(failure)[:200]!a}.")
                return 1
    if unproved:
        print(f"Of {count:,} claims, {len(unproved):,} have no proof, as for {unproved[0][:300]}.")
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


def verdict(statement: Statement, texts: Record) -> str:
    try:
        cells = {c: cell_of(texts[c], f) for f in statement.features for c in f["columns"]}
        row = statement.encoded(cells)
    except ValueError:
        return "not covered"
    if statement.condition(statement.policy, row).holds(box_of(row)):
        return "accepted"
    is_refused = statement.condition(statement.policy, row, negated=True).holds(box_of(row))
    return "refused" if is_refused else "rounding decides"


def decide(folder: Path, table: Path) -> int:
    statement = read_statement(folder)
    with open(table, newline="", encoding="utf-8-sig") as file:
        verdicts = [verdict(statement, texts) for texts in csv.DictReader(file)]
    print("row,verdict", *(f"{k},{each}" for k, each in enumerate(verdicts)), sep="\n")
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--decide", type=Path, metavar="TABLE.csv")
    given = parser.parse_args(arguments)
    try:
        return decide(given.folder, given.decide) if given.decide else check_folder(given.folder)
    except Exception as error:  # whatever is wrong with the files, it is no pass
        print(f"This cannot be read: {type(error).__name__} {str(error)[:200]!a}.", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
