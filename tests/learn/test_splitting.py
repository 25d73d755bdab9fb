"""The kernels against the objective as it is defined, at every step of growth."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import recopt as ro
from formulations import splitting
from recopt.learn.binning import bin_rows
from recopt.space.space import Space
from tests.learn.cases import LEVELS, random_case


def passes(column, values, missing_left, points):
    cells = points[column]
    return np.where(cells.isna(), missing_left, cells.isin(values))


def all_tests(X, own):
    """Each test that parts the values of the rows `own`, and those that part off missing ones."""
    for column in X.columns:
        seen = set(X[column].dropna())
        order = LEVELS if seen <= set(LEVELS) else sorted(seen)
        is_category = isinstance(order[0], str) and order is not LEVELS
        lefts = [[value] if is_category else order[: k + 1] for k, value in enumerate(order)]
        yield partial(passes, column, [], True)
        for left in lefts:
            if X[column][own].dropna().isin(left).nunique() == 2:
                yield from (partial(passes, column, left, side) for side in (False, True))


def chosen_test(tree, X, node):
    nodes = tree.tree_
    j = nodes.column[node]
    levels = tree.tree_model().categories.get(j, {value: value for value in range(10)})
    left = [label for label, code in levels.items() if nodes.sends_left(node, code)]
    return partial(passes, X.columns[j], left, nodes.missing_left[node])


@pytest.mark.parametrize("seed", range(24))
def test_each_step_minimises_the_objective(seed):
    case, rng = random_case(seed), np.random.default_rng(seed)
    weights, rate = rng.uniform(0.5, 1.5, len(case.y)), rng.choice([0, 0.3, 1.0, 3.0])
    criterion, gamma = [("error", 0.0), ("gini", 0.3)][seed % 2]
    tree = ro.RecourseTreeClassifier(
        **case.terms, recourse_weight=rate, criterion=criterion, max_depth=4
    )
    nodes = tree.fit(case.X, case.y, weights).tree_
    sample = splitting.Sample(*case.reachable(), case.y == tree.target_, weights)
    leaves, pending = {0: splitting.Leaf(np.ones(len(sample.owner), dtype=bool), False)}, [0]
    while pending:
        node = pending.pop()
        leaf, others = leaves.pop(node), list(leaves.values())
        whole = [splitting.Leaf(leaf.holds, accepts) for accepts in (False, True)]
        unsplit = [splitting.objective(sample, [*others, each], rate, gamma) for each in whole]
        tests = all_tests(case.X, leaf.holds[: len(weights)]) if nodes.depth[node] < 4 else []
        least, _ = splitting.best_split(sample, others, leaf, tests, rate, gamma)
        if nodes.is_leaf[node]:
            accepts = int(nodes.label[node] == tree.target_)
            assert unsplit[accepts] <= min(least, *unsplit) + 1e-9
            leaves[node] = whole[accepts]
            continue
        ours = [chosen_test(tree, case.X, node)]
        value, children = splitting.best_split(sample, others, leaf, ours, rate, gamma)
        assert value == pytest.approx(least)
        assert value < min(unsplit)
        leaves |= dict(zip((nodes.left[node], nodes.right[node]), children, strict=True))
        pending += sorted((nodes.left[node], nodes.right[node]), reverse=True)


@pytest.mark.parametrize("seed", range(5))
def test_a_forest_of_one_is_the_tree_with_twin_leaves_merged(seed):
    case = random_case(seed, rows=300)
    given = case.terms | {"criterion": "gini", "max_depth": 5, "max_features": None}
    tree = ro.RecourseTreeClassifier(**given).fit(case.X, case.y)
    forest = ro.RecourseForestClassifier(1, **given, bootstrap=False).fit(case.X, case.y)
    assert (forest.predict(case.X) == tree.predict(case.X)).all()
    assert forest.trees_[0].is_leaf.sum() < tree.get_n_leaves()


def test_features_are_drawn_until_one_gives_a_split():
    X = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T)
    forest = ro.RecourseForestClassifier(8, criterion="error", max_features=1, bootstrap=False)
    assert (forest.fit(X, X[2]).predict_proba(X)[:, 1] == X[2]).all()


def test_ties_in_error_go_to_the_purer_split():
    # Both features make 2 errors; only b leaves a pure side.
    X = pd.DataFrame({"a": [0, 0, 0, 1, 0, 1, 1, 1], "b": [0, 0, 1, 1, 1, 1, 1, 1]})
    tree = ro.RecourseTreeClassifier(recourse_weight=0, max_depth=1, criterion="error")
    assert tree.fit(X, [0, 0, 0, 0, 1, 1, 1, 1]).tree_.column[0] == 1


@pytest.mark.parametrize("unit", [1, 1e-3])
@pytest.mark.parametrize("rows", [80, 100])
def test_a_forest_splits_on_a_tie_that_clearly_parts_the_classes(rows, unit):
    # The rare class is the majority only where both are 1, so no first split saves an error.
    X = pd.DataFrame({"a": np.arange(rows) % 2, "b": np.arange(rows) // 2 % 2})
    y, weights = (X["a"] & X["b"] & (X.index < 0.6 * rows)).to_numpy(), np.full(rows, unit)
    table = pd.crosstab(X["a"], y)
    is_clear = scipy.stats.chi2_contingency(table, correction=False).statistic > 15
    forest = ro.RecourseForestClassifier(1, recourse_weight=0, bootstrap=False)
    assert forest.fit(X, y, weights).predict(X).any() == is_clear == (rows == 100)
    assert ro.RecourseTreeClassifier(recourse_weight=0).fit(X, y, weights).get_n_leaves() == 1


@pytest.mark.parametrize("rule", [ro.Increase("x"), ro.Step("x", 0.37), ro.Bounds("x", 0.5, 0.6)])
def test_binned_reach_is_exact_between_many_values(rule):
    x = np.random.default_rng(0).normal(size=600)
    space = Space.fit(pd.DataFrame({"x": x}), [rule], ro.LInf(scale=None))
    [bins], table, sample = bin_rows(space, x[:, None], x > 0, np.ones(600), 0.8)
    assert len(bins) == 255
    expected = []
    for old in x:
        spans = [(old, min(old + 0.8, x.max()))]
        if isinstance(rule, ro.Step):
            spans = [(v, v) for v in old + 0.37 * np.arange(-2, 3) if x.min() <= v <= x.max()]
        elif isinstance(rule, ro.Bounds):
            spans = [(old, old), (max(0.5, old - 0.8), min(0.6, old + 0.8))]
        ends = [np.searchsorted(bins.split_values, span) for span in spans if span[0] <= span[1]]
        expected.append(sorted({b for low, high in ends for b in range(low, high + 1)}))
    found = [
        list(range(low, high + 1))
        for low, high in zip(*table.low.tolist(), *table.high.tolist(), strict=True)
    ]
    if table.slot[0] == 0:
        bits = np.unpackbits(table.bits[table.pattern[0]], axis=1, bitorder="little")
        found = [np.flatnonzero(line).tolist() for line in bits]
    assert sorted(found[k] for k in np.repeat(range(len(found)), sample.count)) == sorted(expected)
