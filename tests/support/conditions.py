"""Random conditions on the features of `support.joint`, each with what the manual says it means.

`holds(old, to)` is the meaning in a policy or an `Ensure`; `binds(old, to)` that as a bare rule.
"""

import operator
from dataclasses import dataclass

import numpy as np

import recopt as ro
from tests.support.joint import COLUMNS, LEVELS, amount, is_stuck, table

RELATIONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "!=": operator.ne,
}
TOLERANT = ("<=", ">=", "==")


def _is_waived(condition, old):
    return any(is_stuck(old, name) for name in condition.names)


@dataclass
class Comparison:
    """A sum of ``factor * when(name)``, against a `limit`."""

    terms: list
    relation: str
    limit: float

    @property
    def names(self):
        return [name for _, _, name in self.terms]

    @property
    def is_tolerant(self):
        return self.relation in TOLERANT

    def stated(self):
        if [term[:2] for term in self.terms] == [(1, "new")] and self.names[0] in LEVELS:
            level = LEVELS[self.names[0]][int(self.limit)]
            return RELATIONS[self.relation](ro.new(self.names[0]), level)
        first, *rest = (factor * getattr(ro, when)(name) for factor, when, name in self.terms)
        return RELATIONS[self.relation](sum(rest, first), self.limit)

    def _total(self, old, to):
        def read(when, name):
            before, after = amount(old, name), amount(to, name)
            return {"new": after, "old": before + 0 * after, "delta": after - before}[when]

        return sum(factor * read(when, name) for factor, when, name in self.terms)

    def holds(self, old, to):
        total = self._total(old, to)
        return RELATIONS[self.relation](total, self.limit) & ~np.isnan(total)

    def excess(self, old, to):
        over = self._total(old, to) - self.limit
        return abs(over) if self.relation == "==" else over if "<" in self.relation else -over

    def binds(self, old, to):
        if _is_waived(self, old):
            return True
        if self.is_tolerant:
            return self.excess(old, to) <= max(self.excess(old, old), 0) + 1e-9
        if self.holds(old, old):
            return self.holds(old, to)
        return self.relation == "!=" or self.excess(old, to) <= self.excess(old, old)


@dataclass
class Among:
    """`isin`, or with a `relation`, a category against one level."""

    name: str
    positions: list
    relation: str | None = None

    @property
    def names(self):
        return [self.name]

    @property
    def is_tolerant(self):
        return self.relation == "=="

    def stated(self):
        levels = LEVELS.get(self.name)
        values = [levels[k] if levels else k for k in self.positions]
        if self.relation is None:
            return ro.new(self.name).isin(values)
        return RELATIONS[self.relation](ro.new(self.name), values[0])

    def holds(self, old, to):
        return np.isin(to[self.name], self.positions) != (self.relation == "!=")

    def excess(self, old, to):
        return 1.0 - self.holds(old, to)

    def binds(self, old, to):
        return _is_waived(self, old) or not self.holds(old, old) or self.holds(old, to)


@dataclass
class Combined:
    kind: type
    parts: list

    @property
    def names(self):
        return [name for part in self.parts for name in part.names]

    is_tolerant = False

    def stated(self):
        parts = [part.stated() for part in self.parts]
        return ro.If(parts[0], then=parts[1]) if self.kind is ro.If else self.kind(*parts)

    def holds(self, old, to):
        parts = [part.holds(old, to) for part in self.parts]
        if self.kind is ro.If:
            return ~parts[0] | parts[1]
        return (np.all if self.kind is ro.AllOf else np.any)(parts, axis=0)

    def binds(self, old, to):
        def holds(at):
            if not all(part.is_tolerant for part in self.parts):
                return self.holds(old, at)
            guard, then = (part.excess(old, at) <= 1e-9 for part in self.parts)
            return ~guard | then

        return _is_waived(self, old) or not holds(old) or holds(to)


