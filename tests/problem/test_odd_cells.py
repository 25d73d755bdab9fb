"""A cell that holds no number and no level is named, and costs only its own row."""

from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recopt as ro

COUNT = np.arange(60)
X = pd.DataFrame(
    {
        "real": COUNT / 6 + 0.1,
        "whole": COUNT % 7,
        "text": np.array(["a", "b", "c"])[COUNT % 3],
        "boxed": pd.Series(np.array(["a", "b"])[COUNT % 2], dtype=object),
        "category": pd.Categorical(np.array(["u", "v"])[COUNT % 2]),
        "flag": COUNT % 4 == 0,
        "own": COUNT % 5 == 0,
        "rent": COUNT % 5 != 0,
        "unread": COUNT % 2 * 0.5,
        "note": np.array(["p", "q"])[COUNT % 2],
    }
)
NUMBERS, LEVELS = ["real", "whole", "own"], ["text", "boxed", "category", "flag"]
NO_VALUES = {
    "array": np.array([1.0, 2.0]),
    "array of one": np.array([1.0]),
    "list": [1, 2],
    "dict": {"a": 1},
    "set": {1},
    "series": pd.Series([1.0, 2.0]),
    "huge": 10**400,
    "too long to print": -(10**5000),
}
NO_NUMBERS = {
    "tuple": (1, 2),
    "complex": np.complex128(1 + 2j),
    "date": np.datetime64("2020-01-01"),
    "bytes": b"1",
    "fraction": Fraction(10**400, 3),
    "decimal": Decimal("1e400"),
    "object": object(),
}
CASES = [("real", kind) for kind in NO_VALUES | NO_NUMBERS] + [("text", k) for k in NO_VALUES]
CASES += [(column, kind) for column in NUMBERS[1:] + LEVELS[1:] for kind in ("array", "huge")]
CELLS = NO_VALUES | NO_NUMBERS


@cache
def problem():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), LEVELS), ("passthrough", [*NUMBERS, "rent"])
    )
    model = make_pipeline(columns, LogisticRegression()).fit(X, X.real > 5)
    return ro.Problem(model, X, target=True, rules=[ro.OneHot("own", "rent")], cost=ro.L1())


def with_cell(table, column, kind):
    """`table` with the cell in its row 1."""
    cells = table[column].to_numpy(dtype=object, copy=True)
    cells[1] = CELLS[kind]
    return table.assign(**{column: pd.Series(cells, dtype=object)})


@pytest.mark.parametrize(("column", "kind"), CASES)
def test_the_row_is_recorded_or_its_cell_is_named(column, kind):
    rows = with_cell(X[:2], column, kind)
    found = ro.solve(problem(), rows, on_error="record")
    assert list(found.status) == ["optimal", "unknown"]
    assert f"column {column!r} holds" in found[1].reason and len(found[1].reason) < 300
    assert len(found.points) == len(found.to_frame()) == 2
    with pytest.raises(ro.DataError, match=f"row 1: column {column!r} holds"):
        ro.solve(problem(), rows)


@pytest.mark.parametrize("kind", ["array", "dict", "huge"])
@pytest.mark.parametrize("column", ["unread", "note"])
def test_a_column_that_nothing_reads_may_hold_anything(column, kind):
    assert list(ro.solve(problem(), with_cell(X[:2], column, kind)).status) == ["optimal"] * 2


@pytest.mark.parametrize("kind", NO_VALUES)
@pytest.mark.parametrize("column", ["real", "text", "own"])
def test_a_cell_of_data_is_named(column, kind):
    with pytest.raises(ro.DataError, match=f"`data`, row 1: column {column!r} holds"):
        ro.Problem(problem().policy, with_cell(X, column, kind), rules=problem().rules)


VERBS = {
    "accepts": lambda rows: problem().accepts(rows),
    "audit": lambda rows: ro.audit(problem(), rows),
    "diff": lambda rows: ro.diff(problem(), problem(), rows),
    "compare": lambda rows: ro.compare(problem(), rows, ["exact"]),
    "cutoff_for": lambda rows: ro.cutoff_for(problem(), rows, ratio=0.1, confidence=0.5),
    "survival": lambda rows: ro.survival(problem(), rows, [problem().model]),
    "harden": lambda rows: ro.harden(
        problem(), rows, [deepcopy(problem().model) for _ in range(30)]
    ),
    "reasons": lambda rows: ro.reasons(problem(), rows),
    "verify rows": lambda rows: ro.verify(problem(), rows, X[:2]),
    "notice": lambda rows: ro.notice(problem(), rows[1:]),
    "diagnose": lambda rows: ro.diagnose(problem(), rows[1:]),
    "alternatives": lambda rows: ro.alternatives(problem(), rows[1:]),
    "a series": lambda rows: ro.solve(problem(), rows.iloc[1]),
    "records": lambda rows: ro.solve(problem(), rows.to_dict("records")),
    "columns": lambda rows: ro.solve(problem(), rows.to_dict("list")),
    "an array": lambda rows: ro.solve(problem(), rows.to_numpy()),
}


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_names_the_cell(verb):
    for column, kind in [("real", "array"), ("whole", "huge"), ("text", "dict"), ("text", "huge")]:
        with pytest.raises(ro.DataError, match=f"column {column!r} holds"):
            VERBS[verb](with_cell(X[:2], column, kind))


@pytest.mark.parametrize("kind", ["huge", "dict"])
def test_the_cell_of_a_dict_is_named(kind):
    with pytest.raises(ro.DataError, match="column 'real' holds"):
        ro.solve(problem(), X.iloc[0].to_dict() | {"real": CELLS[kind]})


@pytest.mark.parametrize(("column", "kind"), [("real", "array"), ("text", "list"), ("own", "huge")])
def test_such_a_point_breaks_the_kind_of_its_feature(column, kind):
    checked = ro.verify(problem(), X[:2], with_cell(X[:2], column, kind))
    assert list(checked.allowed) == [True, False]
    assert checked.broken[1][0].names == (column,)


@pytest.mark.parametrize(("column", "kind"), [("real", "array"), ("text", "list"), ("own", "huge")])
def test_an_audit_that_records_the_row_is_saved(column, kind, tmp_path):
    rows = with_cell(X[:2], column, kind)
    audit = ro.audit(problem(), rows, on_error="record")
    assert audit.solutions.status[1] == "unknown"
    audit.to_json(tmp_path / "audit.json")
    assert ro.Audit.from_json(tmp_path / "audit.json").differences(problem(), rows) == []
