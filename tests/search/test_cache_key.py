"""Cached machine code is dropped when anything that was compiled into it changes."""

import importlib
import linecache
import sys

import pytest

from recopt.compiling import cache_key

SOURCES = {
    "sizes": "STEP = 1\nUNUSED = 1\n",
    "inner": "from recopt.compiling import kernel\nfrom sizes import STEP\n"
    "@kernel\ndef step(x):\n    return x + STEP\n",
    "outer": "from inner import step\ndef entry(x):\n    return step(x)\n",
}


def key_of(sources, folder, monkeypatch):
    """Each module lies in a folder of its own."""
    for name, text in sources.items():
        (folder / name).mkdir(parents=True)
        (folder / name / f"{name}.py").write_text(text)
        monkeypatch.syspath_prepend(folder / name)
    try:
        return cache_key(importlib.import_module("outer").entry)
    finally:
        linecache.clearcache()
        for name in sources:
            del sys.modules[name]


@pytest.mark.parametrize(
    ("module", "old", "new", "matters"),
    [
        ("sizes", "STEP = 1", "STEP = 2", True),
        ("inner", "x + STEP", "x - STEP", True),
        ("sizes", "UNUSED = 1", "UNUSED = 2", False),
    ],
)
def test_the_key_follows_callees_and_constants(module, old, new, matters, tmp_path, monkeypatch):
    before = key_of(SOURCES, tmp_path / "before", monkeypatch)
    edited = SOURCES | {module: SOURCES[module].replace(old, new)}
    assert (key_of(edited, tmp_path / "after", monkeypatch) != before) == matters