@dataclass
class Accepted:
    """A `margin` is on a probability, or on the decision function of a model that has none."""

    model: object
    target: object
    margin: float = 0.0

    def stated(self):
        return ro.Accepts(self.model, self.target, margin=self.margin)

    def holds(self, old, to):
        if "table" not in to:
            to["table"] = table(to)
        X = to["table"][self.model.feature_names_in_]
        if not isinstance(self.target, ro.Probability):
            if not self.margin:
                return self.model.predict(X) == self.target
            return self.model.decision_function(X) * (2 * self.target - 1) >= self.margin
        p = self.model.predict_proba(X)[:, self.target.label].astype(float)
        relation = {"at_least": ">=", "at_most": "<=", "above": ">", "below": "<"}
        relation = relation[self.target.relation]
        cutoff = self.target.cutoff + (self.margin if ">" in relation else -self.margin)
        return RELATIONS[relation](p, cutoff)


def accepted(rng, model):
    label, margin = int(rng.random() < 0.85), 0.0837 * (rng.random() < 0.2)
    if not hasattr(model, "predict_proba"):
        return Accepted(model, label, margin)
    if rng.random() < 0.5:
        return Accepted(model, label)
    relation = str(rng.choice(["at_least", "at_most", "above", "below"]))
    label = label if relation in ("at_least", "above") else 1 - label
    cutoff = float(rng.choice([0.25, 0.4, 0.5, 0.5, 0.75]))
    return Accepted(model, ro.Probability(label, **{relation: cutoff}), margin)


def comparison(rng, case, reads_old=False):
    """One that a good part of the data keeps, with a limit that some row meets exactly."""
    if rng.random() < 0.15:
        name = str(rng.choice(["a", "b", "o", "c", "c"]))
        if name == "c" and rng.random() < 0.6:
            return Among(name, [int(rng.integers(3))], str(rng.choice(["==", "!="])))
        return Among(name, sorted({*rng.integers(case.size(name), size=3).tolist()}))
    data = case.with_names(case.data)
    names = [*"aabbrot", *(name for name in data if name not in "abrotc"), rng.choice([*COLUMNS])]
    names = dict.fromkeys(rng.choice(names, rng.choice([1, 1, 2, 2, 3])).tolist())
    whens = ["new", "new", "delta", "old"] if reads_old else ["new"]
    terms = [
        (float(rng.choice([1, 1, -1, 2, -3, 0.5])), str(rng.choice(whens[: 4 if k else 3])), name)
        for k, name in enumerate(names)
    ]
    likelihood = np.array([0.3 if relation in ("==", "!=") else 1 for relation in RELATIONS])
    drawn = Comparison(terms, str(rng.choice([*RELATIONS], p=likelihood / likelihood.sum())), 0.0)
    other = {name: np.roll(values, 1) for name, values in data.items()}
    share = rng.uniform(0.4, 0.9) if "<" in drawn.relation else rng.uniform(0.1, 0.6)
    drawn.limit = float(np.nanquantile(drawn._total(other, data), share, method="nearest"))
    if {"r", "u"} & {*names} and _has_last_bits(case):
        drawn.limit += 0.00137
    if {when for _, when, _ in terms} == {"delta"} and not drawn.holds(data, data).any():
        return comparison(rng, case, reads_old)  # a rule may not forbid doing nothing
    return drawn


def _has_last_bits(case):
    """Whether the manual leaves open which double near a whole hundredth "r" lands on."""
    return not any(isinstance(rule, ro.Round) and rule.name == "r" for rule in case.rules)


def nested(rng, parts):
    """One condition over all of `parts`."""
    if len(parts) == 1:
        return parts[0]
    kind = [ro.AllOf, ro.AnyOf, ro.If][rng.integers(3)]
    if kind is not ro.If and rng.random() < 0.3:
        return Combined(kind, list(parts))
    cut = rng.integers(1, len(parts))
    return Combined(kind, [nested(rng, parts[:cut]), nested(rng, parts[cut:])])
