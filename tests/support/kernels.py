"""Run the search's kernels uncompiled, on problems small enough to list every point."""

import itertools
import pkgutil
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import recopt as ro
from recopt.backends.search import calls, loop
from recopt.backends.search.kernels import common, relu
from recopt.backends.search.kernels import trees as kernels
from recopt.backends.search.kernels.trees import box, driver, lagrangian, prune, snapshot, weights
from recopt.backends.search.kernels.trees import propagate as propagation

X = pd.DataFrame(itertools.product(range(15), range(5), range(4)), columns=["a", "b", "c"])
ROW = {"a": 3, "b": 1, "c": 1}


class Fields(np.void):
    """A record whose fields are attributes, as they are under numba."""

    def __getattribute__(self, name):
        if name in np.void.__getattribute__(self, "dtype").fields:
            return self[name]
        return np.void.__getattribute__(self, name)

    def __setattr__(self, name, value):
        self[name] = value


def with_fields(value):
    """Record types, arrays of them and tuples of those, with `Fields` for their records."""
    if isinstance(value, np.dtype) and value.names:
        return np.dtype((Fields, value))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view(with_fields(value.dtype))
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(with_fields, value))
    return value


@contextmanager
def in_plain_python(monkeypatch):
    folders = (pkgutil.iter_modules(each.__path__, f"{each.__name__}.") for each in (kernels, relu))
    modules = [common, *(import_module(found.name) for found in itertools.chain(*folders))]
    for module in modules:
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, value.py_func)
            elif isinstance(value, np.dtype):
                monkeypatch.setattr(module, name, with_fields(value))
    monkeypatch.setattr(calls, "solve_rows", lambda *given: driver.solve_rows(*with_fields(given)))
    with np.errstate(all="ignore"):
        yield


@cache
def accepts(family):
    rng = np.random.default_rng([*family.encode()])
    score = X.a / 5 + X.b / 2 + (X.c % 2 == 0) + rng.normal(0, 0.7, len(X))
    model = {
        "boosting": GradientBoostingClassifier(n_estimators=6, max_depth=2, learning_rate=0.6),
        "forest": RandomForestClassifier(4, max_depth=3),
        "deep": RandomForestClassifier(4, max_features=1),
        "xgboost": XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1),
        "logistic": LogisticRegression(),
    }[family]
    return ro.Accepts(model.set_params(random_state=0).fit(X, score > 3.2), True)


class _StoppedError(Exception):
    pass


