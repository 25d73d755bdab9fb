"""Random problems with derived, bundled, rounded and linked features, and brute force for them.

The brute force follows the manual alone. It counts "r" in hundredths, so that all is whole.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import recopt as ro
from recopt import new

SIZES = {"a": 6, "b": 4, "r": 21, "o": 3, "c": 3, "t": 3}
UNIT = {"r": 100}
CODE = -9
GRADES = ["low", "mid", "high"]
COLUMNS = {
    "x": ("c", lambda c: c == 0),
    "y": ("c", lambda c: c == 1),
    "z": ("c", lambda c: c == 2),
    "t1": ("t", lambda t: t >= 1),
    "t2": ("t", lambda t: t >= 2),
}
KINDS = [
    ro.OneHot("x", "y", "z", name="c"),
    ro.Thermometer("t1", "t2", name="t"),
    ro.Special("a", codes=[CODE]),
    ro.Derived("q", new("a") / (new("b") + 1)),
]
GRID = dict(
    zip(SIZES, np.array(list(itertools.product(*map(range, SIZES.values()))), float).T, strict=True)
)


def table(numbers):
    columns = {"a": numbers["a"], "b": numbers["b"], "r": numbers["r"] / 100}
    columns["o"] = pd.Categorical.from_codes(numbers["o"].astype(int), GRADES, ordered=True)
    columns |= {name: is_set(numbers[of]).astype(int) for name, (of, is_set) in COLUMNS.items()}
    return pd.DataFrame(columns | {"q": numbers["q"]})


def reference(seed=0, count=40):
    """Numbers by feature. "q" is kept to two decimals, "b" has gaps, and "a" has a code."""
    rng = np.random.default_rng(seed)
    numbers = {name: rng.integers(0, size, count).astype(float) for name, size in SIZES.items()}
    for name, size in SIZES.items():
        numbers[name][:2] = 0, size - 1
    numbers["b"][2:6], numbers["a"][5:9] = np.nan, CODE
    return numbers | {"q": np.round(numbers["a"] / (numbers["b"] + 1), 2)}


def score(X):
    """Something to learn: the log-odds of a row being good."""
    X = X.assign(o=X.o.cat.codes).fillna(1).clip(lower=0)
    return X.a / 4 - X.b / 3 + 6 * X.r + X.o / 2 + X.z - X.x / 2 + X.t2 / 2 + X.q / 3 - 2.6


@dataclass
class Case:
    data: dict
    rules: list = field(default_factory=list)
    links: list = field(default_factory=list)
    bundles: list = field(default_factory=list)
    indirect: set = field(default_factory=set)
    ratio: tuple | None = None

    def allowed(self, old):
        """Every allowed point for one row, as numbers by feature."""
        stuck = {n: np.isnan(old[n]) or old[n] == CODE for n in SIZES}
        first = np.all([GRID[n] == 0 for n in SIZES if stuck[n]] or [GRID["a"] >= 0], axis=0)
        to = {n: np.full(first.sum(), old[n]) if stuck[n] else GRID[n][first] for n in SIZES}
        change = {n: np.nan_to_num(to[n] - old[n]) for n in SIZES}
        own = self._own_actions(old, to, change, stuck)
        due = ((change["a"] != 0) | (change["b"] != 0)) & ~np.isnan(old["b"])
        to["q"] = np.where(due, to["a"] / (to["b"] + 1), old["q"])
        ok = np.ones(first.sum(), dtype=bool)
        for rule in self.rules:
            ok &= self._keeps(rule, old, to, change, own, stuck)
        return {name: values[ok] for name, values in to.items()}

    def _own_actions(self, old, to, change, stuck):
        def moved(name):
            if name not in COLUMNS:
                return change[name]
            of, is_set = COLUMNS[name]
            return is_set(to[of]) * 1.0 - is_set(old[of])

        own = dict(change)
        for follower in {link.follower for link in self.links}:
            links = [link for link in self.links if link.follower == follower]
            push = sum(k.rate * UNIT.get(follower, 1) * moved(k.source) for k in links)
            of = COLUMNS.get(follower, [follower])[0]
            rest = moved(follower) - push * (not stuck[of])
            own[of] = np.where((rest == 0) & (moved(follower) == 0), change[of], rest)
        return own

    def _keeps(self, rule, old, to, change, own, stuck):
        name = rule.names[0] if rule.names else None
        match rule:
            case ro.Immutable():
                return change[name] == 0
            case ro.Indirect():
                return own[name] == 0
            case ro.Increase():
                return own[name] >= 0
            case ro.Step():
                return own[name] % round(rule.size * UNIT.get(name, 1)) == 0
            case ro.Round():
                return (change[name] == 0) | (to[name] % round(rule.size * UNIT.get(name, 1)) == 0)
            case ro.Wait():
                rises = np.array([change[n] for n in rule.names if not stuck[n]] or [0 * own["r"]])
                return (rises == rises[0]).all(axis=0) & np.isin(rises[0], range(rule.at_most + 1))
            case ro.Together():
                seen = set(
                    zip(*(np.nan_to_num(self.data[n], nan=-1) for n in rule.names), strict=True)
                )
                ends = zip(*(np.nan_to_num(to[n], nan=-1) for n in rule.names), strict=True)
                rests = np.all([change[n] == 0 for n in rule.names], axis=0)
                return rests | np.array([end in seen for end in ends])
            case ro.MaxChanges():
                bundled = {n for bundle in self.bundles for n in bundle.names}
                units = [b.names for b in self.bundles] + [[n] for n in SIZES if n not in bundled]
                counts = [[(own[n] != 0) & (n in (rule.among or SIZES)) for n in u] for u in units]
                return sum(np.any(each, axis=0) for each in counts) <= rule.k
            case ro.Derived():  # "w" = (o + q) / (a - 2), which has a pole
                with np.errstate(all="ignore"):
                    before, after = (
                        (v["o"] + v["q"]) / (np.float64(v["a"]) - 2) for v in (old, to)
                    )
                due = (change["o"] != 0) | (change["a"] != 0) | (to["q"] != old["q"])
                is_inside = (self.ratio[0] <= after) & (after <= self.ratio[1])
                return (
                    ~due | np.isnan(old["q"]) | np.isfinite(after) & (is_inside | (after == before))
                )
            case ro.Bounds() if name == "q":
                return ~(to["q"] > rule.high) | (to["q"] == old["q"])
        return True


def random_case(rng, data):
    case = Case(data)
    free = list(rng.permutation(["a", "b", "o", "c", "t"]))
    if rng.random() < 0.3:
        names = ["a", "b"][: rng.integers(1, 3)]
        case.bundles.append(ro.Wait(*names, at_most=int(rng.integers(1, 4))))
        free = [name for name in free if name not in names]
    if rng.random() < 0.4:
        case.bundles.append(ro.Together(*free[:2], *["r"] * (rng.random() < 0.3)))
        free = free[2:]
    sources = [name for bundle in case.bundles for name in bundle.names if name != "r"]
    free += [] if any("r" in bundle.names for bundle in case.bundles) else ["r"]
    ends = {"c": ["x", "y", "z"], "t": ["t", "t1", "t2"]}
    by_column = set()
    for name in free:
        follower = str(rng.choice(ends.get(name, [name])))
        for _ in range(rng.choice(3, p=[0.45, 0.45, 0.1]) if sources else 0):
            source = str(rng.choice(sources))
            rate = 0.05 if name == "r" else float(rng.choice([1, 1, -1, 0.5]))
            case.links.append(ro.Link(str(rng.choice(ends.get(source, [source]))), follower, rate))
            by_column |= {name} if follower in COLUMNS else set()
        sources.append(name)
    followers = {COLUMNS.get(link.follower, [link.follower])[0] for link in case.links}
    rules = case.rules = [*case.bundles, *case.links]
    for name in SIZES:
        draw = rng.random()
        if name in followers and draw < 0.5:
            rules.append(ro.Indirect(name))
            rules += [ro.Bounds(name, 0, (SIZES[name] - 1) / UNIT.get(name, 1))] * (name in "abr")
        elif name not in followers and draw < 0.1:
            rules.append(ro.Immutable(name))
        elif draw > 0.85 and name != "c":
            rules.append(ro.Increase(name))
        elif draw > 0.75 and name != "c" and name not in by_column and name != "r":
            rules.append(ro.Step(name, 2))
    rounds, steps = (
        [ro.Round("r", rng.choice([0.03, 0.05, 0.1]))],
        [ro.Step("r", rng.choice([0.02, 0.05]))],
    )
    rules += [rounds, steps, rounds + steps][rng.integers(3)]
    rules += [ro.Round("a", int(rng.integers(2, 4)))] * (rng.random() < 0.25)
    rules += [ro.Bounds("q", None, 1.5)] * (rng.random() < 0.3)
    if rng.random() < 0.4:
        case.ratio = [(-np.inf, np.inf), (-1, 2)][rng.integers(2)]
        rules.append(ro.Derived("w", (new("o") + new("q")) / (new("a") - 2)))
        rules += [ro.Bounds("w", -1, 2)] * (case.ratio[0] == -1)
    for _ in range(rng.integers(3)):
        among = None if rng.random() < 0.5 else rng.choice(list(SIZES), 3, replace=False).tolist()
        rules.append(ro.MaxChanges(int(rng.integers(1, 3)), among=among))
    return case


def cost_of(old, points):
    """`L1(scale=None)` with "r" weighted by 10."""
    change = {name: np.abs(np.nan_to_num(points[name] - old[name])) for name in SIZES}
    return sum(change[n] for n in "abot") + change["r"] / 10 + (change["c"] > 0)


COST = ro.L1(scale=None, weights={"r": 10})
