import json
import os
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import recopt as ro
from recopt.cli import main
from recopt.cli.spec_file import load_problem

SPEC = """
import itertools
import pandas as pd
import recopt as ro

data = pd.DataFrame(itertools.product(range(-2, 3), repeat=3), columns=["a", "=1+1", "<script>"])

def model(X):
    return (X.sum(axis=1) >= 3).astype(float)

problem = ro.Problem(model, data, target=1, rules=[ro.Immutable("a")], cost=ro.L1())
"""


@pytest.fixture(autouse=True)
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("spec.py").write_text(SPEC)
    problem = load_problem(Path("spec.py"))
    names = ["=cmd()", "-5", "@x", "<b>", "007"] * 25
    problem.data.assign(name=names).to_csv("people.csv", index=False)
    return problem


def run(command, *arguments, table="people.csv"):
    return CliRunner().invoke(main, [command, "spec.py", table, *arguments])


def rows(path):
    return pd.read_csv(path).drop(columns="seconds")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "json"])
def test_solve_writes_what_the_function_returns(problem, suffix):
    assert run("solve", "--budget", "1", "-o", f"out.{suffix}").exit_code == 0
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    readers["json"] = lambda path: pd.DataFrame(json.loads(Path(path).read_text())["rows"])
    found, expected = readers[suffix](f"out.{suffix}"), ro.solve(problem, problem.data, budget=1)
    assert list(found) == ["row", *expected.to_frame()]
    assert list(found["status"]) == list(expected.status)
    np.testing.assert_allclose(found["cost"].fillna(np.inf), expected.cost)
    assert sorted(os.listdir()) == sorted([f"out.{suffix}", "people.csv", "spec.py"])


def test_names_stay_text_and_negative_numbers_stay_numbers():
    outputs = ["-o", "out.csv", "-o", "out.xlsx", "-o", "out.html"]
    assert run("solve", "--id", "name", "--id", "=1+1", *outputs).exit_code == 0
    text = pd.read_csv("out.csv", dtype=str)
    assert list(text["name"][:5]) == ["'=cmd()", "-5", "'@x", "<b>", "007"]
    assert text["'=1+1"][0] == "-2"
    assert text["changes"].str.startswith("'=1+1").any()
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert not any(cell.data_type == "f" for row in sheet for cell in row)
    assert [sheet[cell].value for cell in ("C1", "B2", "C2")] == ["=1+1", "=cmd()", -2]
    assert "<script>" not in Path("out.html").read_text()


def test_without_an_output_solve_prints_advice():
    assert "Row 124. Accepted as it is" in run("solve").stdout


@pytest.mark.parametrize(("bar", "status"), [("0.9", 1), ("0.8", 0)])
def test_an_audit_under_the_bar_exits_1_after_writing(problem, bar, status):
    outputs = ["-o", "a.html", "-o", "a.json", "-o", "a.xlsx"]
    assert run("audit", "--by", "NAME", "--fail-under", bar, *outputs).exit_code == status
    saved = ro.Audit.from_json("a.json")
    assert saved.ratio == (0.8, 0.8)
    assert saved.verify(problem)["holds"].all()
    assert "25 of the 105 people refused" in Path("a.html").read_text(encoding="utf-8")
    assert len(pd.read_excel("a.xlsx", "groups")) == 5


def test_an_audit_by_two_columns_with_weights(problem):
    table = pd.read_csv("people.csv", dtype={"name": str}).assign(
        stands_for=[0.5, 1, 2.5] * 41 + [1, 1]
    )
    table.assign(**{"a,name": "one"}).to_csv("people.csv", index=False, sep=";", decimal=",")
    options = ["--by", "name, a", "--weights", "Stands For", "--costs", "--id", "name"]
    assert "median_cost" in run("audit", *options, "-oa.json", "-oa.xlsx", "-oa.html").stdout
    expected = ro.audit(problem, table, by=["name", "a"], weights="stands_for", costs=True)
    pd.testing.assert_frame_equal(ro.Audit.from_json("a.json").groups, expected.groups)
    sheets = pd.read_excel("a.xlsx", None)
    assert list(sheets["groups"])[:3] == ["name", "a", "rows"]
    assert list(sheets["audit"]["Stands For"]) == list(table["stands_for"])
    whole = run("audit", "--by", "a", "--by", "a,name")
    assert ("\none " in whole.stdout, "only the last --by" in whole.stderr) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--budget", "-1"], "budget must be 0 or more"),
        (["--backend", "serch"], "Did you mean 'search'"),
        (["--by", "nme"], "Did you mean 'name'"),
        (["--by", "a,nme"], "Did you mean 'name'"),
        (["--weights", "a"], "line 2: the weight is -2"),
        (["--weights", "name"], "line 2: column 'name' holds '=cmd()'"),
        (["-o", "out.pdf"], "Cannot tell the format"),
        (["-o", "nowhere/out.csv"], "does not exist"),
        (["-o", "people.csv"], "would overwrite the table"),
        (["--resume"], "needs the -o"),
        (["--fail-under", "90"], "not in the range"),
        (["--encoding", "elvish"], "not known"),
    ],
)
def test_mistakes_exit_2_without_a_traceback(arguments, complaint):
    result = run("audit", *arguments)
    assert (result.exit_code, "Traceback" in result.output) == (2, False)
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("source", "complaint"),
    [("x = 1", "must define `problem"), ("\n1 / 0", "line 2: ZeroDivision"), ("(", "SyntaxError")],
)
def test_a_broken_spec_exits_2(source, complaint):
    Path("spec.py").write_text(source)
    result = run("solve")
    assert result.exit_code == 2
    assert complaint in result.stderr


def test_a_bad_cell_stops_the_run_or_is_recorded():
    Path("bad.csv").write_text("a,=1+1,<script>\n1,1,0\n1,two,0\n")
    Path("out.csv").write_text("earlier")
    assert "line 3: column '=1+1' holds 'two'" in run("solve", "-oout.csv", table="bad.csv").stderr
    assert Path("out.csv").read_text() == "earlier"
    assert run("solve", "-oout.csv", "--on-error", "record", table="bad.csv").exit_code == 0
    assert list(rows("out.csv")["status"]) == ["optimal", "unknown"]


def test_a_table_of_spaces_and_question_marks_without_a_header():
    Path("bare.data").write_text("1 1 0\n1 ? 2\n")
    assert "pass --no-header" in run("solve", table="bare.data").stderr
    assert "pass --missing '?'" in run("solve", "--no-header", table="bare.data").stderr
    assert run("solve", "-oout.csv", "--no-header", "--missing=?", table="bare.data").exit_code == 0
    assert list(rows("out.csv")["status"]) == ["optimal", "accepted"]


def test_compare_tabulates_each_backend():
    result = run("compare", "--backend", "enumerate,growing_spheres", "-o", "methods.csv")
    table = pd.read_csv("methods.csv", index_col="backend")
    assert (result.exit_code, list(table.index)) == (0, ["enumerate", "growing_spheres"])
    assert table.loc["enumerate", "success"] == pytest.approx(80 / 105)


def test_the_demo_writes_a_notice_and_a_report():
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0 and "main reasons" in result.output and "Option 2" in result.output
    assert "Option 2" in Path("recopt-demo-notice.html").read_text(encoding="utf-8")
    assert "<h1>" in Path("recopt-demo.html").read_text(encoding="utf-8")
