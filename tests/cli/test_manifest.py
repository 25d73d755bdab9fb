"""`recopt notices` accounts for every row, and writes to nobody against the decision of record."""

import json
import sys
from pathlib import Path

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

rows = itertools.product(range(5), range(0, 101, 10), ["own", "rent"])
data = pd.DataFrame(rows, columns=["years", "amount", "home"])
tiers = ro.Tiers({"A": ro.new("years") >= 4, "B": ro.new("years") >= 2})
policy = ro.AllOf(tiers, (ro.new("amount") <= 50).named(NAME))
problem = ro.Problem(policy, data, rules=[ro.Allowed("home", ["own", "rent"])], cost=ro.L1())
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_spec({"en": "=Size", "es": "Importe"})


def write_spec(name):
    Path("spec.py").write_text(SPEC.replace("NAME", repr(name)))


def run(*arguments, **columns):
    """By default the first row is refused, and the others are in the tiers B and A."""
    table = {"id": ["x", "y", "z"], "years": [4, 2, 4], "amount": [80, 10, 10], "home": "own"}
    pd.DataFrame(table | columns).to_csv("people.csv", index=False)
    command = ["notices", "spec.py", "people.csv", "--id", "id", "--format", "json"]
    return CliRunner().invoke(main, [*command, *arguments])


def manifest():
    return pd.read_csv("notices/manifest.csv", dtype=str, keep_default_na=False)


def letters():
    return {path.stem: json.loads(path.read_text()) for path in Path("notices").glob("*.json")}


def assert_refused(result, complaint):
    assert result.exit_code == 2 and complaint in result.stderr, result.output
    assert not Path("notices").exists()


def test_every_row_has_one_line():
    result = run(
        "--on-error=record",
        "--format=txt",
        id=["=1+1", "y", "z", "w"],
        years=[4, 2, "many", 4],
        amount=[101, 10, 10, 0],
        home=["own", "boat", "own", "rent"],
    )
    assert result.exit_code == 0, result.output
    lines = manifest()
    assert list(lines) == ["row", "id", "outcome", "reasons", "files", "note", "format_version"]
    assert list(lines.format_version) == ["1"] * 4
    assert list(lines.id) == ["'=1+1", "y", "z", "w"]
    assert list(lines.outcome) == ["letter", "accepted", "unreadable", "accepted"]
    assert list(lines.reasons) == ["'=Size", "", "", ""]
    assert list(lines.files) == ["_1_1.json; _1_1.txt", "", "", ""]
    assert lines.note[0] == "amount is 101, outside the range of the reference data, 0 to 100."
    assert lines.note[1] == "home is 'boat', a level that the reference data lacks."
    assert lines.note[2].startswith("column 'years' holds '<many>'") and lines.note[3] == ""


def test_no_id_collides_with_the_manifest():
    result = run("--id=note", id=["manifest.csv", "manifest", "z"], amount=80, note="mine")
    assert result.exit_code == 0, result.output
    assert set(letters()) == {"manifest.csv", "manifest", "z"}
    assert list(manifest().input_note) == ["mine"] * 3 and list(manifest().note) == [""] * 3


def test_a_file_of_the_users_is_not_taken_for_the_manifest():
    Path("manifest.csv").write_text("parcel,weight\n")
    result = run("-o.")
    assert result.exit_code == 2 and "not a manifest of letters" in result.stderr
    assert Path("manifest.csv").read_text() == "parcel,weight\n" and not Path("x.json").exists()


@pytest.mark.parametrize("arguments", [[], ["--resume"]])
def test_a_manifest_of_a_later_version_is_left_as_it_is(arguments):
    assert run().exit_code == 0
    manifest().assign(format_version="2").to_csv("notices/manifest.csv", index=False)
    before = {path: path.read_bytes() for path in Path("notices").iterdir()}
    result = run(*arguments, amount=90)
    assert result.exit_code == 2 and "format_version '2'" in result.stderr
    assert {path: path.read_bytes() for path in Path("notices").iterdir()} == before


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_manifest_that_a_spreadsheet_saved_is_still_known(delimiter):
    assert run("--id=format_version", format_version=7).exit_code == 0
    saved = manifest().assign(sent="yes")
    saved.to_csv("notices/manifest.csv", index=False, sep=delimiter, encoding="utf-8-sig")
    assert run("--resume").exit_code == 0
    assert list(manifest().format_version) == ["1"] * 3


