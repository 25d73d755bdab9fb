"""The checker as a program: its file, its exit statuses, and folders that are damaged or absurd."""

import ast
import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recopt.proofs import check
from tests.proofs.by_hand import (
    ACCEPTED,
    PASSES,
    STEPS,
    claim,
    feature,
    model,
    statement,
    write,
)

SOURCE = Path(check.__file__).read_text(encoding="utf-8")
FILES = ["statement.json", "claims.jsonl", "proofs.jsonl.gz"]


@pytest.fixture
def outcome(capsys):
    """The status, and the one line that is printed."""

    def run(folder):
        status = check.main([str(folder)])
        [line] = "".join(capsys.readouterr()).splitlines()
        assert len(line) < 300
        return status, line

    return run


def edit(path, before, after):
    text = path.read_text(encoding="utf-8")
    assert before in text
    path.write_text(text.replace(before, after, 1), encoding="utf-8")


def test_the_checker_is_short_and_needs_only_the_standard_library_of_python_3_10():
    assert len(SOURCE.splitlines()) <= 1000
    imported = set()
    for node in ast.walk(ast.parse(SOURCE, feature_version=(3, 10))):
        if isinstance(node, ast.Import):
            imported |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add("." * node.level + (node.module or ""))
    assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names


@pytest.mark.parametrize("options", [["-I", "-S"], ["-E"]])
def test_a_copy_runs_alone_and_imports_nothing_from_its_folder(tmp_path, options):
    shutil.copy(check.__file__, write(tmp_path))
    for name in ("json", "argparse", "fractions", "__future__"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(7)", encoding="utf-8")
    command = [sys.executable, *options, "check.py", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "All 1 claims hold.\n", "")


def two_rows(folder, first, second):
    proofs = [{"row": 0, "steps": STEPS}, {"row": 1, "steps": None}]
    return write(folder, statement(rows=[[0, 0], [3, 2]]), [first, second | {"row": 1}], proofs)


def test_true_claims_give_0(tmp_path, outcome):
    assert outcome(two_rows(tmp_path, claim(), ACCEPTED)) == (0, "All 2 claims hold.")


def test_a_claim_without_a_proof_gives_4(tmp_path, outcome):
    status, line = outcome(two_rows(tmp_path, claim(unchecked="a\nnetwork" * 99), ACCEPTED))
    assert status == 4 and "row 0" in line and "network" in line


def test_a_false_claim_gives_1_even_after_one_without_a_proof(tmp_path, outcome):
    status, line = outcome(two_rows(tmp_path, claim(unchecked="a network"), claim()))
    assert status == 1 and "row 1" in line


@pytest.mark.parametrize("name", FILES)
def test_no_truncated_file_passes(tmp_path, outcome, name):
    path = two_rows(tmp_path, claim(), ACCEPTED) / name
    content = path.read_bytes().removesuffix(b"\n")
    for size in [*range(0, len(content), 13), len(content) - 1]:
        path.write_bytes(content[:size])
        assert outcome(tmp_path)[0] == 2
    path.unlink()
    assert outcome(tmp_path)[0] == 2


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("content", [b"{}", b"[]", b"null", b"a,b\n1,2\n", bytes(range(256))])
def test_a_foreign_file_gives_2(tmp_path, outcome, name, content):
    (write(tmp_path) / name).write_bytes(content)
    assert outcome(tmp_path)[0] == 2


@pytest.mark.parametrize(
    ("name", "before", "after", "status", "words"),
    [
        ("claims.jsonl", '"cost": 5', '"cost": 4, "cost": 5', 2, "occurs twice"),
        ("claims.jsonl", '"row": 0', '"row": 1', 2, "out of its range"),
        ("claims.jsonl", '"row": 0', '"row": false', 2, "out of its range"),
        ("claims.jsonl", "\n", '\n{"row": 1}\n', 2, "more lines than rows"),
        ("claims.jsonl", '"cost": 5', '"cost": NaN', 2, "huge or absent"),
        ("claims.jsonl", '"cost": 5', '"cost": 1e999', 1, "huge or absent"),
        ("claims.jsonl", '"cost": 5', '"cost": "5"', 1, "huge or absent"),
        ("claims.jsonl", '"a": 3', '"z": 3', 1, "row 0"),
        ("statement.json", "[1.5, 1.5]", "[0.5, 0.5]", 1, "not negative"),
        ("statement.json", '"integer"', '"Real"', 1, "Real"),
        ("statement.json", '"rows": [[0, 0]]', '"rows": [[0, 0], [0, 0]]', 2, "cannot be read"),
        ("statement.json", '"rows": [[0, 0]]', '"rows": []', 2, "more lines than rows"),
    ],
)
def test_an_edit_is_found(tmp_path, outcome, name, before, after, status, words):
    edit(write(tmp_path) / name, before, after)
    found, line = outcome(tmp_path)
    assert found == status and words in line


def test_a_gzip_bomb_is_not_unpacked(tmp_path, outcome):
    """A gibibyte of spaces before a true proof."""
    path = write(tmp_path) / "proofs.jsonl.gz"
    path.write_bytes(gzip.compress(b" " * 2**20) * 2**10 + path.read_bytes())
    status, line = outcome(tmp_path)
    assert status == 2 and "more than 16,777,216 bytes" in line


def test_a_huge_statement_is_not_parsed(tmp_path, outcome, monkeypatch):
    monkeypatch.setattr(check, "MOST_STATEMENT_BYTES", 100)
    status, line = outcome(write(tmp_path))
    assert status == 2 and "more than 100 bytes" in line


@pytest.mark.parametrize("depth", [900, 100_000])
def test_absurd_nesting_is_refused(tmp_path, outcome, depth):
    policy = '{"all": [' * depth + json.dumps(PASSES) + "]}" * depth
    edit(write(tmp_path, statement(policy="here")) / "statement.json", '"here"', policy)
    assert outcome(tmp_path)[0] in (1, 2)


def test_an_absurdly_deep_tree_is_refused(tmp_path, outcome):
    tree = '["a", [3], 0, 0, ' * 100_000 + "1" + "]" * 100_000
    edit(write(tmp_path, statement(models=model(["here"]))) / "statement.json", '"here"', tree)
    assert outcome(tmp_path)[0] == 2


def test_a_number_with_many_digits_is_refused(tmp_path, outcome):
    edit(write(tmp_path) / "claims.jsonl", '"cost": 5', '"cost": ' + "9" * 100_000)
    assert outcome(tmp_path)[0] in (1, 2)


def test_decide_prints_a_verdict_for_each_row(tmp_path, capsys):
    features = [feature("a"), feature("b", "ordinal", levels=["low", "mid", "NA"])]
    write(tmp_path, statement(features=features, policy=PASSES | {"cut_off": [1, 1]}))
    table = tmp_path / "table.csv"
    table.write_text("id,b,a\n1,NA,3\n2,low,\n3,mid,3.0\n4,top,3\n", encoding="utf-8")
    assert check.main([str(tmp_path), "--decide", str(table)]) == 0
    verdicts = ["0,accepted", "1,refused", "2,rounding decides", "3,not covered"]
    assert capsys.readouterr().out.splitlines() == ["row,verdict", *verdicts]
