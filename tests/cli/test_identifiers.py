"""`--id` copies a column as it was written, also where the problem's `data` has that column."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from recopt.cli import main

SPEC = """
import pandas as pd
import recopt as ro

data = pd.DataFrame({{"who": {known!r}, "years": range(4)}})
problem = ro.Problem(ro.new("years") >= 2, data, rules=[ro.Immutable("who")], cost=ro.L1())
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def copied(known, cells):
    Path("spec.py").write_text(SPEC.format(known=known))
    Path("people.csv").write_text("who,years\n" + "".join(f"{cell},3\n" for cell in cells))
    result = CliRunner().invoke(main, ["solve", "spec.py", "people.csv", "--id=who", "-oout.json"])
    assert result.exit_code == 0, result.output
    return [row["who"] for row in json.loads(Path("out.json").read_text())["rows"]]


@pytest.mark.parametrize(
    ("known", "cells"),
    [
        ([1, 2, 3, 4], ["123456789012345678", "123456789012345679"]),
        ([1, 2, 3, 4], ["007", "7"]),
        (["aB1", "aB2", "aB3", "aB4"], ["Ab1", "NA"]),
        (["0007", "0008", "0009", "0010"], ["7", "0007"]),
    ],
)
def test_no_identifier_becomes_another(known, cells):
    assert copied(known, cells) == cells


def test_numbers_that_reading_leaves_as_they_are_stay_numbers():
    assert copied([1, 2, 3, 4], ["5", "123"]) == [5, 123]
    assert copied([0.5, 1.5, 2.5, 3.5], ["1.50", "2"]) == [1.5, 2.0]