class Scene:
    """What the kernels hold for ROW when branch and bound is about to start.

    `points` has every choice of open pieces, and `values` their values nearest to the row.
    """

    def __init__(self, policy, rules=(), cost=None):
        self.problem = ro.Problem(policy, X, rules=rules, cost=cost or ro.L1())
        ask = loop.run_kernels

        def asking(relaxation, *rest):
            self.relaxation = relaxation
            return ask(relaxation, *rest)

        def stopping(state, joint, whole, sides, *_):
            self.state, self.joint, self.whole, self.sides = state, joint, whole, sides
            raise _StoppedError

        with pytest.MonkeyPatch.context() as patch, pytest.raises(_StoppedError):
            patch.setattr(loop, "run_kernels", asking)
            patch.setattr(driver, "improve", stopping)
            patch.setattr(driver, "search", stopping)
            ro.solve(self.problem, ROW, backend="search", n_jobs=1)
        self.trees, self.goals, self.moves = self.state.trees, self.state.goals, self.state.moves
        self.points = np.array(list(itertools.product(*self.open_pieces(self.state.box))))
        self.values = self.relaxation.value[0][self.points]

    @staticmethod
    def open_pieces(within):
        spans = zip(within.low, within.high, strict=True)
        return [[p for p in range(*span) if within.extra[p] < np.inf] for span in spans]

    def node(self, cost_cutoff):
        """The root, narrowed and pruned: its trees, and its variables' side of the bound."""
        within, moves = box.copy_box(self.state.box), self.moves
        nearest, constraints = moves.origin.copy(), self.goals.constraints
        if self.joint is None:
            room = box.narrow(moves, None, within, cost_cutoff, nearest)
        else:
            snapshot.root_snapshot(self.joint, within, moves.origin, 0.0)
            moves = moves._replace(charges=moves.charges.copy())
            given = self.joint, self.goals, self.moves.charges, moves, within, cost_cutoff, nearest
            room = propagation.propagate(*given)
        assert room >= 0
        predicates = self.trees.predicates
        live = prune.prune(predicates, self.whole, self.goals, within, room, np.inf, self.sides)
        assert weights.retire_decided_constraints(live, constraints)
        prices, (profit, visits) = np.zeros(1 + len(moves.most)), np.zeros((2, len(within.extra)))
        given = predicates, moves, within, room, prices, profit, nearest, visits
        return live, lagrangian.Subproblems(*given)

    def goes_left(self, predicate, piece):
        _, first, runs = self.trees.predicates
        return any(a <= piece < b for a, b in runs[first[predicate] : first[predicate + 1]])

    def path(self, root, predicate_of, child, point):
        """The edges that a point takes in one tree."""
        edges, node = [], root
        while node:
            predicate = predicate_of[node]
            piece = point[self.trees.predicates.variable[predicate]]
            edges.append(2 * node + (not self.goes_left(predicate, piece)))
            node = child[edges[-1]]
        return edges

    def sides_of(self, live, tree, within):
        """The open pieces on each side of a live tree's linkings."""
        sides = {}
        for k in range(tree.first_linking, tree.stop_linking):
            linking = live.linkings.records[k]
            pieces = set(self.open_pieces(within)[linking.variable])
            sides[2 * k] = {piece for piece in pieces if self.goes_left(linking.predicate, piece)}
            sides[2 * k + 1] = pieces - sides[2 * k]
        return sides

    def leaves_of(self, live, tree, within):
        """For each leaf, the sides that it pays: those that its path implies along their chains."""
        sides, chain, found = self.sides_of(live, tree, within), live.linkings.records["chain"], {}

        def follow(node, paid):
            for edge in (2 * node, 2 * node + 1):
                linking, side = live.splits[node].linking, edge % 2
                linkings = [
                    k for k in np.flatnonzero(chain == chain[linking]) if k < tree.stop_linking
                ]
                implied = {
                    2 * k + side for k in linkings if (k <= linking if side else k >= linking)
                }
                assert all(sides[2 * linking + side] <= sides[each] for each in implied)
                if live.edges[edge].child:
                    follow(live.edges[edge].child, paid | implied)
                else:
                    found[edge] = sorted(paid | implied)

        follow(tree.root, set())
        return found

    def activity(self, t, point):
        trees, constraint = self.trees, self.goals.constraints[t]
        roots = trees.roots[constraint.first_tree : constraint.stop_tree]
        leaves = [self.path(root, trees.predicate, trees.child, point)[-1] for root in roots]
        return constraint.constant + trees.value[leaves].sum()

    def verified(self, values):
        """What `verify` says of these values of the columns."""
        return ro.verify(self.problem, ROW, pd.DataFrame(values[:, :3], columns=X.columns))


FORESTS = {
    "one": lambda: Scene(accepts("xgboost")),
    "deep": lambda: Scene(accepts("deep")),
    "limit": lambda: Scene(accepts("forest"), [ro.MaxChanges(2)], ro.L1() + 0.1 * ro.L0()),
    "root": lambda: Scene(accepts("boosting"), [], ro.L2() + 0.3 * ro.L1()),
    "two": lambda: Scene(ro.AllOf(accepts("xgboost"), accepts("forest"))),
    "maxima": lambda: Scene(
        ro.AllOf(accepts("boosting"), accepts("forest")), [], ro.LInf() + ro.MaxPercentileShift()
    ),
}


def is_in(within, points):
    return np.isfinite(within.extra[points]).all(axis=1)
