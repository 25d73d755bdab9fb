"""Run the examples, and the Python in the README and the docs."""

import re
import runpy
from pathlib import Path

import pytest

import recopt as ro

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def skip_without_torch(code):
    if "DEAR(" in code:
        pytest.importorskip("torch")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_says_something(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    skip_without_torch(example.read_text())
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        skip_without_torch(code)
        exec(compile(code, page.name, "exec"), namespace)
    printed = capsys.readouterr().out
    assert all(shown in printed for shown in blocks(page, "output"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    public = [*ro.__all__, *ro.backends.__all__, *ro.datasets.__all__]
    assert [name for name in public if not re.search(rf"`[\w.]*\b{name}\b", text)] == []