def test_a_letter_in_another_format_is_stale_too():
    assert run("--format=txt").exit_code == 0
    Path("notices/x.json").unlink()
    result = run(amount=10)
    assert result.exit_code == 2 and "x.txt is from an earlier run" in result.stderr


@pytest.mark.parametrize(
    "cells", [[True, False, False], [1.0, 0.0, 0.0], [" Y", "n", "NO"], ["Sí", "Approved", "0"]]
)
def test_a_record_that_agrees_changes_nothing(cells):
    result = run("--declined=declined", Declined=cells)
    assert result.exit_code == 0, result.output
    assert list(manifest().outcome) == ["letter", "accepted", "accepted"]
    assert letters()["x"]["fields"] == {"id": "x"}


def test_a_row_on_which_record_and_policy_disagree_gets_no_letter():
    result = run("--declined=declined", amount=[80, 10, 80], declined=["no", "yes", "yes"])
    assert result.exit_code == 1 and set(letters()) == {"z"}
    assert "line 2 (x): The record says approved, but the policy refuses." in result.stderr
    assert "line 3 (y): The record says declined, but the policy accepts." in result.stderr
    assert list(manifest().note.str.startswith("Disagreement")) == [True, True, False]
    assert list(manifest().files) == ["", "", "z.json"]


@pytest.mark.parametrize(("cell", "found"), [("", "is empty"), ("maybe", "holds 'maybe'")])
def test_a_decision_is_never_guessed(cell, found):
    result = run("--declined=declined", declined=["yes", cell, "no"])
    assert_refused(result, f"line 3: column 'declined' {found}")


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("--declined=verdict", "verdict"),
        ("--language=tlh", "tlh"),
        ("--language-column=speaks", "line 4"),
        ("--offer=home", "'home'"),
        ("--offer=amuont", "'amount'"),
        ("--tier=Z", "'Z'"),
        ("--template=absent.txt", "format"),
    ],
)
def test_bad_arguments_write_nothing(argument, complaint):
    assert_refused(run(argument, speaks=["en", "", "Klingon"]), complaint)


def test_each_row_gets_its_own_language_and_an_offer():
    arguments = ["--language-column=speaks", "--language=es", "--offer=Amount"]
    result = run(*arguments, amount=80, speaks=["EN", "", "es-mx"])
    assert result.exit_code == 0, result.output
    problem = load_problem(Path("spec.py"))
    for name, years, language in [("x", 4, "en"), ("y", 2, "es"), ("z", 4, "es_MX")]:
        row = {"years": years, "amount": 80, "home": "own"}
        notice = ro.notice(problem, row, language=language, offer="amount")
        assert letters()[name] == notice.to_dict(fields={"id": name})
        assert letters()[name]["offer"]["value"] == 50


def test_a_missing_translation_in_the_last_row_writes_nothing():
    write_spec({"en": "Size"})
    assert_refused(run("--language-column=speaks", speaks=["en", "en", "es"]), "line 4")


def test_a_better_tier_is_explained_to_those_below_it():
    result = run("--tier=A", "--declined=declined", declined=["yes", "no", "no"])
    assert result.exit_code == 0, result.output
    assert list(manifest().outcome) == ["letter", "letter", "accepted"]
    assert [letters()[name]["accepted"] for name in "xy"] == [False, True]


def test_the_manifest_gives_the_codes_of_reasons():
    with Path("spec.py").open("a") as spec:
        spec.write("problem = problem.replace(codes={17: ro.Code('=Size', 'Too large')})")
    assert run().exit_code == 0
    assert list(manifest().reasons) == ["17", "", ""]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("problem.replace(codes={'R1': ro.Code(['amuont'], 'Size')})", "'amuont'"),
        ("ro.Problem(ro.AllOf(tiers, ro.Tiers({'C': ro.new('years') >= 1})), data)", "Tiers"),
    ],
)
def test_an_unknown_feature_in_a_code_or_a_second_tiers_writes_nothing(change, complaint):
    Path("spec.py").write_text(f"{Path('spec.py').read_text()}problem = {change}\n")
    assert_refused(run(), complaint)
