"""Brute force over the tables of `support.models`, from the manual's definitions alone.

A row is a dict of numbers: "a", "b" and "r" are themselves, "o" and "c" are positions in a list.
"""

import numpy as np
import pandas as pd

import recopt as ro
from tests.support.charges import Charges
from tests.support.models import LEVELS

NAMES = ["a", "b", "r", "o", "c"]


def levels_of(X, name):
    if name == "c":
        return ["x", "y", "z"]
    return LEVELS if "o" in X else ["none", "o_mid", "o_high"]


def numbers_of(X):
    numbers = {name: X[name].to_numpy(float) for name in "abr"}
    if "o" in X:
        return numbers | {name: X[name].cat.codes.to_numpy(float) for name in "oc"}
    return numbers | {
        "o": (X.o_mid + X.o_high).to_numpy(float),
        "c": (X.y + 2 * X.z).to_numpy(float),
    }


def records(numbers):
    return [
        dict(zip(numbers, values, strict=True)) for values in zip(*numbers.values(), strict=True)
    ]


def table_of(numbers, X):
    columns = {"a": numbers["a"].astype(int), "b": numbers["b"].astype(int), "r": numbers["r"]}
    o, c = numbers["o"].astype(int), numbers["c"].astype(int)
    if "o" in X:
        columns |= {
            n: pd.Categorical.from_codes(v, dtype=X[n].dtype) for n, v in (("o", o), ("c", c))
        }
    else:
        flags = {"o_mid": o > 0, "o_high": o > 1, "x": c == 0, "y": c == 1, "z": c == 2}
        columns |= {name: flag.astype(int) for name, flag in flags.items()}
    return pd.DataFrame(columns)


