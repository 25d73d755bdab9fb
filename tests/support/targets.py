"""Hold any model and target to the library's own outputs, and its actions to brute force."""

import itertools
import operator

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.models.read import Reading
from recopt.problem.target.criterion import raw_range_at
from tests.support.readings import table

GRID = pd.DataFrame(itertools.product(range(9), range(7), range(5)), columns=["a", "b", "c"])
WEIGHTS = {"a": 1.0, "b": 1.3, "c": 1.7}
_RELATIONS = {"at_least": "ge", "above": "gt", "at_most": "le", "below": "lt"}


def outcome(X, classes, seed=0):
    """A positive number that depends on all columns, or its grade among `classes`."""
    columns = X.select_dtypes("number").rank(pct=True).fillna(0.9).to_numpy().T
    noise = np.random.default_rng(seed).normal(0, 0.25, len(X))
    number = np.exp(columns[0] - columns[1] + np.sin(4 * columns[2]) / 2 + noise)
    if "city" in X:
        number *= 1 + X.city.cat.codes.to_numpy() % 3 / 3
    return pd.qcut(number, classes, labels=False) if classes else number


def awkward(**options):
    """Real values, a special code, and optionally gaps and text."""
    X = table(**options)[0]
    return X.assign(income=X.income - 19_999_000)


def accepted_by(outputs, target):
    """`outputs` gives the library's own "labels", "probabilities" or "number" for some rows."""
    if not isinstance(target, ro.Probability | ro.Score):
        return np.isin(outputs("labels"), target)
    if isinstance(target, ro.Score):
        values = np.asarray(outputs("number"), float)
    else:
        values = np.asarray(outputs("probabilities"), float)[:, np.ravel(target.label)].sum(axis=1)
    tests = [getattr(operator, _RELATIONS[how])(values, limit) for how, limit in target.sides]
    return np.all(tests, axis=0)


def as_in_sklearn(model, X):
    return lambda what: model.predict_proba(X) if what == "probabilities" else model.predict(X)


def assert_read_exactly(model, X, targets, outputs=as_in_sklearn):
    """On and beside every threshold, the reading is right, and leaves few rows in doubt."""
    problem = ro.Problem(model, X, target=targets[0], cost=ro.L1())
    space, reading = problem.compiled.space, problem.compiled.models[0].reading
    assert isinstance(reading, Reading), reading
    blocks = [space.data]
    for i, feature in enumerate(space.schema.features):
        values = np.concatenate([each[i].starts[1:] for each in reading.cells])
        if feature.kind == "integer":
            values = np.concatenate([values - 1, values, values + 1])
        elif feature.is_numeric:
            values = np.concatenate([np.nextafter(values, -np.inf), values, values + 1e-9])
        values = np.unique(values[np.abs(values) < 1e9])
        blocks.append(space.data[np.arange(len(values)) % len(X)])
        blocks[-1][:, i] = values
    rows = np.vstack(blocks)
    for target in targets:
        member = problem.replace(target=target).compiled.models[0]
        own = accepted_by(outputs(model, space.schema.decode(rows)), target)
        for negated in (False, True):
            may, sure = member.criterion(negated=negated).classify(raw_range_at(rows))
            assert may[own != negated].all() and not sure[own == negated].any(), target
            assert np.mean(may & ~sure) < 0.3, target  # a vote often ties


def assert_as_brute_force(model, targets, outputs=as_in_sklearn, backend="search", rows=4):
    cost = ro.L1(scale=None, weights=WEIGHTS)
    problem = ro.Problem(model, GRID, target=targets[0], cost=cost)
    for target in targets:
        accepted = accepted_by(outputs(model, GRID), target)
        refused = GRID[~accepted]
        refused = refused[:: len(refused) // rows + 1]
        moves = np.abs(refused.to_numpy()[:, None] - GRID[accepted].to_numpy())
        least = (moves @ list(WEIGHTS.values())).min(axis=1, initial=np.inf)
        solutions = ro.solve(problem.replace(target=target), refused, backend=backend)
        assert list(solutions.status) == ["optimal" if accepted.any() else "infeasible"] * len(
            least
        )
        if accepted.any():
            assert solutions.cost == pytest.approx(least), target
