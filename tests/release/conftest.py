import runpy
import sys

import pytest


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    """Runs an example from beside the test's file in an empty folder, and gives its variables."""
    monkeypatch.chdir(tmp_path)
    examples = request.path.with_name("examples")
    return lambda name: runpy.run_path(str(examples / f"{name}.py"), run_name="__main__")


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """The command adds the folder of its SPEC.py to the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))
