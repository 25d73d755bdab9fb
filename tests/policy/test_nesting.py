"""Conditions nest up to a stated depth, and one sentence refuses more."""

import pickle

import pandas as pd
import pytest

import recopt as ro
from recopt import new

JOINS = {
    "junctions": lambda inner, k: (
        ro.AllOf(inner, new("b") >= -k) if k % 2 else ro.AnyOf(inner, new("b") >= 50 + k)
    ),
    "implications": lambda inner, k: ro.If(new("b") >= -k, inner),
}


def nested(join, depth):
    condition = new("a") >= 5
    for k in range(depth):
        condition = JOINS[join](condition, k)
    return condition


@pytest.mark.parametrize("join", JOINS)
def test_the_deepest_nesting_is_solved_explained_and_stored(join):
    data, row = pd.DataFrame({"a": range(10), "b": range(10)}), {"a": 1, "b": 1}
    problem = pickle.loads(pickle.dumps(ro.Problem(nested(join, 100), data)))
    assert ro.solve(problem, row)[0].changes == {"a": (1, 5)}
    assert len(ro.notice(problem, row).options) == 1


@pytest.mark.parametrize("join", JOINS)
def test_deeper_nesting_is_refused(join):
    with pytest.raises(ro.SpecError, match=r"nested 100 deep.*AllOf\(\*conditions\)"):
        nested(join, 400)
