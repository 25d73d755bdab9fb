"""`--resume` gives the rows of an unbroken run, and replays nothing that may be stale."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import recopt as ro
from recopt.cli import main
from recopt.cli.job import Job

# With STOP set, the run sends that signal to its own process once it has kept some rows.
SPEC = """
import itertools, os
import pandas as pd
import recopt as ro
from sklearn.tree import DecisionTreeClassifier
from recopt.results.journal import Journal

def save_and_stop(journal, *batch, save=Journal.save):
    save(journal, *batch)
    os.kill(os.getpid(), int(os.environ["STOP"]))

if "STOP" in os.environ:
    Journal.save = save_and_stop

def effort(name, old, new):
    return abs(new - old) / {number}

def function(X):
    return ((X.sum(axis=1) >= 3) | (X["a"] > {number})).astype(float)

data = pd.DataFrame(itertools.product(range(-2, 3), repeat=3), columns=list("abc"))
tree = DecisionTreeClassifier(random_state=0).fit(data, data.sum(axis=1) >= 3)
problem = ro.Problem({model}, data, target=1, rules=[ro.Immutable("a")], cost={cost})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows = [(a, b, c) for a in (-1, 0, 5) for b in range(-2, 3) for c in (-2, 0)]
    pd.DataFrame(rows, columns=list("abc")).to_csv("people.csv", index=False)


def write_spec(model="tree", cost="ro.L1()", number=2):
    Path("spec.py").write_text(SPEC.format(model=model, cost=cost, number=number))


def run(command, *flags):
    specs = ["spec.py", "spec.py"] if command == "diff" else ["spec.py"]
    return CliRunner().invoke(main, [command, *specs, "people.csv", *flags])


def interrupted(monkeypatch, command, *flags):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Job, "labelled", interrupt)
        result = run(command, "-oout.csv", *flags)
    assert result.exit_code == 130 and list(Path().glob("*.partial"))
    return result


def assert_as_unbroken(command, *flags):
    assert run(command, "-owhole.csv", *flags).exit_code == 0
    resumed, whole = (
        pd.read_csv(name).drop(columns="seconds", errors="ignore")
        for name in ("out.csv", "whole.csv")
    )
    pd.testing.assert_frame_equal(resumed, whole)
    assert not list(Path().glob("*.partial"))


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_and_resumed_run_equals_an_unbroken_one(stop, status):
    write_spec()
    backend = "--backend=enumerate"
    stopped = subprocess.run(
        [sys.executable, "-m", "recopt", "solve", "spec.py", "people.csv", "-oout.csv", backend],
        env=os.environ | {"STOP": str(int(stop)), "PYTHONPATH": str(Path(ro.__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
    )
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (status, False)
    assert not Path("out.csv").exists()
    flags = ("-oout.csv", backend, "--resume")
    assert "what differs: --budget" in run("solve", *flags, "--budget=1").stderr
    resumed = run("solve", *flags)
    assert 0 < int(resumed.stderr.split("going on from ")[1].split()[0]) < 20
    assert_as_unbroken("solve", backend)


@pytest.mark.parametrize("command", ["solve", "audit", "diff"])
def test_rows_under_an_edited_cost_function_are_solved_again(command, monkeypatch):
    write_spec(cost="ro.Separable(effort)", number=1)
    stopped = interrupted(monkeypatch, command, "--budget=1")
    assert "--resume would solve all rows again" in stopped.stderr
    write_spec(cost="ro.Separable(effort)", number=1000)
    resumed = run(command, "-oout.csv", "--budget=1", "--resume")
    assert "again, since the cost cannot be compared (the code of effort" in resumed.stderr
    assert_as_unbroken(command, "--budget=1")


def test_rows_under_a_function_that_changed_outside_data_are_solved_again(monkeypatch):
    write_spec(model="function", number=9)
    interrupted(monkeypatch, "solve")
    write_spec(model="function", number=4)
    assert "since the model cannot be compared" in run("solve", "-oout.csv", "--resume").stderr
    assert_as_unbroken("solve")


@pytest.mark.parametrize("library", ["recopt", "numpy"])
def test_rows_of_another_version_are_solved_again(library, monkeypatch):
    write_spec()
    with monkeypatch.context() as patch:
        patch.setattr("recopt.cli.job.versions", lambda: {library: "9.9.9"})
        interrupted(monkeypatch, "solve")
    resumed = run("solve", "-oout.csv", "--resume")
    assert f"again, since the version of {library} was 9.9.9" in resumed.stderr
    assert_as_unbroken("solve")


def test_diff_names_what_it_cannot_compare():
    write_spec(model="function")
    printed = run("diff", "-oout.html").stdout
    assert "What differs: model (cannot be compared)." in printed
    assert "It cannot be compared, and may differ: the code of function" in Path(
        "out.html"
    ).read_text(encoding="utf-8")