class Referee:
    """`meanings` maps each comparison to a function of (old, new) that is at most 0 if it holds."""

    def __init__(self, fitted, rules, meanings, cost, target):
        self.fitted, self.rules, self.meanings = fitted, rules, meanings
        self.target = target
        self.has_codes = any(isinstance(rule, ro.Special) for rule in rules)
        data = numbers_of(fitted.X)
        self.seen = {name: data[name][~self.is_stuck(name, data[name])] for name in NAMES}
        self.charge = Charges(cost, self.seen, {name: levels_of(fitted.X, name) for name in "oc"})

    def is_stuck(self, name, values):
        return np.isnan(values) | ((values == -9) & (name == "b") & self.has_codes)

    def optima(self, rows):
        """Each row's least cost: 0 if it is accepted, and inf if nothing is."""
        olds = records(numbers_of(rows))
        news = [self._allowed_points(old) for old in olds]
        together = {name: np.concatenate([new[name] for new in news]) for name in NAMES}
        ends = np.cumsum([len(new["a"]) for new in news])
        accepted = np.split(self.accepts(table_of(together, self.fitted.X)), ends[:-1])
        found = zip(olds, news, accepted, strict=True)
        return np.array([self.charge(old, new)[ok].min(initial=np.inf) for old, new, ok in found])

    def _allowed_points(self, old):
        followers = [rule.follower for rule in self.rules if isinstance(rule, ro.Link)]
        axes = []
        for name in NAMES:
            values = self._candidates(name, old)
            own = np.nan_to_num(values - old[name]) * (name not in followers)
            axes.append(values[self._feature_allows(name, old[name], values, own)])
        grids = np.meshgrid(*axes, indexing="ij")
        new = dict(zip(NAMES, (grid.ravel() for grid in grids), strict=True))
        allowed = self.allows(old, new)
        return {name: values[allowed] for name, values in new.items()}

    def accepts(self, table):
        if not isinstance(self.target, ro.Probability):
            return self.fitted.model.predict(table) == self.target
        p = self.fitted.model.predict_proba(table)[:, self.target.label].astype(float)
        cut = self.target.cutoff
        tests = {"at_least": p >= cut, "at_most": p <= cut, "above": p > cut, "below": p < cut}
        return tests[self.target.relation]

    def _about(self, name, kind):
        return [rule for rule in self.rules if isinstance(rule, kind) and name in rule.names]

    def _candidates(self, name, old):
        if self.is_stuck(name, old[name]):
            return np.array([old[name]])
        if name in "oc":
            return np.arange(3.0)
        if name != "r":
            return np.union1d(np.arange(-5.0, 9), [old[name]])
        if steps := self._about("r", ro.Step):
            return np.round(old["r"] + steps[0].size * np.arange(-20, 21), 9)
        ends = [self.seen["r"].min(), self.seen["r"].max(), old["r"]]
        ends += [end for rule in self._about("r", ro.Bounds) for end in (rule.low, rule.high)]
        ends += [
            old["r"] + e for rule in self._about("r", ro.ActionBox) for e in (rule.low, rule.high)
        ]
        ends += [round(end, 9) for end in ends if end is not None] * bool(
            self._about("r", ro.ActionBox)
        )
        ends += [value for rule in self._about("r", ro.Allowed) for value in rule.values]
        return np.union1d(self.fitted.reals, [end for end in ends if end is not None])

    def allows(self, old, new):
        change = {name: np.nan_to_num(new[name] - old[name]) for name in NAMES}
        own = dict(change)
        for link in (rule for rule in self.rules if isinstance(rule, ro.Link)):
            if not self.is_stuck(link.follower, old[link.follower]):
                rest = own[link.follower] - link.rate * change[link.source]
                own[link.follower] = np.where(np.abs(rest) < 1e-9, 0, rest)
        ok = np.ones(len(new["a"]), dtype=bool)
        for name in NAMES:
            ok &= self._feature_allows(name, old[name], new[name], own[name])
        for rule in self.rules:
            if isinstance(rule, ro.MaxChanges):
                ok &= sum(own[name] != 0 for name in rule.among or NAMES) <= rule.k
            elif any(self.is_stuck(name, old[name]) for name in rule.names if name in old):
                continue
            elif isinstance(rule, ro.If):
                guard, then = self.meanings[rule.condition], self.meanings[rule.then]
                if not (guard(old, old) <= 1e-9 and then(old, old) > 1e-9):
                    ok &= (guard(old, new) > 1e-9) | (then(old, new) <= 1e-9)
            elif rule in self.meanings:
                ok &= self.meanings[rule](old, new) <= max(self.meanings[rule](old, old), 0) + 1e-9
        return ok

    def _feature_allows(self, name, old, new, own):
        def number(value, default):
            if value is None:
                return default
            return levels_of(self.fitted.X, name).index(value) if name in "oc" else value

        lands = ~self.is_stuck(name, new)
        if name in "abr" and not self._about(name, ro.Bounds | ro.Indirect):
            lands &= (min(old, self.seen[name].min()) <= new) & (
                new <= max(old, self.seen[name].max())
            )
        acts = np.ones(len(new), dtype=bool)
        for rule in self.rules:
            if isinstance(rule, ro.Actionable) and name not in rule.names:
                lands &= bool(self._about(name, ro.Indirect))
            if name not in rule.names:
                continue
            match rule:
                case ro.Immutable():
                    lands &= False
                case ro.Indirect():
                    acts &= own == 0
                case ro.Increase() | ro.Decrease():
                    acts &= own >= 0 if isinstance(rule, ro.Increase) else own <= 0
                case ro.ActionBox():
                    # Only a follower's own action, a difference of sums, has a tolerance.
                    ends = np.round([old + rule.low, old + rule.high], 9)
                    slack = 1e-10 * ((own != new - old) | np.isin(new, ends))
                    slack += 1e-10 * np.isin(new, [old + rule.low, old + rule.high])
                    acts &= (rule.low - slack <= own) & (own <= rule.high + slack)
                case ro.Step():
                    acts &= np.abs(own / rule.size - np.rint(own / rule.size)) < 1e-6
                case ro.Bounds():
                    lands &= (number(rule.low, -np.inf) <= new) & (new <= number(rule.high, np.inf))
                case ro.Allowed():
                    lands &= np.isin(new, [number(value, None) for value in rule.values])
                case ro.Transitions():
                    ends = [e for start, es in rule.moves if number(start, None) == old for e in es]
                    lands &= np.isin(new, [number(end, None) for end in ends])
        return acts & (lands | (new == old) | np.isnan(new))
